//! Debug information stays valid, keeps its lines, and never changes the code.

use super::{build, rewritten, rewritten_and_run, source};
use crate::support::{optimise, read, tools};
use shaderegg::{Optimizer, Target};
use std::collections::BTreeSet;

fn optimised(input: &[u8], strips: bool) -> Vec<u8> {
    optimise(&Optimizer::new(Target::Spirv).strip_debug(strips), &read(input).unwrap()).unwrap().to_spirv()
}

/// The source line in force at each instruction of this kind.
fn lines_of(opcode: &str, binary: &[u8]) -> BTreeSet<u32> {
    let (mut lines, mut current) = (BTreeSet::new(), 0);
    for line in tools::disassemble(binary).unwrap().lines() {
        match line.split(' ').collect::<Vec<_>>()[..] {
            ["OpLine", _, number, _] | [_, _, _, _, _, "DebugLine", _, number, ..] => {
                current = number.trim_start_matches("%uint_").parse().unwrap();
            }
            [_, "=", "OpLabel"] => current = 0,
            [first, ..] | [_, _, first, ..] if first == opcode => _ = lines.insert(current),
            _ => {}
        }
    }
    lines
}

#[test]
fn glslangs_stays_valid_and_changes_no_code() {
    for option in ["-g", "-gVS"] {
        for name in ["flow.frag", "skin.vert", "scan.comp", "list.comp", "cull.mesh", "trace.rgen"] {
            let input = build(name, &[option, "--target-env", "vulkan1.3"]);
            rewritten(&input);
            let plain = tools::spirv_opt(&input, &["--strip-debug", "--strip-nonsemantic"]).unwrap();
            assert!(optimised(&input, true) == optimised(&plain, true), "{name} {option}");
        }
    }
}

#[test]
fn each_instruction_keeps_its_line_through_inlining_and_unrolling() {
    let shader = "#version 450
        layout(binding = 0) buffer Data { float v[]; };
        float f(float x) {
            return x / v[9];
        }
        void main() {
            for (int i = 0; i < 2; i++)
                v[i] = f(v[i + 2]);
            if (v[4] > 0)
                v[5] = -v[6];
        }";
    for option in ["-g", "-gVS"] {
        let output = optimised(&tools::compile("comp", shader, &[option]).unwrap(), false);
        for (opcode, lines) in [("OpFDiv", &[4][..]), ("OpFNegate", &[10]), ("OpStore", &[8, 10])] {
            assert_eq!(Vec::from_iter(lines_of(opcode, &output)), lines, "{opcode} with {option}");
        }
    }
}

#[test]
fn what_spirv_opt_makes_of_it_is_read() {
    for name in ["flow.frag", "scan.comp"] {
        rewritten_and_run(
            &tools::spirv_opt(&build(name, &["-gVS"]), &["-O", "--preserve-spec-constants"]).unwrap(),
        );
    }
}

#[test]
fn the_opencl_set_outlives_an_inlined_function_and_a_promoted_variable() {
    let input = build("opencl-debug.spvasm", &[]);
    let output = rewritten_and_run(&input).pop().unwrap();
    let text = tools::disassemble(&output).unwrap();
    assert!(
        !text.contains("OpFunctionCall") && !text.contains("_Private") && text.contains("DebugScope"),
        "{text}"
    );
    assert_eq!(text.matches(" DebugFunction ").count(), 2);
    assert_eq!(lines_of("OpStore", &output), [9].into());
    assert!(!tools::disassemble(&optimised(&input, true)).unwrap().contains("Debug"));
}

#[test]
fn non_semantic_instructions_go_with_the_function_that_they_name() {
    let plain = source("opencl-debug.spvasm");
    let lines: Vec<&str> = plain.lines().filter(|line| !line.contains("%debug")).collect();
    let text = lines.join("\n").replace(
        "OpMemoryModel",
        "OpExtension \"SPV_KHR_non_semantic_info\"\n%notes = OpExtInstImport \"NonSemantic.Notes\"\nOpMemoryModel",
    );
    let text = text.replace("OpReturnValue", "%in_code = OpExtInst %void %notes 700 %main\nOpReturnValue")
        + "\n%of_main = OpExtInst %void %notes 701 %main\n%of_that = OpExtInst %void %notes 702 %of_main %32u
           %of_twice = OpExtInst %void %notes 703 %twice\n%of_this = OpExtInst %void %notes 704 %of_twice";
    let output = rewritten_and_run(&tools::assemble("1.3", &text).unwrap()).pop().unwrap();
    let text = tools::disassemble(&output).unwrap();
    assert_eq!(Vec::from_iter((700..705).filter(|number| text.contains(&format!(" {number} ")))), [701, 702]);
    assert!(!text.contains("OpFunctionCall"));
}
