//! Messages to the sampler and to storage images: reads their parameters for the interpreter's sampler.

use super::buffers::combine;
use super::message::{Envelope, components};
use super::program::Step;
use super::stage::header_word;
use super::thread::Element;
use super::{Trap, require};
use crate::interp::{ImageType, Lookup, Sampler, Texel, Texture};
use crate::ir::spv::Dim;
use crate::target::emulation::{load, signed, sizes, within};
use crate::target::i965::abi::{Stage, Surface};
use crate::target::i965::isa::{Message, Sample, Simd, Slots};

/// The most registers in a message to the sampler.
const LONGEST: u8 = 11;
/// The bytes from one sampler's state to the next.
const SAMPLER_BYTES: u32 = 16;

/// What a parameter means.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    /// A coordinate, or after them the layer.
    At(usize),
    Level,
    Bias,
    Reference,
    /// The derivative of a coordinate along x.
    Dx(usize),
    Dy(usize),
    Offset(usize),
    Index,
    Spare,
}

fn roles(kind: Sample, simd: Simd) -> &'static [Role] {
    use {Role::*, Sample as S};
    const U: Role = At(0);
    const V: Role = At(1);
    const R: Role = At(2);
    const A: Role = At(3);
    match (kind, simd == Simd::Vec4) {
        (S::Implicit | S::Gather | S::QueryLod | S::LoadControl, _) => &[U, V, R, A],
        (S::Size | S::Samples, _) => &[Level],
        (S::Bias, _) => &[Bias, U, V, R, A],
        (S::BiasCompare, _) => &[Reference, Bias, U, V, R, A],
        (S::Lod, false) => &[Level, U, V, R, A],
        (S::Lod, true) => &[U, V, R, A, Level],
        (S::Compare | S::GatherCompare, false) => &[Reference, U, V, R, A],
        (S::LodCompare, false) => &[Reference, Level, U, V, R, A],
        (S::Compare | S::GatherCompare | S::LodCompare, true) => &[U, V, R, A, Reference, Level],
        (S::Gradients, false) => &[U, Dx(0), Dy(0), V, Dx(1), Dy(1), R, Dx(2), Dy(2), A],
        (S::GradientsCompare, false) => &[Reference, U, Dx(0), Dy(0), V, Dx(1), Dy(1), R, Dx(2), Dy(2), A],
        (S::Gradients, true) => &[U, V, R, A, Dx(0), Dy(0), Dx(1), Dy(1), Dx(2), Dy(2)],
        (S::GradientsCompare, true) => &[U, V, R, A, Dx(0), Dy(0), Dx(1), Dy(1), Dx(2), Dy(2), Reference],
        (S::Load, false) => &[U, Level, V, R],
        (S::Load, true) => &[U, V, R, Level],
        (S::GatherOffset, false) => &[U, V, Offset(0), Offset(1), R],
        (S::GatherOffset, true) => &[U, V, R, A, Offset(0), Offset(1)],
        (S::GatherOffsetCompare, false) => &[Reference, U, V, Offset(0), Offset(1), R],
        (S::GatherOffsetCompare, true) => &[U, V, R, Reference, Offset(0), Offset(1)],
        (S::LoadSample, false) => &[Index, Spare, U, V, R],
        (S::LoadSample, true) => &[U, V, R, Spare, Index, Spare],
    }
}

/// The parameters of a message to the sampler.
struct Request<'r> {
    envelope: &'r Envelope,
    kind: Sample,
    roles: &'static [Role],
    /// The header's offsets and choice of components.
    options: u32,
}

/// How many coordinates come before the layer.
fn spatial(ty: ImageType) -> usize {
    if ty.dim == Dim::DimCube { 3 } else { ty.axes() }
}

fn array<T: Default, const N: usize>(
    count: usize,
    item: impl Fn(usize) -> Result<T, Trap>,
) -> Result<[T; N], Trap> {
    let mut items = std::array::from_fn(|_| T::default());
    items
        .iter_mut()
        .take(count)
        .enumerate()
        .try_for_each(|(at, place)| item(at).map(|item| *place = item))?;
    Ok(items)
}

impl Request<'_> {
    fn element(&self, role: Role, lane: u8) -> Element {
        let index = self.roles.iter().position(|&known| known == role);
        index.map_or_else(Element::default, |index| self.envelope.parameter(index, lane))
    }

    fn integer(&self, role: Role, lane: u8) -> Result<i64, Trap> {
        Ok((self.element(role, lane).needed("parameter")? as i32).into())
    }

    fn float(&self, role: Role, lane: u8) -> Result<f64, Trap> {
        Ok(f32::from_bits(self.element(role, lane).needed("parameter")?).into())
    }

    fn offset(&self, axis: usize, lane: u8) -> Result<i64, Trap> {
        let own = signed(self.integer(Role::Offset(axis), lane)? as u64, 6);
        Ok(own + if axis < 3 { signed((self.options >> (8 - 4 * axis)).into(), 4) } else { 0 })
    }

    fn lookup(&self, ty: ImageType, lane: u8) -> Result<Lookup, Trap> {
        let point: [f64; 3] = array(spatial(ty), |axis| self.float(Role::At(axis), lane))?;
        let major = point.into_iter().map(f64::abs).fold(0.0, f64::max);
        let is_scaled = !major.is_normal() || (major - 1.0).abs() < 0.01;
        require(is_scaled || ty.dim != Dim::DimCube, "its direction does not end on the unit cube")?;
        Ok(Lookup {
            point,
            layer: if ty.arrayed { self.float(Role::At(spatial(ty)), lane)? } else { 0.0 },
            offset: array(ty.axes(), |axis| self.offset(axis, lane))?,
            reference: self
                .roles
                .contains(&Role::Reference)
                .then(|| self.float(Role::Reference, lane))
                .transpose()?,
        })
    }

    fn level_of_detail(&self, texture: &Texture, point: [f64; 3], lane: u8) -> Result<f64, Trap> {
        let axes = spatial(texture.ty);
        let gradients = match self.kind {
            Sample::Lod | Sample::LodCompare => return self.float(Role::Level, lane),
            Sample::Gradients | Sample::GradientsCompare => {
                let along = |role: fn(usize) -> Role| array(axes, |axis| self.float(role(axis), lane));
                [along(Role::Dx)?, along(Role::Dy)?]
            }
            // The other lanes of the quad are read whether or not they are enabled or written.
            _ => [1, 2].map(|step| {
                let first = if texture.ty.dim == Dim::DimCube { lane & !step } else { lane & !3 };
                let at =
                    |axis, lane| f64::from(f32::from_bits(self.element(Role::At(axis), lane).bits as u32));
                std::array::from_fn(
                    |axis| if axis < axes { at(axis, first + step) - at(axis, first) } else { 0.0 },
                )
            }),
        };
        Ok(texture.level_of_detail(point, gradients) + self.float(Role::Bias, lane)?)
    }

    fn texel(&self, texture: &Texture, lane: u8) -> Result<Texel, Trap> {
        let ty = texture.ty;
        Ok(match self.kind {
            Sample::Size => sizes(texture, self.integer(Role::Level, lane)?),
            Sample::Samples => [texture.image.samples.into(), 0, 0, 0],
            Sample::LoadControl => [0; 4],
            Sample::Load | Sample::LoadSample => {
                require(
                    ty.multisampled == (self.kind == Sample::LoadSample),
                    "the message does not suit the image's samples",
                )?;
                let count = ty.axes() + usize::from(ty.arrayed || ty.dim == Dim::DimCube);
                let offset = |axis| if axis < ty.axes() { self.offset(axis, lane) } else { Ok(0) };
                let at = array(count, |axis| Ok(self.integer(Role::At(axis), lane)? + offset(axis)?))?;
                let level = if ty.dim == Dim::DimBuffer { 0 } else { self.integer(Role::Level, lane)? };
                texture.image.read(&ty, texture.locate(at, level, self.integer(Role::Index, lane)?))
            }
            Sample::Gather | Sample::GatherCompare | Sample::GatherOffset | Sample::GatherOffsetCompare => {
                texture.gather(&self.lookup(ty, lane)?, self.options as usize >> 16 & 3)
            }
            Sample::QueryLod => {
                let point = array(spatial(ty), |axis| self.float(Role::At(axis), lane))?;
                let level_of_detail = self.level_of_detail(texture, point, lane)?;
                [texture.level(level_of_detail), level_of_detail, 0.0, 0.0]
                    .map(|value| (value as f32).to_bits().into())
            }
            _ => {
                let lookup = self.lookup(ty, lane)?;
                texture.sample(&lookup, self.level_of_detail(texture, lookup.point, lane)?)
            }
        })
    }
}

impl Step<'_> {
    pub fn sample(&mut self, envelope: &Envelope, kind: Sample, sampler: u8) -> Result<(), Trap> {
        use Sample::*;
        let (send, simd) = (envelope.send, envelope.simd);
        let request = Request { envelope, kind, roles: roles(kind, simd), options: envelope.header(2)? };
        let fits = send.length <= LONGEST && envelope.body() <= envelope.registers(request.roles.len());
        require(
            fits && envelope.body().is_multiple_of(envelope.registers(1)),
            "the payload has the wrong length",
        )?;
        require(
            simd != Simd::Sixteen || !matches!(kind, Gradients | GradientsCompare),
            "gradients are not for SIMD16",
        )?;
        let needs_quads = matches!(kind, Implicit | Bias | Compare | BiasCompare | QueryLod);
        require(
            !needs_quads || self.description.interface.stage == Stage::Fragment,
            "only pixels have an implicit level",
        )?;
        // Only SIMD16 closes up the components that are left out.
        let wanted = !(request.options >> 12) as u8 & 15;
        let count = if simd == Simd::Sixteen { wanted.count_ones() as usize } else { 4 };
        envelope.expect(envelope.body(), envelope.registers(count))?;
        for lane in envelope.lanes() {
            let texel = match self.description.bindings.surfaces.get(usize::from(send.surface)) {
                Some(Surface::Image(_)) => {
                    let state = match kind {
                        Load | LoadSample | LoadControl | Size | Samples => Sampler::default(),
                        _ => {
                            let table = if send.header {
                                envelope.header(3)?.wrapping_sub(header_word(3))
                            } else {
                                0
                            };
                            self.memory
                                .sampler(self.description, table / SAMPLER_BYTES + u32::from(sampler))?
                        }
                    };
                    let (image, ty) = self.memory.image(self.description, send.surface)?;
                    request.texel(&Texture { image, ty, sampler: state }, lane)?
                }
                _ => {
                    let bytes = self.bytes(send.surface, false)?;
                    match kind {
                        Size => [bytes.len() as u64, 0, 0, 0],
                        Load => {
                            let address = u64::from(request.integer(Role::At(0), lane)? as u32);
                            require(address % 4 == 0, "its address is no multiple of 4")?;
                            [0, 4, 8, 12].map(|offset| load(within(bytes, address + offset, 4)))
                        }
                        _ => return Err(Trap::BadBinding("an image", send.surface.into())),
                    }
                }
            };
            for (component, place) in
                components(wanted, if simd == Simd::Sixteen { simd } else { Simd::Vec4 })
            {
                self.respond(envelope, place, lane, texel[component] as u32);
            }
        }
        Ok(())
    }

    /// Reads or changes a storage image.
    pub fn typed(&mut self, mut envelope: Envelope, slots: Slots) -> Result<(), Trap> {
        let (message, simd, first) =
            (envelope.send.message, envelope.simd, self.instruction.first_channel % 16);
        require(
            envelope.send.header && simd != Simd::Sixteen,
            "a typed message has a header and eight channels",
        )?;
        require((slots == Slots::High) == (first == 8), "its slots are not the channels of its send")?;
        envelope.apply_pixel_mask(first)?;
        let (mask, written, read) = match message {
            Message::TypedRead { components, .. } => (components, 0, components.count_ones() as usize),
            Message::TypedWrite { components, .. } => (components, components.count_ones() as usize, 0),
            Message::TypedAtomic { operation, .. } => {
                (1, operation.operands(), usize::from(envelope.send.response > 0))
            }
            _ => return Ok(()),
        };
        let given = if simd == Simd::Vec4 { 4 } else { envelope.body().saturating_sub(written).clamp(1, 4) };
        envelope.expect(envelope.registers(given + written), envelope.registers(read))?;
        for lane in envelope.lanes() {
            let (image, ty) = self.memory.image(self.description, envelope.send.surface)?;
            let count = ty.axes() + usize::from(ty.arrayed || ty.dim == Dim::DimCube);
            require(given >= count, "the message lacks a coordinate")?;
            let at =
                array(
                    count,
                    |axis| Ok((envelope.parameter(axis, lane).needed("coordinate")? as i32).into()),
                )?;
            let index = Texture { image, ty, sampler: Sampler::default() }.locate(at, 0, 0);
            let (old, mut new) = (image.read(&ty, index), [0; 4]);
            match message {
                Message::TypedAtomic { operation, .. } => {
                    new[0] =
                        combine(operation, old[0] as u32, envelope.operands(operation, given, lane)?).into();
                }
                Message::TypedWrite { .. } => {
                    for (component, place) in
                        components(mask, simd).filter(|&(component, _)| component < ty.channel_count())
                    {
                        new[component] = envelope.parameter(given + place, lane).needed("data")?.into();
                    }
                }
                _ => {}
            }
            if let (Some(index), false) = (index, matches!(message, Message::TypedRead { .. })) {
                require(ty.storage, "it writes an image that is not for storage")?;
                image.write(&ty, index, new);
            }
            components(mask, simd)
                .for_each(|(component, place)| self.respond(&envelope, place, lane, old[component] as u32));
        }
        Ok(())
    }
}
