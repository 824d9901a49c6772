//! Compiles an entry point for gfx1030.
//!
//! The shared passes lower it and select its operations. [`emit::Emitter`] then walks the tree once and writes
//! code on virtual registers, leaving dead what its readers fold away. That code is scheduled and allocated,
//! and the last passes work on the physical instructions.

mod alu;
mod atomics;
pub mod branches;
mod control;
mod emit;
mod finish;
mod images;
mod masks;
mod memory;
mod operands;
mod scalars;
mod shared;
mod stage;
mod subgroups;
mod survey;
mod tokens;
mod transfers;
mod waits;

use super::abi::{Description, FloatMode};
use super::isa::{Instruction, Reg, WaveSize};
use super::peephole;
use crate::backend::lower::{self, Hardware};
use crate::backend::{Divergence, Result, pressure, schedule, select};
use crate::cfg::dead_code::LiveLanes;
use crate::context::Context;
use crate::egraph::Engine;
use crate::interp::layout::Layout;
use crate::ir::spv::{self, ExecutionMode};
use crate::ir::{FloatEnv, Module, Op, Operand, Raw};
use crate::regalloc::{self, Allocation, Bank, Code, File};
use crate::stats::Applied;
use crate::target::CostModel;
use crate::{CompileOptions, Error, FloatPolicy, Optimizer, Target};
use emit::Emitter;
use survey::{Survey, has_mode};

const VGPRS: u16 = 256;
const LDS_BYTES: u32 = 1 << 16;
/// As in Mesa, a local array of up to 256 bytes stays in registers.
const REGISTER_ARRAY_LIMIT: usize = 64;
/// The shares of the scalar registers, in eighths, that constants may hold: each is tried before spilling.
const CONSTANT_SHARES: [u32; 3] = [6, 3, 1];

/// A finished program.
pub struct Program {
    pub instructions: Vec<Instruction>,
    pub description: Description,
    /// The module whose results it gives to the bit.
    pub lowered: Module,
    /// How many scalar and vector registers were spilled.
    pub spilled: [u32; 2],
}

/// Lowers an entry point and applies the selection rules.
fn select(
    module: &Module,
    entry: usize,
    optimizer: &Optimizer,
    wave: WaveSize,
    applied: &mut Applied,
) -> Result<(Module, LiveLanes)> {
    let hardware = Hardware {
        subgroup_size: wave.lanes(),
        register_array_limit: REGISTER_ARRAY_LIMIT,
        has: Op::is_machine,
        has_on_halves: |_| true,
        has_views: true,
        has_local_ids: true,
        rounds_layers: false,
    };
    let mut lowered = lower::run(module, entry, hardware)?;
    let Module { entry_points, declarations, functions, .. } = &mut lowered;
    let (env, is_exact) =
        (FloatEnv::of(&entry_points[0], declarations), optimizer.float == FloatPolicy::Exact);
    let (target, context) = (Target::Gfx1030, &mut Context { declarations, env, is_exact, applied });
    let rules = optimizer.rules.for_selection(target, alu::is_selectable);
    let engine = &mut Engine {
        rules,
        target,
        model: &mut CostModel::for_selection(optimizer.rules.selection_costs(target), target),
    };
    let lanes =
        select::run(&mut functions[entry_points[0].function], context, engine, survey::spread, tokens::mark);
    pressure::run(&mut functions[entry_points[0].function]);
    Ok((lowered, lanes))
}

fn emit<'a>(
    survey: &'a Survey,
    spreads: &'a Divergence,
    live_lanes: &'a LiveLanes,
    wave: WaveSize,
    constant_budget: u32,
) -> Result<Emitter<'a>> {
    let _span = tracing::info_span!("emit").entered();
    let mut emitter = Emitter::new(survey, spreads, live_lanes, wave, constant_budget);
    emitter.block(
        &survey.function.body,
        control::Around::outermost(survey.interface.stage),
        Emitter::end_stage,
    )?;
    emitter.receive_arguments();
    schedule::remove_dead(&mut emitter.code);
    Ok(emitter)
}

/// How many vector registers may be in use for the sake of early loads: as many as cost at most one step of
/// occupancy, or as let most waves run.
fn vector_budget(peak: u32, wave: WaveSize) -> u32 {
    let block = 512 / wave.lanes();
    (peak + block).next_multiple_of(block).max(6 * block)
}

pub fn run(
    module: &Module,
    entry: usize,
    optimizer: &Optimizer,
    options: &CompileOptions,
    applied: &mut Applied,
) -> Result<Program> {
    use spv::ExecutionModel::{Fragment, GLCompute, Vertex};
    let (stage, wave) = (module.entry_points[entry].stage, options.wave);
    if !matches!(stage, Vertex | Fragment | GLCompute) {
        return Err(Error::Unsupported(format!("the {stage:?} stage")));
    }
    let (mut lowered, live_lanes) = select(module, entry, optimizer, wave, applied)?;
    let defaults = std::collections::BTreeMap::new();
    let survey = Survey::of(&lowered, Layout::new(&lowered.declarations, &defaults))?;
    let spreads = select::divergence(survey.function, survey.declarations, survey::spread);
    // Arguments arrive where they do, whatever the limit.
    let arriving = |is_vector: bool| {
        let own = survey.arguments.0.iter().filter(|(argument, _)| argument.is_vector() == is_vector);
        own.map(|(argument, first)| first + argument.size()).max().unwrap_or(0)
    };
    // The last scalar register is kept for reaching far into scratch memory.
    let scalars = options.scalar_registers.unwrap_or(u16::MAX).max(arriving(false)).min(Reg::SGPRS - 1);
    let vectors = options.vector_registers.unwrap_or(VGPRS).max(arriving(true)).min(VGPRS);
    let scalar_file = File {
        size: scalars,
        extra: Reg::VCC.0..Reg::VCC.0 + u16::from(wave.mask_registers()),
        pinned_end: 0,
    };
    let mut shares = CONSTANT_SHARES.iter();
    let (mut emitter, mut allocation, before) = loop {
        let budget = shares.next().map_or(0, |share| u32::from(scalars) * share / 8);
        let (mut emitter, mut allocation) =
            (emit(&survey, &spreads, &live_lanes, wave, budget)?, Allocation::default());
        schedule::hoist_loads(&mut emitter.code, |bank, peak| match bank {
            Bank::Scalar => (budget + u32::from(scalars) / 8).min(u32::from(scalars)),
            Bank::Vector => vector_budget(peak, wave).min(u32::from(vectors) * 7 / 8),
        });
        let before = options.check_allocation.then(|| emitter.code.clone());
        if allocation.try_bank(&emitter.code, Bank::Scalar, &scalar_file) {
            break (emitter, allocation, before);
        } else if shares.as_slice().is_empty() {
            allocation.bank(&mut emitter.code, Bank::Scalar, &scalar_file)?;
            break (emitter, allocation, before);
        }
    };
    let holders = allocation.slots[Bank::Scalar as usize].count.div_ceil(wave.lanes()) as u16;
    let vector_file = File::of(vectors.min(VGPRS.saturating_sub(holders)));
    allocation.bank(&mut emitter.code, Bank::Vector, &vector_file)?;
    for (bank, file) in [(Bank::Scalar, &scalar_file), (Bank::Vector, &vector_file)] {
        let check = |before: &Code<_>| regalloc::check(before, &emitter.code, bank, file, &allocation.places);
        before
            .iter()
            .try_for_each(check)
            .map_err(|fault| Error::Internal(format!("{bank:?} registers: {fault}")))?;
    }
    let Emitter { code, labels, frames, applied: folded, .. } = emitter;
    if frames.lds_bytes > LDS_BYTES {
        return Err(Error::TooLarge(format!(
            "the shader needs {} bytes of shared memory, and the chip has {LDS_BYTES}",
            frames.lds_bytes
        )));
    }
    folded.counts.iter().for_each(|(id, &times)| applied.add(id, times));

    let used = |bank: Bank, file: &File| {
        let tuples =
            code.insts().flat_map(|inst| &inst.results).filter(|&&own| code.register(own).bank == bank);
        let ends = tuples.map(|own| allocation.places[own.first as usize] + u16::from(own.count));
        ends.filter(|&end| end <= file.size).fold(arriving(bank == Bank::Vector), u16::max)
    };
    let mut description = Description::new(wave, survey.interface.clone(), survey.arguments.clone());
    let (lanes, spare) = (used(Bank::Vector, &vector_file), used(Bank::Scalar, &scalar_file));
    description.scratch_bytes =
        frames.scratch_bytes.saturating_add(4 * allocation.slots[Bank::Vector as usize].count);
    (description.vgprs, description.sgprs) =
        (lanes + holders, spare + u16::from(description.scratch_bytes > finish::SCRATCH_REACH));
    description.lds_bytes = frames.lds_bytes;
    description.constant_data =
        frames.constant_data.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect();
    let mode = |bits: u32, flush_denormals: bool| FloatMode {
        flush_denormals,
        round_to_zero: has_mode(&lowered, ExecutionMode::RoundingModeRTZ, bits),
    };
    description.float32 = mode(32, survey.flushes_denormals);
    description.float16_and_64 = mode(16, has_mode(&lowered, ExecutionMode::DenormFlushToZero, 16));

    let has_scratch = description.scratch_bytes > 0;
    let prologue = if has_scratch {
        finish::scratch_prologue(survey.interface.stage, &survey.arguments)
    } else {
        Vec::new()
    };
    let space = finish::SpillSpace { wave, lanes, scratch: frames.scratch_bytes, spare: Reg::s(spare) };
    let mut instructions = finish::run(prologue, &code, &labels, &allocation, &space, applied);
    branches::tidy(&mut instructions, wave);
    if applied.allows("peephole") {
        peephole::run(&mut instructions, wave, applied);
    }
    instructions.iter_mut().for_each(finish::shorten);
    let mut instructions = waits::insert(instructions, wave);
    branches::relay(&mut instructions);
    if description.float32.flush_denormals {
        let operands = [ExecutionMode::DenormFlushToZero as u32, 32].map(Operand::Literal).into();
        lowered.entry_points[0].modes.push(Raw { opcode: spv::Op::ExecutionMode, operands });
    }
    Ok(Program { instructions, description, lowered, spilled: allocation.slots.map(|slots| slots.spilled) })
}
