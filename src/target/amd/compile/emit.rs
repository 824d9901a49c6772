//! The state of instruction selection, and how it appends instructions and blocks.

use super::memory::PendingStores;
use super::scalars::ScalarCache;
use super::stage::Helpers;
use super::survey::Survey;
use crate::backend::Divergence;
use crate::backend::frames::Frames;
use crate::backend::schedule::{Behaviour, Scheduled};
use crate::ir::{Declarations, Function, LaneMask, Value};
use crate::regalloc::{Action, Bank, Block, Code, Inst, Tuple};
use crate::stats::Applied;
use crate::target::amd::abi::Argument;
use crate::target::amd::isa::{
    Control, Counter, Format, Instruction, Kind, Opcode, Operand, Reg, Traits, WaveSize,
};
use cranelift_entity::SecondaryMap;
use hashbrown::HashMap;
use smallvec::SmallVec;

/// A copy is made again, rather than kept, once it has gone unused for this many statements.
const COPY_LIFE: u32 = 160;

/// Where a value is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Place {
    #[default]
    Off,
    Virtual(Tuple),
    /// Exec, M0 or null.
    Special(Reg),
    /// As a lane mask, it is sign-extended.
    Constant(u32),
}

pub const EXEC: Place = Place::Special(Reg::EXEC);
pub const ZERO: Place = Place::Constant(0);
pub const ONES: Place = Place::Constant(u32::MAX);

impl From<Tuple> for Place {
    fn from(tuple: Tuple) -> Self {
        Self::Virtual(tuple)
    }
}

/// An instruction whose general registers are placeholders for its [`Inst`]'s results and sources, in order.
#[derive(Clone, Debug)]
pub struct Virtual {
    pub instruction: Instruction,
    /// It loads what nothing writes.
    pub is_read_only: bool,
}

pub fn is_placeholder(reg: Reg) -> bool {
    reg == Reg::s(0) || reg == Reg::v(0)
}

impl Scheduled for Virtual {
    fn behaviour(&self) -> Behaviour {
        let (instruction, opcode) = (&self.instruction, self.instruction.opcode);
        let (format, traits) = (opcode.format(), opcode.info().traits);
        let memory = match format {
            _ if self.is_read_only => 0,
            Format::Ds => 1,
            Format::Scratch => 2,
            Format::Mubuf | Format::Mimg | Format::Global => 4,
            _ => 0,
        };
        let writes_special = instruction.dst.is_some_and(|dst| dst == Reg::EXEC || dst == Reg::M0);
        let is_control = matches!(format, Format::Sopp | Format::Sopk | Format::Exp)
            || format == Format::Mubuf && instruction.sources.is_empty();
        let is_fence = writes_special || traits.contains(Traits::WRITES_EXEC) || is_control;
        let writes = traits.intersects(Traits::STORE | Traits::ATOMIC) || instruction.memory().dlc;
        let reads_exec =
            traits.contains(Traits::READS_EXEC) || instruction.sources.contains(&Reg::EXEC.into());
        Behaviour {
            queue: match instruction.counter().filter(|_| instruction.dst.is_some()) {
                Some(Counter::Vm) => 1,
                Some(_) => 2,
                None => 0,
            },
            reads: memory,
            writes: if writes { memory } else { 0 },
            is_fence,
            ignores_lanes: (format.is_scalar_alu() || format == Format::Smem) && !reads_exec,
            has_effect: is_fence || writes,
            reads_flag: traits.contains(Traits::READS_SCC),
            writes_flag: traits.contains(Traits::WRITES_SCC),
        }
    }
}

/// A block that may not have been started yet.
#[derive(Clone, Copy, PartialEq)]
pub struct Label(usize);

#[derive(Default)]
pub struct Target {
    pub block: Option<u32>,
    predecessors: [SmallVec<[u32; 2]>; 2],
}

/// Something that is worked out once and reused by the code that it dominates.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Derived {
    InVector(Place),
    InScalar(Place),
    Sum(Place, u32),
    /// So many vector registers that all hold this.
    Repeated(Place, usize),
    /// A descriptor at a varying index, by the pointer to it and a byte offset.
    Descriptor(Value, u32),
    /// The two words of a device address.
    Address(Value),
    PushConstants,
    ConstantData,
}

pub struct Emitter<'a> {
    pub function: &'a Function,
    pub declarations: &'a Declarations,
    pub spreads: &'a Divergence,
    pub live_lanes: &'a SecondaryMap<Value, LaneMask>,
    pub survey: &'a Survey<'a>,
    pub wave: WaveSize,
    pub applied: Applied,
    pub code: Code<Virtual>,
    pub labels: Vec<Target>,
    /// Whether the wave, and whether a lane, can run off the end of the last block.
    pub falls: [bool; 2],
    pub depth: u32,
    /// The number of the statement at hand, as [`Survey`] counts.
    pub now: u32,
    /// Changes with each block, and whenever exec does.
    pub epoch: u32,
    /// What is known to equal exec.
    pub exec: Option<Place>,
    /// The boolean that SCC holds, or holds the opposite of.
    pub scc: Option<(Value, bool)>,
    pub places: SecondaryMap<Value, Place>,
    /// The epoch of each value, and the index in its block of the instruction that computes it alone.
    pub origins: SecondaryMap<Value, (u32, Option<u32>)>,
    /// The lanes of the results of intrinsics that are vectors.
    pub vectors: HashMap<Value, [Place; 4]>,
    pub arguments: Vec<(Argument, Tuple)>,
    /// With the time of its last use.
    pub derived: HashMap<Derived, (Tuple, u32)>,
    /// The keys of `derived`, in the order in which they were added.
    pub derived_log: Vec<Derived>,
    pub scalars: ScalarCache,
    pub stores: PendingStores,
    /// For a phi that only feeds an outer one: that one's register, and the constant that it holds so far.
    pub presets: HashMap<Value, (Tuple, Place)>,
    /// For each varying offset that may be negative, the constants that have been added to it.
    pub anchors: HashMap<Value, Vec<u32>>,
    pub frames: Frames,
    pub helpers: Helpers,
    /// Registers for code that runs in every lane, whichever are active.
    pub whole_wave: Vec<Tuple>,
}

impl<'a> Emitter<'a> {
    /// An emitter at the start of the second block. The first is kept for receiving the arguments.
    pub fn new(
        survey: &'a Survey,
        spreads: &'a Divergence,
        live_lanes: &'a SecondaryMap<Value, LaneMask>,
        wave: WaveSize,
        constant_budget: u32,
    ) -> Self {
        let (mut code, values) = (Code::default(), survey.function.values.len());
        code.blocks.push(Block { insts: Vec::new(), predecessors: Default::default(), depth: 0 });
        let mut emitter = Self {
            function: survey.function,
            declarations: survey.declarations,
            spreads,
            live_lanes,
            survey,
            wave,
            applied: Applied::default(),
            code,
            labels: Vec::new(),
            falls: [true; 2],
            depth: 0,
            now: 0,
            epoch: 0,
            exec: None,
            scc: None,
            places: SecondaryMap::with_capacity(values),
            origins: SecondaryMap::with_capacity(values),
            vectors: HashMap::new(),
            arguments: Vec::new(),
            derived: HashMap::new(),
            derived_log: Vec::new(),
            scalars: ScalarCache::new(constant_budget),
            stores: PendingStores::default(),
            anchors: HashMap::new(),
            presets: HashMap::new(),
            frames: Frames::default(),
            helpers: Helpers::default(),
            whole_wave: Vec::new(),
        };
        let body = emitter.label();
        emitter.start(body);
        emitter
    }

    pub fn vector(&mut self, count: u8) -> Tuple {
        self.code.add_register(Bank::Vector, count, 1)
    }

    pub fn scalar(&mut self, count: u8) -> Tuple {
        self.code.add_register(Bank::Scalar, count, count.next_power_of_two().min(4))
    }

    pub fn mask(&mut self) -> Tuple {
        self.scalar(self.wave.mask_registers())
    }

    /// A lane mask that is written again and again.
    pub fn mask_variable(&mut self) -> Tuple {
        let mask = self.mask();
        self.code.register_mut(mask).is_variable = true;
        mask
    }

    pub fn is_vector(&self, source: Place) -> bool {
        matches!(source, Place::Virtual(tuple) if self.code.register(tuple).bank == Bank::Vector)
    }

    /// The twin of a 32-bit scalar opcode that works on a lane mask.
    pub fn on_masks(&self, opcode: Opcode) -> Opcode {
        use Opcode::*;
        match opcode {
            _ if self.wave == WaveSize::Wave32 => opcode,
            s_and_saveexec_b32 => s_and_saveexec_b64,
            s_andn1_saveexec_b32 => s_andn1_saveexec_b64,
            s_or_saveexec_b32 => s_or_saveexec_b64,
            s_cmp_lg_u32 => s_cmp_lg_u64,
            _ => Opcode::ALL[opcode as usize + 1],
        }
    }

    pub fn push(&mut self, inst: Inst<Virtual>) {
        if !matches!(&inst.action, Action::Copy if inst.results.is_empty()) {
            self.code.blocks.last_mut().expect("the entry block").insts.push(inst);
        }
    }

    /// Appends an instruction, and gives it back for its other fields to be set.
    pub fn emit(&mut self, opcode: Opcode, dst: impl Into<Place>, sources: &[Place]) -> &mut Virtual {
        let (dst, info) = (dst.into(), opcode.info());
        let mut tuples: [SmallVec<[Tuple; 4]>; 2] = Default::default();
        let mut operand = |source: Place, kind: Kind, is_result: bool| match source {
            Place::Off => Operand::Off,
            Place::Special(reg) => reg.into(),
            Place::Constant(bits) if kind.is_half() => {
                Operand::constant(bits.into(), kind).unwrap_or(Operand::Off)
            }
            Place::Constant(bits) => Operand::b32(bits),
            Place::Virtual(tuple) => {
                tuples[usize::from(is_result)].push(tuple);
                if self.is_vector(source) { Reg::v(0) } else { Reg::s(0) }.into()
            }
        };
        let kinds = info.sources().iter().copied().chain(std::iter::repeat(Kind::B32));
        let operands: SmallVec<[Operand; 4]> =
            sources.iter().zip(kinds).map(|(&source, kind)| operand(source, kind, false)).collect();
        let instruction = Instruction::new(opcode, operand(dst, info.dst, true).reg(), &operands);
        if let (true, Place::Virtual(tuple)) = (opcode.has(Traits::READS_DST), dst) {
            tuples[0].push(tuple);
        }
        self.scc = self.scc.filter(|_| !opcode.has(Traits::WRITES_SCC));
        if dst == EXEC || opcode.has(Traits::WRITES_EXEC) {
            (self.epoch, self.exec) = (self.epoch + 1, None);
        }
        self.push(Inst::new(
            Action::Machine(Virtual { instruction, is_read_only: false }),
            &tuples[1],
            &tuples[0],
        ));
        self.last_mut()
    }

    pub fn last_inst(&mut self) -> &mut Inst<Virtual> {
        self.code.blocks.last_mut().and_then(|block| block.insts.last_mut()).expect("an instruction")
    }

    pub fn last_mut(&mut self) -> &mut Virtual {
        let Action::Machine(own) = &mut self.last_inst().action else { unreachable!("it was just emitted") };
        own
    }

    /// A scalar instruction with a new result.
    pub fn salu(&mut self, opcode: Opcode, sources: &[Place]) -> Place {
        let mut sources = SmallVec::<[Place; 2]>::from_slice(sources);
        if let [first, second] = &mut sources[..]
            && first != second
            && [*first, *second].into_iter().all(is_literal)
        {
            *first = self.in_scalar(*first).into();
        }
        let count = opcode.info().dst.registers(self.wave);
        let dst = if count == 0 { Place::Off } else { self.scalar(count).into() };
        self.emit(opcode, dst, &sources);
        dst
    }

    /// The lane-mask twin of a scalar instruction, with a new result.
    pub fn mask_op(&mut self, opcode: Opcode, sources: &[Place]) -> Place {
        self.salu(self.on_masks(opcode), sources)
    }

    /// The same into a given mask.
    pub fn set_mask(&mut self, opcode: Opcode, dst: impl Into<Place>, sources: &[Place]) {
        self.emit(self.on_masks(opcode), dst, sources);
    }

    /// Gives each register its value, all at once.
    pub fn copy(&mut self, pairs: &[(Tuple, Place)]) {
        for bank in [Bank::Vector, Bank::Scalar] {
            let mut parallel = Inst::new(Action::Copy, &[], &[]);
            let mut others = SmallVec::<[(Tuple, Place); 4]>::new();
            for &(to, from) in pairs.iter().filter(|pair| self.code.register(pair.0).bank == bank) {
                match from {
                    Place::Virtual(from) if self.code.register(from).bank == bank => {
                        parallel.results.push(to);
                        parallel.sources.push(from);
                    }
                    _ => others.push((to, from)),
                }
            }
            self.scc = self.scc.filter(|_| bank == Bank::Vector || parallel.results.len() < 2);
            self.push(parallel);
            for (to, from) in others {
                let scalar = if to.count == 2 { Opcode::s_mov_b64 } else { Opcode::s_mov_b32 };
                self.emit(if bank == Bank::Vector { Opcode::v_mov_b32 } else { scalar }, to, &[from]);
            }
        }
    }

    /// Consecutive registers of a bank that hold these values.
    pub fn gather(&mut self, bank: Bank, parts: &[Place]) -> Tuple {
        let count = parts.len() as u8;
        let tuple = if bank == Bank::Vector { self.vector(count) } else { self.scalar(count) };
        let pairs: SmallVec<[_; 4]> =
            parts.iter().zip(0..).map(|(&part, at)| (tuple.part(at, 1), part)).collect();
        self.copy(&pairs);
        tuple
    }

    pub fn recall(&mut self, key: Derived) -> Option<Tuple> {
        let (tuple, last_use) = self.derived.get_mut(&key).filter(|known| known.1 + COPY_LIFE >= self.now)?;
        *last_use = self.now;
        Some(*tuple)
    }

    pub fn derive(&mut self, key: Derived, make: impl FnOnce(&mut Self) -> Tuple) -> Tuple {
        self.recall(key).unwrap_or_else(|| {
            let tuple = make(self);
            self.derived.insert(key, (tuple, self.now));
            self.derived_log.push(key);
            tuple
        })
    }

    pub fn in_vector(&mut self, source: Place) -> Tuple {
        match source {
            Place::Virtual(tuple) if self.is_vector(source) => tuple,
            _ => self.derive(Derived::InVector(source), |this| this.gather(Bank::Vector, &[source])),
        }
    }

    /// A scalar register with a value that is the same in every active lane.
    pub fn in_scalar(&mut self, source: Place) -> Tuple {
        let opcode = match source {
            _ if self.is_vector(source) => Opcode::v_readfirstlane_b32,
            Place::Virtual(tuple) => return tuple,
            _ => Opcode::s_mov_b32,
        };
        self.derive(Derived::InScalar(source), |this| {
            let tuple = this.scalar(1);
            this.emit(opcode, tuple, &[source]);
            tuple
        })
    }

    pub fn label(&mut self) -> Label {
        self.labels.push(Target::default());
        Label(self.labels.len() - 1)
    }

    /// Notes that the wave, or a lane, may go from the end of this block to a label.
    pub fn edge(&mut self, to: Label, bank: Bank) {
        let (from, target) = (self.code.blocks.len() as u32 - 1, &mut self.labels[to.0]);
        let known = target
            .block
            .map_or(&mut target.predecessors, |at| &mut self.code.blocks[at as usize].predecessors);
        known[bank as usize].extend(self.falls[bank as usize].then_some(from));
    }

    /// Starts the block of a label.
    pub fn start(&mut self, label: Label) {
        [Bank::Scalar, Bank::Vector].into_iter().for_each(|bank| self.edge(label, bank));
        let target = &mut self.labels[label.0];
        target.block = Some(self.code.blocks.len() as u32);
        let predecessors = std::mem::take(&mut target.predecessors);
        self.code.blocks.push(Block { insts: Vec::new(), predecessors, depth: self.depth });
        (self.falls, self.scc, self.epoch) = ([true; 2], None, self.epoch + 1);
    }

    /// Ends the block with a branch of the wave. A branch on VCC reads `mask`, wherever that comes to lie.
    pub fn branch(&mut self, opcode: Opcode, to: Label, mask: Option<Tuple>) {
        self.emit(opcode, Place::Off, &[]).instruction.control = Control::Target(to.0 as u32);
        self.last_inst().sources.extend(mask);
        self.edge(to, Bank::Scalar);
        if opcode == Opcode::s_branch {
            self.falls = [false; 2];
        } else {
            let next = self.label();
            self.start(next);
        }
    }
}

pub fn is_literal(source: Place) -> bool {
    matches!(source, Place::Constant(bits) if matches!(Operand::b32(bits), Operand::Literal(_)))
}
