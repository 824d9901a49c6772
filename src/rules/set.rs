//! Sets of rules, indexed by the operation at their root.

use super::pattern::{CONSTANT_HEAD, Heads, head};
use super::source::{Form, RuleError, Source};
use super::{Definition, Rule, definitions, parse};
use crate::ir::Op;
use crate::target::{CostTable, CostTables, Target};
use crate::workbench::quick_test;
use hashbrown::HashSet;
use std::sync::{Arc, OnceLock};

macro_rules! built_in {
    ($($name:literal),* $(,)?) => {
        [$((concat!("rules/", $name, ".rules"), include_str!(concat!("../../rules/", $name, ".rules")))),*]
    };
}

/// The name and text of each built-in file. Where several rules could replace a node, the first does.
pub const BUILT_IN: &[(&str, &str)] = &built_in![
    "copies",
    "swizzles",
    "modifiers",
    "boolean",
    "integer",
    "bits",
    "float",
    "functions",
    "powers",
    "geometry",
    "choices",
    "division",
    "matrices",
    "phis",
    "operand-order",
    "machine/floats",
    "machine/integers",
    "i965/flags",
    "i965/arithmetic",
    "i965/channels",
    "gfx1030/floats",
    "gfx1030/integers",
    "gfx1030/flags",
    "gfx1030/lanes"
];

/// Whether a built-in file is in a target's folder, where every rule selects instructions.
fn is_for_back_end(name: &str) -> bool {
    name.matches('/').count() > 1
}

/// The rewrites that are written in Rust: the id of each, what it does, and the property test that covers it.
pub const IN_RUST: &[[&str; 3]] = &[
    ["const-fold", "Evaluates an operation on constants.", "folding_agrees_with_the_interpreter"],
    [
        "commute",
        "Matches a commutative or mirrored operation either way round.",
        "commuted_operations_are_equal",
    ],
    ["ranges", "Answers `lower`, `upper` and `possible-bits`.", "ranges_hold_every_result"],
    [
        "regroup",
        "Factors and regroups sums and products of floats, as `:float relaxed` allows.",
        "regrouping_keeps_every_value",
    ],
    [
        "select-undef",
        "Takes the defined arm of a select or a phi.",
        "choosing_for_undef_keeps_every_defined_result",
    ],
];

/// A name, and each part of it that ends before a slash.
fn families(name: &str) -> impl Iterator<Item = &str> {
    name.match_indices('/').map(|(at, _)| &name[..at]).chain([name])
}

fn read_trusted(form: &Form) -> (Rule, Option<Rule>) {
    form.read(parse::rules).unwrap_or_else(|error| panic!("{error}"))
}

/// What a pattern needs below its root, as far as is known without parsing it.
#[derive(Clone, Debug, Default)]
struct Needs {
    /// Every operation.
    all: Heads,
    /// The heads that fit the first of the root's operands that is no variable.
    first: Heads,
}

impl Needs {
    fn of(form: &Form) -> Self {
        let (mut words, mut depth, mut needs) = (form.words().skip(5).enumerate(), 1, Self::default());
        while let Some((at, word)) = words.next().filter(|_| depth > 0) {
            depth += i32::from(word == "(") - i32::from(word == ")");
            let op = (word == "(").then(|| Op::from_name(words.next()?.1)).flatten();
            needs.all |= op.map_or(0, head);
            // Only the heads of three operands are known.
            if needs.first == 0 && at < 3 && !word.starts_with(['?', ')']) {
                needs.first = op.map_or(CONSTANT_HEAD, |op| head(op) | op.commuted().map_or(0, head));
            }
        }
        needs
    }
}

/// A built-in rule is parsed only once the operations in its pattern turn up, which keeps start-up short.
#[derive(Clone, Debug)]
enum Entry {
    BuiltIn { name: &'static str, form: Form<'static>, needs: OnceLock<Needs>, rule: OnceLock<Box<Rule>> },
    Added(Box<Rule>),
}

impl Entry {
    fn name(&self) -> &str {
        match self {
            Self::BuiltIn { name, .. } => name,
            Self::Added(rule) => &rule.name,
        }
    }

    /// Whether it could match where a graph has the operations `present`, and the root's operands have `heads`.
    fn may_match(&self, present: Heads, heads: Heads) -> bool {
        let Self::BuiltIn { form, needs, .. } = self else { return true };
        let needs = needs.get_or_init(|| Needs::of(form));
        needs.all & !present == 0 && (needs.first == 0 || needs.first & heads != 0)
    }

    fn rule(&self) -> &Rule {
        match self {
            Self::BuiltIn { form, rule, .. } => rule.get_or_init(|| Box::new(read_trusted(form).0)),
            Self::Added(rule) => rule,
        }
    }
}

/// The rules that an optimiser runs.
#[derive(Clone, Debug)]
pub struct RuleSet {
    by_root: Vec<Vec<Entry>>,
    /// Whether it has the built-in rewrite that regroups sums and products.
    pub(crate) regroups: bool,
    /// `None` until a built-in cost is changed.
    costs: Option<CostTables>,
    /// The rules that select instructions. The built-in ones are read when they are first needed.
    selecting: OnceLock<Vec<Rule>>,
    /// What [`RuleSet::for_selection`] has given for each target.
    selections: [OnceLock<Arc<RuleSet>>; Target::ALL.len()],
}

impl RuleSet {
    /// No rules.
    pub fn empty() -> Self {
        Self {
            by_root: vec![Vec::new(); Op::ALL.len()],
            regroups: false,
            costs: None,
            selecting: Vec::new().into(),
            selections: Default::default(),
        }
    }

    /// The rules in the project's `rules/` folder, which are compiled in.
    pub fn built_in() -> Self {
        let mut set = Self { selecting: OnceLock::new(), regroups: true, ..Self::empty() };
        for &(file, text) in BUILT_IN.iter().filter(|file| !is_for_back_end(file.0)) {
            let has_reverses = text.contains(":both");
            for form in Source::new(file, text).trusted_forms() {
                let heading =
                    form.trusted_heading().and_then(|(name, root)| Some((name, Op::from_name(root)?)));
                let ((name, root), needs, rule) =
                    (heading.expect("a well-formed rule"), OnceLock::new(), OnceLock::new());
                set.by_root[root as usize].push(Entry::BuiltIn { name, form, needs, rule });
                if has_reverses {
                    read_trusted(&form).1.into_iter().for_each(|reverse| set.push(reverse));
                }
            }
        }
        set
    }

    /// Adds the rules of one file. Each replaces a rule of the same name, with its variants.
    ///
    /// Each rule first gets a [`quick_test`], so that a plainly false one is an error. `file` names the text
    /// in errors. After an error the set is as it was.
    pub fn add(&mut self, file: &str, text: &str) -> Result<(), RuleError> {
        let test = |definition: Result<Definition, RuleError>| {
            let definition = definition?;
            match quick_test(&definition.rule) {
                Ok(()) => Ok(definition.rule),
                Err(values) => {
                    Err(definition.error(format!("`{}` is false:\n{values}", definition.rule.name)))
                }
            }
        };
        self.add_untested(definitions(file, text).map(test).collect::<Result<_, _>>()?);
        Ok(())
    }

    /// Adds rules as [`RuleSet::add`] does, but takes them on trust.
    pub fn add_untested(&mut self, rules: Vec<Rule>) {
        let names: HashSet<String> = rules.iter().map(|rule| rule.name.clone()).collect();
        for entries in &mut self.by_root {
            entries.retain(|entry| !families(entry.name()).any(|name| names.contains(name)));
        }
        let (selecting, others): (Vec<Rule>, _) = rules.into_iter().partition(|rule| rule.selects);
        others.into_iter().for_each(|rule| self.push(rule));
        self.change_selecting(|known| {
            known.retain(|rule| !families(&rule.name).any(|name| names.contains(name)));
            known.extend(selecting);
        });
    }

    /// Every rule that selects instructions.
    pub fn selecting(&self) -> &[Rule] {
        self.selecting.get_or_init(|| {
            let files = BUILT_IN.iter().filter(|file| is_for_back_end(file.0));
            let forms = files.flat_map(|(name, text)| Source::new(name, text).trusted_forms());
            forms.map(|form| read_trusted(&form).0).collect()
        })
    }

    fn change_selecting<T>(&mut self, change: impl FnOnce(&mut Vec<Rule>) -> T) -> T {
        self.selecting();
        self.selections = Default::default();
        change(self.selecting.get_mut().expect("they have just been read"))
    }

    /// What a back end runs: its own rules, after the simplifications that make only operations it has.
    pub(crate) fn for_selection(&self, target: Target, has: fn(Op) -> bool) -> &RuleSet {
        self.selections[target as usize].get_or_init(|| {
            let simplifying = Op::ALL
                .iter()
                .filter(|&&op| has(op))
                .flat_map(|&op| self.rooted_at(op))
                .filter(|rule| rule.replaces);
            let is_usable =
                |rule: &&Rule| ![&rule.left, &rule.right].iter().any(|side| side.mentions(|op| !has(op)));
            let mut set = Self::empty();
            let own = self
                .selecting()
                .iter()
                .filter(|rule| rule.targets.is_empty() || rule.targets.contains(&target));
            simplifying.filter(is_usable).chain(own).for_each(|rule| set.push(rule.clone()));
            Arc::new(set)
        })
    }

    fn push(&mut self, rule: Rule) {
        let super::Expr::Op(root, _) = rule.left else { unreachable!("the parser demands an operation") };
        self.by_root[root as usize].push(Entry::Added(Box::new(rule)));
    }

    /// Changes the costs that a cost table lists, and keeps the others. After an error none has changed.
    pub fn add_costs(&mut self, file: &str, text: &str) -> Result<(), RuleError> {
        let mut tables =
            [Self::cost_table, Self::selection_costs].map(|table| Target::ALL.map(|it| table(self, it)));
        CostTable::amend(&mut tables, file, text)?;
        self.costs = Some(tables);
        Ok(())
    }

    /// Each name that has an entry in a target's cost table, with its cost in instructions.
    pub fn costs(&self, target: Target) -> Vec<(&'static str, f64)> {
        self.cost_table(target).entries().collect()
    }

    /// The same for the table by which the target's back end chooses instructions.
    pub fn costs_for_selection(&self, target: Target) -> Vec<(&'static str, f64)> {
        self.selection_costs(target).entries().collect()
    }

    /// What the results of `:select` rules are chosen by.
    pub(crate) fn selection_costs(&self, target: Target) -> Arc<CostTable> {
        let table = self.costs.as_ref().map(|tables| &tables[1][target as usize]);
        Arc::clone(table.unwrap_or_else(|| CostTable::for_selection(target)))
    }

    /// What the rules' results are chosen by.
    pub(crate) fn cost_table(&self, target: Target) -> Arc<CostTable> {
        Arc::clone(
            self.costs.as_ref().map_or_else(|| CostTable::of(target), |tables| &tables[0][target as usize]),
        )
    }

    /// Removes the rule with this name, or all the variants of this id. Says whether there were any.
    pub fn remove(&mut self, name: &str) -> bool {
        let is_named = |entry: &mut Entry| families(entry.name()).any(|family| family == name);
        let is_selected = |rule: &mut Rule| families(&rule.name).any(|family| family == name);
        let selecting = self.change_selecting(|rules| rules.extract_if(.., is_selected).count());
        self.by_root.iter_mut().map(|entries| entries.extract_if(.., is_named).count()).sum::<usize>()
            + selecting
            > 0
    }

    /// Every rule that shapes SPIR-V, grouped by root operation.
    pub fn iter(&self) -> impl Iterator<Item = &Rule> {
        self.by_root.iter().flatten().map(Entry::rule)
    }

    /// [`RuleSet::rooted_at`], less some rules that need more than the graph or the root's operands have.
    pub(crate) fn rooted_among(&self, op: Op, present: Heads, heads: Heads) -> impl Iterator<Item = &Rule> {
        self.by_root[op as usize].iter().filter(move |entry| entry.may_match(present, heads)).map(Entry::rule)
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
        let describe = |set: &RuleSet| {
            set.iter().chain(set.selecting()).map(|rule| format!("{rule:?}")).collect::<Vec<_>>()
        };
        assert_eq!(describe(&checked), describe(&RuleSet::built_in()));
    }
}
