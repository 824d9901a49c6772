//! What an optimisation did.

use crate::egraph::Recorder;
use crate::{StopReason, Target};
use serde::Serialize;
use std::collections::BTreeMap;

/// What an optimisation did.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Stats {
    /// The target that was chosen for.
    pub target: Target,
    /// Why the module came out as it went in, if it could not be optimised.
    pub unchanged: Option<String>,
    /// The estimated cost on each target. Empty if the module is unchanged, or past the limit on inlining.
    pub costs: BTreeMap<Target, Costs>,
    /// Why rewriting stopped. Of several graphs, the one that stopped shortest counts.
    pub stop_reason: StopReason,
    /// The number of e-graph nodes made.
    pub nodes: usize,
    /// How often each rule or pass shaped the output.
    pub applied: BTreeMap<String, u32>,
}

/// Estimates of the machine instructions that a driver would run, taking each loop to run four times.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Costs {
    /// For the input, once calls are inlined, variables promoted, and equal values shared.
    pub before: f64,
    /// For the output.
    pub after: f64,
}

/// Which passes may shape the output, and how often each pass or rule has.
#[derive(Clone, Debug, Default)]
pub struct Applied {
    pub counts: hashbrown::HashMap<String, u32>,
    pub disabled: Vec<&'static str>,
    /// Set when the rule workbench watches the run.
    pub recorder: Option<Box<Recorder>>,
}

impl Applied {
    pub fn allows(&self, id: &str) -> bool {
        !self.disabled.contains(&id)
    }

    pub fn count(&mut self, id: &str) {
        self.add(id, 1);
    }

    pub fn add(&mut self, id: &str, times: u32) {
        if times > 0 {
            *self.counts.entry_ref(id).or_default() += times;
        }
    }
}
