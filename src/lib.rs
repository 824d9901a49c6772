//! A SPIR-V shader optimiser that searches algebra with e-graphs and chooses by GPU cost.
//!
//! An [`Optimizer`] holds the settings, and gives an [`Optimized`] module or an [`Error`]. All three are
//! `Send + Sync`, and need no more stack than their caller has.
//!
//! ```
//! use shaderegg::{FloatPolicy, Optimizer, Target};
//!
//! let optimizer = Optimizer::new(Target::Spirv).float(FloatPolicy::Vulkan).strip_debug(true);
//! let result = optimizer.run_spirv(&std::fs::read("examples/skinning.vert.spv")?)?;
//! if let Some(reason) = result.unchanged() {
//!     eprintln!("left unchanged, because {reason}");
//! }
//! let bytes: Vec<u8> = result.to_spirv();
//! let costs = result.stats().costs[&Target::Gfx1030];
//! assert!(costs.after < costs.before);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! The modules are for tools: [`rules`] loads rule files, [`workbench`] checks and proves them, [`ir`] is the
//! optimiser's own form of a shader, and [`interp`] runs it.
//!
//! # In a build script
//!
//! The default feature, `cli`, holds what only the command needs, so leave it out:
//!
//! ```toml
//! [build-dependencies]
//! shaderegg = { path = "../shaderegg", default-features = false }
//!
//! # Cargo does not otherwise optimise what a build script uses.
//! [profile.dev.package.shaderegg]
//! opt-level = 2
//! ```
//!
//! ```no_run
#![doc = include_str!("../examples/build.rs")]
//! ```

mod backend;
mod cfg;
mod compile;
mod context;
mod effort;
mod egraph;
mod error;
pub mod interp;
pub mod ir;
mod optimizer;
mod pipeline;
mod regalloc;
mod regroup;
pub mod rules;
mod smallest;
mod spirv;
mod stack;
mod stats;
mod target;
pub mod workbench;

pub use compile::{CompileOptions, MachineCode, MachineStats};
pub use effort::Effort;
pub use egraph::StopReason;
pub use error::Error;
pub use ir::Module;
pub use optimizer::{FloatPolicy, Optimized, Optimizer, optimize};
pub use spirv::MAX_MODULE_BYTES;
use stack::{deeper, with_deep_stack};
pub use stats::{Costs, Stats};
pub use target::{Target, UnknownTarget, amd, emulation, i965};
