//! The back end for AMD RDNA2 (gfx1030).

pub mod abi;
pub(crate) mod compile;
pub mod emulator;
pub mod estimate;
pub mod isa;
pub mod peephole;
