//! The typing rules of the pure operations.

use super::{Class, Declarations, Number, Op, Scalar, Shape, Type};
use smallvec::SmallVec;

/// The types that an operation takes and gives. `T` is a scalar or a vector.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signature {
    /// So many operands of one type `T` of this class, giving `T`.
    Same(Class, u8),
    /// So many operands of one type `T`, giving a boolean for each lane.
    Test(Class, u8),
    /// So many operands of one type `T`, giving its scalar.
    Reduce(Class, u8),
    /// From one class to another, with the same lanes.
    Convert(Class, Class),
    /// An integer `T` and a count for each lane, of any width.
    Shift,
    /// So many integers `T`, then a scalar offset and a scalar count.
    BitField(u8),
    /// A boolean, or one for each lane, and two values of one type.
    Select,
    /// To any type of the same size.
    Bitcast,
    /// Two vectors of three floats.
    Cross,
    /// Two floats `T` and a scalar.
    Refract,
    /// A matrix and a vector with a lane for each column.
    MatVec,
    /// A vector with a lane for each row, and a matrix.
    VecMat,
    /// Two matrices that fit.
    MatMul,
    /// A matrix and a scalar.
    MatScale,
    /// Two vectors, giving a matrix.
    Outer,
    /// A matrix.
    Transpose,
    /// A square matrix, giving a scalar.
    Determinant,
    /// A square matrix.
    Inverse,
    /// Any type.
    Copy,
    /// A vector and an integer.
    GetLane,
    /// A vector, a scalar and an integer.
    SetLane,
    /// One operand for each part.
    Construct,
    /// A composite and a constant.
    Extract,
    /// An aggregate, a member and a constant.
    Insert,
    /// A vector and a constant vector.
    Swizzle,
    /// A scalar, giving a vector.
    Splat,
    /// A scalar of 32 bits, a pattern of lanes, and an exec token.
    Shuffle,
}

impl Signature {
    /// The number of operands, if it is fixed.
    pub fn arity(self) -> Option<usize> {
        use Signature::*;
        Some(match self {
            Same(_, count) | Test(_, count) | Reduce(_, count) => count.into(),
            BitField(count) => usize::from(count) + 2,
            Convert(..) | Bitcast | Transpose | Determinant | Inverse | Copy | Splat => 1,
            Shift | Cross | MatVec | VecMat | MatMul | MatScale | Outer | GetLane | Extract | Swizzle => 2,
            Select | Refract | SetLane | Insert | Shuffle => 3,
            Construct => return None,
        })
    }

    /// The result for numeric operands, or `None` if they do not fit.
    ///
    /// Conversions and `splat` cannot tell their result from their operand, and take it from `wanted`.
    pub fn result(self, operands: &[Shape], wanted: Option<Shape>) -> Option<Shape> {
        use Signature::*;
        let (&first, rest) = operands.split_first()?;
        let plain = |shape: Shape, class: Class| !shape.is_matrix() && shape.scalar.class == class;
        let index = |shape: Shape| shape.is_scalar() && shape.scalar.class == Class::Int;
        let alike = |shapes: &[Shape]| shapes.iter().all(|&shape| shape == first);
        let square = first.is_matrix() && first.rows == first.columns;
        let scalar = first.scalar;
        if self.arity().is_some_and(|arity| arity != operands.len()) {
            return None;
        }
        match self {
            Same(class, _) => (plain(first, class) && alike(rest)).then_some(first),
            Test(class, _) => (plain(first, class) && alike(rest)).then_some(first.with(Scalar::BOOL)),
            Reduce(class, _) => (plain(first, class) && alike(rest)).then_some(scalar.times(1)),
            Convert(from, to) => {
                let result = first.with(wanted.map_or(Scalar { class: to, ..scalar }, |shape| shape.scalar));
                let exists = to != Class::Float || result.scalar.bits >= 16;
                (plain(first, from) && plain(result, to) && exists && result != first).then_some(result)
            }
            Shift => (plain(first, Class::Int) && plain(rest[0], Class::Int) && rest[0].rows == first.rows)
                .then_some(first),
            BitField(count) => {
                let (values, field) = operands.split_at(count.into());
                (plain(first, Class::Int) && alike(values) && field.iter().all(|&s| index(s)))
                    .then_some(first)
            }
            Select => {
                let fits = first.is_scalar() || first == rest[0].with(Scalar::BOOL);
                (plain(first, Class::Bool) && fits && rest[0] == rest[1]).then_some(rest[0])
            }
            Bitcast => {
                let size = |shape: Shape| {
                    let sized = !shape.is_matrix() && shape.scalar.class != Class::Bool;
                    sized.then(|| shape.lanes() * usize::from(shape.scalar.bits))
                };
                wanted.filter(|&result| size(result).is_some() && size(result) == size(first))
            }
            Cross => (plain(first, Class::Float) && first.rows == 3 && alike(rest)).then_some(first),
            Refract => (plain(first, Class::Float) && rest[0] == first && rest[1] == scalar.times(1))
                .then_some(first),
            MatVec => (first.is_matrix() && rest[0] == scalar.times(first.columns))
                .then_some(scalar.times(first.rows)),
            VecMat => {
                (rest[0].is_matrix() && first == rest[0].parts().0).then_some(scalar.times(rest[0].columns))
            }
            MatMul => {
                (first.is_matrix() && rest[0].is_matrix() && rest[0].parts().0 == scalar.times(first.columns))
                    .then_some(Shape { columns: rest[0].columns, ..first })
            }
            MatScale => (first.is_matrix() && rest[0] == scalar.times(1)).then_some(first),
            Outer => (scalar.class == Class::Float
                && operands.iter().all(|s| s.is_vector() && s.scalar == scalar))
            .then_some(Shape { columns: rest[0].rows, ..first }),
            Transpose => {
                first.is_matrix().then_some(Shape { scalar, rows: first.columns, columns: first.rows })
            }
            Determinant => square.then_some(scalar.times(1)),
            Inverse => square.then_some(first),
            Copy => Some(first),
            Shuffle => (first.is_scalar()
                && scalar.bits == 32
                && rest == [Scalar::I32.times(1), Scalar::BOOL.times(1)])
            .then_some(first),
            GetLane => (first.is_vector() && index(rest[0])).then_some(scalar.times(1)),
            SetLane => (first.is_vector() && rest[0] == scalar.times(1) && index(rest[1])).then_some(first),
            Construct => {
                let count =
                    u8::try_from(operands.len()).ok().filter(|n| (2..=4).contains(n) && alike(rest))?;
                if first.is_scalar() {
                    Some(scalar.times(count))
                } else {
                    plain(first, Class::Float).then_some(Shape { columns: count, ..first })
                }
            }
            Extract => (!first.is_scalar() && rest[0] == Scalar::I32.times(1)).then_some(first.parts().0),
            Insert => None,
            Swizzle => (first.is_vector() && rest[0].is_vector() && rest[0].scalar == Scalar::I32)
                .then_some(scalar.times(rest[0].rows)),
            Splat => wanted.filter(|shape| shape.is_vector() && first.is_scalar()).map(|s| s.with(scalar)),
        }
    }
}

impl Op {
    /// The type of this operation on operands of any type, or `None` if they do not fit.
    ///
    /// `last` is the last operand if that is a numeric constant; indices must be. `wanted` settles the
    /// result where the operands do not.
    pub fn result_type(
        self,
        operands: &[Type],
        last: Option<&Number>,
        wanted: Option<Type>,
        declarations: &Declarations,
    ) -> Option<Type> {
        let member = |whole: Type, index: u64| declarations.member(whole, index).map(Type::signless);
        let indexed = |whole: Type| member(whole, last.filter(|n| n.shape == Scalar::I32.times(1))?.lanes[0]);
        match (self, operands, wanted) {
            (Self::Copy, &[ty], _) => Some(ty),
            (Self::Select, &[Type::BOOL, a @ Type::Def(_), b], _) => (a == b).then_some(a),
            (Self::Extract, &[whole, _], _) => indexed(whole),
            (Self::Insert, &[whole @ Type::Def(_), part, _], _) => (indexed(whole)? == part).then_some(whole),
            (Self::Construct, _, Some(whole @ Type::Def(_))) => {
                let fits = operands.iter().zip(0..).all(|(&ty, index)| member(whole, index) == Some(ty));
                (fits && declarations.member_count(whole)? == operands.len() as u64).then_some(whole)
            }
            _ => {
                let shapes: SmallVec<[Shape; 4]> =
                    operands.iter().map(|ty| ty.shape()).collect::<Option<_>>()?;
                let result = self.signature().result(&shapes, wanted.and_then(Type::shape))?;
                let valid = match self {
                    Self::Swizzle => last?.lanes.iter().all(|&lane| lane < shapes[0].rows.into()),
                    Self::Dot | Self::Any | Self::All => shapes[0].is_vector(),
                    _ => true,
                };
                valid.then_some(result.into())
            }
        }
    }
}
