//! Phis as nodes: `(loop-phi first entry next)` and `(if-phi condition then else)`.
//!
//! An input is a constant or an opaque [`Head::Edge`], so the graph has no cycle through a loop. A rule may
//! deal those inputs out to a new phi, which becomes real only if it is extracted.

use super::graph::Graph;
use super::node::{Head, Node, Time};
use crate::ir::{Block, ConstructId, ExitKind, Op, Stmt, Value};
use cranelift_entity::EntityRef;
use egg::Id;

impl Graph<'_, '_, '_> {
    /// The node of a class that only a phi may read, if it is one.
    pub fn edge(&self, class: Id) -> Option<&Node> {
        Some(self.egraph.id_to_node(class))
            .filter(|node| matches!(node.head, Head::Edge { .. } | Head::FirstTrip))
    }

    /// The time of the join at which a rule's new phi stands, unless its operands fit no one join.
    /// `matched` is the latest join that the pattern matched.
    pub fn join_for(&self, op: Op, operands: &[Id], matched: Time) -> Option<Time> {
        let join = match (op, self.edge(operands[0])) {
            (Op::LoopPhi, Some(first)) if first.head == Head::FirstTrip => first.anchor,
            (Op::IfPhi, None)
                if self.egraph.find(*self.conditions.get(&matched)?) == self.egraph.find(operands[0]) =>
            {
                matched
            }
            _ => return None,
        };
        let fits = |side: u8| match (
            self.edge(operands[usize::from(side) + 1]),
            self.facts(operands[usize::from(side) + 1]),
        ) {
            (Some(edge), _) => {
                edge.anchor == join && matches!(edge.head, Head::Edge { side: own, .. } if own == side)
            }
            (None, facts) => facts.constant.is_some() || op == Op::LoopPhi && facts.ready < join,
        };
        (fits(0) && fits(1)).then_some(join)
    }
}

/// One input of a new phi.
#[derive(Clone, Copy)]
pub enum Input {
    Value(Value),
    /// What this phi of the same join takes on the same edge.
    Like(Value),
}

pub struct NewPhi {
    pub construct: ConstructId,
    pub phi: Value,
    pub inputs: [Input; 2],
}

/// Gives each new phi to its branch or loop. `phis` is sorted by construct.
pub fn attach(block: &mut Block, phis: &mut &[NewPhi], next_construct: &mut usize) {
    for stmt in block.stmts.iter_mut().filter(|stmt| !matches!(stmt, Stmt::Inst(_))) {
        *next_construct += 1;
        while let Some(new) = phis.first().filter(|new| new.construct.index() + 1 == *next_construct) {
            let input = |side: usize, siblings: &[Value], args: &[Value]| match new.inputs[side] {
                Input::Value(value) => value,
                Input::Like(phi) => {
                    args[siblings.iter().position(|&sibling| sibling == phi).expect("a phi of this join")]
                }
            };
            if let Stmt::Branch(branch) = stmt {
                for (side, arm) in
                    branch.arms.iter_mut().enumerate().filter(|(_, arm)| arm.exit.kind == ExitKind::Yield)
                {
                    arm.exit.args.push(input(side, &branch.results, &arm.exit.args));
                }
                branch.results.push(new.phi);
            } else if let Stmt::Loop(repeat) = stmt {
                repeat.inits.push(input(0, &repeat.params, &repeat.inits));
                repeat.body.exit.args.push(input(1, &repeat.params, &repeat.body.exit.args));
                repeat.params.push(new.phi);
            }
            *phis = &phis[1..];
        }
        stmt.blocks_mut().iter_mut().for_each(|inner| attach(inner, phis, next_construct));
    }
}
