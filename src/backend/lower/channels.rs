//! Sums of products, for hardware that works on four channels at once.

use super::{Lane, Lowerer};
use crate::backend::vectorise::Access;
use crate::ir::{Op, Scalar, Value, spv};

impl Lowerer<'_> {
    /// The load that gives a scalar.
    fn load_of(&self, lane: &Lane) -> Option<Access> {
        Access::of(self.builder.function, self.builder.declarations, lane.low)
    }

    /// Whether some lanes are loaded from one aligned run of four words, if they are all loaded.
    fn lie_together(&self, lanes: &[Lane]) -> Option<bool> {
        let row = |lane: &Lane| self.load_of(lane).map(|own| (own.root, own.varying, own.offset / 16));
        let first = row(&lanes[0])?;
        lanes.iter().try_fold(true, |all, lane| Some(all && row(lane)? == first))
    }

    /// One `dot` where each side is likely to lie in one register. Otherwise it is a sum, whose steps can share
    /// instructions with those of the other rows of a matrix.
    pub(super) fn on_channels(&mut self, a: &[Lane], b: &[Lane]) -> Value {
        let (matrix, is_row) = match self.expanding {
            Op::MatVec | Op::MatMul => (a, true),
            Op::VecMat => (b, false),
            _ => (&a[..0], false),
        };
        let is_dot = matrix.is_empty() || self.lie_together(matrix).unwrap_or(!is_row);
        let constants = a.iter().chain(b).filter(|lane| self.known(lane.low).is_some()).count();
        if is_dot && constants <= a.len() {
            let sides = [a, b].map(|side| self.assemble(side));
            let sum = self.builder.pure(Op::Dot, Scalar::F32.times(1).into(), &sides);
            self.builder.function[sum].flags = self.flags;
            return sum;
        }
        // An instruction with three sources cannot read a uniform vector in place.
        let is_uniform = matrix.first().and_then(|lane| self.load_of(lane)).is_some_and(|load| {
            load.varying.is_none() && load.located.is_read_only && load.storage != spv::StorageClass::Input
        });
        let sum = |this: &mut Self| {
            let first = this.op(Op::FMul, &[a[0].low, b[0].low]);
            a.iter().zip(b).skip(1).fold(first, |sum, (a, b)| {
                let product = this.op(Op::FMul, &[a.low, b.low]);
                this.op(Op::FAdd, &[sum, product])
            })
        };
        if is_uniform { self.unfused(32, sum) } else { sum(self) }
    }
}
