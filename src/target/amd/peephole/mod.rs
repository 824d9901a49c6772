//! The pass after allocation: finds on physical registers the folds that allocation has exposed.
//!
//! It walks forward once, knowing the last writer of each register since the last label, and then drops the
//! scalar instructions whose results nothing reads. It runs before any `s_waitcnt` is added.

mod flags;
mod flow;
mod lanes;

use super::isa::{Control, Instruction, Modifiers, Opcode, Operand, Reg, Span, WaveSize};
use crate::stats::Applied;
use flow::{Effects, Scalars, scalars};
use std::collections::BTreeMap;
use std::ops::Range;

/// How far a match may reach, in instructions. It keeps the pass linear.
const REACH: usize = 256;

/// Runs the pass on a program, and gives how often each fold was made.
pub fn improve(program: &mut Vec<Instruction>, wave: WaveSize) -> BTreeMap<String, u32> {
    let mut applied = Applied::default();
    run(program, wave, &mut applied);
    applied.counts.into_iter().collect()
}

pub(crate) fn run(program: &mut Vec<Instruction>, wave: WaveSize, applied: &mut Applied) {
    let _span = tracing::info_span!("peephole").entered();
    let effects: Vec<_> = program.iter().map(|instruction| Effects::of(instruction, wave)).collect();
    let mut pass = Pass {
        live: flow::live_before(program, &effects),
        is_label: flow::labels(program),
        is_dropped: vec![false; program.len()],
        program,
        effects,
        wave,
        applied,
        writers: [0; 512],
        floor: 0,
    };
    for at in 0..pass.program.len() {
        if pass.is_label[at] {
            pass.floor = at;
        }
        pass.read_through_copies(at);
        pass.drop_self_move(at);
        pass.fold_zero_test(at);
        pass.branch_on_vcc(at);
        pass.compare_into_exec(at);
        pass.combine_dpp(at);
        pass.note_writes(at);
    }
    let Pass { effects, mut is_dropped, .. } = pass;
    flow::mark_dead(program, &effects, &mut is_dropped);
    flow::remove(program, &is_dropped);
}

struct Pass<'p> {
    program: &'p mut [Instruction],
    effects: Vec<Effects>,
    /// The scalar registers that may be read from each instruction on. Folds only ever add to it.
    live: Vec<Scalars>,
    is_label: Vec<bool>,
    is_dropped: Vec<bool>,
    wave: WaveSize,
    applied: &'p mut Applied,
    /// By register number: one more than the index of its last writer.
    writers: [usize; 512],
    /// The last label. Writers before it are unknown.
    floor: usize,
}

impl Pass<'_> {
    fn mask(&self, first: Reg) -> Span {
        Span { first, count: self.wave.mask_registers() }
    }

    fn note_writes(&mut self, at: usize) {
        for span in self.program[at].writes(self.wave).filter(|_| !self.is_dropped[at]) {
            self.writers[span.numbers()].iter_mut().for_each(|writer| *writer = (at + 1).max(*writer));
        }
    }

    /// The one instruction that last wrote all of these registers, if it is known and is near `at`.
    fn writer(&self, span: Span, at: usize) -> Option<usize> {
        let writers = &self.writers[span.numbers()];
        let writer = writers.first()?.checked_sub(1)?;
        let is_whole = writers.iter().all(|&other| other == writer + 1);
        (is_whole && writer >= self.floor && at - writer <= REACH && !self.is_dropped[writer])
            .then_some(writer)
    }

    /// The writer of some registers, if they are exactly its result.
    fn producer(&self, span: Span, at: usize) -> Option<usize> {
        let is_result = |instruction: &Instruction| {
            instruction.dst == Some(span.first) && instruction.dst_size(self.wave) == span.count
        };
        self.writer(span, at).filter(|&writer| is_result(&self.program[writer]))
    }

    /// Whether nothing has written these registers from instruction `since` on.
    fn is_intact(&self, span: Span, since: usize) -> bool {
        self.writers[span.numbers()].iter().all(|&writer| writer <= since)
    }

    /// Whether an instruction would read now what it read then.
    fn has_its_inputs(&self, at: usize) -> bool {
        self.program[at].reads(self.wave).all(|span| self.is_intact(span, at))
    }

    /// Whether these registers may be read after an instruction that is no branch.
    fn is_live_after(&self, registers: Scalars, at: usize) -> bool {
        self.live[at + 1] & registers != 0
    }

    /// The instructions in a range that are still there.
    fn kept(&self, range: Range<usize>) -> impl Iterator<Item = usize> + '_ {
        range.filter(|&at| !self.is_dropped[at])
    }

    /// Replaces an instruction by one whose inputs were all written at `since` or before.
    fn replace(&mut self, at: usize, instruction: Instruction, since: usize) {
        self.effects[at] = Effects::of(&instruction, self.wave);
        self.program[at] = instruction;
        self.keep_live(self.effects[at].reads, since..at + 1);
    }

    fn keep_live(&mut self, registers: Scalars, range: Range<usize>) {
        self.live[range].iter_mut().for_each(|live| *live |= registers);
    }

    fn remove(&mut self, at: usize) {
        (self.is_dropped[at], self.effects[at]) = (true, Effects::default());
    }

    /// Says whether a fold is switched on, and counts it if so.
    fn takes(&mut self, id: &str) -> bool {
        let is_allowed = self.applied.allows(id);
        self.applied.add(id, is_allowed.into());
        is_allowed
    }

    fn drop_self_move(&mut self, at: usize) {
        let Instruction { opcode, dst, ref sources, modifiers, control, .. } = self.program[at];
        let is_move = matches!(opcode, Opcode::s_mov_b32 | Opcode::s_mov_b64 | Opcode::v_mov_b32);
        let is_plain = control == Control::None && modifiers == Modifiers::default();
        if is_move && is_plain && sources[0].reg() == dst && self.takes("nop-move") {
            self.remove(at);
        }
    }

    /// Reads scalar registers in place of their copies, where this is a copy's last reader.
    fn read_through_copies(&mut self, at: usize) {
        for index in 0..self.program[at].sources.len() {
            let Operand::Reg(first @ Reg(..Reg::SGPRS)) = self.program[at].sources[index] else { continue };
            let span = Span { first, count: self.program[at].source_size(index, self.wave) };
            let Some(copy) = self.writer(span, at) else { continue };
            let Instruction {
                opcode: Opcode::s_mov_b32 | Opcode::s_mov_b64,
                dst: Some(dst),
                ref sources,
                ..
            } = self.program[copy]
            else {
                continue;
            };
            let Operand::Reg(origin @ Reg(..Reg::SGPRS)) = sources[0] else { continue };
            let origin = Span { first: origin.plus(first.0 - dst.0), ..span };
            let mut direct = self.program[at].clone();
            direct.sources[index] = origin.first.into();
            let is_last = !self.is_live_after(scalars(span) & !self.effects[at].writes, at);
            if is_last
                && self.is_intact(origin, copy)
                && direct.check(self.wave).is_ok()
                && self.takes("split-vector-reuse")
            {
                self.replace(at, direct, copy);
            }
        }
    }
}
