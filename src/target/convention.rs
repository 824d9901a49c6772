//! What the targets' calling conventions share.

use crate::interp::interface::Field;
use crate::interp::layout::Layout;
use crate::interp::{self, Binding, Slot};
use crate::ir::spv::{BuiltIn, ExecutionModel, StorageClass};
use crate::ir::{Class, Module};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

/// Something that the convention has no place for.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Unplaced(pub String);

impl From<interp::Error> for Unplaced {
    fn from(error: interp::Error) -> Self {
        Self(match error {
            interp::Error::Unsupported(what)
            | interp::Error::Inputs(what)
            | interp::Error::Malformed(what) => what,
            interp::Error::TooLarge(what) => what.to_owned(),
            other => other.to_string(),
        })
    }
}

/// A stage that has machine code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs, reason = "the names are Vulkan's")]
pub enum Stage {
    Vertex,
    Fragment,
    Compute,
}

/// How floats of one width are computed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FloatMode {
    /// Denormal sources and results count as zero.
    pub flush_denormals: bool,
    /// Results are rounded towards zero instead of to nearest.
    pub round_to_zero: bool,
}

/// How a fragment input varies across its primitive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs, reason = "the names are SPIR-V's")]
pub enum Interpolation {
    Perspective,
    Linear,
    Flat,
}

impl Interpolation {
    pub(crate) fn of(field: &Field) -> Self {
        match field {
            _ if field.flat || field.scalar.class != Class::Float || field.scalar.bits == 64 => Self::Flat,
            Field { linear: true, .. } => Self::Linear,
            _ => Self::Perspective,
        }
    }
}

/// Where in a pixel a value is interpolated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs, reason = "the names are SPIR-V's")]
pub enum Sampling {
    Sample,
    Center,
    Centroid,
}

/// A stage input or output. A component takes one word, widened to 32 bits, or two if it has 64.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Varying<Port> {
    /// Its location or built-in.
    pub slot: Slot,
    /// What it passes through.
    pub port: Port,
    /// Its first word there.
    pub word: u32,
    /// How many words it takes.
    pub words: u32,
}

/// A part of an interface that a shader may or may not use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[allow(missing_docs, reason = "the names say it all")]
pub enum Item {
    Input(Slot),
    Output(Slot),
    Resource(Binding),
}

/// An entry point's stage variables, in order of slot.
pub struct Variables {
    pub stage: Stage,
    pub workgroup_size: [u32; 3],
    pub read: Vec<Field>,
    pub written: Vec<Field>,
}

impl Variables {
    /// Those for which `used` holds, with specialisation constants at their defaults.
    pub fn new(module: &Module, entry: usize, used: impl Fn(Item) -> bool) -> Result<Self, Unplaced> {
        let (entry, defaults) = (interp::interface::entry_point(module, entry)?, BTreeMap::new());
        let layout = Layout::new(&module.declarations, &defaults);
        let fields = |class: StorageClass, item: fn(Slot) -> Item| -> Result<Vec<Field>, Unplaced> {
            let mut fields = Vec::new();
            for global in entry.interface.iter().map(|&id| &module.declarations.globals[id]) {
                if global.storage() == Some(class) {
                    fields.extend(layout.fields(global)?.into_iter().filter(|field| used(item(field.slot))));
                }
            }
            fields.sort_by_key(|field| field.slot);
            Ok(fields)
        };
        let (read, written) =
            (fields(StorageClass::Input, Item::Input)?, fields(StorageClass::Output, Item::Output)?);
        let (stage, workgroup_size) = match entry.stage {
            ExecutionModel::Vertex => (Stage::Vertex, [1; 3]),
            ExecutionModel::Fragment => (Stage::Fragment, [1; 3]),
            _ => (Stage::Compute, layout.workgroup_size(entry)?),
        };
        if workgroup_size.iter().product::<u32>() > 1024 {
            return Err(Unplaced("a workgroup of over 1024 invocations".to_owned()));
        }
        Ok(Self { stage, workgroup_size, read, written })
    }
}

fn words(field: &Field) -> u32 {
    field.count as u32 * u32::from(field.scalar.bits).div_ceil(32)
}

pub fn varying<Port: Copy>(field: &Field, port: Port, word: u32) -> Varying<Port> {
    Varying { slot: field.slot, port, word, words: words(field) }
}

/// The fields that have a location, each with its location and component. The second source of blending counts
/// as the next location.
pub fn located(fields: &[Field]) -> impl Iterator<Item = (&Field, u32, u32)> {
    fields.iter().filter_map(|field| match field.slot {
        Slot::Location { location, component, index } => {
            Some((field, location.saturating_add(index), component % 4))
        }
        Slot::BuiltIn(_) => None,
    })
}

/// Gives each location in use four words, from `first` on.
pub fn compacted<Port: Copy>(
    fields: &[Field],
    first: u32,
    port: impl Fn(&Field) -> Port,
) -> Vec<Varying<Port>> {
    let spanned = |(field, location, component): (&Field, u32, u32)| {
        location..location.saturating_add((component + words(field)).div_ceil(4))
    };
    let in_use: BTreeSet<u32> = located(fields).flat_map(spanned).collect();
    let rank = |location| in_use.range(..location).count() as u32;
    located(fields)
        .map(|(field, at, component)| varying(field, port(field), first + 4 * rank(at) + component))
        .collect()
}

pub fn builtin(fields: &[Field], wanted: BuiltIn) -> Option<&Field> {
    fields.iter().find(|field| field.slot == Slot::BuiltIn(wanted))
}

/// The first word after all of these that starts an attribute or an export.
pub fn end<Port: Copy>(varyings: &[Varying<Port>]) -> u32 {
    varyings.iter().map(|varying| (varying.word + varying.words).next_multiple_of(4)).max().unwrap_or(0)
}

pub fn within<Port: Copy>(
    varyings: Vec<Varying<Port>>,
    limit: u32,
    what: &str,
) -> Result<Vec<Varying<Port>>, Unplaced> {
    if end(&varyings) > 4 * limit { Err(Unplaced(format!("more than {limit} {what}"))) } else { Ok(varyings) }
}

/// The clip distances and then the cull distances, from the word `first` on.
pub fn distances<Port: Copy>(
    fields: &[Field],
    port: Port,
    mut first: u32,
) -> impl Iterator<Item = Varying<Port>> {
    let present =
        [BuiltIn::ClipDistance, BuiltIn::CullDistance].into_iter().filter_map(|b| builtin(fields, b));
    present.map(move |field| {
        first += words(field);
        varying(field, port, first - words(field))
    })
}

/// Places the built-in outputs that have a fixed word, and refuses those that are not in `others` either.
pub fn fixed<Port: Copy>(
    fields: &[Field],
    port: Port,
    places: &[(BuiltIn, u32)],
    others: &[BuiltIn],
) -> Result<Vec<Varying<Port>>, Unplaced> {
    let place = |field: &Field| match field.slot {
        Slot::BuiltIn(which) if !others.contains(&which) => {
            let found = places.iter().find(|(builtin, _)| *builtin == which);
            Some(
                found
                    .map(|&(_, word)| varying(field, port, word))
                    .ok_or_else(|| Unplaced(format!("the output {which:?}"))),
            )
        }
        _ => None,
    };
    fields.iter().filter_map(place).collect()
}
