//! `shaderegg rules`.

mod check;
mod impact;
mod list;
mod prove;

use anyhow::Result;
use std::process::ExitCode;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Find faults of syntax and type, failing examples, and rules that never fire or never stop
    Check(check::Arguments),
    /// Prove rules with z3, or print values at which they are false
    Prove(prove::Arguments),
    /// List rules, or the operations, conditions and costs that they work with
    List(list::Arguments),
    /// Optimise a corpus with and without some rules, and compare
    Impact(impact::Arguments),
}

pub fn run(command: &Command) -> Result<ExitCode> {
    let has_passed = match command {
        Command::Check(arguments) => check::run(arguments)?,
        Command::List(arguments) => list::run(arguments).map(|()| true)?,
        Command::Impact(arguments) => impact::run(arguments).map(|()| true)?,
        Command::Prove(arguments) => prove::run(arguments)?,
    };
    Ok(if has_passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
