//! Builds payloads and sends them.

use super::emit::{Emitter, Virtual};
use super::flags::{LIVE, Test};
use super::operand::{Operand, Target};
use super::values::Parts;
use crate::regalloc::{Action, Inst, Tuple};
use crate::target::i965::isa::Type::{D, UD, UW};
use crate::target::i965::isa::{
    Control, Message, Opcode, Options, Place, REGISTER_BYTES, Region, Sample, Send, Simd, Slots, Unit,
};
use smallvec::SmallVec;

/// The most registers of a message to the sampler.
const MAX_SAMPLER_LENGTH: usize = 11;

#[derive(Clone, Copy, PartialEq)]
pub enum Header {
    None,
    /// A copy of `g0`, with a new third word and so much added to the fourth.
    Thread(u32, Option<Operand>),
    /// One that lets every channel through.
    Open,
}

/// A message for each active lane.
pub struct Request {
    pub message: Message,
    pub surface: u8,
    /// The indices into descriptor arrays, each with what one step adds to the message's descriptor.
    pub indices: SmallVec<[(Operand, u32); 2]>,
    pub header: Header,
    pub parts: Parts,
    /// The scalars that come back.
    pub response: u8,
    pub reads_memory: bool,
    /// Helpers must not take part.
    pub is_visible: bool,
}

impl Request {
    pub fn new(message: Message, surface: u8, parts: Parts, response: u8) -> Self {
        let (indices, header) = (SmallVec::new(), Header::None);
        Self { message, surface, indices, header, parts, response, reads_memory: false, is_visible: false }
    }

    /// Whether it cannot be sent for sixteen channels at once.
    fn is_for_eight(&self) -> bool {
        match self.message {
            Message::Sample { kind: Sample::Gradients | Sample::GradientsCompare, .. } => true,
            Message::Sample { .. } => {
                2 * self.parts.len() + usize::from(self.header != Header::None) > MAX_SAMPLER_LENGTH
            }
            _ => self.header == Header::Open,
        }
    }

    fn for_half(&self, half: u8) -> Message {
        let mut message = self.message;
        match &mut message {
            Message::Sample { simd, .. } => *simd = Simd::Eight,
            Message::TypedRead { slots, .. }
            | Message::TypedWrite { slots, .. }
            | Message::TypedAtomic { slots, .. } => {
                *slots = [Slots::Low, Slots::High][usize::from(half)];
            }
            _ => {}
        }
        message
    }
}

/// The registers of a message, and the byte at which it starts in them.
pub type Payload = (Tuple, u16);

impl Emitter<'_> {
    pub fn simd(&self) -> Simd {
        if self.is_vec4() { Simd::Vec4 } else { [Simd::Eight, Simd::Sixteen][usize::from(self.width() / 16)] }
    }

    pub fn lane_options(&self) -> Options {
        if self.is_vec4() { Options::ALIGN16 } else { Options::empty() }
    }

    /// The general registers that so many scalars take.
    pub fn registers_for(&self, scalars: usize) -> u8 {
        (scalars * usize::from(self.unit_bytes())).div_ceil(REGISTER_BYTES.into()) as u8
    }

    pub fn send(
        &mut self,
        send: Send,
        width: u8,
        options: Options,
        (tuple, byte): Payload,
        response: Option<Tuple>,
    ) -> &mut Virtual {
        let opcode = if send.message.unit() == Unit::RenderCache { Opcode::SendC } else { Opcode::Send };
        let source = Operand::at(tuple, byte, UD, if width < 8 { Region::SCALAR } else { Region::PACKED });
        let ty = if options.contains(Options::ALIGN16) { UD } else { UW };
        let to = response.map_or(Target::null(ty), |response| Target::at(response, 0, ty));
        self.append(opcode, width, options, to, &[source]).control = Control::Send(send);
        self.machine_at(self.last_site())
    }

    /// Room for a header of so many registers, and then these scalars.
    pub fn payload(&mut self, header: u8, mut parts: Parts) -> Payload {
        parts.resize(parts.len().next_multiple_of(if self.is_vec4() { 4 } else { 1 }), None);
        let before = self.units(header.into());
        let tuple = self.register(before as u8 + parts.len() as u8);
        self.code.register_mut(tuple).is_short = true;
        self.unmasked.extend((before > 0).then(|| tuple.part(0, before as u8)));
        self.fill(&[(tuple.part(before.into(), parts.len() as u8), parts)]);
        (tuple, before * self.unit_bytes() - u16::from(header) * REGISTER_BYTES)
    }

    /// The first registers of a payload.
    pub fn header(&self, (tuple, byte): Payload, registers: u16) -> Target {
        Target::at(tuple.part(0, self.units(registers) as u8), byte, UD)
    }

    /// Copies the first registers that the thread starts with.
    pub fn copy_given(&mut self, to: Target, first: u16, registers: u16) {
        let source = self.given_bytes(first * REGISTER_BYTES, registers * REGISTER_BYTES, UD, Region::PACKED);
        self.emit_unmasked(Opcode::Mov, 8 * registers as u8, to, &[source]);
    }

    /// Sets one word of a header from the same word of `g0` and an operand, or with `mov` from that alone.
    pub fn set_word(&mut self, header: Target, word: u16, opcode: Opcode, operand: Operand) {
        let operands = [self.given_bytes(4 * word, 4, UD, Region::SCALAR), operand];
        self.emit_unmasked(opcode, 1, header.plus(4 * word), &operands[2 - opcode.sources()..]);
        self.keeps_rest();
    }

    fn write_header(&mut self, header: Header, to: Target) {
        match header {
            Header::None => {}
            Header::Open => _ = self.emit_unmasked(Opcode::Mov, 8, to, &[Operand::constant(UD, 0xffff)]),
            Header::Thread(third, added) => {
                self.copy_given(to, 0, 1);
                self.set_word(to, 2, Opcode::Mov, Operand::constant(UD, third));
                added.into_iter().for_each(|added| self.set_word(to, 3, Opcode::Add, added));
            }
        }
    }

    /// What the indices into descriptor arrays add to a message's descriptor.
    fn descriptor_offset(&mut self, indices: &[(Operand, u32)]) -> Option<Operand> {
        let mut total: Option<Operand> = None;
        for &(index, step) in indices {
            let term = self.raw(1);
            let (to, sum) = (Target::at(term, 0, UD), Operand::at(term, 0, UD, Region::SCALAR));
            self.emit_unmasked(Opcode::Mul, 1, to, &[index, Operand::constant(UW, step)]);
            total
                .replace(sum)
                .into_iter()
                .for_each(|earlier| _ = self.emit_unmasked(Opcode::Add, 1, to, &[sum, earlier]));
        }
        total
    }

    fn dispatch_message(
        &mut self,
        request: &Request,
        send: Send,
        offset: Option<Operand>,
        (width, half): (u8, u8),
        payload: Payload,
        response: Option<Tuple>,
    ) {
        if let Some(offset) = offset {
            let descriptor = Operand::constant(UD, send.descriptor(self.generation));
            self.emit_unmasked(Opcode::Add, 1, Target::special(Place::Address(0), UD), &[offset, descriptor]);
        }
        let sent = self.send(send, width, self.lane_options(), payload, response);
        (sent.reads_memory, sent.instruction.first_channel) = (request.reads_memory, 8 * half);
        if offset.is_some() {
            sent.instruction.control = Control::IndirectSend(send.message.unit());
        }
        if request.is_visible && self.survey.tracks_pixels {
            self.predicate(Test { flag: LIVE, inverse: false });
        }
    }

    /// Sends a message, and gives the scalars that come back.
    pub fn request(&mut self, request: Request) -> Option<Tuple> {
        let (header, count) = (request.header != Header::None, request.response);
        let result = (count > 0).then(|| self.register(if self.is_vec4() { 4 } else { count }));
        let offset = self.descriptor_offset(&request.indices);
        let described = |message, length: u8, response| Send {
            message,
            surface: request.surface,
            header,
            length: u8::from(header) + length,
            response,
            end: false,
        };
        if self.width() == 8 || !request.is_for_eight() {
            let send = described(
                request.message,
                self.registers_for(request.parts.len()),
                self.registers_for(count.into()),
            );
            let payload = self.payload(header.into(), request.parts.clone());
            self.write_header(request.header, self.header(payload, 1));
            self.dispatch_message(&request, send, offset, (self.width(), 0), payload, result);
            return result;
        }
        for half in self.halves() {
            let send = described(request.for_half(half), request.parts.len() as u8, count);
            let (payload, response) = (self.raw(send.length.into()), result.map(|_| self.raw(count.into())));
            self.push(Inst::new(Action::Declare, &[payload], &[]));
            self.write_header(request.header, self.header((payload, 0), 1));
            for (part, at) in
                request.parts.iter().zip(u16::from(header)..).filter_map(|(part, at)| Some(((*part)?, at)))
            {
                let ty = if part.source.ty.is_float() { part.source.ty } else { D };
                self.move_half(half, Target::at(payload, at * REGISTER_BYTES, ty), part.half(half), true);
            }
            self.dispatch_message(&request, send, offset, (8, half), (payload, 0), response);
            for (at, (result, response)) in (0..count).zip(std::iter::from_fn(|| result.zip(response))) {
                let source = Operand::at(response, u16::from(at) * REGISTER_BYTES, UD, Region::PACKED);
                self.move_half(half, self.write(result.part(at.into(), 1), UD).half(half), source, half > 0);
            }
        }
        result
    }

    fn move_half(&mut self, half: u8, to: Target, source: Operand, keeps_rest: bool) {
        let instruction = self.emit(Opcode::Mov, to, &[source]);
        (instruction.width, instruction.first_channel) = (8, 8 * half);
        if keeps_rest {
            self.keeps_rest();
        }
    }
}
