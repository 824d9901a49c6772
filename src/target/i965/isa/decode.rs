//! Words to instructions.

use super::fields::{self, *};
use super::{
    Control, Destination, Flag, Generation, Instruction, Opcode, Options, Place, Predicate, Quantifier,
    Region, Send, Source, Swizzle, Type, Unit, compact,
};

/// Words that are no instruction, or none that [`Instruction`] can stand for.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the instruction at byte {byte:#x} has {what}")]
pub struct Undecodable {
    /// Where it starts.
    pub byte: u32,
    /// What is wrong with it.
    pub what: &'static str,
}

/// A decoded program.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Decoded {
    /// The instructions.
    pub instructions: Vec<Instruction>,
    /// The byte at which each starts, and last the end of the code.
    pub starts: Vec<u32>,
}

type Parsed<T> = Result<T, &'static str>;

/// Decodes a program, without checking that its instructions are legal. Fields that mean nothing are dropped, and so
/// is the `nop` that fills up the last 16 bytes.
pub fn decode(words: &[u32], generation: Generation) -> Result<Decoded, Undecodable> {
    let (mut instructions, mut starts, mut jumps, mut rest) = (Vec::new(), vec![0], Vec::new(), words);
    let padding = (OPCODE.put(Opcode::Nop.numbers().0) | COMPACTED.put(true)) as u32;
    while let Some(&first) = rest.first().filter(|_| rest != [padding, 0]) {
        let byte = 4 * (words.len() - rest.len()) as u32;
        let failed = |what| Undecodable { byte, what };
        let count = if COMPACTED.get(first) == 1 { 2 } else { 4 };
        let bits = rest.split_off(..count).ok_or(failed("too few bytes"))?;
        let mut bits = bits.iter().rfold(0, |bits, &word| bits << 32 | u128::from(word));
        let opcode = opcode(first).ok_or(failed("an unknown opcode"))?;
        if count == 2 {
            bits = compact::expand(bits as u64, generation, opcode.sources() == 3)
                .ok_or(failed("no short form"))?;
        }
        if opcode.is_branch() {
            jumps.push((instructions.len(), bits));
        }
        instructions.push(instruction(opcode, bits, generation).map_err(failed)?);
        starts.push(byte + 4 * count as u32);
    }
    let layout = generation.layout();
    for (index, bits) in jumps {
        let target = |field: Field| {
            let steps = (field.get(bits) << (32 - field.bits)) as i32 >> (32 - field.bits);
            let byte = u32::try_from(i64::from(starts[index]) + i64::from(steps) * layout.jump_unit).ok();
            let found = byte.and_then(|byte| starts.binary_search(&byte).ok());
            found
                .map(|at| at as u32)
                .ok_or(Undecodable { byte: starts[index], what: "a target that is no instruction" })
        };
        let join = layout.jumps[usize::from(instructions[index].opcode.encodes_join(generation))];
        instructions[index].control = Control::Jump { next: target(layout.jumps[0])?, join: target(join)? };
    }
    Ok(Decoded { instructions, starts })
}

fn opcode(first: u32) -> Option<Opcode> {
    let matches = |opcode: &Opcode| {
        let (number, function) = opcode.numbers();
        u32::from(number) == OPCODE.get(first)
            && (!opcode.is_math() || u32::from(function) == CONDITION.get(first))
    };
    Opcode::ALL.iter().copied().find(matches)
}

fn instruction(opcode: Opcode, bits: u128, generation: Generation) -> Parsed<Instruction> {
    let layout = generation.layout();
    let mut instruction = Instruction::branch(opcode, 1 << WIDTH.get(bits));
    if opcode == Opcode::Nop {
        return Ok(Instruction::branch(opcode, 1));
    }
    instruction.first_channel = (8 * QUARTER.get(bits) + 4 * layout.nibble.get(bits)) as u8;
    instruction.options =
        layout.options.iter().filter(|(_, field)| field.get(bits) == 1).map(|&(option, _)| option).collect();
    let align16 = instruction.has(Options::ALIGN16);
    if let number @ 1.. = PREDICATE.get(bits) {
        let groups = (1..=5).flat_map(|log| [Quantifier::Any(1 << log), Quantifier::All(1 << log)]);
        let mut known = (0..4).map(Quantifier::Channel).chain(groups).chain([Quantifier::Own]);
        let quantifier =
            known.find(|&quantifier| fields::quantifier_number(quantifier, align16) == Some(number));
        instruction.predicate = Some(Predicate {
            quantifier: quantifier.ok_or("an unknown predicate")?,
            inverse: INVERSE.get(bits) == 1,
        });
    }
    if let (number @ 1.., false) = (CONDITION.get(bits), opcode.is_math() || opcode.is_send()) {
        instruction.condition =
            Some(CONDITIONS.into_iter().find(|&known| known as u32 == number).ok_or("an unknown condition")?);
    }
    if instruction.predicate.is_some() || instruction.writes_flag() {
        instruction.flag =
            Flag(if opcode.sources() == 3 { layout.ternary_flag } else { layout.flag }.get(bits) as u8);
    }
    match opcode.sources() {
        0 => {}
        3 => ternary(&mut instruction, bits, layout)?,
        _ => operands(&mut instruction, bits, generation)?,
    }
    Ok(instruction)
}

fn listed(types: &[Type], field: Field, bits: u128) -> Parsed<Type> {
    types.get(field.get(bits) as usize).copied().ok_or("an unknown type")
}

fn stride(number: u32) -> u8 {
    (1u32 << number >> 1).try_into().unwrap_or(u8::MAX)
}

fn ternary(instruction: &mut Instruction, bits: u128, layout: &Layout) -> Parsed<()> {
    let place = |field: Field| Place::General(4 * field.get(bits) as u16);
    let dst = Destination::new(place(TERNARY_DST), listed(&TERNARY_TYPES, layout.ternary_types[0], bits)?);
    instruction.dst = Destination { mask: TERNARY_MASK.get(bits) as u8, ..dst };
    let ty = listed(&TERNARY_TYPES, layout.ternary_types[1], bits)?;
    for (at, (source, base)) in instruction.sources.iter_mut().zip(TERNARY_SOURCES).enumerate() {
        *source = Source::new(place(TERNARY_REGISTER.from(base)), ty, Region::SCALAR);
        if TERNARY_REPLICATE.from(base).get(bits) == 0 {
            (source.region, source.swizzle) =
                (Region::VEC4, Swizzle(TERNARY_SWIZZLE.from(base).get(bits) as u8));
        }
        let modifiers = layout.ternary_modifiers.get(bits) >> (2 * at);
        (source.abs, source.negate) = (modifiers & 1 != 0, modifiers & 2 != 0);
    }
    Ok(())
}

/// The place of operand `at`, which starts at the bit `base`.
fn register(bits: u128, at: usize, base: u32, align16: bool, layout: &Layout) -> Parsed<Place> {
    let aligned = |address: u32| if align16 { address & !15 } else { address };
    let address = aligned(REGISTER.from(base).get(bits));
    match (layout.files[at].get(bits), INDIRECT.from(base).get(bits)) {
        (GENERAL_FILE, 0) => Ok(Place::General(address as u16)),
        (GENERAL_FILE, _) => {
            let [word, low] = layout.indirect.map(|field| field.from(base).get(bits));
            Ok(Place::Indirect {
                word: word as u8,
                offset: aligned(low) as i16 - 512 * layout.signs[at].get(bits) as i16,
            })
        }
        (ARCHITECTURE_FILE, 0) => fields::architecture_place(address).ok_or("an unknown register"),
        _ => Err("an unknown register file"),
    }
}

fn source(bits: u128, at: usize, align16: bool, layout: &Layout) -> Parsed<Source> {
    if layout.files[at].get(bits) == IMMEDIATE_FILE {
        return Ok(match listed(&IMMEDIATE_TYPES, layout.types[at], bits)? {
            ty if ty.size() == 8 => wide(bits, ty),
            ty => Source::immediate(ty, IMMEDIATE.get(bits)),
        });
    }
    let base = SOURCES[at - 1];
    let get = |field: Field| field.from(base).get(bits);
    let (region, swizzle) = match stride(get(VERTICAL)) {
        vertical if align16 => {
            (Region::new(vertical, 4, 1), Swizzle((get(SWIZZLE[0]) | get(SWIZZLE[1]) << 4) as u8))
        }
        vertical => (Region::new(vertical, 1 << get(ROW), stride(get(HORIZONTAL))), Swizzle::XYZW),
    };
    let (place, ty) =
        (register(bits, at, base, align16, layout)?, listed(&REGISTER_TYPES, layout.types[at], bits)?);
    Ok(Source { place, ty, region, swizzle, negate: get(NEGATE) == 1, abs: get(ABS) == 1 })
}

fn wide(bits: u128, ty: Type) -> Source {
    Source::new(Place::Wide([WIDE_LOW.get(bits), IMMEDIATE.get(bits)]), ty, Region::SCALAR)
}

fn operands(instruction: &mut Instruction, bits: u128, generation: Generation) -> Parsed<()> {
    let (layout, align16) = (generation.layout(), instruction.has(Options::ALIGN16));
    instruction.dst = Destination {
        place: register(bits, 0, DST, align16, layout)?,
        ty: listed(&REGISTER_TYPES, layout.types[0], bits)?,
        stride: if align16 { 1 } else { stride(DST_STRIDE.get(bits)) },
        mask: if align16 { DST_MASK.get(bits) as u8 } else { 15 },
    };
    for at in 0..instruction.opcode.sources() {
        instruction.sources[at] = source(bits, at + 1, align16, layout)?;
    }
    if instruction.opcode == Opcode::Dim && instruction.sources[0].is_immediate() {
        instruction.sources[0] = wide(bits, Type::DF);
    } else if instruction.opcode.is_send() {
        instruction.sources[0].swizzle = Swizzle::XYZW;
        let unit = Unit::numbered(CONDITION.get(bits)).ok_or("an unknown unit")?;
        instruction.control = match source(bits, 2, align16, layout)?.place {
            Place::Immediate(bits) => {
                Control::Send(Send::described(unit, bits, generation).ok_or("an unknown message")?)
            }
            Place::Address(0) => Control::IndirectSend(unit),
            _ => return Err("a descriptor that is neither an immediate nor in a0"),
        };
    }
    Ok(())
}
