//! Folds on exec and on shuffles.

use super::flow::{self, EXEC, SCC, scalars};
use super::{Pass, REACH};
use crate::target::amd::isa::{Control, DppPattern, Format, Instruction, Opcode, Operand, Reg, Span, Traits};

/// Whether a shuffle writes every active lane, and whether it reads inactive ones.
fn whole_shuffle(control: Control) -> Option<bool> {
    match control {
        Control::Dpp8 { fetch_inactive, .. } => Some(fetch_inactive),
        Control::Dpp(dpp) => {
            let stays_in_row = !matches!(dpp.pattern, DppPattern::ShiftLeft(_) | DppPattern::ShiftRight(_));
            let has_sources = dpp.bounds_control || dpp.fetch_inactive && stays_in_row;
            (has_sources && dpp.row_mask == 15 && dpp.bank_mask == 15).then_some(dpp.fetch_inactive)
        }
        _ => None,
    }
}

/// Whether an instruction that writes exec can only clear bits of it.
fn narrows_exec(instruction: &Instruction) -> bool {
    use Opcode::*;
    let exec = Operand::from(Reg::EXEC);
    match instruction.opcode {
        s_and_b32 | s_and_b64 => instruction.dst == Some(Reg::EXEC) && instruction.sources.contains(&exec),
        s_andn2_b32 | s_andn2_b64 => instruction.dst == Some(Reg::EXEC) && instruction.sources[0] == exec,
        opcode => {
            matches!(opcode, s_and_saveexec_b32 | s_and_saveexec_b64)
                || opcode.format() == Format::Vopc && instruction.dst.is_none()
        }
    }
}

/// The same computation with sources 0 and 1 exchanged.
fn commuted(instruction: &Instruction) -> Option<Instruction> {
    let mut twin = Instruction { opcode: instruction.opcode.swapped()?, ..instruction.clone() };
    twin.sources.swap(0, 1);
    for mask in [&mut twin.modifiers.neg, &mut twin.modifiers.abs] {
        *mask = *mask & !3 | (*mask & 1) << 1 | (*mask >> 1) & 1;
    }
    Some(twin)
}

impl Pass<'_> {
    fn reads_vector(&self, at: usize, span: Span) -> bool {
        let instruction = &self.program[at];
        let is_indexed = instruction.opcode == Opcode::v_movrels_b32;
        is_indexed || instruction.reads(self.wave).any(|read| read.overlaps(span))
    }

    /// Whether the active lanes of a vector register may be read after `at`.
    fn is_vector_live_after(&self, span: Span, at: usize) -> bool {
        let mut has_same_lanes = true;
        for next in at..self.program.len().min(at + REACH) {
            let instruction = &self.program[next];
            if next > at && self.reads_vector(next, span)
                || flow::target(instruction).is_some_and(|to| to <= next)
            {
                return true;
            }
            let is_whole = instruction.control == Control::None && !instruction.opcode.info().dst.is_half();
            let is_plain =
                instruction.opcode.format().is_vector_alu() && !instruction.opcode.has(Traits::READS_M0);
            let is_written = instruction.writes(self.wave).any(|written| written.overlaps(span));
            if has_same_lanes
                && is_plain
                && is_whole
                && is_written
                && instruction.opcode != Opcode::v_writelane_b32
            {
                return false;
            }
            has_same_lanes &= self.effects[next].writes & EXEC == 0 && flow::target(instruction).is_none();
        }
        at + REACH < self.program.len()
    }

    /// Moves the shuffle of a `v_mov_b32` onto the instruction that reads it.
    pub(super) fn combine_dpp(&mut self, at: usize) {
        let reader = &self.program[at];
        if reader.opcode.has(Traits::DPP) && reader.control == Control::None && !self.is_dropped[at] {
            _ = (0..reader.sources.len().min(2)).find_map(|index| self.combine_source(at, index));
        }
    }

    fn combine_source(&mut self, at: usize, index: usize) -> Option<()> {
        let reader = &self.program[at];
        let shuffled = Span { first: reader.sources[index].reg().filter(|reg| reg.is_vector())?, count: 1 };
        let shuffle =
            self.producer(shuffled, at).filter(|&writer| self.program[writer].opcode == Opcode::v_mov_b32)?;
        let (control, origin) = (
            self.program[shuffle].control,
            Span { first: self.program[shuffle].sources[0].reg()?, count: 1 },
        );
        let fetches_inactive = whole_shuffle(control)?;

        let mut combined = if index == 0 { reader.clone() } else { commuted(reader)? };
        (combined.sources[0], combined.control) = (origin.first.into(), control);
        let has_its_lanes = self.kept(shuffle + 1..at).all(|between| {
            let (other, writes_exec) = (&self.program[between], self.effects[between].writes & EXEC != 0);
            let is_indexed = other.opcode == Opcode::v_movreld_b32;
            !is_indexed && (!writes_exec || fetches_inactive && narrows_exec(other))
        });
        let is_read_once = reader.reads(self.wave).filter(|read| read.overlaps(shuffled)).count() == 1;
        if !(has_its_lanes
            && is_read_once
            && self.is_intact(origin, shuffle + 1)
            && combined.check(self.wave).is_ok())
        {
            return None;
        }
        let is_last = self.is_intact(self.mask(Reg::EXEC), shuffle)
            && self
                .kept(shuffle + 1..at)
                .all(|at| !self.reads_vector(at, shuffled) && flow::target(&self.program[at]).is_none())
            && !self.is_vector_live_after(shuffled, at);
        ((is_last || origin != shuffled) && self.takes("dpp-combine")).then_some(())?;
        self.program[at] = combined;
        if is_last {
            self.remove(shuffle);
        }
        Some(())
    }

    /// Replaces the narrowing of exec to a comparison's mask by a `v_cmpx`. The save of exec takes the place of
    /// the comparison, so that what lies between still runs with the old exec.
    pub(super) fn compare_into_exec(&mut self, at: usize) -> Option<()> {
        use Opcode::*;
        let (narrowing, exec) = (&self.program[at], Operand::from(Reg::EXEC));
        let (mask, is_inverted, save) = match (narrowing.opcode, narrowing.dst?, &narrowing.sources[..]) {
            (s_and_saveexec_b32 | s_and_saveexec_b64, save, &[mask]) => (mask, false, Some(save)),
            (s_andn1_saveexec_b32 | s_andn1_saveexec_b64, save, &[mask]) => (mask, true, Some(save)),
            (s_and_b32 | s_and_b64, Reg::EXEC, &[a, b]) if a == exec || b == exec => {
                (if a == exec { b } else { a }, false, None)
            }
            (s_andn2_b32 | s_andn2_b64, Reg::EXEC, &[a, mask]) if a == exec => (mask, true, None),
            _ => return None,
        };
        let mask =
            self.mask(mask.reg().filter(|_| narrowing.dst_size(self.wave) == self.wave.mask_registers())?);
        let compare = self.producer(mask, at)?;
        let opcode = self.program[compare].opcode;
        let opcode = if is_inverted { opcode.inverted()? } else { opcode }.writing_exec()?;
        let direct = Instruction { opcode, dst: None, ..self.program[compare].clone() };

        let saved = save.map_or(0, |save| scalars(self.mask(save)));
        let is_in_the_way = |at: usize| {
            let (effects, instruction) = (self.effects[at], &self.program[at]);
            (effects.reads | effects.writes) & (saved | scalars(mask)) != 0
                || flow::target(instruction).is_some()
                || instruction.opcode == v_movreld_b32
        };
        let is_free = !self.is_live_after(SCC | scalars(mask) & !saved, at)
            && self.effects[compare].reads & saved == 0
            && self.has_its_inputs(compare)
            && !self.kept(compare + 1..at).any(is_in_the_way);
        (is_free && direct.check(self.wave).is_ok() && !self.may_permute_next(at) && self.takes("cmpx-exec"))
            .then_some(())?;
        self.replace(at, direct, compare);
        match save {
            Some(save) => {
                let opcode = if self.wave.mask_registers() == 2 { s_mov_b64 } else { s_mov_b32 };
                self.replace(compare, Instruction::new(opcode, Some(save), &[exec]), compare);
                self.keep_live(saved, compare + 1..at + 1);
                // The mask's old writer is gone, and what its registers now hold is not known.
                self.writers[mask.numbers()].fill(at + 1);
                self.note_writes(compare);
            }
            None => self.remove(compare),
        }
        Some(())
    }

    /// Whether the next vector instruction may be a `v_permlane`, which must not follow a `v_cmpx`.
    fn may_permute_next(&self, at: usize) -> bool {
        let (mut pending, mut steps) = (vec![at + 1], 0);
        while let Some(next) = pending.pop() {
            let Some(instruction) = self.program.get(next) else { continue };
            steps += 1;
            if steps > REACH
                || matches!(instruction.opcode, Opcode::v_permlane16_b32 | Opcode::v_permlanex16_b32)
            {
                return true;
            }
            // A move may yet be dropped.
            if !instruction.opcode.format().is_vector_alu() || instruction.opcode == Opcode::v_mov_b32 {
                pending.extend(
                    flow::target(instruction)
                        .into_iter()
                        .chain(flow::falls_through(instruction).then_some(next + 1)),
                );
            }
        }
        false
    }
}
