//! `shaderegg rules check`.

use crate::cli::print;
use crate::cli::rule_file::RuleFile;
use anyhow::Result;
use hashbrown::HashMap;
use rayon::prelude::*;
use shaderegg::rules::{Definition, RuleError, RuleSet};
use shaderegg::workbench::{Solver, check};
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Arguments {
    /// Rule files and cost tables, or folders of them [default: the built-in rules]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Check the rules as they would run without the built-in ones
    #[arg(long)]
    no_builtin_rules: bool,
}

/// Says whether there was no error.
pub fn run(arguments: &Arguments) -> Result<bool> {
    let files = RuleFile::given_or_built_in(&arguments.paths)?;
    let mut rules = if arguments.no_builtin_rules { RuleSet::empty() } else { RuleSet::built_in() };
    let (mut errors, mut definitions) = (Vec::<RuleError>::new(), Vec::<Definition>::new());
    errors.extend(
        files.iter().filter(|file| file.is_cost_table).filter_map(|file| file.add_to(&mut rules).err()),
    );
    let mut first_of = HashMap::new();
    for definition in files.iter().flat_map(RuleFile::definitions) {
        let Ok(definition) = definition.map_err(|error| errors.push(error)) else { continue };
        let first = *first_of.entry(definition.rule.name.clone()).or_insert(definitions.len());
        match definitions.get(first).map(|first| first.error("")) {
            Some(RuleError { file, line, .. }) => {
                errors.push(
                    definition.error(format!(
                        "this replaces the rule of the same name at {file}:{line}; rename one"
                    )),
                );
            }
            None => definitions.push(definition),
        }
    }
    rules.add_untested(definitions.iter().map(|definition| definition.rule.clone()).collect());
    let solver = Solver::new("z3", Solver::BUDGET).ok();
    let problems: Vec<_> =
        definitions.par_iter().map(|it| check(&it.rule, &rules, solver.as_ref())).collect();
    for (definition, problems) in definitions.iter().zip(problems) {
        for problem in problems {
            match (definition.error(problem.message), problem.is_certain) {
                (error, true) => errors.push(error),
                (doubt, false) => eprintln!("warning: {doubt}"),
            }
        }
    }
    errors.sort_by_key(|error| (files.iter().position(|file| file.name == error.file), error.line));
    errors.iter().for_each(|error| eprintln!("error: {error}"));
    let examples = definitions.iter().map(|definition| definition.rule.examples.len()).sum::<usize>();
    print(format!("rules: {}, examples: {examples}, errors: {}\n", definitions.len(), errors.len()))?;
    Ok(errors.is_empty())
}
