//! Messages to buffers, shared memory and scratch.

use super::message::{Envelope, components};
use super::program::Step;
use super::stage::header_word;
use super::thread::{Element, STATE};
use super::{Trap, require};
use crate::target::emulation::{load, ones, store, within};
use crate::target::i965::abi::Surface;
use crate::target::i965::isa::{Atomic, Generation, Message, Send, Simd};

/// Broadwell's other number for the stateless surface.
const STATELESS_INCOHERENT: u8 = 253;
/// What a read of fewer than four bytes leaves in the others.
const GARBAGE: u32 = 0xa5c3_e100;

/// What an atomic leaves in memory.
pub fn combine(operation: Atomic, old: u32, [first, second]: [u32; 2]) -> u32 {
    match operation {
        Atomic::And => old & first,
        Atomic::Or => old | first,
        Atomic::Xor => old ^ first,
        Atomic::Exchange => first,
        Atomic::Increment => old.wrapping_add(1),
        Atomic::Decrement => old.wrapping_sub(1),
        Atomic::Add => old.wrapping_add(first),
        Atomic::Subtract => old.wrapping_sub(first),
        Atomic::SignedMax => (old as i32).max(first as i32) as u32,
        Atomic::SignedMin => (old as i32).min(first as i32) as u32,
        Atomic::UnsignedMax => old.max(first),
        Atomic::UnsignedMin => old.min(first),
        Atomic::CompareExchange => {
            if old == first {
                second
            } else {
                old
            }
        }
    }
}

impl Envelope {
    /// The operands of an atomic, which start at the parameter `first`.
    pub fn operands(&self, operation: Atomic, first: usize, lane: u8) -> Result<[u32; 2], Trap> {
        let operand = |at| {
            if at < operation.operands() { self.parameter(first + at, lane).needed("data") } else { Ok(0) }
        };
        Ok([operand(0)?, operand(1)?])
    }

    /// Keeps the channels that the header's last double word lets through. `first` is the bit of the first.
    pub fn apply_pixel_mask(&mut self, first: u8) -> Result<(), Trap> {
        if self.send.header {
            let mask = self.header(7)? >> first;
            self.channels &= if self.simd == Simd::Vec4 { (mask & 0x11) * 15 } else { mask };
        }
        Ok(())
    }
}

impl Step<'_> {
    /// Whether a message goes to the thread's scratch, for which it needs the right header.
    fn is_for_scratch(&self, envelope: &Envelope) -> Result<bool, Trap> {
        use Message::*;
        let is_for_scratch = matches!(
            envelope.send.message,
            ScratchRead { .. } | ScratchReadOwords { .. } | ScratchWrite { .. }
        ) || envelope.send.surface == Send::STATELESS
            || envelope.send.surface == STATELESS_INCOHERENT
                && self.description.generation == Generation::Broadwell;
        if is_for_scratch {
            let is_copy = envelope.header(5)? >> 10 == header_word(5) >> 10
                && envelope.header(3)? & 15 == header_word(3) & 15;
            require(is_copy, "its header does not have r0's address and size of scratch")?;
        }
        Ok(is_for_scratch)
    }

    /// The bytes of a buffer or of shared memory.
    pub fn bytes(&mut self, number: u8, writes: bool) -> Result<&mut [u8], Trap> {
        if number == Send::SHARED {
            let is_named =
                self.thread.registers.get(STATE + 4, 4).bits as u32 >> 8 & 15 == header_word(0) >> 24 & 15;
            let is_needed = self.description.generation == Generation::Haswell;
            require(is_named || !is_needed, "sr0 does not name the workgroup's shared memory")?;
            return Ok(&mut self.memory.shared);
        }
        let surface = self.description.bindings.surfaces.get(usize::from(number)).copied();
        let surface = surface.filter(|surface| !writes || matches!(surface, Surface::Buffer(_)));
        surface
            .and_then(|surface| self.memory.buffer(surface))
            .ok_or(Trap::BadBinding("a buffer that allows it", number.into()))
    }

    /// Moves a double word of a block between the message and memory.
    fn transfer(
        &mut self,
        envelope: &Envelope,
        address: u64,
        data: Option<Element>,
        at: usize,
    ) -> Result<(), Trap> {
        if self.is_for_scratch(envelope)? {
            require(
                address + 4 <= self.thread.scratch.bytes.len() as u64,
                "it reaches past the thread's scratch",
            )?;
            match data {
                Some(data) => self.thread.scratch.set(address as usize, 4, data),
                None => self.respond_word(at, self.thread.scratch.get(address as usize, 4)),
            }
            return Ok(());
        }
        let bytes = within(self.bytes(envelope.send.surface, data.is_some())?, address, 4);
        match (data, load(bytes)) {
            (Some(data), _) => store(bytes, data.needed("data")?.into()),
            (None, word) => self.respond_word(at, Element::known(word)),
        }
        Ok(())
    }

    /// Reads or writes consecutive owords.
    pub fn block(&mut self, envelope: &Envelope) -> Result<(), Trap> {
        use Message::*;
        require(envelope.send.header, "the message needs a header")?;
        // A longer block uses the channels again.
        let mask = if self.instruction.width < 16 { envelope.channels * 0x101 } else { envelope.channels };
        let (address, owords, mask) = match envelope.send.message {
            BlockRead { owords, aligned: false, .. } => (envelope.header(2)?.into(), owords, u32::MAX),
            BlockRead { owords, .. } => (16 * u64::from(envelope.header(2)?), owords, u32::MAX),
            BlockWrite { owords } => (16 * u64::from(envelope.header(2)?), owords, mask),
            ScratchRead { offset, registers } | ScratchWrite { offset, registers } => {
                (32 * u64::from(offset), 2 * registers, mask)
            }
            ScratchReadOwords { offset, registers } => (
                32 * u64::from(offset),
                2 * registers,
                ((mask | mask >> 1 | mask >> 2 | mask >> 3) & 0x1111) * 15,
            ),
            _ => return Ok(()),
        };
        require(address % 4 == 0, "its address is no multiple of 4")?;
        let (writes, registers) = (
            matches!(envelope.send.message, BlockWrite { .. } | ScratchWrite { .. }),
            usize::from(owords.div_ceil(2)),
        );
        if writes { envelope.expect(registers, 0) } else { envelope.expect(0, registers) }?;
        let mut words = (0..4 * usize::from(owords)).filter(|at| mask >> (at % 16) & 1 == 1);
        words.try_for_each(|at| {
            self.transfer(envelope, address + 4 * at as u64, writes.then(|| envelope.word(8 + at)), at)
        })
    }

    /// Reads or writes an oword for each vertex.
    pub fn dual_block(&mut self, envelope: &Envelope) -> Result<(), Trap> {
        let writes = envelope.send.message == Message::DualBlockWrite;
        envelope.expect(1 + usize::from(writes), (!writes).into())?;
        for channel in super::channels_of(envelope.channels) {
            let (vertex, component) = (channel / 4, usize::from(channel % 4));
            let oword = envelope.parameter(0, vertex).needed("address")?.wrapping_add(envelope.header(2)?);
            let data = writes.then(|| envelope.parameter(4 + component, vertex));
            self.transfer(envelope, 16 * u64::from(oword) + 4 * component as u64, data, channel.into())?;
        }
        Ok(())
    }

    /// The messages in which each lane has an address.
    pub fn scattered(&mut self, mut envelope: Envelope) -> Result<(), Trap> {
        use Message::*;
        let (message, simd) = (envelope.send.message, envelope.simd);
        let (mask, size, unit) = match message {
            ByteRead { bytes, .. } | ByteWrite { bytes, .. } => (1, usize::from(bytes), 1),
            DwordRead { .. } | DwordWrite { .. } => (1, 4, 4),
            UntypedRead { components, .. } | UntypedWrite { components, .. } => (components, 4, 1),
            _ => (1, 4, 1),
        };
        let is_untyped = matches!(message, UntypedRead { .. } | UntypedWrite { .. } | UntypedAtomic { .. });
        let (count, data) = (mask.count_ones() as usize, if simd == Simd::Vec4 { 4 } else { 1 });
        let (written, read) = match message {
            ByteRead { .. } | DwordRead { .. } | UntypedRead { .. } => (0, count),
            UntypedAtomic { operation, .. } => {
                (operation.operands(), usize::from(envelope.send.response > 0))
            }
            _ => (count, 0),
        };
        envelope.expect(envelope.registers(data + written), envelope.registers(read))?;
        let base = if is_untyped { envelope.apply_pixel_mask(0).map(|()| 0) } else { envelope.header(2) }?;
        let is_for_scratch = self.is_for_scratch(&envelope)?;
        let (mut changes, surface) = (written > 0, envelope.send.surface);
        changes |= matches!(message, UntypedAtomic { .. });
        for lane in envelope.lanes() {
            let first = unit * u64::from(envelope.parameter(0, lane).needed("address")?.wrapping_add(base));
            require(!is_untyped || first % 4 == 0, "its address is no multiple of 4")?;
            for (component, place) in components(mask, simd) {
                let address = first + 4 * component as u64;
                let bytes = if is_for_scratch {
                    &mut self.thread.scratch.bytes
                } else {
                    self.bytes(surface, changes)?
                };
                let bytes = within(bytes, address, size);
                let (old, given) = (load(bytes) as u32, envelope.parameter(data + place, lane));
                let kept = ones(8 * size as u32);
                match message {
                    UntypedAtomic { operation, .. } => store(
                        bytes,
                        combine(operation, old, envelope.operands(operation, data, lane)?).into(),
                    ),
                    // A private variable may hold something undefined.
                    _ if changes && is_for_scratch => store(bytes, given.bits),
                    _ if changes => store(
                        bytes,
                        Element { unwritten: given.unwritten & kept, ..given }.needed("data")?.into(),
                    ),
                    _ => {}
                }
                self.respond(&envelope, place, lane, old | GARBAGE & !kept as u32);
            }
        }
        Ok(())
    }
}
