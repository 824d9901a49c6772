//! Reads types, constants and globals.

use super::{Def, Reader, Result, known};
use crate::ir::{
    Class, Constant, Global, GlobalId, Number, Operand, Raw, Scalar, Shape, Type, TypeDef, TypeKind, spv,
};
use crate::spirv::decode::Instruction;
use crate::spirv::{Refusal, debug_info, malformed};

impl Reader<'_> {
    pub(super) fn declare_all(&mut self, outside: &[u32]) -> Result<()> {
        use spv::Op;
        let all = self.instructions;
        let instructions = || outside.iter().map(|&at| &all[at as usize]);
        // Strings and debug information may be used before they are declared.
        for instruction in instructions() {
            let is_remark = debug_info::is_extended(instruction.opcode)
                && !matches!(self.defs[instruction.id as usize], Def::Dropped);
            if is_remark || matches!(instruction.opcode, Op::String | Op::ExtInstImport) {
                let raw = Raw { opcode: instruction.opcode, operands: Vec::new() };
                self.defs[instruction.id as usize] = Def::Global(self.add_global(raw, Type::Void));
            }
        }
        let (mut pending, mut decorated_constants) = (Vec::new(), Vec::new());
        for instruction in instructions() {
            let id = instruction.id as usize;
            match (instruction.opcode, self.defs[id]) {
                (_, Def::Global(global)) => pending.push((global, instruction)),
                (_, Def::Dropped) => {}
                (Op::TypeForwardPointer, _) => {
                    let storage =
                        known("storage class", instruction.operands[1], spv::StorageClass::from_u32)?;
                    let pointer = instruction.operands[0] as usize;
                    match self.defs[pointer] {
                        Def::Unknown if storage == spv::StorageClass::PhysicalStorageBuffer => {
                            let ty = self.add_type(TypeKind::Pointer { storage, pointee: Type::Void });
                            self.defs[pointer] = Def::Type(ty);
                        }
                        // Declaring it twice, or too late, does no harm.
                        Def::Type(_) => {}
                        _ => {
                            return Err(malformed(
                                "OpTypeForwardPointer must name a PhysicalStorageBuffer pointer",
                            ));
                        }
                    }
                }
                (Op::TypeFunction, _) => {
                    let types = instruction.operands.iter().map(|&id| self.ty(id)).collect::<Result<_>>()?;
                    self.signatures.insert(instruction.id, types);
                }
                (Op::Undef, _) => self.defs[id] = Def::Undef(self.ty(instruction.ty)?),
                (opcode, _) if opcode.is_type() => self.defs[id] = Def::Type(self.read_type(instruction)?),
                (opcode, _)
                    if opcode.is_constant() || matches!(opcode, Op::Variable | Op::UntypedVariableKHR) =>
                {
                    let ty = self.ty(instruction.ty)?;
                    let constant = self.read_constant(instruction, ty)?;
                    if constant.is_none() || self.is_decorated(instruction.id) {
                        let raw = self.raw(instruction, 0)?;
                        let global = self.add_global(raw, ty);
                        self.defs[id] = Def::Global(global);
                        decorated_constants.push((global, instruction.id));
                    }
                    if let Some(constant) = constant {
                        self.defs[id] = Def::Const(self.module.declarations.constants.intern(constant), ty);
                    }
                }
                (opcode, _) if opcode.is_debug() || opcode.is_annotation() => {}
                (Op::Nop | Op::Capability | Op::Extension | Op::MemoryModel | Op::EntryPoint, _) => {}
                (Op::ExecutionMode | Op::ExecutionModeId, _) => {}
                (opcode, _) if (opcode as u32) < 4096 => {
                    return Err(malformed(format!("Op{opcode:?} stands outside any function")));
                }
                (opcode, _) => return Err(Refusal::Unsupported(format!("it declares Op{opcode:?}"))),
            }
        }
        for (global, instruction) in pending {
            let (raw, ty) = (self.raw(instruction, 0)?, self.ty(instruction.ty)?);
            self.module.declarations.globals[global] = Global { raw, ty, annotations: Vec::new() };
        }
        for (global, id) in decorated_constants {
            self.module.declarations.globals[global].annotations = self.annotations(id)?;
        }
        for instruction in instructions().filter(|instruction| instruction.id != 0) {
            if let Def::Type(Type::Def(ty)) = self.defs[instruction.id as usize] {
                let is_shared = instruction.opcode == Op::TypePointer && !self.is_decorated(instruction.id);
                if !is_shared {
                    self.module.declarations.types[ty].annotations = self.annotations(instruction.id)?;
                }
            }
        }
        Ok(())
    }

    pub(super) fn add_global(&mut self, raw: Raw, ty: Type) -> GlobalId {
        self.module.declarations.globals.push(Global { raw, ty, annotations: Vec::new() })
    }

    fn add_type(&mut self, kind: TypeKind) -> Type {
        Type::Def(self.module.declarations.types.push(TypeDef { kind, annotations: Vec::new() }))
    }

    fn read_type(&mut self, instruction: &Instruction) -> Result<Type> {
        use spv::Op;
        let scalar = |class: Class, bits: u32| Ok(Scalar { class, bits: bits as u8 }.times(1).into());
        let kind = match (instruction.opcode, instruction.operands) {
            (Op::TypePointer, &[storage, pointee]) => {
                let storage = known("storage class", storage, spv::StorageClass::from_u32)?;
                let pointee = self.ty(pointee)?;
                let kind = TypeKind::Pointer { storage, pointee };
                if let Def::Type(ty @ Type::Def(forward)) = self.defs[instruction.id as usize] {
                    if !matches!(self.module.declarations.kind(pointee), Some(TypeKind::Struct(_))) {
                        return Err(malformed("a forward pointer must point to a struct"));
                    }
                    self.module.declarations.types[forward].kind = kind;
                    return Ok(ty);
                } else if !self.is_decorated(instruction.id) {
                    return Ok(self.module.declarations.pointer(storage, pointee));
                }
                kind
            }
            (Op::TypeVoid, _) => return Ok(Type::Void),
            (Op::TypeBool, _) => return Ok(Type::BOOL),
            (Op::TypeInt, &[bits @ (8 | 16 | 32 | 64), 0]) => return scalar(Class::Int, bits),
            (Op::TypeInt, &[bits @ (8 | 16 | 32 | 64), 1]) => return scalar(Class::Signed, bits),
            (Op::TypeFloat, &[bits @ (16 | 32 | 64)]) => return scalar(Class::Float, bits),
            (Op::TypeVector | Op::TypeMatrix, &[part, count]) => {
                match (instruction.opcode, self.ty(part)?, count) {
                    (Op::TypeVector, Type::Num(part), 2..=4) if part.is_scalar() => {
                        return Ok(part.scalar.times(count as u8).into());
                    }
                    (Op::TypeMatrix, Type::Num(part), 2..=4)
                        if part.is_vector() && part.scalar.class == Class::Float =>
                    {
                        return Ok(Shape { columns: count as u8, ..part }.into());
                    }
                    _ => TypeKind::Opaque(self.raw(instruction, 0)?),
                }
            }
            (Op::TypeArray, &[element, length]) => {
                TypeKind::Array { element: self.ty(element)?, length: Some(self.operand(length)?) }
            }
            (Op::TypeRuntimeArray, &[element]) => {
                TypeKind::Array { element: self.ty(element)?, length: None }
            }
            (Op::TypeStruct, members) => {
                TypeKind::Struct(members.iter().map(|&id| self.ty(id)).collect::<Result<_>>()?)
            }
            _ => TypeKind::Opaque(self.raw(instruction, 0)?),
        };
        Ok(self.add_type(kind))
    }

    /// The value of a constant, unless it is specialised or of a type that we do not model.
    fn read_constant(&mut self, instruction: &Instruction, ty: Type) -> Result<Option<Constant>> {
        use spv::Op;
        let misfit = || malformed(format!("the constant %{} does not fit its type", instruction.id));
        let shape = ty.shape().map(Shape::signless);
        let constant = match (instruction.opcode, shape) {
            (Op::ConstantTrue | Op::ConstantFalse, _) => {
                Constant::Number(Number::boolean(instruction.opcode == Op::ConstantTrue))
            }
            (Op::ConstantNull, _) if ty != Type::Void => Constant::zero(ty),
            (Op::Constant, Some(shape)) if shape.is_scalar() => {
                let bits = wide_literal(instruction.operands, shape.scalar).ok_or_else(misfit)?;
                Constant::Number(Number::splat(shape, bits))
            }
            (Op::ConstantComposite, _) if self.module.declarations.member_count(ty).is_some() => {
                let mut members = Vec::new();
                for &id in instruction.operands {
                    let Operand::Const(member, member_ty) = self.operand(id)? else { return Ok(None) };
                    if self.module.declarations.member(ty, members.len() as u64) != Some(member_ty) {
                        return Err(misfit());
                    }
                    members.push(member);
                }
                if self.module.declarations.member_count(ty) != Some(members.len() as u64) {
                    return Err(misfit());
                }
                let Some(shape) = shape else { return Ok(Some(Constant::Aggregate(ty, members))) };
                let numbers =
                    members.iter().filter_map(|&id| self.module.declarations.constants[id].number());
                Constant::Number(Number {
                    shape,
                    lanes: numbers.flat_map(|n| n.lanes.iter().copied()).collect(),
                })
            }
            _ => return Ok(None),
        };
        if constant.ty() == ty.signless() { Ok(Some(constant)) } else { Err(misfit()) }
    }

    /// Whether the module may compute with this type, and not merely load, store and convert it.
    pub(super) fn has_arithmetic(&self, ty: Type) -> bool {
        let capability = match ty.shape().map(|shape| (shape.scalar.class, shape.scalar.bits)) {
            Some((Class::Float, 16)) => spv::Capability::Float16,
            Some((_, 16)) => spv::Capability::Int16,
            Some((_, 8)) => spv::Capability::Int8,
            _ => return true,
        };
        self.module.capabilities.contains(&capability)
    }
}

/// A literal of one or two words, as a lane.
pub(super) fn wide_literal(words: &[u32], scalar: Scalar) -> Option<u64> {
    match (words, scalar.bits) {
        (&[low, high], 64) => Some(u64::from(high) << 32 | u64::from(low)),
        (&[word], ..=32) => Some(u64::from(word) & scalar.mask()),
        _ => None,
    }
}
