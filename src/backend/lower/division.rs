//! 32-bit integer division, by multiplying with a reciprocal.

use super::Lowerer;
use crate::ir::Op::{self, *};
use crate::ir::{Scalar, Value};

/// 2^32, less enough that a rounded reciprocal times this is never too large.
const NEARLY_2_TO_32: f64 = 4_294_966_784.0;

/// The least shift, with its factor, for which `x * factor >> (32 + shift)` is `x / divisor` for every `x` of
/// so many bits (Granlund and Montgomery). The factor may need 33 bits.
fn reciprocal(divisor: u32, bits: u32) -> (u64, u32) {
    let attempt = |shift: u32| {
        let factor = (1u128 << (32 + shift)).div_ceil(divisor.into());
        let excess = factor * u128::from(divisor) - (1 << (32 + shift));
        (excess << bits <= 1 << (32 + shift)).then_some((factor as u64, shift))
    };
    (0..=32).find_map(attempt).expect("a shift of the divisor's width is enough")
}

impl Lowerer<'_> {
    /// `udiv` or `umod`.
    pub(super) fn divide(&mut self, op: Op, x: Value, y: Value) -> Value {
        match self.known(y).filter(|&divisor| divisor != 0) {
            Some(divisor) => self.divide_by_constant(op, x, divisor as u32, 32),
            None if (self.hardware.has)(UDiv) => self.op(op, &[x, y]),
            None => self.divide_by_variable(op, x, y),
        }
    }

    /// The dividend has at most `bits` bits.
    fn divide_by_constant(&mut self, op: Op, x: Value, divisor: u32, bits: u32) -> Value {
        let zeros = divisor.trailing_zeros();
        if op == UMod && divisor.is_power_of_two() {
            return self.with(IAnd, x, divisor - 1);
        } else if op == UMod {
            let quotient = self.divide_by_constant(UDiv, x, divisor, bits);
            let multiple = self.with(IMul, quotient, divisor);
            return self.op(ISub, &[x, multiple]);
        } else if divisor.is_power_of_two() {
            return self.with(UShr, x, zeros);
        }
        let (factor, shift) = reciprocal(divisor, bits);
        if factor >> 32 != 0 && zeros > 0 {
            let halved = self.with(UShr, x, zeros);
            return self.divide_by_constant(UDiv, halved, divisor >> zeros, bits - zeros);
        }
        let high = self.with(UMulHigh, x, factor as u32);
        if factor >> 32 == 0 {
            return self.with(UShr, high, shift);
        }
        // The top bit of the factor adds `x`, and halving first keeps that from overflowing.
        let rest = self.op(ISub, &[x, high]);
        let half = self.with(UShr, rest, 1);
        let sum = self.op(IAdd, &[half, high]);
        self.with(UShr, sum, shift - 1)
    }

    /// One step of Newton's method leaves the quotient at most 2 short (Rodeheffer).
    fn divide_by_variable(&mut self, op: Op, x: Value, y: Value) -> Value {
        let guess = self.unrelaxed(|this| {
            let divisor = this.typed(UToF, Scalar::F32, &[y]);
            let inverse = this.op(Rcp, &[divisor]);
            let scaled = this.times(inverse, NEARLY_2_TO_32);
            this.typed(FToU, Scalar::I32, &[scaled])
        });
        let minus = self.op(INeg, &[y]);
        let error = self.op(IMul, &[minus, guess]);
        let step = self.op(UMulHigh, &[guess, error]);
        let inverse = self.op(IAdd, &[guess, step]);
        let mut quotient = self.op(UMulHigh, &[x, inverse]);
        let multiple = self.op(IMul, &[quotient, y]);
        let mut remainder = self.op(ISub, &[x, multiple]);
        for _ in 0..2 {
            let (is_short, less) = (self.test(ULe, y, remainder), self.op(ISub, &[remainder, y]));
            let more = self.with(IAdd, quotient, 1);
            quotient = self.op(Select, &[is_short, more, quotient]);
            // A difference that wraps is the greater.
            remainder = self.op(UMin, &[remainder, less]);
        }
        if op == UDiv { quotient } else { remainder }
    }

    /// `value`, negated where `sign` is all ones.
    fn with_sign(&mut self, value: Value, sign: Value) -> Value {
        let flipped = self.op(IXor, &[value, sign]);
        self.op(ISub, &[flipped, sign])
    }

    /// `sdiv`, `srem` or `smod`.
    pub(super) fn divide_signed(&mut self, op: Op, x: Value, y: Value) -> Value {
        let positive = self.known(y).map(|y| y as u32).filter(|&y| y as i32 > 0);
        let (sign, zero) = (self.with(SShr, x, 31), self.int(0));
        match (op, positive) {
            (SMod, Some(divisor)) if divisor.is_power_of_two() => self.with(IAnd, x, divisor - 1),
            (SDiv, Some(1)) => x,
            (SDiv, Some(divisor)) if divisor.is_power_of_two() => {
                let bias = self.with(UShr, if divisor == 2 { x } else { sign }, 32 - divisor.ilog2());
                let biased = self.op(IAdd, &[x, bias]);
                self.with(SShr, biased, divisor.ilog2())
            }
            (SDiv, Some(divisor)) => {
                let (factor, shift) = reciprocal(divisor, 31);
                let mut high = self.with(SMulHigh, x, factor as u32);
                if factor >> 31 != 0 {
                    high = self.op(IAdd, &[high, x]);
                }
                let floor = self.with(SShr, high, shift);
                self.op(ISub, &[floor, sign])
            }
            // Below zero, `x mod y` is `y - 1 - (~x mod y)`.
            (SMod, Some(divisor)) => {
                let folded = self.op(IXor, &[x, sign]);
                let rest = self.divide_by_constant(UMod, folded, divisor, 31);
                let (flipped, bias) = (self.op(IXor, &[rest, sign]), self.with(IAnd, sign, divisor));
                self.op(IAdd, &[flipped, bias])
            }
            (SMod, None) => {
                let rest = self.divide_signed(SRem, x, y);
                let signs = self.op(IXor, &[rest, y]);
                let tests = [self.test(SLt, signs, zero), self.test(INe, rest, zero)];
                let (is_opposite, moved) = (self.op(And, &tests), self.op(IAdd, &[rest, y]));
                self.op(Select, &[is_opposite, moved, rest])
            }
            (_, None) if (self.hardware.has)(UDiv) => self.op(op, &[x, y]),
            _ => {
                let [a, b] = [x, y].map(|value| self.op(IAbs, &[value]));
                let size = self.divide(if op == SDiv { UDiv } else { UMod }, a, b);
                let signs = if op == SDiv { self.op(IXor, &[x, y]) } else { x };
                let sign = self.with(SShr, signs, 31);
                self.with_sign(size, sign)
            }
        }
    }
}
