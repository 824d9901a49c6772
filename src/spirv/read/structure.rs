//! Turns a function's basic blocks into a tree of branches and loops.
//!
//! A jump out of a selection, or to a continue target, is first a [`ExitKind::Leave`] of that region, and is
//! lowered as the region ends.

use super::body::{Body, check_depth};
use super::declarations::wide_literal;
use super::{Def, Result};
use crate::Error;
use crate::cfg::exits;
use crate::ir::{
    Block, Branch, Builder, Class, Exit, ExitKind, Location, Loop, MAX_NESTING, Number, Op, Type, Value, spv,
};
use crate::spirv::decode::Instruction;
use crate::spirv::{Refusal, malformed};
use hashbrown::HashMap;
use smallvec::SmallVec;

pub(super) struct BasicBlock<'w> {
    body: &'w [Instruction<'w>],
    pub label: u32,
    pub merge: Option<&'w Instruction<'w>>,
    pub terminator: &'w Instruction<'w>,
    /// For each phi that this block feeds: the phi's block, its variable, and the id to store.
    feeds: Vec<(u32, Value, u32)>,
    is_read: bool,
}

/// A label that ends an enclosing region.
pub(super) struct Scope {
    label: u32,
    /// How to get there from a nested block.
    exit: ExitKind,
    /// Whether that exit has been taken.
    is_left: bool,
    /// Whether control gets there in any way.
    is_reached: bool,
}

/// Where reading goes on.
enum Next {
    Block(u32),
    End(Exit),
}

/// One target of an `OpSwitch`.
struct Case {
    label: u32,
    values: SmallVec<[u64; 1]>,
    is_default: bool,
}

fn ends_block(opcode: spv::Op) -> bool {
    rspirv::grammar::reflect::is_block_terminator(opcode)
}

impl<'w> Body<'_, 'w> {
    pub(super) fn find_blocks(&mut self, instructions: &'w [Instruction<'w>]) -> Result<()> {
        use spv::Op;
        for run in instructions.chunk_by(|_, next| next.opcode != Op::Label) {
            let label = run[0].id;
            let end = run.iter().position(|instruction| ends_block(instruction.opcode));
            let is_line = |instruction: &Instruction| instruction.is_remark() || instruction.set.is_debug();
            let Some(end) = end.filter(|&end| run[end + 1..].iter().all(is_line)) else {
                return Err(malformed(format!("the block %{label} does not end in one branch or return")));
            };
            let merge_at =
                run[..end].iter().position(|i| matches!(i.opcode, Op::SelectionMerge | Op::LoopMerge));
            if merge_at.is_some_and(|at| !run[at + 1..end].iter().all(is_line)) {
                return Err(malformed(format!(
                    "the merge instruction of %{label} is not just before its branch"
                )));
            }
            self.reader.defs[label as usize] = Def::Label(self.blocks.len() as u32);
            let (body, merge) = (&run[1..merge_at.unwrap_or(end)], merge_at.map(|at| &run[at]));
            self.blocks.push(BasicBlock {
                label,
                body,
                merge,
                terminator: &run[end],
                feeds: Vec::new(),
                is_read: false,
            });
        }
        let mut label = 0;
        for instruction in instructions {
            if instruction.opcode == Op::Label {
                label = instruction.id;
            } else if instruction.opcode == Op::Phi {
                let variable = self.variable(self.reader.ty(instruction.ty)?);
                self.function[variable].flags = self.decorations(instruction.id)?.0;
                self.phis.insert(instruction.id, variable);
                for &[value, from] in instruction.operands.as_chunks().0 {
                    self.block(from)?.feeds.push((label, variable, value));
                }
            }
        }
        Ok(())
    }

    pub(super) fn is_scope(&self, label: u32) -> bool {
        self.scopes.iter().any(|scope| scope.label == label)
    }

    pub(super) fn block(&mut self, label: u32) -> Result<&mut BasicBlock<'w>> {
        match self.reader.defs.get(label as usize) {
            Some(&Def::Label(index)) => Ok(&mut self.blocks[index as usize]),
            _ => Err(malformed(format!("%{label} is used as a block, but is not one of this function"))),
        }
    }

    pub(super) fn read_entry(&mut self, label: u32) -> Result<Block> {
        self.nested(|body| body.follow(Next::Block(label), 0))
    }

    /// Reads statements into a block of their own.
    fn nested(&mut self, read: impl FnOnce(&mut Self) -> Result<Exit>) -> Result<Block> {
        let (outer, defined) = (std::mem::take(&mut self.stmts), self.defined.len());
        let exit = read(self)?;
        self.end_scope(defined);
        Ok(Block { stmts: std::mem::replace(&mut self.stmts, outer), exit })
    }

    fn open(&mut self, label: u32, exit: ExitKind) -> Result<()> {
        // A loop opens three scopes.
        if self.scopes.len() > 3 * MAX_NESTING {
            let cause = format!("control flow nests deeper than the limit of {MAX_NESTING}");
            return Err(Refusal::Bad(Error::TooLarge(cause)));
        }
        self.scopes.push(Scope { label, exit, is_left: false, is_reached: false });
        Ok(())
    }

    /// Reads a region that ends at `label` into the current block. Nested blocks may jump to its end.
    fn region(&mut self, label: u32, read: impl FnOnce(&mut Self) -> Result<Exit>) -> Result<Next> {
        self.open(label, ExitKind::Leave(label))?;
        let (start, defined) = (self.stmts.len(), self.defined.len());
        let mut exit = read(self)?;
        let scope = self.scopes.pop().expect("the region's own scope");
        if scope.is_left {
            let block = Block { stmts: self.stmts.split_off(start), exit };
            exit = self.build(|builder| exits::lower(builder, block, label));
            check_depth(&self.stmts[start..])?;
            self.end_scope(defined);
        }
        Ok(match exit.kind {
            ExitKind::Yield if scope.is_reached => Next::Block(label),
            ExitKind::Yield => Next::End(Exit::new(ExitKind::Unreachable, &[])),
            _ => Next::End(exit),
        })
    }

    /// Takes the edge between two blocks. `natural` is the label that the current IR block yields to.
    fn jump(&mut self, from: u32, to: u32, natural: u32) -> Result<Next> {
        for at in 0..self.block(from)?.feeds.len() {
            let (block, variable, id) = self.block(from)?.feeds[at];
            if block == to {
                let value = self.value(id)?;
                self.build(|builder| builder.store(variable, value));
            }
        }
        let Some(scope) = self.scopes.iter_mut().rfind(|scope| scope.label == to) else {
            return Ok(Next::Block(to));
        };
        scope.is_reached = true;
        scope.is_left |= to != natural;
        let kind = if to == natural { ExitKind::Yield } else { scope.exit };
        let is_loop = |scope: &&Scope| scope.exit == ExitKind::Break;
        let mut innermost_loop =
            self.scopes.iter().rev().take_while(|scope| scope.label != to).filter(is_loop);
        if innermost_loop.next().is_some() {
            return Err(malformed(format!(
                "the branch from %{from} to %{to} leaves a loop by no permitted exit"
            )));
        }
        Ok(Next::End(Exit::new(kind, &[])))
    }

    fn follow(&mut self, mut next: Next, natural: u32) -> Result<Exit> {
        loop {
            next = match next {
                Next::End(exit) => return Ok(exit),
                Next::Block(label) => match self.block(label)?.merge {
                    Some(merge) if merge.opcode == spv::Op::LoopMerge => self.read_loop(label, merge)?,
                    _ => self.read_block(label, natural)?,
                },
            };
        }
    }

    fn arm(&mut self, from: u32, to: u32, natural: u32) -> Result<Block> {
        self.nested(|body| {
            let next = body.jump(from, to, natural)?;
            body.follow(next, natural)
        })
    }

    fn read_loop(&mut self, header: u32, merge: &Instruction) -> Result<Next> {
        let (end, continuing) = (merge.operands[0], merge.operands[1]);
        self.open(end, ExitKind::Break)?;
        self.open(header, ExitKind::Continue)?;
        let latch = self.block(continuing)?;
        let is_bare = latch.feeds.is_empty() && latch.body.iter().all(Instruction::is_remark);
        let is_bare =
            is_bare && latch.terminator.opcode == spv::Op::Branch && latch.terminator.operands[0] == header;
        let body = self.nested(|body| {
            let first_part = |body: &mut Self, natural: u32| {
                let next = body.read_block(header, natural)?;
                body.follow(next, natural)
            };
            if continuing == header || is_bare {
                body.open(continuing, ExitKind::Continue)?;
                let exit = first_part(body, 0);
                body.scopes.pop();
                return exit;
            }
            let next = body.region(continuing, |body| first_part(body, continuing))?;
            body.follow(next, 0)
        })?;
        self.scopes.pop();
        let is_reached = self.scopes.pop().is_some_and(|scope| scope.is_reached);
        let control = if merge.operands[2] == 0 { Vec::new() } else { merge.operands[2..].to_vec() };
        self.stmts.push(Loop { body, control, ..Loop::default() }.into());
        Ok(if is_reached { Next::Block(end) } else { Next::End(Exit::new(ExitKind::Unreachable, &[])) })
    }

    fn read_block(&mut self, label: u32, natural: u32) -> Result<Next> {
        use spv::Op;
        let block = self.block(label)?;
        if std::mem::replace(&mut block.is_read, true) {
            return Err(malformed(format!(
                "control flow is not structured: %{label} is reached from two places"
            )));
        }
        let (body, terminator) = (block.body, block.terminator);
        let selection = block.merge.filter(|merge| merge.opcode == Op::SelectionMerge);
        self.locate(|location| *location = Location::default());
        body.iter().try_for_each(|instruction| self.read_instruction(instruction))?;
        let kind = match (terminator.opcode, terminator.operands, selection) {
            (Op::BranchConditional | Op::Switch, _, Some(merge)) => {
                return self.region(merge.operands[0], |body| {
                    let joins = body.joins_within(label)?;
                    body.read_selection(label, merge, merge.operands[0], &joins)
                });
            }
            (Op::BranchConditional, &[condition, then, otherwise, ..], None) if then != otherwise => {
                return self.read_conditional_exit(label, condition, [then, otherwise], natural);
            }
            (Op::Branch, &[target], _) | (Op::BranchConditional, &[_, target, ..], _) => {
                return self.jump(label, target, natural);
            }
            (Op::Switch, ..) => return Err(malformed(format!("the switch in %{label} has no merge block"))),
            (Op::Return | Op::ReturnValue, ..) => ExitKind::Return,
            (Op::Unreachable, ..) => ExitKind::Unreachable,
            (opcode, ..) => ExitKind::Terminate(opcode),
        };
        Ok(Next::End(Exit { kind, args: self.values(terminator.operands)? }))
    }

    /// Reads a branch or switch, and what follows it up to `end`. Each of `joins` ends a region of its own.
    fn read_selection(&mut self, label: u32, merge: &Instruction, end: u32, joins: &[u32]) -> Result<Exit> {
        if let [last, earlier @ ..] = joins {
            let next = self.region(*last, |body| body.read_selection(label, merge, *last, earlier))?;
            return self.follow(next, end);
        }
        let terminator = self.block(label)?.terminator;
        let mut branch = match terminator.opcode {
            spv::Op::Switch => self.read_switch(label, terminator.operands, end)?,
            _ => self.read_if(label, terminator.operands, end)?,
        };
        branch.control = spv::SelectionControl::from_bits_truncate(merge.operands[1]);
        self.stmts.push(branch.into());
        Ok(Exit::default())
    }

    fn read_if(&mut self, label: u32, operands: &[u32], end: u32) -> Result<Branch> {
        let (condition, then) = (self.value(operands[0])?, self.arm(label, operands[1], end)?);
        Ok(if operands[1] == operands[2] {
            let always = self.build(|builder| builder.number(Number::boolean(true)));
            Branch::new_if(always, then, Block::default())
        } else {
            Branch::new_if(condition, then, self.arm(label, operands[2], end)?)
        })
    }

    /// A branch without a merge block: one side leaves a region, and the other carries on.
    fn read_conditional_exit(
        &mut self,
        label: u32,
        condition: u32,
        targets: [u32; 2],
        natural: u32,
    ) -> Result<Next> {
        let leaves = |side: &usize| self.is_scope(targets[*side]);
        let goes_on = |side: &usize| {
            let repeats = |scope: &Scope| scope.label == targets[*side] && scope.exit == ExitKind::Continue;
            targets[*side] == natural || self.scopes.iter().any(repeats)
        };
        let Some(side) = (0..2).filter(leaves).min_by_key(goes_on) else {
            return Err(malformed(format!(
                "control flow is not structured: the branch in %{label} has no merge block"
            )));
        };
        let condition = self.value(condition)?;
        let mut branch = Branch::new_if(condition, Block::default(), Block::default());
        branch.arms[side] = self.arm(label, targets[side], 0)?;
        self.stmts.push(branch.into());
        self.jump(label, targets[1 - side], natural)
    }

    fn read_switch(&mut self, label: u32, operands: &[u32], end: u32) -> Result<Branch> {
        let selector = self.value(operands[0])?;
        let misfit = || malformed(format!("the cases of the switch in %{label} do not fit its selector"));
        let shape =
            self.function[selector].ty.shape().filter(|s| s.is_scalar() && s.scalar.class == Class::Int);
        let scalar = shape.ok_or_else(misfit)?.scalar;
        let mut cases = vec![Case { label: operands[1], values: SmallVec::new(), is_default: true }];
        let mut index_of = HashMap::from([(operands[1], 0)]);
        for pair in operands[2..].chunks(if scalar.bits == 64 { 3 } else { 2 }) {
            let (&target, literal) = pair.split_last().ok_or_else(misfit)?;
            let index = *index_of.entry(target).or_insert(cases.len());
            if index == cases.len() {
                cases.push(Case { label: target, values: SmallVec::new(), is_default: false });
            }
            cases[index].values.push(wide_literal(literal, scalar).ok_or_else(misfit)?);
        }
        index_of.retain(|&target, _| !self.is_scope(target));
        let falls_to: Vec<Option<usize>> =
            cases.iter().map(|case| self.fall_through(case.label, &index_of)).collect::<Result<_>>()?;
        let mut is_head = vec![true; cases.len()];
        falls_to.iter().flatten().for_each(|&next| is_head[next] = false);

        let mut branch = Branch::new_if(selector, Block::default(), Block::default());
        (branch.cases, branch.arms) = (Vec::new(), Vec::new());
        let (mut default, mut placed) = (None, 0);
        for head in (0..cases.len()).filter(|&head| is_head[head]) {
            let chain = std::iter::successors(Some(head), |&case| falls_to[case]).take(cases.len());
            let chain: Vec<&Case> = chain.map(|case| &cases[case]).collect();
            placed += chain.len();
            let arm = self.nested(|body| body.read_cases(label, selector, &chain, end))?;
            if chain.iter().any(|case| case.is_default) {
                default = Some(arm);
            } else {
                branch.cases.push(chain.iter().flat_map(|case| case.values.iter().copied()).collect());
                branch.arms.push(arm);
            }
        }
        let default = default.filter(|_| placed == cases.len());
        branch.arms.push(
            default.ok_or_else(|| malformed(format!("the cases in %{label} fall through in a circle")))?,
        );
        Ok(branch)
    }

    /// The other case, if any, that the case at `start` falls into.
    fn fall_through(&mut self, start: u32, cases: &HashMap<u32, usize>) -> Result<Option<usize>> {
        let (mut pending, mut seen) = (vec![start], hashbrown::HashSet::new());
        while let Some(label) = pending.pop().filter(|_| cases.len() > 1) {
            if !seen.insert(label) || self.is_scope(label) {
                continue;
            } else if label != start && cases.contains_key(&label) {
                return Ok(Some(cases[&label]));
            }
            let block = self.block(label)?;
            // Only a branch at the case's own level may fall through, so nested switches can be skipped.
            match (block.terminator.opcode, block.terminator.operands, block.merge) {
                (spv::Op::Branch, targets, _) => pending.extend(targets),
                (spv::Op::BranchConditional, operands, _) => pending.extend(&operands[1..3]),
                (_, _, merge) => pending.extend(merge.map(|merge| merge.operands[0])),
            }
        }
        Ok(None)
    }

    /// Reads cases that fall into one another. Each but the last is guarded by a test of the selector.
    fn read_cases(&mut self, header: u32, selector: Value, chain: &[&Case], end: u32) -> Result<Exit> {
        let mut is_running = None;
        for (at, pair) in chain.windows(2).enumerate() {
            let (case, following) = (pair[0], pair[1].label);
            let starts_here = self.build(|builder| match case.is_default {
                true => {
                    let later =
                        selects(builder, selector, chain[at + 1..].iter().flat_map(|case| &case.values));
                    builder.pure(Op::Not, Type::BOOL, &[later])
                }
                false => selects(builder, selector, case.values.iter()),
            });
            let runs = is_running.map_or(starts_here, |before: Value| {
                self.build(|builder| builder.pure(Op::Or, Type::BOOL, &[before, starts_here]))
            });
            is_running = Some(runs);
            // The next case's phis get the header's values first; falling through overwrites them.
            self.jump(header, following, 0)?;
            let arm = self.nested(|body| {
                let first = if at == 0 { body.jump(header, case.label, 0)? } else { Next::Block(case.label) };
                Ok(match body.region(following, |body| body.follow(first, following))? {
                    Next::Block(_) => Exit::default(),
                    Next::End(exit) => exit,
                })
            })?;
            self.stmts.push(Branch::new_if(runs, arm, Block::default()).into());
        }
        let last = chain[chain.len() - 1].label;
        let next = if chain.len() == 1 { self.jump(header, last, end)? } else { Next::Block(last) };
        self.follow(next, end)
    }
}

/// Whether `selector` is one of `values`.
fn selects<'v>(builder: &mut Builder, selector: Value, values: impl Iterator<Item = &'v u64>) -> Value {
    let shape = builder.function[selector].ty.shape().expect("an integer selector");
    let never = builder.number(Number::boolean(false));
    values.fold(never, |so_far, &value| {
        let value = builder.number(Number::splat(shape, value));
        let equal = builder.pure(Op::IEq, Type::BOOL, &[selector, value]);
        builder.pure(Op::Or, Type::BOOL, &[so_far, equal])
    })
}
