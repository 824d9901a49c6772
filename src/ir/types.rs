//! Types. Numeric ones are plain values; the rest are defined in the module.

use super::{Operand, Raw, spv};
use cranelift_entity::entity_impl;
use std::fmt;
use std::str::FromStr;

/// How the bits of a scalar are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Class {
    /// True or false, held as 1 or 0.
    Bool,
    /// An integer value, or one declared unsigned.
    Int,
    /// An integer declared signed. No value has this class.
    Signed,
    /// An IEEE 754 float.
    Float,
}

/// The type of one lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Scalar {
    /// How the bits are read.
    pub class: Class,
    /// 1 for a boolean, otherwise 8, 16, 32 or 64.
    pub bits: u8,
}

impl Scalar {
    /// A boolean.
    pub const BOOL: Self = Self { class: Class::Bool, bits: 1 };
    /// A 32-bit integer.
    pub const I32: Self = Self::int(32);
    /// A 32-bit float.
    pub const F32: Self = Self::float(32);

    /// An integer of this width.
    pub const fn int(bits: u8) -> Self {
        Self { class: Class::Int, bits }
    }

    /// A float of this width.
    pub const fn float(bits: u8) -> Self {
        Self { class: Class::Float, bits }
    }

    /// A word with each of this type's bits set.
    pub const fn mask(self) -> u64 {
        u64::MAX >> (64 - self.bits)
    }

    /// The highest bit.
    pub const fn sign_bit(self) -> u64 {
        1 << (self.bits - 1)
    }

    /// Reads a lane as a two's complement integer.
    pub const fn to_signed(self, lane: u64) -> i64 {
        ((lane << (64 - self.bits)) as i64) >> (64 - self.bits)
    }

    /// Reads a lane as a float.
    pub fn to_float(self, lane: u64) -> f64 {
        match self.bits {
            16 => half::f16::from_bits(lane as u16).to_f64(),
            32 => f64::from(f32::from_bits(lane as u32)),
            _ => f64::from_bits(lane),
        }
    }

    /// The lane that holds the float nearest to `value`, ties to even.
    pub fn nearest(self, value: f64) -> u64 {
        match self.bits {
            16 => {
                // `half` rounds twice on some hosts, so round to its grid here, where it is done once.
                let step = libm::scalbn(1.0, libm::ilogb(value).clamp(-14, 16) - 10);
                u64::from(half::f16::from_f32(((value / step).round_ties_even() * step) as f32).to_bits())
            }
            32 => u64::from((value as f32).to_bits()),
            _ => value.to_bits(),
        }
    }

    /// A scalar or vector of this type.
    pub const fn times(self, rows: u8) -> Shape {
        Shape { scalar: self, rows, columns: 1 }
    }
}

/// A scalar, vector or matrix type. Lanes are numbered down each column in turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Shape {
    /// The type of each lane.
    pub scalar: Scalar,
    /// 1 for a scalar, otherwise 2 to 4.
    pub rows: u8,
    /// 1 unless this is a matrix.
    pub columns: u8,
}

impl Shape {
    /// How many scalars there are.
    pub const fn lanes(self) -> usize {
        (self.rows * self.columns) as usize
    }

    /// Whether there is one lane.
    pub const fn is_scalar(self) -> bool {
        self.rows == 1
    }

    /// Whether there is one column of several lanes.
    pub const fn is_vector(self) -> bool {
        self.rows > 1 && self.columns == 1
    }

    /// Whether there are several columns.
    pub const fn is_matrix(self) -> bool {
        self.columns > 1
    }

    /// The same lanes with another scalar type.
    pub const fn with(self, scalar: Scalar) -> Self {
        Self { scalar, ..self }
    }

    /// A matrix's column or a vector's scalar, and how many there are.
    pub const fn parts(self) -> (Self, u8) {
        if self.is_matrix() {
            (self.scalar.times(self.rows), self.columns)
        } else {
            (self.scalar.times(1), self.rows)
        }
    }

    /// The type of a value that is declared with this shape.
    pub const fn signless(self) -> Self {
        match self.scalar.class {
            Class::Signed => self.with(Scalar::int(self.scalar.bits)),
            _ => self,
        }
    }
}

/// Spelled `bool`, `i32`, `s32` (declared signed), `f32x4`, or `f32x4x3` for three columns of four rows.
impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.scalar.class {
            Class::Bool => f.write_str("bool")?,
            Class::Int => write!(f, "i{}", self.scalar.bits)?,
            Class::Signed => write!(f, "s{}", self.scalar.bits)?,
            Class::Float => write!(f, "f{}", self.scalar.bits)?,
        }
        [self.rows, self.columns]
            .iter()
            .filter(|&&count| count > 1)
            .try_for_each(|count| write!(f, "x{count}"))
    }
}

impl FromStr for Shape {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let mut words = text.split('x');
        let name = words.next().ok_or(())?;
        let scalar = match name.split_at_checked(1).ok_or(())? {
            ("b", "ool") => Scalar::BOOL,
            ("f", bits @ ("16" | "32" | "64")) => Scalar::float(bits.parse().map_err(drop)?),
            (letter @ ("i" | "s"), bits @ ("8" | "16" | "32" | "64")) => Scalar {
                class: if letter == "i" { Class::Int } else { Class::Signed },
                bits: bits.parse().map_err(drop)?,
            },
            _ => return Err(()),
        };
        let mut count =
            || words.next().map_or(Ok(1), |word| word.parse().ok().filter(|n| (2..=4).contains(n)).ok_or(()));
        let shape = Self { scalar, rows: count()?, columns: count()? };
        let whole = words.next().is_none() && (!shape.is_matrix() || scalar.class == Class::Float);
        whole.then_some(shape).ok_or(())
    }
}

/// Names a [`TypeDef`].
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct TypeId(u32);
entity_impl!(TypeId, "type");

/// The type of a value or a declaration.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Type {
    /// No value.
    Void,
    /// A scalar, vector or matrix.
    Num(Shape),
    /// A type that the module defines.
    Def(TypeId),
}

impl Type {
    /// A boolean.
    pub const BOOL: Self = Self::Num(Scalar::BOOL.times(1));
    /// A 32-bit integer.
    pub const I32: Self = Self::Num(Scalar::I32.times(1));
    /// A 32-bit float.
    pub const F32: Self = Self::Num(Scalar::F32.times(1));

    /// The shape, if this type is numeric.
    pub const fn shape(self) -> Option<Shape> {
        match self {
            Self::Num(shape) => Some(shape),
            _ => None,
        }
    }

    /// The type of a value that is declared with this type.
    pub const fn signless(self) -> Self {
        match self {
            Self::Num(shape) => Self::Num(shape.signless()),
            other => other,
        }
    }
}

impl From<Shape> for Type {
    fn from(shape: Shape) -> Self {
        Self::Num(shape)
    }
}

/// A type that is not numeric. Two definitions are different types however alike they look.
#[derive(Clone, Debug, PartialEq)]
pub struct TypeDef {
    /// What the type is made of.
    pub kind: TypeKind,
    /// Its names and decorations, and those of its members.
    pub annotations: Vec<Raw>,
}

/// What a defined type is made of.
#[derive(Clone, Debug, PartialEq)]
pub enum TypeKind {
    /// An array.
    Array {
        /// The type of each element.
        element: Type,
        /// A constant, a specialisation constant, or nothing for a runtime array.
        length: Option<Operand>,
    },
    /// A struct with these members.
    Struct(Vec<Type>),
    /// A pointer.
    Pointer {
        /// Where the memory is.
        storage: spv::StorageClass,
        /// What it holds.
        pointee: Type,
    },
    /// An image, a sampler, or any other type that only intrinsics work on.
    Opaque(Raw),
}
