//! A SPIR-V shader optimiser that searches algebra with e-graphs and chooses by GPU cost.

mod backend;
mod cfg;
mod compile;
mod context;
mod egraph;
mod error;
pub mod interp;
pub mod ir;
mod optimizer;
mod pipeline;
mod regalloc;
pub mod rules;
mod spirv;
mod stack;
mod stats;
mod target;
pub mod workbench;

pub use compile::{CompileOptions, MachineCode, MachineStats};
pub use egraph::StopReason;
pub use error::Error;
pub use ir::Module;
pub use optimizer::{FloatPolicy, Optimized, Optimizer, optimize};
use stack::{deeper, with_deep_stack};
pub use stats::{Costs, Stats};
pub use target::{Target, UnknownTarget, amd};
