//! Images and texel buffers.

use super::emit::{Emitter, Place, ZERO};
use crate::Error;
use crate::backend::{ImageForm, Result};
use crate::interp::ImageType;
use crate::ir::spv::{self, ImageOperands as Mask};
use crate::ir::{Inst, Kind, Value, lanes_of};
use crate::regalloc::Bank;
use crate::target::amd::isa::Opcode::{self, *};
use crate::target::amd::isa::{Control, Dim, ImageAccess, ImageAddress, Level, Memory};
use smallvec::{SmallVec, smallvec};

type Sources = SmallVec<[Place; 4]>;

fn dim_of(ty: ImageType, is_sampled: bool) -> Dim {
    match (ty.dim, ty.arrayed, ty.multisampled) {
        (spv::Dim::Dim1D, false, _) => Dim::D1,
        (spv::Dim::Dim1D, true, _) => Dim::D1Array,
        (spv::Dim::Dim3D, ..) => Dim::D3,
        (spv::Dim::DimCube, ..) if is_sampled => Dim::Cube,
        (spv::Dim::DimCube, ..) | (_, true, false) => Dim::D2Array,
        (_, false, false) => Dim::D2,
        (_, false, true) => Dim::D2Msaa,
        (_, true, true) => Dim::D2MsaaArray,
    }
}

impl Emitter<'_> {
    fn lanes(&mut self, value: Value, count: usize) -> Sources {
        (0..count).map(|lane| self.lane(value, lane)).collect()
    }

    fn rows(&self, value: Value) -> usize {
        self.function[value].ty.shape().map_or(0, |shape| shape.lanes())
    }

    fn image_type(&self, handle: Value) -> Result<ImageType> {
        let ty = self.survey.image_type(handle).filter(|ty| ty.scalar.bits == 32);
        ty.ok_or_else(|| Error::Unsupported("images of 64-bit texels".into()))
    }

    /// The coordinates of one texel, with its sample.
    fn texel(&mut self, ty: ImageType, coordinates: Value, sample: Option<Value>) -> Result<Sources> {
        let count = dim_of(ty, false).coordinates() - usize::from(ty.multisampled);
        let mut address = self.lanes(coordinates, count.min(self.rows(coordinates)));
        if ty.dim == spv::Dim::DimSubpassData {
            address = (0..2).map(|axis| self.pixel(axis, address[usize::from(axis)])).collect();
        }
        if ty.multisampled {
            address.push(sample.map_or(ZERO, |sample| self.operand(sample)));
        }
        Ok(address)
    }

    fn in_vectors(&mut self, address: &[Place]) -> Sources {
        address.iter().map(|&part| self.in_vector(part).into()).collect()
    }

    /// The opcode, sources and fields of an atomic on a texel, given those for a buffer and for an image.
    pub fn texel_atomic(
        &mut self,
        inst: &Inst,
        opcodes: [Opcode; 2],
        data: Place,
        glc: bool,
    ) -> Result<(Opcode, Sources, Control)> {
        let (pointer, descriptor) = (&self.function[inst.args[0]].args, self.descriptors(inst)?[0].into());
        let ty = self.image_type(pointer[0])?;
        let address = self.texel(ty, pointer[1], Some(pointer[2]))?;
        let address = self.in_vectors(&address);
        if ty.dim == spv::Dim::DimBuffer {
            let memory = Memory { idxen: true, glc, ..Memory::default() };
            return Ok((opcodes[0], smallvec![address[0], descriptor, ZERO, data], Control::Memory(memory)));
        }
        let dmask = if opcodes[1] == image_atomic_cmpswap { 3 } else { 1 };
        let access =
            ImageAccess { dmask, dim: dim_of(ty, false), unorm: true, glc, ..ImageAccess::default() };
        Ok((
            opcodes[1],
            [descriptor, Place::Off, data].into_iter().chain(address).collect(),
            Control::Image(access),
        ))
    }

    /// Gives the lanes of a result the registers of a new tuple in turn.
    fn result(&mut self, value: Value, lanes: u8) -> Place {
        let (tuple, mut places) = (self.vector(lanes.count_ones() as u8), [ZERO; 4]);
        lanes_of(lanes.into()).zip(0..).for_each(|(lane, at)| places[lane] = tuple.part(at, 1).into());
        self.vectors.insert(value, places);
        tuple.into()
    }

    pub fn image(&mut self, value: Value, opcode: spv::Op) -> Result<()> {
        use spv::Op::*;
        let inst = &self.function[value];
        let (Kind::Intrinsic(id), x) = (inst.kind, &inst.args) else { return Ok(()) };
        let (form, ty) = (ImageForm::of(&self.declarations.intrinsics[id]), self.image_type(x[0])?);
        let (descriptors, live) = (self.descriptors(inst)?, (self.live_lanes[value] as u8 & 15).max(1));
        let optional = |wanted: Mask| form.position(wanted).map(|at| x[at]);
        let is_coherent = ty.storage && self.survey.has_coherent_images
            || form.has(Mask::VOLATILE_TEXEL | Mask::MAKE_TEXEL_VISIBLE);
        let mut access =
            ImageAccess { dmask: live, dim: dim_of(ty, !form.is_transfer()), ..ImageAccess::default() };
        let (mut lanes, mut data) = (live, Place::Off);
        let (opcode, address) = match opcode {
            ImageQuerySamples => {
                let exponent =
                    self.salu(s_bfe_u32, &[descriptors[0].part(3, 1).into(), Place::Constant(4 << 16 | 16)]);
                self.places[value] = self.salu(s_lshl_b32, &[Place::Constant(1), exponent]);
                return Ok(());
            }
            ImageQuerySize if ty.dim == spv::Dim::DimBuffer => {
                self.places[value] = self.in_vector(descriptors[0].part(2, 1).into()).into();
                return Ok(());
            }
            _ if ty.dim == spv::Dim::DimBuffer => {
                return self.texel_buffer(value, descriptors[0].into(), is_coherent);
            }
            ImageQuerySize | ImageQuerySizeLod | ImageQueryLevels => {
                access.dmask = if opcode == ImageQueryLevels { 8 } else { live };
                (image_get_resinfo, smallvec![x.get(1).map_or(ZERO, |&level| self.operand(level))])
            }
            ImageFetch | ImageRead | ImageWrite => {
                let mut address = self.texel(ty, x[1], optional(Mask::SAMPLE))?;
                let level =
                    optional(Mask::LOD).map(|level| self.operand(level)).filter(|&level| level != ZERO);
                address.extend(level);
                (access.unorm, access.glc, access.dlc) =
                    (true, is_coherent, is_coherent && opcode != ImageWrite);
                if opcode == ImageWrite {
                    let parts = self.lanes(x[2], self.rows(x[2]).min(ty.channel_count()));
                    (access.dmask, lanes, data) = ((1 << parts.len()) - 1, 0, self.data(&parts));
                }
                let opcodes = if opcode == ImageWrite {
                    [image_store, image_store_mip]
                } else {
                    [image_load, image_load_mip]
                };
                (opcodes[usize::from(level.is_some())], address)
            }
            ImageQueryLod => {
                access.dim = dim_of(ImageType { arrayed: false, ..ty }, true);
                (image_get_lod, self.place_in_image(x, access.dim))
            }
            ImageQueryFormat | ImageQueryOrder => return Err(Error::Unsupported(format!("Op{opcode:?}"))),
            _ => {
                if form.is_gather() {
                    let channel = if form.compares() { 0 } else { self.known(x[2]).unwrap_or(0) & 3 };
                    (access.dmask, lanes) = (1 << channel, 15);
                }
                self.sample(x, form, access.dim)?
            }
        };
        let sampler = descriptors.get(1).map_or(Place::Off, |&sampler| sampler.into());
        let sources: Sources =
            [descriptors[0].into(), sampler, data].into_iter().chain(self.in_vectors(&address)).collect();
        let (dst, saved) = if lanes == 0 {
            (Place::Off, self.leave_out_helpers())
        } else {
            (self.result(value, lanes), None)
        };
        let emitted = self.emit(opcode, dst, &sources);
        (emitted.instruction.control, emitted.is_read_only) = (Control::Image(access), !ty.storage);
        saved.into_iter().for_each(|saved| self.restore_exec(saved));
        Ok(())
    }

    /// The coordinates of a lookup. Lowering has put those for a cube last.
    fn place_in_image(&mut self, x: &[Value], dim: Dim) -> Sources {
        if dim == Dim::Cube {
            return x[x.len() - 3..].iter().map(|&part| self.operand(part)).collect();
        }
        self.lanes(x[1], dim.coordinates())
    }

    fn sample(&mut self, x: &[Value], form: ImageForm, dim: Dim) -> Result<(Opcode, Sources)> {
        let optional = |this: &mut Self, wanted: Mask| form.position(wanted).map(|at| this.operand(x[at]));
        let (bias, least) =
            (optional(self, Mask::BIAS).filter(|&bias| bias != ZERO), optional(self, Mask::MIN_LOD));
        let offset = form.offset().map(|at| self.packed_offset(x[at])).filter(|&offset| offset != ZERO);
        let explicit = optional(self, Mask::LOD).filter(|&level| level != ZERO);
        let level = match form.position(Mask::GRAD) {
            Some(_) => Level::Gradients,
            _ if explicit.is_some() => Level::Explicit,
            _ if bias.is_some() => Level::Biased,
            _ if form.has(Mask::LOD) || form.is_gather() => Level::Zero,
            _ => Level::Implicit,
        };
        let mut address: Sources =
            offset.into_iter().chain(bias).chain(form.compares().then(|| self.operand(x[2]))).collect();
        for at in form.position(Mask::GRAD).into_iter().flat_map(|at| [at, at + 1]) {
            address.extend(self.lanes(x[at], dim.gradients()));
        }
        address.extend(self.place_in_image(x, dim).into_iter().chain(explicit).chain(least));
        let wanted = ImageAddress {
            offset: offset.is_some(),
            compare: form.compares(),
            level,
            clamp: least.is_some(),
        };
        let opcode = Opcode::sampling(form.is_gather(), wanted);
        Ok((opcode.ok_or_else(|| Error::Unsupported("this combination of image operands".into()))?, address))
    }

    /// Texel offsets, six bits to a byte.
    fn packed_offset(&mut self, offset: Value) -> Place {
        self.lanes(offset, self.rows(offset)).into_iter().zip([0, 8, 16]).fold(
            ZERO,
            |packed, (part, shift)| {
                if let (Place::Constant(known), Place::Constant(bits)) = (packed, part) {
                    return Place::Constant(known | (bits & 63) << shift);
                }
                let field = self.valu(v_and_b32, &[Place::Constant(63).into(), part.into()]);
                self.valu(v_lshl_or_b32, &[field.into(), Place::Constant(shift).into(), packed.into()])
            },
        )
    }

    fn texel_buffer(&mut self, value: Value, descriptor: Place, is_coherent: bool) -> Result<()> {
        let x = &self.function[value].args;
        let (index, is_load) = (self.operand(x[1]), self.rows(value) > 0);
        let mut sources: Sources = smallvec![self.in_vector(index).into(), descriptor, ZERO];
        let count =
            if is_load { self.live_lanes[value].max(1).ilog2() as usize + 1 } else { self.rows(x[2]) };
        let (first, dst, saved) = if is_load {
            (buffer_load_format_x, self.result(value, (1 << count) - 1), None)
        } else {
            let parts = self.lanes(x[2], count);
            sources.push(self.gather(Bank::Vector, &parts).into());
            (buffer_store_format_x, Place::Off, self.leave_out_helpers())
        };
        let memory =
            Memory { idxen: true, glc: is_coherent, dlc: is_coherent && is_load, ..Memory::default() };
        self.emit(Opcode::ALL[first as usize + count - 1], dst, &sources).instruction.control =
            Control::Memory(memory);
        saved.into_iter().for_each(|saved| self.restore_exec(saved));
        Ok(())
    }
}
