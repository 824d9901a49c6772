//! Booleans, which are lane masks.
//!
//! The bits of inactive lanes mean nothing, except that a boolean of the scalar unit is all ones or all zeros.
//! SCC is never kept: a reader that finds something else there makes the comparison again.

use super::emit::{EXEC, Emitter, Label, ONES, Place, ZERO};
use super::survey::opcode_of;
use super::tokens::is_token;
use crate::backend::Spread;
use crate::ir::{Class, Op, Value, spv};
use crate::regalloc::{Bank, Tuple};
use crate::target::amd::isa::Opcode::{self, *};
use crate::target::amd::isa::Traits;

/// The scalar, the 32-bit vector and the 16-bit vector instruction for a comparison.
fn comparison(op: Op) -> Option<[Opcode; 3]> {
    let integer = |scalar, vector| Some([scalar, vector, vector]);
    let float = |single, half| Some([single, single, half]);
    match op {
        Op::IEq => integer(s_cmp_eq_u32, v_cmp_eq_u32),
        Op::INe => integer(s_cmp_lg_u32, v_cmp_ne_u32),
        Op::ULt => integer(s_cmp_lt_u32, v_cmp_lt_u32),
        Op::ULe => integer(s_cmp_le_u32, v_cmp_le_u32),
        Op::SLt => integer(s_cmp_lt_i32, v_cmp_lt_i32),
        Op::SLe => integer(s_cmp_le_i32, v_cmp_le_i32),
        Op::UGt => integer(s_cmp_gt_u32, v_cmp_gt_u32),
        Op::UGe => integer(s_cmp_ge_u32, v_cmp_ge_u32),
        Op::SGt => integer(s_cmp_gt_i32, v_cmp_gt_i32),
        Op::SGe => integer(s_cmp_ge_i32, v_cmp_ge_i32),
        Op::FEq => float(v_cmp_eq_f32, v_cmp_eq_f16),
        Op::FNe => float(v_cmp_lg_f32, v_cmp_lg_f16),
        Op::FLt => float(v_cmp_lt_f32, v_cmp_lt_f16),
        Op::FLe => float(v_cmp_le_f32, v_cmp_le_f16),
        Op::FGt => float(v_cmp_gt_f32, v_cmp_gt_f16),
        Op::FGe => float(v_cmp_ge_f32, v_cmp_ge_f16),
        Op::FUEq => float(v_cmp_nlg_f32, v_cmp_nlg_f16),
        Op::FUNe => float(v_cmp_neq_f32, v_cmp_neq_f16),
        Op::FULt => float(v_cmp_nge_f32, v_cmp_nge_f16),
        Op::FULe => float(v_cmp_ngt_f32, v_cmp_ngt_f16),
        Op::FUGt => float(v_cmp_nle_f32, v_cmp_nle_f16),
        Op::FUGe => float(v_cmp_nlt_f32, v_cmp_nlt_f16),
        _ => None,
    }
}

pub fn is_comparison(op: Op) -> bool {
    comparison(op).is_some()
}

impl<'a> Emitter<'a> {
    /// The boolean under any negations, and whether it means the same.
    pub fn without_negation(&self, mut value: Value) -> (Value, bool) {
        let mut is_same = true;
        loop {
            (value, is_same) = match (self.pure(value), self.under_exec(value)) {
                (Some((Op::Not, &[inner])), _) => (inner, !is_same),
                (Some((Op::ActiveOnly, _)), Some(inner)) => (inner, is_same),
                _ => return (value, is_same),
            };
        }
    }

    /// The boolean of an `active-only` or a `compare-mask` on an exec token, which it equals in every active lane.
    pub fn under_exec(&self, value: Value) -> Option<Value> {
        let Some((Op::ActiveOnly | Op::CompareMask, &[inner, exec])) = self.pure(value) else { return None };
        is_token(self.declarations, &self.function[exec]).then_some(inner)
    }

    /// The vector instruction that computes a boolean, with its operands.
    fn vector_comparison(&self, value: Value) -> Option<(Opcode, &'a [Value])> {
        let (op, x) = self.pure(value).filter(|_| self.spreads[value] != Spread::Scalar)?;
        let (opcodes, scalar) = (comparison(op)?, self.scalar_of(x[0]));
        (scalar.bits == 32 || scalar.class == Class::Float)
            .then(|| (opcodes[1 + usize::from(scalar.bits == 16)], x))
    }

    pub fn mask_register(&mut self, mask: Place) -> Tuple {
        let Place::Virtual(tuple) = mask else {
            let tuple = self.mask();
            self.copy(&[(tuple, mask)]);
            return tuple;
        };
        tuple
    }

    pub fn boolean(&mut self, value: Value, op: Op, x: &[Value]) -> Option<Place> {
        let is_scalar = self.spreads[value] == Spread::Scalar;
        if let Some((opcode, x)) = self.vector_comparison(value) {
            return Some(self.on_values(opcode, x));
        } else if is_scalar && (op == Op::Flag || is_comparison(op) && self.scalar_of(x[0]).bits == 32) {
            return Some(self.mask_of(value));
        }
        let opcode = match op {
            Op::Flag => {
                let tested = self.operand(x[0]);
                return Some(self.valu(v_cmp_ne_u32, &[ZERO.into(), tested.into()]));
            }
            Op::Not if is_scalar && self.pure(x[0]).is_some_and(|(op, _)| op == Op::Flag) => {
                return Some(self.mask_of(value));
            }
            Op::Select => return Some(self.select_masks(x)),
            Op::Not => s_not_b32,
            Op::And | Op::ActiveOnly | Op::CompareMask => s_and_b32,
            Op::Or => s_or_b32,
            Op::Xor => s_xor_b32,
            Op::Xnor => s_xnor_b32,
            Op::AndNot => s_andn2_b32,
            Op::OrNot => s_orn2_b32,
            _ => return None,
        };
        // A scalar comparison chooses between the other operand and a constant, and so needs no mask itself.
        let is_tested = |this: &Self, own: Value| {
            let is_test = this.pure(own).is_some_and(|(op, _)| op == Op::Flag || is_comparison(op));
            is_test && this.spreads[own] == Spread::Scalar && this.survey.uses[own] == 1
        };
        if let (Op::And | Op::Or, false, Some(at)) =
            (op, is_scalar, x.iter().position(|&own| is_tested(self, own)))
        {
            let other = self.operand(x[1 - at]);
            return Some(self.choose_mask(x[at], if op == Op::And { [other, ZERO] } else { [ONES, other] }));
        }
        let sources: smallvec::SmallVec<[Place; 2]> = x.iter().map(|&own| self.operand(own)).collect();
        let mask = self.mask_op(opcode, &sources);
        self.scc = is_scalar.then_some((value, true));
        Some(mask)
    }

    /// The mask of a scalar boolean, by way of SCC.
    pub fn mask_of(&mut self, value: Value) -> Place {
        self.choose_mask(value, [ONES, ZERO])
    }

    fn choose_mask(&mut self, condition: Value, mut arms: [Place; 2]) -> Place {
        if !self.test(condition) {
            arms.reverse();
        }
        self.mask_op(s_cselect_b32, &arms)
    }

    fn select_masks(&mut self, x: &[Value]) -> Place {
        let arms = [x[1], x[2]].map(|arm| self.operand(arm));
        if self.spreads[x[0]] == Spread::Scalar {
            return self.choose_mask(x[0], arms);
        }
        let condition = self.operand(x[0]);
        let parts = [
            self.mask_op(s_and_b32, &[arms[0], condition]),
            self.mask_op(s_andn2_b32, &[arms[1], condition]),
        ];
        self.mask_op(s_or_b32, &parts)
    }

    /// Puts a boolean that is the same in every active lane into SCC. Says whether SCC is it, or its opposite.
    pub fn test(&mut self, value: Value) -> bool {
        let (value, is_same) = self.without_negation(value);
        if let Some((_, holds)) = self.scc.filter(|known| known.0 == value) {
            return holds == is_same;
        }
        let is_scalar = self.spreads[value] == Spread::Scalar;
        match self.pure(value).filter(|_| is_scalar).map(|(op, x)| (op, x, comparison(op))) {
            Some((_, x, Some([opcode, ..]))) => {
                let sources = [x[0], x[1]].map(|own| self.operand(own));
                self.salu(opcode, &sources);
            }
            // Repeating the instruction costs no more than a comparison, and the first may then be dead.
            Some((Op::Flag, &[tested], _)) => {
                let is_repeated = self.pure(tested).and_then(|(op, x)| self.scalar_integer(op, x)).is_some();
                if !(is_repeated && self.last_mut().instruction.opcode.has(Traits::SCC_IS_NONZERO)) {
                    let tested = self.operand(tested);
                    self.salu(s_cmp_lg_u32, &[tested, ZERO]);
                }
            }
            _ => {
                let mask = self.operand(value);
                if is_scalar {
                    self.mask_op(s_cmp_lg_u32, &[mask, ZERO])
                } else {
                    self.mask_op(s_and_b32, &[mask, EXEC])
                };
            }
        }
        self.scc = Some((value, true));
        is_same
    }

    /// The mask of a `compare-mask`, if its comparison ran in just the lanes that are active now.
    pub fn exact_mask(&mut self, value: Value) -> Option<Place> {
        let (Some((Op::CompareMask, _)), Some(compared)) = (self.pure(value), self.under_exec(value)) else {
            return None;
        };
        let is_exact = self.vector_comparison(compared).is_some() && self.origins[compared].0 == self.epoch;
        is_exact.then(|| self.operand(compared))
    }

    /// Branches if a boolean that is the same in every active lane is `when`. Lanes go along with the wave.
    pub fn branch_if(&mut self, condition: Value, when: bool, to: Label) {
        let (condition, is_same) = self.without_negation(condition);
        let inst = &self.function[condition];
        let is_vote = opcode_of(self.declarations, inst) == Some(spv::Op::GroupNonUniformAny);
        let (opcodes, holds, mask) = match self.exact_mask(if is_vote { inst.args[1] } else { condition }) {
            Some(mask) => ([s_cbranch_vccz, s_cbranch_vccnz], true, Some(self.mask_register(mask))),
            None => ([s_cbranch_scc0, s_cbranch_scc1], self.test(condition), None),
        };
        self.edge(to, Bank::Vector);
        self.branch(opcodes[usize::from(when == (holds == is_same))], to, mask);
    }

    /// Leaves active only the lanes in which a boolean is `when`. With `saves`, gives what exec was.
    pub fn narrow_exec(&mut self, condition: Value, when: bool, saves: bool) -> Option<Place> {
        let is_sole = self.survey.uses[condition] == 1;
        let (condition, is_same) = self.without_negation(condition);
        let (when, outer) = (when == is_same, self.exec);
        if saves && outer.is_none() {
            let mask = self.operand(condition);
            return Some(self.mask_op(if when { s_and_saveexec_b32 } else { s_andn1_saveexec_b32 }, &[mask]));
        }
        let is_sole = is_sole && self.survey.uses[condition] == 1 && self.origins[condition].0 == self.epoch;
        let direct = self.vector_comparison(condition).filter(|_| is_sole).and_then(|(opcode, x)| {
            Some((if when { opcode } else { opcode.inverted()? }.writing_exec()?, x))
        });
        if let Some((opcode, x)) = direct {
            let inputs = self.inputs(opcode, x);
            self.valu_into(opcode, Place::Off, &inputs);
            self.applied.count("cmpx-exec");
        } else {
            let mask = self.operand(condition);
            self.set_mask(if when { s_and_b32 } else { s_andn2_b32 }, EXEC, &[EXEC, mask]);
        }
        outer
    }

    pub fn restore_exec(&mut self, saved: Place) {
        self.set_mask(s_mov_b32, EXEC, &[saved]);
        self.exec = Some(saved);
    }

    /// Gives the active lanes of a mask a value. `before` is what all its lanes hold, if that is known, and
    /// `is_clear` says that the active ones hold 0.
    pub fn merge_mask(&mut self, mask: Tuple, value: Place, before: Option<Place>, is_clear: bool) {
        let own = Place::from(mask);
        match (value, before) {
            _ if Some(value) == before || value == ZERO && is_clear => {}
            (_, Some(ZERO)) => self.set_mask(s_and_b32, mask, &[value, EXEC]),
            (_, Some(ONES)) => self.set_mask(s_orn2_b32, mask, &[value, EXEC]),
            (ONES, _) => self.set_mask(s_or_b32, mask, &[own, EXEC]),
            (ZERO, _) => self.set_mask(s_andn2_b32, mask, &[own, EXEC]),
            _ => {
                let new = self.mask_op(s_and_b32, &[value, EXEC]);
                let old = if is_clear { own } else { self.mask_op(s_andn2_b32, &[own, EXEC]) };
                self.set_mask(s_or_b32, mask, &[old, new]);
            }
        }
    }
}
