//! The reference interpreter: runs a vertex, fragment or compute shader and gives what it wrote.
//!
//! The invocations of a workgroup, or a batch of vertices or quads, walk the structured tree in lock step,
//! so barriers, derivatives and subgroup operations need no scheduler. [`Data`], [`Image`] and [`Sampler`]
//! know nothing of the walker, and serve any other executor that is compared with this one.

mod arithmetic;
mod check;
mod constants;
mod data;
mod group;
mod image;
mod inputs;
pub(crate) mod interface;
mod intrinsic;
pub(crate) mod launch;
pub(crate) mod layout;
mod located;
mod machine;
pub(crate) mod memory;
mod outputs;
mod pure;
mod random;
mod sampler;
mod texture;
mod wave;

pub use check::{Verdict, check, judge};
pub use data::{Data, Run};
pub use image::{Image, ImageType, Texel};
pub use inputs::{Binding, Inputs, Slot};
pub use launch::run;
pub use outputs::{Difference, Outputs, Place, Precision, Tolerance};
pub use sampler::{Address, Compare, Filter, Lookup, Sampler, Texture};

/// Why a shader could not be run.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The interpreter does not model this stage, instruction or type.
    #[error("unsupported by the interpreter: {0}")]
    Unsupported(String),
    /// The inputs lack something or do not fit the shader.
    #[error("bad inputs: {0}")]
    Inputs(String),
    /// The module breaks a rule of SPIR-V.
    #[error("malformed shader: {0}")]
    Malformed(String),
    /// A value, a resource or the whole state needs more memory than the interpreter allows.
    #[error("too large for the interpreter: {0}")]
    TooLarge(&'static str),
    /// [`Inputs::max_steps`] ran out.
    #[error("the shader did not finish within {0} steps")]
    OutOfSteps(u64),
}

type Result<T> = std::result::Result<T, Error>;

/// A value as the interpreter holds it: one word for each scalar, in the order of declaration.
type Words = smallvec::SmallVec<[u64; 4]>;
