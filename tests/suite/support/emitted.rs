//! Cases on machine code: a piece of a shader, and what its assembly must and must not hold.
//!
//! A case is a line `== ID: WHAT`, a line of GLSL, and then its expectations. `tests/README.md` lists those.

use shaderegg::emulation::{Emulated, Shader};
use shaderegg::interp::{Inputs, Tolerance};
use shaderegg::{CompileOptions, MachineCode, Module, Optimizer, Target};
use std::error::Error;

pub struct Case<'c> {
    pub title: &'c str,
    pub body: &'c str,
    pub expectations: Vec<&'c str>,
}

/// Holds code to the lowered module and to the original.
fn run<D: Emulated>(code: &MachineCode, description: &D, module: &Module) -> Result<(), Box<dyn Error>> {
    for seed in 0..2 {
        for (judge, tolerance) in [(code.lowered(), Tolerance::Exact), (module, Tolerance::VULKAN)] {
            let shader = Shader { code: code.words(), description, module: judge, entry: 0 };
            let inputs = shader.adapt(Inputs::tame(module, 0, seed)?);
            if let Some(difference) = shader.compare(&inputs, tolerance)?.verdict.difference {
                return Err(format!("{difference}, within {tolerance:?}").into());
            }
        }
    }
    Ok(())
}

/// Compiles without some passes and rules, and runs the code.
pub fn compile(
    module: &Module,
    target: Target,
    options: &CompileOptions,
    disabled: &[&str],
) -> Result<MachineCode, String> {
    let optimizer = disabled.iter().try_fold(Optimizer::new(target), |own, name| own.disable(name));
    let code =
        optimizer.and_then(|own| own.compile(module.clone(), options)).map_err(|error| error.to_string())?;
    match code.intel() {
        Some(program) => run(&code, &program.description, module),
        None => run(&code, &code.amd().unwrap().description, module),
    }
    .map_err(|error| format!("{error}\n{}", code.assembly()))?;
    Ok(code)
}

/// The end of the first match of a pattern, in which `*` is any text within a line and `^` the start of one.
fn find(text: &str, pattern: &str) -> Option<usize> {
    let (is_anchored, pieces) = (pattern.starts_with('^'), pattern.trim_start_matches('^').split('*'));
    text.split_inclusive('\n')
        .scan(0, |start, line| Some((std::mem::replace(start, *start + line.len()), line)))
        .find_map(|(start, line)| {
            let next = |at: usize, piece: &str| line[at..].find(piece).map(|found| at + found + piece.len());
            let is_placed =
                !is_anchored || pieces.clone().next().is_some_and(|first| line.starts_with(first));
            pieces.clone().try_fold(0, next).filter(|_| is_placed).map(|end| start + end)
        })
}

impl Case<'_> {
    /// What follows a mark, if an expectation has it.
    pub fn setting(&self, mark: &str) -> Option<&str> {
        self.expectations.iter().find_map(|line| line.strip_prefix(mark))
    }

    /// The first expectation that the code does not meet.
    fn unmet(&self, code: &MachineCode, text: &str) -> Option<&str> {
        let (mut rest, number) = (text, |word: &str| word.parse::<usize>().unwrap());
        self.expectations.iter().copied().find(|line| match line.split_at(2) {
            ("+ ", pattern) => find(rest, pattern).map(|end| rest = &rest[end..]).is_none(),
            ("- ", pattern) => find(text, pattern).is_some(),
            ("# ", both) => both.split_once(' ').is_none_or(|(count, pattern)| {
                text.lines().filter(|line| find(line, pattern).is_some()).count() != number(count)
            }),
            ("< ", count) => usize::from(code.stats().vgprs) >= number(count),
            ("> ", count) => usize::from(code.stats().vgprs) <= number(count),
            ("@ " | "on", _) => false,
            _ => !matches!(*line, "! rule" | "! after allocation"),
        })
    }

    /// Checks the case with and without the pass after allocation. `view` gives the text that patterns are matched in.
    pub fn check(
        &self,
        module: &Module,
        target: Target,
        options: CompileOptions,
        view: fn(&str) -> String,
    ) -> Result<(), String> {
        let vector_registers = self.setting("@ ").map(|limit| limit.parse().unwrap());
        let options = CompileOptions { vector_registers, check_allocation: true, ..options };
        let attempt = |disabled: &[&str]| {
            let code = compile(module, target, &options, disabled)?;
            let text = view(&code.assembly());
            Ok::<_, String>(
                self.unmet(&code, &text).map(|line| format!("`{line}` fails without {disabled:?}\n{text}")),
            )
        };
        attempt(&[])?.map_or(Ok(()), Err)?;
        match (attempt(&["peephole"])?, self.expectations.contains(&"! after allocation")) {
            (Some(fault), false) => Err(fault),
            (None, true) => Err("it passes without the pass after allocation".to_owned()),
            _ if self.expectations.contains(&"! rule")
                && attempt(&["peephole", self.title.split(':').next().unwrap()])?.is_none() =>
            {
                Err("it passes without the rule".to_owned())
            }
            _ => Ok(()),
        }
    }
}

pub fn cases(file: &str) -> Vec<Case<'_>> {
    fn parse(text: &str) -> Case<'_> {
        let mut lines = text.lines().filter(|line| !line.is_empty());
        Case { title: lines.next().unwrap(), body: lines.next().unwrap(), expectations: lines.collect() }
    }
    file.split("\n== ").skip(1).map(parse).collect()
}

/// Checks each case whose title holds `SHADEREGG_CASE`, given its index, and reports all that fail.
pub fn check_all(cases: &[Case], check: impl Fn(usize, &Case) -> Result<(), String>) {
    let wanted = std::env::var("SHADEREGG_CASE").unwrap_or_default();
    let chosen = cases.iter().enumerate().filter(|(_, case)| case.title.contains(&wanted));
    let failure = |(at, case): (usize, &Case)| Some(format!("== {}: {}", case.title, check(at, case).err()?));
    let failures: Vec<String> = chosen.filter_map(failure).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
