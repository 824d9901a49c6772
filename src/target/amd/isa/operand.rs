//! Registers and constants.

use super::Kind;

/// How many lanes a wave has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum WaveSize {
    /// 32 lanes.
    Wave32,
    /// 64 lanes.
    #[default]
    Wave64,
}

impl WaveSize {
    /// The number of lanes.
    pub fn lanes(self) -> u32 {
        32 * u32::from(self.mask_registers())
    }

    /// How many scalar registers a lane mask takes.
    pub fn mask_registers(self) -> u8 {
        match self {
            Self::Wave32 => 1,
            Self::Wave64 => 2,
        }
    }
}

/// A register, or the first of a tuple, by its number in a source field: vector registers start at 256.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Reg(pub u16);

impl Reg {
    /// How many general scalar registers there are.
    pub const SGPRS: u16 = 106;
    /// The low half of VCC.
    pub const VCC: Self = Self(106);
    /// M0.
    pub const M0: Self = Self(124);
    /// Reads as zero and ignores writes.
    pub const NULL: Self = Self(125);
    /// The low half of exec.
    pub const EXEC: Self = Self(126);
    /// The scalar condition, which reads as 0 or 1.
    pub const SCC: Self = Self(253);

    /// A scalar register.
    pub const fn s(index: u16) -> Self {
        Self(index)
    }

    /// A vector register.
    pub const fn v(index: u16) -> Self {
        Self(256 + index)
    }

    /// Whether it is a vector register.
    pub fn is_vector(self) -> bool {
        self.0 >= 256
    }

    /// The register `count` further on.
    pub fn plus(self, count: u16) -> Self {
        Self(self.0 + count)
    }
}

/// Consecutive registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Span {
    /// The first.
    pub first: Reg,
    /// How many.
    pub count: u8,
}

impl Span {
    /// Their numbers, all below 512.
    pub fn numbers(self) -> std::ops::Range<usize> {
        usize::from(self.first.0)..usize::from(self.first.0) + usize::from(self.count)
    }

    /// Whether they share a register.
    pub fn overlaps(self, other: Self) -> bool {
        self.numbers().start < other.numbers().end && other.numbers().start < self.numbers().end
    }
}

/// A source.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operand {
    /// Left out.
    Off,
    /// A register, or the first of a tuple.
    Reg(Reg),
    /// A free constant, by its number in a source field.
    Inline(u8),
    /// A constant in a word after the instruction.
    Literal(u32),
}

/// The inline floats, numbered from 240.
const INLINE_F16: [u16; 9] = [0x3800, 0xb800, 0x3c00, 0xbc00, 0x4000, 0xc000, 0x4400, 0xc400, 0x3118];
const INLINE_F32: [f32; 9] = [0.5, -0.5, 1.0, -1.0, 2.0, -2.0, 4.0, -4.0, f32::from_bits(0x3e22_f983)];
const INLINE_F64: [f64; 9] =
    [0.5, -0.5, 1.0, -1.0, 2.0, -2.0, 4.0, -4.0, f64::from_bits(0x3fc4_5f30_6dc9_c882)];

impl Operand {
    /// The constant 0.
    pub const ZERO: Self = Self::Inline(128);

    /// A constant for a 32-bit source: inline if it can be.
    pub fn b32(bits: u32) -> Self {
        Self::inline(bits.into(), Kind::B32).unwrap_or(Self::Literal(bits))
    }

    /// The operand that a source of this kind reads as `bits`. Only a 64-bit source can lack one. Give a lane
    /// mask as `B32` or `B64`.
    pub fn constant(bits: u64, kind: Kind) -> Option<Self> {
        Self::inline(bits, kind).or(match kind {
            Kind::F64 => (bits as u32 == 0).then_some(Self::Literal((bits >> 32) as u32)),
            // Opcodes differ in how they extend a literal with its top bit set.
            Kind::B64 | Kind::Mask => (bits < 1 << 31).then_some(Self::Literal(bits as u32)),
            Kind::B16 | Kind::F16 => Some(Self::Literal(bits as u32 & 0xffff)),
            _ => Some(Self::Literal(bits as u32)),
        })
    }

    /// The free constant that a source of this kind reads as `bits`, if there is one.
    pub fn inline(bits: u64, kind: Kind) -> Option<Self> {
        let (integer, float) = match kind {
            Kind::B16 => (i64::from(bits as i16), None),
            Kind::F16 => (i64::from(bits as i16), INLINE_F16.iter().position(|&f| f == bits as u16)),
            Kind::PackedF16 => {
                (i64::from(bits as i32), INLINE_F16.iter().position(|&f| u64::from(f) == bits))
            }
            Kind::B64 | Kind::F64 | Kind::Mask => {
                (bits as i64, INLINE_F64.iter().position(|f| f.to_bits() == bits))
            }
            _ => (i64::from(bits as i32), INLINE_F32.iter().position(|f| f.to_bits() == bits as u32)),
        };
        match integer {
            0..=64 => Some(Self::Inline(128 + integer as u8)),
            -16..0 => Some(Self::Inline((192 - integer) as u8)),
            _ => float.map(|index| Self::Inline(240 + index as u8)),
        }
    }

    /// What a source of this kind reads, if this is a constant. Bits above the source's width mean nothing.
    pub fn value(self, kind: Kind) -> Option<u64> {
        Some(match self {
            Self::Literal(bits) if kind == Kind::F64 => u64::from(bits) << 32,
            Self::Literal(bits) => bits.into(),
            Self::Inline(code @ 128..=192) => u64::from(code - 128),
            Self::Inline(code @ 193..=208) => (192 - i64::from(code)) as u64,
            Self::Inline(code @ 240..=248) => match (kind, usize::from(code - 240)) {
                (Kind::F16 | Kind::PackedF16, index) => INLINE_F16[index].into(),
                (Kind::B64 | Kind::F64 | Kind::Mask, index) => INLINE_F64[index].to_bits(),
                (_, index) => INLINE_F32[index].to_bits().into(),
            },
            _ => return None,
        })
    }

    /// The register, if it is one.
    pub fn reg(self) -> Option<Reg> {
        match self {
            Self::Reg(reg) => Some(reg),
            _ => None,
        }
    }

    /// Whether it is a vector register.
    pub fn is_vector(self) -> bool {
        self.reg().is_some_and(Reg::is_vector)
    }
}

impl From<Reg> for Operand {
    fn from(reg: Reg) -> Self {
        Self::Reg(reg)
    }
}
