//! Walks a function for many invocations at once.
//!
//! SPIR-V has no recursion, so every value and variable has a fixed place in one array of words. Places
//! are given out when first needed, so code that does not run costs nothing.

use super::arithmetic::{Arithmetic, Typed};
use super::launch::Batch;
use super::layout::Layout;
use super::memory::{Pointer, Resources};
use super::pure::Operands;
use super::{Error, Inputs, Result, Words};
use crate::deeper;
use crate::ir::concrete::Concrete;
use crate::ir::{
    Block, Branch, EntryPoint, ExitKind, FloatEnv, FuncId, Function, GlobalId, Kind, Loop, Module, Stmt,
    Type, Value, spv,
};
use cranelift_entity::SecondaryMap;
use hashbrown::HashSet;
use smallvec::SmallVec;
use std::ops::Range;

/// The most words of state for one batch: 2 GiB.
const MAX_STATE: usize = 1 << 28;
/// Moving this many words counts as one more step.
const WORDS_PER_STEP: usize = 32;

/// The invocations of a batch that are running some code, in order.
pub type Lanes = SmallVec<[usize; 8]>;

/// Where a value lies for each invocation.
#[derive(Clone, Copy)]
pub struct Register {
    pub ty: Type,
    pub words: usize,
    base: usize,
    /// Zero if all the invocations share it.
    stride: usize,
}

impl Register {
    pub fn range(self, lane: usize) -> Range<usize> {
        let start = self.base + lane * self.stride;
        start..start + self.words
    }
}

/// The state of a run.
pub struct Machine<'m> {
    pub module: &'m Module,
    pub inputs: &'m Inputs,
    pub layout: Layout<'m>,
    pub concrete: Concrete,
    pub resources: Resources<'m>,
    pub batch: Batch,
    pub words: Vec<u64>,
    /// The variables that start afresh in each batch, and their contents.
    pub variables: Vec<(GlobalId, Register)>,
    /// Whether the present instruction has been undefined for some invocation.
    pub undefined: bool,
    /// The instructions that have been, with [`Kind::Undef`] for an unreachable exit.
    pub undefined_in: HashSet<Kind>,
    pub steps: u64,
    pub operands: Operands,
    /// An empty list whose room is used again.
    spare: Vec<Register>,
    globals: SecondaryMap<GlobalId, Option<Register>>,
    registers: SecondaryMap<FuncId, SecondaryMap<Value, Option<Register>>>,
    running: SecondaryMap<FuncId, bool>,
}

/// One call of a function.
struct Frame<'m> {
    id: FuncId,
    function: &'m Function,
    result: Option<Register>,
    returned: Lanes,
}

/// The innermost loop, and the invocations that have finished its present trip.
#[derive(Default)]
struct Trip<'m> {
    params: &'m [Value],
    results: &'m [Value],
    continued: Lanes,
    broken: Lanes,
}

impl<'m> Machine<'m> {
    pub fn new(
        module: &'m Module,
        entry: &EntryPoint,
        inputs: &'m Inputs,
        layout: Layout<'m>,
        batch: Batch,
    ) -> Self {
        Self {
            module,
            inputs,
            layout,
            concrete: Concrete { env: FloatEnv::of(entry, &module.declarations), undefined: false },
            resources: Resources::new(inputs),
            batch,
            words: Vec::new(),
            variables: Vec::new(),
            undefined: false,
            undefined_in: HashSet::new(),
            steps: 0,
            operands: Operands::default(),
            spare: Vec::new(),
            globals: SecondaryMap::new(),
            registers: SecondaryMap::new(),
            running: SecondaryMap::new(),
        }
    }

    /// A place, full of zeros, for each invocation or for all to share.
    pub fn allocate(&mut self, ty: Type, shared: bool) -> Result<Register> {
        let (base, words) = (self.words.len(), self.layout.words(ty)?);
        self.reserve(if shared { words } else { words * self.batch.width })?;
        Ok(Register { ty, words, base, stride: if shared { 0 } else { words } })
    }

    /// Adds so many zeros to the state, and gives the place of the first.
    pub fn reserve(&mut self, words: usize) -> Result<usize> {
        let base = self.words.len();
        if words > MAX_STATE - base {
            return Err(Error::TooLarge("over 2 GiB of values and variables"));
        }
        self.words.resize(base + words, 0);
        Ok(base)
    }

    pub fn read(&self, register: Register, lane: usize) -> &[u64] {
        &self.words[register.range(lane)]
    }

    /// The first word of a value.
    pub fn scalar(&self, register: Register, lane: usize) -> u64 {
        self.read(register, lane).first().copied().unwrap_or(0)
    }

    /// A vector or scalar of integers as signed numbers, with zeros after it.
    pub fn integers(&self, register: Register, lane: usize) -> [i64; 4] {
        let (scalar, words) = (register.ty.shape().map(|shape| shape.scalar), self.read(register, lane));
        std::array::from_fn(|at| {
            scalar.zip(words.get(at)).map_or(0, |(scalar, &word)| scalar.to_signed(word))
        })
    }

    /// Sets a value, to as many of `words` as fit.
    pub fn write(&mut self, register: Register, lane: usize, words: &[u64]) {
        self.words[register.range(lane)].iter_mut().zip(words).for_each(|(word, &new)| *word = new);
    }

    /// Sets a value to what stands for an undefined one.
    pub fn clear(&mut self, register: Register, lane: usize) -> Result<()> {
        let place = &mut self.words[register.range(lane)];
        match self.inputs.undefined_as {
            None => place.fill(0),
            Some(number) => {
                let mut words = Words::new();
                self.layout.filled(register.ty, number, &mut words)?;
                place.copy_from_slice(&words);
            }
        }
        Ok(())
    }

    /// Sets the result of an operation, which has told `concrete` if it was undefined.
    pub fn finish(&mut self, result: Register, lane: usize, words: &[u64]) -> Result<()> {
        if std::mem::take(&mut self.concrete.undefined) {
            self.undefined = true;
            if self.inputs.undefined_as.is_some() {
                return self.clear(result, lane);
            }
        }
        self.write(result, lane, words);
        Ok(())
    }

    /// Computes one invocation's result from its operands alone.
    pub fn calculate(
        &mut self,
        result: Type,
        args: &[Register],
        lane: usize,
        work: impl FnOnce(&mut Arithmetic) -> Result<Words>,
    ) -> Result<Words> {
        let operands: SmallVec<[Typed; 4]> =
            args.iter().map(|arg| (arg.ty, &self.words[arg.range(lane)])).collect();
        work(&mut Arithmetic {
            layout: &self.layout,
            concrete: &mut self.concrete,
            result,
            operands: &operands,
        })
    }

    /// Counts steps for some invocations that each move so many words.
    pub fn charge(&mut self, lanes: usize, words: usize) -> Result<()> {
        self.steps += (lanes * (1 + words / WORDS_PER_STEP)) as u64;
        if self.steps > self.inputs.max_steps {
            Err(Error::OutOfSteps(self.inputs.max_steps))
        } else {
            Ok(())
        }
    }

    fn shared(&mut self, ty: Type, words: &[u64]) -> Result<Register> {
        let register = self.allocate(ty, true)?;
        self.write(register, 0, words);
        Ok(register)
    }

    /// A pointer of this type to each invocation's `contents`.
    pub fn pointer_to(&mut self, ty: Type, contents: Register) -> Result<Register> {
        let register = self.allocate(ty, false)?;
        for lane in 0..self.batch.width {
            self.write(register, lane, &Pointer::to_word(contents.range(lane).start).to_words());
        }
        Ok(register)
    }

    pub fn global(&mut self, id: GlobalId) -> Result<Register> {
        if let Some(register) = self.globals[id] {
            return Ok(register);
        }
        let global = &self.module.declarations.globals[id];
        let register = match global.storage() {
            None => self.shared(global.ty, &self.layout.specialised(id)?.clone())?,
            Some(_) => match self.bind(id)? {
                Some(pointer) => self.shared(global.ty, &pointer.to_words())?,
                None => self.add_variable(id)?,
            },
        };
        self.globals[id] = Some(register);
        Ok(register)
    }

    #[inline]
    fn register(&mut self, frame: &Frame, value: Value) -> Result<Register> {
        match self.registers[frame.id][value] {
            Some(register) => Ok(register),
            None => self.place(frame, value),
        }
    }

    fn place(&mut self, frame: &Frame, value: Value) -> Result<Register> {
        let inst = &frame.function[value];
        let register = match inst.kind {
            Kind::Const(id) => self.shared(inst.ty, &self.layout.constant(id)?)?,
            Kind::Global(id) => self.global(id)?,
            Kind::Undef => {
                let register = self.allocate(inst.ty, true)?;
                self.clear(register, 0)?;
                register
            }
            Kind::Variable => {
                let contents = self.allocate(self.pointee(inst.ty)?, false)?;
                self.pointer_to(inst.ty, contents)?
            }
            _ => self.allocate(inst.ty, false)?,
        };
        self.registers[frame.id][value] = Some(register);
        Ok(register)
    }

    /// Calls `work` with the registers of some values.
    fn with_registers<'v, T>(
        &mut self,
        frame: &Frame,
        values: impl IntoIterator<Item = &'v Value>,
        work: impl FnOnce(&mut Self, &[Register]) -> Result<T>,
    ) -> Result<T> {
        let mut registers = std::mem::take(&mut self.spare);
        for &value in values {
            registers.push(self.register(frame, value)?);
        }
        let outcome = work(self, &registers);
        registers.clear();
        self.spare = registers;
        outcome
    }

    /// Copies all of `sources` at once, since a target may be one of them.
    fn pass(&mut self, sources: &[Register], targets: &[Register], lanes: &[usize]) -> Result<()> {
        self.charge(lanes.len(), sources.iter().map(|source| source.words).sum())?;
        let mut held = SmallVec::<[u64; 32]>::new();
        for &lane in lanes {
            held.clear();
            sources.iter().for_each(|&source| held.extend_from_slice(self.read(source, lane)));
            let mut start = 0;
            for (source, &target) in sources.iter().zip(targets) {
                self.write(target, lane, &held[start..start + source.words]);
                start += source.words;
            }
        }
        Ok(())
    }

    fn feed(&mut self, frame: &Frame, args: &[Value], phis: &[Value], lanes: &[usize]) -> Result<()> {
        self.with_registers(frame, args.iter().chain(phis), |machine, registers| {
            let (sources, targets) = registers.split_at(args.len());
            machine.pass(sources, targets, lanes)
        })
    }

    /// Runs a function, and gives the invocations that return from it.
    pub fn call(
        &mut self,
        id: FuncId,
        args: &[Register],
        result: Option<Register>,
        lanes: Lanes,
    ) -> Result<Lanes> {
        if std::mem::replace(&mut self.running[id], true) {
            return Err(Error::Malformed("a function calls itself".to_owned()));
        }
        let function = &self.module.functions[id];
        let mut frame = Frame { id, function, result, returned: Lanes::new() };
        let params = function.params.iter().map(|&(param, _)| self.register(&frame, param));
        let params: Vec<_> = params.collect::<Result<_>>()?;
        self.pass(args, &params, &lanes)?;
        self.block(&mut frame, &mut Trip::default(), &function.body, &[], lanes)?;
        self.running[id] = false;
        frame.returned.sort_unstable();
        Ok(frame.returned)
    }

    /// Runs a block, and gives the invocations that yield to `results`.
    fn block(
        &mut self,
        frame: &mut Frame<'m>,
        trip: &mut Trip<'m>,
        block: &'m Block,
        results: &[Value],
        mut lanes: Lanes,
    ) -> Result<Lanes> {
        for stmt in &block.stmts {
            match stmt {
                Stmt::Inst(value) => self.instruction(frame, *value, &mut lanes)?,
                Stmt::Branch(branch) => lanes = deeper(|| self.branch(frame, trip, branch, &lanes))?,
                Stmt::Loop(repeat) => lanes = deeper(|| self.repeat(frame, repeat, lanes))?,
            }
            if lanes.is_empty() {
                return Ok(lanes);
            }
        }
        let args = &block.exit.args;
        match block.exit.kind {
            ExitKind::Yield => return self.feed(frame, args, results, &lanes).map(|()| lanes),
            ExitKind::Break => {
                self.feed(frame, args, trip.results, &lanes)?;
                trip.broken.extend(lanes);
            }
            ExitKind::Continue => {
                self.feed(frame, args, trip.params, &lanes)?;
                trip.continued.extend(lanes);
            }
            ExitKind::Return => {
                let result = frame.result.as_slice();
                self.with_registers(frame, args, |machine, sources| machine.pass(sources, result, &lanes))?;
                frame.returned.extend(lanes);
            }
            ExitKind::Unreachable => drop(self.undefined_in.insert(Kind::Undef)),
            ExitKind::Terminate(spv::Op::Kill | spv::Op::TerminateInvocation) => self.batch.demote(&lanes),
            ExitKind::Terminate(opcode) => return Err(Error::Unsupported(format!("Op{opcode:?}"))),
            ExitKind::Leave(_) => return Err(Error::Malformed("a jump out of a region".to_owned())),
        }
        Ok(Lanes::new())
    }

    fn branch(
        &mut self,
        frame: &mut Frame<'m>,
        trip: &mut Trip<'m>,
        branch: &'m Branch,
        lanes: &[usize],
    ) -> Result<Lanes> {
        let selector = self.register(frame, branch.selector)?;
        let mut choices: SmallVec<[(usize, usize); 8]> =
            lanes.iter().map(|&lane| (branch.arm_for(self.scalar(selector, lane)), lane)).collect();
        choices.sort_unstable();
        let mut merged = Lanes::new();
        for group in choices.chunk_by(|a, b| a.0 == b.0) {
            let (arm, lanes) = (&branch.arms[group[0].0], group.iter().map(|&(_, lane)| lane).collect());
            merged.extend(self.block(frame, trip, arm, &branch.results, lanes)?);
        }
        merged.sort_unstable();
        Ok(merged)
    }

    fn repeat(&mut self, frame: &mut Frame<'m>, repeat: &'m Loop, mut lanes: Lanes) -> Result<Lanes> {
        self.feed(frame, &repeat.inits, &repeat.params, &lanes)?;
        let mut trip = Trip { params: &repeat.params, results: &repeat.results, ..Trip::default() };
        while !lanes.is_empty() {
            self.block(frame, &mut trip, &repeat.body, &[], lanes)?;
            lanes = std::mem::take(&mut trip.continued);
            lanes.sort_unstable();
        }
        trip.broken.sort_unstable();
        Ok(trip.broken)
    }

    fn instruction(&mut self, frame: &Frame<'m>, value: Value, lanes: &mut Lanes) -> Result<()> {
        let inst = &frame.function[value];
        if matches!(inst.kind, Kind::Intrinsic(id) if self.is_annotation(id)) {
            return Ok(());
        }
        let result = self.register(frame, value)?;
        self.with_registers(frame, &inst.args, |machine, args| {
            machine.execute(inst.kind, result, args, lanes)
        })?;
        if std::mem::take(&mut self.undefined) {
            self.undefined_in.insert(inst.kind);
        }
        Ok(())
    }

    fn execute(&mut self, kind: Kind, result: Register, args: &[Register], lanes: &mut Lanes) -> Result<()> {
        self.charge(lanes.len(), args.iter().map(|arg| arg.words).fold(result.words, usize::max))?;
        match kind {
            Kind::Pure(op) if op.crosses_lanes() => self.lane_move(op, result, args, lanes),
            Kind::Pure(op) => self.pure(op, result, args, lanes),
            Kind::Access => self.access(result, args[0], &args[1..], lanes),
            Kind::Load => self.load_each(result, args[0], lanes),
            Kind::Store => self.store_each(args[0], args[1], lanes),
            Kind::Variable => {
                let ty = self.pointee(result.ty)?;
                let words = self.layout.words(ty)?;
                let contents = Register { ty, words, base: self.scalar(result, 0) as usize, stride: words };
                self.charge(lanes.len(), words)?;
                lanes.iter().try_for_each(|&lane| self.clear(contents, lane))
            }
            Kind::Call(callee) => {
                *lanes = deeper(|| self.call(callee, args, Some(result), std::mem::take(lanes)))?;
                Ok(())
            }
            Kind::Intrinsic(id) => self.intrinsic(id, result, args, lanes),
            Kind::Const(_) | Kind::Global(_) | Kind::Undef | Kind::Param | Kind::Phi => Ok(()),
        }
    }
}
