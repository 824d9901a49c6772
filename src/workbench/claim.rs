//! Evaluates a case in any domain, so that the tests and the proofs check one and the same claim.
//!
//! An undefined value taints what is computed from it, lane by lane, but not a `select` that passes it over.
//! An operation that can trap must be defined whether or not its result is used.

use super::case::{Case, Term};
use super::typing::lanes_of;
use crate::ir::meaning::{self, Domain};
use crate::ir::{Number, Op, Scalar, Shape, Tensor};
use smallvec::SmallVec;

/// A domain that knows where its primitives are undefined.
pub trait Logic: Domain {
    /// Whether all that was evaluated since the last call is defined; `None` if it certainly is.
    fn take_defined(&mut self) -> Option<Self::Lane>;
}

/// A lane, and whether it is defined; `None` if it certainly is.
#[derive(Clone, Copy)]
pub struct Partial<L> {
    pub value: L,
    pub defined: Option<L>,
}

/// What a rule says about some inputs.
pub struct Claim<L> {
    /// The claim is made only if all these are true.
    pub given: Vec<L>,
    /// Whether each operation on the right that can trap does not.
    pub right_is_safe: Vec<L>,
    pub left: Tensor<Partial<L>>,
    pub right: Tensor<Partial<L>>,
}

impl Case {
    pub fn claim<D: Logic>(&self, domain: &mut D, inputs: &[Tensor<D::Lane>]) -> Claim<D::Lane> {
        let mut tracker = Tracker { domain, required: None, is_safe: Vec::new() };
        let mut values: Vec<Tensor<Partial<D::Lane>>> = Vec::with_capacity(self.terms.len());
        let (mut given, mut right_is_safe) = (Vec::new(), Vec::new());
        for (at, (term, ty)) in self.terms.iter().enumerate() {
            let shape = lanes_of(*ty);
            let value = match term {
                Term::Input(input) => Tensor::from_fn(shape, |lane| Partial {
                    value: inputs[*input].lanes[lane],
                    defined: None,
                }),
                Term::Number(number) => tracker.number(number),
                Term::Op(op, operands) => {
                    let tensors: SmallVec<[_; 4]> =
                        operands.iter().map(|&operand| &values[operand]).collect();
                    let has_known_index =
                        matches!(self.terms[operands[operands.len() - 1]].0, Term::Number(_));
                    match op {
                        Op::Extract | Op::Swizzle if !has_known_index => tracker.index_any(shape, &tensors),
                        Op::Insert => meaning::evaluate(&mut tracker, Op::SetLane, shape, &tensors),
                        _ => tracker.operation(*op, shape, &tensors),
                    }
                }
            };
            tracker.required = None;
            values.push(value);
            if self.right_terms.contains(&at) { &mut right_is_safe } else { &mut given }
                .append(&mut tracker.is_safe);
        }
        let truths = self.given.iter().flat_map(|&term| &values[term].lanes);
        given.extend(truths.flat_map(|lane| lane.defined.into_iter().chain([lane.value])));
        Claim { given, right_is_safe, left: values[self.left].clone(), right: values[self.right].clone() }
    }
}

struct Tracker<'d, D: Domain> {
    domain: &'d mut D,
    /// What the operation at hand has required so far.
    required: Option<D::Lane>,
    is_safe: Vec<D::Lane>,
}

type Value<D> = Tensor<Partial<<D as Domain>::Lane>>;

impl<D: Logic> Tracker<'_, D> {
    fn logic(&mut self, op: Op, operands: &[D::Lane]) -> D::Lane {
        self.domain.primitive(op, Scalar::BOOL, Scalar::BOOL, operands)
    }

    fn both(&mut self, a: Option<D::Lane>, b: Option<D::Lane>) -> Option<D::Lane> {
        a.zip(b).map(|(a, b)| self.logic(Op::And, &[a, b])).or(a).or(b)
    }

    fn choose(&mut self, condition: D::Lane, a: Option<D::Lane>, b: Option<D::Lane>) -> Option<D::Lane> {
        a.or(b)?;
        let always = self.domain.constant(Scalar::BOOL, 1);
        Some(self.logic(Op::Select, &[condition, a.unwrap_or(always), b.unwrap_or(always)]))
    }

    /// Whether `and` or `or` is defined, taking `first` to decide if the other operand matters.
    fn short_circuit(
        &mut self,
        op: Op,
        first: Partial<D::Lane>,
        second: Partial<D::Lane>,
    ) -> Option<D::Lane> {
        let (if_true, if_false) = if op == Op::And { (second.defined, None) } else { (None, second.defined) };
        let rest = self.choose(first.value, if_true, if_false);
        self.both(first.defined, rest)
    }

    fn number(&mut self, number: &Number) -> Value<D> {
        Tensor::from_fn(number.shape, |lane| self.constant(number.shape.scalar, number.lanes[lane]))
    }

    fn operation(&mut self, op: Op, shape: Shape, operands: &[&Value<D>]) -> Value<D> {
        if op.is_lanewise() && !shape.is_scalar() {
            // One lane at a time, so that what a lane requires taints it alone.
            return Tensor::from_fn(shape, |at| {
                let lane = |tensor: &&Value<D>| {
                    Tensor::splat(tensor.shape.scalar.times(1), tensor.lanes[at % tensor.lanes.len()])
                };
                let lanes: SmallVec<[_; 4]> = operands.iter().map(lane).collect();
                self.operation(op, shape.scalar.times(1), &lanes.iter().collect::<SmallVec<[_; 4]>>()).lanes
                    [0]
            });
        }
        let mut result = meaning::evaluate(self, op, shape, operands);
        let required = self.required.take();
        self.is_safe.extend(required.filter(|_| op.can_trap()));
        result.lanes.iter_mut().for_each(|lane| lane.defined = self.both(lane.defined, required));
        result
    }

    /// `extract` or `swizzle` at indices that are constant but unknown.
    fn index_any(&mut self, shape: Shape, operands: &[&Value<D>]) -> Value<D> {
        let (whole, indices) = (operands[0], operands[1]);
        let (part, count) = whole.shape.parts();
        Tensor::from_fn(shape, |at| {
            let index = Tensor::splat(Scalar::I32.times(1), indices.lanes[at / part.lanes()]);
            let choices = Tensor::from_fn(part.scalar.times(count), |nth| {
                whole.lanes[nth * part.lanes() + at % part.lanes()]
            });
            meaning::evaluate(self, Op::GetLane, part.scalar.times(1), &[&choices, &index]).lanes[0]
        })
    }
}

impl<D: Logic> Domain for Tracker<'_, D> {
    type Lane = Partial<D::Lane>;

    fn constant(&mut self, scalar: Scalar, bits: u64) -> Self::Lane {
        Partial { value: self.domain.constant(scalar, bits), defined: None }
    }

    fn primitive(&mut self, op: Op, from: Scalar, to: Scalar, operands: &[Self::Lane]) -> Self::Lane {
        let values: SmallVec<[D::Lane; 4]> = operands.iter().map(|lane| lane.value).collect();
        let value = self.domain.primitive(op, from, to, &values);
        let own = self.domain.take_defined();
        self.is_safe.extend(own.filter(|_| op.can_trap()));
        let defined = match (op, operands) {
            (Op::Select, &[condition, a, b]) => {
                let chosen = self.choose(condition.value, a.defined, b.defined);
                self.both(condition.defined, chosen)
            }
            (Op::And | Op::Or, &[a, b]) => {
                let ways = self.short_circuit(op, a, b).zip(self.short_circuit(op, b, a));
                ways.map(|(first, second)| self.logic(Op::Or, &[first, second]))
            }
            _ => operands.iter().fold(own, |all, lane| self.both(all, lane.defined)),
        };
        Partial { value, defined }
    }

    fn index(&self, lane: Self::Lane) -> usize {
        self.domain.index(lane.value)
    }

    fn require(&mut self, condition: Self::Lane) {
        self.required = self.both(self.required, Some(condition.value));
    }
}
