//! Descriptors. The fields that code may read are the chip's; in place of an address, an image has a number.

use super::{Memory, Trap};
use crate::interp::{Image, ImageType, Sampler};
use crate::ir::spv::Dim;
use crate::target::amd::abi::RAW_BUFFER;

/// The first words of the descriptors of image 0 and of sampler 0.
const FIRST_IMAGE: u32 = 0x1a6e_0000;
const FIRST_SAMPLER: u32 = 0x5a30_0000;
/// The field of a buffer's last word that says how bounds are checked. All ones is by byte, and 1 by element.
const BOUNDS: u32 = 28;
const STRUCTURED_BUFFER: u32 = RAW_BUFFER & !(2 << BOUNDS);

/// A buffer descriptor.
#[derive(Clone, Copy)]
pub struct Buffer {
    pub address: u64,
    pub stride: u32,
    /// Its bytes if it is raw, and otherwise its elements.
    pub records: u32,
    pub is_raw: bool,
}

impl Buffer {
    pub fn to_words(self) -> [u32; 4] {
        let high = (self.address >> 32) as u32 & 0xffff | self.stride << 16;
        [self.address as u32, high, self.records, if self.is_raw { RAW_BUFFER } else { STRUCTURED_BUFFER }]
    }

    pub fn from_words([low, high, records, last]: [u32; 4]) -> Result<Self, Trap> {
        if !matches!(last, RAW_BUFFER | STRUCTURED_BUFFER) || high >> 30 != 0 {
            return Err(Trap::BadDescriptor("buffer"));
        }
        let address = u64::from(low) | u64::from(high & 0xffff) << 32;
        Ok(Self { address, stride: high >> 16, records, is_raw: last == RAW_BUFFER })
    }

    /// The address of `size` bytes, and how many of them are in bounds.
    pub fn locate(self, index: u32, offset: u64, size: usize) -> (u64, usize) {
        let byte = u64::from(index) * u64::from(self.stride) + offset;
        let room = match self.is_raw {
            true => u64::from(self.records).saturating_sub(byte),
            false if index < self.records => u64::MAX,
            false => 0,
        };
        (self.address + byte, room.min(size as u64) as usize)
    }
}

impl Memory {
    /// Adds an image, and gives its number.
    pub(super) fn add_image(&mut self, image: Image, ty: ImageType) -> usize {
        self.images.push((image, ty));
        self.images.len() - 1
    }

    /// The descriptor of an image. That of a texel buffer is the first four words.
    pub(super) fn image_descriptor(&self, number: usize) -> [u32; 8] {
        let ((image, ty), name) = (&self.images[number], FIRST_IMAGE + number as u32);
        let [width, height, depth] = image.size.map(|size| u32::from(size).saturating_sub(1));
        let kind = match (ty.dim, ty.arrayed, ty.multisampled) {
            (Dim::DimBuffer, ..) => return [name, 16 << 16, width + 1, 0xfac, 0, 0, 0, 0],
            (Dim::Dim3D, ..) => 10,
            (Dim::DimCube, ..) => 11,
            (Dim::Dim1D, arrayed, _) => 8 + 4 * u32::from(arrayed),
            (_, arrayed, true) => 14 + u32::from(arrayed),
            (_, arrayed, false) => 9 + 4 * u32::from(arrayed),
        };
        let last_level =
            if ty.multisampled { image.samples.max(1).ilog2() } else { u32::from(image.levels.max(1)) - 1 };
        let last_layer = if ty.dim == Dim::Dim3D { depth } else { u32::from(image.layers).saturating_sub(1) };
        let sizes = width >> 2 & 0xfff | (height & 0x3fff) << 14 | 1 << 31;
        [
            name,
            width << 30 | 77 << 20,
            sizes,
            0xfac | (last_level & 15) << 16 | kind << 28,
            last_layer & 0x1fff,
            0,
            0,
            0,
        ]
    }

    /// The number of the image that a descriptor names.
    pub(super) fn find_image(&self, words: &[u32]) -> Result<usize, Trap> {
        let number = words[0].wrapping_sub(FIRST_IMAGE) as usize;
        let is_right_size = |(_, ty): &(Image, ImageType)| (ty.dim == Dim::DimBuffer) == (words.len() == 4);
        let is_valid = self.images.get(number).is_some_and(is_right_size)
            && self.image_descriptor(number).starts_with(words);
        is_valid.then_some(number).ok_or(Trap::BadDescriptor("image or texel buffer"))
    }

    /// Adds a sampler, and gives its descriptor.
    pub(super) fn add_sampler(&mut self, sampler: Sampler) -> [u32; 4] {
        self.samplers.push(sampler);
        [0, 0, 0, FIRST_SAMPLER + self.samplers.len() as u32 - 1]
    }

    pub(super) fn find_sampler(&self, words: [u32; 4]) -> Result<Sampler, Trap> {
        let sampler =
            self.samplers.get(words[3].wrapping_sub(FIRST_SAMPLER) as usize).filter(|_| words[..3] == [0; 3]);
        sampler.copied().ok_or(Trap::BadDescriptor("sampler"))
    }
}
