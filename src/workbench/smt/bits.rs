//! The primitives as booleans, bit-vectors and IEEE floats. `None` leaves one an unknown function.

use super::script::{Writer, vector};
use super::symbolic::Lane;
use crate::ir::{Class, Op, Scalar};

fn resize(term: &str, from: Scalar, to: Scalar, extension: &str) -> String {
    match to.bits.checked_sub(from.bits) {
        Some(more) => format!("((_ {extension}_extend {more}) {term})"),
        None => format!("((_ extract {} 0) {term})", to.bits - 1),
    }
}

impl Writer<'_> {
    pub(super) fn integer(&mut self, op: Op, to: Scalar, operands: &[Lane], x: &[String]) -> Option<String> {
        use Op::*;
        let terms = self.terms;
        let from = terms.nodes[operands[0]].1;
        let (a, b) = (&x[0], &x[x.len().min(2) - 1]);
        let call = |function: &str| format!("({function} {})", x.join(" "));
        let widened = |at: usize| resize(&x[at], terms.nodes[operands[at]].1, from, "zero");
        let [zero, ones, width] = [0, u64::MAX, from.bits.into()].map(|bits| vector(from, bits));
        let bit = |at: u8| format!("((_ extract {at} {at}) {a})");
        let pick = |test: &str| format!("(ite ({test} {a} {b}) {a} {b})");
        let last_unlike = |other: &str, positions: &mut dyn Iterator<Item = u8>| {
            positions.fold(ones.clone(), |rest, at| {
                format!("(ite (= {} {other}) {rest} {})", bit(at), vector(from, at.into()))
            })
        };
        Some(match op {
            And | Or | Xor | Not => call(op.name()),
            Xnor | IEq => call("="),
            INe => call("distinct"),
            IMul if self.is_abstract && operands.iter().all(|&lane| terms.value(lane).is_none()) => {
                self.unknown(IMul, "", x, to)
            }
            IAdd | ISub | IMul | INeg | IAnd | IOr | IXor | INot => call(&format!("bv{}", &op.name()[1..])),
            ULt | ULe | SLt | SLe => call(&format!("bv{}", op.name())),
            UDiv | UMod | SDiv | SRem | SMod => self.division(op, from, a, b),
            Shl if self.has_shifted_factors && !self.is_abstract => {
                format!("(bvmul {a} (bvshl {} {}))", vector(from, 1), widened(1))
            }
            Shl => format!("(bvshl {a} {})", widened(1)),
            UShr => format!("(bvlshr {a} {})", widened(1)),
            SShr => format!("(bvashr {a} {})", widened(1)),
            UBfe | SBfe => {
                let (spare, shift) =
                    (format!("(bvsub {width} {})", widened(2)), if op == UBfe { "l" } else { "a" });
                let field = format!("(bv{shift}shr (bvshl (bvlshr {a} {}) {spare}) {spare})", widened(1));
                format!("(ite (= {} {zero}) {zero} {field})", widened(2))
            }
            Bfi => {
                let field = format!("(bvshl (bvnot (bvshl {ones} {})) {})", widened(3), widened(2));
                format!("(bvor (bvand {a} (bvnot {field})) (bvand (bvshl {b} {}) {field}))", widened(2))
            }
            IAbs => format!("(ite (bvslt {a} {zero}) (bvneg {a}) {a})"),
            UMin => pick("bvule"),
            UMax => pick("bvuge"),
            SMin => pick("bvsle"),
            SMax => pick("bvsge"),
            BitCount => {
                let bits: String =
                    (0..from.bits).map(|at| format!(" ((_ zero_extend 7) {})", bit(at))).collect();
                resize(&format!("(bvadd{bits})"), Scalar::int(8), to, "zero")
            }
            BitReverse => format!("(concat {})", (0..from.bits).map(bit).collect::<Vec<_>>().join(" ")),
            FindLsb => last_unlike("#b0", &mut (0..from.bits).rev()),
            FindUMsb => last_unlike("#b0", &mut (0..from.bits)),
            FindSMsb => last_unlike(&bit(from.bits - 1), &mut (0..from.bits)),
            UConvert => resize(a, from, to, "zero"),
            SConvert => resize(a, from, to, "sign"),
            _ => return None,
        })
    }

    /// Signed divisions go by the sizes of their operands, so that they share laws with unsigned ones.
    fn division(&mut self, op: Op, scalar: Scalar, a: &str, b: &str) -> String {
        let zero = vector(scalar, 0);
        let [a_negative, b_negative] = [a, b].map(|term| format!("(bvslt {term} {zero})"));
        let negate = |test: &str, term: &str| format!("(ite {test} (bvneg {term}) {term})");
        let [n, d] = match op {
            Op::UDiv | Op::UMod => [a.to_owned(), b.to_owned()],
            _ => [self.define(&negate(&a_negative, a)), self.define(&negate(&b_negative, b))],
        };
        let [q, r] =
            [(Op::UDiv, "bvudiv"), (Op::UMod, "bvurem")].map(|(op, function)| match self.is_abstract {
                true => self.unknown(op, "", &[n.clone(), d.clone()], scalar),
                false => format!("({function} {n} {d})"),
            });
        if self.is_abstract {
            self.assert(&format!("(=> (bvult {n} {d}) (and (= {q} {zero}) (= {r} {n})))"));
            for power in (0..scalar.bits).map(|exponent| vector(scalar, 1 << exponent)) {
                self.assert(&format!(
                    "(=> (= {d} {power}) (and (= {q} (bvudiv {n} {power})) (= {r} (bvurem {n} {power}))))"
                ));
            }
            self.assert(&format!(
                "(or (= {d} {zero}) (and (bvult {r} {d}) (bvule {q} {n}) (bvule {r} {n})))"
            ));
            let multiple = self.unknown(Op::IMul, "", &[q.clone(), d], scalar);
            self.assert(&format!("(= {n} (bvadd {multiple} {r}))"));
        }
        let differ = format!("(xor {a_negative} {b_negative})");
        match (op, negate(&a_negative, &r)) {
            (Op::UDiv, _) => q,
            (Op::UMod, _) => r,
            (Op::SDiv, _) => negate(&differ, &q),
            (Op::SRem, rest) => rest,
            (_, rest) => format!("(ite (and {differ} (distinct {r} {zero})) (bvadd {rest} {b}) {rest})"),
        }
    }

    /// Whether two lanes have the same bits, or are both NaN.
    pub(super) fn same_bits(&self, scalar: Scalar, a: &str, b: &str) -> String {
        if scalar.class != Class::Float {
            return format!("(= {a} {b})");
        }
        let infinity = vector(scalar, scalar.nearest(f64::INFINITY));
        let [a_is_nan, b_is_nan] = [a, b].map(|bits| format!("(bvugt {} {infinity})", size(scalar, bits)));
        format!("(or (= {a} {b}) (and {a_is_nan} {b_is_nan}))")
    }

    /// A function of the sizes of its operands, which changes sign with each of them.
    fn odd_unknown(&mut self, op: Op, scalar: Scalar, x: &[String]) -> String {
        let sizes: Vec<String> = x.iter().map(|bits| size(scalar, bits)).collect();
        let (value, sign) = (self.unknown(op, "", &sizes, scalar), vector(scalar, scalar.sign_bit()));
        let value = if x.len() == 1 { value } else { size(scalar, &value) };
        x.iter().fold(value, |value, bits| format!("(bvxor {value} (bvand {bits} {sign}))"))
    }

    /// Fusing makes no difference if the product is exact, or if nothing is added to it.
    fn fused(&mut self, scalar: Scalar, x: &[String]) -> Option<String> {
        let is = |at: usize, value: f64| {
            format!("(= {} {})", size(scalar, &x[at]), vector(scalar, scalar.nearest(value)))
        };
        let is_exact = format!("(or {} {} {} {})", is(0, 0.0), is(0, 1.0), is(1, 0.0), is(1, 1.0));
        let product = self.float(Op::FMul, scalar, scalar, &x[..2])?;
        let product = self.define(&product);
        let sum = self.float(Op::FAdd, scalar, scalar, &[product.clone(), x[2].clone()])?;
        Some(format!(
            "(ite {is_exact} {sum} (ite {} {product} {}))",
            is(2, 0.0),
            self.unknown(Op::Fma, "", x, scalar)
        ))
    }

    /// A float is held as its bits, so that moving it or changing its sign needs no theory of floats.
    pub(super) fn float(&mut self, op: Op, from: Scalar, to: Scalar, x: &[String]) -> Option<String> {
        use Op::*;
        let negated = |bits: &str| format!("(bvxor {bits} {})", vector(from, from.sign_bit()));
        Some(match op {
            Bitcast => x[0].clone(),
            FNeg => negated(&x[0]),
            FAbs => size(from, &x[0]),
            Cos | Cosh => self.unknown(op, "", &[size(from, &x[0])], to),
            Sin | Tan | Asin | Atan | Sinh | Tanh | Asinh | Atanh => self.odd_unknown(op, to, x),
            FSub if self.is_abstract => return self.float(FAdd, from, to, &[x[0].clone(), negated(&x[1])]),
            FAdd | FMul | FDiv if self.is_abstract => {
                let value =
                    if op == FAdd { self.unknown(op, "", x, to) } else { self.odd_unknown(op, to, x) };
                let laws = laws(op, to, &x[0], &x[1]).into_iter().chain(if op == FDiv {
                    Vec::new()
                } else {
                    laws(op, to, &x[1], &x[0])
                });
                laws.filter(|_| self.has_special_floats).fold(value, |otherwise, [premise, result]| {
                    format!("(ite {premise} {result} {otherwise})")
                })
            }
            Fma if self.is_abstract && self.has_special_floats => self.fused(to, x)?,
            Fma | Sqrt | FToU | FToS | UToF | SToF | FConvert | Floor | Ceil | Trunc | RoundEven
                if self.is_abstract =>
            {
                self.unknown(op, &from.bits.to_string(), x, to)
            }
            _ => {
                let term = ieee(op, from, to, x)?;
                self.has_ieee = true;
                if to.class != Class::Float || matches!(op, FMin | NMin | FMax | NMax) {
                    return Some(term);
                }
                let value = self.define(&term);
                let infinity = to.nearest(f64::INFINITY);
                format!(
                    "(ite (fp.isNaN {value}) {} (fp.to_ieee_bv {value}))",
                    vector(to, infinity | infinity >> 1)
                )
            }
        })
    }
}

/// The results of `a op b` that need no arithmetic, each after the premise under which it holds.
pub(super) fn laws(op: Op, scalar: Scalar, a: &str, b: &str) -> Vec<[String; 2]> {
    let [zero, one, infinity] = [0.0, 1.0, f64::INFINITY].map(|value| vector(scalar, scalar.nearest(value)));
    let (sign, a_size, b_size) = (vector(scalar, scalar.sign_bit()), size(scalar, a), size(scalar, b));
    let is_finite = format!("(bvult {a_size} {infinity})");
    let by_one = [format!("(= {b_size} {one})"), format!("(bvxor {a} (bvand {b} {sign}))")];
    match op {
        Op::FAdd => vec![
            [format!("(bvugt {b_size} {infinity})"), b.to_owned()],
            [format!("(= {b_size} {zero})"), format!("(ite (= {a_size} {zero}) (bvand {a} {b}) {a})")],
            [format!("(= {b} (bvxor {a} {sign}))"), format!("(ite {is_finite} {zero} (bvnot {zero}))")],
        ],
        Op::FMul => {
            let product = format!("(ite {is_finite} (bvand (bvxor {a} {b}) {sign}) (bvnot {zero}))");
            vec![by_one, [format!("(= {b_size} {zero})"), product]]
        }
        _ => vec![by_one],
    }
}

/// The bits of a float, less its sign.
fn size(scalar: Scalar, bits: &str) -> String {
    format!("(bvand {bits} {})", vector(scalar, !scalar.sign_bit()))
}

/// The widths of a float's exponent and significand.
fn float_format(scalar: Scalar) -> &'static str {
    match scalar.bits {
        16 => "5 11",
        32 => "8 24",
        _ => "11 53",
    }
}

/// An operation in the theory of floats. A minimum or a maximum gives bits, and any other a float.
pub(super) fn ieee(op: Op, from: Scalar, to: Scalar, bits: &[String]) -> Option<String> {
    use Op::*;
    let read = |bits: &String| match from.class {
        Class::Float => format!("((_ to_fp {}) {bits})", float_format(from)),
        _ => bits.clone(),
    };
    let x: Vec<String> = bits.iter().map(read).collect();
    let (a, b) = (&x[0], &x[x.len().min(2) - 1]);
    let call = |function: &str| format!("({function} {})", x.join(" "));
    let unordered = format!("(fp.isNaN {a}) (fp.isNaN {b})");
    let extreme = |order: &str, sign: &str| {
        let wins = format!("({order} {a} {b}) (and (fp.eq {a} {b}) (fp.is{sign} {a}))");
        format!("(ite (or (fp.isNaN {b}) {wins}) {})", bits.join(" "))
    };
    Some(match op {
        FAdd | FSub | FMul | FDiv => call(&format!("fp.{} RNE", &op.name()[1..])),
        Fma | Sqrt => call(&format!("fp.{} RNE", op.name())),
        Floor => call("fp.roundToIntegral RTN"),
        Ceil => call("fp.roundToIntegral RTP"),
        Trunc => call("fp.roundToIntegral RTZ"),
        RoundEven => call("fp.roundToIntegral RNE"),

        FMin | NMin => extreme("fp.lt", "Negative"),
        FMax | NMax => extreme("fp.gt", "Positive"),
        FEq => call("fp.eq"),
        FLt => call("fp.lt"),
        FLe => call("fp.leq"),
        FNe => format!("(not (or {unordered} (fp.eq {a} {b})))"),
        FUEq => format!("(or {unordered} (fp.eq {a} {b}))"),
        FUNe => format!("(not (fp.eq {a} {b}))"),
        FULt => format!("(or {unordered} (fp.lt {a} {b}))"),
        FULe => format!("(or {unordered} (fp.leq {a} {b}))"),
        IsNan => call("fp.isNaN"),
        IsInf => call("fp.isInfinite"),
        FToU => call(&format!("(_ fp.to_ubv {}) RTZ", to.bits)),
        FToS => call(&format!("(_ fp.to_sbv {}) RTZ", to.bits)),
        UToF => call(&format!("(_ to_fp_unsigned {}) RNE", float_format(to))),
        SToF | FConvert => call(&format!("(_ to_fp {}) RNE", float_format(to))),
        _ => return None,
    })
}
