//! Compiles an entry point for Haswell or Broadwell.
//!
//! The shared passes lower it to scalars and select its operations. For vec4 code, [`pack`] makes vectors of those
//! again, and the rules run once more. [`emit::Emitter`] then walks the tree and writes code on virtual registers,
//! which is scheduled and allocated.

mod alu;
mod constants;
mod control;
mod emit;
mod errata;
mod finish;
mod flags;
mod halves;
mod images;
mod memory;
mod messages;
mod operand;
mod pack;
mod peephole;
mod pushed;
mod stage;
mod subgroups;
mod survey;
mod values;

use super::Program;
use super::abi::{Description, Dispatch, MAX_THREADS, Payload};
use super::isa::{self, Generation, REGISTER_BYTES, REGISTERS};
use crate::backend::lower::{self, Hardware};
use crate::backend::shader::has_mode;
use crate::backend::{Divergence, Result, Spread, pressure, schedule, select};
use crate::cfg::dead_code::{self, LiveLanes};
use crate::context::Context;
use crate::egraph::Engine;
use crate::interp::layout::Layout;
use crate::ir::spv::{self, ExecutionMode, ExecutionModel};
use crate::ir::{self, Declarations, FloatEnv, Function, Kind, Module, Op, Operand, Raw, Stmt};
use crate::regalloc::{self, Action, Allocation, Bank, File, Inst, Wish};
use crate::stats::Applied;
use crate::target::CostModel;
use crate::{CompileOptions, Error, FloatPolicy, Optimizer, Target};
use emit::{Budget, Emitter};
use finish::SpillSpace;
use std::collections::{BTreeMap, BTreeSet};
use survey::Survey;

const SHARED_BYTES: u32 = 1 << 16;
/// The registers' worth of scratch memory that a spill can reach.
const SCRATCH_REACH: u32 = 1 << 12;
/// A local array of up to so many scalars stays in registers.
const REGISTER_ARRAY_LIMIT: usize = 48;
/// Each is tried in turn before anything is spilled.
const BUDGETS: [Budget; 3] = [
    Budget { pushed: 64, life: 256, hoists: true },
    Budget { pushed: 4, life: 100, hoists: true },
    Budget { pushed: 2, life: 40, hoists: false },
];

/// What compiling gives.
pub struct Compiled {
    pub program: Program,
    /// The module whose results it gives to the bit.
    pub lowered: Module,
    /// How many general registers it uses, and how many scalars it spills.
    pub registers: u16,
    pub spilled: u32,
}

/// The narrowest width that the stage and its workgroup allow, unless another is asked for.
fn dispatch(module: &Module, generation: Generation, asked: Option<u8>) -> Result<Dispatch> {
    let (entry, defaults) = (&module.entry_points[0], BTreeMap::new());
    let invocations: u32 = match (entry.stage, generation) {
        (ExecutionModel::Vertex, Generation::Haswell) => return Ok(Dispatch::Vec4),
        (ExecutionModel::Vertex, _) => return Ok(Dispatch::Simd8),
        (ExecutionModel::Fragment, _) => 1,
        (ExecutionModel::GLCompute, _) => {
            Layout::new(&module.declarations, &defaults).workgroup_size(entry)?.iter().product()
        }
        (stage, _) => return Err(Error::Unsupported(format!("the {stage:?} stage"))),
    };
    let fits = |own: &Dispatch| {
        asked.is_none_or(|width| own.channels() == u32::from(width))
            && invocations <= MAX_THREADS * own.channels()
    };
    let found = [Dispatch::Simd8, Dispatch::Simd16].into_iter().find(fits);
    found.ok_or_else(|| {
        Error::Unsupported(format!("a workgroup of {invocations} invocations in SIMD{}", asked.unwrap_or(16)))
    })
}

/// The bits of the control register that give the shader's float modes.
fn float_mode(module: &Module, generation: Generation) -> Result<u32> {
    let modes = [(ExecutionMode::DenormPreserve, 32, 1 << 7), (ExecutionMode::RoundingModeRTZ, 32, 3 << 4)];
    let refused = [(ExecutionMode::RoundingModeRTZ, 16), (ExecutionMode::DenormFlushToZero, 16)];
    let has_halves = module.capabilities.contains(&spv::Capability::Float16);
    let mut asked = modes.into_iter().filter(|&(mode, bits, _)| has_mode(module, mode, bits));
    let lacking = asked.clone().map(|own| (own.0, own.1)).find(|own| {
        generation == Generation::Haswell || has_halves && own.0 == ExecutionMode::RoundingModeRTZ
    });
    match lacking.or(refused.into_iter().find(|&(mode, bits)| has_mode(module, mode, bits))) {
        Some((mode, bits)) => Err(Error::Unsupported(format!("the {mode:?} mode on {bits}-bit floats"))),
        None => Ok(asked.by_ref().map(|own| own.2).sum()),
    }
}

/// An output is no instruction that a modifier could go on, so it takes a move unless a rule does away with that.
fn mark_moves(function: &mut Function, _: &mut Declarations, _: &Divergence, lanes: &mut LiveLanes) {
    let mut stmts = Vec::with_capacity(function.body.stmts.len());
    for stmt in std::mem::take(&mut function.body.stmts) {
        if let Stmt::Inst(store) = stmt
            && let (Kind::Store, &[_, stored]) = (function[store].kind, &function[store].args[..])
            && matches!(function[stored].kind, Kind::Pure(Op::FNeg | Op::FAbs))
        {
            let moved = function.add(ir::Inst::new(Kind::Pure(Op::Moved), function[stored].ty, &[stored]));
            (function[store].args[1], lanes[moved]) = (moved, 1);
            stmts.push(Stmt::Inst(moved));
        }
        stmts.push(stmt);
    }
    function.body.stmts = stmts;
}

/// Lowers the entry point and applies the selection rules.
fn select(
    module: &Module,
    optimizer: &Optimizer,
    generation: Generation,
    dispatch: Dispatch,
    applied: &mut Applied,
) -> Result<Module> {
    let is_vec4 = dispatch == Dispatch::Vec4;
    let hardware = Hardware {
        subgroup_size: dispatch.channels(),
        register_array_limit: REGISTER_ARRAY_LIMIT,
        has: if is_vec4 { alu::is_selectable } else { |op| op != Op::Dot && alu::is_selectable(op) },
        has_on_halves: if generation == Generation::Haswell { |_| false } else { halves::is_native },
        has_views: false,
        has_local_ids: false,
        rounds_layers: true,
    };
    let (mut lowered, target) = (lower::run(module, 0, hardware)?, optimizer.target);
    let rules = optimizer.rules.for_selection(target, alu::is_selectable);
    let model = &mut CostModel::for_selection(optimizer.rules.selection_costs(target), target);
    let mut rewrite = |lowered: &mut Module, work: &dyn Fn(&mut Function, &mut Context, &mut Engine)| {
        let Module { entry_points, declarations, functions, .. } = lowered;
        let (env, is_exact) =
            (FloatEnv::of(&entry_points[0], declarations), optimizer.float == FloatPolicy::Exact);
        let context = &mut Context { declarations, env, is_exact, applied };
        work(&mut functions[entry_points[0].function], context, &mut Engine { rules, target, model });
    };
    rewrite(&mut lowered, &|function, context, engine| {
        select::run(function, context, engine, |_, _, _, _| Spread::Divergent, mark_moves);
        pressure::run(function);
    });
    if is_vec4 {
        let defaults = BTreeMap::new();
        let Survey { rows, mut outputs, .. } =
            Survey::of(&lowered, Layout::new(&lowered.declarations, &defaults), generation, dispatch)?;
        outputs.sort_by_key(|&(_, word, _)| word);
        let slots = outputs.chunk_by(|a, b| a.1 / 4 == b.1 / 4 && a.1 + 1 == b.1);
        let slots: Vec<_> = slots.map(|slot| slot.iter().map(|own| own.2).collect()).collect();
        rewrite(&mut lowered, &|function, context, engine| {
            pack::run(function, context.declarations, &rows, &slots);
            let lanes = dead_code::all_live(function);
            engine.run(function, &lanes, context, false);
            dead_code::run(function, context);
        });
    }
    Ok(lowered)
}

fn emit<'a>(
    survey: &'a Survey,
    budget: Budget,
    mode: u32,
    file: impl Fn(&Emitter) -> File,
) -> Result<(Emitter<'a>, File)> {
    let _span = tracing::info_span!("emit").entered();
    let pushed = pushed::choose(survey, budget.pushed);
    let payload =
        Payload::new(&survey.interface, survey.dispatch, survey.arguments.iter().copied(), &pushed)?;
    let mut emitter = Emitter::new(survey, payload, budget);
    emitter.begin_stage(mode)?;
    emitter.statements(&survey.function.body, &mut None)?;
    emitter.end_stage()?;
    schedule::remove_dead(&mut emitter.code);
    let file = file(&emitter);
    schedule::hoist_loads(&mut emitter.code, |_, _| u32::from(file.size) * 3 / 4);
    Ok((emitter, file))
}

/// Sets aside the registers that spills are sent from, just after the payload, and gives the first.
fn reserve_for_spills(emitter: &mut Emitter) -> u16 {
    let (first, header) = (emitter.units(emitter.payload.end), emitter.units(1));
    let tuple = emitter.register(2 * header as u8);
    let register = emitter.code.register_mut(tuple);
    (register.wish, register.is_exclusive) = (Wish::Fixed(first), true);
    let byte = header * emitter.unit_bytes() - REGISTER_BYTES;
    emitter.copy_given(emitter.header((tuple, byte), 1), 0, 1);
    let copy = emitter.current().pop().expect("the copy");
    emitter.code.blocks[0].insts.splice(1..1, [Inst::new(Action::Declare, &[tuple], &[]), copy]);
    (first * emitter.unit_bytes() + byte) / REGISTER_BYTES
}

pub fn run(
    module: &Module,
    optimizer: &Optimizer,
    options: &CompileOptions,
    applied: &mut Applied,
) -> Result<Compiled> {
    let generation =
        if optimizer.target == Target::Hsw { Generation::Haswell } else { Generation::Broadwell };
    let (dispatch, mode) = (dispatch(module, generation, options.simd)?, float_mode(module, generation)?);
    let (mut lowered, defaults) =
        (select(module, optimizer, generation, dispatch, applied)?, BTreeMap::new());
    let survey = Survey::of(&lowered, Layout::new(&lowered.declarations, &defaults), generation, dispatch)?;
    let frames = &survey.frames;
    if frames.lds_bytes > SHARED_BYTES {
        return Err(Error::TooLarge(format!(
            "the shader needs {} bytes of shared memory, and the chip has {SHARED_BYTES}",
            frames.lds_bytes
        )));
    }
    // Broadwell must not put a response that overlaps its payload in the last register.
    let most = REGISTERS - u16::from(generation == Generation::Broadwell);
    let file = |emitter: &Emitter| {
        let registers = options
            .vector_registers
            .map_or(most, |limit| limit.saturating_add(emitter.payload.end).min(most));
        File {
            pinned_end: emitter.units(REGISTERS),
            ..File::of(registers * REGISTER_BYTES / emitter.unit_bytes())
        }
    };
    let mut space =
        SpillSpace { header: 0, first: frames.scratch_bytes.saturating_mul(dispatch.invocations()) / 32 };
    let mut budgets = BUDGETS.into_iter().peekable();
    let (emitter, file, allocation, before) = loop {
        let budget = budgets.next().expect("the last one ends this");
        let ((mut emitter, file), mut allocation) =
            (emit(&survey, budget, mode, file)?, Allocation::default());
        if allocation.try_bank(&emitter.code, Bank::Vector, &file) {
            break (emitter, file, allocation, None);
        } else if budgets.peek().is_none() {
            space.header = reserve_for_spills(&mut emitter);
            let (before, mut allocation) =
                (options.check_allocation.then(|| emitter.code.clone()), Allocation::default());
            allocation.bank(&mut emitter.code, Bank::Vector, &file)?;
            break (emitter, file, allocation, before);
        }
    };
    if options.check_allocation {
        regalloc::check(
            before.as_ref().unwrap_or(&emitter.code),
            &emitter.code,
            Bank::Vector,
            &file,
            &allocation.places,
        )
        .map_err(|fault| Error::Internal(format!("registers: {fault}")))?;
    }
    let slots = &allocation.slots[Bank::Vector as usize];
    let scratch = space.first + slots.count * u32::from(emitter.registers_for(1));
    if slots.count > 0 && scratch > SCRATCH_REACH {
        return Err(Error::TooLarge(format!(
            "a thread that spills may have at most {} KiB of scratch memory",
            SCRATCH_REACH / 32
        )));
    }
    let mut instructions = finish::run(&emitter, &allocation.places, space, applied);
    if applied.allows("peephole") {
        instructions = peephole::run(instructions, applied);
    }
    if generation == Generation::Broadwell {
        instructions = errata::avoid(instructions);
    }
    let instructions = isa::link(instructions).map_err(|illegal| Error::Internal(illegal.to_string()))?;
    let units = emitter.code.insts().flat_map(|inst| &inst.results).flat_map(|own| own.units());
    let in_use: BTreeSet<u16> =
        units.map(|unit| allocation.places[unit] * emitter.unit_bytes() / REGISTER_BYTES).collect();
    let registers = in_use.len() as u16 * u16::from(emitter.registers_for(1));
    let description = Description {
        generation,
        dispatch,
        shared_bytes: frames.lds_bytes,
        scratch_bytes: scratch.saturating_mul(REGISTER_BYTES.into()),
        interface: survey.interface.clone(),
        constant_data: frames
            .constant_data
            .as_chunks()
            .0
            .iter()
            .map(|&word| u32::from_le_bytes(word))
            .collect(),
        payload: emitter.payload,
        bindings: emitter.bindings,
    };
    if !has_mode(&lowered, ExecutionMode::DenormPreserve, 32) {
        let operands = [ExecutionMode::DenormFlushToZero as u32, 32].map(Operand::Literal).into();
        lowered.entry_points[0].modes.push(Raw { opcode: spv::Op::ExecutionMode, operands });
    }
    Ok(Compiled {
        program: Program { instructions, description },
        lowered,
        registers,
        spilled: slots.spilled,
    })
}
