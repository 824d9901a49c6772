//! Rewrite rules: their language, and the sets that the optimiser runs. `rules/README.md` is the guide.

mod definition;
mod expr;
pub(crate) mod instance;
mod parse;
pub(crate) mod pattern;
mod print;
mod set;
pub(crate) mod source;

pub use definition::{Definition, definitions};
pub use expr::{Expr, Literal, Query};
pub use set::{BUILT_IN, IN_RUST, RuleSet};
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
    /// Whether it selects a back end's instructions, and so takes no part in making SPIR-V.
    pub selects: bool,
    /// What it should rewrite, and what it should leave alone.
    pub examples: Vec<Example>,
    pub(crate) pattern: pattern::Pattern,
}

/// A test that stands beside a rule.
#[derive(Clone, Debug)]
pub struct Example {
    /// The expression as the left side, and what it should become as the right.
    pub rewrite: Rule,
    /// False if the rule must not fire; the right side is then the left.
    pub fires: bool,
}

impl Rule {
    /// The name under which statistics count it.
    pub fn id(&self) -> &str {
        id_of(&self.name)
    }
}

/// The part of a name that variants share.
pub(crate) fn id_of(name: &str) -> &str {
    name.split_once('/').map_or(name, |(id, _)| id)
}
