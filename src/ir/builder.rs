//! Appends instructions to a list of statements.

use super::{
    Args, ConstId, Constant, Declarations, Flags, Function, GlobalId, Inst, Kind, LocationId, Number, Op,
    Stmt, Type, Value, spv,
};
use cranelift_entity::packed_option::PackedOption;

/// Appends instructions to a list of statements. It trusts its caller on types.
pub struct Builder<'a> {
    /// The function that gets the values.
    pub function: &'a mut Function,
    /// The module's declarations.
    pub declarations: &'a mut Declarations,
    /// The statements so far.
    pub stmts: Vec<Stmt>,
    /// Given to each new instruction.
    pub location: PackedOption<LocationId>,
}

impl<'a> Builder<'a> {
    /// A builder with no statements.
    pub fn new(function: &'a mut Function, declarations: &'a mut Declarations) -> Self {
        Self { function, declarations, stmts: Vec::new(), location: None.into() }
    }

    /// Appends an instruction.
    pub fn push(&mut self, kind: Kind, ty: Type, args: &[Value]) -> Value {
        let value = self.function.add(Inst { location: self.location, ..Inst::new(kind, ty, args) });
        self.stmts.push(Stmt::Inst(value));
        value
    }

    /// Appends a pure operation.
    pub fn pure(&mut self, op: Op, ty: Type, args: &[Value]) -> Value {
        self.push(Kind::Pure(op), ty, args)
    }

    /// `value`, through a copy if that is needed to carry the `NonUniform` mark in `flags`.
    pub fn keeping_nonuniform(&mut self, value: Value, flags: Flags) -> Value {
        if !(flags - self.function[value].flags).contains(Flags::NONUNIFORM) {
            return value;
        }
        let copy = self.pure(Op::Copy, self.function[value].ty, &[value]);
        self.function[copy].flags = Flags::NONUNIFORM;
        copy
    }

    /// The value of a constant.
    pub fn constant(&mut self, id: ConstId) -> Value {
        self.function.free_value(Kind::Const(id), self.declarations.constants[id].ty())
    }

    /// The value of a numeric constant.
    pub fn number(&mut self, number: Number) -> Value {
        let id = self.declarations.constants.intern(Constant::Number(number));
        self.constant(id)
    }

    /// The value of a global.
    pub fn global(&mut self, id: GlobalId) -> Value {
        self.function.free_value(Kind::Global(id), self.declarations.globals[id].ty)
    }

    /// Appends a variable that holds this declared type.
    pub fn variable(&mut self, ty: Type) -> Value {
        let pointer = self.declarations.pointer(spv::StorageClass::Function, ty);
        self.push(Kind::Variable, pointer, &[])
    }

    /// Appends a load.
    pub fn load(&mut self, pointer: Value) -> Value {
        let (_, pointee) = self.declarations.pointee(self.function[pointer].ty).expect("a pointer");
        self.push(Kind::Load, pointee, &[pointer])
    }

    /// Appends a store.
    pub fn store(&mut self, pointer: Value, value: Value) -> Value {
        self.push(Kind::Store, Type::Void, &[pointer, value])
    }

    /// One part of a composite.
    pub fn extract(&mut self, whole: Value, index: u32) -> Value {
        let ty = self.declarations.member(self.function[whole].ty, index.into()).expect("a part");
        if self.function[whole].kind == Kind::Undef {
            return self.function.undef(ty);
        }
        let index = self.number(Number::index(index));
        self.pure(Op::Extract, ty, &[whole, index])
    }

    /// `whole` with `part` at the end of a path of indices.
    pub fn insert(&mut self, whole: Value, part: Value, path: &[u32]) -> Value {
        let Some((&index, rest)) = path.split_first() else { return part };
        let part = match rest {
            [] => part,
            _ => {
                let inner = self.extract(whole, index);
                self.insert(inner, part, rest)
            }
        };
        let ty = self.function[whole].ty;
        let Some(shape) = ty.shape() else {
            let index = self.number(Number::index(index));
            return self.pure(Op::Insert, ty, &[whole, part, index]);
        };
        let mut parts: Args = match self.function[whole].kind {
            Kind::Pure(Op::Construct) => self.function[whole].args.clone(),
            _ => (0..shape.parts().1.into())
                .map(|at| if at == index { part } else { self.extract(whole, at) })
                .collect(),
        };
        parts[index as usize] = part;
        self.pure(Op::Construct, ty, &parts)
    }
}
