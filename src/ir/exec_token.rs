//! The back ends' way to tie a pure operation to the lanes that are active at one place.

use super::{Effect, Intrinsic, Operand, Raw, Type, spv};

/// Sets a token apart from the instruction whose opcode it borrows, which starts with an argument.
const MARK: u32 = u32::from_le_bytes(*b"exec");

impl Intrinsic {
    /// A boolean that is true in the lanes that run it, and false in the others. Any arguments only stay alive.
    pub fn exec_token() -> Self {
        let raw = Raw { opcode: spv::Op::GroupNonUniformElect, operands: [Operand::Literal(MARK)].into() };
        // No two are shared, and none needs helper lanes.
        Self { raw, result: Type::BOOL, decorations: Vec::new(), effect: Effect::Read }
    }

    /// Whether it is an [`Intrinsic::exec_token`].
    pub fn is_exec_token(&self) -> bool {
        self.raw.opcode == spv::Op::GroupNonUniformElect && self.raw.operands[..] == [Operand::Literal(MARK)]
    }
}
