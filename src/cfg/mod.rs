//! The classical passes, which work on the tree of control flow.
//!
//! Each `run` or named pass takes a valid function, leaves one, and says whether it changed anything that
//! later passes could build on.

pub mod absorb;
pub mod alias;
pub mod branches;
mod copy;
pub mod dead_code;
pub mod dead_stores;
mod estimate;
pub mod exits;
pub mod flatten;
pub mod forward;
pub mod hoist;
pub mod induction;
pub mod inline;
pub mod join;
pub mod known;
pub mod order;
pub mod peel;
pub mod promote;
mod renames;
pub mod share;
pub mod simplify;
pub mod sink;
pub mod specialize;
mod speculate;
mod split;
pub mod split_alu;
pub mod tails;
pub mod unroll;
pub mod walk;

pub use renames::Renames;
