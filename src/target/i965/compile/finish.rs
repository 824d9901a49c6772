//! Puts physical registers into the code, and turns copies and spills into instructions.

use super::emit::{Emitter, Virtual};
use super::operand::periodic;
use crate::regalloc::{Action, Inst, Move, Tuple, sequence};
use crate::stats::Applied;
use crate::target::i965::isa::Type::{UD, UW, VF};
use crate::target::i965::isa::{
    Destination, Instruction, Message, Opcode, Options, Place, REGISTER_BYTES, Region, Send, Source, Swizzle,
};

/// Where spilled registers go.
#[derive(Clone, Copy, Default)]
pub struct SpillSpace {
    /// The register that has a copy of `g0`. Those after it take what is spilled.
    pub header: u16,
    /// The first register's worth of scratch memory that is free for spills.
    pub first: u32,
}

struct Finisher<'f> {
    emitter: &'f Emitter<'f>,
    places: &'f [u16],
    space: SpillSpace,
    applied: &'f mut Applied,
    program: Vec<Instruction>,
}

pub fn run(emitter: &Emitter, places: &[u16], space: SpillSpace, applied: &mut Applied) -> Vec<Instruction> {
    let mut finisher = Finisher { emitter, places, space, applied, program: Vec::new() };
    for inst in emitter.code.insts() {
        match inst.action {
            Action::Machine(ref own) => finisher.machine(own, inst),
            Action::Copy => finisher.copy(inst),
            Action::Declare => {}
            Action::Spill(slot) => finisher.spill(slot, inst.sources[0], false),
            Action::Reload(slot) => finisher.spill(slot, inst.results[0], true),
        }
    }
    finisher.program
}

impl Finisher<'_> {
    /// The first byte of a unit's register, and in vec4 code its channel there.
    fn locate(&self, unit: u16) -> (u16, u8) {
        match self.emitter.is_vec4() {
            true => (unit / 4 * REGISTER_BYTES, unit as u8 % 4),
            false => (unit * self.emitter.unit_bytes(), 0),
        }
    }

    fn first(&self, tuple: Tuple) -> u16 {
        self.places[tuple.first as usize]
    }

    fn machine(&mut self, own: &Virtual, inst: &Inst<Virtual>) {
        let (mut instruction, mut tuples) = (own.instruction, inst.sources.iter());
        let (start, shift) = inst.results.first().map_or((0, 0), |&result| self.locate(self.first(result)));
        if let Some(pool) = own.pool {
            return self.program.extend(self.emitter.pools.all[pool].moves(start, self.emitter.generation));
        } else if let Place::General(byte) = &mut instruction.dst.place {
            *byte += start;
            instruction.dst.mask <<= shift;
        }
        // The sources of a dot product do not follow the channels that it writes.
        let shift =
            if matches!(instruction.opcode, Opcode::Dp2 | Opcode::Dp3 | Opcode::Dp4) { 0 } else { shift };
        for source in &mut instruction.sources {
            match &mut source.place {
                Place::General(byte) => {
                    let (start, first) =
                        self.locate(self.first(*tuples.next().expect("a tuple for each register")));
                    *byte += start;
                    if source.region != Region::SCALAR && (first, shift) != (0, 0) {
                        source.swizzle =
                            periodic(4, |channel| first + source.swizzle.get(channel + 4 - shift));
                    }
                }
                Place::Immediate(bits) if source.ty == VF => *bits = bits.rotate_left(8 * u32::from(shift)),
                _ => {}
            }
        }
        if let Source { region: Region::GATHER, place: Place::General(start), .. } = instruction.sources[0] {
            let (width, addresses) = (instruction.width, Place::Address(0));
            let region = |wide: Region| if width == 1 { Region::SCALAR } else { wide };
            let terms =
                [Source::new(addresses, UW, region(Region::PACKED)), Source::immediate(UW, start.into())];
            self.program.push(
                Instruction::new(Opcode::Add, width, Destination::new(addresses, UW), &terms)
                    .with(Options::NO_MASK),
            );
            (instruction.sources[0].place, instruction.sources[0].region) =
                (Place::Indirect { word: 0, offset: 0 }, region(Region::GATHER));
        }
        self.program.push(instruction);
    }

    /// An instruction from one unit, or from two, to another.
    fn on_units(&self, opcode: Opcode, to: u16, from: &[u16]) -> Instruction {
        let source = |&unit: &u16| {
            let (byte, channel) = self.locate(unit);
            let swizzle = if self.emitter.is_vec4() { periodic(1, |_| channel) } else { Swizzle::XYZW };
            Source { swizzle, ..Source::new(Place::General(byte), UD, Region::PACKED) }
        };
        let ((byte, channel), sources) =
            (self.locate(to), from.iter().map(source).collect::<smallvec::SmallVec<[_; 2]>>());
        let mask = if self.emitter.is_vec4() { 1 << channel } else { 15 };
        let dst = Destination { mask, ..Destination::new(Place::General(byte), UD) };
        Instruction::new(opcode, self.emitter.width(), dst, &sources).with(self.emitter.lane_options())
    }

    fn copy(&mut self, inst: &Inst<Virtual>) {
        let units = |tuples: &[Tuple]| {
            tuples.iter().flat_map(|own| own.units()).map(|unit| self.places[unit]).collect::<Vec<_>>()
        };
        let mut pairs: Vec<(u16, u16)> = units(&inst.results).into_iter().zip(units(&inst.sources)).collect();
        self.applied
            .add("coalesce-into-producer", pairs.iter().filter(|(to, from)| to == from).count() as u32);
        if self.emitter.is_vec4() {
            return self.copy_channels(pairs);
        }
        pairs.sort_unstable();
        sequence(pairs).into_iter().for_each(|step| self.step(step));
    }

    fn step(&mut self, step: Move) {
        match step {
            Move::Copy { to, from } => self.program.push(self.on_units(Opcode::Mov, to, &[from])),
            Move::Swap(a, b) => {
                self.program.extend([a, b, a].map(|to| self.on_units(Opcode::Xor, to, &[a, b])))
            }
        }
    }

    /// One move serves all the channels that go from one register to another, once no other copy needs theirs.
    fn copy_channels(&mut self, mut pairs: Vec<(u16, u16)>) {
        let registers = |&(to, from): &(u16, u16)| (to / 4, from / 4);
        pairs.retain(|(to, from)| to != from);
        loop {
            let is_ready = |&key: &(u16, u16)| {
                let (own, others) = (
                    pairs.iter().filter(|own| registers(own) == key),
                    pairs.iter().filter(|own| registers(own) != key),
                );
                own.into_iter().all(|&(to, _)| others.clone().all(|&(_, from)| from != to))
            };
            let Some(key) = pairs.iter().map(registers).find(is_ready) else { break };
            let own: Vec<_> = pairs.extract_if(.., |own| registers(own) == key).collect();
            let mut instruction = self.on_units(Opcode::Mov, own[0].0, &[own[0].1]);
            instruction.dst.mask = own.iter().fold(0, |mask, (to, _)| mask | 1 << (to % 4));
            let source = |channel: u8| {
                own.iter().find(|pair| pair.0 as u8 % 4 == channel).unwrap_or(&own[0]).1 as u8 % 4
            };
            instruction.sources[0].swizzle = periodic(4, source);
            self.program.push(instruction);
        }
        sequence(pairs).into_iter().for_each(|step| self.step(step));
    }

    /// Each unit has whole registers of scratch memory to itself.
    fn spill(&mut self, slot: u32, tuple: Tuple, is_reload: bool) {
        let (emitter, SpillSpace { header, first }) = (self.emitter, self.space);
        let (registers, holder) = (emitter.registers_for(1), emitter.units(header + 1));
        for (slot, unit) in (slot..).zip(tuple.units().map(|unit| self.places[unit])) {
            let offset = (first + slot * u32::from(registers)) as u16;
            let (message, length, response) = match is_reload {
                true => (Message::ScratchRead { offset, registers }, 1, registers),
                false => (Message::ScratchWrite { offset, registers }, 1 + registers, 0),
            };
            let send = Send { message, surface: 0, header: true, length, response, end: false };
            let into = is_reload
                .then(|| self.locate(if emitter.is_vec4() { holder } else { unit }).0 / REGISTER_BYTES);
            if !is_reload {
                let mut whole = self.on_units(Opcode::Mov, holder, &[unit]);
                whole.dst.mask = 15;
                self.program.push(whole);
            }
            self.program
                .push(Instruction::send(emitter.width(), into, header, send).with(emitter.lane_options()));
            if is_reload && emitter.is_vec4() {
                self.program.push(self.on_units(Opcode::Mov, unit, &[holder]));
            }
        }
    }
}
