//! The cases of `tests/data/gfx1030/cases.txt`: what each id does to the emitted code, and when it holds back.

use crate::support::{read, tools};
use shaderegg::amd::emulator::Shader;
use shaderegg::amd::isa::WaveSize;
use shaderegg::interp::{Inputs, Tolerance};
use shaderegg::{CompileOptions, MachineCode, Module, Optimizer, Target};

const PRELUDE: &str = include_str!("../../data/gfx1030/prelude.comp");
const CASES: &str = include_str!("../../data/gfx1030/cases.txt");

fn shader(body: &str) -> Result<Module, String> {
    read(&tools::compile("comp", &format!("{PRELUDE}{body}\n}}\n"), &["--target-env", "vulkan1.2"])?)
}

/// Compiles without some passes and rules, and holds the code to the lowered module and to the original.
fn compile(module: &Module, wave: WaveSize, disabled: &[&str]) -> Result<MachineCode, String> {
    compile_with(
        module,
        &CompileOptions { wave, check_allocation: true, ..CompileOptions::default() },
        disabled,
    )
}

fn compile_with(module: &Module, options: &CompileOptions, disabled: &[&str]) -> Result<MachineCode, String> {
    let attempt = || -> Result<_, Box<dyn std::error::Error>> {
        let optimizer =
            disabled.iter().try_fold(Optimizer::new(Target::Gfx1030), |own, name| own.disable(name))?;
        let code = optimizer.compile(module.clone(), options)?;
        for seed in 0..2 {
            for (judge, tolerance) in [(code.lowered(), Tolerance::Exact), (module, Tolerance::VULKAN)] {
                let shader =
                    Shader { code: code.words(), description: code.description(), module: judge, entry: 0 };
                let inputs = shader.adapt(Inputs::tame(module, 0, seed)?);
                if let Some(difference) = shader.compare(&inputs, tolerance)?.verdict.difference {
                    return Err(format!("{difference}, within {tolerance:?}\n{}", code.assembly()).into());
                }
            }
        }
        Ok(code)
    };
    attempt().map_err(|error| error.to_string())
}

/// The first expectation that the code does not meet.
fn unmet<'e>(code: &MachineCode, expectations: &[&'e str]) -> Option<&'e str> {
    let assembly = code.assembly();
    let mut rest = &assembly[..];
    expectations.iter().copied().find(|line| match line.split_at(2) {
        ("+ ", text) => rest.split_once(text).map(|(_, after)| rest = after).is_none(),
        ("- ", text) => assembly.contains(text),
        ("< ", count) => code.stats().vgprs >= count.parse().unwrap(),
        ("> ", count) => code.stats().vgprs <= count.parse().unwrap(),
        ("@ ", _) => false,
        _ => *line != "! rule",
    })
}

fn check(case: &str) -> Result<(), String> {
    let lines: Vec<&str> = case.lines().filter(|line| !line.is_empty()).collect();
    let (id, module, expectations) = (lines[0].split(':').next().unwrap(), shader(lines[1])?, &lines[2..]);
    for wave in [WaveSize::Wave64, WaveSize::Wave32] {
        let vector_registers = expectations.iter().find_map(|line| line.strip_prefix("@ ")?.parse().ok());
        let options =
            CompileOptions { wave, vector_registers, check_allocation: true, ..CompileOptions::default() };
        for disabled in [&[][..], &["peephole"]] {
            let code = compile_with(&module, &options, disabled)?;
            if let Some(line) = unmet(&code, expectations) {
                return Err(format!("`{line}` fails in {wave:?} without {disabled:?}\n{}", code.assembly()));
            }
        }
        if expectations.contains(&"! rule")
            && unmet(&compile(&module, wave, &["peephole", id])?, expectations).is_none()
        {
            return Err(format!("it passes without the rule in {wave:?}"));
        }
    }
    Ok(())
}

#[test]
fn each_id_fires_and_holds_back() {
    let cases = CASES.split("\n== ").skip(1);
    let failure = |case: &str| Some(format!("{}: {}", case.lines().next()?, check(case).err()?));
    let failures: Vec<String> = cases.filter_map(failure).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn an_unsupported_feature_is_an_error_that_names_it() {
    let error =
        compile(&shader("F = float(double(x) * double(y) + 1e-300lf);").unwrap(), WaveSize::Wave64, &[]);
    assert_eq!(error.unwrap_err(), "cannot compile 64-bit floats");
    let geometry = tools::compile("geom", include_str!("../../data/shaders/fan.geom"), &[]).unwrap();
    let error = compile(&read(&geometry).unwrap(), WaveSize::Wave64, &[]);
    assert_eq!(error.unwrap_err(), "cannot compile the Geometry stage");
}

#[test]
fn a_branch_over_more_than_128_kib_is_relayed() {
    let steps: String = (0..6000)
        .map(|step| format!("u = (u ^ {}u) * {}u; u += u >> 7;", step + 99, 2 * step + 77))
        .collect();
    let code =
        compile(&shader(&format!("if (x < y) {{ {steps} U = u; }} V = v;")).unwrap(), WaveSize::Wave64, &[])
            .unwrap();
    assert!(code.stats().code_bytes > 1 << 17 && code.assembly().contains("s_branch"));
}

#[test]
fn a_sum_that_is_read_late_does_not_hold_its_terms() {
    let terms: String =
        (0..60).map(|n| format!("float t{n} = sin(m); m = sqrt(abs(cos(m) * y + z)) + t{n};")).collect();
    let sum: String = (0..60).map(|n| format!(" + t{n}")).collect();
    let source = format!(
        "float m = x; {terms} for (uint k = 0u; k < (a & 3u); k++) U = k; precise float all = y{sum}; F = all;"
    );
    let code = compile(&shader(&source).unwrap(), WaveSize::Wave64, &[]).unwrap();
    assert!(code.stats().vgprs < 30, "{}", code.assembly());
}
