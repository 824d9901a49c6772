//! Works on one file, or on every module under a folder.

use super::files;
use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use serde::Serialize;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub struct Batch {
    /// A SPIR-V file, or a folder of .spv files
    #[arg(value_name = "IN")]
    input: PathBuf,
    /// The file to write, or the folder that mirrors IN; it may be IN itself
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// How many modules to work on at once [default: one for each core]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
}

/// One line of statistics.
#[derive(Serialize)]
pub struct Record<T> {
    pub file: String,
    #[serde(flatten)]
    pub stats: T,
}

impl Batch {
    /// Calls `work` with each input and its output, and then `summarise` with what that gave. In a folder,
    /// outputs get `extension`, and a module that cannot be `done` does not hold up the others.
    pub fn run<T: Send>(
        &self,
        done: &str,
        extension: &str,
        work: impl Fn(&Path, &Path) -> Result<Option<T>> + Sync,
        summarise: impl FnOnce(&[T]) -> Result<()>,
    ) -> Result<()> {
        if !self.input.is_dir() {
            return summarise(work(&self.input, &self.output)?.as_slice());
        }
        // Results of an earlier run in a folder inside the input are not inputs.
        let [from, to] = [&self.input, &self.output].map(|path| path.canonicalize().ok());
        let nested = from.zip(to).and_then(|(from, to)| {
            Some(self.input.join(to.strip_prefix(&from).ok().filter(|_| to != from)?))
        });
        let mut inputs = files::under(&self.input, "spv")?;
        inputs.retain(|input| nested.as_ref().is_none_or(|nested| !input.starts_with(nested)));
        ensure!(!inputs.is_empty(), "{}: there is no .spv file in this folder", self.input.display());
        let mirror = |input: &PathBuf| {
            let mut output = self.output.join(input.strip_prefix(&self.input)?);
            if output.extension().is_none_or(|own| !own.eq_ignore_ascii_case(extension)) {
                output.set_extension(extension);
            }
            let folder = output.parent().unwrap_or(&self.output);
            std::fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
            work(input, &output)
        };
        let pool =
            rayon::ThreadPoolBuilder::new().num_threads(self.jobs.map_or(0, NonZeroUsize::get)).build()?;
        let outcomes: Vec<_> = pool.install(|| inputs.par_iter().with_max_len(1).map(mirror).collect());
        let written: Vec<_> =
            outcomes.into_iter().filter_map(|outcome| outcome.inspect_err(super::report).ok()).collect();
        let failures = inputs.len() - written.len();
        summarise(&written.into_iter().flatten().collect::<Vec<_>>())?;
        ensure!(failures == 0, "{failures} of {} modules could not be {done}", inputs.len());
        Ok(())
    }
}

/// Writes a JSON line for each record, if there is a file for them.
pub fn write_records<T: Serialize>(path: Option<&Path>, records: &[Record<T>]) -> Result<()> {
    let Some(path) = path else { return Ok(()) };
    let lines = records.iter().map(|record| serde_json::to_string(record).map(|line| line + "\n"));
    files::write(path, lines.collect::<Result<String, _>>()?.as_bytes())
}
