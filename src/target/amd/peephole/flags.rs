//! Folds on SCC and VCC.

use super::flow::{self, SCC};
use super::{Pass, REACH};
use crate::target::amd::isa::{Format, Instruction, Kind, Opcode, Operand, Reg, Span, Traits};

const FLAG: Span = Span { first: Reg::SCC, count: 1 };
/// The outcomes under which `==` and `!=` hold.
const EQUAL: u8 = 2;
const UNEQUAL: u8 = 5;

/// Whether an instruction's result is not zero exactly if SCC was set.
fn copies_scc(instruction: &Instruction) -> bool {
    match (instruction.opcode, &instruction.sources[..]) {
        (Opcode::s_mov_b32, [source]) => *source == Reg::SCC.into(),
        (Opcode::s_cselect_b32 | Opcode::s_cselect_b64, [set, Operand::ZERO]) => {
            set.value(Kind::B32).is_some_and(|bits| bits != 0)
        }
        _ => false,
    }
}

impl Pass<'_> {
    /// The registers that a scalar comparison tests against zero, and whether it asks for equality.
    fn zero_test(&self, at: usize) -> Option<(Span, bool)> {
        let test = &self.program[at];
        let first = match (test.opcode.format(), &test.sources[..]) {
            (Format::Sopc, &[Operand::Reg(reg), Operand::ZERO] | &[Operand::ZERO, Operand::Reg(reg)]) => reg,
            (Format::Sopk, &[Operand::Reg(reg)]) if test.immediate() == 0 => reg,
            _ => return None,
        };
        let outcomes = test.opcode.comparison().filter(|outcomes| matches!(*outcomes, EQUAL | UNEQUAL))?;
        Some((Span { first, count: test.source_size(0, self.wave) }, outcomes == EQUAL))
    }

    /// Each reader of the SCC that `at` writes, changed to read its opposite. `None` if one cannot be.
    fn flipped_readers(&self, at: usize) -> Option<Vec<(usize, Instruction)>> {
        let mut readers = Vec::new();
        for next in at + 1..(at + REACH).min(self.program.len() + 1) {
            if self.live[next] & SCC == 0 {
                return Some(readers);
            }
            let instruction = self.program.get(next).filter(|_| !self.is_label[next])?;
            if flow::target(instruction).is_some_and(|target| self.live[target] & SCC != 0) {
                return None;
            }
            if self.effects[next].reads & SCC != 0 {
                let mut flipped = instruction.clone();
                match instruction.opcode {
                    _ if instruction.sources.contains(&Reg::SCC.into()) => return None,
                    Opcode::s_cselect_b32 | Opcode::s_cselect_b64 => flipped.sources.swap(0, 1),
                    Opcode::s_cbranch_scc0 | Opcode::s_cbranch_scc1 => {
                        flipped.opcode = instruction.opcode.inverted()?
                    }
                    _ => return None,
                }
                readers.push((next, flipped));
            }
            if self.effects[next].writes & SCC != 0 {
                return Some(readers);
            }
        }
        None
    }

    /// Drops a test against zero whose answer is in SCC already, or replaces it by what first gave the answer.
    pub(super) fn fold_zero_test(&mut self, at: usize) -> Option<()> {
        let (value, wants_zero) = self.zero_test(at)?;
        let producer = self.producer(value, at)?;
        let is_copy = copies_scc(&self.program[producer]);
        if !is_copy && !self.program[producer].opcode.has(Traits::SCC_IS_NONZERO) {
            return None;
        }
        let repeated = if self.is_intact(FLAG, producer + 1) {
            None
        } else {
            Some(self.repeatable(producer, is_copy, at)?)
        };
        let readers = if wants_zero { self.flipped_readers(at)? } else { Vec::new() };
        let id = match repeated {
            Some(_) => "scc-remat",
            None if wants_zero => "scc-invert-user",
            None => "scc-compare-elim",
        };
        self.takes(id).then_some(())?;
        readers.into_iter().for_each(|(reader, flipped)| self.program[reader] = flipped);
        match repeated {
            Some(origin) => self.replace(at, self.program[origin].clone(), origin),
            None => {
                self.remove(at);
                self.keep_live(SCC, producer + 1..at + 1);
            }
        }
        Some(())
    }

    /// The instruction that gave the SCC which `producer` stands for, if running it at `at` does no harm and may
    /// leave something dead.
    fn repeatable(&self, producer: usize, is_copy: bool, at: usize) -> Option<usize> {
        let earlier = (self.floor.max(producer.saturating_sub(REACH))..producer).rev();
        let origin = if is_copy {
            earlier.into_iter().find(|&before| self.effects[before].writes & SCC != 0)?
        } else {
            producer
        };
        let (instruction, results) = (&self.program[origin], self.effects[origin].writes & !SCC);
        let is_current =
            instruction.writes(self.wave).all(|span| span == FLAG || self.is_intact(span, origin + 1));
        let is_harmless = results & flow::EXEC == 0 && (is_current || !self.is_live_after(results, at));
        let written = self.effects[producer].writes;
        let is_needed =
            self.kept(producer + 1..at).any(|between| self.effects[between].reads & written & !SCC != 0);
        (is_harmless && !is_needed && self.has_its_inputs(origin)).then_some(origin)
    }

    /// Branches on the VCC of a vector comparison, which is 0 in inactive lanes already.
    pub(super) fn branch_on_vcc(&mut self, at: usize) -> Option<()> {
        let opcode = match self.program[at].opcode {
            Opcode::s_cbranch_scc0 => Opcode::s_cbranch_vccz,
            Opcode::s_cbranch_scc1 => Opcode::s_cbranch_vccnz,
            _ => return None,
        };
        let (masking, compare) = (self.writer(FLAG, at)?, self.producer(self.mask(Reg::VCC), at)?);
        let and = &self.program[masking];
        let is_masking = matches!(and.opcode, Opcode::s_and_b32 | Opcode::s_and_b64)
            && and.dst_size(self.wave) == self.wave.mask_registers()
            && [Reg::VCC, Reg::EXEC].iter().all(|&reg| and.sources.contains(&reg.into()));
        let is_fresh = compare < masking
            && self.program[compare].opcode.format() == Format::Vopc
            && self.is_intact(self.mask(Reg::EXEC), compare)
            && self.program[compare..at].iter().all(|between| flow::target(between).is_none());
        (is_masking && is_fresh && self.takes("branch-on-vcc")).then_some(())?;
        self.replace(at, Instruction { opcode, ..self.program[at].clone() }, compare);
        Some(())
    }
}
