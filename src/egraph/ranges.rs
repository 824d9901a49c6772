//! Known bits and bounds, which hold for every lane of a value.

use super::facts::Facts;
use crate::ir::{Class, Number, Op, Scalar, Type};
use crate::rules::Query;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Range {
    /// Unsigned bounds, and the bits that may be set.
    Int {
        low: u64,
        high: u64,
        possible: u64,
    },
    /// A lane is NaN or lies between these. The two zeros count as one.
    Float {
        low: f64,
        high: f64,
    },
    Other,
}

/// Every bit up to the highest that is set.
fn smear(value: u64) -> u64 {
    u64::MAX.checked_shr(value.leading_zeros()).unwrap_or(0)
}

impl Range {
    pub fn unknown(ty: Type) -> Self {
        match ty.shape().map(|shape| shape.scalar) {
            Some(scalar) if scalar.class == Class::Int => Self::int(0, scalar.mask(), scalar.mask()),
            Some(scalar) if scalar.class == Class::Float => {
                Self::Float { low: f64::NEG_INFINITY, high: f64::INFINITY }
            }
            _ => Self::Other,
        }
    }

    fn int(low: u64, high: u64, possible: u64) -> Self {
        Self::Int { low, high: high.min(possible), possible: possible & smear(high) }
    }

    pub fn of(number: &Number) -> Self {
        let scalar = number.shape.scalar;
        let lane = |&lane: &u64| match (scalar.class, scalar.to_float(lane)) {
            (Class::Int, _) => Self::int(lane, lane, lane),
            (Class::Float, value) if !value.is_nan() => Self::Float { low: value, high: value },
            _ => Self::unknown(number.shape.into()),
        };
        number.lanes.iter().map(lane).reduce(Self::hull).unwrap_or(Self::Other)
    }

    /// What holds for a value that lies in either.
    fn hull(self, other: Self) -> Self {
        match (self, other) {
            (Self::Int { low, high, possible }, Self::Int { low: l, high: h, possible: p }) => {
                Self::int(low.min(l), high.max(h), possible | p)
            }
            (Self::Float { low, high }, Self::Float { low: l, high: h }) => {
                Self::Float { low: low.min(l), high: high.max(h) }
            }
            _ => Self::Other,
        }
    }

    /// What holds for a class that joins two. Floats may be relaxed equals, so neither bounds the other.
    pub fn merged(self, other: Self) -> Self {
        match (self, other) {
            (Self::Int { low, high, possible }, Self::Int { low: l, high: h, possible: p }) => {
                Self::int(low.max(l), high.min(h), possible & p)
            }
            _ => self.hull(other),
        }
    }

    /// One lane of the answer to a query on bounds.
    pub fn answer(self, query: Query, scalar: Scalar) -> Option<u64> {
        match (query, self) {
            (Query::Lower, Self::Int { low, .. }) => Some(low),
            (Query::Upper, Self::Int { high, .. }) => Some(high),
            (Query::PossibleBits, Self::Int { possible, .. }) => Some(possible),
            (Query::Lower, Self::Float { low, .. }) => Some(scalar.nearest(low)),
            (Query::Upper, Self::Float { high, .. }) => Some(scalar.nearest(high)),
            _ => None,
        }
    }

    /// The range of an operation's result. `is_square` says that its first two operands are one value.
    pub fn after(op: Op, ty: Type, operands: &[&Facts], is_square: bool) -> Self {
        let hull = |operands: &[&Facts]| operands.iter().map(|facts| facts.range).reduce(Self::hull);
        let range = match (op, Self::unknown(ty)) {
            (_, Self::Other) => None,
            (Op::Copy | Op::Extract | Op::Swizzle | Op::Splat | Op::GetLane | Op::Transpose, _) => {
                hull(&operands[..1])
            }
            (Op::Construct, _) => hull(operands),
            (Op::Select, _) => hull(&operands[1..]),
            (_, Self::Int { possible, .. }) => integer(op, possible, operands),
            (_, Self::Float { .. }) => float(op, operands, is_square),
        };
        range.filter(|&range| range != Self::Other).unwrap_or(Self::unknown(ty))
    }
}

fn integer(op: Op, mask: u64, operands: &[&Facts]) -> Option<Range> {
    let read = |at: usize| match operands.get(at).map(|facts| facts.range) {
        Some(Range::Int { low, high, possible }) => (low, high, possible),
        _ => (0, u64::MAX, u64::MAX),
    };
    let ((low, high, bits), (other_low, other_high, other_bits)) = (read(0), read(1));
    // Bounds hold only if nothing wraps; trailing zeros survive wrapping.
    let arithmetic = |low: Option<u64>, high: Option<u64>, zeros: u32| {
        let possible = mask & u64::MAX.checked_shl(zeros).unwrap_or(0);
        let (low, high) = low.zip(high.filter(|&high| high <= mask)).unwrap_or((0, mask));
        Range::int(low, high, possible)
    };
    let is_legal_count = other_high < mask.count_ones().into();
    let is_nonnegative = high <= mask >> 1;
    Some(match op {
        Op::IAnd => Range::int(0, high.min(other_high), bits & other_bits),
        Op::IOr => Range::int(low.max(other_low), mask, bits | other_bits),
        Op::IXor => Range::int(0, mask, bits | other_bits),
        Op::IAdd => arithmetic(
            low.checked_add(other_low),
            high.checked_add(other_high),
            (bits | other_bits).trailing_zeros(),
        ),
        Op::IMul => arithmetic(
            low.checked_mul(other_low),
            high.checked_mul(other_high),
            bits.trailing_zeros() + other_bits.trailing_zeros(),
        ),
        Op::Shl if is_legal_count && other_low == other_high => Range::int(0, mask, bits << other_low & mask),
        Op::UShr if is_legal_count && other_low == other_high => {
            Range::int(low >> other_low, high >> other_low, bits >> other_low)
        }
        Op::UShr if is_legal_count => Range::int(0, high >> other_low, mask),
        Op::SShr if is_legal_count && is_nonnegative => Range::int(0, high >> other_low, mask),
        // Division by zero is undefined, but hardware gives all ones, and shaders clamp that.
        Op::UDiv if other_low > 0 => Range::int(low / other_high, high / other_low, mask),
        Op::UMod if other_low > 0 => Range::int(0, high.min(other_high - 1), mask),
        Op::UMin => Range::int(low.min(other_low), high.min(other_high), bits | other_bits),
        Op::AtMost => Range::int(0, high.min(other_high), bits),
        Op::UMulHigh if mask < u64::MAX => Range::int(0, (high * other_high) >> mask.count_ones(), mask),
        Op::UMax => Range::int(low.max(other_low), high.max(other_high), bits | other_bits),
        Op::UBfe if read(2).1 < 64 => Range::int(0, mask, mask & ((1 << read(2).1) - 1)),
        Op::UConvert => arithmetic(Some(low), Some(high), bits.trailing_zeros()),
        Op::BitCount => Range::int(0, bits.count_ones().into(), mask),
        _ => return None,
    })
}

/// Every bound is an operand's, or 0, 1 or infinite, so rounding cannot cross it.
fn float(op: Op, operands: &[&Facts], is_square: bool) -> Option<Range> {
    const INFINITY: f64 = f64::INFINITY;
    let read = |at: usize| match operands.get(at).map(|facts| facts.range) {
        Some(Range::Float { low, high }) => (low, high),
        _ => (-INFINITY, INFINITY),
    };
    let ((low, high), (other_low, other_high)) = (read(0), read(1));
    let are_nonnegative = low >= 0.0 && other_low >= 0.0;
    let (low, high) = match op {
        Op::FNeg | Op::NegSource => (-high, -low),
        Op::FAbs | Op::AbsSource => (low.max(-high).max(0.0), high.max(-low)),
        // A NaN on one side lets the other through, so the result lies in the hull at best.
        Op::FMax | Op::NMax => (lower_of_max(operands, low, other_low), high.max(other_high)),
        Op::FMin | Op::NMin => (low.min(other_low), -lower_of_max(operands, -high, -other_high)),
        Op::FClamp | Op::NClamp if operands[1..].iter().all(|facts| is_never_nan(facts)) => {
            (other_low, read(2).1)
        }
        Op::Fract | Op::Step | Op::SmoothStep | Op::ClampResult => (0.0, 1.0),
        Op::FSign => (-1.0, 1.0),
        Op::Sqrt | Op::RSqrt | Op::Exp | Op::Exp2 | Op::Length | Op::Distance | Op::UToF => (0.0, INFINITY),
        Op::Floor | Op::Ceil | Op::Trunc | Op::RoundEven if low >= 0.0 => (0.0, INFINITY),
        Op::FMul if are_nonnegative && high.max(other_high) <= 1.0 => (0.0, 1.0),
        Op::FMul | Op::Dot if is_square || are_nonnegative => (0.0, INFINITY),
        Op::FAdd if are_nonnegative => (low.max(other_low), INFINITY),
        Op::FDiv if are_nonnegative && low > 0.0 && other_low > 0.0 => (0.0, INFINITY),
        Op::Pow if low >= 0.0 && other_low > 0.0 => (0.0, if high <= 1.0 { 1.0 } else { INFINITY }),
        _ => return None,
    };
    (low <= high).then_some(Range::Float { low, high })
}

fn is_never_nan(facts: &Facts) -> bool {
    facts.constant.is_some() && matches!(facts.range, Range::Float { low, .. } if low > f64::NEG_INFINITY)
}

/// The lower bound of a maximum of two operands with these lower bounds.
fn lower_of_max(operands: &[&Facts], first: f64, second: f64) -> f64 {
    let certain = operands.iter().zip([first, second]).filter(|(facts, _)| is_never_nan(facts));
    certain.fold(first.min(second), |low, (_, bound)| low.max(bound))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::ConstId;
    use crate::workbench::tests::{Sample, for_samples};
    use cranelift_entity::EntityRef;

    fn holds(range: Range, number: &Number) -> bool {
        match range {
            Range::Int { low, high, possible } => {
                number.lanes.iter().all(|&lane| (low..=high).contains(&lane) && lane & !possible == 0)
            }
            Range::Float { low, high } => {
                number.floats().all(|lane| lane.is_nan() || (low..=high).contains(&lane))
            }
            Range::Other => true,
        }
    }

    #[test]
    fn ranges_hold_every_result() {
        for_samples(1500, |Sample { op, operands, result, .. }, sampler| {
            let facts = |number: &Number| {
                // A value is a constant, or one of several; any lane of the latter may be NaN.
                let (is_constant, scalar) = (sampler.below(2) == 0, number.shape.scalar);
                let mut other = || Number::splat(number.shape, sampler.lane(scalar, false));
                let mut range = Range::of(number);
                if !is_constant {
                    let is_nan = scalar.class == Class::Float && number.floats().all(f64::is_nan);
                    range = if is_nan { Range::of(&other()) } else { range }.hull(Range::of(&other()));
                }
                let (ty, constant) = (number.shape.into(), is_constant.then(|| ConstId::new(0)));
                Facts {
                    ty,
                    constant,
                    range,
                    lanes: Default::default(),
                    is_uniform: false,
                    ready: 0,
                    heads: 0,
                }
            };
            let facts: Vec<Facts> = operands.iter().map(facts).collect();
            let is_square = operands.get(1) == operands.first();
            let range = Range::after(op, result.shape.into(), &facts.iter().collect::<Vec<_>>(), is_square);
            assert!(
                holds(range, &result),
                "{} of {operands:?} in {facts:?} is {result}, outside {range:?}",
                op.name()
            );
            assert!(holds(range.merged(Range::of(&result)), &result));
        });
    }
}
