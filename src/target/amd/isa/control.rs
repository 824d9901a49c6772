//! The fields of an instruction other than its registers.

use super::{Format, Opcode};

/// Modifiers of vector arithmetic. In each mask, bit `n` is for source `n`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Modifiers {
    /// Negates, after `abs`. On a packed source, negates for the low result.
    pub neg: u8,
    /// Takes the absolute value. On a packed source, negates for the high result.
    pub abs: u8,
    /// Reads the high half of a 16-bit source; bit 3 writes the high half of the result. On a packed source,
    /// picks the half for the low result. On `v_permlane`, bit 0 is fetch-inactive and bit 1 bounds control.
    pub op_sel: u8,
    /// On a packed source, picks the half for the high result, so it is usually all ones. On `v_fma_mix`, marks
    /// the sources that are 16-bit.
    pub op_sel_hi: u8,
    /// Clamps a float to [0, 1], or saturates an integer.
    pub clamp: bool,
    /// Scales the result, before `clamp`.
    pub scale: OutputScale,
}

/// A factor on a float result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "the names say it all")]
pub enum OutputScale {
    #[default]
    One,
    Two,
    Four,
    Half,
}

/// The fields that belong to one kind of instruction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Control {
    /// There are none.
    #[default]
    None,
    /// The 16 bits of a SOPK or SOPP instruction.
    Immediate(u16),
    /// Where a branch goes, as an index into the program's instructions.
    Target(u32),
    /// On the `s_add_u32` after an `s_getpc_b64`: source 1 is a literal that counts bytes from the end of the
    /// code, and the encoder adds the distance to there.
    AfterCode,
    /// Shuffles source 0 within rows of 16 lanes.
    Dpp(Dpp),
    /// Shuffles source 0 within groups of 8 lanes.
    Dpp8 {
        /// Three bits for each lane, lowest first: the lane that it reads.
        lanes: u32,
        /// Reads inactive lanes too; otherwise they read as 0.
        fetch_inactive: bool,
    },
    /// Works on bytes or halves of registers.
    Sdwa(Sdwa),
    /// For SMEM, DS, MUBUF, MTBUF, GLOBAL and SCRATCH.
    Memory(Memory),
    /// For MIMG.
    Image(ImageAccess),
    /// For VINTRP.
    Attribute {
        /// The parameter, 0 to 31.
        index: u8,
        /// The component, 0 to 3.
        channel: u8,
    },
    /// For EXP.
    Export(Export),
}

/// A DPP16 shuffle.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Dpp {
    /// Which lane each lane reads.
    pub pattern: DppPattern,
    /// The rows of 16 lanes that are written.
    pub row_mask: u8,
    /// The groups of 4 lanes, within each row, that are written.
    pub bank_mask: u8,
    /// A missing source lane reads as 0; otherwise the reading lane is not written.
    pub bounds_control: bool,
    /// Inactive lanes can be read.
    pub fetch_inactive: bool,
}

impl Dpp {
    /// A shuffle that writes every active lane.
    pub fn new(pattern: DppPattern) -> Self {
        Self { pattern, row_mask: 15, bank_mask: 15, bounds_control: true, fetch_inactive: false }
    }
}

/// The lane of its row that lane `i` reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum DppPattern {
    /// Two bits for each lane of a quad, lowest first.
    QuadPermute(u8),
    /// `i + n`, for 1 to 15.
    ShiftLeft(u8),
    /// `i - n`, for 1 to 15.
    ShiftRight(u8),
    /// `i - n`, wrapping round, for 1 to 15.
    RotateRight(u8),
    /// `15 - i`.
    Mirror,
    /// `i ^ 7`.
    HalfMirror,
    /// `n`.
    Share(u8),
    /// `i ^ n`.
    XorMask(u8),
}

/// The parts of registers that an SDWA instruction uses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Sdwa {
    /// The part of the result's register that is written.
    pub dst: Select,
    /// What becomes of the rest of it.
    pub unused: Unused,
    /// The part of each source that is read.
    pub sources: [Select; 2],
    /// Bit `n` sign-extends integer source `n`.
    pub sign_extend: u8,
}

/// A part of a register.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "the names say it all")]
pub enum Select {
    Byte0,
    Byte1,
    Byte2,
    Byte3,
    Word0,
    Word1,
    #[default]
    Dword,
}

impl Select {
    /// Its lowest bit and its width.
    pub fn bits(self) -> (u32, u32) {
        match self {
            Self::Dword => (0, 32),
            Self::Word0 | Self::Word1 => ((self as u32 - 4) * 16, 16),
            _ => (self as u32 * 8, 8),
        }
    }
}

/// What SDWA leaves in the rest of the result's register.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Unused {
    /// Zeros.
    #[default]
    Pad,
    /// The sign above, and zeros below.
    SignExtend,
    /// What was there.
    Preserve,
}

/// The fields of a memory access.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Memory {
    /// Bytes added to the address: 20 bits for SMEM, 16 for DS, 12 for buffers, and 12 with a sign for GLOBAL
    /// and SCRATCH. With two LDS offsets it is `first | second << 8`, counted in elements.
    pub offset: i32,
    /// The buffer address has an offset register, after the index if there is one.
    pub offen: bool,
    /// The buffer address has an index register.
    pub idxen: bool,
    /// Coherent across the device. On an atomic: returns the old value.
    pub glc: bool,
    /// Streaming.
    pub slc: bool,
    /// Coherent in the first-level cache.
    pub dlc: bool,
    /// The data format, for MTBUF.
    pub format: u8,
}

/// The shape of an image.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "the names say it all")]
pub enum Dim {
    D1,
    #[default]
    D2,
    D3,
    Cube,
    D1Array,
    D2Array,
    D2Msaa,
    D2MsaaArray,
}

impl Dim {
    /// How many coordinates it takes, with the face, layer and sample.
    pub fn coordinates(self) -> usize {
        [1, 2, 3, 3, 2, 3, 3, 4][self as usize]
    }

    /// How many of the coordinates have gradients.
    pub fn gradients(self) -> usize {
        [1, 2, 3, 2, 1, 2, 2, 2][self as usize]
    }
}

/// The fields of an image instruction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct ImageAccess {
    /// The components, which are packed into consecutive registers. A gather has the one that it reads.
    pub dmask: u8,
    /// The image's shape.
    pub dim: Dim,
    /// Coordinates count texels. Stores and atomics need it.
    pub unorm: bool,
    /// Coherent across the device. On an atomic: returns the old value.
    pub glc: bool,
    /// Streaming.
    pub slc: bool,
    /// Coherent in the first-level cache.
    pub dlc: bool,
    /// The data is 16-bit, two components to a register.
    pub d16: bool,
    /// The coordinates and the level are 16-bit, two to a register.
    pub a16: bool,
}

/// Where an image instruction gets its mip level.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    /// It is 0.
    Zero,
    /// From an address register.
    Explicit,
    /// From the differences of the coordinates across the quad.
    Implicit,
    /// The same, plus a bias.
    Biased,
    /// From gradients in the address.
    Gradients,
}

/// What an image opcode's address holds. The order is: offset, bias, depth reference, the gradients in x, those
/// in y, coordinates, and the explicit or least level.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ImageAddress {
    /// Texel offsets: 6 bits each, at bits 0, 8 and 16.
    pub offset: bool,
    /// A depth reference.
    pub compare: bool,
    /// The source of the mip level.
    pub level: Level,
    /// A least level.
    pub clamp: bool,
}

impl Opcode {
    /// What this image opcode's address holds.
    pub fn image_address(self) -> ImageAddress {
        let number = self.info().number;
        if !(32..96).contains(&number) {
            let level = match self {
                Self::image_load_mip | Self::image_store_mip | Self::image_get_resinfo => Level::Explicit,
                Self::image_get_lod => Level::Implicit,
                _ => Level::Zero,
            };
            return ImageAddress { offset: false, compare: false, level, clamp: false };
        }
        let (level, clamp) = match number & 7 {
            mode @ (0 | 1) => (Level::Implicit, mode == 1),
            mode @ (2 | 3) => (Level::Gradients, mode == 3),
            4 => (Level::Explicit, false),
            mode @ (5 | 6) => (Level::Biased, mode == 6),
            _ => (Level::Zero, false),
        };
        ImageAddress { offset: number & 16 != 0, compare: number & 8 != 0, level, clamp }
    }

    /// The `image_sample` or `image_gather4` that takes this address.
    pub fn sampling(gather: bool, address: ImageAddress) -> Option<Self> {
        let first = if gather { 64 } else { 32 };
        (first..first + 32)
            .filter_map(|number| Self::from_number(Format::Mimg, number))
            .find(|opcode| opcode.image_address() == address)
    }

    /// Whether this is an `image_gather4`.
    pub fn is_gather(self) -> bool {
        self.format() == Format::Mimg && (64..96).contains(&self.info().number)
    }

    /// How many address registers this image opcode takes.
    pub fn address_count(self, ImageAccess { dim, a16, .. }: ImageAccess) -> usize {
        if self == Self::image_get_resinfo {
            return 1;
        }
        let ImageAddress { offset, compare, level, clamp } = self.image_address();
        let gradients = if level == Level::Gradients { 2 * dim.gradients() } else { 0 };
        let first = usize::from(offset) + usize::from(level == Level::Biased) + usize::from(compare);
        let last = dim.coordinates() + usize::from(clamp || level == Level::Explicit);
        first + gradients + if a16 { last.div_ceil(2) } else { last }
    }
}

/// The fields of an export. It sends the sources that are not `Off`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Export {
    /// Where the values go.
    pub target: ExportTarget,
    /// Sources 0 and 1 each hold two 16-bit components, and the others are `Off`.
    pub compressed: bool,
    /// This is the last position, or the last export of a fragment shader.
    pub done: bool,
    /// Exec says which fragments are alive.
    pub valid_mask: bool,
}

/// Where an export goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum ExportTarget {
    /// A colour attachment, 0 to 7.
    Color(u8),
    /// Depth, stencil and sample mask.
    Depth,
    /// Nowhere.
    Null,
    /// The position (0), or point size, layer and clip distances (1 to 3).
    Position(u8),
    /// A parameter for the fragment shader, 0 to 31.
    Parameter(u8),
}

/// The operand of `s_waitcnt`: how many instructions of each kind may still be unfinished.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Wait {
    /// Vector memory instructions with a result.
    pub vm: u8,
    /// Exports.
    pub exp: u8,
    /// LDS instructions and scalar loads.
    pub lgkm: u8,
}

impl Wait {
    /// The greatest counts, which wait for nothing.
    pub const NONE: Self = Self { vm: 63, exp: 7, lgkm: 63 };

    /// The instruction's immediate.
    pub fn immediate(self) -> u16 {
        let [vm, exp, lgkm] = [self.vm.min(63), self.exp.min(7), self.lgkm.min(63)].map(u16::from);
        vm & 15 | exp << 4 | lgkm << 8 | (vm >> 4) << 14
    }

    /// Reads the instruction's immediate.
    pub fn from_immediate(bits: u16) -> Self {
        Self {
            vm: (bits & 15 | (bits >> 14) << 4) as u8,
            exp: (bits >> 4) as u8 & 7,
            lgkm: (bits >> 8) as u8 & 63,
        }
    }
}
