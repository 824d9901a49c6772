//! Instructions that read other lanes: derivatives, votes, shuffles, reductions and scans.

use super::alu::vector_opcode;
use super::emit::{EXEC, Emitter, ONES, Place, ZERO};
use super::survey::literal_of;
use super::tokens::{is_token, pattern};
use crate::Error;
use crate::backend::{Result, Spread, reduction};
use crate::ir::Value;
use crate::ir::spv::{self, GroupOperation};
use crate::regalloc::{Bank, Tuple};
use crate::target::amd::isa::Opcode::{self, *};
use crate::target::amd::isa::{Dpp, DppPattern, Traits, WaveSize};

fn quad(lanes: [u8; 4]) -> Dpp {
    Dpp::new(DppPattern::QuadPermute(lanes.iter().rfold(0, |all, lane| all << 2 | lane)))
}

/// The DPP that reads as [`Op::SourceLane`] does with this pattern, if there is one.
fn dpp(pattern: u32) -> Option<Dpp> {
    match pattern {
        0..16 => Some(Dpp::new(DppPattern::XorMask(pattern as u8))),
        0x30..0x34 => Some(quad([pattern as u8 & 3; 4])),
        _ => None,
    }
}

impl Emitter<'_> {
    pub fn derivative(&mut self, opcode: spv::Op, value: Value) -> Place {
        let [from, to] = match opcode {
            spv::Op::DPdxCoarse => [[0; 4], [1; 4]],
            spv::Op::DPdyCoarse => [[0; 4], [2; 4]],
            spv::Op::DPdx | spv::Op::DPdxFine => [[0, 0, 2, 2], [1, 1, 3, 3]],
            _ => [[0, 1, 0, 1], [2, 3, 2, 3]],
        };
        let value = self.operand(value);
        let (value, first, slope) = (self.in_vector(value), self.vector(1), self.vector(1));
        self.shuffled(v_mov_b32, first, quad(from), &[value.into()]);
        self.shuffled(v_sub_f32, slope, quad(to), &[value.into(), first.into()]);
        slope.into()
    }

    /// The DPP that reads by a pattern, if the lanes of an exec token are just those that are active.
    pub fn dpp_under(&self, pattern: Value, exec: Value) -> Option<Dpp> {
        let is_current =
            is_token(self.declarations, &self.function[exec]) && self.origins[exec].0 == self.epoch;
        dpp(self.known(pattern).filter(|_| is_current)?)
    }

    /// The shuffle that a token was made for, or else a move of its own.
    pub fn lane_move(&mut self, x: &[Value]) -> Result<Place> {
        let (token, source) = (&self.function[x[2]], self.operand(x[0]));
        if let (true, &[shuffle]) = (is_token(self.declarations, token), &token.args[..])
            && let inst = &self.function[shuffle]
            && pattern(self.function, self.declarations, inst) == self.known(x[1])
            && (inst.args[1] == x[0] || self.operand(inst.args[1]) == source)
        {
            return Ok(self.operand(shuffle));
        }
        let dpp = self.dpp_under(x[1], x[2]);
        let dpp = dpp.ok_or_else(|| Error::Unsupported("a `lane-move` with this pattern or exec".into()))?;
        let (source, dst) = (self.in_vector(source), self.vector(1));
        self.shuffled(v_mov_b32, dst, dpp, &[source.into()]);
        Ok(dst.into())
    }

    /// How many bits of a mask, given as its two words, are set below each lane's own.
    pub fn count_lanes_below(&mut self, mask: [Place; 2]) -> Place {
        let low = self.valu(v_mbcnt_lo_u32_b32, &[mask[0].into(), ZERO.into()]);
        if self.wave == WaveSize::Wave32 {
            low
        } else {
            self.valu(v_mbcnt_hi_u32_b32, &[mask[1].into(), low.into()])
        }
    }

    /// A register that holds nothing else in any lane.
    fn whole_wave_register(&mut self, index: usize) -> Tuple {
        while self.whole_wave.len() <= index {
            let tuple = self.vector(1);
            let register = self.code.register_mut(tuple);
            (register.is_exclusive, register.is_variable) = (true, true);
            self.whole_wave.push(tuple);
        }
        self.whole_wave[index]
    }

    fn read_lane(&mut self, from: Tuple, lane: Place) -> Place {
        let dst = self.scalar(1);
        self.emit(v_readlane_b32, dst, &[from.into(), lane]);
        dst.into()
    }

    /// Each lane reads the one whose number differs by the bits of `mask`, from 1 to 31.
    fn exchange(&mut self, dst: Tuple, from: Tuple, mask: u32) {
        if mask < 16 {
            return self.shuffled(v_mov_b32, dst, Dpp::new(DppPattern::XorMask(mask as u8)), &[from.into()]);
        }
        let [low, high] =
            [0x7654_3210, 0xfedc_ba98].map(|lanes| Place::Constant(lanes ^ (mask % 16 * 0x1111_1111)));
        let low = self.in_scalar(low).into();
        self.emit(v_permlanex16_b32, dst, &[from.into(), low, high]).instruction.modifiers.op_sel = 2;
    }

    pub fn subgroup(&mut self, value: Value, opcode: spv::Op) -> Result<()> {
        use spv::Op::*;
        let x = &self.function[value].args[1..];
        self.places[value] = match opcode {
            GroupNonUniformElect => {
                let first = self.mask_op(s_ff1_i32_b32, &[EXEC]);
                self.mask_op(s_lshl_b32, &[Place::Constant(1), first])
            }
            GroupNonUniformAny | GroupNonUniformAll => {
                self.lanes_where(x[0], opcode == GroupNonUniformAny);
                self.scc = Some((value, opcode == GroupNonUniformAny));
                self.mask_of(value)
            }
            GroupNonUniformBallot => {
                let mask = self.exact_mask(x[0]).unwrap_or_else(|| self.lanes_where(x[0], true));
                let mask = self.mask_register(mask);
                let word = |at: u32| if at < mask.count.into() { mask.part(at, 1).into() } else { ZERO };
                self.vectors.insert(value, [0, 1, 2, 3].map(word));
                Place::Off
            }
            GroupNonUniformBallotBitCount => {
                let mask = [0, 1].map(|word| self.lane(x[0], word));
                self.count_lanes_below(mask)
            }
            GroupNonUniformBroadcastFirst => {
                let source = self.operand(x[0]);
                let first = self.scalar(1);
                self.emit(
                    if self.is_vector(source) { v_readfirstlane_b32 } else { s_mov_b32 },
                    first,
                    &[source],
                );
                first.into()
            }
            _ => match reduction(opcode).and_then(|(op, identity)| Some((vector_opcode(op)?, identity))) {
                Some((combine, identity)) => self.scan(value, combine, Place::Constant(identity))?,
                None => self.shuffle(value, opcode, x),
            },
        };
        Ok(())
    }

    fn shuffle(&mut self, value: Value, opcode: spv::Op, x: &[Value]) -> Place {
        let [source, index] = [x[0], x[1]].map(|own| self.operand(own));
        let source = self.in_vector(source);
        if self.spreads[value] == Spread::Scalar {
            let lane = if let Place::Constant(lane) = index {
                Place::Constant(lane % 64)
            } else {
                self.in_scalar(index).into()
            };
            return self.read_lane(source, lane);
        }
        let dst = self.vector(1);
        let invocations: u32 = self.survey.interface.workgroup_size.iter().product();
        let is_compute = self.survey.interface.stage == crate::target::amd::abi::Stage::Compute;
        match (pattern(self.function, self.declarations, &self.function[value]).and_then(dpp), index) {
            (Some(dpp), _) => self.shuffled(v_mov_b32, dst, dpp, &[source.into()]),
            (_, Place::Constant(mask)) if opcode == spv::Op::GroupNonUniformShuffleXor => {
                self.exchange(dst, source, mask)
            }
            _ if self.wave == WaveSize::Wave32 || is_compute && invocations <= 32 => {
                let address = self.valu(v_lshlrev_b32, &[Place::Constant(2).into(), index.into()]);
                self.emit(ds_bpermute_b32, dst, &[address, source.into()]);
            }
            // The permute works within 32 lanes, so each lane that is asked for is read in turn.
            _ => {
                let (kept, again) = (self.whole_wave_register(0), self.label());
                self.emit(v_mov_b32, kept, &[source.into()]);
                let (index, saved) =
                    (self.in_vector(index), self.exec.unwrap_or_else(|| self.mask_op(s_mov_b32, &[EXEC])));
                self.depth += 1;
                self.start(again);
                let lane = self.scalar(1);
                self.emit(v_readfirstlane_b32, lane, &[index.into()]);
                let read = self.read_lane(kept, lane.into());
                self.emit(v_mov_b32, dst, &[read]);
                self.emit(v_cmpx_ne_u32, Place::Off, &[lane.into(), index.into()]);
                self.edge(again, Bank::Vector);
                self.depth -= 1;
                self.branch(s_cbranch_execnz, again, None);
                self.restore_exec(saved);
            }
        }
        dst.into()
    }

    /// A reduction or a scan. Each step joins blocks of lanes in pairs, as the interpreter does.
    fn scan(&mut self, value: Value, combine: Opcode, identity: Place) -> Result<Place> {
        let inst = &self.function[value];
        let operation = GroupOperation::from_u32(literal_of(self.declarations, inst));
        let size = inst.args.get(2).map_or(Some(self.wave.lanes()), |&size| self.known(size));
        let size = size
            .ok_or_else(|| Error::Unsupported("a cluster size that is not a constant".into()))?
            .min(self.wave.lanes());
        let (source, is_full, outer) = (self.operand(inst.args[1]), self.exec == Some(ONES), self.exec);
        let register = |this: &mut Self, index: usize| {
            if is_full { this.vector(1) } else { this.whole_wave_register(index) }
        };
        let (mut total, mut saved) = (self.in_vector(source), None);
        let derived = self.derived_log.len();
        if !is_full {
            let own = std::mem::replace(&mut total, register(self, 0));
            self.emit(v_mov_b32, total, &[own.into()]);
            let active = *saved.insert(self.mask_op(s_or_saveexec_b32, &[ONES]));
            self.emit(v_cndmask_b32, total, &[identity, total.into(), active]);
        }
        let is_scan =
            matches!(operation, Some(GroupOperation::InclusiveScan | GroupOperation::ExclusiveScan));
        let mut prefix = is_scan.then(|| register(self, 1));
        if let Some(prefix) = prefix {
            self.emit(
                v_mov_b32,
                prefix,
                &[if operation == Some(GroupOperation::InclusiveScan) { total.into() } else { identity }],
            );
        }
        for distance in (0..size.max(1).ilog2()).map(|step| 1u32 << step) {
            let sum = register(self, 0);
            if distance < 16 && !is_scan && combine.has(Traits::DPP) {
                self.shuffled(
                    combine,
                    sum,
                    Dpp::new(DppPattern::XorMask(distance as u8)),
                    &[total.into(); 2],
                );
            } else {
                let (own, other) = if distance < 32 {
                    let other = register(self, 2);
                    self.exchange(other, total, distance);
                    (total.into(), other.into())
                } else {
                    (self.read_lane(total, Place::Constant(32)), self.read_lane(total, ZERO))
                };
                if let Some(before) = prefix {
                    let (longer, after, upper) =
                        (register(self, 3), register(self, 1), self.upper_lanes(distance));
                    self.emit(combine, longer, &[other, before.into()]);
                    self.emit(v_cndmask_b32, after, &[before.into(), longer.into(), upper]);
                    prefix = Some(after);
                }
                if !is_scan || 2 * distance < size {
                    self.emit(combine, sum, &[other, own]);
                }
            }
            total = sum;
        }
        let result = prefix.unwrap_or(total).into();
        let Some(saved) = saved else { return Ok(result) };
        self.derived_log.drain(derived..).for_each(|key| _ = self.derived.remove(&key));
        self.restore_exec(outer.unwrap_or(saved));
        Ok(self.valu(v_mov_b32, &[result.into()]))
    }

    /// The mask of the lanes whose number has the bit `distance`.
    fn upper_lanes(&mut self, distance: u32) -> Place {
        let mask: u64 = (0..64).filter(|lane| lane & distance != 0).map(|lane| 1 << lane).sum();
        let words = [mask as u32, (mask >> 32) as u32].map(Place::Constant);
        self.gather(Bank::Scalar, &words[..self.wave.mask_registers().into()]).into()
    }
}
