//! Induction variables and trip counts.

use super::walk;
use crate::context::{Context, fold_numbers};
use crate::ir::{
    Declarations, ExitKind, Flags, FloatEnv, Function, Kind, Loop, Number, Op, Stmt, Value, spv,
};
use hashbrown::HashMap;
use smallvec::SmallVec;

/// How many operations deep a test or a step is followed.
const REACH: u32 = 12;
/// The trips of a loop that a specialisation constant bounds, which the driver will know.
const SPECIALISED_TRIPS: usize = 3;

/// The values in one trip of a loop that depend on constants alone.
pub struct Trip<'f> {
    function: &'f Function,
    declarations: &'f Declarations,
    env: FloatEnv,
    known: HashMap<Value, Option<Number>>,
}

impl<'f> Trip<'f> {
    pub fn first(repeat: &Loop, function: &'f Function, context: &'f Context) -> Self {
        let mut trip =
            Self { function, declarations: context.declarations, env: context.env, known: HashMap::new() };
        trip.enter(repeat, &repeat.inits);
        trip
    }

    fn enter(&mut self, repeat: &Loop, args: &[Value]) {
        let values: Vec<_> = args.iter().map(|&arg| self.value(arg)).collect();
        self.known.clear();
        self.known.extend(repeat.params.iter().copied().zip(values));
    }

    /// Moves on to the next trip of a simple loop.
    pub fn advance(&mut self, repeat: &Loop) {
        self.enter(repeat, &repeat.body.exit.args);
    }

    /// What `value` is in this trip, if simplification would fold it.
    pub fn value(&mut self, value: Value) -> Option<Number> {
        self.evaluate(value, REACH)
    }

    fn evaluate(&mut self, value: Value, reach: u32) -> Option<Number> {
        let inst = &self.function[value];
        match inst.kind {
            _ if self.known.contains_key(&value) => self.known[&value].clone(),
            Kind::Pure(op) if reach > 0 => {
                let operands: Option<SmallVec<[Number; 3]>> =
                    inst.args.iter().map(|&arg| self.evaluate(arg, reach - 1)).collect();
                let number = operands.zip(inst.ty.shape()).and_then(|(operands, shape)| {
                    fold_numbers(
                        self.env,
                        op,
                        shape,
                        Flags::GUARDED,
                        &operands.iter().collect::<SmallVec<[_; 4]>>(),
                    )
                });
                self.known.entry(value).insert(number).get().clone()
            }
            _ => self.function.number(value, self.declarations).cloned(),
        }
    }
}

/// A test at the top level of a loop that leaves it.
pub struct Terminator {
    /// Its index in the body.
    pub at: usize,
    pub condition: Value,
    /// The value of the condition on which the loop ends.
    pub ends_on: bool,
}

pub fn terminators(repeat: &Loop, function: &Function) -> Vec<Terminator> {
    let terminator = |(at, stmt): (usize, &Stmt)| {
        let branch = walk::as_if(stmt, function)?;
        let side = branch.arms.iter().position(|arm| arm.exit.kind == ExitKind::Break)?;
        Some(Terminator { at, condition: branch.selector, ends_on: side == 0 })
    };
    repeat.body.stmts.iter().enumerate().filter_map(terminator).collect()
}

/// How many whole trips a simple loop makes at most, if that is within `limit`, and the index of the
/// statement that ends the trip after them.
pub fn trip_count(
    repeat: &Loop,
    function: &Function,
    context: &Context,
    limit: usize,
) -> Option<(usize, usize)> {
    let (mut trip, mut tests) = (Trip::first(repeat, function, context), terminators(repeat, function));
    for count in 0..=limit {
        tests.retain(|test| trip.value(test.condition).is_some());
        if let Some(last) =
            tests.iter().find(|test| trip.value(test.condition) == Some(Number::boolean(test.ends_on)))
        {
            return Some((count, last.at));
        } else if tests.is_empty() {
            break;
        }
        trip.advance(repeat);
    }
    None
}

/// The trips of a loop that a driver will unroll, if it unrolls up to `limit`.
pub fn unrolled_trips(repeat: &Loop, function: &Function, context: &Context, limit: usize) -> Option<usize> {
    let is_kept =
        repeat.control.first().is_some_and(|&mask| mask & spv::LoopControl::DONT_UNROLL.bits() != 0);
    let is_innermost = !is_kept && walk::is_simple(repeat) && !walk::has_loop(&repeat.body);
    let is_specialised = |test: &Terminator| {
        function[test.condition].args.iter().any(|&bound| matches!(function[bound].kind, Kind::Global(_)))
    };
    let known = is_innermost.then(|| trip_count(repeat, function, context, limit))?;
    known
        .map(|(trips, _)| trips.max(1))
        .or(terminators(repeat, function).iter().any(is_specialised).then_some(SPECIALISED_TRIPS))
}

/// For each parameter of a simple loop that counts up from a constant and is tested against one: its
/// least and greatest value, unsigned.
pub fn counter_ranges(
    repeat: &Loop,
    function: &Function,
    declarations: &Declarations,
) -> Vec<(Value, u64, u64)> {
    let tests = terminators(repeat, function);
    let range = |((&counter, &init), &next): ((&Value, &Value), &Value)| {
        let scalar = function[counter].ty.shape().filter(|shape| shape.is_scalar())?.scalar;
        let constant = |value: Value| {
            function.integer(value, declarations).filter(|&value| value < scalar.sign_bit() / 2)
        };
        let step = match (function[next].kind, &function[next].args[..]) {
            (Kind::Pure(Op::IAdd), &[from, step]) if from == counter => constant(step)?,
            _ => return None,
        };
        let bound = |test: &Terminator| {
            let &[tested, bound] = &function[test.condition].args[..] else { return None };
            // The greatest tested value with which the loop goes on.
            let last = match (function[test.condition].kind, test.ends_on) {
                (Kind::Pure(Op::ULt | Op::SLt), false) | (Kind::Pure(Op::UGe | Op::SGe), true) => {
                    constant(bound)?.checked_sub(1)?
                }
                (Kind::Pure(Op::ULe | Op::SLe), false) | (Kind::Pure(Op::UGt | Op::SGt), true) => {
                    constant(bound)?
                }
                _ => return None,
            };
            (tested == counter).then_some(last + step).or((tested == next).then_some(last))
        };
        let first = constant(init)?;
        // Small bounds keep the next value from wrapping, signed or not.
        let greatest = tests.iter().filter_map(bound).min()?.max(first);
        (greatest + step < scalar.sign_bit()).then_some((counter, first, greatest))
    };
    repeat.params.iter().zip(&repeat.inits).zip(&repeat.body.exit.args).filter_map(range).collect()
}
