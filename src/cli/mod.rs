//! The command line.

mod files;
mod opt;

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
}

pub fn main() -> ExitCode {
    let outcome = match Arguments::parse().command {
        Command::Opt(arguments) => opt::run(&arguments),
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
