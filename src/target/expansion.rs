//! Costs an operation by expanding its definition into scalar instructions, as a driver does.

use super::{Cost, CostTable, INSTRUCTION, Operation};
use crate::ir::meaning::{self, Domain};
use crate::ir::{Class, Op, Scalar, Tensor, lanes_of};
use smallvec::SmallVec;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Lane {
    Zero,
    One,
    Constant,
    /// An operand's lane.
    Given(u8),
    /// The index of a step.
    Computed(u16),
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Step(Op, SmallVec<[Lane; 4]>);

/// Scalar instructions, with trivial ones folded and equal ones shared.
#[derive(Default)]
struct Program(Vec<Step>);

impl Program {
    fn push(&mut self, op: Op, operands: &[Lane]) -> Lane {
        use Lane::*;
        match (op, operands) {
            (Op::FMul, [Zero, _] | [_, Zero]) => Zero,
            (Op::FMul, &[One, other] | &[other, One])
            | (Op::FAdd | Op::FSub, &[Zero, other] | &[other, Zero]) => other,
            _ if operands.iter().all(|lane| matches!(lane, Zero | One | Constant)) => Constant,
            _ => {
                let step = Step(op, SmallVec::from_slice(operands));
                let index = self.0.iter().position(|known| *known == step).unwrap_or_else(|| {
                    self.0.push(step);
                    self.0.len() - 1
                });
                Computed(index as u16)
            }
        }
    }
}

impl Domain for Program {
    type Lane = Lane;

    fn constant(&mut self, scalar: Scalar, bits: u64) -> Lane {
        match (scalar.class == Class::Float).then(|| scalar.to_float(bits)) {
            Some(0.0) => Lane::Zero,
            Some(1.0) => Lane::One,
            _ => Lane::Constant,
        }
    }

    fn primitive(&mut self, op: Op, _: Scalar, _: Scalar, operands: &[Lane]) -> Lane {
        if op != Op::FDiv {
            return self.push(op, operands);
        }
        // The table's `fdiv` is a reciprocal, which lanes with one divisor share.
        let reciprocal = self.push(Op::FDiv, &operands[1..]);
        self.push(Op::FMul, &[operands[0], reciprocal])
    }

    fn index(&self, _: Lane) -> usize {
        unreachable!("moves are not expanded")
    }

    fn require(&mut self, _: Lane) {}
}

pub fn cost(table: &CostTable, operation: &Operation) -> Cost {
    let &Operation { op, result, ref operands, live, .. } = operation;
    let tensors = operands.iter().zip(0..).map(|(&(shape, known), nth): (_, u8)| {
        Tensor::from_fn(shape, |lane| match 1 << lane {
            bit if known.zero & bit != 0 => Lane::Zero,
            bit if known.one & bit != 0 => Lane::One,
            bit if known.constant & bit != 0 => Lane::Constant,
            _ => Lane::Given(nth * 16 + if known.is_splat { 0 } else { lane as u8 }),
        })
    });
    let tensors: SmallVec<[Tensor<Lane>; 4]> = tensors.collect();
    let mut program = Program::default();
    let is_listed = !meaning::is_primitive(op) && (table.lane(op).is_some() || op == Op::FClamp);
    let results = if is_listed {
        Tensor::from_fn(result, |lane| {
            program.push(op, &tensors.iter().map(|t| t.lanes[lane]).collect::<SmallVec<[_; 4]>>())
        })
    } else {
        meaning::evaluate(&mut program, op, result, &tensors.iter().collect::<SmallVec<[_; 4]>>())
    };
    total(table, &program.0, lanes_of(live).map(|lane| results.lanes[lane]))
}

fn total(table: &CostTable, steps: &[Step], results: impl Iterator<Item = Lane>) -> Cost {
    // A step is paid for if it has a use that does not absorb it.
    let mut is_needed = vec![false; steps.len()];
    let need = |is_needed: &mut [bool], lane: Lane| {
        if let Lane::Computed(index) = lane {
            is_needed[usize::from(index)] = true;
        }
    };
    results.for_each(|lane| need(&mut is_needed, lane));
    let mut total = 0;
    for (index, Step(op, operands)) in steps.iter().enumerate().rev() {
        if !is_needed[index] {
            continue;
        }
        total += match (op, &operands[..]) {
            (Op::FClamp, [_, Lane::Zero, Lane::One]) => table.saturate,
            (Op::FClamp, _) => table.lane(*op).unwrap_or(2 * INSTRUCTION),
            _ => table.lane(*op).unwrap_or(INSTRUCTION),
        };
        let mut may_fuse = matches!(op, Op::FAdd | Op::FSub);
        for &operand in operands.iter().rev() {
            match operand {
                Lane::Computed(inner) if may_fuse && steps[usize::from(inner)].0 == Op::FMul => {
                    steps[usize::from(inner)].1.iter().for_each(|&factor| need(&mut is_needed, factor));
                    (total, may_fuse) = (total + table.fused_multiply, false);
                }
                _ => need(&mut is_needed, operand),
            }
        }
    }
    total
}
