//! The options that set up an optimiser.

use super::files;
use anyhow::{Context, Result, ensure};
use shaderegg::rules::RuleSet;
use shaderegg::{FloatPolicy, Optimizer, Target};
use std::path::PathBuf;

#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub enum Float {
    /// Change float results as far as Vulkan lets a driver
    #[default]
    Vulkan,
    /// Keep float results to the bit
    Exact,
}

#[derive(clap::Args)]
pub struct Options {
    /// How far float results may change
    #[arg(long, value_enum, default_value_t)]
    pub float: Float,
    /// Add the rules in a file, or in each .rules file under a folder
    #[arg(long, value_name = "PATH")]
    rules: Vec<PathBuf>,
    /// Start with no rules
    #[arg(long)]
    no_builtin_rules: bool,
}

impl Options {
    pub fn optimizer(&self, target: Target) -> Result<Optimizer> {
        let optimizer = Optimizer::new(target).float(match self.float {
            Float::Vulkan => FloatPolicy::Vulkan,
            Float::Exact => FloatPolicy::Exact,
        });
        if self.rules.is_empty() && !self.no_builtin_rules {
            return Ok(optimizer);
        }
        let mut rules = if self.no_builtin_rules { RuleSet::empty() } else { RuleSet::built_in() };
        for path in &self.rules {
            let found = if path.is_dir() { files::under(path, "rules")? } else { vec![path.clone()] };
            ensure!(!found.is_empty(), "{}: there is no .rules file in this folder", path.display());
            for file in found {
                let name = file.display().to_string();
                rules.add(&name, &std::fs::read_to_string(&file).with_context(|| name.clone())?)?;
            }
        }
        Ok(optimizer.rules(rules))
    }
}
