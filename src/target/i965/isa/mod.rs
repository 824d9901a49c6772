//! The instruction set of Haswell and Broadwell: instructions on physical registers, their bytes and their text.

mod compact;
mod decode;
mod descriptor;
mod encode;
mod fields;
mod instruction;
mod legal;
mod link;
mod message;
mod opcode;
mod operand;
mod text;

pub use decode::{Decoded, Undecodable, decode};
pub use encode::{Illegal, encode};
pub use instruction::{Condition, Control, Flag, Instruction, Options, Predicate, Quantifier};
pub use link::link;
pub use message::{Atomic, Cache, Message, Sample, Send, Simd, Slots, TargetData, Unit};
pub use opcode::Opcode;
pub use operand::{
    Destination, Place, REGISTER_BYTES, REGISTERS, Region, Source, Swizzle, Type, vector_float,
};
pub use text::assembly;

use serde::{Deserialize, Serialize};

/// A generation of the hardware.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Generation {
    /// Gen7.5.
    #[serde(rename = "hsw")]
    Haswell,
    /// Gen8.
    #[serde(rename = "bdw")]
    Broadwell,
}
