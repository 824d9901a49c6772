//! How often a value is computed.

use crate::target::Cost;

/// Rates are counted in parts, so that a loop can weigh less than two runs.
const PARTS: u16 = 4;
const MAX_RUNS: u16 = 64;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rate {
    parts: u16,
    /// It is a constant, if only in each trip of a loop that the driver unrolls.
    is_constant: bool,
}

impl Rate {
    pub const ONCE: Self = Self { parts: PARTS, is_constant: false };
    pub const CONSTANT: Self = Self { parts: PARTS, is_constant: true };

    /// That of the body of a loop, with its trips if the driver will unroll it.
    pub fn in_loop(self, trips: Option<usize>) -> Self {
        // Work that moves out of a loop which stays is still in the program, and then holds a register.
        let parts = trips.map_or(self.parts + self.parts / 2, |trips| self.parts * trips.clamp(1, 64) as u16);
        Self { parts: parts.min(MAX_RUNS * PARTS), is_constant: false }
    }

    pub fn constant_if(self, is_constant: bool) -> Self {
        Self { is_constant, ..self }
    }

    /// That of an operation on both.
    pub fn and(self, other: Self) -> Self {
        Self { parts: self.parts.max(other.parts), is_constant: self.is_constant && other.is_constant }
    }

    /// What a cost is multiplied by. A constant keeps a little, in case its loop stays after all.
    pub fn weight(self) -> Cost {
        if self.is_constant { 1 } else { self.parts.into() }
    }
}
