//! The back end for AMD RDNA2 (gfx1030).

pub mod abi;
pub(crate) mod compile;
pub mod emulator;
pub mod estimate;
pub mod isa;
pub mod peephole;

/// A compiled entry point.
#[derive(Clone, Debug)]
pub struct Program {
    /// The instructions.
    pub instructions: Vec<isa::Instruction>,
    /// What a launcher must know: registers, inputs, outputs and constant data.
    pub description: abi::Description,
}
