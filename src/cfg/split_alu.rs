//! `split-alu-of-phi`: an operation on a loop's phis becomes a phi of the operation on each edge.

use super::copy::Copier;
use super::{peel, walk};
use crate::context::Context;
use crate::ir::{Flags, Function, Kind, Loop, Op, Signature, Stmt, Value};
use hashbrown::{HashMap, HashSet};

/// Only the start of a long header is searched.
const MAX_HEADER: usize = 64;

pub fn run(function: &mut Function, context: &mut Context) -> bool {
    walk::each_loop(function, context, "split-alu-of-phi", |repeat, function, context| {
        let at = candidate(repeat, function, context)?;
        let stmt = repeat.body.stmts.remove(at);
        let value = stmt.results()[0];
        let mut on_edge = |args: &[Value]| {
            Copier::new(None, &repeat.params, args).stmts(function, std::slice::from_ref(&stmt))
        };
        let (before, latch) = (on_edge(&repeat.inits), on_edge(&repeat.body.exit.args));
        repeat.inits.extend(before[0].results());
        repeat.body.exit.args.extend_from_slice(latch[0].results());
        repeat.body.stmts.extend(latch);
        repeat.params.push(value);
        let phi = &mut function[value];
        (phi.kind, phi.flags) = (Kind::Phi, phi.flags & (Flags::MEDIUMP | Flags::NONUNIFORM));
        phi.args.clear();
        Some(before)
    })
}

/// The index of an operation in the header that is worth splitting.
fn candidate(repeat: &Loop, function: &Function, context: &Context) -> Option<usize> {
    let header = &repeat.body.stmts[..peel::header_end(repeat, MAX_HEADER)?];
    // An empty latch would need a block of its own.
    if !matches!(repeat.body.stmts.last(), Some(Stmt::Inst(_))) {
        return None;
    }
    let inside: HashSet<Value> = header.iter().flat_map(Stmt::results).copied().collect();
    let init = |value: &Value| {
        repeat.params.iter().position(|param| param == value).map(|at| function[repeat.inits[at]].kind)
    };
    let is_splittable = |value: &Value| {
        let inst = &function[*value];
        // Moves would be split without end, and a split comparison would hide the trip count.
        let is_arithmetic = matches!(inst.kind, Kind::Pure(op)
            if !op.is_move() && !op.can_trap() && !matches!(op.signature(), Signature::Test(..) | Signature::Convert(..)));
        is_arithmetic
            && inst.args.iter().any(|arg| init(arg).is_some())
            && !inst.args.iter().any(|arg| inside.contains(arg))
    };
    if !inside.iter().any(is_splittable) {
        return None;
    }
    let mut readers: HashMap<Value, usize> = HashMap::new();
    walk::uses(&repeat.body, function, &mut |value| *readers.entry(value).or_default() += 1);
    let feeds_flag_select = |value: Value| {
        let mut is_fed = false;
        repeat.body.for_each_inst(&mut |reader| {
            let inst = &function[reader];
            is_fed |= inst.kind == Kind::Pure(Op::Select)
                && inst.args[1..].contains(&value)
                && peel::first_trip_flag(repeat, inst.args[0], function, context).is_some();
        });
        is_fed && readers.get(&value) == Some(&1)
    };
    header.iter().map(|stmt| stmt.results()[0]).position(|value| {
        let args = &function[value].args;
        let all_inits = |test: fn(Kind) -> bool| args.iter().filter_map(init).all(test);
        // Unless a phi dies for the new one, the loop would carry a register more.
        let replaces_phi = || {
            args.iter().any(|arg| {
                init(arg).is_some() && readers[arg] == args.iter().filter(|&other| other == arg).count()
            })
        };
        let folds_at_first =
            all_inits(|kind| matches!(kind, Kind::Const(_))) || all_inits(|kind| kind == Kind::Undef);
        is_splittable(&value) && (folds_at_first && replaces_phi() || feeds_flag_select(value))
    })
}
