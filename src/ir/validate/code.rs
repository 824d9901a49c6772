//! Checks the scopes, types and exits of a function.

use super::declarations::{Facts, is_index};
use super::{Check, require};
use crate::ir::{
    Block, Branch, Exit, ExitKind, FuncId, Function, Inst, Kind, Loop, MAX_NESTING, Op, Stmt, Type, TypeKind,
    Value, spv,
};
use cranelift_entity::EntityRef;
use smallvec::SmallVec;

#[derive(Clone, Copy, PartialEq)]
enum Scope {
    NotYet,
    Open,
    Closed,
}

/// The phis that a block's exits may feed.
#[derive(Clone, Copy, Default)]
struct Around<'m> {
    branch: Option<&'m Branch>,
    repeat: Option<&'m Loop>,
    depth: usize,
}

/// Checks functions, reusing its tables.
pub(super) struct CodeChecker<'m> {
    facts: &'m Facts<'m>,
    scopes: Vec<Scope>,
    /// The values in scope, oldest first.
    open: Vec<Value>,
    /// The instruction or phi that failed its check.
    pub culprit: Option<Value>,
    has_variable_pointers: bool,
    has_bindless_handles: bool,
}

impl<'m> CodeChecker<'m> {
    pub fn new(facts: &'m Facts<'m>) -> Self {
        use spv::Capability::{
            Addresses, BindlessTextureNV, VariablePointers, VariablePointersStorageBuffer,
        };
        let has = |capability| facts.module.capabilities.contains(&capability);
        Self {
            facts,
            scopes: Vec::new(),
            open: Vec::new(),
            culprit: None,
            has_variable_pointers: [VariablePointers, VariablePointersStorageBuffer, Addresses]
                .into_iter()
                .any(has),
            has_bindless_handles: has(BindlessTextureNV),
        }
    }

    /// Checks `function`, and adds those that it calls to `callees`.
    pub fn check(&mut self, function: &'m Function, callees: &mut Vec<FuncId>) -> Check {
        let facts = self.facts;
        self.open.clear();
        self.scopes.clear();
        self.scopes.resize(function.values.len(), Scope::NotYet);
        facts.check_type(function.result)?;
        facts.check_raws(function.annotations.iter().chain(function.decorations.values().flatten()))?;
        let is_described = function.debug.is_none_or(|id| facts.declarations.globals.is_valid(id));
        require(is_described, "its debug information is not defined")?;
        for &(param, ty) in &function.params {
            facts.check_type(ty)?;
            let inst = self.define(function, param)?;
            let fits = inst.kind == Kind::Param && facts.is_sized(ty) && facts.same_type(inst.ty, ty);
            require(fits, "a parameter does not match its declaration")?;
        }
        self.block(function, &function.body, Around::default())?;
        callees.extend(function.callees());
        Ok(())
    }

    fn inst(&self, function: &'m Function, value: Value) -> Check<&'m Inst> {
        let inst = function.values.get(value).ok_or_else(|| format!("{value} does not exist"))?;
        self.facts.check_type(inst.ty)?;
        require(inst.ty == inst.ty.signless(), "a value's type has a sign")?;
        Ok(inst)
    }

    fn define(&mut self, function: &'m Function, value: Value) -> Check<&'m Inst> {
        let inst = self.inst(function, value)?;
        if std::mem::replace(&mut self.scopes[value.index()], Scope::Open) != Scope::NotYet {
            return Err(format!("{value} is defined twice"));
        }
        self.open.push(value);
        Ok(inst)
    }

    fn close(&mut self, still_open: usize) {
        self.open.drain(still_open..).for_each(|value| self.scopes[value.index()] = Scope::Closed);
    }

    /// The type of a value that is used here.
    fn operand(&mut self, function: &'m Function, value: Value) -> Check<Type> {
        if self.scopes.get(value.index()) == Some(&Scope::Open) {
            let is_usable = function[value].ty != Type::Void || function[value].kind.is_free();
            return require(is_usable, "an operand has no value").map(|()| function[value].ty);
        }
        let (inst, declarations) = (self.inst(function, value)?, self.facts.declarations);
        let declared = match inst.kind {
            Kind::Const(id) => declarations.constants.get(id).map(|constant| constant.ty()),
            Kind::Global(id) => declarations.globals.get(id).map(|global| global.ty),
            Kind::Undef => self.facts.is_sized(inst.ty).then_some(inst.ty),
            _ => return Err(format!("{value} is used where it is not in scope")),
        };
        if !declared.is_some_and(|ty| self.facts.same_type(ty, inst.ty)) {
            return Err(format!("{value} does not match its declaration"));
        }
        self.scopes[value.index()] = Scope::Open;
        Ok(inst.ty)
    }

    fn block(&mut self, function: &'m Function, block: &'m Block, around: Around<'m>) -> Check {
        if around.depth > MAX_NESTING {
            return Err(format!("branches and loops nest more than {MAX_NESTING} deep"));
        }
        let outside = self.open.len();
        let inner = Around { depth: around.depth + 1, ..around };
        for stmt in &block.stmts {
            match stmt {
                Stmt::Inst(value) => {
                    self.statement(function, *value)?;
                    continue;
                }
                Stmt::Branch(branch) => {
                    self.selector(function, branch)?;
                    for arm in &branch.arms {
                        self.block(function, arm, Around { branch: Some(branch), ..inner })?;
                    }
                }
                Stmt::Loop(repeat) => {
                    let before = self.open.len();
                    self.feed(function, &repeat.inits, &repeat.params, "a loop's entry")?;
                    self.phis(function, &repeat.params)?;
                    self.block(
                        function,
                        &repeat.body,
                        Around { branch: None, repeat: Some(repeat), ..inner },
                    )?;
                    self.close(before);
                }
            }
            self.phis(function, stmt.results())?;
        }
        self.exit(function, &block.exit, around)?;
        self.close(outside);
        Ok(())
    }

    fn phis(&mut self, function: &'m Function, phis: &[Value]) -> Check {
        phis.iter().try_for_each(|&phi| {
            let inst = self.define(function, phi)?;
            require(inst.kind == Kind::Phi, "it is not a phi")
                .and_then(|()| self.choosable(inst.ty))
                .map_err(|fault| self.blame(inst, phi, &fault))
        })
    }

    /// Whether a phi or a select may have this type.
    fn choosable(&self, ty: Type) -> Check {
        self.storable(ty)?;
        let pointee = self.facts.declarations.pointee(ty);
        let is_logical = pointee.is_some_and(|(at, _)| at != spv::StorageClass::PhysicalStorageBuffer);
        require(!is_logical || self.has_variable_pointers, "choosing a pointer needs variable pointers")
    }

    fn storable(&self, ty: Type) -> Check {
        require(self.facts.is_sized(ty), "no value has this type")?;
        let is_handle = !self.has_bindless_handles && self.facts.declarations.is_handle(ty);
        require(!is_handle, "an image, sampler or acceleration structure cannot be chosen or stored")
    }

    fn selector(&mut self, function: &'m Function, branch: &Branch) -> Check {
        let ty = self.operand(function, branch.selector)?;
        require(branch.arms.len() == branch.cases.len() + 1, "a branch's arms do not match its cases")?;
        if ty == Type::BOOL {
            return require(matches!(&branch.cases[..], [only] if only[..] == [1]), "an if has odd cases");
        }
        let shape = ty.shape().filter(|_| is_index(ty)).ok_or("a selector is not a boolean or an integer")?;
        require(branch.cases.iter().all(|values| !values.is_empty()), "a switch has an arm without a case")?;
        let mut values: SmallVec<[u64; 16]> = branch.cases.iter().flatten().copied().collect();
        values.sort_unstable();
        require(values.last().is_none_or(|&last| last <= shape.scalar.mask()), "a case is out of range")?;
        require(values.is_sorted_by(|a, b| a < b), "a switch has the same case twice")
    }

    /// Checks that `args` are in scope and of the `wanted` types.
    fn pass(
        &mut self,
        function: &'m Function,
        args: &[Value],
        mut wanted: impl Iterator<Item = Check<Type>>,
    ) -> Check {
        for &arg in args {
            let (given, wanted) = (self.operand(function, arg)?, wanted.next().ok_or("too many operands")??);
            self.facts.check_type(wanted)?;
            if !self.facts.same_type(given, wanted) {
                return Err(format!("{arg} is {}, not {}", name(given), name(wanted)));
            }
        }
        require(wanted.next().is_none(), "too few operands")
    }

    fn feed(&mut self, function: &'m Function, args: &[Value], phis: &[Value], what: &str) -> Check {
        let types = phis.iter().map(|&phi| Ok(function.values.get(phi).ok_or("a phi does not exist")?.ty));
        self.pass(function, args, types).map_err(|fault| format!("{what}: {fault}"))
    }

    fn exit(&mut self, function: &'m Function, exit: &Exit, around: Around<'m>) -> Check {
        use spv::Op::{EmitMeshTasksEXT, IgnoreIntersectionKHR, Kill, TerminateInvocation, TerminateRayKHR};
        let args = &exit.args[..];
        let repeat = || around.repeat.ok_or("a break or continue is outside any loop");
        match exit.kind {
            ExitKind::Yield => {
                let branch = around.branch.ok_or("the body of a function or loop ends in a yield")?;
                self.feed(function, args, &branch.results, "yield")
            }
            ExitKind::Break => self.feed(function, args, &repeat()?.results, "break"),
            ExitKind::Continue => self.feed(function, args, &repeat()?.params, "continue"),
            ExitKind::Return => {
                let result = (function.result != Type::Void).then_some(Ok(function.result));
                self.pass(function, args, result.into_iter()).map_err(|fault| format!("return: {fault}"))
            }
            ExitKind::Unreachable
            | ExitKind::Terminate(Kill | TerminateInvocation | IgnoreIntersectionKHR | TerminateRayKHR) => {
                self.feed(function, args, &[], "the end of the invocation")
            }
            ExitKind::Terminate(opcode) => {
                require(opcode != EmitMeshTasksEXT || matches!(args.len(), 3 | 4), "a launch lacks a size")?;
                args.iter().try_for_each(|&arg| self.operand(function, arg).map(drop))
            }
            ExitKind::Leave(_) => Err("a jump out of a region was not removed".into()),
        }
    }

    #[inline(never)] // Keeps the frames of `block` small.
    fn statement(&mut self, function: &'m Function, value: Value) -> Check {
        let inst = self.inst(function, value)?;
        self.typing(function, inst).map_err(|fault| self.blame(inst, value, &fault))?;
        self.define(function, value).map(drop)
    }

    fn blame(&mut self, inst: &Inst, value: Value, fault: &str) -> String {
        self.culprit = Some(value);
        format!("{value} ({}): {fault}", self.mnemonic(inst))
    }

    fn mnemonic(&self, inst: &Inst) -> String {
        match inst.kind {
            Kind::Pure(op) => op.name().to_owned(),
            Kind::Call(_) => "call".to_owned(),
            Kind::Intrinsic(id) => match self.facts.declarations.intrinsics.get(id) {
                Some(intrinsic) => format!("Op{:?}", intrinsic.raw.opcode),
                None => "intrinsic".to_owned(),
            },
            other => format!("{other:?}").to_lowercase(),
        }
    }

    fn typing(&mut self, function: &'m Function, inst: &Inst) -> Check {
        let (facts, declarations) = (self.facts, self.facts.declarations);
        let is_placed = inst.location.expand().is_none_or(|id| declarations.locations.get(id).is_some());
        require(is_placed, "its location is not defined")?;
        let result = match inst.kind {
            Kind::Pure(op) if op.is_phi() => return require(false, "it is for rules alone"),
            Kind::Pure(op) => self.pure(function, op, inst)?,
            Kind::Variable => {
                let holds =
                    declarations.pointee(inst.ty).filter(|&(at, _)| at == spv::StorageClass::Function);
                let fits = inst.args.is_empty() && holds.is_some_and(|(_, ty)| facts.is_sized(ty));
                return require(fits, "its type is not a pointer to function memory");
            }
            Kind::Access => return self.access(function, inst),
            Kind::Load => {
                let (_, pointee) = self.address(function, inst)?;
                require(inst.args.len() == 1, "too many operands")?;
                require(facts.is_sized(pointee), "no value has this type")?;
                pointee
            }
            Kind::Store => {
                let (_, pointee) = self.address(function, inst)?;
                self.storable(pointee)?;
                self.pass(function, &inst.args[1..], std::iter::once(Ok(pointee)))?;
                Type::Void
            }
            Kind::Call(id) => {
                let callee = facts.module.functions.get(id).ok_or("the function is not defined")?;
                self.pass(function, &inst.args, callee.params.iter().map(|&(_, ty)| Ok(ty)))?;
                facts.check_type(callee.result)?;
                callee.result
            }
            Kind::Intrinsic(id) => {
                let intrinsic = declarations.intrinsics.get(id).ok_or("it is not defined")?;
                self.pass(function, &inst.args, intrinsic.argument_types().map(Ok))?;
                intrinsic.result
            }
            Kind::Const(_) | Kind::Global(_) | Kind::Undef | Kind::Param | Kind::Phi => {
                return Err("it cannot stand in a block".into());
            }
        };
        if !facts.same_type(result, inst.ty) {
            return Err(format!("it gives {}, not {}", name(result), name(inst.ty)));
        }
        Ok(())
    }

    fn pure(&mut self, function: &'m Function, op: Op, inst: &Inst) -> Check<Type> {
        let facts = self.facts;
        let mut types = SmallVec::<[Type; 4]>::new();
        for &arg in &inst.args {
            let ty = self.operand(function, arg)?;
            types.push(if facts.same_type(ty, inst.ty) { inst.ty } else { ty });
        }
        require(facts.is_sized(inst.ty), "no value has this type")?;
        require(!types.is_empty(), "it has no operands")?;
        if op == Op::Select {
            self.choosable(inst.ty)?;
        }
        let last = inst.args.last().and_then(|&last| function.number(last, facts.declarations));
        op.result_type(&types, last, Some(inst.ty), facts.declarations).ok_or_else(|| {
            let operands: Vec<String> = types.iter().take(8).map(|&ty| name(ty)).collect();
            format!("it cannot make {} from ({})", name(inst.ty), operands.join(", "))
        })
    }

    /// Where the first operand points.
    fn address(&mut self, function: &'m Function, inst: &Inst) -> Check<(spv::StorageClass, Type)> {
        let pointer = self.operand(function, *inst.args.first().ok_or("too few operands")?)?;
        self.facts.declarations.pointee(pointer).ok_or_else(|| "its first operand is not a pointer".into())
    }

    fn access(&mut self, function: &'m Function, inst: &Inst) -> Check {
        let declarations = self.facts.declarations;
        let (storage, mut reached) = self.address(function, inst)?;
        for &index in &inst.args[1..] {
            require(is_index(self.operand(function, index)?), "an index is not an integer")?;
            reached = match declarations.kind(reached) {
                Some(TypeKind::Struct(_)) => {
                    let member = function.integer(index, declarations).ok_or("a member's index varies")?;
                    declarations.member(reached, member).ok_or("the struct has no such member")?
                }
                _ => declarations.element(reached).ok_or("it has too many indices")?,
            };
        }
        let fits = |(at, pointee)| at == storage && self.facts.same_type(pointee, reached);
        require(declarations.pointee(inst.ty).is_some_and(fits), "its type does not point to that part")
    }
}

fn name(ty: Type) -> String {
    match ty {
        Type::Void => "void".to_owned(),
        Type::Num(shape) => shape.signless().to_string(),
        Type::Def(id) => format!("type {}", id.index()),
    }
}
