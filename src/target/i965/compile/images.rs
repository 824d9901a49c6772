//! Images and texel buffers.

use super::emit::Emitter;
use super::messages::{Header, Request};
use super::operand::{Operand, ZERO};
use super::values::Parts;
use crate::backend::{ImageForm, Result};
use crate::interp::ImageType;
use crate::ir::spv::{self, Decoration, Dim, ImageFormat, ImageOperands as Mask};
use crate::ir::{Kind, Value};
use crate::target::i965::abi::Surface;
use crate::target::i965::isa::Type::D;
use crate::target::i965::isa::{Atomic, Message, Opcode, Sample, Slots};
use smallvec::{SmallVec, smallvec};

/// A descriptor reaches so many samplers, and each takes so many bytes.
const SAMPLERS: u32 = 16;
const SAMPLER_BYTES: u32 = 16;

type Scalars = SmallVec<[Operand; 4]>;

/// The parameters of a message to the sampler.
#[derive(Default)]
struct Lookup {
    /// They end with the layer.
    coordinates: Scalars,
    reference: Option<Operand>,
    /// The level of detail, its bias, or the sample.
    level: Option<Operand>,
    /// The two gradients, or the offset of a gather, or the control word of a multisampled texel.
    more: [Scalars; 2],
}

impl Lookup {
    fn scalar_order(&self, kind: Sample) -> Parts {
        let (point, [across, down]) = (&self.coordinates[..], &self.more);
        let mut parts: SmallVec<[Operand; 8]> = self.reference.into_iter().collect();
        match kind {
            Sample::Gradients | Sample::GradientsCompare => {
                let axis = |at: usize| [Some(point[at]), across.get(at).copied(), down.get(at).copied()];
                parts.extend((0..point.len()).flat_map(axis).flatten());
            }
            Sample::Load => {
                parts.extend([point[0], self.level.unwrap_or(ZERO)].iter().chain(&point[1..]).copied())
            }
            Sample::GatherOffset | Sample::GatherOffsetCompare => {
                parts.extend([&point[..2], across, &point[2..]].concat())
            }
            _ => parts.extend(self.level.iter().chain(across).chain(point).copied()),
        }
        while parts.len() > 1 && parts[parts.len() - 1].bits() == Some(0) {
            parts.pop();
        }
        parts.into_iter().map(Some).collect()
    }

    fn vec4_order(&self, kind: Sample) -> Parts {
        let ([across, down], mut parts) =
            (&self.more, self.coordinates.iter().copied().map(Some).collect::<Parts>());
        parts.resize(4, Some(ZERO));
        match kind {
            Sample::Size => parts = smallvec![self.level],
            Sample::Load => parts[3] = Some(self.level.unwrap_or(ZERO)),
            Sample::GatherOffset | Sample::GatherOffsetCompare => {
                parts[3] = self.reference.or(parts[3]);
                parts.extend(across.iter().copied().map(Some));
            }
            Sample::LoadSample => parts.extend(self.level.iter().chain(across).copied().map(Some)),
            Sample::Gradients | Sample::GradientsCompare => {
                let axes = if across.len() > 2 || self.reference.is_some() { 3 } else { 2 };
                let slopes =
                    (0..axes).flat_map(|at| [across, down].map(|own| own.get(at).copied().or(Some(ZERO))));
                parts.extend(slopes.chain(self.reference.map(Some)));
            }
            _ => parts.extend(self.reference.into_iter().chain(self.level).map(Some)),
        }
        parts
    }
}

impl Emitter<'_> {
    fn scalars(&mut self, value: Value, most: usize) -> Scalars {
        (0..self.lanes(value)).take(most).map(|lane| self.lane(value, lane)).collect()
    }

    fn image_type(&self, handle: Value) -> Result<ImageType> {
        let ty = self.survey.image_type(handle).filter(|ty| ty.scalar.bits == 32);
        ty.map_or_else(|| self.survey.lacks("images of 64-bit texels"), Ok)
    }

    /// The coordinates of one texel. The faces of a cube count as layers.
    fn texel(&mut self, ty: ImageType, coordinates: Value) -> Scalars {
        let mut point = self.scalars(
            coordinates,
            if ty.dim == Dim::DimCube { 3 } else { ty.axes() + usize::from(ty.arrayed) },
        );
        if ty.dim == Dim::DimSubpassData {
            for (own, axis) in point.iter_mut().zip(0..2) {
                let pixel = self.pixel(axis);
                *own =
                    if own.bits() == Some(0) { pixel } else { self.alu(Opcode::Add, D, 1, &[pixel, *own]) };
            }
        }
        point
    }

    /// A message to the data port about a texel of a storage image.
    fn typed_request(
        &mut self,
        message: Message,
        [image, coordinates]: [Value; 2],
        data: &[Operand],
        response: u8,
    ) -> Result<Request> {
        let ty = self.image_type(image)?;
        if self.is_vec4() || ty.multisampled {
            return self.survey.lacks(if ty.multisampled {
                "multisampled storage images"
            } else {
                "writes to images"
            });
        }
        let parts = self.texel(ty, coordinates).iter().chain(data).copied().map(Some).collect();
        let mut request =
            Request { header: Header::Open, reads_memory: true, ..Request::new(message, 0, parts, response) };
        request.is_visible = !matches!(message, Message::TypedRead { .. });
        self.aim(&mut request, self.survey.descriptor(image, false)?, Surface::Image)?;
        Ok(request)
    }

    pub fn texel_atomic(
        &mut self,
        pointer: Value,
        operation: Atomic,
        data: &[Operand],
        response: u8,
    ) -> Result<Request> {
        let x = &self.function[pointer].args;
        self.typed_request(
            Message::TypedAtomic { operation, slots: Slots::Low },
            [x[0], x[1]],
            data,
            response,
        )
    }

    /// Sends a message to the sampler. `bits` go in the third word of its header.
    fn look_up(&mut self, image: Value, kind: Sample, lookup: &Lookup, bits: Option<u32>) -> Result<Operand> {
        use Sample::*;
        let parts = if self.is_vec4() { lookup.vec4_order(kind) } else { lookup.scalar_order(kind) };
        let (mut request, mut sampler, mut added) = (Request::new(Message::Fence, 0, parts, 4), 0, None);
        self.aim(&mut request, self.survey.descriptor(image, false)?, Surface::Image)?;
        if !matches!(kind, Load | Size | Samples | LoadControl | LoadSample) {
            let choice = self.survey.descriptor(image, true)?;
            sampler = u32::from(self.bindings.sampler(choice.first, choice.count)?);
            added = (sampler >= SAMPLERS)
                .then(|| Operand::constant(D, (sampler - sampler % SAMPLERS) * SAMPLER_BYTES));
            if let Some(index) = choice.index {
                let mut index = self.descriptor_index(index);
                if sampler % SAMPLERS + choice.count > SAMPLERS {
                    let number =
                        self.once(Opcode::Add, &[index, Operand::constant(D, std::mem::take(&mut sampler))]);
                    let [within, first] = [SAMPLERS - 1, !(SAMPLERS - 1)]
                        .map(|mask| self.once(Opcode::And, &[number, Operand::constant(D, mask)]));
                    (index, added) = (
                        within,
                        Some(self.once(Opcode::Shl, &[first, Operand::constant(D, SAMPLER_BYTES.ilog2())])),
                    );
                }
                match &mut request.indices[..] {
                    [(same, step)] if *same == index => *step += 1 << 8,
                    _ => request.indices.push((index, 1 << 8)),
                }
            }
        }
        if bits.is_some() || added.is_some() {
            request.header = Header::Thread(bits.unwrap_or(0), added);
        }
        request.message = Message::Sample { kind, sampler: (sampler % SAMPLERS) as u8, simd: self.simd() };
        request.reads_memory = self.image_type(image)?.storage;
        let response = self.request(request).expect("the sampler responds");
        Ok(self.read(response, D))
    }

    /// Only the data port sees what the shader has written, and it converts no format but these.
    fn reads_through_port(&self, value: Value, ty: ImageType, form: ImageForm) -> Result<bool> {
        use ImageFormat::{R32f, R32i, R32ui};
        let pointer = self.survey.resource(self.function[value].args[0], false)?.1;
        let is_marked = |mark| self.survey.is_marked(pointer, mark);
        let may_change = self.survey.rereads.contains(value)
            || is_marked(Decoration::Coherent)
            || is_marked(Decoration::Volatile)
            || form.has(Mask::VOLATILE_TEXEL | Mask::MAKE_TEXEL_VISIBLE);
        match matches!(ty.format, R32f | R32i | R32ui) {
            false if may_change => self.survey.lacks(format_args!(
                "a read of an image of format {:?} that may just have been written",
                ty.format
            )),
            is_plain => Ok(is_plain && (may_change || !self.is_vec4())),
        }
    }

    pub fn image(&mut self, value: Value, opcode: spv::Op) -> Result<()> {
        use spv::Op::*;
        let (Kind::Intrinsic(id), x) = (self.function[value].kind, &self.function[value].args) else {
            return Ok(());
        };
        let (form, ty) = (ImageForm::of(&self.declarations.intrinsics[id]), self.image_type(x[0])?);
        let optional = |this: &mut Self, wanted: Mask| form.position(wanted).map(|at| this.operand(x[at]));
        let mut lookup = Lookup::default();
        let result = match opcode {
            _ if self.bits_of(value) != 32 => {
                return self.survey.lacks("image results that are not of 32 bits");
            }
            ImageQueryFormat | ImageQueryOrder => return self.survey.lacks(format_args!("Op{opcode:?}")),
            ImageQuerySamples => self.look_up(x[0], Sample::Samples, &lookup, Some(0))?,
            ImageQuerySize | ImageQuerySizeLod | ImageQueryLevels => {
                lookup.level = Some(x.get(1).map_or(ZERO, |&level| self.operand(level)));
                let response = self.look_up(x[0], Sample::Size, &lookup, None)?;
                if opcode == ImageQueryLevels {
                    self.answer(response.tuple, 3, value).unwrap_or(response)
                } else {
                    response
                }
            }
            ImageWrite => {
                let data = self.scalars(x[2], ty.channel_count());
                let message = Message::TypedWrite { components: (1 << data.len()) - 1, slots: Slots::Low };
                let request = self.typed_request(message, [x[0], x[1]], &data, 0)?;
                self.request(request);
                return Ok(());
            }
            ImageRead if ty.dim != Dim::DimSubpassData && self.reads_through_port(value, ty, form)? => {
                let message = Message::TypedRead { components: 15, slots: Slots::Low };
                let request = self.typed_request(message, [x[0], x[1]], &[], 4)?;
                let response = self.request(request).expect("a read responds");
                self.read(response, D)
            }
            ImageFetch | ImageRead if ty.multisampled => {
                lookup.coordinates = self.texel(ty, x[1]);
                let control = self.look_up(x[0], Sample::LoadControl, &lookup, None)?.tuple;
                lookup.more[0].extend(control.map(|tuple| self.read(tuple.part(0, 1), D)));
                lookup.level = optional(self, Mask::SAMPLE).or(Some(ZERO));
                self.look_up(x[0], Sample::LoadSample, &lookup, None)?
            }
            ImageFetch | ImageRead => {
                (lookup.coordinates, lookup.level) = (self.texel(ty, x[1]), optional(self, Mask::LOD));
                self.look_up(x[0], Sample::Load, &lookup, None)?
            }
            _ => self.sample(opcode, x, form, ty)?,
        };
        let result = result.typed(self.type_of(value));
        self.places[value] = Some(match (self.is_vec4(), self.lanes(value)) {
            (true, count) => result.swizzled(count, |lane| lane),
            (_, count) => Operand { tuple: result.tuple.map(|tuple| tuple.part(0, count)), ..result },
        });
        Ok(())
    }

    fn sample(&mut self, opcode: spv::Op, x: &[Value], form: ImageForm, ty: ImageType) -> Result<Operand> {
        use Sample::*;
        if form.has(Mask::MIN_LOD) {
            return self.survey.lacks("the MinLod image operand");
        }
        let (axes, is_query) =
            (if ty.dim == Dim::DimCube { 3 } else { ty.axes() }, opcode == spv::Op::ImageQueryLod);
        let coordinates = self.scalars(x[1], axes + usize::from(ty.arrayed && !is_query));
        let mut lookup = Lookup {
            coordinates,
            reference: form.compares().then(|| self.operand(x[2])),
            ..Lookup::default()
        };
        let (bias, level) =
            [Mask::BIAS, Mask::LOD].map(|own| form.position(own).map(|at| self.operand(x[at]))).into();
        lookup.level = bias.filter(|bias: &Operand| bias.bits() != Some(0)).or(level);
        let offsets = form.offset().map_or_else(Scalars::new, |at| self.scalars(x[at], axes));
        let field = |bits: u32, (offset, shift): (&Operand, u32)| {
            offset.bits().filter(|&own| (-8..8).contains(&(own as i32))).map(|own| bits | (own & 15) << shift)
        };
        let packed = offsets.iter().zip([8, 4, 0]).try_fold(0, field);
        let kinds = match form.position(Mask::GRAD) {
            _ if is_query => [QueryLod; 2],
            _ if form.is_gather() && packed.is_none() => {
                lookup.more[0] = offsets;
                [GatherOffset, GatherOffsetCompare]
            }
            _ if packed.is_none() => {
                return self.survey.lacks("texel offsets other than constants from -8 to 7");
            }
            _ if form.is_gather() => [Gather, GatherCompare],
            Some(at) => {
                lookup.more = [at, at + 1].map(|at| self.scalars(x[at], axes));
                [Gradients, GradientsCompare]
            }
            _ if level.is_some() => [Lod, LodCompare],
            _ if lookup.level.is_some() => [Bias, BiasCompare],
            _ => [Implicit, Compare],
        };
        let channel =
            if form.is_gather() && !form.compares() { self.known(x[2]).unwrap_or(0) & 3 } else { 0 };
        let bits = Some(packed.unwrap_or(0) | channel << 16).filter(|&bits| bits != 0 || form.is_gather());
        self.look_up(x[0], kinds[usize::from(form.compares())], &lookup, bits)
    }
}
