//! The binding table and the samplers.

use super::Unplaced;
use crate::interp::Binding;
use serde::{Deserialize, Serialize};

/// The entries of a binding table, below those with a fixed meaning.
const MAX_SURFACES: usize = 240;
const MAX_SAMPLERS: usize = 128;

/// One descriptor of a binding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Element {
    /// The set and the binding.
    pub binding: Binding,
    /// Its index in the binding's array.
    pub index: u32,
}

/// An entry of the binding table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Surface {
    /// The render target at a location. A fragment shader's come first, so that the location is the entry.
    Target(u32),
    /// A uniform or storage buffer, or what stands for one.
    Buffer(Element),
    /// An image or a texel buffer.
    Image(Element),
    /// The push constants, as a buffer.
    PushConstants,
    /// The program's own constants, as a buffer.
    ConstantData,
    /// A buffer of three words: the size of the dispatch.
    NumWorkgroups,
}

impl Surface {
    /// The entry so many further along a descriptor array.
    fn plus(self, step: u32) -> Self {
        match self {
            Self::Buffer(first) => Self::Buffer(Element { index: first.index + step, ..first }),
            Self::Image(first) => Self::Image(Element { index: first.index + step, ..first }),
            Self::Target(first) => Self::Target(first + step),
            other => other,
        }
    }
}

/// What each number of a surface or a sampler stands for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Bindings {
    /// The binding table.
    pub surfaces: Vec<Surface>,
    /// The samplers.
    pub samplers: Vec<Element>,
}

impl Bindings {
    /// The number of the first of `count` consecutive surfaces, which are added unless they are there.
    pub fn surface(&mut self, first: Surface, count: u32) -> Result<u8, Unplaced> {
        find_or_add(&mut self.surfaces, count, |step| first.plus(step), MAX_SURFACES, "surfaces")
    }

    /// The same for samplers.
    pub fn sampler(&mut self, first: Element, count: u32) -> Result<u8, Unplaced> {
        let nth = |step| Element { index: first.index + step, ..first };
        find_or_add(&mut self.samplers, count, nth, MAX_SAMPLERS, "samplers")
    }
}

fn find_or_add<T: Copy + PartialEq>(
    table: &mut Vec<T>,
    count: u32,
    nth: impl Fn(u32) -> T,
    limit: usize,
    what: &str,
) -> Result<u8, Unplaced> {
    let wanted = || (0..count.max(1)).map(&nth);
    if let Some(at) = table.windows(count.max(1) as usize).position(|run| run.iter().copied().eq(wanted())) {
        return Ok(at as u8);
    }
    let at = table.len();
    if at + count.max(1) as usize > limit {
        return Err(Unplaced(format!("more than {limit} {what}")));
    }
    table.extend(wanted());
    Ok(at as u8)
}
