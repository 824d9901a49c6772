//! How many waves of a program fit on a SIMD, and roughly how long one takes.

use super::abi::{Description, Stage};
use super::isa::{Control, Counter, Format, Instruction, Kind, Opcode, Traits, Wait, WaveSize};

const MOST_WAVES: u32 = 16;
/// The vector registers of a SIMD, counted for 32 lanes, and the block in which they are given out.
const VGPRS: u32 = 1024;
const VGPR_BLOCK: u32 = 16;
/// What the two SIMDs of a compute unit share.
const LDS_BYTES: u32 = 64 << 10;
const LDS_BLOCK: u32 = 1024;
const WORKGROUPS: u32 = 16;

/// How many waves a SIMD can hold, as registers and LDS allow.
pub fn occupancy(description: &Description) -> u32 {
    let vgprs = u32::from(description.vgprs.max(1)) * u32::from(description.wave.mask_registers());
    let waves = (VGPRS / vgprs.next_multiple_of(VGPR_BLOCK)).min(MOST_WAVES);
    if description.interface.stage != Stage::Compute {
        return waves;
    }
    let each = description
        .interface
        .workgroup_size
        .iter()
        .product::<u32>()
        .div_ceil(description.wave.lanes())
        .max(1);
    let by_lds = LDS_BYTES.checked_div(description.lds_bytes.next_multiple_of(LDS_BLOCK)).unwrap_or(u32::MAX);
    let by_barriers = if each > 1 { WORKGROUPS } else { u32::MAX };
    // A workgroup that is too large for one compute unit spreads over two.
    let workgroups = (2 * waves / each).max(1).min(by_lds).min(by_barriers);
    (workgroups * each).div_ceil(2).min(waves)
}

/// The cycles that an instruction holds its unit for, and those until its result can be used.
fn timing(instruction: &Instruction, wave: WaveSize) -> (u64, u64) {
    use Opcode::*;
    let (opcode, info) = (instruction.opcode, instruction.opcode.info());
    let (issue, latency) = match info.format {
        format if format.is_scalar_alu() => return (1, 2),
        Format::Smem => return (1, 30),
        Format::Ds => (1, 20),
        Format::Exp => (1, 16),
        format if format.is_vector_memory() => (1, 320),
        _ if info.dst == Kind::F64 || info.sources().contains(&Kind::F64) => (16, 22),
        _ if opcode.has(Traits::TRANSCENDENTAL) => (4, 10),
        _ if matches!(opcode, v_mul_lo_u32 | v_mul_hi_u32 | v_mul_hi_i32 | v_mad_u64_u32 | v_mad_i64_i32) => {
            (4, 8)
        }
        _ => (1, 5),
    };
    let second_half = issue * u64::from(wave.mask_registers() - 1);
    (issue + second_half, latency + second_half)
}

/// The cycles that one wave alone takes to run each instruction once, in order. An estimate for comparing programs.
pub fn cycles(program: &[Instruction], wave: WaveSize) -> u64 {
    let (mut now, mut transcendental_free, mut ready) = (0, 0, [0u64; 512]);
    // When each instruction on the vm, exp and lgkm counters finishes.
    let mut pending: [Vec<u64>; 3] = Default::default();
    for instruction in program {
        if let (Opcode::s_waitcnt, Control::Immediate(bits)) = (instruction.opcode, instruction.control) {
            let Wait { vm, exp, lgkm } = Wait::from_immediate(bits);
            for (queue, left) in pending.iter_mut().zip([vm, exp, lgkm]) {
                now = queue.drain(..queue.len().saturating_sub(left.into())).fold(now, u64::max);
            }
        }
        let (issue, latency) = timing(instruction, wave);
        let mut start =
            instruction.reads(wave).flat_map(|span| &ready[span.numbers()]).copied().fold(now, u64::max);
        // Other vector work goes on while the transcendental unit is busy.
        if instruction.opcode.has(Traits::TRANSCENDENTAL) {
            start = start.max(transcendental_free);
            (now, transcendental_free) = (start + issue / 4, start + issue);
        } else {
            now = start + issue;
        }
        instruction.writes(wave).for_each(|span| ready[span.numbers()].fill(start + latency));
        let queue = [Counter::Vm, Counter::Exp, Counter::Lgkm]
            .iter()
            .position(|&own| Some(own) == instruction.counter());
        queue.into_iter().for_each(|queue| pending[queue].push(start + latency));
    }
    now
}
