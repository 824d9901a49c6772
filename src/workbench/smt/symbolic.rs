//! The domain that records primitives instead of computing them, and the goals that a case comes down to.

use crate::ir::concrete::Concrete;
use crate::ir::meaning::Domain;
use crate::ir::{Class, Op, Scalar, Tensor};
use crate::workbench::case::{Case, Input, Role};
use crate::workbench::claim::Logic;
use crate::workbench::typing::lanes_of;
use hashbrown::{HashMap, HashSet};
use smallvec::SmallVec;

/// An index into [`Symbolic::nodes`].
pub type Lane = usize;

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Node {
    /// One lane of an input of the case.
    Input {
        input: usize,
        lane: usize,
    },
    Constant(u64),
    Primitive(Op, SmallVec<[Lane; 4]>),
    /// Equality of bits, any NaN being one value.
    Same([Lane; 2]),
}

impl Node {
    pub fn operands(&self) -> &[Lane] {
        match self {
            Self::Primitive(_, operands) => operands,
            Self::Same(operands) => operands,
            _ => &[],
        }
    }
}

/// The rule is false if all of these can be true at once.
pub type Goal = Vec<Lane>;

/// Scalar terms, with equal ones shared.
#[derive(Default)]
pub struct Symbolic {
    pub nodes: Vec<(Node, Scalar)>,
    /// Floats stand for real numbers.
    pub is_real: bool,
    /// What the case takes as given.
    pub given: Vec<Lane>,
    known: HashMap<(Node, Scalar), Lane>,
    defined: Option<Lane>,
}

impl Symbolic {
    /// The terms of a case, and a goal for each thing that can go wrong in each lane, less what is given.
    ///
    /// `indices` has a value for each lane of each index in turn, or is empty to leave them unknown.
    pub fn of(case: &Case, indices: &[u64]) -> (Self, Vec<Goal>) {
        let mut indices = indices.iter();
        let mut this = Self { is_real: case.is_real, ..Self::default() };
        let tensor = |(input, &Input { ty, role, .. })| {
            let shape = lanes_of(ty);
            Tensor::from_fn(shape, |lane| {
                let index = matches!(role, Role::Index(_)).then(|| indices.next()).flatten();
                this.intern(
                    index.map_or(Node::Input { input, lane }, |&index| Node::Constant(index)),
                    shape.scalar,
                )
            })
        };
        let inputs: Vec<_> = case.inputs.iter().enumerate().map(tensor).collect();
        let claim = case.claim(&mut this, &inputs);
        let mut goals = Vec::new();
        let mut demand = |this: &mut Self, truth: Option<Lane>, wherever: [Option<Lane>; 2]| {
            if let Some(truth) = truth.filter(|&truth| !wherever.contains(&Some(truth))) {
                goals.push([this.not(truth)].into_iter().chain(wherever.into_iter().flatten()).collect());
            }
        };
        claim.right_is_safe.iter().for_each(|&is_safe| demand(&mut this, Some(is_safe), [None; 2]));
        for (left, right) in claim.left.lanes.iter().zip(&claim.right.lanes) {
            let are_equal = (left.value != right.value).then(|| this.equal(case, [left.value, right.value]));
            demand(&mut this, are_equal, [left.defined, right.defined]);
            demand(&mut this, right.defined, [left.defined, None]);
            demand(&mut this, left.defined.filter(|_| case.is_symmetric), [right.defined, None]);
        }
        goals.retain(|_| claim.given.iter().all(|&truth| this.value(truth) != Some(0)));
        this.given = claim.given.into_iter().filter(|&truth| this.value(truth) != Some(1)).collect();
        (this, goals)
    }

    /// A goal with only what is given about its own lanes, so that every lane of a vector asks one question.
    pub fn sliced(&self, case: &Case, goal: &Goal) -> Goal {
        let lanes_under = |roots: &[Lane]| {
            let is_link = |&lane: &Lane| match self.nodes[lane].0 {
                Node::Input { input, .. } => !matches!(case.inputs[input].role, Role::Bound(..)),
                _ => false,
            };
            self.under(roots).into_iter().filter(is_link).collect::<HashSet<Lane>>()
        };
        let givens: Vec<_> = self.given.iter().map(|&given| (given, lanes_under(&[given]))).collect();
        let (mut linked, mut known) = (lanes_under(goal), None);
        while known.replace(linked.len()) != Some(linked.len()) {
            for (_, lanes) in &givens {
                if !lanes.is_disjoint(&linked) {
                    linked.extend(lanes);
                }
            }
        }
        let mut sliced = goal.clone();
        for (given, lanes) in givens {
            if lanes.is_subset(&linked) && !sliced.contains(&given) {
                sliced.push(given);
            }
        }
        sliced
    }

    /// Every term that these read, operands first, in an order that depends on their structure alone.
    pub fn under(&self, roots: &[Lane]) -> Vec<Lane> {
        let (mut order, mut seen) = (Vec::new(), HashSet::new());
        let mut pending: Vec<(Lane, bool)> = roots.iter().rev().map(|&root| (root, false)).collect();
        while let Some((lane, is_done)) = pending.pop() {
            if is_done {
                order.push(lane);
            } else if seen.insert(lane) {
                pending.push((lane, true));
                pending.extend(self.nodes[lane].0.operands().iter().rev().map(|&operand| (operand, false)));
            }
        }
        order
    }

    pub fn value(&self, lane: Lane) -> Option<u64> {
        match self.nodes[lane].0 {
            Node::Constant(bits) => Some(bits),
            _ => None,
        }
    }

    pub(super) fn intern(&mut self, node: Node, scalar: Scalar) -> Lane {
        *self.known.entry((node, scalar)).or_insert_with_key(|key| {
            self.nodes.push(key.clone());
            self.nodes.len() - 1
        })
    }

    fn equal(&mut self, case: &Case, sides: [Lane; 2]) -> Lane {
        let same = self.intern(Node::Same(sides), Scalar::BOOL);
        if !case.ignores_zero_sign || self.nodes[sides[0]].1.class != Class::Float {
            return same;
        }
        let numerically = self.test(Op::FEq, &sides);
        self.test(Op::Or, &[same, numerically])
    }

    /// A primitive that is defined everywhere and gives a boolean.
    fn test(&mut self, op: Op, operands: &[Lane]) -> Lane {
        self.record(op, self.nodes[operands[0]].1, Scalar::BOOL, operands)
    }

    fn not(&mut self, truth: Lane) -> Lane {
        self.test(Op::Not, &[truth])
    }

    fn need(&mut self, op: Op, operands: &[Lane]) {
        let truth = self.test(op, operands);
        self.require(truth);
    }

    fn record(&mut self, op: Op, from: Scalar, to: Scalar, operands: &[Lane]) -> Lane {
        let values: Option<SmallVec<[u64; 4]>> = operands.iter().map(|&lane| self.value(lane)).collect();
        if let Some(values) = values.filter(|_| !(self.is_real && to.class == Class::Float)) {
            return self.constant(to, Concrete::default().primitive(op, from, to, &values));
        }
        let mut operands = SmallVec::from_slice(operands);
        if op.commuted() == Some(op) {
            operands[..2].sort_unstable();
        }
        match (op, self.value(operands[0])) {
            (Op::Select, Some(truth)) => operands[2 - truth as usize],
            (Op::And | Op::Or, _) if operands[0] == operands[1] => operands[0],
            _ => self.intern(Node::Primitive(op, operands), to),
        }
    }

    /// Requires what a primitive needs of its operands to be defined.
    fn require_domain(&mut self, op: Op, from: Scalar, to: Scalar, x: &[Lane]) {
        use Op::*;
        let number = |this: &mut Self, value: f64| this.constant(from, from.nearest(value));
        let zero = self.constant(from, 0);
        match op {
            UDiv | UMod => self.need(INe, &[x[1], zero]),
            SDiv | SRem | SMod => {
                let [least, minus_one] = [from.sign_bit(), from.mask()].map(|bits| self.constant(from, bits));
                let fits = [self.test(INe, &[x[0], least]), self.test(INe, &[x[1], minus_one])];
                self.need(INe, &[x[1], zero]);
                self.need(Or, &fits);
            }
            Shl | UShr | SShr => {
                let width = self.constant(self.nodes[x[1]].1, from.bits.into());
                self.need(ULt, &[x[1], width]);
            }
            UBfe | SBfe | Bfi => {
                let byte = Scalar::int(8);
                let field = [x[x.len() - 2], x[x.len() - 1]].map(|lane| {
                    let width = self.constant(self.nodes[lane].1, from.bits.into());
                    self.need(ULe, &[lane, width]);
                    self.record(UConvert, self.nodes[lane].1, byte, &[lane])
                });
                let ends = [self.record(IAdd, byte, byte, &field), self.constant(byte, from.bits.into())];
                self.need(ULe, &ends);
            }
            FToU | FToS => {
                let span = f64::from(to.bits).exp2();
                let [low, high] = if op == FToU { [0.0, span] } else { [-span / 2.0, span / 2.0] };
                let (whole, is_infinite) = (self.record(Trunc, from, from, x), self.test(IsInf, x));
                let [low, high] = [low, high].map(|bound| number(self, bound));
                self.need(Not, &[is_infinite]);
                self.need(FLe, &[low, whole]);
                self.need(FLt, &[whole, high]);
            }
            FDiv if self.is_real => self.need(FUNe, &[x[1], zero]),
            Sqrt => self.need(FULe, &[zero, x[0]]),
            RSqrt | Log | Log2 => self.need(FULt, &[zero, x[0]]),
            Pow => {
                let either = [self.test(FUNe, &[x[0], zero]), self.test(FULt, &[zero, x[1]])];
                self.need(FULe, &[zero, x[0]]);
                self.need(Or, &either);
            }
            Asin | Acos | Atanh => {
                let sizes = [self.record(FAbs, from, from, x), number(self, 1.0)];
                self.need(if op == Atanh { FULt } else { FULe }, &sizes);
            }
            Acosh => {
                let one = number(self, 1.0);
                self.need(FULe, &[one, x[0]]);
            }
            Atan2 => {
                let either = [self.test(FUNe, &[x[0], zero]), self.test(FUNe, &[x[1], zero])];
                self.need(Or, &either);
            }
            _ => {}
        }
    }
}

impl Domain for Symbolic {
    type Lane = Lane;

    fn constant(&mut self, scalar: Scalar, bits: u64) -> Lane {
        self.intern(Node::Constant(bits), scalar)
    }

    fn primitive(&mut self, op: Op, from: Scalar, to: Scalar, operands: &[Lane]) -> Lane {
        if op == Op::Fract {
            let whole = self.record(Op::Floor, from, to, operands);
            return self.record(Op::FSub, from, to, &[operands[0], whole]);
        }
        self.require_domain(op, from, to, operands);
        self.record(op, from, to, operands)
    }

    fn index(&self, lane: Lane) -> usize {
        self.value(lane).expect("an index is constant") as usize
    }

    fn require(&mut self, condition: Lane) {
        if self.value(condition) != Some(1) {
            self.defined =
                Some(self.defined.map_or(condition, |others| self.test(Op::And, &[others, condition])));
        }
    }
}

impl Logic for Symbolic {
    fn take_defined(&mut self) -> Option<Lane> {
        self.defined.take()
    }
}
