//! The primitive operations on bits, with the same results on every host.

use super::meaning::{self, Domain};
use super::{Class, FloatEnv, Number, Op, Scalar, Shape};

/// Evaluates operations on known values.
#[derive(Clone, Debug, Default)]
pub struct Concrete {
    /// The rounding and denormal modes.
    pub env: FloatEnv,
    /// Set once SPIR-V leaves a result undefined. Evaluation still gives a fixed value.
    pub undefined: bool,
}

impl Concrete {
    /// The result of a well-typed operation, unless SPIR-V leaves it undefined.
    pub fn defined(env: FloatEnv, op: Op, result: Shape, operands: &[&Number]) -> Option<Number> {
        let mut domain = Self { env, undefined: false };
        let number = meaning::evaluate(&mut domain, op, result, operands);
        (!domain.undefined).then_some(number)
    }

    fn holds(&mut self, condition: bool) -> bool {
        self.undefined |= !condition;
        condition
    }

    fn flush(&self, scalar: Scalar, lane: u64) -> u64 {
        let exponent = scalar.nearest(f64::INFINITY);
        let flushed = self.env.mode(scalar.bits).flush_denormals && lane & exponent == 0;
        if flushed { lane & scalar.sign_bit() } else { lane }
    }

    /// Rounds `value + error`, where `error` is too small to change `value`.
    fn round(&self, scalar: Scalar, value: f64, error: f64) -> u64 {
        let inexact = value.is_finite() && error != 0.0 && !error.is_nan();
        let smaller = inexact && (error < 0.0) != (value < 0.0);
        // Rounding to odd first keeps a narrow result from being rounded twice.
        let sticky = match (inexact && scalar.bits < 64 && value.to_bits() & 1 == 0, smaller) {
            (true, true) => f64::from_bits(value.to_bits().saturating_sub(1)),
            (true, false) => f64::from_bits(value.to_bits() + 1),
            (false, _) => value,
        };
        let mut lane = scalar.nearest(sticky);
        if self.env.mode(scalar.bits).round_to_zero {
            let nearest = scalar.to_float(lane).abs();
            lane -= u64::from(nearest > value.abs() || (nearest == value.abs() && smaller && value != 0.0));
        }
        self.flush(scalar, lane)
    }

    fn sum(&self, scalar: Scalar, a: f64, b: f64) -> u64 {
        let sum = a + b;
        let from_b = sum - a;
        self.round(scalar, sum, (a - (sum - from_b)) + (b - from_b))
    }

    fn integer(&mut self, op: Op, from: Scalar, to: Scalar, x: &[u64]) -> u64 {
        use Op::*;
        let (a, b) = (x[0], x.get(1).copied().unwrap_or(0));
        let (sa, sb) = (from.to_signed(a), from.to_signed(b));
        let bits = u64::from(from.bits);
        let highest = |lane: u64| lane.checked_ilog2().map_or(u64::MAX, u64::from);
        match op {
            IAdd => a.wrapping_add(b),
            ISub => a.wrapping_sub(b),
            IMul => a.wrapping_mul(b),
            UDiv | UMod if !self.holds(b != 0) => u64::MAX,
            SDiv | SRem | SMod if !self.holds(b != 0 && (a, sb) != (from.sign_bit(), -1)) => 0,
            UDiv => a / b,
            UMod => a % b,
            SDiv => (sa / sb) as u64,
            SRem => (sa % sb) as u64,
            SMod => (sa % sb + if sa % sb != 0 && (sa < 0) != (sb < 0) { sb } else { 0 }) as u64,
            INeg => a.wrapping_neg(),
            IAbs => sa.unsigned_abs(),
            IAnd | And => a & b,
            IOr | Or => a | b,
            IXor | Xor => a ^ b,
            Xnor => !(a ^ b),
            INot | Not => !a,
            Shl | UShr | SShr => {
                self.holds(b < bits);
                match op {
                    Shl => a << (b % bits),
                    UShr => a >> (b % bits),
                    _ => (sa >> (b % bits)) as u64,
                }
            }
            UBfe | SBfe | Bfi => {
                let (offset, count) = (x[x.len() - 2], x[x.len() - 1]);
                if !self.holds(offset.saturating_add(count) <= bits) || count == 0 {
                    return if op == Bfi { a } else { 0 };
                }
                let field = Scalar::int(count as u8);
                match op {
                    UBfe => a >> offset & field.mask(),
                    SBfe => field.to_signed(a >> offset) as u64,
                    _ => a & !(field.mask() << offset) | (b & field.mask()) << offset,
                }
            }
            BitCount => a.count_ones().into(),
            BitReverse => a.reverse_bits() >> (64 - bits),
            FindLsb => highest(a & a.wrapping_neg()),
            FindUMsb => highest(a),
            FindSMsb => highest((sa ^ sa >> 63) as u64),
            UMin => a.min(b),
            UMax => a.max(b),
            SMin => sa.min(sb) as u64,
            SMax => sa.max(sb) as u64,
            IEq => (a == b).into(),
            INe => (a != b).into(),
            ULt => (a < b).into(),
            ULe => (a <= b).into(),
            SLt => (sa < sb).into(),
            SLe => (sa <= sb).into(),
            UConvert => a,
            SConvert => sa as u64,
            UToF | SToF => {
                let whole = if op == UToF { i128::from(a) } else { i128::from(sa) };
                self.round(to, whole as f64, (whole - whole as f64 as i128) as f64)
            }
            _ => unreachable!("{} is not a primitive on integers", op.name()),
        }
    }

    fn float(&mut self, op: Op, from: Scalar, to: Scalar, x: &[u64]) -> u64 {
        use Op::*;
        let read = |at: usize| x.get(at).map_or(0.0, |&lane| from.to_float(self.flush(from, lane)));
        let (a, b, c) = (read(0), read(1), read(2));
        let unordered = a.is_nan() || b.is_nan();
        match op {
            FNeg => self.flush(from, x[0]) ^ from.sign_bit(),
            FAbs => self.flush(from, x[0]) & !from.sign_bit(),
            FAdd => self.sum(to, a, b),
            FSub => self.sum(to, a, -b),
            Fract => self.sum(to, a, -libm::floor(a)),
            FMul if to.bits == 64 => self.round(to, a * b, libm::fma(a, b, -(a * b))),
            FMul => self.round(to, a * b, 0.0),
            Fma if to.bits == 64 => self.round(to, libm::fma(a, b, c), 0.0),
            Fma => self.sum(to, a * b, c),
            FEq => (a == b).into(),
            FNe => (a != b && !unordered).into(),
            FLt => (a < b).into(),
            FLe => (a <= b).into(),
            FUEq => (a == b || unordered).into(),
            FUNe => (a != b).into(),
            FULt => (a < b || unordered).into(),
            FULe => (a <= b || unordered).into(),
            IsNan => a.is_nan().into(),
            IsInf => a.is_infinite().into(),
            FToU | FToS => {
                let span = 1i128 << to.bits;
                let range = if op == FToU { 0..span } else { -span / 2..span / 2 };
                self.holds(!a.is_nan() && range.contains(&(a as i128)));
                (a as i128).clamp(range.start, range.end - 1) as u64
            }
            _ => {
                let value = self.real(op, a, b);
                self.round(to, value, 0.0)
            }
        }
    }

    /// The operations that are evaluated at 64 bits and then rounded.
    fn real(&mut self, op: Op, a: f64, b: f64) -> f64 {
        use Op::*;
        let outside_domain = match op {
            Sqrt => a < 0.0,
            RSqrt | Log | Log2 => a <= 0.0,
            Pow => a < 0.0 || (a == 0.0 && b <= 0.0),
            Asin | Acos => a.abs() > 1.0,
            Acosh => a < 1.0,
            Atanh => a.abs() >= 1.0,
            Atan2 => a == 0.0 && b == 0.0,
            _ => false,
        };
        self.holds(!outside_domain);
        match op {
            FDiv => a / b,
            FConvert => a,
            Floor => libm::floor(a),
            Ceil => libm::ceil(a),
            Trunc => libm::trunc(a),
            Round | RoundEven => a.round_ties_even(),
            // Ordering the zeros makes these commutative to the bit.
            FMin | NMin | FMax | NMax if a.is_nan() => b,
            FMin | NMin | FMax | NMax if b.is_nan() => a,
            FMin | NMin => std::cmp::min_by(a, b, f64::total_cmp),
            FMax | NMax => std::cmp::max_by(a, b, f64::total_cmp),
            Sqrt => libm::sqrt(a),
            RSqrt => 1.0 / libm::sqrt(a),
            Exp => libm::exp(a),
            Exp2 => libm::exp2(a),
            Log => libm::log(a),
            Log2 => libm::log2(a),
            Pow if a < 0.0 => f64::NAN,
            Pow => libm::pow(a, b),
            Sin => libm::sin(a),
            Cos => libm::cos(a),
            Tan => libm::tan(a),
            Asin => libm::asin(a),
            Acos => libm::acos(a),
            Atan => libm::atan(a),
            Atan2 => libm::atan2(a, b),
            Sinh => libm::sinh(a),
            Cosh => libm::cosh(a),
            Tanh => libm::tanh(a),
            Asinh => libm::asinh(a),
            Acosh => libm::acosh(a),
            Atanh => libm::atanh(a),
            _ => unreachable!("{} is not a primitive on floats", op.name()),
        }
    }
}

impl Domain for Concrete {
    type Lane = u64;

    fn constant(&mut self, _: Scalar, bits: u64) -> u64 {
        bits
    }

    fn primitive(&mut self, op: Op, from: Scalar, to: Scalar, operands: &[u64]) -> u64 {
        let lane = match op {
            Op::Select => return operands[if operands[0] != 0 { 1 } else { 2 }],
            Op::Bitcast => return operands[0],
            _ if from.class == Class::Float => self.float(op, from, to, operands),
            _ => self.integer(op, from, to, operands),
        };
        // Hosts differ in the NaN that arithmetic gives.
        if to.class == Class::Float && !matches!(op, Op::FNeg | Op::FAbs) && to.to_float(lane).is_nan() {
            let infinity = to.nearest(f64::INFINITY);
            return infinity | infinity >> 1;
        }
        lane & to.mask()
    }

    fn index(&self, lane: u64) -> usize {
        lane as usize
    }

    fn require(&mut self, condition: u64) {
        self.holds(condition != 0);
    }
}
