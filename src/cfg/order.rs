//! Moves arithmetic up to the values that it finishes with.
//!
//! Drivers schedule from the order that they are given. A sum that was regrouped stands where its last term
//! does, and would hold every other term in registers until then.

use super::speculate::is_speculable;
use super::walk;
use crate::context::Context;
use crate::ir::{Block, Declarations, Function, Kind, Op, Stmt, Value};
use cranelift_entity::SecondaryMap;

/// A block that holds no more lanes than this is left as it is.
const FEW_LANES: u32 = 16;
/// An operand this many statements back is waiting for its reader, instead of being a part of it.
const NEARBY: u32 = 24;

#[derive(Clone, Copy, Default)]
struct Place {
    /// The number of its block.
    block: u32,
    /// The statement that it is to follow, or is.
    chosen: u32,
    /// The first statement that it could follow, with the operands that only it reads.
    earliest: u32,
    /// The lanes that those finish with, each shared among its readers.
    freed: f32,
    /// It has found its place, and does not move with its reader.
    is_settled: bool,
}

struct Orderer<'o> {
    function: &'o Function,
    declarations: &'o Declarations,
    readers: SecondaryMap<Value, u32>,
    places: SecondaryMap<Value, Place>,
    /// The value whose registers each value lies in.
    holders: SecondaryMap<Value, Option<Value>>,
    block: u32,
}

pub fn run(function: &mut Function, context: &mut Context) -> bool {
    let mut body = std::mem::take(&mut function.body);
    let (readers, places, holders) = Default::default();
    let mut orderer =
        Orderer { function, declarations: context.declarations, readers, places, holders, block: 0 };
    walk::uses(&body, function, &mut |value| orderer.readers[value] += 1);
    let mut changes = 0;
    body.for_each_block_mut(&mut |block| changes += u32::from(orderer.reorder(block)));
    function.body = body;
    context.applied.add("order", changes);
    changes > 0
}

impl Orderer<'_> {
    /// What can trap stays behind every exit that guards it.
    fn may_move(&self, value: Value) -> bool {
        matches!(self.function[value].kind, Kind::Pure(_))
            && is_speculable(value, self.function, self.declarations)
    }

    /// What is loaded can be loaded late, and a view of other lanes holds no registers of its own.
    fn lanes(&self, value: Value) -> u32 {
        let is_free = self.function[value].kind == Kind::Load || self.holders[value].is_some();
        if is_free || self.function[value].ty.shape().is_none() {
            0
        } else {
            walk::lanes(self.function, value) as u32
        }
    }

    fn holder(&self, value: Value) -> Value {
        self.holders[value].unwrap_or(value)
    }

    fn place(&mut self, value: Value, at: u32) {
        let inst = &self.function[value];
        let mut place = Place { block: self.block, chosen: at, earliest: at, freed: 0.0, is_settled: true };
        if let (Kind::Pure(op), true) = (inst.kind, self.may_move(value)) {
            let is_view =
                matches!(op, Op::Splat | Op::Extract | Op::Swizzle | Op::FNeg | Op::FAbs | Op::Copy);
            self.holders[value] = is_view.then(|| self.holder(inst.args[0]));
            place.earliest = 0;
            for &arg in inst.args.iter().filter(|&&arg| self.places[arg].block == self.block) {
                let (operand, share) = (self.places[arg], 1.0 / self.readers[arg] as f32);
                let is_part = self.holders[arg].is_some()
                    || !operand.is_settled && share == 1.0 && at - operand.chosen < NEARBY;
                place.earliest = place.earliest.max(if is_part { operand.earliest } else { operand.chosen });
                place.freed += share * if is_part { operand.freed } else { self.lanes(arg) as f32 };
            }
            place.is_settled = !is_view && place.freed > self.lanes(value) as f32;
            place.chosen = if place.is_settled { place.earliest } else { at };
        }
        self.places[value] = place;
    }

    /// The most lanes that the block's own values hold at once, with its statements in this order.
    fn peak(&self, block: &Block, order: impl DoubleEndedIterator<Item = usize>) -> u32 {
        let (mut live, mut lanes, mut peak) = (hashbrown::HashSet::new(), 0, 0);
        let read = |value: Value, live: &mut hashbrown::HashSet<Value>| {
            let held = self.holder(value);
            if self.places[held].block == self.block && live.insert(held) { self.lanes(held) } else { 0 }
        };
        block.exit.args.iter().for_each(|&arg| lanes += read(arg, &mut live));
        for stmt in order.rev().map(|at| &block.stmts[at]) {
            lanes -= stmt
                .results()
                .iter()
                .filter(|&value| live.remove(value))
                .map(|&value| self.lanes(value))
                .sum::<u32>();
            walk::own_uses(stmt, self.function, &mut |value| lanes += read(value, &mut live));
            for inner in stmt.blocks() {
                walk::uses(inner, self.function, &mut |value| lanes += read(value, &mut live));
            }
            peak = peak.max(lanes);
        }
        peak
    }

    /// Says whether another order holds fewer lanes.
    fn reorder(&mut self, block: &mut Block) -> bool {
        if block.stmts.len() < 2 * NEARBY as usize {
            return false;
        }
        self.block += 1;
        for (stmt, at) in block.stmts.iter().zip(0..) {
            stmt.results().iter().for_each(|&value| self.place(value, at));
        }
        let before = self.peak(block, 0..block.stmts.len());
        if before <= FEW_LANES {
            return false;
        }
        let mut keys: Vec<(u32, usize)> = Vec::with_capacity(block.stmts.len());
        for (at, stmt) in block.stmts.iter().enumerate().rev() {
            let Some(value) = stmt.results().first().copied().filter(|&value| self.may_move(value)) else {
                keys.push((at as u32, at));
                continue;
            };
            let chosen = self.places[value].chosen;
            for &arg in &self.function[value].args {
                self.places[arg].chosen = self.places[arg].chosen.min(chosen);
            }
            keys.push((chosen, at));
        }
        keys.sort_unstable();
        if self.peak(block, keys.iter().map(|&(_, at)| at)) + 2 > before {
            return false;
        }
        let mut stmts: Vec<Option<Stmt>> = block.stmts.drain(..).map(Some).collect();
        block.stmts.extend(keys.iter().filter_map(|&(_, at)| stmts[at].take()));
        true
    }
}
