//! Rules from files, and the options that help to find a fault.

use super::{EXAMPLES, Folder, assert_contains, example};
use crate::support::{agree, tools};
use shaderegg::interp::Tolerance;
use shaderegg::{Module, Optimizer};

/// Only a built-in rule removes the negations, and none knows what to do with the rest.
const SHADER: &str = "input a: f32\noutput o p q: f32
    store @o (fneg (fneg *a))\nstore @p (tan (atan *a))\nstore @q (sinh (asinh *a))";
const TANGENT: &str = "(rule tangent (tan (atan ?a)) ?a :float relaxed)";
const SINE: &str = "(rule sine (sinh (asinh ?a)) ?a :float relaxed)";

/// Which of the shader's three pairs of operations these options leave.
fn left(folder: &Folder, options: &str) -> Vec<&'static str> {
    let text = folder.optimised(options);
    ["fneg", "atan", "asinh"].into_iter().filter(|word| text.contains(word)).collect()
}

#[test]
fn rules_come_from_files_and_folders() {
    let folder = Folder::with_shader(SHADER);
    folder.write("mine/tangent.rules", TANGENT);
    folder.write("mine/more/sine.rules", format!("\u{feff}; Déjà vu\r\n\r\n\t{SINE}\r\n"));
    folder.write("mine/notes.txt", "((");
    assert_eq!(left(&folder, ""), ["atan", "asinh"]);
    assert_eq!(left(&folder, "--rules mine/tangent.rules"), ["asinh"]);
    assert_eq!(left(&folder, "--rules mine/tangent.rules --rules mine/more/sine.rules"), [""; 0]);
    assert_eq!(left(&folder, "--rules mine"), [""; 0]);
    assert_eq!(left(&folder, "--rules mine --float exact"), ["atan", "asinh"]);
    assert_eq!(left(&folder, "--rules mine --disable sine"), ["asinh"]);
}

#[test]
fn a_rule_replaces_the_built_in_one_of_its_name() {
    let folder = Folder::with_shader(SHADER);
    folder.write("mine.rules", TANGENT.replace("tangent", "source-mod-fold"));
    assert_eq!(left(&folder, "--rules mine.rules"), ["fneg", "asinh"]);
}

#[test]
fn the_built_in_rules_can_be_left_out() {
    let folder = Folder::with_shader(SHADER);
    folder.write("mine.rules", SINE);
    assert_eq!(left(&folder, "--no-builtin-rules"), ["fneg", "atan", "asinh"]);
    assert_eq!(left(&folder, "--no-builtin-rules --rules mine.rules"), ["fneg", "atan"]);
}

#[test]
fn a_fault_in_a_rule_is_shown_where_it_is() {
    let folder = Folder::with_shader(SHADER);
    for (rule, place) in [
        ("(rule r\n  (fadd ?a ?b) ?c)", "3:16"),
        ("(rule r (fadd ?a 0.0) ?a))", "2:26"),
        ("  (rule r (fadd ?a 0.0) ?a", "2:3"),
        ("(rule r (fadd ?a 0.0) ?a :float sloppy)", "2:33"),
    ] {
        folder.write("bad.rules", format!("{SINE}\n{rule}\n"));
        assert_contains(&folder.refusal("--rules bad.rules", 1), &format!("bad.rules:{place}: "));
    }
    folder.write("empty/notes.txt", "");
    for path in ["absent.rules", "empty"] {
        assert_contains(&folder.refusal(&format!("--rules {path}"), 1), path);
    }
}

#[test]
fn each_phase_and_part_can_be_switched_off() {
    let folder = Folder::new();
    EXAMPLES.iter().for_each(|name| folder.write(&format!("in/{name}"), example(name)));
    let mut outputs = Vec::new();
    for phase in Optimizer::PHASES.iter().copied().chain(Optimizer::parts()) {
        folder.opt(&format!("in -o out --float exact --disable {phase}"), 0);
        for name in EXAMPLES {
            let output = folder.read(&format!("out/{name}"));
            if !outputs.contains(&output) {
                let [before, after] = ["in", "out"].map(|side| folder.module(&format!("{side}/{name}")));
                agree(&before, &after, Tolerance::Exact, 0..2)
                    .unwrap_or_else(|fault| panic!("{name} without {phase}: {fault}"));
                outputs.push(output);
            }
        }
    }
    assert!(outputs.len() > 2 * EXAMPLES.len());
    tools::spirv_val(&outputs).unwrap();
}

#[test]
fn a_rule_is_switched_off_by_its_id_or_its_own_name() {
    let folder = Folder::with_shader(SHADER);
    for names in ["source-mod-fold", "source-mod-fold/neg-neg", "unroll,egraph"] {
        assert_eq!(left(&folder, &format!("--disable {names}")), ["fneg", "atan", "asinh"]);
    }
    assert_eq!(left(&folder, "--disable source-mod-fold/abs-abs"), ["atan", "asinh"]);
}

#[test]
fn whatever_the_statistics_count_can_be_switched_off() {
    let folder = Folder::with_examples();
    let constant = "#version 450\nlayout(location = 0) out float o;\nvoid main() { float x = 2; o = x; }";
    folder.write("in/constant.spv", tools::compile("frag", constant, &[]).unwrap());
    folder.opt("in -o out --stats stats.json", 0);
    let records = serde_json::Deserializer::from_slice(&folder.read("stats.json")).into_iter().collect();
    let records: Vec<serde_json::Value> = Result::<_, _>::unwrap(records);
    let names = records.iter().flat_map(|record| record["applied"].as_object().unwrap().keys());
    let names = Vec::from_iter(names.map(String::as_str).collect::<std::collections::BTreeSet<_>>());
    assert!(names.contains(&"const-prop"));
    folder.opt(&format!("in -o out --disable {}", names.join(",")), 0);
    folder.opt("in -o out --disable const-prop --stats stats.json", 0);
    assert!(!String::from_utf8(folder.read("stats.json")).unwrap().contains("const-prop"));
}

#[test]
fn an_unknown_name_is_an_error() {
    let folder = Folder::with_shader(SHADER);
    assert_contains(&folder.refusal("--disable unrol", 1), "`unrol`");
    assert_contains(&folder.refusal("--print-after unrol", 2), "unroll");
}

#[test]
fn the_code_after_a_phase_is_printed_as_text_that_reads_back() {
    let folder = Folder::with_shader(SHADER);
    let printed = folder.opt("in.spv -o out.spv --print-after inline,sink", 0);
    let dumps: Vec<_> =
        printed.errors.split("; after ").skip(1).map(|dump| dump.split_once('\n').unwrap()).collect();
    let [("inline", first), ("sink", last)] = dumps[..] else { panic!("{}", printed.errors) };
    assert!(first.contains("fneg") && !last.contains("fneg") && printed.out.is_empty());

    folder.write("in.spv", example(EXAMPLES[1]));
    let all = folder.opt("in.spv -o out.spv --print-after all", 0).errors;
    assert_contains(&all, "; after egraph\n");
    for (phase, text) in all.split("; after ").skip(1).map(|dump| dump.split_once('\n').unwrap()) {
        Module::from_text(text).unwrap_or_else(|error| panic!("after {phase}: {error}\n{text}"));
    }
}

#[test]
fn tracing_times_each_phase_and_changes_nothing() {
    let folder = Folder::with_shader(SHADER);
    assert_eq!(folder.opt("in.spv -o quiet.spv", 0).errors, "");
    let trace = folder.opt("in.spv -o out.spv --trace", 0).errors;
    for word in ["in.spv", "promote", "egraph", "saturate", "time.busy"] {
        assert_contains(&trace, word);
    }
    assert!(folder.read("out.spv") == folder.read("quiet.spv"));
}
