//! Where the fields of a 16-byte instruction lie, and the numbers that they hold.

use super::{Condition, Generation, Options, Place, Quantifier, Type};

/// Some consecutive bits.
#[derive(Clone, Copy)]
pub struct Field {
    pub low: u32,
    pub bits: u32,
}

/// The bits from `high` down to `low`, as the manual gives them.
pub const fn field(high: u32, low: u32) -> Field {
    Field { low, bits: high + 1 - low }
}

pub const fn bit(at: u32) -> Field {
    field(at, at)
}

impl Field {
    fn mask(self) -> u32 {
        u32::MAX >> (32 - self.bits)
    }

    pub fn get(self, word: impl Into<u128>) -> u32 {
        (word.into() >> self.low) as u32 & self.mask()
    }

    /// The low bits of `value`, in their place.
    pub fn put(self, value: impl Into<u32>) -> u128 {
        u128::from(value.into() & self.mask()) << self.low
    }

    /// The same field of the operand that starts at this bit.
    pub const fn from(self, base: u32) -> Self {
        Self { low: self.low + base, ..self }
    }
}

pub const OPCODE: Field = field(6, 0);
pub const QUARTER: Field = field(13, 12);
pub const PREDICATE: Field = field(19, 16);
pub const INVERSE: Field = bit(20);
pub const WIDTH: Field = field(23, 21);
/// Also the function of `math`, and the unit of a send.
pub const CONDITION: Field = field(27, 24);
pub const COMPACTED: Field = bit(29);
pub const IMMEDIATE: Field = field(127, 96);
pub const WIDE_LOW: Field = field(95, 64);

pub const DST: u32 = 48;
pub const DST_STRIDE: Field = field(62, 61);
pub const DST_MASK: Field = field(51, 48);

pub const SOURCES: [u32; 2] = [64, 96];
/// The register and the byte in it. In Align16 the low four bits are a mask or half a swizzle.
pub const REGISTER: Field = field(12, 0);
pub const ABS: Field = bit(13);
pub const NEGATE: Field = bit(14);
pub const INDIRECT: Field = bit(15);
pub const HORIZONTAL: Field = field(17, 16);
pub const ROW: Field = field(20, 18);
pub const VERTICAL: Field = field(24, 21);
pub const SWIZZLE: [Field; 2] = [field(3, 0), field(19, 16)];

pub const TERNARY_MASK: Field = field(52, 49);
/// This and the sources' count double words.
pub const TERNARY_DST: Field = field(63, 53);
pub const TERNARY_SOURCES: [u32; 3] = [64, 85, 106];
pub const TERNARY_REPLICATE: Field = bit(0);
pub const TERNARY_SWIZZLE: Field = field(8, 1);
pub const TERNARY_REGISTER: Field = field(19, 9);

/// The fields that moved between the generations. Those of operands are for the destination and then each source.
pub struct Layout {
    pub options: [(Options, Field); 7],
    pub nibble: Field,
    pub flag: Field,
    pub files: [Field; 3],
    pub types: [Field; 3],
    /// The word of `a0` in an indirect operand, and the low bits of its offset.
    pub indirect: [Field; 2],
    /// The sign of that offset.
    pub signs: [Field; 3],
    pub ternary_flag: Field,
    /// Two bits for each source: its magnitude, and its negation.
    pub ternary_modifiers: Field,
    pub ternary_types: [Field; 2],
    pub jumps: [Field; 2],
    /// The bytes that one step of a jump stands for.
    pub jump_unit: i64,
}

const fn options(no_mask: u32, no_clear: u32) -> [(Options, Field); 7] {
    [
        (Options::ALIGN16, bit(8)),
        (Options::NO_MASK, bit(no_mask)),
        (Options::NO_DD_CLEAR, bit(no_clear)),
        (Options::NO_DD_CHECK, bit(no_clear + 1)),
        (Options::SWITCH, bit(15)),
        (Options::ACCUMULATE, bit(28)),
        (Options::SATURATE, bit(31)),
    ]
}

const HASWELL: Layout = Layout {
    options: options(9, 10),
    nibble: bit(47),
    flag: field(90, 89),
    files: [field(33, 32), field(38, 37), field(43, 42)],
    types: [field(36, 34), field(41, 39), field(46, 44)],
    indirect: [field(12, 10), field(8, 0)],
    signs: [bit(57), bit(73), bit(105)],
    ternary_flag: field(34, 33),
    ternary_modifiers: field(41, 36),
    ternary_types: [field(45, 44), field(43, 42)],
    jumps: [field(111, 96), field(127, 112)],
    jump_unit: 8,
};

const BROADWELL: Layout = Layout {
    options: options(34, 9),
    nibble: bit(11),
    flag: field(33, 32),
    files: [field(36, 35), field(42, 41), field(90, 89)],
    types: [field(40, 37), field(46, 43), field(94, 91)],
    indirect: [field(12, 9), field(8, 0)],
    signs: [bit(47), bit(95), bit(121)],
    ternary_flag: field(33, 32),
    ternary_modifiers: field(42, 37),
    ternary_types: [field(48, 46), field(45, 43)],
    jumps: [IMMEDIATE, WIDE_LOW],
    jump_unit: 1,
};

impl Generation {
    pub(super) fn layout(self) -> &'static Layout {
        match self {
            Self::Haswell => &HASWELL,
            Self::Broadwell => &BROADWELL,
        }
    }
}

pub const ARCHITECTURE_FILE: u32 = 0;
pub const GENERAL_FILE: u32 = 1;
pub const IMMEDIATE_FILE: u32 = 3;

/// Each of these lists is in the order of the numbers that stand for its items.
pub const REGISTER_TYPES: [Type; 11] = {
    use Type::*;
    [UD, D, UW, W, UB, B, DF, F, UQ, Q, HF]
};
pub const IMMEDIATE_TYPES: [Type; 12] = {
    use Type::*;
    [UD, D, UW, W, UV, VF, V, F, UQ, Q, DF, HF]
};
pub const TERNARY_TYPES: [Type; 5] = [Type::F, Type::D, Type::UD, Type::DF, Type::HF];
pub const CONDITIONS: [Condition; 7] = {
    use Condition::*;
    [Equal, NotEqual, Greater, GreaterOrEqual, Less, LessOrEqual, Unordered]
};

/// The number that stands for a quantifier, if one does.
pub fn quantifier_number(quantifier: Quantifier, align16: bool) -> Option<u32> {
    let is_all = u32::from(matches!(quantifier, Quantifier::All(_)));
    match quantifier {
        Quantifier::Own => Some(1),
        Quantifier::Channel(channel @ 0..4) if align16 => Some(2 + u32::from(channel)),
        Quantifier::Any(4) | Quantifier::All(4) if align16 => Some(6 + is_all),
        Quantifier::Any(group @ (2 | 4 | 8 | 16 | 32)) | Quantifier::All(group @ (2 | 4 | 8 | 16 | 32))
            if !align16 =>
        {
            Some(2 + 2 * group.ilog2() + is_all)
        }
        _ => None,
    }
}

/// The number of an architecture register, times 32, plus the byte in it.
pub fn architecture_address(place: Place) -> u32 {
    let (number, byte) = match place {
        Place::Address(byte) => (0x10, byte),
        Place::Accumulator(byte) => (0x20, byte),
        Place::Flag(byte) => (0x30 + u32::from(byte / 4), byte % 4),
        Place::Enabled => (0x40, 0),
        Place::State(byte) => (0x70, byte),
        Place::Control(byte) => (0x80, byte),
        Place::Notification => (0x90, 0),
        _ => (0, 0),
    };
    32 * number + u32::from(byte)
}

/// The inverse of [`architecture_address`].
pub fn architecture_place(address: u32) -> Option<Place> {
    let byte = (address % 32) as u8;
    Some(match address / 32 {
        0 => Place::Null,
        0x10 => Place::Address(byte),
        0x20 | 0x21 => Place::Accumulator((address % 64) as u8),
        number @ (0x30 | 0x31) if byte < 4 => Place::Flag(4 * (number as u8 & 1) + byte),
        0x40 if byte == 0 => Place::Enabled,
        0x70 => Place::State(byte),
        0x80 => Place::Control(byte),
        0x90 if byte == 0 => Place::Notification,
        _ => return None,
    })
}
