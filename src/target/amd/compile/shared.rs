//! Wide and paired accesses to shared memory, which unlike buffers must be aligned.

use super::emit::{Derived, Emitter, Place};
use super::memory::Address;
use crate::backend::vectorise::Access;
use crate::ir::Value;
use crate::target::amd::isa::Memory;
use crate::target::amd::isa::Opcode::{self, *};
use smallvec::{SmallVec, smallvec};

/// One instruction that moves several words.
struct Plan {
    /// For a store, and for a load.
    opcodes: [Opcode; 2],
    /// The byte offset of each run of words.
    starts: SmallVec<[u32; 2]>,
    run: u32,
    /// Added to the address register first.
    moved: u32,
    field: u32,
}

impl Plan {
    /// The index of the register that holds the word at an offset.
    fn position(&self, offset: u32) -> Option<u32> {
        let within = |(&start, nth): (&u32, u32)| {
            Some(offset.checked_sub(start)? / 4).filter(|&at| at < self.run).map(|at| nth * self.run + at)
        };
        self.starts.iter().zip(0..).find_map(within)
    }
}

/// The widest instruction that takes the first of these offsets along with others. `may_move` says whether an
/// addition to the address is worth its while.
fn plan(offsets: &[u32], alignment: u32, is_load: bool, may_move: impl Fn(u32) -> bool) -> Option<Plan> {
    let own = Some(offsets[0]).filter(|&own| own < 1 << 16 && own % 4 == 0)?;
    let present =
        |start: u32, words: u32| (0..words).filter(|word| offsets.contains(&(start + 4 * word))).count();
    let single = |opcodes, start: u32, run| {
        Some(Plan { opcodes, starts: smallvec![start], run, moved: 0, field: start })
    };
    let paired = |opcodes: [[Opcode; 2]; 2], start: u32, run: u32| {
        let (size, is_whole) =
            (4 * run, |&other: &u32| other < 1 << 16 && present(other, run) == run as usize);
        let others =
            offsets.iter().map(|other| other - other % size).filter(|&other| other != start).filter(is_whole);
        let fit = |other: u32, moved: u32, step: u32| {
            let [first, second] =
                [start, other].map(|at| at.checked_sub(moved).filter(|at| at % step == 0 && at / step < 256));
            let (opcodes, field) =
                (opcodes[usize::from(step > size)], (first? / step) | ((second? / step) << 8));
            Some(Plan { opcodes, starts: smallvec![start, other], run, moved, field })
        };
        let moved = start - start % (256 * size);
        let direct =
            others.clone().find_map(|other| fit(other, 0, size).or_else(|| fit(other, 0, 64 * size)));
        direct
            .or_else(|| others.clone().filter(|_| may_move(moved)).find_map(|other| fit(other, moved, size)))
    };
    if alignment >= 16 && present(own & !15, 4) >= 4 - usize::from(is_load) {
        single([ds_write_b128, ds_read_b128], own & !15, 4)
    } else if alignment >= 16 && own % 16 < 12 && present(own & !15, 3) == 3 {
        single([ds_write_b96, ds_read_b96], own & !15, 3)
    } else if alignment >= 8 && present(own & !7, 2) == 2 {
        paired([[ds_write2_b64, ds_read2_b64], [ds_write2st64_b64, ds_read2st64_b64]], own & !7, 2)
            .or_else(|| single([ds_write_b64, ds_read_b64], own & !7, 2))
    } else {
        paired([[ds_write2_b32, ds_read2_b32], [ds_write2st64_b32, ds_read2st64_b32]], own, 1)
    }
}

impl Emitter<'_> {
    fn plan_shared(&mut self, access: &Access, offsets: &[u32], is_load: bool) -> Option<(Plan, Address)> {
        let varying = self.varying(access);
        let may_move = |moved: u32| {
            offsets.len() > 2
                || varying == Place::Off
                || self.derived.contains_key(&Derived::Sum(varying, moved))
        };
        let plan = plan(offsets, access.located.alignment.into(), is_load, may_move)?;
        let base = if varying == Place::Off {
            Place::Constant(plan.moved)
        } else {
            self.sum(varying, plan.moved).into()
        };
        let memory = Memory { offset: plan.field as i32, ..Memory::default() };
        Some((plan, Address { sources: smallvec![self.in_vector(base).into()], memory }))
    }

    /// Loads the first of these words along with others, if some instruction can.
    pub fn load_shared(&mut self, access: &Access, words: &[(u32, Value)]) -> bool {
        let offsets: Vec<u32> = words.iter().map(|word| word.0).collect();
        let Some((plan, address)) = self.plan_shared(access, &offsets, true) else { return false };
        let tuple = self.vector(plan.run as u8 * plan.starts.len() as u8);
        self.transfer(plan.opcodes[1], tuple.into(), address, &[]);
        for &(offset, value) in words {
            self.places[value] = plan.position(offset).map_or(Place::Off, |at| tuple.part(at, 1).into());
        }
        true
    }

    /// Stores the first of these words along with others, if some instruction can, and removes them.
    pub fn store_shared(&mut self, access: &Access, words: &mut Vec<(u32, Place)>) -> bool {
        let offsets: Vec<u32> = words.iter().map(|word| word.0).collect();
        let Some((plan, address)) = self.plan_shared(access, &offsets, false) else { return false };
        let mut parts = [Place::Off; 4];
        words.retain(|&(offset, stored)| {
            plan.position(offset).map(|at| parts[at as usize] = stored).is_none()
        });
        let runs = parts.chunks(plan.run as usize).take(plan.starts.len());
        let data: SmallVec<[Place; 2]> = runs.map(|run| self.data(run)).collect();
        self.transfer(plan.opcodes[0], Place::Off, address, &data);
        true
    }
}
