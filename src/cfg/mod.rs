//! The classical passes, which work on the tree of control flow.

pub mod alias;
pub mod dead_code;
pub mod dead_stores;
pub mod exits;
pub mod forward;
pub mod inline;
pub mod promote;
mod renames;
pub mod simplify;
mod split;

pub use renames::Renames;
