//! What may run where it would not have.

use super::alias::{self, Place};
use crate::ir::{Builder, Declarations, Flags, Function, Kind, Number, Op, Stmt, Type, Value, spv};
use hashbrown::HashSet;

/// Whether an instruction may run where it would not have.
pub fn is_speculable(value: Value, function: &Function, declarations: &Declarations) -> bool {
    Bound::default().is_speculable(value, function, declarations)
}

/// The uniform blocks that a function always reads. Any other need not be bound.
#[derive(Default)]
pub struct Bound(HashSet<Value>);

impl Bound {
    pub fn of(function: &Function) -> Self {
        let certain = function.body.stmts.iter().take_while(|stmt| super::walk::always_completes(stmt));
        let root = |stmt: &Stmt| match *stmt {
            Stmt::Inst(load) if function[load].kind == Kind::Load => {
                Some(function.pointer_root(function[load].args[0]))
            }
            _ => None,
        };
        Self(certain.filter_map(root).collect())
    }

    /// Whether a pointer is sure to name something that can be read.
    fn is_always_there(&self, pointer: Value, function: &Function, declarations: &Declarations) -> bool {
        use spv::StorageClass::{Input, PushConstant, Uniform};
        let place = Place::of(function, declarations, pointer);
        let Some((storage, root)) = declarations.pointee(function[place.root].ty) else { return false };
        // An index may be out of range, and a buffer may end before an array in it does.
        let has_members = |&ty: &Type| {
            declarations.member_count(ty).is_some()
                && (storage != Uniform || ty.shape().is_some() || declarations.element(ty).is_none())
        };
        let member = |ty: Type, &index: &Value| {
            declarations.member(Some(ty).filter(has_members)?, function.integer(index, declarations)?)
        };
        let is_there = |ty: Type| {
            matches!(storage, Input | PushConstant)
                || storage == Uniform && self.0.contains(&place.root) && ty.shape().is_some()
        };
        place.indices.iter().try_fold(root, member).is_some_and(is_there)
            && alias::is_read_only(function, declarations, pointer)
    }

    pub fn is_speculable(&self, value: Value, function: &Function, declarations: &Declarations) -> bool {
        let inst = &function[value];
        match inst.kind {
            // Overflow is undefined behaviour under these marks.
            _ if inst.flags.intersects(Flags::NSW | Flags::NUW) => false,
            Kind::Pure(op) => {
                op.is_total(inst.args.get(1).and_then(|&divisor| function.number(divisor, declarations)))
            }
            Kind::Access => self.is_always_there(value, function, declarations),
            Kind::Load => self.is_always_there(inst.args[0], function, declarations),
            _ => false,
        }
    }
}

/// Whether [`defuse`] can make an instruction safe to run anywhere.
pub fn is_division(value: Value, function: &Function) -> bool {
    use Op::*;
    function[value].ty == Type::I32
        && matches!(function[value].kind, Kind::Pure(UDiv | UMod | SDiv | SRem | SMod))
}

/// Appends a division that is safe to run anywhere, and gives its result.
///
/// Division by zero is undefined, but shaders that do it rely on the customary result: 0 for a signed quotient,
/// and otherwise all ones.
pub fn defuse(op: Op, [mut a, b]: [Value; 2], builder: &mut Builder) -> Value {
    let [zero, one, ones, least] = [0, 1, u32::MAX, 1 << 31].map(|bits| builder.number(Number::index(bits)));
    let is_zero = builder.pure(Op::IEq, Type::BOOL, &[b, zero]);
    let divisor = builder.pure(Op::Select, Type::I32, &[is_zero, one, b]);
    if !matches!(op, Op::UDiv | Op::UMod) {
        let tests = [[a, least], [b, ones]].map(|operands| builder.pure(Op::IEq, Type::BOOL, &operands));
        let overflows = builder.pure(Op::And, Type::BOOL, &tests);
        a = builder.pure(Op::Select, Type::I32, &[overflows, zero, a]);
    }
    let result = builder.pure(op, Type::I32, &[a, divisor]);
    builder.pure(Op::Select, Type::I32, &[is_zero, if op == Op::SDiv { zero } else { ones }, result])
}
