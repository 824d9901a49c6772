//! The intermediate representation: SSA values inside a tree of structured control flow.
//!
//! # Meaning
//!
//! - A [`Function`] is a [`Block`]: statements run in order, and then the block's [`Exit`] is taken.
//! - A value is in scope from its definition to the end of its block, nested blocks included. Values leave
//!   a [`Branch`] or a [`Loop`] only through its results, which are phis fed by the arguments of exits.
//! - Constants, globals, `undef` and parameters stand in no block and are in scope everywhere.
//! - Invocations that enter a branch or loop together run together again after it. They also meet at the
//!   start of each trip of a loop.
//! - Integer values have no sign; the operation decides. Declared types (of variables, members, function
//!   signatures and intrinsics) keep theirs, and are compared with [`Type::signless`].
//! - [`Op`] lists the pure operations and [`meaning`] defines them. Any other SPIR-V instruction is an
//!   [`Intrinsic`], known only by its [`Effect`].

mod builder;
pub mod concrete;
mod constant;
mod demand;
mod exec_token;
mod flags;
mod flow;
mod function;
mod interner;
mod intrinsic;
mod located;
pub mod meaning;
mod module;
mod op;
mod signature;
mod text;
mod types;
mod validate;

pub use builder::Builder;
pub use constant::{ConstId, Constant, Number, Tensor};
pub use demand::{LaneMask, lanes_of};
pub use flags::{Flags, FloatEnv, FloatMode};
pub use flow::{Construct, ConstructId, Flow};
pub use function::{Args, Block, Branch, Exit, ExitKind, FuncId, Function, Inst, Kind, Loop, Stmt, Value};
pub use interner::Interner;
pub use intrinsic::{Effect, Intrinsic, IntrinsicId};
pub use located::{Located, Transfer};
pub use module::{
    Declarations, EntryPoint, Global, GlobalId, Location, LocationId, Module, Operand, Raw, Verbatim,
    decoration,
};
pub use op::{Encoding, Op};
pub use rspirv::spirv as spv;
pub use signature::Signature;
pub use text::TextError;
pub use types::{Class, Scalar, Shape, Type, TypeDef, TypeId, TypeKind};
pub use validate::Invalid;

/// The deepest nesting of branches and loops, which is also SPIR-V's own limit.
pub const MAX_NESTING: usize = 1023;
