//! Compares two modules, leaving aside the values that the first does not pin down.

use super::{Difference, Inputs, Outputs, Result, Tolerance, run};
use crate::ir::{Class, Module, Number, Op};
use hashbrown::HashMap;

/// The numbers that stand for undefined values in turn. Between them they flip every bit of a boolean.
const STAND_INS: [u8; 2] = [3, 0];
const NOISE_SEEDS: u64 = 16;
/// Noise excuses a difference between floats that is up to this many times its own effect.
const NOISE_MARGIN: f64 = 8.0;

/// How one module's outputs stand to another's.
#[derive(Clone, Debug)]
pub struct Verdict {
    /// What the second module wrote.
    pub outputs: Outputs,
    /// The first disagreement that has no excuse.
    pub difference: Option<Difference>,
    /// How many disagreements are on values that depend on something undefined or, unless the tolerance is
    /// exact, are sensitive to rounding.
    pub excused: usize,
}

/// Runs the same entry point of two modules. Where they disagree, `original` is run again with
/// [`Inputs::undefined_as`] and [`Inputs::noise`] to learn whether it settles those values at all.
pub fn check(
    original: &Module,
    other: &Module,
    entry: usize,
    inputs: &Inputs,
    tolerance: Tolerance,
) -> Result<Verdict> {
    let (expected, outputs) = (run(original, entry, inputs)?, run(other, entry, inputs)?);
    let mut differences: Vec<_> = expected.differences(&outputs, tolerance).collect();
    let seeds = if tolerance == Tolerance::Exact { 0 } else { NOISE_SEEDS };
    let probes = STAND_INS
        .map(|number| (Some(number), None))
        .into_iter()
        .chain((0..seeds).map(|seed| (None, Some(seed))));
    let total = differences.len();
    for (undefined_as, noise) in probes {
        if differences.is_empty() {
            break;
        }
        // A probe may send the shader into an endless loop, and then shows nothing.
        if let Ok(probed) = run(original, entry, &Inputs { undefined_as, noise, ..inputs.clone() }) {
            let moves = expected.differences(&probed, Tolerance::Exact);
            let moved: HashMap<_, _> = moves.map(|moved| ((moved.place, moved.offset), moved)).collect();
            differences.retain(|difference| match moved.get(&(difference.place, difference.offset)) {
                Some(moved) => noise.is_some() && NOISE_MARGIN * distance(moved) < distance(difference),
                None => true,
            });
        }
    }
    Ok(Verdict { outputs, difference: differences.first().copied(), excused: total - differences.len() })
}

/// How far apart two floats are. Any other difference is total.
fn distance(&Difference { scalar, expected, found, .. }: &Difference) -> f64 {
    let floats = expected.zip(found).filter(|_| scalar.class == Class::Float);
    floats.map_or(f64::NAN, |(a, b)| scalar.to_float(a) - scalar.to_float(b)).abs().min(f64::INFINITY)
}

/// Whether an operation rounds, so that a driver or an optimiser may change the last bits of its result.
pub(super) fn rounds(op: Op) -> bool {
    use Op::*;
    !op.is_correctly_rounded() && op != Round || matches!(op, FAdd | FSub | FMul | MatScale | Outer)
}

/// Moves each float by up to four units in the last place. Equal floats move together, and those that are
/// short enough to be exact stay.
pub(super) fn disturb(number: &mut Number, seed: u64) {
    let scalar = number.shape.scalar;
    if scalar.class != Class::Float {
        return;
    }
    for lane in &mut number.lanes {
        let moved = lane.wrapping_add(super::random::scramble(*lane ^ seed << 32) % 9).wrapping_sub(4);
        let is_normal = |lane| scalar.to_float(lane).is_finite() && lane & scalar.nearest(f64::INFINITY) != 0;
        if lane.trailing_zeros() < u32::from(scalar.bits) * 3 / 8 && is_normal(*lane) && is_normal(moved) {
            *lane = moved;
        }
    }
}
