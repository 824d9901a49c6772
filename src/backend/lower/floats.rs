//! Float operations that hardware builds from simpler ones.

use super::Lowerer;
use crate::ir::Op::{self, *};
use crate::ir::{Class, Flags, Kind, Scalar, Value};
use std::f64::consts::{FRAC_PI_2, LN_2, LOG2_E, PI, TAU};

const F32: Scalar = Scalar::F32;
const F16: Scalar = Scalar::float(16);

/// `acos(x) / sqrt(1 - x)` on [0, 1], lowest power first: Abramowitz and Stegun 4.4.45, good to 7e-5.
const ACOS: [f64; 4] = [1.570_728_8, -0.212_114_4, 0.074_261, -0.018_729_3];
/// The same from 4.4.46, good to 2e-8. The arc sine needs it, since it subtracts nearly equal numbers.
const FINE_ACOS: [f64; 8] = [
    FRAC_PI_2,
    -0.214_598_801_6,
    0.088_978_987_4,
    -0.050_174_304_6,
    0.030_891_881,
    -0.017_088_125_6,
    0.006_670_090_1,
    -0.001_262_491_1,
];
/// `atan(x) / x` on [0, 1] in powers of `x * x`: Hastings's approximation, good to 2e-6.
const ATAN: [f64; 6] = [0.999_977_26, -0.332_623_47, 0.193_543_46, -0.116_432_87, 0.052_653_32, -0.011_721_2];

impl Lowerer<'_> {
    /// A primitive whose first operand is a 16-bit or 32-bit float.
    pub(super) fn on_floats(&mut self, op: Op, from: Scalar, to: Scalar, x: &[Value]) -> Value {
        match op {
            Bitcast if from == F16 => {
                let bits = self.typed(Bitcast, Scalar::int(16), x);
                self.typed(UConvert, Scalar::I32, &[bits])
            }
            _ if from == F16 && op != FConvert && !(self.hardware.has_on_halves)(op) => {
                self.widened(op, to, x)
            }
            FMul if from == F16 && !(self.hardware.has_on_halves)(Fma) => {
                self.unfused(16, |this| this.op(op, x))
            }
            IsNan => self.unrelaxed(|this| this.test(FUNe, x[0], x[0])),
            IsInf => self.unrelaxed(|this| {
                let (size, infinity) = (this.op(FAbs, x), this.bits(from, from.nearest(f64::INFINITY)));
                this.test(FEq, size, infinity)
            }),
            NMin => self.unrelaxed(|this| this.op(FMin, x)),
            NMax => self.unrelaxed(|this| this.op(FMax, x)),
            Round => self.op(RoundEven, x),
            FAdd | FSub | FMul | Fma | FNeg | FAbs | FMin | FMax | Floor | Ceil | Trunc | RoundEven
            | FConvert | Bitcast => self.typed(op, to, x),
            _ if to.class == Class::Bool => self.typed(op, to, x),
            _ if from == F16 => self.widened(op, to, x),
            FToU | FToS => self.typed(op, Scalar::I32, x),
            _ => self.function(op, x[0], x[x.len() - 1]),
        }
    }

    /// An operation on 16-bit floats, done at 32 bits.
    fn widened(&mut self, op: Op, to: Scalar, x: &[Value]) -> Value {
        let x: Vec<Value> = x.iter().map(|&half| self.typed(FConvert, F32, &[half])).collect();
        let result = self.on_floats(op, F32, if to == F16 { F32 } else { to }, &x);
        if to == F16 { self.typed(FConvert, F16, &[result]) } else { result }
    }

    /// Builds operations that no relaxed rule may touch.
    pub(super) fn unrelaxed<T>(&mut self, build: impl FnOnce(&mut Self) -> T) -> T {
        let flags = std::mem::replace(&mut self.flags, Flags::FAST_MATH);
        let result = build(self);
        self.flags = flags;
        result
    }

    /// Builds operations on floats of this width that no rule may fuse.
    pub(super) fn unfused<T>(&mut self, bits: u8, build: impl FnOnce(&mut Self) -> T) -> T {
        let rest = self.env.mode(bits).permissions(self.flags) - Flags::CONTRACT;
        let (kept, flags) = (self.flags & Flags::GUARDED, self.flags);
        self.flags = Flags::FAST_MATH | kept | rest;
        let result = build(self);
        self.flags = flags;
        result
    }

    pub(super) fn times(&mut self, value: Value, factor: f64) -> Value {
        let factor = self.float(factor);
        self.op(FMul, &[value, factor])
    }

    /// `a * b + constant`.
    pub(super) fn fused(&mut self, a: Value, b: Value, constant: f64) -> Value {
        let constant = self.float(constant);
        self.op(Fma, &[a, b, constant])
    }

    fn minus(&mut self, constant: f64, value: Value) -> Value {
        let constant = self.float(constant);
        self.op(FSub, &[constant, value])
    }

    fn polynomial(&mut self, x: Value, coefficients: &[f64]) -> Value {
        let highest = self.float(coefficients[coefficients.len() - 1]);
        coefficients.iter().rev().skip(1).fold(highest, |total, &next| self.fused(total, x, next))
    }

    /// `size`, which is not negative, with the sign of `signed`.
    pub(super) fn copy_sign(&mut self, size: Value, signed: Value) -> Value {
        let [size, signed] = [size, signed].map(|value| match self.scalar_of(value) {
            Scalar::I32 => value,
            _ => self.typed(Bitcast, Scalar::I32, &[value]),
        });
        let bits = if (self.hardware.has)(BitSelect) {
            let mask = self.int(u32::MAX >> 1);
            self.op(BitSelect, &[mask, size, signed])
        } else {
            let sign = self.with(IAnd, signed, 1 << 31);
            self.op(IOr, &[size, sign])
        };
        self.typed(Bitcast, F32, &[bits])
    }

    /// `total - angle` where `a < b`, and otherwise `angle`.
    fn mirrored_if_less(&mut self, [a, b]: [Value; 2], total: f64, angle: Value) -> Value {
        let (is_less, mirrored) = (self.test(FLt, a, b), self.minus(total, angle));
        self.op(Select, &[is_less, mirrored, angle])
    }

    fn acos_of_size(&mut self, x: Value, coefficients: &[f64]) -> Value {
        let size = self.op(FAbs, &[x]);
        let rest = self.minus(1.0, size);
        let (root, series) = (self.op(Sqrt, &[rest]), self.polynomial(size, coefficients));
        self.op(FMul, &[root, series])
    }

    /// A product clamped to [0, 1], which is 0 for zero times infinity.
    fn saturated_product(&mut self, a: Value, b: Value) -> Value {
        let [zero, one] = [0.0, 1.0].map(|bound| self.float(bound));
        self.unrelaxed(|this| {
            let product = this.op(FMul, &[a, b]);
            this.op(FClamp, &[product, zero, one])
        })
    }

    /// The angle of the point `(|x|, |y|)`.
    fn first_quadrant_angle(&mut self, y: Value, x: Value) -> Value {
        let sizes = [x, y].map(|value| self.op(FAbs, &[value]));
        let (least, greatest) = (self.op(FMin, &sizes), self.op(FMax, &sizes));
        let inverse = self.op(Rcp, &[greatest]);
        let ratio = match (self.hardware.has)(FMulZ) {
            true => self.op(FMulZ, &[least, inverse]),
            false => self.saturated_product(least, inverse),
        };
        let square = self.op(FMul, &[ratio, ratio]);
        let series = self.polynomial(square, &ATAN);
        let angle = self.op(FMul, &[ratio, series]);
        self.mirrored_if_less(sizes, FRAC_PI_2, angle)
    }

    /// A function of one 32-bit float, or of two.
    fn function(&mut self, op: Op, a: Value, b: Value) -> Value {
        let [zero, one] = [0.0, 1.0].map(|value| self.float(value));
        match op {
            Sqrt | RSqrt | Exp2 | Log2 => self.op(op, &[a]),
            Sin | Cos if (self.hardware.has)(Sin) => self.op(op, &[a]),
            Fract if (self.hardware.has)(Fract) => self.op(op, &[a]),
            Pow if (self.hardware.has)(Pow) => self.op(op, &[a, b]),
            Fract => self.op(FractBelow, &[a]),
            FDiv => {
                let inverse = self.op(Rcp, &[b]);
                self.op(FMul, &[a, inverse])
            }
            Exp => {
                let power = self.times(a, LOG2_E);
                self.op(Exp2, &[power])
            }
            Log => {
                let power = self.op(Log2, &[a]);
                self.times(power, LN_2)
            }
            Pow => {
                // Shaders expect `pow(0, 0)` to be 1, as drivers make it.
                let is_safe = [a, b].iter().any(|&x| self.known(x).is_some_and(|bits| bits << 33 != 0));
                let power = self.op(Log2, &[a]);
                let power = self.op(if is_safe { FMul } else { FMulZ }, &[power, b]);
                self.op(Exp2, &[power])
            }
            Sin | Cos => {
                let turns = self.times(a, 1.0 / TAU);
                self.op(if op == Sin { SinTurns } else { CosTurns }, &[turns])
            }
            Tan => {
                let [sine, cosine] = [Sin, Cos].map(|op| self.function(op, a, a));
                self.function(FDiv, sine, cosine)
            }
            Acos => {
                let angle = self.acos_of_size(a, &ACOS);
                self.mirrored_if_less([a, zero], PI, angle)
            }
            Asin => {
                let angle = self.acos_of_size(a, &FINE_ACOS);
                let size = self.minus(FRAC_PI_2, angle);
                self.copy_sign(size, a)
            }
            Atan => {
                let size = self.first_quadrant_angle(a, one);
                self.copy_sign(size, a)
            }
            Atan2 => {
                let angle = self.first_quadrant_angle(a, b);
                let size = self.mirrored_if_less([b, zero], PI, angle);
                self.copy_sign(size, a)
            }
            _ => self.hyperbolic(op, a),
        }
    }

    fn hyperbolic(&mut self, op: Op, a: Value) -> Value {
        let one = self.float(1.0);
        match op {
            Sinh | Cosh => {
                let minus = self.op(FNeg, &[a]);
                let powers = [a, minus].map(|x| self.function(Exp, x, x));
                let twice = self.op(if op == Sinh { FSub } else { FAdd }, &powers);
                self.times(twice, 0.5)
            }
            // This form stays finite where the exponential overflows.
            Tanh => self.unrelaxed(|this| {
                let power = this.times(a, 2.0 * LOG2_E);
                let power = this.op(Exp2, &[power]);
                let sum = this.op(FAdd, &[power, one]);
                let (inverse, factor) = (this.op(Rcp, &[sum]), this.float(-2.0));
                this.fused(inverse, factor, 1.0)
            }),
            Asinh | Acosh => {
                let (size, square) =
                    (self.op(FAbs, &[a]), self.fused(a, a, if op == Asinh { 1.0 } else { -1.0 }));
                let root = self.op(Sqrt, &[square]);
                let sum = self.op(FAdd, &[size, root]);
                let size = self.function(Log, sum, sum);
                if op == Asinh { self.copy_sign(size, a) } else { size }
            }
            Atanh => {
                let (above, below) = (self.op(FAdd, &[one, a]), self.minus(1.0, a));
                let ratio = self.function(FDiv, above, below);
                let power = self.op(Log2, &[ratio]);
                self.times(power, LN_2 / 2.0)
            }
            _ => self.fail(op.name()),
        }
    }

    /// `mix` or `sign` on 32 bits, in fewer instructions than its definition takes.
    pub(super) fn shortcut(&mut self, op: Op, x: &[Value]) -> Value {
        let may_regroup = !self.flags.contains(Flags::GUARDED)
            && self.env.mode(32).permissions(self.flags).contains(Flags::REASSOC);
        match (op, x) {
            (ISign, _) => {
                let raised = self.with(SMax, x[0], u32::MAX);
                self.with(SMin, raised, 1)
            }
            (FSign, _) if !(self.hardware.has)(SMed3) => {
                let [zero, minus_one, infinity] = [0.0, -1.0, f64::INFINITY].map(|value| self.float(value));
                let (is_negative, rest) =
                    (self.test(FLt, x[0], zero), self.saturated_product(x[0], infinity));
                self.op(Select, &[is_negative, minus_one, rest])
            }
            // Adding zero turns -0 into 0, and then the bits have the sign of the number.
            (FSign, _) => self.unrelaxed(|this| {
                let zero = this.float(0.0);
                let plain = this.op(FAdd, &[x[0], zero]);
                let bits = this.typed(Bitcast, Scalar::I32, &[plain]);
                let sign = this.shortcut(ISign, &[bits]);
                this.typed(SToF, F32, &[sign])
            }),
            (_, &[a, b, share])
                if may_regroup && (self.known(share).is_none() || (self.hardware.has)(Mix)) =>
            {
                let inst = &self.builder.function[share];
                if let (Kind::Pure(Select), &[condition, then, otherwise]) = (inst.kind, &inst.args[..]) {
                    let end = |share: Value| {
                        [(0.0, a), (1.0, b)]
                            .into_iter()
                            .find(|end| self.known(share) == Some(F32.nearest(end.0)))
                    };
                    if let (Some((_, then)), Some((_, otherwise))) = (end(then), end(otherwise)) {
                        return self.op(Select, &[condition, then, otherwise]);
                    }
                }
                if self.known(a).is_some() && self.known(b).is_some() {
                    let span = self.op(FSub, &[b, a]);
                    let part = self.op(FMul, &[span, share]);
                    return self.op(FAdd, &[part, a]);
                }
                if (self.hardware.has)(Mix) && self.known(a) != Some(0) && self.known(b) != Some(0) {
                    return self.op(Mix, x);
                }
                // Unlike `a + (b - a) * share`, this is exact at both ends.
                let (less, more) = (self.op(FMul, &[a, share]), self.op(FMul, &[b, share]));
                let rest = self.op(FSub, &[a, less]);
                self.op(FAdd, &[more, rest])
            }
            _ if (self.hardware.has)(Mix) && self.known(x[2]).is_none() => self.op(Mix, x),
            _ => {
                let rest = self.minus(1.0, x[2]);
                let terms = [self.op(FMul, &[x[0], rest]), self.op(FMul, &x[1..])];
                self.op(FAdd, &terms)
            }
        }
    }
}
