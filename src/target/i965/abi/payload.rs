//! The registers that a thread starts with.

use super::{Dispatch, Interface, Interpolation, Sampling, Stage, Surface, Unplaced};
use crate::target::i965::isa::{REGISTER_BYTES, REGISTERS};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

/// A value that a thread starts with if it asks. Every thread has these besides:
///
/// | Stage | Where | What |
/// | --- | --- | --- |
/// | All | `g0` | The header for messages |
/// | Vertex, in SIMD8 | `g1` | The handles of the outputs |
/// | Fragment | `g0.0:UD` | Bit 15 for a back face, and the layer in bits 16 to 26 |
/// | | `g1.0:UD` | On Broadwell, four bits for each quad's sample |
/// | | `g1.4:UW` on | The x and the y of each quad's first pixel |
/// | | `g1.14:UW` | The pixels that are no helpers |
/// | Compute | `g0.1`, `g0.6`, `g0.7:UD` | The workgroup's position |
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Argument {
    /// The second source of `pln`.
    Barycentrics(Interpolation, Sampling),
    /// `FragCoord.z` of each pixel.
    Depth,
    /// The reciprocal of `FragCoord.w` of each pixel.
    W,
    /// Two bytes for each pixel: the x and the y of its sample, in sixteenths.
    SamplePosition,
    /// The covered samples of each pixel.
    Coverage,
    /// One word: the thread's number in its workgroup.
    SubgroupId,
    /// The first vertex of the draw. This and the next four are words of the attributes, after the inputs.
    BaseVertex,
    /// The first instance of the draw.
    BaseInstance,
    /// The vertex's number, less `BaseVertex`.
    VertexId,
    /// The instance's number, less `BaseInstance`.
    InstanceId,
    /// The number of the draw.
    DrawIndex,
}

/// A part of a buffer that lies in registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pushed {
    /// The push constants, the constant data, or a uniform buffer. It need not be in the binding table.
    pub surface: Surface,
    /// Its first byte there, a multiple of 32.
    pub offset: u32,
    /// How many registers it fills.
    pub registers: u16,
}

/// The registers that a thread starts with.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Payload {
    /// Each argument, with its first byte in the registers.
    pub arguments: Vec<(Argument, u16)>,
    /// Each pushed range, with its first register.
    pub pushed: Vec<(Pushed, u16)>,
    /// The first register of the stage inputs: see [`Payload::input`].
    pub attributes: u16,
    /// The first register after them all.
    pub end: u16,
}

impl Payload {
    /// The most ranges that a vertex or a fragment shader can have pushed. A compute shader has only push constants.
    pub const MAX_RANGES: usize = 4;
    /// The most registers that they can fill together.
    pub const MAX_PUSHED: u16 = 64;

    /// Places the header, the arguments of a fragment, the pushed ranges, and then the inputs.
    pub fn new(
        interface: &Interface,
        dispatch: Dispatch,
        needs: impl IntoIterator<Item = Argument>,
        pushed: &[Pushed],
    ) -> Result<Self, Unplaced> {
        use Argument::*;
        let mut needs = Vec::from_iter(BTreeSet::from_iter(needs));
        needs.sort_by_key(|&need| match need {
            Barycentrics(interpolation, sampling) => (interpolation, sampling == Sampling::Sample),
            _ => (Interpolation::Flat, true),
        });
        let (mut payload, vector) = (Self::default(), dispatch.channels() as u16 / 8);
        let mut next = if interface.stage == Stage::Compute || dispatch == Dispatch::Vec4 { 1 } else { 2 };
        let mut take = |registers: u16| {
            next = registers.saturating_add(next);
            next - registers
        };
        for &need in needs.iter().filter(|&&need| need < SubgroupId) {
            let registers = match need {
                Barycentrics(..) => 2 * vector,
                SamplePosition => 1,
                _ => vector,
            };
            payload.arguments.push((need, take(registers) * REGISTER_BYTES));
        }
        let total: u32 = pushed.iter().map(|range| u32::from(range.registers)).sum();
        if pushed.len() > Self::MAX_RANGES || total > Self::MAX_PUSHED.into() {
            return Err(Unplaced("so many pushed constants".to_owned()));
        }
        payload.pushed = pushed.iter().map(|&range| (range, take(range.registers))).collect();
        if needs.contains(&SubgroupId) {
            payload.arguments.push((SubgroupId, take(1) * REGISTER_BYTES));
        }
        payload.attributes = take(0);
        let mut words = interface.input_words();
        for group in [&[BaseVertex, BaseInstance, VertexId, InstanceId][..], &[DrawIndex]] {
            let present = (words..).zip(group).filter(|(_, need)| needs.contains(need));
            let placed: Vec<_> =
                present.map(|(word, &need)| (need, payload.input(interface.stage, dispatch, word))).collect();
            words += if placed.is_empty() { 0 } else { 4 };
            payload.arguments.extend(placed);
        }
        payload.end = payload.input(interface.stage, dispatch, words) / REGISTER_BYTES;
        if payload.end > REGISTERS {
            return Err(Unplaced("inputs that fill all the registers".to_owned()));
        }
        Ok(payload)
    }

    /// The first byte of an argument, if it is passed.
    pub fn argument(&self, wanted: Argument) -> Option<u16> {
        self.arguments.iter().find(|&&(argument, _)| argument == wanted).map(|&(_, byte)| byte)
    }

    /// The first byte of a word of the stage inputs.
    ///
    /// A vertex has a register for each word in SIMD8, and for each four in vec4 code. A fragment has four floats,
    /// which are the first source of `pln`; the last of them is the value of a flat input.
    pub fn input(&self, stage: Stage, dispatch: Dispatch, word: u32) -> u16 {
        let offset = match (stage, dispatch) {
            (Stage::Fragment, _) => 16 * word,
            (_, Dispatch::Vec4) => word / 4 * 32 + word % 4 * 4,
            _ => 32 * word,
        };
        (self.attributes * REGISTER_BYTES).saturating_add(offset.try_into().unwrap_or(u16::MAX))
    }
}
