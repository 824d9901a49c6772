//! Writes SPIR-V types, constants and instructions.

use rspirv::dr::{self, InsertPoint, Operand};
use shaderegg::ir::{Class, Number, Shape, spv};
use std::collections::HashMap;

/// An id.
pub type Id = u32;

pub struct Emitter {
    pub builder: dr::Builder,
    /// The label of the block that is being filled, or that has just ended.
    pub label: Id,
    known: HashMap<(spv::Op, Option<Id>, Vec<u32>), Id>,
}

/// The assembler needs only the words of operands, not their kinds.
fn operands(words: &[u32]) -> Vec<Operand> {
    words.iter().copied().map(Operand::LiteralBit32).collect()
}

impl Emitter {
    pub fn new() -> Self {
        Self { builder: dr::Builder::new(), label: 0, known: HashMap::new() }
    }

    /// A new declaration, however like another it is.
    pub fn declare_anew(&mut self, opcode: spv::Op, ty: Option<Id>, words: &[u32]) -> Id {
        let id = self.builder.id();
        let instruction = dr::Instruction::new(opcode, ty, Some(id), operands(words));
        self.builder.insert_types_global_values(InsertPoint::End, instruction);
        id
    }

    pub fn declare(&mut self, opcode: spv::Op, ty: Option<Id>, words: &[u32]) -> Id {
        let key = (opcode, ty, words.to_vec());
        if let Some(&id) = self.known.get(&key) {
            return id;
        }
        let id = self.declare_anew(opcode, ty, words);
        self.known.insert(key, id);
        id
    }

    pub fn ty(&mut self, shape: Shape) -> Id {
        let bits = shape.scalar.bits.into();
        if !shape.is_scalar() {
            let (part, count) = (self.ty(shape.parts().0), shape.parts().1.into());
            let opcode = if shape.is_matrix() { spv::Op::TypeMatrix } else { spv::Op::TypeVector };
            return self.declare(opcode, None, &[part, count]);
        }
        match shape.scalar.class {
            Class::Bool => self.declare(spv::Op::TypeBool, None, &[]),
            Class::Float => self.declare(spv::Op::TypeFloat, None, &[bits]),
            class => self.declare(spv::Op::TypeInt, None, &[bits, (class == Class::Signed).into()]),
        }
    }

    pub fn pointer(&mut self, storage: spv::StorageClass, pointee: Id) -> Id {
        self.declare(spv::Op::TypePointer, None, &[storage as u32, pointee])
    }

    pub fn constant(&mut self, number: &Number) -> Id {
        let (ty, lane) = (Some(self.ty(number.shape)), number.lanes[0]);
        if !number.shape.is_scalar() {
            let parts: Vec<Id> =
                (0..).map_while(|at| number.part(at)).map(|part| self.constant(&part)).collect();
            return self.declare(spv::Op::ConstantComposite, ty, &parts);
        }
        match number.shape.scalar.bits {
            1 => {
                self.declare(if lane == 0 { spv::Op::ConstantFalse } else { spv::Op::ConstantTrue }, ty, &[])
            }
            64 => self.declare(spv::Op::Constant, ty, &[lane as u32, (lane >> 32) as u32]),
            _ => self.declare(spv::Op::Constant, ty, &[lane as u32]),
        }
    }

    pub fn index(&mut self, index: u32) -> Id {
        self.constant(&Number::index(index))
    }

    pub fn decorate(&mut self, id: Id, decoration: spv::Decoration, literals: &[u32]) {
        self.builder.decorate(id, decoration, operands(literals));
    }

    pub fn decorate_member(&mut self, id: Id, member: u32, decoration: spv::Decoration, literals: &[u32]) {
        self.builder.member_decorate(id, member, decoration, operands(literals));
    }

    /// Appends an instruction whose words after the result are `words`.
    pub fn append(&mut self, opcode: spv::Op, result: Option<(Id, Id)>, words: &[u32]) {
        let (ty, id) = result.unzip();
        let instruction = dr::Instruction::new(opcode, ty, id, operands(words));
        self.builder.insert_into_block(InsertPoint::End, instruction).unwrap();
    }

    pub fn value(&mut self, opcode: spv::Op, ty: Id, words: &[u32]) -> Id {
        let id = self.builder.id();
        self.append(opcode, Some((ty, id)), words);
        id
    }

    pub fn effect(&mut self, opcode: spv::Op, words: &[u32]) {
        self.append(opcode, None, words);
    }

    /// A variable of the current function.
    pub fn local(&mut self, ty: Id, initial: Id) -> Id {
        let (pointer, id) = (self.pointer(spv::StorageClass::Function, ty), self.builder.id());
        let words = operands(&[spv::StorageClass::Function as u32, initial]);
        let entry = &mut self.builder.module_mut().functions.last_mut().unwrap().blocks[0];
        entry.instructions.insert(0, dr::Instruction::new(spv::Op::Variable, Some(pointer), Some(id), words));
        id
    }

    pub fn labels<const N: usize>(&mut self) -> [Id; N] {
        std::array::from_fn(|_| self.builder.id())
    }

    pub fn is_open(&self) -> bool {
        self.builder.selected_block().is_some()
    }

    pub fn begin(&mut self, label: Id) {
        self.label = self.builder.begin_block(Some(label)).unwrap();
    }

    /// Ends the current block, unless a jump has ended it already.
    pub fn end(&mut self, opcode: spv::Op, words: &[u32]) {
        if self.is_open() {
            self.effect(opcode, words);
            self.builder.select_block(None).unwrap();
        }
    }

    pub fn branch(&mut self, target: Id) {
        self.end(spv::Op::Branch, &[target]);
    }
}
