//! Labels, and the liveness of scalar registers.

use crate::target::amd::isa::{Control, Format, Instruction, Opcode, Reg, Span, WaveSize};

/// A bit for each scalar register, by its number. SCC has the bit of the null register.
pub type Scalars = u128;

pub const SCC: Scalars = 1 << Reg::NULL.0;
pub const EXEC: Scalars = 3 << Reg::EXEC.0;

pub fn scalars(span: Span) -> Scalars {
    match span.first {
        Reg::SCC => SCC,
        Reg(number @ ..128) => ((1 << span.count) - 1) << number,
        _ => 0,
    }
}

/// The scalar registers that an instruction reads and writes.
#[derive(Clone, Copy, Default)]
pub struct Effects {
    pub reads: Scalars,
    pub writes: Scalars,
}

impl Effects {
    pub fn of(instruction: &Instruction, wave: WaveSize) -> Self {
        let add = |all, span| all | scalars(span);
        Self { reads: instruction.reads(wave).fold(0, add), writes: instruction.writes(wave).fold(0, add) }
    }
}

pub fn target(instruction: &Instruction) -> Option<usize> {
    if let Control::Target(target) = instruction.control { Some(target as usize) } else { None }
}

pub fn falls_through(instruction: &Instruction) -> bool {
    !matches!(instruction.opcode, Opcode::s_branch | Opcode::s_endpgm)
}

/// Whether each instruction, and the end, can be reached other than from the one before.
pub fn labels(program: &[Instruction]) -> Vec<bool> {
    let mut labels = vec![false; program.len() + 1];
    program.iter().filter_map(target).for_each(|target| labels[target] = true);
    labels
}

/// The registers that may be read from each instruction on, and from the end.
pub fn live_before(program: &[Instruction], effects: &[Effects]) -> Vec<Scalars> {
    solve(program, |at, after| after & !effects[at].writes | effects[at].reads)
}

/// Marks the scalar arithmetic whose results are read by nothing, or only by more of the same.
pub fn mark_dead(program: &[Instruction], effects: &[Effects], is_dropped: &mut [bool]) {
    let is_dead = |at: usize, after: Scalars| {
        let (Effects { writes, .. }, format) = (effects[at], program[at].opcode.format());
        matches!(format, Format::Sop1 | Format::Sop2 | Format::Sopc | Format::Sopk)
            && writes != 0
            && writes & after == 0
    };
    let live = solve(program, |at, after| {
        if is_dead(at, after) { after } else { after & !effects[at].writes | effects[at].reads }
    });
    is_dropped.iter_mut().enumerate().for_each(|(at, is_dropped)| *is_dropped |= is_dead(at, live[at + 1]));
}

/// What is live before each instruction, given how that follows from what is live after it.
fn solve(program: &[Instruction], before: impl Fn(usize, Scalars) -> Scalars) -> Vec<Scalars> {
    let mut live = vec![0; program.len() + 1];
    let loops =
        program.iter().enumerate().any(|(at, instruction)| target(instruction).is_some_and(|to| to <= at));
    loop {
        let mut has_changed = false;
        for (at, instruction) in program.iter().enumerate().rev() {
            let next = if falls_through(instruction) { live[at + 1] } else { 0 };
            let now = before(at, next | target(instruction).map_or(0, |target| live[target]));
            has_changed |= std::mem::replace(&mut live[at], now) != now;
        }
        if !(has_changed && loops) {
            return live;
        }
    }
}

/// Removes instructions. A branch to one goes to the next that stays.
pub fn remove(program: &mut Vec<Instruction>, is_dropped: &[bool]) {
    let mut places = vec![0];
    is_dropped.iter().for_each(|&is_dropped| places.push(places[places.len() - 1] + u32::from(!is_dropped)));
    let mut is_dropped = is_dropped.iter();
    program.retain_mut(|instruction| {
        if let Control::Target(target) = &mut instruction.control {
            *target = places[*target as usize];
        }
        is_dropped.next() == Some(&false)
    });
}
