//! The operations, and what each allows.

use super::Generation;

/// The opcode that all the math functions share.
pub(super) const MATH: u8 = 56;

bitflags::bitflags! {
    /// What an opcode may carry.
    #[derive(Clone, Copy)]
    pub(super) struct Allows: u8 {
        const MODIFIERS = 1;
        const SATURATE = 2;
        const CONDITION = 4;
        const FLOATS = 8;
        const INTEGERS = 16;
    }
}

const NOTHING: Allows = Allows::empty();
const ANY: Allows = Allows::all();
const FLOAT: Allows = ANY.difference(Allows::INTEGERS);
const INTEGER: Allows = ANY.difference(Allows::FLOATS);
const LOGIC: Allows = INTEGER.difference(Allows::SATURATE);
const BITS: Allows = Allows::INTEGERS;
const FUNCTION: Allows = FLOAT.difference(Allows::CONDITION);
const UNTYPED: Allows = Allows::FLOATS.union(Allows::INTEGERS);

macro_rules! opcodes {
    ($($(#[$doc:meta])* $opcode:ident $name:literal $number:tt $(/ $function:literal)?, $sources:literal, $allows:expr;)*) => {
        /// An operation. The functions of the `math` instruction are opcodes here.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[allow(missing_docs, reason = "the names are the manual's")]
        pub enum Opcode {
            $($(#[$doc])* $opcode,)*
        }

        impl Opcode {
            /// Every opcode.
            pub const ALL: &[Self] = &[$(Self::$opcode),*];

            /// Its name in assembly.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$opcode => $name,)*
                }
            }

            /// How many sources it has. The descriptor of a send does not count.
            pub const fn sources(self) -> usize {
                match self {
                    $(Self::$opcode => $sources,)*
                }
            }

            /// Its number, and that of its function if it is `math`.
            pub(super) const fn numbers(self) -> (u8, u8) {
                match self {
                    $(Self::$opcode => ($number, 0 $(+ $function)?),)*
                }
            }

            pub(super) const fn allows(self) -> Allows {
                match self {
                    $(Self::$opcode => $allows,)*
                }
            }
        }
    };
}

opcodes! {
    Mov "mov" 1, 1, ANY;
    /// The first source where the predicate holds. With a condition instead, the least or the greatest.
    Sel "sel" 2, 2, ANY;
    Not "not" 4, 1, LOGIC;
    And "and" 5, 2, LOGIC;
    Or "or" 6, 2, LOGIC;
    Xor "xor" 7, 2, LOGIC;
    Shr "shr" 8, 2, INTEGER;
    Shl "shl" 9, 2, INTEGER;
    /// Haswell: moves a 64-bit immediate, whose type here is `DF`.
    Dim "dim" 10, 1, Allows::FLOATS;
    Asr "asr" 12, 2, INTEGER;
    Cmp "cmp" 16, 2, ANY.difference(Allows::SATURATE);
    /// Broadwell: the first source where the third meets the condition against 0, and else the second.
    Csel "csel" 18, 3, FLOAT;
    /// Haswell: writes a 16-bit float to a `W` destination of stride 2, or in Align16 to a `UD` one.
    F32To16 "f32to16" 19, 1, ANY;
    /// Haswell: reads a 16-bit float from a `W` source of stride 2, or in Align16 from a `UD` one.
    F16To32 "f16to32" 20, 1, ANY;
    Bfrev "bfrev" 23, 1, BITS;
    /// The sources are the width, the offset and the value.
    Bfe "bfe" 24, 3, BITS;
    /// A mask: the sources are its width and its offset.
    Bfi1 "bfi1" 25, 2, BITS;
    /// The sources are a mask, the bits to shift up to it, and the rest.
    Bfi2 "bfi2" 26, 3, BITS;
    If "if" 34, 0, NOTHING;
    Else "else" 36, 0, NOTHING;
    EndIf "endif" 37, 0, NOTHING;
    /// Marks the start of a loop for [`link`](super::link), which removes it.
    Do "do" 38, 0, NOTHING;
    While "while" 39, 0, NOTHING;
    Break "break" 40, 0, NOTHING;
    Continue "cont" 41, 0, NOTHING;
    /// Stops channels until after the program's last `halt`.
    Halt "halt" 42, 0, NOTHING;
    /// Waits for a barrier.
    Wait "wait" 48, 1, BITS;
    Send "send" 49, 1, UNTYPED;
    /// A send that waits for earlier threads on the same pixels.
    SendC "sendc" 50, 1, UNTYPED;
    Inv "math.inv" MATH / 1, 1, FUNCTION;
    Log "math.log" MATH / 2, 1, FUNCTION;
    Exp "math.exp" MATH / 3, 1, FUNCTION;
    Sqrt "math.sqt" MATH / 4, 1, FUNCTION;
    Rsq "math.rsqt" MATH / 5, 1, FUNCTION;
    Sin "math.sin" MATH / 6, 1, FUNCTION;
    Cos "math.cos" MATH / 7, 1, FUNCTION;
    FDiv "math.fdiv" MATH / 9, 2, FUNCTION;
    Pow "math.pow" MATH / 10, 2, FUNCTION;
    Quotient "math.iqot" MATH / 12, 2, BITS;
    Remainder "math.irem" MATH / 13, 2, BITS;
    Add "add" 64, 2, ANY;
    Mul "mul" 65, 2, ANY;
    Avg "avg" 66, 2, INTEGER;
    Frc "frc" 67, 1, FLOAT.difference(Allows::SATURATE);
    Rndu "rndu" 68, 1, FLOAT;
    Rndd "rndd" 69, 1, FLOAT;
    Rnde "rnde" 70, 1, FLOAT;
    Rndz "rndz" 71, 1, FLOAT;
    /// The product plus the accumulator.
    Mac "mac" 72, 2, ANY;
    /// The high half of a product, after a `mul` to the accumulator that read 16 bits of the second source.
    Mach "mach" 73, 2, INTEGER.difference(Allows::CONDITION);
    Lzd "lzd" 74, 1, INTEGER;
    /// The distance from the top to the first bit that is set, or for `D` differs from the sign; else all ones.
    Fbh "fbh" 75, 1, BITS;
    Fbl "fbl" 76, 1, BITS;
    Cbit "cbit" 77, 1, BITS;
    /// Adds, and leaves the carry in the accumulator.
    Addc "addc" 78, 2, BITS;
    /// Subtracts, and leaves the borrow in the accumulator.
    Subb "subb" 79, 2, BITS;
    Dp4 "dp4" 84, 2, FLOAT;
    /// `dp3` plus the w of the second source.
    Dph "dph" 85, 2, FLOAT;
    Dp3 "dp3" 86, 2, FLOAT;
    Dp2 "dp2" 87, 2, FLOAT;
    /// `p * x + q * y + r`. The first source starts `p, q, _, r`, and the second has eight x and eight y in turn.
    Pln "pln" 90, 2, FLOAT.difference(Allows::MODIFIERS);
    /// `a + b * c`.
    Mad "mad" 91, 3, FLOAT;
    /// `a * b + (1 - a) * c`.
    Lrp "lrp" 92, 3, FLOAT;
    Nop "nop" 126, 0, NOTHING;
}

impl Opcode {
    /// Whether it is a function of the `math` instruction.
    pub const fn is_math(self) -> bool {
        self.numbers().0 == MATH
    }

    /// Whether it is control flow.
    pub const fn is_branch(self) -> bool {
        matches!(self.numbers().0, 34..=42)
    }

    /// Whether it sends a message.
    pub const fn is_send(self) -> bool {
        matches!(self, Self::Send | Self::SendC)
    }

    /// Whether Broadwell takes the negation of its sources for an inversion.
    pub const fn is_logic(self) -> bool {
        matches!(self, Self::Not | Self::And | Self::Or | Self::Xor)
    }

    /// Whether its sources may be negated.
    pub const fn takes_modifiers(self) -> bool {
        self.allows().contains(Allows::MODIFIERS)
    }

    /// Whether it may saturate.
    pub const fn takes_saturate(self) -> bool {
        self.allows().contains(Allows::SATURATE)
    }

    /// Whether it may have a condition.
    pub const fn takes_condition(self) -> bool {
        self.allows().contains(Allows::CONDITION)
    }

    /// Whether it says where its channels meet again, besides where to jump.
    pub(super) fn encodes_join(self, generation: Generation) -> bool {
        matches!(self, Self::If | Self::Break | Self::Continue | Self::Halt)
            || self == Self::Else && generation == Generation::Broadwell
    }
}
