//! `shaderegg opt`.

use super::files;
use super::options::Options;
use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use shaderegg::{Optimizer, Stats, Target};
use std::fmt::Write;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub struct Arguments {
    /// A SPIR-V file, or a folder of .spv files
    #[arg(value_name = "IN")]
    input: PathBuf,
    /// The file to write, or the folder that mirrors IN; it may be IN itself
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// The hardware to choose for: spirv (any GPU), gfx1030, hsw or bdw
    #[arg(long, value_name = "T", default_value_t)]
    target: Target,
    #[command(flatten)]
    options: Options,
    /// Write a JSON line for each module: costs, why rewriting stopped, and the rules applied
    #[arg(long, value_name = "FILE")]
    stats: Option<PathBuf>,
    /// Print the estimated cost before and after on each target
    #[arg(long)]
    costs: bool,
    /// How many modules to optimise at once [default: one for each core]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
}

#[derive(serde::Serialize)]
struct Record {
    file: String,
    #[serde(flatten)]
    stats: Stats,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let optimizer = arguments.options.optimizer(arguments.target)?;
    if !arguments.input.is_dir() {
        let record = optimize_file(arguments, &optimizer, &arguments.input, &arguments.output)?;
        return summarise(arguments, record.as_slice());
    }
    // Results of an earlier run in a folder inside the input are not inputs.
    let [from, to] = [&arguments.input, &arguments.output].map(|path| path.canonicalize().ok());
    let nested = from.zip(to).and_then(|(from, to)| {
        Some(arguments.input.join(to.strip_prefix(&from).ok().filter(|_| to != from)?))
    });
    let mut inputs = files::under(&arguments.input, "spv")?;
    inputs.retain(|input| nested.as_ref().is_none_or(|nested| !input.starts_with(nested)));
    ensure!(!inputs.is_empty(), "{}: there is no .spv file in this folder", arguments.input.display());
    let optimize = |input: &PathBuf| {
        let output = arguments.output.join(input.strip_prefix(&arguments.input)?);
        let folder = output.parent().unwrap_or(&arguments.output);
        std::fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
        optimize_file(arguments, &optimizer, input, &output)
    };
    let pool =
        rayon::ThreadPoolBuilder::new().num_threads(arguments.jobs.map_or(0, NonZeroUsize::get)).build()?;
    let outcomes: Vec<_> = pool.install(|| inputs.par_iter().with_max_len(1).map(optimize).collect());
    let written: Vec<_> =
        outcomes.into_iter().filter_map(|outcome| outcome.inspect_err(super::report).ok()).collect();
    let failures = inputs.len() - written.len();
    summarise(arguments, &written.into_iter().flatten().collect::<Vec<_>>())?;
    ensure!(failures == 0, "{failures} of {} modules could not be optimised", inputs.len());
    Ok(())
}

/// Gives the statistics if they are wanted.
fn optimize_file(
    arguments: &Arguments,
    optimizer: &Optimizer,
    input: &Path,
    output: &Path,
) -> Result<Option<Record>> {
    let file = input.display().to_string();
    let _span = tracing::info_span!("module", file).entered();
    let result = optimizer.run(files::read_module(input)?).with_context(|| file.clone())?;
    if let Some(reason) = result.unchanged() {
        eprintln!("warning: {file}: left unchanged, because {reason}");
    }
    files::write(output, &result.to_spirv())?;
    Ok((arguments.costs || arguments.stats.is_some()).then(|| Record { file, stats: result.stats().clone() }))
}

fn summarise(arguments: &Arguments, records: &[Record]) -> Result<()> {
    if let Some(path) = &arguments.stats {
        let lines = records.iter().map(|record| serde_json::to_string(record).map(|line| line + "\n"));
        files::write(path, lines.collect::<Result<String, _>>()?.as_bytes())?;
    }
    if arguments.costs {
        let mut table = format!("{:<8} {:>10} {:>10} {:>6}\n", "target", "before", "after", "ratio");
        for target in Target::ALL {
            let costs = records.iter().filter_map(|record| record.stats.costs.get(&target));
            let (before, after) =
                costs.fold((0.0, 0.0), |(before, after), costs| (before + costs.before, after + costs.after));
            writeln!(
                table,
                "{target:<8} {before:>10.1} {after:>10.1} {:>6.2}",
                if before > 0.0 { after / before } else { 1.0 }
            )?;
        }
        std::io::Write::write_all(&mut std::io::stdout(), table.as_bytes())?;
    }
    Ok(())
}
