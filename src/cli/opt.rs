//! `shaderegg opt`.

use super::batch::{self, Batch, Record};
use super::options::Options;
use super::{files, print, progress, spirv_opt};
use anyhow::{Context, Result};
use shaderegg::{Optimized, Optimizer, Stats, Target};
use std::fmt::Write;
use std::path::{Path, PathBuf};

/// Why a module that was optimised has no costs.
pub const NO_COST: &str = "no cost is estimated, because calls remain past the limit on inlining";

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    batch: Batch,
    #[command(flatten)]
    settings: Settings,
}

/// The options that `report` takes too.
#[derive(clap::Args)]
pub struct Settings {
    /// The hardware to choose for: spirv (any GPU), gfx1030, hsw or bdw
    #[arg(long, value_name = "T", hide_possible_values = true, default_value_t)]
    pub target: Target,
    #[command(flatten)]
    pub options: Options,
    /// Write a JSON line for each module: costs, why rewriting stopped, and the rules applied
    #[arg(long, value_name = "FILE")]
    pub stats: Option<PathBuf>,
    /// Print the estimated cost before and after on each target
    #[arg(long)]
    costs: bool,
    /// Remove the descriptor bindings that no code uses
    #[arg(long)]
    remove_unused_bindings: bool,
    #[command(flatten)]
    flags: spirv_opt::Flags,
}

pub fn run(Arguments { batch, settings }: &Arguments) -> Result<()> {
    let optimizer = settings.optimizer()?;
    let optimize = |input: &Path, output: &Path| optimize_file(settings, &optimizer, input, output);
    let summarise = |records: &[Record<Stats>]| settings.summarise(records, batch.is_piped());
    batch.run("optimised", &["spv"], settings.stats.as_deref(), optimize, summarise)
}

/// Gives the statistics if they are wanted.
fn optimize_file(
    settings: &Settings,
    optimizer: &Optimizer,
    input: &Path,
    output: &Path,
) -> Result<Option<Record<Stats>>> {
    let file = files::name(input);
    let _span = tracing::info_span!("module", file).entered();
    let result = settings.optimize(optimizer, &files::read(input)?).with_context(|| file.clone())?;
    if let Some(reason) = result.unchanged() {
        let kept = match (settings.flags.strip_debug, settings.removes_unused_bindings()) {
            (true, true) => ". Debug information and unused bindings were not removed",
            (true, false) => ". Debug information was not removed",
            (false, true) => ". Unused bindings were not removed",
            (false, false) => "",
        };
        progress::say(format_args!("warning: {file}: left unchanged, because {reason}{kept}"));
    }
    files::write(output, &result.to_spirv())?;
    Ok((settings.costs || settings.stats.is_some()).then(|| Record { file, stats: result.stats().clone() }))
}

impl Settings {
    fn removes_unused_bindings(&self) -> bool {
        self.remove_unused_bindings && !self.flags.preserve_bindings
    }

    pub fn optimizer(&self) -> Result<Optimizer> {
        let optimizer = self.options.optimizer(self.target)?.smallest(self.flags.smallest);
        Ok(optimizer
            .strip_debug(self.flags.strip_debug)
            .remove_unused_bindings(self.removes_unused_bindings()))
    }

    /// Optimises a module, if its version suits the environment.
    pub fn optimize(&self, optimizer: &Optimizer, binary: &[u8]) -> Result<Optimized> {
        let result = optimizer.run_spirv(binary)?;
        self.flags.check_version(result.module().minor_version)?;
        Ok(result)
    }

    /// Writes the statistics and prints the costs, if they are wanted. `is_piped` says that standard output is taken.
    pub fn summarise(&self, records: &[Record<Stats>], is_piped: bool) -> Result<()> {
        batch::write_records(self.stats.as_deref(), records)?;
        if !self.costs {
            return Ok(());
        }
        for Record { file, stats } in records {
            if stats.costs.is_empty() && stats.unchanged.is_none() {
                progress::say(format_args!("warning: {file}: {NO_COST}"));
            }
        }
        let mut table = format!("{:<8} {:>10} {:>10} {:>6}\n", "target", "before", "after", "ratio");
        for target in Target::ALL {
            let costs = records.iter().filter_map(|record| record.stats.costs.get(&target));
            match costs.map(|costs| (costs.before, costs.after)).reduce(|a, b| (a.0 + b.0, a.1 + b.1)) {
                Some((before, after)) => {
                    let ratio = if before > 0.0 { after / before } else { 1.0 };
                    writeln!(table, "{target:<8} {before:>10.1} {after:>10.1} {ratio:>6.2}")?;
                }
                None => writeln!(table, "{target:<8} {0:>10} {0:>10} {0:>6}", "-")?,
            }
        }
        if is_piped {
            progress::say(table.trim_end())
        } else {
            print(table)?
        }
        Ok(())
    }
}
