//! Any text as a rule file and as a cost table.

#![no_main]

mod check;

use libfuzzer_sys::fuzz_target;
use shaderegg::rules::{RuleSet, definitions};
use shaderegg::{Module, Optimizer, Target};
use std::sync::LazyLock;

/// The common operations, for accepted rules to be tried on.
const SHADER: &str = "input a b: f32x4\ninput i j: i32\noutput o: f32x4\noutput p: i32
    store @o (fadd (fmul (fneg *a) (fabs *b)) (fsub (fmul *a 2.0) (fdiv (fmax *b 0.0) (sqrt *a))))
    store @p (select (ieq *i 0) (iadd (iand *i *j) (ior *i 1)) (isub (imul *j 4) (shl (ixor *i *j) 2)))";

static MODULE: LazyLock<Module> = LazyLock::new(|| Module::from_text(SHADER).unwrap());

fuzz_target!(|text: &str| {
    for rule in definitions("fuzz", text).flatten().map(|definition| definition.rule.to_string()) {
        assert!(definitions("printed", &rule).all(|again| again.is_ok()), "{rule}");
    }
    let mut rules = RuleSet::empty();
    if rules.add("fuzz", text).is_ok() | rules.add_costs("fuzz", text).is_ok() {
        check::optimises(&Optimizer::new(Target::Spirv).rules(rules), MODULE.clone());
    }
});
