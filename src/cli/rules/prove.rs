//! `shaderegg rules prove`.

use crate::cli::print;
use crate::cli::rule_file::RuleFile;
use anyhow::{Result, ensure};
use rayon::prelude::*;
use shaderegg::rules::{Definition, IN_RUST};
use shaderegg::workbench::{Solver, Verdict, prove};
use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::Duration;

#[derive(clap::Args)]
pub struct Arguments {
    /// Rule files, or folders of them [default: the built-in rules]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Prove only the rules whose names contain this
    #[arg(long, value_name = "TEXT")]
    only: Option<String>,
    /// The z3 program
    #[arg(long, value_name = "PATH", default_value = "z3")]
    solver: PathBuf,
    /// What the solver may spend on one goal, in its own count of resources
    #[arg(long, value_name = "N", default_value_t = Solver::BUDGET, value_parser = clap::value_parser!(u32).range(1..))]
    budget: u32,
    /// Stop the solver after so long on one goal, and fail, since the verdict then depends on the machine
    #[arg(long, value_name = "SECONDS", default_value_t = Solver::TIMEOUT.as_secs(), value_parser = clap::value_parser!(u64).range(1..))]
    timeout: u64,
    /// How many rules to prove at once [default: one for each core]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
}

fn describe(definition: &Definition, verdict: &Verdict) -> String {
    let (name, place) = (&definition.rule.name, || {
        let place = definition.error("");
        format!("{}:{}", place.file, place.line)
    });
    match verdict {
        Verdict::Proved { typings: 1 } => format!("proved     {name} (1 typing)\n"),
        Verdict::Proved { typings } => format!("proved     {name} ({typings} typings)\n"),
        Verdict::Tested { reason, tests } => format!("tested     {name} ({tests} tests): {reason}\n"),
        Verdict::TimedOut { reason, tests } => format!("timed out  {name} ({tests} tests): {reason}\n"),
        Verdict::Refuted(values) => format!("refuted    {name} ({})\n{values}\n", place()),
        Verdict::Unchecked(reason) => format!("unchecked  {name} ({}): {reason}\n", place()),
    }
}

/// Says whether every rule was proved or tested.
pub fn run(arguments: &Arguments) -> Result<bool> {
    let files = RuleFile::given_or_built_in(&arguments.paths)?;
    let mut definitions: Vec<_> = files.iter().flat_map(RuleFile::definitions).collect::<Result<_, _>>()?;
    if let Some(text) = &arguments.only {
        definitions.retain(|definition| definition.rule.name.contains(text));
        ensure!(!definitions.is_empty(), "no rule has `{text}` in its name");
    }
    let solver = Solver::new(&arguments.solver, arguments.budget)?
        .with_timeout(Duration::from_secs(arguments.timeout));
    // Each verdict is printed once those before it are, so the output is the same on every run.
    let queue = Mutex::new((0, BTreeMap::new()));
    let judge = |(nth, definition): (usize, &Definition)| {
        let verdict = prove(&definition.rule, &solver)?;
        let (next, waiting) = &mut *queue.lock().expect("no holder panics");
        waiting.insert(nth, describe(definition, &verdict));
        while let Some(text) = waiting.remove(next) {
            print(text)?;
            *next += 1;
        }
        Ok(verdict)
    };
    let pool =
        rayon::ThreadPoolBuilder::new().num_threads(arguments.jobs.map_or(0, NonZeroUsize::get)).build()?;
    let verdicts: Vec<Verdict> =
        pool.install(|| definitions.iter().enumerate().par_bridge().map(judge).collect::<Result<_>>())?;
    if arguments.paths.is_empty() && arguments.only.is_none() {
        IN_RUST
            .iter()
            .try_for_each(|[id, _, test]| print(format!("in Rust    {id}: property test {test}\n")))?;
    }
    let count = |is: fn(&&Verdict) -> bool| verdicts.iter().filter(is).count();
    let proved = count(|verdict| matches!(verdict, Verdict::Proved { .. }));
    let tested = count(|verdict| matches!(verdict, Verdict::Tested { .. }));
    let refuted = count(|verdict| matches!(verdict, Verdict::Refuted(_)));
    let timed_out = count(|verdict| matches!(verdict, Verdict::TimedOut { .. }));
    let unchecked = verdicts.len() - proved - tested - refuted - timed_out;
    if timed_out > 0 {
        print(format!("{timed_out} timed out; raise --timeout, or lower --budget to have them tested\n"))?;
    }
    if unchecked > 0 {
        print(format!("{unchecked} could not be checked\n"))?;
    }
    print(format!("{proved} proved, {tested} tested, {refuted} refuted\n"))?;
    Ok(refuted + unchecked + timed_out == 0)
}
