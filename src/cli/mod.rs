//! The command line.

mod batch;
mod compile;
mod explain;
mod files;
mod opt;
mod options;
mod progress;
mod report;
mod rule_file;
mod rules;
mod run;
mod spirv_opt;

use clap::{CommandFactory, Parser, Subcommand};
use progress::report;
use std::io::Write;
use std::process::ExitCode;

/// Optimises SPIR-V shaders by searching their algebra.
#[derive(Parser)]
#[command(
    version,
    override_usage = "shaderegg <COMMAND> [OPTIONS]\n       shaderegg -O|-Os <IN> -o <OUT> [OPTIONS]",
    after_help = "\
Examples:
  shaderegg -O in.spv -o out.spv             In the place of spirv-opt; `shaderegg opt --help` has the options
  shaderegg opt shaders -o build/shaders     A whole folder, on every core
  shaderegg report shaders -o report.html    See what that buys"
)]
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
    #[command(after_help = "\
Examples:
  shaderegg opt in.spv -o out.spv --costs
  shaderegg opt shaders -o build/shaders --target gfx1030 --strip-debug
  shaderegg opt in.spv -o out.spv --float exact --spec-const 0=true
  glslc shader.frag -o - | shaderegg -Os --target-env=vulkan1.3 - -o out.spv")]
    Opt(opt::Arguments),
    /// Write an HTML page that shows what optimising buys, for a module or a folder
    #[command(after_help = "\
Examples:
  shaderegg report shaders -o report.html
  shaderegg report in.spv -o report.html --target gfx1030")]
    Report(report::Arguments),
    /// Compile a module, or every .spv file under a folder, to machine code
    #[command(after_help = "\
Examples:
  shaderegg compile in.spv -o out.bin --target gfx1030
  shaderegg compile shaders -o build/native --target gfx1030 --stats stats.jsonl")]
    Compile(compile::Arguments),
    /// Run a shader on the reference interpreter, and print its outputs as JSON
    #[command(after_help = "\
Examples:
  shaderegg run in.spv --seed 7
  shaderegg run in.spv --target gfx1030 --check")]
    Run(run::Arguments),
    /// Show the code before and after, the rules behind each change, and the costs
    #[command(after_help = "\
Examples:
  shaderegg explain in.spv --target gfx1030
  shaderegg explain in.spv --no-code --dot egraph.dot")]
    Explain(explain::Arguments),
    /// Check, prove, list and measure rewrite rules
    #[command(
        subcommand,
        after_help = "\
Examples:
  shaderegg rules check mine.rules
  shaderegg rules prove mine.rules
  shaderegg rules impact mine.rules shaders"
    )]
    Rules(rules::Command),
    /// Print a script that completes options in a shell
    #[command(after_help = "\
Examples:
  shaderegg completions bash > ~/.local/share/bash-completion/completions/shaderegg
  shaderegg completions fish > ~/.config/fish/completions/shaderegg.fish")]
    Completions {
        /// The shell to complete in
        shell: clap_complete::Shell,
    },
}

pub fn main() -> ExitCode {
    let arguments = spirv_opt::parse(std::env::args_os().collect()).unwrap_or_else(|error| error.exit());
    if arguments.trace {
        let spans =
            tracing_subscriber::fmt().with_span_events(tracing_subscriber::fmt::format::FmtSpan::CLOSE);
        spans.with_writer(std::io::stderr).with_target(false).with_level(false).init();
    }
    let outcome = match arguments.command {
        Command::Opt(arguments) => opt::run(&arguments),
        Command::Report(arguments) => report::run(&arguments),
        Command::Compile(arguments) => compile::run(&arguments),
        Command::Explain(arguments) => explain::run(&arguments),
        Command::Rules(command) => return rules::run(&command).unwrap_or_else(fail),
        Command::Run(arguments) => run::run(&arguments),
        Command::Completions { shell } => complete(shell),
    };
    outcome.map_or_else(fail, |()| ExitCode::SUCCESS)
}

fn complete(shell: clap_complete::Shell) -> anyhow::Result<()> {
    // The word `opt` may be left out, so its options are offered at the top too.
    let (command, mut script) = (Arguments::command(), Vec::new());
    let options = command.find_subcommand("opt").into_iter().flat_map(clap::Command::get_arguments);
    let options: Vec<_> = options.filter(|option| !option.is_positional()).cloned().collect();
    clap_complete::generate(shell, &mut command.args(options), "shaderegg", &mut script);
    Ok(print(String::from_utf8(script)?)?)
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
