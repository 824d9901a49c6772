//! Where an entry point's resources and stage variables lie.

use super::{Interpolation, Item, Stage, Unplaced};
use crate::interp::interface::{Field, Resource as Declared};
use crate::interp::layout::Layout;
use crate::interp::{Binding, Slot};
use crate::ir::Module;
use crate::ir::spv::{BuiltIn, Dim};
use crate::target::amd::isa::ExportTarget;
use crate::target::convention::{
    self, Variables, builtin, compacted, distances, end, fixed, located, varying, within,
};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// How many descriptors an array without a length gets room for.
const UNSIZED_ARRAY: u64 = 1024;
/// The most descriptors in one binding.
const LARGEST_ARRAY: u64 = 1 << 20;

/// What a descriptor describes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DescriptorKind {
    /// A uniform or storage buffer: four words.
    Buffer,
    /// A texel buffer: four words.
    TexelBuffer,
    /// A sampler: four words.
    Sampler,
    /// A storage image: eight words.
    StorageImage,
    /// A sampled image or an input attachment: eight words, and eight spare.
    SampledImage,
    /// An image, with its sampler at [`DescriptorKind::SAMPLER_OFFSET`].
    CombinedImage,
}

impl DescriptorKind {
    /// The byte at which the sampler of a combined image lies.
    pub const SAMPLER_OFFSET: u32 = 80;

    /// The bytes from one element of an array to the next.
    pub fn stride(self) -> u32 {
        match self {
            Self::Buffer | Self::TexelBuffer | Self::Sampler => 16,
            Self::StorageImage => 32,
            Self::SampledImage => 64,
            Self::CombinedImage => 96,
        }
    }

    pub(crate) fn of(declared: Declared) -> Self {
        match declared {
            Declared::Buffer { .. } => Self::Buffer,
            Declared::Sampler => Self::Sampler,
            Declared::Image { ty, .. } if ty.dim == Dim::DimBuffer => Self::TexelBuffer,
            Declared::Image { ty, .. } if ty.storage => Self::StorageImage,
            Declared::Image { combined: true, .. } => Self::CombinedImage,
            Declared::Image { .. } => Self::SampledImage,
        }
    }
}

/// The descriptors of one binding. Variables of different kinds that share a binding get one each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Resource {
    /// The set and the binding.
    pub binding: Binding,
    /// What they describe.
    pub kind: DescriptorKind,
    /// How many there are.
    pub count: u32,
    /// The byte of the set at which the first lies.
    pub offset: u32,
}

/// A row of words through which stage variables pass. Each four of them are one attribute or export.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Port {
    /// One vertex in the vertex buffer.
    Vertex,
    /// The attributes that `v_interp` reads.
    Attribute(Interpolation),
    /// The `pos` exports.
    Position,
    /// The `param` exports.
    Parameter,
    /// The `mrt` exports.
    Color,
    /// The `mrtz` export.
    Depth,
}

impl Port {
    /// The export that carries a word of an output.
    pub fn target(self, word: u32) -> Option<ExportTarget> {
        let index = (word / 4) as u8;
        match self {
            Self::Vertex | Self::Attribute(_) => None,
            Self::Position => Some(ExportTarget::Position(index)),
            Self::Parameter => Some(ExportTarget::Parameter(index)),
            Self::Color => Some(ExportTarget::Color(index)),
            Self::Depth => Some(ExportTarget::Depth),
        }
    }
}

/// A stage input or output.
pub type Varying = convention::Varying<Port>;

/// Where an entry point's resources and stage variables lie. Built-ins that come as arguments are not listed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Interface {
    /// The stage.
    pub stage: Stage,
    /// The size of a workgroup; all ones outside compute shaders.
    pub workgroup_size: [u32; 3],
    /// The descriptors.
    pub resources: Vec<Resource>,
    /// The stage inputs.
    pub inputs: Vec<Varying>,
    /// The stage outputs.
    pub outputs: Vec<Varying>,
}

impl Interface {
    /// Places the items of an entry point for which `used` holds, with specialisation constants at their defaults.
    pub fn new(module: &Module, entry: usize, used: impl Fn(Item) -> bool) -> Result<Self, Unplaced> {
        let Variables { stage, workgroup_size, read, written } = Variables::new(module, entry, &used)?;
        let (inputs, outputs) = match stage {
            Stage::Vertex => (vertex_inputs(&read), vertex_outputs(&written)?),
            Stage::Fragment => (fragment_inputs(&read)?, fragment_outputs(&written)?),
            Stage::Compute => (Vec::new(), Vec::new()),
        };
        let resources = resources(&Layout::new(&module.declarations, &BTreeMap::new()), &used)?;
        Ok(Self { stage, workgroup_size, resources, inputs, outputs })
    }

    /// The descriptors of one kind at a binding.
    pub fn resource(&self, binding: Binding, kind: DescriptorKind) -> Option<&Resource> {
        self.resources.iter().find(|resource| (resource.binding, resource.kind) == (binding, kind))
    }

    /// The place of a stage input.
    pub fn input(&self, slot: Slot) -> Option<&Varying> {
        self.inputs.iter().find(|varying| varying.slot == slot)
    }

    /// The place of a stage output.
    pub fn output(&self, slot: Slot) -> Option<&Varying> {
        self.outputs.iter().find(|varying| varying.slot == slot)
    }
}

/// Within a set, the images lie together, aligned to 32 bytes. The group of the last binding comes last.
fn resources(layout: &Layout, used: impl Fn(Item) -> bool) -> Result<Vec<Resource>, Unplaced> {
    let mut counts = BTreeMap::new();
    for (binding, descriptors) in layout.descriptors()? {
        for descriptor in descriptors.iter().filter(|_| used(Item::Resource(binding))) {
            let kind = DescriptorKind::of(descriptor.resource);
            let count = counts.entry((binding, kind)).or_insert(0);
            *count = descriptor.count.unwrap_or(UNSIZED_ARRAY).max(*count);
        }
    }
    let is_image = |kind: DescriptorKind| kind.stride() >= 32;
    let last: BTreeMap<_, _> = counts.keys().map(|&(binding, kind)| (binding.set, is_image(kind))).collect();
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|&((binding, kind), _)| (binding.set, is_image(kind) == last[&binding.set]));
    let mut ends = BTreeMap::new();
    let place = |((binding, kind), count): ((Binding, DescriptorKind), u64)| {
        let too_large = || Unplaced(format!("so large a descriptor array as at {binding}"));
        let count = (count <= LARGEST_ARRAY).then_some(count as u32).ok_or_else(too_large)?;
        let end: &mut u32 = ends.entry(binding.set).or_default();
        let offset = end.checked_next_multiple_of(kind.stride().min(32)).ok_or_else(too_large)?;
        *end = offset.checked_add(count * kind.stride()).ok_or_else(too_large)?;
        Ok(Resource { binding, kind, count, offset })
    };
    counts.into_iter().map(place).collect()
}

/// One vertex buffer holds every attribute, each as wide as its last component needs.
fn vertex_inputs(fields: &[Field]) -> Vec<Varying> {
    let (mut placed, mut current, mut start) = (Vec::<Varying>::new(), None, 0);
    for (field, location, component) in located(fields) {
        if current.replace(location) != Some(location) {
            start = placed.iter().map(|varying| varying.word + varying.words).max().unwrap_or(0);
        }
        placed.push(varying(field, Port::Vertex, start + component));
    }
    placed
}

fn vertex_outputs(fields: &[Field]) -> Result<Vec<Varying>, Unplaced> {
    use BuiltIn::*;
    let places = [(Position, 0), (PointSize, 4), (Layer, 6)];
    let mut positions = fixed(fields, Port::Position, &places, &[ClipDistance, CullDistance])?;
    positions.extend(distances(fields, Port::Position, end(&positions).max(4)));
    let parameters = within(compacted(fields, 0, |_| Port::Parameter), 32, "output locations")?;
    Ok([within(positions, 4, "position exports")?, parameters].concat())
}

fn fragment_inputs(fields: &[Field]) -> Result<Vec<Varying>, Unplaced> {
    let port = |field: &Field| Port::Attribute(Interpolation::of(field));
    let mut placed: Vec<_> = distances(fields, Port::Attribute(Interpolation::Perspective), 0).collect();
    placed
        .extend(builtin(fields, BuiltIn::PointCoord).map(|field| varying(field, port(field), end(&placed))));
    placed.extend(compacted(fields, end(&placed), port));
    for flat in [BuiltIn::PrimitiveId, BuiltIn::ViewportIndex] {
        placed.extend(builtin(fields, flat).map(|field| varying(field, port(field), end(&placed))));
    }
    within(placed, 32, "input locations")
}

fn fragment_outputs(fields: &[Field]) -> Result<Vec<Varying>, Unplaced> {
    let places = [(BuiltIn::FragDepth, 0), (BuiltIn::FragStencilRefEXT, 1), (BuiltIn::SampleMask, 2)];
    let colors = within(compacted(fields, 0, |_| Port::Color), 8, "colour outputs")?;
    Ok([fixed(fields, Port::Depth, &places, &[])?, colors].concat())
}
