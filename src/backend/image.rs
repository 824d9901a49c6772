//! Finds the operands of an image instruction among its arguments.

use crate::ir::Intrinsic;
use crate::ir::spv::{self, ImageOperands as Mask};

/// The form of an image instruction whose second argument is coordinates.
#[derive(Clone, Copy)]
pub struct ImageForm {
    opcode: spv::Op,
    mask: Mask,
}

impl ImageForm {
    pub fn of(intrinsic: &Intrinsic) -> Self {
        let mask = (0..intrinsic.raw.operands.len()).find_map(|at| intrinsic.raw.literal(at));
        Self { opcode: intrinsic.raw.opcode, mask: Mask::from_bits_truncate(mask.unwrap_or(0)) }
    }

    pub fn has(self, wanted: Mask) -> bool {
        self.mask.intersects(wanted)
    }

    /// Whether argument 2 is a depth reference.
    pub fn compares(self) -> bool {
        use spv::Op::*;
        matches!(
            self.opcode,
            ImageSampleDrefImplicitLod
                | ImageSampleDrefExplicitLod
                | ImageSampleProjDrefImplicitLod
                | ImageSampleProjDrefExplicitLod
                | ImageDrefGather
        )
    }

    pub fn is_gather(self) -> bool {
        matches!(self.opcode, spv::Op::ImageGather | spv::Op::ImageDrefGather)
    }

    /// Whether it addresses one texel, with no sampler.
    pub fn is_transfer(self) -> bool {
        matches!(self.opcode, spv::Op::ImageFetch | spv::Op::ImageRead | spv::Op::ImageWrite)
    }

    /// The index of an optional operand's first argument.
    pub fn position(self, wanted: Mask) -> Option<usize> {
        let fixed =
            if self.compares() || self.is_gather() || self.opcode == spv::Op::ImageWrite { 3 } else { 2 };
        let earlier = self.mask.bits() & (wanted.bits() - 1);
        let count = earlier.count_ones() + u32::from(earlier & Mask::GRAD.bits() != 0);
        self.has(wanted).then_some(fixed + count as usize)
    }

    /// The index of the texel offset.
    pub fn offset(self) -> Option<usize> {
        self.position(Mask::CONST_OFFSET).or(self.position(Mask::OFFSET))
    }
}
