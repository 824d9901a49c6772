//! Which instructions each generation has.

use super::Generation::{self, Broadwell, Haswell};
use super::fields::{IMMEDIATE_TYPES, REGISTER_TYPES, TERNARY_TYPES, quantifier_number};
use super::opcode::Allows;
use super::{
    Control, Instruction, Opcode, Options, Place, REGISTER_BYTES, REGISTERS, Region, Send, Source, Swizzle,
    Type,
};

type Checked = Result<(), &'static str>;

/// The first register that the last message of a thread may be sent from.
const FIRST_FINAL: u16 = 112;

fn require(holds: bool, rule: &'static str) -> Checked {
    if holds { Ok(()) } else { Err(rule) }
}

impl Place {
    /// Its byte in its own file, and the size of that, unless it has no fixed one.
    fn extent(self, generation: Generation) -> Option<(u16, u16)> {
        Some(match self {
            Self::General(byte) => (byte, REGISTERS * REGISTER_BYTES),
            Self::Address(byte) => (byte.into(), if generation == Haswell { 16 } else { 32 }),
            Self::Accumulator(byte) => (byte.into(), 64),
            Self::Flag(byte) => (byte.into(), 8),
            Self::State(byte) | Self::Control(byte) => (byte.into(), 16),
            Self::Enabled | Self::Notification => (0, 4),
            _ => return None,
        })
    }
}

impl Instruction {
    /// Fails with a rule of the generation that it breaks.
    pub fn check(&self, generation: Generation) -> Checked {
        let (opcode, width, first) = (self.opcode, self.width, self.first_channel);
        require(width.is_power_of_two() && width <= 32, "the width is a power of two up to 32")?;
        require(
            first % width.max(4) == 0 && first < 32,
            "the first channel is a multiple of 4 and of the width",
        )?;
        require(self.flag.0 < 4, "there are four flags")?;
        let is_known = |quantifier| quantifier_number(quantifier, self.has(Options::ALIGN16)).is_some();
        require(
            self.predicate.is_none_or(|it| is_known(it.quantifier)),
            "its access mode has no such predicate",
        )?;
        let exists = match opcode {
            Opcode::Csel => generation == Broadwell,
            Opcode::Dim | Opcode::F16To32 | Opcode::F32To16 => generation == Haswell,
            _ => opcode != Opcode::Do,
        };
        require(exists, "this generation has no such opcode")?;
        require(self.condition.is_none() || opcode.takes_condition(), "the opcode takes no condition")?;
        require(!self.has(Options::SATURATE) || opcode.takes_saturate(), "the opcode does not saturate")?;
        let has_modifiers = self.used_sources().iter().any(|source| source.negate || source.abs);
        require(!has_modifiers || opcode.takes_modifiers(), "the opcode takes no source modifiers")?;
        match self.control {
            Control::Jump { .. } if opcode.is_branch() => {
                let is_conditional = !matches!(opcode, Opcode::Else | Opcode::EndIf);
                require(is_conditional || self.predicate.is_none(), "else and endif take no predicate")
            }
            Control::Send(send) if opcode.is_send() => self.check_send(Some(send), generation),
            Control::IndirectSend(_) if opcode.is_send() => self.check_send(None, generation),
            Control::None if opcode == Opcode::Nop => Ok(()),
            Control::None if !opcode.is_branch() && !opcode.is_send() => {
                self.check_types(generation)?;
                self.check_places(generation)?;
                self.check_opcode(generation)
            }
            _ => Err("a branch has targets, a send has a message, and no other has either"),
        }
    }

    /// The type that it computes in: that of its widest source, and at least a word.
    fn execution_size(&self) -> u16 {
        self.used_sources().iter().map(|source| source.ty.size()).fold(2, u16::max)
    }

    /// Whether it copies bits unchanged.
    fn is_raw_move(&self) -> bool {
        let [source, ..] = self.sources;
        let is_alike = source.ty == self.dst.ty
            || !source.ty.is_float() && !self.dst.ty.is_float() && source.ty.size() == self.dst.ty.size();
        self.opcode == Opcode::Mov
            && is_alike
            && !source.negate
            && !source.abs
            && !self.has(Options::SATURATE)
    }

    fn check_types(&self, generation: Generation) -> Checked {
        let (sources, dst) = (self.used_sources(), self.dst.ty);
        let exists = |types: &[Type], ty| {
            types.iter().take(if generation == Haswell { 8 } else { 16 }).any(|&it| it == ty)
        };
        require(exists(&REGISTER_TYPES, dst), "the destination cannot have this type")?;
        let is_float = sources[0].ty.is_float();
        let wanted = if is_float { Allows::FLOATS } else { Allows::INTEGERS };
        require(self.opcode.allows().contains(wanted), "the opcode does not take this type")?;
        for (at, source) in sources.iter().enumerate() {
            let types = if source.is_immediate() { &IMMEDIATE_TYPES[..] } else { &REGISTER_TYPES };
            require(
                exists(types, source.ty) || self.opcode == Opcode::Dim,
                "a source cannot have this type",
            )?;
            require(source.ty.is_float() == is_float, "floats and integers do not mix")?;
            require(
                !is_float || source.ty.size() == sources[0].ty.size(),
                "floats of different widths do not mix",
            )?;
            let sizes = [source.ty, dst].map(|ty| if ty == Type::HF { 1 } else { ty.size() });
            require(
                !matches!(sizes, [1, 8] | [8, 1]),
                "64 bits do not convert to or from bytes or half floats",
            )?;
            if source.is_immediate() {
                require(at + 1 == sources.len(), "only the last source may be an immediate")?;
                require(!source.negate && !source.abs, "an immediate takes no modifiers")?;
                let is_wide = matches!(source.place, Place::Wide(_));
                require(is_wide == (source.ty.size() == 8), "the immediate's size is not its type's")?;
                require(!is_wide || at == 0, "a 64-bit immediate must be the only source")?;
                let uses_flag = generation == Haswell && (self.predicate.is_some() || self.flag.0 != 0);
                require(!is_wide || !uses_flag, "a 64-bit immediate leaves no room for a flag")?;
            }
        }
        let is_mixed = is_float && dst.is_float() && dst.size() != sources[0].ty.size();
        require(
            !is_mixed || matches!(self.opcode, Opcode::Mov | Opcode::Cmp),
            "only mov changes a float's width",
        )
    }

    fn check_places(&self, generation: Generation) -> Checked {
        let (dst, align16, last) = (self.dst, self.has(Options::ALIGN16), u16::from(self.width) - 1);
        require(matches!(dst.stride, 1 | 2 | 4), "the destination's stride is 1, 2 or 4")?;
        require(
            !matches!(dst.place, Place::Immediate(_) | Place::Wide(_) | Place::Enabled),
            "it cannot be written",
        )?;
        require(
            if align16 { dst.stride == 1 && dst.mask < 16 } else { dst.mask == 15 },
            "masks are for Align16, and strides for Align1",
        )?;
        let (step, execution) = (dst.ty.size() * u16::from(dst.stride), self.execution_size());
        require(
            (last + 1) * execution.max(dst.ty.size()) <= 2 * REGISTER_BYTES,
            "it is too wide for its type",
        )?;
        let written =
            self.check_operand(dst.place, dst.ty, last * u16::from(dst.stride), align16, generation)?;
        if !align16 && execution > dst.ty.size() && !(dst.ty.size() == 1 && self.is_raw_move()) {
            require(
                step == execution || last == 0 && execution > 2,
                "a narrower result is spaced like its sources",
            )?;
            let is_aligned = |byte: u16| byte % execution <= u16::from(dst.ty.size() == 1);
            require(
                written.is_none_or(|(byte, _)| is_aligned(byte)),
                "a narrower result is aligned like its sources",
            )?;
        }
        let converts_half =
            (dst.ty == Type::HF) != (self.sources[0].ty == Type::HF) && self.opcode == Opcode::Mov;
        require(
            !converts_half || step == 4 || last == 0,
            "a conversion of half floats writes every double word",
        )?;
        let is_split = written.is_some_and(|(_, is_split)| is_split);
        if let Some((byte, true)) = written {
            let half = last.div_ceil(2) * step;
            require(
                (byte + half) % REGISTER_BYTES < step,
                "a result in two registers has half its channels in each",
            )?;
        }
        for (at, source) in
            self.used_sources().iter().enumerate().filter(|(_, source)| !source.is_immediate())
        {
            require(source.place != Place::Null, "a source cannot be null")?;
            require(
                at == 0 || matches!(source.place, Place::General(_) | Place::Indirect { .. }),
                "only the first source may be an architecture register",
            )?;
            require(source.place != Place::Enabled || generation == Broadwell, "Haswell cannot read ce0")?;
            self.check_region(source)?;
            if source.region == Region::GATHER {
                require(
                    at == 0 && matches!(source.place, Place::Indirect { .. }),
                    "only an indirect first source gathers",
                )?;
                require(self.width <= 8 || generation == Broadwell, "Haswell has eight addresses")?;
                continue;
            }
            let is_vector = align16 && source.region != Region::SCALAR;
            let read = self.check_operand(
                source.place,
                source.ty,
                source.region.element(self.width - 1),
                is_vector,
                generation,
            )?;
            if generation == Haswell && is_split && read.is_some_and(|(_, is_split)| !is_split) && !align16 {
                let widens = source.ty.size() == 2 && source.region.horizontal <= 1 && step == 4;
                let rule =
                    "on Haswell a result in two registers needs sources in two, or scalars, or packed words";
                require(source.region == Region::SCALAR || widens, rule)?;
            }
        }
        Ok(())
    }

    /// Gives the operand's byte and whether it lies in two registers, if that is known. `last` is its last element.
    fn check_operand(
        &self,
        place: Place,
        ty: Type,
        last: u16,
        is_vector: bool,
        generation: Generation,
    ) -> Result<Option<(u16, bool)>, &'static str> {
        if let Place::Indirect { word, offset } = place {
            let is_in_range =
                word < if generation == Haswell { 8 } else { 16 } && (-512..512).contains(&offset);
            require(is_in_range && (!is_vector || offset % 16 == 0), "the indirect address is out of range")?;
        }
        let Some((byte, size)) = place.extent(generation) else { return Ok(None) };
        require(byte % if is_vector { 16 } else { ty.size() } == 0, "an operand is not aligned")?;
        let end = byte.saturating_add((last + 1) * ty.size());
        require(end <= size, "an operand reaches past its registers")?;
        let more = (end - 1) / REGISTER_BYTES - byte / REGISTER_BYTES;
        require(more < 2, "an operand lies in more than two registers")?;
        Ok(Some((byte, more == 1)))
    }

    fn check_region(&self, source: &Source) -> Checked {
        let Region { vertical, width, horizontal } = source.region;
        if self.opcode.sources() == 3 {
            let is_scalar = source.region == Region::SCALAR && source.swizzle == Swizzle::XYZW;
            return require(
                is_scalar || source.region == Region::VEC4,
                "each of three sources is packed or a scalar",
            );
        } else if self.has(Options::ALIGN16) {
            return require(
                matches!(source.region, Region::VEC4 | Region::UNIFORM_VEC4),
                "Align16 has no such region",
            );
        }
        require(source.swizzle == Swizzle::XYZW, "Align1 has no swizzles")?;
        if matches!(source.region, Region::SCALAR | Region::GATHER) {
            return Ok(());
        }
        let exists = matches!(
            (vertical, width, horizontal),
            (0 | 1 | 2 | 4 | 8 | 16 | 32, 1 | 2 | 4 | 8 | 16, 0 | 1 | 2 | 4)
        );
        require(exists, "there is no such region")?;
        require(width <= self.width, "a row is wider than the instruction")?;
        require(width > 1 || horizontal == 0, "a row of one has no horizontal stride")?;
        require(self.width > 1 && vertical + horizontal > 0, "a scalar's region is <0;1,0>")?;
        require(
            width < self.width || horizontal == 0 || vertical == width * horizontal,
            "a single row's strides must agree",
        )?;
        let Place::General(byte) = source.place else { return Ok(()) };
        let register =
            |channel| byte.saturating_add(source.region.element(channel) * source.ty.size()) / REGISTER_BYTES;
        let is_whole = |first: u8| register(first) == register(first + width - 1);
        require((0..self.width).step_by(width.into()).all(is_whole), "a row crosses into another register")
    }

    fn check_opcode(&self, generation: Generation) -> Checked {
        use Opcode::*;
        let ([first, second, _], opcode) = (self.sources, self.opcode);
        let is_general = |place| matches!(place, Place::General(_));
        let all_general =
            is_general(self.dst.place) && self.used_sources().iter().all(|source| is_general(source.place));
        if opcode.sources() == 3 {
            require(
                self.has(Options::ALIGN16) && all_general,
                "three sources need Align16 and general registers",
            )?;
            require(self.width >= 4, "three sources need four channels")?;
            let replicates = self.sources.iter().any(|source| source.region == Region::SCALAR);
            require(!replicates || first.ty.size() < 8, "64 bits cannot be replicated")?;
            let types = &TERNARY_TYPES[..if generation == Haswell { 4 } else { 5 }];
            let is_uniform = self.sources.iter().all(|source| source.ty == first.ty);
            require(
                is_uniform && types.contains(&first.ty) && types.contains(&self.dst.ty),
                "three sources have one type",
            )?;
            require(
                self.sources.iter().all(|it| matches!(it.place, Place::General(byte) if byte % 4 == 0)),
                "an operand is not aligned",
            )?;
        }
        if opcode.is_math() {
            let is_direct =
                self.used_sources().iter().all(|source| source.is_immediate() || is_general(source.place));
            require(
                is_general(self.dst.place) && is_direct,
                "math works on general registers that it names",
            )?;
            let is_allowed = !first.is_immediate() && (generation == Broadwell || !second.is_immediate());
            require(is_allowed, "math takes an immediate only on Broadwell, as its second source")?;
            require(
                first.ty.size() == 4
                    && self.dst.ty.size() == 4
                    && first.ty.is_float() == self.dst.ty.is_float(),
                "math is on 32 bits, and does not convert",
            )?;
        }
        let is_dword = |source: Source| !source.ty.is_float() && source.ty.size() == 4;
        let uses_accumulator = self.has(Options::ACCUMULATE)
            || matches!(opcode, Mach | Mac | Addc | Subb)
            || [self.dst.place, first.place].iter().any(|place| matches!(place, Place::Accumulator(_)));
        require(
            !(uses_accumulator && is_dword(first)) || self.width <= 8,
            "the accumulator holds eight double words",
        )?;
        match opcode {
            Cmp => {
                require(self.condition.is_some(), "cmp needs a condition")?;
                let needs_switch = generation == Haswell && self.dst.place == Place::Null;
                require(
                    !needs_switch || self.has(Options::SWITCH),
                    "on Haswell a cmp to null needs the switch bit",
                )
            }
            Sel => require(
                self.predicate.is_some() != self.condition.is_some(),
                "sel has a predicate or a condition",
            ),
            Csel => {
                require(self.condition.is_some() && self.predicate.is_none(), "csel has a condition only")
            }
            Not | And | Or | Xor => {
                require(generation == Haswell || !first.abs && !second.abs, "Broadwell's logic has no abs")
            }
            Mul if !first.ty.is_float() => {
                require(is_dword(first) || !is_dword(second), "a product's wider source comes first")?;
                let is_plain = self.condition.is_none() && !self.has(Options::SATURATE);
                require(
                    is_plain || !is_dword(first),
                    "a 32-bit product has no condition and does not saturate",
                )
            }
            Quotient | Remainder => require(self.width <= 8, "integer division is at most SIMD8"),
            Bfi1 | Bfi2 => {
                require(generation == Broadwell || self.width <= 8, "on Haswell bfi is at most SIMD8")
            }
            Dp2 | Dp3 | Dp4 | Dph => {
                require(self.width >= 4 && first.ty.size() == 4, "a dot product is on fours of floats")
            }
            Dim => require(
                matches!(first.place, Place::Wide(_)) && self.dst.ty == Type::DF,
                "dim moves a 64-bit immediate",
            ),
            Pln => {
                let is_aligned =
                    |source: Source, to| matches!(source.place, Place::General(byte) if byte % to == 0);
                let fits = matches!(second.place, Place::General(byte) if byte / 8 + u16::from(self.width) <= 4 * REGISTERS);
                let is_shaped =
                    is_aligned(first, 16) && is_aligned(second, 32) && fits && matches!(self.width, 8 | 16);
                require(is_shaped && first.ty == Type::F, "pln takes an aligned plane and whole registers")
            }
            _ => Ok(()),
        }
    }

    fn check_send(&self, send: Option<Send>, generation: Generation) -> Checked {
        let whole = |place| match place {
            Place::General(byte) if byte % REGISTER_BYTES == 0 => Ok(byte / REGISTER_BYTES),
            _ => Err("a message lies in whole general registers"),
        };
        let payload = whole(self.sources[0].place)?;
        let response = if self.dst.place == Place::Null { None } else { Some(whole(self.dst.place)?) };
        let is_encodable = self.sources[0].region.width > 0 && self.sources[0].swizzle == Swizzle::XYZW;
        require(is_encodable && payload < REGISTERS, "a payload has no swizzle")?;
        let Some(send) = send else { return Ok(()) };
        let again = Send::described(send.message.unit(), send.descriptor(generation), generation);
        require(
            again == Some(send) && send.length > 0 && send.response <= 16,
            "no descriptor describes the message",
        )?;
        let payload = payload..payload + u16::from(send.length);
        require(response.is_some() || send.response == 0, "the response needs a destination")?;
        let response = response.map_or(0..0, |first| first..first + u16::from(send.response));
        require(
            payload.end <= REGISTERS && response.end <= REGISTERS,
            "a message reaches past the registers",
        )?;
        require(!send.end || payload.start >= FIRST_FINAL, "the last message is sent from r112 or later")?;
        require(!send.end || send.response == 0, "the last message has no response")?;
        let overlaps = response.start < payload.end && payload.start < response.end && !response.is_empty();
        let is_hazard = generation == Broadwell && overlaps && response.end == REGISTERS;
        require(!is_hazard, "on Broadwell a response that overlaps its payload must not reach r127")
    }
}
