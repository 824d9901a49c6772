//! Properties of whole random programs.
//!
//! `SHADEREGG_PROGRAMS` sets how many programs each property gets, and `SHADEREGG_SEED` the first one's seed.
//! A failure prints the shrunk program, and leaves its SPIR-V in `target/tmp`.

mod arithmetic;
mod coverage;
mod emit;
mod grow;
mod lookalike;
mod lower;
mod machine;
mod memory;
mod program;
mod statements;

use crate::support::{self, optimise, read, setting, tools};
use program::{Floats, Program};
use quickcheck::{Arbitrary, Gen};
use rayon::prelude::*;
use shaderegg::interp::{self, Inputs, Tolerance};
use shaderegg::ir::{Class, Number, Op, Scalar, Shape};
use shaderegg::rules::{RuleSet, definitions};
use shaderegg::{FloatPolicy, Module, Optimizer, Target};
use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

const BOOL: Shape = Scalar::BOOL.times(1);
const I32: Shape = Scalar::I32.times(1);
/// The most statements in `main`.
const SIZE: usize = 24;
/// How many programs are optimised and compared by default.
const SLICE: u64 = 200;
/// How many programs share a run of spirv-val.
const BATCH: usize = 25;
/// The odd ones give awkward values and subgroups of four.
const INPUT_SEEDS: [u64; 4] = [2, 3, 7, 11];

/// Checks a program, and gives the binaries that spirv-val must accept.
type Property = fn(&Program) -> Result<Vec<Vec<u8>>, String>;

/// `value` in each lane.
fn number(shape: Shape, value: f64) -> Number {
    let scalar = shape.scalar;
    let lane = if scalar.class == Class::Float {
        scalar.nearest(value)
    } else {
        value as i64 as u64 & scalar.mask()
    };
    Number::splat(shape, lane)
}

fn program(seed: u64) -> Program {
    Program::arbitrary(&mut Gen::from_size_and_seed(SIZE, seed))
}

fn verdict(property: Property, programs: &[Program]) -> Result<(), String> {
    let check =
        |program| catch_unwind(AssertUnwindSafe(|| property(program))).unwrap_or(Err("a panic".into()));
    tools::spirv_val(&programs.iter().map(check).collect::<Result<Vec<_>, _>>()?.concat())
}

fn holds(name: &str, default_count: u64, property: Property) {
    let (first, count) = (setting("SHADEREGG_SEED", 0), setting("SHADEREGG_PROGRAMS", default_count));
    let seeds: Vec<u64> = (first..first + count).collect();
    let fails =
        |seeds: &[u64]| verdict(property, &seeds.iter().copied().map(program).collect::<Vec<_>>()).is_err();
    let Some(batch) = seeds.par_chunks(BATCH).find_first(|batch| fails(batch)) else { return };
    let seed = *batch.iter().find(|&&seed| fails(&[seed])).expect("a failure that repeats");
    let fault = |program: &Program| verdict(property, std::slice::from_ref(program)).err();
    let mut smallest = program(seed);
    while let Some(smaller) = smallest.shrink().find(|smaller| fault(smaller).is_some()) {
        smallest = smaller;
    }
    let (binary, path) =
        (smallest.to_spirv(), Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{name}-{seed}.spv")));
    std::fs::write(&path, &binary).unwrap();
    let text = catch_unwind(|| read(&binary).ok().map(|module| module.to_string())).ok().flatten();
    panic!(
        "{}\n\nThis program is in {}, and SHADEREGG_SEED={seed} SHADEREGG_PROGRAMS=1 finds it again:\n{}",
        fault(&smallest).unwrap(),
        path.display(),
        text.unwrap_or_else(|| tools::disassemble(&binary).unwrap()),
    );
}

/// Replaces half of the input values by those on which false identities fail.
fn sharpen(inputs: &mut Inputs, tolerance: Tolerance, seed: u64) {
    const FLOATS: [f32; 8] = [0.0, -0.0, -0.0, f32::NAN, f32::INFINITY, f32::NEG_INFINITY, 1e-40, f32::MAX];
    const INTEGERS: [i32; 8] = [-1, -2, -7, 31, 32, 0x1234_5679, i32::MIN, i32::MAX];
    let mut source = Gen::from_size_and_seed(0, seed);
    for data in inputs.stage.values_mut().chain(inputs.buffers.values_mut().flatten()) {
        for (run, _) in data.runs().collect::<Vec<_>>() {
            let awkward = match run.scalar.class {
                Class::Float if tolerance == Tolerance::Exact => FLOATS.map(f32::to_bits),
                Class::Float => continue,
                _ => INTEGERS.map(i32::cast_unsigned),
            };
            for offset in run.offsets() {
                if bool::arbitrary(&mut source) {
                    data.store(offset, run.scalar, (*source.choose(&awkward).unwrap()).into());
                }
            }
        }
    }
}

/// Checks that `after` computes what the program does.
fn computes_the_same(
    program: &Program,
    before: &Module,
    after: &[u8],
    tolerance: Tolerance,
) -> Result<(), String> {
    let after = read(after)?;
    for seed in INPUT_SEEDS {
        let constants = [(0, (seed % 5).into())].into();
        let mut inputs = Inputs { constants, ..support::inputs(before, 0, tolerance, seed)? };
        if seed % 2 == 1 {
            sharpen(&mut inputs, tolerance, seed);
        }
        let run = |module| interp::run(module, 0, &inputs).map_err(|error| format!("{error}, in\n{module}"));
        let expected = run(before)?;
        // A derivative in divergent flow is undefined, but the interpreter gives it a fixed value.
        if expected.undefined && !program.is_fragment {
            return Err("the program does something undefined".into());
        }
        if let Some(difference) = expected.difference(&run(&after)?, tolerance) {
            return Err(format!("with the inputs of seed {seed}, {difference}, in\n{after}"));
        }
    }
    Ok(())
}

/// Optimises `input` for each target, exactly and by default, and gives the results.
///
/// By default only whole floats keep their values, and a zero may change its sign.
fn optimises_soundly(program: &Program, input: &[u8]) -> Result<Vec<Vec<u8>>, String> {
    let (module, mut outputs) = (read(input)?, Vec::new());
    let modes = [(FloatPolicy::Exact, Tolerance::Exact), (FloatPolicy::Vulkan, Tolerance::Relative(0.0))];
    for (float, tolerance) in modes {
        let mut checked = Vec::new();
        for target in Target::ALL {
            let context = |fault| format!("for {target} with {float:?} floats, {fault}");
            let output = optimise(&Optimizer::new(target).float(float), &module).map_err(context)?.to_spirv();
            if checked.contains(&output) {
                continue;
            } else if float == FloatPolicy::Exact || program.floats == Floats::Whole {
                computes_the_same(program, &module, &output, tolerance).map_err(context)?;
            }
            checked.push(output);
        }
        outputs.extend(checked);
    }
    Ok(outputs)
}

#[test]
fn optimising_keeps_the_results() {
    holds("optimised", SLICE, |program| optimises_soundly(program, &program.to_spirv()));
}

#[test]
fn optimising_is_reproducible_and_can_be_repeated() {
    holds("twice", 50, |program| {
        let (input, optimizer) =
            (program.to_spirv(), Optimizer::new(Target::Spirv).float(FloatPolicy::Exact));
        let once = || optimise(&optimizer, &read(&input)?).map(|result| result.to_spirv());
        let output = once()?;
        if std::thread::scope(|scope| scope.spawn(once).join().unwrap())? != output {
            return Err("another thread gives another result".into());
        }
        optimises_soundly(program, &output)
    });
}

#[test]
fn programs_survive_the_binary_and_the_text_form() {
    holds("round-trip", 100, |program| {
        let input = program.to_spirv();
        let module = read(&input)?;
        let (output, text) = (module.to_spirv().map_err(|error| error.to_string())?, module.to_string());
        computes_the_same(program, &module, &output, Tolerance::Exact)?;
        let parsed = Module::from_text(&text).map_err(|error| error.to_string())?;
        if parsed.to_string() != text || parsed.to_spirv().ok().as_ref() != Some(&output) {
            return Err("the text form loses something".into());
        }
        Ok(vec![input, output])
    });
}

/// The program as spirv-opt restructures it: inlined, with phis, and with one-case switches for its returns.
/// It moves no arithmetic, and it is an outside check on how the reader understands control flow.
fn restructured(program: &Program) -> Result<Vec<u8>, String> {
    let passes =
        ["--wrap-opkill", "--eliminate-dead-branches", "--merge-return", "--inline-entry-points-exhaustive"];
    let more = ["--eliminate-dead-functions", "--ssa-rewrite", "--merge-blocks"];
    tools::spirv_opt(&program.to_spirv(), &[&passes[..], &more].concat())
}

#[test]
fn another_structure_of_the_same_program_reads_the_same() {
    holds("restructured", 50, |program| {
        let other = restructured(program)?;
        computes_the_same(program, &read(&program.to_spirv())?, &other, Tolerance::Exact)?;
        optimises_soundly(program, &other)
    });
}

#[test]
fn programs_use_every_operation() {
    let texts: Vec<String> =
        (0..400).map(|seed| read(&program(seed).to_spirv()).unwrap().to_string()).collect();
    let words: BTreeSet<&str> = texts.iter().flat_map(|text| text.split_whitespace()).collect();
    let others = [
        "loop",
        "switch",
        "call",
        "kill",
        "OpControlBarrier",
        "OpAtomicIAdd",
        "OpDPdx",
        "OpGroupNonUniformIAdd",
    ];
    // The reader turns the SPIR-V for a splat into a construct.
    let wanted =
        Op::PORTABLE.iter().filter(|&&op| op != Op::Splat && !op.is_phi()).map(|op| op.name()).chain(others);
    assert_eq!(wanted.filter(|word| !words.contains(word)).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn shrinking_finds_a_small_program() {
    let has_loop = |program: &Program| read(&program.to_spirv()).unwrap().to_string().contains("loop");
    let mut smallest =
        (0..).map(program).find(|program| program.floats == Floats::Any && has_loop(program)).unwrap();
    while let Some(smaller) = smallest.shrink().find(has_loop) {
        smallest = smaller;
    }
    let left = smallest.helpers.iter().flat_map(|(_, body)| body).chain(&smallest.main);
    assert_eq!(left.map(|stmt| stmt.blocks.concat().len()).collect::<Vec<_>>(), [0]);
}

#[test]
fn a_false_rule_is_caught() {
    for rule in ["(rule drop-mask (shl ?a (iand ?b 31)) (shl ?a ?b))", "(rule sub-self (fsub ?a ?a) 0.0)"] {
        let mut rules = RuleSet::empty();
        rules.add_untested(definitions("false.rules", rule).map(|read| read.unwrap().rule).collect());
        let optimizer = Optimizer::new(Target::Spirv).float(FloatPolicy::Exact).rules(rules);
        let is_caught = |program: Program| {
            let module = read(&program.to_spirv()).unwrap();
            let output = optimise(&optimizer, &module).unwrap().to_spirv();
            computes_the_same(&program, &module, &output, Tolerance::Exact).is_err()
        };
        assert!((0..10_000).map(program).any(is_caught), "{rule}");
    }
}

#[test]
fn any_phase_can_be_left_out() {
    holds("disabled", 10, |program| {
        let (plain, with_phis, mut outputs) =
            (read(&program.to_spirv())?, read(&restructured(program)?)?, Vec::new());
        let names = Optimizer::PHASES.iter().copied().chain(Optimizer::parts()).map(|name| (name, &plain));
        for (name, module) in names.chain(["promote", "dead-code"].map(|name| (name, &with_phis))) {
            let context = |fault| format!("without {name}, {fault}");
            let optimizer = Optimizer::new(Target::Gfx1030).float(FloatPolicy::Exact).disable(name).unwrap();
            let output = optimise(&optimizer, module).map_err(context)?.to_spirv();
            if !outputs.contains(&output) {
                computes_the_same(program, module, &output, Tolerance::Exact).map_err(context)?;
                outputs.push(output);
            }
        }
        Ok(outputs)
    });
}

#[test]
fn the_smallest_module_keeps_the_results() {
    holds("smallest", 25, |program| {
        let (module, fastest) =
            (read(&program.to_spirv())?, Optimizer::new(Target::Spirv).float(FloatPolicy::Exact));
        let output = optimise(&fastest.clone().smallest(true), &module)?.to_spirv();
        if output.len() > optimise(&fastest, &module)?.to_spirv().len() {
            return Err("the fastest module is smaller".into());
        }
        computes_the_same(program, &module, &output, Tolerance::Exact)?;
        Ok(vec![output])
    });
}
