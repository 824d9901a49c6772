//! `shaderegg opt`.

use super::files;
use anyhow::Result;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Arguments {
    /// A SPIR-V file
    input: PathBuf,
    /// Where to write the result; it may be the input
    #[arg(short, long)]
    output: PathBuf,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let module = files::read_module(&arguments.input)?;
    files::write(&arguments.output, &module.to_spirv()?)
}
