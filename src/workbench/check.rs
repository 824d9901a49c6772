//! Finds what is wrong with a rule that parses, short of proving it.

use super::case::{Case, Cases, Misfit};
use super::prove::{is_vacuous, quick_test};
use super::smt::Solver;
use super::trial::{Trial, must_be_constant};
use super::typing::{lanes_of, overloads};
use super::values::Sampler;
use crate::ir::{Number, Op};
use crate::rules::{Example, Expr, Rule, RuleSet};

/// The engine is run on so many values that meet a rule's conditions, of so many that are drawn.
const WITNESSES: usize = 12;
const DRAWS: usize = 20_000;
/// An example is tried at so many of its typings.
const EXAMPLE_TYPINGS: usize = 256;

/// Something that is wrong with a rule.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    /// What it is, and what to do about it.
    pub message: String,
    /// False if the rule may be sound and useful all the same.
    pub is_certain: bool,
}

/// Checks a rule's types, its examples, and that it can fire and comes to an end among `rules`, which hold it.
///
/// A solver settles whether conditions that no test meets can be met at all.
pub fn check(rule: &Rule, rules: &RuleSet, solver: Option<&Solver>) -> Vec<Problem> {
    let certain =
        |message: String| Problem { message: format!("`{}` {message}", rule.name), is_certain: true };
    let cases = match Cases::of(rule) {
        Ok(cases) => cases,
        Err(misfit) => return vec![certain(format!("can never fire: {}", diagnose(rule, misfit)))],
    };
    if let Err(values) = quick_test(rule) {
        return vec![certain(format!("is false:\n{values}"))];
    }
    let mut alone = RuleSet::empty();
    alone.add_untested(vec![Rule { selects: false, ..rule.clone() }]);
    // Which rules run beside a selecting one is up to its back end.
    let checker = Checker { rule, alone: &alone, rules: if rule.selects { &alone } else { rules } };
    let mut problems: Vec<_> =
        rule.examples.iter().filter_map(|example| checker.failure(example)).map(certain).collect();
    let witnesses = witnesses(&cases);
    if !witnesses.is_empty() {
        problems.extend(checker.firing_fault(&witnesses).map(certain));
        return problems;
    }
    match solver.map(|solver| is_vacuous(&cases, solver)) {
        Some(Ok(Some(false))) => {}
        Some(Ok(Some(true))) => {
            problems.push(certain("can never fire: no values meet all its conditions".into()))
        }
        _ => {
            let message = format!(
                "may never fire: none of {DRAWS} values met its conditions, and z3 is missing or timed out"
            );
            problems.push(Problem { is_certain: false, ..certain(message) });
        }
    }
    problems
}

/// The simplest typing of an operation, such as `(f32 f32) -> bool`, and how many it has.
pub fn typings(op: Op) -> (String, usize) {
    let all = overloads(op);
    let spell = |ty: &crate::ir::Type| {
        ty.shape().map_or(format!("array({})", lanes_of(*ty).parts().0), |shape| shape.to_string())
    };
    let operands: Vec<String> = all[0].operands.iter().map(spell).collect();
    (format!("({}) -> {}", operands.join(" "), spell(&all[0].result)), all.len())
}

/// Narrows a misfit of the pattern down to one operand, where one is to blame.
fn diagnose(rule: &Rule, misfit: Misfit) -> String {
    fn clash(expr: &Expr) -> Option<String> {
        let Expr::Op(op, operands) = expr else { return None };
        let fault = |(at, operand): (usize, &Expr)| {
            let mut types = overloads(*op).iter().filter_map(|overload| overload.operands.get(at));
            let culprit = match operand {
                Expr::Op(inner, _)
                    if !types.any(|ty| overloads(*inner).iter().any(|given| given.result == *ty)) =>
                {
                    format!("the result of `{}`", inner.name())
                }
                Expr::Literal(literal) if !types.any(|&ty| literal.lane(lanes_of(ty).scalar).is_some()) => {
                    "that literal".into()
                }
                _ => return clash(operand),
            };
            Some(format!(
                "operand {} of `{}` cannot be {culprit}; it is typed like {}",
                at + 1,
                op.name(),
                typings(*op).0
            ))
        };
        operands.iter().enumerate().find_map(fault)
    }
    clash(&rule.left).filter(|_| misfit == Misfit::Pattern).unwrap_or_else(|| misfit.to_string())
}

/// Values that meet a rule's conditions, at types from all through its list.
fn witnesses(cases: &Cases) -> Vec<(&Case, Vec<Number>)> {
    let mut sampler = Sampler::new(1);
    let draw = |nth: usize| {
        let at = if nth.is_multiple_of(3) { 0 } else { sampler.below(cases.list.len() as u64) as usize };
        let (case, values) = (&cases.list[at], sampler.inputs(&cases.list[at]));
        matches!(case.try_at(&values), Ok(true)).then_some((case, values))
    };
    (0..DRAWS).filter_map(draw).take(WITNESSES).collect()
}

/// Whether a pattern has an operation as the input of a phi, where the engine sees only constants and edges.
fn looks_into_phi(expr: &Expr) -> bool {
    let is_op = |operand: &Expr| matches!(operand, Expr::Op(..));
    matches!(expr, Expr::Op(op, operands) if op.is_phi() && operands[1..].iter().any(is_op))
        || expr.operands().iter().any(looks_into_phi)
}

struct Checker<'c> {
    rule: &'c Rule,
    alone: &'c RuleSet,
    rules: &'c RuleSet,
}

impl Checker<'_> {
    fn trial(&self, rules: &RuleSet, subject: &Rule, case: &Case, values: &[Number]) -> Option<Trial> {
        let trial =
            Trial::run(rules, self.rule.targets.first().copied().unwrap_or_default(), subject, case, values);
        trial.map(|trial| Trial { is_endless: trial.is_endless && self.has_fired(&trial), ..trial })
    }

    fn has_fired(&self, trial: &Trial) -> bool {
        trial.fired.contains(&self.rule.name)
    }

    fn failure(&self, Example { rewrite, fires }: &Example) -> Option<String> {
        let cases = match Cases::of(rewrite) {
            Ok(cases) => cases,
            Err(misfit) => {
                return Some(format!(
                    "has an ill-typed example, {}: {}",
                    rewrite.name,
                    diagnose(rewrite, misfit)
                ));
            }
        };
        let mut sampler = Sampler::new(1);
        let run = |case: &Case| self.trial(self.alone, rewrite, case, &sampler.inputs(case));
        let firings: Vec<Trial> =
            cases.list.iter().take(EXAMPLE_TYPINGS).filter_map(run).filter(|t| self.has_fired(t)).collect();
        match (fires, firings.is_empty()) {
            (true, true) => Some(format!("does not fire on its example {}", rewrite.name)),
            (true, false) if !firings.iter().any(|trial| trial.reaches_right) => {
                Some(format!("turns {} into something else than its example says", rewrite.name))
            }
            (false, false) => Some(format!("fires on {}, against its `:not-on`", rewrite.name)),
            _ => None,
        }
    }

    /// Why the rule never fires, or never stops.
    fn firing_fault(&self, witnesses: &[(&Case, Vec<Number>)]) -> Option<String> {
        let rule = self.rule;
        let run =
            |rules: &RuleSet, (case, values): &(&Case, Vec<Number>)| self.trial(rules, rule, case, values);
        let pairs = witnesses.iter().filter_map(|witness| {
            Some((run(self.alone, witness).filter(|alone| self.has_fired(alone))?, run(self.rules, witness)?))
        });
        let (alone, together): (Vec<Trial>, Vec<Trial>) = pairs.unzip();
        let others = |trial: &Trial| {
            let mut names: Vec<String> = trial
                .fired
                .iter()
                .filter(|&name| *name != rule.name)
                .map(|name| format!("`{name}`"))
                .collect();
            names.sort_unstable();
            names.dedup();
            names.join(", ")
        };
        if alone.is_empty() {
            let is_all_constant = (0..rule.variables.len()).all(|variable| must_be_constant(rule, variable));
            let reason = match is_all_constant && !rule.left.contains(&Expr::Rest) {
                true => "all its operands are constants, and those are folded first",
                false if looks_into_phi(&rule.left) => {
                    "a phi's inputs can be matched only as variables or literals"
                }
                false if rule.right.mentions(Op::is_phi) => {
                    "a new phi must join where a matched one does, and take each input from the same edge"
                }
                false => {
                    "its sides are one e-graph node (operands commute by themselves), or it adds an operation that can trap"
                }
            };
            Some(format!("can never fire: {reason}"))
        } else if alone.iter().any(|trial| trial.is_endless) {
            Some("grows without bound: it matches its own result again and again; add a condition that ends that".into())
        } else if let Some(trial) = together.iter().find(|trial| trial.is_endless && rule.replaces) {
            Some(format!(
                "never settles, together with {}; take `:replace` off one, so that both forms are kept",
                others(trial)
            ))
        } else if !together.iter().any(|trial| self.has_fired(trial)) {
            Some(format!(
                "can never fire: {} got there first; give it that name to replace it, or remove it",
                others(&together[0])
            ))
        } else {
            None
        }
    }
}
