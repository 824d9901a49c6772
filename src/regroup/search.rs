//! Regroups one window after another, and keeps each change that lowers the total.

use super::build::Builder;
use super::expand::{self, Extent};
use super::network::{Def, Network, NodeId};
use super::rate::Rate;
use super::term::{MAX_ROOTS, Term};
use super::window::{self, MAX_DEPTH, Window};
use crate::Effort;
use crate::target::Cost;

/// How hard to search.
#[derive(Clone, Copy)]
pub struct Limits {
    sweeps: usize,
    /// The search ends after this many terms have been rebuilt for each node.
    terms_per_node: usize,
    /// How many times a window grows to take in the readers of its roots.
    levels: usize,
    /// Whether to try the plans that seldom win, and on every other sweep to take changes that gain nothing.
    is_thorough: bool,
    /// A change must save one part in this many of what it replaces.
    least_gain: Option<Cost>,
}

impl Limits {
    pub fn of(effort: Effort, least_gain: Option<Cost>) -> Self {
        match effort {
            Effort::Max => {
                Self { sweeps: 11, terms_per_node: 4_000, levels: 2, is_thorough: true, least_gain }
            }
            _ => Self { sweeps: 5, terms_per_node: 150, levels: 1, is_thorough: false, least_gain },
        }
    }
}

/// One way to regroup a window.
#[derive(Clone, Copy)]
struct Plan {
    extent: Extent,
    takes_ties: bool,
}

/// The old definition of each root that was given a new one.
type Undo = Vec<(NodeId, Def)>;

/// Gives the number of changes.
pub fn run(network: &mut Network, limits: Limits) -> u32 {
    let terms_left = limits.terms_per_node * network.len() as usize;
    let mut search = Search { window: Window::default(), limits, terms_left, takes_equal: false };
    // A window is tried again only if something in it has gained or lost readers since the last sweep began.
    let (mut changes, mut settled) = (0, Vec::new());
    for sweep in 0..limits.sweeps {
        let (before, known) = (changes, (0..network.len()).map(|node| network[node].readers).collect());
        search.takes_equal = limits.is_thorough && sweep % 2 == 1 && limits.least_gain.is_none();
        for roots in window::all(network, limits.levels) {
            if search.terms_left == 0 {
                return changes;
            }
            let has_changed = |node: NodeId| settled.get(node as usize) != Some(&network[node].readers);
            let is_unsettled = search.window.open(network, &roots, has_changed) || search.takes_equal;
            if is_unsettled && (1..=MAX_ROOTS).contains(&search.window.roots.len()) {
                changes += u32::from(search.improve(network));
            }
        }
        if changes == before && !(limits.is_thorough && sweep % 2 == 0) {
            break;
        }
        network.shorten();
        settled = known;
    }
    changes
}

struct Search {
    window: Window,
    limits: Limits,
    terms_left: usize,
    takes_equal: bool,
}

impl Search {
    /// Says whether some plan made the window cheaper.
    fn improve(&mut self, network: &mut Network) -> bool {
        let (mut best, known) = ((network.total + Cost::from(self.takes_equal), None), network.len());
        let choices = &[false, true][..1 + usize::from(self.limits.is_thorough)];
        // Multiplying out twice pays for the lanes of a vector, or where the products can leave a loop.
        let is_in_loop = |&root: &NodeId| network[root].rate.weight() > Rate::ONCE.weight();
        let goes_deep = self.window.roots.len() > 2 || self.window.roots.iter().any(is_in_loop);
        let deepest = if self.limits.is_thorough || goes_deep { MAX_DEPTH } else { 1 };
        for &opens_shared in choices {
            let (mut has_shared, mut distributed) = (false, None);
            for depth in 0..=deepest {
                let extent = Extent { depth, opens_shared };
                let Some(mut expansion) = expand::run(network, &self.window, extent) else { break };
                self.terms_left = self.terms_left.saturating_sub(expansion.sums.iter().map(Vec::len).sum());
                if distributed.replace(expansion.distributed) == Some(expansion.distributed) {
                    break;
                }
                let is_promising = self.limits.is_thorough || expansion.is_promising();
                for &takes_ties in choices.iter().rev().filter(|_| is_promising) {
                    let sums =
                        if takes_ties { expansion.sums.clone() } else { std::mem::take(&mut expansion.sums) };
                    if let Some(total) = self.trial(network, sums, takes_ties).filter(|&total| total < best.0)
                    {
                        best = (total, Some(Plan { extent, takes_ties }));
                    }
                }
                has_shared |= expansion.has_shared;
                if !expansion.has_deeper {
                    break;
                }
            }
            if !has_shared {
                break;
            }
        }
        network.truncate(known);
        let Some(Plan { extent, takes_ties }) = best.1 else { return false };
        let expansion = expand::run(network, &self.window, extent).expect("it expanded before");
        self.rebuild(network, expansion.sums, takes_ties);
        true
    }

    /// The total that rebuilding would give, if that changes enough.
    fn trial(&self, network: &mut Network, sums: Vec<Vec<Term>>, takes_ties: bool) -> Option<Cost> {
        let (known, before, released) = (network.len(), network.total, network.released);
        let undo = self.rebuild(network, sums, takes_ties);
        let (after, replaced) = (network.total, network.released - released);
        let is_enough =
            self.limits.least_gain.is_none_or(|parts| before.saturating_sub(after) * parts >= replaced);
        let total = (is_enough && !undo.is_empty()).then_some(after);
        undo.into_iter().rev().for_each(|(root, def)| _ = network.redefine(root, def));
        network.truncate(known);
        total
    }

    /// Gives each root its new form.
    fn rebuild(&self, network: &mut Network, sums: Vec<Vec<Term>>, takes_ties: bool) -> Undo {
        let (mut builder, mut undo) = (Builder::new(network, &self.window, takes_ties), Undo::new());
        for (&root, terms) in self.window.roots.iter().zip(sums) {
            // A root that turns up in its own new form must stay as it is.
            let new = builder.root(terms).filter(|new| new.node() != root && !builder.used.contains(&root));
            if let Some(new) = new.filter(|_| builder.network[root].readers > 0) {
                undo.push((root, builder.network.redefine(root, Def::Same(new))));
            }
        }
        undo
    }
}
