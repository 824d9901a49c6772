//! Reading, optimising and writing our own small shaders, in `tests/data/shaders`.

mod bad_input;
mod debug;
mod lenient;

use crate::support::{agree, optimise, read, tools};
use shaderegg::interp::{self, Data, Inputs, Slot, Tolerance};
use shaderegg::{Module, Optimizer, Target};
use std::collections::BTreeSet;
use std::path::Path;

fn source(name: &str) -> String {
    std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/shaders").join(name))
        .unwrap()
}

/// Assembles a shader as SPIR-V 1.3, or compiles it with these options.
fn build(name: &str, options: &[&str]) -> Vec<u8> {
    match name.rsplit('.').next().unwrap() {
        "spvasm" => tools::assemble("1.3", &source(name)),
        stage => tools::compile(stage, &source(name), options),
    }
    .unwrap()
}

fn words(binary: &[u8]) -> Vec<u32> {
    binary.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect()
}

fn bytes(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

/// What the application sees of a module, and the instructions that act outside it.
fn outline(binary: &[u8]) -> BTreeSet<String> {
    const KEPT: [&str; 16] = [
        "; Version",
        "OpCapability",
        "OpExtension",
        "OpEntryPoint",
        "OpExecutionMode",
        " Location ",
        " Binding ",
        " Offset ",
        " SpecId ",
        "UserSemantic",
        "OpEmit",
        "OpEndPrimitive",
        "Ray",
        "Intersection",
        "Barrier",
        "OpSetMesh",
    ];
    let text = tools::disassemble(binary).unwrap();
    let lines =
        text.lines().filter(|line| KEPT.iter().any(|kept| line.contains(kept)) && !line.contains("OpType"));
    let without_ids =
        |line: &str| line.split(' ').filter(|word| !word.starts_with('%')).collect::<Vec<_>>().join(" ");
    lines.filter(|line| !line.contains("OpVariable")).map(without_ids).collect()
}

/// The module as it is read, and what is written from it, plain and optimised. Each is valid and has the input's outline.
fn rewritten(input: &[u8]) -> (Module, Vec<Vec<u8>>) {
    tools::spirv_val(&[input]).unwrap();
    let module = read(input).unwrap();
    let optimised = [Target::Spirv, Target::Gfx1030]
        .map(|target| optimise(&Optimizer::new(target), &module).unwrap().to_spirv());
    let outputs = [&[module.to_spirv().unwrap()], &optimised[..]].concat();
    assert!(Module::from_text(&module.to_string()).unwrap().to_spirv().unwrap() == outputs[0]);
    tools::spirv_val(&outputs).unwrap();
    outputs.iter().for_each(|output| assert_eq!(outline(output), outline(input)));
    (module, outputs)
}

/// Like [`rewritten`], for a stage that the interpreter can also run.
fn rewritten_and_run(input: &[u8]) -> Vec<Vec<u8>> {
    let (module, outputs) = rewritten(input);
    for output in &outputs {
        agree(&module, &read(output).unwrap(), Tolerance::VULKAN, 0..4).unwrap();
    }
    outputs
}

#[test]
fn every_version_from_1_0_to_1_6() {
    for minor in 0..=6 {
        for name in ["flow.frag", "skin.vert", "scan.comp"] {
            rewritten_and_run(&build(name, &["--target-env", &format!("spirv1.{minor}")]));
        }
    }
}

#[test]
fn geometry_and_tessellation_stages() {
    for name in ["fan.geom", "patch.tesc", "patch.tese"] {
        rewritten(&build(name, &[]));
    }
}

#[test]
fn task_and_mesh_stages() {
    for name in ["cull.task", "cull.mesh"] {
        rewritten(&build(name, &["--target-env", "vulkan1.3"]));
    }
}

#[test]
fn ray_tracing_stages_and_ray_queries() {
    for name in ["trace.rgen", "trace.rahit", "trace.rint", "query.comp"] {
        rewritten(&build(name, &["--target-env", "vulkan1.2"]));
    }
}

#[test]
fn several_entry_points_with_row_vector_products() {
    for output in rewritten_and_run(&build("two-stages.spvasm", &[])) {
        assert_eq!(Module::from_spirv(&output).unwrap().entry_points.len(), 2);
    }
}

#[test]
fn a_one_case_switch_and_phis_that_swap() {
    for output in rewritten_and_run(&build("goto.spvasm", &[])) {
        let stage = [(Slot::location(0), Data::from_words(&[0, 1, 2, 3, 4, 9, 2, 1]))].into();
        let inputs = Inputs { invocations: 8, stage, ..Inputs::default() };
        let outputs = interp::run(&Module::from_spirv(&output).unwrap(), 0, &inputs).unwrap();
        assert_eq!(outputs.stage[&Slot::location(0)].words(), [1, 14, 9, 28, 100, 100, 9, 14]);
    }
}

#[test]
fn shaders_that_spirv_opt_has_been_over() {
    for name in ["flow.frag", "skin.vert", "scan.comp"] {
        rewritten_and_run(
            &tools::spirv_opt(&build(name, &[]), &["-O", "--preserve-spec-constants"]).unwrap(),
        );
    }
}

#[test]
fn buffer_device_addresses_with_forward_pointers() {
    for output in rewritten(&build("list.comp", &["--target-env", "vulkan1.2"])).1 {
        assert!(tools::disassemble(&output).unwrap().contains("OpTypeForwardPointer"));
    }
}

#[test]
fn types_that_only_storage_may_have() {
    rewritten_and_run(&build("narrow.comp", &["--target-env", "vulkan1.2"]));
}

#[test]
fn no_variable_gets_a_type_with_a_layout() {
    let (module, _) = rewritten(&tools::assemble("1.5", &source("laid-out.spvasm")).unwrap());
    let without =
        |phase| optimise(&Optimizer::new(Target::Spirv).disable(phase).unwrap(), &module).unwrap().to_spirv();
    tools::spirv_val(&["promote", "dead-code", "inline"].map(without)).unwrap();
}

#[test]
fn what_a_decoration_names_is_declared_before_its_target() {
    rewritten(&tools::assemble("1.5", &source("heap.spvasm")).unwrap());
}

#[test]
fn the_library_can_be_shared_between_threads() {
    fn shared<T: Send + Sync>(value: T) -> T {
        value
    }
    let (optimizer, input) = (shared(Optimizer::new(Target::Gfx1030)), build("skin.vert", &[]));
    let run = || shared(optimizer.run_spirv(&input)).unwrap();
    let elsewhere = std::thread::scope(|scope| scope.spawn(run).join().unwrap());
    assert!(elsewhere.to_spirv() == run().to_spirv());
    assert!(shared(elsewhere.machine_code()).unwrap().bytes() == run().machine_code().unwrap().bytes());
}

#[test]
fn a_big_endian_module_reads_the_same() {
    let little = build("flow.frag", &[]);
    let big: Vec<u8> = words(&little).iter().flat_map(|word| word.to_be_bytes()).collect();
    let [big, little] = [big, little].map(|binary| Module::from_spirv(&binary).unwrap().to_string());
    assert_eq!(big, little);
}

/// Why a module is left as it is, having checked that it is.
fn reason_for_leaving(input: &[u8]) -> String {
    let module = Module::from_spirv(input).unwrap();
    assert_eq!(module.to_spirv().unwrap(), input);
    assert_eq!(Module::from_text(&module.to_string()).unwrap().to_spirv().unwrap(), input);
    let result = shaderegg::optimize(module, Target::Spirv).unwrap();
    assert_eq!(result.to_spirv(), input);
    result.unchanged().unwrap().to_owned()
}

#[test]
fn an_unknown_opcode_comes_out_unchanged() {
    let text = source("goto.spvasm")
        .replace("OpReturn", "!0x0001fff0\nOpReturn")
        .replace("OpStore %result %answer", "OpNop");
    let reason = reason_for_leaving(&tools::assemble("1.3", &text).unwrap());
    assert!(reason.contains("opcode 65520"), "{reason}");
}

#[test]
fn an_opencl_kernel_comes_out_unchanged() {
    let kernel = "OpCapability Addresses\nOpCapability Kernel\nOpMemoryModel Physical64 OpenCL
        OpEntryPoint Kernel %main \"main\"\n%void = OpTypeVoid\n%type = OpTypeFunction %void
        %main = OpFunction %void None %type\n%entry = OpLabel\nOpReturn\nOpFunctionEnd";
    let reason = reason_for_leaving(&tools::assemble("1.0", kernel).unwrap());
    assert!(reason.contains("OpenCL"), "{reason}");
}
