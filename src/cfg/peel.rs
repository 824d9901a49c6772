//! `peel-initial-if` and `peel-initial-break`.
//!
//! Both rotate a loop whose first branch is decided on the first trip: `loop { H; if c {..}; R }` becomes
//! `H; ARM; loop { R; H; if c {..} }`.

use super::copy::Copier;
use super::induction::Trip;
use super::walk;
use crate::context::Context;
use crate::ir::{Block, Exit, ExitKind, Flags, Function, Kind, Loop, Stmt, Value};
use hashbrown::HashSet;

/// The header is written twice, so it may hold no more instructions than this.
const MAX_FLAG_HEADER: usize = 48;
const MAX_TEST_HEADER: usize = 4;

/// The value of a first-trip flag on the first trip, if `value` is one: a parameter of a simple loop that
/// is one boolean constant at first and the other afterwards.
pub fn first_trip_flag(repeat: &Loop, value: Value, function: &Function, context: &Context) -> Option<bool> {
    let at = repeat.params.iter().position(|&param| param == value)?;
    let [first, later] = [repeat.inits[at], repeat.body.exit.args[at]]
        .map(|input| function.integer(input, context.declarations));
    (first? != later?).then_some(first? != 0)
}

pub fn initial_if(function: &mut Function, context: &mut Context) -> bool {
    walk::each_loop(function, context, "peel-initial-if", |repeat, function, context| {
        let at = header_end(repeat, MAX_FLAG_HEADER)?;
        let flag = walk::as_if(&repeat.body.stmts[at], function)?.selector;
        let first = first_trip_flag(repeat, flag, function, context)?;
        rotate(repeat, at, usize::from(!first), function, context)
    })
}

pub fn initial_break(function: &mut Function, context: &mut Context) -> bool {
    walk::each_loop(function, context, "peel-initial-break", |repeat, function, context| {
        let at = header_end(repeat, MAX_TEST_HEADER)?;
        let test = walk::as_if(&repeat.body.stmts[at], function)?;
        let (condition, side) = (test.selector, walk::exiting_arm(test, ExitKind::Break)?);
        let is_pure = |stmt: &Stmt| matches!(function[stmt.results()[0]].kind, Kind::Pure(_));
        // With another branch in the loop, a driver rotates it again and copies the whole body.
        let rest = &repeat.body.stmts[at + 1..];
        let is_straight = !rest.is_empty() && rest.iter().all(|stmt| matches!(stmt, Stmt::Inst(_)));
        if !is_straight || !repeat.body.stmts[..at].iter().all(is_pure) {
            return None;
        }
        let first_arm = usize::from(Trip::first(repeat, function, context).value(condition)?.lanes[0] == 0);
        (first_arm != side).then(|| rotate(repeat, at, first_arm, function, context))?
    })
}

/// The index of a simple loop's first branch or loop, if no more than `limit` instructions precede it.
pub fn header_end(repeat: &Loop, limit: usize) -> Option<usize> {
    let at = repeat
        .body
        .stmts
        .iter()
        .take(limit.saturating_add(1))
        .position(|stmt| !matches!(stmt, Stmt::Inst(_)))?;
    walk::is_simple(repeat).then_some(at)
}

/// Moves the statements up to the branch at `at` to the end of the body, and gives their first trip, in which
/// the branch takes `first_arm`.
fn rotate(
    repeat: &mut Loop,
    at: usize,
    first_arm: usize,
    function: &mut Function,
    context: &Context,
) -> Option<Vec<Stmt>> {
    let Stmt::Branch(branch) = &repeat.body.stmts[at] else { return None };
    let arm = &branch.arms[first_arm];
    if arm.exit.kind != ExitKind::Yield || walk::count_exits(arm, ExitKind::Break) > 0 {
        return None;
    }
    let mut rest = Block { stmts: repeat.body.stmts[at + 1..].to_vec(), exit: repeat.body.exit.clone() };
    let mut is_read = HashSet::new();
    walk::uses(&rest, function, &mut |value| _ = is_read.insert(value));
    let head = &repeat.body.stmts[..=at];
    let carried: Vec<Value> =
        repeat.params.iter().chain(head.iter().flat_map(Stmt::results)).copied().collect();
    let carried: Vec<Value> = carried
        .into_iter()
        .filter(|value| is_read.contains(value) || repeat.params.contains(value))
        .collect();
    if !carried.iter().all(|&value| {
        function[value].kind == Kind::Phi || walk::may_be_phi(function[value].ty, context.declarations)
    }) {
        return None;
    }

    let mut first = Copier::new(None, &repeat.params, &repeat.inits);
    let mut before = first.stmts(function, &head[..at]);
    let mut taken = first.block(function, arm);
    before.append(&mut taken.stmts);
    branch.results.iter().zip(taken.exit.args).for_each(|(&result, value)| first.set(result, value));

    let new_phi = |&value: &Value| {
        let phi = function.phi(function[value].ty);
        function[phi].flags = function[value].flags & (Flags::MEDIUMP | Flags::NONUNIFORM);
        phi
    };
    let params: Vec<Value> = carried.iter().map(new_phi).collect();
    let phis: hashbrown::HashMap<Value, Value> =
        carried.iter().copied().zip(params.iter().copied()).collect();
    walk::replace_uses(&mut rest, function, |value| phis.get(&value).copied().unwrap_or(value));
    let mut later = Copier::new(None, &repeat.params, &rest.exit.args);
    rest.stmts.extend(later.stmts(function, head));
    rest.exit = Exit {
        kind: ExitKind::Continue,
        args: carried.iter().map(|&value| later.get(function, value)).collect(),
    };
    repeat.inits = carried.iter().map(|&value| first.get(function, value)).collect();
    (repeat.params, repeat.body) = (params, rest);
    Some(before)
}
