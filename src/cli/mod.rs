//! The command line.

mod batch;
mod compile;
mod explain;
mod files;
mod opt;
mod options;
mod rule_file;
mod rules;
mod run;

use clap::{Parser, Subcommand};
use std::io::Write;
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
    /// Compile a module, or every .spv file under a folder, to machine code
    Compile(compile::Arguments),
    /// Run a shader on the reference interpreter, and print its outputs as JSON
    Run(run::Arguments),
    /// Show the code before and after, the rules behind each change, and the costs
    Explain(explain::Arguments),
    /// Check, prove, list and measure rewrite rules
    #[command(subcommand)]
    Rules(rules::Command),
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
        Command::Compile(arguments) => compile::run(&arguments),
        Command::Explain(arguments) => explain::run(&arguments),
        Command::Rules(command) => return rules::run(&command).unwrap_or_else(fail),
        Command::Run(arguments) => run::run(&arguments),
    };
    outcome.map_or_else(fail, |()| ExitCode::SUCCESS)
}

fn fail(error: anyhow::Error) -> ExitCode {
    report(&error);
    ExitCode::FAILURE
}

/// Prints to standard output. A reader that has seen enough, such as `head`, is no error.
fn print(text: impl std::fmt::Display) -> std::io::Result<()> {
    match write!(std::io::stdout(), "{text}") {
        Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome,
    }
}

fn report(error: &anyhow::Error) {
    eprintln!("error: {error:#}");
}
