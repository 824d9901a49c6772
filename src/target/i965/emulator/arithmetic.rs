//! What each opcode computes in one channel.

use crate::target::emulation::float::{Precision, maximum, minimum};
use crate::target::emulation::{ones, signed};
use crate::target::i965::isa::{Condition, Generation, Instruction, Opcode, Source, Type};
use std::cmp::Ordering;

/// The float that a byte of a `VF` immediate stands for.
pub fn unpack_float(byte: u8) -> f32 {
    let magnitude = match byte & 0x7f {
        0 => 0.0,
        rest => libm::scalbnf(1.0 + f32::from(rest & 15) / 16.0, i32::from(rest >> 4) - 3),
    };
    if byte < 0x80 { magnitude } else { -magnitude }
}

/// The number that some bits of an integer type stand for.
pub fn whole(bits: u64, ty: Type) -> i128 {
    let width = 8 * u32::from(ty.size());
    if ty.is_signed() { signed(bits, width).into() } else { (bits & ones(width)).into() }
}

/// The nearest number that an integer type has.
pub fn clamped(value: i128, ty: Type) -> i128 {
    let span = 1i128 << (8 * ty.size());
    if ty.is_signed() { value.clamp(-span / 2, span / 2 - 1) } else { value.clamp(0, span - 1) }
}

/// An integer source. Its modifiers do not wrap, so negating an unsigned one gives a negative number.
pub fn integer_source(bits: u64, source: &Source, inverts: bool) -> i128 {
    let value = if source.abs { whole(bits, source.ty).abs() } else { whole(bits, source.ty) };
    match (source.negate, inverts) {
        (false, _) => value,
        (true, false) => -value,
        (true, true) => !value,
    }
}

pub fn float_source(bits: u64, source: &Source, precision: Precision) -> f64 {
    let value = if source.abs { precision.read(bits).abs() } else { precision.read(bits) };
    if source.negate { -value } else { value }
}

impl Condition {
    /// Whether two values that stand in this order meet it.
    pub(super) fn holds(self, order: Option<Ordering>) -> bool {
        match self {
            Self::Equal => order.is_some_and(Ordering::is_eq),
            Self::NotEqual => order.is_none_or(Ordering::is_ne),
            Self::Greater => order.is_some_and(Ordering::is_gt),
            Self::GreaterOrEqual => order.is_some_and(Ordering::is_ge),
            Self::Less => order.is_some_and(Ordering::is_lt),
            Self::LessOrEqual => order.is_some_and(Ordering::is_le),
            Self::Unordered => order.is_none(),
        }
    }
}

/// The sum of some products, each step rounded.
pub fn dot(precision: Precision, pairs: impl IntoIterator<Item = (f64, f64)>) -> f64 {
    let rounded = |value| precision.read(precision.round(value));
    let products = pairs.into_iter().map(|(a, b)| rounded(a * b));
    products.reduce(|sum, product| rounded(precision.fused(sum, 1.0, product))).unwrap_or(0.0)
}

/// The result of an opcode on floats, before its last rounding. For `mac`, `c` is the accumulator.
pub fn float(instruction: &Instruction, precision: Precision, [a, b, c]: [f64; 3]) -> f64 {
    use Opcode::*;
    match instruction.opcode {
        Sel => match instruction.condition {
            Some(Condition::Less | Condition::LessOrEqual) => minimum(a, b),
            Some(Condition::Greater | Condition::GreaterOrEqual) => maximum(a, b),
            condition => {
                if condition.is_none_or(|it| it.holds(a.partial_cmp(&b))) {
                    a
                } else {
                    b
                }
            }
        },
        Add => precision.fused(a, 1.0, b),
        Mul => a * b,
        Mad => precision.fused(b, c, a),
        Mac => dot(precision, [(c, 1.0), (a, b)]),
        Lrp => dot(precision, [(c, dot(precision, [(1.0, 1.0), (a, -1.0)])), (b, a)]),
        Frc => precision.fused(a, 1.0, -a.floor()),
        Rndu => a.ceil(),
        Rndd => a.floor(),
        Rnde => a.round_ties_even(),
        Rndz => a.trunc(),
        Inv => a.recip(),
        FDiv => a / b,
        Sqrt => a.sqrt(),
        Rsq => a.sqrt().recip(),
        Log => libm::log2(a),
        Exp => libm::exp2(a),
        Sin => libm::sin(a),
        Cos => libm::cos(a),
        Pow if a < 0.0 => f64::NAN,
        Pow => libm::pow(a, b),
        _ => a,
    }
}

/// The result of an opcode on integers, in full, and what the accumulator gets if that differs. For `mac` and
/// `mach`, `c` is the accumulator.
pub fn integer(
    instruction: &Instruction,
    generation: Generation,
    [a, b, c]: [i128; 3],
) -> (i128, Option<i128>) {
    use Opcode::*;
    let [first, second, _] = instruction.sources;
    let bits = 8 * u32::from(first.ty.size().max(second.ty.size()).max(2));
    let count = |count: i128| {
        count as u32 & if first.ty.size().max(instruction.dst.ty.size()) == 8 { 63 } else { 31 }
    };
    let (word, none_found) = (a as u32, i128::from(u32::MAX));
    let result = match instruction.opcode {
        Sel if instruction.condition.is_some_and(|it| !it.holds(Some(a.cmp(&b)))) => b,
        Not => !a,
        And => a & b,
        Or => a | b,
        Xor => a ^ b,
        Shl => a << count(b),
        Shr => (a & i128::from(ones(bits))) >> count(b),
        Asr => a >> count(b),
        Add => a + b,
        Avg => (a + b + 1) >> 1,
        Addc => return (a + b, Some((a + b) >> 32 & 1)),
        Subb => return (a - b, Some((a < b).into())),
        Mul | Mac => {
            let is_cut = generation == Generation::Haswell && second.ty.size() == 4;
            let product = a.wrapping_mul(if is_cut { b & 0xffff } else { b });
            if instruction.opcode == Mac { product.wrapping_add(c) } else { product }
        }
        Mach => {
            let product = c + a * (b & !0xffff);
            return (product >> 32, Some(product));
        }
        Quotient | Remainder if first.ty.is_signed() && (b == 0 || (a, b) == (i32::MIN.into(), -1)) => 0,
        Quotient => a.checked_div(b).unwrap_or(none_found),
        Remainder => a.checked_rem(b).unwrap_or(none_found),
        Bfrev => word.reverse_bits().into(),
        Cbit => word.count_ones().into(),
        Lzd => word.leading_zeros().into(),
        Fbl if word == 0 => none_found,
        Fbl => word.trailing_zeros().into(),
        Fbh if a == 0 || a == -1 => none_found,
        Fbh => if a < 0 { word.leading_ones() } else { word.leading_zeros() }.into(),
        Bfi1 => i128::from(ones(count(a))) << count(b),
        Bfi2 => (b << (word.trailing_zeros() % 32)) & a | c & !a,
        Bfe => match (count(a), c >> count(b)) {
            (width, field) if first.ty.is_signed() => signed(field as u64, width).into(),
            (width, field) => field & i128::from(ones(width)),
        },
        _ => a,
    };
    (result, None)
}
