//! The command lines that build scripts give spirv-opt.

use super::{Folder, assert_contains};
use crate::support::{agree, tools};
use shaderegg::interp::Tolerance;

const SHADER: &str = "#version 450
    layout(binding = 0) buffer Data { vec4 v[]; };
    layout(binding = 1) uniform Spare { float spare; };
    layout(binding = 2) uniform sampler2D overruled;
    layout(constant_id = 5) const int unused = 1;
    vec4 f(vec4 x) { for (int i = 0; i < 4; i++) x = x * v[i + 4] + sin(x.yzwx); return x; }
    void main() { v[0] = f(v[1]) + f(v[2]) * f(v[3]); if (false) v[0] = textureLod(overruled, v[0].xy, 0); }";

fn with_shader(options: &[&str]) -> Folder {
    let folder = Folder::new();
    folder.write("in.spv", tools::compile("comp", SHADER, options).unwrap());
    folder
}

/// The valid output of `shaderegg` with these flags.
#[track_caller]
fn output(folder: &Folder, flags: &str) -> Vec<u8> {
    assert_eq!(folder.shell(&format!("shaderegg {flags} in.spv -o out.spv"), 0).errors, "");
    tools::spirv_val(&[folder.read("out.spv")]).unwrap();
    folder.read("out.spv")
}

#[test]
fn the_usual_lines_give_what_opt_gives() {
    let folder = Folder::with_examples();
    folder.opt("in.spv -o expected.spv", 0);
    folder.write("bare", folder.read("in.spv"));
    for line in [
        "-O in.spv -o out.spv",
        "in.spv -O -o out.spv",
        "bare -O -o out.spv",
        "-o out.spv -Os -O -O in.spv",
        "opt -O in.spv -o out.spv",
        "-O --target-env=vulkan1.3 --preserve-bindings --preserve-interface --preserve-spec-constants --compact-ids \
         --skip-validation --relax-block-layout --scalar-block-layout --workgroup-scalar-block-layout \
         --skip-block-layout --target-env spv1.6 in.spv -o out.spv",
        "-O - -o - <in.spv >out.spv",
        "-O -o out.spv <in.spv",
        "-O in.spv -o - --costs >out.spv",
    ] {
        folder.shell(&format!("shaderegg {line} && cmp out.spv expected.spv && rm out.spv"), 0);
    }
}

#[test]
fn streams_are_named_in_errors_and_take_one_file() {
    let folder = Folder::with_examples();
    assert_contains(
        &folder.shell("echo text | shaderegg -O - -o -", 1).errors,
        "standard input: not a SPIR-V",
    );
    for line in ["-O in -o -", "-O in.spv -o - --stats -", "compile in.spv -o - --target gfx1030"] {
        let printed = folder.shell(&format!("shaderegg {line}"), 1);
        assert!(printed.out.is_empty() && printed.errors.contains("standard output"), "{line}");
    }
}

#[test]
fn the_smallest_module_keeps_loops_and_shared_functions() {
    let folder = with_shader(&[]);
    let (fastest, smallest) = (output(&folder, "-O"), output(&folder, "-Os"));
    assert!(smallest.len() < fastest.len() && smallest.len() < folder.read("in.spv").len());
    let text = tools::disassemble(&smallest).unwrap();
    assert!(text.contains("OpFunctionCall") && text.contains("OpLoopMerge") && !text.contains("DontInline"));
    agree(&folder.module("in.spv"), &folder.module("out.spv"), Tolerance::VULKAN, 0..2).unwrap();
}

#[test]
fn unused_bindings_go_only_on_request() {
    let folder = with_shader(&["--target-env", "vulkan1.3", "-gVS"]);
    for (flags, count) in [
        ("-O", 3),
        ("-Os", 3),
        ("--remove-unused-bindings", 1),
        ("--remove-unused-bindings --preserve-bindings", 3),
    ] {
        let text = tools::disassemble(&output(&folder, flags)).unwrap();
        assert_eq!(text.matches(" Binding ").count(), count, "{flags}");
        assert_contains(&text, "SpecId 5");
    }
}

#[test]
fn stripping_leaves_no_debug_information() {
    for option in ["-g", "-gVS"] {
        let text = tools::disassemble(&output(&with_shader(&[option]), "-O --strip-debug")).unwrap();
        for word in ["Name", "OpSource", "OpString", "OpLine", "Debug", "OpModuleProcessed", "non_semantic"] {
            assert!(!text.contains(word), "{word} is left after {option}");
        }
    }
}

#[test]
fn a_module_too_new_for_the_environment_is_refused() {
    let folder = with_shader(&["--target-env", "vulkan1.2"]);
    assert_contains(&folder.refusal("--target-env=vulkan1.1", 1), "in.spv: it is SPIR-V 1.5");
    assert_contains(&folder.refusal("--target-env=vulkan9", 2), "vulkan9");
    assert!(
        output(&folder, "--target-env=vulkan1.1 --skip-validation")
            == output(&folder, "--target-env=vulkan1.2")
    );
}

#[test]
fn each_other_flag_of_spirv_opt_gets_advice() {
    let folder = with_shader(&[]);
    let (help, ours) = (folder.shell("spirv-opt --help", 0).out, folder.opt("--help", 0).out);
    let flags = help.lines().filter_map(|line| line.strip_prefix("  ")?.split([' ', '=', '[']).next());
    let is_taken = |flag: &str| flag.ends_with("block-layout") || flag == "--version" || ours.contains(flag);
    let others: Vec<&str> = flags.filter(|flag| flag.starts_with("--") && !is_taken(flag)).collect();
    assert!(others.len() > 50);
    for flag in others.into_iter().chain(["-Oconfig"]) {
        let errors = folder.refusal(&format!("{flag}=1"), 2);
        let (_, advice) = errors.split_once(&format!("spirv-opt's {flag}: ")).expect(&errors);
        assert!(advice.contains("use ") || advice.contains("leave it out"), "{errors}");
    }
    assert_contains(&folder.refusal("--freeze-spec-const", 2), "--spec-const");
}

#[test]
fn an_unknown_flag_gets_the_general_advice() {
    let folder = Folder::with_examples();
    for flag in ["--remove-dont-inline", "--fix-opextinst-opcodes", "-O3", "--new-pass=2"] {
        let errors = folder.shell(&format!("shaderegg --strip-debug {flag} in.spv -o out.spv"), 2).errors;
        assert_contains(&errors, &format!("does not take {flag}: use -O or -Os"));
        assert!(!errors.contains("tip"), "{errors}");
    }
    assert_contains(&folder.refusal("--strip-debgu", 2), "'--strip-debug'");
}
