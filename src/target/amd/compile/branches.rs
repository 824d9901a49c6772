//! Removes the branches and changes of exec that the final code does not need, and joins moves.

use crate::target::amd::isa::Opcode::*;
use crate::target::amd::isa::{Control, Format, Instruction, Kind, Operand, Reg, Traits, WaveSize};

/// Running this many instructions with no active lane is about as quick as jumping over them.
const WORTH_RUNNING: usize = 10;

/// A branch goes less than this many words.
const REACH: usize = (1 << 15) - 1;

pub fn target(instruction: &Instruction) -> Option<usize> {
    if let Control::Target(target) = instruction.control { Some(target as usize) } else { None }
}

/// Whether some branch goes to each instruction.
pub fn targets(program: &[Instruction]) -> Vec<bool> {
    let mut is_target = vec![false; program.len()];
    program.iter().filter_map(target).for_each(|at| is_target[at] = true);
    is_target
}

/// Keeps the instructions whose flag is set. A branch to one that goes leads to the next that stays.
pub fn retain(program: &mut Vec<Instruction>, is_kept: &[bool]) {
    let before: Vec<u32> = is_kept
        .iter()
        .scan(0, |count, &kept| Some(std::mem::replace(count, *count + u32::from(kept))))
        .collect();
    let mut flags = is_kept.iter();
    program.retain(|_| flags.next() == Some(&true));
    for instruction in program {
        if let Control::Target(target) = &mut instruction.control {
            *target = before[*target as usize];
        }
    }
}

fn uses_exec(instruction: &Instruction, wave: WaveSize) -> bool {
    instruction.reads(wave).any(|span| span.first == Reg::EXEC)
}

/// Whether exec is replaced from here on before anything reads it.
fn is_exec_dead(program: &[Instruction], mut at: usize, wave: WaveSize) -> bool {
    for _ in 0..8 {
        let instruction = &program[at];
        if uses_exec(instruction, wave)
            || instruction.opcode.has(Traits::BRANCH) && instruction.opcode != s_branch
        {
            return false;
        } else if instruction.dst == Some(Reg::EXEC) || instruction.opcode == s_endpgm {
            return true;
        }
        at = target(instruction).unwrap_or(at + 1);
    }
    false
}

/// Whether running an instruction with no active lane is harmless and quick.
fn may_run_idle(instruction: &Instruction) -> bool {
    let opcode = instruction.opcode;
    !matches!(opcode.format(), Format::Smem | Format::Sopp | Format::Sopk | Format::Exp | Format::Mimg)
        && !opcode.has(Traits::SCALAR_DST)
}

/// One move for two scalar ones that fill an aligned pair.
fn joined(first: &Instruction, second: &Instruction) -> Option<Instruction> {
    let (s_mov_b32, s_mov_b32, Some(dst)) = (first.opcode, second.opcode, first.dst) else { return None };
    let fits = match (first.sources[0], second.sources[0]) {
        (Operand::Reg(low), Operand::Reg(high)) => {
            low.0.is_multiple_of(2) && low.0 < Reg::M0.0 && high == low.plus(1)
        }
        (low @ Operand::Inline(..=208), high) => {
            low.value(Kind::B64).map(|bits| Operand::b32((bits >> 32) as u32)) == Some(high)
        }
        _ => false,
    };
    let is_pair = dst.0.is_multiple_of(2) && dst.0 < Reg::M0.0 && second.dst == Some(dst.plus(1));
    (fits && is_pair).then(|| Instruction::new(s_mov_b64, Some(dst), &first.sources))
}

pub fn tidy(program: &mut Vec<Instruction>, wave: WaveSize) {
    loop {
        let (mut is_target, mut is_kept) = (targets(program), vec![true; program.len()]);
        let mut is_reached = true;
        for at in 0..program.len() - 1 {
            is_reached |= is_target[at];
            if !(is_reached && is_kept[at]) {
                is_kept[at] = false;
                continue;
            }
            let (opcode, next) = (program[at].opcode, &program[at + 1]);
            let Some(mut to) = target(&program[at]) else {
                if let Some(both) = joined(&program[at], next).filter(|_| !is_target[at + 1]) {
                    (program[at], is_kept[at + 1]) = (both, false);
                }
                let moves_to_exec =
                    matches!(opcode, s_mov_b32 | s_mov_b64) && program[at].dst == Some(Reg::EXEC);
                is_kept[at] = !(moves_to_exec && is_exec_dead(program, at + 1, wave));
                continue;
            };
            // A branch to a branch that is sure to be taken goes on.
            let is_taken = |onward: &Instruction| onward.opcode == s_branch || onward.opcode == opcode;
            to = target(&program[to]).filter(|&onward| onward > to && is_taken(&program[to])).unwrap_or(to);
            let is_short = opcode == s_cbranch_execz && (at + 1..=at + 1 + WORTH_RUNNING).contains(&to);
            if to == at + 1 || is_short && program[at + 1..to].iter().all(may_run_idle) {
                is_kept[at] = false;
            } else if let (Some(opposite), s_branch, false, true) =
                (opcode.inverted(), next.opcode, is_target[at + 1], to == at + 2)
            {
                (program[at], is_kept[at + 1]) = (Instruction { opcode: opposite, ..next.clone() }, false);
            } else {
                (program[at].control, is_target[to]) = (Control::Target(to as u32), true);
                is_reached = opcode != s_branch;
            }
        }
        if !is_kept.contains(&false) {
            return;
        }
        retain(program, &is_kept);
    }
}

/// Where a branch cannot reach its target, sends it by way of a jump that stands halfway.
pub fn relay(program: &mut Vec<Instruction>) {
    // No instruction takes more than five words.
    while 5 * program.len() > REACH {
        let sizes = program.iter().map(|instruction| instruction.words() as usize);
        let starts: Vec<usize> =
            sizes.scan(0, |end, size| Some(std::mem::replace(end, *end + size))).collect();
        let branches = program.iter().enumerate().filter_map(|(at, own)| Some((at, target(own)?)));
        let Some((from, to)) =
            branches.into_iter().find(|&(from, to)| starts[from].abs_diff(starts[to]) >= REACH)
        else {
            return;
        };
        let mut halfway = starts.partition_point(|&start| start < starts[from].midpoint(starts[to]));
        halfway += usize::from(program[halfway].control == Control::AfterCode);
        let jump = |to: usize| Instruction::new(s_branch, None, &[]).with(Control::Target(to as u32));
        program.splice(halfway..halfway, [jump(halfway), jump(to)]);
        for instruction in program.iter_mut() {
            if let Control::Target(to) = &mut instruction.control {
                *to += if *to as usize >= halfway { 2 } else { 0 };
            }
        }
        program[if from < halfway { from } else { from + 2 }].control = Control::Target(halfway as u32 + 1);
    }
}
