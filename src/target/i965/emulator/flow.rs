//! Branches. As on the chip, each channel that is off waits for the thread to reach some instruction.

use super::program::Step;
use super::{Thread, Trap, require};
use crate::target::i965::isa::{Opcode, Options};

impl Thread {
    /// Enables the channels that wait for the next instruction.
    pub(super) fn resume(&mut self) {
        if let Some(at) = self.waiting.iter().position(|&(place, _)| place == self.next) {
            self.enabled |= self.waiting.swap_remove(at).1;
        }
    }

    fn park(&mut self, channels: u32, until: usize) {
        self.enabled &= !channels;
        match self.waiting.iter_mut().find(|(place, _)| *place == until) {
            Some((_, others)) => *others |= channels,
            None => self.waiting.extend((channels != 0).then_some((until, channels))),
        }
    }
}

impl Step<'_> {
    pub fn branch(&mut self, next: usize, join: usize) -> Result<(), Trap> {
        let covered = u32::MAX >> (32 - self.instruction.width);
        let is_whole = self.instruction.first_channel == 0 && self.thread.dispatched & !covered == 0;
        require(
            is_whole && !self.instruction.has(Options::NO_MASK),
            "a branch must be as wide as its thread, and masked",
        )?;
        let (taken, thread) = (self.active()?, &mut *self.thread);
        let (others, after) = (thread.enabled & !taken, thread.next);
        match self.instruction.opcode {
            Opcode::If => thread.park(others, next),
            Opcode::Else | Opcode::Continue | Opcode::Halt => thread.park(taken, join),
            Opcode::Break => thread.park(taken, join + 1),
            Opcode::While if taken != 0 => {
                thread.park(others, after);
                thread.next = next;
                return Ok(());
            }
            Opcode::While => return Ok(()),
            _ => {}
        }
        if thread.enabled == 0 && thread.waiting.iter().all(|&(place, _)| place != after) {
            let strands = thread.waiting.iter().any(|&(place, _)| (after..next).contains(&place));
            require(next >= after && !strands, "it jumps past channels that are waiting")?;
            thread.next = next;
        }
        Ok(())
    }
}
