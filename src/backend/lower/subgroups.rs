//! Subgroup operations, which come out on one 32-bit scalar each.

use super::{Lane, Lanes, Lowerer};
use crate::backend::is_within;
use crate::ir::meaning::Domain;
use crate::ir::spv::{self, GroupOperation};
use crate::ir::{Args, Class, Op, Scalar, Tensor, Type, Value};
use smallvec::smallvec;

/// The instruction that has replaced one from the first subgroup extensions, and takes a scope as well.
pub fn with_scope(opcode: spv::Op) -> Option<spv::Op> {
    use spv::Op::*;
    Some(match opcode {
        SubgroupBallotKHR => GroupNonUniformBallot,
        SubgroupFirstInvocationKHR => GroupNonUniformBroadcastFirst,
        SubgroupReadInvocationKHR => GroupNonUniformBroadcast,
        SubgroupAllKHR => GroupNonUniformAll,
        SubgroupAnyKHR => GroupNonUniformAny,
        SubgroupAllEqualKHR => GroupNonUniformAllEqual,
        _ => return None,
    })
}

impl Lowerer<'_> {
    /// An operation across the subgroup.
    pub(super) fn across(&mut self, opcode: spv::Op, ty: Type, args: &[Value], literals: &[u32]) -> Value {
        let mut args = Args::from_slice(args);
        args.insert(0, self.int(spv::Scope::Subgroup as u32));
        self.intrinsic(opcode, ty, &args, literals)
    }

    pub(super) fn subgroup(&mut self, opcode: spv::Op, literal: u32, x: &[Tensor<Lane>]) -> Lanes {
        use spv::Op::*;
        let Some(value) = x.first() else {
            return smallvec![self.across(opcode, Type::BOOL, &[], &[]).into()];
        };
        let (scalar, second) = (value.shape.scalar, x.get(1).map(|operand| operand.lanes[0].low));
        let result = match opcode {
            GroupNonUniformAll | GroupNonUniformAny => {
                self.across(opcode, Type::BOOL, &[value.lanes[0].low], &[])
            }
            GroupNonUniformBallot => {
                let mask = self.across(opcode, Scalar::I32.times(4).into(), &[value.lanes[0].low], &[]);
                let mut words = self.take_apart(mask);
                words[self.mask_words()..].fill(self.int(0).into());
                return words;
            }
            GroupNonUniformAllEqual => {
                let mut all = self.bits(Scalar::BOOL, 1);
                for &lane in &value.lanes {
                    let first = self.exchange(GroupNonUniformBroadcastFirst, scalar, lane, None);
                    let equal = [(Class::Float, Op::FEq), (Class::Bool, Op::Xnor)].into_iter();
                    let op = equal.filter(|&(class, _)| class == scalar.class).fold(Op::IEq, |_, (_, op)| op);
                    let is_equal =
                        self.unrelaxed(|this| this.primitive(op, scalar, Scalar::BOOL, &[lane, first]));
                    all = self.op(Op::And, &[all, is_equal.low]);
                }
                self.across(GroupNonUniformAll, Type::BOOL, &[all], &[])
            }
            GroupNonUniformRotateKHR => {
                let size = x.get(2).and_then(|size| self.known(size.lanes[0].low));
                let last = size.map_or(self.hardware.subgroup_size, |size| size as u32).wrapping_sub(1);
                let own = self.lane_number();
                let ahead = self.op(Op::IAdd, &[own, x[1].lanes[0].low]);
                let parts = [self.with(Op::IAnd, ahead, last), self.with(Op::IAnd, own, !last)];
                let source = Some(self.op(Op::IOr, &parts));
                let shuffle = |&lane: &Lane| self.exchange(GroupNonUniformShuffle, scalar, lane, source);
                return value.lanes.iter().map(shuffle).collect();
            }
            _ if is_within(opcode, GroupNonUniformInverseBallot, GroupNonUniformBallotFindMSB) => {
                self.on_ballot(opcode, literal, &value.lanes, second)
            }
            _ if is_within(opcode, GroupNonUniformIAdd, GroupNonUniformLogicalXor) => {
                return value
                    .lanes
                    .iter()
                    .map(|lane| self.scan(opcode, literal, scalar, lane.low, second).into())
                    .collect();
            }
            _ => {
                return value.lanes.iter().map(|&lane| self.exchange(opcode, scalar, lane, second)).collect();
            }
        };
        smallvec![result.into()]
    }

    fn mask_words(&self) -> usize {
        self.hardware.subgroup_size.div_ceil(32) as usize
    }

    fn on_ballot(&mut self, opcode: spv::Op, operation: u32, mask: &[Lane], index: Option<Value>) -> Value {
        use spv::Op::*;
        let words: Args = mask[..self.mask_words()].iter().map(|lane| lane.low).collect();
        let (zero, last) = (self.int(0), words[words.len() - 1]);
        match opcode {
            GroupNonUniformInverseBallot | GroupNonUniformBallotBitExtract => {
                let (index, width) = (index.unwrap_or_else(|| self.lane_number()), self.int(32));
                let (is_low, one) = (self.test(Op::ULt, index, width), self.int(1));
                let word = self.op(Op::Select, &[is_low, words[0], last]);
                let bit = self.op(Op::UField, &[word, index, one]);
                self.test(Op::INe, bit, zero)
            }
            GroupNonUniformBallotBitCount if operation == GroupOperation::Reduce as u32 => {
                words.iter().fold(zero, |total, &word| {
                    let count = self.op(Op::BitCount, &[word]);
                    self.op(Op::IAdd, &[total, count])
                })
            }
            GroupNonUniformBallotBitCount => {
                let whole = self.assemble(mask);
                let before =
                    self.across(opcode, Type::I32, &[whole], &[GroupOperation::ExclusiveScan as u32]);
                if operation == GroupOperation::ExclusiveScan as u32 {
                    return before;
                }
                let (is_set, one) =
                    (self.on_ballot(GroupNonUniformInverseBallot, 0, mask, None), self.int(1));
                let own = self.op(Op::Select, &[is_set, one, zero]);
                self.op(Op::IAdd, &[before, own])
            }
            // An empty word gives all ones, which the `or` keeps and the minimum or maximum passes over.
            _ => {
                let is_lowest = opcode == GroupNonUniformBallotFindLSB;
                let (find, best) = if is_lowest { (Op::FindLsb, Op::UMin) } else { (Op::FindUMsb, Op::SMax) };
                let [low, high] = [words[0], last].map(|word| self.op(find, &[word]));
                let high = self.with(Op::IOr, high, 32);
                if words.len() == 1 { low } else { self.op(best, &[low, high]) }
            }
        }
    }

    /// A broadcast or a shuffle of one scalar of the source.
    fn exchange(&mut self, opcode: spv::Op, scalar: Scalar, lane: Lane, index: Option<Value>) -> Lane {
        match (scalar.class, scalar.bits) {
            (Class::Bool, _) => {
                let (one, zero) = (self.int(1), self.int(0));
                let word = self.op(Op::Select, &[lane.low, one, zero]);
                let moved = self.move_word(opcode, word, index);
                self.test(Op::INe, moved, zero).into()
            }
            (Class::Float, 16) => {
                let bits = self.primitive(Op::Bitcast, scalar, Scalar::int(16), &[lane]);
                let moved = self.move_word(opcode, bits.low, index).into();
                self.primitive(Op::Bitcast, Scalar::int(16), scalar, &[moved])
            }
            _ => {
                let high = lane.high.map(|high| self.move_word(opcode, high, index));
                Lane { low: self.move_word(opcode, lane.low, index), high }
            }
        }
    }

    fn move_word(&mut self, opcode: spv::Op, word: Value, index: Option<Value>) -> Value {
        use spv::Op::*;
        let ty = self.builder.function[word].ty;
        let Some(index) = index else { return self.across(opcode, ty, &[word], &[]) };
        let step = match (opcode, self.known(index)) {
            (GroupNonUniformQuadSwap, known) => {
                let mask = self.int(known.unwrap_or(0) as u32 % 3 + 1);
                return self.move_word(GroupNonUniformShuffleXor, word, Some(mask));
            }
            (GroupNonUniformShuffleXor, Some(0)) => return word,
            (GroupNonUniformShuffleXor, Some(1..32))
            | (GroupNonUniformQuadBroadcast, Some(0..4))
            | (GroupNonUniformShuffle | GroupNonUniformBroadcast, _) => {
                return self.across(opcode, ty, &[word, index], &[]);
            }
            (GroupNonUniformShuffleXor, _) => Op::IXor,
            (GroupNonUniformShuffleUp, _) => Op::ISub,
            _ => Op::IAdd,
        };
        let own = self.lane_number();
        let own = if opcode == GroupNonUniformQuadBroadcast { self.with(Op::IAnd, own, !3) } else { own };
        let source = self.op(step, &[own, index]);
        self.across(GroupNonUniformShuffle, ty, &[word, source], &[])
    }

    fn scan(
        &mut self,
        opcode: spv::Op,
        operation: u32,
        scalar: Scalar,
        value: Value,
        size: Option<Value>,
    ) -> Value {
        use spv::Op::*;
        let is_exclusive = operation == GroupOperation::ExclusiveScan as u32;
        let has_limit = matches!(opcode, GroupNonUniformSMin | GroupNonUniformSMax);
        let (opcode, word) = match (scalar.class, scalar.bits) {
            _ if operation > GroupOperation::ClusteredReduce as u32 => {
                return self.fail("partitioned reductions");
            }
            (Class::Bool, _) => {
                let (one, zero) = (self.int(1), self.int(0));
                let step = GroupNonUniformLogicalAnd as u32 - GroupNonUniformBitwiseAnd as u32;
                let bitwise = spv::Op::from_u32(opcode as u32 - step).unwrap_or(opcode);
                (bitwise, self.op(Op::Select, &[value, one, zero]))
            }
            (_, 32) => (opcode, value),
            (Class::Float, 16) => (opcode, self.typed(Op::FConvert, Scalar::F32, &[value])),
            (Class::Int, bits @ (8 | 16)) if !(has_limit && is_exclusive) => {
                (opcode, self.extend(value, bits, has_limit))
            }
            (_, bits) => return self.fail(format!("Op{opcode:?} on {bits}-bit values")),
        };
        let args: Args = std::iter::once(word).chain(size).collect();
        let total = self.across(opcode, self.builder.function[word].ty, &args, &[operation]);
        match (scalar.class, scalar.bits) {
            (Class::Bool, _) => {
                let zero = self.int(0);
                self.test(Op::INe, total, zero)
            }
            (Class::Float, 16) => self.typed(Op::FConvert, scalar, &[total]),
            _ => total,
        }
    }
}
