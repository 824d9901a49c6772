//! Instructions to words.

use super::fields::{self, *};
use super::{
    Control, Generation, Instruction, Opcode, Options, Place, Region, Source, Swizzle, Type, compact,
};

/// An instruction that the chip does not have.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("instruction {index}, `{text}`: {rule}")]
pub struct Illegal {
    /// Its index in the program.
    pub index: usize,
    /// Its assembly.
    pub text: String,
    /// The rule that it breaks.
    pub rule: &'static str,
}

impl Illegal {
    /// The rule that a branch breaks if it jumps too far.
    pub const OUT_OF_REACH: &str = "its target is out of reach";

    pub(super) fn new(program: &[Instruction], index: usize, rule: &'static str) -> Self {
        Self { index, text: program[index].to_string(), rule }
    }
}

/// Checks and encodes a [linked](super::link) program. With `compact`, each instruction that can takes 8 bytes
/// instead of 16, and a `nop` fills up the last 16.
pub fn encode(program: &[Instruction], generation: Generation, compact: bool) -> Result<Vec<u32>, Illegal> {
    let mut words = Vec::with_capacity(4 * program.len() + 2);
    let mut starts = Vec::with_capacity(program.len() + 1);
    let push = |words: &mut Vec<u32>, bits: u128, count: u32| {
        words.extend((0..count).map(|at| (bits >> (32 * at)) as u32))
    };
    for (index, instruction) in program.iter().enumerate() {
        instruction.check(generation).map_err(|rule| Illegal::new(program, index, rule))?;
        starts.push(words.len());
        let long = long_form(instruction, generation);
        match compact.then(|| short_form(instruction, long, generation)).flatten() {
            Some(short) => push(&mut words, short.into(), 2),
            None => push(&mut words, long, 4),
        }
    }
    starts.push(words.len());
    let layout = generation.layout();
    for (index, instruction) in program.iter().enumerate() {
        let Control::Jump { next, join } = instruction.control else { continue };
        let count = 1 + usize::from(instruction.opcode.encodes_join(generation));
        for (field, target) in layout.jumps.into_iter().zip([next, join]).take(count) {
            let steps = starts
                .get(target as usize)
                .map(|&to| 4 * (to as i64 - starts[index] as i64) / layout.jump_unit);
            let steps = steps.filter(|steps| matches!(steps >> (field.bits - 1), 0 | -1));
            let steps = steps.ok_or_else(|| Illegal::new(program, index, Illegal::OUT_OF_REACH))?;
            let word = field.low / 32;
            words[starts[index] + word as usize] |= (field.put(steps as u32) >> (32 * word)) as u32;
        }
    }
    if words.len() % 4 != 0 {
        push(&mut words, OPCODE.put(Opcode::Nop.numbers().0) | COMPACTED.put(true), 2);
    }
    Ok(words)
}

/// Branches stay long, so that no size depends on a distance.
fn short_form(instruction: &Instruction, mut long: u128, generation: Generation) -> Option<u64> {
    if matches!(instruction.sources[0].place, Place::Wide(_)) || instruction.opcode.sources() == 0 {
        return None;
    } else if instruction.sources[0].is_immediate() && !instruction.opcode.is_math() {
        // The tables give the absent second source another type than the long form should.
        long &= !generation.layout().types[2].put(u32::MAX);
    }
    compact::compact(long, generation, instruction.opcode.sources() == 3)
}

fn number(types: &[Type], ty: Type) -> u32 {
    types.iter().take_while(|&&known| known != ty).count() as u32
}

/// Strides are 0, or one more than their logarithm.
fn stride(elements: u8) -> u32 {
    elements.checked_ilog2().map_or(0, |log| log + 1)
}

/// A legal instruction's bits, less its jumps.
fn long_form(instruction: &Instruction, generation: Generation) -> u128 {
    let (layout, opcode) = (generation.layout(), instruction.opcode);
    let (opcode_number, function) = opcode.numbers();
    if opcode == Opcode::Nop {
        return OPCODE.put(opcode_number);
    }
    let mut bits = OPCODE.put(opcode_number)
        | WIDTH.put(instruction.width.ilog2())
        | QUARTER.put(instruction.first_channel / 8)
        | layout.nibble.put(instruction.first_channel / 4)
        | CONDITION.put(match instruction.control {
            Control::Send(send) => send.message.unit() as u8,
            Control::IndirectSend(unit) => unit as u8,
            _ => instruction.condition.map_or(function, |condition| condition as u8),
        });
    for (option, field) in layout.options {
        bits |= field.put(instruction.has(option));
    }
    if let Some(predicate) = instruction.predicate {
        let number = fields::quantifier_number(predicate.quantifier, instruction.has(Options::ALIGN16));
        bits |= PREDICATE.put(number.unwrap_or(0)) | INVERSE.put(predicate.inverse);
    }
    bits | if opcode.sources() == 3 {
        ternary(instruction, generation)
    } else {
        operands(instruction, generation)
    }
}

fn ternary(instruction: &Instruction, generation: Generation) -> u128 {
    let layout = generation.layout();
    let dword = |place| if let Place::General(byte) = place { byte / 4 } else { 0 };
    let mut bits = layout.ternary_flag.put(instruction.flag.0)
        | layout.ternary_types[0].put(number(&TERNARY_TYPES, instruction.dst.ty))
        | layout.ternary_types[1].put(number(&TERNARY_TYPES, instruction.sources[0].ty))
        | TERNARY_MASK.put(instruction.dst.mask)
        | TERNARY_DST.put(dword(instruction.dst.place));
    for (at, (source, base)) in instruction.sources.iter().zip(TERNARY_SOURCES).enumerate() {
        // Nothing reads a replicated source's swizzle, but Broadwell's short form has only one.
        let swizzle = if source.region == Region::SCALAR && generation == Generation::Haswell {
            0
        } else {
            source.swizzle.0
        };
        bits |=
            layout.ternary_modifiers.put((u32::from(source.abs) | u32::from(source.negate) << 1) << (2 * at))
                | TERNARY_REPLICATE.from(base).put(source.region == Region::SCALAR)
                | TERNARY_SWIZZLE.from(base).put(swizzle)
                | TERNARY_REGISTER.from(base).put(dword(source.place));
    }
    bits
}

/// The file, type and address of operand `at`, which starts at the bit `base`.
fn register(place: Place, ty: Type, at: usize, base: u32, layout: &Layout) -> u128 {
    let (file, address) = match place {
        Place::General(byte) => (GENERAL_FILE, REGISTER.from(base).put(byte)),
        Place::Indirect { word, offset } => {
            let [word_field, offset_field] = layout.indirect.map(|field| field.from(base));
            let address =
                word_field.put(word) | offset_field.put(offset as u16) | layout.signs[at].put(offset < 0);
            (GENERAL_FILE, address | INDIRECT.from(base).put(true))
        }
        _ => (ARCHITECTURE_FILE, REGISTER.from(base).put(fields::architecture_address(place))),
    };
    layout.files[at].put(file) | layout.types[at].put(number(&REGISTER_TYPES, ty)) | address
}

fn operands(instruction: &Instruction, generation: Generation) -> u128 {
    let (layout, opcode, dst) = (generation.layout(), instruction.opcode, instruction.dst);
    let align16 = instruction.has(Options::ALIGN16);
    let null = |ty| Source::new(Place::Null, ty, if align16 { Region::VEC4 } else { Region::PACKED });
    let [first, second, _] = instruction.sources;
    let sources = match instruction.control {
        Control::Send(send) => [Some(first), Some(Source::immediate(Type::UD, send.descriptor(generation)))],
        Control::IndirectSend(_) => [
            Some(first),
            Some(Source { swizzle: Swizzle(0), ..Source::new(Place::Address(0), Type::UD, Region::SCALAR) }),
        ],
        Control::Jump { .. } if generation == Generation::Haswell => {
            let leaves = matches!(opcode, Opcode::Break | Opcode::Continue | Opcode::Halt);
            [Some(null(Type::D)), Some(Source::immediate(if leaves { Type::D } else { Type::W }, 0))]
        }
        Control::Jump { .. } => [Some(Source::immediate(Type::D, 0)), None],
        _ if opcode == Opcode::Dim => [Some(Source { ty: Type::F, ..first }), None],
        _ if opcode.sources() == 2 => [Some(first), Some(second)],
        _ => [Some(first), opcode.is_math().then(|| null(first.ty))],
    };
    let mut bits = layout.flag.put(instruction.flag.0)
        | register(dst.place, dst.ty, 0, DST, layout)
        | DST_STRIDE.put(stride(dst.stride))
        | DST_MASK.put(if align16 { dst.mask } else { 0 });
    for (at, source) in (1..).zip(sources.into_iter().flatten()) {
        let (base, ty) = (SOURCES[at - 1], number(&IMMEDIATE_TYPES, source.ty));
        let immediate = layout.files[at].put(IMMEDIATE_FILE) | layout.types[at].put(ty);
        bits |= match source.place {
            Place::Wide([low, high]) => immediate | WIDE_LOW.put(low) | IMMEDIATE.put(high),
            Place::Immediate(value) => {
                let repeat = if matches!(source.ty, Type::UW | Type::W | Type::HF) { 0x1_0001 } else { 1 };
                // An absent second source has the type of the first, unless a jump lies there.
                let absent = if sources[1].is_none() && !opcode.is_branch() { ty } else { 0 };
                immediate | IMMEDIATE.put(value.wrapping_mul(repeat)) | layout.types[2].put(absent)
            }
            _ => {
                register(source.place, source.ty, at, base, layout)
                    | (ABS.put(source.abs) | NEGATE.put(source.negate) | region(source, align16)) << base
            }
        };
    }
    bits
}

fn region(Source { region, swizzle, .. }: Source, align16: bool) -> u128 {
    let vertical = VERTICAL.put(if region == Region::GATHER { 15 } else { stride(region.vertical) });
    match align16 {
        true => vertical | SWIZZLE[0].put(swizzle.0) | SWIZZLE[1].put(swizzle.0 >> 4),
        false => vertical | ROW.put(region.width.ilog2()) | HORIZONTAL.put(stride(region.horizontal)),
    }
}
