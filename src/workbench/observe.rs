//! Runs the optimiser on a module, and reports what the rules did there.

use crate::cfg::specialize::{self, Others};
use crate::egraph::{Recorder, Step, Uses};
use crate::rules::RuleSet;
use crate::stats::Applied;
use crate::{CompileOptions, Error, Module, Optimized, Optimizer, Target, pipeline};
use hashbrown::HashSet;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

/// An optimisation, with its reasons.
#[derive(Debug)]
pub struct Explanation {
    /// The same as [`Optimizer::run`] gives.
    pub result: Optimized,
    /// The rules that lead from the input to the output, for each e-graph in turn.
    pub steps: Vec<Vec<Step>>,
    /// Every e-graph, as Graphviz.
    pub dot: String,
}

/// Optimises a module, and finds the chain of rules behind each change.
pub fn explain(optimizer: &Optimizer, module: Module) -> Result<Explanation, Error> {
    let (result, recorder) = optimizer.record(module, Recorder { explains: true, ..Recorder::default() })?;
    let (steps, drawings): (Vec<_>, Vec<_>) = recorder.graphs.into_iter().unzip();
    let cluster = |(nth, drawing): (usize, String)| {
        format!("  subgraph cluster_g{nth} {{ label=\"e-graph {}\";\n{drawing}  }}\n", nth + 1)
    };
    let clusters: String = drawings.into_iter().enumerate().map(cluster).collect();
    let dot = format!("digraph egraphs {{\n  compound=true;\n  node [shape=box];\n{clusters}}}\n");
    Ok(Explanation { result, steps, dot })
}

/// What one optimiser does for a module that another does not. Pairs hold the baseline's figure first.
#[derive(Clone, Debug)]
pub struct Impact {
    /// The target that both chose for.
    pub target: Target,
    /// The estimated cost of each output, by the second optimiser's tables, or its machine instructions.
    pub costs: [f64; 2],
    /// How long each took, if the baseline was run.
    pub times: Option<[Duration; 2]>,
    /// How often the second used each rule.
    pub uses: BTreeMap<String, Uses>,
}

/// Two optimisers for one target, and how they differ.
pub struct Comparison {
    baseline: Optimizer,
    changed: Optimizer,
    /// The rules that only `changed` has, unless it differs in other ways too.
    added: Option<HashSet<String>>,
    /// Whether the two differ before the back end, and within it.
    differs: [bool; 2],
}

impl Comparison {
    /// Compares optimisers that have the same settings but for their rules and costs.
    pub fn new(baseline: Optimizer, changed: Optimizer) -> Self {
        let (target, sets) = (changed.target, [&*baseline.rules, &*changed.rules]);
        let [before, after] = sets.map(|set| {
            let rules = set.iter().chain(set.selecting());
            let rules = rules.filter(|rule| rule.targets.is_empty() || rule.targets.contains(&target));
            rules.map(|rule| (rule.to_string(), rule)).collect::<BTreeMap<_, _>>()
        });
        let [removed, added] = [(&before, &after), (&after, &before)].map(|(own, other)| {
            own.iter()
                .filter(|(text, _)| !other.contains_key(*text))
                .map(|(_, &rule)| rule)
                .collect::<Vec<_>>()
        });
        let costs = [RuleSet::cost_table, RuleSet::selection_costs]
            .map(|of| of(sets[0], target) != of(sets[1], target));
        let differs = [false, true].map(|selects| {
            costs[usize::from(selects)] || removed.iter().chain(&added).any(|rule| rule.selects == selects)
        });
        let only_adds = removed.is_empty() && costs == [false; 2];
        let added = only_adds.then(|| added.iter().map(|rule| rule.name.clone()).collect());
        Self { baseline, changed, added, differs }
    }

    /// What both choose for.
    pub fn target(&self) -> Target {
        self.changed.target
    }

    /// Whether the two differ at all on their target.
    pub fn differs(&self) -> bool {
        self.differs[0] || self.compiles()
    }

    /// Whether costs count machine instructions, because the two select them differently.
    pub fn compiles(&self) -> bool {
        self.differs[1] && self.changed.target != Target::Spirv
    }

    /// Optimises a module with both. Where no new rule fires, the baseline runs only if `is_timed`.
    pub fn impact(&self, module: &Module, is_timed: bool) -> Result<Impact, Error> {
        let (target, rules) = (self.changed.target, &self.changed.rules);
        crate::with_deep_stack(|| {
            // What comes before the back end may be the same for both.
            let shared =
                (!self.differs[0]).then(|| self.outcome(&self.changed, module, false, false)).transpose()?;
            let start = shared.as_ref().map_or(module, |shared| &shared.module);
            let run = |optimizer| self.outcome(optimizer, start, shared.is_some(), self.compiles());
            let after = run(&self.changed)?;
            let may_differ =
                self.added.as_ref().is_none_or(|added| after.uses.keys().any(|name| added.contains(name)));
            let before = (may_differ || is_timed).then(|| run(&self.baseline)).transpose()?;
            let times = before.as_ref().map(|before| [before.time, after.time]);
            let cost = |mut module: Module, instructions: Option<usize>| match instructions {
                Some(count) => count as f64,
                None => pipeline::costs(&mut module, rules, [target])[0],
            };
            let with = cost(after.module, after.instructions);
            let without =
                before.filter(|_| may_differ).map_or(with, |own| cost(own.module, own.instructions));
            Ok(Impact { target, costs: [without, with], times, uses: after.uses })
        })
    }

    fn outcome(
        &self,
        optimizer: &Optimizer,
        module: &Module,
        is_optimised: bool,
        compiles: bool,
    ) -> Result<Outcome, Error> {
        let (mut module, start) = (module.clone(), Instant::now());
        let mut applied = Applied { recorder: Some(Box::default()), ..optimizer.nothing_applied() };
        if !is_optimised && module.verbatim.is_none() {
            if self.compiles() {
                specialize::freeze(&mut module, &optimizer.specialization, Others::TakeDefaults)?;
            }
            pipeline::run(&mut module, optimizer, &mut applied)?;
        }
        let mut instructions = None;
        if compiles {
            let code =
                optimizer.compile_from(module.clone(), &CompileOptions::default(), true, &mut applied)?;
            instructions = Some(code.stats().instructions);
        }
        let uses = applied.recorder.map(|recorder| recorder.uses).unwrap_or_default();
        Ok(Outcome { module, instructions, uses, time: start.elapsed() })
    }
}

struct Outcome {
    module: Module,
    instructions: Option<usize>,
    uses: BTreeMap<String, Uses>,
    time: Duration,
}
