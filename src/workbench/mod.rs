//! Tools for rule authors: checking, proving and testing rules, and seeing what they do.
//!
//! A rule is expanded to a *case* for each choice of types. [`crate::ir::meaning`] evaluates a case on
//! values for the tests and on symbols for the solver, so neither restates what an operation means.

mod case;
mod check;
mod claim;
mod observe;
mod pressure;
mod property;
mod prove;
mod replay;
mod smt;
#[cfg(test)]
pub(crate) mod tests;
mod trial;
mod typing;
mod values;
mod wave;

pub use crate::egraph::{Step, Uses};
pub use check::{Problem, check, typings};
pub use observe::{Comparison, Explanation, Impact, explain};
pub use pressure::pressure;
pub use property::{Counterexample, Flaw};
pub use prove::{Verdict, prove, quick_test};
pub use smt::{Solver, SolverError};
