//! Unrolls loops whose trip count is known.

use super::copy::Copier;
use super::induction::{self, Trip};
use super::{estimate, walk};
use crate::context::Context;
use crate::ir::{Block, ExitKind, Function, Kind, Loop, Stmt, spv};
use crate::target::{Cost, CostModel};

/// Drivers unroll up to about this many trips themselves, so doing it first does not lengthen their code.
const MAX_TRIPS: usize = 32;
const MAX_HINTED_TRIPS: usize = 256;
/// Keeping an array in registers is worth this many times the usual limit.
const ARRAY_BONUS: Cost = 4;

/// How many more statements unrolling may add to a function.
pub struct Budget(usize);

impl Budget {
    pub fn of(function: &Function) -> Self {
        Self(4_000 + 2 * walk::size(&function.body))
    }
}

pub fn run(
    function: &mut Function,
    context: &mut Context,
    model: &mut CostModel,
    budget: &mut Budget,
) -> bool {
    walk::each_loop(function, context, "unroll", |repeat, function, context| {
        let control = spv::LoopControl::from_bits_retain(repeat.control.first().copied().unwrap_or(0));
        let is_hinted = control.contains(spv::LoopControl::UNROLL);
        let limit = if control.contains(spv::LoopControl::DONT_UNROLL) || !walk::is_simple(repeat) {
            // A loop that ends in its first trip is none, whatever the rest of its body holds.
            0
        } else if walk::has_loop(&repeat.body) {
            // Copies of an inner loop save nothing. Its outer loop keeps any hint, for the driver to weigh.
            1
        } else if is_hinted {
            MAX_HINTED_TRIPS
        } else {
            MAX_TRIPS
        };
        let (trips, last) = induction::trip_count(repeat, function, context, limit)?;
        let stands_in_way = |stmt: &Stmt| match stmt {
            Stmt::Loop(_) => trips > 0,
            _ => stmt.blocks().iter().any(|arm| {
                walk::count_exits(arm, ExitKind::Continue) > 0 || trips > 0 && walk::has_loop(arm)
            }),
        };
        // These statements run once more than the rest.
        if repeat.body.stmts[..=last].iter().any(stands_in_way) {
            return None;
        }
        let left = budget.0.checked_sub(trips.saturating_sub(1) * walk::size(&repeat.body))?;
        if !(trips <= 1 || is_hinted || pays(repeat, trips, function, context, model)) {
            return None;
        }
        budget.0 = left;
        expand(repeat, trips, last, function);
        Some(Vec::new())
    })
}

/// Whether every break is decided by constants, so that none is left after unrolling.
fn has_one_way_out(repeat: &Loop, function: &Function, context: &Context) -> bool {
    let mut trip = Trip::first(repeat, function, context);
    let decided = induction::terminators(repeat, function)
        .iter()
        .filter(|test| trip.value(test.condition).is_some())
        .count();
    decided == walk::count_exits(&repeat.body, ExitKind::Break)
}

fn pays(repeat: &Loop, trips: usize, function: &Function, context: &Context, model: &mut CostModel) -> bool {
    let mut trip = Trip::first(repeat, function, context);
    let (mut cost, mut frees_array) = (0, false);
    repeat.body.for_each_inst(&mut |value| {
        let inst = &function[value];
        if inst.kind == Kind::Access && function[function.pointer_root(value)].kind == Kind::Variable {
            let mut varying =
                inst.args[1..].iter().filter(|&&index| !function[index].kind.is_free()).peekable();
            frees_array |= varying.peek().is_some() && varying.all(|&index| trip.value(index).is_some());
        } else if trip.value(value).is_none() {
            cost += estimate::cost(value, function, context.declarations, model);
        }
    });
    let limit = model.tuning.unroll_cost * if frees_array { ARRAY_BONUS } else { 1 };
    cost * trips as Cost <= limit && has_one_way_out(repeat, function, context)
}

/// Lays the trips end to end inside the loop, which then never repeats. Simplification folds their tests
/// and removes it.
fn expand(repeat: &mut Loop, trips: usize, last: usize, function: &mut Function) {
    let (params, mut args) = (std::mem::take(&mut repeat.params), std::mem::take(&mut repeat.inits));
    let body = std::mem::replace(&mut repeat.body, Block::exiting(ExitKind::Unreachable, &[]));
    for _ in 0..trips {
        let mut copy = Copier::new(None, &params, &args).block(function, &body);
        repeat.body.stmts.append(&mut copy.stmts);
        args = copy.exit.args.to_vec();
    }
    repeat.body.stmts.extend(Copier::new(None, &params, &args).stmts(function, &body.stmts[..=last]));
    repeat.control.clear();
}
