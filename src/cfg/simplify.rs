//! Folds constants, constant branches and trivial phis, and drops what cannot be reached.

use super::Renames;
use crate::context::Context;
use crate::ir::{
    Args, Block, Branch, Builder, ConstId, Constant, Exit, ExitKind, Flags, Function, Inst, Kind, Loop, Op,
    Stmt, Type, Value,
};
use cranelift_entity::SecondaryMap;
use smallvec::SmallVec;

pub const IDS: [&str; 6] =
    ["const-fold", "select-undef", "constant-branch", "trivial-phi", "loop-terminator", "single-trip-loop"];

/// Says whether it removed a branch or a phi, which may give the rules more to do.
pub fn run(function: &mut Function, context: &mut Context) -> bool {
    let mut body = std::mem::take(&mut function.body);
    let (renames, defined_at) = (Renames::default(), SecondaryMap::with_capacity(function.values.len()));
    let mut simplifier = Simplifier { function, context, renames, defined_at, now: 0, has_changed: false };
    simplifier.block(&mut body);
    simplifier.function.body = body;
    simplifier.has_changed
}

/// Keeps the values whose flag is set.
pub fn retain_flagged<C: FromIterator<Value> + std::ops::Deref<Target = [Value]>>(
    values: &mut C,
    keep: &[bool],
) {
    if keep.contains(&false) {
        *values = values.iter().zip(keep).filter(|&(_, &is_kept)| is_kept).map(|(&value, _)| value).collect();
    }
}

struct Simplifier<'a, 'c> {
    function: &'a mut Function,
    context: &'a mut Context<'c>,
    renames: Renames,
    /// Times count statements in program order; 0 is for values that stand in no block.
    defined_at: SecondaryMap<Value, u32>,
    now: u32,
    has_changed: bool,
}

impl Simplifier<'_, '_> {
    fn note(&mut self, id: &'static str) {
        self.has_changed = true;
        self.context.applied.count(id);
    }

    fn block(&mut self, block: &mut Block) {
        let mut stmts = Vec::with_capacity(block.stmts.len());
        block.exit = self.splice(std::mem::take(block), &mut stmts);
        block.stmts = stmts;
    }

    /// Appends the simplified statements of `block` to `out`, and gives its exit.
    fn splice(&mut self, mut block: Block, out: &mut Vec<Stmt>) -> Exit {
        for stmt in block.stmts {
            self.now += 1;
            let exit = match stmt {
                Stmt::Inst(value) => {
                    if self.instruction(value) {
                        self.select_defined_lanes(value, out);
                        out.push(stmt);
                    }
                    None
                }
                Stmt::Branch(branch) => self.branch(branch, out),
                Stmt::Loop(repeat) => self.repetition(repeat, out),
            };
            if let Some(exit) = exit {
                return exit;
            }
        }
        self.renames.apply(&mut block.exit.args);
        block.exit
    }

    /// Says whether the instruction stays.
    fn instruction(&mut self, value: Value) -> bool {
        self.renames.apply(&mut self.function[value].args);
        self.defined_at[value] = self.now;
        let Kind::Pure(op) = self.function[value].kind else { return true };
        let Some(replacement) = self.fold(op, value) else { return true };
        self.renames.set(value, replacement);
        false
    }

    /// The lanes of a vector that is a constant, or is made of scalars.
    fn lanes(&mut self, vector: Value) -> Option<Args> {
        let inst = &self.function[vector];
        match inst.kind {
            Kind::Pure(Op::Construct) => Some(inst.args.clone()),
            Kind::Const(id) => {
                let Constant::Number(number) = self.context.declarations.constants[id].clone() else {
                    return None;
                };
                let mut builder = Builder::new(self.function, self.context.declarations);
                (0..number.shape.rows.into()).map(|at| Some(builder.number(number.part(at)?))).collect()
            }
            _ => None,
        }
    }

    /// `select-undef` in each channel: a choice between vectors becomes a vector of the choices that remain.
    fn select_defined_lanes(&mut self, value: Value, out: &mut Vec<Stmt>) -> Option<()> {
        let inst = &self.function[value];
        let (Kind::Pure(Op::Select), &[condition, a, b]) = (inst.kind, &inst.args[..]) else { return None };
        let ty: Type = inst.ty.shape().filter(|shape| shape.is_vector())?.parts().0.into();
        let is_undef = |function: &Function, lane: Value| function[lane].kind == Kind::Undef;
        let has_gap = |arm: Value| self.function[arm].args.iter().any(|&lane| is_undef(self.function, lane));
        if self.function[condition].ty != Type::BOOL
            || !(has_gap(a) || has_gap(b))
            || !self.context.applied.allows("select-undef")
        {
            return None;
        }
        let pairs: Vec<(Value, Value)> = self.lanes(a)?.into_iter().zip(self.lanes(b)?).collect();
        pairs.iter().find(|&&(a, b)| is_undef(self.function, a) != is_undef(self.function, b))?;
        let choose = |(a, b): (Value, Value)| {
            if a == b || is_undef(self.function, b) {
                return a;
            } else if is_undef(self.function, a) {
                return b;
            }
            let args = Args::from_slice(&[condition, a, b]);
            let lane = self.function.add(Inst { ty, args, ..self.function[value].clone() });
            self.defined_at[lane] = self.now;
            out.push(Stmt::Inst(lane));
            lane
        };
        let lanes = pairs.into_iter().map(choose).collect();
        let inst = &mut self.function[value];
        (inst.kind, inst.args) = (Kind::Pure(Op::Construct), lanes);
        inst.flags &= Flags::MEDIUMP | Flags::NONUNIFORM;
        self.note("select-undef");
        Some(())
    }

    fn fold(&mut self, op: Op, value: Value) -> Option<Value> {
        let inst = &self.function[value];
        let (ty, first) = (inst.ty, *inst.args.first()?);
        let kind = |at: usize| self.function[inst.args[at]].kind;
        match op {
            Op::Extract | Op::Swizzle | Op::Copy if kind(0) == Kind::Undef => {
                return Some(self.function.undef(ty));
            }
            // Rules see numbers only, and a pointer must be followed before it can be promoted.
            Op::Copy if ty.shape().is_none() && !inst.flags.contains(Flags::NONUNIFORM) => {
                return Some(first);
            }
            Op::Select
                if (kind(1) == Kind::Undef || kind(2) == Kind::Undef)
                    && self.context.applied.allows("select-undef") =>
            {
                self.context.applied.count("select-undef");
                return Some(inst.args[if kind(1) == Kind::Undef { 2 } else { 1 }]);
            }
            _ => {}
        }
        let constant =
            |&arg: &Value| if let Kind::Const(id) = self.function[arg].kind { Some(id) } else { None };
        let operands: SmallVec<[ConstId; 4]> = inst.args.iter().map(constant).collect::<Option<_>>()?;
        // Guards are not known yet, so what a driver may round its own way waits for the e-graph.
        let folded = self.context.fold(op, ty, inst.flags | Flags::GUARDED, &operands)?;
        self.context.applied.count("const-fold");
        Some(self.function.free_value(Kind::Const(folded), ty))
    }

    /// Gives `phis` the values of `exit` if that is of `kind`, and otherwise returns it.
    fn fall_out(&mut self, exit: Exit, kind: ExitKind, phis: &[Value]) -> Option<Exit> {
        if exit.kind != kind {
            return Some(exit);
        }
        phis.iter().zip(exit.args).for_each(|(&phi, arg)| self.renames.set(phi, arg));
        None
    }

    /// Replaces each phi whose inputs are one value that is defined before `start`, or undefined, or the phi
    /// itself. Says which phis remain.
    fn drop_trivial(&mut self, phis: &mut Vec<Value>, edges: &[&[Value]], start: u32) -> Vec<bool> {
        let mut keep = Vec::with_capacity(phis.len());
        for (at, &phi) in phis.iter().enumerate() {
            let inputs = || edges.iter().map(|args| self.renames.get(args[at])).filter(|&input| input != phi);
            let mut defined = inputs().filter(|&input| self.function[input].kind != Kind::Undef);
            let first = defined.next();
            let is_early = |value: Value| {
                self.function[value].kind.is_free() || (1..start).contains(&self.defined_at[value])
            };
            let loses_mark = |value: Value| {
                (self.function[phi].flags - self.function[value].flags).contains(Flags::NONUNIFORM)
            };
            let has_undef = first.is_some() && inputs().any(|input| Some(input) != first);
            let id = if has_undef { "select-undef" } else { "trivial-phi" };
            let is_needed = first.is_some_and(|first| {
                !is_early(first) || loses_mark(first) || defined.any(|other| other != first)
            });
            keep.push(is_needed || !self.context.applied.allows(id));
            if keep[at] {
                self.defined_at[phi] = self.now;
                continue;
            }
            let value = first.unwrap_or_else(|| self.function.undef(self.function[phi].ty));
            self.renames.set(phi, value);
            self.note(id);
        }
        retain_flagged(phis, &keep);
        keep
    }

    /// Returns the exit that ends the enclosing block, if control does not carry on.
    fn branch(&mut self, mut branch: Box<Branch>, out: &mut Vec<Stmt>) -> Option<Exit> {
        branch.selector = self.renames.get(branch.selector);
        let selector = self.function.integer(branch.selector, self.context.declarations);
        let is_decided = branch.arms.len() == 1 || self.function[branch.selector].kind == Kind::Undef;
        if let Some(selector) =
            selector.or(is_decided.then_some(0)).filter(|_| self.context.applied.allows("constant-branch"))
        {
            self.note("constant-branch");
            let arm = branch.arms.swap_remove(branch.arm_for(selector));
            let exit = self.splice(arm, out);
            return self.fall_out(exit, ExitKind::Yield, &branch.results);
        }
        let start = self.now;
        branch.arms.iter_mut().for_each(|arm| self.block(arm));
        let yields = |arm: &&Block| arm.exit.kind == ExitKind::Yield;
        let yielding = branch.arms.iter().filter(yields).count();
        if yielding < 2
            && self.function[branch.selector].ty == Type::BOOL
            && self.context.applied.allows("loop-terminator")
        {
            // The arm that carries on moves out, so that its values need no phis.
            let rank = |arm: &Block| (arm.exit.kind == ExitKind::Yield, arm.exit.kind == ExitKind::Continue);
            let side = usize::from(rank(&branch.arms[1]) >= rank(&branch.arms[0]));
            let (mut arm, results) =
                (std::mem::take(&mut branch.arms[side]), std::mem::take(&mut branch.results));
            self.context.applied.add(
                "loop-terminator",
                u32::from(!arm.stmts.is_empty() && branch.arms[1 - side].exit.kind == ExitKind::Break),
            );
            out.push(Stmt::Branch(branch));
            out.append(&mut arm.stmts);
            return self.fall_out(arm.exit, ExitKind::Yield, &results);
        }
        let edges: Vec<&[Value]> = branch.arms.iter().filter(yields).map(|arm| &arm.exit.args[..]).collect();
        let keep = self.drop_trivial(&mut branch.results, &edges, start);
        for arm in branch.arms.iter_mut().filter(|arm| arm.exit.kind == ExitKind::Yield) {
            retain_flagged(&mut arm.exit.args, &keep);
        }
        out.push(Stmt::Branch(branch));
        (yielding == 0).then(|| Exit::new(ExitKind::Unreachable, &[]))
    }

    fn repetition(&mut self, mut repeat: Box<Loop>, out: &mut Vec<Stmt>) -> Option<Exit> {
        let start = self.now;
        let Loop { params, inits, body, results, .. } = &mut *repeat;
        self.renames.apply(inits);
        let mut edges = own_edges(body, ExitKind::Continue);
        edges.push(inits);
        let keep = self.drop_trivial(params, &edges, start);
        retain_flagged(inits, &keep);
        retain_edges(body, ExitKind::Continue, &keep);

        self.block(body);
        let (repeats, breaks) =
            (!own_edges(body, ExitKind::Continue).is_empty(), own_edges(body, ExitKind::Break));
        if !repeats
            && self.context.applied.allows("single-trip-loop")
            && params.is_empty()
            && breaks.len() == usize::from(body.exit.kind == ExitKind::Break)
        {
            self.note("single-trip-loop");
            out.append(&mut body.stmts);
            return self.fall_out(std::mem::take(&mut body.exit), ExitKind::Break, results);
        }
        self.has_changed |= !repeats && !params.is_empty();
        let (keep, ends) = (self.drop_trivial(results, &breaks, start), !breaks.is_empty());
        retain_edges(body, ExitKind::Break, &keep);
        out.push(Stmt::Loop(repeat));
        (!ends).then(|| Exit::new(ExitKind::Unreachable, &[]))
    }
}

/// The arguments of each break or each continue of a loop.
fn own_edges(body: &Block, kind: ExitKind) -> Vec<&[Value]> {
    let mut edges = Vec::new();
    body.for_each_own_exit(&mut |exit| edges.extend((exit.kind == kind).then_some(&exit.args[..])));
    edges
}

/// Keeps the flagged arguments of each break or each continue of a loop.
pub fn retain_edges(body: &mut Block, kind: ExitKind, keep: &[bool]) {
    if keep.contains(&false) {
        body.for_each_own_exit_mut(&mut |exit| {
            if exit.kind == kind {
                retain_flagged(&mut exit.args, keep);
            }
        });
    }
}
