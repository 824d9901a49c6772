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
mod order;
mod prices;
mod rate;
mod search;
mod term;
mod window;

use crate::cfg::dead_code::{self, LiveLanes};
use crate::context::Context;
use crate::egraph::Scope;
use crate::ir::{Function, Kind};
use crate::target::{Cost, CostModel};
use network::Network;
use prices::Prices;
use search::Limits;

/// The rest of a shader may need the steps towards a position, so that changes only for this share of its cost.
const POSITION_GAIN: Cost = 8;

/// Regroups within `scope`, and says whether it did.
pub fn run(
    function: &mut Function,
    live: &LiveLanes,
    scope: Scope,
    context: &mut Context,
    model: &CostModel,
) -> bool {
    let mut arithmetic = 0;
    function.body.for_each_inst(&mut |value| {
        let computes = matches!(function[value].kind, Kind::Pure(op) if !op.is_move());
        arithmetic += usize::from(computes && lift::is_expanded(&function[value], function, context));
    });
    // Code that works on four lanes at once gains nothing from what one lane saves.
    if arithmetic < 2 || context.is_exact || !context.env.mode(32).is_plain() || model.charges_for_moves() {
        return false;
    }
    let is_position = matches!(scope, Scope::Within(_));
    let everything = is_position.then(|| dead_code::all_live(function));
    let live = everything.as_ref().unwrap_or(live);
    let mut network = Network::new(Prices::new(model.table.clone()));
    let lifted = lift::run(&mut network, function, live, scope, context, model.tuning.driver_trips);
    network.fuse();
    let before = network.total;
    let changes = search::run(&mut network, Limits { sweeps: 4, terms_per_node: 400 });
    if changes == 0 || is_position && (before - network.total) * POSITION_GAIN < before {
        return false;
    }
    let first_new = function.values.len();
    emit::run(function, context.declarations, &network, &lifted, live);
    dead_code::run(function, context);
    order::run(function, first_new);
    context.applied.add("regroup", changes);
    true
}
