//! Finds the chain of rules behind each change.
//!
//! egg's explanations allocate ids of their own, which would change what the optimiser chooses. So the graph
//! only keeps a journal, and that is replayed afterwards into a second graph with explanations on.

use super::extract::Choice;
use super::facts::EGraph;
use super::labels::Labels;
use super::matcher::Match;
use super::node::{Head, Node};
use crate::ir::{Op, Type};
use crate::rules::pattern;
use egg::{Id, SymbolLang, TreeTerm};
use hashbrown::{HashMap, HashSet};
use std::rc::Rc;

/// Joins two spellings of one node, and is not shown.
const RESPELL: &str = "respell";
const CONST_FOLD: &str = "const-fold";
/// A term is shown as deep as fits in about so many characters.
const WIDTH: usize = 110;
/// The search for the shortest chains is left out for graphs with more nodes.
const MAX_SHORTENED: usize = 5_000;

/// What happened to a graph. `depth` counts the right sides that were being built at the time.
pub enum Event<'r> {
    /// An operation was asked for, and `result` stands for it.
    Added {
        node: Node,
        result: Id,
        depth: u32,
    },
    Folded {
        node: Node,
        result: Id,
    },
    Fired {
        found: Box<Match<'r>>,
        ty: Type,
        result: Id,
        depth: u32,
    },
}

/// One use of a rule.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Step {
    /// The rule's name.
    pub rule: String,
    /// Whether it is used from right to left.
    pub is_backwards: bool,
    /// The expression that it applies to, with `..` for what is too deep to show.
    pub before: String,
    /// What that becomes.
    pub after: String,
}

struct Replay<'p, 'a, 'c> {
    egraph: &'p EGraph<'a, 'c>,
    labels: &'p Labels<'p>,
    shadow: egg::EGraph<SymbolLang, ()>,
    /// The term for each node of the real graph.
    terms: Vec<Id>,
    /// Terms that the real graph holds equal.
    equals: Vec<(Id, Id)>,
    chosen: HashMap<Id, Id>,
}

/// The steps that lead from the input to the chosen program.
pub fn steps(egraph: &EGraph, journal: &[Event], choice: &Choice, labels: &Labels) -> Vec<Step> {
    let mut shadow = egg::EGraph::default().with_explanations_enabled();
    if egraph.nodes().len() > MAX_SHORTENED {
        shadow = shadow.without_explanation_length_optimization();
    }
    let mut replay =
        Replay { egraph, labels, shadow, terms: Vec::new(), equals: Vec::new(), chosen: HashMap::new() };
    for node in egraph.nodes() {
        let term = replay.node(node, |replay, operand| replay.term(operand));
        replay.terms.push(term);
    }
    let inputs = replay.run(journal);
    let outputs = inputs.iter().map(|&(_, result)| replay.chosen(egraph.find(result), choice)).collect();
    let inputs = inputs.into_iter().map(|(input, _)| input).collect();
    // One question about the whole program lets egg share the work on common parts.
    let [before, after] =
        [inputs, outputs].map(|all| replay.shadow.add_uncanonical(SymbolLang::new("", all)));
    replay.shadow.rebuild();
    let mut steps = Vec::new();
    collect(
        &replay.shadow.explain_id_equivalence(before, after).explanation_trees,
        &mut HashSet::new(),
        &mut steps,
    );
    let mut seen = HashSet::new();
    steps.retain(|step| step.rule != RESPELL && step.before != step.after && seen.insert(step.clone()));
    steps
}

impl Replay<'_, '_, '_> {
    fn term(&self, id: Id) -> Id {
        self.terms[usize::from(id)]
    }

    /// What follows a line break in a symbol tells nodes apart, and is not shown.
    fn symbol(&mut self, label: &str, identity: impl std::fmt::Debug, operands: Vec<Id>) -> Id {
        self.shadow.add_uncanonical(SymbolLang::new(format!("{label}\n{identity:?}"), operands))
    }

    fn operation(&mut self, op: Op, ty: Type, mut operands: Vec<Id>) -> Id {
        let term = self.symbol(op.name(), ty, operands.clone());
        if let Some(commuted) = op.commuted() {
            operands.swap(0, 1);
            let commuted = self.symbol(commuted.name(), ty, operands);
            self.shadow.union_trusted(term, commuted, RESPELL);
        }
        term
    }

    fn node(&mut self, node: &Node, mut operand: impl FnMut(&mut Self, Id) -> Id) -> Id {
        let operands: Vec<Id> = node.operands.iter().map(|&id| operand(self, id)).collect();
        match node.head {
            Head::Op(op) => self.operation(op, node.ty, operands),
            Head::Replacement(_) => operands[0],
            head => self.symbol(&self.labels.of(head), (head, node.anchor), operands),
        }
    }

    /// The left side of a match, in the form in which it was matched.
    fn left_side(&mut self, found: &Match, root_type: Type) -> Id {
        let mut terms = found.registers.map(|id| self.term(id));
        for step in found.rule.pattern.steps.iter().rev() {
            let pattern::Step::Node { op, from, into, arity } = *step else { continue };
            let (from, class) = (usize::from(from), found.registers[usize::from(from)]);
            let operands = match arity {
                0 => found.rest.iter().map(|&id| self.term(id)).collect(),
                _ => terms[usize::from(into)..][..arity.into()].to_vec(),
            };
            terms[from] =
                self.operation(op, if from == 0 { root_type } else { self.egraph[class].data.ty }, operands);
            if from != 0 && op == Op::Splat && self.egraph[class].data.constant.is_some() {
                self.shadow.union_trusted(terms[from], self.term(class), RESPELL);
            }
            self.equals.extend((from != 0).then_some((terms[from], self.term(class))));
        }
        terms[0]
    }

    /// Makes each union under its rule's name, and gives the term and the class of each input operation.
    fn run(&mut self, journal: &[Event]) -> Vec<(Id, Id)> {
        // What the right side at each depth has asked for, before other rules replaced it.
        let (mut asked, mut inputs) = (HashMap::<u32, HashMap<Id, Id>>::new(), Vec::new());
        for event in journal {
            match *event {
                Event::Added { ref node, result, depth } => {
                    let asked = asked.entry(depth).or_default();
                    let term = self.node(node, |this, id| asked.get(&id).copied().unwrap_or(this.term(id)));
                    self.equals.push((term, self.term(result)));
                    if depth == 0 {
                        inputs.push((term, result));
                    } else {
                        asked.insert(result, term);
                    }
                }
                Event::Folded { ref node, result } => {
                    let term = self.node(node, |this, id| this.term(id));
                    self.shadow.union_trusted(term, self.term(result), CONST_FOLD);
                }
                Event::Fired { ref found, ty, result, depth } => {
                    let right = asked.remove(&depth).and_then(|asked| asked.get(&result).copied());
                    let left = self.left_side(found, ty);
                    self.shadow.union_trusted(left, right.unwrap_or(self.term(result)), &found.rule.name);
                }
            }
        }
        // The only other unions are those of the analysis, which finds constants late.
        let ids = (0..self.terms.len()).map(Id::from);
        let (constants, others): (Vec<Id>, _) = ids.partition(|&id| self.egraph[id].data.constant.is_some());
        let with_class =
            |ids: Vec<Id>| ids.iter().map(|&id| (self.term(id), self.term(self.egraph.find(id)))).collect();
        for pairs in [with_class(constants), self.equals.clone(), with_class(others)] {
            self.shadow.rebuild();
            for (a, b) in pairs {
                if self.shadow.find(a) != self.shadow.find(b) {
                    self.shadow.union_trusted(a, b, CONST_FOLD);
                }
            }
        }
        inputs
    }

    /// The term that the output computes for a class, or any if it computes none.
    fn chosen(&mut self, class: Id, choice: &Choice) -> Id {
        let (egraph, Some(node)) = (self.egraph, choice.node(class)) else { return self.term(class) };
        self.chosen.get(&class).copied().unwrap_or_else(|| {
            let operand = |this: &mut Self, id: Id| crate::deeper(|| this.chosen(egraph.find(id), choice));
            let term = self.node(egraph.id_to_node(node), operand);
            self.chosen.insert(class, term);
            term
        })
    }
}

type Tree = Rc<TreeTerm<SymbolLang>>;

fn collect(proof: &[Tree], seen: &mut HashSet<*const TreeTerm<SymbolLang>>, steps: &mut Vec<Step>) {
    for (at, tree) in proof.iter().enumerate() {
        if let Some(rule) = tree.forward_rule.or(tree.backward_rule) {
            let (before, after) = (show(&proof[at - 1], true), show(tree, false));
            steps.push(Step {
                rule: rule.to_string(),
                is_backwards: tree.forward_rule.is_none(),
                before,
                after,
            });
        }
        if seen.insert(Rc::as_ptr(tree)) {
            tree.child_proofs.iter().for_each(|child| crate::deeper(|| collect(child, seen, steps)));
        }
    }
}

/// The term that a tree starts or ends with.
fn show(tree: &Tree, is_end: bool) -> String {
    fn to_depth(tree: &Tree, is_end: bool, depth: usize) -> String {
        let label = tree.node.op.as_str().lines().next().unwrap_or_default();
        let operands = |depth: usize| -> Vec<String> {
            let end =
                |proof: &Vec<Tree>| to_depth(&proof[if is_end { proof.len() - 1 } else { 0 }], is_end, depth);
            tree.child_proofs.iter().map(end).collect()
        };
        let letter = |c: char| c.to_digit(4).map(|lane| ['x', 'y', 'z', 'w'][lane as usize]);
        match (Op::from_name(label), tree.child_proofs.len(), depth) {
            (_, 0, _) => label.to_owned(),
            (Some(Op::Extract), ..) => format!("{}]", operands(depth).join("[")),
            (Some(Op::Splat), ..) => format!("(splat {})", operands(depth)[0]),
            (Some(Op::Swizzle), ..) => match &operands(depth)[..] {
                [whole, lanes] if lanes.starts_with('[') => {
                    format!("{whole}.{}", lanes.chars().filter_map(letter).collect::<String>())
                }
                both => format!("(swizzle {})", both.join(" ")),
            },
            (.., 0) => format!("({label} ..)"),
            _ => format!("({label} {})", operands(depth - 1).join(" ")),
        }
    }
    let deeper = (3..6).map(|depth| to_depth(tree, is_end, depth)).take_while(|text| text.len() <= WIDTH);
    deeper.last().unwrap_or_else(|| to_depth(tree, is_end, 2))
}
