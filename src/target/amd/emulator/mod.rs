//! Runs the encoded words of a program for whole waves, and traps on what the chip would get wrong silently.
//!
//! Its arithmetic is written apart from [`crate::ir::meaning`], so that each checks the other. It shares the
//! interpreter's inputs, outputs and texture sampler. [`Shader`] launches a shader; [`Program`], [`Wave`] and
//! [`Memory`] run bare code.

mod access;
mod bind;
mod descriptor;
mod float;
mod image;
mod integer;
mod launch;
mod memory;
mod program;
mod scalar;
mod scoreboard;
mod stage;
mod vector;
mod wave;

pub use crate::target::emulation::{Comparison, Schedule};
pub use launch::Shader;
pub use memory::Memory;
pub use program::Program;
pub use wave::Wave;

use super::isa::{Span, Undecodable};
use crate::interp;
use crate::target::emulation::{lanes_of, ones, signed};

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
    /// It uses a register that a load is still to write, or overwrites one that an export is still to read.
    #[error("{0} needs an s_waitcnt first")]
    MissingWait(Span),
    /// It reads a register that nothing has written.
    #[error("nothing has written {0}")]
    Unwritten(Span),
    /// It names a register past those in the description.
    #[error("{0} is not allocated")]
    Unallocated(Span),
    /// It comes too soon after another instruction, or breaks a rule of the chip.
    #[error("{0}")]
    Illegal(&'static str),
    /// It reaches memory that nothing is mapped at.
    #[error("nothing is mapped at {0:#x}")]
    Unmapped(u64),
    /// Its descriptor is none that the launcher made, or is of the wrong kind.
    #[error("the descriptor is not a valid {0}")]
    BadDescriptor(&'static str),
    /// The emulator does not model it.
    #[error("the emulator does not model {0}")]
    Unsupported(&'static str),
    /// The allowed number of instructions ran out.
    #[error("the program did not finish in the allowed number of steps")]
    OutOfSteps,
}

/// A vector register, or any other word for each lane.
pub type Lanes = [u32; 64];
