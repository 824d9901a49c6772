//! Runs the SPIR-V instructions that the IR carries along: dispatch, pointers and atomics.

use super::arithmetic::misfit;
use super::machine::{Machine, Register};
use super::memory::{Pointer, Space};
use super::{Error, Result, Words};
use crate::ir::meaning::Domain;
use crate::ir::spv::{self, GlslStd450Op};
use crate::ir::{Intrinsic, IntrinsicId, Located, Op, Operand, Type, decoration};
use smallvec::{SmallVec, smallvec};

/// An intrinsic, and the invocations that run it.
#[derive(Clone, Copy)]
pub struct Call<'c> {
    pub opcode: spv::Op,
    pub result: Register,
    pub args: &'c [Register],
    pub literals: &'c [u32],
    pub lanes: &'c [usize],
}

impl Call<'_> {
    pub fn arg(&self, at: usize) -> Result<Register> {
        self.args.get(at).copied().ok_or_else(|| misfit(self.opcode))
    }

    pub fn literal(&self, at: usize) -> u32 {
        self.literals.get(at).copied().unwrap_or(0)
    }

    pub fn is_within(&self, first: spv::Op, last: spv::Op) -> bool {
        (first as u32..=last as u32).contains(&(self.opcode as u32))
    }

    pub fn unsupported(&self) -> Error {
        Error::Unsupported(format!("Op{:?}", self.opcode))
    }
}

impl<'m> Machine<'m> {
    /// The name of an extended instruction's set.
    fn instruction_set(&self, intrinsic: &Intrinsic) -> Option<&'m [u8]> {
        match intrinsic.raw.operands.first() {
            Some(&Operand::Global(set)) => self.module.declarations.globals[set].import(),
            _ => None,
        }
    }

    /// Whether an intrinsic only describes the program, as debug information does.
    pub fn is_annotation(&self, id: IntrinsicId) -> bool {
        self.instruction_set(&self.module.declarations.intrinsics[id]).is_some_and(|name| {
            name.starts_with(b"NonSemantic.") || name == b"OpenCL.DebugInfo.100" || name == b"DebugInfo"
        })
    }

    /// Gives each invocation the result that `work` finds for it.
    pub fn each(
        &mut self,
        call: Call,
        mut work: impl FnMut(&mut Self, usize) -> Result<Words>,
    ) -> Result<()> {
        call.lanes.iter().try_for_each(|&lane| {
            let words = work(self, lane)?;
            self.finish(call.result, lane, &words)
        })
    }

    pub fn intrinsic(
        &mut self,
        id: IntrinsicId,
        result: Register,
        args: &[Register],
        lanes: &[usize],
    ) -> Result<()> {
        use spv::Op::*;
        let intrinsic = &self.module.declarations.intrinsics[id];
        let raw = &intrinsic.raw;
        let literals: SmallVec<[u32; 4]> = (0..raw.operands.len()).filter_map(|at| raw.literal(at)).collect();
        let call = Call { opcode: raw.opcode, result, args, literals: &literals, lanes };
        let is_pointer = |ty: Type| self.module.declarations.pointee(ty).is_some();
        let rounding = decoration(&intrinsic.decorations, None, spv::Decoration::FPRoundingMode);
        if let Some(located) = Located::of(intrinsic) {
            return self.located(located, call);
        } else if intrinsic.is_exec_token() {
            self.exec_token(call);
            return Ok(());
        }
        match raw.opcode {
            // In lock step, every invocation has reached a barrier before any passes it.
            ControlBarrier
            | MemoryBarrier
            | BeginInvocationInterlockEXT
            | EndInvocationInterlockEXT
            | Nop => Ok(()),
            AssumeTrueKHR => Ok(()),
            ExtInst => self.extended(intrinsic, call),
            DemoteToHelperInvocation => {
                self.batch.demote(lanes);
                Ok(())
            }
            IsHelperInvocationEXT => {
                self.each(call, |machine, lane| Ok(smallvec![machine.batch.helpers[lane].into()]))
            }
            Load => self.load_each(result, call.arg(0)?, lanes),
            Store => self.store_each(call.arg(0)?, call.arg(1)?, lanes),
            CopyMemory => {
                let (target, source) = (call.arg(0)?, call.arg(1)?);
                let (to, from) = (self.pointee(target.ty)?, self.pointee(source.ty)?);
                self.charge(lanes.len(), self.layout.words(from)?)?;
                self.each(call, |machine, lane| {
                    let words = machine.load(machine.pointer(source, lane), from)?;
                    machine.store(machine.pointer(target, lane), to, &words, lane).map(|()| Words::new())
                })
            }
            AccessChain | InBoundsAccessChain => self.access(result, call.arg(0)?, &args[1..], lanes),
            PtrAccessChain | InBoundsPtrAccessChain => self.offset_pointer(call),
            // A back end asks for the size of the buffer, by leaving out the member.
            ArrayLength if literals.is_empty() => self.each(call, |machine, lane| {
                Ok(smallvec![machine.buffer_size(machine.pointer(call.arg(0)?, lane))])
            }),
            ArrayLength => self.each(call, |machine, lane| {
                Ok(smallvec![machine.array_length(call.arg(0)?, call.literal(0).into(), lane)?])
            }),
            PtrEqual | PtrNotEqual => self.each(call, |machine, lane| {
                let [a, b] = [call.arg(0)?, call.arg(1)?].map(|arg| machine.pointer(arg, lane));
                let equal = a.space == b.space && a.at.offset == b.at.offset;
                Ok(smallvec![(equal == (call.opcode == PtrEqual)).into()])
            }),
            ConvertUToPtr | ConvertPtrToU | Bitcast
                if is_pointer(result.ty) || is_pointer(call.arg(0)?.ty) =>
            {
                self.each(call, |machine, lane| {
                    let address = match *machine.read(call.arg(0)?, lane) {
                        [low, high] => high << 32 | low,
                        _ => machine.scalar(call.arg(0)?, lane),
                    };
                    Ok(match result.ty.shape() {
                        Some(shape) => smallvec![address & shape.scalar.mask(), address >> 32],
                        None => Words::from_slice(&Pointer::to_address(address).to_words()),
                    })
                })
            }
            ImageTexelPointer | ImageSparseRead => self.image_instruction(call),
            _ if call.is_within(SampledImage, ImageQuerySamples)
                || call.is_within(ImageSparseSampleImplicitLod, ImageSparseTexelsResident) =>
            {
                self.image_instruction(call)
            }
            _ if call.is_within(DPdx, FwidthCoarse) => self.derivative(call),
            SubgroupBallotKHR
            | SubgroupFirstInvocationKHR
            | SubgroupReadInvocationKHR
            | SubgroupAllKHR
            | SubgroupAnyKHR
            | SubgroupAllEqualKHR
            | GroupNonUniformQuadAllKHR
            | GroupNonUniformQuadAnyKHR => self.subgroup(call),
            _ if call.is_within(GroupNonUniformElect, GroupNonUniformQuadSwap)
                || raw.opcode == GroupNonUniformRotateKHR =>
            {
                self.subgroup(Call { args: args.get(1..).unwrap_or_default(), ..call })
            }
            AtomicFAddEXT | AtomicFMinEXT | AtomicFMaxEXT => self.atomic(call),
            _ if call.is_within(AtomicLoad, AtomicXor) => self.atomic(call),
            _ => self.each(call, |machine, lane| {
                machine.calculate(result.ty, args, lane, |arithmetic| {
                    match rounding.and_then(spv::FPRoundingMode::from_u32) {
                        Some(mode) if call.opcode == FConvert => arithmetic.convert_rounding(mode),
                        _ => arithmetic.core(call.opcode, call.literals),
                    }
                })
            }),
        }
    }

    fn extended(&mut self, intrinsic: &Intrinsic, call: Call) -> Result<()> {
        use GlslStd450Op::*;
        let Some(number) = intrinsic.glsl(&self.module.declarations) else {
            let set = String::from_utf8_lossy(self.instruction_set(intrinsic).unwrap_or_default());
            return Err(Error::Unsupported(format!("instruction {} of {set}", call.literal(0))));
        };
        match number {
            InterpolateAtOffset => self.interpolate_at_offset(call),
            InterpolateAtCentroid | InterpolateAtSample => {
                self.load_each(call.result, call.arg(0)?, call.lanes)
            }
            _ => self.each(call, |machine, lane| {
                let words = machine
                    .calculate(call.result.ty, call.args, lane, |arithmetic| arithmetic.glsl(number))?;
                if matches!(number, Modf | Frexp) {
                    let (target, second) = (call.arg(1)?, &words[words.len() / 2..]);
                    machine.store(
                        machine.pointer(target, lane),
                        machine.pointee(target.ty)?,
                        second,
                        lane,
                    )?;
                }
                Ok(words)
            }),
        }
    }

    /// `OpPtrAccessChain`: steps over whole elements, and then into one.
    fn offset_pointer(&mut self, call: Call) -> Result<()> {
        let (base, element) = (call.arg(0)?, call.arg(1)?);
        let words = self.layout.words(self.pointee(base.ty)?)? as u64;
        let bytes =
            decoration(self.module.declarations.annotations(base.ty), None, spv::Decoration::ArrayStride);
        self.each(call, |machine, lane| {
            let mut pointer = machine.pointer(base, lane);
            let stride = if pointer.space == Space::Words { words } else { bytes.unwrap_or(0).into() };
            let distance = stride.wrapping_mul(machine.integers(element, lane)[0] as u64);
            pointer.at.offset = pointer.at.offset.wrapping_add(distance);
            Ok(Words::from_slice(&pointer.to_words()))
        })?;
        let mut moved = call.result;
        moved.ty = base.ty;
        self.access(call.result, moved, &call.args[2..], call.lanes)
    }

    /// Invocations take their turns in order.
    fn atomic(&mut self, call: Call) -> Result<()> {
        use spv::Op::*;
        let target = call.arg(0)?;
        let ty = self.pointee(target.ty)?;
        let scalar = ty.signless().shape().ok_or_else(|| misfit(call.opcode))?.scalar;
        let op = match call.opcode {
            AtomicIAdd | AtomicIIncrement => Some(Op::IAdd),
            AtomicISub | AtomicIDecrement => Some(Op::ISub),
            AtomicSMin => Some(Op::SMin),
            AtomicUMin => Some(Op::UMin),
            AtomicSMax => Some(Op::SMax),
            AtomicUMax => Some(Op::UMax),
            AtomicAnd => Some(Op::IAnd),
            AtomicOr => Some(Op::IOr),
            AtomicXor => Some(Op::IXor),
            AtomicFAddEXT => Some(Op::FAdd),
            AtomicFMinEXT => Some(Op::NMin),
            AtomicFMaxEXT => Some(Op::NMax),
            _ => None,
        };
        if op.is_some_and(|op| op.signature().result(&[scalar.times(1); 2], None).is_none()) {
            return Err(misfit(call.opcode));
        }
        self.each(call, |machine, lane| {
            let pointer = machine.pointer(target, lane);
            let old = machine.load(pointer, ty)?;
            let operand = |at: usize| call.arg(at).map(|arg| Words::from_slice(machine.read(arg, lane)));
            let mut new = match call.opcode {
                AtomicLoad => return Ok(old),
                AtomicCompareExchange | AtomicCompareExchangeWeak if old != operand(5)? => return Ok(old),
                AtomicCompareExchange | AtomicCompareExchangeWeak => operand(4)?,
                AtomicIIncrement | AtomicIDecrement => smallvec![1],
                _ => operand(3)?,
            };
            if let Some(op) = op {
                new = old
                    .iter()
                    .zip(new)
                    .map(|(&a, b)| machine.concrete.primitive(op, scalar, scalar, &[a, b]))
                    .collect();
            }
            machine.store(pointer, ty, &new, lane).map(|()| old)
        })
    }
}
