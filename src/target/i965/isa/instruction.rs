//! An instruction on physical registers.

use super::{Destination, Opcode, Place, Region, Send, Source, Type, Unit};

/// What sets a channel's flag: a comparison of the sources for `cmp`, and of the result with 0 for the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "the names say it all")]
pub enum Condition {
    Equal = 1,
    /// The only one of the six that a NaN meets.
    NotEqual,
    Greater,
    GreaterOrEqual,
    Less,
    LessOrEqual,
    /// A source of `cmp` is NaN.
    Unordered = 9,
}

/// Sixteen flags, one for each channel: 0 is `f0.0`, 1 is `f0.1`, 2 is `f1.0` and 3 is `f1.1`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Flag(pub u8);

impl Flag {
    /// The flags as a 16-bit operand.
    pub const fn place(self) -> Place {
        Place::Flag(2 * self.0)
    }
}

/// Which flags decide for a channel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Quantifier {
    /// Its own.
    Own,
    /// In Align16, that of this channel of its four.
    Channel(u8),
    /// Any in its group of so many: 2 to 32 in Align1, and 4 in Align16.
    Any(u8),
    /// All in its group of so many.
    All(u8),
}

/// Limits an instruction to some channels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Predicate {
    /// Which flags decide.
    pub quantifier: Quantifier,
    /// Takes the other channels.
    pub inverse: bool,
}

impl Predicate {
    /// The channels whose flag is set.
    pub const SET: Self = Self { quantifier: Quantifier::Own, inverse: false };
    /// The channels whose flag is clear.
    pub const CLEAR: Self = Self { quantifier: Quantifier::Own, inverse: true };
}

bitflags::bitflags! {
    /// The single bits of an instruction.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct Options: u8 {
        /// Swizzles and a write mask instead of strides. Three-source instructions always have it.
        const ALIGN16 = 1;
        /// Runs the channels that control flow has disabled too.
        const NO_MASK = 2;
        /// Clamps a float to [0, 1], and an integer to the range of its type.
        const SATURATE = 4;
        /// Writes the accumulator as well. On Broadwell's `else` it is the branch control instead.
        const ACCUMULATE = 8;
        /// Lets another thread run next.
        const SWITCH = 16;
        /// Leaves the destination marked as busy.
        const NO_DD_CLEAR = 32;
        /// Does not wait for a busy destination.
        const NO_DD_CHECK = 64;
    }
}

/// The fields that only some opcodes have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Control {
    /// There are none.
    None,
    /// The targets of a branch, as indices of instructions. [`link`](super::link) fills them in.
    Jump {
        /// Where the thread goes if no channel is left: the manual's JIP.
        next: u32,
        /// Where the channels meet again: the manual's UIP. It is `next` if the opcode has none.
        join: u32,
    },
    /// A message.
    Send(Send),
    /// A message whose [descriptor](Send::descriptor) is in the first double word of `a0`.
    IndirectSend(Unit),
}

/// An instruction on physical registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Instruction {
    /// The operation.
    pub opcode: Opcode,
    /// How many channels run: a power of two up to 32. Vec4 code has 8, four for each of two vertices.
    pub width: u8,
    /// The first channel of the thread whose enable and flag it uses: a multiple of 4 and of the width.
    pub first_channel: u8,
    /// The single bits.
    pub options: Options,
    /// Limits it to some channels, or chooses for `sel`.
    pub predicate: Option<Predicate>,
    /// Sets the flags, or chooses for `sel` and `csel`.
    pub condition: Option<Condition>,
    /// The flags that both use.
    pub flag: Flag,
    /// The result.
    pub dst: Destination,
    /// The sources, and then [`Source::NONE`].
    pub sources: [Source; 3],
    /// The other fields.
    pub control: Control,
}

impl Instruction {
    /// An unpredicated instruction, in Align1 unless it has three sources.
    pub fn new(opcode: Opcode, width: u8, dst: Destination, sources: &[Source]) -> Self {
        Self {
            opcode,
            width,
            first_channel: 0,
            options: if opcode.sources() == 3 { Options::ALIGN16 } else { Options::empty() },
            predicate: None,
            condition: None,
            flag: Flag(0),
            dst,
            sources: std::array::from_fn(|at| sources.get(at).copied().unwrap_or(Source::NONE)),
            control: Control::None,
        }
        .with(Options::empty())
    }

    /// A branch, whose targets are left to [`link`](super::link), or a `nop`.
    pub fn branch(opcode: Opcode, width: u8) -> Self {
        Self::new(opcode, width, Destination::null(Type::D), &[])
    }

    /// Sends the registers from the number `payload` on, for a response from `response` on.
    pub fn send(width: u8, response: Option<u16>, payload: u16, send: Send) -> Self {
        let at = |register| Place::General(register * super::REGISTER_BYTES);
        let dst = Destination::new(response.map_or(Place::Null, at), Type::UW);
        let region = if width < 8 { Region::SCALAR } else { Region::PACKED };
        let opcode = if send.message.unit() == Unit::RenderCache { Opcode::SendC } else { Opcode::Send };
        Self {
            control: Control::Send(send),
            ..Self::new(opcode, width, dst, &[Source::new(at(payload), Type::UD, region)])
        }
    }

    /// The `wait` that follows a barrier's message.
    pub fn wait() -> Self {
        let source = Source::new(Place::Notification, Type::UD, Region::SCALAR);
        Self::new(Opcode::Wait, 1, Destination::new(Place::Notification, Type::UD), &[source])
            .with(Options::NO_MASK)
    }

    /// The same with these options too. [`Options::ALIGN16`] also turns packed sources into [`Region::VEC4`].
    #[must_use]
    pub fn with(mut self, options: Options) -> Self {
        self.options |= options;
        if self.has(Options::ALIGN16) {
            let packed = self.sources.iter_mut().filter(|source| source.region == Region::PACKED);
            packed.for_each(|source| source.region = Region::VEC4);
        }
        self
    }

    /// Whether it has these options.
    pub fn has(&self, options: Options) -> bool {
        self.options.contains(options)
    }

    /// The sources that the opcode has.
    pub fn used_sources(&self) -> &[Source] {
        &self.sources[..self.opcode.sources()]
    }

    /// Whether its condition is written to the flags.
    pub fn writes_flag(&self) -> bool {
        self.condition.is_some() && !matches!(self.opcode, Opcode::Sel | Opcode::Csel)
    }
}
