//! Image instructions: decodes their operands for the sampler.

use super::arithmetic::misfit;
use super::data::size_of;
use super::group::neighbours;
use super::intrinsic::Call;
use super::machine::{Machine, Register};
use super::memory::{Pointer, Space};
use super::{ImageType, Lookup, Result, Texel, Texture, Words};
use crate::ir::spv::{self, BuiltIn, Dim, ImageOperands as Mask};
use crate::ir::{Class, Scalar, Type};
use smallvec::smallvec;

/// What an image instruction does with the texels.
#[derive(Clone, Copy, PartialEq)]
enum Action {
    Sample,
    Gather,
    Fetch,
    Write,
    QueryLod,
}

/// The operands of an instruction that takes coordinates.
struct Access<'c> {
    call: Call<'c>,
    action: Action,
    ty: ImageType,
    projective: bool,
    sparse: bool,
    handle: Register,
    coordinates: Register,
    reference: Option<Register>,
    /// The arguments that the mask of image operands describes.
    optional: &'c [Register],
}

impl<'c> Access<'c> {
    fn decode(call: Call<'c>, ty: ImageType) -> Result<Self> {
        use spv::Op::*;
        let (action, compares, projective) = match call.opcode {
            ImageSampleImplicitLod
            | ImageSampleExplicitLod
            | ImageSparseSampleImplicitLod
            | ImageSparseSampleExplicitLod => (Action::Sample, false, false),
            ImageSampleDrefImplicitLod
            | ImageSampleDrefExplicitLod
            | ImageSparseSampleDrefImplicitLod
            | ImageSparseSampleDrefExplicitLod => (Action::Sample, true, false),
            ImageSampleProjImplicitLod | ImageSampleProjExplicitLod => (Action::Sample, false, true),
            ImageSampleProjDrefImplicitLod | ImageSampleProjDrefExplicitLod => (Action::Sample, true, true),
            ImageGather | ImageSparseGather => (Action::Gather, false, false),
            ImageDrefGather | ImageSparseDrefGather => (Action::Gather, true, false),
            ImageFetch | ImageSparseFetch | ImageRead | ImageSparseRead => (Action::Fetch, false, false),
            ImageWrite => (Action::Write, false, false),
            ImageQueryLod => (Action::QueryLod, false, false),
            _ => return Err(call.unsupported()),
        };
        let fixed = if compares || matches!(action, Action::Gather | Action::Write) { 3 } else { 2 };
        Ok(Self {
            call,
            action,
            ty,
            projective,
            sparse: call.is_within(ImageSparseSampleImplicitLod, ImageSparseRead),
            handle: call.arg(0)?,
            coordinates: call.arg(1)?,
            reference: compares.then(|| call.arg(2)).transpose()?,
            optional: call.args.get(fixed..).ok_or_else(|| misfit(call.opcode))?,
        })
    }

    /// The arguments from those of an image operand onwards, if it is present.
    fn operands(&self, wanted: Mask) -> Option<&[Register]> {
        let mask = Mask::from_bits_truncate(self.call.literal(0));
        let bare = Mask::NON_PRIVATE_TEXEL
            | Mask::VOLATILE_TEXEL
            | Mask::SIGN_EXTEND
            | Mask::ZERO_EXTEND
            | Mask::NONTEMPORAL;
        let earlier = (mask - bare).bits() & (wanted.bits() - 1);
        let position = earlier.count_ones() + u32::from(earlier & Mask::GRAD.bits() != 0);
        self.optional.get(position as usize..).filter(|_| mask.contains(wanted))
    }

    fn operand(&self, wanted: Mask) -> Option<Register> {
        self.operands(wanted)?.first().copied()
    }

    /// How many coordinates come before the layer or the divisor.
    fn spatial(&self) -> usize {
        if self.ty.dim == Dim::DimCube { 3 } else { self.ty.axes() }
    }
}

/// A lane at another width.
fn convert(lane: u64, from: Scalar, to: Scalar) -> u64 {
    match from.class {
        _ if from.bits == to.bits => lane,
        Class::Float => to.nearest(from.to_float(lane)),
        Class::Signed => from.to_signed(lane) as u64 & to.mask(),
        _ => lane & to.mask(),
    }
}

impl Machine<'_> {
    fn floats(&self, register: Register, lane: usize) -> [f64; 4] {
        let (shape, words) = (register.ty.shape(), self.read(register, lane));
        std::array::from_fn(|at| {
            shape.zip(words.get(at)).map_or(0.0, |(shape, &word)| shape.scalar.to_float(word))
        })
    }

    /// The number of the image that a handle names, and all that is needed to sample it.
    fn texture(&self, handle: &[u64], ty: ImageType) -> (usize, Texture<'_>) {
        let (images, samplers) = (&self.resources.images, &self.resources.samplers);
        let index = |at: usize, count: usize| handle.get(at).map_or(0, |&index| index as usize % count);
        let image = index(0, images.len());
        (image, Texture { image: &images[image], ty, sampler: samplers[index(1, samplers.len())] })
    }

    fn image_type(&self, call: Call, ty: Type) -> Result<ImageType> {
        ImageType::of(ty, &self.module.declarations).ok_or_else(|| misfit(call.opcode))
    }

    pub fn image_instruction(&mut self, call: Call) -> Result<()> {
        use spv::Op::*;
        let first = call.arg(0)?;
        match call.opcode {
            SampledImage => self.each(call, |machine, lane| {
                let sampler = machine.read(call.arg(1)?, lane).last().copied().unwrap_or(0);
                Ok(smallvec![machine.scalar(first, lane), sampler])
            }),
            Image => self.each(call, |machine, lane| Ok(smallvec![machine.scalar(first, lane), 0])),
            ImageSparseTexelsResident => self.each(call, |_, _| Ok(smallvec![1])),
            ImageTexelPointer => self.each(call, |machine, lane| machine.texel_pointer(call, lane)),
            ImageQuerySize | ImageQuerySizeLod | ImageQueryLevels | ImageQuerySamples => {
                self.each(call, |machine, lane| machine.query(call, lane))
            }
            _ => {
                let access = Access::decode(call, self.image_type(call, first.ty)?)?;
                let texels =
                    if access.sparse { self.layout.member(call.result.ty, 1)? } else { call.result.ty };
                let to = texels.shape().map_or(access.ty.scalar, |shape| shape.scalar);
                self.each(call, |machine, lane| {
                    let (texel, from) = match access.action {
                        Action::Fetch | Action::Write => (machine.transfer(&access, lane)?, access.ty.scalar),
                        Action::Gather => (machine.gather(&access, lane)?, access.ty.scalar),
                        Action::Sample => (machine.sample(&access, lane), access.ty.scalar),
                        Action::QueryLod => (machine.query_lod(&access, lane), Scalar::F32),
                    };
                    let residency = access.sparse.then_some(0);
                    Ok(residency.into_iter().chain(texel.map(|lane| convert(lane, from, to))).collect())
                })
            }
        }
    }

    fn query(&mut self, call: Call, lane: usize) -> Result<Words> {
        let (handle, level) = (call.arg(0)?, call.arg(1).map_or(0, |level| self.scalar(level, lane)));
        let (_, Texture { image, ty, .. }) =
            self.texture(self.read(handle, lane), self.image_type(call, handle.ty)?);
        let words = match call.opcode {
            spv::Op::ImageQueryLevels => smallvec![image.levels.into()],
            spv::Op::ImageQuerySamples => smallvec![image.samples.into()],
            _ => {
                let layers = image.layers / if ty.dim == Dim::DimCube { 6 } else { 1 };
                let size = image.level_size(level as u8).into_iter().take(ty.axes()).map(|size| size as u64);
                size.chain([layers.into()]).collect()
            }
        };
        self.concrete.undefined |= level >= image.levels.into();
        Ok(words)
    }

    fn texel_pointer(&mut self, call: Call, lane: usize) -> Result<Words> {
        let variable = call.arg(0)?;
        let declared = self.pointee(variable.ty)?;
        let (handle, ty) =
            (self.load(self.pointer(variable, lane), declared)?, self.image_type(call, declared)?);
        let (number, texture) = self.texture(&handle, ty);
        let index =
            texture.locate(self.integers(call.arg(1)?, lane), 0, self.integers(call.arg(2)?, lane)[0]);
        let offset = index.map_or(u64::MAX, |index| (4 * index * size_of(ty.scalar)) as u64);
        Ok(Words::from_slice(&Pointer::new(Space::Image(number), offset).to_words()))
    }

    fn offset(&self, access: &Access, lane: usize) -> [i64; 3] {
        let offset = access.operand(Mask::CONST_OFFSET).or(access.operand(Mask::OFFSET));
        let [x, y, z, _] = offset.map_or([0; 4], |offset| self.integers(offset, lane));
        [x, y, z]
    }

    /// Reads or writes one texel.
    fn transfer(&mut self, access: &Access, lane: usize) -> Result<Texel> {
        let mut at = self.integers(access.coordinates, lane);
        let mut offset = self.offset(access, lane);
        if access.ty.dim == Dim::DimSubpassData {
            let position = self.builtin_input(BuiltIn::FragCoord, Scalar::F32.times(4), lane)?;
            offset = [0, 1, 0].map(|axis| Scalar::F32.to_float(position[axis]) as i64);
        }
        at.iter_mut()
            .zip(offset)
            .take(access.ty.axes())
            .for_each(|(at, offset)| *at = at.wrapping_add(offset));
        let [level, sample] = [Mask::LOD, Mask::SAMPLE]
            .map(|wanted| access.operand(wanted).map_or(0, |operand| self.integers(operand, lane)[0]));
        let (number, texture) = self.texture(self.read(access.handle, lane), access.ty);
        let index = texture.locate(at, level, sample);
        if access.action == Action::Fetch {
            return Ok(texture.image.read(&access.ty, index));
        }
        if let Some(index) = index.filter(|_| !self.batch.helpers[lane]) {
            let (value, to) = (access.call.arg(2)?, access.ty.scalar);
            let from = Scalar { bits: value.ty.shape().map_or(32, |shape| shape.scalar.bits), ..to };
            let channel = |at| self.read(value, lane).get(at).map_or(0, |&lane| convert(lane, from, to));
            let texel = std::array::from_fn(channel);
            self.resources.images[number].to_mut().write(&access.ty, index, texel);
        }
        Ok([0; 4])
    }

    fn lookup(&self, access: &Access, lane: usize) -> Lookup {
        let (coordinates, spatial) = (self.floats(access.coordinates, lane), access.spatial());
        let divisor = if access.projective { coordinates[spatial] } else { 1.0 };
        Lookup {
            point: std::array::from_fn(|axis| if axis < spatial { coordinates[axis] / divisor } else { 0.0 }),
            layer: if access.ty.arrayed { coordinates[spatial] } else { 0.0 },
            offset: self.offset(access, lane),
            reference: access.reference.map(|reference| self.floats(reference, lane)[0] / divisor),
        }
    }

    fn level_of_detail(&mut self, access: &Access, lane: usize, point: [f64; 3]) -> f64 {
        let float = |wanted| access.operand(wanted).map(|operand| self.floats(operand, lane)[0]);
        let (bias, least) =
            (float(Mask::BIAS).unwrap_or(0.0), float(Mask::MIN_LOD).unwrap_or(f64::NEG_INFINITY));
        if let Some(level_of_detail) = float(Mask::LOD) {
            return level_of_detail.max(least);
        }
        let gradients = match access.operands(Mask::GRAD) {
            Some(&[x, y, ..]) => {
                [x, y].map(|gradient| self.floats(gradient, lane)).map(|[x, y, z, _]| [x, y, z])
            }
            _ => [0, 1].map(|axis| {
                // A quad shares its level, except on a cube, where its pixels may meet different faces.
                let pair = neighbours(access.call.lanes, lane, axis, access.ty.dim == Dim::DimCube);
                self.concrete.undefined |= pair.is_none();
                let [from, to] =
                    pair.map_or([point; 2], |pair| pair.map(|lane| self.lookup(access, lane).point));
                std::array::from_fn(|axis| to[axis] - from[axis])
            }),
        };
        let (_, texture) = self.texture(self.read(access.handle, lane), access.ty);
        (texture.level_of_detail(point, gradients) + bias).max(least)
    }

    fn sample(&mut self, access: &Access, lane: usize) -> Texel {
        let lookup = self.lookup(access, lane);
        let level_of_detail = self.level_of_detail(access, lane, lookup.point);
        self.texture(self.read(access.handle, lane), access.ty).1.sample(&lookup, level_of_detail)
    }

    fn query_lod(&mut self, access: &Access, lane: usize) -> Texel {
        let level_of_detail = self.level_of_detail(access, lane, self.lookup(access, lane).point);
        let level = self.texture(self.read(access.handle, lane), access.ty).1.level(level_of_detail);
        [level, level_of_detail, 0.0, 0.0].map(|value| Scalar::F32.nearest(value))
    }

    fn gather(&self, access: &Access, lane: usize) -> Result<Texel> {
        let (lookup, (_, texture)) =
            (self.lookup(access, lane), self.texture(self.read(access.handle, lane), access.ty));
        let channel =
            if access.reference.is_some() { 0 } else { self.scalar(access.call.arg(2)?, lane) as usize };
        let Some(offsets) = access.operand(Mask::CONST_OFFSETS).or(access.operand(Mask::OFFSETS)) else {
            return Ok(texture.gather(&lookup, channel));
        };
        let offset =
            |at: usize| self.read(offsets, lane).get(at).map_or(0, |&word| Scalar::I32.to_signed(word));
        let moved = |at: usize| Lookup { offset: [offset(2 * at), offset(2 * at + 1), 0], ..lookup };
        Ok(std::array::from_fn(|at| texture.gather(&moved(at), channel)[3]))
    }
}
