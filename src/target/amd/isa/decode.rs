//! Words to instructions.

use super::fields::{self, Field, Slot, dpp, export, image, sdwa, vop3};
use super::{
    Control, Dim, Dpp, DppPattern, Export, ExportTarget, Format, ImageAccess, Instruction, Kind, Memory,
    Modifiers, Opcode, Operand, OutputScale, Reg, Sdwa, Select, Traits, Unused,
};

/// Words that are no instruction in the table.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot decode {word:#010x} at byte {byte}: {reason}")]
pub struct Undecodable {
    /// Where it starts.
    pub byte: usize,
    /// Its first word.
    pub word: u32,
    /// What is wrong.
    pub reason: &'static str,
}

/// A program that was read from its words. Nothing has checked that it is legal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Decoded {
    /// The instructions.
    pub instructions: Vec<Instruction>,
    /// The word at which each starts, and then the length of the program.
    pub starts: Vec<u32>,
}

/// Reads a whole program.
pub fn decode(words: &[u32]) -> Result<Decoded, Undecodable> {
    let fail =
        |start: u32, reason| Undecodable { byte: 4 * start as usize, word: words[start as usize], reason };
    let (mut instructions, mut starts, mut start) = (Vec::new(), vec![0], 0);
    while start < words.len() {
        let (instruction, length) =
            decode_one(&words[start..]).map_err(|reason| fail(start as u32, reason))?;
        start += length;
        instructions.push(instruction);
        starts.push(start as u32);
    }
    for (index, instruction) in instructions.iter_mut().enumerate() {
        if instruction.opcode.has(Traits::BRANCH) {
            let word = starts[index + 1].wrapping_add_signed((instruction.immediate() as i16).into());
            let target =
                starts.binary_search(&word).map_err(|_| fail(starts[index], "it jumps to no instruction"))?;
            instruction.control = Control::Target(target as u32);
        }
    }
    Ok(Decoded { instructions, starts })
}

const CUT_SHORT: &str = "the code ends within it";
const RESERVED: &str = "a field has a reserved value";

fn decode_one(words: &[u32]) -> Result<(Instruction, usize), &'static str> {
    let bits = u64::from(words[0]) | u64::from(words.get(1).copied().unwrap_or(0)) << 32;
    let (encoding, opcode) = identify(bits).ok_or("the opcode is not in the table")?;
    if bits & fields::unmodelled(encoding) != 0 {
        return Err("it uses a feature that is not modelled");
    }
    let (shape, info) = (fields::shape(encoding), opcode.info());
    let literal = words.get(shape.words).copied().unwrap_or(0);
    let read = |(field, slot): (Field, Slot)| match slot {
        Slot::Source => source(field.get(bits), literal),
        Slot::Vector => Reg::v(field.get(bits) as u16).into(),
        Slot::Tuple(step) => Reg::s(field.get(bits) as u16 * u16::from(step)).into(),
    };
    let scalar_dst = info.dst == Kind::Mask || opcode.has(Traits::SCALAR_DST);
    let dst = if scalar_dst { Some(Reg::s(shape.dst.0.get(bits) as u16)) } else { read(shape.dst).reg() };
    let sources = info.sources().iter().zip(shape.sources);
    let mut instruction = Instruction {
        opcode,
        dst: dst.filter(|_| info.dst != Kind::None),
        carry: None,
        sources: sources
            .map(|(&kind, slot)| if kind == Kind::None { Operand::Off } else { read(slot) })
            .collect(),
        modifiers: Modifiers::default(),
        control: Control::None,
    };
    match encoding {
        Format::Sop1 | Format::Sop2 | Format::Sopc => {}
        Format::Sopk | Format::Sopp => {
            let immediate = fields::IMMEDIATE.get(bits) as u16;
            instruction.control = Control::Immediate(immediate);
        }
        Format::Vop1 | Format::Vop2 | Format::Vopc => {
            short_form(&mut instruction, bits, literal).ok_or(RESERVED)?
        }
        Format::Vop3 | Format::Vop3p => long_form(&mut instruction, bits),
        Format::Vintrp => {
            if opcode == Opcode::v_interp_mov_f32 {
                instruction.sources[0] = Operand::b32(shape.sources[0].0.get(bits));
            }
            let [index, channel] = [fields::ATTRIBUTE, fields::CHANNEL].map(|field| field.get(bits) as u8);
            instruction.control = Control::Attribute { index, channel };
        }
        Format::Mimg => {
            let length = 2 + image::ADDRESS_WORDS.get(bits) as usize;
            image_access(&mut instruction, bits, words.get(2..length).ok_or(CUT_SHORT)?).ok_or(RESERVED)?;
            return Ok((instruction, length));
        }
        Format::Exp => export(&mut instruction, bits).ok_or(RESERVED)?,
        _ => memory_access(&mut instruction, bits),
    }
    let length = shape.words + usize::from(instruction.has_extension() || instruction.literal().is_some());
    if length > words.len() { Err(CUT_SHORT) } else { Ok((instruction, length)) }
}

/// The encoding and the opcode.
fn identify(bits: u64) -> Option<(Format, Opcode)> {
    let matches = |format: &Format| {
        let (prefix, length) = fields::shape(*format).prefix;
        bits as u32 >> (32 - length) == prefix
    };
    let encoding = match fields::FORMATS.into_iter().find(matches)? {
        Format::Global => {
            [None, Some(Format::Scratch), Some(Format::Global), None][fields::SEGMENT.get(bits) as usize]?
        }
        format => format,
    };
    let opcode = match (encoding, fields::shape(encoding).opcode.get(bits) as u16) {
        (Format::Vop3, number @ ..fields::VOP2_IN_VOP3) => Opcode::from_number(Format::Vopc, number),
        (Format::Vop3, number @ ..320) => Opcode::from_number(Format::Vop2, number - fields::VOP2_IN_VOP3),
        (Format::Vop3, number @ fields::VOP1_IN_VOP3..512) => {
            Opcode::from_number(Format::Vop1, number - fields::VOP1_IN_VOP3)
        }
        (format, number) => Opcode::from_number(format, number),
    }?;
    (encoding == opcode.format() || !opcode.has(Traits::SHORT_ONLY)).then_some((encoding, opcode))
}

fn source(code: u32, literal: u32) -> Operand {
    match code {
        fields::LITERAL => Operand::Literal(literal),
        128..=208 | 240..=248 => Operand::Inline(code as u8),
        _ => Reg(code as u16).into(),
    }
}

fn scale(number: u32) -> OutputScale {
    [OutputScale::One, OutputScale::Two, OutputScale::Four, OutputScale::Half][number as usize]
}

/// A mask from two fields of a bit each.
fn gather(fields: [Field; 2], bits: u64) -> u8 {
    (fields[0].get(bits) | fields[1].get(bits) << 1) as u8
}

fn short_form(instruction: &mut Instruction, bits: u64, literal: u32) -> Option<()> {
    let opcode = instruction.opcode;
    instruction.carry = opcode.has(Traits::CARRY_OUT).then_some(Reg::VCC);
    if opcode.info().dst == Kind::Mask {
        instruction.dst = Some(Reg::VCC);
    }
    if let Some(third) = instruction.sources.get_mut(2) {
        *third = if opcode.fixed_literal().is_some() { Operand::Literal(literal) } else { Reg::VCC.into() };
    }
    if opcode.multiplies_by_literal() {
        instruction.sources.swap(1, 2);
    }
    let code = fields::at(0, 9).get(bits);
    instruction.control = match code {
        fields::DPP16 => {
            instruction.modifiers.neg = gather(dpp::NEG, bits);
            instruction.modifiers.abs = gather(dpp::ABS, bits);
            Control::Dpp(Dpp {
                pattern: DppPattern::from_number(dpp::PATTERN.get(bits))?,
                row_mask: dpp::ROW_MASK.get(bits) as u8,
                bank_mask: dpp::BANK_MASK.get(bits) as u8,
                bounds_control: dpp::BOUNDS_CONTROL.is_set(bits),
                fetch_inactive: dpp::FETCH_INACTIVE.is_set(bits),
            })
        }
        fields::DPP8 | fields::DPP8_FETCH_INACTIVE => {
            Control::Dpp8 { lanes: dpp::LANES.get(bits), fetch_inactive: code != fields::DPP8 }
        }
        fields::SDWA => return sub_dword(instruction, bits),
        _ => return Some(()),
    };
    instruction.sources[0] = Reg::v(dpp::SOURCE.get(bits) as u16).into();
    Some(())
}

fn sub_dword(instruction: &mut Instruction, bits: u64) -> Option<()> {
    use Select::*;
    let select = |field: Field| {
        [Byte0, Byte1, Byte2, Byte3, Word0, Word1, Dword].get(field.get(bits) as usize).copied()
    };
    let mut parts = Sdwa { sign_extend: gather(sdwa::SIGN_EXTEND, bits), ..Sdwa::default() };
    for (index, operand) in instruction.sources.iter_mut().take(2).enumerate() {
        let bank = if sdwa::IS_SCALAR[index].is_set(bits) { 0 } else { 256 };
        *operand = source(bank + sdwa::SOURCES[index].get(bits), 0);
        parts.sources[index] = select(sdwa::SELECT[index])?;
    }
    let modifiers = &mut instruction.modifiers;
    (modifiers.neg, modifiers.abs) = (gather(sdwa::NEG, bits), gather(sdwa::ABS, bits));
    if instruction.opcode.format() != Format::Vopc {
        (modifiers.clamp, modifiers.scale) = (sdwa::CLAMP.is_set(bits), scale(sdwa::SCALE.get(bits)));
        parts.dst = select(sdwa::DST)?;
        parts.unused =
            *[Unused::Pad, Unused::SignExtend, Unused::Preserve].get(sdwa::UNUSED.get(bits) as usize)?;
    } else if sdwa::HAS_MASK.is_set(bits) {
        instruction.dst = instruction.dst.and(Some(Reg::s(sdwa::MASK.get(bits) as u16)));
    }
    instruction.control = Control::Sdwa(parts);
    Some(())
}

fn long_form(instruction: &mut Instruction, bits: u64) {
    let get = |field: Field| field.get(bits) as u8;
    let mut modifiers =
        Modifiers { neg: get(vop3::NEG), clamp: vop3::CLAMP.is_set(bits), ..Modifiers::default() };
    if instruction.opcode.format() == Format::Vop3p {
        let present = (1 << instruction.sources.len()) - 1;
        (modifiers.abs, modifiers.op_sel) = (get(vop3::ABS), get(vop3::PACKED_OP_SEL));
        modifiers.op_sel_hi = (get(vop3::OP_SEL_HI) | get(vop3::THIRD_OP_SEL_HI) << 2) & present;
    } else if instruction.opcode.has(Traits::CARRY_OUT) {
        instruction.carry = Some(Reg::s(get(vop3::CARRY).into()));
    } else {
        (modifiers.abs, modifiers.op_sel) = (get(vop3::ABS), get(vop3::OP_SEL));
        modifiers.scale = scale(vop3::SCALE.get(bits));
    }
    instruction.modifiers = modifiers;
}

fn memory_access(instruction: &mut Instruction, bits: u64) {
    let format = instruction.opcode.format();
    let [offset, offen, idxen, glc, slc, dlc, data_format] = fields::memory(format);
    let is_signed = matches!(format, Format::Smem | Format::Global | Format::Scratch);
    let [offen, idxen, glc, slc, dlc] = [offen, idxen, glc, slc, dlc].map(|field| field.is_set(bits));
    let offset = if is_signed { offset.get_signed(bits) } else { offset.get(bits) as i32 };
    let memory = Memory { offset, offen, idxen, glc, slc, dlc, format: data_format.get(bits) as u8 };
    instruction.control = Control::Memory(memory);
    if format != Format::Ds && instruction.opcode.has(Traits::ATOMIC) && !glc {
        instruction.dst = None;
    }
    if let [first, second, ..] = &mut instruction.sources[..] {
        let is_null = *second == Reg::NULL.into();
        match format {
            Format::Mubuf | Format::Mtbuf if !offen && !idxen => *first = Operand::Off,
            Format::Smem | Format::Global | Format::Scratch if is_null => *second = Operand::Off,
            Format::Scratch if *second == Reg(fields::NO_ADDRESS as u16).into() => {
                (*first, *second) = (Operand::Off, Operand::Off);
            }
            Format::Scratch => *first = Operand::Off,
            _ => {}
        }
    }
}

fn image_access(instruction: &mut Instruction, bits: u64, further: &[u32]) -> Option<()> {
    use Dim::*;
    let access = ImageAccess {
        dmask: image::DMASK.get(bits) as u8,
        dim: [D1, D2, D3, Cube, D1Array, D2Array, D2Msaa, D2MsaaArray][image::DIM.get(bits) as usize],
        unorm: image::UNORM.is_set(bits),
        glc: image::GLC.is_set(bits),
        slc: image::SLC.is_set(bits),
        dlc: image::DLC.is_set(bits),
        d16: image::D16.is_set(bits),
        a16: image::A16.is_set(bits),
    };
    instruction.control = Control::Image(access);
    if instruction.opcode.has(Traits::ATOMIC) && !access.glc {
        instruction.dst = None;
    }
    let first = fields::shape(Format::Mimg).sources[3].0.get(bits) as u16;
    for index in 0..instruction.opcode.address_count(access) {
        let address = match index.checked_sub(1) {
            Some(nth) if !further.is_empty() => further.get(nth / 4)?.to_le_bytes()[nth % 4].into(),
            _ => first + index as u16,
        };
        instruction.sources.push(Reg::v(address).into());
    }
    Some(())
}

fn export(instruction: &mut Instruction, bits: u64) -> Option<()> {
    let compressed = export::COMPRESSED.is_set(bits);
    for (index, source) in instruction.sources.iter_mut().enumerate() {
        if export::ENABLE.get(bits) >> (index << usize::from(compressed)) & 1 == 0 {
            *source = Operand::Off;
        }
    }
    instruction.control = Control::Export(Export {
        target: ExportTarget::from_number(export::TARGET.get(bits) as u8)?,
        compressed,
        done: export::DONE.is_set(bits),
        valid_mask: export::VALID_MASK.is_set(bits),
    });
    Some(())
}
