//! The order of the passes.

use crate::cfg::dead_code::{self, LiveLanes};
use crate::cfg::{dead_stores, forward, inline, promote, simplify};
use crate::context::Context;
use crate::egraph::{self, Engine, Outcome};
use crate::ir::{FloatEnv, FuncId, Function, GlobalId, Module, spv};
use crate::stats::Applied;
use crate::target::{CostModel, INSTRUCTION};
use crate::{FloatPolicy, Optimizer, Target};
use cranelift_entity::{EntitySet, SecondaryMap};

/// The classical passes and the e-graph take turns at most this often.
const MAX_ROUNDS: usize = 3;

/// A live function, with what it inherits from the entry points that reach it.
struct Job {
    id: FuncId,
    env: FloatEnv,
    stage: spv::ExecutionModel,
}

fn jobs(module: &Module) -> Vec<Job> {
    let mut inherited: SecondaryMap<FuncId, Option<(FloatEnv, spv::ExecutionModel)>> = SecondaryMap::new();
    let mut inherit = |id: FuncId, from: Option<(FloatEnv, spv::ExecutionModel)>| {
        inherited[id] = inherited[id]
            .zip(from)
            .map(|(ours, theirs)| (ours.0.shared_with(theirs.0), ours.1))
            .or(inherited[id])
            .or(from);
        inherited[id]
    };
    for entry in &module.entry_points {
        inherit(entry.function, Some((FloatEnv::of(entry, &module.declarations), entry.stage)));
    }
    let job = |id: FuncId| {
        let own = inherit(id, None);
        module.functions[id].callees().into_iter().for_each(|callee| _ = inherit(callee, own));
        own.map(|(env, stage)| Job { id, env, stage })
    };
    module.live_functions().into_iter().rev().filter_map(job).collect()
}

/// Inlines calls, promotes variables and removes dead code: what any driver does first.
fn prepare(module: &mut Module, applied: &mut Applied) -> (Vec<(Job, LiveLanes)>, EntitySet<GlobalId>) {
    inline::run(module, applied);
    let jobs = jobs(module);
    let private = promote::entry_point_privates(module, &jobs.iter().map(|job| job.id).collect::<Vec<_>>());
    let prepared = jobs.into_iter().map(|job| {
        let function = &mut module.functions[job.id];
        let context =
            &mut Context { declarations: &mut module.declarations, env: job.env, is_exact: true, applied };
        promote::run(function, &private, context);
        simplify::run(function, context);
        forward::run(function, context);
        (job, dead_code::run(function, context))
    });
    (prepared.collect(), private)
}

/// Whether an `Invariant` output may be fed across a call, where no slice can follow it.
fn has_hidden_invariants(module: &Module, functions: usize) -> bool {
    let declarations = &module.declarations;
    let annotations = declarations.globals.values().map(|global| &global.annotations);
    let mut annotations =
        annotations.chain(declarations.types.values().map(|def| &def.annotations)).flatten();
    functions > module.entry_points.len()
        && annotations
            .any(|raw| raw.as_decoration().is_some_and(|(_, which, _)| which == spv::Decoration::Invariant))
}

pub fn run(module: &mut Module, options: &Optimizer, applied: &mut Applied) -> Outcome {
    let (jobs, private) = prepare(module, applied);
    let is_exact = options.float == FloatPolicy::Exact || has_hidden_invariants(module, jobs.len());
    let mut outcome = Outcome::default();
    for (job, mut lanes) in jobs {
        let function = &mut module.functions[job.id];
        let context =
            &mut Context { declarations: &mut module.declarations, env: job.env, is_exact, applied };
        let mut engine = Engine {
            rules: &options.rules,
            target: options.target,
            model: CostModel::new(options.target, job.stage),
        };
        for _ in 0..MAX_ROUNDS {
            let round = engine.run(function, &lanes, context);
            outcome.absorb(round);
            let has_changed = tidy(function, &private, context);
            lanes = dead_code::run(function, context);
            if !has_changed && !round.has_more_to_do {
                break;
            }
        }
    }
    outcome
}

/// Runs the classical passes, and says whether they found something that rules could build on.
fn tidy(function: &mut Function, private: &EntitySet<GlobalId>, context: &mut Context) -> bool {
    let has_changed = promote::run(function, private, context)
        | forward::run(function, context)
        | simplify::run(function, context);
    dead_stores::run(function, context);
    has_changed
}

/// The estimated cost of a module on each of [`Target::ALL`].
pub fn costs(mut module: Module) -> [f64; 4] {
    let applied = &mut Applied::default();
    let (jobs, _) = prepare(&mut module, applied);
    Target::ALL.map(|target| {
        let measure = |(job, lanes): &(Job, LiveLanes)| {
            let context = &mut Context {
                declarations: &mut module.declarations,
                env: job.env,
                is_exact: true,
                applied,
            };
            egraph::measure(&module.functions[job.id], lanes, context, &mut CostModel::new(target, job.stage))
        };
        jobs.iter().map(measure).sum::<u64>() as f64 / INSTRUCTION as f64
    })
}
