//! Where each encoding keeps its fields. The encoder and the decoder both read these.

use super::{DppPattern, ExportTarget, Format};

/// Some bits of an instruction's first two words.
#[derive(Clone, Copy)]
pub struct Field {
    low: u8,
    width: u8,
}

pub const fn at(low: u8, width: u8) -> Field {
    Field { low, width }
}

impl Field {
    pub fn put(self, value: impl Into<u64>) -> u64 {
        (value.into() & ((1 << self.width) - 1)) << self.low
    }

    pub fn get(self, bits: u64) -> u32 {
        (bits >> self.low & ((1 << self.width) - 1)) as u32
    }

    pub fn is_set(self, bits: u64) -> bool {
        self.get(bits) != 0
    }

    pub fn get_signed(self, bits: u64) -> i32 {
        (self.get(bits) << (32 - self.width)) as i32 >> (32 - self.width)
    }
}

/// How a register or constant is written in a field.
#[derive(Clone, Copy, PartialEq)]
pub enum Slot {
    /// By its number as a source, in as many bits as the field has. `Off` is the null register.
    Source,
    /// A vector register, by its index.
    Vector,
    /// A scalar register, by its index over this.
    Tuple(u8),
}

/// The registers and the opcode of one encoding.
pub struct Shape {
    /// The fixed bits at the top of the first word, and how many they are.
    pub prefix: (u32, u8),
    pub words: usize,
    pub opcode: Field,
    pub dst: (Field, Slot),
    pub sources: [(Field, Slot); 4],
}

/// In the order in which prefixes must be tried. `Global` stands for `Scratch` too.
pub const FORMATS: [Format; 18] = {
    use Format::*;
    [
        Sop1, Sopc, Sopp, Sopk, Sop2, Vop1, Vopc, Vop2, Vop3, Vop3p, Vintrp, Smem, Ds, Mubuf, Mtbuf, Global,
        Mimg, Exp,
    ]
};

pub fn shape(format: Format) -> Shape {
    let any = |low, width| (at(low, width), Slot::Source);
    let vector = |low| (at(low, 8), Slot::Vector);
    let quad = |low| (at(low, 5), Slot::Tuple(4));
    let none = any(0, 0);
    let three = [any(32, 9), any(41, 9), any(50, 9), none];
    let buffer = [vector(32), quad(48), any(56, 8), vector(40)];
    let (prefix, words, opcode, dst, sources) = match format {
        Format::Sop2 => ((0b10, 2), 1, at(23, 7), any(16, 7), [any(0, 8), any(8, 8), none, none]),
        Format::Sopk => ((0b1011, 4), 1, at(23, 5), any(16, 7), [any(16, 7), none, none, none]),
        Format::Sop1 => ((0x17d, 9), 1, at(8, 8), any(16, 7), [any(0, 8), none, none, none]),
        Format::Sopc => ((0x17e, 9), 1, at(16, 7), none, [any(0, 8), any(8, 8), none, none]),
        Format::Sopp => ((0x17f, 9), 1, at(16, 7), none, [none; 4]),
        Format::Smem => {
            ((0x3d, 6), 2, at(18, 8), any(6, 7), [(at(0, 6), Slot::Tuple(2)), any(57, 7), none, none])
        }
        Format::Vop1 => ((0x3f, 7), 1, at(9, 8), vector(17), [any(0, 9), none, none, none]),
        Format::Vop2 => ((0, 1), 1, at(25, 6), vector(17), [any(0, 9), vector(9), none, none]),
        Format::Vopc => ((0x3e, 7), 1, at(17, 8), none, [any(0, 9), vector(9), none, none]),
        Format::Vop3 => ((0x35, 6), 2, at(16, 10), vector(0), three),
        Format::Vop3p => ((0x33, 6), 2, at(16, 7), vector(0), three),
        Format::Vintrp => ((0x32, 6), 1, at(16, 2), vector(18), [vector(0), none, none, none]),
        Format::Ds => ((0x36, 6), 2, at(18, 8), vector(56), [vector(32), vector(40), vector(48), none]),
        Format::Mubuf => ((0x38, 6), 2, at(18, 7), vector(40), buffer),
        Format::Mtbuf => ((0x3a, 6), 2, at(16, 3), vector(40), buffer),
        Format::Global | Format::Scratch => {
            ((0x37, 6), 2, at(18, 7), vector(56), [vector(32), any(48, 7), vector(40), none])
        }
        Format::Mimg => ((0x3c, 6), 2, at(18, 7), vector(40), [quad(48), quad(53), vector(40), vector(32)]),
        Format::Exp => ((0x3e, 6), 2, at(0, 0), none, [vector(32), vector(40), vector(48), vector(56)]),
    };
    Shape { prefix, words, opcode, dst, sources }
}

/// The fields of a memory access: offset, offen, idxen, glc, slc, dlc and format.
pub fn memory(format: Format) -> [Field; 7] {
    let (none, bit) = (at(0, 0), |low| at(low, 1));
    match format {
        Format::Smem => [at(32, 21), none, none, bit(16), none, bit(14), none],
        Format::Ds => [at(0, 16), none, none, none, none, none, none],
        Format::Mubuf => [at(0, 12), bit(12), bit(13), bit(14), bit(54), bit(15), none],
        Format::Mtbuf => [at(0, 12), bit(12), bit(13), bit(14), bit(54), bit(15), at(19, 7)],
        _ => [at(0, 12), none, none, bit(16), bit(17), bit(12), none],
    }
}

/// Numbers in a source field that stand for a further word.
pub const LITERAL: u32 = 255;
pub const DPP16: u32 = 250;
pub const SDWA: u32 = 249;
pub const DPP8: u32 = 233;
pub const DPP8_FETCH_INACTIVE: u32 = 234;
/// In the scalar base of a scratch access: there is neither a base nor a vector address.
pub const NO_ADDRESS: u32 = 127;

/// What is added to the numbers of the short formats in VOP3.
pub const VOP2_IN_VOP3: u16 = 256;
pub const VOP1_IN_VOP3: u16 = 384;

pub const IMMEDIATE: Field = at(0, 16);
/// 1 for scratch and 2 for global.
pub const SEGMENT: Field = at(14, 2);
pub const ATTRIBUTE: Field = at(10, 6);
pub const CHANNEL: Field = at(8, 2);

pub mod vop3 {
    use super::{Field, at};
    pub const ABS: Field = at(8, 3);
    pub const CARRY: Field = at(8, 7);
    pub const OP_SEL: Field = at(11, 4);
    pub const CLAMP: Field = at(15, 1);
    pub const SCALE: Field = at(59, 2);
    pub const NEG: Field = at(61, 3);
    pub const PACKED_OP_SEL: Field = at(11, 3);
    pub const OP_SEL_HI: Field = at(59, 2);
    pub const THIRD_OP_SEL_HI: Field = at(14, 1);
}

pub mod dpp {
    use super::{Field, at};
    pub const SOURCE: Field = at(32, 8);
    pub const LANES: Field = at(40, 24);
    pub const PATTERN: Field = at(40, 9);
    pub const FETCH_INACTIVE: Field = at(50, 1);
    pub const BOUNDS_CONTROL: Field = at(51, 1);
    pub const NEG: [Field; 2] = [at(52, 1), at(54, 1)];
    pub const ABS: [Field; 2] = [at(53, 1), at(55, 1)];
    pub const BANK_MASK: Field = at(56, 4);
    pub const ROW_MASK: Field = at(60, 4);
}

pub mod sdwa {
    use super::{Field, at};
    pub const SOURCES: [Field; 2] = [at(32, 8), at(9, 8)];
    pub const DST: Field = at(40, 3);
    pub const UNUSED: Field = at(43, 2);
    pub const CLAMP: Field = at(45, 1);
    pub const SCALE: Field = at(46, 2);
    pub const MASK: Field = at(40, 7);
    pub const HAS_MASK: Field = at(47, 1);
    pub const SELECT: [Field; 2] = [at(48, 3), at(56, 3)];
    pub const SIGN_EXTEND: [Field; 2] = [at(51, 1), at(59, 1)];
    pub const NEG: [Field; 2] = [at(52, 1), at(60, 1)];
    pub const ABS: [Field; 2] = [at(53, 1), at(61, 1)];
    pub const IS_SCALAR: [Field; 2] = [at(55, 1), at(63, 1)];
}

pub mod image {
    use super::{Field, at};
    pub const ADDRESS_WORDS: Field = at(1, 2);
    pub const DIM: Field = at(3, 3);
    pub const DLC: Field = at(7, 1);
    pub const DMASK: Field = at(8, 4);
    pub const UNORM: Field = at(12, 1);
    pub const GLC: Field = at(13, 1);
    pub const SLC: Field = at(25, 1);
    pub const A16: Field = at(62, 1);
    pub const D16: Field = at(63, 1);
}

pub mod export {
    use super::{Field, at};
    pub const ENABLE: Field = at(0, 4);
    pub const TARGET: Field = at(4, 6);
    pub const COMPRESSED: Field = at(10, 1);
    pub const DONE: Field = at(11, 1);
    pub const VALID_MASK: Field = at(12, 1);
}

/// The bits that turn on features which the table has no place for, such as GDS or `tfe`.
pub fn unmodelled(format: Format) -> u64 {
    match format {
        Format::Ds => 1 << 17,
        Format::Mubuf => 1 << 16 | 1 << 25 | 1 << 55,
        Format::Mtbuf => 1 << 53 | 1 << 55,
        Format::Global | Format::Scratch => 1 << 13,
        Format::Mimg => 1 | 7 << 15,
        _ => 0,
    }
}

impl DppPattern {
    /// Its number, unless its amount is out of range.
    pub(super) fn number(self) -> Option<u32> {
        let (base, amount, range) = match self {
            Self::QuadPermute(lanes) => return Some(lanes.into()),
            Self::Mirror => return Some(0x140),
            Self::HalfMirror => return Some(0x141),
            Self::ShiftLeft(amount) => (0x100, amount, 1..16),
            Self::ShiftRight(amount) => (0x110, amount, 1..16),
            Self::RotateRight(amount) => (0x120, amount, 1..16),
            Self::Share(lane) => (0x150, lane, 0..16),
            Self::XorMask(mask) => (0x160, mask, 0..16),
        };
        range.contains(&amount).then_some(base + u32::from(amount))
    }

    pub(super) fn from_number(number: u32) -> Option<Self> {
        let amount = number as u8 & 15;
        Some(match number {
            0..=0xff => Self::QuadPermute(number as u8),
            0x101..=0x10f => Self::ShiftLeft(amount),
            0x111..=0x11f => Self::ShiftRight(amount),
            0x121..=0x12f => Self::RotateRight(amount),
            0x140 => Self::Mirror,
            0x141 => Self::HalfMirror,
            0x150..0x160 => Self::Share(amount),
            0x160..0x170 => Self::XorMask(amount),
            _ => return None,
        })
    }
}

impl ExportTarget {
    /// Its number, unless its index is out of range.
    pub(super) fn number(self) -> Option<u8> {
        match self {
            Self::Color(index @ 0..8) => Some(index),
            Self::Depth => Some(8),
            Self::Null => Some(9),
            Self::Position(index @ 0..4) => Some(12 + index),
            Self::Parameter(index @ 0..32) => Some(32 + index),
            _ => None,
        }
    }

    pub(super) fn from_number(number: u8) -> Option<Self> {
        match number {
            0..8 => Some(Self::Color(number)),
            8 => Some(Self::Depth),
            9 => Some(Self::Null),
            12..16 => Some(Self::Position(number - 12)),
            32..64 => Some(Self::Parameter(number - 32)),
            _ => None,
        }
    }
}
