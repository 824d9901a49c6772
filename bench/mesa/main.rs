//! Runs the code of Mesa's compilers on the emulators, and compares it with the interpreter.
//!
//!     vkjudge stats --driver aco --legacy-vertex --repeats 0 --asm ASM CORPUS > STATS
//!     vkjudge stats --driver hsw --repeats 0 --asm ASM CORPUS > STATS     # or bdw
//!     cargo run --profile quick --example mesa -- CORPUS ASM STATS [PART-OF-NAME]
//!
//! It prints a line for each module, and then the count of each verdict. `SEED` chooses the inputs.

mod aco;
mod hasvk;
mod table;
mod usage;

use anyhow::{Context, Result, bail};
use serde::Deserialize;
use shaderegg::Module;
use shaderegg::emulation::{Emulated, Schedule, Shader};
use shaderegg::i965::isa::Generation;
use shaderegg::interp::{Data, Inputs, Slot, Tolerance};
use shaderegg::ir::spv::{BuiltIn, Op};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// From best to worst. `unsettled` values differ, but the module leaves them undefined or to rounding; `linked` code
/// leaves some outputs to the next stage; `racy` code agrees only with its waves in lock step; `driver` code needs data
/// of the driver's that a listing lacks; the interpreter cannot run what is `skipped`.
const VERDICTS: [&str; 8] =
    ["same", "unsettled", "linked", "racy", "driver", "different", "trapped", "skipped"];

/// One of [`VERDICTS`], and the details.
type Verdict = (&'static str, String);

/// A line of `vkjudge stats`.
#[derive(Deserialize)]
struct Compiled {
    file: PathBuf,
    driver: String,
    width: u32,
    #[serde(default, alias = "workgroup_memory_size")]
    lds_size: u32,
    #[serde(alias = "scratch_memory_size")]
    scratch_size: u32,
}

/// What `vkjudge` saved of a program.
struct Saved {
    code: Vec<u32>,
    listing: String,
}

impl Saved {
    fn read(stem: &Path, variant: &str) -> std::io::Result<Self> {
        let bytes = std::fs::read(stem.with_extension(format!("{variant}.bin")))?;
        let listing = std::fs::read_to_string(stem.with_extension(format!("{variant}.s")))?;
        Ok(Self { code: bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect(), listing })
    }
}

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [corpus, listings, stats, filter @ ..] = &arguments[..] else {
        bail!("usage: mesa CORPUS ASM STATS [NAME]")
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

fn judge(compiled: &Compiled, stem: &Path, seed: u64) -> Result<Verdict> {
    let mut module = Module::from_spirv(&with_coarse_derivatives(std::fs::read(&compiled.file)?))?;
    usage::drop_point_size(&mut module);
    usage::unbind_unused(&mut module);
    let mut inputs = match Inputs::finishing(&module, 0, seed, false) {
        Ok((inputs, _)) => inputs,
        Err(error) => return Ok(("skipped", error.to_string())),
    };
    // The pipeline has one view.
    inputs.stage.insert(Slot::BuiltIn(BuiltIn::ViewIndex), Data::default());
    match &*compiled.driver {
        "hsw" => hasvk::judge(compiled, stem, &module, inputs, Generation::Haswell),
        "bdw" => hasvk::judge(compiled, stem, &module, inputs, Generation::Broadwell),
        _ => aco::judge(compiled, stem, &module, &inputs),
    }
}

fn compare<D: Emulated>(shader: Shader<D>, inputs: &Inputs) -> Verdict {
    match shader.compare(&shader.adapt(inputs.clone()), Tolerance::VULKAN) {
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
