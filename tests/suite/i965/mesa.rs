//! What Mesa 26.1.6 makes of the shaders in `tests/data/i965/mesa`, on the emulator.

use super::iga;
use crate::support::{self, tools};
use shaderegg::i965::abi::Description;
use shaderegg::i965::emulator::Shader;
use shaderegg::i965::isa::{self, Control, Instruction, Opcode, Options};
use shaderegg::interp::{Inputs, Tolerance};
use std::path::Path;

/// Each program's source, words and description.
fn programs() -> Vec<(String, Vec<u32>, Description)> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/i965/mesa");
    let sources = ["vertex.vert", "fragment.frag", "compute.comp"];
    let read = |(source, target): (&str, &str)| {
        let stem = folder.join(format!("{source}.{target}"));
        let file = |extension| std::fs::read(stem.with_added_extension(extension)).unwrap();
        let name = folder.join(source).display().to_string();
        (name, iga::words(&file("bin")), serde_json::from_slice(&file("json")).unwrap())
    };
    sources.into_iter().flat_map(|source| [(source, "hsw"), (source, "bdw")]).map(read).collect()
}

#[test]
fn its_code_computes_what_the_interpreter_does() {
    for (path, code, description) in programs() {
        let source = std::fs::read_to_string(&path).unwrap();
        let binary = tools::compile(&path[path.len() - 4..], &source, &["--target-env", "vulkan1.1"]);
        let module = support::read(&binary.unwrap()).unwrap();
        let shader = Shader { code: &code, description: &description, module: &module, entry: 0 };
        for seed in [0, 1, 5] {
            let mut inputs =
                Inputs::tame(&module, 0, seed).unwrap().filling(description.dispatch.invocations());
            // The descriptions have one sampler for all.
            inputs.samplers.clear();
            let comparison = shader.compare(&shader.adapt(inputs), Tolerance::VULKAN);
            let verdict = comparison.unwrap_or_else(|error| panic!("{path}: {error}")).verdict;
            assert_eq!(verdict.difference, None, "{path} on {:?}, seed {seed}", description.generation);
            assert!(verdict.excused < 8, "{path}: {} values are excused", verdict.excused);
        }
    }
}

#[test]
fn its_instructions_encode_to_its_words() {
    for (path, code, Description { generation, .. }) in programs() {
        let theirs = isa::decode(&code, generation).unwrap();
        let again = isa::encode(&theirs.instructions, generation, true).unwrap();
        let ours = isa::decode(&again, generation).unwrap();
        assert_eq!(ours.instructions, theirs.instructions);
        for (at, instruction) in theirs.instructions.iter().enumerate() {
            let [theirs, ours] = [(&code, &theirs), (&again, &ours)]
                .map(|(words, it)| &words[it.starts[at] as usize / 4..it.starts[at + 1] as usize / 4]);
            // The others have fields that mean nothing: an absent operand, or the swizzle of a replicated source.
            let is_exact = matches!(instruction.opcode.sources(), 1 | 2)
                && instruction.opcode != Opcode::Wait
                && !instruction.opcode.is_send();
            assert!(
                if is_exact { ours == theirs } else { ours.len() <= theirs.len() },
                "{path}: {instruction}"
            );
        }
    }
}

#[test]
fn linking_its_branches_gives_its_targets() {
    for (path, code, Description { generation, .. }) in programs() {
        let theirs = isa::decode(&code, generation).unwrap().instructions;
        let starts_loop = |at: u32| {
            theirs.iter().filter(move |it| {
                it.opcode == Opcode::While && it.control == Control::Jump { next: at, join: at }
            })
        };
        let marked = (0..).zip(&theirs).flat_map(|(at, &instruction)| {
            let marks = starts_loop(at).map(|_| Instruction::branch(Opcode::Do, 8));
            marks.chain([instruction])
        });
        for (ours, theirs) in isa::link(marked.collect()).unwrap().iter().zip(&theirs) {
            // On Broadwell, Mesa has an `else` jump to a `nop` before the `endif`.
            assert!(ours == theirs || theirs.has(Options::ACCUMULATE), "{path}: {ours}, not {theirs}");
        }
    }
}
