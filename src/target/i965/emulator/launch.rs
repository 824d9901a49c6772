//! Runs a shader on the interpreter's inputs: starts its threads as the driver and the chip would, and collects what
//! they output.

use super::stage::{handle, header_word, plane, point};
use super::thread::{Element, GENERAL_BYTES};
use super::{Error, Memory, Program, Schedule, Thread};
use crate::interp::{self, Data, Inputs, Outputs, Slot};
use crate::ir::spv::{BuiltIn, ExecutionMode};
use crate::ir::{Operand, Scalar};
use crate::target::emulation::draw::{Draw, reciprocal};
use crate::target::emulation::{self, Emulated, load, ones, within};
use crate::target::i965::abi::{Argument, Description, Dispatch, Interpolation, Port, Stage};
use crate::target::i965::isa::{Generation, REGISTER_BYTES};
use std::ops::Range;

/// Haswell or Broadwell code, and the entry point that gives types to its inputs and outputs.
pub type Shader<'s> = emulation::Shader<'s, Description>;

impl Emulated for Description {
    type Error = Error;

    /// The interpreter has no subgroups of two, and vec4 code has no use for any.
    fn subgroup_size(&self) -> u32 {
        self.dispatch.channels()
    }

    fn workgroup_size(&self) -> u32 {
        self.interface.workgroup_size.iter().product()
    }

    fn flushes_denormals(shader: &Shader) -> bool {
        let keeps = [ExecutionMode::DenormPreserve as u32, 32].map(Operand::Literal);
        let mut modes =
            shader.module.entry_points.get(shader.entry).into_iter().flat_map(|entry| &entry.modes);
        shader.description.generation == Generation::Haswell || !modes.any(|mode| mode.operands[..] == keeps)
    }

    /// There is one view. A fragment thread has one primitive and one sample, and its pixels lie in quads.
    fn restrict(shader: &Shader, inputs: &mut Inputs) {
        use BuiltIn::*;
        let Description { interface, dispatch, generation, .. } = shader.description;
        inputs.stage.remove(&Slot::BuiltIn(ViewIndex));
        if *generation == Generation::Haswell {
            inputs.stage.remove(&Slot::BuiltIn(SampleId));
        }
        let is_at_sample = shader.description.payload.argument(Argument::SamplePosition).is_some();
        let samples = inputs.stage.get(&Slot::BuiltIn(SamplePosition)).filter(|_| is_at_sample).cloned();
        if let Some(data) = inputs.stage.get_mut(&Slot::BuiltIn(FragCoord)) {
            for offset in (0..data.bytes.len()).step_by(4).filter(|offset| offset % 16 < 8) {
                let corner =
                    f32::from_bits(data.load(offset / 64 * 64 + offset % 16, Scalar::F32) as u32) as u16;
                let step = (offset / 16) >> (offset % 16 / 4) & 1;
                let within = samples.as_ref().map_or(0.5, |own| {
                    f32::from_bits(own.nth(offset / 16 * 2 + offset % 16 / 4, Scalar::F32) as u32).into()
                });
                data.store(
                    offset,
                    Scalar::F32,
                    Scalar::F32.nearest(f64::from(corner) + step as f64 + within),
                );
            }
        }
        let template = Inputs::default();
        let fields =
            Draw::new(shader.module, shader.entry, &template).map(|draw| draw.fields).unwrap_or_default();
        for field in fields.into_iter().filter(|_| interface.stage == Stage::Fragment) {
            let is_flat = matches!(field.slot, Slot::BuiltIn(FrontFacing | Layer | SampleId))
                || interface
                    .input(field.slot)
                    .is_some_and(|it| it.port == Port::Attribute(Interpolation::Flat));
            if let (true, Some(data)) = (is_flat, inputs.stage.get_mut(&field.slot)) {
                let (thread, count) = (dispatch.invocations() as usize * field.count, field.count);
                let all = 0..count * inputs.max_steps.min(inputs.invocations.into()) as usize;
                *data = Data::from_lanes(
                    field.scalar,
                    all.map(|at| data.nth(at / thread * thread + at % count, field.scalar)),
                );
            }
        }
    }

    fn launch(shader: &Shader, inputs: &Inputs, schedule: Schedule) -> Result<Outputs, Error> {
        let (description, mut draw) = (shader.description, Draw::new(shader.module, shader.entry, inputs)?);
        let mut memory = Memory::new(shader.module, description, inputs)?;
        let mut program = Program::load(shader.code, description)?;
        (program.schedule, program.steps_left) = (schedule, inputs.max_steps);
        let width = description.dispatch.invocations() as usize;
        while let Some(count) = draw.next_batch() {
            let start = |first: usize| {
                let invocations = first..count.min(first + width);
                let channels = invocations.len() * description.dispatch.channels() as usize / width;
                let thread = program.thread(ones(channels as u32) as u32);
                Start { description, draw: &draw, invocations, thread }.payload(&mut memory)
            };
            let mut threads = (0..count).step_by(width).map(start).collect::<Result<Vec<_>, _>>()?;
            program.run(&mut threads, &mut memory)?;
            for invocation in 0..count {
                let (thread, lane) = (&threads[invocation / width], (invocation % width) as u8);
                draw.record(thread.alive >> lane & 1 == 1, |slot, at| {
                    let varying = description.interface.output(slot)?;
                    thread.outputs.get(&(varying.port, varying.word + at, lane)).copied()
                });
            }
        }
        Ok(draw.finish(&memory.resources, inputs.max_steps - program.steps_left)?)
    }
}

/// A thread that is being started for some invocations of the batch.
struct Start<'s> {
    description: &'s Description,
    draw: &'s Draw<'s>,
    invocations: Range<usize>,
    thread: Thread,
}

type Started<T = ()> = Result<T, interp::Error>;

impl Start<'_> {
    fn put(&mut self, byte: usize, size: usize, value: u32) -> Started {
        if byte + size > GENERAL_BYTES {
            return Err(interp::Error::Inputs(
                "the description's payload does not fit in the registers".to_owned(),
            ));
        }
        self.thread.registers.set(byte, size, Element::known(value));
        Ok(())
    }

    /// Each invocation, with its lane in the thread.
    fn lanes(&self) -> impl Iterator<Item = (usize, usize)> + use<> {
        self.invocations.clone().enumerate()
    }

    /// The bytes from one invocation's copy of a value to the next.
    fn pitch(&self) -> usize {
        if self.description.dispatch == Dispatch::Vec4 { 16 } else { 4 }
    }

    fn payload(mut self, memory: &mut Memory) -> Started<Thread> {
        let Description { payload, interface, dispatch, .. } = self.description;
        (0..8).try_for_each(|at| self.put(4 * at, 4, header_word(at)))?;
        // Only a compute thread has a barrier. Others may use `g0` as a header with no offset.
        if interface.stage != Stage::Compute {
            self.put(8, 4, 0)?;
        }
        match interface.stage {
            Stage::Vertex if *dispatch == Dispatch::Vec4 => {}
            Stage::Vertex => {
                (0..8).try_for_each(|lane| self.put(32 + 4 * usize::from(lane), 4, handle(lane)))?
            }
            Stage::Fragment => self.pixels()?,
            Stage::Compute => {
                let position = self.draw.builtin(BuiltIn::WorkgroupId, self.invocations.start)?;
                [4, 24, 28].into_iter().zip(position).try_for_each(|(byte, word)| self.put(byte, 4, word))?;
            }
        }
        for &(range, register) in &payload.pushed {
            let bytes = memory.buffer(range.surface).unwrap_or_default();
            for at in (0..usize::from(range.registers) * 32).step_by(4) {
                let word = load(within(bytes, u64::from(range.offset) + at as u64, 4)) as u32;
                self.put(usize::from(register) * usize::from(REGISTER_BYTES) + at, 4, word)?;
            }
        }
        payload.arguments.iter().try_for_each(|&(argument, byte)| self.argument(argument, byte.into()))?;
        for (varying, &field) in
            self.draw.fields.iter().filter_map(|field| Some((interface.input(field.slot)?, field)))
        {
            let values =
                self.invocations.clone().map(|at| self.draw.words(field, at)).collect::<Started<Vec<_>>>()?;
            for (word, at) in (varying.word..).zip(0..values[0].len()) {
                let byte = usize::from(payload.input(interface.stage, *dispatch, word));
                let Port::Attribute(interpolation) = varying.port else {
                    self.lanes().try_for_each(|(lane, _)| {
                        self.put(byte + lane * self.pitch(), 4, values[lane][at])
                    })?;
                    continue;
                };
                let [p, q, r] =
                    if interpolation == Interpolation::Flat { [0, 0, values[0][at]] } else { plane(word) };
                [p, q, 0, r]
                    .into_iter()
                    .zip((byte..).step_by(4))
                    .try_for_each(|(value, byte)| self.put(byte, 4, value))?;
                let own = std::array::from_fn(|lane| values.get(lane).map_or(0, |words| words[at]));
                self.thread.attributes.insert(word, (interpolation, own));
            }
        }
        Ok(self.thread)
    }

    /// What `g0` and `g1` say of a thread's pixels.
    fn pixels(&mut self) -> Started {
        let first = |builtin| Ok::<_, interp::Error>(self.draw.builtin(builtin, self.invocations.start)?[0]);
        let facing =
            u32::from(first(BuiltIn::FrontFacing)? == 0) << 15 | (first(BuiltIn::Layer)? & 0x7ff) << 16;
        let samples = (first(BuiltIn::SampleId)? & 15) * 0x1111;
        let lit =
            self.lanes().filter(|&(_, at)| !self.draw.batch.helpers[at]).map(|(lane, _)| 1 << lane).sum();
        self.thread.alive = lit;
        self.put(0, 4, header_word(0) & 0x1f | facing)?;
        (32..64).step_by(4).try_for_each(|byte| self.put(byte, 4, 0))?;
        self.put(32, 4, samples)?;
        self.put(60, 4, lit * 0x1_0001)?;
        for (lane, invocation) in self.lanes().step_by(4) {
            for (axis, &at) in self.draw.builtin(BuiltIn::FragCoord, invocation)?[..2].iter().enumerate() {
                self.put(40 + lane + 2 * axis, 2, f32::from_bits(at) as u32)?;
            }
        }
        Ok(())
    }

    fn argument(&mut self, argument: Argument, byte: usize) -> Started {
        for (lane, invocation) in self.lanes() {
            let (draw, own) = (self.draw, byte + lane * self.pitch());
            let builtin = |builtin| draw.builtin(builtin, invocation);
            let word = |which| builtin(which).map(|words| words[0]);
            let value = match argument {
                Argument::Barycentrics(interpolation, _) => {
                    let ([x, y], at) =
                        (point(interpolation, lane as u8), byte + lane / 8 * 64 + lane % 8 * 4);
                    self.put(at, 4, x).and_then(|()| self.put(at + 32, 4, y))?;
                    continue;
                }
                Argument::SamplePosition => {
                    for (axis, at) in builtin(BuiltIn::SamplePosition)?.into_iter().enumerate() {
                        self.put(byte + 2 * lane + axis, 1, (16.0 * f32::from_bits(at)) as u32)?;
                    }
                    continue;
                }
                Argument::SubgroupId => {
                    return self.put(byte, 4, invocation as u32 / self.description.dispatch.invocations());
                }
                Argument::Depth => builtin(BuiltIn::FragCoord)?[2],
                Argument::W => reciprocal(f32::from_bits(builtin(BuiltIn::FragCoord)?[3])).to_bits(),
                Argument::Coverage => word(BuiltIn::SampleMask)?,
                Argument::BaseVertex => word(BuiltIn::BaseVertex)?,
                Argument::BaseInstance => word(BuiltIn::BaseInstance)?,
                Argument::DrawIndex => word(BuiltIn::DrawIndex)?,
                Argument::VertexId => word(BuiltIn::VertexIndex)?.wrapping_sub(word(BuiltIn::BaseVertex)?),
                Argument::InstanceId => {
                    word(BuiltIn::InstanceIndex)?.wrapping_sub(word(BuiltIn::BaseInstance)?)
                }
            };
            self.put(own, 4, value)?;
        }
        Ok(())
    }
}
