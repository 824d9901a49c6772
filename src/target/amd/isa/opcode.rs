//! What the table says of an opcode, and how opcodes relate.

use super::{Opcode, WaveSize};

/// The shortest encoding that an opcode has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "the names are the manual's")]
pub enum Format {
    Sop2,
    Sopk,
    Sop1,
    Sopc,
    Sopp,
    Smem,
    Vop1,
    Vop2,
    Vopc,
    Vop3,
    Vop3p,
    Vintrp,
    Ds,
    Mubuf,
    Mtbuf,
    Global,
    Scratch,
    Mimg,
    Exp,
}

impl Format {
    /// Whether this is scalar arithmetic or program control.
    pub fn is_scalar_alu(self) -> bool {
        matches!(self, Self::Sop2 | Self::Sopk | Self::Sop1 | Self::Sopc | Self::Sopp)
    }

    /// Whether this is vector arithmetic, interpolation aside.
    pub fn is_vector_alu(self) -> bool {
        matches!(self, Self::Vop1 | Self::Vop2 | Self::Vopc | Self::Vop3 | Self::Vop3p)
    }

    /// Whether this goes through the vector memory unit.
    pub fn is_vector_memory(self) -> bool {
        matches!(self, Self::Mubuf | Self::Mtbuf | Self::Global | Self::Scratch | Self::Mimg)
    }
}

/// What a result or a source holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "B is bits or an integer, F is a float, and the number is the width")]
pub enum Kind {
    /// There is none.
    None,
    /// Half a register. As a result it leaves the other half as it was.
    B16,
    /// Half a register. As a result it leaves the other half as it was.
    F16,
    B32,
    F32,
    PackedB16,
    PackedF16,
    B64,
    F64,
    B96,
    B128,
    B256,
    B512,
    /// A bit for each lane, in scalar registers.
    Mask,
    /// The width depends on the instruction's other fields.
    Varies,
}

impl Kind {
    /// How many registers it takes: 0 for `None` and `Varies`.
    pub fn registers(self, wave: WaveSize) -> u8 {
        match self {
            Self::None | Self::Varies => 0,
            Self::B16 | Self::F16 | Self::B32 | Self::F32 | Self::PackedB16 | Self::PackedF16 => 1,
            Self::B64 | Self::F64 => 2,
            Self::B96 => 3,
            Self::B128 => 4,
            Self::B256 => 8,
            Self::B512 => 16,
            Self::Mask => wave.mask_registers(),
        }
    }

    /// Whether it holds floats.
    pub fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::F32 | Self::F64 | Self::PackedF16)
    }

    /// Whether it is half a register.
    pub fn is_half(self) -> bool {
        matches!(self, Self::B16 | Self::F16)
    }
}

bitflags::bitflags! {
    /// What an opcode does besides reading its sources and writing its result, and what it accepts.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Traits: u32 {
        /// Reads SCC.
        const READS_SCC = 1 << 0;
        /// Writes SCC.
        const WRITES_SCC = 1 << 1;
        /// Sets SCC to whether the result is not zero.
        const SCC_IS_NONZERO = 1 << 2;
        /// Reads VCC without naming it.
        const READS_VCC = 1 << 3;
        /// A scalar instruction that reads exec without naming it.
        const READS_EXEC = 1 << 4;
        /// Writes exec without naming it.
        const WRITES_EXEC = 1 << 5;
        /// Reads M0 without naming it.
        const READS_M0 = 1 << 6;
        /// The result's register is also an input.
        const READS_DST = 1 << 7;
        /// Has a lane mask as a second result.
        const CARRY_OUT = 1 << 8;
        /// A vector instruction whose result is one scalar register.
        const SCALAR_DST = 1 << 9;
        /// Sources 0 and 1 can be exchanged.
        const COMMUTES = 1 << 10;
        /// Takes `neg` and `abs` on its float sources (packed ones take `neg` only).
        const SOURCE_MODIFIERS = 1 << 11;
        /// Takes `clamp`.
        const CLAMP = 1 << 12;
        /// Takes an output scale.
        const OUTPUT_SCALE = 1 << 13;
        /// A VOP3 opcode that takes `op_sel`.
        const OP_SEL = 1 << 14;
        /// Has DPP16 and DPP8 forms.
        const DPP = 1 << 15;
        /// Has an SDWA form.
        const SDWA = 1 << 16;
        /// Has no VOP3 form.
        const SHORT_ONLY = 1 << 17;
        /// Runs on the transcendental unit.
        const TRANSCENDENTAL = 1 << 18;
        /// Jumps, always or on a condition.
        const BRANCH = 1 << 19;
        /// Reads memory.
        const LOAD = 1 << 20;
        /// Writes memory.
        const STORE = 1 << 21;
        /// Reads and writes memory. Outside LDS it has a result only with `glc`.
        const ATOMIC = 1 << 22;
        /// Makes two LDS accesses.
        const TWO_OFFSETS = 1 << 23;
        /// Its 16-bit result, or the data that it stores, is in the high half of the register.
        const HIGH_HALF = 1 << 24;

        /// Every float modifier.
        const FLOAT = Self::SOURCE_MODIFIERS.bits() | Self::CLAMP.bits() | Self::OUTPUT_SCALE.bits();
        /// Both kinds of extension word.
        const EXTENDS = Self::DPP.bits() | Self::SDWA.bits();
        /// Writes SCC, with whether the result is not zero.
        const TESTS_RESULT = Self::WRITES_SCC.bits() | Self::SCC_IS_NONZERO.bits();
    }
}

/// A count of unfinished instructions, which `s_waitcnt` waits on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Counter {
    /// Vector memory instructions with a result, which finish in order.
    Vm,
    /// Vector memory instructions without a result; `s_waitcnt_vscnt` waits on it.
    Vs,
    /// LDS instructions, which finish in order, and scalar loads, which do not.
    Lgkm,
    /// Exports that have not read their sources yet.
    Exp,
}

/// A row of the opcode table. It holds no pointer, so the table costs nothing at start-up.
#[derive(Clone, Copy, Debug)]
pub struct Info {
    /// The shortest encoding.
    pub format: Format,
    /// The number within that encoding.
    pub number: u16,
    /// The result.
    pub dst: Kind,
    /// Side effects and accepted modifiers.
    pub traits: Traits,
    sources: [Kind; 4],
    source_count: u8,
}

impl Info {
    pub(super) const fn new(format: Format, number: u16, dst: Kind, given: &[Kind], traits: u32) -> Self {
        let mut sources = [Kind::None; 4];
        sources.split_at_mut(given.len()).0.copy_from_slice(given);
        let traits = Traits::from_bits_retain(traits);
        Self { format, number, dst, traits, sources, source_count: given.len() as u8 }
    }

    /// The sources, in the order of [`Instruction::sources`](super::Instruction::sources).
    pub fn sources(&self) -> &[Kind] {
        &self.sources[..usize::from(self.source_count)]
    }
}

/// Declares `Opcode` and its table. Rows are sorted by format, then by number.
macro_rules! opcodes {
    ($($format:ident { $($number:literal $name:ident $dst:ident [$($source:ident)*] $($trait:ident)*;)* })*) => {
        /// An instruction's operation, named as in assembly.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[allow(non_camel_case_types, missing_docs, reason = "the names are the manual's")]
        #[repr(u16)]
        pub enum Opcode { $($($name,)*)* }

        const COUNT: usize = Opcode::ALL.len();
        const NAMES: &str = concat!($($(stringify!($name),)*)*);
        static NAME_STARTS: [u16; COUNT + 1] = {
            let lengths = [$($(stringify!($name).len() as u16,)*)*];
            let mut starts = [0; COUNT + 1];
            let mut index = 0;
            while index < COUNT {
                starts[index + 1] = starts[index] + lengths[index];
                index += 1;
            }
            starts
        };
        static ROWS: [super::Info; COUNT] = [$($(super::Info::new(
            super::Format::$format,
            $number,
            super::Kind::$dst,
            &[$(super::Kind::$source),*],
            0 $(| super::Traits::$trait.bits())*,
        ),)*)*];

        impl Opcode {
            /// Every opcode.
            pub const ALL: &[Self] = &[$($(Self::$name,)*)*];

            /// The name in assembly.
            pub fn name(self) -> &'static str {
                &NAMES[usize::from(NAME_STARTS[self as usize])..usize::from(NAME_STARTS[self as usize + 1])]
            }

            /// Its row of the table.
            pub fn info(self) -> &'static super::Info {
                &ROWS[self as usize]
            }
        }
    };
}
pub(super) use opcodes;

impl Opcode {
    /// The opcode with this number in this encoding.
    pub fn from_number(format: Format, number: u16) -> Option<Self> {
        let key = |opcode: &Self| (opcode.format() as u8, opcode.info().number);
        Self::ALL.binary_search_by_key(&(format as u8, number), key).ok().map(|index| Self::ALL[index])
    }

    /// The opcode with this name. It searches the whole table.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|opcode| opcode.name() == name)
    }

    /// The shortest encoding.
    pub fn format(self) -> Format {
        self.info().format
    }

    /// Whether it has all of these traits.
    pub fn has(self, traits: Traits) -> bool {
        self.info().traits.contains(traits)
    }

    /// The opcode that gives the same result with sources 0 and 1 exchanged.
    pub fn swapped(self) -> Option<Self> {
        use Opcode::*;
        const REVERSED: [(Opcode, Opcode); 5] = [
            (v_sub_f32, v_subrev_f32),
            (v_sub_f16, v_subrev_f16),
            (v_sub_nc_u32, v_subrev_nc_u32),
            (v_sub_co_u32, v_subrev_co_u32),
            (v_sub_co_ci_u32, v_subrev_co_ci_u32),
        ];
        if self.has(Traits::COMMUTES) {
            return Some(self);
        }
        if let Some(holds) = self.comparison() {
            let mirrored = holds & 0b1010 | (holds & 1) << 2 | (holds >> 2) & 1;
            return self.with_comparison(mirrored);
        }
        REVERSED.iter().find_map(|&(a, b)| (self == a).then_some(b).or((self == b).then_some(a)))
    }

    /// The comparison or branch with the opposite condition.
    pub fn inverted(self) -> Option<Self> {
        use Opcode::*;
        match self {
            s_cbranch_scc0 | s_cbranch_scc1 | s_cbranch_vccz | s_cbranch_vccnz | s_cbranch_execz
            | s_cbranch_execnz | s_bitcmp0_b32 | s_bitcmp1_b32 | s_bitcmp0_b64 | s_bitcmp1_b64 => {
                Self::from_number(self.format(), self.info().number ^ 1)
            }
            _ => {
                let all = if self.info().sources().first()?.is_float() { 15 } else { 7 };
                self.with_comparison(self.comparison()? ^ all)
            }
        }
    }

    /// The `v_cmpx` twin of a `v_cmp`.
    pub fn writing_exec(self) -> Option<Self> {
        let is_compare = self.format() == Format::Vopc && !self.has(Traits::WRITES_EXEC);
        is_compare.then(|| Self::from_number(Format::Vopc, self.info().number + 16))?
    }

    /// For a comparison, the outcomes under which it holds: 1 for less, 2 for equal, 4 for greater and 8 for
    /// unordered.
    pub fn comparison(self) -> Option<u8> {
        let number = self.info().number as u8;
        match (self.format(), number) {
            (Format::Sopc, 0..12 | 18..) => Some(SCALAR_OUTCOMES[usize::from(number % 6)]),
            (Format::Sopk, 3..15) => Some(SCALAR_OUTCOMES[usize::from((number - 3) % 6)]),
            (Format::Vopc, 136 | 143 | 152 | 159 | 168 | 184) => None,
            (Format::Vopc, 0..64) => Some(number & 15),
            (Format::Vopc, 232..240 | 248..) => Some(number & 7 | 8),
            (Format::Vopc, _) => Some(number & 7),
            _ => None,
        }
    }

    /// The comparison of the same type that holds under other outcomes.
    fn with_comparison(self, outcomes: u8) -> Option<Self> {
        let (number, now) = (self.info().number, self.comparison()?);
        let position = |outcomes| SCALAR_OUTCOMES.iter().position(|&o| o == outcomes).map(|p| p as u16);
        let number = match self.format() {
            Format::Vopc if number < 64 => number & !15 | u16::from(outcomes),
            Format::Vopc => {
                let unordered = |outcomes: u8| u16::from(outcomes & 8) * 4;
                (number & !7) - unordered(now) + unordered(outcomes) + u16::from(outcomes & 7)
            }
            _ => number - position(now)? + position(outcomes)?,
        };
        Self::from_number(self.format(), number)
    }
}

/// The scalar comparisons in the order of their numbers: eq, lg, gt, ge, lt, le.
const SCALAR_OUTCOMES: [u8; 6] = [2, 5, 4, 6, 1, 3];
