//! Scalar float arithmetic as a graph in which equal nodes are one, with a running total of what is read.

use super::prices::Prices;
use super::rate::Rate;
use crate::ir::{Op, Value};
use crate::target::Cost;
use hashbrown::HashMap;
use std::ops::Neg;

pub type NodeId = u32;

/// A node or its negation, which costs nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Signed(u32);

impl Signed {
    pub const ZERO: Self = Self::of(0);
    pub const ONE: Self = Self::of(1);

    pub const fn of(node: NodeId) -> Self {
        Self(node << 1)
    }

    pub fn node(self) -> NodeId {
        self.0 >> 1
    }

    pub fn is_negated(self) -> bool {
        self.0 & 1 == 1
    }

    pub fn negated_if(self, is_negated: bool) -> Self {
        Self(self.0 ^ u32::from(is_negated))
    }

    pub fn abs(self) -> Self {
        Self(self.0 & !1)
    }
}

impl Neg for Signed {
    type Output = Self;

    fn neg(self) -> Self {
        self.negated_if(true)
    }
}

/// How a node is computed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Def {
    /// A lane of a value that the network does not look into.
    Leaf(Value, u8),
    /// The bits of a float that is not negative.
    Const(u32),
    Add([Signed; 2]),
    Mul([Signed; 2]),
    Fma([Signed; 3]),
    Mix([Signed; 3]),
    Rcp(Signed),
    /// `sqrt`, `rsqrt`, `exp2` or `log2`.
    Function(Op, Signed),
    /// The node has been regrouped into this.
    Same(Signed),
}

impl Def {
    pub fn operands(&self) -> &[Signed] {
        match self {
            Self::Leaf(..) | Self::Const(_) => &[],
            Self::Add(operands) | Self::Mul(operands) => operands,
            Self::Fma(operands) | Self::Mix(operands) => operands,
            Self::Rcp(operand) | Self::Function(_, operand) | Self::Same(operand) => {
                std::slice::from_ref(operand)
            }
        }
    }

    pub fn map(self, change: impl Fn(Signed) -> Signed) -> Self {
        match self {
            Self::Leaf(..) | Self::Const(_) => self,
            Self::Add(operands) => Self::Add(operands.map(change)),
            Self::Mul(operands) => Self::Mul(operands.map(change)),
            Self::Fma(operands) => Self::Fma(operands.map(change)),
            Self::Mix(operands) => Self::Mix(operands.map(change)),
            Self::Rcp(operand) => Self::Rcp(change(operand)),
            Self::Function(op, operand) => Self::Function(op, change(operand)),
            Self::Same(operand) => Self::Same(change(operand)),
        }
    }

    /// The one spelling of this up to its sign, and whether that is its negation.
    fn canonical(self) -> (Self, bool) {
        let sorted = |a: Signed, b: Signed| [a.min(b), a.max(b)];
        match self {
            Self::Add([a, b]) => {
                let [a, b] = sorted(a, b);
                (Self::Add([a.abs(), b.negated_if(a.is_negated())]), a.is_negated())
            }
            Self::Mul([a, b]) => (Self::Mul(sorted(a.abs(), b.abs())), a.is_negated() != b.is_negated()),
            Self::Fma([a, b, c]) => {
                let ([a, b], flips) = (sorted(a.abs(), b.abs()), a.is_negated() != b.is_negated());
                (Self::Fma([a, b, c.negated_if(flips)]), flips)
            }
            Self::Mix([a, b, t]) => (Self::Mix([a.abs(), b.negated_if(a.is_negated()), t]), a.is_negated()),
            Self::Rcp(a) => (Self::Rcp(a.abs()), a.is_negated()),
            _ => (self, false),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Node {
    pub def: Def,
    /// The live nodes and the instructions that read it.
    pub readers: u32,
    /// For a constant: the readers that need it in a register.
    holders: u32,
    pub rate: Rate,
    /// When its last leaf is defined.
    pub time: u32,
    /// For a leaf that a guard keeps from zero: the least that it can be.
    pub floor: Option<f32>,
    /// A guarded instruction computes it. It can be reused, but not changed or looked into.
    is_frozen: bool,
}

impl Node {
    /// Whether regrouping looks inside it.
    pub fn is_arithmetic(&self) -> bool {
        !self.is_frozen && !matches!(self.def, Def::Leaf(..) | Def::Const(_) | Def::Function(..))
    }
}

pub struct Network {
    nodes: Vec<Node>,
    known: HashMap<Def, Signed>,
    pending: Vec<NodeId>,
    /// What instructions outside the network read.
    pub outputs: Vec<NodeId>,
    pub prices: Prices,
    /// The cost of all that is read.
    pub total: Cost,
    /// The cost of all that has ever been left dead.
    pub released: Cost,
}

impl std::ops::Index<NodeId> for Network {
    type Output = Node;

    fn index(&self, node: NodeId) -> &Node {
        &self.nodes[node as usize]
    }
}

impl Network {
    pub fn new(prices: Prices) -> Self {
        let (nodes, known, pending, outputs) = Default::default();
        let mut network = Self { nodes, known, pending, outputs, prices, total: 0, released: 0 };
        assert_eq!([network.constant(0.0), network.constant(1.0)], [Signed::ZERO, Signed::ONE]);
        network
    }

    pub fn len(&self) -> NodeId {
        self.nodes.len() as NodeId
    }

    pub fn constant(&mut self, value: f64) -> Signed {
        self.intern(Def::Const((value as f32).abs().to_bits())).negated_if(value < 0.0)
    }

    pub fn number(&self, signed: Signed) -> Option<f64> {
        let Def::Const(bits) = self[signed.node()].def else { return None };
        Some(f64::from(f32::from_bits(bits)) * if signed.is_negated() { -1.0 } else { 1.0 })
    }

    pub fn leaf(&mut self, value: Value, lane: u8, rate: Rate, time: u32, floor: Option<f32>) -> Signed {
        let def = Def::Leaf(value, lane);
        self.nodes.push(Node { def, readers: 0, holders: 0, rate, time, floor, is_frozen: false });
        Signed::of(self.len() - 1)
    }

    pub fn freeze(&mut self, node: NodeId) {
        self.nodes[node as usize].is_frozen = true;
    }

    /// What a node has become.
    pub fn resolve(&self, mut signed: Signed) -> Signed {
        while let Def::Same(next) = self[signed.node()].def {
            signed = next.negated_if(signed.is_negated());
        }
        signed
    }

    /// The node that computes this, if there is one.
    pub fn find(&self, def: Def) -> Option<Signed> {
        let (def, flips) = def.canonical();
        let found = self.known.get(&def).filter(|found| !matches!(self[found.node()].def, Def::Same(_)))?;
        Some(found.negated_if(flips))
    }

    /// The node that computes this, with constants, zeros and ones folded.
    pub fn add(&mut self, def: Def) -> Signed {
        let number = |at: usize| def.operands().get(at).and_then(|&operand| self.number(operand));
        match (def, number(0), number(1)) {
            (Def::Add(_), Some(a), Some(b)) => self.folded(def, a + b),
            (Def::Mul(_), Some(a), Some(b)) => self.folded(def, a * b),
            (Def::Rcp(_), Some(a), _) => self.folded(def, 1.0 / a),
            (Def::Add([_, other]), Some(0.0), _) | (Def::Add([other, _]), _, Some(0.0)) => other,
            (Def::Mul(_), Some(0.0), _) | (Def::Mul(_), _, Some(0.0)) => Signed::ZERO,
            (Def::Mul([one, other]), Some(1.0 | -1.0), _) | (Def::Mul([other, one]), _, Some(1.0 | -1.0)) => {
                other.negated_if(one.is_negated())
            }
            _ => self.intern(def),
        }
    }

    fn folded(&mut self, def: Def, value: f64) -> Signed {
        if value == 0.0 || (value as f32).is_normal() { self.constant(value) } else { self.intern(def) }
    }

    fn intern(&mut self, def: Def) -> Signed {
        self.find(def).unwrap_or_else(|| {
            let ((def, flips), node) = (def.canonical(), Signed::of(self.len()));
            let operands = def.operands().iter().map(|operand| &self[operand.node()]);
            let (rate, time) = operands
                .fold((Rate::CONSTANT, 0), |(rate, time), node| (rate.and(node.rate), time.max(node.time)));
            self.nodes.push(Node { def, readers: 0, holders: 0, rate, time, floor: None, is_frozen: false });
            self.known.insert(def, node);
            node.negated_if(flips)
        })
    }

    /// Forgets the nodes from `first` on, which nothing may read.
    pub fn truncate(&mut self, first: NodeId) {
        for node in self.nodes.drain(first as usize..) {
            self.known.remove(&node.def);
        }
    }

    /// Notes that an instruction outside the network reads a node.
    pub fn read(&mut self, node: NodeId) {
        self.outputs.push(node);
        self.pending.push(node);
        self.settle(true);
    }

    /// Gives a live node another definition of the same value, and returns the old one.
    pub fn redefine(&mut self, node: NodeId, def: Def) -> Def {
        let (old, rate) = (std::mem::replace(&mut self.nodes[node as usize].def, def), self[node].rate);
        // Adding first keeps shared operands alive, so that little is touched.
        for (def, is_adding) in [(def, true), (old, false)] {
            self.account(def, rate, is_adding);
            self.settle(is_adding);
        }
        old
    }

    /// [`Network::redefine`] for good: later searches for the new definition find this node.
    pub fn respell(&mut self, node: NodeId, def: Def) {
        self.redefine(node, def);
        if self.find(def).is_none() {
            let (def, flips) = def.canonical();
            self.known.insert(def, Signed::of(node).negated_if(flips));
        }
    }

    /// Adds or removes the cost of one node, and queues its operands.
    fn account(&mut self, def: Def, rate: Rate, is_adding: bool) {
        let mut cost = self.prices.of(&def) * rate.weight();
        for held in self.prices.held_constants(&def, |operand| self.number(operand)) {
            let holders = &mut self.nodes[held as usize].holders;
            *holders = if is_adding { *holders + 1 } else { *holders - 1 };
            cost +=
                if *holders == u32::from(is_adding) { self.prices.constant * Rate::ONCE.weight() } else { 0 };
        }
        self.released += if is_adding { 0 } else { cost };
        self.total = if is_adding { self.total + cost } else { self.total - cost };
        self.pending.extend(def.operands().iter().map(|operand| operand.node()));
    }

    /// Adds or removes a reader of each queued node, and of whatever that brings to life or leaves dead.
    fn settle(&mut self, is_adding: bool) {
        while let Some(node) = self.pending.pop() {
            let node = &mut self.nodes[node as usize];
            node.readers = if is_adding { node.readers + 1 } else { node.readers - 1 };
            if node.readers == u32::from(is_adding) {
                let (def, rate) = (node.def, node.rate);
                self.account(def, rate, is_adding);
            }
        }
    }

    /// The live nodes, each after its operands.
    pub fn live_nodes(&self) -> Vec<NodeId> {
        let (mut order, mut is_seen) = (Vec::new(), vec![false; self.nodes.len()]);
        let mut stack: Vec<(NodeId, bool)> = self.outputs.iter().rev().map(|&node| (node, false)).collect();
        while let Some((node, is_ready)) = stack.pop() {
            if is_ready {
                order.push(node);
            } else if !std::mem::replace(&mut is_seen[node as usize], true) {
                stack.push((node, true));
                stack.extend(self[node].def.operands().iter().rev().map(|operand| (operand.node(), false)));
            }
        }
        order
    }

    /// Fuses each multiplication that only additions read, as drivers do.
    pub fn fuse(&mut self) {
        let (live, mut sums) = (self.live_nodes(), vec![0; self.nodes.len()]);
        for &node in &live {
            if let Def::Add(terms) = self[node].def {
                terms.iter().for_each(|term| sums[term.node() as usize] += 1);
            }
        }
        for node in live {
            let Def::Add([a, b]) = self[node].def else { continue };
            let fused = |(product, addend): (Signed, Signed)| match self[product.node()] {
                Node { def: Def::Mul([x, y]), readers, .. } if readers <= sums[product.node() as usize] => {
                    Some((readers, Def::Fma([x.negated_if(product.is_negated()), y, addend])))
                }
                _ => None,
            };
            if let Some((_, def)) = [(b, a), (a, b)].into_iter().filter_map(fused).min_by_key(|way| way.0) {
                [a, b].iter().for_each(|term| sums[term.node() as usize] -= 1);
                self.respell(node, def);
            }
        }
    }

    /// Points readers past the nodes that were regrouped.
    pub fn shorten(&mut self) {
        for node in self.live_nodes() {
            let def = self[node].def.map(|operand| self.resolve(operand));
            if def != self[node].def && self[node].readers > 0 {
                self.respell(node, def);
            }
        }
    }
}
