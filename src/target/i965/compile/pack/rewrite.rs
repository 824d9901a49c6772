//! Puts a vector operation in the place of each group, whose scalars become its lanes.
//!
//! Operands are built as constructs of scalars. Rules then make swizzles of them.

use super::groups::{Groups, Lanes};
use super::{distinct, look_through};
use crate::ir::{
    Args, Block, Builder, Declarations, ExitKind, Flags, Function, Inst, Kind, Number, Op, Scalar, Stmt,
    Type, Value,
};
use cranelift_entity::EntitySet;
use hashbrown::HashMap;
use smallvec::SmallVec;

struct Rewriter<'r> {
    builder: Builder<'r>,
    groups: &'r Groups,
    placed: EntitySet<Value>,
    /// For a store: the lanes that it and its neighbours take from one group, and which is its own.
    shuffled: HashMap<Value, (Lanes, u32)>,
}

/// For each phi that remains, the indices of those that it stands for.
type Packing = Vec<SmallVec<[usize; 4]>>;

pub fn run(
    function: &mut Function,
    declarations: &mut Declarations,
    groups: &Groups,
    body: &mut Block,
    outputs: &[Lanes],
) {
    // What is packed together depends on the other outputs, so it must not decide how anything is rounded.
    let arithmetic = function.values.values_mut().filter(|inst| matches!(inst.kind, Kind::Pure(_)));
    arithmetic.for_each(|inst| inst.flags = Flags::FAST_MATH);
    let (stored, mut shuffled) = (|store: Value| function[store].args[1], HashMap::new());
    for stores in outputs {
        for run in stores.chunk_by(|&a, &b| groups.leader(stored(a)) == groups.leader(stored(b))) {
            let (lanes, members): (Lanes, _) =
                (run.iter().map(|&own| stored(own)).collect(), groups.members(stored(run[0])));
            if lanes != members && distinct(lanes.iter().copied()).len() == members.len() {
                shuffled.extend(run.iter().zip(0..).map(|(&store, at)| (store, (lanes.clone(), at))));
            }
        }
    }
    let builder = Builder::new(function, declarations);
    Rewriter { builder, groups, placed: EntitySet::new(), shuffled }.block(
        body,
        &Vec::new(),
        [&Vec::new(); 2],
    );
}

impl Rewriter<'_> {
    fn vector_type(&self, lanes: &[Value]) -> Type {
        let scalar = self.builder.function[lanes[0]].ty.shape().map_or(Scalar::I32, |shape| shape.scalar);
        scalar.times(lanes.len() as u8).into()
    }

    fn exact(&mut self, op: Op, ty: Type, args: &[Value]) -> Value {
        let value = self.builder.pure(op, ty, args);
        self.builder.function[value].flags = Flags::FAST_MATH;
        value
    }

    /// A vector of these scalars.
    fn gather(&mut self, lanes: &[Value]) -> Value {
        let (ty, Builder { function, declarations, .. }) = (self.vector_type(lanes), &self.builder);
        let constants: Option<_> = lanes.iter().map(|&lane| function.integer(lane, declarations)).collect();
        match (lanes, constants.zip(ty.shape()), look_through(function, lanes)) {
            (&[only], ..) => only,
            (_, Some((lanes, shape)), _) => self.builder.number(Number { shape, lanes }),
            (_, _, Some((Op::AtMost, inner))) => self.gather(&inner),
            (_, _, Some((op, inner))) => {
                let inner = self.gather(&inner);
                self.exact(op, ty, &[inner])
            }
            _ if distinct(lanes.iter().copied()).len() == 1 => self.builder.pure(Op::Splat, ty, &lanes[..1]),
            _ => self.builder.pure(Op::Construct, ty, lanes),
        }
    }

    /// Makes each scalar a lane of a vector.
    fn scatter(&mut self, vector: Value, members: &[Value]) {
        for (&member, lane) in members.iter().zip(0..) {
            let (lane, ty) = (self.builder.number(Number::index(lane)), self.builder.function[member].ty);
            self.builder.function[member] = Inst::new(Kind::Pure(Op::Extract), ty, &[vector, lane]);
            self.builder.stmts.push(Stmt::Inst(member));
        }
    }

    /// Appends a group, after any that it needs.
    fn place(&mut self, value: Value) {
        let mut pending = vec![self.groups.leader(value)];
        while let Some(&leader) = pending.last() {
            let known = pending.len();
            if !self.placed.contains(leader) {
                pending.extend(
                    self.groups.needs(leader).into_iter().rev().filter(|&own| !self.placed.contains(own)),
                );
            }
            if pending.len() == known && pending.pop().is_some() && self.placed.insert(leader) {
                self.group(leader);
            }
        }
    }

    fn group(&mut self, leader: Value) {
        let (members, inst) = (self.groups.members(leader), self.builder.function[leader].clone());
        if let (Kind::Pure(op), 2..) = (inst.kind, members.len()) {
            let operand = |at: usize| {
                let lanes: Lanes =
                    members.iter().map(|&member| self.builder.function[member].args[at]).collect();
                let is_one_condition =
                    op == Op::Select && at == 0 && lanes.iter().all(|&lane| lane == lanes[0]);
                self.gather(if is_one_condition { &lanes[..1] } else { &lanes })
            };
            let args: Args = (0..inst.args.len()).map(operand).collect();
            let vector = self.exact(op, self.vector_type(&members), &args);
            return self.scatter(vector, &members);
        } else if inst.kind == Kind::Pure(Op::Construct) {
            let vector = self.gather(&inst.args);
            self.builder.function[leader] = Inst::new(Kind::Pure(Op::Copy), inst.ty, &[vector]);
        } else if let Some((lanes, own)) = self.shuffled.remove(&leader) {
            let vector = self.gather(&lanes);
            let moved = self.builder.pure(Op::Moved, self.vector_type(&lanes), &[vector]);
            self.builder.function[leader].args[1] = self.builder.extract(moved, own);
        }
        self.builder.stmts.push(Stmt::Inst(leader));
    }

    /// Gives the packing of some phis, and the phis that stand for them.
    fn pack_phis(&mut self, phis: &[Value]) -> (Packing, Vec<Value>) {
        let indices: HashMap<Value, usize> = phis.iter().copied().zip(0..).collect();
        let leaders = phis.iter().filter(|&&phi| self.groups.leader(phi) == phi);
        let pack = |&leader: &Value| {
            let members = self.groups.members(leader);
            let phi = if members.len() == 1 {
                leader
            } else {
                self.builder.function.phi(self.vector_type(&members))
            };
            (members.iter().map(|member| indices[member]).collect(), phi)
        };
        leaders.map(pack).unzip()
    }

    /// Puts packed phis in the place of the old ones, which become their lanes.
    fn unpack_phis(&mut self, phis: &mut Vec<Value>, packing: &Packing, packed: Vec<Value>) {
        for (indices, &vector) in packing.iter().zip(&packed).filter(|(indices, _)| indices.len() > 1) {
            self.scatter(vector, &indices.iter().map(|&at| phis[at]).collect::<Lanes>());
        }
        *phis = packed;
    }

    fn feed(&mut self, packing: &Packing, args: &[Value]) -> Args {
        packing
            .iter()
            .map(|indices| self.gather(&indices.iter().map(|&at| args[at]).collect::<Lanes>()))
            .collect()
    }

    /// Rewrites a block, whose statements follow those that the builder has.
    fn block(&mut self, block: &mut Block, yields: &Packing, [params, results]: [&Packing; 2]) {
        for mut stmt in std::mem::take(&mut block.stmts) {
            if let Stmt::Inst(value) = stmt {
                self.place(value);
                continue;
            }
            let (packing, packed) = self.pack_phis(stmt.results());
            let (mut outer, phis) = match &mut stmt {
                Stmt::Branch(branch) => {
                    let outer = std::mem::take(&mut self.builder.stmts);
                    branch.arms.iter_mut().for_each(|arm| self.block(arm, &packing, [params, results]));
                    (outer, &mut branch.results)
                }
                Stmt::Loop(repeat) => {
                    let (carried, params) = self.pack_phis(&repeat.params);
                    repeat.inits = self.feed(&carried, &repeat.inits).into_vec();
                    let outer = std::mem::take(&mut self.builder.stmts);
                    self.unpack_phis(&mut repeat.params, &carried, params);
                    self.block(&mut repeat.body, &Vec::new(), [&carried, &packing]);
                    (outer, &mut repeat.results)
                }
                Stmt::Inst(_) => continue,
            };
            self.unpack_phis(phis, &packing, packed);
            outer.push(stmt);
            outer.append(&mut self.builder.stmts);
            self.builder.stmts = outer;
        }
        block.exit.args = match block.exit.kind {
            ExitKind::Yield => self.feed(yields, &block.exit.args),
            ExitKind::Continue => self.feed(params, &block.exit.args),
            ExitKind::Break => self.feed(results, &block.exit.args),
            _ => Args::new(),
        };
        block.stmts = std::mem::take(&mut self.builder.stmts);
    }
}
