//! `if-merge` and `invert-empty-then`.

use super::{alias, walk};
use crate::context::Context;
use crate::ir::{Block, Branch, Declarations, Effect, ExitKind, Function, Inst, Kind, Op, Stmt, Type, Value};
use hashbrown::HashMap;

/// Merging keeps the inputs of the first join's phis alive through the second branch.
const MAX_CARRIED_LANES: usize = 8;
/// How many instructions may stand between two branches that merge.
const MAX_GAP: usize = 16;

/// Joins each `if` to the one before it, where they test the same value.
pub fn merge(function: &mut Function, context: &mut Context) -> bool {
    walk::each_block(function, context, "if-merge", |block, function, context| {
        let (mut changes, mut at) = (0, 0);
        while at < block.stmts.len() {
            let Some(next) = partner(&block.stmts[at..], function, context.declarations).map(|gap| at + gap)
            else {
                at += 1;
                continue;
            };
            // What lies between moves ahead of both.
            block.stmts[at..next].rotate_left(1);
            at = next - 1;
            if let (Stmt::Branch(second), Stmt::Branch(first)) =
                (block.stmts.remove(next), &mut block.stmts[at])
            {
                append(first, *second, function);
            }
            changes += 1;
        }
        changes
    })
}

/// How far on the branch lies that the first of `stmts` can merge with.
fn partner(stmts: &[Stmt], function: &Function, declarations: &Declarations) -> Option<usize> {
    let first = walk::as_if(&stmts[0], function)?;
    let gap = stmts[1..].iter().take(MAX_GAP + 1).position(|stmt| !matches!(stmt, Stmt::Inst(_)))? + 1;
    let second = walk::as_if(&stmts[gap], function).filter(|second| second.selector == first.selector)?;
    let can_move = |stmt: &Stmt| {
        let inst = &function[stmt.results()[0]];
        let is_movable = match inst.kind {
            Kind::Pure(_) | Kind::Access => true,
            Kind::Load => alias::is_read_only(function, declarations, inst.args[0]),
            _ => false,
        };
        is_movable && !inst.args.iter().any(|arg| first.results.contains(arg))
    };
    // Invocations on the two sides may be talking to each other.
    let mut is_private = true;
    for arm in first.arms.iter().chain(&second.arms) {
        arm.for_each_inst(&mut |value| {
            is_private &= match function[value].kind {
                Kind::Intrinsic(id) => declarations.intrinsics[id].effect < Effect::Shared,
                kind => !matches!(kind, Kind::Call(_)),
            }
        });
    }
    let carried: usize = first.results.iter().map(|&phi| walk::lanes(function, phi)).sum();
    let are_plain =
        walk::always_completes(&stmts[0]) && second.arms.iter().all(|arm| arm.exit.kind == ExitKind::Yield);
    (are_plain
        && is_private
        && first.control == second.control
        && carried <= MAX_CARRIED_LANES
        && stmts[1..gap].iter().all(can_move))
    .then_some(gap)
}

fn append(first: &mut Branch, second: Branch, function: &mut Function) {
    for (arm, mut more) in first.arms.iter_mut().zip(second.arms) {
        let inputs: HashMap<Value, Value> =
            first.results.iter().copied().zip(arm.exit.args.iter().copied()).collect();
        walk::replace_uses(&mut more, function, |value| inputs.get(&value).copied().unwrap_or(value));
        arm.stmts.append(&mut more.stmts);
        arm.exit.args.append(&mut more.exit.args);
    }
    first.results.extend(second.results);
}

/// Turns `if c { } else { B }` into `if !c { B }`.
pub fn invert_empty_then(function: &mut Function, context: &mut Context) -> bool {
    walk::each_block(function, context, "invert-empty-then", |block, function, _| {
        let is_inverted = |stmt: &Stmt, function: &Function| {
            let is_empty = |arm: &Block| arm.stmts.is_empty() && arm.exit.kind == ExitKind::Yield;
            walk::as_if(stmt, function)
                .is_some_and(|branch| is_empty(&branch.arms[0]) && !branch.arms[1].stmts.is_empty())
        };
        let changes = block.stmts.iter().filter(|stmt| is_inverted(stmt, function)).count();
        for mut stmt in if changes > 0 { std::mem::take(&mut block.stmts) } else { Vec::new() } {
            if let (true, Stmt::Branch(branch)) = (is_inverted(&stmt, function), &mut stmt) {
                let condition = &function[branch.selector];
                branch.selector = if condition.kind == Kind::Pure(Op::Not) {
                    condition.args[0]
                } else {
                    let opposite = Inst {
                        location: condition.location,
                        ..Inst::new(Kind::Pure(Op::Not), Type::BOOL, &[branch.selector])
                    };
                    let opposite = function.add(opposite);
                    block.stmts.push(Stmt::Inst(opposite));
                    opposite
                };
                branch.arms.swap(0, 1);
            }
            block.stmts.push(stmt);
        }
        changes as u32
    })
}
