//! The programs as machine code, on the emulators.

use super::program::{Action, Expr, Floats, LoopStyle, Node, Path, Program, Root, Stmt};
use super::{I32, INPUT_SEEDS, holds, number, program, sharpen};
use crate::support::{self, read};
use shaderegg::amd::isa::WaveSize;
use shaderegg::emulation::{Comparison, Emulated, Schedule, Shader};
use shaderegg::interp::{Inputs, Tolerance};
use shaderegg::ir::spv::{LoopControl, StorageClass};
use shaderegg::ir::{Op, Scalar};
use shaderegg::{CompileOptions, Error, FloatPolicy, MachineCode, Module, Optimizer, Target, amd, i965};

/// A target's narrow and wide forms. With `spills`, they have so few registers that the larger programs spill.
fn forms(target: Target, spills: bool) -> [CompileOptions; 2] {
    [(WaveSize::Wave32, 8), (WaveSize::Wave64, 16)].map(|(wave, simd)| CompileOptions {
        wave,
        simd: Some(simd).filter(|_| target != Target::Gfx1030),
        scalar_registers: Some(22).filter(|_| spills && target == Target::Gfx1030),
        vector_registers: spills.then_some(if target == Target::Gfx1030 { 10 } else { u16::from(simd) / 2 }),
        check_allocation: true,
        ..CompileOptions::default()
    })
}

/// Gives `None` for a program that uses something which the back end refuses by name.
fn compile(
    module: &Module,
    target: Target,
    float: FloatPolicy,
    options: &CompileOptions,
) -> Result<Option<MachineCode>, String> {
    match Optimizer::new(target).float(float).compile(module.clone(), options) {
        Err(Error::Unsupported(_)) => Ok(None),
        // A whole message must fit, so this finds the fewest registers that do.
        Err(Error::TooLarge(_))
            if let Some(few @ ..40) = options.vector_registers.filter(|_| target != Target::Gfx1030) =>
        {
            compile(
                module,
                target,
                float,
                &CompileOptions { vector_registers: Some(few + 2), ..options.clone() },
            )
        }
        compiled => compiled.map(Some).map_err(|error| error.to_string()),
    }
}

/// Takes outputs out of the interface, from the last, until they fit the eight colour attachments.
fn with_few_outputs(mut module: Module) -> Module {
    let fits = |module: &Module| {
        amd::abi::Interface::new(module, 0, |_| true).is_ok()
            && i965::abi::Interface::new(module, 0, |_| true).is_ok()
    };
    while !fits(&module) {
        let (interface, globals) = (&mut module.entry_points[0].interface, &module.declarations.globals);
        let last = interface.iter().rposition(|&id| globals[id].storage() == Some(StorageClass::Output));
        interface.remove(last.expect("only the outputs are too many"));
    }
    module
}

/// Repeats the fragments, so that they reach every lane of a wave and some of the next.
fn fill_waves(inputs: &mut Inputs) {
    const TIMES: usize = 9;
    inputs.invocations *= TIMES as u32;
    inputs.stage.values_mut().for_each(|data| data.bytes = data.bytes.repeat(TIMES));
}

/// Checks the code against the lowered module to the bit, and against the original if rounding cannot matter.
fn runs_rightly(
    program: &Program,
    module: &Module,
    code: &MachineCode,
    description: &impl Emulated,
) -> Result<(), String> {
    let original = Shader { code: code.words(), description, module, entry: 0 };
    let lowered = Shader { module: code.lowered(), ..original };
    let references =
        [(lowered, Tolerance::Exact, "lowered module"), (original, Tolerance::VULKAN, "original")];
    for (shader, tolerance, name) in
        references.into_iter().take(if program.floats == Floats::Whole { 2 } else { 1 })
    {
        for seed in INPUT_SEEDS {
            let mut inputs = support::inputs(module, 0, tolerance, seed)?;
            if program.is_fragment && seed == INPUT_SEEDS[0] {
                fill_waves(&mut inputs);
            }
            if seed % 2 == 1 {
                sharpen(&mut inputs, tolerance, seed);
            }
            let context =
                |fault: String| format!("against the {name}, with the inputs of seed {seed}, {fault}");
            let Comparison { verdict, schedule } = shader
                .compare(&shader.adapt(inputs), tolerance)
                .map_err(|error| context(error.to_string()))?;
            match verdict.difference {
                Some(difference) => return Err(context(difference.to_string())),
                None if schedule == Schedule::LockStep => return Err(context("the waves race".to_owned())),
                None => {}
            }
        }
    }
    Ok(())
}

fn compiles_soundly(
    program: &Program,
    target: Target,
    forms: [CompileOptions; 2],
) -> Result<Vec<Vec<u8>>, String> {
    let binary = program.to_spirv();
    let module = with_few_outputs(read(&binary)?);
    let floats = if binary.len().is_multiple_of(8) {
        [FloatPolicy::Vulkan, FloatPolicy::Exact]
    } else {
        [FloatPolicy::Exact, FloatPolicy::Vulkan]
    };
    for (options, float) in forms.iter().zip(floats) {
        let context = |fault: String| format!("for {target} with {options:?} and {float:?} floats, {fault}");
        let Some(code) = compile(&module, target, float, options).map_err(context)? else { continue };
        match code.intel() {
            Some(intel) => runs_rightly(program, &module, &code, &intel.description),
            None => runs_rightly(program, &module, &code, &code.amd().unwrap().description),
        }
        .map_err(|fault| context(format!("{fault}, in\n{}", code.assembly())))?;
    }
    Ok(vec![binary])
}

/// The program with some vectors that a loop computes before it, and that are observed after it.
fn crowded(program: &Program) -> Program {
    let (vector, zero) = (Scalar::I32.times(4), || Expr::constant(number(I32, 0.0)));
    let simple = |action, exprs| Stmt { action, exprs, blocks: Vec::new() };
    let varying = Expr { shape: vector, node: Node::Varying, args: Vec::new() };
    let roots = (10..16).map(|at| Root::Local(2 * at));
    let load = |root| Expr { shape: vector, node: Node::Load(root, Path::One), args: vec![zero()] };
    let scaled =
        |root| Expr { shape: vector, node: Node::Op(Op::IMul), args: vec![load(root), varying.clone()] };
    let body = roots.clone().map(|root| simple(Action::Store(root, Path::One), vec![scaled(root), zero()]));
    let control = LoopControl::DONT_UNROLL;
    let action = Action::Loop { style: LoopStyle::For, start: 0, step: 1, test: Op::SLt, control };
    let trips = Expr { shape: I32, node: Node::Op(Op::Extract), args: vec![varying.clone(), zero()] };
    let first = Stmt { action, exprs: vec![trips], blocks: vec![body.collect(), Vec::new()] };
    let rest = program.main.iter().filter(|stmt| !matches!(stmt.action, Action::Return)).cloned();
    let last = roots.map(|root| simple(Action::Observe, vec![load(root)]));
    Program { main: [first].into_iter().chain(rest).chain(last).collect(), ..program.clone() }
}

/// Only vertex shaders become vec4 code, in which a register holds four scalars.
fn as_vec4(program: &Program, spills: bool) -> (Program, CompileOptions) {
    let options = CompileOptions {
        vector_registers: spills.then_some(2),
        check_allocation: true,
        ..CompileOptions::default()
    };
    (Program { as_vertex: true, ..if spills { crowded(program) } else { program.clone() } }, options)
}

fn compiles_to_vec4(program: &Program, spills: bool) -> Result<Vec<Vec<u8>>, String> {
    let (vertex, options) = as_vec4(program, spills);
    compiles_soundly(&vertex, Target::Hsw, [options.clone(), options])
}

#[test]
fn gfx1030_code_keeps_the_results() {
    holds("gfx1030", 150, |program| {
        compiles_soundly(program, Target::Gfx1030, forms(Target::Gfx1030, false))
    });
}

#[test]
fn gfx1030_code_keeps_the_results_when_it_spills() {
    holds("gfx1030-spilled", 100, |program| {
        compiles_soundly(program, Target::Gfx1030, forms(Target::Gfx1030, true))
    });
}

#[test]
fn hsw_code_keeps_the_results() {
    holds("hsw", 75, |program| compiles_soundly(program, Target::Hsw, forms(Target::Hsw, false)));
}

#[test]
fn bdw_code_keeps_the_results() {
    holds("bdw", 75, |program| compiles_soundly(program, Target::Bdw, forms(Target::Bdw, false)));
}

#[test]
fn intel_code_keeps_the_results_when_it_spills() {
    holds("intel-spilled", 75, |program| {
        let target = if program.minor_version == 3 { Target::Hsw } else { Target::Bdw };
        compiles_soundly(program, target, forms(target, true))
    });
}

#[test]
fn vec4_code_keeps_the_results() {
    holds("vec4", 75, |program| compiles_to_vec4(program, false));
}

#[test]
fn vec4_code_keeps_the_results_when_it_spills() {
    holds("vec4-spilled", 50, |program| compiles_to_vec4(program, true));
}

#[test]
fn most_programs_compile_and_some_spill() {
    let scalar = |target, form: usize| {
        // Few programs run out of scalar registers.
        let seeds = 0..if target == Target::Gfx1030 { 240 } else { 60 };
        (target, Vec::from_iter(seeds.map(|seed| (program(seed), forms(target, true)[form].clone()))))
    };
    let vec4 = (Target::Hsw, Vec::from_iter((0..60).map(|seed| as_vec4(&program(seed), true))));
    for (target, cases) in [scalar(Target::Gfx1030, 1), scalar(Target::Hsw, 0), scalar(Target::Bdw, 1), vec4]
    {
        let spills = |(program, options): &(Program, CompileOptions)| {
            let module = with_few_outputs(read(&program.to_spirv()).unwrap());
            let code = compile(&module, target, FloatPolicy::Exact, options).unwrap()?;
            Some([code.stats().spilled_vgprs, code.stats().spilled_sgprs])
        };
        let (spills, banks) =
            (Vec::from_iter(cases.iter().filter_map(spills)), 1 + usize::from(target == Target::Gfx1030));
        assert!(spills.len() >= 30, "only {} compile for {target}", spills.len());
        assert!(
            (0..banks).all(|bank| spills.iter().filter(|spilled| spilled[bank] > 0).count() > 4 * (1 - bank)),
            "{target}: {spills:?}"
        );
    }
}
