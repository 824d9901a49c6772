//! Splits a draw or a dispatch into batches, feeds each its inputs and collects the outputs.

use super::interface::{self, Field, Resource};
use super::layout::Layout;
use super::machine::{Machine, Register};
use super::memory::{DEVICE_MEMORY, Pointer, Resources, WORKGROUP_BLOCKS};
use super::{Data, Error, Inputs, Outputs, Result, Slot, Words};
use crate::ir::spv::{BuiltIn, ExecutionModel, StorageClass};
use crate::ir::{Declarations, EntryPoint, GlobalId, Kind, Module, Scalar, Shape};
use smallvec::smallvec;
use std::collections::BTreeMap;

/// How many vertices or fragments run together. Every subgroup size divides it.
const BATCH: usize = 128;
/// Fragments without a given position fill rows of this many quads.
const QUADS_PER_ROW: u64 = 16;

/// The invocations that run together: a workgroup, or some vertices or quads.
pub struct Batch {
    /// The most invocations in any batch of the run.
    pub width: usize,
    /// The number of the first invocation.
    first: u64,
    local_size: [u32; 3],
    /// Which invocations write nothing, having been discarded or being there only for derivatives.
    pub helpers: Vec<bool>,
}

impl Batch {
    /// Checks the inputs, and gives the first batch and the number of invocations in all.
    pub fn new(layout: &Layout, entry: &EntryPoint, inputs: &Inputs) -> Result<(Self, u64)> {
        check(inputs, entry.stage)?;
        let (local_size, width, total) = if entry.stage == ExecutionModel::GLCompute {
            let size = layout.workgroup_size(entry)?;
            let total =
                size.iter().chain(&inputs.workgroups).map(|&count| count.into()).fold(1, u64::saturating_mul);
            (size, size.iter().product::<u32>() as usize, total)
        } else {
            ([1; 3], BATCH.min(inputs.invocations as usize).max(1), inputs.invocations.into())
        };
        if total > inputs.max_steps {
            return Err(Error::OutOfSteps(inputs.max_steps));
        }
        Ok((Self { width, first: 0, local_size, helpers: vec![false; width] }, total))
    }

    /// Moves on to the batch that starts at this invocation.
    pub fn start(&mut self, inputs: &Inputs, first: u64) {
        self.first = first;
        let given = inputs.stage.get(&Slot::BuiltIn(BuiltIn::HelperInvocation));
        for (helper, invocation) in self.helpers.iter_mut().zip(first as usize..) {
            *helper = given.is_some_and(|data| data.nth(invocation, Scalar::BOOL) != 0);
        }
    }

    /// The value of a stage input in one invocation.
    pub fn input(&self, inputs: &Inputs, field: Field, lane: usize) -> Result<Words> {
        let start = (self.first as usize + lane) * field.count;
        match (inputs.stage.get(&field.slot), field.slot) {
            (Some(data), _) => {
                Ok((start..start + field.count).map(|at| data.nth(at, field.scalar)).collect())
            }
            (None, Slot::BuiltIn(builtin)) => self.builtin(inputs, builtin, lane as u64),
            (None, slot) => Err(Error::Inputs(format!("no stage input for {slot}"))),
        }
    }

    /// The value of a built-in that the inputs leave out.
    fn builtin(&self, inputs: &Inputs, builtin: BuiltIn, lane: u64) -> Result<Words> {
        use BuiltIn::*;
        let (width, subgroup) = (self.width as u64, u64::from(inputs.subgroup_size));
        let (invocation, size) = (self.first + lane, self.local_size.map(u64::from));
        let groups = inputs.workgroups.map(|count| u64::from(count).max(1));
        let unravel = |index: u64, [x, y, _]: [u64; 3]| [index % x, index / x % y, index / x / y];
        let (local, group) = (unravel(lane, size), unravel(invocation / width, groups));
        let floats = |values: &[f64]| values.iter().map(|&value| Scalar::F32.nearest(value)).collect();
        let own = lane % subgroup;
        let mask = |keep: fn(&u64, &u64) -> bool| ballot((0..subgroup).filter(|other| keep(other, &own)));
        Ok(match builtin {
            VertexIndex => smallvec![invocation],
            LocalInvocationIndex => smallvec![lane],
            LocalInvocationId => Words::from_slice(&local),
            WorkgroupId => Words::from_slice(&group),
            GlobalInvocationId => (0..3).map(|axis| group[axis] * size[axis] + local[axis]).collect(),
            NumWorkgroups => Words::from_slice(&groups),
            WorkgroupSize => Words::from_slice(&size),
            SubgroupSize => smallvec![subgroup],
            NumSubgroups => smallvec![width.div_ceil(subgroup)],
            SubgroupId => smallvec![lane / subgroup],
            SubgroupLocalInvocationId => smallvec![own],
            SubgroupEqMask => mask(u64::eq),
            SubgroupGeMask => mask(u64::ge),
            SubgroupGtMask => mask(u64::gt),
            SubgroupLeMask => mask(u64::le),
            SubgroupLtMask => mask(u64::lt),
            FragCoord => {
                let [x, y, _] = unravel(invocation / 4, [QUADS_PER_ROW, u64::MAX, 1]);
                floats(&[(2 * x + (lane & 1)) as f64 + 0.5, (2 * y + (lane >> 1 & 1)) as f64 + 0.5, 0.5, 1.0])
            }
            PointCoord | SamplePosition => floats(&[0.5; 2]),
            BaryCoordKHR | BaryCoordNoPerspKHR => floats(&[0.5, 0.25, 0.25]),
            FrontFacing | SampleMask | FullyCoveredEXT => smallvec![1],
            InstanceIndex | BaseVertex | BaseInstance | DrawIndex | ViewIndex | DeviceIndex | PrimitiveId
            | Layer | ViewportIndex | SampleId | HelperInvocation | ClipDistance | CullDistance
            | ShadingRateKHR => Words::new(),
            other => return Err(Error::Inputs(format!("no stage input for {other:?}"))),
        })
    }

    pub fn demote(&mut self, lanes: &[usize]) {
        lanes.iter().for_each(|&lane| self.helpers[lane] = true);
    }
}

/// Runs the entry point at index `entry` of a module that passes validation.
pub fn run(module: &Module, entry: usize, inputs: &Inputs) -> Result<Outputs> {
    let entry = interface::entry_point(module, entry)?;
    let layout = Layout::new(&module.declarations, &inputs.constants);
    let (batch, total) = Batch::new(&layout, entry, inputs)?;
    let width = batch.width;
    let mut machine = Machine::new(module, entry, inputs, layout, batch);

    let mut recorded = Vec::new();
    for &id in &entry.interface {
        let global = &module.declarations.globals[id];
        if global.storage() == Some(StorageClass::Output) {
            let pointer = machine.global(id)?;
            recorded
                .extend(machine.layout.fields(global)?.into_iter().map(|field| (pointer, field, Vec::new())));
        }
    }
    let mut outputs = Outputs::default();
    for first in (0..total).step_by(width) {
        let lanes = 0..(total - first).min(width as u64) as usize;
        machine.start_batch(first)?;
        machine.call(entry.function, &[], None, lanes.clone().collect())?;
        for lane in lanes {
            let discarded = machine.batch.helpers[lane];
            outputs.discarded.extend(discarded.then_some(first as u32 + lane as u32));
            for (pointer, field, values) in &mut recorded {
                let start = machine.scalar(*pointer, lane) as usize + field.word;
                values.extend(
                    machine.words[start..start + field.count]
                        .iter()
                        .map(|&word| if discarded { 0 } else { word }),
                );
            }
        }
    }
    let stage =
        recorded.into_iter().map(|(_, field, values)| (field.slot, Data::from_lanes(field.scalar, values)));
    machine.collect(Outputs { stage: stage.collect(), ..outputs })
}

fn check(inputs: &Inputs, stage: ExecutionModel) -> Result<()> {
    let bad = |cause: String| Err(Error::Inputs(cause));
    if !(4..=BATCH as u32).contains(&inputs.subgroup_size) || !inputs.subgroup_size.is_power_of_two() {
        return bad(format!("subgroup_size must be a power of two from 4 to {BATCH}"));
    }
    if stage == ExecutionModel::Fragment && !inputs.invocations.is_multiple_of(4) {
        return bad("fragments run in quads, so invocations must be a multiple of 4".to_owned());
    }
    for (binding, image) in
        inputs.images.iter().flat_map(|(binding, images)| images.iter().map(move |i| (binding, i)))
    {
        let (needed, found) = (16 * image.samples_before(image.levels), image.texels.bytes.len() as u128);
        if found < needed {
            return bad(format!("the image at {binding} needs {needed} bytes of texels but has {found}"));
        }
    }
    Ok(())
}

impl Machine<'_> {
    fn start_batch(&mut self, first: u64) -> Result<()> {
        self.batch.start(self.inputs, first);
        self.resources.buffers[WORKGROUP_BLOCKS].to_mut().bytes.fill(0);
        (0..self.variables.len())
            .try_for_each(|at| self.initialise(self.variables[at].0, self.variables[at].1))
    }

    /// Makes room for a workgroup, private, input or output variable, and gives its address.
    pub fn add_variable(&mut self, id: GlobalId) -> Result<Register> {
        let global = &self.module.declarations.globals[id];
        let contents =
            self.allocate(self.pointee(global.ty)?, global.storage() == Some(StorageClass::Workgroup))?;
        self.variables.push((id, contents));
        self.initialise(id, contents)?;
        self.pointer_to(global.ty, contents)
    }

    fn initialise(&mut self, id: GlobalId, contents: Register) -> Result<()> {
        let global = &self.module.declarations.globals[id];
        let copies = if global.storage() == Some(StorageClass::Workgroup) { 1 } else { self.batch.width };
        self.charge(copies, contents.words)?;
        if let Some(initialiser) = global.raw.operands.get(1) {
            let (_, words) = self.layout.operand(initialiser)?;
            (0..copies).for_each(|lane| self.write(contents, lane, &words));
        } else if global.storage() == Some(StorageClass::Input) {
            for field in self.layout.fields(global)? {
                for lane in 0..copies {
                    let words = self.batch.input(self.inputs, field, lane)?;
                    let place =
                        self.words[contents.range(lane)].iter_mut().skip(field.word).take(field.count);
                    place.zip(words).for_each(|(word, new)| *word = new & field.scalar.mask());
                }
            }
        } else {
            (0..copies).try_for_each(|lane| self.clear(contents, lane))?;
        }
        Ok(())
    }

    /// How far apart neighbouring invocations' copies are, of the variable that a pointer leads into.
    pub fn input_stride(&self, pointer: Pointer) -> usize {
        let whole = |contents: Register| contents.range(0).start..contents.range(self.batch.width).start;
        let mut variables = self.variables.iter().map(|&(_, contents)| contents);
        variables
            .find(|&contents| whole(contents).contains(&(pointer.at.offset as usize)))
            .map_or(0, |c| c.words)
    }

    /// The value of a built-in input, whether or not the shader declares it.
    pub fn builtin_input(&self, builtin: BuiltIn, shape: Shape, lane: usize) -> Result<Words> {
        let (slot, scalar) = (Slot::BuiltIn(builtin), shape.scalar);
        self.batch.input(
            self.inputs,
            Field { slot, scalar, word: 0, count: shape.lanes(), flat: false, linear: false },
            lane,
        )
    }

    fn collect(self, mut outputs: Outputs) -> Result<Outputs> {
        outputs.undefined_in =
            self.undefined_in.iter().map(|&kind| name(kind, &self.module.declarations)).collect();
        let outputs = Outputs { undefined: !outputs.undefined_in.is_empty(), steps: self.steps, ..outputs };
        with_resources(outputs, &self.layout, self.resources)
    }
}

/// Adds the storage buffers and images to `outputs`.
pub fn with_resources(mut outputs: Outputs, layout: &Layout, mut resources: Resources) -> Result<Outputs> {
    let [buffers, images, _] = &resources.bound;
    let bound =
        |table: &BTreeMap<_, std::ops::Range<usize>>, binding| table.get(&binding).cloned().unwrap_or(0..0);
    for (binding, descriptors) in layout.descriptors()? {
        if descriptors.iter().any(|d| matches!(d.resource, Resource::Buffer { storage: true, .. })) {
            for buffer in &mut resources.buffers[bound(buffers, binding)] {
                let bytes = std::mem::take(buffer).into_owned().bytes;
                let fitting =
                    |offset: u64, stride: u64| (bytes.len() as u64).saturating_sub(offset).div_ceil(stride);
                let (runs, _) = layout.runs(interface::blocks(&descriptors), fitting)?;
                outputs.buffers.entry(binding).or_default().push(Data::new(bytes, runs));
            }
        }
        if let Some(ty) = interface::images(&descriptors).filter(|ty| ty.storage).max() {
            let texels = resources.images[bound(images, binding)].iter().map(|image| {
                let count = image.samples_before(image.levels) as usize;
                Data::from_lanes(ty.scalar, (0..count).flat_map(|index| image.read(&ty, Some(index))))
            });
            outputs.images.insert(binding, texels.collect());
            outputs.precision.insert(binding, ty.precision());
        }
    }
    let device_memory = resources.buffers.swap_remove(DEVICE_MEMORY).into_owned();
    Ok(Outputs { device_memory, ..outputs })
}

/// The name of an instruction that can be undefined.
fn name(kind: Kind, declarations: &Declarations) -> String {
    match kind {
        Kind::Pure(op) => op.name().to_owned(),
        Kind::Intrinsic(id) => {
            let intrinsic = &declarations.intrinsics[id];
            intrinsic
                .glsl(declarations)
                .map_or(format!("Op{:?}", intrinsic.raw.opcode), |number| format!("{number:?}"))
        }
        Kind::Load => "load".to_owned(),
        Kind::Store => "store".to_owned(),
        _ => "unreachable".to_owned(),
    }
}

/// Four words with a bit set for each of these members of a subgroup.
pub fn ballot(members: impl Iterator<Item = u64>) -> Words {
    let bits: u128 = members.map(|member| 1 << member).sum();
    (0..4).map(|word| u64::from((bits >> (32 * word)) as u32)).collect()
}
