//! Operations across the lanes of a thread, in scalar code.

use super::alu::{direct, extreme};
use super::emit::{Derived, Emitter};
use super::operand::{Operand, Target, ZERO};
use crate::backend::shader::literal_of;
use crate::backend::{Result, reduction};
use crate::ir::spv::{self, GroupOperation};
use crate::ir::{Op, Value};
use crate::regalloc::Tuple;
use crate::target::i965::isa::Type::{self, D, UD, UW};
use crate::target::i965::isa::{Condition, Generation, Opcode, Place, Region};

const ADDRESSES: Target = Target::special(Place::Address(0), UW);

/// Evenly spaced lanes: how many, the first, and the step.
type Run = (u8, u8, u8);

/// The upper halves of all blocks of `2 * half` lanes, each with the lanes that end the lower halves.
fn upper_halves(width: u8, half: u8, only_last: bool) -> Vec<[Run; 2]> {
    let (blocks, size) = (width / (2 * half), 2 * half);
    if size <= 4 {
        let lanes = if only_last { size - 1..size } else { half..size };
        return lanes.map(|lane| [(blocks, lane, size), (blocks, half - 1, size)]).collect();
    }
    (0..blocks).map(|block| [(half, block * size + half, 1), (half, block * size + half - 1, 0)]).collect()
}

fn lanes_of(tuple: Tuple, (count, first, step): Run, ty: Type) -> Operand {
    let row = count.min(8 / step.max(1));
    let region = if step == 0 || count == 1 { Region::SCALAR } else { Region::new(row * step, row, step) };
    Operand::at(tuple, 4 * u16::from(first), ty, region)
}

impl Emitter<'_> {
    /// One instruction on one word, for every lane to read.
    pub fn once(&mut self, opcode: Opcode, operands: &[Operand]) -> Operand {
        let tuple = self.raw(1);
        self.emit_unmasked(opcode, 1, Target::at(tuple, 0, UD), operands);
        Operand::at(tuple, 0, D, Region::SCALAR)
    }

    /// A bit for each active lane, or for those among them in which a boolean is true, or else false.
    fn ballot(&mut self, condition: Option<(Value, bool)>) -> Operand {
        let flag = self.take_flag();
        self.emit_unmasked(Opcode::Mov, 1, Target::special(flag.place(), UW), &[Operand::constant(UW, 0)]);
        match condition {
            Some((value, inverse)) => self.refine(flag, None, value, inverse),
            None => self.force(flag, true),
        }
        let bits = self.once(Opcode::Mov, &[Operand::special(flag.place(), UW, Region::SCALAR)]);
        self.touch(flag).flag = Default::default();
        bits
    }

    fn first_lane(&mut self) -> Operand {
        let active = self.ballot(None);
        self.once(Opcode::Fbl, &[active.typed(UD)])
    }

    /// A value in the lanes of a register.
    fn spread(&mut self, value: Value) -> Operand {
        let operand = self.plain(value);
        if operand.source.region == Region::PACKED { operand } else { self.copied(operand, 1) }
    }

    /// An index into a descriptor array, which every invocation agrees on, as an Align1 source.
    pub fn descriptor_index(&mut self, value: Value) -> Operand {
        self.derive(Derived::Index(value), |this| this.in_first_lane(value))
    }

    fn in_first_lane(&mut self, value: Value) -> Operand {
        let operand = self.plain(value).typed(D);
        if operand.is_shared() {
            return self.as_scalar(operand);
        } else if operand.tuple.is_none() {
            return self.once(Opcode::Mov, &[operand]);
        } else if self.is_vec4() {
            // Each vertex leaves the value, or 0 if it is not active.
            let both = self.filled(0);
            self.emit(Opcode::Mov, self.write(both, D), &[operand]);
            self.keeps_rest();
            return self.once(Opcode::Or, &[0, 16].map(|byte| Operand::at(both, byte, UD, Region::SCALAR)));
        }
        let lane = self.first_lane();
        self.emit_unmasked(Opcode::Shl, 1, ADDRESSES, &[lane.part(UW, 0), Operand::constant(UW, 2)]);
        self.once(Opcode::Mov, &[operand.typed(UD).with_region(Region::GATHER)])
    }

    /// What another lane has of a value. Every channel gets an address in range, since the hardware looks at them all.
    fn shuffle(&mut self, value: Value, lanes: Operand) -> Operand {
        let (source, tuple) = (self.spread(value).typed(D).with_region(Region::GATHER), self.register(1));
        let (lanes, addresses) = (lanes.part(UW, 0), Operand::special(Place::Address(0), UW, Region::PACKED));
        let last = Operand::constant(UW, u32::from(self.width()) - 1);
        for half in self.halves() {
            self.emit_unmasked(Opcode::And, 8, ADDRESSES, &[lanes.half(half), last]);
            self.emit_unmasked(Opcode::Shl, 8, ADDRESSES, &[addresses, Operand::constant(UW, 2)]);
            self.emit_half(half, Opcode::Mov, self.write(tuple, D), &[source]);
        }
        self.read(tuple, D)
    }

    fn combine(&mut self, op: Op, into: Tuple, totals: Tuple, [upper, lower]: [Run; 2]) {
        let (opcode, ty, _) = direct(op).unwrap_or((Opcode::Mul, D, true));
        let to =
            Target::at(into, 4 * u16::from(upper.1), ty).with_stride(if upper.0 == 1 { 1 } else { upper.2 });
        let operands = [lanes_of(totals, lower, ty), lanes_of(into, upper, ty)];
        self.emit_unmasked(opcode, upper.0, to, &operands).condition = extreme(op);
    }

    fn filled(&mut self, identity: u32) -> Tuple {
        let tuple = self.raw(u16::from(self.width() / 8));
        self.emit_unmasked(
            Opcode::Mov,
            self.width(),
            self.write(tuple, UD),
            &[Operand::constant(UD, identity)],
        );
        tuple
    }

    /// Each step gives the upper half of every block the total of its lower half.
    fn scan(&mut self, value: Value, op: Op, identity: u32) -> Operand {
        let (x, width) = (&self.function[value].args, self.width());
        let operation = GroupOperation::from_u32(literal_of(self.declarations, &self.function[value]));
        let cluster = x
            .get(2)
            .and_then(|&size| self.known(size))
            .map_or(width, |size| size.clamp(1, width.into()).next_power_of_two() as u8);
        let (source, totals) = (self.operand(x[1]), self.filled(identity));
        self.emit(Opcode::Mov, self.write(totals, self.type_of(value)), &[source]);
        self.keeps_rest();
        let before = (operation == Some(GroupOperation::ExclusiveScan)).then(|| self.filled(identity));
        for half in (0..cluster.ilog2()).map(|step| 1 << step) {
            for runs in before.iter().flat_map(|_| upper_halves(width, half, false)) {
                self.combine(op, before.unwrap_or(totals), totals, runs);
            }
            let only_last = operation != Some(GroupOperation::InclusiveScan);
            upper_halves(width, half, only_last)
                .into_iter()
                .for_each(|runs| self.combine(op, totals, totals, runs));
        }
        match operation {
            Some(GroupOperation::InclusiveScan | GroupOperation::ExclusiveScan) => {
                self.alu(Opcode::Mov, D, 1, &[self.read(before.unwrap_or(totals), D)])
            }
            _ if cluster == width => self.shared(totals, 4 * (u16::from(width) - 1), D),
            _ => {
                let (last, tuple) = (
                    Operand::at(totals, 4 * (u16::from(cluster) - 1), D, Region::new(cluster, cluster, 0)),
                    self.register(1),
                );
                self.halves()
                    .for_each(|half| _ = self.emit_half(half, Opcode::Mov, self.write(tuple, D), &[last]));
                self.read(tuple, D)
            }
        }
    }

    pub fn subgroup(&mut self, value: Value, opcode: spv::Op) -> Result<()> {
        use spv::Op::*;
        let (x, constant) = (&self.function[value].args, |bits| Operand::constant(D, bits));
        let result = match (opcode, reduction(opcode)) {
            _ if self.is_vec4() => return self.survey.lacks(format_args!("Op{opcode:?}")),
            (_, Some((Op::IMul, _))) if self.generation == Generation::Haswell => {
                return self.survey.lacks("OpGroupNonUniformIMul");
            }
            (_, Some((op, identity))) => self.scan(value, op, identity),
            (GroupNonUniformElect, _) => {
                let operands = [self.first_lane(), self.lane_number()];
                self.comparing(value, Condition::Equal, D, operands)
            }
            (GroupNonUniformAll | GroupNonUniformAny, _) => {
                let (is_all, votes) =
                    (opcode == GroupNonUniformAll, self.ballot(Some((x[1], opcode == GroupNonUniformAll))));
                self.comparing(
                    value,
                    if is_all { Condition::Equal } else { Condition::NotEqual },
                    D,
                    [votes, constant(0)],
                )
            }
            (GroupNonUniformBallot, _) => {
                let (votes, tuple) = (self.ballot(Some((x[1], false))), self.register(4));
                self.fill(&[(tuple, [votes, ZERO, ZERO, ZERO].map(Some).into_iter().collect())]);
                self.read(tuple, D)
            }
            (GroupNonUniformBallotBitCount, _) => {
                let (own, mask) = (self.lane_number(), self.lane(x[1], 0));
                let below = self.alu(Opcode::Bfi1, UD, 1, &[own, ZERO]);
                let mask = if mask.has_modifiers() { self.copied(mask, 1) } else { mask };
                let counted = self.alu(Opcode::And, D, 1, &[below, mask]);
                self.alu(Opcode::Cbit, UD, 1, &[counted.typed(UD)])
            }
            (GroupNonUniformBroadcastFirst, _) => self.in_first_lane(x[1]),
            (GroupNonUniformBroadcast | GroupNonUniformShuffle, _) => match self.known(x[2]) {
                Some(lane) => {
                    let (source, lane) = (self.spread(x[1]).typed(D), lane as u16 % u16::from(self.width()));
                    let tuple = self.register(1);
                    let source = source.plus(4 * lane).with_region(Region::SCALAR);
                    self.halves().for_each(|half| {
                        _ = self.emit_half(half, Opcode::Mov, self.write(tuple, D), &[source])
                    });
                    self.read(tuple, D)
                }
                None => {
                    let lanes = self.plain(x[2]);
                    self.shuffle(x[1], lanes)
                }
            },
            (GroupNonUniformShuffleXor | GroupNonUniformQuadBroadcast, _) => {
                let (mut own, index) = (self.lane_number(), self.plain(x[2]));
                if opcode == GroupNonUniformQuadBroadcast {
                    own = self.alu(Opcode::And, D, 1, &[own, constant(!3)]);
                }
                let lanes = self.alu(Opcode::Xor, D, 1, &[own, index]);
                self.shuffle(x[1], lanes)
            }
            _ => return self.survey.lacks(format_args!("Op{opcode:?}")),
        };
        self.places[value] = Some(result.typed(self.type_of(value)));
        Ok(())
    }
}
