//! The cases of `tests/data/i965/cases.txt`: what each id does to the emitted code, and when it holds back.

use crate::support::{emitted, read, tools};
use shaderegg::{CompileOptions, MachineCode, Module, Target};

const PRELUDE: &str = include_str!("../../data/i965/prelude.glsl");

/// A shader for each body. They are functions of one source, since glslang takes long to start.
fn shaders(stage: &str, bodies: &[&str]) -> impl Fn(usize) -> Module + use<> {
    let functions: String =
        bodies.iter().zip(0..).map(|(body, at)| format!("void case{at}() {{ LOCALS {body} }}\n")).collect();
    let calls: String = (0..bodies.len()).map(|at| format!("case{at}();")).collect();
    let options = ["--target-env", "vulkan1.2", if stage == "frag" { "-DFLAT=flat" } else { "-DFLAT=" }];
    let all = read(
        &tools::compile(stage, &format!("{PRELUDE}{functions}void main() {{ {calls} }}"), &options).unwrap(),
    )
    .unwrap();
    let callees = all.functions[all.entry_points[0].function].callees();
    move |at| {
        let mut own = all.clone();
        own.functions.clear();
        own.entry_points[0].function = own.functions.push(all.functions[callees[at]].clone());
        own
    }
}

/// The assembly without regions, or the width of an instruction that has eight channels.
fn plainly(assembly: &str) -> String {
    let bare: String = assembly
        .replace("(8|M0)", "")
        .split('<')
        .map(|part| part.split_once('>').map_or(part, |own| own.1))
        .collect();
    bare.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ") + "\n").collect()
}

#[test]
fn each_id_fires_and_holds_back() {
    let cases =
        std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/i965/cases.txt")).unwrap();
    let cases = emitted::cases(&cases);
    let bodies: Vec<_> = cases.iter().map(|case| case.body).collect();
    let [fragment, vertex] = ["frag", "vert"].map(|stage| shaders(stage, &bodies));
    emitted::check_all(&cases, |at, case| {
        case.setting("on ").unwrap_or("hsw bdw vec4").split(' ').try_for_each(|name| {
            let (target, simd) = match name {
                "hsw" | "vec4" => (Target::Hsw, None),
                "bdw" => (Target::Bdw, None),
                "simd16" => (Target::Hsw, Some(16)),
                "bdw16" => (Target::Bdw, Some(16)),
                _ => return Err(format!("there is no `{name}`")),
            };
            let module = if name == "vec4" { vertex(at) } else { fragment(at) };
            let options = CompileOptions { simd, ..CompileOptions::default() };
            case.check(&module, target, options, plainly).map_err(|fault| format!("on {name}, {fault}"))
        })
    });
}

fn compile(stage: &str, body: &str, target: Target, options: &CompileOptions) -> Result<MachineCode, String> {
    emitted::compile(&shaders(stage, &[body])(0), target, options, &[])
}

#[test]
fn an_unsupported_feature_is_an_error_that_names_it() {
    for (stage, body, error) in [
        ("frag", "F = float(double(x) * double(y) + 1e-300lf);", "64-bit floats"),
        ("vert", "F = subgroupAdd(x);", "OpGroupNonUniformFAdd in a vertex shader for hsw"),
        ("frag", "I = gl_SampleID;", "the built-in SampleId for hsw"),
    ] {
        let result = compile(stage, body, Target::Hsw, &CompileOptions::default());
        assert_eq!(result.unwrap_err(), format!("cannot compile {error}"));
    }
    let geometry = tools::compile("geom", include_str!("../../data/shaders/fan.geom"), &[]).unwrap();
    let result = emitted::compile(&read(&geometry).unwrap(), Target::Bdw, &CompileOptions::default(), &[]);
    assert_eq!(result.unwrap_err(), "cannot compile the Geometry stage");
}

#[test]
fn the_sampler_does_not_read_an_image_that_may_have_been_written() {
    let aliased = "spirv_decorate(20)";
    for (marks, written, is_refused) in
        [("", "to", false), ("", "from", true), ("coherent", "to", true), (aliased, "to", true)]
    {
        let source = format!(
            "#version 450
            #extension GL_EXT_spirv_intrinsics : require
            {marks} layout(binding = 0, rgba8) uniform image2D from;
            {marks} layout(binding = 1, rgba8) uniform image2D to;
            void main() {{ imageStore({written}, ivec2(0), vec4(1)); imageStore(to, ivec2(1), imageLoad(from, ivec2(2))); }}"
        );
        let module = read(&tools::compile("comp", &source, &[]).unwrap()).unwrap();
        let error = emitted::compile(&module, Target::Bdw, &CompileOptions::default(), &[]).err();
        let refusal =
            "cannot compile a read of an image of format Rgba8 that may just have been written for bdw";
        assert_eq!(error.as_deref(), is_refused.then_some(refusal), "{marks} {written}");
    }
}

#[test]
fn compaction_changes_only_the_size() {
    let [short, long] = [false, true].map(|no_compaction| {
        let options = CompileOptions { no_compaction, ..CompileOptions::default() };
        compile("frag", "o = a * b + c.yzwx;", Target::Bdw, &options).unwrap()
    });
    assert_eq!(short.assembly(), long.assembly());
    assert_eq!(long.stats().code_bytes, 16 * long.stats().instructions);
    assert!(short.stats().code_bytes < long.stats().code_bytes);
}
