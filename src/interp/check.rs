//! Compares two modules, leaving aside the values that the first does not pin down.

use super::{Difference, Inputs, Outputs, Result, Tolerance, run};
use crate::ir::{Class, Module};
use hashbrown::HashMap;

/// The numbers that stand for undefined values in turn: both booleans, and a small and a large number.
const STAND_INS: [u8; 3] = [3, 0, 250];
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
    let expected = run(original, entry, inputs)?;
    Ok(judge(original, entry, inputs, &expected, run(other, entry, inputs)?, tolerance))
}

/// Like [`check`], given what `original` wrote and what any other executor did.
pub fn judge(
    original: &Module,
    entry: usize,
    inputs: &Inputs,
    expected: &Outputs,
    outputs: Outputs,
    tolerance: Tolerance,
) -> Verdict {
    let mut differences: Vec<_> = expected.differences(&outputs, tolerance).collect();
    let seeds = if tolerance == Tolerance::Exact { 0 } else { NOISE_SEEDS };
    let probes = STAND_INS
        .map(|number| (Some(number), None))
        .into_iter()
        .chain((0..seeds).map(|seed| (inputs.undefined_as, Some(seed))));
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
    Verdict { outputs, difference: differences.first().copied(), excused: total - differences.len() }
}

/// How far apart two floats are. Any other difference is total.
fn distance(&Difference { scalar, expected, found, .. }: &Difference) -> f64 {
    let floats = expected.zip(found).filter(|_| scalar.class == Class::Float);
    floats.map_or(f64::NAN, |(a, b)| scalar.to_float(a) - scalar.to_float(b)).abs().min(f64::INFINITY)
}
