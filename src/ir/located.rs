//! The back ends' form of a memory access: a variable and a byte offset, where SPIR-V has a chain of indices.

use super::{Effect, Intrinsic, Operand, Raw, Type, spv};

/// What is done with the place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Transfer {
    /// Reads a scalar.
    Load,
    /// Writes its fourth argument.
    Store,
    /// Gives a pointer, for an atomic.
    Address,
}

/// An [`Intrinsic`] whose arguments are a variable, a varying byte offset and a constant one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Located {
    /// What it does.
    pub transfer: Transfer,
    /// For a variable without an explicit layout, the bytes that each of its scalars takes; otherwise 0.
    pub unit: u8,
    /// A power of two, at most 16, that divides the varying offset.
    pub alignment: u8,
    /// The varying offset may be negative, though the sum is not.
    pub may_wrap: bool,
    /// Other workgroups must see it at once.
    pub is_coherent: bool,
    /// No invocation writes the variable.
    pub is_read_only: bool,
}

impl Located {
    const OPCODE: spv::Op = spv::Op::RawAccessChainNV;
    /// Sets it apart from that instruction as SPIR-V has it, which starts with an argument.
    const MARK: u32 = u32::from_le_bytes(*b"byte");

    /// The intrinsic with this result and effect.
    pub fn intrinsic(self, result: Type, effect: Effect) -> Intrinsic {
        let marks =
            u8::from(self.may_wrap) | u8::from(self.is_coherent) << 1 | u8::from(self.is_read_only) << 2;
        let word = u32::from_le_bytes([self.transfer as u8, self.unit, self.alignment, marks]);
        let raw = Raw { opcode: Self::OPCODE, operands: [Self::MARK, word].map(Operand::Literal).into() };
        Intrinsic { raw, result, decorations: Vec::new(), effect }
    }

    /// What an intrinsic does, if it is such an access.
    pub fn of(intrinsic: &Intrinsic) -> Option<Self> {
        let (Self::OPCODE, &[Operand::Literal(Self::MARK), Operand::Literal(word)]) =
            (intrinsic.raw.opcode, &intrinsic.raw.operands[..])
        else {
            return None;
        };
        let [transfer, unit, alignment, marks] = word.to_le_bytes();
        let transfer = *[Transfer::Load, Transfer::Store, Transfer::Address].get(usize::from(transfer))?;
        let [may_wrap, is_coherent, is_read_only] = [1, 2, 4].map(|bit| marks & bit != 0);
        Some(Self { transfer, unit, alignment, may_wrap, is_coherent, is_read_only })
    }
}
