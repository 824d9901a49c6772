//! Works out the types, conditions and replacement of a rule, given what its variables stand for.

use super::{Expr, Literal, Query};
use crate::ir::concrete::Concrete;
use crate::ir::{Class, FloatEnv, Number, Op, Scalar, Shape, Signature, Type};
use smallvec::SmallVec;

/// The values that a rule has matched, and a way to make new ones.
pub trait Bindings {
    /// A value.
    type Term: Copy;

    fn variable(&self, index: usize) -> Self::Term;
    /// What `?name...` stands for.
    fn rest(&self) -> &[Self::Term];
    fn ty(&self, term: Self::Term) -> Type;
    fn is_constant(&self, term: Self::Term) -> bool;
    fn is_uniform(&self, term: Self::Term) -> bool;
    fn number(&self, term: Self::Term) -> Option<&Number>;
    /// One lane of [`Query::Lower`], [`Query::Upper`] or [`Query::PossibleBits`].
    fn bound(&self, query: Query, term: Self::Term) -> Option<u64>;
    fn make_number(&mut self, number: Number) -> Self::Term;
    /// `None` if the operands do not fit. `wanted` settles the type where they do not.
    fn make(&mut self, op: Op, operands: &[Self::Term], wanted: Option<Type>) -> Option<Self::Term>;
    /// A stand-in for a query whose answer is left open, as it is when a rule is proved.
    fn unknown(&mut self, _query: &Expr) -> Option<Self::Term> {
        None
    }
}

type Types = SmallVec<[Option<Type>; 4]>;

fn term<B: Bindings>(expr: &Expr, bindings: &B) -> B::Term {
    let Expr::Var(index) = *expr else { unreachable!("the parser demands a variable here") };
    bindings.variable(index)
}

/// The type of an expression, if it has one wherever it stands.
pub fn own_type(expr: &Expr, bindings: &impl Bindings) -> Option<Type> {
    match expr {
        Expr::Var(index) => Some(bindings.ty(bindings.variable(*index))),
        Expr::Literal(_) | Expr::Rest => None,
        Expr::Is(..) => Some(Type::BOOL),
        Expr::As(shape, _) => Some((*shape).into()),
        Expr::Query(query, operands) => match query {
            Query::Const | Query::Uniform | Query::Scalar | Query::Vector | Query::SameType => {
                Some(Type::BOOL)
            }
            Query::Lower | Query::Upper | Query::PossibleBits | Query::Like => {
                own_type(&operands[0], bindings)
            }
            Query::Iota => Some(own_type(&operands[0], bindings)?.shape()?.with(Scalar::I32).into()),
            Query::Width | Query::Lanes | Query::Pick => None,
        },
        Expr::Op(op, _) if matches!(op.signature(), Signature::Convert(..)) => None,
        Expr::Op(op, operands) => {
            let types = operand_types(*op, operands, None, bindings);
            let shapes: SmallVec<[Shape; 4]> =
                types.iter().map(|ty| ty.and_then(Type::shape)).collect::<Option<_>>()?;
            op.signature().result(&shapes, None).map(Type::Num)
        }
    }
}

/// The types of an operation's operands: their own, or else what the others and the result imply.
pub fn operand_types(op: Op, operands: &[Expr], wanted: Option<Type>, bindings: &impl Bindings) -> Types {
    use Signature::*;
    let own: Types = operands.iter().map(|operand| own_type(operand, bindings)).collect();
    let any_of = |from: usize, to: usize| own[from..to].iter().copied().flatten().next();
    let part = |ty: Option<Type>| Some(Type::Num(ty?.shape()?.parts().0));
    let scalar = |ty: Option<Type>| Some(Type::Num(ty?.shape()?.scalar.times(1)));
    let implied = |at: usize| match (op.signature(), at) {
        (Same(Class::Bool, _), _) => any_of(0, own.len()).or(wanted).or(Some(Type::BOOL)),
        (Same(..) | Cross | Inverse | Copy, _) => any_of(0, own.len()).or(wanted),
        (Test(..) | Reduce(..), _) => any_of(0, own.len()),
        (Shift | MatScale | SetLane | Shuffle, 0) | (Shift, 1) => own[0].or(wanted),
        (BitField(count), _) if at < count.into() => any_of(0, count.into()).or(wanted),
        (BitField(_), _) | (Extract | GetLane | Shuffle, 1) | (SetLane | Insert, 2) => Some(Type::I32),
        (Select, 0) | (Shuffle, _) => Some(Type::BOOL),
        (Select, _) => any_of(1, 3).or(wanted),
        (Refract, 0 | 1) => any_of(0, 2).or(wanted),
        (Refract | MatScale | SetLane | Splat, _) => scalar(own[0].or(wanted)),
        (Construct, _) => any_of(0, own.len()).or(part(wanted)),
        _ => None,
    };
    (0..own.len()).map(|at| own[at].or_else(|| implied(at))).collect()
}

/// The value of an expression that depends on constants and queries alone, if it is defined.
pub fn evaluate(expr: &Expr, wanted: Option<Type>, bindings: &impl Bindings) -> Option<Number> {
    let literal = |literal: Literal, default: Type| {
        let shape = wanted.unwrap_or(default).shape()?;
        Some(Number::splat(shape, literal.lane(shape.scalar)?))
    };
    match expr {
        Expr::Var(index) => bindings.number(bindings.variable(*index)).cloned(),
        Expr::Rest | Expr::Query(Query::Pick, _) => None,
        Expr::Literal(value @ Literal::Bool(_)) => literal(*value, Type::BOOL),
        Expr::Literal(value @ Literal::Int(_)) => literal(*value, Type::I32),
        Expr::Literal(value) => literal(*value, Type::F32),
        Expr::As(_, inner) => evaluate(inner, own_type(expr, bindings), bindings),
        Expr::Query(Query::Like, operands) => evaluate(&operands[1], own_type(expr, bindings), bindings),
        Expr::Is(wanted, of) => {
            let fits = |shape: Shape| shape == *wanted || wanted.is_scalar() && shape.scalar == wanted.scalar;
            Some(Number::boolean(bindings.ty(term(of, bindings)).shape().is_some_and(fits)))
        }
        Expr::Query(query, operands) => {
            let of = term(&operands[0], bindings);
            let shape = bindings.ty(of).shape();
            Some(match query {
                Query::Const => Number::boolean(bindings.is_constant(of)),
                Query::Uniform => Number::boolean(bindings.is_uniform(of)),
                Query::Scalar => Number::boolean(shape.is_some_and(Shape::is_scalar)),
                Query::Vector => Number::boolean(shape.is_some_and(Shape::is_vector)),
                Query::SameType => {
                    Number::boolean(bindings.ty(of) == bindings.ty(term(&operands[1], bindings)))
                }
                Query::Width => literal(Literal::Int(shape?.scalar.bits.into()), Type::I32)?,
                Query::Lanes => literal(Literal::Int(shape?.rows.into()), Type::I32)?,
                Query::Iota => {
                    Number::from_fn(shape.filter(|s| s.is_vector())?.with(Scalar::I32), |lane| lane as u64)
                }
                _ => Number::splat(shape?, bindings.bound(*query, of)?),
            })
        }
        Expr::Op(op, operands) => {
            let types = operand_types(*op, operands, wanted, bindings);
            let numbers = operands.iter().zip(types).map(|(operand, ty)| evaluate(operand, ty, bindings));
            let numbers: SmallVec<[Number; 3]> = numbers.collect::<Option<_>>()?;
            let shapes: SmallVec<[Shape; 4]> = numbers.iter().map(|number| number.shape).collect();
            let shape = op.signature().result(&shapes, wanted.and_then(Type::shape))?;
            let is_index = |&index: &u64| index < shapes[0].parts().1.into();
            if matches!(op, Op::Extract | Op::Swizzle) && !numbers[1].lanes.iter().all(is_index) {
                return None;
            }
            Concrete::defined(FloatEnv::default(), *op, shape, &numbers.iter().collect::<SmallVec<[_; 4]>>())
        }
    }
}

/// Whether a condition is true in every lane.
pub fn holds(condition: &Expr, bindings: &impl Bindings) -> bool {
    evaluate(condition, None, bindings)
        .is_some_and(|truth| truth.shape.scalar == Scalar::BOOL && truth.repeated() == Some(1))
}

/// Makes the value of an expression, unless it is ill-typed for these bindings.
pub fn build<B: Bindings>(expr: &Expr, wanted: Option<Type>, bindings: &mut B) -> Option<B::Term> {
    if let Some(term) = bindings.unknown(expr) {
        return Some(term);
    }
    match expr {
        Expr::Var(index) => Some(bindings.variable(*index)),
        Expr::As(_, inner) => build(inner, own_type(expr, bindings), bindings),
        Expr::Query(Query::Like, operands) => build(&operands[1], own_type(expr, bindings), bindings),
        Expr::Query(Query::Pick, operands) => {
            let indices = evaluate(&operands[0], None, bindings)?;
            let pick = |&index: &u64| bindings.rest().get(index as usize).copied();
            match &indices.lanes.iter().map(pick).collect::<Option<SmallVec<[_; 4]>>>()?[..] {
                &[only] => Some(only),
                several => bindings.make(Op::Construct, several, None),
            }
        }
        Expr::Op(op, operands) => {
            let types = operand_types(*op, operands, wanted, bindings);
            let terms = operands.iter().zip(types).map(|(operand, ty)| build(operand, ty, bindings));
            let terms: SmallVec<[B::Term; 4]> = terms.collect::<Option<_>>()?;
            bindings.make(*op, &terms, wanted)
        }
        _ => evaluate(expr, wanted, bindings).map(|number| bindings.make_number(number)),
    }
}
