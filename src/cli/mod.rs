//! The command line.

mod files;
mod opt;
mod options;
mod run;

use clap::{Parser, Subcommand};
use std::process::ExitCode;

/// Optimises SPIR-V shaders by searching their algebra.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Print how long each phase takes
    #[arg(long, global = true)]
    trace: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Optimise a module, or every .spv file under a folder
    Opt(opt::Arguments),
    /// Run a shader on the reference interpreter, and print its outputs as JSON
    Run(run::Arguments),
}

pub fn main() -> ExitCode {
    let arguments = Arguments::parse();
    if arguments.trace {
        let spans =
            tracing_subscriber::fmt().with_span_events(tracing_subscriber::fmt::format::FmtSpan::CLOSE);
        spans.with_writer(std::io::stderr).with_target(false).with_level(false).init();
    }
    let outcome = match arguments.command {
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
