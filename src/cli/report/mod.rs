//! `shaderegg report`.

mod page;

use super::batch::{self, Outcomes, Record, Workers};
use super::opt::Settings;
use super::{files, progress};
use anyhow::{Context, Result};
use shaderegg::{CompileOptions, Module, Optimizer, Stats, Target};
use std::path::{Path, PathBuf};

/// The listings of a page share about this many lines, so that a browser can still open it.
const PAGE_LINES: usize = 400_000;
/// No listing is cut shorter than this.
const LEAST_LINES: usize = 120;
/// What every driver does first, and so what "before" has been through.
const BASELINE: [&str; 6] = ["specialize", "inline", "promote", "simplify", "forward", "dead-code"];

#[derive(clap::Args)]
pub struct Arguments {
    /// A SPIR-V file, a folder of .spv files, or - for standard input
    #[arg(value_name = "IN")]
    input: PathBuf,
    /// The HTML file to write
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    #[command(flatten)]
    workers: Workers,
    #[command(flatten)]
    settings: Settings,
}

/// The start of a text.
struct Listing {
    text: String,
    omitted_lines: usize,
}

/// A shader before or after.
struct Side {
    bytes: usize,
    code: Listing,
    /// The scalar values that are live at each instruction, apart from uniform ones.
    pressure: Vec<u32>,
}

/// One entry point on one machine.
struct Native {
    title: String,
    /// Each figure by name and the assembly, or why there are none.
    code: Result<(Vec<(String, u64)>, Listing), String>,
}

struct Shader {
    name: String,
    /// What messages and statistics call it.
    file: String,
    stats: Stats,
    sides: [Side; 2],
    native: Vec<Native>,
}

struct Examiner<'s> {
    settings: &'s Settings,
    baseline: Optimizer,
    optimizer: Optimizer,
    compilers: Vec<(Target, Optimizer)>,
    most_lines: usize,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let Arguments { input, output, workers, settings } = arguments;
    let Settings { target, options, .. } = settings;
    let (inputs, is_folder) = (batch::modules(input)?, files::is_folder(input));
    files::keep_apart("-o", output, "an input", &inputs)?;
    if let Some(stats) = &settings.stats {
        batch::check_stats(stats, &inputs, std::slice::from_ref(output))?;
    }
    let mut others = Optimizer::PHASES.iter().copied().filter(|phase| !BASELINE.contains(phase));
    let is_shown = |machine: &Target| *machine != Target::Spirv && [*machine, Target::Spirv].contains(target);
    let compilers = Target::ALL.into_iter().filter(is_shown).map(|it| Ok((it, options.optimizer(it)?)));
    let compilers: Vec<_> = compilers.collect::<Result<_>>()?;
    let examiner = Examiner {
        baseline: others.try_fold(options.optimizer(*target)?, Optimizer::disable)?,
        optimizer: settings.optimizer()?,
        settings,
        most_lines: (PAGE_LINES / inputs.len() / (2 + compilers.len())).max(LEAST_LINES),
        compilers,
    };
    let outcomes = workers.each(&inputs, |path| {
        let name = files::name(if is_folder { path.strip_prefix(input)? } else { path });
        examiner.examine(name, files::name(path), &files::read(path)?).with_context(|| files::name(path))
    })?;
    let (outcomes, is_piped) = (Outcomes::sift(outcomes, is_folder)?, files::is_standard_output(output));
    let shaders = &outcomes.results;
    files::write(output, page::page(&files::name(input), *target, shaders, &outcomes.errors).as_bytes())?;
    let record = |shader: &Shader| Record { file: shader.file.clone(), stats: shader.stats.clone() };
    settings.summarise(&shaders.iter().map(record).collect::<Vec<_>>(), is_piped)?;
    if !workers.quiet && !is_piped {
        summarise(shaders, *target, output);
    }
    outcomes.verdict("optimised")
}

fn summarise(shaders: &[Shader], target: Target, output: &Path) {
    let (count, [before, after]) = (batch::count_of_modules(shaders.len()), page::total(shaders, target));
    let change = page::change(page::typical(shaders, target));
    let cost = match page::has_costs(shaders) {
        true => format!("estimated cost {before:.0} to {after:.0} (geometric mean {change})"),
        false => "no estimated cost".to_owned(),
    };
    progress::say(format_args!("{}: {count}, {cost}", output.display()));
}

impl Examiner<'_> {
    fn examine(&self, name: String, file: String, binary: &[u8]) -> Result<Shader> {
        let (before, after) =
            (self.baseline.run_spirv(binary)?, self.settings.optimize(&self.optimizer, binary)?);
        let is_known = after.unchanged().is_none();
        let side = |bytes: usize, module: &Module| Side {
            bytes,
            code: self.listing(if is_known { functions(module) } else { String::new() }),
            pressure: shaderegg::workbench::pressure(module),
        };
        let sides = [side(binary.len(), before.module()), side(after.to_spirv().len(), after.module())];
        let native = if is_known { self.compile(&Module::from_spirv(binary)?) } else { Vec::new() };
        Ok(Shader { name, file, stats: after.stats().clone(), sides, native })
    }

    fn compile(&self, module: &Module) -> Vec<Native> {
        let mut native = Vec::new();
        for entry in &module.entry_points {
            let alone = Module { entry_points: vec![entry.clone()], ..module.clone() };
            for (target, compiler) in &self.compilers {
                let code = compiler.compile(alone.clone(), &CompileOptions::default());
                let code = code.map(|code| (figures(code.stats()), self.listing(code.assembly())));
                let title = format!("{target}: {} ({:?})", entry.name, entry.stage);
                native.push(Native { title, code: code.map_err(|error| error.to_string()) });
            }
        }
        native
    }

    fn listing(&self, text: String) -> Listing {
        let mut lines = text.split_inclusive('\n');
        Listing { text: lines.by_ref().take(self.most_lines).collect(), omitted_lines: lines.count() }
    }
}

/// The text of a module's live functions, without its declarations.
fn functions(module: &Module) -> String {
    let text = module.to_string();
    text.find("\nfn ").map_or(&text[..], |start| &text[start + 1..]).to_owned()
}

/// The fields of a record that are whole numbers, since those differ by machine.
fn figures(record: &impl serde::Serialize) -> Vec<(String, u64)> {
    let Ok(serde_json::Value::Object(fields)) = serde_json::to_value(record) else { return Vec::new() };
    fields.into_iter().filter_map(|(name, value)| Some((name.replace('_', " "), value.as_u64()?))).collect()
}
