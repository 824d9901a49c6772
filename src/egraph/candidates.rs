//! Flattens the e-graph into the ways of computing each class, among which no choice can form a cycle.

use super::facts::Facts;
use super::graph::Graph;
use super::node::{Head, Node, Operands};
use crate::ir::{Flags, Op};
use egg::Id;
use smallvec::SmallVec;

/// One way to compute a class.
#[derive(Clone)]
pub struct Candidate {
    pub node: Id,
    /// The canonical classes that it reads.
    pub operands: Operands,
    /// For an addition that absorbs a multiplication: that node. Its factors come first in `operands`.
    pub product: Option<Id>,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    New,
    Open,
    Done,
}

/// A class that is being ordered: the verdicts on its candidates so far, and the next one's next operand.
struct Frame {
    class: usize,
    kept: SmallVec<[bool; 8]>,
    operand: usize,
}

impl Frame {
    fn at(class: usize) -> Self {
        Self { class, kept: SmallVec::new(), operand: 0 }
    }
}

/// Tables here are indexed by canonical class.
pub struct Candidates<'g> {
    /// Oldest first, so that the first is what the input computed.
    pub of: Vec<SmallVec<[Candidate; 1]>>,
    pub facts: Vec<&'g Facts>,
    /// Every class, after all that its candidates read.
    pub order: Vec<Id>,
}

impl<'g> Candidates<'g> {
    pub fn collect(graph: &'g Graph) -> Self {
        let egraph = &graph.egraph;
        let count = egraph.nodes().len();
        let facts: Vec<&Facts> = (0..count).map(|id| graph.facts(Id::from(id))).collect();
        let mut of: Vec<SmallVec<[Candidate; 1]>> = vec![SmallVec::new(); count];
        for (id, node) in egraph.nodes().iter().enumerate() {
            let operands: Operands = node.operands.iter().map(|&operand| egraph.find(operand)).collect();
            // A node that needs a later value than its class does may not be available at every use.
            let ready = operands
                .iter()
                .fold(node.anchor, |ready, &operand| ready.max(facts[usize::from(operand)].ready));
            let is_needless = facts[id].constant.is_some() && !matches!(node.head, Head::Const(_));
            if ready == facts[id].ready && !is_needless {
                of[usize::from(egraph.find(id.into()))].push(Candidate {
                    node: id.into(),
                    operands,
                    product: None,
                });
            }
        }
        let mut candidates = Self { of, facts, order: Vec::new() };
        candidates.sort();
        candidates.add_fused(graph);
        candidates
    }

    /// Orders the classes, dropping candidates where they would form a cycle.
    fn sort(&mut self) {
        let mut pending: Vec<usize> =
            (0..self.of.len()).filter(|&class| !self.of[class].is_empty()).collect();
        pending.sort_by_key(|&class| self.of[class][0].node);
        let (mut states, mut keeps_input) = (vec![State::New; self.of.len()], true);
        while !pending.is_empty() {
            let before = pending.len();
            pending.retain(|&class| !self.visit(class, &mut states, keeps_input));
            assert!(keeps_input || pending.len() < before, "every class has a finite form");
            keeps_input = false;
        }
    }

    /// Searches depth first from `start`, and says whether it has its place in the order.
    ///
    /// A candidate that reads a class which is still open is dropped. If that would cost a class its last
    /// candidate, or its first under `keeps_input`, the class waits for a later search instead.
    fn visit(&mut self, start: usize, states: &mut [State], keeps_input: bool) -> bool {
        let (mut stack, mut waiting) = (SmallVec::<[Frame; 8]>::new(), Vec::new());
        stack.extend((states[start] == State::New).then(|| Frame::at(start)));
        while let Some(Frame { class, operand, kept }) = stack.last_mut() {
            states[*class] = State::Open;
            let is_lost = keeps_input && kept.first() == Some(&false);
            let Some(way) = self.of[*class].get(kept.len()).filter(|_| !is_lost) else {
                if kept.contains(&true) {
                    let mut flags = kept.iter();
                    self.of[*class].retain(|_| flags.next() == Some(&true));
                    self.order.push(Id::from(*class));
                    states[*class] = State::Done;
                } else {
                    waiting.push(*class);
                }
                stack.pop();
                continue;
            };
            match way.operands.get(*operand).map(|&read| (usize::from(read), states[usize::from(read)])) {
                Some((_, State::Done)) => *operand += 1,
                Some((read, State::New)) => stack.push(Frame::at(read)),
                blocked => {
                    kept.push(blocked.is_none());
                    *operand = 0;
                }
            }
        }
        waiting.into_iter().for_each(|class| states[class] = State::New);
        states[start] == State::Done
    }

    /// Adds the fused multiply-adds that a driver will form.
    fn add_fused(&mut self, graph: &Graph) {
        let context = &graph.egraph.analysis.context;
        let fuses = |node: &Node, ops: &[Op]| {
            let permits = |bits: u8| context.env.mode(bits).permissions(node.flags).contains(Flags::CONTRACT);
            node.op().is_some_and(|op| ops.contains(&op))
                && node.ty.shape().is_some_and(|shape| permits(shape.scalar.bits))
        };
        for class in self.order.iter().map(|&class| usize::from(class)) {
            let mut fused = Vec::new();
            for sum in self.of[class]
                .iter()
                .filter(|sum| fuses(graph.egraph.id_to_node(sum.node), &[Op::FAdd, Op::FSub]))
            {
                for side in [1, 0] {
                    let ways = self.of[usize::from(sum.operands[side])].iter();
                    fused.extend(
                        ways.filter(|way| fuses(graph.egraph.id_to_node(way.node), &[Op::FMul])).map(
                            |product| Candidate {
                                node: sum.node,
                                operands: product
                                    .operands
                                    .iter()
                                    .copied()
                                    .chain([sum.operands[1 - side]])
                                    .collect(),
                                product: Some(product.node),
                            },
                        ),
                    );
                }
            }
            self.of[class].extend(fused);
        }
    }
}
