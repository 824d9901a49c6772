//! A rule's left side, compiled to a list of tests on registers.

use super::{Expr, Literal, Query, Rule};
use crate::ir::Op;
use smallvec::SmallVec;

/// How many operands a pattern may have in all.
pub const REGISTERS: usize = 24;

/// A summary of what a class holds: a bit for constants, and the others shared out among operations.
pub type Heads = u128;

pub const CONSTANT_HEAD: Heads = 1 << 127;

pub fn head(op: Op) -> Heads {
    1 << (op as u32 % 127)
}

#[derive(Clone, Copy, Debug)]
pub enum Step {
    /// Tries each node of this operation in a register's class, loading its operands from register `into`.
    /// An arity of 0 takes any number, as the rule's `?name...`.
    Node {
        op: Op,
        from: u8,
        into: u8,
        arity: u8,
    },
    Same(u8, u8),
    Literal(u8, Literal),
    Constant(u8),
}

#[derive(Clone, Debug, Default)]
pub struct Pattern {
    /// The first is the root, which is matched against a given node.
    pub steps: Vec<Step>,
    /// The register of each variable.
    pub variables: SmallVec<[u8; 8]>,
    /// For each of the root's first operands, heads of which its class must have one.
    pub needs: [Heads; 3],
}

impl Pattern {
    pub fn compile(rule: &Rule) -> Option<Self> {
        let mut pattern = Self {
            variables: smallvec::smallvec![0; rule.variables.len()],
            needs: [Heads::MAX; 3],
            steps: Vec::new(),
        };
        let is_constant = |expr: &Expr| {
            rule.conditions
                .iter()
                .any(|condition| matches!(condition, Expr::Query(Query::Const, of) if of[0] == *expr))
        };
        // Breadth first, so that the cheap tests near the root come early.
        let mut queue: SmallVec<[&Expr; REGISTERS]> = smallvec::smallvec![&rule.left];
        for register in 0..=REGISTERS as u8 {
            let Some(&expr) = queue.get(usize::from(register)) else { return Some(pattern) };
            let mut needs = Heads::MAX;
            match *expr {
                Expr::Op(op, ref operands) => {
                    let operands = if operands[0] == Expr::Rest { &[] } else { &operands[..] };
                    let (into, arity) = (queue.len().try_into().ok()?, operands.len().try_into().ok()?);
                    pattern.steps.push(Step::Node { op, from: register, into, arity });
                    queue.extend(operands);
                    needs = head(op) | op.commuted().map_or(0, head);
                }
                Expr::Literal(literal) => {
                    pattern.steps.push(Step::Literal(register, literal));
                    needs = CONSTANT_HEAD;
                }
                Expr::Var(index) if pattern.variables[index] != 0 => {
                    pattern.steps.push(Step::Same(pattern.variables[index], register));
                }
                Expr::Var(index) => {
                    pattern.variables[index] = register;
                    if is_constant(expr) {
                        pattern.steps.push(Step::Constant(register));
                        needs = CONSTANT_HEAD;
                    }
                }
                _ => unreachable!("the parser allows nothing else in a pattern"),
            }
            if (1..=rule.left.operands().len().min(3)).contains(&usize::from(register)) {
                pattern.needs[usize::from(register) - 1] = needs;
            }
        }
        None
    }
}
