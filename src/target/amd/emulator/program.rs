//! Loads a program, and steps the waves of a workgroup through it.

use super::wave::State;
use super::{Error, Memory, Schedule, Trap, Wave};
use crate::target::amd::abi::{CODE_PADDING, Description};
use crate::target::amd::isa::{self, Control, Format, Instruction, Opcode, Reg, Span, Traits};
use smallvec::SmallVec;

/// The most scratch memory in a lane, and the most LDS in a workgroup.
const MAX_SCRATCH: u32 = 1 << 20;
const MAX_LDS: u32 = 64 << 10;

/// An instruction, with the registers that it reads and writes.
struct Entry {
    instruction: Instruction,
    reads: SmallVec<[Span; 6]>,
    writes: SmallVec<[Span; 2]>,
}

/// A decoded program whose code and constant data are in memory.
pub struct Program<'d> {
    pub(super) description: &'d Description,
    entries: Vec<Entry>,
    starts: Vec<u32>,
    address: u64,
    /// The order of the waves.
    pub schedule: Schedule,
    /// How many more instructions its waves may run.
    pub steps_left: u64,
}

/// One instruction being run by one wave.
pub(super) struct Step<'s> {
    pub instruction: &'s Instruction,
    pub description: &'s Description,
    pub wave: &'s mut Wave,
    pub memory: &'s mut Memory,
    pub lds: &'s mut [u8],
    /// The address of the next instruction.
    pub next_address: u64,
}

impl<'d> Program<'d> {
    /// Decodes `code`, and maps it and the constant data.
    pub fn load(code: &[u32], description: &'d Description, memory: &mut Memory) -> Result<Self, Error> {
        let (isa::Decoded { instructions, starts }, wave) = (isa::decode(code)?, description.wave);
        let padding = [0; CODE_PADDING as usize / 4];
        let image = code.iter().chain(&padding).chain(&description.constant_data);
        let address = memory.map(image.flat_map(|word| word.to_le_bytes()).collect());
        let entry = |instruction: Instruction| Entry {
            reads: instruction.reads(wave).collect(),
            writes: instruction.writes(wave).collect(),
            instruction,
        };
        let entries = instructions.into_iter().map(entry).collect();
        let program =
            Self { description, entries, starts, address, schedule: Schedule::InTurn, steps_left: 1 << 24 };
        let is_allocated = |span: &&Span| match span.first.0 {
            256.. => span.numbers().end <= 256 + usize::from(description.vgprs),
            Reg::SGPRS.. => true,
            _ => span.numbers().end.min(Reg::SGPRS.into()) <= description.sgprs.into(),
        };
        for (index, Entry { instruction, reads, writes }) in program.entries.iter().enumerate() {
            instruction.check_operands(wave).map_err(|rule| program.error(index, Trap::Illegal(rule)))?;
            if let Some(&span) = reads.iter().chain(writes).find(|span| !is_allocated(span)) {
                return Err(program.error(index, Trap::Unallocated(span)));
            }
        }
        if description.scratch_bytes > MAX_SCRATCH
            || description.lds_bytes > MAX_LDS
            || description.vgprs > 256
        {
            return Err(program.error(0, Trap::Illegal("the description asks for more than the chip has")));
        }
        Ok(program)
    }

    /// A wave at the start of the program, in which the lanes of `exec` are active.
    pub fn wave(&self, exec: u64) -> Wave {
        let Description { wave, vgprs, scratch_bytes, .. } = *self.description;
        Wave::new(wave, vgprs, scratch_bytes, exec & super::ones(wave.lanes()))
    }

    /// Runs the waves of one workgroup to their ends.
    pub fn run(&mut self, waves: &mut [Wave], memory: &mut Memory) -> Result<(), Error> {
        let mut lds = vec![0; self.description.lds_bytes as usize];
        let in_step = self.schedule == Schedule::LockStep;
        while waves.iter().any(|wave| wave.state != State::Ended) {
            let running = waves.iter_mut().filter(|wave| wave.state == State::Running);
            let Some(wave) = running.min_by_key(|wave| if in_step { wave.next } else { 0 }) else {
                let waiting = waves.iter_mut().filter(|wave| wave.state == State::AtBarrier);
                waiting.for_each(|wave| wave.state = State::Running);
                continue;
            };
            loop {
                let index = wave.next;
                self.step(wave, memory, &mut lds).map_err(|trap| self.error(index, trap))?;
                let accesses =
                    self.entries.get(wave.next).is_some_and(|next| next.instruction.counter().is_some());
                if wave.state != State::Running || in_step && accesses {
                    break;
                }
            }
        }
        Ok(())
    }

    fn error(&self, index: usize, trap: Trap) -> Error {
        let text =
            self.entries.get(index).map(|entry| entry.instruction.display(self.description.wave).to_string());
        Error::Trap { byte: 4 * self.starts[index], text: text.unwrap_or_default(), trap }
    }

    fn step(&mut self, wave: &mut Wave, memory: &mut Memory, lds: &mut [u8]) -> Result<(), Trap> {
        self.steps_left = self.steps_left.checked_sub(1).ok_or(Trap::OutOfSteps)?;
        let entry = self.entries.get(wave.next).ok_or(Trap::Illegal("the code ends without s_endpgm"))?;
        let instruction = &entry.instruction;
        wave.scoreboard.issue(instruction, &entry.reads, &entry.writes, wave.exec())?;
        track_writes(entry, wave)?;
        wave.next += 1;
        let next_address = self.address + 4 * u64::from(self.starts[wave.next]);
        let mut step = Step { instruction, description: self.description, wave, memory, lds, next_address };
        match instruction.opcode.format() {
            Format::Sopp => step.program_control(),
            Format::Sop1 | Format::Sop2 | Format::Sopc | Format::Sopk => step.scalar(),
            Format::Vop1 | Format::Vop2 | Format::Vopc | Format::Vop3 | Format::Vop3p => step.vector(),
            Format::Vintrp => step.interpolate(),
            Format::Smem => step.scalar_load(),
            Format::Ds => step.data_share(),
            Format::Mubuf | Format::Mtbuf | Format::Global | Format::Scratch => step.vector_memory(),
            Format::Mimg => step.image(),
            Format::Exp => step.export(),
        }
    }
}

/// Traps on a read of a register that nothing has written. A copy passes that state on instead.
fn track_writes(Entry { instruction, reads, writes }: &Entry, wave: &mut Wave) -> Result<(), Trap> {
    use Opcode::*;
    let opcode = instruction.opcode;
    if let (v_mov_b32 | s_mov_b32 | s_mov_b64 | v_swap_b32, [source, ..], [dst, ..]) =
        (opcode, &reads[..], &writes[..])
        && instruction.sources[0] == source.first.into()
    {
        for (from, to) in source.numbers().zip(dst.numbers()) {
            // Inactive lanes keep what they had.
            wave.written[to] = wave.written[from] || dst.first.is_vector() && wave.written[to];
            wave.written[from] |= opcode == v_swap_b32 && wave.written[to];
        }
        return Ok(());
    }
    let is_uniform = opcode.format().is_scalar_alu() || opcode.format() == Format::Smem;
    let merges = matches!(
        opcode,
        v_writelane_b32 | v_permlane16_b32 | v_permlanex16_b32 | v_movreld_b32 | v_movrels_b32
    );
    // A select, a spill or a merge of lane masks may carry a value that the source leaves undefined on this path.
    let carries = matches!(opcode, v_cndmask_b32 | s_cselect_b32 | s_cselect_b64 | v_writelane_b32)
        || matches!(opcode, s_and_b32 | s_and_b64 | s_andn2_b32 | s_andn2_b64 | s_or_b32 | s_or_b64)
            && instruction.sources.contains(&Reg::EXEC.into())
        || opcode.format() == Format::Scratch && opcode.has(Traits::STORE);
    let is_carried = |span: &Span| {
        let data = if opcode.has(Traits::STORE) { 2..3 } else { 0..2 };
        carries && instruction.sources[data].contains(&span.first.into())
    };
    if is_uniform || wave.exec() != 0 {
        let needed = reads.iter().filter(|span| !(merges && span.first.is_vector() || is_carried(span)));
        if let Some(number) = needed.flat_map(|span| span.numbers()).find(|&number| !wave.written[number]) {
            return Err(Trap::Unwritten(Span { first: Reg(number as u16), count: 1 }));
        }
    }
    writes.iter().for_each(|span| wave.written[span.numbers()].fill(true));
    Ok(())
}

impl Step<'_> {
    fn program_control(&mut self) -> Result<(), Trap> {
        use Opcode::*;
        let (wave, opcode) = (&mut *self.wave, self.instruction.opcode);
        let is_set = match opcode {
            _ if opcode.has(Traits::READS_SCC) => wave.scc,
            _ if opcode.has(Traits::READS_VCC) => wave.read(Reg::VCC.into(), isa::Kind::Mask, 0) != 0,
            _ => wave.exec() != 0,
        };
        match (opcode, self.instruction.control) {
            (s_cbranch_scc0 | s_cbranch_vccz | s_cbranch_execz, _) if is_set => {}
            (s_cbranch_scc1 | s_cbranch_vccnz | s_cbranch_execnz, _) if !is_set => {}
            (_, Control::Target(target)) => wave.next = target as usize,
            (s_barrier, _) => wave.state = State::AtBarrier,
            (s_endpgm, _) => return self.end(),
            (s_code_end, _) => return Err(Trap::Illegal("it is past the end of the code")),
            _ => {}
        }
        Ok(())
    }
}
