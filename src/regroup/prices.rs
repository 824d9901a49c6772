//! What the nodes of a network cost on a target.

use super::network::{Def, NodeId, Signed};
use crate::ir::Op;
use crate::target::{Cost, CostTable, INSTRUCTION};
use smallvec::SmallVec;
use std::sync::Arc;

pub struct Prices {
    table: Arc<CostTable>,
    pub mix: Cost,
    pub reciprocal: Cost,
    /// Putting a constant in a register.
    pub constant: Cost,
}

impl Prices {
    pub fn new(table: Arc<CostTable>) -> Self {
        let mix = table.lane(Op::Mix).unwrap_or(2 * INSTRUCTION);
        Self { mix, reciprocal: table.lane(Op::FDiv).unwrap_or(INSTRUCTION), constant: INSTRUCTION, table }
    }

    pub fn of(&self, def: &Def) -> Cost {
        let lane = |op: Op| self.table.lane(op).unwrap_or(INSTRUCTION);
        match *def {
            Def::Leaf(..) | Def::Const(_) | Def::Same(_) => 0,
            Def::Add(_) => lane(Op::FAdd),
            Def::Mul(_) => lane(Op::FMul),
            Def::Fma(_) => lane(Op::FAdd) + self.table.fused_multiply,
            Def::Mix(_) => self.mix,
            Def::Rcp(_) => self.reciprocal,
            Def::Function(op, _) => lane(op),
        }
    }

    /// The constants that an instruction with three operands cannot take as immediates.
    pub fn held_constants(&self, def: &Def, number: impl Fn(Signed) -> Option<f64>) -> SmallVec<[NodeId; 3]> {
        let (Def::Fma(operands) | Def::Mix(operands)) = def else { return SmallVec::new() };
        let literals = self.table.three_source_literals;
        // An encoding with room for a literal has the commonest constants built in as well.
        let is_literal = |operand: &&Signed| {
            number(operand.abs()).is_some_and(|value| literals == 0 || ![0.5, 1.0, 2.0, 4.0].contains(&value))
        };
        operands.iter().filter(is_literal).skip(literals).map(|operand| operand.node()).collect()
    }
}
