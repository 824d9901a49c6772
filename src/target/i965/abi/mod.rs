//! The calling convention, which is that of hasvk, Mesa's Vulkan driver: where a program finds its inputs and leaves
//! its outputs.
//!
//! [`Interface`] places the stage variables, [`Payload`] the registers that a thread starts with, and [`Bindings`] the
//! resources. [`Description`] is all that a launcher needs besides the code.

mod bindings;
mod interface;
mod payload;

pub use crate::target::convention::{Interpolation, Item, Sampling, Stage, Unplaced};
pub use bindings::{Bindings, Element, Surface};
pub use interface::{Interface, Port, Varying};
pub use payload::{Argument, Payload, Pushed};

use super::isa::Generation;
use serde::{Deserialize, Serialize};

/// How many invocations a thread runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Dispatch {
    /// Two vertices, with four channels each.
    Vec4,
    /// Eight.
    #[default]
    Simd8,
    /// Sixteen.
    Simd16,
    /// Thirty-two, in compute shaders only.
    Simd32,
}

impl Dispatch {
    /// The invocations of a thread.
    pub fn invocations(self) -> u32 {
        if self == Self::Vec4 { 2 } else { self.channels() }
    }

    /// The channels of a thread.
    pub fn channels(self) -> u32 {
        match self {
            Self::Vec4 | Self::Simd8 => 8,
            Self::Simd16 => 16,
            Self::Simd32 => 32,
        }
    }
}

/// The most threads in a workgroup.
pub const MAX_THREADS: u32 = 64;

/// What a launcher must know of a program. This is the `.json` beside the code.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Description {
    /// The hardware that the code is for.
    pub generation: Generation,
    /// How many invocations a thread runs.
    pub dispatch: Dispatch,
    /// The shared memory of each workgroup.
    pub shared_bytes: u32,
    /// The private memory of each thread.
    pub scratch_bytes: u32,
    /// The stage, its inputs and its outputs.
    pub interface: Interface,
    /// The registers that a thread starts with.
    pub payload: Payload,
    /// The binding table and the samplers.
    pub bindings: Bindings,
    /// What [`Surface::ConstantData`] holds.
    pub constant_data: Vec<u32>,
}
