//! Holds machine code to the interpreter.

use super::draw::reciprocal;
use super::{Emulated, Schedule, Shader};
use crate::interp::{self, Data, Inputs, Slot, Tolerance, Verdict};
use crate::ir::spv::{BuiltIn, Dim, ExecutionMode, ExecutionModel, Op};
use crate::ir::{Operand, Raw, Scalar};
use std::borrow::Cow;

/// How the code's outputs stand to the module's.
#[derive(Clone, Debug)]
pub struct Comparison {
    /// The outputs, and any disagreement.
    pub verdict: Verdict,
    /// The order of waves that gave them. `LockStep` means that the waves race.
    pub schedule: Schedule,
}

impl<D: Emulated> Shader<'_, D> {
    /// The nearest inputs that the chip can be given: subgroups are waves or threads, and `FragCoord.w` is a reciprocal.
    /// A draw does not start at vertex 0 and instance 0 unless the inputs say so.
    pub fn adapt(&self, mut inputs: Inputs) -> Inputs {
        inputs.subgroup_size = self.description.subgroup_size();
        if let Some(data) = inputs.stage.get_mut(&Slot::BuiltIn(BuiltIn::FragCoord)) {
            for offset in (12..data.bytes.len()).step_by(16) {
                let w = f32::from_bits(data.load(offset, Scalar::F32) as u32);
                data.store(offset, Scalar::F32, reciprocal(w).recip().to_bits().into());
            }
        }
        if self.module.entry_points.get(self.entry).is_some_and(|entry| entry.stage == ExecutionModel::Vertex)
            && u64::from(inputs.invocations) <= inputs.max_steps
        {
            for (builtin, first) in [(BuiltIn::BaseVertex, 3), (BuiltIn::BaseInstance, 1)] {
                let same = || Data::from_words(&vec![first; inputs.invocations as usize]);
                inputs.stage.entry(Slot::BuiltIn(builtin)).or_insert_with(same);
            }
        }
        D::restrict(self, &mut inputs);
        inputs
    }

    /// Runs the code and the module on inputs that have been through [`Shader::adapt`], and compares them.
    ///
    /// Unless the tolerance is exact, cubes keep only their first level: the chip finds the level from
    /// coordinates on the faces and the interpreter from directions, and Vulkan allows both. The module then
    /// also flushes denormals if the code does.
    pub fn compare(&self, inputs: &Inputs, tolerance: Tolerance) -> Result<Comparison, D::Error> {
        let (mut inputs, mut module) = (inputs.clone(), Cow::Borrowed(self.module));
        if tolerance != Tolerance::Exact {
            if let (true, Some(entry)) =
                (D::flushes_denormals(self), module.to_mut().entry_points.get_mut(self.entry))
            {
                let operands = [ExecutionMode::DenormFlushToZero as u32, 32].map(Operand::Literal).into();
                entry.modes.push(Raw { opcode: Op::ExecutionMode, operands });
            }
            let layout = interp::layout::Layout::new(&self.module.declarations, &inputs.constants);
            for (binding, descriptors) in layout.descriptors()? {
                if interp::interface::images(&descriptors).any(|ty| ty.dim == Dim::DimCube) {
                    inputs.images.get_mut(&binding).into_iter().flatten().for_each(|image| image.levels = 1);
                }
            }
        }
        if D::flushes_denormals(self) {
            flush_denormals(&mut inputs);
        }
        let expected = interp::run(&module, self.entry, &inputs)?;
        let attempt = |schedule| -> Result<Comparison, D::Error> {
            let outputs = self.run(&inputs, schedule)?;
            let verdict = interp::judge(&module, self.entry, &inputs, &expected, outputs, tolerance);
            Ok(Comparison { verdict, schedule })
        };
        let first = attempt(Schedule::InTurn)?;
        if first.verdict.difference.is_none()
            || self.description.workgroup_size() <= self.description.subgroup_size()
        {
            return Ok(first);
        }
        let second = attempt(Schedule::LockStep)?;
        Ok(if second.verdict.difference.is_none() { second } else { first })
    }
}

impl Inputs {
    /// The same with its quads of vertices or fragments repeated, last first, until there are at least `count`.
    #[must_use]
    pub fn filling(mut self, count: u32) -> Self {
        while (1..count).contains(&self.invocations) && self.invocations.is_multiple_of(4) {
            for data in self.stage.values_mut() {
                let Some((run, _)) = data.runs().next() else { continue };
                let lanes: Vec<u64> = run.offsets().map(|offset| data.load(offset, run.scalar)).collect();
                let quads = lanes.rchunks((4 * lanes.len() / self.invocations as usize).max(1));
                *data = Data::from_lanes(run.scalar, lanes.iter().chain(quads.flatten()).copied());
            }
            self.invocations *= 2;
        }
        self
    }
}

/// Makes zeros of the 32-bit denormals. The interpreter flushes one when it changes its sign; the chip need not.
fn flush_denormals(inputs: &mut Inputs) {
    let texels = inputs.images.values_mut().flatten().map(|image| &mut image.texels);
    let buffers =
        inputs.buffers.values_mut().flatten().chain([&mut inputs.push_constants, &mut inputs.device_memory]);
    for data in inputs.stage.values_mut().chain(buffers).chain(texels) {
        let runs: Vec<_> = data.runs().map(|(run, _)| run).filter(|run| run.scalar == Scalar::F32).collect();
        for offset in runs.into_iter().flat_map(|run| run.offsets()) {
            let bits = data.load(offset, Scalar::F32);
            if f32::from_bits(bits as u32).is_subnormal() {
                data.store(offset, Scalar::F32, bits & Scalar::F32.sign_bit());
            }
        }
    }
}
