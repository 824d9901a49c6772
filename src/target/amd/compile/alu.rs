//! Arithmetic: the instruction for each operation.

use super::emit::{Emitter, ONES, Place, Virtual, ZERO};
use super::operands::{Input, Inputs};
use crate::Error;
use crate::backend::{Result, Spread};
use crate::ir::{Class, Kind, Op, Scalar, Value};
use crate::regalloc::Action;
use crate::target::amd::isa::Opcode::{self, *};
use crate::target::amd::isa::{self, Control, OutputScale, Select, Traits};
use smallvec::SmallVec;

const F16: Scalar = Scalar::float(16);
const ONE: Place = Place::Constant(1f32.to_bits());

/// The scalar instruction that takes the same operands.
fn scalar_opcode(op: Op) -> Option<Opcode> {
    Some(match op {
        Op::IAdd => s_add_u32,
        Op::ISub => s_sub_u32,
        Op::IMul => s_mul_i32,
        Op::UMulHigh => s_mul_hi_u32,
        Op::SMulHigh => s_mul_hi_i32,
        Op::IAnd => s_and_b32,
        Op::IOr => s_or_b32,
        Op::IXor => s_xor_b32,
        Op::INot => s_not_b32,
        Op::IAndNot => s_andn2_b32,
        Op::IOrNot => s_orn2_b32,
        Op::Shl => s_lshl_b32,
        Op::UShr => s_lshr_b32,
        Op::SShr => s_ashr_i32,
        Op::UMin => s_min_u32,
        Op::UMax => s_max_u32,
        Op::SMin => s_min_i32,
        Op::SMax => s_max_i32,
        Op::IAbs => s_abs_i32,
        Op::BitCount => s_bcnt1_i32_b32,
        Op::BitReverse => s_brev_b32,
        Op::FindLsb => s_ff1_i32_b32,
        Op::FieldMask => s_bfm_b32,
        Op::PackHalves => s_pack_ll_b32_b16,
        _ => return None,
    })
}

/// Whether the scalar unit can do a machine operation.
pub fn has_scalar_form(op: Op) -> bool {
    use Op::*;
    scalar_opcode(op).is_some()
        || matches!(op, ShlAdd | AtMost | AndNot | OrNot | Flag | ActiveOnly | CompareMask)
}

/// The vector instruction that takes the same operands, on 32 bits.
pub fn vector_opcode(op: Op) -> Option<Opcode> {
    Some(match op {
        Op::IAdd => v_add_nc_u32,
        Op::ISub => v_sub_nc_u32,
        Op::IMul => v_mul_lo_u32,
        Op::UMulHigh => v_mul_hi_u32,
        Op::SMulHigh => v_mul_hi_i32,
        Op::UMul24 => v_mul_u32_u24,
        Op::UMad24 => v_mad_u32_u24,
        Op::IAnd => v_and_b32,
        Op::IOr => v_or_b32,
        Op::IXor => v_xor_b32,
        Op::INot => v_not_b32,
        Op::UMin => v_min_u32,
        Op::UMax => v_max_u32,
        Op::SMin => v_min_i32,
        Op::SMax => v_max_i32,
        Op::UMin3 => v_min3_u32,
        Op::UMax3 => v_max3_u32,
        Op::UMed3 => v_med3_u32,
        Op::SMin3 => v_min3_i32,
        Op::SMax3 => v_max3_i32,
        Op::SMed3 => v_med3_i32,
        Op::IAdd3 => v_add3_u32,
        Op::ShlAdd => v_lshl_add_u32,
        Op::AddShl => v_add_lshl_u32,
        Op::ShlOr => v_lshl_or_b32,
        Op::AndOr => v_and_or_b32,
        Op::IOr3 => v_or3_b32,
        Op::IXor3 => v_xor3_b32,
        Op::XorAdd => v_xad_u32,
        Op::BitSelect => v_bfi_b32,
        Op::BitCountAdd => v_bcnt_u32_b32,
        Op::BitReverse => v_bfrev_b32,
        Op::FindLsb => v_ffbl_b32,
        Op::UBfe | Op::UField => v_bfe_u32,
        Op::SBfe | Op::SField => v_bfe_i32,
        Op::FieldMask => v_bfm_b32,
        Op::UDot4 => v_dot4_u32_u8,
        Op::SDot4 => v_dot4_i32_i8,
        Op::UToF => v_cvt_f32_u32,
        Op::SToF => v_cvt_f32_i32,
        Op::FToU => v_cvt_u32_f32,
        Op::FToS => v_cvt_i32_f32,
        Op::FAdd => v_add_f32,
        Op::FSub => v_sub_f32,
        Op::FMul => v_mul_f32,
        Op::FMulZ => v_mul_legacy_f32,
        Op::Fma => v_fma_f32,
        Op::FMin => v_min_f32,
        Op::FMax => v_max_f32,
        Op::FMin3 => v_min3_f32,
        Op::FMax3 => v_max3_f32,
        Op::FMed3 => v_med3_f32,
        Op::Floor => v_floor_f32,
        Op::Ceil => v_ceil_f32,
        Op::Trunc => v_trunc_f32,
        Op::RoundEven => v_rndne_f32,
        Op::FractBelow => v_fract_f32,
        Op::Rcp => v_rcp_f32,
        Op::Sqrt => v_sqrt_f32,
        Op::RSqrt => v_rsq_f32,
        Op::Exp2 => v_exp_f32,
        Op::Log2 => v_log_f32,
        Op::SinTurns => v_sin_f32,
        Op::CosTurns => v_cos_f32,
        Op::CubeFace => v_cubeid_f32,
        Op::CubeS => v_cubesc_f32,
        Op::CubeT => v_cubetc_f32,
        Op::CubeMajor => v_cubema_f32,
        _ => return None,
    })
}

fn half_opcode(op: Op) -> Option<Opcode> {
    Some(match op {
        Op::FAdd => v_add_f16,
        Op::FSub => v_sub_f16,
        Op::FMul => v_mul_f16,
        Op::Fma => v_fma_f16,
        Op::FMin => v_min_f16,
        Op::FMax => v_max_f16,
        Op::FMin3 => v_min3_f16,
        Op::FMax3 => v_max3_f16,
        Op::FMed3 => v_med3_f16,
        Op::Floor => v_floor_f16,
        Op::Ceil => v_ceil_f16,
        Op::Trunc => v_trunc_f16,
        Op::RoundEven => v_rndne_f16,
        _ => return None,
    })
}

/// Whether there is code for an operation, so that a rule may make it.
pub fn is_selectable(op: Op) -> bool {
    use Op::*;
    op.is_machine()
        || vector_opcode(op).is_some()
        || super::masks::is_comparison(op)
        || matches!(
            op,
            Shl | UShr | SShr | INeg | IAbs | BitCount | FindUMsb | FindSMsb | FNeg | FAbs | FClamp
        )
        || matches!(op, And | Or | Xor | Xnor | Not | Select | Bitcast | UConvert | SConvert | FConvert)
}

impl Emitter<'_> {
    pub fn arithmetic(&mut self, value: Value, op: Op, x: &[Value]) -> Result<()> {
        use Op::*;
        if matches!(op, Construct | Extract)
            || self.unwrapped(value) != value
            || self.under_exec(value).is_some()
        {
            return Ok(());
        } else if op.crosses_lanes() {
            self.places[value] = self.lane_move(x)?;
            return Ok(());
        }
        let scalar = self.scalar_of(value);
        let place = match op {
            _ if scalar == Scalar::BOOL => self.boolean(value, op, x),
            Select => Some(self.select(value, x)),
            _ if scalar.class == Class::Float => self.float(op, scalar, x),
            FToU | FToS => {
                let whole = self.on_values(if op == FToU { v_cvt_u32_f32 } else { v_cvt_i32_f32 }, x);
                Some(if self.spreads[value] == Spread::Scalar { self.in_scalar(whole).into() } else { whole })
            }
            // A narrow load has extended it already.
            UConvert | SConvert if self.narrow_load(x[0]) == Some(op) => Some(self.operand(x[0])),
            _ if self.spreads[value] == Spread::Scalar => self.scalar_integer(op, x),
            _ => self.vector_integer(op, x),
        };
        self.places[value] =
            place.ok_or_else(|| Error::Unsupported(format!("`{}` on {}", op.name(), scalar.times(1))))?;
        let insts = &self.code.blocks[self.code.blocks.len() - 1].insts;
        let is_last = insts
            .last()
            .and_then(|inst| inst.results.first())
            .is_some_and(|&last| Some(last.into()) == place);
        self.origins[value].1 = is_last.then(|| insts.len() as u32 - 1);
        Ok(())
    }

    /// How a narrow load extends its result: with the sign only if nothing else reads it.
    pub fn narrow_load(&self, value: Value) -> Option<Op> {
        let is_load = matches!(self.function[value].kind, Kind::Intrinsic(_));
        let is_signed = self.survey.uses[value] == 1 && self.survey.sign_extended.contains(value);
        is_load.then_some(if is_signed { Op::SConvert } else { Op::UConvert })
    }

    fn select(&mut self, value: Value, x: &[Value]) -> Place {
        let (condition, is_true) = self.without_negation(x[0]);
        let mut arms = if is_true { [x[1], x[2]] } else { [x[2], x[1]] };
        if self.spreads[value] == Spread::Scalar {
            let mut arms = arms.map(|arm| self.operand(arm));
            if !self.test(condition) {
                arms.reverse();
            }
            return self.salu(s_cselect_b32, &arms);
        }
        arms.reverse();
        let (mut inputs, mask) = (self.inputs(v_cndmask_b32, &arms), self.operand(condition));
        inputs.push(self.mask_register(mask).into());
        self.valu(v_cndmask_b32, &inputs)
    }

    /// The offset and the width of a field, or of the narrow value that a conversion extends.
    fn constant_field(&self, op: Op, x: &[Value]) -> Option<[u32; 2]> {
        match op {
            Op::UConvert | Op::SConvert => Some([0, self.scalar_of(x[0]).bits.into()]),
            _ => Some([self.known(x[1])?, self.known(x[2])?]),
        }
    }

    pub fn scalar_integer(&mut self, op: Op, x: &[Value]) -> Option<Place> {
        let sources: SmallVec<[Place; 3]> = x.iter().map(|&value| self.operand(value)).collect();
        Some(match op {
            Op::INeg => self.salu(s_sub_u32, &[ZERO, sources[0]]),
            Op::UBfe | Op::SBfe | Op::UConvert | Op::SConvert => {
                let [offset, count] = self.constant_field(op, x)?;
                let opcode = if matches!(op, Op::UBfe | Op::UConvert) { s_bfe_u32 } else { s_bfe_i32 };
                self.salu(opcode, &[sources[0], Place::Constant(count << 16 | offset)])
            }
            Op::ShlAdd => match sources[1] {
                Place::Constant(count @ 1..=4) => self.salu(
                    Opcode::ALL[s_lshl1_add_u32 as usize + count as usize - 1],
                    &[sources[0], sources[2]],
                ),
                _ => {
                    let shifted = self.salu(s_lshl_b32, &sources[..2]);
                    self.salu(s_add_u32, &[shifted, sources[2]])
                }
            },
            // With no such bit the count of zeros is all ones, and the subtraction borrows.
            Op::FindUMsb | Op::FindSMsb => {
                let zeros =
                    self.salu(if op == Op::FindUMsb { s_flbit_i32_b32 } else { s_flbit_i32 }, &sources);
                let position = self.salu(s_sub_u32, &[Place::Constant(31), zeros]);
                self.salu(s_cselect_b32, &[ONES, position])
            }
            _ => self.salu(scalar_opcode(op)?, &sources),
        })
    }

    fn vector_integer(&mut self, op: Op, x: &[Value]) -> Option<Place> {
        let plain = |this: &mut Self, at: usize| Input::from(this.operand(x[at]));
        let (opcode, inputs): (_, &[Input]) = match op {
            Op::Shl => return Some(self.on_values(v_lshlrev_b32, &[x[1], x[0]])),
            Op::UShr => return Some(self.on_values(v_lshrrev_b32, &[x[1], x[0]])),
            Op::SShr => return Some(self.on_values(v_ashrrev_i32, &[x[1], x[0]])),
            Op::INeg => (v_sub_nc_u32, &[ZERO.into(), plain(self, 0)]),
            Op::IAbs => (v_max_i32, &[self.vector_integer(Op::INeg, x)?.into(), plain(self, 0)]),
            Op::BitCount => (v_bcnt_u32_b32, &[plain(self, 0), ZERO.into()]),
            Op::IAndNot => (v_bfi_b32, &[plain(self, 1), ZERO.into(), plain(self, 0)]),
            Op::IOrNot => (v_bfi_b32, &[plain(self, 1), plain(self, 0), ONES.into()]),
            Op::UConvert | Op::SConvert => {
                let [offset, count] = self.constant_field(op, x)?.map(|bits| Place::Constant(bits).into());
                (if op == Op::UConvert { v_bfe_u32 } else { v_bfe_i32 }, &[plain(self, 0), offset, count])
            }
            Op::PackHalves => {
                let [low, high] = [x[0], x[1]].map(|half| match self.pure(half) {
                    Some((Op::UConvert, &[narrow])) if self.scalar_of(narrow).bits == 16 => {
                        self.half(narrow, Input::default())
                    }
                    _ => self.half(half, Input::default()),
                });
                let bytes = |input: Input, first: u32| {
                    0x0100 + 0x0101 * (first + 2 * u32::from(input.part == Select::Word1))
                };
                let selector = Place::Constant(bytes(high, 4) << 16 | bytes(low, 0));
                (v_perm_b32, &[high.source.into(), low.source.into(), selector.into()])
            }
            // Flipping the low bits counts from the other end, and the `or` keeps all ones as they are.
            Op::FindUMsb | Op::FindSMsb => {
                let zeros = self.on_values(if op == Op::FindUMsb { v_ffbh_u32 } else { v_ffbh_i32 }, x);
                let position = self.valu(v_xor_b32, &[Place::Constant(31).into(), zeros.into()]);
                let none = self.valu(v_ashrrev_i32, &[Place::Constant(31).into(), zeros.into()]);
                (v_or_b32, &[position.into(), none.into()])
            }
            _ => return Some(self.on_values(vector_opcode(op)?, x)),
        };
        Some(self.valu(opcode, inputs))
    }

    /// The instruction that computes a value which nothing else reads, if it may still be changed.
    fn sole_producer(&mut self, value: Value) -> Option<&mut isa::Instruction> {
        let (epoch, at) = self.origins[value];
        let at = at.filter(|_| epoch == self.epoch && self.survey.uses[value] == 1)?;
        let Action::Machine(Virtual { instruction, .. }) =
            &mut self.code.blocks.last_mut()?.insts[at as usize].action
        else {
            return None;
        };
        (instruction.opcode.info().dst.is_float() && !matches!(instruction.control, Control::Dpp(_)))
            .then_some(instruction)
    }

    fn float(&mut self, op: Op, scalar: Scalar, x: &[Value]) -> Option<Place> {
        let by_width = |single, half| if scalar == F16 { half } else { single };
        let constant = |this: &Self, at: usize| this.known(x[at]).map(|bits| scalar.to_float(bits.into()));
        match op {
            Op::FNeg | Op::NegSource
                if scalar == Scalar::F32
                    && self.survey.uses[x[0]] == 1
                    && matches!(self.pure(x[0]), Some((Op::FMul, _))) =>
            {
                let mut inputs = self.inputs(v_mul_f32, &self.function[x[0]].args);
                inputs[0].neg ^= true;
                Some(self.valu(v_mul_f32, &inputs))
            }
            Op::FNeg | Op::FAbs | Op::NegSource | Op::AbsSource => {
                let (opcode, one) =
                    (by_width(v_mul_f32, v_mul_f16), Place::Constant(scalar.nearest(1.0) as u32));
                let input = self.inputs(opcode, x)[0];
                let negates = matches!(op, Op::FNeg | Op::NegSource);
                let input = Input { neg: negates && !input.neg, abs: input.abs || !negates, ..input };
                Some(self.valu(opcode, &[one.into(), input]))
            }
            Op::FClamp | Op::ClampResult
                if x.len() == 1 || self.known(x[1]) == Some(0) && constant(self, 2) == Some(1.0) =>
            {
                let producer = self.sole_producer(x[0]).filter(|_| op == Op::ClampResult);
                if let Some(producer) = producer.filter(|own| own.opcode.has(Traits::CLAMP)) {
                    producer.modifiers.clamp = true;
                    return Some(self.operand(x[0]));
                }
                let clamped = self.on_values(by_width(v_max_f32, v_max_f16), &[x[0], x[0]]);
                self.last_mut().instruction.modifiers.clamp = true;
                Some(clamped)
            }
            Op::FClamp => {
                let raised = self.float(Op::FMax, scalar, &x[..2])?;
                let high = self.operand(x[2]);
                Some(self.valu(by_width(v_min_f32, v_min_f16), &[raised.into(), high.into()]))
            }
            Op::Scale => {
                let scales = [(2.0, OutputScale::Two), (4.0, OutputScale::Four), (0.5, OutputScale::Half)];
                let scale = scales.iter().find(|own| Some(own.0) == constant(self, 1));
                let scale = scale.filter(|_| scalar == Scalar::F32 && self.survey.flushes_denormals);
                if let (Some(&(_, scale)), Some(producer)) = (scale, self.sole_producer(x[0]))
                    && producer.opcode.has(Traits::OUTPUT_SCALE)
                    && (producer.modifiers.scale, producer.modifiers.clamp) == (OutputScale::One, false)
                {
                    producer.modifiers.scale = scale;
                    return Some(self.operand(x[0]));
                }
                let opcode = by_width(v_fma_f32, v_fma_f16);
                let mut inputs = self.inputs(opcode, x);
                inputs.push(ZERO.into());
                Some(self.valu(opcode, &inputs))
            }
            Op::FConvert if scalar == F16 => Some(self.narrow(x[0])),
            Op::FConvert => Some(self.on_values(v_cvt_f32_f16, x)),
            _ if scalar == F16 => Some(self.on_values(half_opcode(op)?, x)),
            Op::FAdd | Op::FSub | Op::FMul | Op::Fma if x.iter().any(|&own| self.widened(own).is_some()) => {
                let inputs = self.mixed(op, x);
                Some(self.valu(v_fma_mix_f32, &inputs))
            }
            _ => Some(self.on_values(vector_opcode(op)?, x)),
        }
    }

    /// The 16-bit float that a value is converted from, modifiers aside.
    fn widened(&self, value: Value) -> Option<Value> {
        match self.pure(self.unsigned(value).0)? {
            (Op::FConvert, &[half]) => Some(half),
            _ => None,
        }
    }

    /// The sources of the `v_fma_mix` that adds, subtracts, multiplies or does both.
    fn mixed(&mut self, op: Op, x: &[Value]) -> Inputs {
        let input = |&value: &Value| {
            let (unsigned, modifiers) = self.unsigned(value);
            match self.widened(value) {
                Some(half) => self.half(half, Input { is_half: true, ..modifiers }),
                None => Input { source: self.operand(unsigned), ..modifiers },
            }
        };
        let mut inputs: Inputs = x.iter().map(input).collect();
        match op {
            Op::FMul => inputs.push(Input { neg: true, ..ZERO.into() }),
            Op::FAdd | Op::FSub => {
                inputs[1].neg ^= op == Op::FSub;
                inputs.insert(1, ONE.into());
            }
            _ => {}
        }
        // A constant would be read as 16 bits wide.
        for input in inputs.iter_mut().filter(|own| own.is_half && matches!(own.source, Place::Constant(_))) {
            input.source = self.in_vector(input.source).into();
        }
        inputs
    }

    /// Converts to 16 bits, within the instruction that computes the value if that can be done.
    fn narrow(&mut self, value: Value) -> Place {
        match self.pure(value) {
            Some((op @ (Op::FAdd | Op::FSub | Op::FMul | Op::Fma), x)) if self.survey.uses[value] == 1 => {
                let inputs = self.mixed(op, x);
                self.valu(v_fma_mixlo_f16, &inputs)
            }
            _ => self.on_values(v_cvt_f16_f32, &[value]),
        }
    }
}
