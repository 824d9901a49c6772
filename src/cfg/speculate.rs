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

/// Appends what gives a division harmless operands wherever its own are undefined.
pub fn defuse(division: Value, builder: &mut Builder) {
    let [a, b] = builder.function[division].args[..] else { unreachable!("a division has two operands") };
    let [zero, one, minus_one, least] =
        [0, 1, u32::MAX, 1 << 31].map(|bits| builder.number(Number::index(bits)));
    let is_zero = builder.pure(Op::IEq, Type::BOOL, &[b, zero]);
    builder.function[division].args[1] = builder.pure(Op::Select, Type::I32, &[is_zero, one, b]);
    if !matches!(builder.function[division].kind, Kind::Pure(Op::UDiv | Op::UMod)) {
        let tests = [[a, least], [b, minus_one]].map(|operands| builder.pure(Op::IEq, Type::BOOL, &operands));
        let overflows = builder.pure(Op::And, Type::BOOL, &tests);
        builder.function[division].args[0] = builder.pure(Op::Select, Type::I32, &[overflows, zero, a]);
    }
}
