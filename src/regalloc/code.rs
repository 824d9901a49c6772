//! Machine code on virtual registers, as every back end hands it to the scheduler and the allocator.

use smallvec::SmallVec;
use std::ops::Range;

/// A file of registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bank {
    /// One value for the whole wave. It lives along the paths that the wave takes.
    Scalar,
    /// A value for each lane, written only in active lanes. It lives along the paths that one lane takes.
    Vector,
}

/// Consecutive *units* of one [`Register`]. A unit is what one physical register holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tuple {
    pub first: u32,
    pub count: u8,
}

impl Tuple {
    pub fn units(self) -> Range<usize> {
        self.first as usize..self.first as usize + usize::from(self.count)
    }

    pub fn part(self, offset: u32, count: u8) -> Self {
        Self { first: self.first + offset, count }
    }
}

/// Where a register would best lie.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Wish {
    #[default]
    None,
    /// It must start at this physical register.
    Fixed(u16),
    /// It must too, but the registers that copies join to it may lie within it.
    Pinned(u16),
    /// It saves a move or some bytes there.
    At(u16),
    /// It saves some bytes where this unit lies.
    With(u32),
}

/// A virtual register, whose units get consecutive physical ones.
///
/// Unless it is a variable, no unit is written again while an earlier copy of it is still to be read.
#[derive(Clone, Copy, Debug)]
pub struct Register {
    pub tuple: Tuple,
    pub bank: Bank,
    /// Its first physical register is a multiple of this power of two.
    pub alignment: u8,
    pub wish: Wish,
    pub is_variable: bool,
    /// It is written in inactive lanes too, so it shares its place with nothing.
    pub is_exclusive: bool,
    /// Spilling it would free nothing.
    pub is_short: bool,
    /// Lanes read each other's parts of it. So it lives along the paths that the wave takes, whatever its bank, and
    /// shares no place with its reader's result.
    pub is_broadcast: bool,
}

impl Register {
    /// The bank along whose paths it lives.
    pub fn paths(&self) -> Bank {
        if self.is_broadcast { Bank::Scalar } else { self.bank }
    }
}

#[derive(Clone, Debug)]
pub enum Action<T> {
    Machine(T),
    /// Each result takes the source at its own index, all at once. All are in one bank.
    Copy,
    /// The results hold what the wave starts with, or nothing that matters.
    Declare,
    /// Saves its one source in the slots of its bank from this one on.
    Spill(u32),
    /// Loads its one result from them.
    Reload(u32),
}

/// An instruction. It reads all its sources before it writes any result.
#[derive(Clone, Debug)]
pub struct Inst<T> {
    pub action: Action<T>,
    pub results: SmallVec<[Tuple; 2]>,
    pub sources: SmallVec<[Tuple; 4]>,
}

impl<T> Inst<T> {
    pub fn new(action: Action<T>, results: &[Tuple], sources: &[Tuple]) -> Self {
        Self { action, results: SmallVec::from_slice(results), sources: SmallVec::from_slice(sources) }
    }
}

#[derive(Clone, Debug)]
pub struct Block<T> {
    pub insts: Vec<Inst<T>>,
    /// The blocks that it may follow, by [`Bank`]: for the wave, and for one lane.
    pub predecessors: [SmallVec<[u32; 2]>; 2],
    /// How many loops are around it.
    pub depth: u32,
}

/// A program. Its blocks are in the order of the final code, and it starts at the first.
#[derive(Clone, Debug)]
pub struct Code<T> {
    pub blocks: Vec<Block<T>>,
    pub registers: Vec<Register>,
    /// The index of the register of each unit.
    pub owners: Vec<u32>,
}

impl<T> Default for Code<T> {
    fn default() -> Self {
        Self { blocks: Vec::new(), registers: Vec::new(), owners: Vec::new() }
    }
}

impl<T> Code<T> {
    pub fn add_register(&mut self, bank: Bank, count: u8, alignment: u8) -> Tuple {
        let tuple = Tuple { first: self.owners.len() as u32, count };
        self.owners.extend(std::iter::repeat_n(self.registers.len() as u32, count.into()));
        let (wish, is_variable, is_exclusive, is_short, is_broadcast) = Default::default();
        self.registers.push(Register {
            tuple,
            bank,
            alignment,
            wish,
            is_variable,
            is_exclusive,
            is_short,
            is_broadcast,
        });
        tuple
    }

    pub fn register(&self, tuple: Tuple) -> &Register {
        &self.registers[self.owners[tuple.first as usize] as usize]
    }

    pub fn register_mut(&mut self, tuple: Tuple) -> &mut Register {
        &mut self.registers[self.owners[tuple.first as usize] as usize]
    }

    pub fn insts(&self) -> impl Iterator<Item = &Inst<T>> {
        self.blocks.iter().flat_map(|block| &block.insts)
    }
}
