//! Sources and destinations.

/// How many general registers a thread has.
pub const REGISTERS: u16 = 128;
/// The size of each.
pub const REGISTER_BYTES: u16 = 32;

/// What the elements of an operand are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(
    missing_docs,
    reason = "the names are the manual's: unsigned, byte, word, double word, quad word, float"
)]
pub enum Type {
    UD,
    D,
    UW,
    W,
    UB,
    B,
    DF,
    F,
    UQ,
    Q,
    HF,
    /// An immediate of eight unsigned 4-bit integers, lowest first.
    UV,
    /// An immediate of eight signed 4-bit integers.
    V,
    /// An immediate of four 8-bit floats: see [`vector_float`].
    VF,
}

impl Type {
    /// The bytes of an element, once unpacked.
    pub const fn size(self) -> u16 {
        match self {
            Self::UB | Self::B => 1,
            Self::UW | Self::W | Self::HF | Self::UV | Self::V => 2,
            Self::UD | Self::D | Self::F | Self::VF => 4,
            Self::DF | Self::UQ | Self::Q => 8,
        }
    }

    /// Whether it is a float.
    pub const fn is_float(self) -> bool {
        matches!(self, Self::HF | Self::F | Self::DF | Self::VF)
    }

    /// Whether it is a signed integer.
    pub const fn is_signed(self) -> bool {
        matches!(self, Self::B | Self::W | Self::D | Self::Q | Self::V)
    }
}

/// The byte of a [`Type::VF`] immediate that stands for a float, if one does.
pub fn vector_float(value: f32) -> Option<u8> {
    let (sign, magnitude) = ((value.to_bits() >> 24) as u8 & 0x80, value.abs().to_bits());
    let rest = (magnitude >> 19).wrapping_sub(124 << 4);
    match magnitude {
        0 => Some(sign),
        _ => (magnitude.trailing_zeros() >= 19 && (1..128).contains(&rest)).then_some(sign | rest as u8),
    }
}

/// Where an operand starts. Registers are named by byte, so `g3.1:F` is `General(3 * 32 + 4)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Place {
    /// Nowhere.
    Null,
    /// A byte of the general registers.
    General(u16),
    /// The byte of the general registers that a word of `a0` names, plus an offset from -512 to 511.
    Indirect {
        /// Which word of `a0`.
        word: u8,
        /// Bytes to add.
        offset: i16,
    },
    /// A byte of `a0`.
    Address(u8),
    /// A byte of `acc0` and `acc1`.
    Accumulator(u8),
    /// A byte of `f0` and `f1`, which have four each.
    Flag(u8),
    /// `ce0`, the channels that control flow leaves enabled. Only Broadwell can read it.
    Enabled,
    /// A byte of `sr0`. Its third and fourth double words are the dispatch mask and the vector mask.
    State(u8),
    /// A byte of `cr0`, whose first double word has the float modes.
    Control(u8),
    /// `n0`, which `wait` reads.
    Notification,
    /// The bits of an immediate. A 16-bit one is in the low half.
    Immediate(u32),
    /// The low and high halves of a 64-bit immediate.
    Wide([u32; 2]),
}

/// Which elements the channels of a source read: channel `i` reads `i / width * vertical + i % width * horizontal`.
///
/// In Align16 the width is 4 and the horizontal stride 1, except that a three-source instruction takes
/// [`Region::SCALAR`] to replicate one element.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Region {
    /// Elements from one row to the next.
    pub vertical: u8,
    /// Elements in a row.
    pub width: u8,
    /// Elements from one in a row to the next.
    pub horizontal: u8,
}

impl Region {
    /// Every channel reads the first element.
    pub const SCALAR: Self = Self::new(0, 1, 0);
    /// The channels read consecutive elements, at a width of 8 or more.
    pub const PACKED: Self = Self::new(8, 8, 1);
    /// In Align16, each vertex has its own four elements.
    pub const VEC4: Self = Self::new(4, 4, 1);
    /// In Align16, both vertices read the same four elements.
    pub const UNIFORM_VEC4: Self = Self::new(0, 4, 1);
    /// With [`Place::Indirect`], each channel takes its address from its own word of `a0`.
    pub const GATHER: Self = Self::new(u8::MAX, 1, 0);

    /// The region `<vertical;width,horizontal>`.
    pub const fn new(vertical: u8, width: u8, horizontal: u8) -> Self {
        Self { vertical, width, horizontal }
    }

    /// The element that a channel reads, before any swizzle.
    pub const fn element(self, channel: u8) -> u16 {
        (channel / self.width) as u16 * self.vertical as u16
            + (channel % self.width) as u16 * self.horizontal as u16
    }
}

/// For each of four channels in Align16, the one that it reads: two bits each, x lowest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Swizzle(pub u8);

impl Swizzle {
    /// Each channel reads its own.
    pub const XYZW: Self = Self::new([0, 1, 2, 3]);

    /// The swizzle that reads these channels.
    pub const fn new([x, y, z, w]: [u8; 4]) -> Self {
        Self(x | y << 2 | z << 4 | w << 6)
    }

    /// The channel that this one reads.
    pub const fn get(self, channel: u8) -> u8 {
        self.0 >> (2 * (channel % 4)) & 3
    }
}

/// What an instruction reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Source {
    /// Where it starts.
    pub place: Place,
    /// The type of its elements.
    pub ty: Type,
    /// The element of each channel.
    pub region: Region,
    /// Only Align16 has one other than [`Swizzle::XYZW`].
    pub swizzle: Swizzle,
    /// Negates it, after `abs`. On Broadwell's logic operations it inverts the bits instead.
    pub negate: bool,
    /// Takes its magnitude.
    pub abs: bool,
}

impl Source {
    /// A source that the opcode does not have.
    pub const NONE: Self = Self::new(Place::Null, Type::UD, Region::SCALAR);

    /// A source with no swizzle or modifier.
    pub const fn new(place: Place, ty: Type, region: Region) -> Self {
        Self { place, ty, region, swizzle: Swizzle::XYZW, negate: false, abs: false }
    }

    /// An immediate with these bits.
    pub const fn immediate(ty: Type, bits: u32) -> Self {
        Self::new(
            Place::Immediate(if matches!(ty, Type::UW | Type::W | Type::HF) { bits & 0xffff } else { bits }),
            ty,
            Region::SCALAR,
        )
    }

    /// Whether it is an immediate.
    pub const fn is_immediate(self) -> bool {
        matches!(self.place, Place::Immediate(_) | Place::Wide(_))
    }

    /// The element that a channel reads.
    pub const fn element(self, channel: u8) -> u16 {
        self.region.element(channel & !3 | self.swizzle.get(channel))
    }
}

/// What an instruction writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Destination {
    /// Where it starts.
    pub place: Place,
    /// The type of its elements.
    pub ty: Type,
    /// Elements from one channel to the next: 1, 2 or 4.
    pub stride: u8,
    /// The channels that Align16 writes, x lowest. It is 15 in Align1.
    pub mask: u8,
}

impl Destination {
    /// Consecutive elements.
    pub const fn new(place: Place, ty: Type) -> Self {
        Self { place, ty, stride: 1, mask: 15 }
    }

    /// Drops the result.
    pub const fn null(ty: Type) -> Self {
        Self::new(Place::Null, ty)
    }
}
