//! The e-class analysis: what is known of every value in a class.

use super::node::{Head, Node, Time};
use super::ranges::Range;
use crate::context::Context;
use crate::ir::{Class, ConstId, Constant, Flags, LaneMask, Number, Op, Type};
use crate::rules::pattern::{self, Heads};
use crate::target::KnownLanes;
use egg::{Analysis, DidMerge, Id};
use smallvec::SmallVec;

pub type EGraph<'a, 'c> = egg::EGraph<Node, Analyser<'a, 'c>>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Facts {
    pub ty: Type,
    pub constant: Option<ConstId>,
    pub range: Range,
    pub lanes: KnownLanes,
    /// The same for every invocation of a draw or dispatch.
    pub is_uniform: bool,
    /// The earliest time at which some node can be computed. That time dominates every use of the class.
    pub ready: Time,
    pub heads: Heads,
}

pub struct Analyser<'a, 'c> {
    pub context: &'a mut Context<'c>,
    /// Two different constants were united, so some rule is false here.
    pub has_contradiction: bool,
}

impl Analyser<'_, '_> {
    pub fn number(&self, facts: &Facts) -> Option<&Number> {
        self.context.declarations.constants[facts.constant?].number()
    }
}

/// The constant that a node computes, if its operands are constants.
pub fn fold(egraph: &mut EGraph, node: &Node) -> Option<ConstId> {
    let op = node.op().filter(|_| !node.flags.contains(Flags::NONUNIFORM))?;
    let operands: SmallVec<[ConstId; 4]> =
        node.operands.iter().map(|&id| egraph[id].data.constant).collect::<Option<_>>()?;
    egraph.analysis.context.fold(op, node.ty, node.flags, &operands)
}

/// The class of a constant. A vector of equal lanes is also a splat, for rules to match.
pub fn add_constant(egraph: &mut EGraph, constant: ConstId) -> Id {
    let value = &egraph.analysis.context.declarations.constants[constant];
    let node = Node::new(Head::Const(constant), value.ty(), &[]);
    let repeated = value.number().filter(|number| number.shape.is_vector() && number.repeated().is_some());
    let (lane, known) = (repeated.and_then(|number| number.part(0)), egraph.nodes().len());
    let id = egraph.add(node);
    if let Some(lane) = lane.filter(|_| egraph.nodes().len() > known) {
        let lane = egraph.analysis.context.declarations.constants.intern(Constant::Number(lane));
        let (ty, lane) = (egraph[id].data.ty, add_constant(egraph, lane));
        let splat = egraph.add(Node::new(Head::Op(Op::Splat), ty, &[lane]));
        egraph.union(id, splat);
    }
    id
}

fn known_lanes(op: Op, ty: Type, operands: &[&Facts], analyser: &Analyser) -> KnownLanes {
    let (first, size) = (operands[0].lanes, |ty: Type| ty.shape().map_or(1, |shape| shape.lanes()));
    let indices =
        || operands.get(1).and_then(|facts| analyser.number(facts)).map_or(&[][..], |number| &number.lanes);
    match op {
        _ if ty.shape().is_none() || operands[0].ty.shape().is_none() => KnownLanes::default(),
        Op::Splat => KnownLanes { is_splat: true, ..first.map(|mask| mask * ty.all_lanes()) },
        Op::Construct => operands.iter().enumerate().fold(KnownLanes::default(), |known, (at, facts)| {
            known.or(facts.lanes.map(|mask| mask << (at * size(facts.ty))))
        }),
        Op::Extract => first.map(|mask| mask >> (indices()[0] as usize * size(ty)) & ty.all_lanes()),
        Op::Swizzle => first
            .map(|mask| indices().iter().rfold(0, |picked: LaneMask, &lane| picked << 1 | mask >> lane & 1)),
        _ => KnownLanes::default(),
    }
}

impl Analysis<Node> for Analyser<'_, '_> {
    type Data = Facts;

    fn make(egraph: &mut egg::EGraph<Node, Self>, node: &Node, _: Id) -> Facts {
        let mut facts = Facts {
            ty: node.ty,
            constant: None,
            range: Range::unknown(node.ty),
            lanes: KnownLanes::default(),
            is_uniform: true,
            ready: node.anchor,
            heads: 0,
        };
        match node.head {
            Head::Leaf { is_uniform, .. } => facts.is_uniform = is_uniform,
            Head::Edge { .. } | Head::FirstTrip => facts.is_uniform = false,
            Head::Const(constant) => {
                (facts.constant, facts.heads) = (Some(constant), pattern::CONSTANT_HEAD);
                if let Some(number) = egraph.analysis.number(&facts) {
                    (facts.range, facts.lanes) = (Range::of(number), KnownLanes::of(number));
                }
            }
            Head::Op(_) | Head::Replacement(_) => {
                let operands: SmallVec<[&Facts; 4]> =
                    node.operands.iter().map(|&id| &egraph[id].data).collect();
                facts.ready = operands.iter().fold(node.anchor, |ready, operand| ready.max(operand.ready));
                facts.is_uniform = operands.iter().all(|operand| operand.is_uniform);
                if let Some(op) = node.op() {
                    let is_square = node
                        .operands
                        .get(1)
                        .is_some_and(|&id| egraph.find(id) == egraph.find(node.operands[0]));
                    facts.heads = pattern::head(op);
                    facts.range = Range::after(op, node.ty, &operands, is_square);
                    facts.lanes = known_lanes(op, node.ty, &operands, &egraph.analysis);
                }
            }
        }
        facts
    }

    /// New nodes are folded before they are added; this folds those whose operands became constant later.
    fn remake(egraph: &mut egg::EGraph<Node, Self>, node: &Node, id: Id) -> Facts {
        let (known, mut facts) = (egraph[id].data, Self::make(egraph, node, id));
        // Ranges are settled once, since a cycle could narrow or widen them for ever.
        (facts.range, facts.heads) = (known.range, known.heads);
        let is_float = node.ty.shape().is_some_and(|shape| shape.scalar.class == Class::Float);
        // Relaxed equals may round differently, and then the first stays.
        facts.constant =
            known.constant.filter(|_| is_float).or_else(|| fold(egraph, node)).or(facts.constant);
        facts
    }

    fn merge(&mut self, ours: &mut Facts, theirs: Facts) -> DidMerge {
        self.has_contradiction |= ours.constant.zip(theirs.constant).is_some_and(|(a, b)| a != b);
        let merged = Facts {
            ty: ours.ty,
            constant: ours.constant.or(theirs.constant),
            range: ours.range.merged(theirs.range),
            lanes: ours.lanes.or(theirs.lanes),
            is_uniform: ours.is_uniform || theirs.is_uniform,
            ready: ours.ready.min(theirs.ready),
            heads: ours.heads | theirs.heads,
        };
        let matters = |old: &Facts| {
            (old.constant, old.lanes, old.is_uniform, old.ready)
                != (merged.constant, merged.lanes, merged.is_uniform, merged.ready)
        };
        let changes = DidMerge(matters(ours), matters(&theirs));
        *ours = merged;
        changes
    }

    fn modify(egraph: &mut egg::EGraph<Node, Self>, id: Id) {
        let Facts { constant: Some(constant), heads, .. } = egraph[id].data else { return };
        if heads & pattern::CONSTANT_HEAD == 0 {
            let literal = add_constant(egraph, constant);
            egraph.union(id, literal);
        } else {
            // What a constant was computed from is of no more use to any rule.
            egraph[id].nodes.retain(|node| matches!(node.head, Head::Const(_) | Head::Op(Op::Splat)));
        }
    }
}
