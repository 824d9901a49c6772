//! The gfx1030 instruction set: opcodes, instructions on physical registers, their bytes and their text.

mod control;
mod instruction;
mod opcode;
mod operand;
mod table;

pub use control::{
    Control, Dim, Dpp, DppPattern, Export, ExportTarget, ImageAccess, ImageAddress, Level, Memory, Modifiers,
    OutputScale, Sdwa, Select, Unused, Wait,
};
pub use instruction::Instruction;
pub use opcode::{Counter, Format, Info, Kind, Traits};
pub use operand::{Operand, Reg, Span, WaveSize};
pub use table::Opcode;
