//! Arithmetic: the instructions for each operation.

use super::emit::Emitter;
use super::operand::{Operand, Target};
use crate::Error;
use crate::backend::Result;
use crate::ir::{Op, Value};
use crate::target::i965::isa::Opcode::{self, *};
use crate::target::i965::isa::Type::{self, D, F, UD, UW, W};
use crate::target::i965::isa::{Condition, Generation, Options, Place, Region};
use smallvec::SmallVec;

/// The most products that are summed in the accumulator at once.
const MAX_CHAIN: usize = 8;

/// The instruction that takes the same operands, its type, and whether it keeps only the low bits of integers.
pub fn direct(op: Op) -> Option<(Opcode, Type, bool)> {
    let float = |opcode| Some((opcode, F, false));
    match op {
        Op::FAdd => float(Add),
        Op::FMul => float(Mul),
        Op::FMin | Op::FMax => float(Sel),
        Op::Floor => float(Rndd),
        Op::Ceil => float(Rndu),
        Op::Trunc => float(Rndz),
        Op::RoundEven => float(Rnde),
        Op::Fract => float(Frc),
        Op::Rcp => float(Inv),
        Op::Quotient => float(FDiv),
        Op::Sqrt => float(Sqrt),
        Op::RSqrt => float(Rsq),
        Op::Exp2 => float(Exp),
        Op::Log2 => float(Log),
        Op::Sin => float(Sin),
        Op::Cos => float(Cos),
        Op::Pow => float(Pow),
        Op::IAdd => Some((Add, D, true)),
        Op::IAnd => Some((And, D, false)),
        Op::IOr => Some((Or, D, false)),
        Op::IXor => Some((Xor, D, false)),
        Op::INot => Some((Not, D, false)),
        Op::Shl => Some((Shl, D, false)),
        Op::SShr => Some((Asr, D, false)),
        Op::UShr => Some((Shr, UD, false)),
        Op::SMin | Op::SMax => Some((Sel, D, false)),
        Op::UMin | Op::UMax => Some((Sel, UD, false)),
        Op::UDiv => Some((Quotient, UD, false)),
        Op::UMod => Some((Remainder, UD, false)),
        Op::SDiv => Some((Quotient, D, false)),
        Op::SRem => Some((Remainder, D, false)),
        Op::BitCount => Some((Cbit, UD, false)),
        Op::BitReverse => Some((Bfrev, UD, false)),
        Op::FindLsb => Some((Fbl, UD, false)),
        Op::FieldMask => Some((Bfi1, UD, false)),
        _ => None,
    }
}

/// The condition by which `sel` takes the least or the greatest.
pub fn extreme(op: Op) -> Option<Condition> {
    match op {
        Op::FMin | Op::SMin | Op::UMin => Some(Condition::Less),
        Op::FMax | Op::SMax | Op::UMax => Some(Condition::GreaterOrEqual),
        _ => None,
    }
}

/// Whether the emitter has code for an operation.
pub fn is_selectable(op: Op) -> bool {
    use Op::*;
    direct(op).is_some()
        || super::flags::is_comparison(op)
        || matches!(op, FSub | Fma | Mix | Dot | FNeg | FAbs | FClamp | FToU | FToS | UToF | SToF | FConvert)
        || matches!(op, ISub | IMul | INeg | IAbs | UMulHigh | SMulHigh | FindUMsb | FindSMsb | AtMost)
        || matches!(op, UBfe | SBfe | Bfi | UField | SField | UConvert | SConvert | Bitcast)
        || matches!(op, And | Or | Xor | Xnor | Not | Select)
        || matches!(op, Copy | Construct | Extract | Swizzle | Splat)
}

const fn accumulator(ty: Type) -> Target {
    Target::special(Place::Accumulator(0), ty)
}

impl Emitter<'_> {
    /// An instruction with a new result of so many lanes.
    pub fn alu(&mut self, opcode: Opcode, ty: Type, count: u8, operands: &[Operand]) -> Operand {
        let mut operands = SmallVec::<[Operand; 3]>::from_slice(operands);
        self.legalise(opcode, &mut operands, count);
        let tuple = self.register(count);
        let is_eight = matches!(opcode, Quotient | Remainder)
            || self.generation == Generation::Haswell && matches!(opcode, Bfi1 | Bfi2);
        if is_eight {
            self.halves().for_each(|half| _ = self.emit_half(half, opcode, self.write(tuple, ty), &operands));
        } else {
            self.emit(opcode, self.write(tuple, ty), &operands);
        }
        self.read(tuple, if ty == UD { D } else { ty })
    }

    /// `a + b`, with an immediate last.
    fn sum(&mut self, ty: Type, count: u8, [a, b]: [Operand; 2]) -> Operand {
        self.alu(Add, ty, count, &if a.source.is_immediate() { [b, a] } else { [a, b] })
    }

    /// Notes that the last instruction computes a value alone, if it covers every channel.
    pub fn produced(&mut self, value: Value, result: Operand) {
        let (site, width) = (self.last_site(), self.width());
        self.producers[value] = (self.machine_at(site).instruction.width == width).then_some(site);
        self.places[value] = Some(result);
    }

    pub fn arithmetic(&mut self, value: Value, op: Op, x: &[Value]) -> Result<()> {
        let (count, constant) = (self.lanes(value), |bits: u32| Operand::constant(UD, bits));
        let result = match op {
            _ if self.is_folded(value, op) => return Ok(()),
            Op::FAdd if self.is_vec4() && self.accumulate(value) => return Ok(()),
            Op::ClampResult if self.saturate(value, x[0]) => return Ok(()),
            Op::Select => self.select(value, x),
            _ if self.bits_of(value) == 1 => self.boolean(value, op, x),
            Op::FConvert => self.convert_half(value, x[0]),
            _ if self.is_half(value) => self.half_arithmetic(op, x)?,
            Op::FSub | Op::ISub => {
                let ty = self.type_of(value);
                let terms = [self.typed(x[0], ty, true), self.typed(x[1], ty, true)];
                let subtrahend = if terms[1].is_narrow() { self.plain(x[1]) } else { terms[1] };
                self.sum(ty, count, [terms[0], subtrahend.negated()])
            }
            Op::Fma | Op::Mix => {
                let [a, b, c] = [0, 1, 2].map(|at| self.operand(x[at]));
                if op == Op::Fma {
                    self.alu(Mad, F, count, &[c, a, b])
                } else {
                    self.alu(Lrp, F, count, &[c, b, a])
                }
            }
            Op::Dot if self.is_vec4() => self.dot(x, 1),
            Op::Replicated
                if let Some((Op::Splat, scalar)) = self.pure(x[0])
                    && let Some((Op::Dot, sides)) = self.pure(scalar[0]) =>
            {
                self.dot(sides, count)
            }
            Op::Moved | Op::Replicated => {
                let source = self.operand(x[0]);
                self.alu(Mov, self.type_of(value), count, &[source])
            }
            Op::FNeg | Op::FAbs => {
                let source = self.operand(x[0]);
                self.alu(Mov, F, count, &[if op == Op::FNeg { source.negated() } else { source.absolute() }])
            }
            Op::FClamp | Op::ClampResult => self.clamp(op, count, x),
            Op::IMul | Op::UMul16 => self.multiply(op, count, x),
            Op::UMulHigh | Op::SMulHigh => {
                let ty = if op == Op::UMulHigh { UD } else { D };
                let factors = [x[0], x[1]].map(|factor| self.plain(factor).typed(ty));
                self.long_product(ty, count, factors, true)
            }
            Op::IAndNot | Op::IOrNot | Op::IXorNot => self.with_complement(op, count, x),
            Op::FToS | Op::FToU => {
                let source = self.operand(x[0]);
                self.alu(Mov, if op == Op::FToS { D } else { UD }, count, &[source])
            }
            Op::SToF | Op::UToF => {
                let source = self.typed(x[0], if op == Op::SToF { D } else { UD }, false);
                self.alu(Mov, F, count, &[source])
            }
            Op::UConvert | Op::SConvert => {
                let (whole, bits) = (self.plain(x[0]), self.bits_of(value).min(self.bits_of(x[0])));
                let operands = [constant(bits.into()), constant(0), whole];
                self.bit_field(Bfe, if op == Op::SConvert { D } else { UD }, count, operands)
            }
            Op::UBfe | Op::SBfe | Op::UField | Op::SField => {
                let operands = [2, 1, 0].map(|at| self.plain(x[at]));
                let is_whole = matches!(op, Op::UBfe | Op::SBfe) && self.known(x[2]) == Some(32);
                let ty = if matches!(op, Op::SBfe | Op::SField) { D } else { UD };
                if is_whole {
                    self.alu(Mov, D, count, &operands[2..])
                } else {
                    self.bit_field(Bfe, ty, count, operands)
                }
            }
            Op::Bfi => {
                let (Some(offset), Some(bits)) = (self.known(x[2]), self.known(x[3])) else {
                    return Err(Error::Internal("`bfi` on a field that is not constant".into()));
                };
                let mask = u32::MAX.checked_shr(32u32.saturating_sub(bits)).unwrap_or(0).wrapping_shl(offset);
                let operands = [constant(mask), self.plain(x[1]), self.plain(x[0])];
                self.bit_field(Bfi2, UD, count, operands)
            }
            Op::FindUMsb | Op::FindSMsb => {
                let mut bits = self.plain(x[0]);
                if op == Op::FindSMsb {
                    let sign = self.alu(Asr, D, count, &[bits, constant(31)]);
                    bits = self.alu(Xor, D, count, &[sign, bits]);
                }
                let zeros = self.alu(Lzd, UD, count, &[bits.typed(UD)]);
                self.alu(Add, D, count, &[zeros.negated(), Operand::constant(D, 31)])
            }
            _ => {
                let unsupported =
                    || Error::Unsupported(format!("`{}` for {}", op.name(), self.survey.target()));
                let (opcode, ty, wraps) = direct(op).ok_or_else(unsupported)?;
                // Broadwell's logic takes a negation for an inversion.
                let wraps = wraps || opcode.is_logic() && self.generation == Generation::Haswell;
                let operands: SmallVec<[Operand; 2]> =
                    x.iter().map(|&own| self.typed(own, ty, wraps)).collect();
                let result = self.alu(opcode, ty, count, &operands);
                self.machine_at(self.last_site()).instruction.condition = extreme(op);
                result
            }
        };
        self.produced(value, result);
        Ok(())
    }

    fn bit_field(&mut self, opcode: Opcode, ty: Type, count: u8, operands: [Operand; 3]) -> Operand {
        self.alu(opcode, ty, count, &operands.map(|operand| operand.typed(ty)))
    }

    /// A dot product, in each of so many lanes.
    fn dot(&mut self, x: &[Value], count: u8) -> Operand {
        let (size, mut sides) = (self.lanes(x[0]), [x[0], x[1]].map(|side| self.operand(side)));
        if sides[0].source.is_immediate() {
            sides.reverse();
        }
        let (opcode, tuple) = ([Mul, Dp2, Dp3, Dp4][usize::from(size) - 1], self.register(count));
        self.legalise(opcode, &mut sides, size);
        self.emit(opcode, self.write(tuple, F), &sides);
        self.read(tuple, F)
    }

    /// Sets the saturate bit of the instruction that computes `unclamped`, if nothing else reads that.
    fn saturate(&mut self, value: Value, unclamped: Value) -> bool {
        let Some(site) = self.producers[unclamped].filter(|_| self.survey.uses[unclamped] == 1) else {
            return false;
        };
        let producer = &mut self.machine_at(site).instruction;
        let can = producer.opcode.takes_saturate() && producer.dst.ty.is_float() && !producer.writes_flag();
        if can {
            producer.options |= Options::SATURATE;
            (self.places[value], self.producers[value]) = (self.places[unclamped], Some(site));
        }
        can
    }

    fn clamp(&mut self, op: Op, count: u8, x: &[Value]) -> Operand {
        let mut result = self.operand(x[0]);
        if op == Op::ClampResult
            || [x[1], x[2]].map(|bound| self.known(bound)) == [0, 1f32.to_bits()].map(Some)
        {
            result = self.alu(Mov, F, count, &[result]);
            self.machine_at(self.last_site()).instruction.options |= Options::SATURATE;
            return result;
        }
        for (bound, op) in [(x[1], Op::FMax), (x[2], Op::FMin)] {
            let bound = self.operand(bound);
            result = self.alu(Sel, F, count, &[result, bound]);
            self.machine_at(self.last_site()).instruction.condition = extreme(op);
        }
        result
    }

    /// Sums products in the accumulator, where they could not be fused. Says whether the sum is such a one.
    fn accumulate(&mut self, sum: Value) -> bool {
        let (block, _) = self.site();
        let sole = |value: Value, wanted: Op| {
            let is_here =
                self.producers[value].is_some_and(|site| site.0 == block) && self.survey.uses[value] == 1;
            self.pure(value).filter(|&(op, _)| is_here && op == wanted).map(|(_, x)| [x[0], x[1]])
        };
        // From the last product back to what the sum starts with.
        let (mut steps, mut rest) = (
            SmallVec::<[(Opcode, [Value; 2]); 4]>::new(),
            (Add, [0, 1].map(|at| self.function[sum].args[at])),
        );
        while let (Add, [a, b], ..MAX_CHAIN) = (rest.0, rest.1, steps.len()) {
            let start =
                |own: Value| sole(own, Op::FMul).map(|x| (Mul, x)).or(sole(own, Op::FAdd).map(|x| (Add, x)));
            let split = |(product, other)| sole(product, Op::FMul).zip(start(other));
            let Some((product, earlier)) = [(b, a), (a, b)].into_iter().find_map(split) else { break };
            steps.push((Mac, product));
            rest = earlier;
        }
        if steps.is_empty() {
            return false;
        }
        steps.push(rest);
        let (count, mut operands) = (self.lanes(sum), SmallVec::<[_; 4]>::new());
        for &(opcode, pair) in steps.iter().rev() {
            let mut pair = pair.map(|own| self.operand(own));
            self.legalise(opcode, &mut pair, count);
            operands.push((opcode, pair));
        }
        let tuple = self.register(count);
        for (at, (opcode, pair)) in operands.iter().enumerate() {
            self.emit(
                *opcode,
                if at + 1 == steps.len() { self.write(tuple, F) } else { accumulator(F) },
                pair,
            );
        }
        self.produced(sum, self.read(tuple, F));
        true
    }

    fn multiply(&mut self, op: Op, count: u8, x: &[Value]) -> Operand {
        let is_whole = self.generation == Generation::Broadwell;
        let [mut a, mut b] = [self.typed(x[0], D, true), self.typed(x[1], D, is_whole && op == Op::IMul)];
        if op == Op::UMul16 && self.is_vec4() {
            b = b.bits().map_or(b.typed(UD), |bits| Operand::constant(UW, bits));
            return self.alu(Mul, D, count, &[a, b]);
        } else if op == Op::UMul16 && b.source.ty != Type::UB {
            b = if b.source.ty == Type::B { self.plain(x[1]) } else { b }.part(UW, 0);
        }
        b = match b.bits().map(|bits| bits as i32) {
            Some(bits @ 0..=0xffff) => Operand::constant(UW, bits as u32),
            Some(bits @ -0x8000..0) => Operand::constant(W, bits as u32),
            _ => b,
        };
        // Of two widths, the greater goes first.
        if a.is_narrow() && !b.is_narrow() {
            (a, b) = (b, a);
        }
        if is_whole || b.is_narrow() {
            return self.alu(Mul, D, count, &[a, b]);
        }
        let factors = [x[0], x[1]].map(|factor| self.plain(factor));
        self.long_product(D, count, factors, false)
    }

    /// The high or the low half of a product of 64 bits.
    fn long_product(&mut self, ty: Type, count: u8, mut factors: [Operand; 2], is_high: bool) -> Operand {
        if factors[0].source.is_immediate() {
            factors.reverse();
        }
        self.legalise(Mach, &mut factors, count);
        let (tuple, [a, b]) = (self.register(count), factors);
        let low = match (self.generation, b.bits()) {
            (Generation::Haswell, _) => b,
            (_, Some(bits)) => Operand::constant(UW, bits),
            _ => b.part(UW, 0),
        };
        for half in self.halves() {
            self.emit_half(half, Mul, accumulator(ty), &[a, low]);
            let to = if is_high { self.write(tuple, ty) } else { Target::null(ty) };
            self.emit_half(half, Mach, to, &factors).options |= Options::ACCUMULATE;
            if !is_high {
                let sum = Operand::special(Place::Accumulator(0), ty, Region::PACKED);
                self.emit_half(half, Mov, self.write(tuple, ty), &[sum]);
            }
        }
        self.read(tuple, D)
    }

    /// Logic whose second source is inverted.
    pub fn with_complement(&mut self, op: Op, count: u8, x: &[Value]) -> Operand {
        let opcode = match op {
            Op::IAndNot | Op::AndNot => And,
            Op::IOrNot | Op::OrNot => Or,
            _ => Xor,
        };
        let (kept, mut inverted) = (self.typed(x[0], D, false), self.plain(x[1]));
        match (inverted.bits(), self.generation) {
            (Some(bits), _) => inverted = Operand::constant(D, !bits),
            (_, Generation::Broadwell) => inverted.source.negate = true,
            _ => inverted = self.alu(Not, D, count, &[inverted]),
        }
        self.alu(
            opcode,
            D,
            count,
            &if kept.source.is_immediate() { [inverted, kept] } else { [kept, inverted] },
        )
    }
}
