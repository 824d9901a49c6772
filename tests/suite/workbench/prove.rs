//! `rules prove`, and the quick test of a loaded rule.

use super::{SKINNING, assert_has, shaderegg};
use rayon::prelude::*;
use shaderegg::rules::{RuleSet, definitions};
use shaderegg::workbench::{Flaw, Solver, Verdict, prove};

fn verdict(text: &str) -> Verdict {
    let solver =
        Solver::new("z3", Solver::BUDGET).unwrap_or_else(|error| panic!("{error}; scripts/test installs it"));
    prove(&definitions("test.rules", text).next().unwrap().unwrap().rule, &solver).unwrap()
}

fn run(text: &str, options: &[&str]) -> (i32, String) {
    shaderegg(&[("a.rules", text)], &[&["rules", "prove", "a.rules"], options].concat())
}

#[test]
fn true_rules_are_proved() {
    let rules = "(rule and-plus-or (iadd (iand ?a ?b) (ior ?a ?b)) (iadd ?a ?b))
        (rule factor-product (fadd (fmul ?a ?b) (fmul ?a ?c)) (fmul ?a (fadd ?b ?c)) :float relaxed)
        (rule |odd|\\name (fmul (sin ?|x|) (cos ?|x|)) (fmul 0.5 (sin (fadd ?|x| ?|x|))) :float relaxed)
        (rule natural (exp ?a) (exp2 (fmul ?a 1.4426950408889634)) :float relaxed)
        (rule tenth (fdiv ?a 10.0) (fmul ?a 0.1) :float arcp :both)
        (rule sign-bit (bitcast (fabs ?a)) (iand (bitcast ?a) 0x7fffffff) :if (is f32 ?a) :if (scalar ?a))
        (rule phi (iadd (if-phi ?c ?a 1) (if-phi ?c 0 ?b)) (if-phi ?c ?a (iadd ?b 1)))";
    let (status, output) = run(rules, &[]);
    assert!(status == 0 && output.ends_with("\n8 proved, 0 tested, 0 refuted\n"), "{output}");
}

#[test]
fn a_shift_moves_between_the_factors_of_a_product() {
    let rule = |right: &str| format!("(rule r (imul (shl ?a ?j) ?k) {right} :if (same-type ?a ?j))");
    assert!(matches!(verdict(&rule("(imul ?a (shl ?k ?j))")), Verdict::Proved { .. }));
    assert!(matches!(verdict(&rule("(imul ?a (ushr ?k ?j))")), Verdict::Refuted(_)));
}

#[test]
fn the_classic_mistakes_are_refuted_with_values() {
    let rules = "(rule zero (fadd ?x 0.0) ?x)
        (rule opposite (not (flt ?a ?b)) (fge ?a ?b))
        (rule half (sdiv ?x 2) (sshr ?x 1))
        (rule carry (iadd (iand ?a ?b) (ior ?a ?b)) (ior ?a ?b))";
    let (status, output) = run(rules, &[]);
    assert_has(
        &output,
        &["zero (a.rules:1)\n    ?x = -0.0 (f32)\n    the interpreter gives 0.0 on the left, but -0.0 on"],
    );
    assert_has(&output, &["= NaN (f32)", "gives true on the left, but false on the right"]);
    assert_has(&output, &["?x = -1 (i32)\n    the interpreter gives 0 on the left, but -1 on the right"]);
    assert_has(&output, &["carry (a.rules:4)\n    ?a = "]);
    assert!(status == 1 && output.ends_with("\n0 proved, 0 tested, 4 refuted\n"), "{output}");
}

#[test]
fn the_solver_finds_what_tests_miss() {
    for rule in [
        "(rule needle (ieq (imul ?a 12345) 0x7654321) false)",
        "(rule one-width (ult (ushr ?a 7) (iand ?b 0)) (ieq (imul ?a 77) 0x1234567890abcdef))",
        "(rule float (feq (fadd ?a 0.375) 1234.5) false)",
        "(rule real (feq (fmul ?a 4.0) 4938.0) false :float relaxed)",
    ] {
        assert!(matches!(verdict(rule), Verdict::Refuted(_)), "{rule}");
    }
}

#[test]
fn domains_are_part_of_the_claim() {
    for (rule, flaw) in [
        ("(rule square (fmul ?a ?a) (pow ?a 2.0) :float relaxed :one-way)", Flaw::RightUndefined),
        ("(rule square (pow ?a 2.0) (fmul ?a ?a) :float relaxed)", Flaw::LeftUndefined),
        ("(rule mask (shl ?a (iand ?n 31)) (shl ?a ?n) :if (is i32 ?a))", Flaw::RightUndefined),
        (
            "(rule guard (select (fge ?a 0.0) (sqrt ?a) 0.0) (sqrt ?a) :float relaxed :replace)",
            Flaw::RightUndefined,
        ),
        ("(rule guard (and (ult ?n 8) (ieq (shl ?n ?n) 8)) (ieq (shl ?n ?n) 8))", Flaw::RightUndefined),
        ("(rule trap (iadd ?a ?b) (select true (iadd ?a ?b) (udiv ?a ?b)))", Flaw::RightUndefined),
    ] {
        assert!(matches!(verdict(rule), Verdict::Refuted(values) if values.flaw == flaw), "{rule}");
    }
}

#[test]
fn a_spent_budget_gives_tested_and_never_proved() {
    let rule = "(rule hard (iadd (iand ?a ?b) (ior ?a ?b)) (iadd ?a ?b))";
    let (status, output) = run(rule, &["--budget", "10"]);
    assert_has(
        &output,
        &["tested     hard", "budget of 10 ran out at (i32 i32) -> i32", "0 proved, 1 tested, 0 refuted\n"],
    );
    assert_eq!(status, 0);
    // Only the sweep of every 8-bit pair can find this one without the solver.
    let needle =
        "(rule needle (ieq (ior (ixor (imul ?a 7) 0x5b) (ixor (imul ?b 5) 0x6d)) 0) false :if (is i8 ?a))";
    assert_has(&run(needle, &["--budget", "10"]).1, &["0 proved, 0 tested, 1 refuted\n"]);
}

#[test]
fn the_clock_never_passes_for_the_budget() {
    let rule = "(rule hard (udiv (udiv ?a 7) 11) (udiv ?a 77) :if (is i64 ?a) :if (scalar ?a))";
    let (status, output) = run(rule, &["--budget", "4000000000", "--timeout", "1"]);
    assert_has(
        &output,
        &["timed out  hard", "with budget left", "1 timed out;", "0 proved, 0 tested, 0 refuted\n"],
    );
    assert_eq!(status, 1);
}

#[test]
fn lanes_and_exec_are_part_of_the_claim() {
    let dpp = |operand: &str| format!("(rule r (fadd (lane-move ?v ?lanes ?exec) ?a) (fadd {operand} ?a))");
    let vcc = |mask: &str| format!("(rule r (active-only (flt ?a ?b) ?exec) {mask})");
    let true_rules = [
        dpp("(lane-operand ?v ?lanes ?exec)"),
        dpp("(lane-operand ?v (iand ?lanes 255) ?exec)"),
        vcc("(compare-mask (flt ?a ?b) ?exec)"),
        "(rule r (lane-move (lane-move ?v 1 true) 2 true) (lane-move ?v 3 true))".into(),
        "(rule r (lane-move (lane-move ?v 5 true) 5 true) ?v)".into(),
        "(rule r (lane-move ?v ?lanes true) ?v :if (uniform ?v))".into(),
    ];
    true_rules.iter().for_each(|rule| assert!(matches!(verdict(rule), Verdict::Proved { .. }), "{rule}"));
    let false_rules = [
        dpp("(lane-operand ?v ?lanes true)"),
        dpp("(lane-operand ?v ?lanes (not ?exec))"),
        dpp("(lane-operand ?v (ixor ?lanes 1) ?exec)"),
        dpp("(lane-operand ?v (iand ?lanes 15) ?exec)"),
        dpp("(select ?exec (lane-operand ?v ?lanes true) 0.0)"),
        dpp("(select ?exec ?v 0.0)"),
        vcc("(compare-mask (flt ?a ?b) true)"),
        vcc("(not (compare-mask (fuge ?a ?b) ?exec))"),
        "(rule r (and (active-only (flt ?a ?b) ?now) ?then) (compare-mask (flt ?a ?b) ?then))".into(),
        "(rule r (lane-move (fneg ?v) ?lanes ?exec) (fneg (lane-move ?v ?lanes ?exec)))".into(),
        "(rule r (lane-move (lane-move ?v 5 ?exec) 5 ?exec) ?v)".into(),
    ];
    false_rules.iter().for_each(|rule| assert!(matches!(verdict(rule), Verdict::Refuted(_)), "{rule}"));
    assert_has(&run(&false_rules[2], &[]).1, &["this lane = ", "?v in the source lane of shuffle 2 = "]);
}

#[test]
fn a_rule_that_claims_nothing_is_not_proved() {
    let rules = "(rule typeless (fadd (iadd ?a ?a) ?a) ?a) (rule vacuous (iadd ?a ?k) 0 :if (ult ?k 0))";
    let (status, output) = run(rules, &[]);
    assert_has(
        &output,
        &["unchecked  typeless", "no values meet the conditions", "0 proved, 0 tested, 0 refuted\n"],
    );
    assert_eq!(status, 1);
}

#[test]
fn a_missing_solver_is_named() {
    let (status, output) = run("(rule a (inot (inot ?a)) ?a)", &["--solver", "./no-such-z3"]);
    assert_has(&output, &["cannot run `./no-such-z3`", "apt install z3"]);
    assert_eq!(status, 1);
}

#[test]
fn a_false_rule_is_refused_as_it_is_loaded() {
    let files = [("a.rules", "\n(rule half (sdiv ?x 2) (sshr ?x 1))")];
    let (status, output) = shaderegg(&files, &["opt", SKINNING, "-o", "out.spv", "--rules", "a.rules"]);
    assert_has(&output, &["a.rules:2:1: `half` is false", "?x = -1"]);
    assert_eq!(status, 1);
}

/// A built-in rule, some of its text as `rules list` prints it, and what a careless author might put there.
const FAULTS: &[[&str; 3]] = &[
    ["extract-of-insert/other", " :if (ine ?i ?j)", ""],
    ["insert-twice", "(insert ?a ?v ?i) :", "(insert ?a ?u ?i) :"],
    ["rebuilt-whole/3", "(extract ?m 2)", "(extract ?m 1)"],
    ["swizzle-compose/swizzle", "(swizzle ?s ?t)", "(swizzle ?t ?s)"],
    ["swizzle-compose/gather-2", "(construct ?i ?j)", "(construct ?j ?i)"],
    ["splat/swizzle", " :if (ieq ?s (splat (extract ?s 0)))", ""],
    ["lane-just-set", "?i) ?i)", "?i) ?j)"],
    ["source-mod-fold/abs-neg", "(fabs ?a)", "(fneg ?a)"],
    ["source-mod-fold/less", "(fgt", "(flt"],
    ["source-mod-fold/at-most", "(fge", "(fuge"],
    ["source-mod-fold/cos-neg", "(cos ?a)", "(fneg (cos ?a))"],
    ["source-mod-fold/reverse-sub", " :float (nsz)", ""],
    ["imm-abs-fold", "(fabs ?k)", "?k"],
    ["saturate/max-of-min", " :float (nnan)", ""],
    ["sat-through-select/max", " :if (fle ?k 1.0)", ""],
    ["or-unless", "(or ?a ?b)", "(and ?a ?b)"],
    ["de-morgan/and", "(or ?a", "(and ?a"],
    ["negate-compare/ult", "(uge", "(ugt"],
    ["negate-compare/feq", "(fune", "(fne"],
    ["select-not", "?c ?b ?a", "?c ?a ?b"],
    ["compare-of-select/feq", "(fne ?j", "(fune ?j"],
    ["convert-select/stof", "(stof ?k)", "(utof ?k)"],
    ["cancel-term/negated", "(ineg ?b)", "(inot ?b)"],
    ["merge-constants/isub", "(iadd ?j ?k)", "(isub ?j ?k)"],
    ["factor-integer/difference", "(isub ?b ?c)", "(isub ?c ?b)"],
    ["power-of-two/udiv", "(ushr", "(sshr"],
    ["power-of-two/umod", "(ieq (bitcount", "(uge (bitcount"],
    ["power-of-two/smod", "(smod", "(srem"],
    ["nonnegative/sdiv", "(upper ?a)", "(lower ?a)"],
    ["small-dividend/umod", "(ult", "(ule"],
    ["known-order/ieq", "(ult", "(ule"],
    ["select-as-min-max/smin", "(smin ?a", "(umin ?a"],
    ["compare-offset/ieq", "(isub ?k ?j)", "(iadd ?k ?j)"],
    ["known-bits/mask-keeps-all", "(possible-bits", "(upper"],
    ["merge-shifts/shl", "(ult", "(ule"],
    ["shifts-as-mask/low", "(ushr (like", "(sshr (like"],
    ["fadd-zero", " :float (nsz)", ""],
    ["fsub-self", "nnan ninf", "ninf"],
    ["fmul-zero", " nsz", ""],
    ["merge-constants/fdiv-of-fmul", "(fmul ?a (fdiv ?j ?k))", "(fmul ?a (fdiv ?k ?j))"],
    ["factor-product", " :float relaxed", ""],
    ["known-range/fabs", " :float (nsz)", ""],
    ["convert-back", " :if (is f16 ?a)", ""],
    ["round-twice/floor", "(floor ?a) :", "(trunc ?a) :"],
    ["small-power/cube", " :one-way", ""],
    ["inverse-pair/square", "(fabs ?a)", "?a"],
    ["multiply-exponentials/exp2", "(fadd", "(fmul"],
    ["recognise-mix", "(mix ?a ?b", "(mix ?b ?a"],
    ["matrix-chain/column", "(matvec ?a (matvec ?b", "(matvec ?b (matvec ?a"],
    ["transpose/product", "(matmul ?b ?a)", "(matmul ?a ?b)"],
    ["imm-commute/flt", "(fgt", "(fge"],
    ["dpp-combine/isub", "(lane-operand ?v ?lanes ?exec)", "(lane-operand ?v ?lanes true)"],
    ["dpp-combine/fmul", "(lane-operand ?v ?lanes", "(lane-operand ?v (iadd ?lanes 1)"],
    ["branch-on-vcc/ult", "(compare-mask (ult ?a ?b) ?exec)", "(compare-mask (ult ?a ?b) (not ?exec))"],
    ["bcsel-of-phi/both-fixed", "(loop-phi ?first ?a ?b)", "(loop-phi ?first ?b ?a)"],
];

#[test]
fn a_fault_planted_in_each_of_fifty_rules_is_caught() {
    let rules = RuleSet::built_in();
    assert!(FAULTS.len() >= 50);
    FAULTS.par_iter().for_each(|[name, sound, faulty]| {
        let text =
            rules.iter().chain(rules.selecting()).find(|rule| rule.name == *name).expect(name).to_string();
        assert_has(&text, &[sound]);
        let text = text.replacen(sound, faulty, 1);
        assert!(matches!(verdict(&text), Verdict::Refuted(_)), "{text}");
    });
}
