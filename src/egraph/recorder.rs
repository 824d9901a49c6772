//! What the rule workbench learns from a run. An ordinary run has no recorder.

use super::explain::{self, Step};
use super::extract::Choice;
use super::graph::Graph;
use super::labels::Labels;
use crate::ir::Function;
use std::collections::BTreeMap;

/// How often one rule was used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Uses {
    /// The times that it replaced a node or added a choice.
    pub fired: u32,
    /// The times that the output kept what it made.
    pub chosen: u32,
}

#[derive(Clone, Debug, Default)]
pub struct Recorder {
    /// By the rule's full name.
    pub uses: BTreeMap<String, Uses>,
    pub explains: bool,
    /// For each graph in turn, if [`Recorder::explains`]: its steps, and its Graphviz statements.
    pub graphs: Vec<(Vec<Step>, String)>,
}

impl Graph<'_, '_, '_> {
    /// Tells the recorder, if there is one, what this graph did to a function.
    pub fn record(&mut self, function: &Function, choice: &Choice) {
        let Some(mut recorder) = self.egraph.analysis.context.applied.recorder.take() else { return };
        for (name, is_chosen) in self.firings(Some(choice)) {
            let uses = recorder.uses.entry(name.to_owned()).or_default();
            uses.fired += 1;
            uses.chosen += u32::from(is_chosen);
        }
        if let Some(journal) = &self.journal {
            let labels = Labels { function, declarations: self.egraph.analysis.context.declarations };
            let drawing = labels.draw(&self.egraph, choice, &format!("g{}", recorder.graphs.len()));
            recorder.graphs.push((explain::steps(&self.egraph, journal, choice, &labels), drawing));
        }
        self.egraph.analysis.context.applied.recorder = Some(recorder);
    }
}
