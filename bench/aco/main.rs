//! Runs the code of Mesa's compiler, ACO, on the emulator, and compares it with the interpreter.
//!
//!     vkjudge stats --driver aco --legacy-vertex --repeats 0 --asm ASM CORPUS > STATS
//!     cargo run --profile quick --example aco -- CORPUS ASM STATS [PART-OF-NAME]
//!
//! It prints a line for each module, and then the count of each verdict. `SEED` chooses the inputs.

mod usage;

use anyhow::{Context, Result, bail};
use serde::Deserialize;
use shaderegg::Module;
use shaderegg::amd::abi::Description;
use shaderegg::amd::emulator::{Error, Schedule, Shader};
use shaderegg::amd::isa::WaveSize;
use shaderegg::interp::{Data, Inputs, Slot, Tolerance};
use shaderegg::ir::spv::{BuiltIn, Op};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// From best to worst. `unsettled` values differ, but the module leaves them undefined or to rounding; `racy`
/// code agrees only with its waves in lock step; the interpreter cannot run what is `skipped`.
const VERDICTS: [&str; 6] = ["same", "unsettled", "racy", "different", "trapped", "skipped"];

/// A line of `vkjudge stats`.
#[derive(Deserialize)]
struct Compiled {
    file: PathBuf,
    width: u32,
    lds_size: u32,
    scratch_size: u32,
}

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [corpus, listings, stats, filter @ ..] = &arguments[..] else {
        bail!("usage: aco CORPUS ASM STATS [NAME]")
    };
    let seed = std::env::var("SEED").map_or(Ok(0), |seed| seed.parse())?;
    let mut counts = BTreeMap::<_, u32>::new();
    for line in std::fs::read_to_string(stats)?.lines() {
        // A module that Mesa did not compile has no statistics.
        let Ok(compiled) = serde_json::from_str::<Compiled>(line) else { continue };
        let name = compiled.file.strip_prefix(corpus)?;
        if filter.iter().all(|part| name.to_string_lossy().contains(part)) {
            let (verdict, detail) = judge(&compiled, &Path::new(listings).join(name), seed)
                .with_context(|| name.display().to_string())?;
            println!("{verdict:10} {} {detail}", name.display());
            *counts.entry(verdict).or_default() += 1;
        }
    }
    println!("{}", serde_json::to_string(&counts)?);
    Ok(())
}

fn judge(compiled: &Compiled, stem: &Path, seed: u64) -> Result<(&'static str, String)> {
    let saved = |extension: &str| stem.with_extension(format!("wave{}.{extension}", compiled.width));
    let code: Vec<u32> =
        std::fs::read(saved("bin"))?.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect();
    let mut module = Module::from_spirv(&with_coarse_derivatives(std::fs::read(&compiled.file)?))?;
    usage::drop_point_size(&mut module);
    usage::unbind_unused(&mut module);
    let wave = if compiled.width == 32 { WaveSize::Wave32 } else { WaveSize::Wave64 };
    let constant_data = constant_data(&std::fs::read_to_string(saved("s"))?);
    let (lds_bytes, scratch_bytes) = (compiled.lds_size, compiled.scratch_size / compiled.width);
    let verdicts = usage::describe(&compiled.file, &module, wave)?.into_iter().map(|description| {
        let description =
            Description { lds_bytes, scratch_bytes, constant_data: constant_data.clone(), ..description };
        compare(Shader { code: &code, description: &description, module: &module, entry: 0 }, seed)
    });
    verdicts
        .min_by_key(|(verdict, _)| VERDICTS.iter().position(|known| known == verdict))
        .context("no description")
}

fn compare(shader: Shader, seed: u64) -> (&'static str, String) {
    let compared =
        Inputs::finishing(shader.module, 0, seed, false).map_err(Error::from).and_then(|(mut inputs, _)| {
            // The pipeline has one view.
            inputs.stage.insert(Slot::BuiltIn(BuiltIn::ViewIndex), Data::default());
            shader.compare(&shader.adapt(inputs), Tolerance::VULKAN)
        });
    match compared {
        Err(error @ Error::Interpreter(_)) => ("skipped", error.to_string()),
        Err(error) => ("trapped", error.to_string()),
        Ok(comparison) => match comparison.verdict.difference {
            Some(difference) => ("different", difference.to_string()),
            None if comparison.schedule == Schedule::LockStep => ("racy", String::new()),
            None if comparison.verdict.excused > 0 => {
                ("unsettled", format!("{} values", comparison.verdict.excused))
            }
            None => ("same", String::new()),
        },
    }
}

/// Makes coarse the derivatives that may be either, as Mesa does. The interpreter makes them fine.
fn with_coarse_derivatives(mut binary: Vec<u8>) -> Vec<u8> {
    let (words, mut at) = (binary.as_chunks_mut().0, 5);
    while let Some(bytes) = words.get_mut(at) {
        let word = u32::from_le_bytes(*bytes);
        if (Op::DPdx as u32..=Op::Fwidth as u32).contains(&(word & 0xffff)) {
            *bytes = (word + Op::DPdxCoarse as u32 - Op::DPdx as u32).to_le_bytes();
        }
        at += (word >> 16).max(1) as usize;
    }
    binary
}

/// The words that a listing has after its code, on lines such as `[000032] 00000009 00000001`.
fn constant_data(listing: &str) -> Vec<u32> {
    let rows = listing.lines().filter(|line| line.starts_with('['));
    rows.flat_map(|row| row.split_whitespace().filter_map(|word| u32::from_str_radix(word, 16).ok()))
        .collect()
}
