//! The cases of `tests/data/gfx1030/cases.txt`: what each id does to the emitted code, and when it holds back.

use crate::support::{emitted, read, tools};
use shaderegg::amd::isa::WaveSize;
use shaderegg::{CompileOptions, MachineCode, Module, Target};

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
    emitted::compile(module, Target::Gfx1030, options, disabled)
}

#[test]
fn each_id_fires_and_holds_back() {
    emitted::check_all(&emitted::cases(CASES), |_, case| {
        let module = shader(case.body)?;
        [WaveSize::Wave64, WaveSize::Wave32].into_iter().try_for_each(|wave| {
            let options = CompileOptions { wave, ..CompileOptions::default() };
            case.check(&module, Target::Gfx1030, options, str::to_owned)
                .map_err(|fault| format!("in {wave:?}, {fault}"))
        })
    });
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
