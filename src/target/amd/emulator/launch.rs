//! Runs a shader on the interpreter's inputs: starts its waves as the driver and the chip would, and collects
//! what they export.

use super::bind::Bound;
use super::descriptor::Buffer;
use super::stage::{PRIMITIVE_MASK, SCRATCH_BASE, SCRATCH_OFFSET};
use super::{Error, Lanes, Memory, Program, Schedule, Wave};
use crate::interp::interface::{self, Field};
use crate::interp::launch::{Batch, with_resources};
use crate::interp::layout::Layout;
use crate::interp::memory::Resources;
use crate::interp::{self, Data, Inputs, Outputs, Slot};
use crate::ir::spv::{BuiltIn, StorageClass};
use crate::ir::{Class, Module, Scalar};
use crate::target::amd::abi::{ADDRESS_HIGH, Argument, Description, Interpolation, Port, Stage, Varying};
use std::ops::Range;

/// The highest `VertexIndex` that the vertex buffer has room for.
const LAST_VERTEX: usize = 1 << 20;

/// Machine code, and the entry point that gives types to its inputs and outputs.
#[derive(Clone, Copy)]
pub struct Shader<'s> {
    /// The encoded instructions.
    pub code: &'s [u32],
    /// How to launch them.
    pub description: &'s Description,
    /// The module that they stand for.
    pub module: &'s Module,
    /// The entry point's index in it.
    pub entry: usize,
}

/// A draw or a dispatch.
struct Launch<'l> {
    description: &'l Description,
    inputs: &'l Inputs,
    batch: Batch,
    bound: Bound,
    fields: Vec<Field>,
    vertex_buffers: u64,
}

impl Shader<'_> {
    /// Runs the code, and gives what it wrote. Subgroups are whole waves, whatever the inputs say.
    pub fn run(&self, inputs: &Inputs, schedule: Schedule) -> Result<Outputs, Error> {
        let (description, declarations) = (self.description, &self.module.declarations);
        let entry = interface::entry_point(self.module, self.entry)?;
        let layout = Layout::new(declarations, &inputs.constants);
        let (batch, total) = Batch::new(&layout, entry, inputs)?;
        let fields = |class| -> Result<Vec<Field>, Error> {
            let globals = entry.interface.iter().map(|&id| &declarations.globals[id]);
            let fields =
                globals.filter(|global| global.storage() == Some(class)).map(|global| layout.fields(global));
            Ok(fields.collect::<Result<Vec<_>, _>>()?.concat())
        };
        let mut memory = Memory::default();
        let bound = Bound::new(&layout, &description.interface.resources, inputs, &mut memory)?;
        let mut program = Program::load(self.code, description, &mut memory)?;
        (program.schedule, program.steps_left) = (schedule, inputs.max_steps / 2);
        let mut launch = Launch {
            description,
            inputs,
            batch,
            bound,
            fields: fields(StorageClass::Input)?,
            vertex_buffers: 0,
        };

        let mut recorded: Vec<_> =
            fields(StorageClass::Output)?.into_iter().map(|field| (field, Vec::new())).collect();
        let (mut outputs, width, lanes) =
            (Outputs::default(), launch.batch.width, description.wave.lanes() as usize);
        for first in (0..total).step_by(width) {
            launch.batch.start(inputs, first);
            let count = (total - first).min(width as u64) as usize;
            if description.interface.stage == Stage::Vertex {
                launch.vertex_buffers = launch.map_vertices(count, &mut memory)?;
            }
            let starts =
                (0..count).step_by(lanes).map(|start| launch.wave(&program, start..count.min(start + lanes)));
            let mut waves = starts.collect::<Result<Vec<_>, _>>()?;
            program.run(&mut waves, &mut memory)?;
            for invocation in 0..count {
                let (wave, lane) = (&waves[invocation / lanes], invocation % lanes);
                let is_alive = wave.alive >> lane & 1 == 1;
                outputs.discarded.extend((!is_alive).then_some(first as u32 + invocation as u32));
                for (field, values) in &mut recorded {
                    let varying = description.interface.output(field.slot).filter(|_| is_alive);
                    values.extend(
                        (0..field.count)
                            .map(|at| varying.map_or(0, |v| exported(wave, lane, v, field.scalar, at))),
                    );
                }
            }
        }
        outputs.stage = recorded
            .into_iter()
            .map(|(field, values)| (field.slot, Data::from_lanes(field.scalar, values)))
            .collect();
        outputs.steps = inputs.max_steps / 2 - program.steps_left;
        let after = launch.bound.read_back(inputs.clone(), memory);
        Ok(with_resources(outputs, &layout, Resources::new(&after))?)
    }
}

/// One component of an output.
fn exported(wave: &Wave, lane: usize, varying: &Varying, scalar: Scalar, component: usize) -> u64 {
    let word = |at: usize| {
        let word = varying.word + at as u32;
        let lanes = varying.port.target(word).and_then(|target| wave.exported(target, word as usize % 4));
        u64::from(lanes.map_or(0, |lanes| lanes[lane]))
    };
    match (scalar.bits, scalar.class) {
        (64, _) => word(2 * component) | word(2 * component + 1) << 32,
        (16, Class::Float) => scalar.nearest(Scalar::F32.to_float(word(component))),
        _ => word(component) & scalar.mask(),
    }
}

/// A value whose reciprocal, as the chip takes it, is `w`, if there is one.
pub(super) fn reciprocal(w: f32) -> f32 {
    let near = w.recip();
    [near, near.next_up(), near.next_down()].into_iter().find(|guess| guess.recip() == w).unwrap_or(near)
}

/// The barycentrics of every lane. Each lane has parameters of its own, so it interpolates to exactly its input,
/// but only by the right steps with the right barycentrics.
fn barycentrics(interpolation: Interpolation) -> [f32; 2] {
    if interpolation == Interpolation::Linear { [1.0, 0.0] } else { [0.0, 1.0] }
}

impl Launch<'_> {
    /// The words of a stage input in one invocation of the batch.
    fn words(&self, field: Field, invocation: usize) -> Result<Vec<u32>, Error> {
        let (scalar, mut values) = (field.scalar, self.batch.input(self.inputs, field, invocation)?);
        values.resize(field.count, 0);
        let widened = values.into_iter().flat_map(|value| {
            let low = match (scalar.bits, scalar.class) {
                (16, Class::Float) => Scalar::F32.nearest(scalar.to_float(value)),
                (_, Class::Signed) => scalar.to_signed(value) as u64,
                _ => value,
            };
            [low as u32].into_iter().chain((scalar.bits == 64).then_some((value >> 32) as u32))
        });
        Ok(widened.collect())
    }

    fn builtin(&self, builtin: BuiltIn, invocation: usize) -> Result<Vec<u32>, Error> {
        use BuiltIn::*;
        let (scalar, count) = match builtin {
            FragCoord => (Scalar::F32, 4),
            LocalInvocationId | WorkgroupId | NumWorkgroups => (Scalar::I32, 3),
            _ => (Scalar::I32, 1),
        };
        self.words(
            Field { slot: Slot::BuiltIn(builtin), scalar, word: 0, count, flat: false, linear: false },
            invocation,
        )
    }

    /// Each input that the description places, with its type.
    fn varyings(&self) -> impl Iterator<Item = (&Varying, Field)> {
        self.fields.iter().filter_map(|field| Some((self.description.interface.input(field.slot)?, *field)))
    }

    /// Maps the vertices of the batch, and gives the address of their descriptor.
    fn map_vertices(&self, count: usize, memory: &mut Memory) -> Result<u64, Error> {
        let stride =
            self.description.interface.inputs.iter().map(|v| (v.word + v.words) as usize).max().unwrap_or(0);
        let (mut words, mut records) = (Vec::new(), 0);
        for invocation in (0..count).filter(|_| stride > 0) {
            let index = self.builtin(BuiltIn::VertexIndex, invocation)?[0] as usize;
            if index > LAST_VERTEX {
                return Err(interp::Error::Inputs(format!("a VertexIndex is over {LAST_VERTEX}")).into());
            }
            records = records.max(index + 1);
            // A merged load may reach past the last attribute.
            words.resize(records * stride + 4, 0);
            for (varying, field) in self.varyings() {
                let place = words[index * stride + varying.word as usize..].iter_mut();
                place.zip(self.words(field, invocation)?).for_each(|(word, new)| *word = new);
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
        let exec = invocations.clone().rfold(0, |exec, at| exec << 1 | u64::from(!self.batch.helpers[at]));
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
                invocations.clone().map(|at| self.words(field, at)).collect::<Result<Vec<_>, _>>()?;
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
        let builtin = |builtin| self.builtin(builtin, invocation);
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
                let bytes = self.inputs.push_constants.bytes.iter().skip(4 * number as usize).take(4);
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
                (self.batch.width as u32).div_ceil(lanes) | number << 6 | number << 20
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
