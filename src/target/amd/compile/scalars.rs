//! Descriptors and constants at fixed places, which are loaded when they are needed.
//!
//! One load brings the neighbours that are needed soon. When the budget of registers is spent, what is needed
//! last is forgotten and loaded again later, which is cheaper than spilling it.

use super::emit::{Derived, Emitter, Place};
use super::survey::Descriptor;
use crate::regalloc::Tuple;
use crate::target::amd::abi::Argument;
use crate::target::amd::isa::{Control, Memory, Opcode};
use std::collections::BTreeMap;
use std::ops::Range;

/// The most words in one load.
const WIDEST: u32 = 16;
/// A load takes in the neighbours that are needed within this many statements.
const REACH: u32 = 400;

/// What has had its last use is kept for so many more statements, since a store may be emitted late.
const GRACE: u32 = 4;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    Set(u32),
    Push,
    /// The buffer whose descriptor starts at this word of a set.
    Buffer {
        set: u32,
        word: u32,
    },
}

type Key = (Origin, u32);

/// For each item, its size in words and the statements that read it, in order.
#[derive(Default)]
pub struct ScalarUses(BTreeMap<Key, (u8, Vec<u32>)>);

impl ScalarUses {
    pub fn add(&mut self, origin: Origin, word: u32, words: u8, time: u32) {
        let (_, times) = self.0.entry((origin, word)).or_insert((words, Vec::new()));
        times.extend((times.last() != Some(&time)).then_some(time));
    }
}

fn next_use(times: &[u32], from: u32) -> Option<u32> {
    times.get(times.partition_point(|&time| time < from)).copied()
}

fn is_used(times: &[u32], during: &Range<u32>) -> bool {
    next_use(times, during.start).is_some_and(|time| time < during.end)
}

struct Loaded {
    key: Key,
    tuple: Tuple,
    /// How deeply the block that loaded it is nested.
    level: usize,
    /// When it was needed next, as of the last load.
    next: u32,
}

pub struct ScalarCache {
    /// How many registers it may hold.
    budget: u32,
    loaded: Vec<Loaded>,
    /// When each open block ends.
    ends: Vec<u32>,
}

impl ScalarCache {
    pub fn new(budget: u32) -> Self {
        Self { budget, loaded: Vec::new(), ends: Vec::new() }
    }

    /// The most words that one load should bring.
    pub fn widest(&self) -> u32 {
        WIDEST.min(1 << self.budget.max(1).ilog2())
    }

    pub fn enter(&mut self, end: u32) {
        self.ends.push(end);
    }

    pub fn leave(&mut self) {
        self.ends.pop();
        self.loaded.retain(|own| own.level <= self.ends.len());
    }

    fn get(&self, key: Key) -> Option<Tuple> {
        self.loaded.iter().find(|own| own.key == key).map(|own| own.tuple)
    }

    fn held(&self) -> u32 {
        self.loaded.iter().map(|own| u32::from(own.tuple.count)).sum()
    }

    /// Forgets what is no longer needed, and then what is needed last until the rest fits the budget.
    fn trim(&mut self, uses: &ScalarUses, now: u32) {
        self.loaded.retain_mut(|own| {
            next_use(&uses.0[&own.key].1, now.saturating_sub(GRACE)).map(|next| own.next = next).is_some()
        });
        let mut held = self.held();
        if held > self.budget {
            self.loaded.sort_by_key(|own| own.next);
            while let Some(last) = self.loaded.pop_if(|last| held > self.budget && last.next > now) {
                held -= u32::from(last.tuple.count);
            }
        }
    }
}

impl Emitter<'_> {
    /// Loads at least so many words, from a pointer or a buffer's descriptor.
    pub fn scalar_load(&mut self, base: Tuple, varying: Place, offset: u32, words: u32) -> Tuple {
        let first = if base.count == 2 { Opcode::s_load_dword } else { Opcode::s_buffer_load_dword };
        let (words, kept) = (words.next_power_of_two(), if offset < 1 << 20 { offset } else { 0 });
        let varying = if kept == offset { varying } else { self.sum(varying, offset).into() };
        let (opcode, tuple) =
            (Opcode::ALL[first as usize + words.ilog2() as usize], self.scalar(words as u8));
        self.emit(opcode, tuple, &[base.into(), varying]).instruction.control =
            Control::Memory(Memory { offset: kept as i32, ..Memory::default() });
        tuple
    }

    /// The registers that hold an item.
    pub fn fetch(&mut self, origin: Origin, word: u32) -> Tuple {
        if let Some(tuple) = self.scalars.get((origin, word)) {
            return tuple;
        }
        let base = match origin {
            Origin::Set(set) => self.argument(Argument::DescriptorSet(set)),
            Origin::Push => self.argument(Argument::PushConstants),
            Origin::Buffer { set, word } => self.fetch(Origin::Set(set), word),
        };
        let (uses, cache) = (&self.survey.scalar_uses, &self.scalars);
        let block = self.now..cache.ends[cache.ends.len() - 1];
        let size = uses.0[&(origin, word)].0;
        let first_use = next_use(&uses.0[&(origin, word)].1, self.now).unwrap_or(self.now);
        let soon = self.now..block.end.min(first_use + REACH);
        let widest = cache.widest().max(size.into());
        let near =
            uses.0.range((origin, (word + u32::from(size)).saturating_sub(widest))..(origin, word + widest));
        let missing: Vec<_> = near.filter(|(key, _)| cache.get(**key).is_none()).collect();
        let wanted = || {
            let wanted = missing.iter().filter(|(key, (_, times))| key.1 == word || is_used(times, &soon));
            wanted.map(|(key, (size, _))| key.1..key.1 + u32::from(*size))
        };
        let start = wanted().map(|own| own.start).fold(word, u32::min);
        let end = wanted().map(|own| own.end).filter(|&end| end <= start + widest).fold(word + 1, u32::max);
        let tuple = self.scalar_load(base, Place::Off, 4 * start, end - start);
        for (&key, &(size, _)) in missing {
            if key.1 >= start && key.1 + u32::from(size) <= start + u32::from(tuple.count) {
                let level = self.scalars.ends.len();
                self.scalars.loaded.push(Loaded {
                    key,
                    tuple: tuple.part(key.1 - start, size),
                    level,
                    next: 0,
                });
            }
        }
        self.scalars.trim(uses, self.now);
        tuple.part(word - start, size)
    }

    /// Before a loop or a branch, loads what would otherwise be loaded more than once. `arms` are the times
    /// of its blocks.
    pub fn prefetch(&mut self, arms: &[Range<u32>], is_loop: bool) {
        let uses = &self.survey.scalar_uses;
        let after = arms[arms.len() - 1].end..self.scalars.ends[self.scalars.ends.len() - 1];
        self.scalars.trim(uses, self.now);
        for (&(origin, word), (size, times)) in uses.0.iter().rev() {
            let inside = arms.iter().filter(|arm| is_used(times, arm)).count();
            let is_repeated = inside > 1 || inside == 1 && (is_loop || is_used(times, &after));
            if is_repeated && self.scalars.held() + u32::from(*size) + WIDEST / 2 <= self.scalars.budget {
                self.fetch(origin, word);
            }
        }
    }

    pub fn descriptor(&mut self, descriptor: &Descriptor) -> Tuple {
        let &Descriptor { binding, kind, pointer, offset, index, words } = descriptor;
        let Some(index) = index else { return self.fetch(Origin::Set(binding.set), offset / 4) };
        self.derive(Derived::Descriptor(pointer, offset), |this| {
            let (index, set) = (this.operand(index), this.argument(Argument::DescriptorSet(binding.set)));
            let factors = [this.in_scalar(index).into(), Place::Constant(kind.stride())];
            let varying = this.salu(Opcode::s_mul_i32, &factors);
            this.scalar_load(set, varying, offset, words.into())
        })
    }
}
