//! Finds the float arithmetic that a shader relies on to the last bit without saying so, and marks it
//! [`Flags::GUARDED`], which keeps relaxed rules away.

use super::slice::{Scope, Slice};
use crate::context::float_width;
use crate::ir::{Class, Declarations, Flags, Flow, Function, Kind, Op, Signature, Value};
use cranelift_entity::EntitySet;

/// A constant this small, added or taken as a floor, keeps a divisor or a root's operand from zero.
const GUARD_SIZE: f64 = 1e-3;
/// Divisors that guards keep from zero are merged only while their product stays above this.
pub const LEAST_MERGED_FLOOR: f64 = 1e-14;
/// A factor this large leaves little but rounding noise in a fraction.
const HASH_FACTOR: f64 = 100.0;
/// A bound this large tests for infinity.
const NEARLY_INFINITE: f64 = 1e37;
/// How many operations back an idiom is looked for.
const REACH: u32 = 6;

/// Heeds and marks the idioms in `scope` alone, so that one in the rest of a shader has no say in its position.
pub fn mark(function: &mut Function, declarations: &Declarations, flow: &Flow, scope: Scope) {
    let idioms = Idioms { function, declarations };
    // `sensitive` values are guarded along with all that they are computed from.
    let (mut guarded, mut sensitive) = (EntitySet::new(), Vec::new());
    for &value in flow.instructions.iter().filter(|&&value| scope.rewrites(value)) {
        let Kind::Pure(op) = function[value].kind else { continue };
        guarded.extend(idioms.joins_guarded_divisors(op, &function[value].args).then_some(value));
        match (op, &function[value].args[..]) {
            (Op::IsNan | Op::IsInf, _) => sensitive.push(value),
            (_, &[a, b]) if op.signature() == Signature::Test(Class::Float, 2) => {
                let is_huge = |side: Value| idioms.has_constant(side, |size| size >= NEARLY_INFINITE);
                sensitive.extend((idioms.are_same(a, b, REACH) || is_huge(a) || is_huge(b)).then_some(value));
            }
            (Op::Fract | Op::FMod, &[noise, ..]) if idioms.is_noise(noise, REACH) => sensitive.push(value),
            (Op::FSub, &[noise, whole])
                if idioms.is_floor_of(whole, noise) && idioms.is_noise(noise, REACH) =>
            {
                sensitive.push(value)
            }
            (Op::IMul | Op::IXor, &[a, b])
                if idioms.scrambles_bits(op, a, b) || idioms.scrambles_bits(op, b, a) =>
            {
                sensitive.push(value)
            }
            (Op::Floor | Op::Ceil | Op::Trunc | Op::FToS | Op::FToU, &[index]) => {
                idioms.find_quotients(index, REACH, &mut guarded);
            }
            (Op::Fma, &[a, b, c]) if idioms.is_product_of(c, [a, b]) => {
                guarded.extend([idioms.origin(c), value])
            }
            (Op::FAdd | Op::FSub, &[a, b]) => {
                let cancelled =
                    [(a, b), (b, a)].into_iter().find_map(|(sum, term)| idioms.sum_with(sum, term));
                guarded.extend(cancelled.into_iter().flat_map(|sum| [sum, value]));
                guarded.extend((idioms.is_small(a) || idioms.is_small(b)).then_some(value));
            }
            (Op::FMax | Op::NMax | Op::FClamp | Op::NClamp, &[a, b, ..])
                if idioms.is_small(a) || idioms.is_small(b) =>
            {
                guarded.insert(value);
            }
            _ => {}
        }
    }
    let mut seen = EntitySet::new();
    while let Some(value) = sensitive.pop() {
        if matches!(function[value].kind, Kind::Pure(_) | Kind::Phi)
            && scope.rewrites(value)
            && seen.insert(value)
        {
            guarded.insert(value);
            sensitive.extend(function[value].args.iter().copied().chain(flow.phi_inputs(value)));
        }
    }
    guard(function, guarded.iter().filter(|&value| scope.rewrites(value)));
    if let Some(invariant) = Slice::of_invariants(function, declarations, flow) {
        guard(function, flow.instructions.iter().copied().filter(|&value| invariant.values[value]));
    }
}

/// Marks the float arithmetic among `values`.
pub fn guard(function: &mut Function, values: impl Iterator<Item = Value>) {
    for value in values {
        if let Kind::Pure(op) = function[value].kind
            && float_width(op, function[value].ty, function[function[value].args[0]].ty).is_some()
        {
            function[value].flags |= Flags::GUARDED;
        }
    }
}

/// The small constant that keeps `value` from zero, if one does.
pub fn floor(function: &Function, declarations: &Declarations, value: Value) -> Option<f64> {
    Idioms { function, declarations }.floor(value)
}

struct Idioms<'f> {
    function: &'f Function,
    declarations: &'f Declarations,
}

impl Idioms<'_> {
    /// The value behind copies, splats and negations.
    fn origin(&self, mut value: Value) -> Value {
        while let Kind::Pure(Op::Copy | Op::Splat | Op::FNeg) = self.function[value].kind {
            value = self.function[value].args[0];
        }
        value
    }

    /// Whether `value` is a float constant with a lane whose magnitude passes `test`.
    fn has_constant(&self, value: Value, test: impl Fn(f64) -> bool) -> bool {
        self.function.number(self.origin(value), self.declarations).is_some_and(|number| {
            number.shape.scalar.class == Class::Float && number.floats().any(|lane| test(lane.abs()))
        })
    }

    fn is_small(&self, value: Value) -> bool {
        self.has_constant(value, |size| size > 0.0 && size <= GUARD_SIZE * 1.001)
    }

    fn floor(&self, value: Value) -> Option<f64> {
        let inst = &self.function[self.origin(value)];
        let Kind::Pure(Op::FAdd | Op::FMax | Op::NMax | Op::FClamp | Op::NClamp) = inst.kind else {
            return None;
        };
        let &small = inst.args[..2].iter().find(|&&arg| self.is_small(arg))?;
        let sizes = self.function.number(self.origin(small), self.declarations)?.floats().map(f64::abs);
        sizes.filter(|&size| size > 0.0).reduce(f64::min)
    }

    /// Whether an operation brings two guarded divisors together, whose product may underflow.
    fn joins_guarded_divisors(&self, op: Op, args: &[Value]) -> bool {
        let divisor = |value: Value| {
            let inst = &self.function[self.origin(value)];
            (inst.kind == Kind::Pure(Op::FDiv)).then(|| self.floor(inst.args[1]))?
        };
        let floors = match (op, args) {
            (Op::FDiv, &[a, b]) => divisor(a).zip(self.floor(b)),
            (Op::FMul, &[a, b]) => divisor(a).zip(divisor(b)),
            _ => None,
        };
        floors.is_some_and(|(a, b)| a * b < LEAST_MERGED_FLOOR)
    }

    /// Whether two values are computed alike, sign aside. Repeated loads have yet to be shared.
    fn are_same(&self, a: Value, b: Value, reach: u32) -> bool {
        let (a, b) = (self.origin(a), self.origin(b));
        let (first, second) = (&self.function[a], &self.function[b]);
        let is_computed =
            !first.args.is_empty() && first.kind == second.kind && first.args.len() == second.args.len();
        a == b
            || reach > 0
                && is_computed
                && first.args.iter().zip(&second.args).all(|(&a, &b)| self.are_same(a, b, reach - 1))
    }

    /// Whether `value` is the rounded product of two factors. An `fma` that takes it from theirs finds the rounding.
    fn is_product_of(&self, value: Value, [a, b]: [Value; 2]) -> bool {
        let inst = &self.function[self.origin(value)];
        let are = |x: Value, y: Value| self.are_same(x, a, REACH) && self.are_same(y, b, REACH);
        inst.kind == Kind::Pure(Op::FMul)
            && (are(inst.args[0], inst.args[1]) || are(inst.args[1], inst.args[0]))
    }

    /// `sum`, if it adds or subtracts `term`. Taking that away again measures or forces a rounding.
    fn sum_with(&self, sum: Value, term: Value) -> Option<Value> {
        let sum = self.origin(sum);
        let magnitude = |value: Value| {
            Some(self.function.number(self.origin(value), self.declarations)?.floats().next()?.abs())
        };
        let is_term = |&other: &Value| match magnitude(term) {
            Some(size) => magnitude(other)
                .is_some_and(|other| size.min(other) >= HASH_FACTOR || [size, other] == [1.0; 2]),
            None => self.are_same(other, term, REACH),
        };
        let inst = &self.function[sum];
        (matches!(inst.kind, Kind::Pure(Op::FAdd | Op::FSub)) && inst.args.iter().any(is_term)).then_some(sum)
    }

    /// Whether the low bits of a value are what matters: it is scaled far up, or scrambles other fractions.
    fn is_noise(&self, value: Value, reach: u32) -> bool {
        let inst = &self.function[value];
        let Kind::Pure(op) = inst.kind else { return false };
        let scrambles = |&factor: &Value| {
            self.has_constant(factor, |size| size >= HASH_FACTOR)
                || self.comes_from(factor, reach, &[Op::Fract, Op::FMod, Op::Sin, Op::Cos])
        };
        op == Op::FDiv && self.has_constant(inst.args[1], |size| size * HASH_FACTOR <= 1.0)
            || matches!(op, Op::FMul | Op::Dot | Op::Fma) && inst.args.iter().any(scrambles)
            || reach > 1 && inst.args.iter().any(|&arg| self.is_noise(arg, reach - 1))
    }

    /// Finds the steps from each division to `value`. Where that is rounded to a whole number, it often is one
    /// but for the last bit.
    fn find_quotients(&self, value: Value, reach: u32, steps: &mut EntitySet<Value>) -> bool {
        let inst = &self.function[value];
        let Kind::Pure(op) = inst.kind else { return false };
        let passes_on =
            reach > 1 && (op.is_move() || matches!(op, Op::FAdd | Op::FSub | Op::FMul | Op::FDiv | Op::FNeg));
        let found =
            inst.args.iter().filter(|&&arg| passes_on && self.find_quotients(arg, reach - 1, steps)).count();
        let is_step = op == Op::FDiv || found > 0;
        steps.extend(is_step.then_some(value));
        is_step
    }

    fn is_floor_of(&self, whole: Value, value: Value) -> bool {
        let inst = &self.function[whole];
        inst.kind == Kind::Pure(Op::Floor) && self.are_same(inst.args[0], value, REACH)
    }

    /// Whether an operation mixes the bits of a float with a large odd constant, or with their own shift.
    fn scrambles_bits(&self, op: Op, bits: Value, other: Value) -> bool {
        let is_mixer = match op {
            Op::IMul => self
                .function
                .integer(other, self.declarations)
                .is_some_and(|factor| factor > 0xffff && factor % 2 == 1),
            _ => self.function[other].kind == Kind::Pure(Op::UShr),
        };
        is_mixer && self.comes_from(bits, REACH, &[Op::Bitcast])
    }

    fn comes_from(&self, value: Value, reach: u32, ops: &[Op]) -> bool {
        let inst = &self.function[value];
        matches!(inst.kind, Kind::Pure(op) if ops.contains(&op)
            || reach > 1 && inst.args.iter().any(|&arg| self.comes_from(arg, reach - 1, ops)))
    }
}
