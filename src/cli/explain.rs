//! `shaderegg explain`.

use super::options::Options;
use super::{files, print};
use anyhow::{Context, Result};
use shaderegg::workbench::{Step, explain};
use shaderegg::{Costs, Target};
use std::fmt::Write;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Arguments {
    /// A SPIR-V file, or IR text in a file named *.ir
    #[arg(value_name = "IN")]
    input: PathBuf,
    /// The hardware to choose for: spirv (any GPU), gfx1030, hsw or bdw
    #[arg(long, value_name = "T", hide_possible_values = true, default_value_t)]
    target: Target,
    #[command(flatten)]
    options: Options,
    /// Write the e-graphs as Graphviz, with the chosen nodes filled
    #[arg(long, value_name = "FILE")]
    dot: Option<PathBuf>,
    /// Leave out the code before and after
    #[arg(long)]
    no_code: bool,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let (optimizer, module) =
        (arguments.options.optimizer(arguments.target)?, files::read_module_or_text(&arguments.input)?);
    let explanation =
        explain(&optimizer, module.clone()).with_context(|| arguments.input.display().to_string())?;
    if let Some(path) = &arguments.dot {
        files::keep_apart("--dot", path, "the input", &[&arguments.input])?;
        files::write(path, explanation.dot.as_bytes())?;
    }
    let (result, mut text) = (&explanation.result, String::new());
    if let Some(reason) = result.unchanged() {
        return Ok(print(format!("Left unchanged, because {reason}\n"))?);
    }
    if !arguments.no_code {
        writeln!(text, "== Before\n{module}\n== After\n{}", result.module())?;
    }
    for (nth, steps) in explanation.steps.iter().enumerate().filter(|(_, steps)| !steps.is_empty()) {
        writeln!(text, "== Changes in e-graph {}", nth + 1)?;
        let mut last = "";
        for Step { rule, is_backwards, before, after } in steps {
            if std::mem::replace(&mut last, after) != before {
                writeln!(text, "  {before}")?;
            }
            writeln!(text, "    = {after}    by {rule}{}", if *is_backwards { ", backwards" } else { "" })?;
        }
        writeln!(text)?;
    }
    let stats = result.stats();
    writeln!(text, "== Rules and passes that shaped the output")?;
    stats.applied.iter().try_for_each(|(id, times)| writeln!(text, "{times:>8}  {id}"))?;
    writeln!(text, "\n== Estimated instructions, chosen for {}", stats.target)?;
    writeln!(text, "{:<8} {:>10} {:>10}", "target", "before", "after")?;
    for (target, Costs { before, after }) in &stats.costs {
        writeln!(text, "{target:<8} {before:>10.1} {after:>10.1}")?;
    }
    if stats.costs.is_empty() {
        writeln!(text, "({})", super::opt::NO_COST)?;
    }
    Ok(print(text)?)
}
