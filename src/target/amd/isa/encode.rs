//! Instructions to words.

use super::fields::{self, Field, Slot, dpp, export, image, sdwa, vop3};
use super::{Control, Format, Instruction, Modifiers, Opcode, Operand, Reg, Sdwa, Traits, WaveSize};

/// An instruction that the chip cannot run.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("instruction {index}, `{text}`: {reason}")]
pub struct Illegal {
    /// Its position in the program.
    pub index: usize,
    /// Its assembly.
    pub text: String,
    /// The rule that it breaks.
    pub reason: &'static str,
}

/// The words of a program. Each instruction is checked, and gets the shortest form that its operands allow.
pub fn encode(program: &[Instruction], wave: WaveSize) -> Result<Vec<u32>, Illegal> {
    let starts = starts(program);
    let mut words = Vec::with_capacity(starts[program.len()] as usize);
    for (index, instruction) in program.iter().enumerate() {
        let illegal = |reason| Illegal { index, text: instruction.display(wave).to_string(), reason };
        instruction.check(wave).map_err(illegal)?;
        match instruction.control {
            Control::Target(target) => {
                let target =
                    starts.get(target as usize).ok_or_else(|| illegal("the target is past the end"))?;
                let distance = i16::try_from(i64::from(*target) - i64::from(starts[index + 1]))
                    .map_err(|_| illegal("a branch reaches at most 128 KiB"))?;
                instruction.clone().with(Control::Immediate(distance as u16)).emit(&mut words);
            }
            Control::AfterCode => {
                let resolved = after_code(program, &starts, index);
                resolved
                    .ok_or_else(|| illegal("it needs a literal and an earlier s_getpc_b64"))?
                    .emit(&mut words);
            }
            _ => instruction.emit(&mut words),
        }
    }
    Ok(words)
}

/// The word at which each instruction starts, and then the length of the program.
fn starts(program: &[Instruction]) -> Vec<u32> {
    let ends = program.iter().scan(0, |end, instruction| {
        *end += instruction.words();
        Some(*end)
    });
    [0].into_iter().chain(ends).collect()
}

/// The instruction at `index`, with the distance from the last `s_getpc_b64` to the end added to its literal.
fn after_code(program: &[Instruction], starts: &[u32], index: usize) -> Option<Instruction> {
    let base = program[..index].iter().rposition(|earlier| earlier.opcode == Opcode::s_getpc_b64)?;
    let mut resolved = program[index].clone();
    let Operand::Literal(offset) = resolved.sources.get_mut(1)? else { return None };
    *offset = offset.wrapping_add(4 * (starts[program.len()] - starts[base + 1]));
    Some(resolved)
}

impl Instruction {
    /// How many words it takes.
    pub fn words(&self) -> u32 {
        let extension = u32::from(self.has_extension() || self.literal().is_some());
        fields::shape(self.encoding()).words as u32 + extension + self.address_words()
    }

    /// The encoding that it gets: its opcode's, or VOP3 where its operands or modifiers need that.
    pub fn encoding(&self) -> Format {
        let format = self.opcode.format();
        let is_short = matches!(format, Format::Vop1 | Format::Vop2 | Format::Vopc);
        if !is_short || self.has_extension() || self.opcode.has(Traits::SHORT_ONLY) {
            return format;
        }
        let fits = self.modifiers == Modifiers::default()
            && self.sources.get(1).is_none_or(|source| source.is_vector())
            && self.masks_are_vcc()
            && (format != Format::Vopc || self.dst.is_none_or(|dst| dst == Reg::VCC));
        if fits { format } else { Format::Vop3 }
    }

    /// Whether the carry, and the mask that a short opcode reads, are what the short form implies.
    pub(super) fn masks_are_vcc(&self) -> bool {
        self.carry.is_none_or(|carry| carry == Reg::VCC)
            && self.sources.get(2).is_none_or(|&mask| mask == Reg::VCC.into())
    }

    /// Whether it has a DPP or SDWA word.
    pub(super) fn has_extension(&self) -> bool {
        matches!(self.control, Control::Dpp(_) | Control::Dpp8 { .. } | Control::Sdwa(_))
    }

    pub(super) fn literal(&self) -> Option<u32> {
        self.sources
            .iter()
            .find_map(|source| if let Operand::Literal(bits) = source { Some(*bits) } else { None })
    }

    /// The further words of an image instruction whose address registers are not consecutive.
    pub(super) fn address_words(&self) -> u32 {
        let addresses =
            self.sources.get(3..).filter(|_| self.opcode.format() == Format::Mimg).unwrap_or_default();
        let follows = |pair: &[Operand]| pair[0].reg().map(|reg| reg.plus(1)) == pair[1].reg();
        if addresses.windows(2).all(follows) { 0 } else { (addresses.len() as u32 - 1).div_ceil(4) }
    }

    fn emit(&self, words: &mut Vec<u32>) {
        let (info, encoding) = (self.opcode.info(), self.encoding());
        let shape = fields::shape(encoding);
        let number = match (info.format, encoding) {
            (Format::Vop2, Format::Vop3) => info.number + fields::VOP2_IN_VOP3,
            (Format::Vop1, Format::Vop3) => info.number + fields::VOP1_IN_VOP3,
            _ => info.number,
        };
        let mut bits = u64::from(shape.prefix.0 << (32 - shape.prefix.1)) | shape.opcode.put(number);
        let implied = (info.format == Format::Vopc).then_some(Reg::EXEC);
        bits |= self.dst.or(implied).map_or(0, |dst| place(shape.dst, dst.into()));
        let mut sources = self.sources.clone();
        if self.opcode.multiplies_by_literal() {
            sources.swap(1, 2);
        }
        bits |= shape.sources.iter().zip(sources).fold(0, |bits, (&slot, source)| bits | place(slot, source));
        bits = self.with_control(bits) | self.modifier_bits(encoding);

        words.push(bits as u32);
        if shape.words == 2 || self.has_extension() {
            words.push((bits >> 32) as u32);
        }
        words.extend(self.literal());
        if self.address_words() > 0 {
            let pack =
                |four: &[Operand]| four.iter().rfold(0, |word, &address| word << 8 | code(address) & 255);
            words.extend(self.sources[4..].chunks(4).map(pack));
        }
    }

    fn modifier_bits(&self, encoding: Format) -> u64 {
        let Modifiers { neg, abs, op_sel, op_sel_hi, clamp, scale } = self.modifiers;
        let shared = vop3::NEG.put(neg) | vop3::ABS.put(abs) | vop3::CLAMP.put(clamp);
        match encoding {
            Format::Vop3 => {
                let carry = self.carry.map_or(0, |carry| vop3::CARRY.put(carry.0));
                shared | carry | vop3::OP_SEL.put(op_sel) | vop3::SCALE.put(scale as u8)
            }
            Format::Vop3p => {
                let third = op_sel_hi & 4 != 0 || self.sources.len() < 3;
                let high = vop3::OP_SEL_HI.put(op_sel_hi) | vop3::THIRD_OP_SEL_HI.put(third);
                shared | high | vop3::PACKED_OP_SEL.put(op_sel)
            }
            _ => 0,
        }
    }

    /// Adds the fields that are neither registers nor VOP3 modifiers.
    fn with_control(&self, bits: u64) -> u64 {
        let (format, Modifiers { neg, abs, .. }) = (self.opcode.format(), self.modifiers);
        let replace = |field: Field, code: u32| bits & !field.put(u32::MAX) | field.put(code);
        let extended = |code: u32| replace(fields::at(0, 9), code) | dpp::SOURCE.put(bits);
        let bits = match self.control {
            Control::Immediate(immediate) => bits | fields::IMMEDIATE.put(immediate),
            Control::Dpp(shuffle) => {
                extended(fields::DPP16)
                    | dpp::PATTERN.put(shuffle.pattern.number().unwrap_or(0))
                    | dpp::FETCH_INACTIVE.put(shuffle.fetch_inactive)
                    | dpp::BOUNDS_CONTROL.put(shuffle.bounds_control)
                    | dpp::BANK_MASK.put(shuffle.bank_mask)
                    | dpp::ROW_MASK.put(shuffle.row_mask)
                    | spread(dpp::NEG, neg)
                    | spread(dpp::ABS, abs)
            }
            Control::Dpp8 { lanes, fetch_inactive: false } => extended(fields::DPP8) | dpp::LANES.put(lanes),
            Control::Dpp8 { lanes, .. } => extended(fields::DPP8_FETCH_INACTIVE) | dpp::LANES.put(lanes),
            Control::Sdwa(parts) => extended(fields::SDWA) | self.sdwa_bits(parts),
            Control::Memory(memory) => {
                let flags = [memory.offen, memory.idxen, memory.glc, memory.slc, memory.dlc].map(u32::from);
                let values = [memory.offset as u32].into_iter().chain(flags).chain([memory.format.into()]);
                fields::memory(format)
                    .into_iter()
                    .zip(values)
                    .fold(bits, |bits, (field, v)| bits | field.put(v))
            }
            Control::Image(access) => {
                bits | image::ADDRESS_WORDS.put(self.address_words())
                    | image::DIM.put(access.dim as u8)
                    | image::DMASK.put(access.dmask)
                    | image::UNORM.put(access.unorm)
                    | image::GLC.put(access.glc)
                    | image::SLC.put(access.slc)
                    | image::DLC.put(access.dlc)
                    | image::A16.put(access.a16)
                    | image::D16.put(access.d16)
            }
            Control::Attribute { index, channel } => {
                // The parameter of `v_interp_mov_f32` is a plain number, where an inline constant has 128 added.
                let parameter = if self.sources[0].is_vector() { 0 } else { 128 };
                bits ^ parameter | fields::ATTRIBUTE.put(index) | fields::CHANNEL.put(channel)
            }
            Control::Export(export) => {
                let width = 1 + usize::from(export.compressed);
                let enabled = (0..4).filter(|channel| self.sources[channel / width] != Operand::Off);
                bits | export::ENABLE.put(enabled.map(|channel| 1u8 << channel).sum::<u8>())
                    | export::TARGET.put(export.target.number().unwrap_or(0))
                    | export::COMPRESSED.put(export.compressed)
                    | export::DONE.put(export.done)
                    | export::VALID_MASK.put(export.valid_mask)
            }
            Control::None | Control::Target(_) | Control::AfterCode => bits,
        };
        match format {
            Format::Global => bits | fields::SEGMENT.put(2u8),
            Format::Scratch if self.sources[..2] == [Operand::Off; 2] => {
                bits | fields::SEGMENT.put(1u8) | fields::shape(format).sources[1].0.put(fields::NO_ADDRESS)
            }
            Format::Scratch => bits | fields::SEGMENT.put(1u8),
            _ => bits,
        }
    }

    fn sdwa_bits(&self, parts: Sdwa) -> u64 {
        let Modifiers { neg, abs, clamp, scale, .. } = self.modifiers;
        let mut bits =
            spread(sdwa::NEG, neg) | spread(sdwa::ABS, abs) | spread(sdwa::SIGN_EXTEND, parts.sign_extend);
        for (index, source) in self.sources.iter().take(2).enumerate() {
            bits |= sdwa::SELECT[index].put(parts.sources[index] as u8)
                | sdwa::IS_SCALAR[index].put(!source.is_vector());
        }
        if self.opcode.format() == Format::Vopc {
            let mask = self.dst.filter(|&dst| dst != Reg::VCC);
            return bits | mask.map_or(0, |mask| sdwa::MASK.put(mask.0) | sdwa::HAS_MASK.put(true));
        }
        bits | sdwa::DST.put(parts.dst as u8)
            | sdwa::UNUSED.put(parts.unused as u8)
            | sdwa::CLAMP.put(clamp)
            | sdwa::SCALE.put(scale as u8)
    }
}

impl Opcode {
    /// Whether this is a `v_fmamk`, whose source 1 is a literal.
    pub(super) fn multiplies_by_literal(self) -> bool {
        matches!(self, Self::v_fmamk_f32 | Self::v_fmamk_f16)
    }

    /// The source that can only be a literal.
    pub(super) fn fixed_literal(self) -> Option<usize> {
        let adds = matches!(self, Self::v_fmaak_f32 | Self::v_fmaak_f16);
        if self.multiplies_by_literal() { Some(1) } else { adds.then_some(2) }
    }
}

/// An operand's number in a source field.
fn code(operand: Operand) -> u32 {
    match operand {
        Operand::Off => Reg::NULL.0.into(),
        Operand::Reg(reg) => reg.0.into(),
        Operand::Inline(code) => code.into(),
        Operand::Literal(_) => fields::LITERAL,
    }
}

fn place((field, slot): (Field, Slot), operand: Operand) -> u64 {
    match slot {
        Slot::Vector | Slot::Tuple(_) if operand == Operand::Off => 0,
        Slot::Tuple(step) => field.put(code(operand) / u32::from(step)),
        Slot::Source | Slot::Vector => field.put(code(operand)),
    }
}

/// Puts the two lowest bits of a mask in a field each.
fn spread(fields: [Field; 2], mask: u8) -> u64 {
    fields[0].put(mask) | fields[1].put(mask >> 1)
}
