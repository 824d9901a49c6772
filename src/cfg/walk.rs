//! Ways through a function that several passes share.

use crate::context::Context;
use crate::ir::{Block, Branch, Declarations, ExitKind, Function, Loop, Stmt, Type, Value, spv};

/// Calls `rewrite` on each block, innermost first. Counts `id` each time that it reports a change.
pub fn each_block(
    function: &mut Function,
    context: &mut Context,
    id: &str,
    mut rewrite: impl FnMut(&mut Block, &mut Function, &mut Context) -> u32,
) -> bool {
    let (mut body, mut changes) = (std::mem::take(&mut function.body), 0);
    body.for_each_block_mut(&mut |block| changes += rewrite(block, function, context));
    function.body = body;
    context.applied.add(id, changes);
    changes > 0
}

/// Like [`each_block`] for each loop. A rewrite that succeeds gives the statements to put before the loop.
pub fn each_loop(
    function: &mut Function,
    context: &mut Context,
    id: &str,
    mut rewrite: impl FnMut(&mut Loop, &mut Function, &mut Context) -> Option<Vec<Stmt>>,
) -> bool {
    each_block(function, context, id, |block, function, context| {
        let mut changes = 0;
        if block.stmts.iter().any(|stmt| matches!(stmt, Stmt::Loop(_))) {
            for mut stmt in std::mem::take(&mut block.stmts) {
                if let Stmt::Loop(repeat) = &mut stmt
                    && let Some(before) = rewrite(repeat, function, context)
                {
                    block.stmts.extend(before);
                    changes += 1;
                }
                block.stmts.push(stmt);
            }
        }
        changes
    })
}

/// Visits the values that a statement reads itself, leaving aside the blocks in it.
pub fn own_uses(stmt: &Stmt, function: &Function, visit: &mut impl FnMut(Value)) {
    match stmt {
        Stmt::Inst(value) => function[*value].args.iter().copied().for_each(visit),
        Stmt::Branch(branch) => visit(branch.selector),
        Stmt::Loop(repeat) => repeat.inits.iter().copied().for_each(visit),
    }
}

/// Visits every use of a value in a block, nested ones included.
pub fn uses(block: &Block, function: &Function, visit: &mut impl FnMut(Value)) {
    block.for_each_block(&mut |block| {
        block.stmts.iter().for_each(|stmt| own_uses(stmt, function, visit));
        block.exit.args.iter().copied().for_each(&mut *visit);
    });
}

/// Replaces every use of a value in a block, nested ones included.
pub fn replace_uses(block: &mut Block, function: &mut Function, replace: impl Fn(Value) -> Value) {
    let apply = |values: &mut [Value]| values.iter_mut().for_each(|value| *value = replace(*value));
    block.for_each_block_mut(&mut |block| {
        for stmt in &mut block.stmts {
            match stmt {
                Stmt::Inst(value) => apply(&mut function[*value].args),
                Stmt::Branch(branch) => branch.selector = replace(branch.selector),
                Stmt::Loop(repeat) => apply(&mut repeat.inits),
            }
        }
        apply(&mut block.exit.args);
    });
}

/// How many statements a block holds, nested ones included.
pub fn size(block: &Block) -> usize {
    let mut size = 0;
    block.for_each_block(&mut |block| size += block.stmts.len());
    size
}

/// Whether a block holds a loop, at any depth.
pub fn has_loop(block: &Block) -> bool {
    block.stmts.iter().any(|stmt| matches!(stmt, Stmt::Loop(_)) || stmt.blocks().iter().any(has_loop))
}

/// How many breaks or continues in `block` belong to the loop around it.
pub fn count_exits(block: &Block, kind: ExitKind) -> usize {
    let mut count = 0;
    block.for_each_own_exit(&mut |exit| count += usize::from(exit.kind == kind));
    count
}

/// Whether the only back edge of a loop is at the end of its body.
pub fn is_simple(repeat: &Loop) -> bool {
    repeat.body.exit.kind == ExitKind::Continue && count_exits(&repeat.body, ExitKind::Continue) == 1
}

/// Whether control that enters a statement always comes out at its end, endless loops aside.
pub fn always_completes(stmt: &Stmt) -> bool {
    let mut completes = true;
    for block in stmt.blocks() {
        block.for_each_block(&mut |inner| {
            completes &= matches!(inner.exit.kind, ExitKind::Yield | ExitKind::Break | ExitKind::Continue)
        });
        if matches!(stmt, Stmt::Branch(_)) {
            block.for_each_own_exit(&mut |exit| completes &= exit.kind == ExitKind::Yield);
        }
    }
    completes
}

/// The branch, if a statement is an `if` and not a `switch`.
pub fn as_if<'s>(stmt: &'s Stmt, function: &Function) -> Option<&'s Branch> {
    match stmt {
        Stmt::Branch(branch) if function[branch.selector].ty == Type::BOOL => Some(branch),
        _ => None,
    }
}

/// For `if c { ..; EXIT }` with nothing on its other side: the index of the arm that exits by `kind`.
pub fn exiting_arm(branch: &Branch, kind: ExitKind) -> Option<usize> {
    let is_empty = |arm: &Block| arm.stmts.is_empty() && arm.exit.kind == ExitKind::Yield;
    (0..2).find(|&side| {
        branch.arms[side].exit.kind == kind && is_empty(&branch.arms[1 - side]) && branch.results.is_empty()
    })
}

/// Whether every module may make a phi of this type.
pub fn may_be_phi(ty: Type, declarations: &Declarations) -> bool {
    match (ty, declarations.pointee(ty)) {
        // A module may be able to store narrow types, and do nothing else with them.
        (Type::Num(shape), _) => !matches!(shape.scalar.bits, 8 | 16),
        (_, Some((storage, _))) => storage == spv::StorageClass::PhysicalStorageBuffer,
        _ => declarations.member_count(ty).is_some() && !declarations.is_handle(ty),
    }
}

/// The registers that a value takes for each invocation.
pub fn lanes(function: &Function, value: Value) -> usize {
    let inst = &function[value];
    if inst.kind.is_free() { 0 } else { inst.ty.shape().map_or(1, |shape| shape.lanes()) }
}
