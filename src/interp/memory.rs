//! Pointers, and the variables, buffers and images that they lead to.

use super::data::MAX_BYTES;
use super::interface::{Descriptor, Resource};
use super::layout::{HANDLE_WORDS, Leaf, POINTER_WORDS, Position};
use super::machine::{Machine, Register};
use super::{Binding, Data, Error, Image, Inputs, Result, Sampler, Words};
use crate::ir::spv::StorageClass;
use crate::ir::{GlobalId, Type};
use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;

/// The buffers that have no binding.
const PUSH_CONSTANTS: usize = 0;
pub const DEVICE_MEMORY: usize = 1;
/// Workgroup variables with an explicit layout, which all overlap.
pub const WORKGROUP_BLOCKS: usize = 2;

/// The resources in use. Each is copied when it is first written.
pub struct Resources<'i> {
    pub buffers: Vec<Cow<'i, Data>>,
    pub images: Vec<Cow<'i, Image>>,
    pub samplers: Vec<Sampler>,
    /// Where the elements of each binding lie in `buffers`, `images` and `samplers`.
    pub bound: [BTreeMap<Binding, Range<usize>>; 3],
}

impl<'i> Resources<'i> {
    pub fn new(inputs: &'i Inputs) -> Self {
        fn gather<'i, T, U>(
            bindings: &'i BTreeMap<Binding, Vec<T>>,
            list: &mut Vec<U>,
            hold: impl Fn(&'i T) -> U,
        ) -> BTreeMap<Binding, Range<usize>> {
            let add = |(&binding, elements): (_, &'i Vec<T>)| {
                list.extend(elements.iter().map(&hold));
                (binding, list.len() - elements.len()..list.len())
            };
            bindings.iter().filter(|(_, elements)| !elements.is_empty()).map(add).collect()
        }
        let mut buffers =
            vec![Cow::Borrowed(&inputs.push_constants), Cow::Borrowed(&inputs.device_memory), Cow::default()];
        // A null handle names the first image and the first sampler.
        let (mut images, mut samplers) = (vec![Cow::default()], vec![Sampler::default()]);
        let bound = [
            gather(&inputs.buffers, &mut buffers, Cow::Borrowed),
            gather(&inputs.images, &mut images, Cow::Borrowed),
            gather(&inputs.samplers, &mut samplers, |&sampler| sampler),
        ];
        Self { buffers, images, samplers, bound }
    }

    fn data(&self, space: Space) -> Option<&Data> {
        match space {
            Space::Buffer(index) => self.buffers.get(index).map(|data| &**data),
            Space::Image(index) => self.images.get(index).map(|image| &image.texels),
            Space::Nowhere | Space::Words => None,
        }
    }

    fn data_mut(&mut self, space: Space) -> Option<&mut Data> {
        match space {
            Space::Buffer(index) => self.buffers.get_mut(index).map(Cow::to_mut),
            Space::Image(index) => self.images.get_mut(index).map(|image| &mut image.to_mut().texels),
            Space::Nowhere | Space::Words => None,
        }
    }
}

/// What a pointer points into.
#[derive(Clone, Copy, PartialEq)]
pub enum Space {
    /// The pointer is null, or came from an index that was out of range.
    Nowhere,
    /// The machine's words, which hold every variable without an explicit layout.
    Words,
    Buffer(usize),
    Image(usize),
}

impl Space {
    /// The byte of `data` that an offset names. As on a GPU, offsets into buffers wrap at 32 bits.
    fn byte(self, data: &Data, offset: u64) -> usize {
        match self {
            Self::Buffer(DEVICE_MEMORY) => offset as usize % data.bytes.len().max(1),
            _ => offset as u32 as usize,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Pointer {
    pub space: Space,
    pub at: Position,
    /// For an array of descriptors, how many distinct elements it has; otherwise 0.
    elements: u32,
}

impl Pointer {
    pub fn new(space: Space, offset: u64) -> Self {
        Self { space, at: Position { offset, ..Position::default() }, elements: 0 }
    }

    pub fn to_word(word: usize) -> Self {
        Self::new(Space::Words, word as u64)
    }

    pub fn to_address(address: u64) -> Self {
        Self::new(Space::Buffer(DEVICE_MEMORY), address)
    }

    pub fn to_words(self) -> [u64; POINTER_WORDS] {
        let space = match self.space {
            Space::Nowhere => 0,
            Space::Words => 1,
            Space::Buffer(index) => 2 | index << 2,
            Space::Image(index) => 3 | index << 2,
        };
        let matrix = u64::from(self.at.matrix_stride) << 1 | u64::from(self.at.row_major);
        [self.at.offset, matrix, u64::from(self.elements) << 32 | space as u64]
    }

    pub fn from_words(words: &[u64]) -> Self {
        let &[offset, matrix, space] = words else { return Self::new(Space::Nowhere, 0) };
        let index = (space as u32 >> 2) as usize;
        Self {
            space: [Space::Nowhere, Space::Words, Space::Buffer(index), Space::Image(index)]
                [space as usize & 3],
            at: Position { offset, matrix_stride: (matrix >> 1) as u32, row_major: matrix & 1 == 1 },
            elements: (space >> 32) as u32,
        }
    }
}

impl Machine<'_> {
    pub fn pointee(&self, ty: Type) -> Result<Type> {
        let pointee = self.module.declarations.pointee(ty).map(|(_, pointee)| pointee);
        pointee.ok_or_else(|| Error::Unsupported("a pointer without a type".to_owned()))
    }

    pub fn pointer(&self, register: Register, lane: usize) -> Pointer {
        Pointer::from_words(self.read(register, lane))
    }

    /// The address of a variable that stands for a resource, or `None` if it is plain memory.
    pub fn bind(&mut self, id: GlobalId) -> Result<Option<Pointer>> {
        let global = &self.module.declarations.globals[id];
        if let Some(descriptor) = self.layout.descriptor(global)? {
            let is_array = self.module.declarations.element(self.pointee(global.ty)?).is_some();
            let pointer = self.bind_descriptor(descriptor)?;
            return Ok(Some(Pointer { elements: if is_array { pointer.elements } else { 0 }, ..pointer }));
        }
        let ty = self.pointee(global.ty)?;
        match global.storage() {
            Some(StorageClass::PushConstant) => Ok(Some(Pointer::new(Space::Buffer(PUSH_CONSTANTS), 0))),
            Some(StorageClass::Workgroup) if self.layout.is_block(ty)? => {
                let (_, size) = self.layout.runs([ty].into_iter(), |_, _| 0)?;
                let bytes = &mut self.resources.buffers[WORKGROUP_BLOCKS].to_mut().bytes;
                bytes.resize(size.clamp(bytes.len(), MAX_BYTES), 0);
                Ok(Some(Pointer::new(Space::Buffer(WORKGROUP_BLOCKS), 0)))
            }
            Some(
                StorageClass::Workgroup | StorageClass::Private | StorageClass::Input | StorageClass::Output,
            )
            | None => Ok(None),
            Some(class) => {
                self.layout.words(ty)?;
                Err(Error::Unsupported(format!("this {class:?} variable")))
            }
        }
    }

    fn bind_descriptor(&mut self, Descriptor { binding, count, resource }: Descriptor) -> Result<Pointer> {
        let [buffers, images, samplers] =
            self.resources.bound.each_ref().map(|bound| bound.get(&binding).cloned());
        let missing = |what: &str| Error::Inputs(format!("no {what} for {binding}"));
        let (images, samplers) = match resource {
            Resource::Buffer { .. } => {
                let buffers = buffers.ok_or_else(|| missing("buffer"))?;
                return Ok(Pointer {
                    elements: buffers.len() as u32,
                    ..Pointer::new(Space::Buffer(buffers.start), 0)
                });
            }
            Resource::Image { .. } => (images.ok_or_else(|| missing("image"))?, samplers.unwrap_or(0..1)),
            Resource::Sampler => (0..1, samplers.unwrap_or(0..1)),
        };
        let count = count.map_or(images.len().max(samplers.len()), |count| count as usize);
        let base = self.reserve(count * HANDLE_WORDS)?;
        let handles = images.cycle().zip(samplers.cycle()).flat_map(|(image, sampler)| [image, sampler]);
        self.words[base..].iter_mut().zip(handles).for_each(|(word, handle)| *word = handle as u64);
        Ok(Pointer { elements: count as u32, ..Pointer::to_word(base) })
    }

    /// Moves a pointer to one part of the `ty` that it points at.
    pub fn step(&mut self, pointer: &mut Pointer, ty: Type, index: u64) -> Result<()> {
        let elements = u64::from(std::mem::take(&mut pointer.elements));
        match &mut pointer.space {
            Space::Buffer(first) if elements > 0 => *first += (index % elements) as usize,
            Space::Words if elements > 0 => pointer.at.offset += index % elements * HANDLE_WORDS as u64,
            Space::Words => match self.layout.word_of(ty, index)? {
                Some(word) => pointer.at.offset = pointer.at.offset.wrapping_add(word as u64),
                None => pointer.space = Space::Nowhere,
            },
            Space::Buffer(_) => pointer.at = self.layout.position_of(ty, pointer.at, index)?,
            Space::Nowhere | Space::Image(_) => {}
        }
        Ok(())
    }

    pub fn access(
        &mut self,
        result: Register,
        base: Register,
        indices: &[Register],
        lanes: &[usize],
    ) -> Result<()> {
        let whole = self.pointee(base.ty)?;
        for (nth, &lane) in lanes.iter().enumerate() {
            let mut pointer = self.pointer(base, lane);
            // With the same indices as its neighbour, an invocation moves its pointer by as much, unless
            // the result has replaced the neighbour's base.
            let alike = |&&before: &&usize| {
                self.read(base, before).get(1..) == self.read(base, lane).get(1..)
                    && indices.iter().all(|&index| self.scalar(index, before) == self.scalar(index, lane))
            };
            if let Some(&before) =
                lanes[..nth].last().filter(alike).filter(|_| base.range(0) != result.range(0))
            {
                let apart = pointer.at.offset.wrapping_sub(self.scalar(base, before));
                pointer = self.pointer(result, before);
                pointer.at.offset = pointer.at.offset.wrapping_add(apart);
            } else {
                let mut ty = whole;
                for &index in indices {
                    let index = self.integers(index, lane)[0] as u64;
                    let part = self.layout.member(ty, index)?;
                    self.step(&mut pointer, ty, index)?;
                    ty = part;
                }
            }
            self.write(result, lane, &pointer.to_words());
        }
        Ok(())
    }

    /// Reads a value. Past the end of a buffer it is zero, as with robust access.
    pub fn load(&mut self, pointer: Pointer, ty: Type) -> Result<Words> {
        let (count, mut words) = (self.layout.words(ty)?, Words::new());
        if let Some(range) = self.held(pointer, count) {
            words.extend_from_slice(&self.words[range]);
        } else if let Some(data) = self.resources.data(pointer.space) {
            self.layout.leaves(ty, pointer.at, &|_, _| 0, &mut |offset, leaf| {
                let lane = data.load(pointer.space.byte(data, offset), leaf.scalar());
                match leaf {
                    Leaf::Scalar(_) => words.push(lane),
                    Leaf::Address => words.extend(Pointer::to_address(lane).to_words()),
                }
            })?;
        } else {
            self.concrete.undefined = true;
            words.resize(count, 0);
        }
        Ok(words)
    }

    /// Writes a value, unless it is out of bounds or a helper invocation aims it at a resource.
    pub fn store(&mut self, pointer: Pointer, ty: Type, words: &[u64], lane: usize) -> Result<()> {
        if let Some(range) = self.held(pointer, words.len()) {
            self.words[range].copy_from_slice(words);
        } else if let Some(data) = self.resources.data_mut(pointer.space) {
            if self.batch.helpers[lane] {
                return Ok(());
            }
            let mut at = 0;
            self.layout.leaves(ty, pointer.at, &|_, _| 0, &mut |offset, leaf| {
                data.store(
                    pointer.space.byte(data, offset),
                    leaf.scalar(),
                    words.get(at).copied().unwrap_or(0),
                );
                at += if matches!(leaf, Leaf::Address) { POINTER_WORDS } else { 1 };
            })?;
        } else {
            self.undefined = true;
        }
        Ok(())
    }

    /// The words of the variable that a pointer leads to, unless it leads elsewhere.
    fn held(&self, pointer: Pointer, count: usize) -> Option<Range<usize>> {
        let start = pointer.at.offset as usize;
        let range = start..start.saturating_add(count);
        (pointer.space == Space::Words && range.end <= self.words.len()).then_some(range)
    }

    pub fn load_each(&mut self, result: Register, source: Register, lanes: &[usize]) -> Result<()> {
        let ty = self.pointee(source.ty)?;
        for (nth, &lane) in lanes.iter().enumerate() {
            let pointer = self.pointer(source, lane);
            let neighbour =
                lanes[..nth].last().filter(|&&before| self.read(source, before) == self.read(source, lane));
            match self.held(pointer, result.words).or(neighbour.map(|&before| result.range(before))) {
                Some(range) => self.words.copy_within(range, result.range(lane).start),
                None => {
                    let words = self.load(pointer, ty)?;
                    self.finish(result, lane, &words)?;
                }
            }
        }
        Ok(())
    }

    pub fn store_each(&mut self, target: Register, value: Register, lanes: &[usize]) -> Result<()> {
        let ty = self.pointee(target.ty)?;
        for &lane in lanes {
            let pointer = self.pointer(target, lane);
            match self.held(pointer, value.words) {
                Some(range) => self.words.copy_within(value.range(lane), range.start),
                None => self.store(pointer, ty, &Words::from_slice(self.read(value, lane)), lane)?,
            }
        }
        Ok(())
    }

    pub fn buffer_size(&self, pointer: Pointer) -> u64 {
        self.resources.data(pointer.space).map_or(0, |data| data.bytes.len() as u64)
    }

    /// The length of the runtime array that is a member of the struct at a pointer.
    pub fn array_length(&self, block: Register, member: u64, lane: usize) -> Result<u64> {
        let (pointer, ty) = (self.pointer(block, lane), self.pointee(block.ty)?);
        let (Type::Def(array), Some(data)) =
            (self.layout.member(ty, member)?, self.resources.data(pointer.space))
        else {
            return Ok(0);
        };
        let start = self.layout.position_of(ty, pointer.at, member)?.offset;
        Ok((data.bytes.len() as u64).saturating_sub(start) / self.layout.info(array)?.stride.max(1))
    }
}
