//! Applies rules until nothing changes or a budget runs out. Budgets count nodes and steps, never time.

use super::graph::{Graph, Rules};
use crate::Effort;
use egg::Id;

pub const MAX_ITERATIONS: usize = 8;
/// A graph may grow to this many times its lifted size, and [`SPARE_NODES`] more.
const GROWTH: usize = 3;
const SPARE_NODES: usize = 600;
const STEPS_PER_NODE: usize = 40;

/// Why rewriting stopped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum StopReason {
    /// No rule had anything to add.
    #[default]
    Saturated,
    /// The iterations ran out.
    IterationLimit,
    /// The graph reached its size limit.
    NodeLimit,
    /// Matching reached its limit on steps.
    StepLimit,
    /// Rules made two different constants equal, so one of them is false. The code was left as it was.
    Contradiction,
}

pub fn run(graph: &mut Graph, effort: Effort) -> StopReason {
    let _span = tracing::info_span!("saturate").entered();
    let (iterations, scale) = match effort {
        Effort::Greedy => (1, 1),
        Effort::Default => (MAX_ITERATIONS, 1),
        Effort::Max => (2 * MAX_ITERATIONS, 4),
    };
    let node_limit = scale * (GROWTH * graph.egraph.nodes().len() + SPARE_NODES);
    let step_limit = graph.steps + STEPS_PER_NODE * node_limit;
    let (mut visited, mut parents): (usize, Vec<Id>) = (0, Vec::new());
    for _ in 0..iterations {
        // Rules that replace have already been tried at each new node.
        let new = (visited..graph.egraph.nodes().len()).map(|id| (Id::from(id), Rules::Exploring));
        visited = graph.egraph.nodes().len();
        let mut limit = None;
        for (id, which) in parents.drain(..).map(|id| (id, Rules::Both)).chain(new) {
            limit = (graph.egraph.nodes().len() > node_limit).then_some(StopReason::NodeLimit);
            limit = limit.or((graph.steps > step_limit).then_some(StopReason::StepLimit));
            if limit.is_some() {
                break;
            }
            graph.rewrite(id, which);
        }
        if graph.changed.is_empty() {
            return limit.unwrap_or_default();
        }
        // egg times each rebuild for its log, and a real clock takes a millisecond to calibrate.
        quanta::with_clock(&quanta::Clock::mock().0, || graph.egraph.rebuild());
        if graph.egraph.analysis.has_contradiction {
            return StopReason::Contradiction;
        } else if let Some(limit) = limit {
            return limit;
        }
        let mut changed: Vec<Id> = graph.changed.drain(..).map(|id| graph.egraph.find(id)).collect();
        changed.sort_unstable();
        changed.dedup();
        parents.extend(changed.iter().flat_map(|&id| graph.egraph[id].parents()));
        parents.sort_unstable();
        parents.dedup();
    }
    StopReason::IterationLimit
}
