//! Turns a case into questions for an SMT solver. No text of the user's goes into them.

mod bits;
mod reals;
mod script;
mod solver;
mod symbolic;
#[cfg(test)]
mod tests;

pub use script::Script;
pub use solver::{Answer, Solver, SolverError};
pub use symbolic::{Goal, Symbolic};
