//! Removes jumps to the end of a region: early returns, `continue` before a continue construct, and breaks
//! out of a switch.
//!
//! The code after a jump moves into the one arm that does not take it, or else behind a test of a flag.

use crate::ir::{Args, Block, Branch, Builder, Exit, ExitKind, Kind, Number, Op, Stmt, Type, Value};

/// Appends the statements of `block`, in which `Leave(label)` jumps to the end, without such jumps.
///
/// Returns the block's exit, which is a yield if control can carry on after it. Flags are variables.
pub fn lower(builder: &mut Builder, mut block: Block, label: u32) -> Exit {
    let outer = std::mem::take(&mut builder.stmts);
    let mut lowering = Lowering { builder, leave: ExitKind::Leave(label), flag: None };
    lowering.leave_loops(&mut block);
    lowering.nest(&mut block, &[], false);
    builder.stmts.splice(0..0, outer);
    builder.stmts.append(&mut block.stmts);
    block.exit
}

struct Lowering<'b, 'a> {
    /// Its statements are those that go before the region.
    builder: &'b mut Builder<'a>,
    leave: ExitKind,
    /// The variable that says whether the jump has been taken.
    flag: Option<Value>,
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
        let Some(at) = block.stmts.iter().position(|stmt| stmt.blocks().iter().any(|arm| self.leaves(arm)))
        else {
            if block.exit.kind == self.leave {
                block.stmts.extend(is_tested.then(|| self.raise_flag()));
                block.exit = Exit { kind: ExitKind::Yield, args: self.undefined(yields) };
            }
            return;
        };
        let mut rest = Block { stmts: block.stmts.split_off(at + 1), exit: std::mem::take(&mut block.exit) };
        let Some(Stmt::Branch(branch)) = block.stmts.last_mut() else { unreachable!("no loop holds a jump") };
        let carries_on: Vec<usize> =
            (0..branch.arms.len()).filter(|&arm| branch.arms[arm].exit.kind == ExitKind::Yield).collect();
        let is_last =
            rest.stmts.is_empty() && (rest.exit.kind == ExitKind::Yield || rest.exit.kind == self.leave);
        // Invocations in one arm of a switch need not run together, but those after it must.
        let is_if = self.builder.function[branch.selector].ty == Type::BOOL || branch.arms.len() == 1;
        if !(is_last && branch.results.is_empty() || carries_on.is_empty() || carries_on.len() == 1 && is_if)
        {
            let types = self.types(&branch.results);
            branch.arms.iter_mut().for_each(|arm| self.nest(arm, &types, true));
            rest.stmts.splice(0..0, self.test_flag());
            self.nest(&mut rest, yields, is_tested);
            block.stmts.append(&mut rest.stmts);
            block.exit = rest.exit;
            return;
        }
        for arm in carries_on {
            let arm = &mut branch.arms[arm];
            for (&result, &arg) in branch.results.iter().zip(&arm.exit.args) {
                let copy = &mut self.builder.function[result];
                (copy.kind, copy.args) = (Kind::Pure(Op::Copy), Args::from_slice(&[arg]));
                arm.stmts.push(Stmt::Inst(result));
            }
            arm.stmts.append(&mut rest.stmts);
            arm.exit = rest.exit.clone();
        }
        branch.results = yields.iter().map(|&ty| self.builder.function.phi(ty)).collect();
        block.exit = Exit::new(ExitKind::Yield, &branch.results);
        branch.arms.iter_mut().for_each(|arm| crate::deeper(|| self.nest(arm, yields, is_tested)));
    }
}
