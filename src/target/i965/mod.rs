//! The back end for Intel Haswell (Gen7.5) and Broadwell (Gen8).

pub mod abi;
pub mod emulator;
pub mod isa;
