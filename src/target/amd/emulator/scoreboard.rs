//! The instructions that a wave has issued and has not waited for. Their effects are applied at once.

use super::Trap;
use crate::target::amd::isa::{
    Control, Counter, ExportTarget, Format, Instruction, Opcode, Operand, Span, Traits, Wait,
};
use smallvec::SmallVec;

/// The count, in `s_waitcnt_depctr`, of memory instructions that have not read their sources.
const UNREAD_SOURCES: u16 = 0x1c;

/// What carries out an instruction. Each but `ScalarLoad` writes its registers in the order of issue.
#[derive(Clone, Copy, PartialEq)]
enum Unit {
    ScalarLoad,
    Lds,
    Load,
    Sample,
    /// One for each kind of target.
    Export(u8),
}

impl Unit {
    fn of(instruction: &Instruction) -> Option<Self> {
        Some(match (instruction.counter()?, instruction.opcode.format(), instruction.control) {
            (Counter::Vs, ..) => return None,
            (_, Format::Smem, _) => Self::ScalarLoad,
            (_, Format::Ds, _) => Self::Lds,
            (_, Format::Mimg, _) if instruction.sources[1] != Operand::Off => Self::Sample,
            (_, _, Control::Export(export)) => Self::Export(match export.target {
                ExportTarget::Position(_) => 0,
                ExportTarget::Parameter(_) => 1,
                _ => 2,
            }),
            _ => Self::Load,
        })
    }

    /// The queue within which it lowers its counter in order.
    fn queue(self) -> usize {
        match self {
            Self::ScalarLoad => 0,
            Self::Lds => 1,
            Self::Load | Self::Sample => 2,
            Self::Export(kind) => 3 + usize::from(kind),
        }
    }
}

struct Pending {
    unit: Unit,
    /// The result of a load, or the sources of an export.
    registers: SmallVec<[Span; 4]>,
    lanes: u64,
    writes_lds: bool,
}

#[derive(Default)]
pub struct Scoreboard {
    queues: [Vec<Pending>; 6],
    /// The last vector instruction was a `v_cmpx`.
    after_cmpx: bool,
    /// How many instructions of an `s_clause` are left, and the format of its first.
    clause: (u16, Option<Format>),
}

impl Scoreboard {
    /// Checks an instruction against those that are unfinished, and records it. It acts on the lanes of `exec`.
    pub fn issue(
        &mut self,
        instruction: &Instruction,
        reads: &[Span],
        writes: &[Span],
        exec: u64,
    ) -> Result<(), Trap> {
        let (opcode, unit) = (instruction.opcode, Unit::of(instruction));
        self.check_neighbours(instruction)?;
        let lanes =
            if opcode.format() == Format::Smem || crosses_lanes(instruction) { u64::MAX } else { exec };
        for pending in self.queues.iter().flatten() {
            let is_export = matches!(pending.unit, Unit::Export(_));
            let in_order = unit == Some(pending.unit) && pending.unit != Unit::ScalarLoad;
            let used = reads.iter().filter(|_| !is_export).chain(writes.iter().filter(|_| !in_order));
            for &span in used {
                let shares_lanes = !span.first.is_vector() || pending.lanes & lanes != 0;
                if shares_lanes && pending.registers.iter().any(|&held| held.overlaps(span)) {
                    return Err(Trap::MissingWait(span));
                }
            }
        }
        if opcode == Opcode::s_barrier && self.queues.iter().flatten().any(|pending| pending.writes_lds) {
            return Err(Trap::Illegal("a write to LDS needs an s_waitcnt before the barrier"));
        }
        if let Some(unit) = unit {
            let held = if matches!(unit, Unit::Export(_)) { reads } else { writes };
            let registers =
                held.iter().copied().filter(|span| span.first.is_vector() || unit == Unit::ScalarLoad);
            let writes_lds = unit == Unit::Lds && (opcode.has(Traits::STORE) || opcode.has(Traits::ATOMIC));
            self.queues[unit.queue()].push(Pending {
                unit,
                registers: registers.collect(),
                lanes: exec,
                writes_lds,
            });
            // A full counter holds back the next instruction.
            self.retire(Wait::NONE);
        } else if opcode == Opcode::s_waitcnt {
            self.retire(Wait::from_immediate(instruction.immediate()));
        } else if opcode == Opcode::s_waitcnt_depctr && instruction.immediate() & UNREAD_SOURCES == 0 {
            // A write that has read its sources is ahead of any later access by the same compute unit.
            self.queues.iter_mut().flatten().for_each(|pending| pending.writes_lds = false);
        }
        Ok(())
    }

    fn retire(&mut self, Wait { vm, exp, lgkm }: Wait) {
        let scalar_loads = if lgkm == 0 { 0 } else { usize::MAX };
        let left = [scalar_loads].into_iter().chain([lgkm, vm, exp, exp, exp].map(usize::from));
        for (queue, left) in self.queues.iter_mut().zip(left) {
            queue.drain(..queue.len().saturating_sub(left));
        }
    }

    fn check_neighbours(&mut self, instruction: &Instruction) -> Result<(), Trap> {
        let (opcode, format) = (instruction.opcode, instruction.opcode.format());
        if format.is_vector_alu() {
            if self.after_cmpx && matches!(opcode, Opcode::v_permlane16_b32 | Opcode::v_permlanex16_b32) {
                return Err(Trap::Illegal(
                    "another vector instruction must come between v_cmpx and v_permlane",
                ));
            }
            self.after_cmpx = opcode.has(Traits::WRITES_EXEC);
        }
        if let (left @ 1.., first) = &mut self.clause {
            *left -= 1;
            let first = *first.get_or_insert(format);
            if format.is_scalar_alu() && opcode != Opcode::s_nop
                || format.is_vector_memory() != first.is_vector_memory()
            {
                return Err(Trap::Illegal("an s_clause holds instructions of one kind"));
            }
        } else if opcode == Opcode::s_clause {
            self.clause = ((instruction.immediate() & 63) + 1, None);
        }
        Ok(())
    }
}

/// Whether it reads or writes lanes other than the active ones.
fn crosses_lanes(instruction: &Instruction) -> bool {
    use Opcode::{v_permlane16_b32, v_permlanex16_b32, v_readlane_b32, v_writelane_b32};
    matches!(instruction.control, Control::Dpp(_) | Control::Dpp8 { .. })
        || matches!(
            instruction.opcode,
            v_readlane_b32 | v_writelane_b32 | v_permlane16_b32 | v_permlanex16_b32
        )
}
