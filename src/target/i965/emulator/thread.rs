//! The state of one thread.

use super::Trap;
use crate::target::convention::{FloatMode, Interpolation};
use crate::target::emulation::float::Precision;
use crate::target::emulation::{load, ones, store};
use crate::target::i965::abi::Port;
use crate::target::i965::isa::{Generation, Place, REGISTER_BYTES, REGISTERS, Type};
use hashbrown::HashMap;

/// The architecture registers lie after the general ones.
pub const GENERAL_BYTES: usize = (REGISTERS * REGISTER_BYTES) as usize;
pub const ADDRESS: usize = GENERAL_BYTES;
const FLAGS: usize = ADDRESS + 32;
pub const STATE: usize = FLAGS + 8;
const CONTROL: usize = STATE + 16;
const ALL_BYTES: usize = CONTROL + 16;

/// The bits of an element.
#[derive(Clone, Copy, Debug, Default)]
pub struct Element {
    pub bits: u64,
    /// The bits that come from a register that nothing has written.
    pub unwritten: u64,
}

impl Element {
    pub fn known(bits: impl Into<u64>) -> Self {
        Self { bits: bits.into(), unwritten: 0 }
    }

    /// Its low word, on which something depends.
    pub fn needed(self, what: &'static str) -> Result<u32, Trap> {
        if self.unwritten as u32 == 0 { Ok(self.bits as u32) } else { Err(Trap::Unwritten(what)) }
    }
}

/// Bytes that know whether they have been written.
#[derive(Clone)]
pub struct Tracked {
    pub bytes: Vec<u8>,
    unwritten: Vec<u8>,
}

impl Tracked {
    /// Garbage, so that using it shows in the results.
    fn new(size: usize) -> Self {
        Self {
            bytes: (0..size).map(|at| (at * 37 + at / 32) as u8 | 0x41).collect(),
            unwritten: vec![0xff; size],
        }
    }

    pub fn get(&self, at: usize, size: usize) -> Element {
        let read = |bytes: &[u8]| match bytes[at..at + size] {
            [a, b, c, d] => u32::from_le_bytes([a, b, c, d]).into(),
            ref other => load(other),
        };
        Element { bits: read(&self.bytes), unwritten: read(&self.unwritten) }
    }

    pub fn set(&mut self, at: usize, size: usize, element: Element) {
        store(&mut self.bytes[at..at + size], element.bits);
        store(&mut self.unwritten[at..at + size], element.unwritten);
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    Running,
    AtBarrier,
    Ended,
}

/// One thread: its registers, where its channels are, and what it has output.
#[derive(Clone)]
pub struct Thread {
    pub(super) registers: Tracked,
    /// Each channel keeps 64 bits of an integer.
    pub(super) accumulator: [Element; 32],
    pub(super) scratch: Tracked,
    /// The channels that it started with.
    pub(super) dispatched: u32,
    /// Those that control flow leaves on.
    pub(super) enabled: u32,
    /// The others, with the instruction at which they resume.
    pub(super) waiting: Vec<(usize, u32)>,
    pub(super) next: usize,
    pub(super) state: State,
    pub(super) has_joined_barrier: bool,
    /// The pixels that are no helpers and have not been discarded.
    pub(super) alive: u32,
    /// Each word of a fragment's inputs, in each channel.
    pub(super) attributes: HashMap<u32, (Interpolation, [u32; 32])>,
    /// Each word that was output, by its port, its number and its invocation.
    pub(super) outputs: HashMap<(Port, u32, u8), u32>,
}

impl Thread {
    pub(super) fn new(dispatched: u32, scratch_bytes: u32) -> Self {
        let mut registers = Tracked::new(ALL_BYTES);
        (STATE..ALL_BYTES).for_each(|at| registers.set(at, 1, Element::default()));
        [8, 12].into_iter().for_each(|at| registers.set(STATE + at, 4, Element::known(dispatched)));
        Self {
            registers,
            accumulator: [Element { bits: 0x4bad_4bad, unwritten: u64::MAX }; 32],
            scratch: Tracked::new(scratch_bytes as usize),
            dispatched,
            enabled: dispatched,
            waiting: Vec::new(),
            next: 0,
            state: State::Running,
            has_joined_barrier: false,
            alive: dispatched,
            attributes: HashMap::new(),
            outputs: HashMap::new(),
        }
    }

    /// Writes the double word at a byte of the general registers.
    pub fn set(&mut self, byte: u16, word: u32) {
        self.registers.set(byte.into(), 4, Element::known(word));
    }

    /// Reads one, unless some of it comes from a register that nothing has written.
    pub fn get(&self, byte: u16) -> Option<u32> {
        self.registers.get(byte.into(), 4).needed("").ok()
    }

    /// The byte of [`Thread::registers`] at which a place starts, unless it lies elsewhere or has no fixed one.
    pub(super) fn start(place: Place) -> Option<usize> {
        Some(match place {
            Place::General(byte) => byte.into(),
            Place::Address(byte) => ADDRESS + usize::from(byte),
            Place::Flag(byte) => FLAGS + usize::from(byte),
            Place::State(byte) => STATE + usize::from(byte),
            Place::Control(byte) => CONTROL + usize::from(byte),
            _ => return None,
        })
    }

    /// All 64 flags. Here each is known to be written or not.
    pub(super) fn flags(&self) -> Element {
        self.registers.get(FLAGS, 8)
    }

    pub(super) fn set_flag(&mut self, index: u32, is_set: bool, is_unwritten: bool) {
        let (old, with) =
            (self.flags(), |bits: u64, bit: bool| bits & !(1 << index) | u64::from(bit) << index);
        self.registers.set(
            FLAGS,
            8,
            Element { bits: with(old.bits, is_set), unwritten: with(old.unwritten, is_unwritten) },
        );
    }

    /// How `cr0` has floats of a type computed.
    pub(super) fn precision(&self, ty: Type, generation: Generation) -> Precision {
        let control = self.registers.get(CONTROL, 4).bits;
        let keeps = match ty {
            Type::HF => 1 << 10,
            Type::DF => 1 << 6,
            _ => u64::from(generation == Generation::Broadwell) << 7,
        };
        let mode = FloatMode { flush_denormals: control & keeps == 0, round_to_zero: control >> 4 & 3 == 3 };
        Precision::new(8 * u32::from(ty.size()), mode)
    }

    /// Whether it rounds up or down.
    pub(super) fn rounds_directed(&self) -> bool {
        matches!(self.registers.get(CONTROL, 4).bits >> 4 & 3, 1 | 2)
    }
}

/// All the bits of an element of a type.
pub fn mask_of(ty: Type) -> u64 {
    ones(8 * u32::from(ty.size()))
}
