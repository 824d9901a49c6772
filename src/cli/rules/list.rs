//! `shaderegg rules list`.

use crate::cli::print;
use crate::cli::rule_file::RuleFile;
use anyhow::Result;
use shaderegg::Target;
use shaderegg::ir::Op;
use shaderegg::rules::{IN_RUST, Query, RuleSet};
use shaderegg::workbench::typings;
use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Arguments {
    /// Rule files and cost tables, or folders of them [default: the built-in ones]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// List the operations that rules are made of
    #[arg(long, group = "subject")]
    operations: bool,
    /// List what conditions can ask about matched values
    #[arg(long, group = "subject")]
    conditions: bool,
    /// List each target's costs, with the changes that PATH makes
    #[arg(long, group = "subject")]
    costs: bool,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let (files, mut text) = (RuleFile::given_or_built_in(&arguments.paths)?, String::new());
    if arguments.operations {
        writeln!(text, "{:<14} {:<32} meaning, with operands a, b, c, d", "operation", "simplest typing")?;
        for &op in Op::ALL {
            writeln!(text, "{:<14} {:<32} {}", op.name(), typings(op).0, op.description())?;
        }
    } else if arguments.conditions {
        for query in Query::ALL {
            let form = format!("({} {})", query.name(), ["a", "b", "c", "d"][..query.arity()].join(" "));
            writeln!(text, "{form:<18} {}", query.description())?;
        }
        writeln!(
            text,
            "{:<18} Whether `a` has this type or, for a scalar type, has lanes of it.",
            "(is TYPE a)"
        )?;
        writeln!(text, "{:<18} `a`, with this type where `a` does not settle its own.", "(as TYPE a)")?;
    } else if arguments.costs {
        list_costs(&files, &mut text)?;
    } else {
        for definition in files.iter().flat_map(RuleFile::definitions) {
            writeln!(text, "{}", definition?.rule)?;
        }
        for [id, what, test] in IN_RUST.iter().filter(|_| arguments.paths.is_empty()) {
            writeln!(text, "; {id} is written in Rust, with the property test {test}. {what}")?;
        }
    }
    Ok(print(text)?)
}

fn list_costs(files: &[RuleFile], text: &mut String) -> Result<()> {
    let mut rules = RuleSet::empty();
    files.iter().filter(|file| file.is_cost_table).try_for_each(|file| file.add_to(&mut rules))?;
    list_table("instructions a lane", &Target::ALL, |target| rules.costs(target), text)?;
    writeln!(
        text,
        "Without an entry, a primitive costs 1, and any other operation what its definition does.\n"
    )?;
    let back_ends = Target::ALL.into_iter().filter(|&target| target != Target::Spirv).collect::<Vec<_>>();
    list_table("in the back end", &back_ends, |target| rules.costs_for_selection(target), text)?;
    Ok(writeln!(text, "Without an entry, an operation costs 1.")?)
}

fn list_table(
    title: &str,
    targets: &[Target],
    costs: impl Fn(Target) -> Vec<(&'static str, f64)>,
    text: &mut String,
) -> Result<()> {
    let mut rows: BTreeMap<&str, Vec<String>> = BTreeMap::new();
    for (column, &target) in targets.iter().enumerate() {
        for (name, cost) in costs(target) {
            rows.entry(name).or_insert_with(|| vec!["-".into(); targets.len()])[column] = cost.to_string();
        }
    }
    for (name, cells) in [(title, targets.iter().map(Target::to_string).collect())].into_iter().chain(rows) {
        writeln!(text, "{name:<24}{}", cells.iter().map(|cell| format!("{cell:>9}")).collect::<String>())?;
    }
    Ok(())
}
