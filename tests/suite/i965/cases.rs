//! The cases of `tests/data/i965/cases.txt`: what each id does to the emitted code, and when it holds back.

use crate::support::{emitted, read, tools};
use shaderegg::i965::abi::Argument;
use shaderegg::i965::emulator::Shader;
use shaderegg::interp::{Data, Inputs, Slot, Tolerance};
use shaderegg::ir::Scalar;
use shaderegg::ir::spv::BuiltIn;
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
        (
            "frag",
            "I = gl_SampleMaskIn[0]; F = gl_SamplePosition.x;",
            "the input SampleMask in a shader that runs for each sample for hsw",
        ),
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
fn code_says_which_target_it_is_for() {
    let [intel, amd] = [Target::Bdw, Target::Gfx1030]
        .map(|target| compile("frag", "o = a * b;", target, &CompileOptions::default()).unwrap());
    assert!(intel.amd().is_none() && amd.intel().is_none());
    assert_eq!(intel.intel().unwrap().instructions.len(), intel.stats().instructions);
    #[expect(deprecated)]
    let (none, instructions, description) = (intel.instructions(), amd.instructions(), amd.description());
    assert_eq!((none.len(), instructions.len()), (0, amd.stats().instructions));
    assert_eq!(description.vgprs, amd.stats().vgprs);
}

#[test]
fn a_shader_that_runs_for_each_pixel_reads_its_coverage() {
    let code = compile("frag", "I = gl_SampleMaskIn[0];", Target::Hsw, &CompileOptions::default()).unwrap();
    assert!(code.intel().unwrap().description.payload.argument(Argument::Coverage).is_some());
}

#[test]
fn a_shader_that_runs_for_each_sample_is_at_that_sample() {
    let module = shaders("frag", &["o = vec4(gl_FragCoord.xy, gl_SamplePosition);"])(0);
    for (target, simd) in [(Target::Hsw, 8), (Target::Bdw, 16)] {
        let options = CompileOptions { simd: Some(simd), ..CompileOptions::default() };
        let code = emitted::compile(&module, target, &options, &[]).unwrap();
        let description = &code.intel().unwrap().description;
        let shader = Shader { code: code.words(), description, module: &module, entry: 0 };
        let mut inputs = Inputs::tame(&module, 0, 0).unwrap();
        let pixels = (0..4 * inputs.invocations).map(|_| Scalar::F32.nearest(8.0));
        inputs.stage.insert(Slot::BuiltIn(BuiltIn::FragCoord), Data::from_lanes(Scalar::F32, pixels));
        let places = (0..2 * inputs.invocations).map(|at| Scalar::F32.nearest(f64::from(at % 7) / 16.0));
        inputs.stage.insert(Slot::BuiltIn(BuiltIn::SamplePosition), Data::from_lanes(Scalar::F32, places));
        let inputs = shader.adapt(inputs);
        let y = inputs.stage[&Slot::BuiltIn(BuiltIn::FragCoord)].nth(1, Scalar::F32);
        assert_eq!(y, Scalar::F32.nearest(8.0625));
        assert_eq!(shader.compare(&inputs, Tolerance::VULKAN).unwrap().verdict.difference, None);
    }
}

#[test]
fn push_constants_may_end_inside_a_word() {
    let source = "#version 450
        #extension GL_EXT_shader_explicit_arithmetic_types : require
        layout(push_constant) uniform Pushed { float first; float16_t last; };
        void main() { gl_Position = vec4(last); }";
    let module = read(&tools::compile("vert", source, &[]).unwrap()).unwrap();
    for target in [Target::Hsw, Target::Bdw, Target::Gfx1030] {
        assert_eq!(emitted::compile(&module, target, &CompileOptions::default(), &[]).err(), None);
    }
}

#[test]
fn the_allocation_check_ignores_units_that_nothing_mentions() {
    let source = include_str!("../../data/i965/ballot.comp");
    let module = read(&tools::compile("comp", source, &["--target-env", "vulkan1.2"]).unwrap()).unwrap();
    let options =
        CompileOptions { vector_registers: Some(14), check_allocation: true, ..CompileOptions::default() };
    assert!(emitted::compile(&module, Target::Hsw, &options, &[]).unwrap().stats().spilled_vgprs > 0);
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
