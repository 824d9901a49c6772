//! Interpolation and exports.

use super::program::Step;
use super::wave::State;
use super::{Trap, lanes_of};
use crate::target::amd::abi::{SCRATCH_HIGH_ADDEND, Stage};
use crate::target::amd::isa::{Control, Export, ExportTarget, Kind, Opcode, Reg};

/// What a fragment wave is given for M0.
pub const PRIMITIVE_MASK: u32 = 0x0003_0180;
/// The halves of the scratch address that the prologue must set. Forming it carries from the low half.
pub const SCRATCH_ADDRESS: [u32; 2] = [0x1000, 0xffff_8001];
pub const SCRATCH_OFFSET: u32 = 0x3000;
pub const SCRATCH_BASE: [u32; 2] =
    [SCRATCH_ADDRESS[0].wrapping_sub(SCRATCH_OFFSET), SCRATCH_ADDRESS[1] - SCRATCH_HIGH_ADDEND - 1];

impl Step<'_> {
    pub fn interpolate(&mut self) -> Result<(), Trap> {
        let (instruction, wave) = (self.instruction, &mut *self.wave);
        let (Control::Attribute { index, channel }, Some(dst)) = (instruction.control, instruction.dst)
        else {
            return Ok(());
        };
        if wave.get(Reg::M0, 0) != PRIMITIVE_MASK {
            return Err(Trap::Illegal("M0 does not hold the primitive mask"));
        }
        let word = usize::from(index) * 4 + usize::from(channel);
        let parameters = *wave.attributes.get(word).ok_or(Trap::Illegal("there is no such attribute"))?;
        for lane in wave.active() {
            let source = wave.read(instruction.sources[0], Kind::B32, lane) as u32;
            let [p10, p20, p0] = parameters.map(|lanes| f32::from_bits(lanes[lane]));
            let result = match instruction.opcode {
                Opcode::v_interp_p1_f32 => p10.mul_add(f32::from_bits(source), p0),
                Opcode::v_interp_p2_f32 => {
                    p20.mul_add(f32::from_bits(source), f32::from_bits(wave.get(dst, lane)))
                }
                _ => [p10, p20, p0][source as usize],
            };
            wave.set(dst, lane, result.to_bits());
        }
        Ok(())
    }

    pub fn export(&mut self) -> Result<(), Trap> {
        let (instruction, wave) = (self.instruction, &mut *self.wave);
        let Control::Export(Export { target, compressed, done, valid_mask }) = instruction.control else {
            return Ok(());
        };
        let stage = match target {
            ExportTarget::Position(_) | ExportTarget::Parameter(_) => Stage::Vertex,
            _ => Stage::Fragment,
        };
        if stage != self.description.interface.stage {
            return Err(Trap::Illegal("this stage has no such export"));
        }
        if !matches!(target, ExportTarget::Parameter(_)) && std::mem::replace(&mut wave.done, done) {
            return Err(Trap::Illegal("an earlier export had `done`"));
        }
        if valid_mask {
            wave.alive &= wave.exec();
        }
        for channel in 0..4 {
            let Some(source) = instruction.sources[channel >> usize::from(compressed)].reg() else {
                continue;
            };
            let mut lanes = wave.exported(target, channel).copied().unwrap_or([0; 64]);
            for lane in lanes_of(wave.exec()) {
                let word = wave.get(source, lane);
                let half = || half::f16::from_bits((word >> (16 * (channel & 1))) as u16);
                lanes[lane] = if compressed { half().to_f32().to_bits() } else { word };
            }
            wave.exports.insert((target, channel), lanes);
        }
        Ok(())
    }

    /// Ends the wave, unless the chip would wait for ever for its last export.
    pub fn end(&mut self) -> Result<(), Trap> {
        self.wave.state = State::Ended;
        let must_finish = self.description.interface.stage == Stage::Vertex || !self.wave.exports.is_empty();
        if must_finish && !self.wave.done { Err(Trap::Illegal("no export had `done`")) } else { Ok(()) }
    }
}
