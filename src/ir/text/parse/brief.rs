//! What a hand-written text may leave out: brief declarations of variables, and the entry point.

use super::{Parsed, Parser};
use crate::ir::text::lexer::Sort;
use crate::ir::{
    Class, EntryPoint, Global, GlobalId, Operand, Raw, Shape, Type, TypeDef, TypeKind, decoration, spv,
};
use hashbrown::HashMap;
use spv::{Decoration, ExecutionMode, ExecutionModel, StorageClass};

/// What is filled in once every declaration has been read.
#[derive(Default)]
pub(super) struct Defaults {
    pub capabilities: Option<Vec<spv::Capability>>,
    pub has_entry: bool,
    /// The entry points that list no interface.
    pub without_interface: Vec<usize>,
    /// Inputs that a fragment shader cannot interpolate.
    flat: Vec<GlobalId>,
    /// The next free location of inputs and of outputs, and the next free binding.
    next_slot: HashMap<Option<StorageClass>, u32>,
    texture: Option<Type>,
    laid_out: HashMap<(Type, u32), Layout>,
}

/// A type with explicit offsets and strides.
#[derive(Clone, Copy)]
struct Layout {
    ty: Type,
    size: u32,
    align: u32,
    matrix_stride: Option<u32>,
}

fn raw(opcode: spv::Op, words: &[u32]) -> Raw {
    Raw { opcode, operands: words.iter().copied().map(Operand::Literal).collect() }
}

fn decorate(which: Decoration, words: &[u32]) -> Raw {
    raw(spv::Op::Decorate, &[&[which as u32], words].concat())
}

fn round_up(size: u32, align: u32) -> u32 {
    size.div_ceil(align).saturating_mul(align)
}

pub(super) fn default_modes(stage: ExecutionModel) -> Vec<Raw> {
    match stage {
        ExecutionModel::Fragment => {
            vec![raw(spv::Op::ExecutionMode, &[ExecutionMode::OriginUpperLeft as u32])]
        }
        ExecutionModel::GLCompute => {
            vec![raw(spv::Op::ExecutionMode, &[ExecutionMode::LocalSize as u32, 1, 1, 1])]
        }
        _ => Vec::new(),
    }
}

impl Parser<'_> {
    pub(super) fn apply_defaults(&mut self) -> Parsed {
        if !self.defaults.has_entry {
            let (stage, function) = (ExecutionModel::Fragment, self.main());
            let (name, interface, modes) = ("main".to_owned(), Vec::new(), default_modes(stage));
            self.module.entry_points.push(EntryPoint { stage, function, name, interface, modes });
            self.defaults.without_interface.push(0);
        }
        if self.pending.len() < self.module.functions.len() {
            return Err(self.expected("the code of `main`"));
        }
        let module = &mut self.module;
        let is_listed = |global: &Global| match global.storage() {
            Some(StorageClass::Input | StorageClass::Output) => true,
            storage => storage.is_some() && module.minor_version >= 4,
        };
        for &index in &self.defaults.without_interface {
            let listed = module.declarations.globals.iter().filter(|(_, global)| is_listed(global));
            module.entry_points[index].interface = listed.map(|(id, _)| id).collect();
        }
        if module.entry_points.iter().any(|entry| entry.stage == ExecutionModel::Fragment) {
            for &id in &self.defaults.flat {
                module.declarations.globals[id].annotations.push(decorate(Decoration::Flat, &[]));
            }
        }
        if let Some(capabilities) = self.defaults.capabilities.take() {
            module.capabilities = capabilities;
        }
        Ok(())
    }

    /// Reads the rest of a line such as `input a b: f32`.
    pub(super) fn brief_variables(&mut self, keyword: &str) -> Parsed {
        let mut names = Vec::new();
        while self.peek().sort == Sort::Word || names.is_empty() {
            names.push(self.peek());
            self.word("a name", Some)?;
            self.eat(',');
        }
        let (storage, pointee) = match keyword {
            "texture" => (StorageClass::UniformConstant, self.texture()),
            _ => {
                self.expect(':')?;
                match keyword {
                    "input" => (StorageClass::Input, self.ty()?),
                    "output" => (StorageClass::Output, self.ty()?),
                    "private" => (StorageClass::Private, self.ty()?),
                    "shared" => (StorageClass::Workgroup, self.ty()?),
                    "uniform" => (StorageClass::Uniform, self.buffer_block(16)?),
                    _ => (StorageClass::StorageBuffer, self.buffer_block(1)?),
                }
            }
        };
        let mut declaration = raw(spv::Op::Variable, &[storage as u32]);
        if self.eat('=') {
            let (id, _) = self.constant(Some(pointee))?;
            declaration.operands.push(Operand::Const(id, pointee));
        }
        let given = self.annotations()?;
        let ty = self.module.declarations.pointer(storage, pointee);
        for name in names {
            let text = Operand::Text(name.text.as_bytes().into());
            let mut annotations = vec![Raw { opcode: spv::Op::Name, operands: vec![text] }];
            annotations.extend(self.slot(storage, pointee, &given).into_iter().chain(given.iter().cloned()));
            let id =
                self.module.declarations.globals.push(Global { raw: declaration.clone(), ty, annotations });
            if self.globals.insert(name.text, id).is_some() {
                return Err(self.error(name, "this name is defined twice"));
            }
            let is_smooth = |s: Shape| {
                s.scalar.class == Class::Bool || s.scalar.class == Class::Float && s.scalar.bits < 64
            };
            let needs_flat = storage == StorageClass::Input && pointee.shape().is_some_and(|s| !is_smooth(s));
            if needs_flat && decoration(&given, None, Decoration::Flat).is_none() {
                self.defaults.flat.push(id);
            }
        }
        Ok(())
    }

    /// The decorations that give a variable the next free location or binding, unless it has its own.
    fn slot(&mut self, storage: StorageClass, pointee: Type, given: &[Raw]) -> Vec<Raw> {
        let has = |which| decoration(given, None, which).is_some();
        let declarations = &self.module.declarations;
        let (count, shape) = match pointee {
            Type::Num(shape) => (1, Some(shape)),
            _ => (
                declarations.member_count(pointee).unwrap_or(1),
                declarations.element(pointee).and_then(Type::shape),
            ),
        };
        let each = shape.map_or(1, |s| {
            u32::from(s.columns) * (u32::from(s.rows) * u32::from(s.scalar.bits)).div_ceil(128)
        });
        let locations = each.saturating_mul(count as u32);
        let mut take = |counter, count: u32| {
            let next = self.defaults.next_slot.entry(counter).or_default();
            std::mem::replace(next, next.saturating_add(count))
        };
        match storage {
            StorageClass::Private | StorageClass::Workgroup => Vec::new(),
            _ if has(Decoration::BuiltIn) || has(Decoration::Location) || has(Decoration::Binding) => {
                Vec::new()
            }
            StorageClass::Input | StorageClass::Output => {
                vec![decorate(Decoration::Location, &[take(Some(storage), locations)])]
            }
            _ => vec![
                decorate(Decoration::DescriptorSet, &[0]),
                decorate(Decoration::Binding, &[take(None, 1)]),
            ],
        }
    }

    fn define(&mut self, kind: TypeKind, annotations: Vec<Raw>) -> Type {
        Type::Def(self.module.declarations.types.push(TypeDef { kind, annotations }))
    }

    /// The type of a two-dimensional image of floats with its sampler.
    fn texture(&mut self) -> Type {
        if let Some(ty) = self.defaults.texture {
            return ty;
        }
        let mut image = raw(spv::Op::TypeImage, &[spv::Dim::Dim2D as u32, 0, 0, 0, 1, 0]);
        image.operands.insert(0, Operand::Type(Type::F32));
        let operands = vec![Operand::Type(self.define(TypeKind::Opaque(image), Vec::new()))];
        let ty =
            self.define(TypeKind::Opaque(Raw { opcode: spv::Op::TypeSampledImage, operands }), Vec::new());
        *self.defaults.texture.insert(ty)
    }

    /// Reads the types of a block's members. Its arrays and structs are aligned to at least `grid` bytes.
    fn buffer_block(&mut self, grid: u32) -> Parsed<Type> {
        let members = self.list(Self::ty)?;
        Ok(self.lay_out_struct(&members, grid, vec![decorate(Decoration::Block, &[])])?.ty)
    }

    fn lay_out_struct(&mut self, members: &[Type], grid: u32, mut annotations: Vec<Raw>) -> Parsed<Layout> {
        let (mut parts, mut size, mut align) = (Vec::new(), 0, grid);
        for (&member, index) in members.iter().zip(0..) {
            let part = self.lay_out(member, grid)?;
            let offset = round_up(size, part.align);
            let mut add =
                |words: &[u32]| annotations.push(raw(spv::Op::MemberDecorate, &[&[index], words].concat()));
            add(&[Decoration::Offset as u32, offset]);
            if let Some(stride) = part.matrix_stride {
                add(&[Decoration::ColMajor as u32]);
                add(&[Decoration::MatrixStride as u32, stride]);
            }
            (size, align) = (offset.saturating_add(part.size), align.max(part.align));
            parts.push(part.ty);
        }
        let ty = self.define(TypeKind::Struct(parts), annotations);
        Ok(Layout { ty, size: round_up(size, align), align, matrix_stride: None })
    }

    fn lay_out(&mut self, ty: Type, grid: u32) -> Parsed<Layout> {
        if let Some(&known) = self.defaults.laid_out.get(&(ty, grid)) {
            return Ok(known);
        }
        let layout = self.nested(|parser| match (ty, parser.module.declarations.kind(ty).cloned()) {
            (Type::Num(shape), _) if shape.scalar.class != Class::Bool => {
                let bytes = u32::from(shape.scalar.bits / 8);
                let align = bytes * u32::from(shape.rows).next_power_of_two();
                Ok(match shape.is_matrix().then_some(align.max(grid)) {
                    Some(align) => Layout {
                        ty,
                        size: align * u32::from(shape.columns),
                        align,
                        matrix_stride: Some(align),
                    },
                    None => Layout { ty, size: bytes * u32::from(shape.rows), align, matrix_stride: None },
                })
            }
            (_, Some(TypeKind::Struct(members))) => parser.lay_out_struct(&members, grid, Vec::new()),
            (_, Some(TypeKind::Array { element, length })) => {
                let part = parser.lay_out(element, grid)?;
                let align = part.align.max(grid);
                let stride = round_up(part.size, align);
                let count = parser.module.declarations.member_count(ty).unwrap_or(0);
                let annotations = vec![decorate(Decoration::ArrayStride, &[stride])];
                let ty = parser.define(TypeKind::Array { element: part.ty, length }, annotations);
                Ok(Layout { ty, size: stride.saturating_mul(count as u32), align, ..part })
            }
            _ => Err(parser.error(parser.peek(), "a buffer holds only numbers, arrays and structs")),
        })?;
        self.defaults.laid_out.insert((ty, grid), layout);
        Ok(layout)
    }
}
