//! Lays out the resources of some inputs in memory, as a driver would, and reads them back.

use super::descriptor::Buffer;
use super::stage::SCRATCH_BASE;
use super::{Error, Memory};
use crate::interp::layout::Layout;
use crate::interp::{self, Binding, Inputs, Sampler, interface};
use crate::target::amd::abi::{DescriptorKind, Resource};
use std::collections::BTreeMap;

/// Push constants can be read this far, whatever the inputs hold.
const PUSH_CONSTANT_BYTES: usize = 256;
/// A merged load may reach this far past the last descriptor of a set.
const SET_PADDING: usize = 64;

/// Where the resources lie.
#[derive(Default)]
pub struct Bound {
    pub sets: BTreeMap<u32, u64>,
    pub push_constants: u64,
    pub scratch_base: u64,
    buffers: BTreeMap<Binding, Vec<Buffer>>,
    images: BTreeMap<Binding, Vec<usize>>,
}

impl Bound {
    pub fn new(
        layout: &Layout,
        resources: &[Resource],
        inputs: &Inputs,
        memory: &mut Memory,
    ) -> Result<Self, Error> {
        let mut bound = Self::default();
        for (&binding, elements) in &inputs.buffers {
            let map = |data: &interp::Data| Buffer {
                address: memory.map(data.bytes.clone()),
                stride: 0,
                records: data.bytes.len() as u32,
                is_raw: true,
            };
            bound.buffers.insert(binding, elements.iter().map(map).collect());
        }
        for (binding, descriptors) in layout.descriptors()? {
            if let (Some(ty), Some(images)) =
                (interface::images(&descriptors).max(), inputs.images.get(&binding))
            {
                bound.images.insert(
                    binding,
                    images.iter().map(|image| memory.add_image(image.clone(), ty)).collect(),
                );
            }
        }
        let mut sets = BTreeMap::<u32, Vec<u8>>::new();
        for resource in resources {
            let (set, stride) =
                (sets.entry(resource.binding.set).or_default(), resource.kind.stride() as usize);
            let (start, length) = (resource.offset as usize, resource.count as usize * stride);
            set.resize(set.len().max(start + length + SET_PADDING), 0);
            for (offset, elements) in bound.descriptors(resource, inputs, memory) {
                for (place, words) in
                    set[start..start + length].chunks_mut(stride).zip(elements.iter().cycle())
                {
                    let bytes = words.iter().flat_map(|word| word.to_le_bytes());
                    place[offset..].iter_mut().zip(bytes).for_each(|(byte, new)| *byte = new);
                }
            }
        }
        bound.sets = sets.into_iter().map(|(set, bytes)| (set, memory.map(bytes))).collect();
        let mut pushed = inputs.push_constants.bytes.clone();
        pushed.resize(pushed.len() + PUSH_CONSTANT_BYTES, 0);
        bound.push_constants = memory.map(pushed);
        bound.scratch_base = memory.map(SCRATCH_BASE.map(u32::to_le_bytes).concat());
        memory.device.clone_from(&inputs.device_memory.bytes);
        Ok(bound)
    }

    /// Each part of a resource's descriptors: its byte within an element, and its words for each distinct element.
    fn descriptors(
        &self,
        resource: &Resource,
        inputs: &Inputs,
        memory: &mut Memory,
    ) -> Vec<(usize, Vec<Vec<u32>>)> {
        let binding = &resource.binding;
        let buffers = self.buffers.get(binding).into_iter().flatten().map(|buffer| buffer.to_words().into());
        let images = self
            .images
            .get(binding)
            .into_iter()
            .flatten()
            .map(|&number| memory.image_descriptor(number).into());
        let images = images.collect();
        let given = inputs.samplers.get(binding).filter(|given| !given.is_empty());
        let samplers = given.cloned().unwrap_or(vec![Sampler::default()]).into_iter();
        let samplers = samplers.map(|sampler| memory.add_sampler(sampler).into());
        match resource.kind {
            DescriptorKind::Buffer => vec![(0, buffers.collect())],
            DescriptorKind::Sampler => vec![(0, samplers.collect())],
            DescriptorKind::CombinedImage => {
                vec![(0, images), (DescriptorKind::SAMPLER_OFFSET as usize, samplers.collect())]
            }
            _ => vec![(0, images)],
        }
    }

    /// The inputs, with their resources as they now are in memory.
    pub fn read_back(&self, mut inputs: Inputs, memory: Memory) -> Inputs {
        for (binding, buffers) in &self.buffers {
            for (data, buffer) in inputs.buffers.get_mut(binding).into_iter().flatten().zip(buffers) {
                data.bytes = memory.mapped(buffer.address).unwrap_or_default().to_vec();
            }
        }
        for (binding, numbers) in &self.images {
            for (image, &number) in inputs.images.get_mut(binding).into_iter().flatten().zip(numbers) {
                image.clone_from(&memory.images[number].0);
            }
        }
        inputs.device_memory.bytes = memory.device;
        inputs
    }
}
