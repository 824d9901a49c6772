//! Instructions that read other invocations: derivatives, and quad and subgroup operations.

use super::arithmetic::misfit;
use super::intrinsic::Call;
use super::launch::ballot;
use super::machine::{Machine, Register};
use super::{Result, Words};
use crate::ir::meaning::Domain;
use crate::ir::spv::{self, GroupOperation};
use crate::ir::{Class, Op, Scalar};
use smallvec::{SmallVec, smallvec};

/// The two invocations of a quad whose difference is the derivative at `lane` along `axis`, 0 for x.
///
/// A coarse derivative is taken along the first row or column. If some invocation is not running, the
/// derivative is undefined, and `None`.
pub fn neighbours(lanes: &[usize], lane: usize, axis: usize, fine: bool) -> Option<[usize; 2]> {
    let first = if fine { lane & !(1 << axis) } else { lane & !3 };
    Some([first, first | 1 << axis]).filter(|pair| pair.iter().all(|lane| lanes.binary_search(lane).is_ok()))
}

fn float_type(call: Call, value: Register) -> Result<Scalar> {
    let scalar = value.ty.shape().map(|shape| shape.scalar);
    scalar.filter(|scalar| scalar.class == Class::Float).ok_or_else(|| misfit(call.opcode))
}

impl Machine<'_> {
    fn lanewise(&mut self, op: Op, scalar: Scalar, a: &[u64], b: &[u64]) -> Words {
        a.iter().zip(b).map(|(&a, &b)| self.concrete.primitive(op, scalar, scalar, &[a, b])).collect()
    }

    fn slope(&mut self, call: Call, value: Register, lane: usize, axis: usize, fine: bool) -> Result<Words> {
        let Some(pair) = neighbours(call.lanes, lane, axis, fine) else {
            self.concrete.undefined = true;
            return Ok(smallvec![0; value.words]);
        };
        let [from, to] = pair.map(|lane| Words::from_slice(self.read(value, lane)));
        Ok(self.lanewise(Op::FSub, float_type(call, value)?, &to, &from))
    }

    /// Derivatives that leave the choice open are fine.
    pub fn derivative(&mut self, call: Call) -> Result<()> {
        use spv::Op::*;
        let (value, fine) = (call.arg(0)?, !call.is_within(DPdxCoarse, FwidthCoarse));
        let scalar = float_type(call, value)?;
        self.each(call, |machine, lane| match call.opcode {
            DPdx | DPdxFine | DPdxCoarse => machine.slope(call, value, lane, 0, fine),
            DPdy | DPdyFine | DPdyCoarse => machine.slope(call, value, lane, 1, fine),
            _ => {
                let slopes =
                    [machine.slope(call, value, lane, 0, fine)?, machine.slope(call, value, lane, 1, fine)?];
                let [x, y]: [Words; 2] =
                    slopes.map(|slope| slope.iter().map(|lane| lane & !scalar.sign_bit()).collect());
                Ok(machine.lanewise(Op::FAdd, scalar, &x, &y))
            }
        })
    }

    /// With no triangle to go by, an input is extended along its derivatives.
    pub fn interpolate_at_offset(&mut self, call: Call) -> Result<()> {
        let (source, offset) = (call.arg(0)?, call.arg(1)?);
        let (scalar, offset_scalar) = (float_type(call, call.result)?, float_type(call, offset)?);
        let (ty, words) = (self.pointee(source.ty)?, self.input_stride(self.pointer(source, call.lanes[0])));
        self.each(call, |machine, lane| {
            let pointer = machine.pointer(source, lane);
            // Inputs exist in the whole quad, running or not.
            let mut input = |other: usize| -> Result<SmallVec<[f64; 4]>> {
                let mut moved = pointer;
                moved.at.offset = pointer
                    .at
                    .offset
                    .wrapping_add((other * words) as u64)
                    .wrapping_sub((lane * words) as u64);
                Ok(machine.load(moved, ty)?.iter().map(|&lane| scalar.to_float(lane)).collect())
            };
            let (mut value, ends) = (input(lane)?, [[lane & !1, lane | 1], [lane & !2, lane | 2]]);
            let ends = [[input(ends[0][0])?, input(ends[0][1])?], [input(ends[1][0])?, input(ends[1][1])?]];
            for ([from, to], &distance) in ends.iter().zip(machine.read(offset, lane)) {
                for (at, value) in value.iter_mut().enumerate() {
                    *value += (to[at] - from[at]) * offset_scalar.to_float(distance);
                }
            }
            Ok(value.iter().map(|&value| scalar.nearest(value)).collect())
        })
    }

    /// A subgroup operation. The arguments of `call` leave out the scope.
    pub fn subgroup(&mut self, call: Call) -> Result<()> {
        use spv::Op::*;
        let size = match call.opcode {
            GroupNonUniformQuadAllKHR | GroupNonUniformQuadAnyKHR => 4,
            _ => self.inputs.subgroup_size as usize,
        };
        call.lanes.chunk_by(|a, b| a / size == b / size).try_for_each(|lanes| {
            let call = Call { lanes, ..call };
            if call.is_within(GroupNonUniformIAdd, GroupNonUniformLogicalXor) {
                return self.scan(call, size);
            }
            self.each(call, |machine, lane| machine.exchange(call, lane, size))
        })
    }

    /// A vote, a ballot or a shuffle within the subgroup `call.lanes`.
    fn exchange(&mut self, call: Call, lane: usize, size: usize) -> Result<Words> {
        use spv::Op::*;
        if call.opcode == GroupNonUniformElect {
            return Ok(smallvec![(lane == call.lanes[0]).into()]);
        }
        let (value, own) = (call.arg(0)?, (lane % size) as u64);
        let second = || call.arg(1).map(|arg| self.scalar(arg, lane));
        let voters = || call.lanes.iter().filter(|&&other| self.scalar(value, other) != 0);
        let mask =
            self.read(value, lane).iter().take(4).rfold(0, |mask, &word| mask << 32 | u128::from(word));
        let members = || (0..size as u64).filter(|member| mask >> member & 1 == 1);
        let word = match call.opcode {
            GroupNonUniformBallot | SubgroupBallotKHR => {
                return Ok(ballot(voters().map(|other| (other % size) as u64)));
            }
            GroupNonUniformAll | SubgroupAllKHR | GroupNonUniformQuadAllKHR => {
                Some((voters().count() == call.lanes.len()).into())
            }
            GroupNonUniformAny | SubgroupAnyKHR | GroupNonUniformQuadAnyKHR => {
                Some((voters().count() > 0).into())
            }
            GroupNonUniformAllEqual | SubgroupAllEqualKHR => {
                let float = float_type(call, value).ok();
                let equal = |(&a, &b): (&u64, &u64)| float.map_or(a == b, |s| s.to_float(a) == s.to_float(b));
                let first = self.read(value, call.lanes[0]);
                Some(
                    call.lanes[1..]
                        .iter()
                        .all(|&other| first.iter().zip(self.read(value, other)).all(equal))
                        .into(),
                )
            }
            GroupNonUniformInverseBallot => Some(members().any(|member| member == own).into()),
            GroupNonUniformBallotBitExtract => {
                Some(second()?).filter(|&bit| bit < size as u64).map(|bit| (mask >> bit) as u64 & 1)
            }
            GroupNonUniformBallotBitCount => {
                let end = match GroupOperation::from_u32(call.literal(0)) {
                    Some(GroupOperation::InclusiveScan) => own + 1,
                    Some(GroupOperation::ExclusiveScan) => own,
                    _ => u64::MAX,
                };
                Some(members().filter(|&member| member < end).count() as u64)
            }
            GroupNonUniformBallotFindLSB => members().next(),
            GroupNonUniformBallotFindMSB => members().next_back(),
            _ => {
                let source = self.source(call, lane, size as u64)?.filter(|&source| source < size as u64);
                let source = source.map(|source| lane - lane % size + source as usize);
                if let Some(source) = source.filter(|source| call.lanes.contains(source)) {
                    return Ok(Words::from_slice(self.read(value, source)));
                }
                None
            }
        };
        self.concrete.undefined |= word.is_none();
        Ok(smallvec![word.unwrap_or(0); call.result.words])
    }

    /// The member of the subgroup that a shuffle reads.
    fn source(&self, call: Call, lane: usize, size: u64) -> Result<Option<u64>> {
        use spv::Op::*;
        let (own, operand) = (lane as u64 % size, |at| call.arg(at).map(|arg| self.scalar(arg, lane)));
        Ok(match call.opcode {
            GroupNonUniformBroadcastFirst | SubgroupFirstInvocationKHR => Some(call.lanes[0] as u64 % size),
            GroupNonUniformBroadcast | GroupNonUniformShuffle | SubgroupReadInvocationKHR => {
                Some(operand(1)?)
            }
            GroupNonUniformShuffleXor => Some(own ^ operand(1)?),
            GroupNonUniformShuffleUp => own.checked_sub(operand(1)?),
            GroupNonUniformShuffleDown => own.checked_add(operand(1)?),
            GroupNonUniformQuadBroadcast => {
                Some(operand(1)?).filter(|&index| index < 4).map(|index| own & !3 | index)
            }
            GroupNonUniformQuadSwap => Some(operand(1)?).filter(|&way| way < 3).map(|way| own ^ (way + 1)),
            GroupNonUniformRotateKHR => {
                let within = operand(2).unwrap_or(size).wrapping_sub(1);
                Some(own & !within | own.wrapping_add(operand(1)?) & within)
            }
            _ => return Err(call.unsupported()),
        })
    }

    /// A reduction or scan within the subgroup `call.lanes`. Like hardware, it joins blocks of lanes in pairs.
    fn scan(&mut self, call: Call, size: usize) -> Result<()> {
        use spv::Op::*;
        let value = call.arg(0)?;
        let scalar = value.ty.signless().shape().ok_or_else(|| misfit(call.opcode))?.scalar;
        let (op, identity) = match call.opcode {
            GroupNonUniformIAdd => (Op::IAdd, 0),
            GroupNonUniformFAdd => (Op::FAdd, 0),
            GroupNonUniformIMul => (Op::IMul, 1),
            GroupNonUniformFMul => (Op::FMul, scalar.nearest(1.0)),
            GroupNonUniformSMin => (Op::SMin, scalar.sign_bit() - 1),
            GroupNonUniformUMin => (Op::UMin, scalar.mask()),
            GroupNonUniformFMin => (Op::NMin, scalar.nearest(f64::INFINITY)),
            GroupNonUniformSMax => (Op::SMax, scalar.sign_bit()),
            GroupNonUniformUMax => (Op::UMax, 0),
            GroupNonUniformFMax => (Op::NMax, scalar.nearest(f64::NEG_INFINITY)),
            GroupNonUniformBitwiseAnd => (Op::IAnd, scalar.mask()),
            GroupNonUniformBitwiseOr => (Op::IOr, 0),
            GroupNonUniformBitwiseXor => (Op::IXor, 0),
            GroupNonUniformLogicalAnd => (Op::And, 1),
            GroupNonUniformLogicalOr => (Op::Or, 0),
            _ => (Op::Xor, 0),
        };
        op.signature().result(&[scalar.times(1); 2], None).ok_or_else(|| misfit(call.opcode))?;
        let operation = GroupOperation::from_u32(call.literal(0)).ok_or_else(|| misfit(call.opcode))?;
        let cluster = match operation {
            GroupOperation::Reduce | GroupOperation::InclusiveScan | GroupOperation::ExclusiveScan => size,
            GroupOperation::ClusteredReduce => self.scalar(call.arg(1)?, call.lanes[0]).max(1) as usize,
            _ => return Err(super::Error::Unsupported(format!("the group operation {operation:?}"))),
        };
        self.concrete.undefined |= cluster > size;
        let cluster = cluster.min(size).next_power_of_two();
        for lanes in call.lanes.chunk_by(|a, b| a / cluster == b / cluster) {
            let nothing: Vec<Words> = vec![smallvec![identity; value.words]; cluster];
            let mut totals = nothing.clone();
            lanes.iter().for_each(|&lane| totals[lane % cluster] = Words::from_slice(self.read(value, lane)));
            let mut prefixes =
                if operation == GroupOperation::InclusiveScan { totals.clone() } else { nothing };
            let is_scan = matches!(operation, GroupOperation::InclusiveScan | GroupOperation::ExclusiveScan);
            // The total of each block stays in its first place.
            for half in (0..cluster.ilog2()).map(|step| 1 << step) {
                for first in (0..cluster).step_by(2 * half) {
                    for prefix in prefixes[first + half..first + 2 * half].iter_mut().filter(|_| is_scan) {
                        *prefix = self.lanewise(op, scalar, &totals[first], prefix);
                    }
                    totals[first] = self.lanewise(op, scalar, &totals[first], &totals[first + half]);
                }
            }
            for &lane in lanes {
                self.finish(call.result, lane, if is_scan { &prefixes[lane % cluster] } else { &totals[0] })?;
            }
        }
        Ok(())
    }
}
