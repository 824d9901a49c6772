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
pub(crate) use lift::fed_by;
pub(crate) use node::{Head, Node};
pub(crate) use ranges::Range;
pub use recorder::{Recorder, Uses};
pub use saturate::StopReason;
pub(crate) use slice::Scope;

use crate::Target;
use crate::cfg::dead_code::{self, LiveLanes};
use crate::context::Context;
use crate::ir::{Flow, Function};
use crate::rules::RuleSet;
use crate::target::{Cost, CostModel};
use slice::Slice;

/// How rewriting a function went.
#[derive(Clone, Copy, Debug, Default)]
pub struct Outcome {
    pub stop_reason: StopReason,
    pub nodes: usize,
    /// A replacement was found too late for the operations that use it to be simplified in turn.
    pub has_more_to_do: bool,
}

impl Outcome {
    pub fn absorb(&mut self, other: Self) {
        self.stop_reason = self.stop_reason.max(other.stop_reason);
        self.nodes += other.nodes;
        self.has_more_to_do |= other.has_more_to_do;
    }
}

/// Whether a function needs [`Engine::run`] to take its position first.
pub fn writes_position(function: &Function, context: &Context) -> bool {
    Slice::of_position(function, context.declarations, &Flow::of(function)).is_some()
}

/// Leaves only idioms guarded. A back end takes the position first once more, so that needs no guard.
pub fn guard_afresh(function: &mut Function, declarations: &crate::ir::Declarations) {
    function.values.values_mut().for_each(|inst| inst.flags -= crate::ir::Flags::GUARDED);
    guards::mark(function, declarations, &Flow::of(function));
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
        if !self.model.is_selecting {
            guards::mark(function, context.declarations, &Flow::of(function));
        }
        let position = |function: &Function, context: &Context| {
            Slice::of_position(function, context.declarations, &Flow::of(function))
        };
        let Some(slice) = takes_position.then(|| position(function, context)).flatten() else {
            return self.rewrite(function, lanes, Scope::Everything, context);
        };
        let mut outcome = self.rewrite(function, lanes, Scope::Within(&slice), context);
        let (lanes, slice) = (dead_code::run(function, context), position(function, context));
        outcome.absorb(self.rewrite(
            function,
            &lanes,
            slice.as_ref().map_or(Scope::Everything, Scope::Outside),
            context,
        ));
        let mut slice = position(function, context);
        let regroups = self.rules.regroups && context.applied.allows("regroup");
        if let Some(within) = slice.as_ref().filter(|_| regroups)
            && crate::regroup::run(function, &lanes, Scope::Within(within), context, self.model)
        {
            slice = position(function, context);
        }
        if let Some(slice) = slice {
            guards::guard(function, slice.values.iter().filter(|&(_, &is_in)| is_in).map(|(value, _)| value));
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
        let stop_reason = saturate::run(&mut graph);
        let mut outcome = Outcome { stop_reason, nodes: graph.egraph.nodes().len(), has_more_to_do: false };
        if stop_reason == StopReason::Contradiction {
            return outcome;
        }
        let choice = extract::run(&graph, &lifted, self.model);
        outcome.has_more_to_do = choice.uses_replacement;
        graph.record(function, &choice);
        let applied = graph.applied(&choice);
        place::run(function, &graph, &lifted, &choice, scope);
        drop(graph);
        applied.into_iter().for_each(|id| context.applied.count(id));
        outcome
    }
}

/// What a function costs as it stands, once equal values are shared.
pub fn measure(function: &Function, lanes: &LiveLanes, context: &mut Context, model: &mut CostModel) -> Cost {
    let rules = RuleSet::empty();
    let mut graph = graph::Graph::new(context, &rules, Target::default());
    let lifted = lift::run(&mut graph, function, lanes, Scope::Everything);
    extract::cost(&graph, &lifted, model) + lifted.effect_weight * model.table.effect
}
