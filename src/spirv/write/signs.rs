//! Chooses a sign for each integer value, so that few bitcasts are needed.
//!
//! Most SPIR-V instructions take integers of either sign. Values that must share a type (through a phi, a
//! select or a vector) form a group, and each group follows most of the places that demand a sign.

use crate::ir::{Block, Class, ExitKind, Function, Inst, Kind, Loop, Module, Op, Scalar, Stmt, Type, Value};
use cranelift_entity::SecondaryMap;
use cranelift_entity::packed_option::PackedOption;

/// The type that SPIR-V demands of an operand.
#[derive(Clone, Copy)]
pub(super) enum Demand {
    Either,
    /// The sign of the result.
    Tied,
    Exactly(Type),
}

/// What an instruction demands of operand number `at`.
pub(super) fn demand(module: &Module, function: &Function, inst: &Inst, at: usize) -> Demand {
    let declarations = &module.declarations;
    let exactly = |ty: Option<Type>| ty.map_or(Demand::Either, Demand::Exactly);
    match (inst.kind, at) {
        (Kind::Store, 1) => exactly(declarations.pointee(function[inst.args[0]].ty).map(|(_, ty)| ty)),
        (Kind::Call(callee), _) => Demand::Exactly(module.functions[callee].params[at].1),
        (Kind::Intrinsic(id), _) => exactly(declarations.intrinsics[id].argument_types().nth(at)),
        (Kind::Pure(Op::Construct), _) if inst.ty.shape().is_none() => {
            exactly(declarations.member(inst.ty, at as u64))
        }
        (Kind::Pure(Op::Insert), 1) => exactly(
            function
                .integer(inst.args[2], declarations)
                .and_then(|index| declarations.member(inst.ty, index)),
        ),
        (Kind::Pure(Op::UDiv | Op::UMod | Op::Construct), _)
        | (Kind::Pure(Op::Select), 1 | 2)
        | (Kind::Pure(Op::Bfi | Op::SetLane), 0 | 1)
        | (Kind::Pure(Op::UBfe | Op::SBfe | Op::BitReverse | Op::Copy | Op::Splat), 0)
        | (Kind::Pure(Op::Extract | Op::Swizzle | Op::GetLane), 0) => Demand::Tied,
        _ => Demand::Either,
    }
}

/// The type of a value, if SPIR-V leaves no choice.
pub(super) fn fixed_type(module: &Module, function: &Function, value: Value) -> Option<Type> {
    let (declarations, inst) = (&module.declarations, &function[value]);
    match inst.kind {
        _ if inst.ty.shape().is_none_or(|shape| shape.scalar.class != Class::Int) => Some(inst.ty),
        Kind::Global(id) => Some(declarations.globals[id].ty),
        Kind::Param => function.params.iter().find(|&&(param, _)| param == value).map(|&(_, ty)| ty),
        Kind::Load => declarations.pointee(function[inst.args[0]].ty).map(|(_, ty)| ty),
        Kind::Call(callee) => Some(module.functions[callee].result),
        Kind::Intrinsic(id) => Some(declarations.intrinsics[id].result),
        Kind::Pure(Op::UDiv | Op::UMod | Op::FToU | Op::UConvert) => Some(inst.ty),
        Kind::Pure(Op::Extract) if function[inst.args[0]].ty.shape().is_none() => {
            declarations.member(function[inst.args[0]].ty, function.integer(inst.args[1], declarations)?)
        }
        _ => None,
    }
}

fn is_signed(ty: Type) -> bool {
    ty != ty.signless()
}

/// `ty` with the sign of `model`, if both are integers.
pub(super) fn signed_like(ty: Type, model: Type) -> Type {
    with_sign(ty, is_signed(model))
}

fn with_sign(ty: Type, signed: bool) -> Type {
    match ty {
        Type::Num(shape) if signed && shape.scalar.class == Class::Int => {
            shape.with(Scalar { class: Class::Signed, ..shape.scalar }).into()
        }
        _ => ty,
    }
}

pub(super) struct Signs<'m> {
    module: &'m Module,
    function: &'m Function,
    parent: SecondaryMap<Value, PackedOption<Value>>,
    /// For each group's root: the votes for signed, less those for unsigned.
    votes: SecondaryMap<Value, i32>,
}

impl<'m> Signs<'m> {
    pub fn choose(module: &'m Module, function: &'m Function) -> Self {
        let mut signs = Self { module, function, parent: SecondaryMap::new(), votes: SecondaryMap::new() };
        signs.visit(&function.body, &[], None);
        signs
    }

    /// The declared type that `value` is given.
    pub fn type_of(&mut self, value: Value) -> Type {
        fixed_type(self.module, self.function, value).unwrap_or_else(|| {
            let root = self.root(value);
            with_sign(self.function[value].ty, self.votes[root] > 0)
        })
    }

    fn root(&mut self, mut value: Value) -> Value {
        while let Some(parent) = self.parent[value].expand() {
            self.parent[value] = self.parent[parent].expand().or(Some(parent)).into();
            value = parent;
        }
        value
    }

    fn is_integer(&self, value: Value) -> bool {
        let inst = &self.function[value];
        let adapts = matches!(inst.kind, Kind::Const(_) | Kind::Undef);
        !adapts && inst.ty.shape().is_some_and(|shape| shape.scalar.class == Class::Int)
    }

    fn vote(&mut self, value: Value, ty: Type) {
        if self.is_integer(value) {
            let root = self.root(value);
            self.votes[root] += if is_signed(ty) { 1 } else { -1 };
        }
    }

    fn tie(&mut self, a: Value, b: Value) {
        if !self.is_integer(a) || !self.is_integer(b) {
            return;
        }
        match [a, b].map(|value| fixed_type(self.module, self.function, value)) {
            [Some(ty), _] => self.vote(b, ty),
            [_, Some(ty)] => self.vote(a, ty),
            [None, None] => {
                let (a, b) = (self.root(a), self.root(b));
                if a != b {
                    self.parent[a] = b.into();
                    self.votes[b] += self.votes[a];
                }
            }
        }
    }

    fn tie_all(&mut self, phis: &[Value], args: &[Value]) {
        phis.iter().zip(args).for_each(|(&phi, &arg)| self.tie(phi, arg));
    }

    fn visit(&mut self, block: &Block, yields: &[Value], within: Option<&Loop>) {
        for stmt in &block.stmts {
            match stmt {
                Stmt::Inst(value) => {
                    let inst = &self.function[*value];
                    for (at, &arg) in inst.args.iter().enumerate() {
                        match self.is_integer(arg).then(|| demand(self.module, self.function, inst, at)) {
                            Some(Demand::Tied) => self.tie(*value, arg),
                            Some(Demand::Exactly(ty)) => self.vote(arg, ty),
                            Some(Demand::Either) | None => {}
                        }
                    }
                }
                Stmt::Branch(branch) => {
                    branch.arms.iter().for_each(|arm| self.visit(arm, &branch.results, within))
                }
                Stmt::Loop(repeat) => {
                    self.tie_all(&repeat.params, &repeat.inits);
                    self.visit(&repeat.body, &[], Some(repeat));
                }
            }
        }
        let args = &block.exit.args;
        match (block.exit.kind, within) {
            (ExitKind::Yield, _) => self.tie_all(yields, args),
            (ExitKind::Break, Some(repeat)) => self.tie_all(&repeat.results, args),
            (ExitKind::Continue, Some(repeat)) => self.tie_all(&repeat.params, args),
            (ExitKind::Return, _) => args.iter().for_each(|&arg| self.vote(arg, self.function.result)),
            _ => {}
        }
    }
}
