//! Where an entry point's stage variables lie.

use super::{Interpolation, Item, Stage, Unplaced};
use crate::interp::Slot;
use crate::interp::interface::Field;
use crate::ir::Module;
use crate::ir::spv::BuiltIn;
use crate::target::convention::{
    self, Variables, builtin, compacted, distances, end, fixed, located, varying, within,
};
use serde::{Deserialize, Serialize};

/// The word of a vertex at which location 0 lies.
const FIRST_LOCATION: u32 = 16;

/// A row of words through which stage variables pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Port {
    /// The inputs of a vertex, four words to a location.
    Vertex,
    /// The inputs of a fragment.
    Attribute(Interpolation),
    /// The outputs of a vertex, four words to a slot. Slot 0 is a header whose unused words must be 0: the layer in y,
    /// the viewport in z and the point size in w. Slot 1 is the position, 2 and 3 are distances, and 4 is location 0.
    Urb,
    /// Four words for each render target. The second source of blending counts as target 1.
    Color,
    /// Word 0 is the depth, and word 1 the sample mask.
    Depth,
}

/// A stage input or output.
pub type Varying = convention::Varying<Port>;

/// Where an entry point's stage variables lie. Built-ins that come in the payload's header or as arguments are not
/// listed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Interface {
    /// The stage.
    pub stage: Stage,
    /// The size of a workgroup; all ones outside compute shaders.
    pub workgroup_size: [u32; 3],
    /// The stage inputs.
    pub inputs: Vec<Varying>,
    /// The stage outputs.
    pub outputs: Vec<Varying>,
}

impl Interface {
    /// Places the items of an entry point for which `used` holds, with specialisation constants at their defaults.
    pub fn new(module: &Module, entry: usize, used: impl Fn(Item) -> bool) -> Result<Self, Unplaced> {
        let Variables { stage, workgroup_size, read, written } = Variables::new(module, entry, used)?;
        let (inputs, outputs) = match stage {
            Stage::Vertex => (
                within(compacted(&read, 0, |_| Port::Vertex), 31, "input locations")?,
                vertex_outputs(&written)?,
            ),
            Stage::Fragment => (fragment_inputs(&read)?, fragment_outputs(&written)?),
            Stage::Compute => (Vec::new(), Vec::new()),
        };
        Ok(Self { stage, workgroup_size, inputs, outputs })
    }

    /// The place of a stage input.
    pub fn input(&self, slot: Slot) -> Option<&Varying> {
        self.inputs.iter().find(|varying| varying.slot == slot)
    }

    /// The place of a stage output.
    pub fn output(&self, slot: Slot) -> Option<&Varying> {
        self.outputs.iter().find(|varying| varying.slot == slot)
    }

    /// How many words the inputs span, in whole locations.
    pub fn input_words(&self) -> u32 {
        end(&self.inputs)
    }
}

/// Gives each location its own four words, from `first` on, whether or not the others are in use.
fn in_place(fields: &[Field], first: u32, port: Port) -> impl Iterator<Item = Varying> {
    located(fields)
        .map(move |(field, at, component)| varying(field, port, first + 4 * at.min(1 << 16) + component))
}

fn vertex_outputs(fields: &[Field]) -> Result<Vec<Varying>, Unplaced> {
    use BuiltIn::*;
    let places = [(Layer, 1), (ViewportIndex, 2), (PointSize, 3), (Position, 4)];
    let mut placed = fixed(fields, Port::Urb, &places, &[ClipDistance, CullDistance])?;
    placed.extend(distances(fields, Port::Urb, 8));
    let mut placed = within(placed, FIRST_LOCATION / 4, "slots of built-in outputs")?;
    placed.extend(in_place(fields, FIRST_LOCATION, Port::Urb));
    within(placed, 36, "output slots")
}

fn fragment_inputs(fields: &[Field]) -> Result<Vec<Varying>, Unplaced> {
    let port = |field: &Field| Port::Attribute(Interpolation::of(field));
    let mut placed: Vec<_> = distances(fields, Port::Attribute(Interpolation::Perspective), 0).collect();
    for own in [BuiltIn::PrimitiveId, BuiltIn::ViewportIndex, BuiltIn::PointCoord] {
        placed.extend(builtin(fields, own).map(|field| varying(field, port(field), end(&placed))));
    }
    placed.extend(compacted(fields, end(&placed), port));
    within(placed, 32, "input locations")
}

fn fragment_outputs(fields: &[Field]) -> Result<Vec<Varying>, Unplaced> {
    let colors = within(in_place(fields, 0, Port::Color).collect(), 8, "colour outputs")?;
    Ok([fixed(fields, Port::Depth, &[(BuiltIn::FragDepth, 0), (BuiltIn::SampleMask, 1)], &[])?, colors]
        .concat())
}
