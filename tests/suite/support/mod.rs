//! What the tests share.

pub mod emitted;
pub mod meanings;
pub mod seeded;
pub mod tools;

use shaderegg::interp::{self, Inputs, Tolerance};
use shaderegg::{Module, Optimized, Optimizer};
use std::ops::Range;

/// A number from an environment variable.
pub fn setting(name: &str, default: u64) -> u64 {
    let parse = |text: String| text.parse().unwrap_or_else(|_| panic!("{name} is not a number"));
    std::env::var(name).map_or(default, parse)
}

/// Reads a binary that must be understood.
pub fn read(binary: &[u8]) -> Result<Module, String> {
    let module = Module::from_spirv(binary).map_err(|error| format!("reading: {error}"))?;
    match module.verbatim {
        Some(verbatim) => Err(format!("not understood: {}", verbatim.reason)),
        None => Ok(module),
    }
}

/// Optimises a module that must not come out unchanged.
pub fn optimise(optimizer: &Optimizer, module: &Module) -> Result<Optimized, String> {
    let result = optimizer.run(module.clone()).map_err(|error| error.to_string())?;
    match result.unchanged() {
        Some(reason) => Err(format!("left unchanged: {reason}")),
        None => Ok(result),
    }
}

/// Seeded inputs for an entry point. Only a comparison to the bit gets extreme values.
pub fn inputs(module: &Module, entry: usize, tolerance: Tolerance, seed: u64) -> Result<Inputs, String> {
    let generate = if tolerance == Tolerance::Exact { Inputs::random } else { Inputs::tame };
    Ok(Inputs {
        subgroup_size: if seed.is_multiple_of(2) { 32 } else { 4 },
        max_steps: 5_000_000,
        // Otherwise an undefined result, such as that of an oversized shift, could happen to be right.
        undefined_as: Some(3),
        ..generate(module, entry, seed).map_err(|error| error.to_string())?
    })
}

/// Checks that each entry point of `after` computes all that `before` pins down.
pub fn agree(before: &Module, after: &Module, tolerance: Tolerance, seeds: Range<u64>) -> Result<(), String> {
    for entry in 0..before.entry_points.len() {
        for seed in seeds.clone() {
            let inputs = inputs(before, entry, tolerance, seed)?;
            let verdict =
                interp::check(before, after, entry, &inputs, tolerance).map_err(|e| e.to_string())?;
            if let Some(difference) = verdict.difference {
                return Err(format!("with the inputs of seed {seed}, {difference}"));
            }
        }
    }
    Ok(())
}
