//! The classical passes, which work on the tree of control flow.

pub mod exits;
