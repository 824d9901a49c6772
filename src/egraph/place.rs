//! Puts the chosen nodes back among the skeleton.
//!
//! A class is computed where the input first computed it, or else just before its first reader, so the
//! input's order survives. It moves out of each loop that it does not depend on. Work is shared only
//! under a dominating instance, and so no arm gains work that it did not have.

use super::extract::Choice;
use super::graph::Graph;
use super::lift::{Lifted, fed_by};
use super::node::{Head, Time};
use super::slice::Scope;
use crate::cfg::Renames;
use crate::ir::{Args, Block, ConstructId, Flags, Function, Inst, Kind, LocationId, Stmt, Type, Value};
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
    /// For each open loop: when it starts, and the level of the block that holds it.
    loops: Vec<(Time, u32)>,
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
        constructs: 0,
        values: vec![None.into(); graph.egraph.nodes().len()],
        numbering: HashMap::new(),
        renames: Renames::default(),
        location: None.into(),
    };
    placer.block(&mut body, &[], [&[], &[]]);
    function.body = body;
}

impl Placer<'_, '_, '_, '_> {
    fn is_in_scope(&self, value: Value) -> bool {
        let site = self.sites[value];
        self.open.get(site.level as usize).is_some_and(|block| block.serial == site.serial)
    }

    fn available(&self, class: Id) -> Option<Value> {
        self.values[usize::from(class)].expand().filter(|&value| self.is_in_scope(value))
    }

    /// Appends a pure instruction to an open block, unless an equal one is in scope.
    fn append(&mut self, value: Value, level: u32) -> Value {
        if !matches!(self.scope, Scope::Everything) {
            let Inst { kind, ty, flags, args, .. } = self.function[value].clone();
            let key = (kind, ty, flags, args);
            if let Some(&equal) = self.numbering.get(&key).filter(|&&equal| self.is_in_scope(equal)) {
                return equal;
            }
            self.numbering.insert(key, value);
        }
        let block = &mut self.open[level as usize];
        block.stmts.push(Stmt::Inst(value));
        self.sites[value] = Site { level, serial: block.serial };
        value
    }

    /// The level of the block just outside every loop that starts after `ready`.
    fn hoisted_level(&self, ready: Time) -> u32 {
        let outermost = self.loops.get(self.loops.partition_point(|&(start, _)| start <= ready));
        outermost.map_or(self.open.len() as u32 - 1, |&(_, level)| level)
    }

    /// The value of a class here, computing it and what it needs if that is not done yet.
    fn compute(&mut self, root: Id) -> Value {
        let egraph = &self.graph.egraph;
        let mut pending = smallvec::SmallVec::<[Id; 16]>::from_slice(&[root]);
        while let Some(&class) = pending.last() {
            if self.available(class).is_some() {
                pending.pop();
                continue;
            }
            let node = egraph.id_to_node(self.choice.node(class).expect("what is read has been chosen"));
            let (operands, known) =
                (node.operands.iter().map(|&operand| egraph.find(operand)), pending.len());
            pending.extend(operands.clone().rev().filter(|&operand| self.available(operand).is_none()));
            if pending.len() > known {
                continue;
            }
            let args: Args = operands.filter_map(|operand| self.available(operand)).collect();
            let value = match node.head {
                Head::Const(constant) => self.function.free_value(Kind::Const(constant), node.ty),
                Head::Leaf { value, .. } => value,
                Head::Replacement(_) => args[0],
                Head::Op(op) => {
                    let hoisted = self.hoisted_level(self.graph.facts(class).ready);
                    let level = args.iter().fold(hoisted, |level, &arg| level.max(self.sites[arg].level));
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
            };
            self.values[usize::from(class)] = value.into();
        }
        self.available(root).expect("just computed")
    }

    /// What the skeleton reads in the place of `value`.
    fn operand(&mut self, value: Value, is_rewritten: bool) -> Value {
        match self.lifted.classes[value] {
            Some(class) if is_rewritten => self.compute(self.graph.egraph.find(class)),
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
            self.compute(class);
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
                    self.loops.push((self.lifted.starts[id.index()], level));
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
