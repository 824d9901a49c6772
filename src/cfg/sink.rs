//! Moves arithmetic into the only arm that needs it, where that does not hold more registers.

use super::{estimate, walk};
use crate::context::Context;
use crate::ir::{Block, Declarations, Effect, Function, Kind, Stmt, Value};
use crate::target::{Cost, CostModel};
use hashbrown::{HashMap, HashSet};
use std::collections::BTreeMap;

/// How many more lanes may be live on the way into an arm.
const EXTRA_LANES: usize = 4;

/// The index of a branch in its block, and of one of its arms.
type Arm = (usize, usize);

pub fn run(function: &mut Function, context: &mut Context, model: &mut CostModel) -> bool {
    let mut body = std::mem::take(&mut function.body);
    let mut sinker = Sinker { function, declarations: context.declarations, model, changes: 0 };
    sinker.block(&mut body);
    let changes = sinker.changes;
    function.body = body;
    context.applied.add("sink", changes);
    changes > 0
}

struct Sinker<'a> {
    function: &'a Function,
    declarations: &'a Declarations,
    model: &'a mut CostModel,
    changes: u32,
}

/// For each value, the one arm that holds all its readers so far, or `None` if there is no such arm.
#[derive(Default)]
struct Homes(HashMap<Value, Option<Arm>>);

impl Homes {
    fn read(&mut self, value: Value, from: Option<Arm>) {
        self.0.entry(value).and_modify(|home| *home = home.filter(|_| *home == from)).or_insert(from);
    }
}

impl Sinker<'_> {
    /// The instructions of a block that each arm alone needs, last first.
    fn groups(&self, block: &Block) -> BTreeMap<Arm, Vec<Value>> {
        let (function, mut homes, mut groups) =
            (self.function, Homes::default(), BTreeMap::<Arm, Vec<Value>>::new());
        block.exit.args.iter().for_each(|&arg| homes.read(arg, None));
        for (at, stmt) in block.stmts.iter().enumerate().rev() {
            let mut home = None;
            if let Stmt::Inst(value) = *stmt
                && let (Kind::Pure(_), Some(&Some(arm))) = (function[value].kind, homes.0.get(&value))
            {
                groups.entry(arm).or_default().push(value);
                home = Some(arm);
            }
            walk::own_uses(stmt, function, &mut |value| homes.read(value, home));
            for (index, inner) in stmt.blocks().iter().enumerate() {
                walk::uses(inner, function, &mut |value| {
                    homes.read(value, matches!(stmt, Stmt::Branch(_)).then_some((at, index)))
                });
                // A derivative reads its operand in invocations that did not take the arm.
                inner.for_each_inst(&mut |reader| {
                    if matches!(function[reader].kind, Kind::Intrinsic(id) if self.declarations.intrinsics[id].effect == Effect::Lanes) {
                        function[reader].args.iter().for_each(|&arg| homes.read(arg, None));
                    }
                });
            }
        }
        groups
    }

    fn pays(&mut self, group: &[Value], arm: &Block) -> bool {
        let function = self.function;
        let cost: Cost =
            group.iter().map(|&value| estimate::cost(value, function, self.declarations, self.model)).sum();
        if cost < self.model.tuning.sink_cost {
            return false;
        }
        let (members, mut read): (HashSet<Value>, _) = (group.iter().copied().collect(), HashSet::new());
        walk::uses(arm, function, &mut |value| _ = read.insert(value));
        let operands: HashSet<Value> =
            group.iter().flat_map(|&value| &function[value].args).copied().collect();
        // What is loaded from uniforms or inputs can be loaded again, and what the arm reads is live anyway.
        let is_kept_alive = |value: &&Value| {
            !members.contains(*value) && !read.contains(*value) && function[**value].kind != Kind::Load
        };
        let lanes = |value: &Value| walk::lanes(function, *value);
        operands.iter().filter(is_kept_alive).map(lanes).sum::<usize>()
            <= members.intersection(&read).map(lanes).sum::<usize>() + EXTRA_LANES
    }

    fn block(&mut self, block: &mut Block) {
        let has_arms = block.stmts.iter().any(|stmt| matches!(stmt, Stmt::Branch(branch) if branch.arms.iter().any(|arm| !arm.stmts.is_empty() || !arm.exit.args.is_empty())));
        let mut moved = HashSet::new();
        for ((at, index), group) in if has_arms { self.groups(block) } else { BTreeMap::new() } {
            let arm = &mut block.stmts[at].blocks_mut()[index];
            if self.pays(&group, arm) {
                arm.stmts.splice(0..0, group.iter().rev().map(|&value| Stmt::Inst(value)));
                moved.extend(group);
                self.changes += 1;
            }
        }
        block.stmts.retain(|stmt| !matches!(stmt, Stmt::Inst(value) if moved.contains(value)));
        block.stmts.iter_mut().flat_map(Stmt::blocks_mut).for_each(|inner| self.block(inner));
    }
}
