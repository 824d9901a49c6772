//! Puts the chosen nodes back among the skeleton.
//!
//! A class is computed where the input first computed it, or else just before its first reader, so the
//! input's order survives. Work is shared only under a dominating instance, so no arm gains work that it
//! did not have.

use super::extract::Choice;
use super::graph::Graph;
use super::lift::{Lifted, fed_by};
use super::node::{Head, Node};
use super::phis::{self, Input, NewPhi};
use super::slice::Scope;
use crate::cfg::Renames;
use crate::ir::{Args, Block, ConstructId, Flags, Function, Inst, Kind, LocationId, Op, Stmt, Type, Value};
use cranelift_entity::packed_option::PackedOption;
use cranelift_entity::{EntityRef, SecondaryMap};
use egg::Id;
use hashbrown::HashMap;

/// A block that is being filled.
struct OpenBlock {
    stmts: Vec<Stmt>,
    serial: u32,
}

/// Where a value was put: an index into the open blocks, and that block's serial number.
#[derive(Clone, Copy, Default)]
struct Site {
    level: u32,
    serial: u32,
}

struct Placer<'p, 'a, 'c, 'r> {
    function: &'p mut Function,
    graph: &'p Graph<'a, 'c, 'r>,
    lifted: &'p Lifted,
    choice: &'p Choice,
    scope: Scope<'p>,
    open: Vec<OpenBlock>,
    serials: u32,
    /// Each open loop, and the level of the block that holds it.
    loops: Vec<(ConstructId, u32)>,
    new_phis: Vec<NewPhi>,
    /// The phi that was made for each node of a rule's.
    made: HashMap<Id, Value>,
    constructs: usize,
    values: Vec<PackedOption<Value>>,
    sites: SecondaryMap<Value, Site>,
    /// Shares equal instructions between what is rewritten and what stays.
    numbering: HashMap<(Kind, Type, Flags, Args), Value>,
    renames: Renames,
    location: PackedOption<LocationId>,
}

pub fn run(function: &mut Function, graph: &Graph, lifted: &Lifted, choice: &Choice, scope: Scope) {
    let _span = tracing::info_span!("place").entered();
    let mut body = std::mem::take(&mut function.body);
    let mut placer = Placer {
        sites: SecondaryMap::with_capacity(2 * function.values.len()),
        function,
        graph,
        lifted,
        choice,
        scope,
        open: Vec::new(),
        serials: 0,
        loops: Vec::new(),
        new_phis: Vec::new(),
        made: HashMap::new(),
        constructs: 0,
        values: vec![None.into(); graph.egraph.nodes().len()],
        numbering: HashMap::new(),
        renames: Renames::default(),
        location: None.into(),
    };
    placer.block(&mut body, &[], [&[], &[]]);
    placer.new_phis.sort_by_key(|new| new.construct);
    phis::attach(&mut body, &mut &placer.new_phis[..], &mut 0);
    function.body = body;
}

impl Placer<'_, '_, '_, '_> {
    fn is_in_scope(&self, value: Value) -> bool {
        let site = self.sites[value];
        self.open.get(site.level as usize).is_some_and(|block| block.serial == site.serial)
    }

    fn available(&self, class: Id, level: u32) -> Option<Value> {
        self.values[usize::from(class)]
            .expand()
            .filter(|&value| self.is_in_scope(value) && self.sites[value].level <= level)
    }

    /// Appends a pure instruction to an open block, unless an equal one is in scope.
    fn append(&mut self, value: Value, level: u32) -> Value {
        if !matches!(self.scope, Scope::Everything) {
            let Inst { kind, ty, flags, args, .. } = self.function[value].clone();
            let key = (kind, ty, flags, args);
            if let Some(&equal) = self
                .numbering
                .get(&key)
                .filter(|&&equal| self.is_in_scope(equal) && self.sites[equal].level <= level)
            {
                return equal;
            }
            self.numbering.insert(key, value);
        }
        let block = &mut self.open[level as usize];
        block.stmts.push(Stmt::Inst(value));
        self.sites[value] = Site { level, serial: block.serial };
        value
    }

    /// The phi that a node stands for, which is made if a rule asked for it.
    fn phi(&mut self, id: Id, node: &Node) -> Value {
        if let Some(&phi) = self.lifted.phis.get(&id).or_else(|| self.made.get(&id)) {
            return phi;
        }
        let construct = self.lifted.joins[&node.anchor];
        // Any input that is no edge is a constant, or is computed just before the loop.
        let level = self.loops.iter().find(|&&(open, _)| open == construct).map_or(0, |&(_, level)| level);
        let inputs = [1, 2].map(|at| match self.graph.edge(node.operands[at]) {
            Some(&Node { head: Head::Edge { phi, .. }, .. }) => Input::Like(phi),
            _ => Input::Value(self.compute(self.graph.egraph.find(node.operands[at]), level)),
        });
        let phi = self.function.phi(node.ty);
        self.new_phis.push(NewPhi { construct, phi, inputs });
        *self.made.entry(id).or_insert(phi)
    }

    /// The value of a class at the end of the open block at `level`, computing it there if need be.
    fn compute(&mut self, root: Id, level: u32) -> Value {
        let egraph = &self.graph.egraph;
        let mut pending = smallvec::SmallVec::<[Id; 16]>::from_slice(&[root]);
        while let Some(&class) = pending.last() {
            if self.available(class, level).is_some() {
                pending.pop();
                continue;
            }
            let id = self.choice.node(class).expect("what is read has been chosen");
            let node = egraph.id_to_node(id);
            if node.op().is_some_and(Op::is_phi) {
                self.values[usize::from(class)] = self.phi(id, node).into();
                continue;
            }
            let (operands, known) =
                (node.operands.iter().map(|&operand| egraph.find(operand)), pending.len());
            pending
                .extend(operands.clone().rev().filter(|&operand| self.available(operand, level).is_none()));
            if pending.len() > known {
                continue;
            }
            let args: Args = operands.filter_map(|operand| self.available(operand, level)).collect();
            let value = match node.head {
                Head::Const(constant) => self.function.free_value(Kind::Const(constant), node.ty),
                Head::Leaf { value, .. } => value,
                Head::Replacement(_) => args[0],
                Head::Op(op) => {
                    let inst = Inst {
                        kind: Kind::Pure(op),
                        ty: node.ty,
                        flags: node.flags,
                        args,
                        location: self.location,
                    };
                    let value = self.function.add(inst);
                    self.append(value, level)
                }
                Head::Edge { .. } | Head::FirstTrip => unreachable!("only phis read these"),
            };
            self.values[usize::from(class)] = value.into();
        }
        self.available(root, level).expect("just computed")
    }

    /// What the skeleton reads in the place of `value`.
    fn operand(&mut self, value: Value, is_rewritten: bool) -> Value {
        match self.lifted.classes[value] {
            Some(class) if is_rewritten => {
                self.compute(self.graph.egraph.find(class), self.open.len() as u32 - 1)
            }
            _ => self.renames.get(value),
        }
    }

    fn feed(&mut self, phis: Option<&[Value]>, args: &mut [Value]) {
        for (at, arg) in args.iter_mut().enumerate() {
            *arg = self.operand(
                *arg,
                phis.map_or(self.scope.rewrites_endings(), |phis| self.scope.rewrites(phis[at])),
            );
        }
    }

    fn instruction(&mut self, value: Value) {
        let (is_rewritten, level) = (self.scope.rewrites(value), self.open.len() as u32 - 1);
        self.location = self.function[value].location;
        if !matches!(self.function[value].kind, Kind::Pure(_)) {
            for at in 0..self.function[value].args.len() {
                self.function[value].args[at] = self.operand(self.function[value].args[at], is_rewritten);
            }
            // What stays must read the same instance of a repeated load as what is rewritten.
            if let Some(&Head::Leaf { value: first, .. }) =
                self.lifted.classes[value].map(|id| &self.graph.egraph.id_to_node(id).head)
            {
                self.renames.set(value, first);
            }
            return self.open[level as usize].stmts.push(Stmt::Inst(value));
        }
        // Code outside a slice may still read the old form of something within it.
        if !is_rewritten || matches!(self.scope, Scope::Within(_)) {
            self.renames.apply(&mut self.function[value].args);
            let kept = self.append(value, level);
            self.renames.set(value, kept);
        }
        let class =
            self.lifted.classes[value].filter(|_| is_rewritten).map(|class| self.graph.egraph.find(class));
        if let Some(class) = class.filter(|&class| self.choice.node(class).is_some()) {
            self.compute(class, level);
        }
    }

    fn block(&mut self, block: &mut Block, yields: &[Value], within: [&[Value]; 2]) {
        let level = self.open.len() as u32;
        self.open.push(OpenBlock { stmts: Vec::with_capacity(block.stmts.len()), serial: self.serials });
        self.serials += 1;
        for mut stmt in std::mem::take(&mut block.stmts) {
            let id = ConstructId::new(self.constructs);
            self.constructs += usize::from(!matches!(stmt, Stmt::Inst(_)));
            match &mut stmt {
                Stmt::Inst(value) => {
                    self.instruction(*value);
                    continue;
                }
                Stmt::Branch(branch) => {
                    branch.selector = self.operand(branch.selector, self.scope.rewrites_selector(id));
                    branch.arms.iter_mut().for_each(|arm| self.block(arm, &branch.results, within));
                }
                Stmt::Loop(repeat) => {
                    self.feed(Some(&repeat.params), &mut repeat.inits);
                    self.loops.push((id, level));
                    self.block(&mut repeat.body, &[], [&repeat.params, &repeat.results]);
                    self.loops.pop();
                }
            }
            self.open[level as usize].stmts.push(stmt);
        }
        self.feed(fed_by(block.exit.kind, yields, within), &mut block.exit.args);
        block.stmts = self.open.pop().expect("this block").stmts;
    }
}
