//! The nodes of the e-graph.

use crate::ir::{ConstId, Flags, Op, Type, Value};
use egg::{Id, Language};
use smallvec::SmallVec;

/// Counts skeleton statements in program order. 0 is the start of the function.
pub type Time = u32;

pub type Operands = SmallVec<[Id; 4]>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Head {
    Const(ConstId),
    /// A value of the skeleton.
    Leaf {
        value: Value,
        is_uniform: bool,
    },
    Op(Op),
    /// The input of a phi on its first or second edge.
    Edge {
        phi: Value,
        side: u8,
    },
    /// Whether a loop is on its first trip.
    FirstTrip,
    /// Its operand may stand in for this class, but not the reverse. The number keeps each one distinct.
    Replacement(u32),
}

/// Type and marks are part of a node's identity, so a strict operation never shares a class with a loose
/// one that looks the same.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Node {
    pub head: Head,
    pub ty: Type,
    pub flags: Flags,
    /// The time that it may not run before: a leaf's definition, or the guard of an operation that can trap.
    pub anchor: Time,
    pub operands: Operands,
}

impl Node {
    pub fn new(head: Head, ty: Type, operands: &[Id]) -> Self {
        Self { head, ty, flags: Flags::empty(), anchor: 0, operands: Operands::from_slice(operands) }
    }

    pub fn op(&self) -> Option<Op> {
        match self.head {
            Head::Op(op) => Some(op),
            _ => None,
        }
    }

    /// The same operation with its first two operands exchanged, if there is one.
    pub fn commuted(&self) -> Option<Self> {
        let mut node = Self { head: Head::Op(self.op()?.commuted()?), ..self.clone() };
        node.operands.swap(0, 1);
        Some(node)
    }
}

impl Language for Node {
    /// egg's index by operator serves only its own matcher, so it is given nothing to tell apart.
    type Discriminant = ();

    fn discriminant(&self) {}

    fn matches(&self, other: &Self) -> bool {
        (self.head, self.ty, self.flags, self.anchor, self.len())
            == (other.head, other.ty, other.flags, other.anchor, other.len())
    }

    fn children(&self) -> &[Id] {
        &self.operands
    }

    fn children_mut(&mut self) -> &mut [Id] {
        &mut self.operands
    }
}
