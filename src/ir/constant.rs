//! Constant values.

use super::{Class, Scalar, Shape, Type};
use cranelift_entity::entity_impl;
use smallvec::{SmallVec, smallvec};
use std::fmt;

/// A scalar, vector or matrix whose lanes are of any kind.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Tensor<L> {
    /// The signless type.
    pub shape: Shape,
    /// Down each column in turn.
    pub lanes: SmallVec<[L; 4]>,
}

impl<L: Copy> Tensor<L> {
    /// The same lane throughout.
    pub fn splat(shape: Shape, lane: L) -> Self {
        Self { shape, lanes: smallvec![lane; shape.lanes()] }
    }

    /// Each lane made from its number.
    pub fn from_fn(shape: Shape, lane: impl FnMut(usize) -> L) -> Self {
        Self { shape, lanes: (0..shape.lanes()).map(lane).collect() }
    }

    /// A matrix's column or a vector's scalar.
    pub fn part(&self, index: usize) -> Option<Self> {
        let (shape, _) = self.shape.parts();
        let lanes = self.lanes.chunks(shape.lanes()).nth(index)?;
        Some(Self { shape, lanes: SmallVec::from_slice(lanes) })
    }
}

/// A numeric value: the bits of each lane, zero-extended.
pub type Number = Tensor<u64>;

impl Number {
    /// A 32-bit integer.
    pub fn index(index: u32) -> Self {
        Self::splat(Scalar::I32.times(1), index.into())
    }

    /// A boolean.
    pub fn boolean(truth: bool) -> Self {
        Self::splat(Scalar::BOOL.times(1), truth.into())
    }

    /// The lane that every lane equals.
    pub fn repeated(&self) -> Option<u64> {
        self.lanes.iter().all(|&lane| lane == self.lanes[0]).then(|| self.lanes[0])
    }

    /// The lanes read as floats.
    pub fn floats(&self) -> impl Iterator<Item = f64> {
        self.lanes.iter().map(|&lane| self.shape.scalar.to_float(lane))
    }

    /// Whether the bits are equal, any NaN being one value.
    pub fn same_as(&self, other: &Self) -> bool {
        let scalar = self.shape.scalar;
        let is_nan = |lane: u64| scalar.class == Class::Float && scalar.to_float(lane).is_nan();
        self.shape == other.shape
            && self.lanes.iter().zip(&other.lanes).all(|(&a, &b)| a == b || (is_nan(a) && is_nan(b)))
    }
}

/// For messages: one value if every lane holds it, and otherwise each in turn.
impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scalar = self.shape.scalar;
        let lane = |&lane: &u64| match (scalar.class, scalar.to_signed(lane)) {
            (Class::Bool, _) => (lane != 0).to_string(),
            (Class::Float, _) if scalar.bits == 64 => format!("{:?}", scalar.to_float(lane)),
            (Class::Float, _) => format!("{:?}", scalar.to_float(lane) as f32),
            (_, small @ -99_999..=99_999) => small.to_string(),
            _ => format!("{lane:#x}"),
        };
        match self.repeated() {
            Some(only) => f.write_str(&lane(&only)),
            None => write!(f, "[{}]", self.lanes.iter().map(lane).collect::<Vec<_>>().join(" ")),
        }
    }
}

/// Names a [`Constant`].
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ConstId(u32);
entity_impl!(ConstId, "const");

/// A value known at compile time. Specialisation constants are globals instead.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Constant {
    /// A scalar, vector or matrix.
    Number(Number),
    /// A struct or array, with its members.
    Aggregate(Type, Vec<ConstId>),
    /// All zeros, of a type that is not numeric.
    Null(Type),
}

impl Constant {
    /// All zeros.
    pub fn zero(ty: Type) -> Self {
        ty.shape().map_or(Self::Null(ty), |shape| Self::Number(Number::splat(shape.signless(), 0)))
    }

    /// The signless type.
    pub fn ty(&self) -> Type {
        match self {
            Self::Number(number) => number.shape.into(),
            Self::Aggregate(ty, _) | Self::Null(ty) => *ty,
        }
    }

    /// The lanes, if this constant is numeric.
    pub fn number(&self) -> Option<&Number> {
        match self {
            Self::Number(number) => Some(number),
            _ => None,
        }
    }
}
