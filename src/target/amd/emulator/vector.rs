//! Vector instructions: which lanes and which parts of registers they read and write.

use super::float::{self, Precision};
use super::program::Step;
use super::{Trap, integer, lanes_of, ones, signed};
use crate::target::amd::isa::{
    Control, DppPattern, Format, Kind, Opcode, Operand, Reg, Sdwa, Traits, Unused,
};

const NO_SUCH_OPCODE: Trap = Trap::Unsupported("this vector opcode");

/// Where a lane gets source 0.
enum Origin {
    Lane(usize),
    Zero,
    /// The lane is not written.
    Disabled,
}

/// The sources of an instruction. An accumulator counts as the third.
struct Sources {
    operands: [Operand; 3],
    kinds: [Kind; 3],
    precisions: [Precision; 3],
    result: Precision,
    half: Precision,
}

impl Step<'_> {
    pub fn vector(&mut self) -> Result<(), Trap> {
        let (instruction, exec) = (self.instruction, self.wave.exec());
        let (opcode, info) = (instruction.opcode, instruction.opcode.info());
        if self.move_between_lanes()? {
            return Ok(());
        }
        let sources = self.sources()?;
        let (mut results, mut mask, mut enabled) = ([0; 64], 0, 0);
        for lane in lanes_of(exec) {
            let mut bits = [0, 1, 2].map(|at| self.wave.read(sources.operands[at], sources.kinds[at], lane));
            match self.origin(lane, exec) {
                Origin::Lane(other) if other == lane => {}
                Origin::Lane(other) => bits[0] = self.wave.read(sources.operands[0], sources.kinds[0], other),
                Origin::Zero => bits[0] = 0,
                Origin::Disabled => continue,
            }
            let (result, flag) = self.lane(&sources, bits, lane).ok_or(NO_SUCH_OPCODE)?;
            results[lane] = result;
            mask |= u64::from(flag) << lane;
            enabled |= 1 << lane;
        }
        if info.format == Format::Vopc {
            self.wave.write(instruction.dst.or(Some(Reg::EXEC)), Kind::Mask, 0, mask);
            return Ok(());
        }
        let dst = instruction.dst.ok_or(NO_SUCH_OPCODE)?;
        let is_high = instruction.modifiers.op_sel & 8 != 0 || opcode.has(Traits::HIGH_HALF);
        for lane in lanes_of(enabled) {
            match instruction.control {
                Control::Sdwa(parts) => {
                    let result = results[lane] & ones(if info.dst.is_half() { 16 } else { 32 });
                    self.wave.set(dst, lane, inserted(parts, self.wave.get(dst, lane), result));
                }
                _ if info.dst.is_half() => self.wave.set_half(dst, lane, is_high, results[lane] as u32),
                _ => self.wave.write(Some(dst), info.dst, lane, results[lane]),
            }
        }
        self.wave.write(instruction.carry, Kind::Mask, 0, mask);
        Ok(())
    }

    fn sources(&self) -> Result<Sources, Trap> {
        let (instruction, info) = (self.instruction, self.instruction.opcode.info());
        let (mut operands, mut kinds) = ([Operand::Off; 3], [Kind::None; 3]);
        for (at, &source) in instruction.sources.iter().enumerate() {
            let is_half =
                instruction.opcode.is_mixed_precision() && instruction.modifiers.op_sel_hi >> at & 1 == 1;
            (operands[at], kinds[at]) =
                (source, if is_half { Kind::F16 } else { instruction.source_kind(at) });
        }
        if let Some(dst) = instruction.dst.filter(|_| instruction.opcode.has(Traits::READS_DST)) {
            (operands[2], kinds[2]) = (dst.into(), info.dst);
        }
        let precision = |kind| Precision::of(kind, self.description);
        let (precisions, result, half) = (kinds.map(precision), precision(info.dst), precision(Kind::F16));
        if !result.is_modelled() {
            return Err(Trap::Unsupported("64-bit floats that round towards zero"));
        }
        Ok(Sources { operands, kinds, precisions, result, half })
    }

    fn origin(&self, lane: usize, exec: u64) -> Origin {
        let (row, own) = (lane & !15, lane as i32 & 15);
        let (source, fetch_inactive, bounds_control) = match self.instruction.control {
            Control::Dpp8 { lanes, fetch_inactive } => {
                (Some(lane & !7 | (lanes >> (3 * (lane & 7))) as usize & 7), fetch_inactive, true)
            }
            Control::Dpp(dpp) if dpp.row_mask >> (lane / 16) & dpp.bank_mask >> (own / 4) & 1 == 0 => {
                return Origin::Disabled;
            }
            Control::Dpp(dpp) => {
                let source = match dpp.pattern {
                    DppPattern::QuadPermute(lanes) => own & !3 | i32::from(lanes >> (2 * (own & 3))) & 3,
                    DppPattern::ShiftLeft(amount) => own + i32::from(amount),
                    DppPattern::ShiftRight(amount) => own - i32::from(amount),
                    DppPattern::RotateRight(amount) => (own - i32::from(amount)) & 15,
                    DppPattern::Mirror => 15 - own,
                    DppPattern::HalfMirror => own ^ 7,
                    DppPattern::Share(lane) => lane.into(),
                    DppPattern::XorMask(mask) => own ^ i32::from(mask),
                };
                (
                    (0..16).contains(&source).then(|| row + source as usize),
                    dpp.fetch_inactive,
                    dpp.bounds_control,
                )
            }
            _ => return Origin::Lane(lane),
        };
        fetched(source, exec, fetch_inactive, bounds_control)
    }

    /// The result in one lane, and its bit of the mask, from the whole registers that it reads.
    fn lane(&self, sources: &Sources, whole: [u64; 3], lane: usize) -> Option<(u64, bool)> {
        let (opcode, modifiers) = (self.instruction.opcode, self.instruction.modifiers);
        let has = |mask: u8, at: usize| mask >> at & 1 == 1;
        let is_packed = |kind| matches!(kind, Kind::PackedB16 | Kind::PackedF16);
        if is_packed(sources.kinds[0]) {
            // The short forms have no field for it, and read the halves in order.
            let op_sel_hi = if opcode.format() == Format::Vop3p { modifiers.op_sel_hi } else { 7 };
            let halves =
                [(modifiers.op_sel, modifiers.neg), (op_sel_hi, modifiers.abs)].map(|(high, neg)| {
                    [0, 1, 2].map(|at| {
                        let sign = if has(neg, at) { sources.precisions[at].sign() } else { 0 };
                        let half = whole[at] >> if has(high, at) { 16 } else { 0 } & 0xffff;
                        (if is_packed(sources.kinds[at]) { half } else { whole[at] }) ^ sign
                    })
                });
            return Some((self.packed(sources, halves, lane)?, false));
        }
        let bits = [0, 1, 2].map(|at| {
            let (kind, sign) = (sources.kinds[at], sources.precisions[at].sign());
            let part = match self.instruction.control {
                _ if kind == Kind::Mask => return whole[at] >> lane & 1,
                Control::Sdwa(parts) if at < 2 => {
                    let (low, width) = parts.sources[at].bits();
                    let extended = signed(whole[at] >> low, width) as u64;
                    extended & ones(if has(parts.sign_extend, at) { 32 } else { width })
                }
                _ if kind.is_half() && has(modifiers.op_sel, at) => whole[at] >> 16,
                _ => whole[at],
            };
            let part = if kind.is_half() { part & 0xffff } else { part };
            let magnitude = if has(modifiers.abs, at) { part & !sign } else { part };
            if has(modifiers.neg, at) { magnitude ^ sign } else { magnitude }
        });
        self.compute(sources, bits, lane)
    }

    /// An opcode with packed sources, from their low and their high halves.
    fn packed(&self, sources: &Sources, [low, high]: [[u64; 3]; 2], lane: usize) -> Option<u64> {
        match self.instruction.opcode.info().dst {
            Kind::F32 => {
                let (half, single) = (sources.half, sources.result);
                let add =
                    |sum: f64, bits: [u64; 3]| single.fused(half.read(bits[0]), half.read(bits[1]), sum);
                Some(single.finish(add(add(single.read(low[2]), low), high), self.instruction.modifiers))
            }
            Kind::B32 => {
                Some(self.compute(sources, [low[0] | high[0] << 16, low[1] | high[1] << 16, low[2]], lane)?.0)
            }
            _ => Some(
                self.compute(sources, low, lane)?.0 & 0xffff | self.compute(sources, high, lane)?.0 << 16,
            ),
        }
    }

    fn compute(&self, sources: &Sources, bits: [u64; 3], lane: usize) -> Option<(u64, bool)> {
        let (opcode, modifiers) = (self.instruction.opcode, self.instruction.modifiers);
        let (info, reads_floats) = (opcode.info(), sources.kinds[0].is_float());
        let values = || [0, 1, 2].map(|at| sources.precisions[at].read(bits[at]));
        if info.format == Format::Vopc {
            let Some(outcomes) = opcode.comparison() else {
                return Some((0, bits[1] >> sources.precisions[0].class(bits[0]) & 1 == 1));
            };
            let order = match opcode.name().as_bytes().last_chunk()? {
                _ if reads_floats => values()[0].partial_cmp(&values()[1]),
                b"i16" => Some(signed(bits[0], 16).cmp(&signed(bits[1], 16))),
                b"i32" => Some(signed(bits[0], 32).cmp(&signed(bits[1], 32))),
                b"i64" => Some(signed(bits[0], 64).cmp(&signed(bits[1], 64))),
                _ => Some(bits[0].cmp(&bits[1])),
            };
            return Some((0, outcomes >> order.map_or(3, |order| order as i8 + 1) & 1 == 1));
        }
        let result = if opcode.is_mixed_precision() {
            let ([a, b, c], single) = (values(), Precision::of(Kind::F32, self.description));
            sources.result.finish(single.read(single.round(single.fused(a, b, c))), modifiers)
        } else if info.dst.is_float() {
            sources.result.finish(float::to_float(opcode, sources.result, values(), bits)?, modifiers)
        } else if reads_floats {
            float::from_float(opcode, sources.half, values(), bits)?
        } else {
            return integer::evaluate(opcode, bits, modifiers.clamp, lane);
        };
        Some((result, false))
    }

    /// Runs the instruction if it only moves words between lanes or registers.
    fn move_between_lanes(&mut self) -> Result<bool, Trap> {
        use Opcode::*;
        let (instruction, wave) = (self.instruction, &mut *self.wave);
        let (Some(dst), source, exec) = (instruction.dst, instruction.sources[0], wave.exec()) else {
            return Ok(false);
        };
        let read =
            |wave: &super::Wave, at: usize, lane| wave.read(instruction.sources[at], Kind::B32, lane) as u32;
        let chosen = |wave: &super::Wave| (read(wave, 1, 0) % wave.size.lanes()) as usize;
        match instruction.opcode {
            v_readfirstlane_b32 => wave.set(dst, 0, read(wave, 0, lanes_of(exec).next().unwrap_or(0))),
            v_readlane_b32 => wave.set(dst, 0, read(wave, 0, chosen(wave))),
            v_writelane_b32 => wave.set(dst, chosen(wave), read(wave, 0, 0)),
            v_swap_b32 => {
                for lane in lanes_of(exec) {
                    let (first, second) = (wave.get(dst, lane), read(wave, 0, lane));
                    wave.set(dst, lane, second);
                    wave.write(source.reg(), Kind::B32, lane, first.into());
                }
            }
            v_movreld_b32 | v_movrels_b32 => {
                let moved = |reg: Reg| reg.plus(wave.get(Reg::M0, 0).min(256) as u16);
                let (to, from) = match source {
                    Operand::Reg(reg) if instruction.opcode == v_movrels_b32 => (dst, moved(reg).into()),
                    _ => (moved(dst), source),
                };
                if !wave.has_vector(to)
                    || from.reg().is_some_and(|reg| reg.is_vector() && !wave.has_vector(reg))
                {
                    return Err(Trap::Illegal("M0 leads past the allocated registers"));
                }
                lanes_of(exec).for_each(|lane| wave.set(to, lane, wave.read(from, Kind::B32, lane) as u32));
                wave.written[usize::from(to.0)] = true;
            }
            v_permlane16_b32 | v_permlanex16_b32 => {
                let selectors = u64::from(read(wave, 1, 0)) | u64::from(read(wave, 2, 0)) << 32;
                let other_row = if instruction.opcode == v_permlanex16_b32 { 16 } else { 0 };
                let before: super::Lanes = std::array::from_fn(|lane| read(wave, 0, lane));
                let op_sel = instruction.modifiers.op_sel;
                for lane in lanes_of(exec) {
                    let source = (lane & !15 ^ other_row) | (selectors >> (4 * (lane & 15))) as usize & 15;
                    match fetched(Some(source), exec, op_sel & 1 != 0, op_sel & 2 != 0) {
                        Origin::Lane(source) => wave.set(dst, lane, before[source]),
                        Origin::Zero => wave.set(dst, lane, 0),
                        Origin::Disabled => {}
                    }
                }
            }
            _ => return Ok(false),
        }
        Ok(true)
    }
}

fn fetched(source: Option<usize>, exec: u64, fetch_inactive: bool, bounds_control: bool) -> Origin {
    match source.filter(|source| fetch_inactive || exec >> source & 1 == 1) {
        Some(source) => Origin::Lane(source),
        None if bounds_control => Origin::Zero,
        None => Origin::Disabled,
    }
}

/// A register after an SDWA instruction has written `result` to a part of it.
fn inserted(parts: Sdwa, old: u32, result: u64) -> u32 {
    let (low, width) = parts.dst.bits();
    let (part, field) = (((result & ones(width)) << low) as u32, (ones(width) << low) as u32);
    match parts.unused {
        Unused::Pad => part,
        Unused::SignExtend => (signed(result, width) << low) as u32,
        Unused::Preserve => old & !field | part,
    }
}
