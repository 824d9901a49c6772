//! `shaderegg opt`.

use super::batch::{self, Batch, Record};
use super::options::Options;
use super::{files, print, progress, spirv_opt};
use anyhow::{Context, Result, ensure};
use shaderegg::{Optimizer, Stats, Target};
use std::fmt::Write;
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    batch: Batch,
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
    /// Remove the descriptor bindings that no code uses
    #[arg(long)]
    remove_unused_bindings: bool,
    #[command(flatten)]
    flags: spirv_opt::Flags,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let has_piped_stats = arguments.stats.as_deref().is_some_and(files::is_stream);
    ensure!(!(has_piped_stats && arguments.batch.is_piped()), "-o and --stats cannot share standard output");
    let optimizer = arguments.options.optimizer(arguments.target)?;
    let optimizer = arguments.flags.apply(optimizer, arguments.remove_unused_bindings);
    let optimize = |input: &Path, output: &Path| optimize_file(arguments, &optimizer, input, output);
    arguments.batch.run("optimised", "spv", optimize, |records| summarise(arguments, records))
}

/// Gives the statistics if they are wanted.
fn optimize_file(
    arguments: &Arguments,
    optimizer: &Optimizer,
    input: &Path,
    output: &Path,
) -> Result<Option<Record<Stats>>> {
    let file = files::name(input);
    let _span = tracing::info_span!("module", file).entered();
    let result = optimizer.run_spirv(&files::read(input)?).with_context(|| file.clone())?;
    arguments.flags.check_version(result.module().minor_version).with_context(|| file.clone())?;
    if let Some(reason) = result.unchanged() {
        progress::say(format_args!("warning: {file}: left unchanged, because {reason}"));
    }
    files::write(output, &result.to_spirv())?;
    Ok((arguments.costs || arguments.stats.is_some()).then(|| Record { file, stats: result.stats().clone() }))
}

fn summarise(arguments: &Arguments, records: &[Record<Stats>]) -> Result<()> {
    batch::write_records(arguments.stats.as_deref(), records)?;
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
        if arguments.batch.is_piped() { progress::say(table.trim_end()) } else { print(table)? }
    }
    Ok(())
}
