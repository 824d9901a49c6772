//! `explain`, `rules impact`, and the cost tables that they show the effect of.

use super::{SKINNING, assert_has, shaderegg};
use crate::support::{read, tools};
use shaderegg::workbench::explain;
use shaderegg::{Module, Optimizer, Target};

#[test]
fn explaining_changes_nothing_and_names_the_rules_that_were_used() {
    let examples = ["lighting.frag", "reduce.comp", "skinning.vert"]
        .map(|name| std::fs::read(format!("examples/{name}.spv")).unwrap());
    let flow = tools::compile("frag", &std::fs::read_to_string("tests/data/shaders/flow.frag").unwrap(), &[])
        .unwrap();
    for (binary, target) in
        examples.iter().chain([&flow]).flat_map(|binary| Target::ALL.map(|target| (binary, target)))
    {
        let (optimizer, module) = (Optimizer::new(target), read(binary).unwrap());
        let (plain, explained) =
            (optimizer.run(module.clone()).unwrap(), explain(&optimizer, module).unwrap());
        assert!(plain.to_spirv() == explained.result.to_spirv());
        assert_eq!(plain.stats().applied, explained.result.stats().applied);
        if plain.stats().applied.contains_key("matrix-chain") {
            assert!(explained.steps.concat().iter().any(|step| step.rule.starts_with("matrix-chain/")));
        }
    }
}

#[test]
fn a_chain_has_each_rule_in_order() {
    let text =
        "input a b: i32\noutput o: i32\nstore @o (isub (iadd (iand *a *b) (ior *a *b)) (ineg (isub 0 *b)))";
    let explained = explain(&Optimizer::new(Target::Spirv), Module::from_text(text).unwrap()).unwrap();
    let steps: Vec<String> =
        explained.steps.concat().iter().map(|s| format!("{}: {} = {}", s.rule, s.before, s.after)).collect();
    let expected = [
        "and-plus-or: (iadd (iand a b) (ior a b)) = (iadd a b)",
        "isub-from-zero: (isub 0 b) = (ineg b)",
        "source-mod-fold/int-neg-neg: (ineg (ineg b)) = b",
        "cancel-term/sum: (isub (iadd a b) b) = a",
    ];
    assert_eq!(steps, expected);
}

#[test]
fn explain_prints_code_rules_and_costs_and_draws_the_graph() {
    let shader = [("a.ir", "input x y z: f32\noutput o: f32\nstore @o (fadd (fdiv *x *z) (fdiv *y *z))")];
    let (status, output) = shaderegg(&shader, &["explain", "a.ir", "--dot", "/dev/stdout"]);
    assert_has(&output, &["== Before", "== After", "= (fdiv (fadd x y) z)    by common-divisor", "gfx1030 "]);
    assert_has(&output, &["digraph egraphs {", "[label=\"fdiv\", style=filled]", "[label=\"fdiv\"]"]);
    assert_eq!(status, 0);
}

#[test]
fn a_name_from_the_shader_stays_text_in_graphviz() {
    let text = "@x: ptr(Input f32) = OpVariable Input [Name \"a\\\"]; \\\\\", Location 0]\noutput o: f32\nstore @o (sin *x)";
    let explained = explain(&Optimizer::new(Target::Spirv), Module::from_text(text).unwrap()).unwrap();
    assert_has(&explained.dot, &[r#"[label="a\"]; \\""#]);
}

#[test]
fn a_cost_table_changes_what_is_chosen() {
    let rule = ("a.rules", "(rule shift (imul ?a 4) (shl ?a 2))");
    let files = [
        rule,
        ("a.costs", "(target hsw) (cost 50 shl)"),
        ("a.ir", "input x: i32\noutput o: i32\nstore @o (imul *x 4)"),
    ];
    let shifts = |target| {
        shaderegg(&files, &["explain", "a.ir", "--rules", ".", "--target", target]).1.contains("by shift")
    };
    assert!(shifts("gfx1030") && !shifts("hsw"));
}

#[test]
fn impact_compares_a_corpus_with_and_without_some_rules() {
    let functions = concat!(env!("CARGO_MANIFEST_DIR"), "/rules/functions.rules");
    let lighting = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/lighting.frag.spv");
    let (status, output) = shaderegg(&[], &["rules", "impact", functions, lighting, "--target", "gfx1030"]);
    let row = |start: &str, end: &str| -> Vec<f64> {
        let line = output.lines().find(|line| line.starts_with(start) && line.ends_with(end)).expect(&output);
        line.split_whitespace().filter_map(|word| word.parse().ok()).collect()
    };
    let [without, with, _, _, helped, hurt] = row("gfx1030", "")[..] else { panic!("{output}") };
    assert!(status == 0 && with < without && (helped, hurt) == (1.0, 0.0), "{output}");
    let [fired, chosen, shaders] = row("", "length-squared")[..] else { panic!("{output}") };
    assert!(fired >= chosen && chosen >= 1.0 && shaders == 1.0, "{output}");
    assert_eq!(row("", "sign-twice"), [0.0; 3]);
    assert_has(&output, &["Most helped", "lighting.frag.spv", "Optimising took"]);
}

#[test]
fn impact_counts_machine_instructions_for_selection_rules_and_their_costs() {
    let floats = concat!(env!("CARGO_MANIFEST_DIR"), "/rules/machine/floats.rules");
    let costs = [("a.costs", "(select gfx1030) (cost 9 fma)")];
    for (path, verdict) in [(floats, "Most helped"), ("a.costs", "Most hurt")] {
        let (status, output) = shaderegg(&costs, &["rules", "impact", path, SKINNING]);
        assert_has(&output, &[verdict, "in the machine code of the 1 that compile"]);
        assert!(status == 0 && !output.contains("\nspirv"), "{output}");
        let is_used = |line: &str| line.ends_with(" 1  fuse/add");
        assert_eq!(output.lines().any(is_used), path == floats, "{output}");
    }
}
