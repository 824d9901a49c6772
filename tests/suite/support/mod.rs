//! What the tests share.

pub mod tools;

use shaderegg::Module;
use shaderegg::interp::{self, Inputs, Tolerance};

/// Runs each entry point of two modules on the inputs that each of `seeds` gives, and says how they differ.
///
/// Only a comparison to the bit gets extreme inputs. The result says whether `before` did anything undefined.
pub fn compare_runs(
    before: &Module,
    after: &Module,
    tolerance: Tolerance,
    seeds: impl Iterator<Item = u64> + Clone,
) -> Result<bool, String> {
    let mut is_undefined = false;
    for (entry, seed) in
        (0..before.entry_points.len()).flat_map(|entry| seeds.clone().map(move |seed| (entry, seed)))
    {
        let generate = if tolerance == Tolerance::Exact { Inputs::random } else { Inputs::tame };
        let inputs = generate(before, entry, seed).map_err(|error| format!("no inputs: {error}"))?;
        let inputs =
            Inputs { subgroup_size: if seed % 2 == 0 { 32 } else { 4 }, max_steps: 5_000_000, ..inputs };
        let expected =
            interp::run(before, entry, &inputs).map_err(|error| format!("the original: {error}"))?;
        let found = interp::run(after, entry, &inputs).map_err(|error| format!("the result: {error}"))?;
        if let Some(difference) = expected.difference(&found, tolerance) {
            return Err(format!("with the inputs of seed {seed}, {difference}"));
        }
        is_undefined |= expected.undefined;
    }
    Ok(is_undefined)
}

/// A number from an environment variable.
pub fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name)
        .map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{name} is not a number")))
}
