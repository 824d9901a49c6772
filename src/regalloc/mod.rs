//! The register allocator that all back ends share.
//!
//! Liveness is kept for each unit, with holes. Registers that copies join are merged where they never hold
//! different values at once, and each group then gets the lowest place that is free. If one finds none, the
//! registers that are cheapest to keep in memory are spilled, and it all starts again.

mod assign;
mod check;
mod coalesce;
mod code;
mod liveness;
mod moves;
mod spill;

pub use check::check;
pub use code::{Action, Bank, Block, Code, Inst, Tuple, Wish};
pub use liveness::Liveness;
pub use moves::{Move, sequence};
pub use spill::Slots;

use crate::Error;
use coalesce::Groups;
use std::ops::Range;

/// The physical registers of a bank.
#[derive(Clone, Debug)]
pub struct File {
    /// Those below this number are general.
    pub size: u16,
    /// More that are taken on a wish, or when nothing else is free.
    pub extra: Range<u16>,
    /// The end of any more that only fixed and pinned registers take.
    pub pinned_end: u16,
}

impl File {
    /// So many general registers, and no others.
    pub const fn of(size: u16) -> Self {
        Self { size, extra: 0..0, pinned_end: 0 }
    }
}

/// The physical register of each unit, within its bank, and the slots of each bank.
#[derive(Default)]
pub struct Allocation {
    pub places: Vec<u16>,
    pub slots: [Slots; 2],
    /// That of the code as it now stands.
    liveness: Option<Liveness>,
}

impl Allocation {
    /// Places the registers of one bank if that needs no spilling.
    pub fn try_bank<T>(&mut self, code: &Code<T>, bank: Bank, file: &File) -> bool {
        let liveness = self.liveness.get_or_insert_with(|| Liveness::of(code));
        self.places.resize(code.owners.len(), 0);
        // Groups are harder to place than their members.
        [true, false].into_iter().any(|coalesces| {
            assign::run(code, &mut Groups::of(code, liveness, bank, coalesces), bank, file, &mut self.places)
                .is_ok()
        })
    }

    /// Places the registers of one bank, adding spills to the code as needed.
    pub fn bank<T>(&mut self, code: &mut Code<T>, bank: Bank, file: &File) -> Result<(), Error> {
        let _span = tracing::info_span!("allocate").entered();
        let mut limit = u32::from(file.size);
        while !self.try_bank(code, bank, file) {
            let liveness = self.liveness.take().unwrap_or_else(|| Liveness::of(code));
            // Tuples leave gaps, and reloads need room too.
            loop {
                if limit == 0 {
                    let (size, bank) = (file.size, format!("{bank:?}").to_lowercase());
                    return Err(Error::TooLarge(format!(
                        "one instruction needs more than {size} {bank} registers"
                    )));
                }
                limit -= limit.div_ceil(16);
                if spill::run(code, &liveness, bank, limit, &mut self.slots[bank as usize]) {
                    break;
                }
            }
        }
        Ok(())
    }
}
