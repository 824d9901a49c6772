//! Loads, stores and atomics on buffers, global and scratch memory, and LDS.

use super::descriptor::Buffer;
use super::float::{maximum, minimum};
use super::memory::{load, store, within};
use super::program::Step;
use super::stage::SCRATCH_ADDRESS;
use super::{Lanes, Trap, lanes_of, ones, signed};
use crate::target::amd::isa::{Format, Kind, Opcode, Operand, Traits};

/// Where one lane's access starts.
#[derive(Clone, Copy)]
enum Place {
    Buffer { buffer: Buffer, index: u32, offset: u64 },
    Global(u64),
    Scratch { lane: usize, offset: u32 },
    Lds(u32),
}

/// What an opcode moves: `count` units of `size` bytes, one to a register.
#[derive(Clone, Copy)]
struct Transfer {
    size: usize,
    count: u16,
    is_signed: bool,
}

impl Transfer {
    fn of(opcode: Opcode, registers: u8) -> Self {
        let narrow = opcode.name().split('_').find_map(|part| match part {
            "byte" | "ubyte" | "b8" | "u8" => Some((1, false)),
            "sbyte" | "i8" => Some((1, true)),
            "short" | "ushort" | "b16" | "u16" => Some((2, false)),
            "sshort" | "i16" => Some((2, true)),
            _ => None,
        });
        let (size, is_signed) = narrow.unwrap_or((4, false));
        Self { size, count: registers.into(), is_signed }
    }
}

/// What an atomic leaves in memory. `compare` is for the opcodes that exchange on equality.
pub(super) fn combine(opcode: Opcode, width: u32, old: u64, data: u64, compare: u64) -> Result<u64, Trap> {
    let name = opcode.name();
    let operation =
        name.split('_').find(|part| !matches!(*part, "ds" | "buffer" | "global" | "image" | "atomic"));
    let floats = |apply: fn(f64, f64) -> f64| {
        let [a, b] = [old, data].map(|bits| f64::from(f32::from_bits(bits as u32)));
        u64::from((apply(a, b) as f32).to_bits())
    };
    let [signed_old, signed_data] = [old, data].map(|bits| signed(bits, width));
    Ok(match (operation.unwrap_or(name), name.as_bytes()[name.len() - 3]) {
        ("swap" | "wrxchg", _) => data,
        ("cmpswap" | "cmpst", _) if old == compare => data,
        ("cmpswap" | "cmpst", _) => old,
        ("add", b'f') => floats(|a, b| a + b),
        ("fmin", _) | ("min", b'f') => floats(minimum),
        ("fmax", _) | ("max", b'f') => floats(maximum),
        ("smin", _) | ("min", b'i') => signed_old.min(signed_data) as u64,
        ("smax", _) | ("max", b'i') => signed_old.max(signed_data) as u64,
        ("umin" | "min", _) => old.min(data),
        ("umax" | "max", _) => old.max(data),
        ("add", _) => old.wrapping_add(data),
        ("sub", _) => old.wrapping_sub(data),
        ("and", _) => old & data,
        ("or", _) => old | data,
        ("xor", _) => old ^ data,
        _ => return Err(Trap::Unsupported("this atomic")),
    } & ones(width))
}

impl Step<'_> {
    /// The part of `size` bytes, `skip` past a place, that is in bounds. The rest reads as 0 and ignores writes.
    fn bytes(&mut self, place: Place, skip: usize, size: usize) -> Result<&mut [u8], Trap> {
        let skip = skip as u64;
        match place {
            Place::Buffer { buffer, index, offset } => match buffer.locate(index, offset + skip, size) {
                (_, 0) => Ok(&mut []),
                (address, size) => self.memory.bytes(address, size),
            },
            Place::Global(address) => self.memory.bytes(address.wrapping_add(skip), size),
            Place::Scratch { lane, offset } => {
                let length = self.description.scratch_bytes as usize;
                Ok(within(&mut self.wave.scratch[lane * length..][..length], u64::from(offset) + skip, size))
            }
            Place::Lds(offset) => Ok(within(self.lds, u64::from(offset) + skip, size)),
        }
    }

    fn word(&self, source: usize, lane: usize) -> u32 {
        self.wave.read(self.instruction.sources[source], Kind::B32, lane) as u32
    }

    pub fn scalar_load(&mut self) -> Result<(), Trap> {
        let instruction = self.instruction;
        let Some(dst) = instruction.dst else { return Ok(()) };
        let offset = (i64::from(instruction.memory().offset) + i64::from(self.word(1, 0))) as u64 & !3;
        let place = match instruction.source_kind(0) {
            Kind::B64 => Place::Global(
                (self.wave.read(instruction.sources[0], Kind::B64, 0) & !3).wrapping_add(offset),
            ),
            _ => {
                let buffer = Buffer::from_words(self.wave.words(instruction.sources[0], 0))?;
                Place::Buffer { buffer, index: 0, offset: offset & ones(40) }
            }
        };
        for at in 0..instruction.dst_size(self.wave.size) {
            let word = load(self.bytes(place, 4 * usize::from(at), 4)?);
            self.wave.set(dst.plus(at.into()), 0, word as u32);
        }
        Ok(())
    }

    pub fn vector_memory(&mut self) -> Result<(), Trap> {
        let (instruction, memory) = (self.instruction, self.instruction.memory());
        let (opcode, format) = (instruction.opcode, instruction.opcode.format());
        if instruction.sources.is_empty() {
            return Ok(());
        }
        if format == Format::Mubuf && opcode.name().contains("format") {
            return self.texel_buffer();
        }
        // The formats with 32 bits in each of 1, 2, 3 and 4 components.
        let components =
            [20..=22, 62..=64, 72..=74, 75..=77].iter().position(|range| range.contains(&memory.format));
        if format == Format::Mtbuf
            && components.is_none_or(|last| last + 1 < instruction.dst_size(self.wave.size).into())
        {
            return Err(Trap::Unsupported("this buffer format"));
        }
        let data = if matches!(format, Format::Global | Format::Scratch) { 2 } else { 3 };
        for lane in self.wave.active() {
            let (first, base) = (instruction.sources[0], instruction.sources[1]);
            let place = match format {
                Format::Global => {
                    let vector =
                        self.wave.read(first, if base == Operand::Off { Kind::B64 } else { Kind::B32 }, lane);
                    let address = self.wave.read(base, Kind::B64, 0).wrapping_add(vector);
                    Place::Global(address.wrapping_add_signed(memory.offset.into()))
                }
                Format::Scratch if self.wave.scratch_address != SCRATCH_ADDRESS => {
                    return Err(Trap::Illegal("the prologue has not set the scratch address"));
                }
                Format::Scratch => {
                    let offset =
                        self.word(0, lane).wrapping_add(self.word(1, 0)).wrapping_add_signed(memory.offset);
                    Place::Scratch { lane, offset }
                }
                _ if opcode.has(Traits::ATOMIC)
                    && self.memory.find_image(&self.wave.words::<4>(base, 0)).is_ok() =>
                {
                    return self.texel_buffer();
                }
                _ => {
                    let part = |present: bool, at: u16| {
                        first.reg().filter(|_| present).map_or(0, |reg| self.wave.get(reg.plus(at), lane))
                    };
                    let (index, offset) = (part(memory.idxen, 0), part(memory.offen, memory.idxen.into()));
                    // The sum does not wrap, so a negative part is out of bounds.
                    let offset = u64::from(offset) + u64::from(self.word(2, 0)) + memory.offset as u64;
                    Place::Buffer { buffer: Buffer::from_words(self.wave.words(base, 0))?, index, offset }
                }
            };
            self.access(lane, &[place], data)?;
        }
        Ok(())
    }

    /// Loads, stores or combines for one lane. The data of each place is a source, from `data` on.
    fn access(&mut self, lane: usize, places: &[Place], data: usize) -> Result<(), Trap> {
        let (instruction, wave) = (self.instruction, self.wave.size);
        let (opcode, info) = (instruction.opcode, instruction.opcode.info());
        let is_high = opcode.has(Traits::HIGH_HALF);
        if opcode.has(Traits::ATOMIC) {
            let kind = if info.dst == Kind::None { instruction.source_kind(data) } else { info.dst };
            let (first, registers) = (instruction.sources[data], kind.registers(wave));
            let (new, compare) = match instruction.sources.get(data + 1) {
                Some(&second) => (second, first),
                None if instruction.source_kind(data) == kind => (first, first),
                None => (first, first.reg().map_or(first, |reg| reg.plus(registers.into()).into())),
            };
            let [new, compare] = [new, compare].map(|source| self.wave.read(source, kind, lane));
            let bytes = self.bytes(places[0], 0, 4 * usize::from(registers))?;
            let old = load(bytes);
            store(bytes, combine(opcode, 32 * u32::from(registers), old, new, compare)?);
            self.wave.write(instruction.dst, kind, lane, old);
        } else if let Some(dst) = instruction.dst {
            let Transfer { size, count, is_signed } = Transfer::of(opcode, instruction.dst_size(wave));
            let each = count / places.len() as u16;
            for at in 0..count {
                let bits =
                    load(self.bytes(places[usize::from(at / each)], 4 * usize::from(at % each), size)?);
                let value = if is_signed { signed(bits, 8 * size as u32) as u32 } else { bits as u32 };
                match info.dst {
                    Kind::B16 => self.wave.set_half(dst, lane, is_high, value),
                    _ => self.wave.set(dst.plus(at), lane, value),
                }
            }
        } else {
            let Transfer { size, count, .. } = Transfer::of(opcode, instruction.source_size(data, wave));
            for (&place, first) in
                places.iter().zip(instruction.sources[data..].iter().filter_map(|s| s.reg()))
            {
                for at in 0..count {
                    let value = self.wave.get(first.plus(at), lane) >> if is_high { 16 } else { 0 };
                    store(self.bytes(place, 4 * usize::from(at), size)?, value.into());
                }
            }
        }
        Ok(())
    }

    pub fn data_share(&mut self) -> Result<(), Trap> {
        let (instruction, exec) = (self.instruction, self.wave.exec());
        let (opcode, offset) = (instruction.opcode, instruction.memory().offset as u32);
        if opcode == Opcode::ds_append {
            let counter = within(self.lds, offset.into(), 4);
            let old = load(counter);
            store(counter, old + u64::from(exec.count_ones()));
            lanes_of(exec).for_each(|lane| self.wave.write(instruction.dst, Kind::B32, lane, old));
            return Ok(());
        }
        if !opcode.info().traits.intersects(Traits::LOAD | Traits::STORE | Traits::ATOMIC) {
            return self.permute();
        }
        let is_double = opcode.has(Traits::TWO_OFFSETS);
        let registers = match instruction.dst {
            Some(_) => instruction.dst_size(self.wave.size) >> u8::from(is_double),
            None => instruction.source_size(1, self.wave.size),
        };
        let size = Transfer::of(opcode, registers).size as u32 * u32::from(registers);
        let step = size * if opcode.name().contains("st64") { 64 } else { 1 };
        let offsets = if is_double { &[(offset & 255) * step, (offset >> 8) * step][..] } else { &[offset] };
        for lane in lanes_of(exec) {
            let address = |at: usize| self.word(0, lane).wrapping_add(offsets[at % offsets.len()]);
            if !address(0).is_multiple_of(size.next_power_of_two()) {
                return Err(Trap::Illegal("the LDS address is not aligned"));
            }
            let places = [0, 1].map(|at| Place::Lds(address(at)));
            self.access(lane, &places[..offsets.len()], 1)?;
        }
        Ok(())
    }

    /// The LDS opcodes that move words within each 32 lanes. An inactive lane gives 0.
    fn permute(&mut self) -> Result<(), Trap> {
        let (instruction, exec) = (self.instruction, self.wave.exec());
        let (offset, data) = (instruction.memory().offset as usize, instruction.sources.len() - 1);
        let mut results: Lanes = [0; 64];
        for lane in lanes_of(exec) {
            let within_half = match instruction.opcode {
                Opcode::ds_swizzle_b32 if offset >= 0xc000 => {
                    return Err(Trap::Unsupported("this swizzle mode"));
                }
                Opcode::ds_swizzle_b32 if offset >= 0x8000 => lane & !3 | offset >> (2 * (lane & 3)) & 3,
                Opcode::ds_swizzle_b32 => (lane & offset | offset >> 5) ^ offset >> 10,
                _ => (self.word(0, lane) as usize + offset) / 4,
            };
            let other = lane & 32 | within_half & 31;
            if instruction.opcode == Opcode::ds_permute_b32 {
                results[other] = self.word(data, lane);
            } else if exec >> other & 1 == 1 {
                results[lane] = self.word(data, other);
            }
        }
        lanes_of(exec)
            .for_each(|lane| self.wave.write(instruction.dst, Kind::B32, lane, results[lane].into()));
        Ok(())
    }
}
