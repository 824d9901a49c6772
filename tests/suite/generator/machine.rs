//! The programs as gfx1030 machine code, on the emulator.

use super::program::{Floats, Program};
use super::{INPUT_SEEDS, holds, program, sharpen};
use crate::support::{self, read};
use shaderegg::amd::abi::Interface;
use shaderegg::amd::emulator::{Comparison, Schedule, Shader};
use shaderegg::amd::isa::WaveSize;
use shaderegg::interp::{Inputs, Tolerance};
use shaderegg::ir::spv::StorageClass;
use shaderegg::{CompileOptions, Error, FloatPolicy, MachineCode, Module, Optimizer, Target};

/// Scalar and vector registers, so few that the larger programs spill.
const FEW: (u16, u16) = (22, 10);

/// Gives `None` for a program that uses something which the back end refuses by name.
fn compile(
    module: &Module,
    wave: WaveSize,
    float: FloatPolicy,
    limits: Option<(u16, u16)>,
) -> Result<Option<MachineCode>, String> {
    let (scalar_registers, vector_registers) = limits.unzip();
    let options = CompileOptions {
        wave,
        scalar_registers,
        vector_registers,
        check_allocation: true,
        ..CompileOptions::default()
    };
    match Optimizer::new(Target::Gfx1030).float(float).compile(module.clone(), &options) {
        Err(Error::Unsupported(_)) => Ok(None),
        compiled => compiled.map(Some).map_err(|error| error.to_string()),
    }
}

/// Takes outputs out of the interface, from the last, until they fit the eight colour attachments.
fn with_few_outputs(mut module: Module) -> Module {
    while Interface::new(&module, 0, |_| true).is_err() {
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
fn runs_rightly(program: &Program, module: &Module, code: &MachineCode) -> Result<(), String> {
    let original = Shader { code: code.words(), description: code.description(), module, entry: 0 };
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

fn compiles_soundly(program: &Program, limits: Option<(u16, u16)>) -> Result<Vec<Vec<u8>>, String> {
    let binary = program.to_spirv();
    let module = with_few_outputs(read(&binary)?);
    let floats = if binary.len().is_multiple_of(8) {
        [FloatPolicy::Vulkan, FloatPolicy::Exact]
    } else {
        [FloatPolicy::Exact, FloatPolicy::Vulkan]
    };
    for (wave, float) in [WaveSize::Wave32, WaveSize::Wave64].into_iter().zip(floats) {
        let context = |fault: String| format!("in {wave:?} with {float:?} floats, {fault}");
        let Some(code) = compile(&module, wave, float, limits).map_err(context)? else { continue };
        runs_rightly(program, &module, &code)
            .map_err(|fault| context(format!("{fault}, in\n{}", code.assembly())))?;
    }
    Ok(vec![binary])
}

#[test]
fn gfx1030_code_keeps_the_results() {
    holds("gfx1030", 150, |program| compiles_soundly(program, None));
}

#[test]
fn gfx1030_code_keeps_the_results_when_it_spills() {
    holds("gfx1030-spilled", 100, |program| compiles_soundly(program, Some(FEW)));
}

#[test]
fn most_programs_compile_and_some_spill() {
    let spills = |seed| {
        let module = with_few_outputs(read(&program(seed).to_spirv()).unwrap());
        let code = compile(&module, WaveSize::Wave64, FloatPolicy::Exact, Some(FEW)).unwrap()?;
        Some([code.stats().spilled_sgprs, code.stats().spilled_vgprs])
    };
    let spills: Vec<_> = (0..60).filter_map(spills).collect();
    assert!(spills.len() >= 30, "only {} compile", spills.len());
    assert!((0..2).all(|bank| spills.iter().any(|spilled| spilled[bank] > 0)), "{spills:?}");
}
