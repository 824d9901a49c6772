//! Messages to the shared units, and their descriptors.
//!
//! A payload is an optional header and then parameters. A parameter takes one register for each eight channels, as
//! does each component of a response. In SIMD4x2 one register has up to four parameters or components for each vertex.

/// A shared unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "the names are the manual's")]
pub enum Unit {
    Sampler = 2,
    Gateway = 3,
    RenderCache = 5,
    Urb = 6,
    Spawner = 7,
    ConstantCache = 9,
    DataCache = 10,
    DataCache1 = 12,
}

/// How a message lays out its channels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Simd {
    /// Two vertices of four components.
    Vec4,
    /// Eight channels.
    Eight,
    /// Sixteen channels.
    Sixteen,
}

/// The channels of a typed message, which has at most eight.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Slots {
    /// Two vertices.
    Vec4,
    /// Channels 0 to 7.
    Low,
    /// Channels 8 to 15.
    High,
}

/// The cache that a block is read through.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cache {
    /// For what no shader writes.
    Constant,
    /// For the rest.
    Data,
}

/// What the sampler is to do, with its parameters in SIMD8 and SIMD16. Those left off the end are 0.
///
/// The coordinates `u v r ai` end with the layer, and a cube's direction is divided by its largest component.
/// In SIMD4x2 they fill the first register, with the level of `Load`
/// and `Size` in w and x. The second has `reference lod` or else `lod`, and gradients come as `dudx dudy dvdx dvdy`
/// and then `drdx drdy reference`.
///
/// The third double word of a header has the offsets of r, v and u in bits 0 to 11, a bit for each component to
/// leave out in bits 12 to 15, and the component to gather in bits 16 and 17. Adding 256 to the fourth reaches the
/// next sixteen samplers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Sample {
    /// `u v r ai`
    Implicit = 0,
    /// `bias u v r ai`
    Bias = 1,
    /// `lod u v r ai`
    Lod = 2,
    /// `reference u v r ai`
    Compare = 3,
    /// `u dudx dudy v dvdx dvdy r drdx drdy ai`, not in SIMD16
    Gradients = 4,
    /// `reference bias u v r ai`
    BiasCompare = 5,
    /// `reference lod u v r ai`
    LodCompare = 6,
    /// `u lod v r`, as integers
    Load = 7,
    /// `u v r ai`
    Gather = 8,
    /// `u v r ai`; gives the level and the unclamped level of detail
    QueryLod = 9,
    /// `lod`; gives the width, the height, the depth or layers, and the levels
    Size = 10,
    /// Gives the number of samples
    Samples = 11,
    /// `reference u v r ai`
    GatherCompare = 16,
    /// `u v offset_u offset_v r`
    GatherOffset = 17,
    /// `reference u v offset_u offset_v r`
    GatherOffsetCompare = 18,
    /// `reference`, and then as for `Gradients`
    GradientsCompare = 20,
    /// `u v r`; gives the `control` of a multisampled texel
    LoadControl = 29,
    /// `sample control u v r`
    LoadSample = 30,
}

/// An atomic operation. `CompareExchange` takes the comparand and then the new value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "the names say it all")]
pub enum Atomic {
    And = 1,
    Or,
    Xor,
    Exchange,
    Increment,
    Decrement,
    Add,
    Subtract,
    SignedMax = 10,
    SignedMin,
    UnsignedMax,
    UnsignedMin,
    CompareExchange,
}

impl Atomic {
    /// How many parameters follow the address.
    pub fn operands(self) -> usize {
        match self {
            Self::Increment | Self::Decrement => 0,
            Self::CompareExchange => 2,
            _ => 1,
        }
    }
}

/// The colours of a write to a render target.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TargetData {
    /// Four parameters in SIMD16.
    Sixteen,
    /// One register, whose first four floats serve all sixteen pixels.
    Replicated,
    /// Two colours for each of channels 0 to 7.
    DualLow,
    /// Two colours for each of channels 8 to 15.
    DualHigh,
    /// Four parameters in SIMD8.
    Eight,
    /// Four parameters for channels 16 to 31.
    SixteenUpper = 8,
}

/// What a message asks for. Addresses count bytes unless it says otherwise; `components` has a bit for each, x lowest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "each variant explains its fields")]
pub enum Message {
    /// Samples or loads. A load from a uniform buffer gives the four words at the byte `u`.
    Sample { kind: Sample, sampler: u8, simd: Simd },
    /// Reads 1, 2, 4 or 8 owords of 16 bytes, whatever the enabled channels. The header's third double word is the
    /// address: in owords if `aligned`, and else in bytes, a multiple of 4.
    BlockRead { cache: Cache, owords: u8, aligned: bool },
    /// Writes the enabled channels of 2, 4 or 8 owords after such a header.
    BlockWrite { owords: u8 },
    /// Reads an oword for each vertex. After the header, each one's x is its address in owords.
    DualBlockRead,
    /// Writes the enabled channels of the register after those addresses.
    DualBlockWrite,
    /// Reads 1, 2 or 4 registers from the thread's scratch, at an `offset` in registers. The header is `g0`.
    ScratchRead { offset: u16, registers: u8 },
    /// The same, but reads all of an oword if any of its channels is enabled.
    ScratchReadOwords { offset: u16, registers: u8 },
    /// Writes the enabled channels of the registers that follow the header there.
    ScratchWrite { offset: u16, registers: u8 },
    /// Reads 1, 2 or 4 `bytes` at each address into the low end of a double word. The rest of it is undefined.
    ByteRead { bytes: u8, simd: Simd },
    /// Takes addresses and data.
    ByteWrite { bytes: u8, simd: Simd },
    /// Takes addresses in double words. With a header that is `g0`, the stateless surface is the thread's scratch.
    DwordRead { simd: Simd },
    /// Takes such addresses, and data.
    DwordWrite { simd: Simd },
    /// Reads up to four double words at each address, a multiple of 4.
    UntypedRead { components: u8, simd: Simd },
    /// Takes addresses, and then each component.
    UntypedWrite { components: u8, simd: Simd },
    /// Takes addresses, and then the operands. The old values come back if there is a response.
    UntypedAtomic { operation: Atomic, simd: Simd },
    /// Reads a storage image. It takes a header, whose last double word has a bit for each channel to let through,
    /// and then as many of `u v r lod` as it needs.
    TypedRead { components: u8, slots: Slots },
    /// Takes the same, and then each component.
    TypedWrite { components: u8, slots: Slots },
    /// Takes the same, and then the operands.
    TypedAtomic { operation: Atomic, slots: Slots },
    /// Orders accesses to memory. If there is a response, it comes when they are done.
    Fence,
    /// Writes vertex outputs from the slot `offset` on. On Broadwell the handles in `g1` are followed by one register
    /// for each word. On Haswell a copy of `g0`, with `0xff00` set in its sixth double word, is followed by an even
    /// number of slots, and the offset is even.
    UrbWrite { offset: u16 },
    /// Writes a render target. After an optional copy of `g0` and `g1` come the sample mask as 16-bit words if the
    /// shader writes it, the colours, and the depth if the shader writes it. The channels that are not enabled, or not
    /// in the low half of the header's last double word, are discarded.
    TargetWrite { data: TargetData, last: bool },
    /// Joins the barrier whose number is in bits 24 to 27 of the third double word, as in `g0`. A `wait` follows.
    Barrier,
    /// Ends a compute thread. The payload is a copy of `g0`.
    EndThread,
}

impl Message {
    /// The unit that takes it.
    pub fn unit(self) -> Unit {
        use Message::*;
        match self {
            Sample { .. } => Unit::Sampler,
            BlockRead { cache: Cache::Constant, .. } => Unit::ConstantCache,
            UntypedRead { .. } | UntypedWrite { .. } | UntypedAtomic { .. } => Unit::DataCache1,
            TypedRead { .. } | TypedWrite { .. } | TypedAtomic { .. } => Unit::DataCache1,
            UrbWrite { .. } => Unit::Urb,
            TargetWrite { .. } => Unit::RenderCache,
            Barrier => Unit::Gateway,
            EndThread => Unit::Spawner,
            _ => Unit::DataCache,
        }
    }
}

/// A message with its lengths.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Send {
    /// What it asks for.
    pub message: Message,
    /// Its entry in the binding table, [`Send::SHARED`] or [`Send::STATELESS`]; 0 if it has none.
    pub surface: u8,
    /// Whether the payload starts with a header. That of a barrier or the end of a thread does not count.
    pub header: bool,
    /// The registers of the payload, with the header: 1 to 15.
    pub length: u8,
    /// The registers of the response.
    pub response: u8,
    /// Whether it ends the thread. The payload must then lie in `g112` to `g127`.
    pub end: bool,
}

impl Send {
    /// The surface that is the workgroup's shared memory.
    pub const SHARED: u8 = 254;
    /// The surface that is the thread's scratch, given `g0` as the header. Broadwell also has 253 for it.
    pub const STATELESS: u8 = 255;
}
