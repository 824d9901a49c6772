//! Broadwell's faults that a `nop` avoids. The emulator has neither, so only the text of the code shows them.

use crate::target::i965::isa::{Instruction, Opcode, Options, REGISTER_BYTES};

fn writes_two_registers(own: &Instruction) -> bool {
    own.width > 8 || u16::from(own.width) * u16::from(own.dst.stride) * own.dst.ty.size() > REGISTER_BYTES
}

pub fn avoid(program: Vec<Instruction>) -> Vec<Instruction> {
    let nop = Instruction::branch(Opcode::Nop, 1);
    let (mut safe, mut has_else) = (Vec::with_capacity(program.len()), Vec::new());
    for (at, mut own) in program.iter().copied().enumerate() {
        match own.opcode {
            Opcode::If => has_else.push(false),
            // An `else` that jumps to its `endif` may skip it and leave every channel off (Intel's Wa_220160235). With the
            // branch control it jumps to the instruction before.
            Opcode::Else => {
                own.options |= Options::ACCUMULATE;
                has_else.last_mut().into_iter().for_each(|has| *has = true);
            }
            Opcode::EndIf if has_else.pop() == Some(true) => safe.push(nop),
            _ => {}
        }
        safe.push(own);
        // The manual forbids this pair under "Register Region Restrictions".
        if matches!(own.opcode, Opcode::Pow | Opcode::FDiv)
            && program[at + 1..]
                .iter()
                .find(|next| next.opcode != Opcode::Do)
                .is_some_and(writes_two_registers)
        {
            safe.push(nop);
        }
    }
    safe
}
