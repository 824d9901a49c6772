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

use crate::ir::spv;

pub type Result<T> = std::result::Result<T, crate::Error>;

/// Whether an opcode's number is from `first`'s to `last`'s.
pub fn is_within(opcode: spv::Op, first: spv::Op, last: spv::Op) -> bool {
    (first as u32..=last as u32).contains(&(opcode as u32))
}
