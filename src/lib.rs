//! A SPIR-V shader optimiser that searches algebra with e-graphs and chooses by GPU cost.

mod cfg;
mod error;
pub mod interp;
pub mod ir;
mod spirv;
mod stack;

pub use error::Error;
pub use ir::Module;
use stack::{deeper, with_deep_stack};
