//! Tests a rule on values, with the interpreter's arithmetic.

use super::case::{Case, Cases, Role};
use super::claim::{Claim, Logic, Partial};
use super::typing::lanes_of;
use super::values::{Sampler, edges, tightest};
use crate::ir::concrete::Concrete;
use crate::ir::meaning::Domain;
use crate::ir::{Class, Number, Op, Scalar, Tensor};
use std::fmt;

/// Real sides may differ by this fraction, and by so many times what their rounding errors move them.
const TOLERANCE: f64 = 2e-6;
const SPREADS: f64 = 4.0;
/// A difference between real sides must survive so many disturbed runs.
const DISTURBED_RUNS: u64 = 32;
/// Outside these sizes a float has overflowed or underflowed, or soon will.
const SAFE_SIZES: std::ops::Range<f64> = 1e-24..1e24;

/// What is wrong with a rule at some values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    /// The sides have different values.
    Differs,
    /// The right side is undefined where the left is not.
    RightUndefined,
    /// A relaxed rule unites its sides, but the left is undefined where the right is not.
    LeftUndefined,
}

/// Values at which the interpreter shows a rule to be false.
#[derive(Clone, Debug)]
pub struct Counterexample {
    /// The value of each variable, and of each bound that the rule asks for.
    pub inputs: Vec<(String, Number)>,
    /// The left side's value, unless it is undefined.
    pub left: Option<Number>,
    /// The right side's value, unless it is undefined.
    pub right: Option<Number>,
    /// What is wrong.
    pub flaw: Flaw,
}

impl fmt::Display for Counterexample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (name, value) in &self.inputs {
            writeln!(f, "    {name} = {value} ({})", value.shape)?;
        }
        let [left, right] =
            [&self.left, &self.right].map(|side| side.as_ref().map_or("undefined".into(), Number::to_string));
        write!(f, "    the interpreter gives {left} on the left, but {right} on the right")?;
        if self.flaw == Flaw::LeftUndefined {
            f.write_str("\n    a relaxed rule that widens the domain needs `:one-way` or `:replace`")?;
        }
        Ok(())
    }
}

/// The interpreter's arithmetic. For real sides it also notes overflow, and can disturb each rounding.
struct Arithmetic {
    concrete: Concrete,
    is_real: bool,
    left_the_reals: bool,
    noise: Option<Sampler>,
}

impl Domain for Arithmetic {
    type Lane = u64;

    fn constant(&mut self, _: Scalar, bits: u64) -> u64 {
        bits
    }

    fn primitive(&mut self, op: Op, from: Scalar, to: Scalar, operands: &[u64]) -> u64 {
        use Op::*;
        let lane = self.concrete.primitive(op, from, to, operands);
        if !self.is_real || to.class != Class::Float || op.is_move() {
            return lane;
        }
        self.concrete.undefined |= op == FDiv && from.to_float(operands[1]) == 0.0;
        if self.concrete.undefined {
            return to.nearest(1.0);
        }
        let value = to.to_float(lane);
        let cannot_be_zero = matches!(op, Exp | Exp2) || op == Pow && from.to_float(operands[0]) != 0.0;
        self.left_the_reals |= (value != 0.0 || cannot_be_zero) && !SAFE_SIZES.contains(&value.abs());
        let is_inexact = || {
            let wide = Scalar::float(64);
            let operands = operands.iter().map(|&lane| from.to_float(lane).to_bits());
            match from == to && to != wide {
                true => {
                    Concrete::default().primitive(op, wide, wide, &operands.collect::<Vec<_>>())
                        != value.to_bits()
                }
                false => {
                    !op.is_correctly_rounded() || matches!(op, FAdd | FSub | FMul | FConvert | UToF | SToF)
                }
            }
        };
        match &mut self.noise {
            Some(noise) if value != 0.0 && value.is_finite() && is_inexact() => {
                (lane + noise.below(5)).saturating_sub(2)
            }
            _ => lane,
        }
    }

    fn index(&self, lane: u64) -> usize {
        lane as usize
    }

    fn require(&mut self, condition: u64) {
        self.concrete.require(condition);
    }
}

impl Logic for Arithmetic {
    fn take_defined(&mut self) -> Option<u64> {
        std::mem::take(&mut self.concrete.undefined).then_some(0)
    }
}

fn is_defined(lane: &Partial<u64>) -> bool {
    lane.defined != Some(0)
}

impl Case {
    /// The claim at these inputs, unless the rule makes none there.
    fn run(&self, inputs: &[Number], noise: Option<u64>) -> Option<Claim<u64>> {
        let (concrete, noise) = (Concrete::default(), noise.map(Sampler::new));
        let mut arithmetic = Arithmetic { concrete, is_real: self.is_real, left_the_reals: false, noise };
        let claim = self.claim(&mut arithmetic, inputs);
        (!arithmetic.left_the_reals && !claim.given.contains(&0)).then_some(claim)
    }

    /// What is wrong with one lane, if floats may differ by `slack` beyond the tolerance.
    fn flaw(&self, claim: &Claim<u64>, lane: usize, slack: f64) -> Option<Flaw> {
        let (left, right, scalar) =
            (claim.left.lanes[lane], claim.right.lanes[lane], claim.left.shape.scalar);
        let are_equal = left.value == right.value
            || scalar.class == Class::Float && {
                let (a, b) = (scalar.to_float(left.value), scalar.to_float(right.value));
                a.is_nan() && b.is_nan()
                    || self.ignores_zero_sign && a == b
                    || self.is_real && (a - b).abs() <= slack + TOLERANCE * a.abs().max(b.abs())
            };
        match (is_defined(&left), is_defined(&right)) {
            _ if claim.right_is_safe.contains(&0) => Some(Flaw::RightUndefined),
            (true, true) => (!are_equal).then_some(Flaw::Differs),
            (true, false) => Some(Flaw::RightUndefined),
            (false, true) => self.is_symmetric.then_some(Flaw::LeftUndefined),
            (false, false) => None,
        }
    }

    /// Whether a flaw is more than rounding can account for.
    fn survives_noise(&self, inputs: &[Number], claim: &Claim<u64>, lane: usize, flaw: Flaw) -> bool {
        let scalar = claim.left.shape.scalar;
        let moved = |a: &Tensor<Partial<u64>>, b: &Tensor<Partial<u64>>| match scalar.class {
            Class::Float => {
                (scalar.to_float(a.lanes[lane].value) - scalar.to_float(b.lanes[lane].value)).abs()
            }
            _ => 0.0,
        };
        (0..DISTURBED_RUNS).filter_map(|seed| self.run(inputs, Some(seed))).all(|disturbed| {
            let spread = moved(&claim.left, &disturbed.left) + moved(&claim.right, &disturbed.right);
            self.flaw(&disturbed, lane, SPREADS * spread) == Some(flaw)
        })
    }

    /// Says whether the rule makes a claim at these inputs, unless it makes a false one.
    pub fn try_at(&self, inputs: &[Number]) -> Result<bool, Box<Counterexample>> {
        let Some(claim) = self.run(inputs, None) else { return Ok(false) };
        let flaw_in = |lane: usize| {
            let flaw = self.flaw(&claim, lane, 0.0)?;
            (!self.is_real || self.survives_noise(inputs, &claim, lane, flaw)).then_some(flaw)
        };
        let Some(flaw) = (0..claim.left.lanes.len()).find_map(flaw_in) else {
            return Ok(claim.left.lanes.iter().any(is_defined));
        };
        let side = |tensor: &Tensor<Partial<u64>>, blamed: Flaw| {
            (flaw != blamed).then(|| Number::from_fn(tensor.shape, |lane| tensor.lanes[lane].value))
        };
        let shown = self.inputs.iter().zip(inputs).filter(|(input, _)| input.role != Role::Fact);
        Err(Box::new(Counterexample {
            inputs: shown.map(|(input, value)| (input.name.clone(), value.clone())).collect(),
            left: side(&claim.left, Flaw::LeftUndefined),
            right: side(&claim.right, Flaw::RightUndefined),
            flaw,
        }))
    }

    /// [`Case::try_at`], with a counterexample made as simple as it can be and replayed as a shader.
    pub fn judge(&self, inputs: &[Number]) -> Result<bool, Box<Counterexample>> {
        self.try_at(inputs).map_err(|mut found| {
            let mut inputs = inputs.to_vec();
            let lanes: Vec<(usize, usize)> = inputs
                .iter()
                .enumerate()
                .flat_map(|(at, n)| (0..n.lanes.len()).map(move |lane| (at, lane)))
                .collect();
            for &(at, lane) in lanes.iter().chain(&lanes) {
                let current = inputs[at].lanes[lane];
                let simpler = edges(inputs[at].shape.scalar, self.is_real).into_iter();
                for value in simpler.take_while(|&value| value != current) {
                    let mut trial = inputs.clone();
                    trial[at].lanes[lane] = value;
                    if let Err(better) = self.try_at(&trial) {
                        (inputs, found) = (trial, better);
                        break;
                    }
                }
            }
            // A machine operation may have no place in a shader, and then the bare arithmetic's value stands.
            let replay = |own: Option<Number>, side| own.map(|own| self.replay(&inputs, side).unwrap_or(own));
            (found.left, found.right) =
                (replay(found.left.take(), self.left), replay(found.right.take(), self.right));
            found
        })
    }

    /// Tries every combination of the values that `choices` gives each lane, if there are at most `limit`.
    fn sweep(&self, limit: usize, choices: impl Fn(Scalar) -> Option<Vec<u64>>) -> Tally {
        // The answers to queries such as `uniform` stay as they are in a draw that meets the conditions.
        let mut sampler = Sampler::new(0);
        let witness = (0..1000).map(|_| sampler.inputs(self)).find(|inputs| self.run(inputs, None).is_some());
        let mut inputs = witness.unwrap_or_else(|| sampler.inputs(self));
        let mut wheels = Vec::new();
        for (at, input) in self.inputs.iter().enumerate() {
            let shape = lanes_of(input.ty);
            let values = match input.role {
                Role::Bound(..) | Role::Fact => continue,
                Role::Index(count) => Some((0..count).collect()),

                Role::Value => choices(shape.scalar),
            };
            let Some(values) = values else { return Ok(0) };
            wheels.extend((0..shape.lanes()).map(|lane| (at, lane, values.clone())));
        }
        let count = wheels.iter().fold(1usize, |count, (.., values)| count.saturating_mul(values.len()));
        let try_nth = |mut nth: usize| {
            for (at, lane, values) in &wheels {
                inputs[*at].lanes[*lane] = values[nth % values.len()];
                nth /= values.len();
            }
            for (at, input) in self.inputs.iter().enumerate() {
                if let Role::Bound(query, of) = input.role {
                    inputs[at].lanes[0] =
                        tightest(query, inputs[of].shape.scalar, inputs[of].lanes.iter().copied());
                }
            }
            self.judge(&inputs).map(usize::from)
        };
        (0..if count <= limit { count } else { 0 }).map(try_nth).sum()
    }
}

/// How many tests met the rule's conditions, unless one failed.
pub type Tally = Result<usize, Box<Counterexample>>;

impl Cases {
    /// Tries about `count` seeded random inputs: half at the simplest types, and half at any.
    pub fn test_randomly(&self, count: usize) -> Tally {
        const SIMPLEST: usize = 4;
        let mut sampler = Sampler::new(0);
        let try_nth = |nth: usize| {
            let simple = nth * 2 * SIMPLEST / count;
            let at = if simple < SIMPLEST { simple } else { sampler.below(u64::MAX) as usize };
            let case = &self.list[at % self.list.len()];
            case.judge(&sampler.inputs(case)).map(usize::from)
        };
        (0..count).map(try_nth).sum()
    }

    /// Tries every input where the types are narrow enough, and every combination of edge values.
    pub fn test_exhaustively(&self) -> Tally {
        const MAX_CASES: usize = 32;
        const MAX_INPUTS: usize = 1 << 16;
        let sweep = |case: &Case| {
            let is_narrow =
                |scalar: Scalar| scalar.bits <= 16 && !(case.is_real && scalar.class == Class::Float);
            let every =
                case.sweep(MAX_INPUTS, |scalar| is_narrow(scalar).then(|| (0..=scalar.mask()).collect()))?;
            Ok(every + case.sweep(MAX_INPUTS / 2, |scalar| Some(edges(scalar, case.is_real)))?)
        };
        self.list.iter().take(MAX_CASES).map(sweep).sum()
    }
}
