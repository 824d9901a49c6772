//! Puts physical registers into the code, and turns copies and spills into instructions.

use super::emit::{Target, Virtual, is_placeholder};
use super::transfers::scratch_transfer;
use crate::regalloc::{Action, Allocation, Bank, Code, Inst, Move, Tuple, sequence};
use crate::stats::Applied;
use crate::target::amd::abi::{Argument, Arguments, SCRATCH_HIGH_ADDEND, SCRATCH_REGISTERS, Stage};
use crate::target::amd::isa::Opcode::{self, *};
use crate::target::amd::isa::{Control, Format, Instruction, Memory, Modifiers, Operand, Reg, WaveSize};

/// The offset of a scratch instruction is below this.
pub const SCRATCH_REACH: u32 = 1 << 11;

/// Where spilled registers go.
pub struct SpillSpace {
    pub wave: WaveSize,
    /// The first of the vector registers whose lanes hold scalar ones.
    pub lanes: u16,
    /// The byte of scratch memory from which vector ones lie.
    pub scratch: u32,
    /// A scalar register that is kept free for offsets beyond [`SCRATCH_REACH`].
    pub spare: Reg,
}

struct Finisher<'f> {
    code: &'f Code<Virtual>,
    places: &'f [u16],
    space: &'f SpillSpace,
    applied: &'f mut Applied,
    program: Vec<Instruction>,
}

/// Points the wave's scratch address at its part of the memory.
pub fn scratch_prologue(stage: Stage, arguments: &Arguments) -> Vec<Instruction> {
    let ([low, high], offset) =
        ([0, 1].map(Reg::s), arguments.register(Argument::ScratchOffset).unwrap_or(Reg::NULL));
    let load = Instruction::new(s_load_dwordx2, Some(low), &[low.into(), Operand::Off]);
    let set = |at: usize, half: Reg| {
        Instruction::new(s_setreg_b32, None, &[half.into()]).with(Control::Immediate(SCRATCH_REGISTERS[at]))
    };
    let steps = [
        Instruction::new(s_add_u32, Some(low), &[low.into(), offset.into()]),
        Instruction::new(s_addc_u32, Some(high), &[high.into(), Operand::b32(SCRATCH_HIGH_ADDEND)]),
        set(0, low),
        set(1, high),
    ];
    (stage != Stage::Compute).then_some(load).into_iter().chain(steps).collect()
}

/// Appends the code to `program`.
pub fn run(
    program: Vec<Instruction>,
    code: &Code<Virtual>,
    labels: &[Target],
    allocation: &Allocation,
    space: &SpillSpace,
    applied: &mut Applied,
) -> Vec<Instruction> {
    let mut finisher = Finisher { code, places: &allocation.places, space, applied, program };
    let mut starts = Vec::with_capacity(code.blocks.len());
    for block in &code.blocks {
        starts.push(finisher.program.len() as u32);
        block.insts.iter().for_each(|inst| finisher.inst(inst));
    }
    for instruction in &mut finisher.program {
        if let Control::Target(label) = &mut instruction.control {
            *label = starts[labels[*label as usize].block.expect("every label is started") as usize];
        }
    }
    finisher.program
}

impl Finisher<'_> {
    fn reg(&self, tuple: Tuple) -> Reg {
        let place = self.places[tuple.first as usize];
        if self.code.register(tuple).bank == Bank::Vector { Reg::v(place) } else { Reg::s(place) }
    }

    fn push(&mut self, opcode: Opcode, dst: Option<Reg>, sources: &[Operand]) {
        self.program.push(Instruction::new(opcode, dst, sources));
    }

    fn inst(&mut self, inst: &Inst<Virtual>) {
        match inst.action {
            Action::Machine(ref own) => self.machine(own.instruction.clone(), inst),
            Action::Copy => self.copy(inst),
            Action::Declare => {}
            Action::Spill(slot) => self.spill(slot, inst.sources[0], false),
            Action::Reload(slot) => self.spill(slot, inst.results[0], true),
        }
    }

    fn machine(&mut self, mut instruction: Instruction, inst: &Inst<Virtual>) {
        let mut sources = inst.sources.iter().map(|&source| self.reg(source));
        for operand in instruction.sources.iter_mut().filter(|own| own.reg().is_some_and(is_placeholder)) {
            *operand = sources.next().expect("a source for each placeholder").into();
        }
        let mask = sources.next().filter(|&mask| mask != Reg::VCC);
        instruction.dst = inst.results.first().map(|&result| self.reg(result)).or(instruction.dst);
        if let (s_cbranch_vccz | s_cbranch_vccnz, Some(mask)) = (instruction.opcode, mask) {
            let test = if self.space.wave == WaveSize::Wave64 { s_cmp_lg_u64 } else { s_cmp_lg_u32 };
            self.push(test, None, &[mask.into(), Operand::ZERO]);
            instruction.opcode =
                if instruction.opcode == s_cbranch_vccz { s_cbranch_scc0 } else { s_cbranch_scc1 };
        }
        self.program.push(instruction);
    }

    fn copy(&mut self, inst: &Inst<Virtual>) {
        let mut pairs = Vec::new();
        for (&to, &from) in inst.results.iter().zip(&inst.sources) {
            pairs.extend((0..to.count.into()).map(|at| (self.reg(to).0 + at, self.reg(from).0 + at)));
        }
        self.applied
            .add("coalesce-into-producer", pairs.iter().filter(|(to, from)| to == from).count() as u32);
        for step in sequence(pairs) {
            match step {
                Move::Copy { to, from } => {
                    self.push(
                        if Reg(to).is_vector() { v_mov_b32 } else { s_mov_b32 },
                        Some(Reg(to)),
                        &[Reg(from).into()],
                    );
                }
                Move::Swap(a, b) if Reg(a).is_vector() => {
                    self.push(v_swap_b32, Some(Reg(a)), &[Reg(b).into()])
                }
                Move::Swap(a, b) => [a, b, a]
                    .into_iter()
                    .for_each(|to| self.push(s_xor_b32, Some(Reg(to)), &[Reg(a).into(), Reg(b).into()])),
            }
        }
    }

    fn spill(&mut self, slot: u32, tuple: Tuple, is_reload: bool) {
        let (first, lanes) = (self.reg(tuple), self.space.wave.lanes());
        if !first.is_vector() {
            for (slot, own) in (slot..).zip((0..tuple.count.into()).map(|at| first.plus(at))) {
                let (holder, lane) =
                    (Reg::v(self.space.lanes + (slot / lanes) as u16), Operand::b32(slot % lanes));
                let (opcode, to, from) =
                    if is_reload { (v_readlane_b32, own, holder) } else { (v_writelane_b32, holder, own) };
                self.push(opcode, Some(to), &[from.into(), lane]);
            }
            return;
        }
        let (offset, mut base) = (self.space.scratch + 4 * slot, Operand::Off);
        if offset >= SCRATCH_REACH {
            self.push(s_mov_b32, Some(self.space.spare), &[Operand::b32(offset - offset % SCRATCH_REACH)]);
            base = self.space.spare.into();
        }
        let sources = [Operand::Off, base, first.into()];
        let access = Instruction::new(
            scratch_transfer(is_reload, tuple.count),
            is_reload.then_some(first),
            &sources[..3 - usize::from(is_reload)],
        );
        self.program.push(
            access.with(Control::Memory(Memory {
                offset: (offset % SCRATCH_REACH) as i32,
                ..Memory::default()
            })),
        );
    }
}

/// Gives an instruction the form that takes fewest bytes.
pub fn shorten(instruction: &mut Instruction) {
    let is_plain = instruction.control == Control::None && instruction.modifiers == Modifiers::default();
    let is_literal = |source: Operand| matches!(source, Operand::Literal(_));
    match (instruction.opcode, &instruction.sources[..]) {
        _ if !is_plain => {}
        (s_mov_b32, &[Operand::Literal(bits)]) if i32::from(bits as i16) == bits as i32 => {
            *instruction =
                Instruction::new(s_movk_i32, instruction.dst, &[]).with(Control::Immediate(bits as u16));
        }
        (v_fma_f32, &[a, b, c]) => {
            let [a, b] = if b.is_vector() { [a, b] } else { [b, a] };
            let (opcode, sources): (_, &[Operand]) = match b.is_vector() {
                true if c.reg() == instruction.dst => (v_fmac_f32, &[a, b]),
                true if is_literal(c) => (v_fmaak_f32, &[a, b, c]),
                true if is_literal(a) && c.is_vector() => (v_fmamk_f32, &[b, a, c]),
                _ => return,
            };
            *instruction = Instruction::new(opcode, instruction.dst, sources);
        }
        (opcode, &[a, b])
            if matches!(opcode.format(), Format::Vop2 | Format::Vopc) && a.is_vector() && !b.is_vector() =>
        {
            if let Some(swapped) = opcode.swapped() {
                instruction.opcode = swapped;
                instruction.sources.swap(0, 1);
            }
        }
        _ => {}
    }
}
