//! `last-continue` and `merge-breaks`: two ways to the same jump become one.
//!
//! `if c { A; jump }; R; jump` becomes `if c { A } else { R }; jump`.

use super::walk;
use crate::context::Context;
use crate::ir::{Block, Exit, ExitKind, Flags, Function, MAX_NESTING, Stmt};
use crate::target::Tuning;

/// One block's merges nest no deeper than this.
const MAX_MERGES: usize = 16;

pub fn last_continue(function: &mut Function, context: &mut Context, tuning: Tuning) -> bool {
    run(function, context, "last-continue", ExitKind::Continue, tuning.nests_branches)
}

pub fn merge_breaks(function: &mut Function, context: &mut Context) -> bool {
    run(function, context, "merge-breaks", ExitKind::Break, true)
}

fn run(
    function: &mut Function,
    context: &mut Context,
    id: &str,
    kind: ExitKind,
    nests_branches: bool,
) -> bool {
    let has_room = function.body.depth() * (MAX_MERGES + 1) <= MAX_NESTING;
    has_room
        && walk::each_block(function, context, id, |block, function, _| {
            let mut changes = 0;
            while block.exit.kind == kind
                && changes < MAX_MERGES
                && merge_last(block, function, nests_branches).is_some()
            {
                changes += 1;
            }
            changes as u32
        })
}

/// Merges the last conditional jump that goes where the block's own exit does.
fn merge_last(block: &mut Block, function: &mut Function, nests_branches: bool) -> Option<()> {
    let exits = |(at, stmt): (usize, &Stmt)| {
        Some((at, walk::exiting_arm(walk::as_if(stmt, function)?, block.exit.kind)?))
    };
    let (at, side) = block.stmts.iter().enumerate().rev().find_map(exits)?;
    if !nests_branches && block.stmts[at + 1..].iter().any(|stmt| matches!(stmt, Stmt::Branch(_))) {
        return None;
    }
    let rest = block.stmts.split_off(at + 1);
    let Stmt::Branch(branch) = &mut block.stmts[at] else { unreachable!("found above") };
    branch.results = block.exit.args.iter().map(|&arg| function.phi(function[arg].ty)).collect();
    branch.arms[side].exit.kind = ExitKind::Yield;
    branch.arms[1 - side] = Block { stmts: rest, exit: Exit::new(ExitKind::Yield, &block.exit.args) };
    for (at, &phi) in branch.results.iter().enumerate() {
        let marks = branch.arms.iter().map(|arm| function[arm.exit.args[at]].flags & Flags::NONUNIFORM);
        function[phi].flags = marks.collect();
        block.exit.args[at] = phi;
    }
    Some(())
}
