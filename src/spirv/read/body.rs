//! The state of reading one function, and how ids become values.
//!
//! Phis, and values that are used outside the IR block that defines them, become variables here. Promotion
//! to SSA then builds the phis that the structured form needs.

use super::structure::{BasicBlock, Scope};
use super::{Def, Reader, Result};
use crate::ir::{
    Block, Builder, Class, Flags, Function, Inst, Intrinsic, Kind, Location, LocationId, MAX_NESTING, Op,
    Operand, Raw, Scalar, Shape, Stmt, Type, Value, spv,
};
use crate::spirv::decode::Instruction;
use crate::spirv::{Refusal, malformed};
use cranelift_entity::packed_option::PackedOption;
use hashbrown::HashMap;

pub(super) struct Body<'r, 'w> {
    pub reader: &'r mut Reader<'w>,
    pub id: u32,
    pub function: Function,
    pub blocks: Vec<BasicBlock<'w>>,
    /// The blocks where arms meet that are no merge blocks.
    pub joins: hashbrown::HashSet<u32>,
    /// The regions that a branch may leave, innermost last.
    pub scopes: Vec<Scope>,
    /// The statements of the IR block that is being filled.
    pub stmts: Vec<Stmt>,
    pub location: Location,
    pub location_id: PackedOption<LocationId>,
    /// The variable that stands for each `OpPhi`.
    pub phis: HashMap<u32, Value>,
    /// The ids that are in scope, in order of definition.
    pub defined: Vec<u32>,
    /// The variable that carries each value out of its block.
    escapes: HashMap<Value, Value>,
    /// For a value of a type that may only be stored, the wider one that leaves its block instead.
    widened: HashMap<Value, Value>,
    variables: Vec<Stmt>,
}

pub(super) fn read<'w>(reader: &mut Reader<'w>, instructions: &'w [Instruction<'w>]) -> Result<()> {
    let header = &instructions[0];
    let (id, mut function) = (reader.function(header.id)?, Function::new(reader.ty(header.ty)?));
    function.control = spv::FunctionControl::from_bits_retain(header.operands[0]);
    function.annotations = reader.annotations(header.id)?;
    let mut body = Body {
        reader,
        id: header.id,
        function,
        blocks: Vec::new(),
        joins: hashbrown::HashSet::new(),
        scopes: Vec::new(),
        stmts: Vec::new(),
        location: Location::default(),
        location_id: None.into(),
        phis: HashMap::new(),
        defined: Vec::new(),
        escapes: HashMap::new(),
        widened: HashMap::new(),
        variables: Vec::new(),
    };
    let first_block = instructions.iter().position(|instruction| instruction.opcode == spv::Op::Label);
    let first_block =
        first_block.ok_or_else(|| malformed(format!("the function %{} has no body", header.id)))?;
    body.read_params(header, &instructions[1..first_block])?;
    body.find_blocks(&instructions[first_block..])?;
    body.find_joins();
    let block = body.read_entry(instructions[first_block].id)?;
    reader.module.functions[id] = body.finish(block)?;
    for instruction in
        instructions[1..].iter().filter(|instruction| instruction.id != 0 && !instruction.set.is_debug())
    {
        reader.defs[instruction.id as usize] = Def::Unknown;
    }
    Ok(())
}

pub(super) fn check_depth(stmts: &[Stmt]) -> Result<()> {
    if stmts.iter().flat_map(Stmt::blocks).any(|block| block.depth() >= MAX_NESTING) {
        return Err(Refusal::Unsupported(format!(
            "its control flow, with early exits as branches, nests deeper than the limit of {MAX_NESTING}"
        )));
    }
    Ok(())
}

impl Body<'_, '_> {
    fn read_params(&mut self, header: &Instruction, instructions: &[Instruction]) -> Result<()> {
        let mut types = vec![self.function.result];
        for param in
            instructions.iter().filter(|instruction| instruction.opcode == spv::Op::FunctionParameter)
        {
            let ty = self.reader.ty(param.ty)?;
            let value = self.function.add_param(ty);
            self.decorate(value, param.id)?;
            self.define(param.id, value, ty);
            types.push(ty);
        }
        match self.reader.signatures.get(&header.operands[1]) {
            Some(declared) if declared.len() == types.len() && declared[0] == types[0] => Ok(()),
            _ => Err(malformed(format!("the function %{} does not fit its type", header.id))),
        }
    }

    fn finish(mut self, mut body: Block) -> Result<Function> {
        check_depth(&body.stmts)?;
        if !self.escapes.is_empty() {
            body.for_each_block_mut(&mut |block| {
                for stmt in std::mem::take(&mut block.stmts) {
                    let defined = stmt.results().first().copied();
                    let widened = defined.and_then(|value| self.widened.get(&value).copied());
                    let escape =
                        widened.or(defined).and_then(|value| Some([*self.escapes.get(&value)?, value]));
                    block.stmts.push(stmt);
                    block.stmts.extend(widened.map(Stmt::Inst));
                    let store =
                        escape.map(|args| self.function.add(Inst::new(Kind::Store, Type::Void, &args)));
                    block.stmts.extend(store.map(Stmt::Inst));
                }
            });
        }
        body.stmts.splice(0..0, self.variables);
        self.function.body = body;
        Ok(self.function)
    }

    /// Runs `build` at the end of the current block.
    pub fn build<T>(&mut self, build: impl FnOnce(&mut Builder) -> T) -> T {
        let mut builder = Builder {
            function: &mut self.function,
            declarations: &mut self.reader.module.declarations,
            stmts: std::mem::take(&mut self.stmts),
            location: self.location_id,
        };
        let result = build(&mut builder);
        self.stmts = builder.stmts;
        result
    }

    /// A variable that is in scope throughout the function.
    pub fn variable(&mut self, ty: Type) -> Value {
        let variable = self.build(|builder| builder.variable(ty));
        self.variables.extend(self.stmts.pop());
        variable
    }

    pub fn define(&mut self, id: u32, value: Value, ty: Type) {
        self.reader.defs[id as usize] = Def::Local { value, ty, in_scope: true };
        self.defined.push(id);
    }

    /// Ends the scope of all but the first `count` of [`Body::defined`].
    pub fn end_scope(&mut self, count: usize) {
        for id in self.defined.drain(count..) {
            if let Def::Local { in_scope, .. } = &mut self.reader.defs[id as usize] {
                *in_scope = false;
            }
        }
    }

    /// The value of an id here, and its declared type.
    pub fn typed_value(&mut self, id: u32) -> Result<(Value, Type)> {
        Ok(match self.reader.defs[id as usize] {
            Def::Local { value, ty, in_scope: true } => (value, ty),
            Def::Local { value, ty: ty @ Type::Num(shape), .. }
                if !self.reader.has_arithmetic(ty) && !self.function[value].kind.is_free() =>
            {
                (self.carry_narrow_here(value, shape), ty)
            }
            Def::Local { value, ty, in_scope: false } => (self.carry_here(value), ty),
            Def::Const(constant, ty) => (self.function.free_value(Kind::Const(constant), ty), ty),
            Def::Undef(ty) => (self.function.undef(ty), ty),
            Def::Global(global) => {
                let ty = self.reader.module.declarations.globals[global].ty;
                (self.function.free_value(Kind::Global(global), ty), ty)
            }
            Def::Function(_) => return Err(Refusal::Unsupported("it uses a function as a value".into())),
            Def::Unknown => {
                return Err(malformed(format!("%{id} is used where its definition does not reach")));
            }
            Def::Type(_) | Def::Label(_) | Def::Dropped => {
                return Err(malformed(format!("%{id} is used as a value, but is not one")));
            }
        })
    }

    pub fn value(&mut self, id: u32) -> Result<Value> {
        self.typed_value(id).map(|(value, _)| value)
    }

    /// [`Body::carry_here`] for a value that no variable or phi may hold, which travels at 32 bits.
    fn carry_narrow_here(&mut self, value: Value, narrow: Shape) -> Value {
        let wide = narrow.with(Scalar { bits: 32, ..narrow.scalar });
        let opcode = match narrow.scalar.class {
            Class::Float => spv::Op::FConvert,
            Class::Signed => spv::Op::SConvert,
            _ => spv::Op::UConvert,
        };
        let declarations = &mut self.reader.module.declarations;
        let [widen, restore] = [(narrow, wide), (wide, narrow)].map(|(from, to)| {
            let raw = Raw { opcode, operands: vec![Operand::Arg(from.into())] };
            let intrinsic = Intrinsic::new(raw, to.into(), declarations);
            Kind::Intrinsic(declarations.intrinsics.intern(intrinsic))
        });
        let widened = *self
            .widened
            .entry(value)
            .or_insert_with(|| self.function.add(Inst::new(widen, wide.into(), &[value])));
        let carried = self.carry_here(widened);
        self.build(|builder| builder.push(restore, narrow.into(), &[carried]))
    }

    /// Makes a value of another block available in this one.
    fn carry_here(&mut self, value: Value) -> Value {
        let mut inst = self.function[value].clone();
        let declarations = &self.reader.module.declarations;
        if inst.kind.is_free() || inst.kind == Kind::Variable {
            return value;
        }
        // Handles and addresses cannot be stored, so they are derived again.
        let is_address = matches!(inst.kind, Kind::Access | Kind::Pure(Op::Copy) | Kind::Intrinsic(_))
            && declarations
                .pointee(inst.ty)
                .is_some_and(|(at, _)| at != spv::StorageClass::PhysicalStorageBuffer);
        if is_address || declarations.is_handle(inst.ty) {
            inst.args.iter_mut().for_each(|arg| *arg = crate::deeper(|| self.carry_here(*arg)));
            let again = self.function.add(inst);
            self.stmts.push(Stmt::Inst(again));
            return again;
        }
        let variable = match self.escapes.get(&value) {
            Some(&variable) => variable,
            None => self.variable(inst.ty),
        };
        self.escapes.insert(value, variable);
        let load = self.build(|builder| builder.load(variable));
        self.function[load].flags = inst.flags & (Flags::NONUNIFORM | Flags::MEDIUMP);
        load
    }

    /// The decorations of an id: those that flags can hold, and the others.
    pub fn decorations(&mut self, id: u32) -> Result<(Flags, Vec<Raw>)> {
        use spv::Decoration;
        let (mut flags, mut others) = (Flags::empty(), Vec::new());
        for (at, _) in self.reader.notes.of(id) {
            let Instruction { opcode, operands, .. } = self.reader.instructions[at as usize];
            match (opcode, Decoration::from_u32(operands[1]), &operands[2..]) {
                (spv::Op::Name, ..) => {}
                (spv::Op::Decorate, Some(Decoration::NoContraction), _) => flags |= Flags::PRECISE,
                (spv::Op::Decorate, Some(Decoration::RelaxedPrecision), _) => flags |= Flags::MEDIUMP,
                (spv::Op::Decorate, Some(Decoration::NonUniform), _) => flags |= Flags::NONUNIFORM,
                (spv::Op::Decorate, Some(Decoration::NoSignedWrap), _) => flags |= Flags::NSW,
                (spv::Op::Decorate, Some(Decoration::NoUnsignedWrap), _) => flags |= Flags::NUW,
                (spv::Op::Decorate, Some(Decoration::FPFastMathMode), &[mask]) => {
                    flags |= Flags::FAST_MATH | Flags::from_fast_math(mask);
                }
                _ => others.push(at),
            }
        }
        Ok((flags, others.iter().rev().map(|&at| self.reader.annotation(at, None)).collect::<Result<_>>()?))
    }

    /// Gives a variable or a parameter the decorations of its id.
    pub fn decorate(&mut self, value: Value, id: u32) -> Result<()> {
        let (flags, others) = self.decorations(id)?;
        self.function[value].flags = flags;
        if !others.is_empty() {
            self.function.decorations.insert(value, others);
        }
        Ok(())
    }
}
