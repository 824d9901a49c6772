//! Branches and loops, by jumps of the wave where its lanes agree and by exec where they may not.
//!
//! No code runs with exec at 0: wherever the last lane may have left, the wave skips to where others rejoin.

use super::emit::{EXEC, Emitter, Label, ONES, Place, ZERO};
use super::survey::{length, opcode_of, statement_length};
use crate::backend::vectorise::Access;
use crate::backend::{Jumps, Result, Spread, is_within};
use crate::ir::{Block, Branch, ExitKind, Kind, Loop, Scalar, Stmt, Transfer, Type, Value, spv};
use crate::regalloc::{Bank, Tuple};
use crate::target::amd::abi::Stage;
use crate::target::amd::isa::Opcode::*;
use crate::{Error, deeper};
use smallvec::SmallVec;

/// The innermost loop.
#[derive(Clone, Copy)]
struct Within<'a> {
    repeat: &'a Loop,
    head: Label,
    exit: Label,
    jumps: Jumps,
    /// The lanes that wait for the next trip, if some may continue before others.
    waiting: Option<Tuple>,
}

/// What surrounds a block.
#[derive(Clone, Copy, Default)]
pub struct Around<'a> {
    within: Option<Within<'a>>,
    /// Where the wave goes when no lane is left.
    skip: Option<Label>,
    /// Only some lanes of the loop's trip are here.
    is_split: bool,
    /// Nothing reads exec after the block.
    is_last: bool,
    is_nested: bool,
}

impl Around<'_> {
    pub fn outermost(stage: Stage) -> Self {
        Self { is_last: stage == Stage::Compute, ..Self::default() }
    }
}

/// How the lane masks among some phis take their values.
#[derive(Clone, Copy)]
enum Masks<'m> {
    /// All lanes that will read them are active.
    Whole,
    /// They hold these values, and keep them in inactive lanes.
    Over(&'m [Place]),
    /// They hold 0 in the active lanes.
    Cleared,
    Unknown,
}

fn is_empty(block: &Block) -> bool {
    block.stmts.is_empty() && block.exit.kind == ExitKind::Yield
}

impl<'a> Emitter<'a> {
    /// Emits statements, and then runs `finish` while what they have derived can still be used.
    pub fn block(
        &mut self,
        block: &'a Block,
        around: Around<'a>,
        finish: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let derived = self.derived_log.len();
        self.scalars.enter(self.now + length(block));
        if !around.is_nested {
            self.begin_stage()?;
        }
        for (at, stmt) in block.stmts.iter().enumerate() {
            let is_last = around.is_last && at + 1 == block.stmts.len() && block.exit.args.is_empty();
            let inner = Around { is_last, is_nested: true, ..around };
            if !around.is_nested {
                self.before_outermost(at, stmt);
            }
            let end = self.now + statement_length(stmt);
            match stmt {
                &Stmt::Inst(value) => match &self.varying_indices(value)?[..] {
                    [] => self.instruction(value, &block.stmts[at + 1..])?,
                    indices => self.for_each_descriptor(value, indices)?,
                },
                Stmt::Branch(branch) => {
                    self.flush_stores()?;
                    if !self.conditional_demote(branch, around.is_nested) {
                        deeper(|| self.choice(branch, inner))?;
                    }
                }
                Stmt::Loop(repeat) => {
                    self.flush_stores()?;
                    deeper(|| self.repeat(repeat, inner))?;
                }
            }
            self.now = end;
        }
        self.flush_stores()?;
        finish(self)?;
        self.now += 1;
        self.scalars.leave();
        self.derived_log.drain(derived..).for_each(|key| _ = self.derived.remove(&key));
        Ok(())
    }

    fn instruction(&mut self, value: Value, after: &[Stmt]) -> Result<()> {
        use spv::Op::*;
        let inst = &self.function[value];
        self.origins[value] = (self.epoch, None);
        if let Kind::Pure(op) = inst.kind {
            return self.arithmetic(value, op, &inst.args);
        } else if super::tokens::is_token(self.declarations, inst) {
            self.places[value] = ONES;
            return Ok(());
        } else if let Some(access) = Access::of(self.function, self.declarations, value) {
            return match access.located.transfer {
                Transfer::Load => self.load(value, &access, after),
                Transfer::Store => self.store(value, &access),
                Transfer::Address => Ok(()),
            };
        }
        // Outputs are exported at the end, and handles are followed from their uses.
        let Some(opcode) = opcode_of(self.declarations, inst) else { return Ok(()) };
        self.flush_stores()?;
        match opcode {
            SampledImage | Image | ImageTexelPointer | Bitcast => {}
            ControlBarrier | MemoryBarrier => self.barrier(&inst.args),
            DemoteToHelperInvocation => self.demote(EXEC),
            IsHelperInvocationEXT => self.places[value] = self.is_helper(),
            ArrayLength => self.places[value] = self.buffer_size(inst)?,
            _ if is_within(opcode, ImageSampleImplicitLod, ImageQuerySamples) => self.image(value, opcode)?,
            _ if is_within(opcode, DPdx, FwidthCoarse) => {
                self.places[value] = self.derivative(opcode, inst.args[0])
            }
            _ if is_within(opcode, GroupNonUniformElect, GroupNonUniformQuadSwap) => {
                self.subgroup(value, opcode)?
            }
            AtomicFAddEXT | AtomicFMinEXT | AtomicFMaxEXT => self.atomic(value, opcode)?,
            _ if is_within(opcode, AtomicExchange, AtomicXor) => self.atomic(value, opcode)?,
            _ => return Err(Error::Unsupported(format!("Op{opcode:?}"))),
        }
        Ok(())
    }

    /// The indices of an instruction's descriptors that may differ between lanes.
    fn varying_indices(&self, value: Value) -> Result<SmallVec<[Value; 2]>> {
        if !self.survey.has_nonuniform_descriptors
            || self.function[value].ty.shape().is_none() && self.function[value].ty != Type::Void
        {
            return Ok(SmallVec::new());
        }
        let indices = self.survey.descriptors(&self.function[value])?.into_iter().filter_map(|own| own.index);
        let mut indices: SmallVec<[Value; 2]> =
            indices.filter(|&index| self.spreads[index] == Spread::Divergent).collect();
        indices.dedup();
        Ok(indices)
    }

    /// Runs an instruction once for each group of lanes that agree on its descriptors.
    fn for_each_descriptor(&mut self, value: Value, indices: &[Value]) -> Result<()> {
        self.flush_stores()?;
        let indices: SmallVec<[Place; 2]> = indices.iter().map(|&index| self.operand(index)).collect();
        let (outer, again) = (self.exec.unwrap_or_else(|| self.mask_op(s_mov_b32, &[EXEC])), self.label());
        let known = (std::mem::take(&mut self.derived), std::mem::take(&mut self.derived_log));
        self.depth += 1;
        self.start(again);
        let waiting = self.mask_op(s_mov_b32, &[EXEC]);
        for index in indices {
            let first = self.in_scalar(index).into();
            self.emit(v_cmpx_eq_u32, Place::Off, &[first, index]);
        }
        self.instruction(value, &[])?;
        self.flush_stores()?;
        self.set_mask(s_andn2_b32, EXEC, &[waiting, EXEC]);
        // The sources must outlive the loop even in lanes that are done, since their neighbours take derivatives.
        self.edge(again, Bank::Vector);
        self.depth -= 1;
        self.branch(s_cbranch_execnz, again, None);
        self.restore_exec(outer);
        (self.derived, self.derived_log) = known;
        Ok(())
    }

    fn is_mask(&self, value: Value) -> bool {
        self.scalar_of(value) == Scalar::BOOL
    }

    /// Gives each phi a register. With `is_merged`, lanes give masks their bits at different times.
    fn declare(&mut self, phis: &[Value], is_merged: bool) {
        for &phi in phis {
            self.places[phi] = Place::from(match (self.is_mask(phi), self.spreads[phi]) {
                (true, _) if is_merged => self.mask_variable(),
                (true, _) => self.mask(),
                (_, Spread::Scalar) => self.scalar(1),
                _ => self.vector(1),
            });
        }
    }

    fn register_of(&self, phi: Value) -> Tuple {
        let Place::Virtual(tuple) = self.places[phi] else { unreachable!("phis are declared first") };
        tuple
    }

    fn clear_masks(&mut self, phis: &[Value]) {
        let masks = phis.iter().filter(|&&phi| self.is_mask(phi));
        self.copy(&masks.map(|&phi| (self.register_of(phi), ZERO)).collect::<Vec<_>>());
    }

    /// Gives phis their values in the active lanes, and says what those were.
    fn feed(&mut self, phis: &[Value], args: &[Value], masks: Masks) -> SmallVec<[Place; 8]> {
        let mut values: SmallVec<[Place; 8]> = args.iter().map(|&arg| self.operand(arg)).collect();
        let is_merged = |this: &Self, phi: Value| this.is_mask(phi) && !matches!(masks, Masks::Whole);
        for value in values.iter_mut().filter(|_| matches!(masks, Masks::Unknown)) {
            // A mask that is itself about to change must be read first.
            if phis.iter().any(|&phi| self.is_mask(phi) && self.places[phi] == *value) {
                *value = self.mask_op(s_mov_b32, &[*value]);
            }
        }
        let plain = phis.iter().zip(&values).filter(|&(&phi, _)| !is_merged(self, phi));
        self.copy(&plain.map(|(&phi, &value)| (self.register_of(phi), value)).collect::<Vec<_>>());
        for (at, &phi) in phis.iter().enumerate() {
            if is_merged(self, phi) {
                let before = if let Masks::Over(known) = masks { Some(known[at]) } else { None };
                self.merge_mask(self.register_of(phi), values[at], before, matches!(masks, Masks::Cleared));
            }
        }
        values
    }

    /// Gives phis the values of an empty arm before the branch. Where `other` ends in a branch whose own phi feeds
    /// one that gets a constant, the two share a register, so that an equal constant is not written again.
    fn feed_early(&mut self, phis: &[Value], args: &[Value], other: &Block) -> SmallVec<[Place; 8]> {
        let values: SmallVec<[Place; 8]> = args.iter().map(|&arg| self.operand(arg)).collect();
        let mut pairs = Vec::new();
        for (at, (&phi, &value)) in phis.iter().zip(&values).enumerate() {
            let preset = self.presets.remove(&phi).filter(|preset| preset.1 == value);
            preset.into_iter().for_each(|(shared, _)| self.places[phi] = shared.into());
            pairs.extend(preset.is_none().then(|| (self.register_of(phi), value)));
            let inner = other.exit.args.get(at).filter(|_| other.exit.kind == ExitKind::Yield);
            if let (Some(&inner), Some(Stmt::Branch(last)), Place::Constant(_)) =
                (inner, other.stmts.last(), value)
                && last.results.contains(&inner)
                && self.survey.uses[inner] == 1
                && !self.is_mask(phi)
                && (self.spreads[inner] == Spread::Scalar) == (self.spreads[phi] == Spread::Scalar)
            {
                self.presets.insert(inner, (self.register_of(phi), value));
            }
        }
        self.copy(&pairs);
        values
    }

    /// The active lanes break or continue. The caller sees to exec and to where the wave goes.
    fn leave(&mut self, block: &Block, within: Within) {
        let Within { repeat, jumps, .. } = within;
        if block.exit.kind == ExitKind::Break {
            self.feed(
                &repeat.results,
                &block.exit.args,
                if jumps.breaks { Masks::Cleared } else { Masks::Whole },
            );
        } else {
            self.feed(
                &repeat.params,
                &block.exit.args,
                if jumps.continues { Masks::Unknown } else { Masks::Whole },
            );
            within
                .waiting
                .into_iter()
                .for_each(|waiting| self.set_mask(s_or_b32, waiting, &[waiting.into(), EXEC]));
        }
        self.edge(if block.exit.kind == ExitKind::Break { within.exit } else { within.head }, Bank::Vector);
        self.falls[Bank::Vector as usize] = false;
    }

    /// A break or a continue of all the active lanes.
    fn jump(&mut self, block: &Block, around: Around) {
        let (Some(within), Some(skip)) = (around.within, around.skip) else {
            unreachable!("jumps are in loops")
        };
        self.leave(block, within);
        if around.is_split || within.jumps.continues {
            self.set_mask(s_mov_b32, EXEC, &[ZERO]);
            self.branch(s_branch, skip, None);
        } else {
            self.branch(
                s_branch,
                if block.exit.kind == ExitKind::Break { within.exit } else { within.head },
                None,
            );
        }
    }

    /// Emits an arm that starts at the time `start`. Its lanes then go to `join`, unless it jumps.
    fn arm(
        &mut self,
        (arm, start): (&'a Block, u32),
        phis: &[Value],
        masks: Masks,
        join: Label,
        around: Around<'a>,
    ) -> Result<()> {
        self.now = start;
        self.block(
            arm,
            Around { is_last: around.is_last && arm.exit.kind == ExitKind::Yield, ..around },
            |this| {
                if matches!(arm.exit.kind, ExitKind::Yield | ExitKind::Unreachable) {
                    // An end that is never reached gives the phis nothing in particular.
                    if arm.exit.kind == ExitKind::Yield {
                        this.feed(phis, &arm.exit.args, masks);
                    }
                    this.edge(join, Bank::Vector);
                    this.falls[Bank::Vector as usize] = false;
                } else {
                    this.jump(arm, around);
                }
                Ok(())
            },
        )
    }

    fn choice(&mut self, branch: &'a Branch, around: Around<'a>) -> Result<()> {
        let middle = self.now + 1 + length(&branch.arms[0]);
        let times = [self.now + 1..middle, middle..middle + length(&branch.arms[1])];
        self.prefetch(&times, false);
        // An empty arm comes second, and gives its values before the branch.
        let when = !is_empty(&branch.arms[0]);
        let [first, second] =
            [!when, when].map(|at| (&branch.arms[usize::from(at)], times[usize::from(at)].start));
        let (phis, is_divergent) = (&branch.results[..], self.spreads[branch.selector] == Spread::Divergent);
        self.declare(phis, is_divergent);
        let given = is_empty(second.0).then(|| self.feed_early(phis, &second.0.exit.args, first.0));
        if is_divergent {
            return self.split(branch, when, [first, second], given.as_deref(), around);
        }
        let (otherwise, join, exec) = (self.label(), self.label(), self.exec);
        self.branch_if(branch.selector, !when, if given.is_some() { join } else { otherwise });
        self.arm(first, phis, Masks::Whole, join, around)?;
        if given.is_none() {
            self.branch(s_branch, join, None);
            self.start(otherwise);
            self.exec = exec;
            self.arm(second, phis, Masks::Whole, join, around)?;
        }
        self.start(join);
        let loses_lanes = branch.arms.iter().any(|arm| self.spreads.jumps(arm, false) != Jumps::default());
        self.exec = exec.filter(|_| !loses_lanes);
        Ok(())
    }

    /// A branch on which lanes may disagree. `given` is what an empty second arm yields.
    fn split(
        &mut self,
        branch: &'a Branch,
        when: bool,
        [first, second]: [(&'a Block, u32); 2],
        given: Option<&[Place]>,
        around: Around<'a>,
    ) -> Result<()> {
        if let (Some(_), Some(within), false) = (given, around.within, first.0.exit.kind == ExitKind::Yield) {
            return self.escape(branch.selector, when, first, within, around);
        }
        let (phis, zeros) = (&branch.results[..], vec![ZERO; branch.results.len()]);
        let loses_lanes = branch.arms.iter().any(|arm| self.spreads.jumps(arm, true) != Jumps::default());
        let [flip, otherwise, join] = [(); 3].map(|()| self.label());
        let inner = |skip: Label, is_last: bool| Around {
            skip: Some(skip),
            is_split: true,
            is_last: is_last && !loses_lanes,
            ..around
        };
        if given.is_none() {
            self.clear_masks(phis);
        }
        let rest = loses_lanes.then(|| self.lanes_where(branch.selector, !when));
        let outer =
            self.narrow_exec(branch.selector, when, !loses_lanes && (given.is_none() || !around.is_last));
        self.edge(if given.is_some() { join } else { otherwise }, Bank::Vector);
        self.branch(s_cbranch_execz, flip, None);
        self.arm(first, phis, Masks::Over(given.unwrap_or(&zeros)), join, inner(flip, given.is_some()))?;
        self.start(flip);
        let mut others = rest;
        if given.is_none() {
            others = rest.map(|_| self.mask_op(s_mov_b32, &[EXEC]));
            match rest {
                Some(rest) => self.set_mask(s_mov_b32, EXEC, &[rest]),
                None => self.set_mask(s_andn2_b32, EXEC, &[outer.expect("it was saved"), EXEC]),
            }
            self.branch(s_cbranch_execz, join, None);
            self.start(otherwise);
            self.arm(second, phis, Masks::Cleared, join, inner(join, true))?;
        }
        self.falls[Bank::Vector as usize] = false;
        self.start(join);
        if let (Some(others), Some(skip)) = (others, around.skip) {
            self.set_mask(s_or_b32, EXEC, &[EXEC, others]);
            self.branch(s_cbranch_execz, skip, None);
        } else if let Some(outer) = outer.filter(|_| !around.is_last) {
            self.restore_exec(outer);
        }
        Ok(())
    }

    /// The active lanes in which a boolean is `when`.
    pub fn lanes_where(&mut self, condition: Value, when: bool) -> Place {
        let (condition, is_same) = self.without_negation(condition);
        let mask = self.operand(condition);
        self.mask_op(if when == is_same { s_and_b32 } else { s_andn2_b32 }, &[EXEC, mask])
    }

    /// A branch whose one arm ends in a jump, which some lanes take.
    fn escape(
        &mut self,
        condition: Value,
        when: bool,
        (arm, start): (&'a Block, u32),
        within: Within<'a>,
        around: Around<'a>,
    ) -> Result<()> {
        let results = &within.repeat.results;
        if arm.stmts.is_empty()
            && arm.exit.kind == ExitKind::Break
            && !results.iter().any(|&phi| self.is_mask(phi))
        {
            // The lanes that stay will overwrite the results when their turn comes.
            self.feed(results, &arm.exit.args, Masks::Whole);
            self.narrow_exec(condition, !when, false);
            self.edge(within.exit, Bank::Vector);
        } else {
            let (rest, after) = (self.lanes_where(condition, !when), self.label());
            self.set_mask(s_andn2_b32, EXEC, &[EXEC, rest]);
            self.edge(after, Bank::Vector);
            self.branch(s_cbranch_execz, after, None);
            self.now = start;
            self.block(
                arm,
                Around { skip: Some(after), is_split: true, is_last: false, ..around },
                |this| {
                    this.leave(arm, within);
                    Ok(())
                },
            )?;
            self.start(after);
            self.restore_exec(rest);
        }
        self.branch(s_cbranch_execz, around.skip.expect("a loop has an end"), None);
        Ok(())
    }

    fn repeat(&mut self, repeat: &'a Loop, around: Around<'a>) -> Result<()> {
        let jumps = self.spreads.loop_jumps(repeat);
        self.prefetch(std::slice::from_ref(&(self.now + 1..self.now + 1 + length(&repeat.body))), true);
        self.declare(&repeat.params, jumps.continues);
        self.declare(&repeat.results, jumps.breaks);
        self.feed(&repeat.params, &repeat.inits, Masks::Whole);
        let mut outer = self.exec;
        if jumps.breaks {
            self.clear_masks(&repeat.results);
            outer = (!around.is_last).then(|| outer.unwrap_or_else(|| self.mask_op(s_mov_b32, &[EXEC])));
            self.exec = None;
        }
        let [head, latch, exit] = [(); 3].map(|()| self.label());
        (self.depth, self.now) = (self.depth + 1, self.now + 1);
        self.start(head);
        let waiting = jumps.continues.then(|| self.mask_variable());
        waiting.into_iter().for_each(|waiting| self.copy(&[(waiting, ZERO)]));
        let (within, skip) =
            (Within { repeat, head, exit, jumps, waiting }, if jumps.continues { latch } else { exit });
        let inner = Around {
            within: Some(within),
            skip: Some(skip),
            is_split: false,
            is_last: false,
            is_nested: true,
        };
        self.block(&repeat.body, inner, |this| {
            this.jump(&repeat.body, inner);
            Ok(())
        })?;
        if let Some(waiting) = waiting {
            self.start(latch);
            self.set_mask(s_mov_b32, EXEC, &[waiting.into()]);
            self.branch(s_cbranch_execnz, head, None);
            self.falls[Bank::Vector as usize] = false;
        }
        self.depth -= 1;
        self.start(exit);
        self.exec = outer;
        outer.filter(|_| jumps.breaks).into_iter().for_each(|outer| self.restore_exec(outer));
        Ok(())
    }
}
