//! Float arithmetic in one lane.

use super::{ones, signed};
use crate::target::amd::abi::Description;
use crate::target::amd::isa::{Kind, Modifiers, Opcode, OutputScale};
pub use crate::target::emulation::float::{Precision, maximum, minimum};
use std::f64::consts::TAU;

impl Precision {
    pub(super) fn of(kind: Kind, description: &Description) -> Self {
        match kind {
            Kind::F16 | Kind::PackedF16 => Self::new(16, description.float16_and_64),
            Kind::F64 => Self::new(64, description.float16_and_64),
            _ => Self::new(32, description.float32),
        }
    }

    /// Rounds a result, then applies the output scale and the clamp.
    pub(super) fn finish(self, value: f64, modifiers: Modifiers) -> u64 {
        let mut bits = self.round(value);
        // The chip ignores the scale while denormals are kept.
        if modifiers.scale != OutputScale::One && self.mode.flush_denormals {
            bits = self.round(self.read(bits) * [1.0, 2.0, 4.0, 0.5][modifiers.scale as usize] + 0.0);
        }
        if modifiers.clamp { self.round(minimum(maximum(self.read(bits), 0.0), 1.0)) } else { bits }
    }

    /// The bit of a `v_cmp_class` mask that a value answers to.
    pub(super) fn class(self, bits: u64) -> u32 {
        let (fraction, exponent) = (bits & ones(self.fraction as u32), self.exponent_field(bits));
        let is_special = exponent == self.exponent_field(u64::MAX);
        let size = match (exponent, fraction) {
            (_, 1..) if is_special => return (fraction >> (self.fraction - 1)) as u32,
            _ if is_special => 3,
            (0, 0) => 0,
            (0, _) => 1,
            _ => 2,
        };
        if bits & self.sign() == 0 { 6 + size } else { 5 - size }
    }
}

/// The face of a cube that a direction meets, the coordinates on it, and twice the major axis.
fn cube([x, y, z]: [f64; 3]) -> [f64; 4] {
    if z.abs() >= x.abs() && z.abs() >= y.abs() {
        if z < 0.0 { [5.0, -x, -y, 2.0 * z] } else { [4.0, x, -y, 2.0 * z] }
    } else if y.abs() >= x.abs() {
        if y < 0.0 { [3.0, x, -z, 2.0 * y] } else { [2.0, x, z, 2.0 * y] }
    } else if x < 0.0 {
        [1.0, z, -y, 2.0 * x]
    } else {
        [0.0, -z, -y, 2.0 * x]
    }
}

/// The opcodes with a float result. `values` are the float sources, and `bits` any that are integers.
pub fn to_float(opcode: Opcode, result: Precision, values: [f64; 3], bits: [u64; 3]) -> Option<f64> {
    use Opcode::*;
    let [a, b, c] = values;
    Some(match opcode {
        v_add_f16 | v_add_f32 | v_add_f64 | v_pk_add_f16 => result.fused(a, 1.0, b),
        v_sub_f16 | v_sub_f32 => result.fused(a, 1.0, -b),
        v_subrev_f16 | v_subrev_f32 => result.fused(b, 1.0, -a),
        v_mul_legacy_f32 if a == 0.0 || b == 0.0 => 0.0,
        v_fma_legacy_f32 | v_fmac_legacy_f32 if a == 0.0 || b == 0.0 => 0.0 + c,
        v_mul_f16 | v_mul_f32 | v_mul_f64 | v_pk_mul_f16 | v_mul_legacy_f32 => a * b,
        v_fma_f16 | v_fma_f32 | v_fma_f64 | v_fmac_f16 | v_fmac_f32 | v_fmaak_f16 | v_fmaak_f32
        | v_fmamk_f16 | v_fmamk_f32 | v_pk_fma_f16 | v_pk_fmac_f16 | v_fma_legacy_f32 | v_fmac_legacy_f32 => {
            result.fused(a, b, c)
        }
        v_min_f16 | v_min_f32 | v_min_f64 | v_pk_min_f16 => minimum(a, b),
        v_max_f16 | v_max_f32 | v_max_f64 | v_pk_max_f16 => maximum(a, b),
        v_min3_f16 | v_min3_f32 => minimum(minimum(a, b), c),
        v_max3_f16 | v_max3_f32 => maximum(maximum(a, b), c),
        v_med3_f16 | v_med3_f32 if values.iter().any(|value| value.is_nan()) => minimum(minimum(a, b), c),
        v_med3_f16 | v_med3_f32 => maximum(minimum(a, b), minimum(maximum(a, b), c)),
        v_floor_f16 | v_floor_f32 | v_floor_f64 => a.floor(),
        v_ceil_f16 | v_ceil_f32 | v_ceil_f64 => a.ceil(),
        v_trunc_f16 | v_trunc_f32 | v_trunc_f64 => a.trunc(),
        v_rndne_f16 | v_rndne_f32 | v_rndne_f64 => a.round_ties_even(),
        v_fract_f16 | v_fract_f32 | v_fract_f64 => {
            result.fused(a, 1.0, -a.floor()).clamp(0.0, 1.0 - libm::scalbn(0.5, -result.fraction))
        }
        v_rcp_f16 | v_rcp_f32 | v_rcp_f64 | v_rcp_iflag_f32 => a.recip(),
        v_sqrt_f16 | v_sqrt_f32 | v_sqrt_f64 => a.sqrt(),
        v_rsq_f16 | v_rsq_f32 | v_rsq_f64 => a.sqrt().recip(),
        v_exp_f16 | v_exp_f32 => libm::exp2(a),
        v_log_f16 | v_log_f32 => libm::log2(a),
        v_sin_f16 | v_sin_f32 => libm::sin(a * TAU),
        v_cos_f16 | v_cos_f32 => libm::cos(a * TAU),
        v_ldexp_f16 => libm::scalbn(a, signed(bits[1], 16).clamp(-500, 500) as i32),
        v_ldexp_f32 => libm::scalbn(a, (bits[1] as i32).clamp(-500, 500)),
        v_ldexp_f64 => libm::scalbn(a, bits[1] as i32),
        v_frexp_mant_f16 | v_frexp_mant_f32 | v_frexp_mant_f64 => libm::frexp(a).0,
        v_cubeid_f32 => cube(values)[0],
        v_cubesc_f32 => cube(values)[1],
        v_cubetc_f32 => cube(values)[2],
        v_cubema_f32 => cube(values)[3],
        v_cvt_f16_f32 | v_cvt_f32_f16 | v_cvt_f32_f64 | v_cvt_f64_f32 => a,
        v_cvt_f16_u16 | v_cvt_f32_u32 | v_cvt_f64_u32 => bits[0] as f64,
        v_cvt_f16_i16 => signed(bits[0], 16) as f64,
        v_cvt_f32_i32 | v_cvt_f64_i32 => signed(bits[0], 32) as f64,
        v_cvt_off_f32_i4 => signed(bits[0], 4) as f64 / 16.0,
        v_cvt_f32_ubyte0 | v_cvt_f32_ubyte1 | v_cvt_f32_ubyte2 | v_cvt_f32_ubyte3 => {
            bits[0].to_le_bytes()[usize::from(opcode.info().number - v_cvt_f32_ubyte0.info().number)].into()
        }
        _ => return None,
    })
}

/// The opcodes that make bits of floats. Conversions saturate, and make 0 of NaN.
pub fn from_float(opcode: Opcode, half: Precision, [a, b, _]: [f64; 3], bits: [u64; 3]) -> Option<u64> {
    use Opcode::*;
    let pack = |convert: &dyn Fn(f64) -> u64| convert(a) & 0xffff | convert(b) << 16;
    let normalised =
        |value: f64, least: f64, scale: f32| (value.clamp(least, 1.0) as f32 * scale).round_ties_even();
    Some(match opcode {
        v_cvt_u32_f32 | v_cvt_u32_f64 => (a as u32).into(),
        v_cvt_i32_f32 | v_cvt_i32_f64 => a as i32 as u64,
        v_cvt_flr_i32_f32 => a.floor() as i32 as u64,
        v_cvt_u16_f16 => (a as u16).into(),
        v_cvt_i16_f16 => a as i16 as u64,
        v_frexp_exp_i16_f16 | v_frexp_exp_i32_f32 | v_frexp_exp_i32_f64 if !a.is_finite() => 0,
        v_frexp_exp_i16_f16 | v_frexp_exp_i32_f32 | v_frexp_exp_i32_f64 => libm::frexp(a).1 as u64,
        v_cvt_pkrtz_f16_f32 => pack(&|value| half.rounding_to_zero().round(value)),
        v_pack_b32_f16 => half.flushed(bits[0]) | half.flushed(bits[1]) << 16,
        v_cvt_pknorm_u16_f16 | v_cvt_pknorm_u16_f32 => pack(&|value| normalised(value, 0.0, 65535.0) as u64),
        v_cvt_pknorm_i16_f16 | v_cvt_pknorm_i16_f32 => {
            pack(&|value| normalised(value, -1.0, 32767.0) as i64 as u64)
        }
        v_cvt_pk_u8_f32 => {
            let shift = 8 * (bits[1] & 3);
            bits[2] & !(255 << shift) | u64::from(a.round_ties_even() as u8) << shift
        }
        _ => return None,
    })
}
