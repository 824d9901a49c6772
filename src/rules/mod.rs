//! Rewrite rules: their language, and the sets that the optimiser runs. `rules/README.md` is the guide.

mod expr;
pub(crate) mod instance;
mod parse;
pub(crate) mod pattern;
mod set;
pub(crate) mod source;

pub use expr::{Expr, Literal, Query};
pub use set::RuleSet;
pub use source::RuleError;

use crate::Target;
use crate::ir::Flags;

/// One rewrite: where `left` matches and the conditions hold, `right` is equal to it.
#[derive(Clone, Debug)]
pub struct Rule {
    /// Its name. A part before a slash is the id that it shares with its variants.
    pub name: String,
    /// The pattern, whose root is an operation.
    pub left: Expr,
    /// What it equals.
    pub right: Expr,
    /// Each must be true in every lane.
    pub conditions: Vec<Expr>,
    /// The names of the variables, by [`Expr::Var`] index.
    pub variables: Vec<String>,
    /// The float permissions that it needs. With none, it is exact.
    pub assumes: Flags,
    /// Whether `right` takes the place of `left`, instead of joining it as another choice.
    pub replaces: bool,
    /// Whether `right` may stand in for `left` but not the reverse, as when it is defined for more inputs.
    pub is_one_way: bool,
    /// Whether the root's operands match only in the order written.
    pub is_ordered: bool,
    /// The targets that it is for; empty means all.
    pub targets: Vec<Target>,
    pub(crate) pattern: pattern::Pattern,
}

impl Rule {
    /// The name under which statistics count it.
    pub fn id(&self) -> &str {
        id_of(&self.name)
    }
}

fn id_of(name: &str) -> &str {
    name.split_once('/').map_or(name, |(id, _)| id)
}
