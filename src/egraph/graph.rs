//! The e-graph with its rules: adding nodes, and applying what matches.

use super::explain::Event;
use super::extract::Choice;
use super::facts::{self, Analyser, EGraph, Facts};
use super::matcher::{Match, Matcher, may_match};
use super::node::{Head, Node, Time};
use crate::Target;
use crate::context::{Context, float_width};
use crate::ir::{Constant, Flags, Number, Op, Type};
use crate::rules::instance::{self, Bindings};
use crate::rules::pattern::{Heads, head};
use crate::rules::{Query, Rule, RuleSet, id_of};
use egg::Id;
use smallvec::SmallVec;

/// A chain of replacements ends here, and one node's replacements after so many in all, so that rules which
/// undo each other or grow without bound still end.
const MAX_REPLACEMENT_DEPTH: u32 = 16;
const MAX_REPLACEMENTS: u32 = 128;

/// Which rules to try at a node.
#[derive(Clone, Copy, PartialEq)]
pub enum Rules {
    Replacing,
    Exploring,
    Both,
}

pub struct Graph<'a, 'c, 'r> {
    pub egraph: EGraph<'a, 'c>,
    rules: &'r RuleSet,
    target: Target,
    /// Each rule that fired, with the node that must be chosen for it to count, if there is one.
    log: Vec<(&'r str, Option<Id>)>,
    /// All that happened, if it is to be explained.
    pub(super) journal: Option<Vec<Event<'r>>>,
    depth: u32,
    replacements_left: u32,
    /// What is being built is not interchangeable with what it came from.
    is_one_way: bool,
    /// The classes that have gained nodes.
    pub changed: Vec<Id>,
    /// The condition of the `if` that joins at each time.
    pub conditions: hashbrown::HashMap<Time, Id>,
    pub has_choices: bool,
    /// A chain of replacements reached a limit.
    pub has_cut_replacements: bool,
    pub steps: usize,
    /// The operations in the graph. A built-in rule that needs another is not even read.
    present: Heads,
}

impl<'a, 'c, 'r> Graph<'a, 'c, 'r> {
    pub fn new(context: &'a mut Context<'c>, rules: &'r RuleSet, target: Target) -> Self {
        Self {
            journal: context
                .applied
                .recorder
                .as_ref()
                .filter(|recorder| recorder.explains)
                .map(|_| Vec::new()),
            has_cut_replacements: false,
            egraph: EGraph::new(Analyser { context, has_contradiction: false }),
            rules,
            target,
            log: Vec::new(),
            depth: 0,
            replacements_left: 0,
            is_one_way: false,
            changed: Vec::new(),
            conditions: hashbrown::HashMap::new(),
            has_choices: false,
            steps: 0,
            present: head(Op::Splat),
        }
    }

    pub fn facts(&self, id: Id) -> &Facts {
        &self.egraph[id].data
    }

    pub fn number(&self, id: Id) -> Option<&Number> {
        self.egraph.analysis.number(self.facts(id))
    }

    /// Whether an operation on these operands must stay behind its guard.
    pub fn needs_anchor(&self, op: Op, operands: &[Id]) -> bool {
        op.can_trap() && !op.is_total(operands.get(1).and_then(|&divisor| self.number(divisor)))
    }

    fn note(&mut self, event: impl FnOnce() -> Event<'r>) {
        if let Some(journal) = &mut self.journal {
            journal.push(event());
        }
    }

    pub fn add_number(&mut self, number: Number) -> Id {
        let constant = self.egraph.analysis.context.declarations.constants.intern(Constant::Number(number));
        facts::add_constant(&mut self.egraph, constant)
    }

    /// The class of an operation, after constant folding and every rule that replaces it.
    pub fn add(&mut self, node: Node) -> Id {
        if self.journal.is_none() {
            return self.simplify(node);
        }
        let (result, depth) = (self.simplify(node.clone()), self.depth);
        self.note(|| Event::Added { node, result, depth });
        result
    }

    fn simplify(&mut self, mut node: Node) -> Id {
        if let Some(constant) = facts::fold(&mut self.egraph, &node) {
            self.log.extend((self.depth == 0).then_some(("const-fold", None)));
            let result = facts::add_constant(&mut self.egraph, constant);
            self.note(|| Event::Folded { node, result });
            return result;
        } else if let Some(known) =
            self.egraph.lookup(&mut node).or_else(|| self.egraph.lookup(node.commuted()?))
        {
            return known;
        }
        if self.depth == 0 {
            self.replacements_left = MAX_REPLACEMENTS;
        }
        if self.depth < MAX_REPLACEMENT_DEPTH && self.replacements_left > 0 {
            for found in self.matches(&node, Rules::Replacing) {
                if let Some(replacement) = self.instantiate(&found, node.ty) {
                    self.replacements_left = self.replacements_left.saturating_sub(1);
                    self.is_one_way |= found.marks.are_mixed || found.rule.is_one_way;
                    self.fire(&found, node.ty, replacement);
                    return replacement;
                }
            }
        } else {
            self.has_cut_replacements = true;
        }
        self.egraph.add(node)
    }

    fn fire(&mut self, found: &Match<'r>, ty: Type, result: Id) {
        let depth = self.depth + 1;
        self.log.push((&found.rule.name, None));
        self.note(|| Event::Fired { found: Box::new(found.clone()), ty, result, depth });
    }

    fn matches(&mut self, node: &Node, which: Rules) -> Vec<Match<'r>> {
        let Some(op) = node.op() else { return Vec::new() };
        self.present |= head(op) | op.commuted().map_or(0, head);
        let heads = [0, 1, 2].map(|at| node.operands.get(at).map_or(0, |&id| self.facts(id).heads));
        let is_wanted = |rule: &&Rule| which == Rules::Both || rule.replaces == (which == Rules::Replacing);
        let mut matcher = Matcher { egraph: &self.egraph, found: Vec::new(), steps: 0 };
        let mut try_rules = |op: Op, heads: [Heads; 3], is_swapped: bool| {
            for rule in self
                .rules
                .rooted_among(op, self.present, heads[0] | heads[1] | heads[2])
                .filter(is_wanted)
                .filter(|rule| may_match(rule, heads))
            {
                if !(is_swapped && rule.is_ordered)
                    && (rule.targets.is_empty() || rule.targets.contains(&self.target))
                {
                    matcher.try_rule(rule, node, is_swapped);
                }
            }
        };
        try_rules(op, heads, false);
        if let Some(commuted) = op.commuted() {
            try_rules(commuted, [heads[1], heads[0], heads[2]], true);
        }
        self.steps += matcher.steps;
        // A rule that only reorders operands must not hide one that would match them either way round.
        matcher.found.sort_by_key(|found| found.rule.is_ordered);
        matcher.found
    }

    /// Builds the right side of a match, if its conditions hold and it has the type `ty`.
    fn instantiate(&mut self, found: &Match<'r>, ty: Type) -> Option<Id> {
        self.depth += 1;
        let mut instance = Instance { graph: self, found };
        let holds = found.rule.conditions.iter().all(|condition| instance::holds(condition, &instance));
        let result = holds.then(|| instance::build(&found.rule.right, Some(ty), &mut instance)).flatten();
        self.depth -= 1;
        result.filter(|&id| self.facts(id).ty == ty && self.edge(id).is_none())
    }

    /// Applies the rules that match at a node of the graph.
    pub fn rewrite(&mut self, id: Id, which: Rules) {
        let node = self.egraph.id_to_node(id).clone();
        for found in self.matches(&node, which) {
            let (first_new, logged) = (self.egraph.nodes().len(), self.log.len());
            (self.is_one_way, self.replacements_left) = (found.marks.are_mixed, MAX_REPLACEMENTS);
            let result = self
                .instantiate(&found, node.ty)
                .filter(|&result| self.egraph.find(result) != self.egraph.find(id));
            let Some(mut result) = result else {
                self.log.truncate(logged);
                continue;
            };
            let (right_side, is_relaxed) = (result, !found.rule.assumes.is_empty());
            if self.is_one_way || found.rule.is_one_way || is_relaxed && self.facts(result).constant.is_some()
            {
                let is_known = |known: &Node| {
                    matches!(known.head, Head::Replacement(_))
                        && self.egraph.find(known.operands[0]) == self.egraph.find(result)
                };
                if self.egraph[id].nodes.iter().any(is_known) {
                    self.log.truncate(logged);
                    continue;
                }
                result = self.egraph.add(Node::new(
                    Head::Replacement(self.egraph.nodes().len() as u32),
                    node.ty,
                    &[result],
                ));
            }
            let witness = if usize::from(result) >= first_new { result } else { self.egraph.find(result) };
            self.fire(&found, node.ty, right_side);
            self.log[logged..].iter_mut().for_each(|entry| entry.1 = Some(witness));
            self.egraph.union(id, result);
            self.changed.push(id);
            self.has_choices = true;
        }
    }

    /// The name of each rule that fired, and whether the chosen program keeps what it made.
    pub fn firings(&self, choice: Option<&Choice>) -> impl Iterator<Item = (&'r str, bool)> {
        let is_kept =
            move |node: Id| choice.and_then(|choice| choice.node(self.egraph.find(node))) == Some(node);
        self.log.iter().map(move |&(name, node)| (name, node.is_none_or(is_kept)))
    }

    pub fn has_chosen_alternative(&self, choice: &Choice) -> bool {
        self.firings(Some(choice)).zip(&self.log).any(|((_, is_kept), (_, node))| is_kept && node.is_some())
    }

    /// The id of each rule, once for each time that it shaped the chosen program.
    pub fn applied(&self, choice: &Choice) -> Vec<&'r str> {
        self.firings(Some(choice)).filter(|&(_, is_kept)| is_kept).map(|(name, _)| id_of(name)).collect()
    }
}

/// A match whose right side is being built.
struct Instance<'i, 'a, 'c, 'r> {
    graph: &'i mut Graph<'a, 'c, 'r>,
    found: &'i Match<'r>,
}

impl Bindings for Instance<'_, '_, '_, '_> {
    type Term = Id;

    fn variable(&self, index: usize) -> Id {
        self.found.registers[usize::from(self.found.rule.pattern.variables[index])]
    }

    fn rest(&self) -> &[Id] {
        &self.found.rest
    }

    fn ty(&self, id: Id) -> Type {
        self.graph.facts(id).ty
    }

    fn is_constant(&self, id: Id) -> bool {
        self.graph.facts(id).constant.is_some()
    }

    fn is_uniform(&self, id: Id) -> bool {
        self.graph.facts(id).is_uniform
    }

    fn number(&self, id: Id) -> Option<&Number> {
        self.graph.number(id)
    }

    fn bound(&self, query: Query, id: Id) -> Option<u64> {
        let facts = self.graph.facts(id);
        facts.range.answer(query, facts.ty.shape()?.scalar)
    }

    fn make_number(&mut self, number: Number) -> Id {
        self.graph.add_number(number)
    }

    fn make(&mut self, op: Op, operands: &[Id], wanted: Option<Type>) -> Option<Id> {
        let (graph, marks) = (&mut *self.graph, self.found.marks);
        let types: SmallVec<[Type; 4]> = operands.iter().map(|&id| graph.facts(id).ty).collect();
        let last = graph.number(operands[operands.len() - 1]);
        let ty = op.result_type(&types, last, wanted, graph.egraph.analysis.context.declarations)?;
        let mut node = Node::new(Head::Op(op), ty, operands);
        if !op.is_move() {
            node.flags = marks.arithmetic.unwrap_or_default();
            if float_width(op, ty, types[0]).is_none() {
                node.flags &= Flags::MEDIUMP;
            }
        }
        if op.is_phi() {
            node.anchor = graph.join_for(op, operands, marks.anchor)?;
        } else if operands.iter().any(|&id| graph.edge(id).is_some()) {
            return None;
        } else if graph.needs_anchor(op, operands) {
            // Only a guard that the pattern matched can vouch for it.
            node.anchor = Some(marks.anchor).filter(|&anchor| anchor != 0)?;
        }
        Some(graph.add(node))
    }
}
