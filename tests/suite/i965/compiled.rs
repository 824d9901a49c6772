//! Whole shaders as machine code: what the outside tools make of them, and what they compute.

use super::iga;
use crate::support::{read, tools};
use rayon::prelude::*;
use shaderegg::i965::abi::{Description, Dispatch, Stage};
use shaderegg::i965::emulator::Shader;
use shaderegg::i965::isa::{self, Generation};
use shaderegg::interp::{Data, Inputs, Slot, Tolerance};
use shaderegg::ir::Scalar;
use shaderegg::ir::spv::BuiltIn;
use shaderegg::{CompileOptions, MachineCode, Module, Optimizer, Target};
use std::path::Path;

const SHADERS: [&str; 13] = [
    "examples/lighting.frag",
    "examples/reduce.comp",
    "examples/skinning.vert",
    "tests/data/i965/blending.frag",
    "tests/data/i965/lanes.comp",
    "tests/data/i965/lookups.frag",
    "tests/data/i965/lookups.vert",
    "tests/data/i965/mesa/compute.comp",
    "tests/data/i965/mesa/fragment.frag",
    "tests/data/i965/mesa/vertex.vert",
    "tests/data/i965/storage.comp",
    "tests/data/shaders/flow.frag",
    "tests/data/shaders/skin.vert",
];

fn computes_rightly(module: &Module, code: &MachineCode, context: &str) {
    // The launcher needs nothing that the saved description lacks.
    let description: Description = serde_json::from_str(&code.description_json()).unwrap();
    for (reference, tolerance) in [(code.lowered(), Tolerance::Exact), (module, Tolerance::VULKAN)] {
        let shader = Shader { code: code.words(), description: &description, module: reference, entry: 0 };
        for seed in 0..2 {
            let mut inputs = Inputs::tame(module, 0, seed).unwrap().filling(16);
            // The last thread is not full, and some pixels are helpers.
            match description.interface.stage {
                Stage::Vertex if seed == 1 => inputs.invocations = 11,
                Stage::Fragment if seed == 1 => {
                    let helpers = Data::from_lanes(Scalar::BOOL, (0..12).map(|at| u64::from(at % 5 == 0)));
                    inputs.stage.insert(Slot::BuiltIn(BuiltIn::HelperInvocation), helpers);
                    inputs.invocations = 12;
                }
                _ => {}
            }
            let inputs = shader.adapt(inputs);
            let verdict = shader.compare(&inputs, tolerance).expect(context).verdict;
            assert_eq!(verdict.difference, None, "{context}, seed {seed}, {tolerance:?}");
        }
    }
}

/// Each instruction must come out of a disassembler under its own name.
fn disassembles(code: &MachineCode, context: &str) {
    let program = code.intel().unwrap();
    let generation = program.description.generation;
    let mut expected: Vec<_> =
        program.instructions.iter().map(|instruction| instruction.opcode.name()).collect();
    let text = if program.description.dispatch == Dispatch::Vec4 {
        // This one lacks compaction, and some opcodes.
        let known = |name: &str| !matches!(name, "lrp" | "bfe" | "bfi2" | "dim");
        let is_math = |name: &&mut &str| name.starts_with("math");
        expected.iter_mut().filter(is_math).for_each(|name| *name = "math");
        expected.retain(|name| known(name));
        let words = isa::encode(&program.instructions, Generation::Haswell, false).unwrap();
        let kept = words.chunks(4).zip(&program.instructions).filter(|(_, it)| known(it.opcode.name()));
        let hex: String = kept.flat_map(|(words, _)| words).map(|word| format!("{word:#010x} ")).collect();
        let text =
            tools::convert("intel-gen4disasm", "input.hex", hex.as_bytes(), &["-g", "7"]).expect(context);
        String::from_utf8_lossy(&text).replace("math ", "math(").replace(".sat", "(").replace(".", "(")
    } else {
        iga::disassemble(code.words(), generation).expect(context)
    };
    let name = |line: &str| {
        let line = if line.starts_with('(') { line.split_once(')')?.1 } else { line };
        let word = line.trim_start().split([' ', '(']).next()?.trim_end_matches(".b");
        isa::Opcode::ALL.iter().map(|opcode| opcode.name()).chain(["math"]).find(|&name| name == word)
    };
    let lines =
        text.lines().filter(|line| program.description.dispatch != Dispatch::Vec4 || !line.starts_with(' '));
    assert_eq!(Vec::from_iter(lines.filter_map(name)), expected, "{context}");
}

#[test]
fn shaders_disassemble_and_compute_what_they_should() {
    SHADERS.into_par_iter().for_each(|name| {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(name);
        let (source, include) =
            (std::fs::read_to_string(&path).unwrap(), format!("-I{}", path.parent().unwrap().display()));
        for (target, define) in [(Target::Hsw, "-DHSW"), (Target::Bdw, "-DBDW")] {
            let binary = tools::compile(
                &name[name.len() - 4..],
                &source,
                &["--target-env", "vulkan1.3", &include, define],
            );
            let module = read(&binary.unwrap()).unwrap();
            // Two sources of blending need SIMD8. The last form spills.
            let widest = if name.contains("blending") { 8 } else { 16 };
            for (simd, vector_registers) in [(8, None), (widest, None), (8, Some(24))] {
                let options = CompileOptions {
                    simd: Some(simd),
                    vector_registers,
                    check_allocation: true,
                    ..CompileOptions::default()
                };
                let context =
                    format!("{name} for {target} in SIMD{simd} with {vector_registers:?} registers");
                let code = Optimizer::new(target).compile(module.clone(), &options).expect(&context);
                disassembles(&code, &context);
                computes_rightly(&module, &code, &context);
            }
        }
    });
}
