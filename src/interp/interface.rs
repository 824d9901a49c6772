//! What an entry point exchanges with the outside: stage inputs and outputs, and resources.

use super::data::MAX_BYTES;
use super::layout::{Layout, Position};
use super::{Binding, Error, ImageType, Result, Run, Slot};
use crate::deeper;
use crate::ir::spv::{self, BuiltIn, Decoration, ExecutionMode, ExecutionModel, StorageClass};
use crate::ir::{Class, EntryPoint, Global, Module, Scalar, Type, decoration};
use std::collections::BTreeMap;

/// The most invocations in a workgroup.
const MAX_WORKGROUP: u64 = 4096;

/// The entry point at `index`, if the interpreter can run its stage.
pub fn entry_point(module: &Module, index: usize) -> Result<&EntryPoint> {
    let entry =
        module.entry_points.get(index).ok_or_else(|| Error::Inputs(format!("no entry point {index}")))?;
    match entry.stage {
        ExecutionModel::Vertex | ExecutionModel::Fragment | ExecutionModel::GLCompute => Ok(entry),
        other => Err(Error::Unsupported(format!("the {other:?} stage"))),
    }
}

/// The part of a stage input or output variable that one slot holds.
#[derive(Clone, Copy)]
pub struct Field {
    pub slot: Slot,
    pub scalar: Scalar,
    /// Its first word in the variable.
    pub word: usize,
    pub count: usize,
    /// Whether it is the same across a primitive.
    pub flat: bool,
    /// Whether it is interpolated without perspective.
    pub linear: bool,
}

/// What a variable with a binding holds.
#[derive(Clone, Copy)]
pub enum Resource {
    Buffer { block: Type, storage: bool },
    Image { ty: ImageType, combined: bool },
    Sampler,
}

#[derive(Clone, Copy)]
pub struct Descriptor {
    pub binding: Binding,
    /// The length of its array: 1 if it is none, and `None` for a runtime array.
    pub count: Option<u64>,
    pub resource: Resource,
}

impl Layout<'_> {
    pub fn workgroup_size(&self, entry: &EntryPoint) -> Result<[u32; 3]> {
        let is_size = |global: &Global| {
            global.storage().is_none()
                && global.decoration(Decoration::BuiltIn) == Some(BuiltIn::WorkgroupSize as u32)
        };
        let sizes = match self.declarations.globals.iter().find(|(_, global)| is_size(global)) {
            Some((id, _)) => self.specialised(id)?.clone(),
            None => {
                let mode = entry.mode(ExecutionMode::LocalSize).or(entry.mode(ExecutionMode::LocalSizeId));
                mode.unwrap_or_default().iter().map(|size| self.integer(size)).collect::<Result<_>>()?
            }
        };
        let size = [0, 1, 2].map(|axis| sizes.get(axis).copied().unwrap_or(1));
        match size.into_iter().fold(1, u64::saturating_mul) {
            0 => Err(Error::Inputs("the workgroup is empty".to_owned())),
            1..=MAX_WORKGROUP => Ok(size.map(|size| size as u32)),
            _ => Err(Error::TooLarge("a workgroup of over 4096 invocations")),
        }
    }

    /// The slots of an input or output variable.
    pub fn fields(&self, global: &Global) -> Result<Vec<Field>> {
        let (mut fields, mut location) = (Vec::new(), 0);
        let Some((_, ty)) = self.declarations.pointee(global.ty) else { return Ok(fields) };
        let start = Field {
            slot: Slot::location(0),
            scalar: Scalar::I32,
            word: 0,
            count: 0,
            flat: false,
            linear: false,
        };
        self.split(ty, &|wanted| global.decoration(wanted), start, &mut location, &mut fields)?;
        Ok(fields)
    }

    fn split(
        &self,
        ty: Type,
        find: &dyn Fn(Decoration) -> Option<u32>,
        mut field: Field,
        next: &mut u32,
        fields: &mut Vec<Field>,
    ) -> Result<()> {
        *next = find(Decoration::Location).unwrap_or(*next);
        field.flat |= find(Decoration::Flat).is_some();
        field.linear |= find(Decoration::NoPerspective).is_some();
        field.count = self.words(ty)?;
        if let Slot::Location { location, component, index } = &mut field.slot {
            *location = *next;
            *component = find(Decoration::Component).unwrap_or(*component);
            *index = find(Decoration::Index).unwrap_or(*index);
        }
        let builtin = find(Decoration::BuiltIn).and_then(BuiltIn::from_u32);
        let innermost = std::iter::successors(Some(ty), |&ty| self.declarations.element(ty)).last();
        match (builtin, ty, innermost) {
            _ if field.count == 0 => {}
            (Some(builtin), _, Some(Type::Num(shape))) => {
                fields.push(Field { slot: Slot::BuiltIn(builtin), scalar: shape.scalar, ..field });
            }
            (_, Type::Num(shape), _) if !shape.is_matrix() => {
                fields.push(Field { scalar: shape.scalar, ..field });
                *next = next.wrapping_add(if shape.scalar.bits == 64 && shape.rows > 2 { 2 } else { 1 });
            }
            _ => {
                for index in 0..self.count(ty)?.unwrap_or(0) {
                    let find =
                        |wanted| decoration(self.declarations.annotations(ty), Some(index as u32), wanted);
                    let part = Field { word: field.word + self.word_of(ty, index)?.unwrap_or(0), ..field };
                    deeper(|| self.split(self.member(ty, index)?, &find, part, next, fields))?;
                }
            }
        }
        Ok(())
    }

    /// The resource that a global stands for, if it is a buffer, an image or a sampler.
    pub fn descriptor(&self, global: &Global) -> Result<Option<Descriptor>> {
        use StorageClass::{StorageBuffer, Uniform, UniformConstant};
        let variable = global.storage().and(self.declarations.pointee(global.ty));
        let Some((class @ (StorageBuffer | Uniform | UniformConstant), whole)) = variable else {
            return Ok(None);
        };
        let element = self.declarations.element(whole);
        let ty = element.unwrap_or(whole);
        let opcode = match self.declarations.kind(ty) {
            Some(crate::ir::TypeKind::Opaque(raw)) => Some(raw.opcode),
            _ => None,
        };
        let resource = match (ImageType::of(ty, self.declarations), opcode) {
            (Some(ty), _) => Resource::Image { ty, combined: opcode == Some(spv::Op::TypeSampledImage) },
            (_, Some(spv::Op::TypeSampler)) => Resource::Sampler,
            _ if class == UniformConstant => return Ok(None),
            _ => {
                let old_style = decoration(self.declarations.annotations(ty), None, Decoration::BufferBlock);
                Resource::Buffer { block: ty, storage: class == StorageBuffer || old_style.is_some() }
            }
        };
        let [set, binding] = [Decoration::DescriptorSet, Decoration::Binding]
            .map(|wanted| global.decoration(wanted).unwrap_or(0));
        let count = if element.is_some() { self.count(whole)? } else { Some(1) };
        Ok(Some(Descriptor { binding: Binding { set, binding }, count, resource }))
    }

    /// Every descriptor, gathered by binding since several variables may share one.
    pub fn descriptors(&self) -> Result<BTreeMap<Binding, Vec<Descriptor>>> {
        let mut bindings = BTreeMap::<_, Vec<_>>::new();
        for global in self.declarations.globals.values() {
            if let Some(descriptor) = self.descriptor(global)? {
                bindings.entry(descriptor.binding).or_default().push(descriptor);
            }
        }
        Ok(bindings)
    }

    /// The scalars of a buffer that is seen as each of `blocks`, and the bytes that the largest view needs.
    ///
    /// A view with floats, and then one with several kinds of scalar, is the likeliest to be the true one.
    /// The choice does not depend on the order of `blocks`.
    pub fn runs(
        &self,
        blocks: impl Iterator<Item = Type>,
        runtime_length: impl Fn(u64, u64) -> u64,
    ) -> Result<(Vec<Run>, usize)> {
        let (mut best, mut size) = (None, 0);
        for block in blocks {
            let mut runs = Vec::new();
            self.leaves(block, Position::default(), &runtime_length, &mut |offset, leaf| {
                Run::append(&mut runs, (offset as usize).min(MAX_BYTES), leaf.scalar());
            })?;
            size = runs.iter().map(|run| run.end()).fold(size, usize::max);
            let mixed = runs.iter().any(|run| run.scalar != runs[0].scalar);
            best = best.max(Some((runs.iter().any(|run| run.scalar.class == Class::Float), mixed, runs)));
        }
        if size > MAX_BYTES {
            return Err(Error::TooLarge("a buffer of over 256 MiB"));
        }
        Ok((best.map(|(_, _, runs)| runs).unwrap_or_default(), size))
    }
}

/// The block types among some descriptors.
pub fn blocks(descriptors: &[Descriptor]) -> impl Iterator<Item = Type> {
    descriptors.iter().filter_map(|descriptor| match descriptor.resource {
        Resource::Buffer { block, .. } => Some(block),
        _ => None,
    })
}

/// The image types among some descriptors.
pub fn images(descriptors: &[Descriptor]) -> impl Iterator<Item = ImageType> {
    descriptors.iter().filter_map(|descriptor| match descriptor.resource {
        Resource::Image { ty, .. } => Some(ty),
        _ => None,
    })
}
