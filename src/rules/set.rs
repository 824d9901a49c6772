//! Sets of rules, indexed by the operation at their root.

use super::source::{Form, RuleError, Source};
use super::{Rule, id_of, parse};
use crate::ir::Op;
use std::sync::OnceLock;

macro_rules! built_in {
    ($($name:literal),* $(,)?) => {
        [$((concat!("rules/", $name, ".rules"), include_str!(concat!("../../rules/", $name, ".rules")))),*]
    };
}

/// Where several rules could replace a node, the first in this order does.
const BUILT_IN: &[(&str, &str)] = &built_in![
    "copies",
    "swizzles",
    "modifiers",
    "boolean",
    "integer",
    "bits",
    "float",
    "functions",
    "matrices",
    "phis",
    "operand-order"
];

/// A built-in rule is parsed only once its root operation turns up, which keeps start-up short.
#[derive(Clone, Debug)]
enum Entry {
    BuiltIn { name: &'static str, form: Form<'static>, rule: OnceLock<Box<Rule>> },
    Added(Box<Rule>),
}

impl Entry {
    fn name(&self) -> &str {
        match self {
            Self::BuiltIn { name, .. } => name,
            Self::Added(rule) => &rule.name,
        }
    }

    fn rule(&self) -> &Rule {
        match self {
            Self::BuiltIn { form, rule, .. } => rule
                .get_or_init(|| Box::new(form.read(parse::rule).unwrap_or_else(|error| panic!("{error}")))),
            Self::Added(rule) => rule,
        }
    }
}

/// The rules that an optimiser runs.
#[derive(Clone, Debug)]
pub struct RuleSet {
    by_root: Vec<Vec<Entry>>,
}

impl RuleSet {
    /// No rules.
    pub fn empty() -> Self {
        Self { by_root: vec![Vec::new(); Op::ALL.len()] }
    }

    /// The rules in the project's `rules/` folder, which are compiled in.
    pub fn built_in() -> Self {
        let mut set = Self::empty();
        for form in BUILT_IN.iter().flat_map(|(name, text)| Source::new(name, text).trusted_forms()) {
            let mut words = form.words().skip(2).step_by(2);
            let (name, root) =
                words.next().zip(words.next().and_then(Op::from_name)).expect("a well-formed rule");
            set.by_root[root as usize].push(Entry::BuiltIn { name, form, rule: OnceLock::new() });
        }
        set
    }

    /// Adds the rules of one file. Each replaces a rule of the same name, with its variants.
    ///
    /// `file` names the text in errors. After an error the set is as it was.
    pub fn add(&mut self, file: &str, text: &str) -> Result<(), RuleError> {
        let (mut rules, mut names) = (Vec::new(), hashbrown::HashSet::new());
        for form in Source::new(file, text).forms()? {
            let rule = form.read(parse::rule)?;
            if !names.insert(rule.name.clone()) {
                return Err(form.error(format!("this file already has a rule named `{}`", rule.name)));
            }
            rules.push(rule);
        }
        for entries in &mut self.by_root {
            entries.retain(|entry| !names.contains(entry.name()) && !names.contains(id_of(entry.name())));
        }
        for rule in rules {
            let super::Expr::Op(root, _) = rule.left else { unreachable!("the parser demands an operation") };
            self.by_root[root as usize].push(Entry::Added(Box::new(rule)));
        }
        Ok(())
    }

    /// Removes the rule with this name, or all the variants of this id. Says whether there were any.
    pub fn remove(&mut self, name: &str) -> bool {
        let is_named = |entry: &mut Entry| entry.name() == name || id_of(entry.name()) == name;
        self.by_root.iter_mut().map(|entries| entries.extract_if(.., is_named).count()).sum::<usize>() > 0
    }

    /// Every rule, grouped by root operation.
    pub fn iter(&self) -> impl Iterator<Item = &Rule> {
        self.by_root.iter().flatten().map(Entry::rule)
    }

    /// The rules whose pattern starts with `op`.
    pub(crate) fn rooted_at(&self, op: Op) -> impl Iterator<Item = &Rule> {
        self.by_root[op as usize].iter().map(Entry::rule)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn built_in_files_read_the_same_as_a_users_would() {
        let mut checked = RuleSet::empty();
        for (name, text) in BUILT_IN {
            checked.add(name, text).unwrap_or_else(|error| panic!("{error}"));
        }
        let describe = |set: &RuleSet| set.iter().map(|rule| format!("{rule:?}")).collect::<Vec<_>>();
        assert_eq!(describe(&checked), describe(&RuleSet::built_in()));
    }
}
