//! Loads a program, and steps the threads of a workgroup through it.

use super::thread::State;
use super::{Error, Memory, Schedule, Thread, Trap, require};
use crate::target::emulation::ones;
use crate::target::i965::abi::{Description, MAX_THREADS};
use crate::target::i965::isa::{self, Control, Decoded, Instruction, Opcode, Options, Quantifier, Send};

/// The most scratch memory in a thread, and the most shared memory in a workgroup.
const MAX_SCRATCH: u32 = 2 << 20;
const MAX_SHARED: u32 = 64 << 10;

/// A decoded and checked program.
pub struct Program<'d> {
    description: &'d Description,
    code: Decoded,
    /// The order of the threads.
    pub schedule: Schedule,
    /// How many more instructions its threads may run.
    pub steps_left: u64,
}

/// One instruction being run by one thread.
pub(super) struct Step<'s> {
    pub instruction: &'s Instruction,
    pub description: &'s Description,
    pub thread: &'s mut Thread,
    pub memory: &'s mut Memory,
}

/// Some of an instruction's channels.
#[derive(Clone, Copy)]
pub(super) struct Channels {
    pub set: u32,
    /// Those of which it is not known, because nothing has written their flag.
    pub unwritten: u32,
}

impl<'d> Program<'d> {
    /// Decodes `code`, and checks each instruction.
    pub fn load(code: &[u32], description: &'d Description) -> Result<Self, Error> {
        let code = isa::decode(code, description.generation)?;
        let program = Self { description, code, schedule: Schedule::InTurn, steps_left: 1 << 24 };
        for (index, instruction) in program.code.instructions.iter().enumerate() {
            instruction
                .check(description.generation)
                .map_err(|rule| program.error(index, Trap::Illegal(rule)))?;
        }
        let invocations = description.interface.workgroup_size.into_iter().fold(1, u32::saturating_mul);
        let fits = description.scratch_bytes <= MAX_SCRATCH
            && description.shared_bytes <= MAX_SHARED
            && invocations <= MAX_THREADS * description.dispatch.invocations();
        require(fits, "the description asks for more than the chip has")
            .map_err(|trap| program.error(0, trap))?;
        Ok(program)
    }

    /// A thread at the start of the program, with these channels and no register written.
    pub fn thread(&self, channels: u32) -> Thread {
        Thread::new(
            channels & ones(self.description.dispatch.channels()) as u32,
            self.description.scratch_bytes,
        )
    }

    /// Runs the threads of one workgroup to their ends.
    pub fn run(&mut self, threads: &mut [Thread], memory: &mut Memory) -> Result<(), Error> {
        memory.shared = vec![0; self.description.shared_bytes as usize];
        let in_step = self.schedule == Schedule::LockStep;
        while threads.iter().any(|thread| thread.state != State::Ended) {
            let running = threads.iter_mut().filter(|thread| thread.state == State::Running);
            let Some(thread) = running.min_by_key(|thread| if in_step { thread.next } else { 0 }) else {
                let waiting = threads.iter_mut().filter(|thread| thread.state == State::AtBarrier);
                waiting.for_each(|thread| thread.state = State::Running);
                continue;
            };
            loop {
                let index = thread.next;
                self.step(thread, memory).map_err(|trap| self.error(index, trap))?;
                let sends =
                    || self.code.instructions.get(thread.next).is_some_and(|next| next.opcode.is_send());
                if thread.state != State::Running || in_step && sends() {
                    break;
                }
            }
        }
        Ok(())
    }

    fn error(&self, index: usize, trap: Trap) -> Error {
        let text = self.code.instructions.get(index).map(Instruction::to_string).unwrap_or_default();
        Error::Trap { byte: self.code.starts[index], text, trap }
    }

    fn step(&mut self, thread: &mut Thread, memory: &mut Memory) -> Result<(), Trap> {
        self.steps_left = self.steps_left.checked_sub(1).ok_or(Trap::OutOfSteps)?;
        let instruction = self
            .code
            .instructions
            .get(thread.next)
            .ok_or(Trap::Illegal("the code ends before the thread"))?;
        thread.resume();
        thread.next += 1;
        let mut step = Step { instruction, description: self.description, thread, memory };
        match (instruction.control, instruction.opcode) {
            (Control::Jump { next, join }, _) => step.branch(next as usize, join as usize),
            (Control::Send(send), _) => step.send(send),
            (Control::IndirectSend(unit), _) => {
                let descriptor = step.thread.registers.get(super::thread::ADDRESS, 4).needed("descriptor")?;
                let send = Send::described(unit, descriptor, self.description.generation);
                let send = send.ok_or(Trap::Illegal("a0 describes no message"))?;
                let direct = Instruction { control: Control::Send(send), ..*instruction };
                direct.check(self.description.generation).map_err(Trap::Illegal)?;
                step.send(send)
            }
            (_, Opcode::Nop) => Ok(()),
            (_, Opcode::Wait) => {
                thread.state = State::AtBarrier;
                require(std::mem::take(&mut thread.has_joined_barrier), "it waits for no barrier")
            }
            _ => step.compute(),
        }
    }
}

impl Step<'_> {
    /// The instruction's channels that control flow leaves on, its first lowest.
    pub fn enabled(&self) -> u32 {
        let enabled = if self.instruction.has(Options::NO_MASK) { u32::MAX } else { self.thread.enabled };
        enabled >> self.instruction.first_channel & ones(self.instruction.width.into()) as u32
    }

    /// The number of a channel's flag among all 64.
    pub fn flag_index(&self, channel: u8) -> u32 {
        let (flag, channel) =
            (u32::from(self.instruction.flag.0), u32::from(self.instruction.first_channel + channel));
        flag / 2 * 32 + (flag % 2 * 16 + channel) % 32
    }

    /// The channels for which the predicate holds: all, if there is none.
    pub fn predicate(&self) -> Channels {
        let Some(predicate) = self.instruction.predicate else {
            return Channels { set: u32::MAX, unwritten: 0 };
        };
        let (flags, mut channels) = (self.thread.flags(), Channels { set: 0, unwritten: 0 });
        for channel in 0..self.instruction.width {
            let own = self.flag_index(channel);
            let deciding = match predicate.quantifier {
                Quantifier::Own => 1 << own,
                Quantifier::Channel(chosen) => 1 << (own & !3 | u32::from(chosen)),
                Quantifier::Any(group) | Quantifier::All(group) => {
                    ones(group.into()) << (own & !(u32::from(group) - 1))
                }
            };
            // One flag that is written may settle it.
            let wants_all = matches!(predicate.quantifier, Quantifier::All(_));
            let settling = deciding & if wants_all { !flags.bits } else { flags.bits };
            let is_unwritten = deciding & flags.unwritten != 0 && settling & !flags.unwritten == 0;
            channels.set |= u32::from((settling != 0) ^ wants_all ^ predicate.inverse) << channel;
            channels.unwritten |= u32::from(is_unwritten) << channel;
        }
        channels
    }

    /// The channels that are enabled and pass the predicate, which must be known in them.
    pub fn active(&self) -> Result<u32, Trap> {
        let (enabled, predicate) = (self.enabled(), self.predicate());
        if enabled & predicate.unwritten == 0 {
            Ok(enabled & predicate.set)
        } else {
            Err(Trap::Unwritten("predicate"))
        }
    }
}
