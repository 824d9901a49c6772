//! `shaderegg run`.

use super::compile::MachineOptions;
use super::files;
use super::options::{Float, Options};
use anyhow::{Context, Result, bail};
use serde::Serialize;
use serde_json::Value as Json;
use shaderegg::emulation::{Emulated, Schedule, Shader};
use shaderegg::interp::{self, Inputs, Tolerance, Verdict};
use shaderegg::{CompileOptions, MachineCode, Module, Optimizer, Target};
use std::io::Write;
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub struct Arguments {
    /// A SPIR-V file, or IR text in a file named *.ir
    #[arg(value_name = "IN")]
    input: PathBuf,
    #[command(flatten)]
    machine: MachineOptions,
    /// Read the inputs from this JSON file
    #[arg(long, value_name = "FILE", conflicts_with_all = ["seed", "tame"])]
    inputs: Option<PathBuf>,
    /// Generate the inputs from this seed
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Generate no NaN, infinity or other extreme value, as every fourth seed otherwise does
    #[arg(long)]
    tame: bool,
    /// Print the inputs, to edit for --inputs, instead of running
    #[arg(long, conflicts_with_all = ["target", "check"])]
    print_inputs: bool,
    /// Run the module as optimised for this hardware: spirv (any GPU), gfx1030, hsw or bdw
    #[arg(long, value_name = "T", hide_possible_values = true)]
    target: Option<Target>,
    /// Fail unless the optimised module agrees with the original
    #[arg(long)]
    check: bool,
    #[command(flatten)]
    options: Options,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let module = files::read_module_or_text(&arguments.input)?;
    let module =
        arguments.options.specialized(module).with_context(|| arguments.input.display().to_string())?;
    let given = arguments.inputs.as_deref().map(read_inputs).transpose()?;
    let target = arguments.target.or(arguments.check.then(Target::default));
    let optimizer = target.map(|target| arguments.options.optimizer(target)).transpose()?;
    execute(arguments, &module, given, optimizer).with_context(|| arguments.input.display().to_string())
}

fn execute(
    arguments: &Arguments,
    module: &Module,
    given: Option<Inputs>,
    optimizer: Option<Optimizer>,
) -> Result<()> {
    if let Some(verbatim) = &module.verbatim {
        bail!("cannot be run: {}", verbatim.reason);
    }
    let entry = module.entry_point(arguments.machine.get().entry.as_deref())?;
    let is_emulated = arguments.target.is_some_and(|target| target != Target::Spirv);
    let exact = is_emulated || matches!(arguments.options.float, Float::Exact);
    // Vulkan lets an optimiser assume that there are no extreme floats.
    let extremes = !arguments.tame && (exact || !arguments.check);
    let inputs = given.map_or_else(|| generate(module, entry, arguments.seed, extremes), Ok)?;
    if arguments.print_inputs {
        return print(&inputs);
    }
    let Some(optimizer) = optimizer else {
        return print(&interp::run(module, entry, &inputs)?);
    };
    if is_emulated {
        let options = CompileOptions { check_allocation: arguments.check, ..arguments.machine.get() };
        let code = optimizer.compile(module.clone(), &options)?;
        return match (code.amd(), code.intel()) {
            (Some(amd), _) => emulate(arguments, &code, &amd.description, (module, entry), inputs),
            (_, Some(intel)) => emulate(arguments, &code, &intel.description, (module, entry), inputs),
            _ => bail!("there is no emulator for this target"),
        };
    }
    let optimized = optimizer.run(module.clone())?;
    if let Some(reason) = optimized.unchanged() {
        eprintln!("warning: {}: left unchanged, because {reason}", arguments.input.display());
    }
    // Reading the binary back puts the writer to the test too.
    let optimized = Module::from_spirv(&optimized.to_spirv())?;
    if !arguments.check {
        return print(&interp::run(&optimized, entry, &inputs)?);
    }
    let tolerance = if exact { Tolerance::Exact } else { Tolerance::VULKAN };
    conclude(&interp::check(module, &optimized, entry, &inputs, tolerance)?, "optimised module")
}

fn generate(module: &Module, entry: usize, seed: u64, extremes: bool) -> Result<Inputs> {
    let (inputs, are_calmer) = Inputs::finishing(module, entry, seed, extremes)?;
    if are_calmer {
        eprintln!(
            "note: calmer inputs were drawn, since the shader runs long or divides by 0 on the seed's own"
        );
    }
    Ok(inputs)
}

fn conclude(verdict: &Verdict, what: &str) -> Result<()> {
    print(&verdict.outputs)?;
    if verdict.excused > 0 {
        eprintln!(
            "note: {} values differ that the original leaves undefined or to rounding",
            verdict.excused
        );
    }
    match verdict.difference {
        Some(difference) => bail!("the {what} disagrees: {difference}"),
        None => Ok(()),
    }
}

/// Runs the machine code. It must give the bits of the lowered module, and nearly the values of the original.
fn emulate<D: Emulated>(
    arguments: &Arguments,
    code: &MachineCode,
    description: &D,
    (module, entry): (&Module, usize),
    inputs: Inputs,
) -> Result<()> {
    let shader = Shader { code: code.words(), description, module, entry };
    // Seeded inputs have eight fragments, which would leave half of a SIMD16 thread idle.
    let least =
        if arguments.inputs.is_none() && code.intel().is_some() { description.subgroup_size() } else { 0 };
    let inputs = shader.adapt(inputs.filling(least));
    if !arguments.check {
        return print(&shader.run(&inputs, Schedule::InTurn)?);
    }
    let lowered = Shader { module: code.lowered(), entry: 0, ..shader }.compare(&inputs, Tolerance::Exact)?;
    if let Some(difference) = lowered.verdict.difference {
        bail!("the machine code disagrees with the lowered module: {difference}");
    }
    // The chip's own division and the like need not treat extreme values as the original does.
    let is_extreme = arguments.inputs.is_none() && Inputs::has_extremes(arguments.seed);
    let tame =
        if is_extreme { shader.adapt(generate(module, entry, arguments.seed, false)?) } else { inputs };
    let original = shader.compare(&tame, Tolerance::VULKAN)?;
    if [lowered.schedule, original.schedule].contains(&Schedule::LockStep) {
        eprintln!("note: the waves race on these inputs, so they ran in lock step");
    }
    conclude(&original.verdict, "machine code")
}

fn read_inputs(path: &Path) -> Result<Inputs> {
    let read = || -> Result<Inputs> {
        Ok(serde_json::from_str(std::fs::read_to_string(path)?.trim_start_matches('\u{feff}'))?)
    };
    read().with_context(|| path.display().to_string())
}

fn print(value: &impl Serialize) -> Result<()> {
    let text = lay_out(&serde_json::to_value(value)?, 0);
    match writeln!(std::io::stdout(), "{text}") {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// JSON with a line for each field, slot and binding, where a pretty printer would give one to each number.
fn lay_out(json: &Json, depth: usize) -> String {
    match json {
        Json::Object(fields) if depth < 2 && !fields.is_empty() => {
            let indent = "  ".repeat(depth);
            let line = |(name, value): (&String, _)| {
                format!("{indent}  {}: {}", Json::from(&**name), lay_out(value, depth + 1))
            };
            format!("{{\n{}\n{indent}}}", fields.iter().map(line).collect::<Vec<_>>().join(",\n"))
        }
        _ => json.to_string(),
    }
}
