//! Runs the pure operations through their one definition, with the probes that the inputs ask for.

use super::Result;
use super::machine::{Machine, Register};
use crate::ir::concrete::Concrete;
use crate::ir::meaning::{self, Domain};
use crate::ir::{Class, Number, Op, Scalar, Shape};
use smallvec::SmallVec;

/// The most operands of an operation on numbers.
const MAX_OPERANDS: usize = 4;

/// How many units in the last place noise moves a float by. Vulkan allows the inverse circular functions 4096.
const ULPS: u64 = 4;
const POLYNOMIAL_ULPS: u64 = 64;

/// Room for the operands of one operation, kept to save making it each time.
pub struct Operands([Number; MAX_OPERANDS]);

impl Default for Operands {
    fn default() -> Self {
        Self(std::array::from_fn(|_| Number::index(0)))
    }
}

impl Machine<'_> {
    pub fn pure(&mut self, op: Op, result: Register, args: &[Register], lanes: &[usize]) -> Result<()> {
        let Some(shape) = result.ty.shape().filter(|_| args.iter().all(|arg| arg.ty.shape().is_some()))
        else {
            return lanes.iter().try_for_each(|&lane| {
                let words = self.calculate(result.ty, args, lane, |arithmetic| arithmetic.pure(op))?;
                self.finish(result, lane, &words)
            });
        };
        for (operand, arg) in self.operands.0.iter_mut().zip(args) {
            operand.shape = arg.ty.shape().unwrap_or(shape).signless();
            operand.lanes.resize(arg.words, 0);
        }
        let noise = self.inputs.noise.filter(|_| rounds(op));
        for (nth, &lane) in lanes.iter().enumerate() {
            let (operands, mut changed) = (&mut self.operands.0[..args.len()], nth == 0 || noise.is_some());
            for (operand, arg) in operands.iter_mut().zip(args) {
                for (held, &word) in operand.lanes.iter_mut().zip(&self.words[arg.range(lane)]) {
                    changed |= std::mem::replace(held, word) != word;
                }
                noise.inspect(|&seed| disturb(operand, seed, ULPS, is_approximate(op)));
            }
            // Neighbours often have the same operands.
            if !changed {
                self.words.copy_within(result.range(lanes[nth - 1]), result.range(lane).start);
                continue;
            }
            let operands = &self.operands.0.each_ref()[..args.len()];
            let mut number = match self.inputs.noise {
                Some(seed) if seed % 2 == 1 => {
                    meaning::evaluate(&mut ByReciprocal(&mut self.concrete), op, shape, operands)
                }
                _ => meaning::evaluate(&mut self.concrete, op, shape, operands),
            };
            noise.inspect(|&seed| {
                disturb(&mut number, !seed, if is_polynomial(op) { POLYNOMIAL_ULPS } else { ULPS }, false)
            });
            let undefined = self.concrete.undefined && self.inputs.undefined_as.is_some();
            let defined = undefined.then(|| self.defined_components(op, shape, operands));
            self.finish(result, lane, &number.lanes)?;
            for component in defined.into_iter().flatten() {
                self.words[result.range(lane)][component] = number.lanes[component];
            }
        }
        Ok(())
    }

    /// The components of an undefined result that are defined all the same.
    fn defined_components(&self, op: Op, result: Shape, operands: &[&Number]) -> Vec<usize> {
        let is_defined = |&component: &usize| {
            let part = |operand: &&Number| operand.part(component).unwrap_or_else(|| (*operand).clone());
            let parts: SmallVec<[Number; MAX_OPERANDS]> = operands.iter().map(part).collect();
            Concrete::defined(self.concrete.env, op, result.scalar.times(1), &Vec::from_iter(&parts))
                .is_some()
        };
        (0..result.lanes()).filter(|_| op.is_lanewise()).filter(is_defined).collect()
    }
}

/// Divides as GPUs do, so that even a quotient of whole numbers may come out just short.
struct ByReciprocal<'c>(&'c mut Concrete);

impl Domain for ByReciprocal<'_> {
    type Lane = u64;

    fn constant(&mut self, _: Scalar, bits: u64) -> u64 {
        bits
    }

    fn primitive(&mut self, op: Op, from: Scalar, to: Scalar, operands: &[u64]) -> u64 {
        if op != Op::FDiv {
            return self.0.primitive(op, from, to, operands);
        }
        let inverse = self.0.primitive(op, from, to, &[from.nearest(1.0), operands[1]]);
        self.0.primitive(Op::FMul, from, to, &[operands[0], inverse])
    }

    fn index(&self, lane: u64) -> usize {
        lane as usize
    }

    fn require(&mut self, condition: u64) {
        self.0.require(condition);
    }
}

/// Whether an operation rounds, so that a driver or an optimiser may change the last bits of its result.
fn rounds(op: Op) -> bool {
    use Op::*;
    !op.is_correctly_rounded() && op != Round || matches!(op, FAdd | FSub | FMul | MatScale | Outer)
}

/// Whether GPUs scale an operation's operand first, which rounds even a short one.
fn is_approximate(op: Op) -> bool {
    matches!(op, Op::Sin | Op::Cos | Op::Tan | Op::Exp)
}

fn is_polynomial(op: Op) -> bool {
    matches!(op, Op::Asin | Op::Acos | Op::Atan | Op::Atan2)
}

/// Moves each float by up to so many units in the last place. Equal floats move together, and those that are
/// short enough to be exact stay, unless it `moves_all`.
fn disturb(number: &mut Number, seed: u64, ulps: u64, moves_all: bool) {
    let scalar = number.shape.scalar;
    if scalar.class != Class::Float {
        return;
    }
    for lane in &mut number.lanes {
        let moved = lane
            .wrapping_add(super::random::scramble(*lane ^ seed << 32) % (2 * ulps + 1))
            .wrapping_sub(ulps);
        let is_normal = |lane| scalar.to_float(lane).is_finite() && lane & scalar.nearest(f64::INFINITY) != 0;
        if (moves_all || lane.trailing_zeros() < u32::from(scalar.bits) * 3 / 8)
            && is_normal(*lane)
            && is_normal(moved)
        {
            *lane = moved;
        }
    }
}
