//! `rules check`.

use super::{assert_has, shaderegg};

#[test]
fn the_built_in_rules_and_their_examples_pass() {
    let (status, output) = shaderegg(&[], &["rules", "check"]);
    assert!(status == 0 && !output.contains("warning") && !output.contains("examples: 0"), "{output}");
}

#[test]
fn each_fault_is_reported_at_its_line_with_advice() {
    let faults = [
        ("(rule a (fsubb ?a 0.0) ?a)", "unknown operation `fsubb`; did you mean `fsub`?"),
        ("(rule b (iadd ?a 0) ?b)", "`?b` is not bound by the pattern; it binds ?a"),
        ("(rule c (iadd ?a) ?a)", "`iadd` takes 2 operands, not 1"),
        ("(rule d (iadd ?a 0) ?a :flaot nsz)", "did you mean `:float`?"),
        ("(rule e (fadd (iadd ?a ?b) ?c) ?c)", "operand 1 of `fadd` cannot be the result of `iadd`"),
        ("(rule e (inot (ineg ?a)) (iadd ?a -1))", "already has a rule named `e`"),
        ("(rule f (flt ?a ?b) (fsub ?a ?b))", "the pattern is bool, but the replacement is f32"),
        ("(rule g (iadd ?a ?k) ?a :if (iadd ?k 1))", "condition 1 is no boolean"),
        ("(rule h (iadd ?a ?k) ?a :if (ult ?k 0))", "no values meet all its conditions"),
        ("(rule i (iadd ?a ?b) (iadd ?b ?a))", "its sides are one e-graph node"),
        ("(rule j (inot (inot ?a)) ?a)", "`inot-inot` got there first"),
        ("(rule k (findlsb ?a) (findlsb (bitreverse (inot (bitreverse (inot ?a))))))", "grows without bound"),
        (
            "(rule l (fsub ?a ?b) (fadd ?a (fneg ?b)) :replace)",
            "never settles, together with `source-mod-fold/add`",
        ),
        ("(rule m (sdiv ?a 2) (sshr ?a 1))", "`m` is false"),
        ("(rule n (ixor ?a ?b) (ixor ?b ?a) :float relaxed)", "`:float` needs float arithmetic"),
        ("(rule o (imul ?a 4) (shl ?a 2) :example (imul ?x 8) (shl ?x 3))", "does not fire on its example"),
        ("(rule p (imul ?a 8) (shl ?a 3) :example (imul ?x 8) (shl ?x 2))", "into something else"),
        ("(rule q (imul ?a 16) (shl ?a 4) :not-on (imul 16 ?x))", "against its `:not-on`"),
        ("(rule r (imul ?a 1) ?a :both)", "`:both` needs an operation"),
        ("(rule s (sin ?k) (fneg (sin (fneg ?k))) :if (const ?k))", "those are folded first"),
        (
            "(rule t (if-phi ?c (inot ?a) (inot ?b)) (inot (if-phi ?c ?a ?b)))",
            "only as variables or literals",
        ),
        (
            "(rule u (if-phi ?c ?a ?b) (if-phi (not ?c) ?b ?a))",
            "a new phi must join where a matched one does",
        ),
        ("(rule v (if-phi ?c true false) (and ?c ?c))", "`phi-is-condition/itself` got there first"),
        ("(rule w (umod ?a ?b) ?a :if (ult (upper ?a) (lower ?b)))", "`small-dividend/umod` got there first"),
        ("(rule x (ixor ?a ?b) (ixor ?b ?a) :if (uniform ?a))", "its sides are one e-graph node"),
    ];
    let text: String = faults.iter().map(|(rule, _)| format!("{rule}\n")).collect();
    let (status, output) = shaderegg(&[("a.rules", &text)], &["rules", "check", "a.rules"]);
    let errors: Vec<&str> = output.split("error: ").skip(1).collect();
    assert_eq!((status, errors.len()), (1, faults.len()), "{output}");
    for (nth, ((rule, advice), error)) in faults.iter().zip(errors).enumerate() {
        assert_has(error, &[&format!("a.rules:{}:", nth + 1), rule, advice]);
    }
}

#[test]
fn faults_between_files_and_in_cost_tables_are_found() {
    let rule = "(rule twice (imul ?a 4) (shl ?a 2))";
    let files =
        [("a.rules", rule), ("b.rules", rule), ("c.costs", "(cost 2 sqr)"), ("d.rules", "(rule x (inot ?a)")];
    let (status, output) = shaderegg(&files, &["rules", "check", "."]);
    assert_has(
        &output,
        &["b.rules:1:1: this replaces the rule of the same name at ./a.rules:1", "never closed"],
    );
    assert_has(&output, &["c.costs:1:9:", "did you mean `sqrt`?", "errors: 3"]);
    assert_eq!(status, 1);
}
