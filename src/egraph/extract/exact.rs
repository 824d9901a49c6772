//! The cheapest choice there is, by integer programming.
//!
//! A variable says that a class is computed by one candidate, for one set of lanes. Candidates form no cycles,
//! so it is enough that whatever is chosen has its operands. Lanes that are live under every choice need no
//! constraint, which cuts the graph into small problems.

use super::Search;
use crate::ir::LaneMask;
use crate::target::Cost;
use egg::Id;
use microlp::{ComparisonOp, OptimizationDirection, Problem, SolutionStatus, SolveOptions, Variable};
use std::collections::BTreeMap;

/// A class that could have more sets of live lanes than this is taken to need them all.
const MAX_LANE_SETS: usize = 16;
/// A larger problem keeps the choice of the local search.
const MAX_VARIABLES: usize = 3_000;
const MAX_BRANCHES: u64 = 2_000;

/// One way to compute some lanes of a class.
struct State {
    way: usize,
    lanes: LaneMask,
    cost: Cost,
    reads: Vec<(Id, LaneMask)>,
}

/// Tables here are indexed by canonical class.
struct Model {
    states: Vec<Vec<State>>,
    /// The lanes that are live under every choice.
    certain: Vec<LaneMask>,
}

impl Model {
    /// What a state reads that might otherwise be dead.
    fn open_reads<'m>(&'m self, state: &'m State) -> impl Iterator<Item = (usize, LaneMask)> {
        let reads = state.reads.iter().map(|&(operand, lanes)| (usize::from(operand), lanes));
        reads.filter(|&(operand, lanes)| {
            lanes & !self.certain[operand] != 0 && !self.states[operand].is_empty()
        })
    }

    /// The sets of classes whose choices bear on each other.
    fn components(&self) -> Vec<Vec<usize>> {
        let mut neighbours = vec![Vec::new(); self.states.len()];
        for (class, states) in self.states.iter().enumerate() {
            for (operand, _) in states.iter().flat_map(|state| self.open_reads(state)) {
                neighbours[class].push(operand);
                neighbours[operand].push(class);
            }
        }
        let mut is_seen = vec![false; self.states.len()];
        let component = |start: usize| {
            let (mut classes, mut pending) = (Vec::new(), vec![start]);
            while let Some(class) = pending.pop() {
                if !std::mem::replace(&mut is_seen[class], true) {
                    classes.push(class);
                    pending.extend(&neighbours[class]);
                }
            }
            classes
        };
        let has_choice = |classes: &Vec<usize>| {
            classes.iter().flat_map(|&class| &self.states[class]).any(|state| state.way > 0)
        };
        (0..self.states.len()).map(component).filter(has_choice).collect()
    }

    /// The candidate for each class that is to be computed, and whether no choice is cheaper.
    fn solve(&self, classes: &[usize]) -> Option<(Vec<(usize, usize)>, bool)> {
        if classes.iter().map(|&class| self.states[class].len()).sum::<usize>() > MAX_VARIABLES {
            return None;
        }
        let mut problem = Problem::new(OptimizationDirection::Minimize);
        let declare = |&class: &usize| {
            (
                class,
                self.states[class].iter().map(|state| problem.add_binary_var(state.cost as f64)).collect(),
            )
        };
        let variables: BTreeMap<usize, Vec<Variable>> = classes.iter().map(declare).collect();
        let states = |class: usize| self.states[class].iter().zip(variables[&class].iter().copied());
        for &class in classes {
            let comparison = if self.certain[class] == 0 { ComparisonOp::Le } else { ComparisonOp::Eq };
            problem.add_constraint(states(class).map(|(_, variable)| (variable, 1.0)), comparison, 1.0);
            let mut readers: BTreeMap<(usize, LaneMask), Vec<(Variable, f64)>> = BTreeMap::new();
            for (state, variable) in states(class) {
                self.open_reads(state)
                    .for_each(|read| readers.entry(read).or_default().push((variable, -1.0)));
            }
            for ((operand, lanes), mut terms) in readers {
                terms.dedup_by_key(|term| term.0);
                let providers = states(operand).filter(|(state, _)| state.lanes & lanes == lanes);
                terms.extend(providers.map(|(_, variable)| (variable, 1.0)));
                problem.add_constraint(terms, ComparisonOp::Ge, 0.0);
            }
        }
        let mut options = SolveOptions::default();
        options.node_limit = Some(MAX_BRANCHES);
        let solution = problem.solve_with(options).ok()?.into_solution().ok()?;
        let chosen = |&class: &usize| {
            Some((class, states(class).find(|&(_, variable)| solution.var_value(variable) > 0.5)?.0.way))
        };
        Some((classes.iter().filter_map(chosen).collect(), solution.status() == SolutionStatus::Optimal))
    }
}

impl Search<'_, '_, '_, '_> {
    fn reads(&mut self, class: Id, way: usize, lanes: LaneMask) -> Vec<(Id, LaneMask)> {
        self.queue(&self.ways(class)[way], 0, lanes);
        std::mem::take(&mut self.pending)
    }

    fn model(&mut self, roots: &[(Id, LaneMask)]) -> Model {
        let count = self.classes.len();
        let mut model = Model { states: (0..count).map(|_| Vec::new()).collect(), certain: vec![0; count] };
        let mut demands: Vec<Vec<LaneMask>> = vec![Vec::new(); count];
        roots.iter().for_each(|&(class, lanes)| model.certain[usize::from(class)] |= lanes);
        for &class in self.candidates.order.iter().rev() {
            let (at, ways) = (usize::from(class), self.ways(class));
            let mut sets = vec![model.certain[at]];
            for lanes in std::mem::take(&mut demands[at]) {
                sets = sets.iter().flat_map(|&set| [set, set | lanes]).collect();
                sets.sort_unstable();
                sets.dedup();
                if sets.len() > MAX_LANE_SETS {
                    sets = vec![sets[0], sets[sets.len() - 1]];
                }
            }
            for lanes in sets.into_iter().filter(|&lanes| lanes != 0 && !ways[0].operands.is_empty()) {
                for (way, candidate) in ways.iter().enumerate() {
                    let reads = self.reads(class, way, lanes);
                    reads.iter().for_each(|&(operand, lanes)| demands[usize::from(operand)].push(lanes));
                    model.states[at].push(State { way, lanes, cost: self.cost(candidate, lanes), reads });
                }
            }
            let certain = model.certain[at];
            let least = model.states[at].iter().filter(|state| state.lanes == certain);
            for &(operand, _) in least.clone().take(1).flat_map(|state| &state.reads) {
                let read = |state: &State| {
                    state.reads.iter().filter(|read| read.0 == operand).fold(0, |all, read| all | read.1)
                };
                model.certain[usize::from(operand)] |=
                    least.clone().map(read).fold(LaneMask::MAX, |all, lanes| all & lanes);
            }
        }
        model
    }

    /// Improves on the local search wherever the solver can.
    pub(super) fn solve(&mut self, roots: &[(Id, LaneMask)]) {
        let (model, searched, mut unsolved) = (self.model(roots), self.total, 0);
        for classes in model.components() {
            let (ways, is_optimal) = model.solve(&classes).unwrap_or_default();
            let before = self.total;
            let undo: Vec<_> =
                ways.into_iter().map(|(class, way)| (class, self.switch(class.into(), way))).collect();
            if self.total >= before {
                undo.into_iter().rev().for_each(|(class, way)| _ = self.switch(class.into(), way));
            }
            unsolved += u32::from(!is_optimal);
        }
        tracing::info!(searched, solved = self.total, unsolved, "exact extraction");
    }
}
