//! Runs the optimiser on a module, and reports what the rules did there.

use crate::egraph::{Recorder, Step, Uses};
use crate::target::Target;
use crate::{Error, Module, Optimized, Optimizer, pipeline};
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
    /// The estimated cost of each output, by the second optimiser's tables.
    pub costs: [f64; 2],
    /// How long each took.
    pub times: [Duration; 2],
    /// How often the second used each rule.
    pub uses: BTreeMap<String, Uses>,
}

/// Optimises a module with a baseline and with changed rules, for one target.
pub fn impact(baseline: &Optimizer, changed: &Optimizer, module: &Module) -> Result<Impact, Error> {
    let timed = |optimizer: &Optimizer| {
        let (module, start) = (module.clone(), Instant::now());
        optimizer
            .record(module, Recorder::default())
            .map(|(result, recorder)| (result, recorder, start.elapsed()))
    };
    let ((before, _, time_before), (after, recorder, time_after)) = (timed(baseline)?, timed(changed)?);
    let cost = |result: &Optimized| {
        crate::with_deep_stack(|| pipeline::costs(result.module().clone(), &changed.rules, [changed.target]))
            [0]
    };
    let first = cost(&before);
    let costs = [first, if before.to_spirv() == after.to_spirv() { first } else { cost(&after) }];
    Ok(Impact { target: changed.target, costs, times: [time_before, time_after], uses: recorder.uses })
}
