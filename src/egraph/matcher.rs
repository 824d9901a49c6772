//! Finds the rules that match at one node.

use super::facts::EGraph;
use super::node::{Node, Operands, Time};
use crate::context::float_width;
use crate::ir::{Flags, Op};
use crate::rules::Rule;
use crate::rules::pattern::{Heads, REGISTERS, Step};
use egg::Id;

/// The marks of the nodes that a pattern has matched so far.
#[derive(Clone, Copy, Default)]
pub struct Marks {
    /// What new arithmetic gets; `None` until some is matched.
    pub arithmetic: Option<Flags>,
    /// The matched nodes differ in their marks, so new nodes are stricter than the root.
    pub are_mixed: bool,
    pub has_floats: bool,
    /// The latest guard.
    pub anchor: Time,
}

#[derive(Clone)]
pub struct Match<'r> {
    pub rule: &'r Rule,
    pub registers: [Id; REGISTERS],
    pub rest: Operands,
    pub marks: Marks,
}

pub struct Matcher<'g, 'a, 'c, 'r> {
    pub egraph: &'g EGraph<'a, 'c>,
    pub found: Vec<Match<'r>>,
    /// Counts the nodes that are tried.
    pub steps: usize,
}

/// One rule may match one node in many ways once classes grow; the rest are left.
const MAX_MATCHES: usize = 32;

/// Whether a rule could match operands whose classes have these heads.
pub fn may_match(rule: &Rule, heads: [Heads; 3]) -> bool {
    rule.pattern.needs.iter().zip(heads).all(|(&needs, heads)| needs == Heads::MAX || needs & heads != 0)
}

impl<'r> Matcher<'_, '_, '_, 'r> {
    /// Matches a rule at `root`, with the first two operands exchanged if `is_swapped`.
    pub fn try_rule(&mut self, rule: &'r Rule, root: &Node, is_swapped: bool) {
        let mut state = Match {
            rule,
            registers: [Id::from(0); REGISTERS],
            rest: Operands::new(),
            marks: Marks::default(),
        };
        self.enter(&mut state, 0, root, is_swapped);
    }

    /// Takes `node` for step number `at`, and goes on to the next step.
    fn enter(&mut self, state: &mut Match<'r>, at: usize, node: &Node, is_swapped: bool) {
        let Step::Node { op, into, arity, .. } = state.rule.pattern.steps[at] else {
            unreachable!("a step that takes a node")
        };
        let before = state.marks;
        self.steps += 1;
        if arity == 0 {
            state.rest.clone_from(&node.operands);
        } else if usize::from(arity) == node.operands.len() {
            let registers = &mut state.registers[usize::from(into)..][..arity.into()];
            registers
                .iter_mut()
                .zip(&node.operands)
                .for_each(|(register, &id)| *register = self.egraph.find(id));
            if is_swapped {
                registers.swap(0, 1);
            }
        } else {
            return;
        }
        if self.admit(state, op, node) {
            self.step(state, at + 1);
        }
        state.marks = before;
    }

    /// Adds a node's marks to those matched so far, and says whether they let the rule fire.
    fn admit(&self, state: &mut Match, op: Op, node: &Node) -> bool {
        let (rule, marks, context) = (state.rule, &mut state.marks, &self.egraph.analysis.context);
        if node.flags.contains(Flags::NONUNIFORM) {
            return false;
        }
        marks.anchor = marks.anchor.max(node.anchor);
        if op.is_move() {
            return true;
        }
        let mut flags = node.flags - Flags::NSW - Flags::NUW;
        marks.are_mixed |= flags != node.flags || marks.arithmetic.is_some_and(|others| others != flags);
        let others = marks.arithmetic.unwrap_or(flags);
        if let Some(width) = float_width(op, node.ty, self.egraph[node.operands[0]].data.ty) {
            let mode = context.env.mode(width);
            let mut permitted = mode.permissions(flags);
            if context.is_exact || flags.contains(Flags::GUARDED) {
                permitted = Flags::empty();
            } else if width == 16 || flags.contains(Flags::MEDIUMP) {
                // Another grouping might overflow so small a range.
                permitted -= Flags::REASSOC;
            }
            // Exact rules assume plain rounding, and a flush is owed wherever there was arithmetic.
            let suits_mode = mode.is_plain() || rule.assumes.contains(Flags::REASSOC) && !rule.replaces;
            if !suits_mode || !permitted.contains(rule.assumes) {
                return false;
            }
            if (flags | others).contains(Flags::FAST_MATH) {
                let shared = mode.permissions(flags)
                    & if marks.has_floats { mode.permissions(others) } else { Flags::RELAXED };
                flags = (flags - Flags::RELAXED) | Flags::FAST_MATH | shared;
            }
            marks.has_floats = true;
        } else {
            flags |= others & (Flags::FAST_MATH | Flags::RELAXED);
        }
        flags |= others & (Flags::PRECISE | Flags::GUARDED);
        flags.set(Flags::MEDIUMP, (flags & others).contains(Flags::MEDIUMP));
        marks.arithmetic = Some(flags);
        true
    }

    fn step(&mut self, state: &mut Match<'r>, at: usize) {
        let egraph = self.egraph;
        let class = |register: u8| &egraph[state.registers[usize::from(register)]];
        let passes = match state.rule.pattern.steps.get(at) {
            None => {
                // A rule that assumes something of floats needs a float operation to permit it.
                if (state.marks.has_floats || state.rule.assumes.is_empty()) && self.found.len() < MAX_MATCHES
                {
                    self.found.push(state.clone());
                }
                false
            }
            Some(&Step::Same(a, b)) => state.registers[usize::from(a)] == state.registers[usize::from(b)],
            Some(&Step::Constant(register)) => class(register).data.constant.is_some(),
            Some(&Step::Literal(register, literal)) => {
                egraph.analysis.number(&class(register).data).is_some_and(|number| {
                    number.repeated().is_some_and(|lane| Some(lane) == literal.lane(number.shape.scalar))
                })
            }
            Some(&Step::Node { op, from, .. }) => {
                for node in &class(from).nodes {
                    if node.op() == Some(op) {
                        self.enter(state, at, node, false);
                    }
                    if node.op().is_some() && node.op() == op.commuted() {
                        self.enter(state, at, node, true);
                    }
                }
                false
            }
        };
        if passes {
            self.step(state, at + 1);
        }
    }
}
