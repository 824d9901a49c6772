//! Image and texel buffer instructions: reads their registers for the interpreter's sampler.

use super::access::combine;
use super::float::Precision;
use super::program::Step;
use super::{Trap, signed};
use crate::interp::{Lookup, Sampler, Texel, Texture};
use crate::ir::{Class, spv};
use crate::target::amd::isa::{Control, Dim, ImageAccess, Kind, Level, Opcode, Reg, Traits};
use crate::target::emulation::sizes;
use smallvec::SmallVec;

/// The address registers of one lane, by what they mean.
#[derive(Default)]
struct Address {
    lookup: Lookup,
    bias: f64,
    gradients: [[f64; 3]; 2],
    /// The coordinates and then the level, as integers.
    integers: [i64; 5],
    /// The explicit or the least level.
    level: f64,
    face: usize,
}

/// A vector along a cube's face, and `major` along its normal, in the cube's own axes.
fn off_face(face: usize, s: f64, t: f64, major: f64) -> [f64; 3] {
    [[major, -t, -s], [-major, -t, s], [s, major, t], [s, -major, -t], [s, -t, major], [-s, -t, -major]][face]
}

impl Step<'_> {
    fn address(&self, access: ImageAccess, lane: usize) -> Address {
        let (instruction, layout) = (self.instruction, self.instruction.opcode.image_address());
        let single = |word: u32| f64::from(f32::from_bits(word));
        let narrow =
            |word: u32| if access.a16 { half::f16::from_bits(word as u16).to_f64() } else { single(word) };
        let mut words =
            instruction.sources[3..].iter().map(|&source| self.wave.read(source, Kind::B32, lane) as u32);
        let mut next_if = |present: bool| present.then(|| words.next()).flatten();

        let mut address = Address::default();
        let offsets = next_if(layout.offset).unwrap_or(0);
        address.lookup.offset = [0, 8, 16].map(|shift| signed((offsets >> shift).into(), 6));
        address.bias = next_if(layout.level == Level::Biased).map_or(0.0, narrow);
        address.lookup.reference = next_if(layout.compare).map(single);
        let axes = access.dim.gradients();
        address.gradients = [(); 2].map(|()| {
            [0, 1, 2].map(|axis| next_if(layout.level == Level::Gradients && axis < axes).map_or(0.0, single))
        });
        let mut rest: SmallVec<[u32; 8]> = match access.a16 {
            true => words.flat_map(|word| [word & 0xffff, word >> 16]).collect(),
            false => words.collect(),
        };
        let count = access.dim.coordinates();
        rest.truncate(count + usize::from(layout.clamp || layout.level == Level::Explicit));
        rest.resize(5, 0);
        address.integers =
            std::array::from_fn(|at| signed(rest[at].into(), if access.a16 { 16 } else { 32 }));
        address.level = narrow(rest[count]);
        address.lookup.point = [0, 1, 2].map(|axis| if axis < axes { narrow(rest[axis]) } else { 0.0 });
        address.lookup.layer = if count > axes { narrow(rest[axes]) } else { 0.0 };
        if access.dim == Dim::Cube {
            // The third coordinate is the face plus eight times the layer, and the others run from 1 to 2.
            let ([s, t, _], slice) = (address.lookup.point, address.lookup.layer);
            (address.face, address.lookup.layer) =
                ((slice.rem_euclid(8.0) as usize).min(5), (slice / 8.0).floor());
            address.lookup.point = off_face(address.face, 2.0 * (s - 1.5), 2.0 * (t - 1.5), 1.0);
            address.gradients =
                address.gradients.map(|[s, t, _]| off_face(address.face, 2.0 * s, 2.0 * t, 0.0));
        }
        address
    }

    fn level_of_detail(&self, access: ImageAccess, texture: &Texture, address: &Address, lane: usize) -> f64 {
        let layout = self.instruction.opcode.image_address();
        let gradients = match layout.level {
            Level::Zero => return 0.0,
            Level::Explicit => return address.level,
            Level::Gradients => address.gradients,
            // The other lanes of the quad are read whether or not they are active.
            Level::Implicit | Level::Biased => [1, 2].map(|step| {
                let first = if access.dim == Dim::Cube { lane & !step } else { lane & !3 };
                let [from, to] = [first, first + step].map(|lane| self.address(access, lane).lookup.point);
                std::array::from_fn(|axis| to[axis] - from[axis])
            }),
        };
        let level_of_detail = texture.level_of_detail(address.lookup.point, gradients) + address.bias;
        level_of_detail.max(if layout.clamp { address.level } else { f64::NEG_INFINITY })
    }

    pub fn image(&mut self) -> Result<(), Trap> {
        let (instruction, opcode) = (self.instruction, self.instruction.opcode);
        let (Control::Image(access), 1..) = (instruction.control, self.wave.exec()) else { return Ok(()) };
        let number = self.memory.find_image(&self.wave.words::<8>(instruction.sources[0], 0))?;
        let ty = self.memory.images[number].1;
        let has_sampler = instruction.source_kind(1) != Kind::None;
        let has_layers = access.dim.coordinates() > access.dim.gradients() + usize::from(ty.multisampled);
        let is_cube = ty.dim == spv::Dim::DimCube;
        let suits = access.dim.gradients() == ty.axes()
            && matches!(access.dim, Dim::D2Msaa | Dim::D2MsaaArray) == ty.multisampled
            && (has_layers || !(ty.arrayed || is_cube))
            && (!has_sampler || is_cube == (access.dim == Dim::Cube));
        if !suits {
            return Err(Trap::BadDescriptor("image of this shape"));
        }
        if ty.scalar.bits != 32 || access.unorm && has_sampler {
            return Err(Trap::Unsupported("64-bit texels, or sampling by unnormalised coordinates"));
        }
        let sampler =
            has_sampler.then(|| self.memory.find_sampler(self.wave.words(instruction.sources[1], 0)));
        let sampler = sampler.transpose()?.unwrap_or_default();
        // A result may overwrite the coordinates that another lane of the quad needs.
        let mut results = Vec::new();
        for lane in self.wave.active() {
            let address = self.address(access, lane);
            let texture = Texture { image: &self.memory.images[number].0, ty, sampler };
            let level_of_detail = || self.level_of_detail(access, &texture, &address, lane);
            let texel = match opcode {
                Opcode::image_get_resinfo => sizes(&texture, address.integers[0]),
                Opcode::image_get_lod => [texture.level(level_of_detail()), level_of_detail(), 0.0, 0.0]
                    .map(|v| (v as f32).to_bits().into()),
                _ if opcode.is_gather() => {
                    texture.gather(&address.lookup, access.dmask.trailing_zeros() as usize)
                }
                _ if has_sampler => texture.sample(&address.lookup, level_of_detail()),
                _ => {
                    let ([x, y, z, w, _], count) = (address.integers, access.dim.coordinates());
                    let sample = if ty.multisampled { address.integers[count - 1] } else { 0 };
                    let index = texture.locate([x, y, z, w], address.integers[count], sample);
                    self.transfer(number, index, instruction.sources[2].reg(), access, lane)?
                }
            };
            results.push((lane, texel));
        }
        let dmask = if opcode.is_gather() {
            15
        } else if opcode.has(Traits::ATOMIC) {
            1
        } else {
            access.dmask
        };
        results
            .into_iter()
            .for_each(|(lane, texel)| self.put(number, ImageAccess { dmask, ..access }, lane, texel));
        Ok(())
    }

    /// A formatted access or an atomic, through the descriptor of a texel buffer.
    pub fn texel_buffer(&mut self) -> Result<(), Trap> {
        let (instruction, memory) = (self.instruction, self.instruction.memory());
        if memory.offen || memory.offset != 0 || self.wave.read(instruction.sources[2], Kind::B32, 0) != 0 {
            return Err(Trap::Unsupported("a byte offset into a texel buffer"));
        }
        let data = instruction.sources.get(3).and_then(|data| data.reg());
        let count = match instruction.dst {
            Some(_) => instruction.dst_size(self.wave.size),
            None => instruction.source_size(3, self.wave.size),
        };
        let access = ImageAccess { dmask: (1 << count) - 1, ..ImageAccess::default() };
        for lane in self.wave.active() {
            let number = self.memory.find_image(&self.wave.words::<4>(instruction.sources[1], 0))?;
            let (image, ty) = &self.memory.images[number];
            let at = self.wave.read(instruction.sources[0], Kind::B32, lane) as i64;
            let index = Texture { image, ty: *ty, sampler: Sampler::default() }.locate([at, 0, 0, 0], 0, 0);
            let texel = self.transfer(number, index, data, access, lane)?;
            self.put(number, access, lane, texel);
        }
        Ok(())
    }

    /// Reads one texel, and changes it if the instruction has data.
    fn transfer(
        &mut self,
        number: usize,
        index: Option<usize>,
        data: Option<Reg>,
        access: ImageAccess,
        lane: usize,
    ) -> Result<Texel, Trap> {
        let (opcode, (image, ty)) = (self.instruction.opcode, &mut self.memory.images[number]);
        let old = image.read(ty, index);
        let (Some(data), Some(index)) = (data, index) else { return Ok(old) };
        let component = |at: u32| {
            let word = self.wave.get(data.plus((at >> u32::from(access.d16)) as u16), lane);
            let half = word >> (16 * (at & 1)) & 0xffff;
            u64::from(match ty.scalar.class {
                _ if !access.d16 => word,
                Class::Float => half::f16::from_bits(half as u16).to_f32().to_bits(),
                Class::Signed => half as i16 as u32,
                _ => half,
            })
        };
        let new = if opcode.has(Traits::ATOMIC) {
            let compare = component(opcode.name().contains("cmpswap").into());
            [combine(opcode, 32, old[0], component(0), compare)?, old[1], old[2], old[3]]
        } else {
            let rank = |channel: u32| (access.dmask & ((1 << channel) - 1)).count_ones();
            [0, 1, 2, 3]
                .map(|channel| if access.dmask >> channel & 1 == 1 { component(rank(channel)) } else { 0 })
        };
        image.write(ty, index, new);
        Ok(old)
    }

    /// Writes the components in `dmask` to the result.
    fn put(&mut self, number: usize, access: ImageAccess, lane: usize, texel: Texel) {
        let Some(dst) = self.instruction.dst else { return };
        let is_float = self.memory.images[number].1.scalar.class == Class::Float;
        let half = Precision::of(Kind::F16, self.description);
        let chosen =
            (0..4).filter(|channel| access.dmask >> channel & 1 == 1).map(|channel| texel[channel] as u32);
        for (at, word) in (0..).zip(chosen) {
            if access.d16 {
                let narrow = if is_float { half.round(f32::from_bits(word).into()) as u32 } else { word };
                self.wave.set_half(dst.plus(at / 2), lane, at % 2 == 1, narrow);
            } else {
                self.wave.set(dst.plus(at), lane, word);
            }
        }
    }
}
