//! The order of the passes.

use crate::cfg::dead_code::{self, LiveLanes};
use crate::cfg::specialize::{self, Others};
use crate::cfg::{
    absorb, branches, dead_stores, flatten, forward, hoist, inline, join, known, order, peel, promote, share,
    simplify, sink, split_alu, tails, unroll, walk,
};
use crate::context::Context;
use crate::egraph::{self, Engine, Outcome, Scope};
use crate::ir::{FloatEnv, FuncId, Function, GlobalId, Module, Stmt, spv};
use crate::rules::RuleSet;
use crate::stats::Applied;
use crate::target::{CostModel, INSTRUCTION};
use crate::{Error, FloatPolicy, Optimizer, Target, regroup};
use cranelift_entity::{EntitySet, SecondaryMap};

/// The classical passes and the e-graph take turns at most this often.
const MAX_ROUNDS: usize = 3;
/// In one turn the classical passes repeat at most this often, as when one unrolled loop bounds another.
const MAX_REPEATS: usize = 4;

/// The phases in the order in which they first run. Each can be switched off, and the IR printed after it.
pub const PHASES: &[&str] = &[
    "specialize",
    "inline",
    "promote",
    "simplify",
    "forward",
    "dead-code",
    "known-facts",
    "last-continue",
    "merge-breaks",
    "peel-initial-if",
    "unroll",
    "if-merge",
    "invert-empty-then",
    "egraph",
    "dead-overwrite",
    "factor-phi",
    "if-conversion",
    "split-alu-of-phi",
    "absorb-zero-arm",
    "regroup",
    "share-between-arms",
    "peel-initial-break",
    "hoist",
    "sink",
    "order",
];

/// The parts of phases that can be switched off on their own.
pub fn parts() -> impl Iterator<Item = &'static str> {
    simplify::IDS.into_iter().chain(forward::IDS).chain(known::IDS).chain(["dead-channels", "peephole"])
}

/// A live function, with what it inherits from the entry points that reach it.
#[derive(Clone, Copy)]
struct Job {
    id: FuncId,
    env: FloatEnv,
    stage: spv::ExecutionModel,
}

fn jobs(module: &Module) -> Vec<Job> {
    let mut inherited: SecondaryMap<FuncId, Option<Job>> = SecondaryMap::new();
    let inherit = |inherited: &mut SecondaryMap<FuncId, Option<Job>>, from: Job| {
        let job = inherited[from.id].get_or_insert(from);
        job.env = job.env.shared_with(from.env);
    };
    for entry in &module.entry_points {
        let env = FloatEnv::of(entry, &module.declarations);
        inherit(&mut inherited, Job { id: entry.function, env, stage: entry.stage });
    }
    let job = |id: FuncId| {
        let job = inherited[id]?;
        module.functions[id].callees().into_iter().for_each(|id| inherit(&mut inherited, Job { id, ..job }));
        Some(job)
    };
    module.live_functions().into_iter().rev().filter_map(job).collect()
}

/// Whether an `Invariant` output may be fed across a call, where no slice can follow it.
fn has_hidden_invariants(module: &Module, jobs: &[Job]) -> bool {
    let declarations = &module.declarations;
    let annotations = declarations.globals.values().map(|global| &global.annotations);
    let mut annotations =
        annotations.chain(declarations.types.values().map(|def| &def.annotations)).flatten();
    jobs.iter().any(|job| module.entry_points.iter().all(|entry| entry.function != job.id))
        && annotations
            .any(|raw| raw.as_decoration().is_some_and(|(_, which, _)| which == spv::Decoration::Invariant))
}

/// Runs phases on one function.
struct Runner<'p> {
    module: &'p mut Module,
    options: &'p Optimizer,
    applied: &'p mut Applied,
    private: &'p EntitySet<GlobalId>,
    job: Job,
    is_exact: bool,
    model: CostModel,
}

impl Runner<'_> {
    fn function(&self) -> &Function {
        &self.module.functions[self.job.id]
    }

    fn work<T>(&mut self, pass: impl FnOnce(&mut Function, &mut Context, &mut CostModel) -> T) -> T {
        let (declarations, applied) = (&mut self.module.declarations, &mut *self.applied);
        let mut context = Context { declarations, env: self.job.env, is_exact: self.is_exact, applied };
        pass(&mut self.module.functions[self.job.id], &mut context, &mut self.model)
    }

    /// Runs a phase, unless it is switched off.
    fn weigh<T: Default>(
        &mut self,
        phase: &str,
        pass: impl FnOnce(&mut Function, &mut Context, &mut CostModel) -> T,
    ) -> T {
        if !self.applied.allows(phase) {
            return T::default();
        }
        let result = tracing::info_span!("phase", name = phase).in_scope(|| self.work(pass));
        self.options.observe(phase, self.module);
        result
    }

    /// [`Runner::weigh`] for a phase that needs no costs.
    fn run<T: Default>(&mut self, phase: &str, pass: impl FnOnce(&mut Function, &mut Context) -> T) -> T {
        self.weigh(phase, |function, context, _| pass(function, context))
    }

    /// Turns memory into values and folds what that decides. Says whether rules may have more to do.
    fn tidy(&mut self) -> bool {
        let private = self.private;
        let is_promoted = self.run("promote", |function, context| promote::run(function, private, context));
        is_promoted | self.run("simplify", simplify::run) | self.run("forward", forward::run)
    }

    fn remove_dead_code(&mut self) -> LiveLanes {
        let lanes = self.run("dead-code", |function, context| Some(dead_code::run(function, context)));
        lanes.unwrap_or_else(|| dead_code::all_live(self.function()))
    }

    fn has_loops(&self) -> bool {
        walk::has_loop(&self.function().body)
    }

    /// Reshapes control flow. Says whether it did.
    fn restructure(&mut self, budget: &mut unroll::Budget) -> bool {
        let mut has_changed = false;
        for _ in 0..MAX_REPEATS {
            if self.function().body.stmts.iter().all(|stmt| matches!(stmt, Stmt::Inst(_))) {
                break;
            }
            let mut is_new = self.run("known-facts", known::run);
            if self.has_loops() {
                is_new |= self.weigh("last-continue", |function, context, model| {
                    tails::last_continue(function, context, model.tuning)
                });
                is_new |= self.run("merge-breaks", tails::merge_breaks);
                is_new |= self.run("peel-initial-if", peel::initial_if);
                is_new |= self.weigh("unroll", |function, context, model| {
                    unroll::run(function, context, model, budget)
                });
            }
            is_new |= self.run("if-merge", branches::merge);
            if !is_new {
                break;
            }
            has_changed = true;
            // Indices that have just become constant free more variables.
            self.run("simplify", simplify::run);
            self.tidy();
            self.remove_dead_code();
        }
        has_changed
    }

    fn optimize(&mut self) -> Outcome {
        let (mut outcome, mut budget) = (Outcome::default(), unroll::Budget::of(self.function()));
        self.tidy();
        let mut lanes = self.remove_dead_code();
        // A position is rewritten before any choice that weighs the rest of the shader.
        let writes_position = self.work(|function, context, _| egraph::writes_position(function, context));
        if !writes_position && self.restructure(&mut budget) {
            lanes = self.remove_dead_code();
        }
        let Optimizer { ref rules, target, .. } = *self.options;
        for round in 0..MAX_ROUNDS {
            self.run("invert-empty-then", branches::invert_empty_then);
            let rewritten = self.weigh("egraph", |function, context, model| {
                Engine { rules, target, model }.run(function, &lanes, context, writes_position && round == 0)
            });
            outcome.absorb(rewritten);
            let mut has_changed = self.tidy() | rewritten.has_more_to_do;
            self.run("dead-overwrite", dead_stores::run);
            lanes = self.remove_dead_code();
            let mut is_reshaped = self.restructure(&mut budget);
            if self.weigh("factor-phi", join::run) {
                self.remove_dead_code();
                is_reshaped = true;
            }
            is_reshaped |= self.weigh("if-conversion", flatten::run);
            is_reshaped |= self.has_loops() && self.run("split-alu-of-phi", split_alu::run);
            if is_reshaped {
                self.run("simplify", simplify::run);
                (lanes, has_changed) = (self.remove_dead_code(), true);
            }
            if !has_changed {
                break;
            }
        }
        if rules.regroups && self.run("absorb-zero-arm", absorb::run) {
            self.run("simplify", simplify::run);
            lanes = self.remove_dead_code();
        }
        let regroup = |function: &mut Function, context: &mut Context, model: &mut CostModel| {
            regroup::run(function, &lanes, None, context, model)
        };
        if rules.regroups && self.weigh("regroup", regroup) {
            self.remove_dead_code();
        }
        if self.weigh("share-between-arms", share::run) {
            self.remove_dead_code();
        }
        self.place();
        outcome
    }

    /// The last phases, which move code without giving rules anything new.
    fn place(&mut self) {
        let mut has_leftovers = false;
        if self.has_loops() {
            if self.run("peel-initial-break", peel::initial_break) {
                self.run("simplify", simplify::run);
                has_leftovers = true;
            }
            self.weigh("hoist", hoist::run);
        }
        self.weigh("sink", sink::run);
        if self.run("invert-empty-then", branches::invert_empty_then) || has_leftovers {
            self.remove_dead_code();
        }
        self.run("order", order::run);
    }
}

/// Inlines calls, and then gives each function that remains to `work`.
fn each_function(
    module: &mut Module,
    options: &Optimizer,
    applied: &mut Applied,
    mut work: impl FnMut(&mut Runner),
) {
    if applied.allows("inline") {
        tracing::info_span!("phase", name = "inline").in_scope(|| inline::run(module, applied));
        options.observe("inline", module);
    }
    let jobs = jobs(module);
    let private = promote::entry_point_privates(module, &jobs.iter().map(|job| job.id).collect::<Vec<_>>());
    let is_exact = options.float == FloatPolicy::Exact || has_hidden_invariants(module, &jobs);
    for job in jobs {
        let mut model = CostModel::new(&options.rules, options.target, job.stage);
        model.effort = options.effort;
        work(&mut Runner { module, options, applied, private: &private, job, is_exact, model });
    }
}

pub fn run(module: &mut Module, options: &Optimizer, applied: &mut Applied) -> Result<Outcome, Error> {
    if !options.specialization.is_empty() && applied.allows("specialize") {
        applied.add("specialize", specialize::freeze(module, &options.specialization, Others::StayOpen)?);
        options.observe("specialize", module);
    }
    let mut outcome = Outcome::default();
    each_function(module, options, applied, |runner| outcome.absorb(runner.optimize()));
    Ok(outcome)
}

/// The estimated cost of a module on each of some targets, after what any driver does first.
pub fn costs<const N: usize>(module: &mut Module, rules: &RuleSet, targets: [Target; N]) -> [f64; N] {
    let mut totals = [0; N];
    each_function(module, &Optimizer::new(Target::default()), &mut Applied::default(), |runner| {
        runner.tidy();
        let (lanes, stage) = (runner.remove_dead_code(), runner.job.stage);
        for (total, target) in totals.iter_mut().zip(targets) {
            *total += runner.work(|function, context, _| {
                egraph::measure(
                    function,
                    &lanes,
                    Scope::Everything,
                    context,
                    &mut CostModel::new(rules, target, stage),
                )
            });
        }
    });
    totals.map(|total| total as f64 / INSTRUCTION as f64)
}

/// [`costs`], unless the limit on inlining left calls. Each round of inlining would then find more code to count.
pub fn whole_costs<const N: usize>(
    mut module: Module,
    rules: &RuleSet,
    targets: [Target; N],
) -> Option<[f64; N]> {
    let (costs, mut again) = (costs(&mut module, rules, targets), Applied::default());
    inline::run(&mut module, &mut again);
    again.counts.is_empty().then_some(costs)
}
