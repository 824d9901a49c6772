//! The fixed functions around a shader: interpolation, vertex outputs and render targets.

use super::message::Envelope;
use super::program::Step;
use super::{Thread, Trap, channels_of, require};
use crate::interp::Slot;
use crate::ir::spv::BuiltIn;
use crate::target::i965::abi::{Dispatch, Interpolation, Port, Stage, Surface};
use crate::target::i965::isa::{Generation, TargetData};

/// A plane cannot give each pixel any value that it likes. So planes and barycentrics are NaNs that name an input and
/// a channel, and `pln` looks the value up when it meets the right ones.
const PLANE: [u32; 3] = [0x7fa1_0000, 0x7fa2_0000, 0x7fa3_0000];
const POINT: [u32; 2] = [0x7fa4_0000, 0x7fa5_0000];
/// The bit of a render target's header that says that the payload has the first target's alpha.
const HAS_FIRST_ALPHA: u32 = 1 << 11;

/// A double word of `g0`, less what a stage puts there. The values are arbitrary, for the messages to check: the
/// number of shared memory, of the barrier, the samplers with the size of scratch, and its address.
pub fn header_word(at: usize) -> u32 {
    [0x0500_0004, 0x0000_0140, 0x0300_0000, 0x0004_2003, 0x0000_0860, 0x0123_4427, 0, 0][at]
}

/// The handle of a vertex's outputs in SIMD8.
pub fn handle(lane: u8) -> u32 {
    0x300 + 16 * u32::from(lane)
}

/// The `p`, `q` and `r` of an input's word.
pub fn plane(word: u32) -> [u32; 3] {
    PLANE.map(|name| name | word)
}

/// The barycentrics of a channel.
pub fn point(interpolation: Interpolation, channel: u8) -> [u32; 2] {
    POINT.map(|name| name | (interpolation as u32) << 8 | u32::from(channel))
}

impl Thread {
    /// The input that a plane and some barycentrics name, if they name one.
    pub(super) fn interpolated(&self, [p, q, r, x, y]: [u32; 5]) -> Option<u32> {
        let (word, channel) = (p & 0xffff, x as u8 % 32);
        let (interpolation, values) = self.attributes.get(&word)?;
        (plane(word) == [p, q, r] && point(*interpolation, channel) == [x, y])
            .then_some(values[usize::from(channel)])
    }
}

impl Step<'_> {
    pub fn write_vertex(&mut self, envelope: &Envelope, offset: u16) -> Result<(), Trap> {
        let is_vec4 = self.description.dispatch == Dispatch::Vec4;
        let suits = self.description.interface.stage == Stage::Vertex
            && is_vec4 == (self.description.generation == Generation::Haswell);
        require(suits && envelope.send.header, "it writes vertices in another way than this thread can")?;
        let (first, body) = (4 * u32::from(offset), envelope.body());
        require(
            if is_vec4 { body % 2 == 0 } else { (1..=8).contains(&body) },
            "the payload has the wrong length",
        )?;
        for channel in channels_of(envelope.channels) {
            let (invocation, component, step) =
                if is_vec4 { (channel / 4, channel % 4, 4) } else { (channel, 0, 1) };
            let own = if is_vec4 { header_word(invocation.into()) } else { handle(invocation) };
            require(
                envelope.header(invocation.into())? == own,
                "its header does not have the vertices' handles",
            )?;
            if !is_vec4 || envelope.header(5)? >> (8 + channel) & 1 == 1 {
                for register in 0..body {
                    let word = first + step * register as u32 + u32::from(component);
                    let value = envelope.word(8 + 8 * register + usize::from(channel));
                    self.thread.outputs.insert((Port::Urb, word, invocation), value.bits as u32);
                }
            }
        }
        Ok(())
    }

    pub fn write_target(&mut self, envelope: &Envelope, data: TargetData) -> Result<(), Trap> {
        let (send, first) = (envelope.send, self.instruction.first_channel);
        let Some(&Surface::Target(target)) =
            self.description.bindings.surfaces.get(usize::from(send.surface))
        else {
            return Err(Trap::BadBinding("a render target", send.surface.into()));
        };
        let (width, colours, expected_first) = match data {
            TargetData::Eight => (8, 4, 0),
            TargetData::DualLow => (8, 8, 0),
            TargetData::DualHigh => (8, 8, 8),
            TargetData::Sixteen | TargetData::Replicated => (16, 4, 0),
            TargetData::SixteenUpper => return Err(Trap::Unsupported("pixels in SIMD32")),
        };
        require(
            (self.instruction.width, first) == (width, expected_first),
            "its channels are not those of its send",
        )?;
        let has = |builtin| usize::from(self.description.interface.output(Slot::BuiltIn(builtin)).is_some());
        // These count double words.
        let (row, header) = (usize::from(width), 16 * usize::from(send.header));
        let mask = header + if envelope.header(0)? & HAS_FIRST_ALPHA == 0 { 0 } else { row };
        let colour = mask + 8 * has(BuiltIn::SampleMask);
        let depth = colour + if data == TargetData::Replicated { 8 } else { colours * row };
        let end = depth + row * has(BuiltIn::FragDepth);
        require(
            8 * usize::from(send.length) == end && send.response == 0,
            "the payload has the wrong length",
        )?;
        let channels = envelope.channels & if send.header { envelope.header(15)? >> first } else { u32::MAX };
        self.thread.alive &= !((!channels & ((1 << width) - 1)) << first);
        for channel in channels_of(channels) {
            let (lane, invocation) = (usize::from(channel), first + channel);
            let word = |at: usize| envelope.word(at).bits as u32;
            let mut output =
                |port, at: usize, value| self.thread.outputs.insert((port, at as u32, invocation), value);
            for at in 0..colours {
                let from = if data == TargetData::Replicated { at } else { at * row + lane };
                output(Port::Color, 4 * target as usize + at, word(colour + from));
            }
            output(Port::Depth, 0, word(depth + lane));
            output(
                Port::Depth,
                1,
                word(mask + usize::from(invocation / 2)) >> (16 * (invocation % 2)) & 0xffff,
            );
        }
        Ok(())
    }
}
