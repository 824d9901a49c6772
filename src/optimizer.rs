//! The library's entry points.

use crate::egraph::{Outcome, Recorder};
use crate::rules::RuleSet;
use crate::stats::{Applied, Costs, Stats};
use crate::{CompileOptions, Error, MachineCode, Module, Target, pipeline};
use std::collections::BTreeMap;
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
    pub(crate) rules: Arc<RuleSet>,
    pub(crate) specialization: BTreeMap<u32, String>,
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
            rules: Arc::clone(&BUILT_IN),
            specialization: BTreeMap::new(),
            disabled: Vec::new(),
            observer: None,
        }
    }

    /// Sets how far float results may change.
    pub fn float(self, float: FloatPolicy) -> Self {
        Self { float, ..self }
    }

    /// Uses these rules instead of the built-in ones.
    pub fn rules(self, rules: RuleSet) -> Self {
        Self { rules: Arc::new(rules), ..self }
    }

    /// Freezes the specialisation constant with this `SpecId`, in each module that has one.
    ///
    /// The value is read by the constant's type: `true`, `-3`, `0xff` or `1.5`.
    pub fn specialize(mut self, id: u32, value: impl ToString) -> Self {
        self.specialization.insert(id, value.to_string());
        self
    }

    /// Switches off the pass, the rule, or all the variants of the rule that has this name.
    pub fn disable(mut self, name: &str) -> Result<Self, Error> {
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
        self.run_with(module, None)
    }

    /// [`Optimizer::run`], with what a recorder learns from it.
    pub(crate) fn record(&self, module: Module, recorder: Recorder) -> Result<(Optimized, Recorder), Error> {
        let mut result = self.run_with(module, Some(Box::new(recorder)))?;
        let recorder = result.report.applied.recorder.take().unwrap_or_default();
        Ok((result, *recorder))
    }

    fn run_with(&self, module: Module, recorder: Option<Box<Recorder>>) -> Result<Optimized, Error> {
        let _span = tracing::info_span!("optimize").entered();
        crate::with_deep_stack(|| {
            let mut applied = Applied { recorder, ..self.nothing_applied() };
            let mut outcome = Outcome::default();
            let mut unchanged = module.verbatim.as_ref().map(|verbatim| verbatim.reason.clone());
            let mut optimized = module.clone();
            if unchanged.is_none() {
                outcome = pipeline::run(&mut optimized, self, &mut applied)?;
                if let Err(invalid) = optimized.validate() {
                    unchanged =
                        Some(format!("shaderegg made an invalid module of it, which is a bug: {invalid}"));
                    (optimized, applied) = (module.clone(), Applied::default());
                }
            }
            let spirv = optimized.to_spirv()?;
            let report = Report { optimizer: self.clone(), unchanged, outcome, applied };
            Ok(Optimized { original: module, optimized, spirv, report, stats: OnceLock::new() })
        })
    }
}

#[derive(Debug)]
struct Report {
    optimizer: Optimizer,
    unchanged: Option<String>,
    outcome: Outcome,
    applied: Applied,
}

/// An optimised module.
#[derive(Debug)]
pub struct Optimized {
    original: Module,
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

    /// What was done, and what it bought. Costs are worked out on the first call.
    pub fn stats(&self) -> &Stats {
        self.stats.get_or_init(|| {
            let Report { optimizer: Optimizer { target, rules, .. }, unchanged, outcome, applied } =
                &self.report;
            let [before, after] = [&self.original, &self.optimized]
                .map(|module| crate::with_deep_stack(|| pipeline::costs(module.clone(), rules, Target::ALL)));
            let costs = Target::ALL.map(|target| {
                (target, Costs { before: before[target as usize], after: after[target as usize] })
            });
            Stats {
                target: *target,
                unchanged: unchanged.clone(),
                costs: costs.into_iter().filter(|_| self.original.verbatim.is_none()).collect(),
                stop_reason: outcome.stop_reason,
                nodes: outcome.nodes,
                applied: applied.counts.iter().map(|(id, &times)| (id.clone(), times)).collect(),
            }
        })
    }
}
