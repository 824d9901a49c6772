//! What the surfaces and samplers stand for.

use super::Trap;
use crate::interp::layout::Layout;
use crate::interp::{self, Binding, Image, ImageType, Inputs, Sampler, interface};
use crate::ir::Module;
use crate::target::i965::abi::{Description, Element, Surface};
use std::collections::BTreeMap;

/// Everything outside a thread that it can reach.
#[derive(Default)]
pub struct Memory {
    /// The buffers and images, as the code has left them.
    pub resources: Inputs,
    pub(super) shared: Vec<u8>,
    types: BTreeMap<Binding, ImageType>,
    constant_data: Vec<u8>,
    workgroups: Vec<u8>,
}

/// An element of a binding's list, which repeats.
fn element<T>(lists: &mut BTreeMap<Binding, Vec<T>>, Element { binding, index }: Element) -> Option<&mut T> {
    let list = lists.get_mut(&binding)?;
    let at = (index as usize).checked_rem(list.len())?;
    list.get_mut(at)
}

impl Memory {
    /// The resources of some inputs, with the types that a module gives its images.
    pub fn new(module: &Module, description: &Description, inputs: &Inputs) -> Result<Self, interp::Error> {
        let descriptors = Layout::new(&module.declarations, &inputs.constants).descriptors()?;
        let types =
            descriptors.iter().filter_map(|(&binding, all)| Some((binding, interface::images(all).max()?)));
        let bytes = |words: &[u32]| words.iter().flat_map(|word| word.to_le_bytes()).collect();
        Ok(Self {
            resources: inputs.clone(),
            shared: Vec::new(),
            types: types.collect(),
            constant_data: bytes(&description.constant_data),
            workgroups: bytes(&inputs.workgroups),
        })
    }

    /// The bytes of a surface, if it is a buffer.
    pub(super) fn buffer(&mut self, surface: Surface) -> Option<&mut [u8]> {
        Some(match surface {
            Surface::Buffer(at) => &mut element(&mut self.resources.buffers, at)?.bytes,
            Surface::PushConstants => &mut self.resources.push_constants.bytes,
            Surface::ConstantData => &mut self.constant_data,
            Surface::NumWorkgroups => &mut self.workgroups,
            Surface::Target(_) | Surface::Image(_) => return None,
        })
    }

    /// The image at an entry of the binding table.
    pub(super) fn image(
        &mut self,
        description: &Description,
        number: u8,
    ) -> Result<(&mut Image, ImageType), Trap> {
        let found = match description.bindings.surfaces.get(usize::from(number)) {
            Some(&Surface::Image(at)) => {
                element(&mut self.resources.images, at).zip(self.types.get(&at.binding).copied())
            }
            _ => None,
        };
        match found.ok_or(Trap::BadBinding("an image", number.into()))? {
            (_, ty) if ty.scalar.bits != 32 => Err(Trap::Unsupported("64-bit texels")),
            found => Ok(found),
        }
    }

    pub(super) fn sampler(&mut self, description: &Description, number: u32) -> Result<Sampler, Trap> {
        let at = description
            .bindings
            .samplers
            .get(number as usize)
            .ok_or(Trap::BadBinding("a sampler", number))?;
        Ok(element(&mut self.resources.samplers, *at).copied().unwrap_or_default())
    }
}
