//! Statements, branches and loops. The hardware keeps track of which channels run.

use super::emit::Emitter;
use super::flags::{Held, Test};
use super::operand::Target;
use crate::Error;
use crate::backend::shader::opcode_of;
use crate::backend::vectorise::Access;
use crate::backend::{Result, is_within};
use crate::ir::{Block, Branch, Exit, ExitKind, Kind, Loop, Stmt, Transfer, Value, spv};
use crate::regalloc::{Action, Bank, Inst, Tuple};
use crate::target::i965::isa::{Opcode, Type};

/// The innermost loop, with the blocks that jump out of it and back to its start.
pub struct Within<'a> {
    repeat: &'a Loop,
    breaks: Vec<u32>,
    continues: Vec<u32>,
}

/// What is known at a point, and is forgotten when the code that it dominates ends.
struct Scope {
    derived: usize,
    pools: usize,
    unmasked: usize,
}

impl<'a> Emitter<'a> {
    fn scope(&self) -> Scope {
        Scope { derived: self.derived_log.len(), pools: self.pools.all.len(), unmasked: self.unmasked.len() }
    }

    fn leave(&mut self, scope: &Scope) {
        self.derived_log.drain(scope.derived..).for_each(|key| _ = self.derived.remove(&key));
        if !self.budget.hoists {
            self.pools.close_from(scope.pools);
        }
    }

    /// Lanes wait at the start of a block while others run. What ignores the mask meanwhile must not overwrite
    /// anything of theirs, and so is written there once more, in name only.
    fn resume_at(&mut self, block: u32, scope: &Scope) {
        let written = &self.unmasked[scope.unmasked..];
        // One at a time, since they need not be apart from each other.
        let declared = written.iter().map(|&tuple| Inst::new(Action::Declare, &[tuple], &[]));
        self.code.blocks[block as usize].insts.splice(0..0, declared);
    }

    /// Appends a branch, which ends its block, and gives the number of that.
    fn branch(&mut self, opcode: Opcode, test: Option<Test>) -> u32 {
        self.emit(opcode, Target::null(Type::D), &[]);
        test.into_iter().for_each(|test| self.predicate(test));
        self.site().0
    }

    fn declare(&mut self, phis: &[Value]) {
        for &phi in phis {
            let tuple = self.register(self.lanes(phi));
            self.places[phi] = Some(self.read(tuple, self.type_of(phi)));
        }
    }

    fn feed(&mut self, phis: &[Value], args: &[Value]) {
        let mut copies: Vec<(Tuple, _)> = Vec::with_capacity(phis.len());
        for (&phi, &arg) in phis.iter().zip(args) {
            let parts = if self.function[arg].kind.is_free() {
                self.parts(arg)
            } else {
                // A move after the copies could read a phi that they have overwritten.
                let whole = self.plain(arg);
                (0..self.lanes(arg))
                    .map(|lane| Some(if self.is_vec4() { whole.swizzled(1, |_| lane) } else { whole }))
                    .collect()
            };
            copies.extend(self.places[phi].and_then(|own| own.tuple).map(|tuple| (tuple, parts)));
        }
        self.fill(&copies);
    }

    pub fn statements(&mut self, block: &'a Block, within: &mut Option<Within<'a>>) -> Result<()> {
        for (at, stmt) in block.stmts.iter().enumerate() {
            self.now += 1;
            if let &Stmt::Inst(value) = stmt {
                self.instruction(value, &block.stmts[at + 1..])?;
                continue;
            }
            self.flush_stores()?;
            let outermost = self.outermost;
            match stmt {
                Stmt::Branch(branch) if self.conditional_demote(branch) => {}
                Stmt::Branch(branch) => crate::deeper(|| self.fork(branch, within))?,
                Stmt::Loop(repeat) => crate::deeper(|| self.repeat(repeat))?,
                Stmt::Inst(_) => {}
            }
            self.outermost = outermost;
        }
        self.flush_stores()
    }

    /// Leaves a loop or starts its next trip, in the lanes that pass a test. A `continue` in the last block is no
    /// instruction.
    fn jump(
        &mut self,
        exit: &Exit,
        within: &mut Within<'a>,
        test: impl FnOnce(&mut Self) -> Option<Test>,
        is_last: bool,
    ) {
        let is_break = exit.kind == ExitKind::Break;
        self.feed(if is_break { &within.repeat.results } else { &within.repeat.params }, &exit.args);
        let test = test(self);
        if is_break {
            within.breaks.push(self.branch(Opcode::Break, test));
        } else {
            within.continues.push(if is_last { self.site().0 } else { self.branch(Opcode::Continue, test) });
        }
    }

    /// Emits an arm in a new block. Gives its last block, if lanes go on from there.
    fn arm(
        &mut self,
        arm: &'a Block,
        results: &[Value],
        within: &mut Option<Within<'a>>,
    ) -> Result<Option<u32>> {
        let scope = self.scope();
        self.statements(arm, within)?;
        let end = match (arm.exit.kind, within) {
            (ExitKind::Break | ExitKind::Continue, Some(within)) => {
                self.jump(&arm.exit, within, |_| None, false);
                None
            }
            (ExitKind::Yield, _) => {
                self.feed(results, &arm.exit.args);
                Some(self.site().0)
            }
            _ => Some(self.site().0),
        };
        self.leave(&scope);
        Ok(end)
    }

    fn fork(&mut self, branch: &'a Branch, within: &mut Option<Within<'a>>) -> Result<()> {
        let is_empty = |arm: &Block| arm.stmts.is_empty() && arm.exit.kind == ExitKind::Yield;
        let is_swapped = is_empty(&branch.arms[0]);
        let [then, otherwise] = [is_swapped, !is_swapped].map(|second| &branch.arms[usize::from(second)]);
        let test = |this: &mut Self| Some(this.test(branch.selector).inverted_if(is_swapped));
        self.declare(&branch.results);
        if is_empty(otherwise) {
            self.feed(&branch.results, &otherwise.exit.args);
        }
        // Every lane may take the results of a loop, since those that stay will take them again.
        let is_bare = then.exit.kind == ExitKind::Break
            || then.exit.kind == ExitKind::Continue && then.exit.args.is_empty();
        if let Some(within) =
            within.as_mut().filter(|_| is_bare && then.stmts.is_empty() && is_empty(otherwise))
        {
            self.jump(&then.exit, within, test, false);
            self.start_block(&[self.site().0]);
            return Ok(());
        }
        let test = test(self);
        let (before, scope, held) = (self.branch(Opcode::If, test), self.scope(), self.flags.held);
        self.outermost.get_or_insert(before as usize);
        self.start_block(&[before]);
        let (mut ends, mut waiting) = (vec![self.arm(then, &branch.results, within)?, Some(before)], scope);
        self.flags.keep_only(&held);
        let after_then = self.flags.held;
        if !is_empty(otherwise) {
            self.branch(Opcode::Else, None);
            let start = self.start_block(&[before]);
            self.resume_at(start, &waiting);
            waiting = self.scope();
            ends[1] = self.arm(otherwise, &branch.results, within)?;
        }
        self.flags.keep_only(&after_then);
        self.branch(Opcode::EndIf, None);
        let join = self.start_block(&ends.into_iter().flatten().collect::<Vec<_>>());
        self.resume_at(join, &waiting);
        Ok(())
    }

    fn repeat(&mut self, repeat: &'a Loop) -> Result<()> {
        self.declare(&repeat.params);
        self.declare(&repeat.results);
        self.feed(&repeat.params, &repeat.inits);
        let (before, scope) = (self.branch(Opcode::Do, None), self.scope());
        self.outermost.get_or_insert(before as usize);
        (self.depth, self.flags.held) = (self.depth + 1, Held::default());
        let (head, mut within) =
            (self.start_block(&[before]), Some(Within { repeat, breaks: Vec::new(), continues: Vec::new() }));
        self.statements(&repeat.body, &mut within)?;
        let Some(mut within) = within else { return Ok(()) };
        if !within.continues.is_empty() {
            self.resume_at(head, &scope);
        }
        if matches!(repeat.body.exit.kind, ExitKind::Break | ExitKind::Continue) {
            self.jump(&repeat.body.exit, &mut within, |_| None, true);
        } else {
            within.breaks.push(self.branch(Opcode::Break, None));
        }
        let last = self.branch(Opcode::While, None);
        let predecessors = &mut self.code.blocks[head as usize].predecessors;
        predecessors[Bank::Scalar as usize].push(last);
        predecessors[Bank::Vector as usize].extend(within.continues);
        (self.depth, self.flags.held) = (self.depth - 1, Held::default());
        self.leave(&scope);
        let exit = self.start_block(&within.breaks);
        self.resume_at(exit, &scope);
        Ok(())
    }

    fn instruction(&mut self, value: Value, after: &[Stmt]) -> Result<()> {
        use spv::Op::*;
        let inst = &self.function[value];
        if let Kind::Pure(op) = inst.kind {
            return self.arithmetic(value, op, &inst.args);
        } else if let Some(access) = Access::of(self.function, self.declarations, value) {
            return match access.located.transfer {
                Transfer::Load => self.load(value, &access, after),
                Transfer::Store => self.store(value, &access),
                Transfer::Address => Ok(()),
            };
        }
        let Some(opcode) = opcode_of(self.declarations, inst) else { return Ok(()) };
        self.flush_stores()?;
        match opcode {
            SampledImage | Image | ImageTexelPointer => {}
            ControlBarrier | MemoryBarrier => self.barrier(&inst.args),
            DemoteToHelperInvocation => self.demote(None),
            IsHelperInvocationEXT => self.is_helper(value),
            ArrayLength => self.buffer_size(value)?,
            _ if is_within(opcode, AtomicExchange, AtomicXor) => self.atomic(value, opcode)?,
            _ if is_within(opcode, ImageSampleImplicitLod, ImageQuerySamples) => self.image(value, opcode)?,
            _ if is_within(opcode, DPdx, FwidthCoarse) && !self.is_vec4() => self.derivative(value, opcode),
            _ if is_within(opcode, GroupNonUniformElect, GroupNonUniformQuadSwap) => {
                self.subgroup(value, opcode)?
            }
            _ => return Err(Error::Unsupported(format!("Op{opcode:?} for {}", self.survey.target()))),
        }
        Ok(())
    }
}
