//! Runs an arithmetic instruction: reads its regions, computes each channel, and writes the result and the flags.

use super::arithmetic::{self, clamped, float_source, integer_source, whole};
use super::program::Step;
use super::thread::{ADDRESS, Element, GENERAL_BYTES, mask_of};
use super::{Thread, Trap, channels_of, require};
use crate::target::convention::FloatMode;
use crate::target::emulation::float::{Precision, maximum, minimum};
use crate::target::emulation::{ones, signed};
use crate::target::i965::isa::{Generation, Opcode, Options, Place, REGISTER_BYTES, Region, Source, Type};

/// What one channel computed.
#[derive(Clone, Copy, Default)]
struct Outcome {
    /// An integer is not yet cut down to the destination's type.
    result: Element,
    /// What the accumulator gets, if not the result.
    accumulator: Option<u64>,
    /// Whether the condition holds.
    flag: bool,
}

/// How floats are read and written.
#[derive(Clone, Copy)]
struct Precisions {
    source: Precision,
    result: Precision,
}

fn all_if(is_unwritten: bool) -> u64 {
    if is_unwritten { u64::MAX } else { 0 }
}

impl Step<'_> {
    pub fn compute(&mut self) -> Result<(), Trap> {
        let (instruction, predicate) = (self.instruction, self.predicate());
        let precisions = self.precisions()?;
        let mut channels = self.enabled() & (0x1111_1111 * u32::from(instruction.dst.mask));
        if instruction.opcode != Opcode::Sel {
            channels &= predicate.set | predicate.unwritten;
        }
        // The chip runs an instruction whose elements fill two registers as two, one after the other.
        let widest = instruction.used_sources().iter().map(|source| source.ty.size());
        let widest = widest.fold(instruction.dst.ty.size() * u16::from(instruction.dst.stride), u16::max);
        let is_split = widest * u16::from(instruction.width) > REGISTER_BYTES;
        let low = if is_split { ones((instruction.width / 2).into()) as u32 } else { u32::MAX };
        let mut outcomes = [Outcome::default(); 32];
        for half in [channels & low, channels & !low] {
            for channel in channels_of(half) {
                let outcome = &mut outcomes[usize::from(channel)];
                *outcome = self.channel(channel, predicate.set >> channel & 1 == 1, precisions)?;
                outcome.result.unwritten |= all_if(predicate.unwritten >> channel & 1 == 1);
            }
            channels_of(half).try_for_each(|channel| self.retire(channel, outcomes[usize::from(channel)]))?;
        }
        Ok(())
    }

    fn precisions(&self) -> Result<Precisions, Trap> {
        let (from, to) =
            match (self.instruction.opcode, self.instruction.sources[0].ty, self.instruction.dst.ty) {
                (Opcode::F16To32, _, to) => (Type::HF, to),
                (Opcode::F32To16, from, _) => (from, Type::HF),
                (_, from, to) => (from, to),
            };
        let of = |ty: Type| match self.thread.precision(ty, self.description.generation) {
            // A conversion keeps the denormals of half floats.
            half if ty == Type::HF && from != to => {
                Precision::new(16, FloatMode { flush_denormals: false, ..half.mode })
            }
            precision => precision,
        };
        let precisions = Precisions { source: of(from), result: of(to) };
        if to.is_float() && (self.thread.rounds_directed() || !precisions.result.is_modelled()) {
            return Err(Trap::Unsupported("this rounding mode"));
        }
        Ok(precisions)
    }

    /// The byte of an element of an indirect operand.
    fn indirect(&self, word: u8, offset: i16, element: u16, ty: Type) -> Result<usize, Trap> {
        require(word < 16, "a0 has no such word")?;
        let base = self.thread.registers.get(ADDRESS + 2 * usize::from(word), 2).needed("address")?;
        let byte = (base as usize + usize::from(element * ty.size())).wrapping_add_signed(offset.into());
        require(
            byte < GENERAL_BYTES && byte.is_multiple_of(ty.size().into()),
            "an indirect operand is out of place",
        )?;
        Ok(byte)
    }

    /// The bits that a channel reads, without modifiers.
    fn read(&self, source: &Source, channel: u8) -> Result<Element, Trap> {
        let size = usize::from(source.ty.size());
        let byte = match source.place {
            Place::Immediate(bits) => {
                let nibble = || u64::from(bits >> (4 * (channel % 8)) & 15);
                return Ok(Element::known(match source.ty {
                    Type::UV => nibble(),
                    Type::V => signed(nibble(), 4) as u64 & 0xffff,
                    Type::VF => {
                        arithmetic::unpack_float((bits >> (8 * (channel % 4))) as u8).to_bits().into()
                    }
                    _ => bits.into(),
                }));
            }
            Place::Wide([low, high]) => return Ok(Element::known(u64::from(high) << 32 | u64::from(low))),
            // The register knows nothing of the channels that were never dispatched.
            Place::Enabled => {
                return Ok(Element::known(
                    (self.thread.enabled | !self.thread.dispatched) >> self.instruction.first_channel,
                ));
            }
            Place::Accumulator(byte) => {
                let element = self.thread.accumulator
                    [(usize::from(byte) / size + usize::from(source.element(channel))) % 32];
                return Ok(Element { bits: element.bits & mask_of(source.ty), ..element });
            }
            // A shuffle may ask for a channel that does not exist, and then gets garbage.
            Place::Indirect { word, offset } => {
                let (word, element) = if source.region == Region::GATHER {
                    (word + channel, 0)
                } else {
                    (word, source.element(channel))
                };
                let byte = self.indirect(word, offset, element, source.ty)?;
                return Ok(Element::known(self.thread.registers.get(byte, size).bits));
            }
            place => {
                Thread::start(place).ok_or(Trap::Unsupported("this source"))?
                    + usize::from(source.element(channel)) * size
            }
        };
        Ok(self.thread.registers.get(byte, size))
    }

    fn retire(&mut self, channel: u8, Outcome { result, accumulator, flag }: Outcome) -> Result<(), Trap> {
        let (instruction, dst) = (self.instruction, self.instruction.dst);
        let (size, element) = (usize::from(dst.ty.size()), u16::from(channel) * u16::from(dst.stride));
        if instruction.writes_flag() {
            self.thread.set_flag(self.flag_index(channel), flag, result.unwritten & mask_of(dst.ty) != 0);
        }
        if instruction.has(Options::ACCUMULATE) {
            self.thread.accumulator[usize::from(channel)] =
                Element { bits: accumulator.unwrap_or(result.bits), ..result };
        }
        let byte = match dst.place {
            Place::Null => return Ok(()),
            Place::Accumulator(byte) => {
                self.thread.accumulator[(usize::from(byte) / size + usize::from(element)) % 32] = result;
                return Ok(());
            }
            Place::Indirect { word, offset } => self.indirect(word, offset, element, dst.ty)?,
            place => {
                Thread::start(place).ok_or(Trap::Unsupported("this destination"))?
                    + usize::from(element) * size
            }
        };
        self.thread.registers.set(byte, size, result);
        Ok(())
    }

    fn channel(&self, channel: u8, passes: bool, precisions: Precisions) -> Result<Outcome, Trap> {
        use Opcode::*;
        let instruction = self.instruction;
        let (mut sources, mut elements) = (instruction.sources, [Element::default(); 3]);
        if matches!(instruction.opcode, Dp2 | Dp3 | Dp4 | Dph | Pln) {
            let (value, unwritten) = self.across_channels(channel, precisions.source)?;
            return Ok(self.float_outcome(value, unwritten, precisions.result));
        }
        for (element, source) in elements.iter_mut().zip(instruction.used_sources()) {
            *element = self.read(source, channel)?;
        }
        let choice = match (instruction.opcode, instruction.condition) {
            (Sel, None) => Some(passes),
            (Csel, Some(condition)) => Some(
                condition
                    .holds(float_source(elements[2].bits, &sources[2], precisions.source).partial_cmp(&0.0)),
            ),
            _ => None,
        };
        if let Some(takes_first) = choice {
            let (at, doubt) = (usize::from(!takes_first), all_if(elements[2].unwritten != 0));
            let chosen = Element { unwritten: elements[at].unwritten | doubt, ..elements[at] };
            (sources[0], elements) = (sources[at], [chosen, Element::default(), Element::default()]);
        } else if matches!(instruction.opcode, Mac | Mach) {
            elements[2] = self.thread.accumulator[usize::from(channel)];
        }
        let is_plain = !sources[0].negate && !sources[0].abs && !instruction.has(Options::SATURATE);
        let moves = is_plain && (choice.is_some() || matches!(instruction.opcode, Mov | Dim));
        let unwritten = all_if(elements.iter().any(|element| element.unwritten != 0));
        if !sources[0].ty.is_float() && instruction.opcode != F16To32 {
            return Ok(self.integer_outcome(&sources, elements, moves, precisions.result));
        }
        let values = [0, 1, 2].map(|at| float_source(elements[at].bits, &sources[at], precisions.source));
        if let (Cmp, Some(condition)) = (instruction.opcode, instruction.condition) {
            return Ok(truth(condition.holds(values[0].partial_cmp(&values[1])), unwritten));
        }
        let value = if choice.is_some() {
            values[0]
        } else {
            arithmetic::float(instruction, precisions.source, values)
        };
        let outcome = self.float_outcome(value, unwritten, precisions.result);
        // A plain move keeps denormals and the bits of a NaN.
        let is_copy =
            moves && instruction.dst.ty.is_float() && sources[0].ty.size() == instruction.dst.ty.size();
        Ok(if is_copy { Outcome { result: elements[0], ..outcome } } else { outcome })
    }

    /// A dot product or a plane, and whether it comes from something unwritten.
    fn across_channels(&self, channel: u8, precision: Precision) -> Result<(f64, u64), Trap> {
        let ([first, second, _], opcode) = (self.instruction.sources, self.instruction.opcode);
        let mut unwritten = 0;
        let mut value = |source: &Source, element: Element| {
            unwritten |= all_if(element.unwritten != 0);
            float_source(element.bits, source, precision)
        };
        if let (Opcode::Pln, Place::General(plane), Place::General(point)) =
            (opcode, first.place, second.place)
        {
            let get = |byte: u16| self.thread.registers.get(byte.into(), 4);
            let [p, q, r] = [0, 4, 12].map(|offset| get(plane + offset));
            let [x, y] =
                [0, 32].map(|offset| get(point + u16::from(channel / 8 * 64 + channel % 8 * 4) + offset));
            if let Some(input) = self.thread.interpolated([p, q, r, x, y].map(|element| element.bits as u32))
            {
                return Ok((value(&first, Element::known(input)), 0));
            }
            let terms = [
                (value(&first, p), value(&second, x)),
                (value(&first, q), value(&second, y)),
                (value(&first, r), 1.0),
            ];
            return Ok((arithmetic::dot(precision, terms), unwritten));
        }
        let mut pairs = [(1.0, 1.0); 4];
        let count = match opcode {
            Opcode::Dp2 => 2,
            Opcode::Dp3 => 3,
            _ => 4,
        };
        for (at, (a, b)) in (channel & !3..).zip(&mut pairs[..count]) {
            if opcode != Opcode::Dph || at % 4 < 3 {
                *a = value(&first, self.read(&first, at)?);
            }
            *b = value(&second, self.read(&second, at)?);
        }
        Ok((arithmetic::dot(precision, pairs.into_iter().take(count)), unwritten))
    }

    fn float_outcome(&self, value: f64, unwritten: u64, precision: Precision) -> Outcome {
        let instruction = self.instruction;
        let (bits, order) = if instruction.dst.ty.is_float() || instruction.opcode == Opcode::F32To16 {
            let mut bits = precision.round(value);
            if instruction.has(Options::SATURATE) {
                bits = precision.round(minimum(maximum(precision.read(bits), 0.0), 1.0));
            }
            (bits, instruction.condition.and_then(|_| precision.read(bits).partial_cmp(&0.0)))
        } else {
            let number = clamped(value as i128, instruction.dst.ty);
            (number as u64, Some(number.cmp(&0)))
        };
        let flag = instruction.condition.is_some_and(|condition| condition.holds(order));
        Outcome { result: Element { bits, unwritten }, accumulator: None, flag }
    }

    fn integer_outcome(
        &self,
        sources: &[Source; 3],
        elements: [Element; 3],
        moves: bool,
        precision: Precision,
    ) -> Outcome {
        let (instruction, generation, ty) =
            (self.instruction, self.description.generation, self.instruction.dst.ty);
        let inverts = generation == Generation::Broadwell && instruction.opcode.is_logic();
        let mut values = [0, 1, 2].map(|at| integer_source(elements[at].bits, &sources[at], inverts));
        if matches!(instruction.opcode, Opcode::Mac | Opcode::Mach) {
            values[2] = (elements[2].bits as i64).into();
        }
        let anywhere = all_if(elements.iter().any(|element| element.unwritten != 0));
        if let (Opcode::Cmp, Some(condition)) = (instruction.opcode, instruction.condition) {
            return truth(condition.holds(Some(values[0].cmp(&values[1]))), anywhere);
        }
        let (mut number, accumulator) = arithmetic::integer(instruction, generation, values);
        if ty.is_float() {
            let (high, low) = ((number >> 32 << 32) as f64, f64::from(number as u32));
            return self.float_outcome(precision.fused(high, 1.0, low), anywhere, precision);
        } else if instruction.has(Options::SATURATE) {
            number = clamped(number, ty);
        }
        let [(a, doubt_a), (b, doubt_b)] = [0, 1].map(|at| (values[at] as u64, elements[at].unwritten));
        let is_bitwise = instruction.used_sources().iter().all(|source| {
            (source.ty.size() >= ty.size() || !source.ty.is_signed())
                && !source.abs
                && (inverts || !source.negate)
        });
        // A mask may clear what is unwritten.
        let unwritten = match instruction.opcode {
            _ if anywhere == 0 || !is_bitwise => anywhere,
            Opcode::And => doubt_a & (b | doubt_b) | doubt_b & a,
            Opcode::Or => doubt_a & (!b | doubt_b) | doubt_b & !a,
            Opcode::Xor | Opcode::Not => doubt_a | doubt_b,
            _ if moves => doubt_a,
            _ => anywhere,
        };
        let flag = instruction
            .condition
            .is_some_and(|condition| condition.holds(Some(whole(number as u64, ty).cmp(&0))));
        Outcome {
            result: Element { bits: number as u64, unwritten },
            accumulator: accumulator.map(|sum| sum as u64),
            flag,
        }
    }
}

fn truth(holds: bool, unwritten: u64) -> Outcome {
    Outcome { result: Element { bits: all_if(holds), unwritten }, accumulator: None, flag: holds }
}
