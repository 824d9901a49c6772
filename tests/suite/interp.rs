//! The reference interpreter, on shaders whose results are worked out by hand.

use crate::support::{read, tools};
use serde_json::{Value as Json, json};
use shaderegg::Module;
use shaderegg::interp::{self, Binding, Error, Inputs, Outputs, Slot, Tolerance};
use std::process::Command;

const FIRST: Binding = Binding { set: 0, binding: 0 };
const EXTENSIONS: [&str; 12] = [
    "KHR_shader_subgroup_arithmetic",
    "KHR_shader_subgroup_ballot",
    "KHR_shader_subgroup_clustered",
    "KHR_shader_subgroup_quad",
    "KHR_shader_subgroup_shuffle",
    "KHR_shader_subgroup_vote",
    "EXT_buffer_reference",
    "EXT_demote_to_helper_invocation",
    "EXT_integer_dot_product",
    "EXT_nonuniform_qualifier",
    "EXT_shader_explicit_arithmetic_types",
    "EXT_shader_16bit_storage",
];

fn glsl(stage: &str, source: &str) -> Module {
    let header: String = EXTENSIONS.iter().map(|name| format!("#extension GL_{name} : enable\n")).collect();
    let binary =
        tools::compile(stage, &format!("#version 460\n{header}{source}"), &["--target-env", "vulkan1.2"]);
    read(&binary.unwrap()).unwrap()
}

fn text(source: &str) -> Module {
    Module::from_text(source).unwrap()
}

fn try_run(module: &Module, inputs: Json) -> Result<Outputs, Error> {
    interp::run(module, 0, &serde_json::from_value(inputs).unwrap())
}

fn run(module: &Module, inputs: Json) -> Outputs {
    try_run(module, inputs).unwrap()
}

fn colour(outputs: &Outputs) -> Vec<f32> {
    outputs.stage[&Slot::location(0)].floats()
}

/// Runs `body` in one workgroup, with `i` the invocation and `o` a buffer of `length` zeros, which it gives.
fn compute(size: u32, length: usize, declarations: &str, body: &str, mut inputs: Json) -> Vec<u32> {
    let source = format!(
        "layout(local_size_x = {size}) in; layout(binding = 0) buffer Out {{ uint o[]; }}; {declarations}
         void main() {{ uint i = gl_GlobalInvocationID.x; {body} }}"
    );
    inputs["buffers"]["set 0 binding 0"] = json!([[{ "i32": vec![0; length] }]]);
    run(&glsl("comp", &source), inputs).buffers[&FIRST][0].words()
}

/// An image whose red channel holds these values.
fn image(size: [u32; 3], layers: u32, levels: u32, reds: &[f32]) -> Json {
    let texels: Vec<f32> = reds.iter().flat_map(|&red| [red, 0.0, 0.0, 1.0]).collect();
    json!({ "size": size, "layers": layers, "levels": levels, "texels": [{ "f32": texels }] })
}

/// What the first fragment of a quad makes of `expression`, with `t` an image and `p` its pixel.
fn sample(ty: &str, image: Json, sampler: Json, expression: &str) -> Vec<f32> {
    let source = format!(
        "layout(binding = 0) uniform {ty} t; layout(location = 0) out vec4 o;
         void main() {{ vec2 p = gl_FragCoord.xy - 0.5; o = {expression}; }}"
    );
    let inputs =
        json!({ "images": { "set 0 binding 0": [image] }, "samplers": { "set 0 binding 0": [sampler] } });
    colour(&run(&glsl("frag", &source), inputs))[..4].to_vec()
}

#[test]
fn phis_are_copied_at_once_and_invocations_leave_loops_at_different_times() {
    let module = text(
        "input n: i32
         output o: i32x2
         %x, %y = loop (%i = 0, %a = 1, %b = 2) {
           if (uge %i *n) { break %a %b }
           continue (iadd %i 1) %b (iadd %a 10)
         }
         store @o (construct %x %y)",
    );
    let outputs = run(&module, json!({ "stage": { "location 0": [{ "i32": [0, 3, 1, 2] }] } }));
    assert_eq!(outputs.stage[&Slot::location(0)].words(), [1, 2, 12, 21, 2, 11, 11, 12]);
}

#[test]
fn calls_switches_and_early_returns_diverge() {
    let helper = "uint f(uint x, out uint seen) {
        seen = x;
        switch (x) { case 0: return 10; case 1: seen += 100; case 2: seen += 1000; break; default: return 30; }
        return 20; }";
    assert_eq!(
        compute(4, 4, helper, "uint s; uint r = f(i, s); o[i] = r + s;", json!({})),
        [10, 1121, 1022, 33]
    );
}

#[test]
fn vertex_inputs_and_outputs_are_split_into_slots() {
    let module = glsl(
        "vert",
        "layout(location = 0) in mat2 m; layout(location = 3, component = 1) out vec2 v[2];
         void main() { v[0] = m[1]; v[1] = m[0]; gl_Position = vec4(gl_VertexIndex, gl_InstanceIndex, 0, 1); }",
    );
    let stage = json!({
        "location 0": [{ "f32": [1, 2, 3, 4] }],
        "location 1": [{ "f32": [5, 6, 7, 8] }],
        "InstanceIndex": [{ "s32": [9, 9] }],
    });
    let outputs = serde_json::to_value(run(&module, json!({ "invocations": 2, "stage": stage }))).unwrap();
    assert_eq!(outputs["stage"]["location 3 component 1"], json!([{ "f32": [5.0, 6.0, 7.0, 8.0] }]));
    assert_eq!(outputs["stage"]["location 4 component 1"], json!([{ "f32": [1.0, 2.0, 3.0, 4.0] }]));
    assert_eq!(outputs["stage"]["Position"], json!([{ "f32": [0.0, 9.0, 0.0, 1.0, 1.0, 9.0, 0.0, 1.0] }]));
}

#[test]
fn buffers_follow_their_explicit_layout() {
    let block = "layout(binding = 1, std140) uniform U { layout(row_major) mat2x3 m; float a[2]; mat2 c; };
        layout(push_constant) uniform P { uint8_t b; int16_t s; float16_t h; uint64_t w; };";
    let body =
        "o[0] = uint(m[1].z); o[1] = uint((m * vec2(1, 100)).y); o[2] = uint(a[i + 1]); o[3] = uint(c[1].x);
        o[4] = b; o[5] = int(s); o[6] = uint(h * 2.0); o[7] = uint(w >> 32);";
    let inputs = json!({
        "buffers": { "set 0 binding 1": [[{ "f32": Vec::from_iter(0..28) }]] },
        "push_constants": [{ "i8": [200] }, { "at": 2, "s16": [-2] }, { "f16": [1.5] }, { "at": 8, "i64": [7u64 << 32] }],
    });
    assert_eq!(compute(1, 8, block, body, inputs), [9, 504, 16, 24, 200, -2i32 as u32, 3, 7]);
}

#[test]
fn access_past_a_buffer_is_robust_and_descriptor_arrays_repeat() {
    let block = "layout(binding = 1) buffer B { uint head; uint rest[]; } b[];";
    let body = "o[i] = b[nonuniformEXT(i)].rest[1] + 100 * b[nonuniformEXT(i)].rest.length(); o[i + 3] = 1;";
    let inputs = json!({ "buffers": { "set 0 binding 1": [[{ "i32": [1, 2, 3] }], [{ "i32": [4, 5] }]] } });
    assert_eq!(compute(3, 4, block, body, inputs), [203, 100, 203, 1]);
}

#[test]
fn device_addresses_point_into_device_memory() {
    let block = "layout(buffer_reference) buffer Node { uint value; }; layout(push_constant) uniform P { Node node; };";
    let inputs = json!({ "push_constants": [{ "i64": [4] }], "device_memory": [{ "i32": [1, 2, 3] }] });
    assert_eq!(compute(2, 2, block, "o[i] = Node(uint64_t(node) + 4 * i).value;", inputs), [2, 3]);
}

#[test]
fn specialisation_constants_size_arrays_and_workgroups() {
    let constants =
        "layout(local_size_x_id = 0) in; layout(constant_id = 1) const int N = 2; shared uint s[N * 3];";
    let body = "o[i] = s.length() + gl_WorkGroupSize.x * 100;";
    assert_eq!(compute(1, 3, constants, body, json!({})), [106, 0, 0]);
    assert_eq!(compute(1, 3, constants, body, json!({ "constants": { "0": 2, "1": 5 } })), [215, 215, 0]);
}

#[test]
fn barriers_order_workgroup_memory_and_private_memory_starts_afresh() {
    let body = "uint l = gl_LocalInvocationIndex; s[l] = i + p++; barrier(); o[i] = s[2 - l];";
    let words = compute(3, 6, "shared uint s[3]; uint p = 10;", body, json!({ "workgroups": [2, 1, 1] }));
    assert_eq!(words, [12, 11, 10, 15, 14, 13]);
}

#[test]
fn atomics_take_turns() {
    let body = "o[4 + i] = atomicAdd(o[0], i + 1); atomicMax(o[1], 5 - i); atomicCompSwap(o[2], i, i + 1);
        atomicExchange(o[3], i);";
    assert_eq!(compute(3, 7, "", body, json!({})), [6, 5, 3, 2, 0, 1, 3]);
}

#[test]
fn subgroup_operations_see_only_the_running_invocations() {
    let each = |expression: &str| {
        compute(6, 6, "", &format!("if (i != 1) o[i] = {expression};"), json!({ "subgroup_size": 4 }))
    };
    assert_eq!(each("subgroupAdd(i)"), [5, 0, 5, 5, 9, 9]);
    assert_eq!(each("subgroupExclusiveMul(i + 2)"), [1, 0, 2, 8, 1, 6]);
    assert_eq!(each("subgroupClusteredMax(i, 2)"), [0, 0, 3, 3, 5, 5]);
    assert_eq!(each("subgroupBallot(i != 3).x"), [5, 0, 5, 5, 3, 3]);
    assert_eq!(each("subgroupBallotExclusiveBitCount(subgroupBallot(true))"), [0, 0, 1, 2, 0, 1]);
    assert_eq!(each("subgroupShuffleXor(i, 1) + 10 * uint(subgroupElect())"), [10, 0, 3, 2, 15, 4]);
    assert_eq!(
        each("uint(subgroupAll(i != 1)) + gl_NumSubgroups + gl_SubgroupGtMask.x"),
        [17, 0, 11, 3, 17, 15]
    );
}

#[test]
fn packing_and_wide_arithmetic() {
    let body = "uint n = i + 0xfffffffeu; float x = float(i) + 6.5; int e; float w;
        o[0] = packUnorm4x8(vec4(x, 0.5, -x, 0.2)); o[1] = packHalf2x16(vec2(x, -2));
        o[2] = uaddCarry(n, 5u, o[3]); umulExtended(n, n, o[4], o[5]);
        o[6] = uint(frexp(x, e) * 16.0) + 100 * e; o[7] = uint(ldexp(modf(x, w), 3) + w);
        o[8] = dotPacked4x8EXT(int(n), 0x01020304); o[9] = uint(unpackSnorm2x16(n << 14).x + 3.0);";
    let expected = [0x3300_80ff, 0xc000_4680, 3, 1, 0xffff_fffc, 4, 313, 10, -14i32 as u32, 2];
    assert_eq!(compute(1, 10, "", body, json!({})), expected);
}

#[test]
fn derivatives_come_from_the_quad_and_helpers_write_nothing() {
    let module = glsl(
        "frag",
        "layout(location = 0) in float v; layout(location = 0) out vec3 o; layout(binding = 0) buffer B { uint n; };
         void main() { if (v == 4.0) demote; atomicAdd(n, 1); o = vec3(dFdxFine(v), dFdyCoarse(v), fwidthFine(v)); }",
    );
    let stage = json!({
        "location 0": [{ "f32": [1, 2, 4, 9] }],
        "HelperInvocation": [{ "bool": [true, false, false, false] }],
    });
    let outputs =
        run(&module, json!({ "stage": stage, "buffers": { "set 0 binding 0": [[{ "i32": [0] }]] } }));
    assert_eq!(colour(&outputs), [0.0, 0.0, 0.0, 1.0, 3.0, 8.0, 0.0, 0.0, 0.0, 5.0, 3.0, 12.0]);
    assert_eq!((&outputs.discarded[..], outputs.undefined), (&[0, 2][..], false));
    assert_eq!(outputs.buffers[&FIRST][0].words(), [2]);
}

#[test]
fn a_derivative_after_a_kill_is_undefined() {
    let module = text("input v: f32\noutput o: f32\nif (flt *v 0) { kill }\nstore @o (OpDPdxFine *v)");
    let outputs =
        run(&module, json!({ "undefined_as": 7, "stage": { "location 0": [{ "f32": [-1, 2, 4, 9] }] } }));
    assert_eq!(colour(&outputs), [0.0, 7.0, 5.0, 5.0]);
    assert_eq!(Vec::from_iter(outputs.undefined_in), ["OpDPdxFine"]);
}

#[test]
fn sampling_filters_within_and_between_levels() {
    let pyramid = || image([2, 2, 1], 1, 2, &[0.0, 4.0, 8.0, 16.0, 100.0]);
    let reds = |sampler: Json, calls: [&str; 4]| {
        sample(
            "sampler2D",
            pyramid(),
            sampler,
            &format!("vec4({})", calls.map(|call| format!("{call}.r")).join(", ")),
        )
    };
    let calls = [
        "textureLod(t, vec2(0.5), 0)",
        "textureLod(t, vec2(-0.125, 0.25), 0)",
        "textureLod(t, vec2(0.25), 0.25)",
        "textureLodOffset(t, vec2(0.25), 0, ivec2(0, 1))",
    ];
    assert_eq!(reds(json!({}), calls), [7.0, 3.0, 25.0, 8.0]);
    assert_eq!(reds(json!({ "address": "clamp", "mipmap": "nearest" }), calls), [7.0, 0.0, 0.0, 8.0]);
    assert_eq!(reds(json!({ "filter": "nearest", "address": "border" }), calls), [16.0, 0.0, 25.0, 8.0]);
    let calls = [
        "texture(t, 0.25 + p / 2)",
        "texture(t, 0.25 + p)",
        "textureProj(t, vec3(1.5 + p, 2), 0.5)",
        "textureGrad(t, vec2(0.25), vec2(0), vec2(0, 1))",
    ];
    assert_eq!(reds(json!({}), calls), [0.0, 100.0, 58.0, 100.0]);
    assert_eq!(sample("sampler2D", pyramid(), json!({}), "textureLod(t, vec2(4e9, -1e30), 0)")[0], 7.0);
}

#[test]
fn gathers_comparisons_fetches_and_queries() {
    let layers = || image([2, 2, 1], 2, 1, &[0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0]);
    let array = |expression| sample("sampler2DArray", layers(), json!({}), expression);
    assert_eq!(array("textureGather(t, vec3(0.5, 0.5, 9))"), [6.0, 7.0, 5.0, 4.0]);
    assert_eq!(array("vec4(textureSize(t, 0), textureQueryLevels(t))"), [2.0, 2.0, 2.0, 1.0]);
    assert_eq!(
        array("texelFetch(t, ivec3(1, 0, 1), 0) + texelFetch(t, ivec3(2, 0, 0), 0)"),
        [5.0, 0.0, 0.0, 1.0]
    );
    assert_eq!(array("textureQueryLod(t, 4 * p).xyxy"), [0.0, 3.0, 0.0, 3.0]);
    let shadow = |sampler| {
        sample("sampler2DArrayShadow", layers(), sampler, "vec4(texture(t, vec4(0.5, 0.5, 0, 1)))")[0]
    };
    assert_eq!([shadow(json!({})), shadow(json!({ "compare": "greater" }))], [0.75, 0.25]);
}

#[test]
fn cubes_are_seamless() {
    let reds: Vec<f32> = [3.0, 6.0, 9.0, 12.0, 15.0, 18.0].iter().flat_map(|&face| [face; 4]).collect();
    let expression =
        "vec4(texture(t, vec3(0, -2, 0)).r, texture(t, vec3(0, 0, -1)).r, texture(t, vec3(1, 0, 1)).r,
        texture(t, vec3(1)).r)";
    assert_eq!(
        sample("samplerCube", image([2, 2, 1], 6, 1, &reds), json!({}), expression),
        [12.0, 18.0, 9.0, 9.0]
    );
}

#[test]
fn storage_images_keep_what_their_format_holds() {
    let images = "layout(binding = 1, rg8) uniform image2D a; layout(binding = 2, r32ui) uniform uimage1D b;";
    let body = "imageStore(a, ivec2(0), vec4(0.25, 7, 1, 0)); vec4 v = imageLoad(a, ivec2(0));
        o[0] = uint(v.x * 2550.0 + 0.5); o[1] = uint(dot(v.yzw, vec3(100, 10, 1)));
        imageAtomicAdd(b, 1, 5); o[2] = imageLoad(b, 1).x;";
    let inputs = json!({ "images": {
        "set 0 binding 1": [image([1, 1, 1], 1, 1, &[0.0])],
        "set 0 binding 2": [{ "size": [2, 1, 1], "texels": [{ "i32": [1, 0, 0, 0, 2, 0, 0, 0] }] }],
    } });
    assert_eq!(compute(2, 3, images, body, inputs), [640, 101, 12]);
}

#[test]
fn undefined_results_are_reported_and_stood_in_for_by_component() {
    let module = text(
        "input d: i32x2\noutput o: i32x3\n%v = variable i32\n%q = udiv 8 *d\nstore @o (construct (extract %q 0) (extract %q 1) *%v)",
    );
    let mut inputs = json!({ "stage": { "location 0": [{ "i32": [2, 0] }] } });
    let first = |inputs: &Json| run(&module, inputs.clone()).stage[&Slot::location(0)].words()[..3].to_vec();
    assert!(run(&module, inputs.clone()).undefined);
    assert_eq!(first(&inputs), [4, u32::MAX, 0]);
    inputs["undefined_as"] = json!(9);
    assert_eq!(first(&inputs), [4, 9, 9]);
}

#[test]
fn what_cannot_run_is_an_error_that_names_the_cause() {
    let error = |source: &str, inputs: Json| try_run(&text(source), inputs).unwrap_err().to_string();
    assert_eq!(error("loop { }", json!({ "max_steps": 100 })), "the shader did not finish within 100 steps");
    assert_eq!(
        error("%t: i64 = OpReadClockKHR 3", json!({})),
        "unsupported by the interpreter: OpReadClockKHR"
    );
    assert_eq!(
        error("entry Geometry\nreturn", json!({})),
        "unsupported by the interpreter: the Geometry stage"
    );
    assert_eq!(
        error("buffer b: i32\n%x = load @b[0]", json!({})),
        "bad inputs: no buffer for set 0 binding 0"
    );
    assert_eq!(error("input a: f32\n%x = load @a", json!({})), "bad inputs: no stage input for location 0");
    assert_eq!(
        error("%x = OpIAddCarry 1.0 2.0", json!({})),
        "malformed shader: the operands of IAddCarry do not fit"
    );
    assert!(error("%v = variable array(f32 4000000000)", json!({})).starts_with("too large"));
    assert!(error("return", json!({ "subgroup_size": 3 })).contains("power of two"));
    assert!(
        error("return", json!({ "images": { "binding 1": [{ "size": [9, 9, 1] }] } }))
            .contains("needs 1296 bytes")
    );
}

const INTERFACE: &str =
    "input a: f32x4\ninput n: s32\nuniform u: f32x4x4 i32\nbuffer b: array(f32)\ntexture t\n";

#[test]
fn random_inputs_depend_only_on_the_interface_and_survive_json() {
    let (module, other) = (text(&format!("{INTERFACE}return")), text(&format!("{INTERFACE}store @b[0 0] 1")));
    for seed in 0..8 {
        let inputs = Inputs::random(&module, 0, seed).unwrap();
        assert_eq!(inputs, Inputs::random(&other, 0, seed).unwrap());
        assert_ne!(inputs.buffers, Inputs::random(&module, 0, seed + 1).unwrap().buffers);
        assert_eq!(inputs, serde_json::from_str(&serde_json::to_string(&inputs).unwrap()).unwrap());
    }
}

#[test]
fn only_some_seeds_give_extreme_values() {
    let module = text(&format!("{INTERFACE}return"));
    let finite = |inputs: Inputs| {
        inputs.images.values().flat_map(|images| images[0].texels.floats()).all(f32::is_finite)
    };
    assert_eq!(
        [0, 1, 2, 3].map(|seed| finite(Inputs::random(&module, 0, seed).unwrap())),
        [true, true, true, false]
    );
    assert!(finite(Inputs::tame(&module, 0, 3).unwrap()));
}

fn storing(value: &str) -> Module {
    text(&format!("input x: f32\noutput o: f32\nstore @o {value}"))
}

#[test]
fn a_comparison_names_the_first_difference() {
    let differ = |a: &str, b: &str, tolerance| {
        let [a, b] = [a, b].map(|value| run(&storing(value), json!({})));
        a.difference(&b, tolerance).map(|difference| difference.to_string())
    };
    let message = "location 0, value 0: expected 0.0 (0x0), found -0.0 (0x80000000)";
    assert_eq!(differ("0.0", "-0.0", Tolerance::Exact).as_deref(), Some(message));
    assert_eq!(differ("nan", "nan.0x7f800001", Tolerance::Exact), None);
    let agree = |(a, b)| differ(a, b, Tolerance::VULKAN).is_none();
    let pairs = [("1.0", "1.00005"), ("inf", "1.0"), ("1.0", "1.001"), ("1.0", "nan")];
    assert_eq!(pairs.map(agree), [true, true, false, false]);
}

#[test]
fn a_check_excuses_only_what_the_original_leaves_open() {
    let inputs =
        serde_json::from_value(json!({ "stage": { "location 0": [{ "f32": [0.3, 0.7, 1.1, 1.3] }] } }))
            .unwrap();
    let verdict = |a: &str, b: &str, tolerance| {
        let verdict = interp::check(&storing(a), &storing(b), 0, &inputs, tolerance).unwrap();
        (verdict.difference.is_some(), verdict.excused > 0)
    };
    let cancelling = "(fsub (fadd *x 50000.7) 50000.7)";
    assert_eq!(verdict(cancelling, "*x", Tolerance::VULKAN), (false, true));
    assert_eq!(verdict(cancelling, "*x", Tolerance::Exact), (true, false));
    assert_eq!(verdict(cancelling, "(fadd *x 9)", Tolerance::VULKAN), (true, false));
    assert_eq!(verdict("(sqrt (fneg *x))", "*x", Tolerance::Exact), (false, true));
    assert_eq!(verdict("*x", "(sqrt (fneg *x))", Tolerance::Exact), (true, false));
}

/// Runs `shaderegg run` among some files, and gives its exit status, output and messages.
fn command(files: &[(&str, &str)], arguments: &str) -> (Option<i32>, String, String) {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, contents)| std::fs::write(folder.path().join(name), contents).unwrap());
    let mut command = Command::new(env!("CARGO_BIN_EXE_shaderegg"));
    let output = command.current_dir(folder.path()).arg("run").args(arguments.split(' ')).output().unwrap();
    (
        output.status.code(),
        String::from_utf8(output.stdout).unwrap(),
        String::from_utf8(output.stderr).unwrap(),
    )
}

const DOUBLE: (&str, &str) = ("a.ir", "input x: i32\noutput o: i32\nstore @o (ixor (iadd *x *x) 64)\n");

#[test]
fn printed_inputs_give_the_same_run_however_they_are_saved() {
    let (_, inputs, _) = command(&[DOUBLE], "a.ir --seed 2 --print-inputs");
    let saved = format!("\u{feff}{}", inputs.replace('\n', "\r\n"));
    assert_eq!(
        command(&[DOUBLE, ("in.json", &saved)], "a.ir --inputs in.json"),
        command(&[DOUBLE], "a.ir --seed 2")
    );
    let edited = r#"{"stage": {"location 0": [{"i32": [1, 2, 3, 4]}]}}"#;
    let (status, outputs, _) =
        command(&[DOUBLE, ("in.json", edited)], "a.ir --inputs in.json --target spirv");
    let outputs: Json = serde_json::from_str(&outputs).unwrap();
    assert_eq!(
        (status, &outputs["stage"]),
        (Some(0), &json!({ "location 0": [{ "i32": [66, 68, 70, 72] }] }))
    );
}

#[test]
fn the_check_fails_on_a_wrong_rule() {
    // The rule is wrong for one value only, so that it gets past the sampling done when rules are loaded.
    let files = [
        ("a.ir", "input x: i32\noutput o: i32\nstore @o (select (ieq (imul *x *x) 152399025) 5 9)"),
        ("wrong.rules", "(rule wrong (select (ieq (imul ?a ?a) 152399025) ?b ?c) ?c)"),
        ("in.json", r#"{"stage": {"location 0": [{"i32": [12345]}]}}"#),
    ];
    assert_eq!(command(&files, "a.ir --check --float exact").0, Some(0));
    assert_eq!(command(&files, "a.ir --check --inputs in.json").0, Some(0));
    let (status, _, message) = command(&files, "a.ir --check --inputs in.json --rules wrong.rules");
    assert_eq!(status, Some(1));
    assert!(
        message.starts_with("error: a.ir: the optimised module disagrees: location 0, value 0"),
        "{message}"
    );
}

#[test]
fn the_command_names_the_file_and_the_fault() {
    let message = |inputs: &str| command(&[DOUBLE, ("in.json", inputs)], "a.ir --inputs in.json").2;
    assert!(message(r#"{"stage": {"place 0": []}}"#).starts_with("error: in.json: `place 0` is neither"));
    assert!(
        message(r#"{"push_constants": [{"i8": [256]}]}"#)
            .starts_with("error: in.json: 256 is not a valid i8")
    );
    assert!(message(r#"{"invocation": 4}"#).starts_with("error: in.json: unknown field `invocation`"));
    let two = [("a.ir", "entry Vertex\nentry Fragment\nreturn")];
    let choose = "error: a.ir: choose an entry point with --entry: main:Vertex, main:Fragment\n";
    assert_eq!(command(&two, "a.ir"), (Some(1), String::new(), choose.to_owned()));
    assert_eq!(command(&two, "a.ir --entry main:Fragment").0, Some(0));
}

#[test]
fn inputs_are_calmed_until_the_shader_finishes_without_dividing_by_zero() {
    let calmed = |body: &str, seed| {
        let source = format!(
            "layout(local_size_x = 64) in; layout(binding = 0) buffer B {{ uint n[64]; }}; void main() {{ {body} }}"
        );
        let module = glsl("comp", &source);
        let (inputs, are_calmer) = Inputs::finishing(&module, 0, seed, false).unwrap();
        assert!(!interp::run(&module, 0, &inputs).unwrap().undefined);
        assert_eq!(inputs != Inputs::tame(&module, 0, seed).unwrap(), are_calmer);
        are_calmer
    };
    let divides = "for (int k = 1; k < 64; k++) n[0] += 9u / n[k];";
    assert_eq!([0, 1].map(|seed| calmed(divides, seed)), [false, true]);
    assert!(calmed("uint k = 0u; while (n[k & 63u] != 0u) k += 1u; n[0] = k & 0u;", 0));
}

#[test]
fn a_quotient_that_a_reciprocal_leaves_just_short_is_excused() {
    let shader = |value: &str| text(&format!("input x: f32\noutput o: f32\nstore @o {value}"));
    let (original, by_reciprocal) = (shader("(fmod *x 41.0)"), shader("(fadd *x 0.0)"));
    let verdict = |x: f32| {
        let inputs = serde_json::from_value(
            json!({"invocations": 4, "stage": {"location 0": [{"f32": [x, x, x, x]}]}}),
        );
        interp::check(&original, &by_reciprocal, 0, &inputs.unwrap(), Tolerance::VULKAN).unwrap()
    };
    assert!(verdict(41.0).difference.is_none() && verdict(41.0).excused == 4);
    assert!(verdict(50.0).difference.is_some());
}
