//! Marks on instructions, and the floating-point modes that give them their defaults.

use super::{Class, Declarations, EntryPoint, Operand, Type, spv};

bitflags::bitflags! {
    /// Marks on an instruction.
    ///
    /// The six permissions count on an instruction only with [`Flags::FAST_MATH`]; without it the entry
    /// point's defaults hold. [`FloatMode::permissions`] gives the outcome.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
    pub struct Flags: u16 {
        /// No operand or result is NaN.
        const NNAN = 1;
        /// No operand or result is infinite.
        const NINF = 1 << 1;
        /// The sign of a zero does not matter.
        const NSZ = 1 << 2;
        /// A division may become a multiplication by the reciprocal.
        const ARCP = 1 << 3;
        /// Operations may be fused.
        const CONTRACT = 1 << 4;
        /// Any identity of the real numbers may be used.
        const REASSOC = 1 << 5;
        /// `FPFastMathMode`: the permissions on this instruction replace the defaults.
        const FAST_MATH = 1 << 6;
        /// `NoContraction`.
        const PRECISE = 1 << 7;
        /// `RelaxedPrecision`.
        const MEDIUMP = 1 << 8;
        /// `NonUniform`.
        const NONUNIFORM = 1 << 9;
        /// `NoSignedWrap`.
        const NSW = 1 << 10;
        /// `NoUnsignedWrap`.
        const NUW = 1 << 11;
        /// The shader relies on this exact value without saying so. SPIR-V has no such mark.
        const GUARDED = 1 << 12;
        /// While a back end selects instructions: the wave holds this value once.
        const PER_WAVE = 1 << 13;
        /// While a back end selects instructions: each lane holds this value.
        const PER_LANE = 1 << 14;
    }
}

impl Flags {
    /// All six permissions.
    pub const RELAXED: Self = Self::from_bits_retain(0x3f);
    /// The permissions that `NoContraction` withdraws.
    pub const REARRANGE: Self = Self::ARCP.union(Self::CONTRACT).union(Self::REASSOC);

    const MASK_BITS: [(Self, u32); 6] = [
        (Self::NNAN, 0x1),
        (Self::NINF, 0x2),
        (Self::NSZ, 0x4),
        (Self::ARCP, 0x8),
        (Self::CONTRACT, 0x1_0000),
        (Self::REASSOC, 0x6_0000), // Our rules need AllowTransform as well as AllowReassoc.
    ];
    const MASK_FAST: u32 = 0x10;

    /// The permissions in an `FPFastMathMode` mask.
    pub fn from_fast_math(mask: u32) -> Self {
        let mask = if mask & Self::MASK_FAST != 0 { u32::MAX } else { mask };
        Self::MASK_BITS.iter().filter(|(_, bits)| mask & bits == *bits).map(|&(flag, _)| flag).collect()
    }

    /// The `FPFastMathMode` mask for these permissions.
    pub fn to_fast_math(self) -> u32 {
        Self::MASK_BITS.iter().filter(|(flag, _)| self.contains(*flag)).map(|(_, bits)| bits).sum()
    }
}

/// How floats of one width are evaluated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FloatMode {
    /// The permissions of an unmarked instruction.
    pub defaults: Flags,
    /// `DenormFlushToZero`.
    pub flush_denormals: bool,
    /// `RoundingModeRTZ`.
    pub round_to_zero: bool,
    /// Entry points that share the code disagree on flushing or rounding, so no result is known.
    pub disputed: bool,
}

impl Default for FloatMode {
    fn default() -> Self {
        Self { defaults: Flags::RELAXED, flush_denormals: false, round_to_zero: false, disputed: false }
    }
}

impl FloatMode {
    /// What SPIR-V lets a compiler assume about an instruction with these marks.
    pub fn permissions(self, flags: Flags) -> Flags {
        let given = if flags.contains(Flags::FAST_MATH) { flags & Flags::RELAXED } else { self.defaults };
        if flags.contains(Flags::PRECISE) { given - Flags::REARRANGE } else { given }
    }

    /// Whether results are rounded to nearest with denormals kept, which exact rules assume.
    pub fn is_plain(self) -> bool {
        !(self.flush_denormals || self.round_to_zero || self.disputed)
    }
}

/// The [`FloatMode`] for each width.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FloatEnv([FloatMode; 3]);

impl FloatEnv {
    /// The modes that an entry point declares.
    pub fn of(entry: &EntryPoint, declarations: &Declarations) -> Self {
        use spv::ExecutionMode as Mode;
        let mut env = Self::default();
        if entry.mode(Mode::FPFastMathDefault).is_some() {
            env.0.iter_mut().for_each(|mode| mode.defaults = Flags::empty());
        }
        for raw in &entry.modes {
            match (raw.literal(0).and_then(Mode::from_u32), raw.operands.get(1..).unwrap_or_default()) {
                (Some(mode), &[Operand::Literal(bits @ (16 | 32 | 64))]) => {
                    let width = &mut env.0[Self::slot(bits as u8)];
                    match mode {
                        Mode::DenormFlushToZero => width.flush_denormals = true,
                        Mode::RoundingModeRTZ => width.round_to_zero = true,
                        Mode::SignedZeroInfNanPreserve => width.defaults &= Flags::REARRANGE,
                        _ => {}
                    }
                }
                (Some(Mode::FPFastMathDefault), [Operand::Type(Type::Num(shape)), mask])
                    if shape.scalar.class == Class::Float =>
                {
                    let mask = declarations.integer(mask).unwrap_or(0);
                    env.0[Self::slot(shape.scalar.bits)].defaults = Flags::from_fast_math(mask as u32);
                }
                _ => {}
            }
        }
        env
    }

    /// The mode for floats of this width.
    pub fn mode(&self, bits: u8) -> FloatMode {
        self.0[Self::slot(bits)]
    }

    /// What holds for code that runs under either environment.
    pub fn shared_with(mut self, other: Self) -> Self {
        for (ours, theirs) in self.0.iter_mut().zip(other.0) {
            ours.defaults &= theirs.defaults;
            ours.disputed |= theirs.disputed
                || ours.flush_denormals != theirs.flush_denormals
                || ours.round_to_zero != theirs.round_to_zero;
        }
        self
    }

    fn slot(bits: u8) -> usize {
        usize::from(bits / 32)
    }
}
