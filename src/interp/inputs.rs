//! What a shader is run on.

use super::{Data, Image, Sampler};
use crate::ir::spv;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fmt;

/// Everything that a run depends on besides the module.
///
/// Each binding has a list with an item for each element of its descriptor array; a short list repeats.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Inputs {
    /// How many vertices or fragments run. Each four fragments are a quad, upper row first.
    pub invocations: u32,
    /// How many workgroups a compute shader runs.
    pub workgroups: [u32; 3],
    /// A power of two from 4 to 128. Subgroups are made of consecutive invocations.
    pub subgroup_size: u32,
    /// The most instructions that all the invocations together may run.
    pub max_steps: u64,
    /// A number to stand for every undefined value. Outputs that change with it are not pinned down.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub undefined_as: Option<u8>,
    /// A seed for noise in the last bits of float arithmetic, which shows the outputs that hang on rounding.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub noise: Option<u64>,
    /// Specialisation constants by id. The others take their defaults.
    pub constants: BTreeMap<u32, serde_json::Value>,
    /// The components of each stage input, for each invocation in turn. Built-ins may be left out.
    pub stage: BTreeMap<Slot, Data>,
    /// The push constants.
    #[serde(skip_serializing_if = "Data::is_empty")]
    pub push_constants: Data,
    /// Uniform and storage buffers.
    pub buffers: BTreeMap<Binding, Vec<Data>>,
    /// Images, texel buffers and input attachments.
    pub images: BTreeMap<Binding, Vec<Image>>,
    /// Samplers, combined or not. One that is left out is [`Sampler::default`].
    pub samplers: BTreeMap<Binding, Vec<Sampler>>,
    /// What buffer device addresses point into, modulo its size.
    #[serde(skip_serializing_if = "Data::is_empty")]
    pub device_memory: Data,
}

impl Default for Inputs {
    fn default() -> Self {
        Self {
            invocations: 4,
            workgroups: [1; 3],
            subgroup_size: 32,
            max_steps: 50_000_000,
            undefined_as: None,
            noise: None,
            constants: BTreeMap::new(),
            stage: BTreeMap::new(),
            push_constants: Data::default(),
            buffers: BTreeMap::new(),
            images: BTreeMap::new(),
            samplers: BTreeMap::new(),
            device_memory: Data::default(),
        }
    }
}

/// Where a resource is bound. Written `set 0 binding 1`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Binding {
    /// The descriptor set.
    pub set: u32,
    /// The binding within it.
    pub binding: u32,
}

/// A stage input or output. Written `Position`, `location 1` or `location 0 component 2 index 1`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum Slot {
    /// A built-in.
    BuiltIn(spv::BuiltIn),
    /// A scalar or vector. Matrices, arrays and structs take a slot for each.
    Location {
        /// Its location.
        location: u32,
        /// Its first component.
        component: u32,
        /// 1 for the second source of blending.
        index: u32,
    },
}

impl Slot {
    /// The slot at the start of a location.
    pub const fn location(location: u32) -> Self {
        Self::Location { location, component: 0, index: 0 }
    }
}

impl fmt::Display for Binding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "set {} binding {}", self.set, self.binding)
    }
}

impl fmt::Display for Slot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::BuiltIn(builtin) => write!(f, "{builtin:?}"),
            Self::Location { location, component, index } => {
                write!(f, "location {location}")?;
                let rest = [("component", component), ("index", index)];
                rest.iter()
                    .filter(|(_, number)| *number != 0)
                    .try_for_each(|(name, n)| write!(f, " {name} {n}"))
            }
        }
    }
}

/// Reads pairs of a name and a number, in the order of `names`. One that is left out is 0.
fn named_numbers<const N: usize>(text: &str, names: [&str; N]) -> Option<[u32; N]> {
    let mut words = text.split_whitespace().peekable();
    words.peek()?;
    let mut numbers = [0; N];
    for (number, name) in numbers.iter_mut().zip(names) {
        if words.next_if_eq(&name).is_some() {
            *number = words.next()?.parse().ok()?;
        }
    }
    words.next().is_none().then_some(numbers)
}

impl TryFrom<String> for Binding {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        named_numbers(&text, ["set", "binding"])
            .map(|[set, binding]| Self { set, binding })
            .ok_or_else(|| format!("`{text}` is not a binding such as `set 0 binding 1`"))
    }
}

impl TryFrom<String> for Slot {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        named_numbers(&text, ["location", "component", "index"])
            .map(|[location, component, index]| Self::Location { location, component, index })
            .or_else(|| text.parse().ok().map(Self::BuiltIn))
            .ok_or_else(|| format!("`{text}` is neither a built-in nor a slot such as `location 1`"))
    }
}

impl From<Binding> for String {
    fn from(binding: Binding) -> Self {
        binding.to_string()
    }
}

impl From<Slot> for String {
    fn from(slot: Slot) -> Self {
        slot.to_string()
    }
}
