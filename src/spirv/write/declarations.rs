//! Writes types, constants and globals, each after what it refers to.

use super::{Words, Writer, text};
use crate::ir::{Class, ConstId, Constant, GlobalId, Number, Scalar, Shape, Type, TypeId, TypeKind, spv};
use crate::spirv::debug_info::Set;

/// The words of a literal of this declared type.
pub(super) fn literal(lane: u64, scalar: Scalar) -> Words {
    let lane = if scalar.class == Class::Signed { scalar.to_signed(lane) as u64 } else { lane };
    Words::from_slice(&[lane as u32, (lane >> 32) as u32][..if scalar.bits == 64 { 2 } else { 1 }])
}

impl<'m> Writer<'m> {
    pub(super) fn declare(&mut self, opcode: spv::Op, ty: Type, operands: &[u32]) -> u32 {
        let (ty, id) = (self.ty(ty), self.new_id());
        self.declarations.push(opcode, &[ty, id], operands);
        id
    }

    pub(super) fn ty(&mut self, ty: Type) -> u32 {
        if let Some(&id) = self.types.get(&ty) {
            return id;
        }
        let id = self.new_id();
        self.types.insert(ty, id);
        let declarations = &self.module.declarations;
        match declarations.pointee(ty) {
            // Only these can form a cycle, so they wait until no struct is half written.
            Some((storage @ spv::StorageClass::PhysicalStorageBuffer, pointee))
                if matches!(declarations.kind(pointee), Some(TypeKind::Struct(_))) =>
            {
                self.declarations.push(spv::Op::TypeForwardPointer, &[id, storage as u32], &[]);
                self.forward_pointers.push(ty);
            }
            _ => self.write_type(ty, id),
        }
        while let Some(pointer) = self.forward_pointers.pop_if(|_| self.open_types == 0) {
            self.write_type(pointer, self.types[&pointer]);
        }
        id
    }

    fn write_type(&mut self, ty: Type, id: u32) {
        self.open_types += 1;
        let (opcode, operands) = match ty {
            Type::Void => (spv::Op::TypeVoid, Words::new()),
            Type::Num(shape) => self.numeric_type(shape),
            Type::Def(def) => crate::deeper(|| self.defined_type(def)),
        };
        // What a decoration names must be declared ahead of its target.
        self.annotate(id, self.module.declarations.annotations(ty));
        self.open_types -= 1;
        self.declarations.push(opcode, &[id], &operands);
    }

    fn numeric_type(&mut self, shape: Shape) -> (spv::Op, Words) {
        let (bits, (part, count)) = (shape.scalar.bits.into(), shape.parts());
        let (opcode, operands): (_, &[u32]) = match shape.scalar.class {
            _ if shape.is_matrix() => (spv::Op::TypeMatrix, &[self.ty(part.into()), count.into()]),
            _ if shape.is_vector() => (spv::Op::TypeVector, &[self.ty(part.into()), count.into()]),
            Class::Bool => (spv::Op::TypeBool, &[]),
            Class::Int => (spv::Op::TypeInt, &[bits, 0]),
            Class::Signed => (spv::Op::TypeInt, &[bits, 1]),
            Class::Float => (spv::Op::TypeFloat, &[bits]),
        };
        (opcode, Words::from_slice(operands))
    }

    fn defined_type(&mut self, def: TypeId) -> (spv::Op, Words) {
        match &self.module.declarations.types[def].kind {
            TypeKind::Array { element, length } => {
                let mut words = Words::from_slice(&[self.ty(*element)]);
                length.iter().for_each(|length| self.operand(length, &mut words));
                (if length.is_some() { spv::Op::TypeArray } else { spv::Op::TypeRuntimeArray }, words)
            }
            TypeKind::Struct(members) => {
                (spv::Op::TypeStruct, members.iter().map(|&ty| self.ty(ty)).collect())
            }
            TypeKind::Pointer { storage, pointee } => {
                (spv::Op::TypePointer, Words::from_slice(&[*storage as u32, self.ty(*pointee)]))
            }
            TypeKind::Opaque(raw) => (raw.opcode, self.operands(raw)),
        }
    }

    pub(super) fn function_type(&mut self, types: impl Iterator<Item = Type>) -> u32 {
        let types: Words = types.map(|ty| self.ty(ty)).collect();
        if let Some(&id) = self.function_types.get(&types) {
            return id;
        }
        let id = self.new_id();
        self.declarations.push(spv::Op::TypeFunction, &[id], &types);
        self.function_types.insert(types, id);
        id
    }

    /// A constant with the declared type `ty`.
    pub(super) fn constant(&mut self, constant: ConstId, ty: Type) -> u32 {
        let declarations = &self.module.declarations;
        if let Some(&id) = self.aggregates.get(&constant) {
            return id;
        }
        let id = match &declarations.constants[constant] {
            Constant::Number(number) => {
                return self.number(Number { shape: ty.shape().unwrap_or(number.shape), ..number.clone() });
            }
            Constant::Null(_) => self.declare(spv::Op::ConstantNull, ty, &[]),
            Constant::Aggregate(_, members) => {
                let member = |(&member, index): (&ConstId, u64)| {
                    crate::deeper(|| self.constant(member, declarations.member(ty, index).expect("a member")))
                };
                let members: Words = members.iter().zip(0..).map(member).collect();
                self.declare(spv::Op::ConstantComposite, ty, &members)
            }
        };
        self.aggregates.insert(constant, id);
        id
    }

    /// A number whose shape is as declared, sign included.
    pub(super) fn number(&mut self, number: Number) -> u32 {
        if let Some(&id) = self.numbers.get(&number) {
            return id;
        }
        let (shape, lane) = (number.shape, number.lanes[0]);
        let (opcode, operands) = match shape.scalar.class {
            _ if !shape.is_scalar() => {
                let parts = (0..).map_while(|index| number.part(index));
                (spv::Op::ConstantComposite, parts.map(|part| self.number(part)).collect())
            }
            Class::Bool => {
                (if lane == 0 { spv::Op::ConstantFalse } else { spv::Op::ConstantTrue }, Words::new())
            }
            _ => (spv::Op::Constant, literal(lane, shape.scalar)),
        };
        let id = self.declare(opcode, shape.into(), &operands);
        self.numbers.insert(number, id);
        id
    }

    pub(super) fn undef(&mut self, ty: Type) -> u32 {
        if let Some(&id) = self.undefs.get(&ty) {
            return id;
        }
        let id = self.declare(spv::Op::Undef, ty, &[]);
        self.undefs.insert(ty, id);
        id
    }

    pub(super) fn import(&mut self, set: &'m [u8]) -> u32 {
        if let Some(&id) = self.imported.get(set) {
            return id;
        }
        let id = self.new_id();
        self.imports.push(spv::Op::ExtInstImport, &[id], &text(set).collect::<Words>());
        self.imported.insert(set, id);
        id
    }

    pub(super) fn global(&mut self, global: GlobalId) -> u32 {
        let declared = &self.module.declarations.globals[global];
        if self.globals[global] != 0 {
            return self.globals[global];
        } else if let Some(set) = declared.import() {
            return self.import(set);
        }
        let id = self.promised.remove(&global).unwrap_or_else(|| self.new_id());
        self.globals[global] = id;
        let mut words = Words::new();
        let set = Set::of(&declared.raw, &self.module.declarations);
        for operand in &declared.raw.operands {
            match set.is_debug().then(|| self.debug_operand(global, &declared.raw, set, operand)).flatten() {
                Some(id) => words.push(id),
                None => crate::deeper(|| self.operand(operand, &mut words)),
            }
        }
        self.annotate(id, &declared.annotations);
        if declared.raw.opcode == spv::Op::String {
            self.sources.push(spv::Op::String, &[id], &words);
        } else {
            let ty = self.ty(declared.ty);
            let section = if self.late.contains(global) { &mut self.code } else { &mut self.declarations };
            section.push(declared.raw.opcode, &[ty, id], &words);
        }
        id
    }
}
