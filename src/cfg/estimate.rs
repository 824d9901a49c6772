//! The cost of code as it stands, for passes that weigh a change.

use crate::ir::{Declarations, Function, Kind, Value};
use crate::target::{Cost, CostModel, KnownLanes, Operation};

/// What one instruction costs, with every lane live.
pub fn cost(value: Value, function: &Function, declarations: &Declarations, model: &mut CostModel) -> Cost {
    let inst = &function[value];
    let operand = |&arg: &Value| {
        let known = function.number(arg, declarations).map_or_else(KnownLanes::default, KnownLanes::of);
        Some((function[arg].ty.shape()?, known))
    };
    match inst.kind {
        Kind::Pure(op) => {
            inst.ty.shape().zip(inst.args.iter().map(operand).collect()).map_or(0, |(result, operands)| {
                model.cost(Operation { op, result, operands, live: inst.ty.all_lanes(), is_uniform: false })
            })
        }
        Kind::Access | Kind::Variable => 0,
        _ => model.table.effect,
    }
}
