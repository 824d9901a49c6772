//! Moves work that is the same in every trip out of its loop, as far as registers allow.

use super::speculate::is_speculable;
use super::{alias, estimate, walk};
use crate::context::Context;
use crate::ir::{Declarations, Function, Kind, Loop, Stmt, Type, Value};
use crate::target::CostModel;
use hashbrown::{HashMap, HashSet};

pub fn run(function: &mut Function, context: &mut Context, model: &mut CostModel) -> bool {
    walk::each_loop(function, context, "hoist", |repeat, function, context| {
        let invariants = invariants(repeat, function, context.declarations);
        let chosen = choose(repeat, &invariants, function, context.declarations, model);
        let is_chosen = |stmt: &mut Stmt| matches!(stmt, Stmt::Inst(value) if chosen.contains(value));
        (!chosen.is_empty()).then(|| repeat.body.stmts.extract_if(.., is_chosen).collect())
    })
}

/// The instructions at the top level of the body that could run before the loop, in order.
/// Work inside an arm stays there, since it may never be needed.
fn invariants(repeat: &Loop, function: &Function, declarations: &Declarations) -> Vec<Value> {
    let mut varying: HashSet<Value> = repeat.params.iter().copied().collect();
    let (mut invariants, mut is_certain) = (Vec::new(), true);
    for stmt in &repeat.body.stmts {
        let may_move = |value: Value| {
            let inst = &function[value];
            let is_repeatable = match inst.kind {
                Kind::Pure(_) | Kind::Access => true,
                Kind::Load => {
                    inst.ty.shape().is_some() && alias::is_read_only(function, declarations, inst.args[0])
                }
                _ => false,
            };
            is_repeatable
                && !inst.args.iter().any(|arg| varying.contains(arg))
                && (is_certain || is_speculable(value, function, declarations))
        };
        match *stmt {
            Stmt::Inst(value) if may_move(value) => invariants.push(value),
            _ => {
                is_certain &= walk::always_completes(stmt)
                    && !matches!(stmt, Stmt::Inst(value) if matches!(function[*value].kind, Kind::Call(_)));
                varying.extend(stmt.results());
            }
        }
    }
    invariants
}

/// The invariants worth moving: those that save the most for each register that they hold.
fn choose(
    repeat: &Loop,
    invariants: &[Value],
    function: &Function,
    declarations: &Declarations,
    model: &mut CostModel,
) -> HashSet<Value> {
    let mut chosen = HashSet::new();
    // What each saves, with the arithmetic that it needs. A bare load saves too little: its register costs more.
    let mut savings: HashMap<Value, u64> = HashMap::new();
    for &value in invariants {
        let own = if matches!(function[value].kind, Kind::Pure(_)) {
            estimate::cost(value, function, declarations, model)
        } else {
            0
        };
        let needed = function[value]
            .args
            .iter()
            .filter_map(|arg| savings.get(arg))
            .fold(own, |sum, &more| sum.saturating_add(more));
        savings.insert(value, needed);
    }
    if savings.values().all(|&saving| saving == 0) {
        return chosen;
    }
    let mut readers: HashMap<Value, usize> = HashMap::new();
    walk::uses(&repeat.body, function, &mut |value| *readers.entry(value).or_default() += 1);
    invariants
        .iter()
        .flat_map(|&value| &function[value].args)
        .for_each(|arg| *readers.entry(*arg).or_default() -= 1);
    // A move is free where it is read, and a comparison sets a flag that is dear to keep, so their operands
    // are hoisted instead.
    let mut wanted = Vec::new();
    for &value in invariants.iter().rev().filter(|value| savings[*value] > 0) {
        if readers.get(&value).is_some_and(|&count| count > 0) {
            match function[value].kind {
                Kind::Pure(_)
                    if function[value].ty != Type::BOOL
                        && estimate::cost(value, function, declarations, model) > 0 =>
                {
                    wanted.push(value)
                }
                _ => function[value].args.iter().for_each(|arg| *readers.entry(*arg).or_default() += 1),
            }
        }
    }
    wanted.sort_by_key(|&value| std::cmp::Reverse(savings[&value] / walk::lanes(function, value) as u64));
    let mut room = model.tuning.hoisted_lanes;
    wanted.retain(|&value| room.checked_sub(walk::lanes(function, value)).map(|left| room = left).is_some());
    while let Some(value) = wanted.pop() {
        if savings.contains_key(&value) && chosen.insert(value) {
            wanted.extend(&function[value].args);
        }
    }
    chosen
}
