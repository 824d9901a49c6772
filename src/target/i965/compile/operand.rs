//! Sources and destinations on virtual registers.

use crate::regalloc::Tuple;
use crate::target::i965::isa::{Destination, Place, Region, Source, Swizzle, Type, vector_float};

/// A source. Its place counts bytes from the start of `tuple`.
///
/// In vec4 code the swizzle names a unit of the tuple for each lane of the value, over and over. So whichever channels
/// the reader comes to write, each finds its lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Operand {
    pub source: Source,
    pub tuple: Option<Tuple>,
}

/// A destination, which counts likewise.
#[derive(Clone, Copy)]
pub struct Target {
    pub dst: Destination,
    pub tuple: Option<Tuple>,
}

pub const ZERO: Operand = Operand::constant(Type::UD, 0);

/// The swizzle that repeats so many lanes.
pub fn periodic(count: u8, lane: impl Fn(u8) -> u8) -> Swizzle {
    Swizzle::new([0, 1, 2, 3].map(|channel| lane(channel % count)))
}

fn advanced(place: Place, bytes: u16) -> Place {
    if let Place::General(byte) = place { Place::General(byte + bytes) } else { place }
}

impl Operand {
    pub const fn constant(ty: Type, bits: u32) -> Self {
        Self { source: Source::immediate(ty, bits), tuple: None }
    }

    /// The immediate that holds the bits of some lanes, if one does.
    pub fn constants(ty: Type, lanes: &[u32]) -> Option<Self> {
        if lanes.iter().all(|&lane| lane == lanes[0]) {
            return Some(Self::constant(ty, lanes[0]));
        }
        let [x, y, z, w] = [0, 1, 2, 3].map(|at| vector_float(f32::from_bits(lanes[at % lanes.len()])));
        Some(Self::constant(Type::VF, u32::from_le_bytes([x?, y?, z?, w?])))
    }

    pub const fn at(tuple: Tuple, byte: u16, ty: Type, region: Region) -> Self {
        Self { source: Source::new(Place::General(byte), ty, region), tuple: Some(tuple) }
    }

    /// A register that is not a general one.
    pub const fn special(place: Place, ty: Type, region: Region) -> Self {
        Self { source: Source::new(place, ty, region), tuple: None }
    }

    /// The bits of an immediate that is one number.
    pub fn bits(self) -> Option<u32> {
        match self.source.place {
            Place::Immediate(bits) if self.source.ty != Type::VF => Some(bits),
            _ => None,
        }
    }

    pub fn byte(self) -> u16 {
        if let Place::General(byte) = self.source.place { byte } else { 0 }
    }

    pub fn has_modifiers(self) -> bool {
        self.source.negate || self.source.abs
    }

    /// Whether it is an integer of less than 32 bits.
    pub fn is_narrow(self) -> bool {
        self.source.ty.size() < 4 && self.source.ty != Type::HF
    }

    /// Whether all invocations read the same registers.
    pub fn is_shared(self) -> bool {
        self.tuple.is_some() && self.source.region.vertical == 0
    }

    pub fn typed(self, ty: Type) -> Self {
        Self { source: Source { ty, ..self.source }, ..self }
    }

    pub fn with_region(self, region: Region) -> Self {
        Self { source: Source { region, ..self.source }, ..self }
    }

    pub fn with_swizzle(self, swizzle: Swizzle) -> Self {
        Self { source: Source { swizzle, ..self.source }, ..self }
    }

    pub fn plus(self, bytes: u16) -> Self {
        Self { source: Source { place: advanced(self.source.place, bytes), ..self.source }, ..self }
    }

    /// So many lanes, each of which is some lane of this.
    pub fn swizzled(self, count: u8, lane: impl Fn(u8) -> u8) -> Self {
        if let (Place::Immediate(bits), Type::VF) = (self.source.place, self.source.ty) {
            let bytes = [0, 1, 2, 3].map(|at| bits.to_le_bytes()[usize::from(lane(at % count))]);
            return Self::constant(Type::VF, u32::from_le_bytes(bytes));
        } else if self.tuple.is_none() {
            return self;
        }
        self.with_swizzle(periodic(count, |at| self.source.swizzle.get(lane(at))))
    }

    /// A byte or a word of each element, extended as its type says. It must have no modifiers.
    pub fn part(self, ty: Type, byte: u16) -> Self {
        if let Some(bits) = self.bits() {
            let (top, spare) = (bits >> (8 * byte) << (32 - 8 * ty.size()), 32 - 8 * ty.size());
            return Self::constant(
                Type::D,
                if ty.is_signed() { (top as i32 >> spare) as u32 } else { top >> spare },
            );
        }
        let (Region { vertical, width, horizontal }, scale) =
            (self.source.region, self.source.ty.size() / ty.size());
        self.with_region(Region::new(vertical * scale as u8, width, horizontal * scale as u8))
            .typed(ty)
            .plus(byte)
    }

    /// An immediate has no modifier bits, so its value changes instead.
    fn evaluated(self, on_floats: impl Fn(u32, u32) -> u32, on_integers: fn(i32) -> i32) -> Option<Self> {
        let (Place::Immediate(bits), ty) = (self.source.place, self.source.ty) else { return None };
        let bits = match ty {
            Type::VF => on_floats(bits, 0x8080_8080),
            Type::F => on_floats(bits, 1 << 31),
            Type::HF => on_floats(bits, 1 << 15),
            _ => on_integers(bits as i32) as u32,
        };
        Some(Self::constant(ty, bits))
    }

    pub fn negated(self) -> Self {
        let source = Source { negate: !self.source.negate, ..self.source };
        self.evaluated(|bits, signs| bits ^ signs, i32::wrapping_neg).unwrap_or(Self { source, ..self })
    }

    pub fn absolute(self) -> Self {
        let source = Source { negate: false, abs: true, ..self.source };
        self.evaluated(|bits, signs| bits & !signs, i32::wrapping_abs).unwrap_or(Self { source, ..self })
    }

    /// What channels 8 to 15 read, if `half` is 1.
    pub fn half(self, half: u8) -> Self {
        let is_indexed = self.source.region == Region::GATHER;
        self.plus(if is_indexed { 0 } else { self.source.region.element(8 * half) * self.source.ty.size() })
    }
}

impl Target {
    pub const fn at(tuple: Tuple, byte: u16, ty: Type) -> Self {
        Self { dst: Destination::new(Place::General(byte), ty), tuple: Some(tuple) }
    }

    /// A register that is not a general one.
    pub const fn special(place: Place, ty: Type) -> Self {
        Self { dst: Destination::new(place, ty), tuple: None }
    }

    pub const fn null(ty: Type) -> Self {
        Self::special(Place::Null, ty)
    }

    pub fn plus(self, bytes: u16) -> Self {
        Self { dst: Destination { place: advanced(self.dst.place, bytes), ..self.dst }, ..self }
    }

    pub fn with_stride(self, stride: u8) -> Self {
        Self { dst: Destination { stride, ..self.dst }, ..self }
    }

    pub fn half(self, half: u8) -> Self {
        self.plus(u16::from(8 * half * self.dst.stride) * self.dst.ty.size())
    }
}
