//! What every pass over one function is given.

use crate::ir::concrete::Concrete;
use crate::ir::{Class, ConstId, Constant, Declarations, Flags, FloatEnv, Number, Op, Shape, Type};
use crate::stats::Applied;
use smallvec::SmallVec;

/// What every pass over one function is given.
pub struct Context<'a> {
    pub declarations: &'a mut Declarations,
    /// The modes of the entry points that reach the function.
    pub env: FloatEnv,
    /// Whether float results must keep their bits.
    pub is_exact: bool,
    pub applied: &'a mut Applied,
}

/// The width of the floats that an operation computes with, if it does.
pub fn float_width(op: Op, result: Type, first_operand: Type) -> Option<u8> {
    let width =
        |ty: Type| ty.shape().filter(|shape| shape.scalar.class == Class::Float).map(|s| s.scalar.bits);
    if op.is_move() { None } else { width(result).or(width(first_operand)) }
}

impl Context<'_> {
    /// The result of an operation on constants, unless it is undefined or must be left to the driver.
    pub fn fold(&mut self, op: Op, ty: Type, flags: Flags, operands: &[ConstId]) -> Option<ConstId> {
        if !self.applied.allows("const-fold") {
            return None;
        }
        let constants = &mut self.declarations.constants;
        let index = |at: usize| constants[operands[at]].number().map(|number| number.lanes[0] as usize);
        let constant = match (op, &constants[operands[0]], ty) {
            (Op::Extract, Constant::Aggregate(_, members), _) => return members.get(index(1)?).copied(),
            (Op::Extract, Constant::Null(_), _) => Constant::zero(ty),
            (Op::Construct, _, Type::Def(_)) => Constant::Aggregate(ty, operands.to_vec()),
            (_, _, Type::Num(shape)) => {
                let numbers: Option<SmallVec<[&Number; 4]>> =
                    operands.iter().map(|&id| constants[id].number()).collect();
                Constant::Number(fold_numbers(self.env, op, shape, flags, &numbers?)?)
            }
            _ => return None,
        };
        Some(constants.intern(constant))
    }
}

/// [`Context::fold`] for numbers.
pub fn fold_numbers(
    env: FloatEnv,
    op: Op,
    shape: Shape,
    flags: Flags,
    operands: &[&Number],
) -> Option<Number> {
    let modes = [shape, operands[0].shape]
        .map(|shape| float_width(op, shape.into(), shape.into()).map(|bits| env.mode(bits)));
    let is_inexact = modes.iter().any(Option::is_some) && !op.is_correctly_rounded();
    // A shader that relies on a value's last bits must get them from the driver, like its other inputs.
    if modes.iter().flatten().any(|mode| mode.disputed) || is_inexact && flags.contains(Flags::GUARDED) {
        return None;
    }
    Concrete::defined(env, op, shape, operands)
}
