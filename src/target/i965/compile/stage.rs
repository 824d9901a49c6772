//! What belongs to a stage: inputs, the messages that end it, and a fragment shader's helpers.

use super::emit::{Derived, Emitter};
use super::flags::{LIVE, Test};
use super::messages::Payload;
use super::operand::{Operand, Target, ZERO};
use super::values::Parts;
use crate::backend::Result;
use crate::backend::shader::opcode_of;
use crate::backend::vectorise::Access;
use crate::interp::Slot;
use crate::ir::spv::{self, BuiltIn};
use crate::ir::{Branch, ExitKind, Stmt, Value};
use crate::regalloc::Wish;
use crate::target::i965::abi::{Argument, Interpolation, Port, Stage, Surface};
use crate::target::i965::isa::Type::{self, D, F, UB, UD, UW, V, W};
use crate::target::i965::isa::{
    Condition, Generation, Message, Opcode, Options, Place, Predicate, Quantifier, REGISTER_BYTES, REGISTERS,
    Region, Send, Swizzle, TargetData,
};

/// Discarded quads skip to the end if at least this many statements remain.
const WORTH_SKIPPING: u32 = 24;
/// The byte of `g1` that has the pixels that are no helpers.
const PIXEL_MASK: u16 = 60;
const KEEP_HALF_DENORMALS: u32 = 1 << 10;

impl Emitter<'_> {
    /// A word that each lane starts with.
    fn given_lanes(&self, byte: u16, ty: Type) -> Operand {
        match self.is_vec4() {
            true => self.read(self.given(byte, 4).0, ty).swizzled(1, |_| (byte % 16 / 4) as u8),
            false => self.given_bytes(byte, self.unit_bytes(), ty, Region::PACKED),
        }
    }

    fn argument_byte(&self, argument: Argument) -> u16 {
        self.payload.argument(argument).expect("the survey has asked for it")
    }

    fn argument(&self, argument: Argument, ty: Type) -> Operand {
        self.given_lanes(self.argument_byte(argument), ty)
    }

    /// The fragment's pixel on one axis.
    pub fn pixel(&mut self, axis: u8) -> Operand {
        self.derive(Derived::Pixel(axis), |this| {
            let corners = this.given_bytes(40 + 2 * u16::from(axis), 14, UW, Region::new(2, 4, 0));
            let (tuple, steps) =
                (this.raw(1), Operand::constant(V, [0x1010_1010, 0x1100_1100][usize::from(axis)]));
            this.emit_unmasked(Opcode::Add, this.width(), Target::at(tuple, 0, UW), &[corners, steps]);
            this.read(tuple, UW)
        })
    }

    /// Where the sample lies in its pixel, on one axis.
    fn sample_position(&mut self, axis: u32) -> Operand {
        let byte = self.argument_byte(Argument::SamplePosition) + axis as u16;
        let (bytes, tuple) = (self.given_bytes(byte, 1, UB, Region::new(16, 8, 2)), self.register(1));
        self.halves().for_each(|half| _ = self.emit_half(half, Opcode::Mov, self.write(tuple, F), &[bytes]));
        self.alu(Opcode::Mul, F, 1, &[self.read(tuple, F), Operand::constant(F, (1f32 / 16.0).to_bits())])
    }

    pub fn input(&mut self, value: Value, access: &Access) -> Result<()> {
        let ((id, slot, component, varying), ty) = (self.survey.input(access)?, self.type_of(value));
        let Some(varying) = varying else { return self.builtin(value, slot, component) };
        let byte = self.payload.input(self.survey.interface.stage, self.dispatch, varying.word + component);
        self.places[value] = Some(match varying.port {
            Port::Attribute(Interpolation::Flat) => self.given_word(byte + 12, ty),
            Port::Attribute(mode) => {
                let weights = self.argument_byte(self.survey.barycentrics(id, mode));
                let weights = self.given_bytes(weights, 2 * self.unit_bytes(), F, Region::PACKED);
                let result = self.alu(Opcode::Pln, F, 1, &[self.given_word(byte, F), weights]);
                self.produced(value, result);
                result
            }
            _ => self.given_lanes(byte, ty),
        });
        Ok(())
    }

    fn builtin(&mut self, value: Value, slot: Slot, component: u32) -> Result<()> {
        use BuiltIn::*;
        let float = |value: f32| Operand::constant(F, value.to_bits());
        let Slot::BuiltIn(builtin) = slot else {
            return self.survey.lacks(format_args!("the input at {slot}"));
        };
        let sum = |this: &mut Self, terms: [Argument; 2]| {
            this.alu(Opcode::Add, D, 1, &terms.map(|own| this.argument(own, D)))
        };
        self.places[value] = Some(match builtin {
            VertexIndex => sum(self, [Argument::BaseVertex, Argument::VertexId]),
            InstanceIndex => sum(self, [Argument::BaseInstance, Argument::InstanceId]),
            BaseVertex => self.argument(Argument::BaseVertex, D),
            BaseInstance => self.argument(Argument::BaseInstance, D),
            DrawIndex => self.argument(Argument::DrawIndex, D),
            WorkgroupId => self.given_word([4, 24, 28][component as usize], D),
            SubgroupId if self.survey.interface.stage == Stage::Compute => {
                self.given_word(self.argument_byte(Argument::SubgroupId), D)
            }
            SubgroupLocalInvocationId if !self.is_vec4() => self.lane_number(),
            FragCoord if component < 2 => {
                let pixel = self.pixel(component as u8);
                let corner = self.alu(Opcode::Mov, F, 1, &[pixel]);
                let within =
                    if self.survey.is_per_sample { self.sample_position(component) } else { float(0.5) };
                self.alu(Opcode::Add, F, 1, &[corner, within])
            }
            FragCoord if component == 2 => self.argument(Argument::Depth, F),
            FragCoord => self.alu(Opcode::Inv, F, 1, &[self.argument(Argument::W, F)]),
            FrontFacing => self.comparing(
                value,
                Condition::GreaterOrEqual,
                D,
                [self.given_word(0, W), Operand::constant(D, 0)],
            ),
            Layer => self.alu(Opcode::And, D, 1, &[self.given_word(2, UW), Operand::constant(D, 0x7ff)]),
            // The payload has the coverage of the whole pixel.
            SampleMask if self.survey.is_per_sample => {
                return self.survey.lacks("the input SampleMask in a shader that runs for each sample");
            }
            SampleMask => self.argument(Argument::Coverage, D),
            SamplePosition => self.sample_position(component),
            SampleId if self.generation == Generation::Broadwell => {
                let (pairs, tuple) =
                    (self.given_bytes(REGISTER_BYTES, 2, UB, Region::new(1, 8, 0)), self.raw(1));
                self.emit_unmasked(
                    Opcode::Shr,
                    self.width(),
                    Target::at(tuple, 0, UW),
                    &[pairs, Operand::constant(V, 0x4444_0000)],
                );
                self.alu(Opcode::And, D, 1, &[self.read(tuple, UW), Operand::constant(D, 15)])
            }
            other => return self.survey.lacks(format_args!("the built-in {other:?}")),
        });
        Ok(())
    }

    pub fn derivative(&mut self, value: Value, opcode: spv::Op) {
        let lanes = match opcode {
            spv::Op::DPdxCoarse => [[0; 4], [1; 4]],
            spv::Op::DPdyCoarse => [[0; 4], [2; 4]],
            spv::Op::DPdx | spv::Op::DPdxFine => [[0, 0, 2, 2], [1, 1, 3, 3]],
            _ => [[0, 1, 0, 1], [2, 3, 2, 3]],
        };
        let mut quads = self.operand(self.function[value].args[0]);
        if quads.source.region != Region::PACKED {
            quads = self.copied(quads, 1);
        }
        let ([from, to], tuple) = (lanes.map(|own| quads.with_swizzle(Swizzle::new(own))), self.register(1));
        self.append(Opcode::Add, self.width(), Options::ALIGN16, self.write(tuple, F), &[from.negated(), to]);
        self.produced(value, self.read(tuple, F));
    }

    /// `mode` is what to set in the control register.
    pub fn begin_stage(&mut self, mut mode: u32) -> Result<()> {
        mode |= if self.survey.computes_halves { KEEP_HALF_DENORMALS } else { 0 };
        if mode != 0 {
            let (to, old) = (
                Target::special(Place::Control(0), UD),
                Operand::special(Place::Control(0), UD, Region::SCALAR),
            );
            self.emit_unmasked(Opcode::Or, 1, to, &[old, Operand::constant(UD, mode)]).options |=
                Options::SWITCH;
        }
        if self.generation == Generation::Haswell && self.survey.frames.lds_bytes > 0 {
            self.emit_unmasked(
                Opcode::Mov,
                1,
                Target::special(Place::State(4), UW),
                &[self.given_word(2, UW)],
            );
        }
        if self.survey.tracks_pixels {
            self.emit_unmasked(
                Opcode::Mov,
                1,
                Target::special(LIVE.place(), UW),
                &[self.given_word(PIXEL_MASK, UW)],
            );
        }
        if self.survey.interface.stage == Stage::Fragment {
            self.bindings
                .surface(Surface::Target(0), self.written(Port::Color).len().div_ceil(4).max(1) as u32)?;
        }
        Ok(())
    }

    pub fn is_helper(&mut self, value: Value) {
        let test = Test { flag: LIVE, inverse: true };
        self.places[value] =
            Some(self.choose(|_| test, D, 1, [u32::MAX, 0].map(|bits| Operand::constant(D, bits))));
    }

    /// Emits a branch that does nothing but demote, and says whether it was one.
    pub fn conditional_demote(&mut self, branch: &Branch) -> bool {
        let demotes = |stmts: &[Stmt]| matches!(stmts, &[Stmt::Inst(only)] if opcode_of(self.declarations, &self.function[only]) == Some(spv::Op::DemoteToHelperInvocation));
        let is_plain =
            branch.results.is_empty() && branch.arms.iter().all(|arm| arm.exit.kind == ExitKind::Yield);
        let arm = (0..2)
            .find(|&at| is_plain && demotes(&branch.arms[at].stmts) && branch.arms[1 - at].stmts.is_empty());
        arm.map(|at| self.demote(Some((branch.selector, at == 0)))).is_some()
    }

    /// Makes helpers of the active lanes, or of those in which a boolean has some value.
    pub fn demote(&mut self, condition: Option<(Value, bool)>) {
        match condition {
            Some((value, when)) => self.refine(LIVE, Some(true), value, when),
            None => self.force(LIVE, false),
        }
        if self.survey.length.saturating_sub(self.now) >= WORTH_SKIPPING || self.depth > 0 {
            self.emit(Opcode::Halt, Target::null(D), &[]);
            self.touch(LIVE).predicate = Some(Predicate { quantifier: Quantifier::Any(4), inverse: true });
            self.has_halted = true;
        }
    }

    /// What is stored to each word of a port.
    fn written(&self, port: Port) -> Vec<Option<Value>> {
        let mut words = Vec::new();
        for &(_, word, store) in self.survey.outputs.iter().filter(|own| own.0 == port) {
            words.resize(words.len().max(word as usize + 1), None);
            words[word as usize] = Some(self.function[store].args[1]);
        }
        words
    }

    fn stored(&mut self, words: &[Option<Value>], range: std::ops::Range<usize>) -> Parts {
        range.map(|at| words.get(at).copied().flatten().map(|value| self.operand(value))).collect()
    }

    /// The last message of a thread comes from the last registers.
    fn send_output(&mut self, message: Message, surface: u8, payload: Payload, header: bool, end: bool) {
        let bytes = u16::from(payload.0.count) * self.unit_bytes() - payload.1;
        if end {
            self.code.register_mut(payload.0).wish =
                Wish::Pinned(self.units(REGISTERS) - u16::from(payload.0.count));
        }
        let send =
            Send { message, surface, header, length: (bytes / REGISTER_BYTES) as u8, response: 0, end };
        let options = if message == Message::EndThread { Options::NO_MASK } else { self.lane_options() };
        self.send(send, self.width(), options, payload, None);
    }

    fn write_vertex(&mut self) {
        let words = self.written(Port::Urb);
        let is_written = |slot: usize| slot == 0 || words.iter().skip(4 * slot).take(4).any(Option::is_some);
        let (step, most) = if self.is_vec4() { (2, 14) } else { (1, 2) };
        let mut slots = (0..words.len().div_ceil(4).max(1)).filter(|&slot| is_written(slot)).peekable();
        while let Some(slot) = slots.next() {
            let first = slot - slot % step;
            let last =
                std::iter::from_fn(|| slots.next_if(|&next| next < first + most)).last().unwrap_or(slot);
            let mut parts = self.stored(&words, 4 * first..4 * (last + 1).next_multiple_of(step));
            if first == 0 {
                parts[..4].iter_mut().for_each(|part| *part = part.or(Some(ZERO)));
            }
            let payload = self.payload(1, parts);
            let header = self.header(payload, 1);
            self.copy_given(header, u16::from(!self.is_vec4()), 1);
            if self.is_vec4() {
                self.set_word(header, 5, Opcode::Or, Operand::constant(UD, 0xff00));
            }
            self.send_output(
                Message::UrbWrite { offset: first as u16 },
                0,
                payload,
                true,
                slots.peek().is_none(),
            );
        }
    }

    fn write_fragment(&mut self) -> Result<()> {
        let (colours, others) = (self.written(Port::Color), self.written(Port::Depth));
        let is_dual = self
            .survey
            .interface
            .outputs
            .iter()
            .any(|own| matches!(own.slot, Slot::Location { index: 1.., .. }));
        let (data, span) = match (self.width(), is_dual) {
            (8, true) => (TargetData::DualLow, 8),
            (8, _) => (TargetData::Eight, 4),
            (_, false) => (TargetData::Sixteen, 4),
            _ => return self.survey.lacks("dual-source blending in SIMD16"),
        };
        if self.has_halted {
            self.emit(Opcode::Halt, Target::null(D), &[]);
            // If all lanes have halted, nothing has been loaded since.
            self.derived.clear();
        }
        let written = colours.chunks(span).zip(0..).filter(|(words, _)| words.iter().any(Option::is_some));
        let mut targets: Vec<u8> = written.map(|(_, target)| target).collect();
        targets.extend(targets.is_empty().then_some(0));
        for (at, &target) in targets.iter().enumerate() {
            let mut parts =
                self.stored(&colours, usize::from(target) * span..(usize::from(target) + 1) * span);
            parts.extend(self.stored(&others, 0..1).into_iter().filter(Option::is_some));
            let mask = others.get(1).copied().flatten().map(|mask| self.plain(mask));
            let header = if target > 0 || is_dual { 2 } else { 0 };
            let before = header + u16::from(mask.is_some());
            let (payload, last) = (self.payload(before as u8, parts), at + 1 == targets.len());
            let to = self.header(payload, before);
            if let Some(mask) = mask {
                let (words, mask) = (
                    Target::at(to.tuple.unwrap_or(payload.0), payload.1 + header * REGISTER_BYTES, UW),
                    mask.part(UW, 0),
                );
                self.emit(
                    Opcode::Mov,
                    words,
                    &[mask.bits().map_or(mask, |bits| Operand::constant(UW, bits))],
                );
            }
            if header > 0 {
                self.copy_given(to, 0, 2);
                if mask.is_some() {
                    self.keeps_rest();
                }
                (target > 0).then(|| self.set_word(to, 2, Opcode::Mov, Operand::constant(UD, target.into())));
            }
            if header > 0 && self.survey.demotes {
                let pixels = Target::at(to.tuple.unwrap_or(payload.0), payload.1 + PIXEL_MASK, UW);
                self.emit_unmasked(
                    Opcode::Mov,
                    1,
                    pixels,
                    &[Operand::special(LIVE.place(), UW, Region::SCALAR)],
                );
                self.keeps_rest();
            }
            self.send_output(Message::TargetWrite { data, last }, target, payload, header > 0, last);
            if self.survey.demotes {
                self.predicate(Test { flag: LIVE, inverse: false });
            }
        }
        Ok(())
    }

    /// Writes the outputs and ends the thread.
    pub fn end_stage(&mut self) -> Result<()> {
        match self.survey.interface.stage {
            Stage::Vertex => self.write_vertex(),
            Stage::Fragment => self.write_fragment()?,
            Stage::Compute => {
                let payload = self.payload(1, Parts::new());
                self.copy_given(self.header(payload, 1), 0, 1);
                self.send_output(Message::EndThread, 0, payload, false, true);
            }
        }
        Ok(())
    }
}
