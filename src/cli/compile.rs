//! `shaderegg compile`.

use super::batch::{self, Batch, Record};
use super::files;
use super::options::Options;
use anyhow::{Context, Result, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use shaderegg::amd::isa::WaveSize;
use shaderegg::{CompileOptions, Target};
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    batch: Batch,
    /// The hardware to compile for: gfx1030, hsw or bdw
    #[arg(long, value_name = "T", hide_possible_values = true, value_parser = machines())]
    target: Target,
    #[command(flatten)]
    machine: MachineOptions,
    #[command(flatten)]
    options: Options,
    /// Write a JSON line for each module: instructions, registers, spills, and the rules applied
    #[arg(long, value_name = "FILE")]
    stats: Option<PathBuf>,
}

fn machines() -> impl TypedValueParser<Value = Target> {
    let machines = Target::ALL.into_iter().filter(|&target| target != Target::Spirv);
    PossibleValuesParser::new(machines.map(Target::name)).try_map(|name| name.parse::<Target>())
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Wave {
    #[value(name = "32")]
    Narrow,
    #[default]
    #[value(name = "64")]
    Wide,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Simd {
    #[value(name = "8")]
    Eight = 8,
    #[value(name = "16")]
    Sixteen = 16,
}

/// The options that shape machine code.
#[derive(clap::Args)]
pub struct MachineOptions {
    /// The entry point, if there are several
    #[arg(long, value_name = "NAME")]
    entry: Option<String>,
    /// The lanes of a wave, on gfx1030
    #[arg(long, value_enum, default_value_t)]
    wave: Wave,
    /// The SIMD width of fragment and compute shaders, on hsw and bdw [default: the narrowest possible]
    #[arg(long, value_enum)]
    simd: Option<Simd>,
    /// Encode every instruction in 16 bytes, on hsw and bdw
    #[arg(long)]
    no_compaction: bool,
    /// Use at most this many scalar registers, and spill the rest
    #[arg(long, value_name = "N")]
    scalar_registers: Option<u16>,
    /// Use at most this many vector registers, and spill the rest
    #[arg(long, value_name = "N")]
    vector_registers: Option<u16>,
}

impl MachineOptions {
    pub fn get(&self) -> CompileOptions {
        CompileOptions {
            entry: self.entry.clone(),
            wave: if let Wave::Narrow = self.wave { WaveSize::Wave32 } else { WaveSize::Wave64 },
            simd: self.simd.map(|width| width as u8),
            no_compaction: self.no_compaction,
            scalar_registers: self.scalar_registers,
            vector_registers: self.vector_registers,
            check_allocation: false,
        }
    }
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let (optimizer, options) = (arguments.options.optimizer(arguments.target)?, arguments.machine.get());
    let compile = |input: &Path, output: &Path| {
        let file = input.display().to_string();
        let _span = tracing::info_span!("module", file).entered();
        let [text, description] = ["s", "json"].map(|extension| output.with_extension(extension));
        ensure!(output != text && output != description, "{}: name the output *.bin", output.display());
        files::keep_apart("-o", output, "the input", &[input])?;
        let code =
            optimizer.compile(files::read_module_or_text(input)?, &options).with_context(|| file.clone())?;
        files::write(&text, code.assembly().as_bytes())?;
        files::write(&description, code.description_json().as_bytes())?;
        files::write(output, &code.bytes())?;
        Ok(arguments.stats.is_some().then(|| Record { file, stats: code.stats().clone() }))
    };
    let stats = arguments.stats.as_deref();
    arguments.batch.run("compiled", &["bin", "s", "json"], stats, compile, |records| {
        batch::write_records(stats, records)
    })
}
