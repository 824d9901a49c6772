//! The library's entry points.

use crate::egraph::{Outcome, Recorder};
use crate::rules::RuleSet;
use crate::spirv::Omissions;
use crate::stats::{Applied, Costs, Stats};
use crate::{CompileOptions, Effort, Error, MachineCode, Module, Target, pipeline, smallest};
use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, LazyLock, OnceLock};

/// How far float results may change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum FloatPolicy {
    /// As far as Vulkan lets a driver change them, short of the idioms that rely on rounding.
    #[default]
    Vulkan,
    /// Not by a bit, any NaN being one value.
    Exact,
}

/// Optimises a module for a target, with the built-in rules.
///
/// ```
/// use shaderegg::{Module, Target, optimize};
///
/// let module = Module::from_spirv(&std::fs::read("examples/skinning.vert.spv")?)?;
/// let result = optimize(module, Target::Gfx1030)?;
/// let costs = result.stats().costs[&Target::Gfx1030];
/// assert!(costs.after < costs.before);
/// let bytes: Vec<u8> = result.to_spirv();
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn optimize(module: Module, target: Target) -> Result<Optimized, Error> {
    Optimizer::new(target).run(module)
}

/// An optimiser with its settings. One can serve many modules, on many threads.
#[derive(Clone)]
pub struct Optimizer {
    pub(crate) target: Target,
    pub(crate) float: FloatPolicy,
    pub(crate) effort: Effort,
    pub(crate) rules: Arc<RuleSet>,
    pub(crate) specialization: BTreeMap<u32, String>,
    wants_smallest: bool,
    omissions: Omissions,
    disabled: Vec<&'static str>,
    observer: Option<Arc<Observer>>,
}

impl std::fmt::Debug for Optimizer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Optimizer")
            .field("target", &self.target)
            .field("float", &self.float)
            .finish_non_exhaustive()
    }
}

type Observer = dyn Fn(&str, &Module) + Send + Sync;

impl Optimizer {
    /// The names of the phases, in the order in which they first run.
    pub const PHASES: &[&str] = pipeline::PHASES;

    /// The names of the parts of phases that can be switched off on their own.
    pub fn parts() -> impl Iterator<Item = &'static str> {
        pipeline::parts()
    }

    /// An optimiser with the built-in rules and Vulkan's float rules.
    pub fn new(target: Target) -> Self {
        static BUILT_IN: LazyLock<Arc<RuleSet>> = LazyLock::new(|| Arc::new(RuleSet::built_in()));
        Self {
            target,
            float: FloatPolicy::default(),
            effort: Effort::default(),
            rules: Arc::clone(&BUILT_IN),
            specialization: BTreeMap::new(),
            wants_smallest: false,
            omissions: Omissions::default(),
            disabled: Vec::new(),
            observer: None,
        }
    }

    /// Sets how far float results may change.
    pub fn float(self, float: FloatPolicy) -> Self {
        Self { float, ..self }
    }

    /// Sets how hard to search.
    pub fn effort(self, effort: Effort) -> Self {
        Self { effort, ..self }
    }

    /// Aims for the fewest bytes, rather than the fastest code. That takes about three times as long.
    pub fn smallest(self, wants_smallest: bool) -> Self {
        Self { wants_smallest, ..self }
    }

    /// Leaves names, source text, lines and debug information out of the binary.
    pub fn strip_debug(self, debug: bool) -> Self {
        Self { omissions: Omissions { debug, ..self.omissions }, ..self }
    }

    /// Leaves the descriptor bindings that no code uses out of the binary, where reflection will miss them.
    pub fn remove_unused_bindings(self, unused_bindings: bool) -> Self {
        Self { omissions: Omissions { unused_bindings, ..self.omissions }, ..self }
    }

    /// Uses these rules instead of the built-in ones.
    pub fn rules(self, rules: RuleSet) -> Self {
        Self { rules: Arc::new(rules), ..self }
    }

    /// Freezes the specialisation constant with this `SpecId`, in each module that has one.
    ///
    /// The value is read by the constant's type: `true`, `-3`, `0xff` or `1.5`. A module that would be left
    /// unchanged is then an error.
    pub fn specialize(mut self, id: u32, value: impl ToString) -> Self {
        self.specialization.insert(id, value.to_string());
        self
    }

    /// Switches off the pass, the rule, or all the variants of the rule that has this name.
    pub fn disable(mut self, name: &str) -> Result<Self, Error> {
        // Statistics count some of the work of `promote` under this name.
        let name = if name == "const-prop" { "promote" } else { name };
        let pass = Self::PHASES.iter().copied().chain(Self::parts()).find(|&pass| pass == name);
        self.disabled.extend(pass);
        let is_rule = Arc::make_mut(&mut self.rules).remove(name);
        if is_rule || pass.is_some() { Ok(self) } else { Err(Error::UnknownName(name.to_owned())) }
    }

    /// Calls `observer` with the name of each phase that runs, and the module as that left it.
    pub fn after_each_phase(self, observer: impl Fn(&str, &Module) + Send + Sync + 'static) -> Self {
        Self { observer: Some(Arc::new(observer)), ..self }
    }

    pub(crate) fn observe(&self, phase: &str, module: &Module) {
        self.observer.iter().for_each(|observer| observer(phase, module));
    }

    pub(crate) fn nothing_applied(&self) -> Applied {
        Applied { disabled: self.disabled.clone(), ..Applied::default() }
    }

    /// Optimises a module. The result is the same on every run and every host.
    pub fn run(&self, module: Module) -> Result<Optimized, Error> {
        self.run_with(Input::Module(Box::new(module)), None)
    }

    /// Reads and optimises a binary. One that cannot be optimised comes back byte for byte.
    ///
    /// ```
    /// use shaderegg::{Error, Optimizer, Target};
    ///
    /// let optimizer = Optimizer::new(Target::Spirv).strip_debug(true);
    /// let input = std::fs::read("examples/lighting.frag.spv")?;
    /// let result = optimizer.run_spirv(&input)?;
    /// assert!(result.unchanged().is_none() && result.to_spirv().len() < input.len());
    ///
    /// assert!(matches!(optimizer.run_spirv(b"void main() {}"), Err(Error::Malformed(_))));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn run_spirv(&self, bytes: &[u8]) -> Result<Optimized, Error> {
        self.run_with(Input::Binary(bytes.to_vec()), None)
    }

    /// [`Optimizer::run`], with what a recorder learns from it.
    pub(crate) fn record(&self, module: Module, recorder: Recorder) -> Result<(Optimized, Recorder), Error> {
        let mut result = self.run_with(Input::Module(Box::new(module)), Some(Box::new(recorder)))?;
        let recorder = result.report.applied.recorder.take().unwrap_or_default();
        Ok((result, *recorder))
    }

    fn run_with(&self, input: Input, recorder: Option<Box<Recorder>>) -> Result<Optimized, Error> {
        let _span = tracing::info_span!("optimize").entered();
        let applied = Applied { recorder, ..self.nothing_applied() };
        crate::with_deep_stack(|| {
            self.guarded(input, |module| match self.wants_smallest {
                true => smallest::run(self, module, applied),
                false => self.attempt(module, applied, |_| {}),
            })
        })
    }

    /// Runs the passes and then `finish`, and checks and writes the result.
    pub(crate) fn attempt(
        &self,
        mut module: Module,
        mut applied: Applied,
        finish: impl FnOnce(&mut Module),
    ) -> Result<Attempt, Error> {
        let outcome = pipeline::run(&mut module, self, &mut applied)?;
        finish(&mut module);
        module.validate().map_err(|invalid| Error::Internal(format!("the result is invalid ({invalid})")))?;
        Ok(Attempt { spirv: module.to_spirv_without(self.omissions)?, module, outcome, applied })
    }

    /// What `work` makes of the input, or the input itself if that fails by a fault of ours.
    fn guarded(
        &self,
        input: Input,
        work: impl FnOnce(Module) -> Result<Attempt, Error>,
    ) -> Result<Optimized, Error> {
        let read_and_work = || {
            let module = input.module()?;
            match &module.verbatim {
                None => work(module),
                Some(_) if self.specialization.is_empty() => Attempt::nothing(module),
                Some(verbatim) => Err(Error::Specialization(format!(
                    "its specialisation constants cannot be frozen, because {}",
                    verbatim.reason
                ))),
            }
        };
        let crash = |payload: Box<_>| Err(Error::from_panic(&*payload));
        let (attempt, fault) = match catch_unwind(AssertUnwindSafe(read_and_work)).unwrap_or_else(crash) {
            // The input would not do in the place of a module whose constants are frozen.
            Err(fault @ Error::Internal(_)) if self.specialization.is_empty() => {
                let module = match &input {
                    Input::Module(module) => Module::clone(module),
                    Input::Binary(bytes) => Module::verbatim(fault.to_string(), bytes),
                };
                (Attempt::nothing(module)?, Some(fault.to_string()))
            }
            attempt => (attempt?, None),
        };
        let Attempt { module: optimized, spirv, outcome, applied } = attempt;
        let has_failed = fault.is_some();
        let unchanged = fault.or_else(|| Some(optimized.verbatim.as_ref()?.reason.clone()));
        let report = Report { optimizer: self.clone(), unchanged, has_failed, outcome, applied };
        Ok(Optimized { input, optimized, spirv, report, stats: OnceLock::new() })
    }
}

/// A binary is smaller than its module, so it is read again if the original is needed.
#[derive(Debug)]
enum Input {
    Module(Box<Module>),
    Binary(Vec<u8>),
}

impl Input {
    fn module(&self) -> Result<Module, Error> {
        match self {
            Self::Module(module) => Ok(Module::clone(module)),
            Self::Binary(bytes) => Module::from_spirv(bytes),
        }
    }
}

/// What one run of the passes gave.
pub(crate) struct Attempt {
    module: Module,
    pub spirv: Vec<u8>,
    outcome: Outcome,
    pub applied: Applied,
}

impl Attempt {
    fn nothing(module: Module) -> Result<Self, Error> {
        Ok(Self {
            spirv: module.to_spirv()?,
            module,
            outcome: Outcome::default(),
            applied: Applied::default(),
        })
    }
}

#[derive(Debug)]
struct Report {
    optimizer: Optimizer,
    unchanged: Option<String>,
    has_failed: bool,
    outcome: Outcome,
    applied: Applied,
}

/// An optimised module.
#[derive(Debug)]
pub struct Optimized {
    input: Input,
    optimized: Module,
    spirv: Vec<u8>,
    report: Report,
    stats: OnceLock<Stats>,
}

impl Optimized {
    /// The result as a SPIR-V binary.
    pub fn to_spirv(&self) -> Vec<u8> {
        self.spirv.clone()
    }

    /// Compiles the sole entry point for the target.
    ///
    /// ```
    /// use shaderegg::{Module, Target, optimize};
    ///
    /// let module = Module::from_spirv(&std::fs::read("examples/lighting.frag.spv")?)?;
    /// let code = optimize(module, Target::Gfx1030)?.machine_code()?;
    /// assert!(code.assembly().contains("s_endpgm"));
    /// let bytes: Vec<u8> = code.bytes();
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn machine_code(&self) -> Result<MachineCode, Error> {
        self.machine_code_with(&CompileOptions::default())
    }

    /// [`Optimized::machine_code`] with a choice of entry point, wave size and registers.
    pub fn machine_code_with(&self, options: &CompileOptions) -> Result<MachineCode, Error> {
        let Report { optimizer, applied, unchanged, .. } = &self.report;
        let mut applied = if unchanged.is_none() { applied.clone() } else { optimizer.nothing_applied() };
        optimizer.compile_from(self.optimized.clone(), options, unchanged.is_none(), &mut applied)
    }

    /// The result in the optimiser's own form.
    pub fn module(&self) -> &Module {
        &self.optimized
    }

    /// Why the module could not be optimised, if so. It is then still valid and equivalent.
    pub fn unchanged(&self) -> Option<&str> {
        self.report.unchanged.as_deref()
    }

    /// Whether the module is [`Optimized::unchanged`] because of a bug in shaderegg.
    pub fn has_failed(&self) -> bool {
        self.report.has_failed
    }

    /// What was done, and what it bought. Costs are worked out on the first call.
    pub fn stats(&self) -> &Stats {
        self.stats.get_or_init(|| {
            let Report { optimizer: Optimizer { target, rules, .. }, unchanged, outcome, applied, .. } =
                &self.report;
            let measure =
                |module| crate::with_deep_stack(|| pipeline::whole_costs(module, rules, Target::ALL));
            let costs = |original: Module| {
                let (before, after) = (measure(original)?, measure(self.optimized.clone())?);
                let costs = before.into_iter().zip(after).map(|(before, after)| Costs { before, after });
                Some(Target::ALL.into_iter().zip(costs).collect())
            };
            let original = unchanged.is_none().then(|| self.input.module().ok()).flatten();
            Stats {
                target: *target,
                unchanged: unchanged.clone(),
                costs: original.and_then(costs).unwrap_or_default(),
                stop_reason: outcome.stop_reason,
                nodes: outcome.nodes,
                applied: applied.counts.iter().map(|(id, &times)| (id.clone(), times)).collect(),
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::ExitKind;

    const SHADER: &[u8] = include_bytes!("../examples/skinning.vert.spv");

    fn spoiled(optimizer: Optimizer) -> Result<Optimized, Error> {
        let spoil = |module: &mut Module| {
            module.functions.values_mut().for_each(|function| function.body.exit.kind = ExitKind::Break);
        };
        optimizer.guarded(Input::Binary(SHADER.to_vec()), |module| {
            optimizer.attempt(module, Applied::default(), spoil)
        })
    }

    #[test]
    fn an_invalid_result_or_a_panic_gives_the_input_back() {
        let optimizer = Optimizer::new(Target::Spirv);
        let crashed = optimizer.clone().after_each_phase(|phase, _| panic!("in {phase}")).run_spirv(SHADER);
        for (result, cause) in [(spoiled(optimizer), "outside any loop"), (crashed, "in inline")] {
            let result = result.unwrap();
            assert!(result.has_failed() && result.to_spirv() == SHADER && result.stats().costs.is_empty());
            let reason = result.unchanged().unwrap();
            assert!(reason.contains(cause) && reason.contains("Please report"), "{reason}");
        }
    }

    #[test]
    fn the_input_does_not_stand_in_for_a_specialised_module() {
        assert!(matches!(spoiled(Optimizer::new(Target::Spirv).specialize(0, 1)), Err(Error::Internal(_))));
    }
}
