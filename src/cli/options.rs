//! The options that set up an optimiser.

use super::rule_file::RuleFile;
use anyhow::{Context, Result};
use shaderegg::rules::RuleSet;
use shaderegg::{Effort, FloatPolicy, Module, Optimizer, Target};
use std::io::Write;
use std::path::PathBuf;

#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub enum Float {
    /// Change float results as far as Vulkan lets a driver
    #[default]
    Vulkan,
    /// Keep float results to the bit
    Exact,
}

impl From<Float> for FloatPolicy {
    fn from(float: Float) -> Self {
        match float {
            Float::Vulkan => Self::Vulkan,
            Float::Exact => Self::Exact,
        }
    }
}

#[derive(clap::Args)]
pub struct Options {
    /// How far float results may change
    #[arg(long, value_enum, default_value_t)]
    pub float: Float,
    /// How hard to search
    #[arg(long, value_enum, default_value_t)]
    effort: Effort,
    /// Add a .rules file or a .costs table, or each one under a folder
    #[arg(long, value_name = "PATH")]
    rules: Vec<PathBuf>,
    /// Start with no rules
    #[arg(long)]
    no_builtin_rules: bool,
    /// Freeze a specialisation constant
    #[arg(long, value_name = "ID=VALUE", value_parser = specialization)]
    spec_const: Vec<(u32, String)>,
    /// Switch off a pass or a rule
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    disable: Vec<String>,
    /// Print the IR to standard error each time that this phase has run
    #[arg(long, value_name = "PHASE", value_delimiter = ',', value_parser = phases())]
    print_after: Vec<String>,
}

fn phases() -> clap::builder::PossibleValuesParser {
    ["all"].iter().chain(Optimizer::PHASES).copied().into()
}

fn specialization(text: &str) -> Result<(u32, String)> {
    let (id, value) = text.split_once('=').context("expected ID=VALUE, as in 3=true")?;
    Ok((id.trim().parse().context("the id is not a number")?, value.trim().to_owned()))
}

impl Options {
    pub fn optimizer(&self, target: Target) -> Result<Optimizer> {
        let mut optimizer = self.with_rules(target)?;
        for (id, value) in &self.spec_const {
            optimizer = optimizer.specialize(*id, value);
        }
        for name in &self.disable {
            optimizer = optimizer.disable(name)?;
        }
        let shown = self.print_after.clone();
        Ok(optimizer.after_each_phase(move |phase, module| {
            if shown.iter().any(|name| name == phase || name == "all") {
                // A closed pipe only means that the reader has seen enough.
                _ = std::io::stderr().write_all(format!("; after {phase}\n{module}\n").as_bytes());
            }
        }))
    }

    /// `module` with nothing done to it but freezing the constants that were given.
    pub fn specialized(&self, module: Module) -> Result<Module> {
        if self.spec_const.is_empty() {
            return Ok(module);
        }
        let others = Optimizer::PHASES.iter().filter(|&&phase| phase != "specialize");
        let optimizer = others.copied().try_fold(Optimizer::new(Target::default()), Optimizer::disable)?;
        let optimizer =
            self.spec_const.iter().fold(optimizer, |optimizer, (id, value)| optimizer.specialize(*id, value));
        Ok(optimizer.run(module)?.module().clone())
    }

    fn with_rules(&self, target: Target) -> Result<Optimizer> {
        let optimizer = Optimizer::new(target).float(self.float.into()).effort(self.effort);
        let has_built_in_rules = self.rules.is_empty() && !self.no_builtin_rules;
        Ok(if has_built_in_rules { optimizer } else { optimizer.rules(self.rule_set()?) })
    }

    fn rule_set(&self) -> Result<RuleSet> {
        let mut rules = if self.no_builtin_rules { RuleSet::empty() } else { RuleSet::built_in() };
        RuleFile::read_all(&self.rules)?.iter().try_for_each(|file| file.add_to(&mut rules))?;
        Ok(rules)
    }
}
