//! The outside tools: SPIRV-Tools, glslang, LLVM and Intel's assemblers. A test that needs one fails if it is missing.

use std::ffi::OsStr;
use std::path::Path;
use std::process::Command;
use tempfile::TempDir;

/// Runs a tool in `folder`. A failure gives all that it printed.
fn run<S: AsRef<OsStr>>(tool: &str, folder: &Path, args: impl IntoIterator<Item = S>) -> Result<(), String> {
    let output = Command::new(tool).current_dir(folder).args(args).output().unwrap_or_else(|error| {
        panic!("cannot run {tool} ({error}); scripts/test installs it and runs the tests")
    });
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    if output.status.success() { Ok(()) } else { Err(format!("{tool}: {}", printed.trim_end())) }
}

/// Runs a tool that turns one file into another.
pub fn convert(tool: &str, name: &str, input: &[u8], options: &[&str]) -> Result<Vec<u8>, String> {
    let folder = TempDir::new().unwrap();
    std::fs::write(folder.path().join(name), input).unwrap();
    run(tool, folder.path(), options.iter().chain(&[name, "-o", "output"]))?;
    Ok(std::fs::read(folder.path().join("output")).unwrap())
}

/// Assembles SPIR-V of a version such as `1.3`.
pub fn assemble(version: &str, source: &str) -> Result<Vec<u8>, String> {
    convert("spirv-as", "input.spvasm", source.as_bytes(), &["--target-env", &format!("spv{version}")])
}

/// The assembly of a binary.
pub fn disassemble(binary: &[u8]) -> Result<String, String> {
    let text = convert("spirv-dis", "input.spv", binary, &["--no-indent"])?;
    Ok(String::from_utf8_lossy(&text).into_owned())
}

/// Compiles GLSL for a stage such as `frag`.
pub fn compile(stage: &str, source: &str, options: &[&str]) -> Result<Vec<u8>, String> {
    convert("glslang", &format!("shader.{stage}"), source.as_bytes(), &[&["-V"], options].concat())
}

/// What spirv-opt makes of a binary with these passes.
pub fn spirv_opt(binary: &[u8], passes: &[&str]) -> Result<Vec<u8>, String> {
    convert("spirv-opt", "input.spv", binary, passes)
}

/// Checks binaries against the rules of SPIR-V and Vulkan, with one run of spirv-val.
pub fn spirv_val(binaries: &[impl AsRef<[u8]>]) -> Result<(), String> {
    let folder = TempDir::new().unwrap();
    for (index, binary) in binaries.iter().enumerate() {
        std::fs::write(folder.path().join(format!("{index}.spv")), binary).unwrap();
    }
    run("spirv-val", folder.path(), ["--target-env", "vulkan1.4", "."])
}
