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

/// What clang makes of an OpenCL kernel.
pub fn compile_kernel(source: &str, wave: WaveSize, level: &str) -> Vec<u32> {
    let size = if wave == WaveSize::Wave64 { "-mwavefrontsize64" } else { "-mno-wavefrontsize64" };
    let options = [
        "-target",
        "amdgcn-amd-amdhsa",
        "-mcpu=gfx1030",
        "-nogpulib",
        "-ffp-contract=off",
        size,
        level,
        "-c",
    ];
    code(
        &convert("clang-19", "kernel.cl", source.as_bytes(), &options)
            .unwrap_or_else(|error| panic!("{error}")),
    )
}

/// What llc makes of a shader in LLVM's IR.
pub fn compile_shader(source: &str, wave: WaveSize) -> Vec<u32> {
    let options = ["-mtriple=amdgcn--", "-mcpu=gfx1030", &feature(wave), "-filetype=obj"];
    code(
        &convert("llc-19", "shader.ll", source.as_bytes(), &options)
            .unwrap_or_else(|error| panic!("{error}")),
    )
}
