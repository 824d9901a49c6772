//! Runs the encoded words of a program for whole threads, and traps on what the chip would get wrong silently.
//!
//! Its arithmetic is written apart from [`crate::ir::meaning`], so that each checks the other. It shares the
//! interpreter's inputs, outputs and texture sampler. [`Shader`] launches a shader; [`Program`], [`Thread`] and
//! [`Memory`] run bare code.

mod arithmetic;
mod buffers;
mod execute;
mod flow;
mod images;
mod launch;
mod memory;
mod message;
mod program;
mod stage;
mod thread;

pub use crate::target::emulation::{Comparison, Schedule};
pub use launch::Shader;
pub use memory::Memory;
pub use program::Program;
pub use thread::Thread;

use super::isa::Undecodable;
use crate::interp;

/// Why a program could not be run to its end.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The words are not a program.
    #[error(transparent)]
    Undecodable(#[from] Undecodable),
    /// An instruction did something that it must not.
    #[error("trap at byte {byte:#x}, `{text}`: {trap}")]
    Trap {
        /// Where the instruction starts.
        byte: u32,
        /// Its assembly.
        text: String,
        /// What it did.
        trap: Trap,
    },
    /// The inputs do not fit the shader, or the interpreter could not run it for a comparison.
    #[error(transparent)]
    Interpreter(#[from] interp::Error),
}

/// Something that an instruction must not do.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Trap {
    /// It acts on a value that comes from a register or a flag that nothing has written.
    #[error("its {0} comes from a register that nothing has written")]
    Unwritten(&'static str),
    /// It breaks a rule of the chip.
    #[error("{0}")]
    Illegal(&'static str),
    /// Its surface or sampler is not in the description, or is of the wrong kind.
    #[error("number {1} is not {0}")]
    BadBinding(&'static str, u32),
    /// The emulator does not model it.
    #[error("the emulator does not model {0}")]
    Unsupported(&'static str),
    /// The allowed number of instructions ran out.
    #[error("the program did not finish in the allowed number of steps")]
    OutOfSteps,
}

fn require(holds: bool, rule: &'static str) -> Result<(), Trap> {
    if holds { Ok(()) } else { Err(Trap::Illegal(rule)) }
}

/// The channels in a mask, lowest first.
fn channels_of(mask: u32) -> impl Iterator<Item = u8> {
    crate::target::emulation::lanes_of(mask.into()).map(|channel| channel as u8)
}
