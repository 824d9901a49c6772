//! Lowers the interface, variables, loads, stores and atomics.

use super::emit::Id;
use super::lower::{Lowerer, Val, WHOLE_LIMIT};
use super::program::{Expr, Floats, Node, Path, Root};
use super::{I32, number};
use shaderegg::ir::{Class, Op, Scalar, Shape, spv};
use spv::{BuiltIn, Decoration, StorageClass};

pub const WORKGROUP_SIZE: u32 = 4;
const DEVICE: u32 = spv::Scope::Device as u32;

/// The module's variables, each declared when it is first needed.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Variable {
    BuiltIn(BuiltIn),
    Varying(Shape),
    Uniform(Shape),
    Counters,
    Digest,
    Data(Root, Shape),
}

/// The address of something, through the indices that are yet to be applied.
struct Address {
    storage: StorageClass,
    base: Id,
    indices: Vec<Id>,
}

impl Lowerer<'_> {
    fn array(&mut self, element: Id, length: Option<u32>, stride: Option<u32>) -> Id {
        let words: Vec<u32> =
            [element].into_iter().chain(length.map(|count| self.out.index(count))).collect();
        let opcode = if length.is_some() { spv::Op::TypeArray } else { spv::Op::TypeRuntimeArray };
        let Some(stride) = stride else { return self.out.declare(opcode, None, &words) };
        let id = self.out.declare_anew(opcode, None, &words);
        self.out.decorate(id, Decoration::ArrayStride, &[stride]);
        id
    }

    fn record(&mut self, shape: Shape) -> Id {
        let one = self.out.ty(shape);
        let many = self.array(one, Some(4), None);
        self.out.declare(spv::Op::TypeStruct, None, &[one, many])
    }

    fn laid_out(&mut self, members: &[Id]) -> Id {
        let id = self.out.declare_anew(spv::Op::TypeStruct, None, members);
        (0..members.len() as u32)
            .for_each(|at| self.out.decorate_member(id, at, Decoration::Offset, &[16 * at]));
        id
    }

    fn block(&mut self, member: Id) -> Id {
        let id = self.laid_out(&[member]);
        self.out.decorate(id, Decoration::Block, &[]);
        id
    }

    /// A buffer with an element for each invocation.
    fn buffer(&mut self, element: Id, stride: u32) -> (StorageClass, Id) {
        let elements = self.array(element, None, Some(stride));
        (StorageClass::StorageBuffer, self.block(elements))
    }

    fn pointee(&mut self, variable: Variable) -> (StorageClass, Id) {
        let (is_fragment, word) = (self.program.is_fragment, self.out.ty(I32));
        match variable {
            Variable::BuiltIn(BuiltIn::LocalInvocationIndex | BuiltIn::VertexIndex) => {
                (StorageClass::Input, word)
            }
            Variable::BuiltIn(_) => (StorageClass::Input, self.out.ty(Scalar::I32.times(3))),
            Variable::Varying(shape) if is_fragment => (StorageClass::Input, self.out.ty(shape)),
            Variable::Varying(shape) => {
                let element = self.out.ty(shape);
                self.buffer(element, 16)
            }
            Variable::Uniform(shape) => {
                let member = self.out.ty(shape);
                let block = self.block(member);
                if shape.is_matrix() {
                    self.out.decorate_member(block, 0, Decoration::ColMajor, &[]);
                    self.out.decorate_member(block, 0, Decoration::MatrixStride, &[16]);
                }
                (StorageClass::Uniform, block)
            }
            Variable::Digest if is_fragment => (StorageClass::Output, word),
            Variable::Digest | Variable::Counters => self.buffer(word, 4),
            Variable::Data(Root::Result, shape) if is_fragment => (StorageClass::Output, self.record(shape)),
            Variable::Data(Root::Result, shape) => {
                let one = self.out.ty(shape);
                let many = self.array(one, Some(4), Some(16));
                let record = self.laid_out(&[one, many]);
                self.buffer(record, 80)
            }
            Variable::Data(Root::Shared, shape) => {
                let record = self.record(shape);
                (StorageClass::Workgroup, self.array(record, Some(WORKGROUP_SIZE), None))
            }
            Variable::Data(_, shape) => (StorageClass::Private, self.record(shape)),
        }
    }

    fn address_of(&mut self, variable: Variable) -> Address {
        let (storage, base) = match self.globals.iter().find(|(known, ..)| *known == variable) {
            Some(&(_, storage, id)) => (storage, id),
            None => self.declare_global(variable),
        };
        let indices = match (storage, variable) {
            (StorageClass::Uniform, _) | (_, Variable::Counters) => vec![self.out.index(0)],
            (StorageClass::StorageBuffer, _) => {
                vec![self.out.index(0), self.invocation(BuiltIn::GlobalInvocationId).id]
            }
            (StorageClass::Workgroup, _) => vec![self.invocation(BuiltIn::LocalInvocationIndex).id],
            _ => Vec::new(),
        };
        Address { storage, base, indices }
    }

    fn declare_global(&mut self, variable: Variable) -> (StorageClass, Id) {
        let (storage, pointee) = self.pointee(variable);
        let mut words = vec![storage as u32];
        if matches!(storage, StorageClass::Private | StorageClass::Output) {
            words.push(self.out.declare(spv::Op::ConstantNull, Some(pointee), &[]));
        }
        let pointer = self.out.pointer(storage, pointee);
        let (id, slot) =
            (self.out.declare_anew(spv::Op::Variable, Some(pointer), &words), self.globals.len() as u32);
        match (variable, storage) {
            (Variable::BuiltIn(which), _) => self.out.decorate(id, Decoration::BuiltIn, &[which as u32]),
            (_, StorageClass::Input | StorageClass::Output) => {
                self.out.decorate(id, Decoration::Location, &[5 * slot])
            }
            (_, StorageClass::Private | StorageClass::Workgroup) => {}
            _ => {
                self.out.decorate(id, Decoration::DescriptorSet, &[0]);
                self.out.decorate(id, Decoration::Binding, &[slot]);
            }
        }
        if !self.program.as_vertex
            && storage == StorageClass::Input
            && variable == Variable::Varying(Scalar::I32.times(4))
        {
            self.out.decorate(id, Decoration::Flat, &[]);
        }
        self.globals.push((variable, storage, id));
        (storage, id)
    }

    fn access(&mut self, address: &Address, more: &[Id], pointee: Id) -> Id {
        let words = [&[address.base], &address.indices[..], more].concat();
        let pointer = self.out.pointer(address.storage, pointee);
        if words.len() == 1 { address.base } else { self.out.value(spv::Op::AccessChain, pointer, &words) }
    }

    fn read(&mut self, address: &Address, more: &[Id], shape: Shape) -> Val {
        let ty = self.out.ty(shape);
        let pointer = self.access(address, more, ty);
        self.emit(spv::Op::Load, shape, &[pointer])
    }

    fn write(&mut self, address: &Address, more: &[Id], value: Val) {
        let ty = self.out.ty(value.shape);
        let pointer = self.access(address, more, ty);
        self.out.effect(spv::Op::Store, &[pointer, value.id]);
    }

    fn invocation(&mut self, which: BuiltIn) -> Val {
        let which = if self.program.as_vertex { BuiltIn::VertexIndex } else { which };
        let address = self.address_of(Variable::BuiltIn(which));
        let lane = (which == BuiltIn::GlobalInvocationId).then(|| self.out.index(0));
        self.read(&address, lane.as_slice(), I32)
    }

    pub fn input(&mut self, variable: Variable, shape: Shape) -> Val {
        let address = self.address_of(variable);
        let value = self.read(&address, &[], shape);
        self.made_whole(value)
    }

    /// Brings a float from outside into the program's range.
    fn made_whole(&mut self, value: Val) -> Val {
        if self.program.floats == Floats::Any || value.shape.scalar.class != Class::Float {
            return value;
        }
        self.by_columns(value, |this, column| {
            let clamped = this.clamp(column, -WHOLE_LIMIT, WHOLE_LIMIT);
            Val { bound: WHOLE_LIMIT, ..this.raw(Op::Floor, column.shape, &[clamped]) }
        })
    }

    /// The memory that stands for `root` where that cannot hold this shape.
    fn usable(&self, root: Root, shape: Shape) -> Root {
        match root {
            Root::Pointee if self.frame.parameters.is_none_or(|(_, value)| value.shape != shape) => {
                Root::Local(0)
            }
            Root::Result if shape.scalar.bits != 32 || shape.is_matrix() => Root::Private,
            Root::Shared if shape != I32 || self.program.is_fragment || self.program.as_vertex => {
                Root::Record(0)
            }
            _ => root,
        }
    }

    /// The address of `root`, and the shape that it is declared with if it is no struct.
    fn locate(&mut self, root: Root, shape: Shape) -> (Address, Option<Shape>) {
        let local = |base| Address { storage: StorageClass::Function, base, indices: Vec::new() };
        match self.usable(root, shape) {
            Root::Pointee => (local(self.frame.parameters.unwrap().0), Some(shape)),
            Root::Local(number) => {
                let declared = if number % 2 == 1 { super::lower::signed(shape) } else { shape };
                (local(self.local(Root::Local(number), declared)), Some(declared))
            }
            root @ Root::Record(_) => (local(self.local(root, shape)), None),
            root => (self.address_of(Variable::Data(root, shape)), None),
        }
    }

    pub fn local(&mut self, root: Root, shape: Shape) -> Id {
        if let Some(&id) = self.frame.locals.get(&(root, shape)) {
            return id;
        }
        let ty = if matches!(root, Root::Record(_)) { self.record(shape) } else { self.out.ty(shape) };
        let initial = match root {
            Root::Local(at) => self.out.constant(&number(shape, f64::from(at + 1))),
            _ => self.out.declare(spv::Op::ConstantNull, Some(ty), &[]),
        };
        let id = self.out.local(ty, initial);
        self.frame.locals.insert((root, shape), id);
        id
    }

    fn member(&mut self, path: Path, index: &Expr) -> Vec<Id> {
        match path {
            Path::One => vec![self.out.index(0)],
            _ => vec![self.out.index(1), self.two_bits(index).id],
        }
    }

    /// The whole struct's type, pointer and value, and the element, where composite instructions can reach it.
    fn by_value(&mut self, address: &Address, path: Path, shape: Shape, index: &Expr) -> Option<[u32; 4]> {
        let Node::Const(index) = &index.node else { return None };
        (path == Path::ByValue && address.storage != StorageClass::StorageBuffer).then(|| {
            let ty = self.record(shape);
            let pointer = self.access(address, &[], ty);
            [ty, pointer, self.out.value(spv::Op::Load, ty, &[pointer]), index.lanes[0] as u32 & 3]
        })
    }

    pub fn load(&mut self, root: Root, path: Path, shape: Shape, index: &Expr) -> Val {
        let (address, plain) = self.locate(root, shape);
        let value = if let Some(declared) = plain {
            let value = self.read(&address, &[], declared);
            self.cast(value, shape)
        } else if let Some([_, _, whole, element]) = self.by_value(&address, path, shape, index) {
            self.emit(spv::Op::CompositeExtract, shape, &[whole, 1, element])
        } else {
            let member = self.member(path, index);
            self.read(&address, &member, shape)
        };
        if address.storage == StorageClass::StorageBuffer { self.made_whole(value) } else { value }
    }

    pub fn store(&mut self, root: Root, path: Path, value: Val, index: &Expr) {
        let ((address, plain), value) = (self.locate(root, value.shape), self.within(value, WHOLE_LIMIT));
        if let Some(declared) = plain {
            let value = self.cast(value, declared);
            self.write(&address, &[], value);
        } else if let Some([ty, pointer, whole, element]) = self.by_value(&address, path, value.shape, index)
        {
            let whole = self.out.value(spv::Op::CompositeInsert, ty, &[value.id, whole, 1, element]);
            self.out.effect(spv::Op::Store, &[pointer, whole]);
        } else {
            let member = self.member(path, index);
            self.write(&address, &member, value);
        }
    }

    pub fn copy(&mut self, roots: [Root; 2], shape: Shape) {
        let ty = self.record(shape);
        let [target, source] = roots.map(|root| {
            let is_record = matches!(root, Root::Record(_) | Root::Private | Root::Shared);
            let (address, _) = self.locate(if is_record { root } else { Root::Record(1) }, shape);
            self.access(&address, &[], ty)
        });
        if roots[0] == Root::Record(0) {
            self.out.effect(spv::Op::CopyMemory, &[target, source]);
        } else {
            let whole = self.out.value(spv::Op::Load, ty, &[source]);
            self.out.effect(spv::Op::Store, &[target, whole]);
        }
    }

    /// Workgroup memory starts undefined.
    pub fn clear_shared(&mut self) {
        let (address, ty) = (self.address_of(Variable::Data(Root::Shared, I32)), self.record(I32));
        let words = [self.access(&address, &[], ty), self.out.declare(spv::Op::ConstantNull, Some(ty), &[])];
        self.out.effect(spv::Op::Store, &words);
    }

    /// Mixes every lane of a value into the digest.
    pub fn observe(&mut self, value: Val) {
        if !value.shape.is_scalar() {
            let (part, count) = value.shape.parts();
            for at in 0..count.into() {
                let part =
                    Val { bound: value.bound, ..self.emit(spv::Op::CompositeExtract, part, &[value.id, at]) };
                self.observe(part);
            }
            return;
        }
        let (word, address) = (self.word(value), self.address_of(Variable::Digest));
        let factors = [self.read(&address, &[], I32), self.number(I32, 31.0)];
        let terms = [self.raw(Op::IMul, I32, &factors), word];
        let digest = self.raw(Op::IAdd, I32, &terms);
        self.write(&address, &[], digest);
    }

    pub fn atomic(&mut self, opcode: spv::Op, is_shared: bool, value: Val, index: &Expr) {
        let (ty, is_shared) = (self.out.ty(I32), is_shared || self.program.is_fragment);
        let pointer = if is_shared {
            // Each operation has its own counter, so that the order of invocations does not matter.
            let (address, counter) =
                (self.address_of(Variable::Counters), opcode as u32 - spv::Op::AtomicIAdd as u32);
            let counter = self.out.index(counter);
            self.access(&address, &[counter], ty)
        } else {
            let ((address, _), member) = (self.locate(Root::Result, I32), self.member(Path::Many, index));
            self.access(&address, &member, ty)
        };
        let words = [pointer, self.out.index(DEVICE), self.out.index(0), value.id];
        let before = self.emit(opcode, I32, &words);
        if !is_shared {
            self.observe(before);
        }
    }

    pub fn exchange(&mut self) {
        use spv::MemorySemantics as Semantics;
        let scope = self.out.index(spv::Scope::Workgroup as u32);
        let semantics = self.out.index((Semantics::ACQUIRE_RELEASE | Semantics::WORKGROUP_MEMORY).bits());
        self.out.effect(spv::Op::ControlBarrier, &[scope, scope, semantics]);
        let pair = [self.invocation(BuiltIn::LocalInvocationIndex), self.number(I32, 1.0)];
        let indices = vec![self.raw(Op::IXor, I32, &pair).id];
        let address = Address { indices, ..self.address_of(Variable::Data(Root::Shared, I32)) };
        let [zero, one] = [0, 1].map(|index| self.out.index(index));
        let theirs = [&[zero][..], &[one, zero], &[one, one]].map(|member| self.read(&address, member, I32));
        self.out.effect(spv::Op::ControlBarrier, &[scope, scope, semantics]);
        theirs.into_iter().for_each(|value| self.observe(value));
    }
}
