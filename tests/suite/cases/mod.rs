//! Runs the text cases in `tests/cases`, which `tests/README.md` describes.

mod pattern;

use crate::support::{self, tools};
use pattern::Text;
use rayon::prelude::*;
use shaderegg::interp::Tolerance;
use shaderegg::ir::Function;
use shaderegg::rules::RuleSet;
use shaderegg::{FloatPolicy, Module, Optimized, Optimizer, Target};
use std::panic::catch_unwind;
use std::path::Path;

/// Enough to meet each range of inputs, and extreme values three times.
const INPUT_SEEDS: u64 = 12;

#[derive(Clone, Default)]
struct Case<'f> {
    /// The file, the line and the case's own name.
    title: String,
    /// The lines that are not directives, each at its line number in the file.
    source: String,
    /// The first word of each directive, and the rest.
    directives: Vec<(&'f str, &'f str)>,
}

/// The cases of a file. Each starts with all that stands before the first.
fn cases<'f>(path: &str, file: &'f str) -> Vec<Case<'f>> {
    let (mut shared, mut cases) = (Case::default(), Vec::new());
    for (index, line) in file.lines().enumerate() {
        if let Some(name) = line.strip_prefix("=== ") {
            let source = shared.source.clone() + &"\n".repeat(index - shared.source.lines().count());
            cases.push(Case { title: format!("{path}:{}: {name}", index + 1), source, ..shared.clone() });
        }
        let case = cases.last_mut().unwrap_or(&mut shared);
        match line.strip_prefix("> ") {
            Some(directive) => case.directives.push(directive.split_once(' ').unwrap_or((directive, ""))),
            None if line.starts_with("=== ") || line.starts_with(';') => {}
            None => case.source.push_str(line),
        }
        case.source.push('\n');
    }
    cases
}

fn require(holds: bool, fault: impl FnOnce() -> String) -> Result<(), String> {
    if holds { Ok(()) } else { Err(fault()) }
}

/// The text of a module, less the functions that are no longer called.
fn live_text(module: &Module) -> String {
    let (mut module, live) = (module.clone(), module.live_functions());
    for (_, function) in module.functions.iter_mut().filter(|(id, _)| !live.contains(id)) {
        *function = Function::new(function.result);
    }
    module.to_string()
}

impl Case<'_> {
    fn all(&self, wanted: &str) -> impl Iterator<Item = &str> {
        self.directives.iter().filter(move |(word, _)| *word == wanted).map(|&(_, rest)| rest)
    }

    /// The words of the last such directive.
    fn setting(&self, wanted: &str) -> Option<Vec<&str>> {
        self.all(wanted).last().map(|rest| rest.split_whitespace().collect())
    }

    /// The module, and its binary.
    fn input(&self) -> Result<(Module, Vec<u8>), String> {
        let binary = match (self.setting("glsl").as_deref(), self.setting("assembly").as_deref()) {
            (Some([stage, options @ ..]), _) => tools::compile(stage, &self.source, options)?,
            (_, Some([version])) => tools::assemble(version, &self.source)?,
            _ => {
                let module = Module::from_text(&self.source).map_err(|error| error.to_string())?;
                return module.to_spirv().map(|binary| (module, binary)).map_err(|error| error.to_string());
            }
        };
        Ok((support::read(&binary)?, binary))
    }

    /// Checks the directives that look at the result.
    fn meets_expectations(&self, result: &Optimized, with_statistics: bool) -> Result<(), String> {
        let printed = live_text(result.module());
        let is_wanted = self.all("emits").chain(self.all("omits")).next().is_some();
        let assembly = if is_wanted { tools::disassemble(&result.to_spirv())? } else { String::new() };
        let (ir, emitted) = (Text::new(&printed), Text::new(&assembly));
        let applied = || &result.stats().applied;
        for &(word, rest) in &self.directives {
            let holds = match word {
                "expect" => ir.count(rest) > 0,
                "forbid" => ir.count(rest) == 0,
                "count" => {
                    rest.split_once(' ').is_some_and(|(n, pattern)| n.parse() == Ok(ir.count(pattern)))
                }
                "emits" => emitted.count(rest) > 0,
                "omits" => emitted.count(rest) == 0,
                "applied" => !with_statistics || rest.split(' ').all(|id| applied().contains_key(id)),
                "unapplied" => !with_statistics || !rest.split(' ').any(|id| applied().contains_key(id)),
                "target" | "float" | "glsl" | "assembly" | "needs" | "disable" | "rule" | "unrunnable" => {
                    true
                }
                _ => return Err(format!("there is no directive `{word}`")),
            };
            let shown = if matches!(word, "emits" | "omits") { &assembly } else { &printed };
            require(holds, || format!("`{word} {rest}` fails, having applied {:?}:\n{shown}", applied()))?;
        }
        Ok(())
    }

    fn check_for(&self, target: &str, module: &Module) -> Result<Vec<u8>, String> {
        let (float, tolerance) = match self.setting("float").as_deref() {
            Some(["exact"]) => (FloatPolicy::Exact, Tolerance::Exact),
            None | Some(["vulkan"]) => (FloatPolicy::Vulkan, Tolerance::VULKAN),
            _ => return Err("`float` takes `vulkan` or `exact`".into()),
        };
        let mut optimizer =
            Optimizer::new(target.parse::<Target>().map_err(|error| error.to_string())?).float(float);
        if self.setting("rule").is_some() {
            let mut rules = RuleSet::built_in();
            let text: String = self.all("rule").map(|rule| format!("(rule {rule})\n")).collect();
            rules.add("case", &text).map_err(|error| error.to_string())?;
            optimizer = optimizer.rules(rules);
        }
        for name in self.all("disable").flat_map(str::split_whitespace) {
            optimizer = optimizer.disable(name).map_err(|error| error.to_string())?;
        }
        let result = support::optimise(&optimizer, module)?;
        self.meets_expectations(&result, true)?;
        if self.setting("unrunnable").is_none() {
            support::agree(module, &support::read(&result.to_spirv())?, tolerance, 0..INPUT_SEEDS)
                .map_err(|fault| format!("{fault}, in\n{}", live_text(result.module())))?;
        }
        for names in self.all("needs") {
            let without = names.split(' ').try_fold(optimizer.clone(), Optimizer::disable);
            let without = support::optimise(&without.map_err(|error| error.to_string())?, module)?;
            require(self.meets_expectations(&without, false).is_err(), || {
                format!("it passes without {names}")
            })?;
        }
        Ok(result.to_spirv())
    }

    /// Gives the binaries that spirv-val must accept.
    fn check(&self) -> Result<Vec<Vec<u8>>, String> {
        let (module, binary) = self.input()?;
        let targets = self.setting("target").unwrap_or(vec!["spirv"]);
        let check =
            |target: &&str| self.check_for(target, &module).map_err(|fault| format!("for {target}, {fault}"));
        // The reader and the passes leave work for these two, yet the output must be valid without them.
        let without = |phase: &str| {
            let optimizer =
                Optimizer::new(Target::Spirv).disable(phase).map_err(|error| error.to_string())?;
            let result = support::optimise(&optimizer, &module)
                .map_err(|fault| format!("without {phase}, {fault}"))?;
            Ok(result.to_spirv())
        };
        targets.iter().map(check).chain(["promote", "dead-code"].map(without)).chain([Ok(binary)]).collect()
    }
}

/// What is wrong with each case that fails. They share a run of spirv-val unless that finds something.
fn faults(cases: &[Case]) -> Vec<String> {
    let check = |case: &Case| catch_unwind(|| case.check()).unwrap_or(Err("a panic".into()));
    let outcomes: Vec<_> = cases.par_iter().map(check).collect();
    let are_valid = tools::spirv_val(&outcomes.iter().flatten().flatten().collect::<Vec<_>>()).is_ok();
    let fault = |(case, outcome): (&Case, Result<Vec<Vec<u8>>, String>)| {
        let outcome =
            outcome.and_then(|binaries| if are_valid { Ok(()) } else { tools::spirv_val(&binaries) });
        Some(format!("{}: {}", case.title, outcome.err()?))
    };
    cases.iter().zip(outcomes).filter_map(fault).collect()
}

#[test]
fn every_case_passes() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let entries = walkdir::WalkDir::new(root.join("tests/cases")).sort_by_file_name().into_iter();
    let paths = entries
        .map(|entry| entry.unwrap().into_path())
        .filter(|path| path.extension() == Some("ir".as_ref()));
    let files: Vec<_> = paths.map(|path| (std::fs::read_to_string(&path).unwrap(), path)).collect();
    let mut all = Vec::new();
    for (file, path) in &files {
        let found = cases(&path.strip_prefix(root).unwrap().display().to_string(), file);
        assert!(!found.is_empty(), "{} has no line that starts with `=== `", path.display());
        all.extend(found);
    }
    let wanted = std::env::var("SHADEREGG_CASE").unwrap_or_default();
    all.retain(|case| case.title.contains(&wanted));
    assert!(!all.is_empty(), "no case matches {wanted:?}");
    let faults = faults(&all);
    assert!(faults.is_empty(), "{} of {} cases fail\n\n{}", faults.len(), all.len(), faults.join("\n\n"));
}

#[test]
fn each_kind_of_directive_can_fail() {
    let wrong = [
        "expect imul",
        "forbid store",
        "count 2 store",
        "emits OpIMul",
        "omits OpStore",
        "applied nothing",
        "needs nothing",
        "target nothing",
        "expct store",
    ];
    let file = wrong.map(|directive| format!("=== {directive}\nstore @o *x\n> {directive}\n")).concat();
    let file = format!("input x: i32\noutput o: i32\n=== sound\nstore @o *x\n> expect store @o *x\n{file}");
    assert_eq!(faults(&cases("", &file)).len(), wrong.len());
}
