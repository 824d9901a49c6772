//! Puts a function's pure operations into the e-graph, and shares equal loads and intrinsics.

use super::facts;
use super::graph::Graph;
use super::node::{Head, Node, Operands, Time};
use super::ranges::Range;
use super::slice::Scope;
use crate::cfg::dead_code::LiveLanes;
use crate::cfg::{alias, induction, walk};
use crate::ir::{
    Block, Branch, ConstructId, Effect, ExitKind, Flags, Function, Kind, LaneMask, Loop, Op, Stmt, Type,
    Value, spv,
};
use crate::target::Cost;
use cranelift_entity::{EntityRef, SecondaryMap};
use egg::Id;
use hashbrown::HashMap;

/// Each loop is taken to run this often, up to [`MAX_WEIGHED_DEPTH`] loops deep.
const TRIPS: Cost = 4;
const MAX_WEIGHED_DEPTH: u32 = 6;

#[derive(Default)]
pub struct Lifted {
    pub classes: SecondaryMap<Value, Option<Id>>,
    /// What the skeleton reads.
    pub roots: Vec<(Id, LaneMask)>,
    /// The nodes that stay in the function whatever is chosen.
    pub prepaid: Vec<Id>,
    /// The phi that each lifted phi node stands for.
    pub phis: HashMap<Id, Value>,
    /// The branch or loop whose phis stand at each time.
    pub joins: HashMap<Time, ConstructId>,
    /// How often the code at each time is taken to run.
    pub weights: Vec<Cost>,
    /// The sum of the weights of loads, stores, calls and intrinsics.
    pub effect_weight: Cost,
}

/// An instruction that an equal one which it dominates may reuse.
#[derive(PartialEq, Eq, Hash)]
struct Instance {
    kind: Kind,
    ty: Type,
    flags: Flags,
    operands: Operands,
    /// Set if the result holds only while the same invocations are running.
    region: Time,
}

/// The ways into a join.
#[derive(Clone, Copy)]
struct TwoEdges<'f> {
    /// What chooses between the arms of an `if`; a loop has none.
    condition: Option<Value>,
    inputs: [&'f [Value]; 2],
}

struct Lifter<'l, 'a, 'c, 'r> {
    graph: &'l mut Graph<'a, 'c, 'r>,
    function: &'l Function,
    lanes: &'l LiveLanes,
    scope: Scope<'l>,
    lifted: Lifted,
    /// Each instance's class and block.
    instances: HashMap<Instance, (Id, usize)>,
    is_open: Vec<bool>,
    block: usize,
    /// When the current run of straight code began.
    region: Time,
    depth: u32,
    constructs: usize,
}

pub fn run(graph: &mut Graph, function: &Function, lanes: &LiveLanes, scope: Scope) -> Lifted {
    let _span = tracing::info_span!("lift").entered();
    let lifted = Lifted {
        classes: SecondaryMap::with_capacity(function.values.len()),
        weights: vec![1],
        ..Lifted::default()
    };
    let mut lifter = Lifter {
        graph,
        function,
        lanes,
        scope,
        lifted,
        instances: HashMap::new(),
        is_open: Vec::new(),
        block: 0,
        region: 0,
        depth: 0,
        constructs: 0,
    };
    lifter.block(&function.body, &[], None);
    lifter.lifted
}

/// The phis that the arguments of an exit feed, or `None` if it ends the function.
pub fn fed_by<'p>(
    kind: ExitKind,
    yields: &'p [Value],
    [params, results]: [&'p [Value]; 2],
) -> Option<&'p [Value]> {
    match kind {
        ExitKind::Yield => Some(yields),
        ExitKind::Break => Some(results),
        ExitKind::Continue => Some(params),
        _ => None,
    }
}

impl Lifter<'_, '_, '_, '_> {
    fn tick(&mut self) -> Time {
        self.lifted.weights.push(TRIPS.pow(self.depth.min(MAX_WEIGHED_DEPTH)));
        self.lifted.weights.len() as Time - 1
    }

    fn leaf(&mut self, value: Value, anchor: Time, is_uniform: bool) -> Id {
        let flags = self.function[value].flags;
        let is_uniform = flags.contains(Flags::PER_WAVE) || is_uniform && !flags.contains(Flags::PER_LANE);
        let id = self.graph.egraph.add(Node {
            anchor,
            ..Node::new(Head::Leaf { value, is_uniform }, self.function[value].ty, &[])
        });
        self.lifted.classes[value] = Some(id);
        id
    }

    fn class(&mut self, value: Value) -> Id {
        self.lifted.classes[value].unwrap_or_else(|| match self.function[value].kind {
            Kind::Const(constant) => {
                *self.lifted.classes[value].insert(facts::add_constant(&mut self.graph.egraph, constant))
            }
            kind => self.leaf(value, 0, kind != Kind::Param),
        })
    }

    fn root(&mut self, value: Value, lanes: LaneMask) {
        let class = self.class(value);
        self.lifted.roots.push((class, lanes));
    }

    fn feed(&mut self, phis: &[Value], args: &[Value]) {
        let scope = self.scope;
        for (&phi, &arg) in phis.iter().zip(args).filter(|&(&phi, _)| scope.rewrites(phi)) {
            self.root(arg, self.lanes[phi]);
        }
    }

    /// Starts a join. If it has two edges, its phis are nodes; otherwise they are leaves.
    fn define_phis(&mut self, id: ConstructId, phis: &[Value], edges: Option<TwoEdges>) {
        self.region = self.tick();
        let (anchor, scope) = (self.region, self.scope);
        for (at, &phi) in phis.iter().enumerate().filter(|&(_, &phi)| scope.lifts(phi)) {
            let inst = &self.function[phi];
            let Some(TwoEdges { condition, inputs }) =
                edges.filter(|_| inst.ty.shape().is_some() && !inst.flags.contains(Flags::NONUNIFORM))
            else {
                self.leaf(phi, anchor, false);
                continue;
            };
            let opaque = |graph: &mut Graph, head: Head, ty: Type| {
                graph.egraph.add(Node { anchor, ..Node::new(head, ty, &[]) })
            };
            let (op, selector) = match condition {
                Some(condition) => (Op::IfPhi, self.class(condition)),
                None => (Op::LoopPhi, opaque(self.graph, Head::FirstTrip, Type::BOOL)),
            };
            self.graph.conditions.insert(anchor, selector);
            self.lifted.joins.insert(anchor, id);
            let [first, second] = [0, 1].map(|side: u8| match inputs[usize::from(side)][at] {
                input if matches!(self.function[input].kind, Kind::Const(_)) => self.class(input),
                _ => opaque(self.graph, Head::Edge { phi, side }, inst.ty),
            });
            let node = Node { anchor, ..Node::new(Head::Op(op), inst.ty, &[selector, first, second]) };
            let class = self.graph.add(node.clone());
            if *self.graph.egraph.id_to_node(class) == node {
                self.lifted.phis.entry(class).or_insert(phi);
            }
            self.lifted.classes[phi] = Some(class);
        }
    }

    fn branch(&mut self, id: ConstructId, branch: &Branch, within: Option<&Loop>) {
        if self.scope.rewrites_selector(id) {
            self.root(branch.selector, 1);
        }
        branch.arms.iter().for_each(|arm| self.block(arm, &branch.results, within));
        let is_if = self.function[branch.selector].ty == Type::BOOL
            && branch.arms.iter().all(|arm| arm.exit.kind == ExitKind::Yield);
        let edges = is_if.then(|| TwoEdges {
            condition: Some(branch.selector),
            inputs: [0, 1].map(|side| &branch.arms[side].exit.args[..]),
        });
        self.define_phis(id, &branch.results, edges);
    }

    fn repetition(&mut self, id: ConstructId, repeat: &Loop) {
        self.feed(&repeat.params, &repeat.inits);
        self.depth += 1;
        let is_simple = walk::is_simple(repeat);
        self.define_phis(
            id,
            &repeat.params,
            is_simple
                .then_some(TwoEdges { condition: None, inputs: [&repeat.inits, &repeat.body.exit.args] }),
        );
        let declarations = &*self.graph.egraph.analysis.context.declarations;
        for (counter, low, high) in if is_simple {
            induction::counter_ranges(repeat, self.function, declarations)
        } else {
            Vec::new()
        } {
            if let Some(class) = self.lifted.classes[counter] {
                let range = &mut self.graph.egraph[class].data.range;
                *range = range.merged(Range::Int { low, high, possible: u64::MAX });
            }
        }
        self.block(&repeat.body, &[], Some(repeat));
        self.depth -= 1;
        self.define_phis(id, &repeat.results, None);
    }

    /// The class of a dominating instance, or else the one that `make` gives.
    fn reuse(&mut self, instance: Instance, make: impl FnOnce(&mut Self) -> Id) -> Id {
        match self.instances.get(&instance) {
            Some(&(class, block)) if self.is_open[block] => class,
            _ => {
                let class = make(self);
                self.instances.insert(instance, (class, self.block));
                class
            }
        }
    }

    fn instruction(&mut self, value: Value) {
        let inst = &self.function[value];
        let operands: Operands = inst.args.iter().map(|&arg| self.class(arg)).collect();
        let instance = |operands: Operands, region: Time| Instance {
            kind: inst.kind,
            ty: inst.ty,
            flags: inst.flags,
            operands,
            region,
        };
        if let Kind::Pure(op) = inst.kind {
            // Moves compute nothing, so only their `NonUniform` mark tells them apart.
            let flags =
                if op.is_move() && op != Op::Select { inst.flags & Flags::NONUNIFORM } else { inst.flags };
            let node = Node { head: Head::Op(op), ty: inst.ty, flags, anchor: 0, operands };
            let class = match self.graph.needs_anchor(op, &node.operands) {
                true => self.reuse(instance(node.operands.clone(), 0), |this| {
                    this.graph.add(Node { anchor: this.region, ..node })
                }),
                false => self.graph.add(node),
            };
            self.lifted.classes[value] = Some(class);
            self.lifted.prepaid.extend((!self.scope.rewrites(value)).then_some(class));
            return;
        }
        if self.scope.rewrites(value) {
            inst.args.iter().for_each(|&arg| self.root(arg, self.function[arg].ty.all_lanes()));
        }
        let declarations = &*self.graph.egraph.analysis.context.declarations;
        let effect = match inst.kind {
            Kind::Access => Effect::None,
            Kind::Load if alias::is_read_only(self.function, declarations, inst.args[0]) => Effect::None,
            Kind::Load | Kind::Store | Kind::Variable => Effect::Read,
            Kind::Intrinsic(id) => declarations.intrinsics[id].effect,
            _ => Effect::Unknown,
        };
        let reads_input = inst.kind == Kind::Load
            && matches!(
                declarations.pointee(self.function[inst.args[0]].ty),
                Some((spv::StorageClass::Input, _))
            );
        let is_uniform = effect == Effect::None
            && !reads_input
            && operands.iter().all(|&id| self.graph.facts(id).is_uniform);
        let is_image_size = matches!(inst.kind, Kind::Intrinsic(id)
            if matches!(declarations.intrinsics[id].raw.opcode, spv::Op::ImageQuerySize | spv::Op::ImageQuerySizeLod));
        let make = |this: &mut Self| {
            let now = this.tick();
            if !matches!(inst.kind, Kind::Access | Kind::Variable) {
                this.lifted.effect_weight += this.lifted.weights[now as usize];
            }
            let leaf = (inst.ty != Type::Void).then(|| this.leaf(value, now, is_uniform));
            if let Some(leaf) =
                leaf.filter(|_| is_image_size && inst.ty.shape().is_some_and(|shape| shape.scalar.bits == 32))
            {
                this.graph.egraph[leaf].data.range =
                    Range::Int { low: 0, high: i32::MAX as u64, possible: i32::MAX as u64 };
            }
            leaf
        };
        self.lifted.classes[value] = match effect {
            Effect::None | Effect::Lanes if inst.ty != Type::Void => {
                let instance = instance(operands, if effect == Effect::Lanes { self.region } else { 0 });
                Some(self.reuse(instance, |this| make(this).expect("a result")))
            }
            _ => make(self),
        };
        if effect >= Effect::Shared {
            // It may have ended or demoted some invocations.
            self.region = self.tick();
        }
    }

    fn block(&mut self, block: &Block, yields: &[Value], within: Option<&Loop>) {
        let outer = std::mem::replace(&mut self.block, self.is_open.len());
        self.is_open.push(true);
        self.region = self.tick();
        for stmt in &block.stmts {
            if let &Stmt::Inst(value) = stmt {
                if self.scope.lifts(value) {
                    self.instruction(value);
                }
                continue;
            }
            let id = ConstructId::new(self.constructs);
            self.constructs += 1;
            match stmt {
                Stmt::Branch(branch) => self.branch(id, branch, within),
                Stmt::Loop(repeat) => self.repetition(id, repeat),
                Stmt::Inst(_) => {}
            }
        }
        match fed_by(
            block.exit.kind,
            yields,
            within.map_or([&[]; 2], |repeat| [&repeat.params, &repeat.results]),
        ) {
            Some(phis) => self.feed(phis, &block.exit.args),
            None if self.scope.rewrites_endings() => {
                block.exit.args.iter().for_each(|&arg| self.root(arg, self.function[arg].ty.all_lanes()));
            }
            None => {}
        }
        self.is_open[self.block] = false;
        self.block = outer;
    }
}
