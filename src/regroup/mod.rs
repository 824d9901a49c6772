//! Regroups sums and products of floats, lane by lane.
//!
//! Saturating an e-graph with associativity and distributivity would take too long, and no rule sees across
//! the lanes, dots and matrices that one formula is spread over. So this phase expands all of them into one
//! scalar network. There it writes a few nodes at a time as polynomials, factors those, and keeps the result
//! if the whole network is then cheaper.

mod build;
mod emit;
mod expand;
mod factor;
mod lift;
mod network;
mod pack;
mod prices;
mod rate;
mod search;
mod signs;
mod survey;
mod term;
mod window;

use crate::cfg::dead_code::{self, LiveLanes};
use crate::context::Context;
use crate::egraph::{self, Scope, Slice};
use crate::ir::{Flow, Function, Kind};
use crate::target::{Cost, CostModel};
use emit::Style;
use network::Network;
use prices::Prices;
use search::Limits;

/// The rest of a shader may need the steps towards a position, so a change there must save one part in this many.
const POSITION_GAIN: Cost = 5;

/// A function with more instructions of arithmetic is left alone, since each may take dozens of nodes.
const MAX_ARITHMETIC: usize = 50_000;

/// Regroups what feeds the position if that is given, and otherwise all that is not guarded.
/// Says whether it did, which leaves dead code behind.
pub fn run(
    function: &mut Function,
    live: &LiveLanes,
    position: Option<&Slice>,
    context: &mut Context,
    model: &mut CostModel,
) -> bool {
    let mut arithmetic = 0;
    function.body.for_each_inst(&mut |value| {
        let computes = matches!(function[value].kind, Kind::Pure(op) if !op.is_move());
        arithmetic += usize::from(computes && lift::is_expanded(&function[value], function, context));
    });
    if !(2..=MAX_ARITHMETIC).contains(&arithmetic) || context.is_exact || !context.env.mode(32).is_plain() {
        return false;
    }
    let everything = position.map(|_| dead_code::all_live(function));
    let live = everything.as_ref().unwrap_or(live);
    let mut network = Network::new(Prices::new(model.table.clone()));
    let lifted = lift::run(&mut network, function, live, position, context, model.tuning.driver_trips);
    network.fuse();
    let limits = Limits::of(model.effort, position.map(|_| POSITION_GAIN));
    let (before, changes) = (network.total, search::run(&mut network, limits));
    if model.charges_for_moves() {
        // What one lane saves may not survive in code that works on four at once, while packing pays by itself.
        let mut packed = function.clone();
        emit::run(&mut packed, context.declarations, &network, &lifted, live, Style::Repacked);
        let [old, new] = [&*function, &packed].map(|function| {
            let slice = position
                .and_then(|_| Slice::of_position(function, context.declarations, &Flow::of(function)));
            egraph::measure(
                function,
                live,
                slice.as_ref().map_or(Scope::Everything, Scope::Within),
                context,
                model,
            )
        });
        if new >= old {
            return false;
        }
        *function = packed;
    } else if network.total < before {
        emit::run(
            function,
            context.declarations,
            &network,
            &lifted,
            live,
            if position.is_some() { Style::Plain } else { Style::Short },
        );
    } else {
        return false;
    }
    context.applied.add("regroup", changes.max(1));
    true
}
