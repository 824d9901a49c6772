//! Calls, branches and loops.

use super::{Frame, Lane, Lanes, Lowered, Lowerer, carrier};
use crate::backend::Result;
use crate::cfg::inline::unify_returns;
use crate::ir::meaning::Domain;
use crate::ir::{
    Args, Block, Branch, Declarations, EntryPoint, Exit, ExitKind, FuncId, Function, Inst, Intrinsic, Kind,
    Loop, Module, Op, Raw, Scalar, Stmt, Type, Value, spv,
};
use crate::{Error, deeper};
use cranelift_entity::SecondaryMap;
use hashbrown::HashMap;

const DEMOTE: spv::Op = spv::Op::DemoteToHelperInvocation;

/// The functions that an entry point reaches, each with no return but the one at its end.
pub(super) fn prepare(
    module: &Module,
    entry: &EntryPoint,
    declarations: &mut Declarations,
) -> Result<HashMap<FuncId, Function>> {
    let order = module.call_order([entry.function]).ok_or_else(|| Error::Unsupported("recursion".into()))?;
    let prepare = |id: FuncId| {
        let mut function = module.functions[id].clone();
        if entry.stage == spv::ExecutionModel::Vertex {
            crate::egraph::guard_afresh(&mut function, declarations);
        }
        let (mut body, mut may_loop) = (std::mem::take(&mut function.body), false);
        let mut kills = Kills { function: &mut function, declarations, is_any: false };
        kills.block(&mut body, &mut may_loop);
        if kills.is_any && id != entry.function {
            return Err(Error::Unsupported("a discard in a function that is too large to inline".into()));
        }
        function.body = body;
        unify_returns(&mut function, declarations);
        Ok((id, function))
    };
    order.into_iter().map(prepare).collect()
}

/// A discarded invocation carries on as a helper, which costs least. Where it might then never leave a loop,
/// this makes it return as well.
struct Kills<'a> {
    function: &'a mut Function,
    declarations: &'a mut Declarations,
    is_any: bool,
}

impl Kills<'_> {
    fn block(&mut self, block: &mut Block, may_loop: &mut bool) {
        if let ExitKind::Terminate(_) = block.exit.kind {
            self.is_any = true;
            if *may_loop {
                let demote = Raw { opcode: DEMOTE, operands: Vec::new() };
                let demote = Intrinsic::new(demote, Type::Void, self.declarations);
                let kind = Kind::Intrinsic(self.declarations.intrinsics.intern(demote));
                block.stmts.push(Stmt::Inst(self.function.add(Inst::new(kind, Type::Void, &[]))));
                block.exit = Exit::new(ExitKind::Return, &[]);
            }
        }
        for stmt in block.stmts.iter_mut().rev() {
            *may_loop |= match stmt {
                Stmt::Inst(value) => matches!(self.function[*value].kind, Kind::Call(_)),
                Stmt::Branch(_) => stmt.blocks().iter().any(has_loop),
                Stmt::Loop(_) => true,
            };
            stmt.blocks_mut().iter_mut().for_each(|inner| self.block(inner, may_loop));
        }
    }
}

fn has_loop(block: &Block) -> bool {
    block.stmts.iter().any(|stmt| matches!(stmt, Stmt::Loop(_)) || stmt.blocks().iter().any(has_loop))
}

fn flatten(lanes: &[Lane]) -> impl Iterator<Item = Value> {
    lanes.iter().flat_map(|lane| std::iter::once(lane.low).chain(lane.high))
}

impl Lowerer<'_> {
    pub(super) fn call(&mut self, id: FuncId, args: Vec<Lowered>) -> Result<Lowered> {
        let function = &self.functions[&id];
        let mut frame = Frame { function, values: SecondaryMap::with_capacity(function.values.len()) };
        function.params.iter().zip(args).for_each(|(&(param, _), arg)| frame.values[param] = arg);
        let exit = deeper(|| self.block(&mut frame, &function.body))?;
        match exit.kind {
            ExitKind::Return => self.regroup(function.result, &mut exit.args.into_iter()),
            _ => self.constant_lanes(function.result, &[]),
        }
        .map(Lowered::Lanes)
    }

    /// Takes the scalars of one value of the source.
    fn regroup(&self, ty: Type, values: &mut impl Iterator<Item = Value>) -> Result<Lanes> {
        let lane = |scalar: Scalar| {
            Some(Lane { low: values.next()?, high: if scalar.bits == 64 { values.next() } else { None } })
        };
        Ok(self.scalars(ty)?.into_iter().filter_map(lane).collect())
    }

    fn define(&self, frame: &mut Frame, phis: &[Value], values: &[Value]) -> Result<()> {
        let values = &mut values.iter().copied();
        for &phi in phis {
            frame.values[phi] = Lowered::Lanes(self.regroup(frame.function[phi].ty, values)?);
        }
        Ok(())
    }

    fn flat(&mut self, frame: &Frame, values: &[Value]) -> Result<Args> {
        let mut flat = Args::new();
        for &value in values {
            flat.extend(flatten(&self.lanes(frame, value)?));
        }
        Ok(flat)
    }

    /// Lowers into a block of its own.
    pub(super) fn nested(&mut self, fill: impl FnOnce(&mut Self) -> Result<Exit>) -> Result<Block> {
        let outer = std::mem::take(&mut self.builder.stmts);
        let exit = deeper(|| fill(self))?;
        Ok(Block { stmts: std::mem::replace(&mut self.builder.stmts, outer), exit })
    }

    /// Appends the statements of a block, and gives its exit.
    fn block(&mut self, frame: &mut Frame, block: &Block) -> Result<Exit> {
        for stmt in &block.stmts {
            match stmt {
                &Stmt::Inst(value) => frame.values[value] = self.instruction(frame, value)?,
                Stmt::Branch(branch) => match self.arms(frame, branch, 0)? {
                    Exit { kind: ExitKind::Yield, args } => self.define(frame, &branch.results, &args)?,
                    jump => return Ok(jump),
                },
                Stmt::Loop(repeat) => self.repeat(frame, repeat)?,
            }
            self.failure.take().map_or(Ok(()), Err)?;
        }
        match block.exit.kind {
            ExitKind::Terminate(spv::Op::Kill | spv::Op::TerminateInvocation) => {
                self.intrinsic(DEMOTE, Type::Void, &[], &[]);
            }
            ExitKind::Terminate(other) => return Err(Error::Unsupported(format!("Op{other:?}"))),
            _ => {}
        }
        Ok(Exit { kind: block.exit.kind, args: self.flat(frame, &block.exit.args)? })
    }

    /// Appends a chain of `if`s that chooses among the arms from `first` on, and gives their joint exit.
    fn arms(&mut self, frame: &mut Frame, branch: &Branch, first: usize) -> Result<Exit> {
        let Some(cases) = branch.cases.get(first) else { return self.block(frame, &branch.arms[first]) };
        let selector = self.tensor(frame, branch.selector)?;
        let (scalar, selector) = (selector.shape.scalar, selector.lanes[0]);
        let mut condition = None;
        for &case in cases {
            let is_case = match (scalar, case) {
                (Scalar::BOOL, 1) => selector.low,
                (Scalar::BOOL, _) => self.op(Op::Not, &[selector.low]),
                _ => {
                    let case = self.constant(scalar, case);
                    self.primitive(Op::IEq, scalar, Scalar::BOOL, &[selector, case]).low
                }
            };
            condition = Some(condition.map_or(is_case, |others| self.op(Op::Or, &[others, is_case])));
        }
        let condition = condition.unwrap_or_else(|| self.bits(Scalar::BOOL, 0));
        match self.known(condition) {
            Some(0) => return deeper(|| self.arms(frame, branch, first + 1)),
            Some(_) => return self.block(frame, &branch.arms[first]),
            None => {}
        }
        let then = self.nested(|this| this.block(frame, &branch.arms[first]))?;
        let otherwise = self.nested(|this| this.arms(frame, branch, first + 1))?;
        Ok(self.fork(condition, then, otherwise))
    }

    /// Appends an `if`. If one arm jumps, the other follows the `if` instead of standing in it.
    pub(super) fn fork(&mut self, condition: Value, mut then: Block, mut otherwise: Block) -> Exit {
        let rank = |block: &Block| match block.exit.kind {
            ExitKind::Unreachable => 0,
            ExitKind::Terminate(_) => 1,
            ExitKind::Break => 2,
            ExitKind::Continue => 3,
            _ => 4,
        };
        if rank(&then) == rank(&otherwise) {
            let (mut exit, others) = (std::mem::take(&mut then.exit), std::mem::take(&mut otherwise.exit));
            let mut branch = Branch::new_if(condition, then, otherwise);
            for (arg, other) in exit.args.iter_mut().zip(others.args).filter(|(arg, other)| **arg != *other) {
                branch.arms[0].exit.args.push(*arg);
                branch.arms[1].exit.args.push(other);
                *arg = self.builder.function.phi(self.builder.function[other].ty);
                branch.results.push(*arg);
            }
            self.builder.stmts.push(branch.into());
            return exit;
        }
        let (condition, mut jumping, mut rest) = match rank(&then) < rank(&otherwise) {
            true => (condition, then, otherwise),
            false => (self.op(Op::Not, &[condition]), otherwise, then),
        };
        if let ExitKind::Terminate(_) = jumping.exit.kind {
            jumping.exit = Exit::default();
        }
        if jumping.exit.kind != ExitKind::Unreachable {
            self.builder.stmts.push(Branch::new_if(condition, jumping, Block::default()).into());
        }
        self.builder.stmts.append(&mut rest.stmts);
        rest.exit
    }

    fn phis(&mut self, frame: &Frame, source: &[Value]) -> Result<Vec<Value>> {
        let mut phis = Vec::new();
        for &phi in source {
            for scalar in self.scalars(frame.function[phi].ty)? {
                let ty = carrier(scalar).times(1).into();
                phis.extend((0..scalar.bits.div_ceil(32)).map(|_| self.builder.function.phi(ty)));
            }
        }
        Ok(phis)
    }

    fn repeat(&mut self, frame: &mut Frame, repeat: &Loop) -> Result<()> {
        let inits = self.flat(frame, &repeat.inits)?.into_vec();
        let (params, results) = (self.phis(frame, &repeat.params)?, self.phis(frame, &repeat.results)?);
        self.define(frame, &repeat.params, &params)?;
        let mut body = self.nested(|this| this.block(frame, &repeat.body))?;
        if !matches!(body.exit.kind, ExitKind::Break | ExitKind::Continue) {
            let zeros = results.iter().map(|&result| self.bits(self.scalar_of(result), 0));
            body.exit = Exit { kind: ExitKind::Break, args: zeros.collect() };
        }
        self.define(frame, &repeat.results, &results)?;
        self.builder.stmts.push(Loop { params, inits, body, results, control: Vec::new() }.into());
        Ok(())
    }
}
