//! The command line.

mod files;
mod opt;
mod run;

use clap::{Parser, Subcommand};
use std::process::ExitCode;

/// Optimises SPIR-V shaders by searching their algebra.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Optimise a module, or every .spv file under a folder
    Opt(opt::Arguments),
    /// Run a shader on the reference interpreter, and print its outputs as JSON
    Run(run::Arguments),
}

pub fn main() -> ExitCode {
    let outcome = match Arguments::parse().command {
        Command::Opt(arguments) => opt::run(&arguments),
        Command::Run(arguments) => run::run(&arguments),
    };
    outcome.map_or_else(
        |error| {
            report(&error);
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn report(error: &anyhow::Error) {
    eprintln!("error: {error:#}");
}
