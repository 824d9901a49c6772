//! The pass after allocation: drops moves that do nothing, joins others, and puts predicates in the place of short branches.

use crate::stats::Applied;
use crate::target::i965::isa::{
    Control, Instruction, Message, Opcode, Options, Place, Predicate, Region, Source, Swizzle, Type,
};

/// A branch becomes predicates if its arms have at most so many instructions together.
const MAX_PREDICATED: usize = 8;

fn does_nothing(own: &Instruction) -> bool {
    let (source, dst) = (own.sources[0], own.dst);
    let is_integer = |ty: Type| matches!(ty, Type::D | Type::UD);
    own.opcode == Opcode::Mov
        && matches!(dst.place, Place::General(_))
        && (source.place, dst.stride) == (dst.place, 1)
        && (source.ty == dst.ty || is_integer(source.ty) && is_integer(dst.ty))
        && matches!(source.region, Region::PACKED | Region::VEC4)
        && (0..4).all(|channel| dst.mask >> channel & 1 == 0 || source.swizzle.get(channel) == channel)
        && !(source.negate || source.abs || own.has(Options::SATURATE) || own.condition.is_some())
}

/// One move that does the work of two, which fill different channels of a register from another.
fn joined(first: &Instruction, second: &Instruction) -> Option<Instruction> {
    let (earlier, later) = (first.sources[0], second.sources[0]);
    let is_new = |channel: u8| second.dst.mask >> channel & 1 == 1;
    let swizzle =
        Swizzle::new([0, 1, 2, 3].map(|at| if is_new(at) { later } else { earlier }.swizzle.get(at)));
    let like = |own: &Instruction| {
        let (mut own, source) = (*own, Source { swizzle, ..own.sources[0] });
        (own.dst.mask, own.sources[0]) = (first.dst.mask | second.dst.mask, source);
        own
    };
    let is_apart = matches!((earlier.place, first.dst.place), (Place::General(from), Place::General(to)) if from / 32 != to / 32);
    let applies = first.opcode == Opcode::Mov && first.has(Options::ALIGN16) && first.condition.is_none();
    (applies && is_apart && like(first) == like(second)).then(|| like(first))
}

/// Whether an instruction does the same under a predicate as in a branch.
fn takes_predicate(own: &Instruction) -> bool {
    let is_for_thread = matches!(own.control, Control::Send(send) if matches!(send.message, Message::Barrier | Message::Fence));
    let is_structure = own.opcode.is_branch() && !matches!(own.opcode, Opcode::Break | Opcode::Continue);
    let is_general = matches!(own.dst.place, Place::General(_) | Place::Accumulator(_) | Place::Null);
    own.predicate.is_none() && own.condition.is_none() && is_general && !is_for_thread && !is_structure
}

fn inverted(predicate: Option<Predicate>) -> Option<Predicate> {
    predicate.map(|own| Predicate { inverse: !own.inverse, ..own })
}

/// Predicates the arms of the `if` that the program ends with, but for its `endif`. Says whether it could.
fn predicate_arms(program: &mut Vec<Instruction>) -> bool {
    let length = program
        .iter()
        .rev()
        .take(MAX_PREDICATED + 2)
        .position(|own| own.opcode != Opcode::Else && !takes_predicate(own));
    let Some(start) =
        length.map(|length| program.len() - 1 - length).filter(|&at| program[at].opcode == Opcode::If)
    else {
        return false;
    };
    let (mut predicate, flag) = (program[start].predicate, program[start].flag);
    for mut own in program.split_off(start).into_iter().skip(1) {
        if own.opcode == Opcode::Else {
            predicate = inverted(predicate);
            continue;
        } else if !own.has(Options::NO_MASK) {
            (own.predicate, own.flag) = (predicate, flag);
        }
        program.push(own);
    }
    true
}

pub fn run(program: Vec<Instruction>, applied: &mut Applied) -> Vec<Instruction> {
    // For each open loop: whether it has a `cont`, whose lanes would reach the `while` with stale flags.
    let (mut kept, mut continues) = (Vec::<Instruction>::with_capacity(program.len()), Vec::new());
    for mut own in program {
        let last = kept.last().map(|last| (last.opcode, last.predicate.is_some()));
        match own.opcode {
            Opcode::Mov if does_nothing(&own) => {
                applied.count("nop-move");
                continue;
            }
            Opcode::Mov if let Some(both) = kept.last().and_then(|last| joined(last, &own)) => {
                applied.count("peephole");
                kept.pop();
                own = both;
            }
            Opcode::EndIf if predicate_arms(&mut kept) => {
                applied.count("peephole");
                continue;
            }
            Opcode::EndIf if last == Some((Opcode::Else, false)) => _ = kept.pop(),
            Opcode::Do => continues.push(false),
            Opcode::Continue => continues.last_mut().into_iter().for_each(|has| *has = true),
            Opcode::While if continues.pop() == Some(false) && last == Some((Opcode::Break, true)) => {
                kept.pop()
                    .into_iter()
                    .for_each(|exit| (own.predicate, own.flag) = (inverted(exit.predicate), exit.flag));
                applied.count("peephole");
            }
            _ => {}
        }
        kept.push(own);
    }
    kept
}
