//! Assembly text, in the syntax of Intel's `iga64`. That has none for Align16, which here has swizzles and masks.

use super::{
    Condition, Control, Generation, Instruction, Opcode, Options, Place, Quantifier, Region, Source, Swizzle,
    Type,
};
use std::fmt::{self, Display, Formatter, Write};

/// A program's text, with a label at each target.
pub fn assembly(program: &[Instruction], generation: Generation) -> String {
    let mut is_target = vec![false; program.len() + 1];
    for instruction in program {
        if let Control::Jump { next, join } = instruction.control {
            [next, join].into_iter().for_each(|target| is_target[program.len().min(target as usize)] = true);
        }
    }
    let mut text = String::with_capacity(80 * program.len());
    for (index, is_target) in is_target.into_iter().enumerate() {
        // Writing to a string cannot fail.
        if is_target {
            let _ = writeln!(text, "L{index}:");
        }
        if let Some(instruction) = program.get(index) {
            let _ = writeln!(text, "\t{}", Line(instruction, generation));
        }
    }
    text
}

/// An instruction, as one generation reads it.
struct Line<'i>(&'i Instruction, Generation);

/// Shows it for Haswell, where a negation is never an inversion.
impl Display for Instruction {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        Line(self, Generation::Haswell).fmt(f)
    }
}

impl Display for Type {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let names = ["ud", "d", "uw", "w", "ub", "b", "df", "f", "uq", "q", "hf", "uv", "v", "vf"];
        f.write_str(names[*self as usize])
    }
}

const CHANNELS: [char; 4] = ['x', 'y', 'z', 'w'];

fn place(f: &mut Formatter<'_>, place: Place, ty: Type) -> fmt::Result {
    let mut register = |name, byte: u16, size| write!(f, "{name}{}.{}", byte / size, byte % size / ty.size());
    match place {
        Place::General(byte) => register("r", byte, 32),
        Place::Address(byte) => register("a", byte.into(), 32),
        Place::Accumulator(byte) => register("acc", byte.into(), 32),
        Place::Flag(byte) => register("f", byte.into(), 4),
        Place::State(byte) => register("sr", byte.into(), 32),
        Place::Control(byte) => register("cr", byte.into(), 32),
        Place::Notification => register("n", 0, 32),
        Place::Null => f.write_str("null"),
        Place::Enabled => f.write_str("ce"),
        Place::Indirect { word, offset } => write!(f, "r[a0.{word},{offset}]"),
        Place::Immediate(bits) if ty == Type::D => (bits as i32).fmt(f),
        Place::Immediate(bits) if ty == Type::W => (bits as i16).fmt(f),
        Place::Immediate(bits) => write!(f, "{bits:#x}"),
        Place::Wide([low, high]) => write!(f, "{:#x}", u64::from(high) << 32 | u64::from(low)),
    }
}

impl Line<'_> {
    /// Whether it needs the syntax for Align16. A scalar instruction with three sources does not.
    fn is_vector(&self) -> bool {
        let is_plain = self.0.dst.mask == 15
            && self.0.sources.iter().all(|source| source.swizzle == Swizzle::XYZW)
            && self.0.predicate.is_none_or(|predicate| predicate.quantifier == Quantifier::Own);
        self.0.has(Options::ALIGN16) && !(self.0.opcode.sources() == 3 && is_plain)
    }

    fn prefix(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let no_mask = self.0.has(Options::NO_MASK);
        let Some(predicate) = self.0.predicate else { return f.write_str(if no_mask { "(W) " } else { "" }) };
        write!(f, "({}{}", if no_mask { "W&" } else { "" }, if predicate.inverse { "~" } else { "" })?;
        place(f, self.0.flag.place(), Type::UW)?;
        match predicate.quantifier {
            Quantifier::Own => f.write_str(") "),
            Quantifier::Channel(channel) => write!(f, ".{}) ", CHANNELS[usize::from(channel % 4)]),
            Quantifier::Any(group) => write!(f, ".any{group}h) "),
            Quantifier::All(group) => write!(f, ".all{group}h) "),
        }
    }

    fn destination(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let dst = self.0.dst;
        if let Some(condition) = self.0.condition {
            let name = match condition {
                Condition::Unordered => "un",
                _ => ["eq", "ne", "gt", "ge", "lt", "le"][condition as usize - 1],
            };
            write!(f, " ({name})")?;
            place(f, self.0.flag.place(), Type::UW)?;
        }
        f.write_str(if self.0.has(Options::SATURATE) { " (sat)" } else { " " })?;
        place(f, dst.place, dst.ty)?;
        if self.is_vector() {
            f.write_char('.')?;
            (0..4).filter(|at| dst.mask >> at & 1 == 1).try_for_each(|at| f.write_char(CHANNELS[at]))?;
        } else {
            write!(f, "<{}>", dst.stride)?;
        }
        write!(f, ":{}", dst.ty)
    }

    fn source(&self, f: &mut Formatter<'_>, at: usize, source: Source) -> fmt::Result {
        let inverts = self.1 == Generation::Broadwell && self.0.opcode.is_logic();
        f.write_str([" ", " -", " ~"][usize::from(source.negate) << usize::from(inverts)])?;
        f.write_str(if source.abs { "(abs)" } else { "" })?;
        place(f, source.place, source.ty)?;
        let Region { vertical, width, horizontal } = source.region;
        match source.region {
            _ if source.is_immediate() => Ok(()),
            Region::SCALAR if self.0.opcode.sources() == 3 => {
                f.write_str(if at == 2 { "<0>" } else { "<0;0>" })
            }
            _ if self.is_vector() => {
                write!(f, "<{vertical}>.")?;
                (0..4).try_for_each(|at| f.write_char(CHANNELS[usize::from(source.swizzle.get(at))]))
            }
            _ if self.0.opcode.sources() == 3 => f.write_str(if at == 2 { "<1>" } else { "<2;1>" }),
            Region::GATHER => f.write_str("<1,0>"),
            _ => write!(f, "<{vertical};{width},{horizontal}>"),
        }?;
        write!(f, ":{}", source.ty)
    }

    /// The response, the payload and the unit of a send.
    fn message(&self, f: &mut Formatter<'_>, unit: u8) -> fmt::Result {
        let whole = |f: &mut Formatter<'_>, at| match at {
            Place::General(byte) => write!(f, " r{}", byte / 32),
            _ => f.write_str(" null"),
        };
        match self.is_vector() {
            true => self.destination(f)?,
            false => whole(f, self.0.dst.place).and_then(|()| write!(f, ":{}", self.0.dst.ty))?,
        }
        whole(f, self.0.sources[0].place)?;
        write!(f, " {unit:#x}")
    }

    fn options(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let names = [
            (self.is_vector(), "Align16"),
            (self.0.has(Options::ACCUMULATE) && !self.0.opcode.is_branch(), "AccWrEn"),
            (self.0.has(Options::NO_DD_CHECK), "NoDDChk"),
            (self.0.has(Options::NO_DD_CLEAR), "NoDDClr"),
            (self.0.has(Options::SWITCH), "Switch"),
            (matches!(self.0.control, Control::Send(send) if send.end), "EOT"),
        ];
        let mut opening = " {";
        for (_, name) in names.into_iter().filter(|(is_set, _)| *is_set) {
            write!(f, "{}{name}", std::mem::replace(&mut opening, ","))?;
        }
        f.write_str(if opening == "," { "}" } else { "" })
    }
}

impl Display for Line<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Line(instruction, generation) = *self;
        let opcode = instruction.opcode;
        self.prefix(f)?;
        f.write_str(opcode.name())?;
        match opcode {
            Opcode::Nop => return Ok(()),
            Opcode::Wait => return self.source(f, 0, instruction.sources[0]),
            _ if opcode.is_branch() && instruction.has(Options::ACCUMULATE) => f.write_str(".b")?,
            _ => {}
        }
        write!(f, " ({}|M{})", instruction.width, instruction.first_channel)?;
        match instruction.control {
            Control::Jump { next, join } if opcode.encodes_join(generation) => write!(f, " L{next} L{join}")?,
            Control::Jump { next, .. } => write!(f, " L{next}")?,
            Control::Send(send) => {
                self.message(f, send.message.unit() as u8 | u8::from(send.end) << 5)?;
                write!(f, " {:#010x}", send.descriptor(generation) & !(1 << 31))?;
            }
            Control::IndirectSend(unit) => self.message(f, unit as u8).and_then(|()| f.write_str(" a0.0"))?,
            Control::None if opcode.is_branch() => {}
            Control::None => {
                self.destination(f)?;
                instruction
                    .used_sources()
                    .iter()
                    .enumerate()
                    .try_for_each(|(at, &source)| self.source(f, at, source))?;
            }
        }
        self.options(f)?;
        match (instruction.control, instruction.used_sources().last()) {
            (Control::Send(send), _) => write!(f, " // {:?}", send.message),
            (_, Some(&Source { place: Place::Immediate(bits), ty: Type::F, .. })) => {
                write!(f, " // {:?}", f32::from_bits(bits))
            }
            _ => Ok(()),
        }
    }
}
