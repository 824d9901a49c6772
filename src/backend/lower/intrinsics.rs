//! The SPIR-V instructions that the IR carries along: dispatch, atomics, and arithmetic with no `Op`.

use super::memory::asks_for_coherence;
use super::place::{Home, Place};
use super::subgroups::with_scope;
use super::{Frame, Lane, Lanes, Lowered, Lowerer};
use crate::Error;
use crate::backend::{Result, is_within};
use crate::ir::meaning::Domain;
use crate::ir::spv::{self, GlslStd450Op};
use crate::ir::{Args, Flags, Inst, Intrinsic, Op, Operand, Scalar, Tensor, Type, Value, decoration};
use smallvec::{SmallVec, smallvec};

const F16: Scalar = Scalar::float(16);
const I64: Scalar = Scalar::int(64);

impl Lowerer<'_> {
    pub(super) fn carried(&mut self, frame: &Frame, intrinsic: &Intrinsic, inst: &Inst) -> Result<Lowered> {
        use spv::Op::*;
        let (opcode, args) = (intrinsic.raw.opcode, &inst.args[..]);
        let lanes = match opcode {
            Nop | AssumeTrueKHR => Lanes::new(),
            ExpectKHR | CopyLogical => return self.lowered(frame, args[0]),
            AccessChain | InBoundsAccessChain => return self.access(frame, inst.ty, args),
            PtrAccessChain | InBoundsPtrAccessChain | ConvertUToPtr | ConvertPtrToU => {
                return self.on_addresses(frame, opcode, inst);
            }
            Bitcast if inst.ty.shape().and(frame.function[args[0]].ty.shape()).is_none() => {
                return self.on_addresses(frame, opcode, inst);
            }
            Load if self.builder.declarations.is_handle(inst.ty) => {
                return self.load(frame, inst.ty, args[0]);
            }
            Load | Store | CopyMemory | AtomicLoad | AtomicStore => {
                return self.transfer_whole(frame, intrinsic, inst);
            }
            ControlBarrier | MemoryBarrier | DemoteToHelperInvocation | IsHelperInvocationEXT => {
                let args = self.whole_values(frame, args)?;
                smallvec![self.builder.push(inst.kind, inst.ty, &args).into()]
            }
            ArrayLength => smallvec![self.array_length(frame, intrinsic, inst)?.into()],
            ExtInst => self.extended(frame, intrinsic, inst)?,
            AtomicFAddEXT | AtomicFMinEXT | AtomicFMaxEXT => self.atomic(frame, inst)?,
            _ if is_within(opcode, AtomicExchange, AtomicXor) => self.atomic(frame, inst)?,
            _ if opcode == ImageTexelPointer || is_within(opcode, SampledImage, ImageQuerySamples) => {
                return self.image(frame, intrinsic, inst);
            }
            _ if is_within(opcode, DPdx, FwidthCoarse) => {
                let value = self.tensor(frame, args[0])?;
                value.lanes.iter().map(|lane| self.derivative(opcode, lane.low).into()).collect()
            }
            _ if is_within(opcode, GroupNonUniformElect, GroupNonUniformQuadSwap)
                || opcode == GroupNonUniformRotateKHR
                || with_scope(opcode).is_some() =>
            {
                let (opcode, args) = with_scope(opcode).map_or((opcode, &args[1..]), |newer| (newer, args));
                let operands: Vec<_> =
                    args.iter().map(|&arg| self.tensor(frame, arg)).collect::<Result<_>>()?;
                let literal = (0..intrinsic.raw.operands.len()).find_map(|at| intrinsic.raw.literal(at));
                self.subgroup(opcode, literal.unwrap_or(0), &operands)
            }
            _ => {
                let operands: Result<Vec<_>> = args.iter().map(|&arg| self.tensor(frame, arg)).collect();
                let lanes = operands.ok().and_then(|operands| self.arithmetic(intrinsic, inst.ty, &operands));
                lanes.ok_or_else(|| Error::Unsupported(format!("Op{opcode:?}")))?
            }
        };
        Ok(Lowered::Lanes(lanes))
    }

    /// One value for a 32-bit scalar or vector, or a 64-bit integer.
    pub(super) fn assemble(&mut self, lanes: &[Lane]) -> Value {
        if let &[Lane { low, high: Some(high) }] = lanes {
            let words = self.assemble(&[low.into(), high.into()]);
            return self.builder.pure(Op::Bitcast, I64.times(1).into(), &[words]);
        }
        let parts: Args = lanes.iter().map(|lane| lane.low).collect();
        match parts[..] {
            [only] => only,
            _ => self.builder.pure(
                Op::Construct,
                self.scalar_of(parts[0]).times(parts.len() as u8).into(),
                &parts,
            ),
        }
    }

    /// The lanes of an intrinsic's result.
    pub(super) fn take_apart(&mut self, whole: Value) -> Lanes {
        match self.builder.function[whole].ty.shape().map_or(0, |shape| shape.rows) {
            1 => smallvec![whole.into()],
            rows => (0..rows.into()).map(|row| self.builder.extract(whole, row).into()).collect(),
        }
    }

    fn whole_values(&mut self, frame: &Frame, args: &[Value]) -> Result<Args> {
        args.iter().map(|&arg| self.lanes(frame, arg).map(|lanes| self.assemble(&lanes))).collect()
    }

    pub(super) fn workgroup_barrier(&mut self) {
        let semantics = spv::MemorySemantics::ACQUIRE_RELEASE | spv::MemorySemantics::WORKGROUP_MEMORY;
        let args = [spv::Scope::Workgroup as u32, spv::Scope::Workgroup as u32, semantics.bits()];
        let args = args.map(|arg| self.int(arg));
        self.intrinsic(spv::Op::ControlBarrier, Type::Void, &args, &[]);
    }

    /// A load, a store or a copy that has memory operands or is atomic.
    fn transfer_whole(&mut self, frame: &Frame, intrinsic: &Intrinsic, inst: &Inst) -> Result<Lowered> {
        use spv::Op::*;
        let opcode = intrinsic.raw.opcode;
        let is_atomic = matches!(opcode, AtomicLoad | AtomicStore);
        let place = |this: &mut Self, at: usize| -> Result<Box<Place>> {
            let mut place = this.place(frame, inst.args[at])?;
            if let Home::Memory(memory) = &mut place.home {
                memory.is_coherent |= is_atomic || asks_for_coherence(intrinsic);
            }
            Ok(place)
        };
        let first = place(self, 0)?;
        let lanes = match opcode {
            Load | AtomicLoad => self.read(&first)?,
            CopyMemory => place(self, 1).and_then(|source| self.read(&source))?,
            _ => self.lanes(frame, inst.args[if is_atomic { 3 } else { 1 }])?,
        };
        if opcode == AtomicStore {
            self.fence(frame, inst, spv::MemorySemantics::RELEASE)?;
        } else if opcode == AtomicLoad {
            self.fence(frame, inst, spv::MemorySemantics::ACQUIRE)?;
        }
        if inst.ty == Type::Void {
            self.write(&first, &lanes)?;
        }
        Ok(Lowered::Lanes(lanes))
    }

    /// The barrier that an atomic's semantics ask for on one side of it.
    fn fence(&mut self, frame: &Frame, atomic: &Inst, side: spv::MemorySemantics) -> Result<()> {
        use spv::MemorySemantics as Mask;
        let args = self.whole_values(frame, &atomic.args[1..3])?;
        let ordering = side | Mask::ACQUIRE_RELEASE | Mask::SEQUENTIALLY_CONSISTENT;
        if self.known(args[1]).is_none_or(|semantics| semantics as u32 & ordering.bits() != 0) {
            self.intrinsic(spv::Op::MemoryBarrier, Type::Void, &args, &[]);
        }
        Ok(())
    }

    fn atomic(&mut self, frame: &Frame, inst: &Inst) -> Result<Lanes> {
        let is_wide = inst.ty.signless() == I64.times(1).into();
        if !is_wide && inst.ty.shape().is_none_or(|shape| shape.scalar.bits != 32 || !shape.is_scalar()) {
            return Err(Error::Unsupported("atomics on 16-bit values, vectors or 64-bit floats".into()));
        }
        let pointer = match self.pointer(frame, inst.args[0])? {
            Lowered::Opaque(texel) => texel,
            Lowered::Pointer(place) => {
                let Home::Memory(memory) = place.home else {
                    return Err(Error::Unsupported("atomics on local variables".into()));
                };
                let (address, offset) = (self.address(memory, &place), place.at.offset as u32);
                let ty = self.builder.declarations.pointer(memory.storage, inst.ty);
                self.transfer(address, offset.wrapping_mul(memory.unit.max(1).into()), ty, None)
            }
            _ => return Err(Error::Unsupported("pointers as values".into())),
        };
        let mut args = self.whole_values(frame, &inst.args[1..])?;
        args.insert(0, pointer);
        self.fence(frame, inst, spv::MemorySemantics::RELEASE)?;
        let old = self.builder.push(inst.kind, inst.ty, &args);
        self.fence(frame, inst, spv::MemorySemantics::ACQUIRE)?;
        if !is_wide {
            return Ok(smallvec![old.into()]);
        }
        let words = self.builder.pure(Op::Bitcast, Scalar::I32.times(2).into(), &[old]);
        let words = self.take_apart(words);
        Ok(smallvec![Lane { low: words[0].low, high: Some(words[1].low) }])
    }

    /// Without its member, the instruction gives the buffer's size in bytes.
    fn array_length(&mut self, frame: &Frame, intrinsic: &Intrinsic, inst: &Inst) -> Result<Value> {
        let (place, member) =
            (self.place(frame, inst.args[0])?, intrinsic.raw.literal(1).unwrap_or(0).into());
        let (Home::Memory(memory), Type::Def(array)) = (place.home, self.layout.member(place.ty, member)?)
        else {
            return Err(Error::Unsupported("the length of an array outside a buffer".into()));
        };
        let offset = self.int(self.layout.position_of(place.ty, place.at, member)?.offset as u32);
        let size = self.intrinsic(spv::Op::ArrayLength, Type::I32, &[memory.root], &[]);
        let (end, stride) =
            (self.op(Op::UMax, &[size, offset]), self.int(self.layout.info(array)?.stride.max(1) as u32));
        let bytes = self.op(Op::ISub, &[end, offset]);
        Ok(self.divide(Op::UDiv, bytes, stride))
    }

    pub(super) fn derivative(&mut self, opcode: spv::Op, value: Value) -> Value {
        use spv::Op::*;
        if self.scalar_of(value) == F16 {
            let single = self.typed(Op::FConvert, Scalar::F32, &[value]);
            let slope = self.derivative(opcode, single);
            return self.typed(Op::FConvert, F16, &[slope]);
        }
        let slopes = match opcode {
            Fwidth | FwidthFine => [DPdxFine, DPdyFine],
            FwidthCoarse => [DPdxCoarse, DPdyCoarse],
            _ => return self.intrinsic(opcode, Type::F32, &[value], &[]),
        };
        let sizes = slopes.map(|opcode| {
            let slope = self.derivative(opcode, value);
            self.op(Op::FAbs, &[slope])
        });
        self.op(Op::FAdd, &sizes)
    }

    fn arithmetic(&mut self, intrinsic: &Intrinsic, ty: Type, x: &[Tensor<Lane>]) -> Option<Lanes> {
        use spv::Op::*;
        let (opcode, first) = (intrinsic.raw.opcode, x.first()?);
        let rounding = decoration(&intrinsic.decorations, None, spv::Decoration::FPRoundingMode);
        let operands: SmallVec<[&Tensor<Lane>; 4]> = x.iter().collect();
        Some(match opcode {
            _ if rounding.is_some_and(|mode| mode != spv::FPRoundingMode::RTE as u32) => {
                smallvec![self.fail("the FPRoundingMode decoration, other than RTE").into(); ty.shape()?.lanes()]
            }
            FmaKHR => self.evaluate(Op::Fma, first.shape, &operands),
            QuantizeToF16 => first.lanes.iter().map(|lane| self.quantise(lane.low).into()).collect(),
            IAddCarry | ISubBorrow | UMulExtended | SMulExtended if first.shape.scalar == Scalar::I32 => {
                let halves =
                    first.lanes.iter().zip(&x[1].lanes).map(|(a, b)| self.double_width(opcode, a.low, b.low));
                let (mut low, high): (Lanes, Lanes) =
                    halves.map(|[low, high]| (Lane::from(low), Lane::from(high))).unzip();
                low.extend(high);
                low
            }
            SDot | UDot | SUDot if ty.shape()?.scalar.bits <= 32 => {
                smallvec![self.integer_dot(opcode, x).into()]
            }
            _ => {
                // Such as a count of bits whose result is not as wide as its operand.
                let (op, wanted) = (Op::from_core(opcode)?, ty.shape()?);
                let shapes: SmallVec<[_; 4]> = x.iter().map(|operand| operand.shape).collect();
                let shape = op.signature().result(&shapes, Some(wanted))?;
                let lanes = self.evaluate(op, shape, &operands).into_iter();
                let resize = |lane| self.primitive(Op::SConvert, shape.scalar, wanted.scalar, &[lane]);
                if shape == wanted { lanes.collect() } else { lanes.map(resize).collect() }
            }
        })
    }

    fn quantise(&mut self, value: Value) -> Value {
        self.unrelaxed(|this| {
            let half = this.typed(Op::FConvert, F16, &[value]);
            let rounded = this.typed(Op::FConvert, Scalar::F32, &[half]);
            let (size, least) = (this.op(Op::FAbs, &[rounded]), this.float(half::f16::MIN_POSITIVE.to_f64()));
            let (is_tiny, zero) = (this.test(Op::FLt, size, least), this.float(0.0));
            let zero = this.copy_sign(zero, value);
            this.op(Op::Select, &[is_tiny, zero, rounded])
        })
    }

    fn double_width(&mut self, opcode: spv::Op, a: Value, b: Value) -> [Value; 2] {
        match opcode {
            spv::Op::IAddCarry => {
                let sum = self.op(Op::IAdd, &[a, b]);
                [sum, self.borrow(sum, a)]
            }
            spv::Op::ISubBorrow => [self.op(Op::ISub, &[a, b]), self.borrow(a, b)],
            spv::Op::UMulExtended => [Op::IMul, Op::UMulHigh].map(|op| self.op(op, &[a, b])),
            _ => [Op::IMul, Op::SMulHigh].map(|op| self.op(op, &[a, b])),
        }
    }

    fn integer_dot(&mut self, opcode: spv::Op, x: &[Tensor<Lane>]) -> Value {
        let (zero, is_packed) = (self.int(0), x[0].shape.is_scalar());
        if is_packed && opcode != spv::Op::SUDot {
            let op = if opcode == spv::Op::SDot { Op::SDot4 } else { Op::UDot4 };
            return self.op(op, &[x[0].lanes[0].low, x[1].lanes[0].low, zero]);
        }
        (0..if is_packed { 4 } else { x[0].lanes.len() }).fold(zero, |sum, at| {
            let factors =
                [(0, opcode != spv::Op::UDot), (1, opcode == spv::Op::SDot)].map(|(side, is_signed)| {
                    if is_packed {
                        let byte = self.with(Op::UShr, x[side].lanes[0].low, 8 * at as u32);
                        return self.extend(byte, 8, is_signed);
                    }
                    self.extend(x[side].lanes[at].low, x[side].shape.scalar.bits, is_signed)
                });
            let product = self.op(Op::IMul, &factors);
            self.op(Op::IAdd, &[sum, product])
        })
    }

    fn extended(&mut self, frame: &Frame, intrinsic: &Intrinsic, inst: &Inst) -> Result<Lanes> {
        use GlslStd450Op::*;
        let Some(number) = intrinsic.glsl(self.layout.declarations) else {
            let set = match intrinsic.raw.operands.first() {
                Some(&Operand::Global(set)) => self.layout.declarations.globals[set].import(),
                _ => None,
            };
            let set = String::from_utf8_lossy(set.unwrap_or_default());
            let is_annotation = set.starts_with("NonSemantic.") || set.contains("DebugInfo");
            return is_annotation
                .then(Lanes::new)
                .ok_or_else(|| Error::Unsupported(format!("instructions of {set}")));
        };
        if matches!(number, InterpolateAtCentroid | InterpolateAtOffset) {
            return self.interpolate(frame, inst);
        }
        let unsupported = || Error::Unsupported(format!("{number:?} of GLSL.std.450 on this type"));
        let first =
            self.tensor(frame, inst.args[0]).map_err(|_| Error::Unsupported(format!("{number:?}")))?;
        let x: Args = first.lanes.iter().map(|lane| lane.low).collect();
        let (bits, is_signed) = match number {
            PackUnorm4x8 | UnpackUnorm4x8 => (8, false),
            PackSnorm4x8 | UnpackSnorm4x8 => (8, true),
            _ => (16, matches!(number, PackSnorm2x16 | UnpackSnorm2x16)),
        };
        let greatest = f64::from((1 << (bits - u8::from(is_signed))) - 1);
        let values: Args = match number {
            _ if first.shape.scalar.bits != 32 => return Err(unsupported()),
            PackUnorm4x8 | PackSnorm4x8 | PackUnorm2x16 | PackSnorm2x16 => {
                let fields: Lanes =
                    x.iter().map(|&lane| self.normalise(lane, greatest, is_signed).into()).collect();
                smallvec![self.pack(Scalar::int(bits), &fields)]
            }
            PackHalf2x16 => {
                let halves: Lanes =
                    x.iter().map(|&lane| self.typed(Op::FConvert, F16, &[lane]).into()).collect();
                smallvec![self.pack(F16, &halves)]
            }
            UnpackUnorm4x8 | UnpackSnorm4x8 | UnpackUnorm2x16 | UnpackSnorm2x16 | UnpackHalf2x16 => {
                let field = |shift: u32| {
                    let field = self.with(Op::UShr, x[0], shift);
                    if number == UnpackHalf2x16 {
                        let half = self.on_integers(Op::Bitcast, Scalar::int(16), F16, &[field]);
                        return self.typed(Op::FConvert, Scalar::F32, &[half]);
                    }
                    let convert = if is_signed { Op::SToF } else { Op::UToF };
                    let whole = self.on_integers(convert, Scalar::int(bits), Scalar::F32, &[field]);
                    let (share, least) = (self.times(whole, 1.0 / greatest), self.float(-1.0));
                    if is_signed { self.op(Op::FMax, &[share, least]) } else { share }
                };
                (0..32).step_by(bits.into()).map(field).collect()
            }
            Ldexp => {
                let Tensor { shape, lanes: exponents } = self.tensor(frame, inst.args[1])?;
                if shape != first.shape.with(Scalar::I32) {
                    return Err(unsupported());
                }
                x.iter().zip(exponents).map(|(&value, exponent)| self.scale_by(value, exponent.low)).collect()
            }
            Modf | ModfStruct | Frexp | FrexpStruct => {
                let parts =
                    x.iter().map(|&value| self.split_float(matches!(number, Modf | ModfStruct), value));
                let (mut firsts, seconds): (Args, Args) = parts.unzip();
                if matches!(number, Modf | Frexp) {
                    let place = self.place(frame, inst.args[1])?;
                    self.write(&place, &seconds.into_iter().map(Lane::from).collect::<Lanes>())?;
                } else {
                    firsts.extend(seconds);
                }
                firsts
            }
            _ => {
                let operands: Vec<_> =
                    inst.args.iter().map(|&arg| self.tensor(frame, arg)).collect::<Result<_>>()?;
                let shapes: Vec<_> = operands.iter().map(|operand| operand.shape).collect();
                let op = Op::from_glsl(number).ok_or_else(unsupported)?;
                let shape = op.signature().result(&shapes, None).filter(|&shape| inst.ty == shape.into());
                return Ok(self.evaluate(
                    op,
                    shape.ok_or_else(unsupported)?,
                    &operands.iter().collect::<Vec<_>>(),
                ));
            }
        };
        Ok(values.into_iter().map(Lane::from).collect())
    }

    fn normalise(&mut self, value: Value, greatest: f64, is_signed: bool) -> Value {
        let (low, high) = (self.float(if is_signed { -1.0 } else { 0.0 }), self.float(1.0));
        let raised = self.op(Op::FMax, &[value, low]);
        let clamped = self.op(Op::FMin, &[raised, high]);
        let scaled = self.times(clamped, greatest);
        let rounded = self.op(Op::RoundEven, &[scaled]);
        self.typed(if is_signed { Op::FToS } else { Op::FToU }, Scalar::I32, &[rounded])
    }

    /// `value * 2^exponent`, in two steps so that each factor is a normal float.
    fn scale_by(&mut self, value: Value, exponent: Value) -> Value {
        self.flags = Flags::FAST_MATH;
        let raised = self.with(Op::SMax, exponent, -252i32 as u32);
        let exponent = self.with(Op::SMin, raised, 254);
        let half = self.with(Op::SShr, exponent, 1);
        [half, self.op(Op::ISub, &[exponent, half])].into_iter().fold(value, |value, part| {
            let power = self.power_of_two(part);
            self.op(Op::FMul, &[value, power])
        })
    }

    /// The two results of `modf`, or else of `frexp`, which takes a denormal for 0.
    fn split_float(&mut self, is_modf: bool, value: Value) -> (Value, Value) {
        self.flags = Flags::FAST_MATH;
        if is_modf {
            let whole = self.op(Op::Trunc, &[value]);
            return (self.op(Op::FSub, &[value, whole]), whole);
        }
        let (bits, zero) = (self.typed(Op::Bitcast, Scalar::I32, &[value]), self.int(0));
        let shifted = self.with(Op::UShr, bits, 23);
        let biased = self.with(Op::IAnd, shifted, 0xff);
        let (is_zero, exponent) = (self.test(Op::IEq, biased, zero), self.with(Op::ISub, biased, 126));
        let (sign, digits) = (self.with(Op::IAnd, bits, 1 << 31), self.with(Op::IAnd, bits, 0x807f_ffff));
        let fraction = self.with(Op::IOr, digits, 0.5f32.to_bits());
        let fraction = self.op(Op::Select, &[is_zero, sign, fraction]);
        (self.typed(Op::Bitcast, Scalar::F32, &[fraction]), self.op(Op::Select, &[is_zero, zero, exponent]))
    }
}
