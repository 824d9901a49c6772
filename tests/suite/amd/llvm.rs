//! LLVM's tools for gfx1030.

use crate::support::tools::convert;
use shaderegg::amd::isa::WaveSize;

fn feature(wave: WaveSize) -> String {
    format!("-mattr=+wavefrontsize{}", wave.lanes())
}

/// The words of an object file's code.
fn code(object: &[u8]) -> Vec<u32> {
    let folder = tempfile::TempDir::new().unwrap();
    let (input, output) = (folder.path().join("in.o"), folder.path().join("out.bin"));
    std::fs::write(&input, object).unwrap();
    let mut command = std::process::Command::new("llvm-objcopy-19");
    let status = command.args(["-O", "binary", "-j", ".text"]).args([&input, &output]).status();
    assert!(status.expect("llvm-objcopy-19 is missing; scripts/test installs it").success());
    std::fs::read(output).unwrap().as_chunks().0.iter().copied().map(u32::from_le_bytes).collect()
}

/// The words that llvm-mc makes of some assembly.
pub fn assemble(text: &str, wave: WaveSize) -> Result<Vec<u32>, String> {
    let options = ["-triple=amdgcn", "-mcpu=gfx1030", &feature(wave), "-filetype=obj"];
    Ok(code(&convert("llvm-mc-19", "input.s", text.as_bytes(), &options)?))
}
