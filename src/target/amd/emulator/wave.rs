//! The state of one wave.

use super::scoreboard::Scoreboard;
use super::{Lanes, lanes_of, ones};
use crate::target::amd::isa::{ExportTarget, Kind, Operand, Reg, WaveSize};
use std::collections::BTreeMap;

/// Whether a wave can take a step.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum State {
    Running,
    AtBarrier,
    Ended,
}

/// The registers of one wave, and what it has exported.
pub struct Wave {
    pub(super) size: WaveSize,
    scalars: [u32; 128],
    pub(super) scc: bool,
    vectors: Vec<Lanes>,
    /// By register number: whether anything has written any lane of it.
    pub(super) written: [bool; 512],
    /// The index of the next instruction.
    pub(super) next: usize,
    pub(super) state: State,
    pub(super) scoreboard: Scoreboard,
    /// Each lane's private memory in turn.
    pub(super) scratch: Vec<u8>,
    /// The halves of the scratch address, once `s_setreg_b32` has set them.
    pub(super) scratch_address: [u32; 2],
    /// P10, P20 and P0, for each word of the fragment inputs.
    pub(super) attributes: Vec<[Lanes; 3]>,
    pub(super) exports: BTreeMap<(ExportTarget, usize), Lanes>,
    /// Whether an export has had `done`.
    pub(super) done: bool,
    /// The fragments that are alive: exec at the last export with `vm`, or else at the start.
    pub(super) alive: u64,
}

impl Wave {
    /// A wave in which the lanes of `exec` are active. Every other register holds garbage.
    pub(super) fn new(size: WaveSize, vgprs: u16, scratch_bytes: u32, exec: u64) -> Self {
        let garbage =
            |register: usize, lane: usize| ((register * 64 + lane + 1) as u32).wrapping_mul(0x9e37_79b9);
        let mut wave = Self {
            size,
            scalars: std::array::from_fn(|register| garbage(register, 0)),
            scc: true,
            vectors: (0..vgprs.into())
                .map(|v: usize| std::array::from_fn(|lane| garbage(256 + v, lane)))
                .collect(),
            written: [false; 512],
            next: 0,
            state: State::Running,
            scoreboard: Scoreboard::default(),
            scratch: vec![0; scratch_bytes as usize * size.lanes() as usize],
            scratch_address: [0; 2],
            attributes: Vec::new(),
            exports: BTreeMap::new(),
            done: false,
            alive: exec,
        };
        wave.set_scalars(Reg::EXEC, &[exec as u32, (exec >> 32) as u32]);
        wave
    }

    /// Gives consecutive scalar registers their starting values.
    pub fn set_scalars(&mut self, first: Reg, values: &[u32]) {
        for (number, &value) in (usize::from(first.0)..128).zip(values) {
            (self.scalars[number], self.written[number]) = (value, true);
        }
    }

    /// Gives each lane of a vector register its starting value, if the wave has that register.
    pub fn set_vector(&mut self, reg: Reg, value: impl FnMut(usize) -> u32) {
        if let Some(lanes) = usize::from(reg.0).checked_sub(256).and_then(|index| self.vectors.get_mut(index))
        {
            *lanes = std::array::from_fn(value);
            self.written[usize::from(reg.0)] = true;
        }
    }

    /// Makes a word of the fragment inputs interpolate to `p0 + i * p10 + j * p20` in each lane.
    pub fn set_attribute(&mut self, word: usize, p0: Lanes, p10: Lanes, p20: Lanes) {
        self.attributes.resize(self.attributes.len().max(word + 1), [[u32::MAX; 64]; 3]);
        self.attributes[word] = [p10, p20, p0];
    }

    /// What each lane has exported to one channel of a target: 0 for a lane that has not.
    pub fn exported(&self, target: ExportTarget, channel: usize) -> Option<&Lanes> {
        self.exports.get(&(target, channel))
    }

    /// What a register holds in one lane.
    pub fn get(&self, reg: Reg, lane: usize) -> u32 {
        match reg {
            Reg::SCC => self.scc.into(),
            Reg::NULL => 0,
            Reg(number @ 256..) => self.vectors[usize::from(number - 256)][lane],
            Reg(number) => self.scalars[usize::from(number)],
        }
    }

    pub(super) fn set(&mut self, reg: Reg, lane: usize, value: u32) {
        match reg {
            Reg::NULL => {}
            Reg(number @ 256..) => self.vectors[usize::from(number - 256)][lane] = value,
            Reg(number) => self.scalars[usize::from(number)] = value,
        }
    }

    pub(super) fn has_vector(&self, reg: Reg) -> bool {
        reg.is_vector() && usize::from(reg.0 - 256) < self.vectors.len()
    }

    /// What a source of at most 64 bits holds in one lane. One that is `Off` is 0.
    pub(super) fn read(&self, source: Operand, kind: Kind, lane: usize) -> u64 {
        let is_pair = kind.registers(self.size) == 2;
        match source {
            Operand::Reg(reg) if is_pair && !matches!(reg, Reg::NULL | Reg::SCC) => {
                u64::from(self.get(reg, lane)) | u64::from(self.get(reg.plus(1), lane)) << 32
            }
            Operand::Reg(reg) => self.get(reg, lane).into(),
            constant => constant.value(kind).unwrap_or(0) & ones(if is_pair { 64 } else { 32 }),
        }
    }

    /// Writes a result of at most 64 bits in one lane.
    pub(super) fn write(&mut self, dst: Option<Reg>, kind: Kind, lane: usize, value: u64) {
        if let Some(dst) = dst.filter(|&dst| dst != Reg::NULL) {
            (0..kind.registers(self.size))
                .for_each(|at| self.set(dst.plus(at.into()), lane, (value >> (32 * at)) as u32));
        }
    }

    /// The words of a tuple in one lane.
    pub(super) fn words<const N: usize>(&self, source: Operand, lane: usize) -> [u32; N] {
        std::array::from_fn(|at| source.reg().map_or(0, |first| self.get(first.plus(at as u16), lane)))
    }

    /// Replaces one half of a register.
    pub(super) fn set_half(&mut self, reg: Reg, lane: usize, high: bool, value: u32) {
        let shift = if high { 16 } else { 0 };
        self.set(reg, lane, self.get(reg, lane) & !(0xffff << shift) | (value & 0xffff) << shift);
    }

    pub(super) fn exec(&self) -> u64 {
        self.read(Reg::EXEC.into(), Kind::Mask, 0)
    }

    pub(super) fn active(&self) -> impl Iterator<Item = usize> + use<> {
        lanes_of(self.exec())
    }
}
