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
    let mut rows: BTreeMap<&str, [Option<f64>; Target::ALL.len()]> = BTreeMap::new();
    for target in Target::ALL {
        rules
            .costs(target)
            .into_iter()
            .for_each(|(name, cost)| rows.entry(name).or_default()[target as usize] = Some(cost));
    }
    writeln!(
        text,
        "{:<24}{}",
        "instructions a lane",
        Target::ALL.map(|target| format!("{target:>9}")).concat()
    )?;
    for (name, costs) in rows {
        let cells = costs.map(|cost| format!("{:>9}", cost.map_or("-".into(), |cost| cost.to_string())));
        writeln!(text, "{name:<24}{}", cells.concat())?;
    }
    Ok(writeln!(
        text,
        "Without an entry, a primitive costs 1, and any other operation what its definition does."
    )?)
}
