//! The address space, and the images and samplers that descriptors name.

use super::Trap;
use crate::interp::{Image, ImageType, Sampler};
use crate::target::amd::abi::ADDRESS_HIGH;
pub(super) use crate::target::emulation::{load, store, within};

/// Bits 32 to 47 of every mapped address. The chip ignores those above.
const WINDOW: u64 = ADDRESS_HIGH as u64 & 0xffff;
/// Unmapped bytes between regions.
const GAP: u64 = 1 << 16;

/// Everything outside a workgroup that its waves can reach.
#[derive(Default)]
pub struct Memory {
    /// Each region's address and bytes, lowest first.
    regions: Vec<(u64, Vec<u8>)>,
    /// Repeats over every address outside the window.
    pub(super) device: Vec<u8>,
    pub(super) images: Vec<(Image, ImageType)>,
    pub(super) samplers: Vec<Sampler>,
}

impl Memory {
    /// Maps some bytes and gives their address, of which the low half and [`ADDRESS_HIGH`] are enough.
    pub fn map(&mut self, bytes: Vec<u8>) -> u64 {
        let end = self.regions.last().map_or(WINDOW << 32, |(start, bytes)| start + bytes.len() as u64);
        let address = end.next_multiple_of(GAP) + GAP;
        self.regions.push((address, bytes));
        address
    }

    /// The bytes that [`Memory::map`] gave this address to.
    pub fn mapped(&self, address: u64) -> Option<&[u8]> {
        self.regions.iter().find(|(start, _)| *start == address).map(|(_, bytes)| &bytes[..])
    }

    /// The `size` bytes at an address, or as many as come before the end of its region.
    pub(super) fn bytes(&mut self, address: u64, size: usize) -> Result<&mut [u8], Trap> {
        let (bytes, offset) = if address >> 32 & 0xffff == WINDOW {
            let address = address & super::ones(48);
            let index = self.regions.partition_point(|&(start, _)| start <= address).saturating_sub(1);
            let (start, bytes) = self.regions.get_mut(index).ok_or(Trap::Unmapped(address))?;
            (bytes, address.wrapping_sub(*start))
        } else {
            let offset = address.checked_rem(self.device.len() as u64).ok_or(Trap::Unmapped(address))?;
            (&mut self.device, offset)
        };
        if offset >= bytes.len() as u64 {
            return Err(Trap::Unmapped(address));
        }
        Ok(within(bytes, offset, size))
    }
}
