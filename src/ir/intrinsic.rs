//! Instructions that the optimiser carries along, and what each may do.

use super::{Declarations, Operand, Raw, Type, spv};
use cranelift_entity::entity_impl;

/// Names an [`Intrinsic`].
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct IntrinsicId(u32);
entity_impl!(IntrinsicId, "intrinsic");

/// The form of a SPIR-V instruction, with an [`Operand::Arg`] in the place of each value.
///
/// An `OpExtInst` starts with its set, as an [`Operand::Global`], and its number.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Intrinsic {
    /// The opcode and operands.
    pub raw: Raw,
    /// The declared type of the result.
    pub result: Type,
    /// Decorations of the result that [`super::Flags`] cannot hold.
    pub decorations: Vec<Raw>,
    /// What it may do.
    pub effect: Effect,
}

/// What an instruction may do besides computing its result, from least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Effect {
    /// Nothing: an equal instruction that dominates it gives the same result. It may still need its guard.
    None,
    /// Its result depends on which other invocations run it.
    Lanes,
    /// Its result depends on something that can change.
    Read,
    /// It writes or orders memory that other invocations see, or changes what this one may write. It reaches
    /// an invocation's own memory only through its operands.
    Shared,
    /// Anything.
    Unknown,
}

impl Intrinsic {
    /// An undecorated intrinsic, with the effect that its opcode and operands imply.
    pub fn new(raw: Raw, result: Type, declarations: &Declarations) -> Self {
        Self { effect: effect(&raw, declarations), raw, result, decorations: Vec::new() }
    }

    /// The GLSL.std.450 instruction, if this is one.
    pub fn glsl(&self, declarations: &Declarations) -> Option<spv::GlslStd450Op> {
        glsl(&self.raw, declarations)
    }

    /// The declared type of each argument.
    pub fn argument_types(&self) -> impl Iterator<Item = Type> {
        self.raw.operands.iter().filter_map(|operand| match operand {
            Operand::Arg(ty) => Some(*ty),
            _ => None,
        })
    }
}

fn glsl(raw: &Raw, declarations: &Declarations) -> Option<spv::GlslStd450Op> {
    match (raw.opcode, &raw.operands[..]) {
        (spv::Op::ExtInst, &[Operand::Global(set), Operand::Literal(number), ..])
            if declarations.globals[set].import() == Some(b"GLSL.std.450") =>
        {
            spv::GlslStd450Op::from_u32(number)
        }
        _ => None,
    }
}

/// The memory operands that change nothing about what an access does.
const HINTS: spv::MemoryAccess = spv::MemoryAccess::ALIGNED.union(spv::MemoryAccess::NONTEMPORAL);

fn effect(raw: &Raw, declarations: &Declarations) -> Effect {
    use spv::GlslStd450Op::{Frexp, InterpolateAtCentroid, InterpolateAtOffset, InterpolateAtSample, Modf};
    use spv::Op::*;
    let within = |first: spv::Op, last: spv::Op| (first as u32..=last as u32).contains(&(raw.opcode as u32));
    let image = |plain: Effect| {
        use spv::ImageOperands as Mask;
        let mask = (0..raw.operands.len()).find_map(|at| raw.literal(at)).unwrap_or(0);
        let shared = Mask::MAKE_TEXEL_VISIBLE | Mask::NON_PRIVATE_TEXEL | Mask::VOLATILE_TEXEL;
        if mask & shared.bits() == 0 { plain } else { Effect::Shared }
    };
    match raw.opcode {
        ExtInst => match glsl(raw, declarations) {
            Some(Modf | Frexp) => Effect::Shared,
            Some(InterpolateAtCentroid | InterpolateAtOffset | InterpolateAtSample) => Effect::Lanes,
            Some(_) => Effect::None,
            None => Effect::Unknown,
        },
        ImageSampleImplicitLod
        | ImageSampleDrefImplicitLod
        | ImageSampleProjImplicitLod
        | ImageSampleProjDrefImplicitLod
        | ImageSparseSampleImplicitLod
        | ImageSparseSampleDrefImplicitLod
        | ImageQueryLod => image(Effect::Lanes),
        ImageRead | ImageSparseRead => image(Effect::Read),
        ImageWrite | ControlBarrier | MemoryBarrier | DemoteToHelperInvocation => Effect::Shared,
        Load if raw.literal(1).is_some_and(|mask| mask & !HINTS.bits() == 0) => Effect::Read,
        Load | Store | CopyMemory | AtomicFAddEXT | AtomicFMinEXT | AtomicFMaxEXT => Effect::Shared,
        IsHelperInvocationEXT => Effect::Read,
        ImageSparseSampleExplicitLod
        | ImageSparseSampleDrefExplicitLod
        | ImageSparseFetch
        | ImageSparseGather
        | ImageSparseDrefGather => image(Effect::None),
        ImageSparseTexelsResident | ImageTexelPointer | ArrayLength | CopyLogical | FmaKHR => Effect::None,
        AccessChain | InBoundsAccessChain | PtrAccessChain | InBoundsPtrAccessChain => Effect::None,
        _ if within(SampledImage, ImageQuerySamples) => image(Effect::None),
        _ if within(VectorExtractDynamic, Transpose) || within(ConvertFToU, BitCount) => Effect::None,
        _ if within(SDot, SUDotAccSat) => Effect::None,
        _ if within(DPdx, FwidthCoarse) || within(GroupNonUniformElect, GroupNonUniformQuadSwap) => {
            Effect::Lanes
        }
        _ if within(AtomicLoad, AtomicXor) => Effect::Shared,
        _ => Effect::Unknown,
    }
}
