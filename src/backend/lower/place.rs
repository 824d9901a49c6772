//! What a pointer leads to: variables, and the steps into them.

use super::tables::Root;
use super::{Frame, Lane, Lowered, Lowerer, carrier};
use crate::Error;
use crate::backend::Result;
use crate::interp::layout::{Leaf, Position};
use crate::ir::spv::{self, Decoration, StorageClass};
use crate::ir::{Args, ConstId, Global, GlobalId, Kind, Op, Operand, Raw, Scalar, Type, TypeKind, Value};
use smallvec::SmallVec;

/// The offset of the last word of a pointer value, which takes no room in a buffer.
pub const PADDING: u32 = u32::MAX;

/// A variable that lies in memory.
#[derive(Clone, Copy)]
pub struct Memory {
    /// A global, or an element of an array of buffers.
    pub root: Value,
    pub storage: StorageClass,
    /// See [`crate::ir::Located::unit`].
    pub unit: u8,
    pub is_read_only: bool,
    pub is_coherent: bool,
    /// A device address, which stands in for `root`.
    pub address: Option<Lane>,
}

#[derive(Clone, Copy)]
pub enum Home {
    Memory(Memory),
    /// An array of buffers, which the next index chooses among.
    Buffers(Memory),
    /// Scalar variables, from this index of [`Lowerer::cells`].
    Cells(usize),
    Input(GlobalId),
    /// A variable that only ever holds this constant, of this type.
    Table(ConstId, Type),
}

/// An index that is not a constant.
#[derive(Clone, Copy)]
pub struct Term {
    pub index: Value,
    pub stride: u32,
    /// The length of what it indexes; 0 if that is not fixed.
    pub count: u32,
}

/// Offsets and strides count bytes where the layout is explicit, and otherwise scalars.
#[derive(Clone)]
pub struct Place {
    pub home: Home,
    pub ty: Type,
    pub at: Position,
    pub terms: SmallVec<[Term; 2]>,
}

impl Place {
    pub fn new(home: Home, ty: Type) -> Self {
        Self { home, ty, at: Position::default(), terms: SmallVec::new() }
    }

    pub fn device_address(&self) -> Option<Lane> {
        if let Home::Memory(memory) = self.home { memory.address } else { None }
    }

    pub fn counts_bytes(&self) -> bool {
        matches!(self.home, Home::Memory(Memory { unit: 0, .. }))
    }
}

impl Lowerer<'_> {
    /// The offset and type of each scalar of a type, by its explicit layout.
    pub(super) fn leaves(&self, ty: Type, at: Position) -> Result<SmallVec<[(u64, Scalar); 4]>> {
        let mut leaves = SmallVec::new();
        self.layout.words(ty)?;
        self.layout.leaves(ty, at, &|_, _| 0, &mut |offset, leaf| match leaf {
            Leaf::Address => leaves.extend([offset, offset + 4, PADDING.into()].map(|at| (at, Scalar::I32))),
            Leaf::Scalar(scalar) => leaves.push((offset, scalar.times(1).signless().scalar)),
        })?;
        Ok(leaves)
    }

    /// The bytes that each scalar of a variable takes: those of the widest.
    fn unit(&self, ty: Type) -> u8 {
        let declarations = self.layout.declarations;
        match (ty, declarations.kind(ty)) {
            (Type::Num(shape), _) if shape.scalar != Scalar::BOOL => shape.scalar.bits / 8,
            (_, Some(TypeKind::Array { element, .. })) => crate::deeper(|| self.unit(*element)),
            (_, Some(TypeKind::Struct(members))) => {
                members.iter().map(|&member| crate::deeper(|| self.unit(member))).max().unwrap_or(4)
            }
            _ => 4,
        }
    }

    pub(super) fn add_global(
        &mut self,
        storage: StorageClass,
        ty: Type,
        initialiser: Option<ConstId>,
    ) -> GlobalId {
        let initialiser = initialiser.map(|id| Operand::Const(id, ty));
        let operands = std::iter::once(Operand::Literal(storage as u32)).chain(initialiser).collect();
        let (raw, declarations) =
            (Raw { opcode: spv::Op::Variable, operands }, &mut *self.builder.declarations);
        let ty = declarations.pointer(storage, ty);
        declarations.globals.push(Global { raw, ty, annotations: Vec::new() })
    }

    pub(super) fn plain_memory(&mut self, id: GlobalId, storage: StorageClass, ty: Type) -> Memory {
        let root = self.builder.global(id);
        Memory { root, storage, unit: self.unit(ty), is_read_only: false, is_coherent: false, address: None }
    }

    /// A home for a variable that only this invocation sees. It starts as zeros, if it is in registers.
    fn private_home(&mut self, ty: Type, fits: bool) -> Result<Home> {
        let is_large = self.layout.words(ty)? > self.hardware.register_array_limit;
        if !fits && (is_large || self.unit(ty) == 8) {
            let id = self.add_global(StorageClass::Private, ty, None);
            return Ok(Home::Memory(self.plain_memory(id, StorageClass::Private, ty)));
        }
        let first = self.cells.len();
        for scalar in self.scalars(ty)? {
            if scalar.bits == 64 {
                return Err(Error::Unsupported("64-bit stage outputs".into()));
            }
            let (cell, zero) =
                (self.builder.variable(carrier(scalar).times(1).into()), self.bits(carrier(scalar), 0));
            self.builder.store(cell, zero);
            self.cells.push((cell, false));
        }
        Ok(Home::Cells(first))
    }

    pub(super) fn variable(&mut self, value: Value, pointer: Type) -> Result<Lowered> {
        let ty = self.builder.declarations.pointee(pointer).map_or(Type::Void, |(_, ty)| ty);
        let home = match self.survey.constant(Root::Local(value), None) {
            Some(constant) => Home::Table(constant, ty),
            None => self.private_home(ty, false)?,
        };
        Ok(Lowered::Pointer(Place::new(home, ty).into()))
    }

    pub(super) fn global(&mut self, id: GlobalId) -> Result<Lowered> {
        let global = &self.layout.declarations.globals[id];
        if global.storage() == Some(StorageClass::UniformConstant) {
            return Ok(Lowered::Opaque(self.builder.global(id)));
        } else if !self.globals.contains_key(&id) {
            let body = std::mem::replace(&mut self.builder.stmts, std::mem::take(&mut self.prologue));
            let place = self.declare(id, global)?;
            self.prologue = std::mem::replace(&mut self.builder.stmts, body);
            self.globals.insert(id, place);
        }
        Ok(Lowered::Pointer(self.globals[&id].clone().into()))
    }

    fn declare(&mut self, id: GlobalId, global: &Global) -> Result<Place> {
        use StorageClass::*;
        let declarations = self.layout.declarations;
        let (storage, ty) =
            declarations.pointee(global.ty).ok_or_else(|| Error::Unsupported("untyped pointers".into()))?;
        let initialiser = global.raw.operands.get(1);
        let table = match initialiser {
            Some(&Operand::Const(constant, _)) => self.survey.constant(Root::Global(id), Some(constant)),
            Some(_) => None,
            None => self.survey.constant(Root::Global(id), None),
        };
        let home = match (storage, table) {
            (Input, _) => Home::Input(id),
            (Private, Some(constant)) => return Ok(Place::new(Home::Table(constant, ty), ty)),
            (Private | Output, _) => self.private_home(ty, storage == Output)?,
            (Workgroup, _) if self.layout.is_block(ty)? => {
                Home::Memory(Memory { unit: 0, ..self.plain_memory(id, storage, ty) })
            }
            (Workgroup, _) => Home::Memory(self.plain_memory(id, storage, ty)),
            (PushConstant | Uniform | StorageBuffer, _) => self.buffer(id, storage, ty),
            _ => return Err(Error::Unsupported(format!("{storage:?} variables"))),
        };
        let place = Place::new(home, ty);
        if let Some(initialiser) = initialiser {
            let lanes = self.constant_lanes(ty, &self.layout.operand(initialiser)?.1)?;
            self.write(&place, &lanes)?;
            if storage == Workgroup {
                self.workgroup_barrier();
            }
        }
        Ok(place)
    }

    fn buffer(&mut self, id: GlobalId, storage: StorageClass, ty: Type) -> Home {
        let declarations = self.layout.declarations;
        let (global, element) = (&declarations.globals[id], declarations.element(ty));
        let is_marked = |wanted: &[Decoration]| {
            let annotations =
                global.annotations.iter().chain(declarations.annotations(element.unwrap_or(ty)));
            annotations.filter_map(Raw::as_decoration).any(|(_, which, _)| wanted.contains(&which))
        };
        let is_coherent = is_marked(&[Decoration::Coherent, Decoration::Volatile]);
        let is_constant = storage != StorageClass::StorageBuffer && !is_marked(&[Decoration::BufferBlock]);
        let may_change = is_coherent
            || self.survey.is_written(global)
            || is_marked(&[Decoration::Aliased]) && self.survey.writes_buffers;
        let memory = Memory {
            root: self.builder.global(id),
            storage: if is_constant { storage } else { StorageClass::StorageBuffer },
            unit: 0,
            is_read_only: is_constant || !may_change,
            is_coherent,
            address: None,
        };
        if element.is_some() { Home::Buffers(memory) } else { Home::Memory(memory) }
    }

    /// An index as a signed 32-bit integer.
    pub(super) fn index_value(&mut self, frame: &Frame, index: Value) -> Result<Value> {
        let index = self.tensor(frame, index)?;
        Ok(self.extend(index.lanes[0].low, index.shape.scalar.bits, true))
    }

    pub(super) fn access(&mut self, frame: &Frame, ty: Type, args: &[Value]) -> Result<Lowered> {
        let indices = args[1..].iter().map(|&index| self.index_value(frame, index));
        let mut indices: Args = indices.collect::<Result<_>>()?;
        let mut place = match self.pointer(frame, args[0])? {
            Lowered::Pointer(place) if place.device_address().is_some() => {
                return self.device_access(frame, place, &args[1..]);
            }
            Lowered::Pointer(place) => place,
            Lowered::Opaque(base) => {
                indices.insert(0, base);
                return Ok(Lowered::Opaque(self.builder.push(Kind::Access, ty, &indices)));
            }
            _ => return Err(Error::Unsupported("pointers as values".into())),
        };
        indices.into_iter().try_for_each(|index| self.step(&mut place, index))?;
        Ok(Lowered::Pointer(place))
    }

    fn step(&mut self, place: &mut Place, index: Value) -> Result<()> {
        let (layout, known) = (self.layout, self.known(index).map(|index| i64::from(index as i32) as u64));
        let (whole, part) = (place.ty, layout.member(place.ty, known.unwrap_or(0))?);
        place.ty = part;
        if let Home::Buffers(memory) = place.home {
            let pointer = self.builder.declarations.pointer(memory.storage, part);
            let root = self.builder.push(Kind::Access, pointer, &[memory.root, index]);
            place.home = Home::Memory(Memory { root, ..memory });
            return Ok(());
        }
        let stride = if place.counts_bytes() {
            let (before, next) = (place.at, layout.position_of(whole, place.at, known.unwrap_or(1))?);
            place.at = if known.is_some() { next } else { before };
            next.offset.wrapping_sub(before.offset)
        } else {
            // An index that is out of range is undefined, so the first part will do.
            place.at.offset +=
                known.map_or(Ok(None), |index| layout.word_of(whole, index))?.unwrap_or(0) as u64;
            layout.words(part)? as u64
        };
        if known.is_none() {
            let count = layout.count(whole)?.unwrap_or(0) as u32;
            place.terms.push(Term { index, stride: stride as u32, count });
        }
        Ok(())
    }

    /// Splits an integer into what varies and a constant that is added to it, looking `depth` operations back.
    pub(super) fn split_constant(&mut self, value: Value, depth: u32) -> (Value, u32) {
        if let Some(constant) = self.known(value) {
            return (self.int(0), constant as u32);
        }
        let inst = &self.builder.function[value];
        let (Kind::Pure(op), &[a, b], 1..) = (inst.kind, &inst.args[..], depth) else { return (value, 0) };
        let is_disjoint =
            |this: &Self| this.known(b).is_some_and(|bits| bits >> this.known_zeros(a, depth) == 0);
        let (op, (a, from_a)) = match op {
            Op::IOr if is_disjoint(self) => (Op::IAdd, self.split_constant(a, depth - 1)),
            Op::IAdd | Op::ISub | Op::IMul | Op::Shl => (op, self.split_constant(a, depth - 1)),
            _ => return (value, 0),
        };
        let (b, from_b, constant) = match (op, self.known(b)) {
            (Op::IAdd | Op::ISub, _) => {
                let (b, from_b) = self.split_constant(b, depth - 1);
                (b, from_b, from_a.wrapping_add(if op == Op::IAdd { from_b } else { from_b.wrapping_neg() }))
            }
            (Op::IMul, Some(factor)) => (b, 0, from_a.wrapping_mul(factor as u32)),
            (Op::Shl, Some(count)) => (b, 0, from_a.wrapping_shl(count as u32)),
            _ => return (value, 0),
        };
        if from_a == 0 && from_b == 0 { (value, 0) } else { (self.op(op, &[a, b]), constant) }
    }

    /// How many of the lowest bits of an integer are certainly 0.
    pub(super) fn known_zeros(&self, value: Value, depth: u32) -> u32 {
        if let Some(constant) = self.known(value) {
            return (constant as u32).trailing_zeros();
        }
        let inst = &self.builder.function[value];
        let (Kind::Pure(op), &[a, b], 1..) = (inst.kind, &inst.args[..], depth) else { return 0 };
        let zeros = |operand: Value| self.known_zeros(operand, depth - 1);
        match op {
            Op::IAdd | Op::ISub | Op::IOr => zeros(a).min(zeros(b)),
            Op::IAnd => zeros(a).max(zeros(b)),
            Op::IMul => (zeros(a) + zeros(b)).min(32),
            Op::Shl => (zeros(a) + self.known(b).map_or(0, |count| count as u32 % 32)).min(32),
            _ => 0,
        }
    }
}
