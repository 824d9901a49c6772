//! The state of instruction selection, and how it appends instructions and blocks.
//!
//! The allocator's unit is what one scalar takes: a register in SIMD8, two in SIMD16, and a channel in vec4 code.

use super::constants::Pools;
use super::flags::FlagState;
use super::memory::PendingStore;
use super::operand::{Operand, Target, periodic};
use super::survey::Survey;
use crate::backend::schedule::{Behaviour, Scheduled};
use crate::ir::{Declarations, Function, Value};
use crate::regalloc::{Action, Bank, Block, Code, Inst, Tuple, Wish};
use crate::target::i965::abi::{Bindings, Dispatch, Payload, Surface};
use crate::target::i965::isa::{
    Control, Generation, Instruction, Message, Opcode, Options, Place, REGISTER_BYTES, Region, Source, Type,
};
use cranelift_entity::SecondaryMap;
use hashbrown::HashMap;
use smallvec::SmallVec;

/// An instruction whose general registers count from its [`Inst`]'s result and sources, in order.
#[derive(Clone, Debug)]
pub struct Virtual {
    pub instruction: Instruction,
    /// It is a message that reads what some invocation may write.
    pub reads_memory: bool,
    /// It stands for the moves that fill this pool of constants.
    pub pool: Option<usize>,
}

impl Scheduled for Virtual {
    fn behaviour(&self) -> Behaviour {
        let own = &self.instruction;
        let writes = match own.control {
            Control::Send(send) => {
                send.response == 0
                    || matches!(send.message, Message::UntypedAtomic { .. } | Message::TypedAtomic { .. })
            }
            _ => own.opcode.is_send(),
        };
        let is_accumulator = |place: Place| matches!(place, Place::Accumulator(_));
        let is_special = |place: Place| {
            matches!(place, Place::Address(_) | Place::Flag(_) | Place::State(_) | Place::Control(_))
        };
        // Flags and addresses are not tracked, so whatever uses them keeps its place.
        let is_tied = own.writes_flag()
            || own.predicate.is_some()
            || is_special(own.dst.place)
            || own.sources.iter().any(|source| is_special(source.place) || source.region == Region::GATHER);
        let is_fence = own.opcode.is_branch()
            || own.opcode == Opcode::Wait
            || matches!(own.dst.place, Place::State(_) | Place::Control(_));
        Behaviour {
            queue: u8::from(own.opcode.is_send() && own.dst.place != Place::Null),
            reads: u8::from(self.reads_memory || writes),
            writes: u8::from(writes),
            is_fence,
            ignores_lanes: false,
            has_effect: is_fence || writes || is_tied,
            reads_flag: matches!(own.opcode, Opcode::Mac | Opcode::Mach)
                || is_accumulator(own.sources[0].place),
            writes_flag: is_accumulator(own.dst.place) || own.has(Options::ACCUMULATE),
        }
    }
}

/// Something that is worked out once and reused by the code that it dominates.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Derived {
    /// A value that is computed only when a reader needs it.
    Value(Value),
    /// So many lanes of an operand, in a register of their own.
    Copy(Operand, u8),
    Sum(Operand, u32),
    /// The part of a buffer from this byte on.
    Block(Surface, u32),
    /// An index that all invocations agree on.
    Index(Value),
    LaneNumber,
    /// The invocation's own part of scratch memory.
    Frame,
    /// An offset in it.
    InFrame(Operand),
    Pixel(u8),
    Barrier,
}

/// How freely registers are spent on what could be loaded or computed again.
#[derive(Clone, Copy)]
pub struct Budget {
    /// The registers of pushed constants.
    pub pushed: usize,
    /// Something derived is dropped once it has gone unused for this many statements.
    pub life: u32,
    /// Constants are loaded before the outermost branch or loop.
    pub hoists: bool,
}

/// The block and the index of an instruction.
pub type Site = (u32, u32);

pub struct Emitter<'a> {
    pub function: &'a Function,
    pub declarations: &'a Declarations,
    pub survey: &'a Survey<'a>,
    pub generation: Generation,
    pub dispatch: Dispatch,
    pub budget: Budget,
    pub payload: Payload,
    pub bindings: Bindings,
    pub code: Code<Virtual>,
    /// The registers that the thread starts with, each as far as a tuple can reach.
    given: Vec<Tuple>,
    pub depth: u32,
    /// Inside a branch or a loop: the block before the outermost one.
    pub outermost: Option<usize>,
    /// The number of the statement at hand.
    pub now: u32,
    pub places: SecondaryMap<Value, Option<Operand>>,
    /// The instruction that computes a value alone.
    pub producers: SecondaryMap<Value, Option<Site>>,
    /// With the time of its last use.
    pub derived: HashMap<Derived, (Operand, u32)>,
    /// The keys of `derived`, in the order in which they were added.
    pub derived_log: Vec<Derived>,
    /// What has been written regardless of the lanes that run, in order.
    pub unmasked: Vec<Tuple>,
    pub pools: Pools,
    pub flags: FlagState,
    pub stores: Vec<PendingStore>,
    pub has_halted: bool,
}

impl<'a> Emitter<'a> {
    pub fn new(survey: &'a Survey, payload: Payload, budget: Budget) -> Self {
        let values = survey.function.values.len();
        let mut emitter = Self {
            function: survey.function,
            declarations: survey.declarations,
            survey,
            generation: survey.generation,
            dispatch: survey.dispatch,
            budget,
            payload,
            bindings: Bindings::default(),
            code: Code::default(),
            given: Vec::new(),
            depth: 0,
            outermost: None,
            now: 0,
            places: SecondaryMap::with_capacity(values),
            producers: SecondaryMap::with_capacity(values),
            derived: HashMap::new(),
            derived_log: Vec::new(),
            unmasked: Vec::new(),
            pools: Pools::default(),
            flags: FlagState::default(),
            stores: Vec::new(),
            has_halted: false,
        };
        emitter.start_block(&[]);
        let end = emitter.units(emitter.payload.end);
        let size = if emitter.is_vec4() { 4 } else { end as u8 };
        for first in (0..end).step_by(size.into()) {
            let tuple = emitter.code.add_register(Bank::Vector, size, 1);
            let register = emitter.code.register_mut(tuple);
            (register.wish, register.is_broadcast) = (Wish::Fixed(first), true);
            emitter.given.push(tuple);
        }
        let units: Vec<_> =
            emitter.given.iter().flat_map(|own| (0..size.into()).map(|at| own.part(at, 1))).collect();
        emitter.push(Inst::new(Action::Declare, &units, &[]));
        emitter
    }

    pub fn is_vec4(&self) -> bool {
        self.dispatch == Dispatch::Vec4
    }

    pub fn width(&self) -> u8 {
        self.dispatch.channels() as u8
    }

    /// The bytes of the general registers that go to each unit.
    pub fn unit_bytes(&self) -> u16 {
        if self.is_vec4() { 8 } else { 4 * u16::from(self.width()) }
    }

    /// The units that so many general registers take.
    pub fn units(&self, registers: u16) -> u16 {
        (registers * REGISTER_BYTES).div_ceil(self.unit_bytes())
    }

    /// Room for so many scalars.
    pub fn register(&mut self, count: u8) -> Tuple {
        self.code.add_register(
            Bank::Vector,
            count,
            if self.is_vec4() { count.next_power_of_two().min(4) } else { 1 },
        )
    }

    /// General registers in which lanes have no parts of their own.
    pub fn raw(&mut self, registers: u16) -> Tuple {
        let tuple = self.register(self.units(registers) as u8);
        let register = self.code.register_mut(tuple);
        (register.is_broadcast, register.is_short) = (true, true);
        self.unmasked.push(tuple);
        tuple
    }

    /// The lanes of a tuple, as a source.
    pub fn read(&self, tuple: Tuple, ty: Type) -> Operand {
        match self.is_vec4() {
            true => Operand::at(tuple, 0, ty, Region::VEC4)
                .with_swizzle(periodic(tuple.count.min(4), |lane| lane)),
            false => Operand::at(tuple, 0, ty, Region::PACKED),
        }
    }

    /// The same as a destination.
    pub fn write(&self, tuple: Tuple, ty: Type) -> Target {
        let mut target = Target::at(tuple, 0, ty);
        target.dst.mask >>= if self.is_vec4() { 4 - tuple.count } else { 0 };
        target
    }

    /// The word at a byte of some raw registers, for every lane to read.
    pub fn shared(&self, tuple: Tuple, byte: u16, ty: Type) -> Operand {
        let step = self.unit_bytes().max(REGISTER_BYTES);
        let (tuple, byte) =
            (tuple.part(u32::from(self.units(byte / step * step / 32)), self.units(1) as u8), byte % step);
        match self.is_vec4() {
            true => Operand::at(tuple, byte & 16, ty, Region::UNIFORM_VEC4)
                .with_swizzle(periodic(1, |_| byte as u8 / 4 % 4)),
            false => Operand::at(tuple, byte, ty, Region::SCALAR),
        }
    }

    /// The units that hold some bytes that the thread starts with, and the first byte there.
    pub fn given(&self, byte: u16, length: u16) -> (Tuple, u16) {
        if self.is_vec4() {
            return (self.given[usize::from(byte / REGISTER_BYTES)], byte % REGISTER_BYTES);
        }
        let (first, within) = (byte / self.unit_bytes(), byte % self.unit_bytes());
        (self.given[0].part(first.into(), (within + length).div_ceil(self.unit_bytes()) as u8), within)
    }

    /// One word of them, for every lane to read.
    pub fn given_word(&self, byte: u16, ty: Type) -> Operand {
        let (tuple, within) = self.given(byte, 4);
        self.shared(tuple, within, ty)
    }

    /// Some of them, as an Align1 source.
    pub fn given_bytes(&self, byte: u16, length: u16, ty: Type, region: Region) -> Operand {
        let (tuple, within) = self.given(byte, length);
        Operand::at(tuple, within, ty, region)
    }

    pub fn current(&mut self) -> &mut Vec<Inst<Virtual>> {
        &mut self.code.blocks.last_mut().expect("the entry block").insts
    }

    /// Where the next instruction will stand.
    pub fn site(&self) -> Site {
        let block = self.code.blocks.len() - 1;
        (block as u32, self.code.blocks[block].insts.len() as u32)
    }

    pub fn push(&mut self, inst: Inst<Virtual>) {
        if !inst.results.is_empty() || matches!(inst.action, Action::Machine(_)) {
            self.current().push(inst);
        }
    }

    pub fn machine_at(&mut self, (block, index): Site) -> &mut Virtual {
        let Action::Machine(own) = &mut self.code.blocks[block as usize].insts[index as usize].action else {
            unreachable!("sites are those of machine instructions")
        };
        own
    }

    pub fn last_site(&self) -> Site {
        let (block, next) = self.site();
        (block, next - 1)
    }

    /// Appends an instruction, and gives it back for its other fields to be set.
    pub fn append(
        &mut self,
        opcode: Opcode,
        width: u8,
        options: Options,
        to: Target,
        operands: &[Operand],
    ) -> &mut Instruction {
        let (mut sources, mut tuples) = (SmallVec::<[Source; 3]>::new(), SmallVec::<[Tuple; 4]>::new());
        for &(mut operand) in operands {
            if let (true, Region::VEC4, Some(tuple)) =
                (self.is_vec4() && !opcode.is_send(), operand.source.region, operand.tuple)
            {
                // Channels that it does not read need not be kept for it.
                let lanes = [0, 1, 2, 3].map(|channel| operand.source.swizzle.get(channel));
                let (first, last) = (lanes.into_iter().fold(3, u8::min), lanes.into_iter().fold(0, u8::max));
                operand.tuple = Some(tuple.part(first.into(), last + 1 - first));
                operand.source.swizzle = periodic(4, |channel| lanes[usize::from(channel)] - first);
            }
            sources.push(operand.source);
            tuples.extend(operand.tuple);
        }
        let instruction = Instruction::new(opcode, width, to.dst, &sources).with(options);
        let action = Action::Machine(Virtual { instruction, reads_memory: false, pool: None });
        self.push(Inst::new(action, to.tuple.as_slice(), &tuples));
        &mut self.machine_at(self.last_site()).instruction
    }

    /// Appends an instruction that works on each active lane.
    pub fn emit(&mut self, opcode: Opcode, to: Target, operands: &[Operand]) -> &mut Instruction {
        self.append(opcode, self.width(), self.lane_options(), to, operands)
    }

    /// Appends an Align1 instruction that ignores which lanes are active.
    pub fn emit_unmasked(
        &mut self,
        opcode: Opcode,
        width: u8,
        to: Target,
        operands: &[Operand],
    ) -> &mut Instruction {
        self.append(opcode, width, Options::NO_MASK, to, operands)
    }

    /// The halves of eight channels that the thread has.
    pub fn halves(&self) -> std::ops::Range<u8> {
        0..self.width() / 8
    }

    /// Appends an instruction for eight of the channels.
    pub fn emit_half(
        &mut self,
        half: u8,
        opcode: Opcode,
        to: Target,
        operands: &[Operand],
    ) -> &mut Instruction {
        let operands: SmallVec<[Operand; 3]> = operands.iter().map(|operand| operand.half(half)).collect();
        let instruction = self.emit(opcode, to.half(half), &operands);
        (instruction.width, instruction.first_channel) = (8, 8 * half);
        if half > 0 {
            self.keeps_rest();
        }
        &mut self.machine_at(self.last_site()).instruction
    }

    /// Notes that the last instruction writes only a part of its result.
    pub fn keeps_rest(&mut self) {
        let inst = self.current().last_mut().expect("an instruction");
        inst.sources.extend_from_slice(&inst.results);
    }

    pub fn derive(&mut self, key: Derived, make: impl FnOnce(&mut Self) -> Operand) -> Operand {
        if let Some((known, last_use)) =
            self.derived.get_mut(&key).filter(|own| own.1 + self.budget.life >= self.now)
        {
            *last_use = self.now;
            return *known;
        }
        let operand = make(self);
        self.derived.insert(key, (operand, self.now));
        self.derived_log.push(key);
        operand
    }

    /// Starts a block, which a lane reaches from these, and gives its number. The thread runs through them all.
    pub fn start_block(&mut self, lanes_from: &[u32]) -> u32 {
        let number = self.code.blocks.len() as u32;
        let predecessors = [number.checked_sub(1).into_iter().collect(), lanes_from.into()];
        self.code.blocks.push(Block { insts: Vec::new(), predecessors, depth: self.depth });
        number
    }
}
