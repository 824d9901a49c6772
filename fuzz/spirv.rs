//! Any bytes as SPIR-V.

#![no_main]

mod check;

use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};
use shaderegg::{Module, Optimizer, Target};

fuzz_target!(|bytes: &[u8]| {
    let Ok(module) = Module::from_spirv(bytes) else { return };
    // The word that names the compiler is free to choose the settings.
    let choice = module.generator as usize;
    let optimizer =
        Optimizer::new(Target::ALL[choice % 4]).smallest(choice & 4 != 0).strip_debug(choice & 8 != 0);
    check::optimises(&optimizer, module);
});

// Most changes of bytes only break the framing, so three in four move whole instructions and operands.
fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    let changed = (seed % 4 != 0).then(|| mutated(&data[..size], seed.into())).flatten();
    match changed.filter(|bytes| bytes.len() <= max_size) {
        Some(bytes) => {
            data[..bytes.len()].copy_from_slice(&bytes);
            bytes.len()
        }
        None => fuzzer_mutate(data, size, max_size),
    }
});

fn mutated(bytes: &[u8], mut state: u64) -> Option<Vec<u8>> {
    let mut below = |count: usize| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 33).checked_rem(count as u64).map(|number| number as usize)
    };
    let words: Vec<u32> = bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect();
    let (header, mut rest) = words.split_at_checked(5)?;
    let mut code: Vec<Vec<u32>> = Vec::new();
    while let Some(first) = rest.first() {
        code.push(rest.split_off(..(first >> 16).max(1) as usize)?.to_vec());
    }
    let at = below(code.len())?;
    // Neighbours, and instructions of one kind, tend to have operands that suit each other.
    let near = (at + below(9)?).saturating_sub(4).min(code.len() - 1);
    let alike: Vec<usize> = (0..code.len()).filter(|&other| code[other][0] == code[at][0]).collect();
    let (alike, word) = (alike[below(alike.len())?], below(code[at].len())?);
    match below(8)? {
        0 => drop(code.remove(at)),
        1 => code.swap(at, near),
        2 => code.insert(near, code[at].clone()),
        3 => code[at][0] = code[at][0].wrapping_add(below(9)? as u32).wrapping_sub(4),
        4 => code[at][word] = code[near][below(code[near].len())?],
        5 => code[at][word] = below(header[3].min(1 << 16) as usize)? as u32,
        _ => code[at][word] = *code[alike].get(word)?,
    }
    Some(header.iter().chain(code.iter().flatten()).flat_map(|word| word.to_le_bytes()).collect())
}
