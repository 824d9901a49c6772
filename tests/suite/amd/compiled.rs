//! Whole shaders as machine code: their text, their description, and what they compute.

use super::bare::WAVES;
use super::llvm;
use crate::support::{read, tools};
use shaderegg::amd::abi::Description;
use shaderegg::amd::emulator::Shader;
use shaderegg::interp::{Inputs, Tolerance};
use shaderegg::{CompileOptions, Optimizer, Target};
use std::path::Path;

const SHADERS: [&str; 10] = [
    "examples/lighting.frag",
    "examples/reduce.comp",
    "examples/skinning.vert",
    "tests/data/gfx1030/addresses.comp",
    "tests/data/gfx1030/endless.comp",
    "tests/data/gfx1030/halves.vert",
    "tests/data/gfx1030/lookups.frag",
    "tests/data/gfx1030/wide.comp",
    "tests/data/shaders/flow.frag",
    "tests/data/shaders/skin.vert",
];

#[test]
fn shaders_assemble_to_our_words_and_compute_what_they_should() {
    for path in SHADERS.map(|name| Path::new(env!("CARGO_MANIFEST_DIR")).join(name)) {
        let (stage, source) =
            (path.extension().unwrap().to_str().unwrap(), std::fs::read_to_string(&path).unwrap());
        let module = read(&tools::compile(stage, &source, &["--target-env", "vulkan1.3"]).unwrap()).unwrap();
        for wave in WAVES {
            let context = format!("{}, {wave:?}", path.display());
            let options = CompileOptions { wave, check_allocation: true, ..CompileOptions::default() };
            let code = Optimizer::new(Target::Gfx1030).compile(module.clone(), &options).expect(&context);
            assert_eq!(llvm::assemble(&code.assembly(), wave).as_deref(), Ok(code.words()), "{context}");

            // The launcher needs nothing that the saved description lacks.
            let description: Description =
                serde_json::from_str(&serde_json::to_string(&code.amd().unwrap().description).unwrap())
                    .unwrap();
            for (reference, tolerance) in [(code.lowered(), Tolerance::Exact), (&module, Tolerance::VULKAN)] {
                let shader =
                    Shader { code: code.words(), description: &description, module: reference, entry: 0 };
                for seed in 0..3 {
                    let inputs = shader.adapt(Inputs::tame(&module, 0, seed).unwrap());
                    let verdict = shader.compare(&inputs, tolerance).expect(&context).verdict;
                    assert_eq!(verdict.difference, None, "{context}, seed {seed}, {tolerance:?}");
                }
            }
        }
    }
}
