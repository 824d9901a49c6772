//! Roughly how long a thread takes.

use super::isa::{Control, Instruction, Opcode, Place, REGISTER_BYTES, REGISTERS};

/// The threads that one execution unit holds, however many registers they use.
pub const THREADS: u32 = 7;

/// The registers from the one that holds a place on.
fn span(place: Place, registers: u8) -> std::ops::Range<usize> {
    let Place::General(byte) = place else { return 0..0 };
    let first = usize::from(byte / REGISTER_BYTES);
    first..(first + usize::from(registers)).min(REGISTERS.into())
}

/// The cycles that one thread alone takes to run each instruction once, in order. An estimate for comparing programs.
pub fn cycles(program: &[Instruction]) -> u64 {
    let (mut now, mut ready) = (0, [0u64; REGISTERS as usize]);
    for instruction in program {
        let halves = instruction.width.div_ceil(8);
        let (read, written) = match instruction.control {
            Control::Send(send) => (send.length, send.response),
            _ => (halves, halves),
        };
        let latency = match instruction.opcode {
            Opcode::Send | Opcode::SendC => 200,
            Opcode::Pow | Opcode::FDiv | Opcode::Quotient | Opcode::Remainder => 22,
            Opcode::Mad | Opcode::Lrp => 16,
            _ => 14,
        };
        let sources = instruction.sources.iter().flat_map(|source| &ready[span(source.place, read)]);
        let start = sources.copied().fold(now, u64::max);
        ready[span(instruction.dst.place, written)].fill(start + latency);
        now = start + 2 * u64::from(halves);
    }
    now
}
