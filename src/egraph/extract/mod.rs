//! Chooses a node for each class so that the whole program is cheap, counting shared work once.
//!
//! It starts from the input program and keeps a count of the readers of every lane. A change is tried by
//! adjusting those counts, and kept only if the total falls, so the result never costs more than the input.

mod exact;

use super::candidates::{Candidate, Candidates};
use super::graph::Graph;
use super::lift::Lifted;
use super::node::Head;
use crate::Effort;
use crate::ir::{LaneMask, Op, Type, lanes_of};
use crate::target::{Cost, CostModel, INSTRUCTION, Operation};
use egg::Id;
use smallvec::SmallVec;

const MAX_SWEEPS: usize = 6;
/// Trials stop after this many changes of a count for each class.
const STEPS_PER_CLASS: usize = 400;
/// What one SPIR-V instruction adds, so that the shorter of two equal forms wins.
const SIZE: Cost = 1;

/// The node for each class that the chosen program computes.
pub struct Choice {
    /// By canonical class. Empty if no class has more than its own node.
    nodes: Vec<Option<Id>>,
    pub uses_replacement: bool,
}

impl Choice {
    pub fn node(&self, class: Id) -> Option<Id> {
        if self.nodes.is_empty() { Some(class) } else { self.nodes[usize::from(class)] }
    }
}

pub fn run(graph: &Graph, lifted: &Lifted, model: &mut CostModel) -> Choice {
    if !graph.has_choices {
        return Choice { nodes: Vec::new(), uses_replacement: false };
    }
    let _span = tracing::info_span!("extract").entered();
    let candidates = Candidates::collect(graph);
    let mut search = Search::run(graph, &candidates, lifted, model, SIZE);
    if search.model.effort == Effort::Max {
        search.solve(&roots(graph, lifted));
    }
    search.choice()
}

/// The cost of the cheapest program that is found.
pub fn cost(graph: &Graph, lifted: &Lifted, model: &mut CostModel) -> Cost {
    let candidates = Candidates::collect(graph);
    Search::run(graph, &candidates, lifted, model, 0).total
}

fn roots(graph: &Graph, lifted: &Lifted) -> Vec<(Id, LaneMask)> {
    lifted.roots.iter().map(|&(class, lanes)| (graph.egraph.find(class), lanes)).collect()
}

#[derive(Clone, Default)]
struct Class {
    /// The index of the chosen candidate.
    way: usize,
    live: LaneMask,
    readers: [u32; 16],
    /// What the chosen candidate costs for the live lanes.
    cost: Cost,
    /// For a class that is not live: roughly what making it so would add.
    estimate: Cost,
}

struct Search<'s, 'a, 'c, 'r> {
    graph: &'s Graph<'a, 'c, 'r>,
    candidates: &'s Candidates<'s>,
    weights: &'s [Cost],
    model: &'s mut CostModel,
    size: Cost,
    is_prepaid: Vec<bool>,
    classes: Vec<Class>,
    total: Cost,
    pending: Vec<(Id, LaneMask)>,
    steps_left: usize,
}

impl<'s, 'a, 'c, 'r> Search<'s, 'a, 'c, 'r> {
    fn run(
        graph: &'s Graph<'a, 'c, 'r>,
        candidates: &'s Candidates,
        lifted: &'s Lifted,
        model: &'s mut CostModel,
        size: Cost,
    ) -> Self {
        let count = candidates.of.len();
        let mut search = Self {
            graph,
            candidates,
            weights: &lifted.weights,
            model,
            size,
            is_prepaid: vec![false; count],
            classes: vec![Class::default(); count],
            total: 0,
            pending: roots(graph, lifted),
            steps_left: STEPS_PER_CLASS * count,
        };
        lifted.prepaid.iter().for_each(|&node| search.is_prepaid[usize::from(node)] = true);
        search.settle(true);
        for _ in 0..MAX_SWEEPS {
            let before = search.total;
            search.improve_each();
            if search.model.effort != Effort::Greedy {
                search.avoid_shared();
            }
            if search.total == before {
                break;
            }
        }
        search
    }

    fn ways(&self, class: Id) -> &'s [Candidate] {
        &self.candidates.of[usize::from(class)]
    }

    fn class(&mut self, class: Id) -> &mut Class {
        &mut self.classes[usize::from(class)]
    }

    fn chosen(&self, class: Id) -> &'s Candidate {
        &self.ways(class)[self.classes[usize::from(class)].way]
    }

    fn node_cost(&mut self, node: Id, live: LaneMask) -> Cost {
        let (facts, operands) = (&self.candidates.facts, &self.graph.egraph.id_to_node(node).operands);
        let own = facts[usize::from(node)];
        let (Some(op), Some(result)) = (self.graph.egraph.id_to_node(node).op(), own.ty.shape()) else {
            return 0;
        };
        if matches!(op, Op::Extract | Op::Swizzle | Op::Splat)
            || op == Op::Construct && !self.model.charges_for_moves()
        {
            return 0;
        }
        // A saturate is a bit on the instruction that computes its operand, and a leaf has none.
        let needs_move = op == Op::FClamp && facts[usize::from(operands[0])].heads == 0;
        let operand = |&id: &Id| Some((facts[usize::from(id)].ty.shape()?, facts[usize::from(id)].lanes));
        let Some(operands) = operands.iter().map(operand).collect() else { return 0 };
        let operation = Operation { op, result, operands, live, is_uniform: own.is_uniform };
        let least = if needs_move { INSTRUCTION } else { 0 };
        self.model.cost(operation).max(least)
    }

    fn cost(&mut self, way: &Candidate, live: LaneMask) -> Cost {
        if live == 0 || way.operands.is_empty() || self.is_prepaid[usize::from(way.node)] {
            return 0;
        }
        let (mut work, mut size) = (self.node_cost(way.node, live), self.size);
        if let Some(product) = way.product {
            work = work.max(self.node_cost(product, live))
                + self.model.table.fused_multiply * Cost::from(live.count_ones());
            size += self.size;
        }
        work * self.weights[self.candidates.facts[usize::from(way.node)].ready as usize] + size
    }

    /// Queues the lanes of its operands that `way` reads for the lanes `more`, but not for `fewer`.
    fn queue(&mut self, way: &Candidate, fewer: LaneMask, more: LaneMask) {
        let node = self.graph.egraph.id_to_node(way.node);
        let Some(&last) = way.operands.last() else { return };
        let (Some(op), None) = (node.op(), way.product) else {
            return self.pending.extend(way.operands.iter().map(|&operand| (operand, more & !fewer)));
        };
        let facts = &self.candidates.facts;
        let types: SmallVec<[Type; 4]> = way.operands.iter().map(|&id| facts[usize::from(id)].ty).collect();
        let last = self.graph.egraph.analysis.number(facts[usize::from(last)]);
        for (at, &operand) in way.operands.iter().enumerate() {
            let lanes =
                op.demand(node.ty, &types, last, at, more) & !op.demand(node.ty, &types, last, at, fewer);
            self.pending.extend((lanes != 0).then_some((operand, lanes)));
        }
    }

    fn recost(&mut self, class: Id) {
        let cost = self.cost(self.chosen(class), self.classes[usize::from(class)].live);
        self.total = self.total + cost - std::mem::replace(&mut self.class(class).cost, cost);
    }

    /// Adds or removes a reader of each queued lane, and of whatever that brings to life or leaves dead.
    fn settle(&mut self, is_adding: bool) {
        while let Some((id, lanes)) = self.pending.pop() {
            self.steps_left = self.steps_left.saturating_sub(1);
            let class = self.class(id);
            let before = class.live;
            for lane in lanes_of(lanes) {
                class.readers[lane] =
                    if is_adding { class.readers[lane] + 1 } else { class.readers[lane] - 1 };
                class.live = class.live & !(1 << lane) | LaneMask::from(class.readers[lane] > 0) << lane;
            }
            let after = class.live;
            if after != before {
                self.recost(id);
                self.queue(self.chosen(id), before & after, before | after);
            }
        }
    }

    /// Changes the candidate of a class, and gives the index of the old one.
    fn switch(&mut self, class: Id, way: usize) -> usize {
        let (old, live) = (std::mem::replace(&mut self.class(class).way, way), self.class(class).live);
        if old != way {
            // Adding first keeps shared operands alive, so that little is touched.
            self.recost(class);
            self.queue(self.chosen(class), 0, live);
            self.settle(true);
            self.queue(&self.ways(class)[old], 0, live);
            self.settle(false);
        }
        old
    }

    fn estimate(&mut self, way: &Candidate, lanes: LaneMask) -> Cost {
        let added = |&operand: &Id| {
            Some(&self.classes[usize::from(operand)])
                .filter(|class| class.live == 0)
                .map(|class| class.estimate)
        };
        way.operands
            .iter()
            .filter_map(added)
            .fold(0, Cost::saturating_add)
            .saturating_add(self.cost(way, lanes))
    }

    /// The candidate, among those that pass `test`, that looks cheapest given what is live.
    fn most_promising(
        &mut self,
        class: Id,
        lanes: LaneMask,
        test: impl Fn(&Candidate) -> bool,
    ) -> Option<(Cost, usize)> {
        self.ways(class)
            .iter()
            .zip(0..)
            .filter(|(way, _)| test(way))
            .map(|(way, at)| (self.estimate(way, lanes), at))
            .min()
    }

    /// Tries each candidate of each class in turn, operands first.
    fn improve_each(&mut self) {
        for &class in &self.candidates.order {
            if self.class(class).live == 0 {
                let lanes = self.candidates.facts[usize::from(class)].ty.all_lanes();
                let best = self.most_promising(class, lanes, |_| true).expect("a class has a candidate");
                (self.class(class).estimate, self.class(class).way) = best;
                continue;
            }
            self.class(class).estimate = self.class(class).cost;
            let mut best = (self.total, self.class(class).way);
            let first = best.1;
            for way in (0..self.ways(class).len()).filter(|&way| way != first) {
                if self.steps_left > 0 {
                    self.switch(class, way);
                    best = if self.total < best.0 { (self.total, way) } else { best };
                }
            }
            self.switch(class, best.1);
        }
    }

    /// Tries doing without each shared class, which pays only if all its readers change at once.
    fn avoid_shared(&mut self) {
        let live =
            self.candidates.order.iter().copied().filter(|&class| self.classes[usize::from(class)].live != 0);
        let flexible = live.filter(|&reader| self.ways(reader).len() > 1);
        let mut edges: Vec<(Id, Id)> = flexible
            .flat_map(|reader| self.chosen(reader).operands.iter().map(move |&read| (read, reader)))
            .collect();
        edges.sort_unstable();
        edges.dedup();
        for readers in edges.chunk_by(|a, b| a.0 == b.0).filter(|readers| readers.len() > 1) {
            let (shared, before) = (readers[0].0, self.total);
            if self.class(shared).cost <= self.size || self.steps_left == 0 {
                continue;
            }
            let mut undo = Vec::new();
            for &(_, reader) in readers {
                let lanes = self.class(reader).live;
                match self.most_promising(reader, lanes, |way| !way.operands.contains(&shared)) {
                    Some((_, way)) => undo.push((reader, self.switch(reader, way))),
                    None => break,
                }
            }
            if self.total >= before {
                undo.into_iter().rev().for_each(|(reader, way)| _ = self.switch(reader, way));
            }
        }
    }

    fn choice(&self) -> Choice {
        let egraph = &self.graph.egraph;
        let mut choice = Choice { nodes: vec![None; self.classes.len()], uses_replacement: false };
        let mut is_read: Vec<bool> = self.classes.iter().map(|class| class.live != 0).collect();
        for &class in
            self.candidates.order.iter().rev().filter(|&&class| self.classes[usize::from(class)].live != 0)
        {
            if let Some(product) = self.chosen(class).product {
                let factor = usize::from(egraph.find(product));
                if !std::mem::replace(&mut is_read[factor], true) {
                    choice.nodes[factor] = Some(product);
                }
            }
        }
        // A lane that nobody reads still needs some operand.
        for &class in self.candidates.order.iter().rev() {
            if is_read[usize::from(class)] {
                let node = egraph
                    .id_to_node(*choice.nodes[usize::from(class)].get_or_insert(self.chosen(class).node));
                node.operands.iter().for_each(|&operand| is_read[usize::from(egraph.find(operand))] = true);
                choice.uses_replacement |= matches!(node.head, Head::Replacement(_));
            }
        }
        choice
    }
}
