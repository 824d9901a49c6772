//! Decides whether a rule is true: by tests, then by the solver, and then by more tests if that fails.

use super::case::{Case, Cases, Input, Role};
use super::property::Counterexample;
use super::smt::{Answer, Goal, Script, Solver, SolverError, Symbolic};
use super::typing::{MAX_TYPINGS, lanes_of};
use crate::ir::Number;
use crate::rules::Rule;
use hashbrown::HashSet;

/// How many random tests a rule gets as it is loaded, before it is proved, and if it cannot be.
const QUICK_TESTS: usize = 400;
const TESTS: usize = 2_000;
const FALLBACK_TESTS: usize = 50_000;

/// What is known of a rule's truth.
#[derive(Clone, Debug)]
pub enum Verdict {
    /// It holds at every type that it applies to.
    Proved {
        /// How many choices of types there are.
        typings: usize,
    },
    /// No proof was found, and no test failed.
    Tested {
        /// Why there is no proof.
        reason: String,
        /// How many tests met its conditions.
        tests: usize,
    },
    /// No test failed, but the clock stopped the solver, so a faster machine may prove or refute it.
    TimedOut {
        /// What was stopped.
        reason: String,
        /// How many tests met its conditions.
        tests: usize,
    },
    /// It is false.
    Refuted(Box<Counterexample>),
    /// It applies to nothing that could be proved or tested, for this reason.
    Unchecked(String),
}

/// Tests a rule on a few hundred values, which takes about a millisecond and finds most false ones.
pub fn quick_test(rule: &Rule) -> Result<(), Box<Counterexample>> {
    Cases::of(rule).map_or(Ok(()), |cases| cases.across_wave(rule).test_randomly(QUICK_TESTS).map(drop))
}

/// Proves a rule, or refutes it, or says why it could only be tested.
pub fn prove(rule: &Rule, solver: &Solver) -> Result<Verdict, SolverError> {
    let _span = tracing::info_span!("prove", rule.name).entered();
    let cases = match Cases::of(rule) {
        Ok(cases) => cases.across_wave(rule),
        Err(misfit) => return Ok(Verdict::Unchecked(misfit.to_string())),
    };
    let (reason, is_timed_out) = match test_and_solve(&cases, solver) {
        Ok(()) => return Ok(Verdict::Proved { typings: cases.list.len() }),
        Err(Stop::Refuted(counterexample)) => return Ok(Verdict::Refuted(counterexample)),
        Err(Stop::Vacuous) => return Ok(Verdict::Unchecked("no values meet the conditions".into())),
        Err(Stop::Solver(error)) => return Err(error),
        Err(Stop::Open(reason)) => (reason, false),
        Err(Stop::TimedOut(reason)) => (reason, true),
    };
    Ok(match [cases.test_exhaustively(), cases.test_randomly(FALLBACK_TESTS)].into_iter().sum() {
        Ok(0) => Verdict::Unchecked(format!("{reason}, and no test met the conditions")),
        Ok(tests) if is_timed_out => Verdict::TimedOut { reason, tests },
        Ok(tests) => Verdict::Tested { reason, tests },
        Err(counterexample) => Verdict::Refuted(counterexample),
    })
}

/// Why there is no proof.
enum Stop {
    Refuted(Box<Counterexample>),
    Vacuous,
    Open(String),
    TimedOut(String),
    Solver(SolverError),
}

impl From<SolverError> for Stop {
    fn from(error: SolverError) -> Self {
        Self::Solver(error)
    }
}

/// Whether the solver shows that no values meet a rule's conditions; `None` if the clock stopped it.
pub(super) fn is_vacuous(cases: &Cases, solver: &Solver) -> Result<Option<bool>, SolverError> {
    let mut impossible = HashSet::new();
    for case in &cases.list {
        let (terms, _) = Symbolic::of(case, &[]);
        let script = Script::new(&terms, &terms.given, false);
        if impossible.insert(script.text.clone()) {
            match solver.solve(&script)? {
                Answer::Impossible => {}
                Answer::TimedOut => return Ok(None),
                Answer::Model(_) | Answer::Unknown => return Ok(Some(false)),
            }
        }
    }
    Ok(Some(cases.is_complete))
}

fn timed_out(solver: &Solver, place: impl std::fmt::Display) -> Stop {
    Stop::TimedOut(format!(
        "the solver was stopped after {:?}, with budget left, at {place}",
        solver.timeout()
    ))
}

fn test_and_solve(cases: &Cases, solver: &Solver) -> Result<(), Stop> {
    if cases.test_randomly(TESTS).map_err(Stop::Refuted)? == 0
        && is_vacuous(cases, solver)?.ok_or_else(|| timed_out(solver, "the conditions"))?
    {
        return Err(Stop::Vacuous);
    }
    let mut prover = Prover { solver, asked: HashSet::new(), proved: HashSet::new() };
    for case in &cases.list {
        for indices in index_choices(case) {
            let (terms, goals) = Symbolic::of(case, &indices);
            goals.iter().try_for_each(|goal| prover.settle(case, &indices, &terms, goal))?;
        }
    }
    let too_many = || Stop::Open(format!("it has more than {MAX_TYPINGS} typings; narrow them with `is`"));
    cases.is_complete.then_some(()).ok_or_else(too_many)
}

/// Every choice of a case's constant indices if there are few, and otherwise one that leaves them unknown.
fn index_choices(case: &Case) -> Vec<Vec<u64>> {
    const MAX_CHOICES: usize = 1024;
    let mut choices = vec![Vec::new()];
    for input in &case.inputs {
        let Role::Index(count) = input.role else { continue };
        for _ in 0..lanes_of(input.ty).lanes() {
            let extend = |start: Vec<u64>| (0..count).map(move |index| [&start[..], &[index]].concat());
            choices = choices.into_iter().flat_map(extend).collect();
            if choices.len() > MAX_CHOICES {
                return vec![Vec::new()];
            }
        }
    }
    choices
}

struct Prover<'s> {
    solver: &'s Solver,
    asked: HashSet<String>,
    proved: HashSet<String>,
}

impl Prover<'_> {
    fn settle(&mut self, case: &Case, indices: &[u64], terms: &Symbolic, goal: &Goal) -> Result<(), Stop> {
        let sliced = terms.sliced(case, goal);
        let exact = Script::new(terms, &sliced, false);
        if self.proved.contains(&exact.text) {
            return Ok(());
        }
        let whole = sliced
            .iter()
            .chain(terms.given.iter().filter(|given| !sliced.contains(given)))
            .copied()
            .collect();
        let (text, mut reason, mut is_timed_out) = (exact.text.clone(), None, false);
        let scripts = [Script::new(terms, &sliced, true), exact, Script::new(terms, &whole, false)];
        for script in &scripts {
            if !self.asked.insert(script.text.clone()) && !self.proved.contains(&script.text) {
                continue;
            }
            let is_known = self.proved.contains(&script.text);
            match if is_known { Answer::Impossible } else { self.solver.solve(script)? } {
                Answer::Impossible => {
                    self.proved.extend([text, script.text.clone()]);
                    return Ok(());
                }
                Answer::Model(values) => {
                    let mut indices = indices.iter().copied();
                    let unmentioned = |input: &Input| {
                        Number::from_fn(lanes_of(input.ty), |_| match input.role {
                            Role::Index(_) => indices.next().unwrap_or(0),
                            _ => 1,
                        })
                    };
                    let mut inputs: Vec<Number> = case.inputs.iter().map(unmentioned).collect();
                    for (&(_, input, lane), value) in script.variables.iter().zip(&values) {
                        inputs[input].lanes[lane] =
                            Answer::lane(value, inputs[input].shape.scalar).unwrap_or(0);
                    }
                    case.judge(&inputs).map_err(Stop::Refuted)?;
                    reason = Some(match script.has_axioms {
                        true => format!("it does not follow from the axioms at {case}"),
                        false => format!("the solver's counterexample at {case} is within rounding"),
                    });
                }
                answer @ (Answer::Unknown | Answer::TimedOut) => {
                    reason = None;
                    is_timed_out |= matches!(answer, Answer::TimedOut);
                    if script.text == text {
                        break;
                    }
                }
            }
        }
        if is_timed_out {
            return Err(timed_out(self.solver, case));
        }
        let budget = self.solver.budget();
        Err(Stop::Open(
            reason.unwrap_or_else(|| format!("the solver's budget of {budget} ran out at {case}")),
        ))
    }
}
