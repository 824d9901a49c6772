//! Where the parameters and the response of a message lie.

use super::program::Step;
use super::stage::header_word;
use super::thread::{Element, State};
use super::{Thread, Trap, channels_of, require};
use crate::target::i965::abi::Stage;
use crate::target::i965::isa::{Message, REGISTER_BYTES, Send, Simd, Slots};

const REGISTER: usize = REGISTER_BYTES as usize;

/// A message on its way.
pub struct Envelope {
    pub send: Send,
    pub simd: Simd,
    /// The instruction's channels that take part.
    pub channels: u32,
    /// A copy, since the response may overwrite it.
    payload: Vec<Element>,
}

impl Envelope {
    /// The invocations that take part.
    pub fn lanes(&self) -> impl Iterator<Item = u8> + use<> {
        let vertices = u32::from(self.channels & 15 != 0) | u32::from(self.channels & 0xf0 != 0) << 1;
        channels_of(if self.simd == Simd::Vec4 { vertices } else { self.channels })
    }

    /// A double word of the payload, counted from its start.
    pub fn word(&self, at: usize) -> Element {
        self.payload.get(at).copied().unwrap_or_default()
    }

    /// A double word of the header, which is 0 if there is none.
    pub fn header(&self, at: usize) -> Result<u32, Trap> {
        if self.send.header { self.word(at).needed("header") } else { Ok(0) }
    }

    /// The double word that holds a lane's part of a parameter, or of a component of the response.
    fn position(&self, index: usize, lane: u8) -> usize {
        let lane = usize::from(lane);
        match self.simd {
            Simd::Vec4 => index / 4 * 8 + 4 * lane + index % 4,
            Simd::Eight => 8 * index + lane,
            Simd::Sixteen => 16 * index + lane,
        }
    }

    /// A parameter. Those past the end are 0.
    pub fn parameter(&self, index: usize, lane: u8) -> Element {
        self.word(8 * usize::from(self.send.header) + self.position(index, lane))
    }

    /// The registers that so many parameters or components take.
    pub fn registers(&self, count: usize) -> usize {
        match self.simd {
            Simd::Vec4 => count.div_ceil(4),
            Simd::Eight => count,
            Simd::Sixteen => 2 * count,
        }
    }

    /// The registers after the header.
    pub fn body(&self) -> usize {
        usize::from(self.send.length) - usize::from(self.send.header)
    }

    /// Checks the registers after the header, and those of the response.
    pub fn expect(&self, body: usize, response: usize) -> Result<(), Trap> {
        require(self.body() == body, "the payload has the wrong length")?;
        require(usize::from(self.send.response) == response, "the response has the wrong length")
    }
}

impl Step<'_> {
    pub fn send(&mut self, send: Send) -> Result<(), Trap> {
        use Message::*;
        let simd = match send.message {
            Sample { simd, .. }
            | ByteRead { simd, .. }
            | ByteWrite { simd, .. }
            | DwordRead { simd }
            | DwordWrite { simd } => simd,
            UntypedRead { simd, .. } | UntypedWrite { simd, .. } | UntypedAtomic { simd, .. } => simd,
            TypedRead { slots, .. } | TypedWrite { slots, .. } | TypedAtomic { slots, .. }
                if slots == Slots::Vec4 =>
            {
                Simd::Vec4
            }
            DualBlockRead | DualBlockWrite => Simd::Vec4,
            _ if self.instruction.width == 16 => Simd::Sixteen,
            _ => Simd::Eight,
        };
        require(
            self.instruction.width <= if simd == Simd::Sixteen { 16 } else { 8 },
            "the message is narrower than its send",
        )?;
        let start = Thread::start(self.instruction.sources[0].place).unwrap_or_default();
        let words = (start..start + usize::from(send.length) * REGISTER).step_by(4);
        let envelope = Envelope {
            send,
            simd,
            channels: self.active()? & (0x1111_1111 * u32::from(self.instruction.dst.mask)),
            payload: words.map(|byte| self.thread.registers.get(byte, 4)).collect(),
        };
        match send.message {
            Sample { kind, sampler, .. } => self.sample(&envelope, kind, sampler),
            TypedRead { slots, .. } | TypedWrite { slots, .. } | TypedAtomic { slots, .. } => {
                self.typed(envelope, slots)
            }
            BlockRead { .. }
            | BlockWrite { .. }
            | ScratchRead { .. }
            | ScratchReadOwords { .. }
            | ScratchWrite { .. } => self.block(&envelope),
            DualBlockRead | DualBlockWrite => self.dual_block(&envelope),
            UrbWrite { offset } => self.write_vertex(&envelope, offset),
            TargetWrite { data, .. } => self.write_target(&envelope, data),
            Fence => {
                (0..8 * usize::from(send.response)).for_each(|at| self.respond_word(at, Element::default()));
                envelope.expect(0, send.response.min(1).into())
            }
            Barrier => {
                let number = |word: u32| word >> 24 & 15;
                let is_own = number(envelope.word(2).needed("barrier")?) == number(header_word(2));
                require(
                    is_own && self.description.interface.stage == Stage::Compute,
                    "it names another workgroup's barrier",
                )?;
                require(
                    !std::mem::replace(&mut self.thread.has_joined_barrier, true),
                    "the last barrier had no wait",
                )
            }
            EndThread => {
                require(envelope.word(5).needed("header")? == header_word(5), "its payload is no copy of r0")
            }
            _ => self.scattered(envelope),
        }?;
        if send.end {
            self.thread.state = State::Ended;
            let stage = match send.message {
                UrbWrite { .. } => Some(Stage::Vertex),
                TargetWrite { last: true, .. } => Some(Stage::Fragment),
                EndThread => Some(Stage::Compute),
                _ => None,
            };
            require(
                stage == Some(self.description.interface.stage),
                "this message cannot end a thread of this stage",
            )?;
            require(self.thread.waiting.is_empty(), "the thread ends while channels are waiting")?;
        }
        Ok(())
    }

    /// Writes a double word of the response, counted from its start.
    pub fn respond_word(&mut self, at: usize, element: Element) {
        if let Some(start) = Thread::start(self.instruction.dst.place) {
            self.thread.registers.set(start + 4 * at, 4, element);
        }
    }

    /// Writes a lane's part of a component of the response, whose length has been checked.
    pub fn respond(&mut self, envelope: &Envelope, component: usize, lane: u8, word: u32) {
        let at = envelope.position(component, lane);
        let is_wanted = envelope.simd != Simd::Vec4 || envelope.channels >> at & 1 == 1;
        if is_wanted && envelope.send.response > 0 {
            self.respond_word(at, Element::known(word));
        }
    }
}

/// Each component in a mask, with the place that it has among the parameters or in the response.
pub fn components(mask: u8, simd: Simd) -> impl Iterator<Item = (usize, usize)> {
    let present = channels_of(mask.into()).map(usize::from).enumerate();
    present.map(move |(rank, component)| (component, if simd == Simd::Vec4 { component } else { rank }))
}
