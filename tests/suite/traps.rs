//! The faults that SPIR-V optimisers are known for, where a text case in `tests/cases/traps` cannot show them.

use crate::support::{agree, optimise, read, tools};
use shaderegg::interp::Tolerance;
use shaderegg::rules::RuleSet;
use shaderegg::{Error, Module, Optimizer, StopReason, Target};

const FLOW: &str = include_str!("../data/shaders/flow.frag");

fn optimised(module: &Module) -> Vec<u8> {
    let binary = optimise(&Optimizer::new(Target::Gfx1030), module).unwrap().to_spirv();
    tools::spirv_val(&[&binary]).unwrap();
    binary
}

fn from_text(text: &str) -> Module {
    Module::from_text(text).unwrap()
}

#[test]
fn debug_information_does_not_change_the_code() {
    let code = |options: &[&str]| {
        let binary = optimised(&read(&tools::compile("frag", FLOW, options).unwrap()).unwrap());
        let text = tools::disassemble(&binary).unwrap();
        let lines = text.lines().skip_while(|line| !line.contains("= OpFunction "));
        let instructions = lines.filter(|line| !line.contains("OpLine") && !line.contains(" Debug"));
        let opcode = |line: &str| line.split(' ').find(|word| word.starts_with("Op")).unwrap().to_owned();
        instructions.map(opcode).collect::<Vec<_>>()
    };
    assert_eq!(code(&["-g"]), code(&["-g0"]));
    assert_eq!(code(&["-gVS"]), code(&["-g0"]));
}

/// The header's bound on ids.
fn bound(binary: &[u8]) -> u32 {
    u32::from_le_bytes(binary.as_chunks().0[3])
}

/// A shader that does nothing, and whose one label has this id.
fn with_label(id: u32) -> Vec<u8> {
    let mut words = from_text("return").to_spirv().unwrap().as_chunks::<4>().0.to_vec();
    let label = words.len() - 3;
    (words[3], words[label]) = ((id + 1).to_le_bytes(), id.to_le_bytes());
    words.concat()
}

#[test]
fn ids_are_renumbered() {
    assert!(bound(&optimised(&read(&with_label(4_194_302)).unwrap())) < 10);
}

#[test]
fn ids_past_the_limit_are_an_error() {
    assert!(matches!(Module::from_spirv(&with_label(4_194_303)), Err(Error::TooLarge(_))));
}

#[test]
fn no_capability_extension_or_version_is_added() {
    let module = from_text(
        "spirv 1.0\ninput a b c: f32x4\ninput n: i32\noutput o: f32x4
         %v = if (ult *n 2) { yield (fadd (fmul *a *b) *c) } else { yield *a }
         if (ieq (udiv *n 7) 1) { kill }
         store @o %v",
    );
    let result = read(&optimised(&module)).unwrap();
    assert_eq!(
        (result.minor_version, result.capabilities, result.extensions),
        (0, module.capabilities, vec![])
    );
}

#[test]
fn inlining_is_bounded() {
    let mut text =
        "input x: i32\noutput o: i32\nfn f0(%x: i32): i32 { return (ixor (imul %x %x) 5) }\n".to_owned();
    for level in 1..=40 {
        let below = level - 1;
        text += &format!("fn f{level}(%x: i32): i32 {{ return (call f{below} (call f{below} %x)) }}\n");
    }
    let module = from_text(&(text + "fn main() { store @o (call f40 *x) }"));
    assert!(optimised(&module).len() <= (12 * module.to_spirv().unwrap().len()).max(256 << 10));
}

#[test]
fn unrolling_is_bounded() {
    let mut body = "store @o (ixor (imul *o *o) *x)".to_owned();
    for _ in 0..8 {
        body = format!(
            "loop (%i = 0) [unroll] {{\nif (uge %i 16) {{ break }}\n{body}\ncontinue (iadd %i 1)\n}}"
        );
    }
    let module = from_text(&format!("input x: i32\noutput o: i32\nstore @o 1\n{body}"));
    assert!(optimised(&module).len() <= (12 * module.to_spirv().unwrap().len()).max(256 << 10));
}

#[test]
fn deep_graphs_need_no_deep_stack() {
    let step = "%v = fadd (fmul %v *x) (sin %v)\n";
    let module =
        from_text(&format!("input x: f32\noutput o: f32\n%v = *x\n{}store @o %v", step.repeat(10_000)));
    let small = std::thread::Builder::new().stack_size(256 << 10);
    assert!(small.spawn(move || optimised(&module).len()).unwrap().join().unwrap() > 10_000 * 16);
}

#[test]
fn the_deepest_nesting_is_optimised() {
    let depth = 1000;
    let arms: String =
        (0..depth).map(|level| format!("if (ugt *x {level}) {{\nstore @o {level}\n")).collect();
    let module =
        from_text(&format!("input x: i32\noutput o: i32\nstore @o 0\n{arms}{}", "}\n".repeat(depth)));
    let result = optimise(&Optimizer::new(Target::Spirv), &module).unwrap();
    agree(&module, &read(&result.to_spirv()).unwrap(), Tolerance::Exact, 3..5).unwrap();
}

#[test]
fn hitting_a_budget_gives_the_same_valid_module_each_time() {
    let mut rules = RuleSet::built_in();
    let endless = "(rule regroup (ixor (ixor ?a ?b) ?c) (ixor ?a (ixor ?b ?c)))
                   (rule spread (imul ?a (iadd ?b ?c)) (iadd (imul ?a ?b) (imul ?a ?c)))";
    rules.add("endless.rules", endless).unwrap();
    let step = "%x = iadd (imul %x %x) *y\n%v = ixor (imul %v (iadd %x *y)) (ixor %v %x)\n";
    let module = from_text(&format!(
        "input x y: i32\noutput o: i32\n%x = *x\n%v = *y\n{}store @o %v",
        step.repeat(40)
    ));
    let optimizer = Optimizer::new(Target::Spirv).rules(rules);
    let [first, second] = [(); 2].map(|()| optimise(&optimizer, &module).unwrap());
    assert_ne!(first.stats().stop_reason, StopReason::Saturated);
    assert!(first.to_spirv() == second.to_spirv());
    tools::spirv_val(&[first.to_spirv()]).unwrap();
    agree(&module, first.module(), Tolerance::Exact, 0..4).unwrap();
}
