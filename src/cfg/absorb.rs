//! Moves a sum or a product into the one arm in which it does anything: `a + phi(x, 0)` becomes `phi(a + x, a)`.
//!
//! A function that returns zero early, and whose result is added up, leaves this behind.

use super::walk;
use crate::context::Context;
use crate::ir::{Args, Block, Branch, Class, ExitKind, Flags, Function, Inst, Kind, Op, Stmt, Value};
use cranelift_entity::SecondaryMap;
use hashbrown::HashMap;

pub fn run(function: &mut Function, context: &mut Context) -> bool {
    let mut has_zero = false;
    function.body.for_each_block(&mut |block| {
        has_zero |= block.exit.kind == ExitKind::Yield
            && block.exit.args.iter().any(|&arg| is_zero(arg, function, context));
    });
    if !has_zero || context.is_exact {
        return false;
    }
    let mut readers = SecondaryMap::new();
    walk::uses(&function.body, function, &mut |value| readers[value] += 1);
    walk::each_block(function, context, "absorb-zero-arm", |block, function, context| {
        absorb_in(block, &readers, function, context)
    })
}

fn is_zero(value: Value, function: &Function, context: &Context) -> bool {
    function.number(value, context.declarations).is_some_and(|number| {
        number.shape.scalar.class == Class::Float && number.floats().all(|lane| lane == 0.0)
    })
}

/// The arm that yields something other than zero for a result, if just one does.
fn busy_arm(branch: &Branch, result: usize, function: &Function, context: &Context) -> Option<usize> {
    let is_busy = |&arm: &usize| {
        let exit = &branch.arms[arm].exit;
        exit.kind == ExitKind::Yield && !is_zero(exit.args[result], function, context)
    };
    let mut busy = (0..branch.arms.len()).filter(is_busy);
    busy.next().filter(|_| busy.next().is_none())
}

fn absorb_in(
    block: &mut Block,
    readers: &SecondaryMap<Value, u32>,
    function: &mut Function,
    context: &Context,
) -> u32 {
    // The statement that defines each value, and for a phi its number among the results.
    let (mut places, mut changes) = (HashMap::<Value, (usize, usize)>::new(), 0);
    // The same, for the phi that an instruction has become a copy of.
    let mut absorbed = HashMap::new();
    for at in 0..block.stmts.len() {
        places.extend(block.stmts[at].results().iter().enumerate().map(|(nth, &value)| (value, (at, nth))));
        let Stmt::Inst(value) = block.stmts[at] else { continue };
        let Inst { kind: Kind::Pure(op @ (Op::FAdd | Op::FMul)), flags, ty, .. } = function[value] else {
            continue;
        };
        let mode = context.env.mode(ty.shape().map_or(32, |shape| shape.scalar.bits));
        if !mode.is_plain() || mode.permissions(flags) != Flags::RELAXED || flags.contains(Flags::GUARDED) {
            continue;
        }
        for side in 0..2 {
            let [phi, other] = [side, 1 - side].map(|side| function[value].args[side]);
            let Some(&(join, result)) = absorbed.get(&phi).or(places.get(&phi)).filter(|_| readers[phi] == 1)
            else {
                continue;
            };
            // A splat can be made again wherever its scalar is known.
            let is_splat = function[other].kind == Kind::Pure(Op::Splat);
            let needed = if is_splat && op == Op::FMul { function[other].args[0] } else { other };
            let Stmt::Branch(branch) = &mut block.stmts[join] else { continue };
            let is_known = places.get(&needed).is_none_or(|&(defined, _)| defined < join);
            let Some(busy) = busy_arm(branch, result, function, context).filter(|_| is_known) else {
                continue;
            };
            function[branch.results[result]].flags &= flags | !Flags::MEDIUMP;
            let arm = &mut branch.arms[busy];
            let mut operand = other;
            if needed != other {
                operand = function.add(function[other].clone());
                arm.stmts.push(Stmt::Inst(operand));
            }
            let args = Args::from_slice(&[arm.exit.args[result], operand]);
            let moved = function.add(Inst { args, ..function[value].clone() });
            arm.stmts.push(Stmt::Inst(moved));
            for (nth, arm) in
                branch.arms.iter_mut().enumerate().filter(|(_, arm)| arm.exit.kind == ExitKind::Yield)
            {
                let input = &mut arm.exit.args[result];
                *input = if nth == busy {
                    moved
                } else if op == Op::FAdd {
                    other
                } else {
                    *input
                };
            }
            function[value] =
                Inst { location: function[value].location, ..Inst::new(Kind::Pure(Op::Copy), ty, &[phi]) };
            absorbed.insert(value, (join, result));
            changes += 1;
            break;
        }
    }
    changes
}
