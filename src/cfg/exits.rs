//! Removes jumps to the end of a region: early returns, `continue` before a continue construct, and breaks
//! out of a switch.
//!
//! The code after a jump moves into the one arm that does not take it, or else behind a test of a flag.

use crate::ir::{
    Args, Block, Branch, Builder, Exit, ExitKind, Kind, MAX_NESTING, Number, Op, Stmt, Type, Value,
};
use std::collections::VecDeque;

/// Appends the statements of `block`, in which `Leave(label)` jumps to the end, without such jumps.
///
/// Returns the block's exit, which is a yield if control can carry on after it. Flags are variables.
/// It gives up, and leaves jumps, once the result nests deeper than [`MAX_NESTING`].
pub fn lower(builder: &mut Builder, mut block: Block, label: u32) -> Exit {
    let outer = std::mem::take(&mut builder.stmts);
    let mut lowering = Lowering { builder, leave: ExitKind::Leave(label), flag: None, depth: 0 };
    lowering.leave_loops(&mut block);
    lowering.nest(&mut block, &[], false);
    let mut before = std::mem::replace(&mut builder.stmts, outer);
    builder.stmts.append(&mut before);
    builder.stmts.append(&mut block.stmts);
    block.exit
}

struct Lowering<'b, 'a> {
    /// Its statements are those that go before the region.
    builder: &'b mut Builder<'a>,
    leave: ExitKind,
    /// The variable that says whether the jump has been taken.
    flag: Option<Value>,
    depth: usize,
}

impl Lowering<'_, '_> {
    fn leaves(&self, block: &Block) -> bool {
        block.exit.kind == self.leave
            || block.stmts.iter().flat_map(Stmt::blocks).any(|inner| self.leaves(inner))
    }

    fn flag(&mut self) -> Value {
        *self.flag.get_or_insert_with(|| {
            let (flag, clear) =
                (self.builder.variable(Type::BOOL), self.builder.number(Number::boolean(false)));
            self.builder.store(flag, clear);
            flag
        })
    }

    /// The statement that `build` makes.
    fn make(&mut self, build: impl FnOnce(&mut Builder) -> Value) -> Stmt {
        build(self.builder);
        self.builder.stmts.pop().expect("one new statement")
    }

    fn raise_flag(&mut self) -> Stmt {
        let (flag, set) = (self.flag(), self.builder.number(Number::boolean(true)));
        self.make(|builder| builder.store(flag, set))
    }

    /// `if flag { leave }`.
    fn test_flag(&mut self) -> [Stmt; 2] {
        let flag = self.flag();
        let load = self.make(|builder| builder.load(flag));
        let branch = Branch::new_if(load.results()[0], Block::exiting(self.leave, &[]), Block::default());
        [load, branch.into()]
    }

    fn types(&self, values: &[Value]) -> Vec<Type> {
        values.iter().map(|&value| self.builder.function[value].ty).collect()
    }

    fn undefined(&mut self, types: &[Type]) -> Args {
        types.iter().map(|&ty| self.builder.function.undef(ty)).collect()
    }

    /// Turns each jump inside a loop into a break, with the jump repeated after the loop.
    fn leave_loops(&mut self, block: &mut Block) {
        for mut stmt in std::mem::take(&mut block.stmts) {
            stmt.blocks_mut().iter_mut().for_each(|inner| self.leave_loops(inner));
            let mut is_left = false;
            if let Stmt::Loop(repeat) = &mut stmt {
                let types = self.types(&repeat.results);
                repeat.body.for_each_block_mut(&mut |inner| {
                    if inner.exit.kind == self.leave {
                        inner.stmts.push(self.raise_flag());
                        inner.exit = Exit { kind: ExitKind::Break, args: self.undefined(&types) };
                        is_left = true;
                    }
                });
            }
            block.stmts.push(stmt);
            if is_left {
                block.stmts.extend(self.test_flag());
            }
        }
    }

    /// Makes every jump in `block` a yield of undefined values of the types `yields`, with nothing run in
    /// between. `is_tested` says that code outside the block needs the flag.
    fn nest(&mut self, block: &mut Block, yields: &[Type], is_tested: bool) {
        let Block { stmts, exit } = std::mem::take(block);
        *block = self.nested(stmts.into(), exit, yields, is_tested);
    }

    /// [`Lowering::nest`] for a block's parts. What follows a jump is handed on, and never copied.
    fn nested(&mut self, mut rest: VecDeque<Stmt>, exit: Exit, yields: &[Type], is_tested: bool) -> Block {
        if self.depth > MAX_NESTING + 1 {
            return Block { stmts: rest.into(), exit };
        }
        let mut stmts = Vec::new();
        self.depth += 1;
        let exit = loop {
            let mut branch = match rest.pop_front() {
                Some(Stmt::Branch(branch)) if branch.arms.iter().any(|arm| self.leaves(arm)) => branch,
                Some(stmt) => {
                    stmts.push(stmt);
                    continue;
                }
                None if exit.kind == self.leave => {
                    stmts.extend(is_tested.then(|| self.raise_flag()));
                    break Exit { kind: ExitKind::Yield, args: self.undefined(yields) };
                }
                None => break exit,
            };
            let carrying_on = branch.arms.iter().filter(|arm| arm.exit.kind == ExitKind::Yield).count();
            let is_last = rest.is_empty() && (exit.kind == ExitKind::Yield || exit.kind == self.leave);
            // Invocations in one arm of a switch need not run together, but those after it must.
            let is_if = self.builder.function[branch.selector].ty == Type::BOOL || branch.arms.len() == 1;
            if is_last && branch.results.is_empty() || carrying_on == 0 || carrying_on == 1 && is_if {
                self.absorb(&mut branch, rest, &exit, yields, is_tested);
                let exit = Exit::new(ExitKind::Yield, &branch.results);
                stmts.push(Stmt::Branch(branch));
                break exit;
            }
            let types = self.types(&branch.results);
            branch.arms.iter_mut().for_each(|arm| self.nest(arm, &types, true));
            stmts.push(Stmt::Branch(branch));
            self.test_flag().into_iter().rev().for_each(|stmt| rest.push_front(stmt));
        };
        self.depth -= 1;
        Block { stmts, exit }
    }

    /// Moves the rest of a block, with its exit, into the arms of `branch` that carry on.
    fn absorb(
        &mut self,
        branch: &mut Branch,
        mut rest: VecDeque<Stmt>,
        exit: &Exit,
        yields: &[Type],
        is_tested: bool,
    ) {
        let phis = yields.iter().map(|&ty| self.builder.function.phi(ty)).collect();
        let results = std::mem::replace(&mut branch.results, phis);
        for arm in &mut branch.arms {
            if arm.exit.kind != ExitKind::Yield {
                self.nest(arm, yields, is_tested);
                continue;
            }
            for (&result, &arg) in results.iter().zip(&arm.exit.args) {
                let copy = &mut self.builder.function[result];
                (copy.kind, copy.args) = (Kind::Pure(Op::Copy), Args::from_slice(&[arg]));
                arm.stmts.push(Stmt::Inst(result));
            }
            arm.stmts.drain(..).rev().for_each(|stmt| rest.push_front(stmt));
            *arm = self.nested(std::mem::take(&mut rest), exit.clone(), yields, is_tested);
        }
    }
}
