//! Modules that spirv-val rejects over details that do no harm.

use super::build;
use crate::support::{agree, optimise, read, tools};
use shaderegg::interp::Tolerance;
use shaderegg::{Optimizer, Target};

/// Optimises what `edit` makes of a valid module, which must compute the same as that.
#[track_caller]
fn optimised(valid: &[u8], edit: impl FnOnce(String) -> String) -> Vec<u8> {
    let input =
        tools::assemble(&format!("1.{}", valid[5]), &edit(tools::disassemble(valid).unwrap())).unwrap();
    assert!(tools::spirv_val(&[&input]).is_err());
    let output = optimise(&Optimizer::new(Target::Spirv), &read(&input).unwrap()).unwrap().to_spirv();
    agree(&read(valid).unwrap(), &read(&output).unwrap(), Tolerance::VULKAN, 0..2).unwrap();
    output
}

const SHARED: &str = "#version 450
    layout(local_size_x = 4) in;
    layout(binding = 0) buffer Data { float v[]; };
    struct Pair { float a, b; };
    shared Pair pair;
    void main() {
        uint me = gl_LocalInvocationIndex;
        if (me == 0) pair = Pair(v[0] * 1.0, v[1]);
        barrier();
        v[me + 2] = pair.a + pair.b;
    }";

fn shared(options: &[&str]) -> Vec<u8> {
    tools::compile("comp", SHARED, &[&["--target-env", "vulkan1.3"], options].concat()).unwrap()
}

fn before(text: String, anchor: &str, added: &str) -> String {
    text.replacen(anchor, &format!("{added}\n{anchor}"), 1)
}

#[test]
fn layout_decorations_on_a_workgroup_type() {
    let offsets = "OpMemberDecorate %Pair 0 Offset 0\nOpMemberDecorate %Pair 1 Offset 4";
    let output = optimised(&shared(&[]), |text| before(text, "OpDecorate", offsets));
    let text = tools::disassemble(&output).unwrap();
    assert!(!text.contains("OpFMul") && text.contains("%Pair 1 Offset 4"), "{text}");
}

#[test]
fn slips_in_declarations_are_mended() {
    let edits: [fn(String) -> String; 5] = [
        |text| before(text, "OpDecorate", "OpName %gone \"gone\"\nOpDecorate %gone RelaxedPrecision"),
        |text| before(text, "%Pair =", "%again = OpTypeFloat 32").replace("Struct %float", "Struct %again"),
        |text| text.replacen("\"main\" ", "\"main\" %pair ", 1),
        |text| before(text, "%Pair =", "OpName %Pair \"late\""),
        |text| before(text, "OpControlBarrier", "%late = OpVariable %_ptr_Function_uint Function"),
    ];
    let valid = shared(&[]);
    tools::spirv_val(&edits.map(|edit| optimised(&valid, edit))).unwrap();
}

#[test]
fn slips_in_debug_information_are_mended() {
    /// The first line that holds `word`.
    fn line_with(text: &str, word: &str) -> String {
        text.lines().find(|line| line.contains(word)).unwrap().to_owned()
    }
    let edits: [fn(String) -> String; 3] = [
        |text| {
            let line = line_with(&text, "DebugLocalVariable");
            before(text.replace(&line, ""), "OpReturn", &line)
        },
        |text| {
            let line = line_with(&text, " DebugLine ");
            before(text.replace(&line, ""), "OpBranchConditional", &line)
        },
        |text| {
            let line = line_with(&text, "DebugGlobalVariable");
            let mut words: Vec<&str> = line.split(' ').collect();
            words[13] = "%gone";
            text.replace(&line, &words.join(" "))
        },
    ];
    let valid = build("flow.frag", &["-gVS"]);
    tools::spirv_val(&edits.map(|edit| optimised(&valid, edit))).unwrap();
}
