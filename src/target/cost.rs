//! Estimates the machine code that a driver makes of one operation.

use super::{CostTable, Target, Tuning, expansion};
use crate::Effort;
use crate::ir::{Class, LaneMask, Number, Op, Shape, Type, lanes_of, meaning, spv};
use crate::rules::RuleSet;
use hashbrown::HashMap;
use smallvec::SmallVec;
use std::sync::Arc;

/// In 64ths of an ordinary machine instruction.
pub type Cost = u64;

/// One ordinary machine instruction.
pub const INSTRUCTION: Cost = 64;

/// What is known of a value's lanes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct KnownLanes {
    pub constant: LaneMask,
    /// Float lanes that hold 0.
    pub zero: LaneMask,
    /// Float lanes that hold 1 or -1.
    pub one: LaneMask,
    /// Every lane holds the same.
    pub is_splat: bool,
}

impl KnownLanes {
    pub fn of(number: &Number) -> Self {
        let is_float = number.shape.scalar.class == Class::Float;
        let holding = |wanted: f64| {
            number.floats().enumerate().fold(0, |mask, (lane, value)| {
                mask | LaneMask::from(is_float && value.abs() == wanted) << lane
            })
        };
        let constant = Type::from(number.shape).all_lanes();
        Self { constant, zero: holding(0.0), one: holding(1.0), is_splat: number.repeated().is_some() }
    }

    /// Applies `change` to each mask.
    pub fn map(self, change: impl Fn(LaneMask) -> LaneMask) -> Self {
        Self {
            constant: change(self.constant),
            zero: change(self.zero),
            one: change(self.one),
            is_splat: false,
        }
    }

    /// All that either knows.
    pub fn or(self, other: Self) -> Self {
        Self {
            constant: self.constant | other.constant,
            zero: self.zero | other.zero,
            one: self.one | other.one,
            is_splat: self.is_splat | other.is_splat,
        }
    }
}

/// A numeric operation, as far as its cost depends on it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Operation {
    pub op: Op,
    pub result: Shape,
    pub operands: SmallVec<[(Shape, KnownLanes); 4]>,
    pub live: LaneMask,
    pub is_uniform: bool,
}

/// The costs for one stage on one target.
pub struct CostModel {
    pub table: Arc<CostTable>,
    pub tuning: Tuning,
    pub effort: Effort,
    /// Set if the code works on four lanes at once.
    vec4_move: Option<Cost>,
    expansions: HashMap<Operation, Cost>,
    /// The code is a back end's, in which each operation is one instruction unless the table says otherwise.
    pub is_selecting: bool,
}

impl CostModel {
    pub fn new(rules: &RuleSet, target: Target, stage: spv::ExecutionModel) -> Self {
        use spv::ExecutionModel::{Geometry, TessellationControl, TessellationEvaluation, Vertex};
        let table = rules.cost_table(target);
        let handles_vertices =
            matches!(stage, Vertex | TessellationControl | TessellationEvaluation | Geometry);
        Self {
            tuning: Tuning::of(target),
            effort: Effort::default(),
            vec4_move: table.vec4_move.filter(|_| handles_vertices),
            table,
            expansions: HashMap::new(),
            is_selecting: false,
        }
    }

    /// The costs of a back end's own instructions.
    pub fn for_selection(table: Arc<CostTable>, target: Target) -> Self {
        Self {
            tuning: Tuning::of(target),
            effort: Effort::default(),
            vec4_move: None,
            table,
            expansions: HashMap::new(),
            is_selecting: true,
        }
    }

    /// Whether moving lanes about costs anything.
    pub fn charges_for_moves(&self) -> bool {
        self.vec4_move.is_some()
    }

    pub fn cost(&mut self, operation: Operation) -> Cost {
        let (table, result, operand) = (&self.table, operation.result.scalar, operation.operands[0].0.scalar);
        let mut factor = if result.bits.max(operand.bits) == 64 { table.wide } else { INSTRUCTION };
        if operation.is_uniform && result.class != Class::Float && operand.class != Class::Float {
            factor = factor * table.uniform_integer / INSTRUCTION;
        }
        let cost = match self.vec4_move {
            Some(lane_move) => self.vec4(operation, lane_move),
            None => self.scalar(operation),
        };
        cost * factor / INSTRUCTION
    }

    fn scalar(&mut self, operation: Operation) -> Cost {
        let Operation { op, live, ref operands, .. } = operation;
        let is_plain = meaning::is_primitive(op)
            && operands.iter().all(|(_, known)| known.constant == 0 && !known.is_splat);
        match op {
            _ if op.is_move() && !matches!(op, Op::Select | Op::GetLane | Op::SetLane) => 0,
            _ if self.is_selecting => self.table.lane(op).unwrap_or(INSTRUCTION),
            _ if is_plain && op != Op::FDiv => {
                self.table.lane(op).unwrap_or(INSTRUCTION) * Cost::from(live.count_ones())
            }
            _ => *self
                .expansions
                .entry(operation)
                .or_insert_with_key(|operation| expansion::cost(&self.table, operation)),
        }
    }

    fn vec4(&mut self, mut operation: Operation, lane_move: Cost) -> Cost {
        let Operation { op, result, live, ref operands, .. } = operation;
        let (first, rows) = (operands[0].0, usize::from(result.rows));
        let columns = lanes_of(live).fold(0u8, |columns, lane| columns | 1 << (lane / rows)).count_ones();
        let instructions = match op {
            Op::Construct if result.is_vector() => {
                let computed = lanes_of(live).filter(|&lane| operands[lane].1.constant == 0).count();
                return lane_move * (computed as Cost);
            }
            Op::Transpose => return lane_move * Cost::from(live.count_ones()),
            Op::Dot | Op::Any | Op::All => 1,
            Op::Length | Op::Cross => 2,
            Op::Distance | Op::Normalize | Op::Reflect => 3,
            Op::VecMat => live.count_ones(),
            Op::MatVec | Op::MatMul | Op::Outer => columns * u32::from(first.columns),
            Op::MatScale => columns,
            _ if op.is_lanewise() => {
                let one_lane = |lane: usize| self.scalar(Operation { live: 1 << lane, ..operation.clone() });
                return lanes_of(live).map(one_lane).max().unwrap_or(0);
            }
            _ => {
                operation.live = Type::from(result).all_lanes();
                return self.scalar(operation) / 2;
            }
        };
        Cost::from(instructions) * INSTRUCTION
    }
}
