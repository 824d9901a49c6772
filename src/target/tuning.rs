//! The limits within which the control-flow passes work on each target.

use super::{Cost, INSTRUCTION, Target};

/// The limits within which the control-flow passes work.
#[derive(Clone, Copy, Debug)]
pub struct Tuning {
    /// A branch becomes selects if its arms together cost no more than this.
    pub flatten_cost: Cost,
    /// A loop is unrolled if all its trips together cost no more than this.
    pub unroll_cost: Cost,
    /// The driver unrolls a loop of up to about this many trips.
    pub driver_trips: usize,
    /// How many more lanes may stay live throughout a loop for the sake of hoisting.
    pub hoisted_lanes: usize,
    /// Work sinks into an arm only if it costs this much, since a longer arm may need a real branch.
    pub sink_cost: Cost,
    /// Whether the rest of a loop moves behind a `continue` even if it holds more branches.
    pub nests_branches: bool,
}

impl Tuning {
    pub fn of(target: Target) -> Self {
        let (flatten, hoisted_lanes, nests_branches) = match target {
            Target::Spirv => (6, 16, false),
            Target::Gfx1030 => (8, 24, true),
            // Intel has few registers at SIMD16, and deep nesting makes it spill.
            Target::Hsw | Target::Bdw => (6, 12, false),
        };
        Self {
            flatten_cost: flatten * INSTRUCTION,
            unroll_cost: 96 * INSTRUCTION,
            driver_trips: if target == Target::Gfx1030 { 64 } else { 32 },
            hoisted_lanes,
            sink_cost: 12 * INSTRUCTION,
            nests_branches,
        }
    }
}
