//! The instructions whose results depend on their operands alone.

use super::image::{normalise, widen};
use super::layout::Layout;
use super::{Error, Result, Words};
use crate::ir::concrete::Concrete;
use crate::ir::meaning::{self, Domain};
use crate::ir::{Class, Number, Op, Scalar, Shape, Type, spv};
use smallvec::{SmallVec, smallvec};
use std::ops::Range;

/// A value and its type.
pub type Typed<'w> = (Type, &'w [u64]);

/// One instruction for one invocation.
pub struct Arithmetic<'a> {
    pub layout: &'a Layout<'a>,
    pub concrete: &'a mut Concrete,
    pub result: Type,
    pub operands: &'a [Typed<'a>],
}

pub fn misfit(what: impl std::fmt::Debug) -> Error {
    Error::Malformed(format!("the operands of {what:?} do not fit"))
}

impl<'a> Arithmetic<'a> {
    /// A pure operation. Its types are checked, since those of an intrinsic have not been.
    pub fn pure(&mut self, op: Op) -> Result<Words> {
        match (op, self.operands) {
            (Op::Copy | Op::Construct, _) => return self.core(spv::Op::CompositeConstruct, &[]),
            (Op::Select, &[(_, &[condition]), (_, a), (_, b)]) => {
                return Ok(Words::from_slice(if condition != 0 { a } else { b }));
            }
            (Op::Extract, &[_, (_, &[index])]) => {
                return self.core(spv::Op::CompositeExtract, &[index as u32]);
            }
            (Op::Insert, &[(ty, whole), (_, part), (_, &[index])]) => {
                return self.insert(ty, whole, part, &[index as u32]);
            }
            _ => {}
        }
        let numbers: SmallVec<[Number; 4]> = (0..self.operands.len())
            .map(|at| self.number(at))
            .collect::<Option<_>>()
            .ok_or_else(|| misfit(op))?;
        let shapes: SmallVec<[Shape; 4]> = numbers.iter().map(|number| number.shape).collect();
        let wanted = self.result.signless().shape().ok_or_else(|| misfit(op))?;
        let shape = op.signature().result(&shapes, Some(wanted)).ok_or_else(|| misfit(op))?;
        let operands: SmallVec<[&Number; 4]> = numbers.iter().collect();
        let lanes = meaning::evaluate(self.concrete, op, shape, &operands).lanes;
        // Only counts of bits may be of another width than their operand.
        Ok(lanes.iter().map(|&lane| shape.scalar.to_signed(lane) as u64 & wanted.scalar.mask()).collect())
    }

    fn number(&self, at: usize) -> Option<Number> {
        let &(ty, lanes) = self.operands.get(at)?;
        Some(Number { shape: ty.signless().shape()?, lanes: Words::from_slice(lanes) })
    }

    /// The first `N` operands, which must be of these classes.
    fn numbers<const N: usize>(&self, classes: [Class; N]) -> Option<[Number; N]> {
        let numbers =
            (0..N).map(|at| self.number(at).filter(|number| number.shape.scalar.class == classes[at]));
        numbers.collect::<Option<SmallVec<[Number; 4]>>>()?.into_vec().try_into().ok()
    }

    fn locate(&self, mut ty: Type, path: &[u32]) -> Result<Range<usize>> {
        let mut start = 0;
        for &index in path {
            start +=
                self.layout.word_of(ty, index.into())?.ok_or_else(|| misfit(spv::Op::CompositeExtract))?;
            ty = self.layout.member(ty, index.into())?;
        }
        Ok(start..start + self.layout.words(ty)?)
    }

    fn insert(&self, ty: Type, whole: &[u64], part: &[u64], path: &[u32]) -> Result<Words> {
        let mut words = Words::from_slice(whole);
        words[self.locate(ty, path)?].iter_mut().zip(part).for_each(|(word, &new)| *word = new);
        Ok(words)
    }

    /// A core instruction, with the literals that follow its operands.
    pub fn core(&mut self, opcode: spv::Op, literals: &[u32]) -> Result<Words> {
        use spv::Op::*;
        let joined = || self.operands.iter().flat_map(|(_, words)| words.iter().copied());
        let words = match (opcode, self.operands) {
            (CompositeConstruct | CopyLogical, _) => Some(joined().collect()),
            (
                CompositeConstructReplicateEXT
                | ConstantCompositeReplicateEXT
                | SpecConstantCompositeReplicateEXT,
                _,
            ) => Some(joined().cycle().take(self.layout.words(self.result)?).collect()),
            (ExpectKHR, &[(_, value), _]) => Some(Words::from_slice(value)),
            (CompositeExtract, &[(ty, whole), ..]) => {
                Some(Words::from_slice(&whole[self.locate(ty, literals)?]))
            }
            (CompositeInsert, &[(_, part), (ty, whole)]) => Some(self.insert(ty, whole, part, literals)?),
            (VectorShuffle, _) => {
                Some(literals.iter().map(|&at| joined().nth(at as usize).unwrap_or(0)).collect())
            }
            (VectorTimesScalar, _) => self.numbers([Class::Float; 2]).map(|[a, b]| {
                let scalar = a.shape.scalar;
                a.lanes
                    .iter()
                    .map(|&x| self.concrete.primitive(Op::FMul, scalar, scalar, &[x, b.lanes[0]]))
                    .collect()
            }),
            (FmaKHR, _) => Some(self.pure(Op::Fma)?),
            (QuantizeToF16, _) => self.numbers([Class::Float]).map(|[a]| {
                let quantise = |value: f64| match Scalar::float(16).to_float(Scalar::float(16).nearest(value))
                {
                    tiny if tiny.abs() < half::f16::MIN_POSITIVE.to_f64() => 0f64.copysign(value),
                    rounded => rounded,
                };
                a.floats().map(|value| a.shape.scalar.nearest(quantise(value))).collect()
            }),
            (IAddCarry | ISubBorrow | UMulExtended | SMulExtended, _) => self.extended(opcode),
            (SDot | UDot | SUDot | SDotAccSat | UDotAccSat | SUDotAccSat, _) => self.integer_dot(opcode),
            _ => {
                let op = Op::from_core(opcode).ok_or_else(|| Error::Unsupported(format!("Op{opcode:?}")))?;
                Some(self.pure(op)?)
            }
        };
        words.ok_or_else(|| misfit(opcode))
    }

    /// A conversion between floats that is decorated with its own rounding mode.
    pub fn convert_rounding(&self, mode: spv::FPRoundingMode) -> Result<Words> {
        let operands = self.numbers([Class::Float]).zip(self.result.shape());
        let ([from], Shape { scalar, .. }) = operands.ok_or_else(|| misfit(spv::Op::FConvert))?;
        let round = |value: f64| {
            let lane = scalar.nearest(value);
            let outwards = match mode {
                spv::FPRoundingMode::RTE => return lane,
                spv::FPRoundingMode::RTZ => false,
                spv::FPRoundingMode::RTP => value > 0.0,
                spv::FPRoundingMode::RTN => value < 0.0,
            };
            let nearest = scalar.to_float(lane).abs();
            lane + u64::from(outwards && nearest < value.abs())
                - u64::from(!outwards && nearest > value.abs())
        };
        Ok(from.floats().map(round).collect())
    }

    /// The low halves and then the high halves of a double-width result.
    fn extended(&self, opcode: spv::Op) -> Option<Words> {
        let [a, b] = self.numbers([Class::Int; 2])?;
        let scalar = a.shape.scalar;
        let wide = a.lanes.iter().zip(&b.lanes).map(|(&a, &b)| match opcode {
            spv::Op::IAddCarry => u128::from(a) + u128::from(b),
            spv::Op::ISubBorrow => {
                u128::from(a.wrapping_sub(b) & scalar.mask()) | u128::from(a < b) << scalar.bits
            }
            spv::Op::UMulExtended => u128::from(a) * u128::from(b),
            _ => (i128::from(scalar.to_signed(a)) * i128::from(scalar.to_signed(b))) as u128,
        });
        let half = |shift: u8| wide.clone().map(move |wide| (wide >> shift) as u64 & scalar.mask());
        Some(half(0).chain(half(scalar.bits)).collect())
    }

    fn integer_dot(&self, opcode: spv::Op) -> Option<Words> {
        use spv::Op::{SDot, SDotAccSat, UDot, UDotAccSat};
        let ([a, b], result) = (self.numbers([Class::Int; 2])?, self.result.shape()?.scalar);
        let extend = |scalar: Scalar, lane: u64, signed: bool| {
            if signed { i128::from(scalar.to_signed(lane)) } else { i128::from(lane & scalar.mask()) }
        };
        let factors = |number: &Number, signed: bool| -> SmallVec<[i128; 4]> {
            match number.lanes[..] {
                [packed] => (0..4).map(|at| extend(Scalar::int(8), packed >> (8 * at), signed)).collect(),
                _ => number.lanes.iter().map(|&lane| extend(number.shape.scalar, lane, signed)).collect(),
            }
        };
        let signed = !matches!(opcode, UDot | UDotAccSat);
        let pairs = factors(&a, signed).into_iter().zip(factors(&b, matches!(opcode, SDot | SDotAccSat)));
        let mut sum = pairs.fold(0i128, |sum, (a, b)| sum.wrapping_add(a.wrapping_mul(b)));
        if let Some(accumulator) = self.number(2) {
            let least = if signed { -i128::from(result.sign_bit()) } else { 0 };
            sum = sum.saturating_add(extend(result, accumulator.lanes[0], signed));
            sum = sum.clamp(least, least + i128::from(result.mask()));
        }
        Some(smallvec![sum as u64 & result.mask()])
    }

    /// A GLSL.std.450 instruction. `Modf` and `Frexp` give both their results, as their struct forms do.
    pub fn glsl(&mut self, number: spv::GlslStd450Op) -> Result<Words> {
        use spv::GlslStd450Op::*;
        let words = match number {
            Modf | ModfStruct => self.numbers([Class::Float]).map(|[a]| {
                let (fractions, wholes) = (a.floats().map(|x| libm::modf(x).0), a.floats().map(libm::trunc));
                fractions.chain(wholes).map(|value| a.shape.scalar.nearest(value)).collect()
            }),
            Frexp | FrexpStruct => self.numbers([Class::Float]).map(|[a]| {
                self.concrete.require(a.floats().all(f64::is_finite).into());
                let fractions = a.floats().map(|x| a.shape.scalar.nearest(libm::frexp(x).0));
                fractions.chain(a.floats().map(|x| u64::from(libm::frexp(x).1 as u32))).collect()
            }),
            Ldexp => self.numbers([Class::Float, Class::Int]).map(|[a, b]| {
                let exponents = b.lanes.iter().map(|&lane| b.shape.scalar.to_signed(lane).clamp(-4096, 4096));
                let scaled = a.floats().zip(exponents).map(|(x, exponent)| libm::scalbn(x, exponent as i32));
                let narrow = |x: f64| {
                    self.concrete.primitive(Op::FConvert, Scalar::float(64), a.shape.scalar, &[x.to_bits()])
                };
                scaled.map(narrow).collect()
            }),
            PackDouble2x32 | UnpackDouble2x32 => Some(self.pure(Op::Bitcast)?),
            PackUnorm4x8 => self.pack(8, |x| normalise(x, 8, false)),
            PackSnorm4x8 => self.pack(8, |x| normalise(x, 8, true)),
            PackUnorm2x16 => self.pack(16, |x| normalise(x, 16, false)),
            PackSnorm2x16 => self.pack(16, |x| normalise(x, 16, true)),
            PackHalf2x16 => self.pack(16, |x| Scalar::float(16).nearest(x)),
            UnpackUnorm4x8 => self.unpack(8, |field| widen(field, 8, false)),
            UnpackSnorm4x8 => self.unpack(8, |field| widen(field, 8, true)),
            UnpackUnorm2x16 => self.unpack(16, |field| widen(field, 16, false)),
            UnpackSnorm2x16 => self.unpack(16, |field| widen(field, 16, true)),
            UnpackHalf2x16 => self.unpack(16, |field| Scalar::float(16).to_float(field)),
            _ => {
                let unsupported = || Error::Unsupported(format!("GLSL.std.450 {number:?}"));
                Some(self.pure(Op::from_glsl(number).ok_or_else(unsupported)?)?)
            }
        };
        words.ok_or_else(|| misfit(number))
    }

    fn pack(&self, bits: u8, field: impl Fn(f64) -> u64) -> Option<Words> {
        let [a] = self.numbers([Class::Float])?;
        let fields = a.floats().zip((0..32).step_by(bits.into())).map(|(value, shift)| field(value) << shift);
        Some(smallvec![fields.sum()])
    }

    fn unpack(&self, bits: u8, value: impl Fn(u64) -> f64) -> Option<Words> {
        let [a] = self.numbers([Class::Int])?;
        let fields = (0..32).step_by(bits.into()).map(|shift| a.lanes[0] >> shift & Scalar::int(bits).mask());
        Some(fields.map(|field| Scalar::F32.nearest(value(field))).collect())
    }
}
