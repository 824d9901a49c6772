//! Works on one file, or on every module under a folder.

use super::{files, progress};
use anyhow::{Context, Result, anyhow, ensure};
use indicatif::DecimalBytes;
use rayon::prelude::*;
use serde::Serialize;
use std::io::IsTerminal;
use std::num::NonZeroUsize;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::time::Instant;

/// One file of this many bytes takes long enough to show progress for.
const SLOW_FILE: u64 = 1 << 20;
/// With this much the library need not map a stack of its own for each module, which holds up other threads.
const WORKER_STACK: usize = 40 << 20;

#[derive(clap::Args)]
pub struct Batch {
    /// A SPIR-V file, a folder of .spv files, or - for standard input
    #[arg(value_name = "IN", default_value = "-", hide_default_value = true)]
    input: PathBuf,
    /// The file to write, or the folder that mirrors IN; it may be IN itself
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    #[command(flatten)]
    workers: Workers,
}

#[derive(clap::Args)]
pub struct Workers {
    /// How many modules to work on at once [default: one for each core]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Show no progress bar and no summary
    #[arg(short, long)]
    pub quiet: bool,
}

/// One line of statistics.
#[derive(Serialize)]
pub struct Record<T> {
    pub file: String,
    #[serde(flatten)]
    pub stats: T,
}

fn size(path: &Path) -> u64 {
    path.metadata().map_or(0, |metadata| metadata.len())
}

impl Workers {
    /// What `work` gives for each input, in order. One that fails or panics does not hold up the others.
    pub fn each<T: Send>(
        &self,
        inputs: &[PathBuf],
        work: impl Fn(&Path) -> Result<T> + Sync,
    ) -> Result<Vec<Result<T>>> {
        let attempt = |at: usize| {
            let input = &inputs[at];
            let outcome = catch_unwind(AssertUnwindSafe(|| work(input))).unwrap_or_else(|payload| {
                Err(shaderegg::Error::from_panic(&*payload)).context(files::name(input))
            });
            progress::step();
            (at, outcome)
        };
        // The largest go first, so that no core is left with one of them at the end.
        let mut order: Vec<usize> = (0..inputs.len()).collect();
        order.sort_by_cached_key(|&at| std::cmp::Reverse(size(&inputs[at])));
        if !self.quiet && (inputs.len() > 1 || inputs.iter().any(|input| size(input) > SLOW_FILE)) {
            progress::start(inputs.len());
        }
        let mut outcomes: Vec<_> = if inputs.len() == 1 {
            vec![attempt(0)]
        } else {
            let jobs = self.jobs.map_or(0, |jobs| jobs.get().min(inputs.len()));
            let pool = rayon::ThreadPoolBuilder::new().num_threads(jobs).stack_size(WORKER_STACK).build();
            let pool = pool.map_err(|cause| {
                anyhow!(
                    "the workers could not start ({cause}): lower -j, since each reserves {} MiB",
                    WORKER_STACK >> 20
                )
            })?;
            pool.install(|| order.into_iter().par_bridge().map(attempt).collect())
        };
        progress::finish();
        outcomes.sort_by_key(|&(at, _)| at);
        Ok(outcomes.into_iter().map(|(_, outcome)| outcome).collect())
    }
}

/// What became of some modules.
pub struct Outcomes<T> {
    pub results: Vec<T>,
    pub errors: Vec<String>,
}

impl<T> Outcomes<T> {
    /// Reports each error in a folder. That of a lone file ends the run.
    pub fn sift(outcomes: Vec<Result<T>>, is_folder: bool) -> Result<Self> {
        let (mut results, mut errors) = (Vec::new(), Vec::new());
        for outcome in outcomes {
            match outcome {
                Ok(result) => results.push(result),
                Err(error) if is_folder => {
                    progress::report(&error);
                    errors.push(format!("{error:#}"));
                }
                Err(error) => return Err(error),
            }
        }
        Ok(Self { results, errors })
    }

    /// Fails if any module could not be `done`.
    pub fn verdict(&self, done: &str) -> Result<()> {
        let (failures, count) = (self.errors.len(), self.errors.len() + self.results.len());
        ensure!(failures == 0, "{failures} of {count} modules could not be {done}");
        Ok(())
    }
}

/// Refuses a file for statistics that is also an input or an output.
pub fn check_stats(stats: &Path, inputs: &[PathBuf], outputs: &[PathBuf]) -> Result<()> {
    let is_shared =
        files::is_standard_output(stats) && outputs.iter().any(|it| files::is_standard_output(it));
    ensure!(!is_shared, "-o and --stats cannot share standard output");
    files::keep_apart("--stats", stats, "an input", inputs)?;
    files::keep_apart("--stats", stats, "an output", outputs)
}

/// The .spv files under a folder, of which there must be some, or else the file itself.
pub fn modules(input: &Path) -> Result<Vec<PathBuf>> {
    let modules = if files::is_folder(input) { files::under(input, "spv")? } else { vec![input.to_owned()] };
    ensure!(!modules.is_empty(), "{}: there is no .spv file in this folder", input.display());
    Ok(modules)
}

/// "1 module" or "2 modules".
pub fn count_of_modules(count: usize) -> String {
    format!("{count} module{}", if count == 1 { "" } else { "s" })
}

impl Batch {
    /// Whether the result goes to standard output.
    pub fn is_piped(&self) -> bool {
        files::is_standard_output(&self.output)
    }

    /// Calls `work` with each input and its output, and then `summarise` with what that gave. In a folder,
    /// outputs get the first of the `extensions`, and a module that cannot be `done` does not hold up the others.
    /// `work` writes a file beside the output for each further extension, and `summarise` writes `stats`.
    pub fn run<T: Send>(
        &self,
        done: &str,
        extensions: &[&str],
        stats: Option<&Path>,
        work: impl Fn(&Path, &Path) -> Result<Option<T>> + Sync,
        summarise: impl FnOnce(&[T]) -> Result<()>,
    ) -> Result<()> {
        let (start, is_folder) = (Instant::now(), files::is_folder(&self.input));
        if self.is_piped() {
            let is_one_file = !is_folder && extensions.len() == 1;
            ensure!(is_one_file, "several files cannot go to standard output: name one with -o");
            ensure!(
                !std::io::stdout().is_terminal(),
                "standard output is a terminal: name a file with -o, or pipe it on"
            );
        }
        let inputs = self.inputs()?;
        let output_of = |input: &Path| match input.strip_prefix(&self.input) {
            Ok(place) if is_folder => self.mirror(place, extensions[0]),
            _ => self.output.clone(),
        };
        if let Some(stats) = stats {
            let mut outputs = vec![self.output.clone()];
            for output in inputs.iter().map(|input| output_of(input)) {
                outputs.extend(extensions[1..].iter().map(|extension| output.with_extension(extension)));
                outputs.push(output);
            }
            check_stats(stats, &inputs, &outputs)?;
        }
        let outcomes = self.workers.each(&inputs, |input| {
            let (output, before) = (output_of(input), size(input));
            if let Some(folder) = output.parent().filter(|_| is_folder) {
                std::fs::create_dir_all(folder)
                    .with_context(|| format!("cannot create {}", folder.display()))?;
            }
            Ok((work(input, &output)?, [before, size(&output)]))
        })?;
        let mut outcomes = Outcomes::sift(outcomes, is_folder)?;
        let records: Vec<T> = outcomes.results.iter_mut().filter_map(|(record, _)| record.take()).collect();
        summarise(&records)?;
        let written = outcomes.results.len();
        let bytes: [u64; 2] = [0, 1].map(|side| outcomes.results.iter().map(|(_, sizes)| sizes[side]).sum());
        // A build script that handles one file at a time hears nothing, as from a compiler.
        let is_watched = is_folder || std::io::stderr().is_terminal() && !bytes.contains(&0);
        if is_watched && written > 0 && !self.workers.quiet {
            let ([before, after], seconds) = (bytes.map(DecimalBytes), start.elapsed().as_secs_f64());
            progress::say(format_args!(
                "{done} {} in {seconds:.2} s: {before} in, {after} out",
                count_of_modules(written)
            ));
        }
        outcomes.verdict(done)
    }

    fn inputs(&self) -> Result<Vec<PathBuf>> {
        let mut inputs = modules(&self.input)?;
        // Results of an earlier run in a folder inside the input are not inputs.
        if files::is_folder(&self.input)
            && let (Ok(from), Ok(to)) = (self.input.canonicalize(), self.output.canonicalize())
            && let Some(nested) = to.strip_prefix(&from).ok().filter(|_| to != from)
        {
            inputs.retain(|input| !input.starts_with(self.input.join(nested)));
            ensure!(
                !inputs.is_empty(),
                "{}: each .spv file in this folder is an output",
                self.input.display()
            );
        }
        Ok(inputs)
    }

    /// The output for the input at this place in the folder.
    fn mirror(&self, place: &Path, extension: &str) -> PathBuf {
        let mut output = self.output.join(place);
        if output.extension().is_none_or(|own| !own.eq_ignore_ascii_case(extension)) {
            output.set_extension(extension);
        }
        output
    }
}

/// Writes a JSON line for each record, if there is a file for them.
pub fn write_records<T: Serialize>(path: Option<&Path>, records: &[Record<T>]) -> Result<()> {
    let Some(path) = path else { return Ok(()) };
    let lines = records.iter().map(|record| serde_json::to_string(record).map(|line| line + "\n"));
    files::write(path, lines.collect::<Result<String, _>>()?.as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_is_an_error_for_its_own_file_alone() {
        let inputs = ["a", "b", "c"].map(PathBuf::from);
        let work = |input: &Path| if input == "b" { panic!("oh dear") } else { Ok(input.to_owned()) };
        let outcomes = Workers { jobs: NonZeroUsize::new(2), quiet: true }.each(&inputs, work).unwrap();
        let [Ok(first), Err(error), Ok(last)] = &outcomes[..] else { panic!("{outcomes:?}") };
        assert_eq!([first, last], [&inputs[0], &inputs[2]]);
        assert!(format!("{error:#}").starts_with("b: it caused a panic (oh dear)"), "{error:#}");
    }
}
