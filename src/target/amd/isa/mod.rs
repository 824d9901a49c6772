//! The gfx1030 instruction set: opcodes, instructions on physical registers, their bytes and their text.

mod control;
mod decode;
mod encode;
mod fields;
mod instruction;
mod legal;
mod opcode;
mod operand;
mod table;
mod text;

pub use control::{
    Control, Dim, Dpp, DppPattern, Export, ExportTarget, ImageAccess, ImageAddress, Level, Memory, Modifiers,
    OutputScale, Sdwa, Select, Unused, Wait,
};
pub use decode::{Decoded, Undecodable, decode};
pub use encode::{Illegal, encode};
pub use instruction::Instruction;
pub use opcode::{Counter, Format, Info, Kind, Traits};
pub use operand::{Operand, Reg, Span, WaveSize};
pub use table::Opcode;
pub use text::assembly;
