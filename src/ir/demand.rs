//! Which lanes of its operands an operation reads.

use super::meaning::{self, Domain};
use super::{Number, Op, Scalar, Shape, Tensor, Type};
use smallvec::SmallVec;

/// A bit for each lane of a numeric value. Any other value is one lane.
pub type LaneMask = u16;

impl Type {
    /// A bit for each lane.
    pub fn all_lanes(self) -> LaneMask {
        self.shape().map_or(1, |shape| LaneMask::MAX >> (16 - shape.lanes()))
    }
}

/// The numbers of the lanes in a mask.
pub fn lanes_of(mask: LaneMask) -> impl Iterator<Item = usize> {
    let rest = std::iter::successors(Some(mask), |rest| Some(rest & rest.wrapping_sub(1)));
    rest.take_while(|&rest| rest != 0).map(|rest| rest.trailing_zeros() as usize)
}

/// Evaluates to the set of operand lanes that a result depends on.
struct Dependence;

impl Domain for Dependence {
    type Lane = u64;

    fn constant(&mut self, _: Scalar, _: u64) -> u64 {
        0
    }

    fn primitive(&mut self, _: Op, _: Scalar, _: Scalar, operands: &[u64]) -> u64 {
        operands.iter().fold(0, |all, lanes| all | lanes)
    }

    fn index(&self, _: u64) -> usize {
        unreachable!("indexing is handled without evaluation")
    }

    fn require(&mut self, _: u64) {}
}

impl Op {
    /// The lanes of operand number `at` that the `live` lanes of the result need.
    ///
    /// `last` is the last operand, if that is a numeric constant.
    pub fn demand(
        self,
        result: Type,
        operands: &[Type],
        last: Option<&Number>,
        at: usize,
        live: LaneMask,
    ) -> LaneMask {
        let all = operands[at].all_lanes();
        let (Some(result), Some(operand), true) = (result.shape(), operands[at].shape(), live != 0) else {
            return if live == 0 { 0 } else { all };
        };
        match (self, last) {
            (Self::Extract, Some(index)) if at == 0 => live << (index.lanes[0] as usize * result.lanes()),
            (Self::Swizzle, Some(indices)) if at == 0 => {
                lanes_of(live).fold(0, |read, lane| read | 1 << indices.lanes[lane])
            }
            (Self::Construct, _) => live >> (at * operand.lanes()) & all,
            // An undefined value in an unread lane could still make these misbehave.
            _ if self.can_trap() || operand.is_scalar() || matches!(self, Self::Swizzle) => all,
            _ if self.is_lanewise() || matches!(self, Self::Copy | Self::Moved | Self::Replicated) => live,
            _ if live == Type::from(result).all_lanes() => all,
            _ => self.traced_demand(result, operands, at, live) & all,
        }
    }

    fn traced_demand(self, result: Shape, operands: &[Type], at: usize, live: LaneMask) -> LaneMask {
        let traced =
            |(nth, shape): (usize, Shape)| Tensor::from_fn(shape, |lane| u64::from(nth == at) << lane);
        let tensors: SmallVec<[_; 3]> =
            operands.iter().filter_map(|ty| ty.shape()).enumerate().map(traced).collect();
        let tensors: SmallVec<[_; 3]> = tensors.iter().collect();
        let sets = meaning::evaluate(&mut Dependence, self, result, &tensors);
        lanes_of(live).fold(0, |read, lane| read | sets.lanes[lane] as LaneMask)
    }
}
