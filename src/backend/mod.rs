//! What the back ends share, apart from the register allocator.
//!
//! [`lower`] makes an entry point scalar, [`select`] applies a target's rules to it, and [`Divergence`] says what
//! differs between lanes. The target then emits [`crate::regalloc::Code`], which [`schedule`] orders.

mod divergence;
pub mod frames;
mod image;
pub mod lower;
pub mod pressure;
pub mod schedule;
pub mod select;
pub mod shader;
pub mod vectorise;

pub use divergence::{Divergence, Jumps, Spread};
pub use image::ImageForm;

use crate::ir::{Op, spv};

pub type Result<T> = std::result::Result<T, crate::Error>;

/// Whether an opcode's number is from `first`'s to `last`'s.
pub fn is_within(opcode: spv::Op, first: spv::Op, last: spv::Op) -> bool {
    (first as u32..=last as u32).contains(&(opcode as u32))
}

/// The operation of a reduction, and its identity.
pub fn reduction(opcode: spv::Op) -> Option<(Op, u32)> {
    use spv::Op::*;
    Some(match opcode {
        GroupNonUniformIAdd => (Op::IAdd, 0),
        GroupNonUniformFAdd => (Op::FAdd, 0),
        GroupNonUniformIMul => (Op::IMul, 1),
        GroupNonUniformFMul => (Op::FMul, 1f32.to_bits()),
        GroupNonUniformSMin => (Op::SMin, i32::MAX as u32),
        GroupNonUniformUMin => (Op::UMin, u32::MAX),
        GroupNonUniformFMin => (Op::FMin, f32::INFINITY.to_bits()),
        GroupNonUniformSMax => (Op::SMax, i32::MIN as u32),
        GroupNonUniformUMax => (Op::UMax, 0),
        GroupNonUniformFMax => (Op::FMax, f32::NEG_INFINITY.to_bits()),
        GroupNonUniformBitwiseAnd => (Op::IAnd, u32::MAX),
        GroupNonUniformBitwiseOr => (Op::IOr, 0),
        GroupNonUniformBitwiseXor => (Op::IXor, 0),
        _ => return None,
    })
}
