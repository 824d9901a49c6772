//! Bad input gives an error, and never a panic.

use super::{build, bytes, source, words};
use crate::support::tools;
use quickcheck::Gen;
use rayon::prelude::*;
use shaderegg::Module;
use std::panic::catch_unwind;
use std::path::Path;

fn error(binary: &[u8]) -> String {
    Module::from_spirv(binary).map(drop).expect_err("bad input is accepted").to_string()
}

#[test]
fn a_module_cut_off_at_any_length() {
    for name in ["scan.comp", "two-stages.spvasm"] {
        let binary = build(name, &[]);
        (0..binary.len()).for_each(|length| drop(error(&binary[..length])));
    }
}

#[test]
fn files_that_are_not_spirv() {
    for file in [&b""[..], &[0; 64], source("flow.frag").as_bytes(), source("goto.spvasm").as_bytes()] {
        assert!(error(file).contains("SPIR-V"), "{}", error(file));
    }
}

#[test]
fn dangling_ids_wrong_types_and_broken_structure() {
    for (sound, broken, cause) in [
        ("OpStore %result %answer", "OpStore %result %nothing", "never defined"),
        ("OpStore %result %answer", "OpStore %result %true", "is bool, not i32"),
        ("OpStore %result %answer", "OpStore %result %uint", "used as a value"),
        ("OpLoad %uint %count", "OpLoad %true %count", "used as a type"),
        ("OpIAdd %uint %i %1u", "OpIAdd %uint %i %true", "wrong types"),
        ("OpIAdd %uint %i %1u", "OpIAdd %uint %next %1u", "definition does not reach"),
        ("OpBranch %latch", "OpBranch %uint", "used as a block"),
        ("OpBranch %latch", "OpBranch %end", "leaves a loop"),
        ("OpBranch %latch", "", "does not end in one branch"),
        ("OpLoopMerge %after %latch None", "", "not structured"),
        ("OpSelectionMerge %end None", "", "no merge block"),
        ("OpFunctionEnd", "", "no OpFunctionEnd"),
        ("OpMemoryModel Logical GLSL450", "", "no OpMemoryModel"),
        ("OpEntryPoint Fragment %main", "OpEntryPoint Fragment %void", "used as a function"),
        ("OpStore %result %answer", "%again = OpFunctionCall %void %main", "calls itself"),
    ] {
        let binary = tools::assemble("1.3", &source("goto.spvasm").replace(sound, broken)).unwrap();
        assert!(error(&binary).contains(cause), "{broken:?} for {sound:?} gives {:?}", error(&binary));
        assert!(tools::spirv_val(&[binary]).is_err());
    }
}

/// Changes a few words: to a neighbour's value, to another small id, or by one bit.
fn mutated(original: &[u32], seed: u64) -> Vec<u8> {
    let (mut words, mut source) = (original.to_vec(), Gen::from_size_and_seed(0, seed));
    let places: Vec<usize> = (0..words.len()).collect();
    for _ in 0..=seed % 3 {
        let [at, other] = [(); 2].map(|()| *source.choose(&places).unwrap());
        words[at] = match source.choose(&[0, 1, 2, 3, 4]).unwrap() {
            0 => words[other],
            1 => other as u32 % original[3],
            2 => words[at].wrapping_add(1),
            3 => words[at].wrapping_sub(1),
            _ => words[at] ^ 1 << (other % 32),
        };
    }
    bytes(&words)
}

/// Takes a module as far as it goes, and says whether it was accepted.
fn is_accepted(binary: &[u8]) -> bool {
    let Ok(module) = Module::from_spirv(binary) else { return false };
    assert!(!module.to_string().is_empty());
    let result = shaderegg::optimize(module, shaderegg::Target::Spirv);
    result.inspect(|result| assert!(!result.has_failed(), "{:?}", result.unchanged())).is_ok()
}

/// `SHADEREGG_MUTANTS` sets how many mutants each shader gets.
#[test]
fn mutated_words_never_cause_a_panic() {
    let count = crate::support::setting("SHADEREGG_MUTANTS", 500);
    let new = ["--target-env", "vulkan1.3"];
    let debug = ["--target-env", "vulkan1.3", "-gVS"];
    let names =
        ["flow.frag", "skin.vert", "scan.comp", "list.comp", "cull.task", "goto.spvasm", "two-stages.spvasm"];
    for (name, options) in names.map(|name| (name, &new[..])).into_iter().chain([("scan.comp", &debug[..])]) {
        let original = words(&build(name, options));
        let survives = |&seed: &u64| {
            let mutant = mutated(&original, seed);
            catch_unwind(|| is_accepted(&mutant)).unwrap_or_else(|_| {
                let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("mutant-{name}-{seed}.spv"));
                std::fs::write(&path, &mutant).unwrap();
                panic!("{} causes a panic", path.display())
            })
        };
        let accepted = (0..count).into_par_iter().filter(survives).count() as u64;
        assert!(0 < accepted && accepted < count, "{accepted} mutants of {name} are accepted");
    }
}
