//! Moves new instructions up to the values that they finish with, so that a long sum takes in each term as it
//! arrives instead of holding them all in registers.

use crate::cfg::walk;
use crate::ir::{Function, Kind, Stmt, Value};
use cranelift_entity::{EntityRef, SecondaryMap};

/// A value with more readers than this is not finished with by any one of them.
const FEW_READERS: u32 = 4;

#[derive(Clone, Copy, Default)]
struct Place {
    block: u32,
    /// The first statement that it could follow.
    earliest: u32,
    /// The statement that it is to follow.
    chosen: u32,
    /// Reading it early frees a register.
    draws_readers: bool,
}

/// Values from number `first_new` on are new. The function must have no dead code.
pub fn run(function: &mut Function, first_new: usize) {
    let is_new = |value: Value| value.index() >= first_new && matches!(function[value].kind, Kind::Pure(_));
    let mut readers: SecondaryMap<Value, u32> = SecondaryMap::with_capacity(function.values.len());
    walk::uses(&function.body, function, &mut |value| readers[value] += 1);
    let mut new_readers: SecondaryMap<Value, u32> = SecondaryMap::new();
    function.body.for_each_inst(&mut |value| {
        function[value].args.iter().filter(|_| is_new(value)).for_each(|&arg| new_readers[arg] += 1)
    });
    let (mut places, mut blocks) = (SecondaryMap::<Value, Place>::with_capacity(function.values.len()), 0);
    let mut body = std::mem::take(&mut function.body);
    let function_ = &*function;
    let new_value = |stmt: &Stmt| match *stmt {
        Stmt::Inst(value) if value.index() >= first_new => Some(value),
        _ => None,
    };
    body.for_each_block_mut(&mut |block| {
        blocks += 1;
        if !block.stmts.iter().any(|stmt| new_value(stmt).is_some()) {
            return;
        }
        for (stmt, at) in block.stmts.iter().zip(0..) {
            for &value in stmt.results() {
                let inst = &function_[value];
                let operands = inst.args.iter().map(|&arg| places[arg]).filter(|place| place.block == blocks);
                let is_move = matches!(inst.kind, Kind::Pure(op) if op.is_move());
                let is_finished = readers[value] <= FEW_READERS && new_readers[value] == readers[value];
                places[value] = if new_value(stmt).is_some() {
                    let earliest = operands.clone().map(|place| place.earliest).max().unwrap_or(0);
                    let is_drawn = operands.clone().any(|place| place.draws_readers);
                    let chosen = if is_drawn && !is_move { earliest } else { at };
                    Place { block: blocks, earliest, chosen, draws_readers: is_drawn && is_finished }
                } else {
                    // What is loaded can be loaded late, and a move holds no register of its own.
                    let holds_register = inst.kind != Kind::Load && !is_move;
                    Place {
                        block: blocks,
                        earliest: at,
                        chosen: at,
                        draws_readers: is_finished && holds_register,
                    }
                };
            }
        }
        for value in block.stmts.iter().rev().filter_map(new_value) {
            let chosen = places[value].chosen;
            function_[value].args.iter().for_each(|&arg| places[arg].chosen = places[arg].chosen.min(chosen));
        }
        let mut at = 0..;
        let mut keyed: Vec<(u32, Stmt)> = (block.stmts.drain(..).zip(&mut at))
            .map(|(stmt, at)| (new_value(&stmt).map_or(at, |value| places[value].chosen), stmt))
            .collect();
        keyed.sort_by_key(|&(after, _)| after);
        block.stmts = keyed.into_iter().map(|(_, stmt)| stmt).collect();
    });
    function.body = body;
}
