//! The calling convention, which is RADV's: where a program finds its inputs and leaves its outputs.
//!
//! [`Interface`] places resources and stage variables, [`Arguments`] places the registers that a wave starts
//! with, and [`Description`] is all that a launcher needs besides the code. `docs/gfx1030.md` has the tables.

mod arguments;
mod interface;

pub use crate::target::convention::{FloatMode, Interpolation, Item, Sampling, Stage, Unplaced};
pub use arguments::{Argument, Arguments};
pub use interface::{DescriptorKind, Interface, Port, Resource, Varying};

use super::isa::WaveSize;
use serde::{Deserialize, Serialize};

/// The high half of every pointer that is passed in one register.
pub const ADDRESS_HIGH: u32 = 0xffff_8000;
/// The last word of a descriptor for a buffer of bytes.
pub const RAW_BUFFER: u32 = 0x3101_6fac;
/// The bytes between the end of the code and the constant data.
pub const CODE_PADDING: u32 = 20;
/// What the prologue adds to the high half of [`Argument::ScratchBase`], to clear a descriptor's flag.
pub const SCRATCH_HIGH_ADDEND: u32 = 0x7fff_0000;
/// The immediates of the `s_setreg_b32` that set the low and the high half of the wave's scratch address.
pub const SCRATCH_REGISTERS: [u16; 2] = [0xf814, 0xf815];

/// What a launcher must know of a program. This is the `.json` beside the code.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Description {
    /// The wave size that the code is for.
    pub wave: WaveSize,
    /// How many general scalar registers it may use.
    pub sgprs: u16,
    /// How many vector registers it may use.
    pub vgprs: u16,
    /// The shared memory of each workgroup.
    pub lds_bytes: u32,
    /// The private memory of each lane.
    pub scratch_bytes: u32,
    /// The mode for 32-bit floats.
    pub float32: FloatMode,
    /// The mode that 16-bit and 64-bit floats share.
    pub float16_and_64: FloatMode,
    /// The stage, its resources, inputs and outputs.
    pub interface: Interface,
    /// The registers that a wave starts with.
    pub arguments: Arguments,
    /// Words to place [`CODE_PADDING`] bytes after the code.
    pub constant_data: Vec<u32>,
}

impl Description {
    /// A description with every register, no memory, and RADV's usual float modes.
    pub fn new(wave: WaveSize, interface: Interface, arguments: Arguments) -> Self {
        Self {
            wave,
            sgprs: super::isa::Reg::SGPRS,
            vgprs: 256,
            lds_bytes: 0,
            scratch_bytes: 0,
            float32: FloatMode { flush_denormals: true, round_to_zero: false },
            float16_and_64: FloatMode::default(),
            interface,
            arguments,
            constant_data: Vec::new(),
        }
    }
}
