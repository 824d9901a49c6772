//! Reads the instructions inside a basic block.

use super::body::Body;
use super::{Def, Result};
use crate::ir::{
    Args, Constant, Intrinsic, Kind, Number, Op, Operand, Raw, Scalar, Type, TypeKind, Value, spv,
};
use crate::spirv::decode::{self, Instruction, Token};
use crate::spirv::{GLSL_SET, Refusal, debug_info, malformed};
use smallvec::SmallVec;

impl Body<'_, '_> {
    pub(super) fn read_instruction(&mut self, instruction: &Instruction) -> Result<()> {
        use spv::Op;
        if self.read_remark(instruction)? {
            return Ok(());
        }
        let ty = self.reader.ty(instruction.ty)?;
        let value = match instruction.opcode {
            Op::Undef => self.function.undef(ty),
            Op::Variable => self.read_variable(instruction, ty)?,
            Op::UntypedVariableKHR => {
                return Err(Refusal::Unsupported("it has an untyped local variable".into()));
            }
            opcode
                if opcode.is_type()
                    || opcode.is_constant()
                    || opcode.is_annotation()
                    || opcode.is_debug() =>
            {
                return Err(malformed(format!("Op{opcode:?} stands inside a function")));
            }
            opcode => {
                let (flags, decorations) = self.decorations(instruction.id)?;
                let first_new = self.function.values.next_key();
                let is_plain = decorations.is_empty() || matches!(opcode, Op::Phi | Op::FunctionCall);
                let value = match if is_plain { self.read_modelled(instruction, ty)? } else { None } {
                    Some(value) => value,
                    None => self.read_intrinsic(instruction, ty, decorations)?,
                };
                if self.function[value].ty != ty.signless() {
                    return Err(malformed(format!("Op{opcode:?} %{} has the wrong type", instruction.id)));
                }
                if value >= first_new && !self.function[value].kind.is_free() {
                    self.function[value].flags |= flags;
                }
                self.build(|builder| builder.keeping_nonuniform(value, flags))
            }
        };
        if instruction.id != 0 {
            self.define(instruction.id, value, ty);
        }
        Ok(())
    }

    fn is_from(&self, instruction: &Instruction, set: &[u8]) -> bool {
        matches!(self.reader.defs[instruction.operands[0] as usize],
            Def::Global(global) if self.reader.module.declarations.globals[global].import().is_some_and(|name| name.starts_with(set)))
    }

    fn read_variable(&mut self, instruction: &Instruction, ty: Type) -> Result<Value> {
        let Some((spv::StorageClass::Function, pointee)) = self.reader.module.declarations.pointee(ty) else {
            return Err(malformed(format!(
                "the local variable %{} is not in Function storage",
                instruction.id
            )));
        };
        let variable = self.variable(pointee);
        self.function[variable].ty = ty;
        self.decorate(variable, instruction.id)?;
        if let Some(&initialiser) = instruction.operands.get(1) {
            let value = self.value(initialiser)?;
            self.build(|builder| builder.store(variable, value));
        }
        Ok(variable)
    }

    pub(super) fn values(&mut self, ids: &[u32]) -> Result<Args> {
        ids.iter().map(|&id| self.value(id)).collect()
    }

    fn pointee(&self, pointer: Value) -> Option<Type> {
        self.reader.module.declarations.pointee(self.function[pointer].ty).map(|(_, pointee)| pointee)
    }

    fn is_opaque(&self, ty: Type) -> bool {
        matches!(self.reader.module.declarations.kind(ty), Some(TypeKind::Opaque(_)))
            || !self.reader.has_arithmetic(ty)
    }

    /// The instruction in the IR's own terms, unless it has to be an intrinsic.
    fn read_modelled(&mut self, instruction: &Instruction, ty: Type) -> Result<Option<Value>> {
        use spv::Op::*;
        let (kind, args) = match (instruction.opcode, instruction.operands) {
            (Phi, _) => (Kind::Load, Args::from_slice(&[self.phis[&instruction.id]])),
            (FunctionCall, [callee, args @ ..]) => {
                (Kind::Call(self.reader.function(*callee)?), self.values(args)?)
            }
            (Load, ids @ ([_] | [_, 0])) => (Kind::Load, self.values(&ids[..1])?),
            (Store, ids @ ([_, _] | [_, _, 0])) => (Kind::Store, self.values(&ids[..2])?),
            (AccessChain | InBoundsAccessChain, ids) => (Kind::Access, self.values(ids)?),
            (CopyMemory, &[target, source]) => {
                let (target, source) = (self.value(target)?, self.value(source)?);
                let is_local =
                    |pointer| self.function[self.function.pointer_root(pointer)].kind == Kind::Variable;
                if !(is_local(target) || is_local(source)) || self.pointee(source).is_none() {
                    return Ok(None);
                }
                (Kind::Store, Args::from_slice(&[target, self.build(|builder| builder.load(source))]))
            }
            (CopyObject, &[source]) if ty.shape().is_none() => return self.value(source).map(Some),
            (CompositeConstruct | CompositeExtract | CompositeInsert | VectorShuffle, _) => {
                return self.read_composite(instruction, ty);
            }
            _ => return self.read_pure(instruction, ty),
        };
        let is_typed = match kind {
            Kind::Load | Kind::Store => self.pointee(args[0]).is_some(),
            Kind::Access => {
                let declarations = &self.reader.module.declarations;
                self.pointee(args[0])
                    .and_then(|whole| self.function.accessed(whole, &args[1..], declarations))
                    .is_some()
            }
            _ => true,
        };
        Ok(is_typed.then(|| self.build(|builder| builder.push(kind, ty, &args))))
    }

    fn read_pure(&mut self, instruction: &Instruction, ty: Type) -> Result<Option<Value>> {
        let (op, ids) = match instruction.opcode {
            spv::Op::VectorTimesScalar => (Some(Op::FMul), instruction.operands),
            spv::Op::ExtInst if self.is_from(instruction, GLSL_SET) => {
                let number = spv::GlslStd450Op::from_u32(instruction.operands[1]);
                (number.and_then(Op::from_glsl), &instruction.operands[2..])
            }
            opcode => (Op::from_core(opcode), instruction.operands),
        };
        let Some(op) = op else { return Ok(None) };
        let (mut args, ty) = (self.values(ids)?, ty.signless());
        let mut types: SmallVec<[Type; 4]> = args.iter().map(|&arg| self.function[arg].ty).collect();
        if types.iter().chain([&ty]).any(|&ty| self.is_opaque(ty)) {
            return Ok(None);
        }
        if instruction.opcode == spv::Op::VectorTimesScalar {
            (args[1], types[1]) = (self.build(|builder| builder.pure(Op::Splat, ty, &args[1..])), ty);
        }
        if op.result_type(&types, None, Some(ty), &self.reader.module.declarations) == Some(ty) {
            return Ok(Some(self.build(|builder| builder.pure(op, ty, &args))));
        }
        // These may also work on pointers, or mix widths.
        if matches!(op, Op::Bitcast | Op::BitCount | Op::FindLsb | Op::Refract | Op::Select) {
            return Ok(None);
        }
        Err(malformed(format!(
            "the operands of Op{:?} %{} have the wrong types",
            instruction.opcode, instruction.id
        )))
    }

    fn read_composite(&mut self, instruction: &Instruction, ty: Type) -> Result<Option<Value>> {
        use spv::Op::{CompositeConstruct, CompositeExtract, VectorShuffle};
        let Instruction { opcode, operands, id, .. } = *instruction;
        let misfit = || malformed(format!("the operands of Op{opcode:?} %{id} do not fit"));
        let (ids, indices) = operands.split_at(match opcode {
            CompositeConstruct => operands.len(),
            CompositeExtract => 1,
            _ => 2,
        });
        let args = self.values(ids)?;
        if !self.reader.has_arithmetic(ty) {
            return Ok(None);
        }
        if opcode == CompositeConstruct {
            let is_counted = self.reader.module.declarations.member_count(ty).is_some();
            return Ok(is_counted.then(|| self.construct(ty, &args)));
        }
        let whole = args[args.len() - 1];
        if opcode == VectorShuffle {
            let is_modelled =
                !args.iter().any(|&arg| self.is_opaque(self.function[arg].ty)) && !self.is_opaque(ty);
            return is_modelled
                .then(|| self.shuffle(ty, [args[0], whole], indices).ok_or_else(misfit))
                .transpose();
        }
        let mut part = self.function[whole].ty;
        for &index in indices {
            if self.is_opaque(part) {
                return Ok(None);
            }
            part = self.reader.module.declarations.member(part, index.into()).ok_or_else(misfit)?;
        }
        Ok(Some(self.build(|builder| match opcode {
            CompositeExtract => indices.iter().fold(whole, |whole, &index| builder.extract(whole, index)),
            _ => builder.insert(whole, args[0], indices),
        })))
    }

    fn construct(&mut self, ty: Type, parts: &[Value]) -> Value {
        self.build(|builder| {
            if parts.is_empty() && builder.declarations.member_count(ty) == Some(0) {
                let empty = builder.declarations.constants.intern(Constant::Aggregate(ty, Vec::new()));
                return builder.constant(empty);
            }
            let mut args = Args::new();
            for &part in parts {
                match (ty, builder.function[part].ty) {
                    (Type::Num(whole), Type::Num(shape)) if whole.is_vector() && shape.is_vector() => {
                        args.extend((0..shape.rows).map(|lane| builder.extract(part, lane.into())));
                    }
                    _ => args.push(part),
                }
            }
            builder.pure(Op::Construct, ty, &args)
        })
    }

    fn shuffle(&mut self, ty: Type, sources: [Value; 2], indices: &[u32]) -> Option<Value> {
        let width =
            |source: Value| Some(u32::from(self.function[source].ty.shape().filter(|s| s.is_vector())?.rows));
        let (first, second) = (width(sources[0])?, width(sources[1])?);
        // An undefined lane repeats a defined one, so that it keeps nothing else alive.
        let filler = indices.iter().copied().find(|&index| index != u32::MAX).unwrap_or(0);
        let lane = |&index: &u32| match if index == u32::MAX { filler } else { index } {
            index if index < first => Some((sources[0], index)),
            index => (index - first < second).then(|| (sources[1], index - first)),
        };
        let lanes: SmallVec<[(Value, u32); 4]> = indices.iter().map(lane).collect::<Option<_>>()?;
        let shape = ty.shape().filter(|shape| shape.is_vector() && shape.lanes() == lanes.len())?;
        Some(self.build(|builder| {
            if lanes.iter().all(|&(source, _)| source == lanes[0].0) {
                let pattern =
                    builder.number(Number::from_fn(shape.with(Scalar::I32), |at| lanes[at].1.into()));
                return builder.pure(Op::Swizzle, ty, &[lanes[0].0, pattern]);
            }
            let args: Args = lanes.iter().map(|&(source, lane)| builder.extract(source, lane)).collect();
            builder.pure(Op::Construct, ty, &args)
        }))
    }

    fn read_intrinsic(
        &mut self,
        instruction: &Instruction,
        ty: Type,
        decorations: Vec<Raw>,
    ) -> Result<Value> {
        let (mut operands, mut args) = (Vec::new(), Args::new());
        let is_extended = debug_info::is_extended(instruction.opcode);
        instruction.for_each_token(|token| {
            operands.push(match token {
                Token::Literal(word) => Operand::Literal(word),
                Token::Text(words) => Operand::Text(decode::text(words)),
                Token::Id(id) if matches!(self.reader.defs[id as usize], Def::Type(_)) => {
                    self.reader.operand(id)?
                }
                Token::Id(set) if is_extended && operands.is_empty() => self.reader.operand(set)?,
                Token::Id(id) => {
                    let (value, ty) = self.typed_value(id)?;
                    args.push(value);
                    Operand::Arg(ty)
                }
            });
            Ok(())
        })?;
        let declarations = &mut self.reader.module.declarations;
        let intrinsic = Intrinsic::new(Raw { opcode: instruction.opcode, operands }, ty, declarations);
        let id = declarations.intrinsics.intern(Intrinsic { decorations, ..intrinsic });
        Ok(self.build(|builder| builder.push(Kind::Intrinsic(id), ty, &args)))
    }
}
