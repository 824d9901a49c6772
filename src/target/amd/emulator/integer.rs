//! Integer arithmetic in one lane.

use super::{ones, signed};
use crate::target::amd::isa::Opcode;

/// The result of an opcode and its carry. Sources are zero-extended; a mask is this lane's bit.
pub fn evaluate(opcode: Opcode, sources: [u64; 3], clamp: bool, lane: usize) -> Option<(u64, bool)> {
    if let Some(bits) = bitwise(opcode, sources, lane) {
        return Some((bits, false));
    }
    let (exact, width, is_signed) = arithmetic(opcode, sources)?;
    let least = if is_signed { -1i128 << (width - 1) } else { 0 };
    let saturated = exact.clamp(least, least + (1 << width) - 1);
    Some((if clamp { saturated } else { exact } as u64, saturated != exact))
}

/// The opcodes that can overflow: the exact result, its width, and whether it is signed.
fn arithmetic(opcode: Opcode, sources: [u64; 3]) -> Option<(i128, u32, bool)> {
    use Opcode::*;
    let [a, b, c] = sources.map(i128::from);
    let s = |at: usize, width: u32| i128::from(signed(sources[at], width));
    let u = |at: usize, width: u32| i128::from(sources[at] & ones(width));
    let dot = |width: u32, is_signed: bool| -> i128 {
        let part = |bits: u64| if is_signed { signed(bits, width) } else { (bits & ones(width)) as i64 };
        let product = |shift| i128::from(part(sources[0] >> shift) * part(sources[1] >> shift));
        (0..32).step_by(width as usize).map(product).sum()
    };
    Some(match opcode {
        v_add_nc_u32 | v_add_co_u32 | v_add_co_ci_u32 => (a + b + c, 32, false),
        v_sub_nc_u32 | v_sub_co_u32 | v_sub_co_ci_u32 => (a - b - c, 32, false),
        v_subrev_nc_u32 | v_subrev_co_u32 | v_subrev_co_ci_u32 => (b - a - c, 32, false),
        v_add_nc_i32 => (s(0, 32) + s(1, 32), 32, true),
        v_sub_nc_i32 => (s(0, 32) - s(1, 32), 32, true),
        v_add_nc_u16 | v_pk_add_u16 => (a + b, 16, false),
        v_sub_nc_u16 | v_pk_sub_u16 => (a - b, 16, false),
        v_add_nc_i16 | v_pk_add_i16 => (s(0, 16) + s(1, 16), 16, true),
        v_sub_nc_i16 | v_pk_sub_i16 => (s(0, 16) - s(1, 16), 16, true),
        v_mul_u32_u24 | v_mad_u32_u24 => (u(0, 24) * u(1, 24) + c, 32, false),
        v_mul_i32_i24 | v_mad_i32_i24 => (s(0, 24) * s(1, 24) + s(2, 32), 32, true),
        v_mad_u16 | v_pk_mad_u16 => (a * b + c, 16, false),
        v_mad_i16 | v_pk_mad_i16 => (s(0, 16) * s(1, 16) + s(2, 16), 16, true),
        v_mad_u32_u16 => (a * b + c, 32, false),
        v_mad_i32_i16 => (s(0, 16) * s(1, 16) + s(2, 32), 32, true),
        v_mad_u64_u32 => (a * b + c, 64, false),
        v_mad_i64_i32 => (s(0, 32) * s(1, 32) + s(2, 64), 64, true),
        v_dot4_u32_u8 => (dot(8, false) + c, 32, false),
        v_dot2_u32_u16 => (dot(16, false) + c, 32, false),
        v_dot4_i32_i8 | v_dot4c_i32_i8 => (dot(8, true) + s(2, 32), 32, true),
        v_dot2_i32_i16 => (dot(16, true) + s(2, 32), 32, true),
        _ => return None,
    })
}

fn median<T: Ord + Copy>(mut values: [T; 3]) -> T {
    values.sort_unstable();
    values[1]
}

/// The byte of `bytes` that a selector of `v_perm_b32` names.
fn permuted(bytes: u64, selector: u8) -> u8 {
    match selector {
        0..8 => bytes.to_le_bytes()[usize::from(selector)],
        8..12 => signed(bytes >> (16 * (selector - 8) + 15), 1) as u8,
        12 => 0,
        _ => 255,
    }
}

fn bitwise(opcode: Opcode, sources: [u64; 3], lane: usize) -> Option<u64> {
    use Opcode::*;
    let [a, b, c] = sources;
    let (words, halves) = (sources.map(|bits| signed(bits, 32)), sources.map(|bits| signed(bits, 16)));
    let from_top = |bits: u32| if bits == 0 { u64::MAX } else { bits.leading_zeros().into() };
    let lower_lanes = ones(lane as u32);
    Some(match opcode {
        v_mov_b32 => a,
        v_cndmask_b32 => sources[c as usize],
        v_not_b32 => !a,
        v_and_b32 => a & b,
        v_or_b32 | v_or3_b32 => a | b | c,
        v_xor_b32 | v_xor3_b32 => a ^ b ^ c,
        v_xnor_b32 => !(a ^ b),
        v_and_or_b32 => a & b | c,
        v_bfi_b32 => a & b | !a & c,
        v_add3_u32 => a + b + c,
        v_xad_u32 => (a ^ b) + c,
        v_lshl_add_u32 => (a << (b % 32)) + c,
        v_add_lshl_u32 => (a + b) << (c % 32),
        v_lshl_or_b32 => a << (b % 32) | c,
        v_lshlrev_b16 | v_pk_lshlrev_b16 => b << (a % 16),
        v_lshrrev_b16 | v_pk_lshrrev_b16 => b >> (a % 16),
        v_ashrrev_i16 | v_pk_ashrrev_i16 => (halves[1] >> (a % 16)) as u64,
        v_lshlrev_b32 => b << (a % 32),
        v_lshrrev_b32 => b >> (a % 32),
        v_ashrrev_i32 => (words[1] >> (a % 32)) as u64,
        v_lshlrev_b64 => b << (a % 64),
        v_lshrrev_b64 => b >> (a % 64),
        v_ashrrev_i64 => (b as i64 >> (a % 64)) as u64,
        v_alignbit_b32 => (a << 32 | b) >> (c % 32),
        v_alignbyte_b32 => (a << 32 | b) >> (8 * (c % 4)),
        v_perm_b32 => u32::from_le_bytes((c as u32).to_le_bytes().map(|at| permuted(a << 32 | b, at))).into(),
        v_bfe_u32 => a >> (b % 32) & ones(c as u32 % 32),
        v_bfe_i32 => signed((words[0] >> (b % 32)) as u64, c as u32 % 32) as u64,
        v_bfm_b32 => ones(a as u32 % 32) << (b % 32),
        v_bfrev_b32 => a.reverse_bits() >> 32,
        v_bcnt_u32_b32 => u64::from(a.count_ones()) + b,
        v_mbcnt_lo_u32_b32 => u64::from((a & lower_lanes).count_ones()) + b,
        v_mbcnt_hi_u32_b32 => u64::from((a & lower_lanes >> 32).count_ones()) + b,
        v_ffbh_u32 => from_top(a as u32),
        v_ffbh_i32 => from_top((words[0] ^ words[0] >> 63) as u32),
        v_ffbl_b32 => from_top((a as u32).reverse_bits()),
        v_mul_lo_u32 | v_mul_lo_u16 | v_pk_mul_lo_u16 => a * b,
        v_mul_hi_u32 => (a * b) >> 32,
        v_mul_hi_i32 => ((words[0] * words[1]) >> 32) as u64,
        v_mul_hi_u32_u24 => ((a & ones(24)) * (b & ones(24))) >> 32,
        v_mul_hi_i32_i24 => ((signed(a, 24) * signed(b, 24)) >> 32) as u64,
        v_min_u16 | v_min_u32 | v_pk_min_u16 => a.min(b),
        v_max_u16 | v_max_u32 | v_pk_max_u16 | v_max3_u16 | v_max3_u32 => a.max(b).max(c),
        v_min3_u16 | v_min3_u32 => a.min(b).min(c),
        v_med3_u16 | v_med3_u32 => median(sources),
        v_min_i32 => words[0].min(words[1]) as u64,
        v_max_i32 => words[0].max(words[1]) as u64,
        v_min3_i32 => words.into_iter().min()? as u64,
        v_max3_i32 => words.into_iter().max()? as u64,
        v_med3_i32 => median(words) as u64,
        v_min_i16 | v_pk_min_i16 => halves[0].min(halves[1]) as u64,
        v_max_i16 | v_pk_max_i16 => halves[0].max(halves[1]) as u64,
        v_min3_i16 => halves.into_iter().min()? as u64,
        v_max3_i16 => halves.into_iter().max()? as u64,
        v_med3_i16 => median(halves) as u64,
        v_cvt_pk_u16_u32 => a.min(0xffff) | b.min(0xffff) << 16,
        v_cvt_pk_i16_i32 => {
            (words[0].clamp(-0x8000, 0x7fff) & 0xffff | words[1].clamp(-0x8000, 0x7fff) << 16) as u64
        }
        _ => return None,
    })
}
