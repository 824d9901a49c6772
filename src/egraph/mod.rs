//! The e-graph engine: lifts a function's pure operations, rewrites them, and puts the cheapest back.
//!
//! Loads, stores, intrinsics, calls and phis stay where they are, as the *skeleton*. Their results are the
//! graph's leaves, and their operands are its roots.

mod candidates;
mod explain;
mod extract;
mod facts;
mod graph;
mod guards;
mod labels;
mod lift;
mod matcher;
mod node;
mod phis;
mod place;
mod ranges;
mod recorder;
pub(crate) mod saturate;
mod slice;

pub use explain::Step;
pub(crate) use graph::Graph;
pub(crate) use guards::{LEAST_MERGED_FLOOR, floor as guard_floor};
pub(crate) use node::{Head, Node};
pub(crate) use ranges::Range;
pub use recorder::{Recorder, Uses};
pub use saturate::StopReason;
pub(crate) use slice::{Scope, Slice};

use crate::cfg::dead_code::{self, LiveLanes};
use crate::context::Context;
use crate::ir::{Flow, Function};
use crate::rules::RuleSet;
use crate::target::{Cost, CostModel};
use crate::{Effort, Target};

/// How rewriting a function went.
#[derive(Clone, Copy, Debug, Default)]
pub struct Outcome {
    pub stop_reason: StopReason,
    pub nodes: usize,
    /// A replacement was found too late for the operations that use it to be simplified in turn.
    pub has_more_to_do: bool,
    /// A greedy run took some rule's result.
    has_stepped: bool,
}

impl Outcome {
    pub fn absorb(&mut self, other: Self) {
        self.stop_reason = self.stop_reason.max(other.stop_reason);
        self.nodes += other.nodes;
        self.has_more_to_do |= other.has_more_to_do;
        self.has_stepped |= other.has_stepped;
    }
}

/// Whether a function needs [`Engine::run`] to take its position first.
pub fn writes_position(function: &Function, context: &Context) -> bool {
    position(function, context).is_some()
}

fn position(function: &Function, context: &Context) -> Option<Slice> {
    Slice::of_position(function, context.declarations, &Flow::of(function))
}

/// Leaves only idioms guarded. A back end takes the position first once more, so that needs no guard.
pub fn guard_afresh(function: &mut Function, declarations: &crate::ir::Declarations) {
    function.values.values_mut().for_each(|inst| inst.flags -= crate::ir::Flags::GUARDED);
    guards::mark(function, declarations, &Flow::of(function), Scope::Everything);
}

/// What to rewrite with, and what for.
pub struct Engine<'r> {
    pub rules: &'r RuleSet,
    pub target: Target,
    pub model: &'r mut CostModel,
}

impl Engine<'_> {
    /// Rewrites a function whose live lanes are `lanes`, and leaves dead code behind.
    ///
    /// Shaders that compute one position must agree on it, whatever else they compute. `takes_position`
    /// therefore rewrites it in a graph of its own, and guards the result against later runs.
    pub fn run(
        &mut self,
        function: &mut Function,
        lanes: &LiveLanes,
        context: &mut Context,
        takes_position: bool,
    ) -> Outcome {
        let slice = takes_position.then(|| position(function, context)).flatten();
        let has_position = slice.is_some();
        let mut outcome = self.rewrite_part(function, lanes, slice, true, context);
        if !has_position {
            return outcome;
        }
        let (lanes, slice) = (dead_code::run(function, context), position(function, context));
        outcome.absorb(self.rewrite_part(function, &lanes, slice, false, context));
        let mut slice = position(function, context);
        let regroups = self.rules.regroups && context.applied.allows("regroup") && slice.is_some();
        if regroups && crate::regroup::run(function, &lanes, slice.as_ref(), context, self.model) {
            slice = position(function, context);
        }
        if let Some(slice) = slice {
            guards::guard(function, slice.values.iter().filter(|&(_, &is_in)| is_in).map(|(value, _)| value));
        }
        outcome
    }

    /// Rewrites one side of the position's slice, or everything without one. A greedy run takes one step at a time.
    fn rewrite_part(
        &mut self,
        function: &mut Function,
        lanes: &LiveLanes,
        slice: Option<Slice>,
        is_within: bool,
        context: &mut Context,
    ) -> Outcome {
        let mut step =
            |function: &mut Function, lanes: &LiveLanes, slice: Option<Slice>, context: &mut Context| {
                let scope = slice
                    .as_ref()
                    .map_or(Scope::Everything, if is_within { Scope::Within } else { Scope::Outside });
                if !self.model.is_selecting {
                    guards::mark(function, context.declarations, &Flow::of(function), scope);
                }
                self.rewrite(function, lanes, scope, context)
            };
        let has_slice = slice.is_some();
        let mut outcome = step(function, lanes, slice, context);
        for _ in 1..saturate::MAX_ITERATIONS {
            if !std::mem::take(&mut outcome.has_stepped) {
                break;
            }
            let lanes = dead_code::run(function, context);
            let slice = has_slice.then(|| position(function, context));
            outcome.absorb(step(function, &lanes, slice.flatten(), context));
        }
        outcome
    }

    fn rewrite(
        &mut self,
        function: &mut Function,
        lanes: &LiveLanes,
        scope: Scope,
        context: &mut Context,
    ) -> Outcome {
        let mut graph = graph::Graph::new(context, self.rules, self.target);
        let lifted = lift::run(&mut graph, function, lanes, scope);
        let stop_reason = saturate::run(&mut graph, self.model.effort);
        let mut outcome = Outcome { stop_reason, nodes: graph.egraph.nodes().len(), ..Outcome::default() };
        if stop_reason == StopReason::Contradiction {
            return outcome;
        }
        let choice = extract::run(&graph, &lifted, self.model);
        outcome.has_more_to_do = choice.uses_replacement;
        outcome.has_stepped = self.model.effort == Effort::Greedy && graph.has_chosen_alternative(&choice);
        graph.record(function, &choice);
        let applied = graph.applied(&choice);
        place::run(function, &graph, &lifted, &choice, scope);
        drop(graph);
        applied.into_iter().for_each(|id| context.applied.count(id));
        outcome
    }
}

/// What a function costs as it stands, once equal values are shared.
pub fn measure(
    function: &Function,
    lanes: &LiveLanes,
    scope: Scope,
    context: &mut Context,
    model: &mut CostModel,
) -> Cost {
    let rules = RuleSet::empty();
    let mut graph = graph::Graph::new(context, &rules, Target::default());
    let lifted = lift::run(&mut graph, function, lanes, scope);
    extract::cost(&graph, &lifted, model) + lifted.effect_weight * model.table.effect
}
