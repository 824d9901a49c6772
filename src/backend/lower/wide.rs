//! 64-bit integers, as pairs of 32-bit ones.

use super::{Lane, Lowerer};
use crate::ir::Op::{self, *};
use crate::ir::meaning::Domain;
use crate::ir::{Block, Class, ExitKind, Loop, Scalar, Type, Value};

const I64: Scalar = Scalar::int(64);
const TWO_TO_32: f64 = 4_294_967_296.0;

fn pair([low, high]: [Value; 2]) -> Lane {
    Lane { low, high: Some(high) }
}

fn halves(lane: Lane) -> [Value; 2] {
    [lane.low, lane.high.unwrap_or(lane.low)]
}

impl Lowerer<'_> {
    /// 1 where `a < b` without signs, and otherwise 0.
    pub(super) fn borrow(&mut self, a: Value, b: Value) -> Value {
        let (is_less, one, zero) = (self.test(ULt, a, b), self.int(1), self.int(0));
        self.op(Select, &[is_less, one, zero])
    }

    /// A primitive that takes or gives a 64-bit integer.
    pub(super) fn wide(&mut self, op: Op, from: Scalar, to: Scalar, x: &[Lane]) -> Lane {
        let ([a, a_high], [b, b_high]) = (halves(x[0]), halves(x[x.len() - 1]));
        let zero = self.int(0);
        match op {
            UConvert | SConvert if from == I64 => a.into(),
            UConvert => pair([self.extend(a, from.bits, false), zero]),
            SConvert => {
                let low = self.extend(a, from.bits, true);
                pair([low, self.with(SShr, low, 31)])
            }
            Bitcast => x[0],
            IAnd | IOr | IXor => pair([self.op(op, &[a, b]), self.op(op, &[a_high, b_high])]),
            INot => pair([a, a_high].map(|half| self.op(INot, &[half]))),
            IAdd | ISub => {
                let (low, high) = (self.op(op, &[a, b]), self.op(op, &[a_high, b_high]));
                let carry = if op == IAdd { self.borrow(low, a) } else { self.borrow(a, b) };
                pair([low, self.op(op, &[high, carry])])
            }
            INeg => self.wide(ISub, from, to, &[pair([zero; 2]), x[0]]),
            IAbs => {
                let (is_negative, minus) = (self.test(SLt, a_high, zero), self.wide(INeg, from, to, x));
                self.select(is_negative, minus, x[0])
            }
            IMul => {
                let terms =
                    [self.op(UMulHigh, &[a, b]), self.op(IMul, &[a, b_high]), self.op(IMul, &[a_high, b])];
                let sum = self.op(IAdd, &terms[..2]);
                pair([self.op(IMul, &[a, b]), self.op(IAdd, &[sum, terms[2]])])
            }
            IEq | INe => {
                let tests = [self.test(op, a, b), self.test(op, a_high, b_high)];
                self.op(if op == IEq { And } else { Or }, &tests).into()
            }
            ULt | ULe | SLt | SLe => {
                let by_low = self.test(if matches!(op, ULt | SLt) { ULt } else { ULe }, a, b);
                let (is_tied, by_high) = (self.test(IEq, a_high, b_high), self.test(op, a_high, b_high));
                self.op(Select, &[is_tied, by_low, by_high]).into()
            }
            UMin | UMax | SMin | SMax => {
                let is_less =
                    self.wide(if matches!(op, UMin | UMax) { ULt } else { SLt }, from, Scalar::BOOL, x);
                let first = usize::from(matches!(op, UMax | SMax));
                self.select(is_less.low, x[first], x[1 - first])
            }
            Shl | UShr | SShr => self.shift_wide(op, [a, a_high], b),
            BitCount => {
                let counts = [a, a_high].map(|half| self.op(BitCount, &[half]));
                pair([self.op(IAdd, &counts), zero])
            }
            UDiv | UMod => self.divide_wide(x[0], x[1])[usize::from(op == UMod)],
            SDiv | SRem | SMod => self.divide_wide_signed(op, x[0], x[1]),
            UToF | SToF => self.wide_to_float(op, to, x[0]).into(),
            FToU | FToS => self.float_to_wide(op, from, a),
            _ => pair([self.fail(format!("`{}` on 64-bit integers", op.name())); 2]),
        }
    }

    /// The quotient and the remainder, by a loop that finds one bit a trip. The quotient's enter as the dividend's leave.
    fn divide_wide(&mut self, dividend: Lane, divisor: Lane) -> [Lane; 2] {
        let mut phi = || self.builder.function.phi(Type::I32);
        let (params, results) = ([(); 5].map(|()| phi()), [(); 4].map(|()| phi()));
        let (zero, trips, [low, high]) = (self.int(0), self.int(64), halves(dividend));
        let body = self.nested(|this| {
            let mut carry = zero;
            let [low, high, rest_low, rest_high] = [0, 1, 2, 3].map(|at| {
                let (doubled, top) = (this.with(Shl, params[at], 1), this.with(UShr, params[at], 31));
                this.op(IOr, &[doubled, std::mem::replace(&mut carry, top)])
            });
            // The rest is a part of the dividend, so doubling it loses no bit.
            let rest = pair([rest_low, rest_high]);
            let (fits, less) = (
                this.wide(ULe, I64, Scalar::BOOL, &[divisor, rest]).low,
                this.wide(ISub, I64, I64, &[rest, divisor]),
            );
            let ([rest_low, rest_high], marked) =
                (halves(this.select(fits, less, rest)), this.with(IOr, low, 1));
            let next = [
                this.op(Select, &[fits, marked, low]),
                high,
                rest_low,
                rest_high,
                this.with(ISub, params[4], 1),
            ];
            let (is_over, again) = (this.test(IEq, next[4], zero), Block::exiting(ExitKind::Continue, &next));
            Ok(this.fork(is_over, Block::exiting(ExitKind::Break, &next[..4]), again))
        });
        let (body, inits) = (body.expect("arithmetic cannot fail"), vec![low, high, zero, zero, trips]);
        self.builder.stmts.push(
            Loop { params: params.into(), inits, body, results: results.into(), ..Loop::default() }.into(),
        );
        [0, 2].map(|at| pair([results[at], results[at + 1]]))
    }

    fn divide_wide_signed(&mut self, op: Op, x: Lane, y: Lane) -> Lane {
        let ([a, b], zero) = ([x, y].map(|value| self.wide(IAbs, I64, I64, &[value])), self.int(0));
        let (size, signs) =
            (self.divide_wide(a, b)[usize::from(op != SDiv)], self.op(IXor, &[halves(x)[1], halves(y)[1]]));
        let is_negative = self.test(SLt, if op == SDiv { signs } else { halves(x)[1] }, zero);
        let minus = self.wide(INeg, I64, I64, &[size]);
        let result = self.select(is_negative, minus, size);
        if op != SMod {
            return result;
        }
        let tests =
            [self.test(SLt, signs, zero), self.wide(INe, I64, Scalar::BOOL, &[size, pair([zero; 2])]).low];
        let (is_opposite, moved) = (self.op(And, &tests), self.wide(IAdd, I64, I64, &[result, y]));
        self.select(is_opposite, moved, result)
    }

    fn shift_wide(&mut self, op: Op, [low, high]: [Value; 2], count: Value) -> Lane {
        // Bits leave the half `from` for the half `into`.
        let (from, into, own, back) = if op == Shl { (low, high, Shl, UShr) } else { (high, low, UShr, Shl) };
        let (within, zero) = (self.with(IAnd, count, 31), self.int(0));
        let (moved, kept) = (self.op(op, &[from, within]), self.op(own, &[into, within]));
        let (nudged, rest) = (self.with(back, from, 1), self.with(IXor, within, 31));
        let crossing = self.op(back, &[nudged, rest]);
        let joined = self.op(IOr, &[kept, crossing]);
        let fill = if op == SShr { self.with(SShr, high, 31) } else { zero };
        let (near, far) =
            if op == Shl { ([moved, joined], [fill, moved]) } else { ([joined, moved], [moved, fill]) };
        let whole = self.with(IAnd, count, 32);
        let is_near = self.test(IEq, whole, zero);
        self.select(is_near, pair(near), pair(far))
    }

    /// Converts the top 32 significant bits, with a sticky bit for the rest, so that it rounds once.
    fn wide_to_float(&mut self, op: Op, to: Scalar, value: Lane) -> Value {
        let size = if op == SToF { self.wide(IAbs, I64, I64, &[value]) } else { value };
        let top = self.op(FindUMsb, &[halves(size)[1]]);
        let (excess, width, one) = (self.with(IAdd, top, 1), self.int(32), self.int(1));
        let room = self.op(ISub, &[width, excess]);
        let [rest, leading] = halves(self.shift_wide(Shl, halves(size), room));
        let sticky = self.op(UMin, &[rest, one]);
        let leading = self.op(IOr, &[leading, sticky]);
        let mut result = self.unrelaxed(|this| {
            let (fraction, power) = (this.typed(UToF, Scalar::F32, &[leading]), this.power_of_two(excess));
            this.op(FMul, &[fraction, power])
        });
        if op == SToF {
            result = self.copy_sign(result, halves(value)[1]);
        }
        if to == Scalar::F32 { result } else { self.typed(FConvert, to, &[result]) }
    }

    fn float_to_wide(&mut self, op: Op, from: Scalar, value: Value) -> Lane {
        debug_assert_eq!(from.class, Class::Float);
        let value = if from == Scalar::F32 { value } else { self.typed(FConvert, Scalar::F32, &[value]) };
        let size = self.unrelaxed(|this| {
            let size = this.op(FAbs, &[value]);
            let scaled = this.times(size, 1.0 / TWO_TO_32);
            let (high, factor) = (this.op(Floor, &[scaled]), this.float(-TWO_TO_32));
            let low = this.op(Fma, &[high, factor, size]);
            pair([low, high].map(|half| this.typed(FToU, Scalar::I32, &[half])))
        });
        if op == FToU {
            return size;
        }
        let zero = self.float(0.0);
        let (is_negative, minus) = (self.test(FLt, value, zero), self.primitive(INeg, I64, I64, &[size]));
        self.select(is_negative, minus, size)
    }

    /// The float `2^exponent`, for an exponent from -126 to 127.
    pub(super) fn power_of_two(&mut self, exponent: Value) -> Value {
        let biased = self.with(IAdd, exponent, 127);
        let bits = self.with(Shl, biased, 23);
        self.typed(Bitcast, Scalar::F32, &[bits])
    }
}
