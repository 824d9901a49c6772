//! Runs a shader on the interpreter's inputs: starts its waves as the driver and the chip would, and collects
//! what they export.

use super::bind::Bound;
use super::descriptor::Buffer;
use super::stage::{PRIMITIVE_MASK, SCRATCH_BASE, SCRATCH_OFFSET};
use super::{Error, Lanes, Memory, Program, Schedule, Wave};
use crate::interp::interface::Field;
use crate::interp::{self, Inputs, Outputs};
use crate::ir::spv::BuiltIn;
use crate::target::amd::abi::{ADDRESS_HIGH, Argument, Description, Interpolation, Port, Stage, Varying};
use crate::target::emulation::draw::{Draw, reciprocal};
use crate::target::emulation::{self, Emulated};
use std::ops::Range;

/// The highest `VertexIndex` that the vertex buffer has room for.
const LAST_VERTEX: usize = 1 << 20;

/// gfx1030 code, and the entry point that gives types to its inputs and outputs.
pub type Shader<'s> = emulation::Shader<'s, Description>;

/// A draw or a dispatch.
struct Launch<'l> {
    description: &'l Description,
    draw: Draw<'l>,
    bound: Bound,
    vertex_buffers: u64,
}

impl Emulated for Description {
    type Error = Error;

    fn subgroup_size(&self) -> u32 {
        self.wave.lanes()
    }

    fn workgroup_size(&self) -> u32 {
        self.interface.workgroup_size.iter().product()
    }

    fn flushes_denormals(shader: &Shader) -> bool {
        shader.description.float32.flush_denormals
    }

    fn launch(shader: &Shader, inputs: &Inputs, schedule: Schedule) -> Result<Outputs, Error> {
        let (description, draw) = (shader.description, Draw::new(shader.module, shader.entry, inputs)?);
        let mut memory = Memory::default();
        let bound = Bound::new(&draw.layout, &description.interface.resources, inputs, &mut memory)?;
        let mut program = Program::load(shader.code, description, &mut memory)?;
        (program.schedule, program.steps_left) = (schedule, inputs.max_steps / 2);
        let mut launch = Launch { description, draw, bound, vertex_buffers: 0 };
        let lanes = description.wave.lanes() as usize;
        while let Some(count) = launch.draw.next_batch() {
            if description.interface.stage == Stage::Vertex {
                launch.vertex_buffers = launch.map_vertices(count, &mut memory)?;
            }
            let starts =
                (0..count).step_by(lanes).map(|start| launch.wave(&program, start..count.min(start + lanes)));
            let mut waves = starts.collect::<Result<Vec<_>, _>>()?;
            program.run(&mut waves, &mut memory)?;
            for invocation in 0..count {
                let (wave, lane) = (&waves[invocation / lanes], invocation % lanes);
                launch.draw.record(wave.alive >> lane & 1 == 1, |slot, at| {
                    let varying = description.interface.output(slot)?;
                    let word = varying.word + at;
                    Some(wave.exported(varying.port.target(word)?, word as usize % 4)?[lane])
                });
            }
        }
        let after = launch.bound.read_back(inputs.clone(), memory);
        Ok(launch.draw.finish(&after, inputs.max_steps / 2 - program.steps_left)?)
    }
}

/// The barycentrics of every lane. Each lane has parameters of its own, so it interpolates to exactly its input,
/// but only by the right steps with the right barycentrics.
fn barycentrics(interpolation: Interpolation) -> [f32; 2] {
    if interpolation == Interpolation::Linear { [1.0, 0.0] } else { [0.0, 1.0] }
}

impl Launch<'_> {
    /// Each input that the description places, with its type.
    fn varyings(&self) -> impl Iterator<Item = (&Varying, Field)> {
        self.draw
            .fields
            .iter()
            .filter_map(|field| Some((self.description.interface.input(field.slot)?, *field)))
    }

    /// Maps the vertices of the batch, and gives the address of their descriptor.
    fn map_vertices(&self, count: usize, memory: &mut Memory) -> Result<u64, Error> {
        let stride =
            self.description.interface.inputs.iter().map(|v| (v.word + v.words) as usize).max().unwrap_or(0);
        let (mut words, mut records) = (Vec::new(), 0);
        for invocation in (0..count).filter(|_| stride > 0) {
            let index = self.draw.builtin(BuiltIn::VertexIndex, invocation)?[0] as usize;
            if index > LAST_VERTEX {
                return Err(interp::Error::Inputs(format!("a VertexIndex is over {LAST_VERTEX}")).into());
            }
            records = records.max(index + 1);
            // A merged load may reach past the last attribute.
            words.resize(records * stride + 4, 0);
            for (varying, field) in self.varyings() {
                let place = words[index * stride + varying.word as usize..].iter_mut();
                place.zip(self.draw.words(field, invocation)?).for_each(|(word, new)| *word = new);
            }
        }
        let mut map = |words: &[u32]| memory.map(words.iter().flat_map(|word| word.to_le_bytes()).collect());
        let buffer = Buffer {
            address: map(&words),
            stride: 4 * stride as u32,
            records: records as u32,
            is_raw: false,
        };
        Ok(map(&buffer.to_words()))
    }

    /// The wave that runs these invocations of the batch.
    fn wave(&self, program: &Program, invocations: Range<usize>) -> Result<Wave, Error> {
        let exec =
            invocations.clone().rfold(0, |exec, at| exec << 1 | u64::from(!self.draw.batch.helpers[at]));
        let mut wave = program.wave(exec);
        for (argument, first) in self.description.arguments.iter() {
            if !argument.is_vector() {
                wave.set_scalars(first, &self.argument(argument, invocations.start)?);
                continue;
            }
            let values =
                invocations.clone().map(|at| self.argument(argument, at)).collect::<Result<Vec<_>, _>>()?;
            for part in 0..argument.size() {
                wave.set_vector(first.plus(part), |lane| {
                    values.get(lane).map_or(u32::MAX, |words| words[usize::from(part)])
                });
            }
        }
        for (varying, field) in self.varyings() {
            let Port::Attribute(interpolation) = varying.port else { continue };
            let values =
                invocations.clone().map(|at| self.draw.words(field, at)).collect::<Result<Vec<_>, _>>()?;
            for part in 0..varying.words as usize {
                let own: Lanes = std::array::from_fn(|lane| values.get(lane).map_or(0, |words| words[part]));
                let [minus_zero, decoy] = [-0.0f32, -7.0].map(|value| [value.to_bits(); 64]);
                let (p0, p10, p20) = match interpolation {
                    Interpolation::Flat => (own, decoy, decoy),
                    Interpolation::Linear => (minus_zero, own, decoy),
                    Interpolation::Perspective => (minus_zero, decoy, own),
                };
                wave.set_attribute(varying.word as usize + part, p0, p10, p20);
            }
        }
        Ok(wave)
    }

    /// The words of an argument in one invocation of the batch.
    fn argument(&self, argument: Argument, invocation: usize) -> Result<Vec<u32>, Error> {
        let builtin = |builtin| Ok::<_, Error>(self.draw.builtin(builtin, invocation)?);
        let word = |which| Ok::<_, Error>(builtin(which)?[0]);
        let lanes = self.description.wave.lanes();
        Ok(vec![match argument {
            Argument::ScratchBase if self.description.interface.stage == Stage::Compute => {
                return Ok(SCRATCH_BASE.into());
            }
            Argument::ScratchBase => return Ok(vec![self.bound.scratch_base as u32, ADDRESS_HIGH]),
            Argument::LineStipple => 0,
            Argument::NumWorkgroups => return builtin(BuiltIn::NumWorkgroups),
            Argument::Barycentrics(interpolation, _) => {
                return Ok(barycentrics(interpolation).map(f32::to_bits).into());
            }
            Argument::ScratchOffset => SCRATCH_OFFSET,
            Argument::PrimitiveMask => PRIMITIVE_MASK,
            Argument::VertexBuffers => self.vertex_buffers as u32,
            Argument::DescriptorSet(set) => self.bound.sets.get(&set).map_or(0, |&address| address as u32),
            Argument::PushConstants => self.bound.push_constants as u32,
            Argument::PushConstant(number) => {
                let bytes = self.draw.inputs.push_constants.bytes.iter().skip(4 * number as usize).take(4);
                super::memory::load(&bytes.copied().collect::<Vec<_>>()) as u32
            }
            Argument::BaseVertex => word(BuiltIn::BaseVertex)?,
            Argument::BaseInstance => word(BuiltIn::BaseInstance)?,
            Argument::DrawIndex => word(BuiltIn::DrawIndex)?,
            Argument::ViewIndex => word(BuiltIn::ViewIndex)?,
            Argument::VertexId => word(BuiltIn::VertexIndex)?.wrapping_sub(word(BuiltIn::BaseVertex)?),
            Argument::InstanceId => word(BuiltIn::InstanceIndex)?.wrapping_sub(word(BuiltIn::BaseInstance)?),
            Argument::WorkgroupId(axis) => builtin(BuiltIn::WorkgroupId)?[usize::from(axis % 3)],
            Argument::LocalInvocationId(axis) => builtin(BuiltIn::LocalInvocationId)?[usize::from(axis % 3)],
            Argument::WaveInfo => {
                let number = invocation as u32 / lanes;
                (self.draw.batch.width as u32).div_ceil(lanes) | number << 6 | number << 20
            }
            Argument::Position(3..) => reciprocal(f32::from_bits(builtin(BuiltIn::FragCoord)?[3])).to_bits(),
            Argument::Position(axis) => builtin(BuiltIn::FragCoord)?[usize::from(axis)],
            Argument::PixelPosition => {
                let whole = |axis: usize| {
                    builtin(BuiltIn::FragCoord).map(|at| u32::from(f32::from_bits(at[axis]) as u16))
                };
                whole(0)? | whole(1)? << 16
            }
            Argument::FrontFace => if word(BuiltIn::FrontFacing)? != 0 { 1f32 } else { -1f32 }.to_bits(),
            Argument::Ancillary => {
                (word(BuiltIn::SampleId)? & 15) << 8 | (word(BuiltIn::Layer)? & 0x1fff) << 16
            }
            Argument::Coverage => word(BuiltIn::SampleMask)?,
        }])
    }
}
