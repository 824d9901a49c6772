//! Intel's assembler and disassembler for scalar code.

use crate::support::tools::convert;
use shaderegg::i965::isa::Generation;

fn platform(generation: Generation) -> &'static str {
    if generation == Generation::Haswell { "-p=7p5" } else { "-p=8" }
}

pub fn words(bytes: &[u8]) -> Vec<u32> {
    bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect()
}

/// The words that iga64 makes of some assembly.
pub fn assemble(text: &str, generation: Generation) -> Result<Vec<u32>, String> {
    convert("iga64", "input.asm", text.as_bytes(), &["-a", platform(generation)]).map(|bytes| words(&bytes))
}

/// The assembly that it makes of some words, less the padding, which it rejects.
pub fn disassemble(code: &[u32], generation: Generation) -> Result<String, String> {
    let code = code.strip_suffix(&[0x2000_007e, 0]).unwrap_or(code);
    let bytes: Vec<u8> = code.iter().flat_map(|word| word.to_le_bytes()).collect();
    convert("iga64", "input.bin", &bytes, &["-d", platform(generation)])
        .map(|text| String::from_utf8_lossy(&text).into_owned())
}
