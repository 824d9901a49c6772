//! Seeded inputs that suit a shader's interface.

use super::interface::{self, Descriptor, Field, Resource};
use super::layout::Layout;
use super::{Address, Data, Error, Filter, Image, ImageType, Inputs, Result, Run, Sampler, Slot};
use crate::ir::spv::{self, BuiltIn, Dim, ExecutionModel, StorageClass};
use crate::ir::{Class, Module, Op, Scalar};
use std::collections::BTreeMap;

const INVOCATIONS: u32 = 8;
const DISTINCT_ELEMENTS: u64 = 4;
const IMAGE_SIZE: u16 = 8;
/// A runtime array has four elements for each invocation, as far as these bounds allow.
const RUNTIME_LENGTH: (u64, u64) = (64, 4096);
const RUNTIME_BYTES: u64 = 64 << 10;
const DEVICE_WORDS: usize = 1024;
/// Of eight integers, how many are made 0 in each search for inputs on which a shader finishes within so many steps.
const ZEROS: [u64; 6] = [0, 1, 2, 4, 6, 8];
const TRIAL_STEPS: u64 = 8_000_000;
const DIVISIONS: [Op; 5] = [Op::UDiv, Op::UMod, Op::SDiv, Op::SRem, Op::SMod];
/// A back end's form of a shader may take this many steps for each of the original's.
const SCALAR_STEPS: u64 = 32;
/// Device addresses are multiples of this, as are all 64-bit integers in a module that has them.
const ADDRESS_STEP: u64 = 512;
/// The ranges of floats and of integers. Their number is odd so that each meets every other choice.
const RANGES: [((f64, f64), (i64, i64)); 5] = [
    ((0.1, 1.0), (1, 4)),
    ((-1.0, 1.0), (0, 3)),
    ((-4.0, 4.0), (-8, 8)),
    ((0.0, 2.0), (0, 1)),
    ((-2.0, 2.0), (0, 32)),
];

impl Inputs {
    /// Inputs for an entry point: plausible floats and small integers. With every fourth seed, from 3, some
    /// values are extreme instead: zeros, NaN, infinities, denormals, the ends of the integers, any bits.
    ///
    /// Each input depends only on the seed, its binding or slot, and its type, so a module and its
    /// optimised form get the same.
    pub fn random(module: &Module, entry: usize, seed: u64) -> Result<Self> {
        generate(module, entry, Source::new(seed, Self::has_extremes(seed)))
    }

    /// Whether [`Inputs::random`] gives extreme values with this seed.
    pub fn has_extremes(seed: u64) -> bool {
        seed % 4 == 3
    }

    /// Like [`Inputs::random`], but never with extreme values.
    pub fn tame(module: &Module, entry: usize, seed: u64) -> Result<Self> {
        generate(module, entry, Source::new(seed, false))
    }

    /// [`Inputs::random`] or, without `extremes`, [`Inputs::tame`], unless the shader would run long on those or divide an
    /// integer by 0. Then positive numbers are tried, and more and more integers are made 0. Says whether any were.
    pub fn finishing(module: &Module, entry: usize, seed: u64, extremes: bool) -> Result<(Self, bool)> {
        let (own, mut fallback) = (Source::new(seed, extremes && Self::has_extremes(seed)), None);
        let calmer = ZEROS.map(|zeros| Source { zeros, is_positive: true, ..own });
        for source in [own].into_iter().chain(calmer) {
            let inputs = generate(module, entry, source)?;
            let outputs = match super::run(module, entry, &Self { max_steps: TRIAL_STEPS, ..inputs.clone() })
            {
                Err(Error::OutOfSteps(_)) => continue,
                outputs => outputs.unwrap_or_default(),
            };
            let max_steps = inputs.max_steps.max(SCALAR_STEPS * outputs.steps);
            let found = (Self { max_steps, ..inputs }, source.is_positive);
            if own.extremes || DIVISIONS.iter().all(|op| !outputs.undefined_in.contains(op.name())) {
                return Ok(found);
            }
            fallback.get_or_insert(found);
        }
        fallback.map_or_else(|| Ok((generate(module, entry, own)?, false)), Ok)
    }
}

fn generate(module: &Module, entry: usize, source: Source) -> Result<Inputs> {
    let (entry, defaults) = (interface::entry_point(module, entry)?, BTreeMap::new());
    let layout = Layout::new(&module.declarations, &defaults);
    let source = Source {
        has_addresses: module.addressing == spv::AddressingModel::PhysicalStorageBuffer64,
        ..source
    };
    let mut inputs = Inputs { invocations: INVOCATIONS, ..Inputs::default() };
    if entry.stage == ExecutionModel::GLCompute {
        let size = layout.workgroup_size(entry)?;
        inputs.workgroups = [2, 1, 1];
        inputs.invocations = 2 * size.iter().product::<u32>();
    }
    let length = (4 * u64::from(inputs.invocations)).clamp(RUNTIME_LENGTH.0, RUNTIME_LENGTH.1);
    let runtime_length = |_, stride: u64| length.min(RUNTIME_BYTES.div_ceil(stride));

    let globals = &module.declarations.globals;
    let stage = entry.interface.iter().map(|&id| &globals[id]);
    for global in stage.filter(|global| global.storage() == Some(StorageClass::Input)) {
        for field in layout.fields(global)? {
            inputs.stage.extend(source.field(field, entry.stage).map(|data| (field.slot, data)));
        }
    }
    let pushed = globals.values().filter(|global| global.storage() == Some(StorageClass::PushConstant));
    let blocks = pushed.filter_map(|global| Some(module.declarations.pointee(global.ty)?.1));
    let (runs, size) = layout.runs(blocks, runtime_length)?;
    // Vulkan pushes whole words, and machine code reads them so.
    inputs.push_constants = source.stream(&[0]).buffer((runs, size.next_multiple_of(4)));
    if source.has_addresses {
        let mut source = source.stream(&[1]);
        inputs.device_memory =
            Data::from_lanes(Scalar::F32, (0..DEVICE_WORDS).map(|_| source.lane(Scalar::F32)));
    }
    for (binding, descriptors) in layout.descriptors()? {
        let count = descriptors.iter().map(|d| d.count.unwrap_or(u64::MAX)).fold(1, u64::max);
        let sources = |kind: u64| {
            let path = move |element| [kind, binding.set.into(), binding.binding.into(), element];
            (0..count.min(DISTINCT_ELEMENTS)).map(move |element| source.stream(&path(element)))
        };
        if interface::blocks(&descriptors).next().is_some() {
            let runs = layout.runs(interface::blocks(&descriptors), runtime_length)?;
            inputs
                .buffers
                .insert(binding, sources(2).map(|mut source| source.buffer(runs.clone())).collect());
        }
        if let Some(ty) = interface::images(&descriptors).max() {
            inputs.images.insert(binding, sources(3).map(|mut source| source.image(ty)).collect());
        }
        let samples =
            |d: &Descriptor| matches!(d.resource, Resource::Sampler | Resource::Image { combined: true, .. });
        if descriptors.iter().any(samples) {
            inputs.samplers.insert(binding, sources(4).map(|mut source| source.sampler()).collect());
        }
    }
    Ok(inputs)
}

/// The mixing step of SplitMix64.
pub(super) fn scramble(bits: u64) -> u64 {
    let mix = |bits: u64, shift: u8, factor: u64| (bits ^ bits >> shift).wrapping_mul(factor);
    mix(mix(mix(bits, 30, 0xbf58_476d_1ce4_e5b9), 27, 0x94d0_49bb_1331_11eb), 31, 1)
}

/// A stream of values.
#[derive(Clone, Copy)]
struct Source {
    seed: u64,
    state: u64,
    extremes: bool,
    is_positive: bool,
    zeros: u64,
    has_addresses: bool,
}

impl Source {
    fn new(seed: u64, extremes: bool) -> Self {
        Self { seed, state: seed, extremes, is_positive: false, zeros: 0, has_addresses: false }
    }

    fn bits(&mut self) -> u64 {
        self.state = self.state.wrapping_add(0x9e37_79b9_7f4a_7c15);
        scramble(self.state)
    }

    /// An independent stream, named by some numbers.
    fn stream(mut self, path: &[u64]) -> Self {
        path.iter().for_each(|number| self.state = self.bits() ^ number);
        self
    }

    fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[(self.bits() % items.len() as u64) as usize]
    }

    fn between(&mut self, low: f64, high: f64) -> f64 {
        low + (high - low) * (self.bits() as f64 / u64::MAX as f64)
    }

    fn lane(&mut self, scalar: Scalar) -> u64 {
        let ((low, high), (least, most)) =
            RANGES[if self.is_positive { 0 } else { (self.seed % RANGES.len() as u64) as usize }];
        let (sign, roll, bits) = (scalar.sign_bit(), self.bits() % 8, self.bits());
        let lane = match scalar.class {
            Class::Bool => bits,
            Class::Float if self.extremes && roll < 2 => {
                let (infinity, one) = (scalar.nearest(f64::INFINITY), scalar.nearest(1.0));
                let (nan, fraction) = (infinity | infinity >> 1, bits & !(infinity | sign));
                self.pick(&[0, 0, nan, infinity, infinity - 1, 1, fraction, one, bits]) ^ bits & sign
            }
            // Round numbers reach tests for equality, and ties.
            Class::Float if self.seed % 3 == 2 && roll < 4 => {
                scalar.nearest(self.pick(&[0.0, 1.0, -1.0, 0.5, 2.0]))
            }
            Class::Float => scalar.nearest(self.between(low, high)),
            _ if 7 - roll < self.zeros => 0,
            _ if self.has_addresses && scalar.bits == 64 => (1 + bits % 7) * ADDRESS_STEP,
            _ if self.extremes && roll < 2 => {
                self.pick(&[0, u64::MAX, sign, sign - 1, scalar.bits.into(), bits, bits])
            }
            class => {
                let least = if class == Class::Signed { least } else { least.max(0) };
                (least + (bits % (most - least + 1) as u64) as i64) as u64
            }
        };
        lane & scalar.mask()
    }

    fn buffer(&mut self, (runs, size): (Vec<Run>, usize)) -> Data {
        let mut data = Data::new(vec![0; size], runs.clone());
        for run in runs {
            run.offsets().for_each(|offset| data.store(offset, run.scalar, self.lane(run.scalar)));
        }
        data
    }

    /// The values of a stage input, unless it is a built-in whose default will do.
    fn field(self, field: Field, stage: ExecutionModel) -> Option<Data> {
        use BuiltIn::*;
        let Field { slot, scalar, count, .. } = field;
        let (source, flat) = match slot {
            Slot::Location { location, component, .. } => (
                self.stream(&[5, location.into(), component.into()]),
                field.flat || scalar.class != Class::Float,
            ),
            Slot::BuiltIn(builtin) => (self.stream(&[6, builtin as u64]), scalar.class != Class::Float),
        };
        let value = |at: usize| {
            let (invocation, lane) = ((at / count) as u64, (at % count) as u64);
            let (mut own, mut quad) =
                (source.stream(&[0, invocation, lane]), source.stream(&[1, invocation / 4, lane]));
            Some(match slot {
                Slot::BuiltIn(InstanceIndex | ViewIndex) => self.seed % 2,
                Slot::BuiltIn(FrontFacing) => (self.seed + invocation / 4) % 2,
                Slot::BuiltIn(FragCoord) if lane < 2 => {
                    let pixel = 2 * (quad.bits() % u64::from(IMAGE_SIZE / 2)) + (invocation >> lane & 1);
                    scalar.nearest(pixel as f64 + 0.5)
                }
                Slot::BuiltIn(FragCoord | PointCoord | ClipDistance | CullDistance | BaryCoordKHR) => {
                    scalar.nearest(quad.between(0.1, 0.8) + own.between(0.0, 0.1))
                }
                Slot::BuiltIn(_) => return None,
                _ if stage != ExecutionModel::Fragment => own.lane(scalar),
                _ if flat => quad.lane(scalar),
                _ if self.extremes => own.lane(scalar),
                // Close neighbours give derivatives that reach several mip levels.
                _ => {
                    let (base, spread) = (scalar.to_float(quad.lane(scalar)), quad.pick(&[0.05, 0.2, 0.5]));
                    scalar.nearest(base + own.between(0.0, spread))
                }
            })
        };
        let lanes: Option<Vec<u64>> = (0..count * INVOCATIONS as usize).map(value).collect();
        lanes.map(|lanes| Data::from_lanes(scalar, lanes))
    }

    fn image(&mut self, ty: ImageType) -> Image {
        let size = match ty.dim {
            Dim::Dim1D => [IMAGE_SIZE, 1, 1],
            Dim::DimBuffer => [IMAGE_SIZE * IMAGE_SIZE, 1, 1],
            Dim::Dim3D => [IMAGE_SIZE, IMAGE_SIZE / 2, 2],
            Dim::DimCube => [IMAGE_SIZE / 2, IMAGE_SIZE / 2, 1],
            _ => [IMAGE_SIZE, IMAGE_SIZE, 1],
        };
        let single_level =
            ty.storage || ty.multisampled || matches!(ty.dim, Dim::DimBuffer | Dim::DimSubpassData);
        let mut image = Image {
            size,
            layers: if ty.dim == Dim::DimCube { 6 } else { 1 } * if ty.arrayed { 3 } else { 1 },
            levels: if single_level { 1 } else { 3 },
            samples: if ty.multisampled { 4 } else { 1 },
            texels: Data::default(),
        };
        let texels = (0..image.samples_before(image.levels)).map(|_| [(); 4].map(|()| self.lane(ty.scalar)));
        image.texels = Data::from_lanes(ty.scalar, texels.flat_map(|texel| ty.quantise(texel)));
        image
    }

    /// Always filters, so that a small change in a coordinate gives a small change in the result.
    fn sampler(&mut self) -> Sampler {
        let address = self.pick(&[Address::Repeat, Address::Mirror, Address::Clamp]);
        Sampler { address, filter: Filter::Linear, ..Sampler::default() }
    }
}
