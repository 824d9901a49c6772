//! The registers that a wave starts with.

use super::{Interpolation, Sampling, Stage, Unplaced};
use crate::target::amd::isa::Reg;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

/// How many push constants are passed in registers when not all of them can be.
const INLINE_WITH_POINTER: usize = 8;

/// A value that a wave starts with. They take registers in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Argument {
    /// Two registers, always `s[0:1]`: the address of scratch memory, as the start of a buffer descriptor.
    /// Outside compute shaders, a pointer to those two words.
    ScratchBase,
    /// The low half of a pointer to the vertex buffer's descriptor.
    VertexBuffers,
    /// The first vertex of the draw.
    BaseVertex,
    /// The number of the draw.
    DrawIndex,
    /// The first instance of the draw.
    BaseInstance,
    /// The low half of a pointer to a descriptor set.
    DescriptorSet(u32),
    /// The low half of a pointer to the push constants.
    PushConstants,
    /// One word of the push constants, by its number.
    PushConstant(u32),
    /// The view of a multiview pass.
    ViewIndex,
    /// Three registers: the size of the dispatch.
    NumWorkgroups,
    /// The workgroup's position on one axis.
    WorkgroupId(u8),
    /// The number of waves in the workgroup in bits 0 to 5, and this wave's number in bits 6 to 11 and 20 to 24.
    WaveInfo,
    /// What M0 must hold for interpolation. A fragment shader always has it.
    PrimitiveMask,
    /// Bytes from `ScratchBase` to this wave's part. It is always the last scalar argument.
    ScratchOffset,

    /// Always `v0`: the vertex's number, less `BaseVertex`.
    VertexId,
    /// Always `v3`: the instance's number, less `BaseInstance`.
    InstanceId,
    /// Always `v0`, `v1` or `v2`: the position in the workgroup on one axis.
    LocalInvocationId(u8),
    /// Two registers: the barycentrics for `v_interp_p1_f32` and for `v_interp_p2_f32`.
    Barycentrics(Interpolation, Sampling),
    /// Of no use, but cheaper than barycentrics where none are needed.
    LineStipple,
    /// One component of `FragCoord`; the fourth is its reciprocal.
    Position(u8),
    /// A float that is positive for a front face.
    FrontFace,
    /// The sample's number in bits 8 to 11, and the layer in bits 16 to 28.
    Ancillary,
    /// The covered samples.
    Coverage,
    /// The pixel's x in the low half, and its y in the high half.
    PixelPosition,
}

impl Argument {
    /// How many registers it takes.
    pub fn size(self) -> u16 {
        match self {
            Self::ScratchBase | Self::Barycentrics(..) => 2,
            Self::NumWorkgroups => 3,
            _ => 1,
        }
    }

    /// Whether it is in vector registers.
    pub fn is_vector(self) -> bool {
        self >= Self::VertexId
    }

    /// Whether the driver sets it, rather than the hardware.
    fn is_user_data(self) -> bool {
        self <= Self::NumWorkgroups
    }
}

/// Each argument, with the number of its first scalar or vector register.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Arguments(pub Vec<(Argument, u16)>);

impl Arguments {
    /// Places the arguments that a program needs.
    ///
    /// List each word of the push constants that is read at a fixed offset, and `PushConstants` if any other is
    /// read. Words that do not fit are left out, and `PushConstants` is then present. What the hardware gives in
    /// any case is added, and so are the two scratch arguments, which move no other.
    pub fn new(stage: Stage, needs: impl IntoIterator<Item = Argument>) -> Result<Self, Unplaced> {
        use Argument::*;
        let mut needs: BTreeSet<_> = needs.into_iter().chain([ScratchBase, ScratchOffset]).collect();
        match stage {
            Stage::Vertex => needs.extend([BaseVertex, VertexId]),
            Stage::Fragment => {
                // The hardware hangs with nothing to interpolate, or if W is wanted without perspective.
                let has =
                    |mode| needs.iter().any(|need| matches!(need, Barycentrics(its, _) if *its == mode));
                let spare = match has(Interpolation::Perspective) {
                    false if needs.contains(&Position(3)) => {
                        Some(Barycentrics(Interpolation::Perspective, Sampling::Center))
                    }
                    false if !has(Interpolation::Linear) => Some(LineStipple),
                    _ => None,
                };
                needs.extend(spare.into_iter().chain([PrimitiveMask]));
            }
            Stage::Compute => needs.extend([LocalInvocationId(0)]),
        }
        fit_user_data(&mut needs, if stage == Stage::Compute { 16 } else { 32 })?;
        let mut next = [0, 0];
        let place = |argument: Argument| {
            let next = &mut next[usize::from(argument.is_vector())];
            let first = match argument {
                InstanceId => 3,
                LocalInvocationId(axis) => axis.into(),
                _ => *next,
            };
            *next = first + argument.size();
            (argument, first)
        };
        Ok(Self(needs.into_iter().map(place).collect()))
    }

    /// Each argument, and its first register.
    pub fn iter(&self) -> impl Iterator<Item = (Argument, Reg)> + '_ {
        self.0
            .iter()
            .map(|&(argument, at)| (argument, if argument.is_vector() { Reg::v(at) } else { Reg::s(at) }))
    }

    /// The first register of an argument, if it is passed.
    pub fn register(&self, wanted: Argument) -> Option<Reg> {
        self.iter().find(|&(argument, _)| argument == wanted).map(|(_, reg)| reg)
    }
}

/// Moves push constants behind their pointer until the driver's arguments fit in `room` registers.
fn fit_user_data(needs: &mut BTreeSet<Argument>, room: u16) -> Result<(), Unplaced> {
    let used = |needs: &BTreeSet<Argument>| -> u16 {
        needs.iter().filter(|need| need.is_user_data()).map(|need| need.size()).sum()
    };
    let is_word = |need: &Argument| matches!(need, Argument::PushConstant(_));
    let words: Vec<_> = needs.iter().copied().filter(is_word).collect();
    if !words.is_empty() && (needs.contains(&Argument::PushConstants) || used(needs) > room) {
        needs.retain(|need| !is_word(need));
        needs.insert(Argument::PushConstants);
        let left = usize::from(room.saturating_sub(used(needs)));
        needs.extend(words.into_iter().take(left.min(INLINE_WITH_POINTER)));
    }
    if used(needs) > room {
        return Err(Unplaced(format!("more descriptor sets than fit in {room} registers")));
    }
    Ok(())
}
