//! Scalar arithmetic.

use super::program::Step;
use super::{Trap, ones, signed};
use crate::target::amd::abi::SCRATCH_REGISTERS;
use crate::target::amd::isa::{Format, Kind, Opcode, Reg, Traits};

impl Step<'_> {
    pub fn scalar(&mut self) -> Result<(), Trap> {
        use Opcode::*;
        let (instruction, wave) = (self.instruction, &mut *self.wave);
        let (opcode, info) = (instruction.opcode, instruction.opcode.info());
        let read = |at: usize| {
            instruction.sources.get(at).map_or(0, |&s| wave.read(s, instruction.source_kind(at), 0))
        };
        let old = instruction.dst.map_or(0, |dst| wave.read(dst.into(), info.dst, 0));
        let is_signed = opcode.name().ends_with("_i32") || opcode.name().ends_with("_i64");
        let immediate = instruction.immediate().into();
        let immediate = if is_signed { signed(immediate, 16) as u64 & ones(32) } else { immediate };
        let (a, b) = match info.format {
            Format::Sopk if info.dst != Kind::None => (old, immediate),
            Format::Sopk => (read(0), immediate),
            _ => (read(0), read(1)),
        };
        let width = if info.sources().first() == Some(&Kind::B64) || info.dst == Kind::B64 { 64 } else { 32 };
        let (sa, sb, shift, scc) = (signed(a, width), signed(b, 32), b as u32 % width, wave.scc);
        if let Some(outcomes) = opcode.comparison() {
            let order = if is_signed { sa.cmp(&sb) } else { a.cmp(&b) };
            wave.scc = outcomes >> (order as i8 + 1) & 1 == 1;
            return Ok(());
        }
        if opcode.has(Traits::WRITES_EXEC) {
            let before = wave.read(Reg::EXEC.into(), info.dst, 0);
            let after = new_exec(opcode, a, before) & ones(width);
            wave.write(
                instruction.dst,
                info.dst,
                0,
                if opcode.name().contains("wrexec") { after } else { before },
            );
            wave.write(Some(Reg::EXEC), info.dst, 0, after);
            wave.scc = after != 0;
            return Ok(());
        }
        let carried = |sum: u64| (sum, sum >> 32 != 0);
        let overflowed = |sum: i64| (sum as u64, i32::try_from(sum).is_err());
        let chosen = |first: bool| (if first { a } else { b }, first);
        let (result, flag) = match opcode {
            s_add_u32 => carried(a + b),
            s_addc_u32 => carried(a + b + u64::from(scc)),
            s_sub_u32 => carried(a.wrapping_sub(b)),
            s_subb_u32 => carried(a.wrapping_sub(b + u64::from(scc))),
            s_add_i32 | s_addk_i32 => overflowed(sa + sb),
            s_sub_i32 => overflowed(sa - sb),
            s_lshl1_add_u32 | s_lshl2_add_u32 | s_lshl3_add_u32 | s_lshl4_add_u32 => {
                carried((a << (1 + info.number - s_lshl1_add_u32.info().number)) + b)
            }
            s_min_i32 => chosen(sa < sb),
            s_min_u32 => chosen(a < b),
            s_max_i32 => chosen(sa > sb),
            s_max_u32 => chosen(a > b),
            s_cselect_b32 | s_cselect_b64 => chosen(scc),
            s_cmovk_i32 => chosen(!scc),
            s_cmov_b32 | s_cmov_b64 => (if scc { a } else { old }, scc),
            s_bitcmp0_b32 | s_bitcmp0_b64 => (0, a >> shift & 1 == 0),
            s_bitcmp1_b32 | s_bitcmp1_b64 => (0, a >> shift & 1 == 1),
            s_bitset0_b32 | s_bitset0_b64 => (old & !(1 << (a as u32 % width)), scc),
            s_bitset1_b32 | s_bitset1_b64 => (old | 1 << (a as u32 % width), scc),
            s_getpc_b64 => (self.next_address, scc),
            s_waitcnt_vscnt => (0, scc),
            s_setreg_b32 => {
                let half = SCRATCH_REGISTERS.iter().position(|&register| register == instruction.immediate());
                wave.scratch_address[half.ok_or(Trap::Unsupported("this hardware register"))?] = a as u32;
                (0, scc)
            }
            _ => {
                let result =
                    bits(opcode, a, b, width).ok_or(Trap::Unsupported("this scalar opcode"))? & ones(width);
                (result, result != 0)
            }
        };
        wave.write(instruction.dst, info.dst, 0, result);
        if opcode.has(Traits::WRITES_SCC) {
            wave.scc = flag;
        }
        Ok(())
    }
}

/// What a `saveexec` or `wrexec` makes of its source and exec.
fn new_exec(opcode: Opcode, source: u64, exec: u64) -> u64 {
    match opcode.name().split('_').nth(1) {
        Some("and") => source & exec,
        Some("or") => source | exec,
        Some("xor") => source ^ exec,
        Some("nand") => !(source & exec),
        Some("nor") => !(source | exec),
        Some("xnor") => !(source ^ exec),
        Some("andn1") => !source & exec,
        Some("orn1") => !source | exec,
        Some("andn2") => source & !exec,
        _ => source | !exec,
    }
}

/// The opcodes that leave SCC alone, or set it to whether the result is not zero.
fn bits(opcode: Opcode, a: u64, b: u64, width: u32) -> Option<u64> {
    use Opcode::*;
    let (sa, sb, shift, field) = (signed(a, width), signed(b, 32), b as u32 % width, (b >> 16) as u32 & 127);
    let from_top = |bits: u64| if bits == 0 { u32::MAX } else { bits.leading_zeros() - (64 - width) };
    Some(match opcode {
        s_mov_b32 | s_mov_b64 => a,
        s_movk_i32 => b,
        s_not_b32 | s_not_b64 => !a,
        s_and_b32 | s_and_b64 => a & b,
        s_or_b32 | s_or_b64 => a | b,
        s_xor_b32 | s_xor_b64 => a ^ b,
        s_andn2_b32 | s_andn2_b64 => a & !b,
        s_orn2_b32 | s_orn2_b64 => a | !b,
        s_nand_b32 | s_nand_b64 => !(a & b),
        s_nor_b32 | s_nor_b64 => !(a | b),
        s_xnor_b32 | s_xnor_b64 => !(a ^ b),
        s_lshl_b32 | s_lshl_b64 => a << shift,
        s_lshr_b32 | s_lshr_b64 => a >> shift,
        s_ashr_i32 | s_ashr_i64 => (sa >> shift) as u64,
        s_bfm_b32 | s_bfm_b64 => ones(a as u32 % width) << shift,
        s_bfe_u32 | s_bfe_u64 => a >> shift & ones(field),
        s_bfe_i32 | s_bfe_i64 => signed((sa >> shift) as u64, field.min(64)) as u64,
        s_mul_i32 | s_mulk_i32 => a * b,
        s_mul_hi_u32 => (a * b) >> 32,
        s_mul_hi_i32 => ((sa * sb) >> 32) as u64,
        s_abs_i32 => sa.unsigned_abs(),
        s_absdiff_i32 => ((sa - sb) as i32).unsigned_abs().into(),
        s_pack_ll_b32_b16 => a & 0xffff | b << 16,
        s_pack_lh_b32_b16 => a & 0xffff | b & 0xffff_0000,
        s_pack_hh_b32_b16 => a >> 16 | b & 0xffff_0000,
        s_wqm_b32 | s_wqm_b64 => ((a | a >> 1 | a >> 2 | a >> 3) & 0x1111_1111_1111_1111) * 15,
        s_brev_b32 | s_brev_b64 => a.reverse_bits() >> (64 - width),
        s_bcnt0_i32_b32 | s_bcnt0_i32_b64 => (width - a.count_ones()).into(),
        s_bcnt1_i32_b32 | s_bcnt1_i32_b64 => a.count_ones().into(),
        s_ff1_i32_b32 | s_ff1_i32_b64 => if a == 0 { u32::MAX } else { a.trailing_zeros() }.into(),
        s_flbit_i32_b32 | s_flbit_i32_b64 => from_top(a).into(),
        s_flbit_i32 | s_flbit_i32_i64 => from_top((sa ^ sa >> 63) as u64).into(),
        s_sext_i32_i8 => signed(a, 8) as u64,
        s_sext_i32_i16 => signed(a, 16) as u64,
        s_bitreplicate_b64_b32 => (0..32).map(|bit| ((a >> bit & 1) * 3) << (2 * bit)).sum(),
        _ => return None,
    })
}
