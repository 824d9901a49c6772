//! The two instruction sets of debug information, which number their instructions alike.

use crate::ir::{Declarations, Operand, Raw, spv};

/// What is left of a variable or function that has gone.
pub const NONE: u32 = 0;
pub const SCOPE: u32 = 23;
pub const NO_SCOPE: u32 = 24;
pub const DECLARE: u32 = 28;
pub const VALUE: u32 = 29;
pub const FUNCTION_DEFINITION: u32 = 101;
pub const LINE: u32 = 103;
pub const NO_LINE: u32 = 104;

/// The kind of set that an extended instruction is from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Set {
    /// One that computes, or none.
    Semantic,
    /// `NonSemantic.Shader.DebugInfo.100`, or a later version.
    ShaderDebug,
    /// `OpenCL.DebugInfo.100`, which DXC writes too. It has literals among its ids.
    OpenClDebug,
    /// Any other that a driver may ignore.
    NonSemantic,
}

impl Set {
    pub fn named(name: &[u8]) -> Self {
        match name {
            b"OpenCL.DebugInfo.100" => Self::OpenClDebug,
            _ if name.starts_with(b"NonSemantic.Shader.DebugInfo.") => Self::ShaderDebug,
            _ if name.starts_with(b"NonSemantic.") => Self::NonSemantic,
            _ => Self::Semantic,
        }
    }

    pub fn of(raw: &Raw, declarations: &Declarations) -> Self {
        match raw.operands.first() {
            Some(&Operand::Global(set)) if is_extended(raw.opcode) => {
                declarations.globals[set].import().map_or(Self::Semantic, Self::named)
            }
            _ => Self::Semantic,
        }
    }

    pub fn is_debug(self) -> bool {
        matches!(self, Self::ShaderDebug | Self::OpenClDebug)
    }
}

pub fn is_extended(opcode: spv::Op) -> bool {
    matches!(opcode, spv::Op::ExtInst | spv::Op::ExtInstWithForwardRefsKHR)
}

/// Whether an instruction describes the code around it, rather than declaring something.
pub fn is_local(number: u32) -> bool {
    matches!(number, SCOPE | NO_SCOPE | DECLARE | VALUE | FUNCTION_DEFINITION | LINE | NO_LINE)
}
