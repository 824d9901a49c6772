//! The stated limits, under a cap on memory and on processor time. The cap on time only stops a hang.

use super::{Folder, Printed, assert_contains};
use crate::support::tools;
use std::fmt::Write;

const HEAD: &str = "OpCapability Shader\nOpMemoryModel Logical GLSL450
    OpEntryPoint Fragment %main \"main\" %in %out\nOpExecutionMode %main OriginUpperLeft
    OpDecorate %in Location 0\nOpDecorate %out Location 0\n";
const TYPES: &str = "%void = OpTypeVoid\n%fn = OpTypeFunction %void\n%f = OpTypeFloat 32\n%bool = OpTypeBool
    %one = OpConstant %f 1\n%pi = OpTypePointer Input %f\n%po = OpTypePointer Output %f
    %in = OpVariable %pi Input\n%out = OpVariable %po Output\n";

fn function(name: &str, body: &str) -> String {
    format!("%{name} = OpFunction %void None %fn\n%{name}_0 = OpLabel\n{body}\nOpReturn\nOpFunctionEnd\n")
}

fn repeated(count: usize, part: impl Fn(usize) -> String) -> String {
    (0..count).map(part).collect()
}

fn capped(folder: &Folder, input: &str, status: i32) -> Printed {
    folder.shell(&format!("ulimit -v 1000000 -t 60 -s 512; shaderegg -O {input} -o out.spv"), status)
}

/// Optimises the module that has these decorations, and these declarations and functions.
fn run(decorations: &str, rest: &str, status: i32) -> (Folder, String) {
    let folder = Folder::new();
    folder.write("in.spv", tools::assemble("1.3", &format!("{HEAD}{decorations}{TYPES}{rest}")).unwrap());
    let errors = capped(&folder, "in.spv", status).errors;
    (folder, errors)
}

#[test]
fn the_size_of_a_module() {
    let folder = Folder::with_examples();
    folder.shell("truncate -s 8G in.spv", 0);
    for input in ["in.spv", "- </dev/zero"] {
        assert_contains(&capped(&folder, input, 1).errors, "limit of 64 MiB");
    }
}

#[test]
fn the_number_of_instructions() {
    let folder = Folder::with_examples();
    let padded = [folder.read("in.spv"), [0, 0, 1, 0].repeat(1_400_000)].concat(); // With `OpNop`.
    folder.write("in.spv", &padded);
    assert_contains(&capped(&folder, "in.spv", 0).errors, "limit of 1400000");
    assert!(folder.read("out.spv") == padded);
}

#[test]
fn ids_count_and_the_bound_in_the_header_does_not() {
    let (folder, _) = run("", &function("main", "%x = OpLoad %f %in"), 0);
    let mut binary = folder.read("in.spv");
    binary[12..16].fill(0xff);
    // The load's result comes before its pointer, `OpReturn` and `OpFunctionEnd`.
    let at = binary.len() - 16;
    for (id, status) in [(4_194_302u32, 0), (4_194_303, 1), (u32::MAX - 1, 1)] {
        binary[at..at + 4].copy_from_slice(&id.to_le_bytes());
        folder.write("in.spv", &binary);
        assert_eq!(capped(&folder, "in.spv", status).errors.contains("limit of 4194303"), status == 1);
    }
}

#[test]
fn nesting() {
    let nested = |depth: usize| {
        let open = |n| {
            format!(
                "%x{n} = OpDPdx %f %x{}\n%c{n} = OpFOrdLessThan %bool %x{n} %one\nOpSelectionMerge %m{n} None
                OpBranchConditional %c{n} %t{n} %m{n}\n%t{n} = OpLabel\nOpStore %out %x{n}\n",
                n - 1
            )
        };
        let close = |n| format!("OpBranch %m{n}\n%m{n} = OpLabel\n");
        let parts = [repeated(depth, |n| open(n + 1)), repeated(depth, |n| close(depth - n))];
        function("main", &format!("%x0 = OpLoad %f %in\n{}", parts.concat()))
    };
    assert_eq!(run("", &nested(1023), 0).1, "");
    let (folder, warning) = run("", &nested(1024), 0);
    assert!(warning.contains("limit of 1023") && folder.read("out.spv") == folder.read("in.spv"));
    assert_contains(&run("", &nested(20_000), 1).1, "limit of 1023");
}

#[test]
fn thousands_of_jumps_to_a_continue_construct() {
    let jump = |n| {
        format!(
            "%x{n} = OpLoad %f %out\n%c{n} = OpFOrdLessThan %bool %x{n} %one\nOpSelectionMerge %m{n} None
            OpBranchConditional %c{n} %latch %m{n}\n%m{n} = OpLabel\n%y{n} = OpDPdx %f %x{n}\nOpStore %out %y{n}\n"
        )
    };
    for (count, is_left) in [(1000, false), (30_000, true)] {
        let body = format!(
            "OpBranch %head\n%head = OpLabel\nOpLoopMerge %end %latch None\nOpBranch %body\n%body = OpLabel\n{}
            OpBranch %latch\n%latch = OpLabel\nOpBranchConditional %c0 %head %end\n%end = OpLabel",
            repeated(count, jump)
        );
        assert_eq!(run("", &function("main", &body), 0).1.contains("limit of 1023"), is_left);
    }
}

#[test]
fn calls_that_double_sixty_times_stay_calls() {
    let mut text = function("f0", "%x = OpLoad %f %out\n%y = OpFMul %f %x %x\nOpStore %out %y");
    for n in 1..=60 {
        let calls = repeated(2, |side| format!("%r{n}_{side} = OpFunctionCall %void %f{}\n", n - 1));
        text += &function(&if n == 60 { "main".to_owned() } else { format!("f{n}") }, &calls);
    }
    let (folder, errors) = run("", &text, 0);
    assert!(errors.is_empty() && folder.read("out.spv").len() < 10 * folder.read("in.spv").len() + 100_000);
    tools::spirv_val(&[folder.read("out.spv")]).unwrap();
    let printed = folder.opt("in.spv -o out.spv --costs", 0);
    assert_contains(&printed.errors, "in.spv: no cost is estimated");
    assert_eq!(printed.out.matches(" -").count(), 12, "{}", printed.out);
}

#[test]
fn workers_that_cannot_start() {
    let folder = Folder::with_examples();
    (0..32).for_each(|n| folder.write(&format!("in/{n}.spv"), folder.read("in.spv")));
    let errors = capped(&folder, "-j32 in", 1).errors;
    assert!(errors.contains("the workers could not start") && errors.contains("lower -j"), "{errors}");
}

#[test]
fn a_chain_of_calls_needs_no_stack() {
    let call = |n: usize| format!("%r{n} = OpFunctionCall %void %f{n}");
    let chain = repeated(20_000, |n| function(&format!("f{}", n + 1), &call(n)));
    let text = function("f0", "OpStore %out %one") + &chain + &function("main", &call(20_000));
    assert_eq!(run("", &text, 0).0.module("out.spv").functions.len(), 1);
}

#[test]
fn types_and_decorations_that_double_sixty_times() {
    let mut text = "%s0 = OpTypeStruct %f\n".to_owned();
    (0..60).for_each(|n| writeln!(text, "%s{} = OpTypeStruct %s{n} %s{n}", n + 1).unwrap());
    text += "%null = OpConstantNull %s60\n%ps = OpTypePointer Function %s60\n";
    let path = "1 ".repeat(60);
    let body = format!(
        "%v = OpVariable %ps Function %null\n%s = OpLoad %s60 %v\n%x = OpCompositeExtract %f %s {path}0\nOpStore %out %x"
    );
    assert_eq!(run("", &(text + &function("main", &body)), 0).1, "");

    let groups =
        repeated(60, |n| format!("%g{} = OpDecorationGroup\nOpGroupDecorate %g{n} %g{0} %g{0}\n", n + 1));
    let groups = format!("OpDecorate %g0 RelaxedPrecision\n%g0 = OpDecorationGroup\n{groups}");
    assert_contains(&run(&groups, &function("main", ""), 1).1, "limit of");
}
