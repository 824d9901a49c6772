//! The expressions that rules are made of.

use crate::ir::{Class, Op, Scalar, Shape};

/// A pattern, a replacement or a condition.
#[derive(Clone, Debug, PartialEq)]
pub enum Expr {
    /// `?name`: any value, the same wherever the name stands.
    Var(usize),
    /// `?name...`: all the operands of a `construct`.
    Rest,
    /// A constant with this value in every lane, of whichever type its place needs.
    Literal(Literal),
    /// An operation.
    Op(Op, Vec<Expr>),
    /// Something that is known about matched values.
    Query(Query, Vec<Expr>),
    /// `(is TYPE ?x)`: whether the value has this type or, for a scalar type, has lanes of it.
    Is(Shape, Box<Expr>),
    /// `(as TYPE e)`: settles the type of a literal, a conversion or a splat.
    As(Shape, Box<Expr>),
}

impl Expr {
    /// The expressions directly inside.
    pub fn operands(&self) -> &[Expr] {
        match self {
            Self::Op(_, operands) | Self::Query(_, operands) => operands,
            Self::Is(_, operand) | Self::As(_, operand) => std::slice::from_ref(operand),
            _ => &[],
        }
    }

    /// Whether an operation that passes a test stands anywhere in this.
    pub fn mentions(&self, test: impl Fn(Op) -> bool + Copy) -> bool {
        matches!(*self, Self::Op(op, _) if test(op))
            || self.operands().iter().any(|operand| operand.mentions(test))
    }

    /// Whether `wanted` stands anywhere in this.
    pub fn contains(&self, wanted: &Expr) -> bool {
        self == wanted || self.operands().iter().any(|operand| operand.contains(wanted))
    }
}

/// A constant without a type.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Literal {
    /// `true` or `false`.
    Bool(bool),
    /// An integer, which fits a width if it does so with or without a sign. It may stand for a float.
    Int(i128),
    /// A float, rounded to the width at hand.
    Float(f64),
}

impl Literal {
    /// Reads a literal as a rule file spells it.
    pub fn parse(text: &str) -> Option<Self> {
        super::parse::literal(text)
    }

    /// Its bits as a scalar of this type, if it can be one.
    pub fn lane(self, scalar: Scalar) -> Option<u64> {
        match (self, scalar.class) {
            (Self::Bool(truth), Class::Bool) => Some(truth.into()),
            (Self::Int(value), Class::Int) => {
                let fits = (-i128::from(scalar.sign_bit())..=i128::from(scalar.mask())).contains(&value);
                fits.then_some(value as u64 & scalar.mask())
            }
            (Self::Int(value), Class::Float) => Some(scalar.nearest(value as f64)),
            (Self::Float(value), Class::Float) => Some(scalar.nearest(value)),
            _ => None,
        }
    }
}

macro_rules! queries {
    ($($query:ident $name:literal $arity:literal $doc:literal;)*) => {
        /// Something that is known about matched values when a rule is tried.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Query {
            $(#[doc = $doc] $query,)*
        }

        impl Query {
            /// Every query.
            pub const ALL: &[Self] = &[$(Self::$query,)*];

            /// The name in rule files.
            pub fn name(self) -> &'static str {
                match self { $(Self::$query => $name,)* }
            }

            /// The number of operands.
            pub fn arity(self) -> usize {
                match self { $(Self::$query => $arity,)* }
            }

            /// One line on what it gives.
            pub fn description(self) -> &'static str {
                match self { $(Self::$query => $doc,)* }
            }
        }
    };
}

queries! {
    Const "const" 1 "Whether `a` is a known constant.";
    Uniform "uniform" 1 "Whether `a` is known to be the same for every invocation of a draw or dispatch.";
    Scalar "scalar" 1 "Whether `a` is a scalar.";
    Vector "vector" 1 "Whether `a` is a vector.";
    SameType "same-type" 2 "Whether `a` and `b` have one type.";
    Lower "lower" 1 "A constant that no lane of `a` is below: unsigned for integers, and NaN aside for floats.";
    Upper "upper" 1 "A constant that no lane of `a` is above: unsigned for integers, and NaN aside for floats.";
    PossibleBits "possible-bits" 1 "A constant with every bit that may be set in a lane of the integer `a`.";
    Width "width" 1 "The number of bits in a lane of `a`, as a literal.";
    Lanes "lanes" 1 "The number of lanes in a column of `a`, as a literal.";
    Iota "iota" 1 "The constant vector `(0 1 ..)` with a lane for each of the vector `a`'s.";
    Like "like" 2 "`b`, with the type of `a` where `b` does not settle its own.";
    Pick "pick" 2 "The operand of `b...` at the constant index `a`, or a `construct` of those at a vector of indices.";
}
