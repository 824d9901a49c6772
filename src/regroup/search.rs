//! Regroups one window after another, and keeps each change that lowers the total.

use super::build::Builder;
use super::expand::{self, Extent};
use super::network::{Def, Network, NodeId};
use super::rate::Rate;
use super::term::{MAX_ROOTS, Term};
use super::window::{self, MAX_DEPTH, Window};
use crate::Effort;
use crate::target::Cost;

/// The budget for a network with more nodes than this hardly grows.
const LARGE_NETWORK: usize = 4_000;
/// How many times in a row one window is improved, where it goes a step at a time.
const MAX_REPEATS: usize = 4;

/// How hard to search.
#[derive(Clone, Copy)]
pub struct Limits {
    sweeps: usize,
    /// The search ends after this many terms have been rebuilt for each node.
    terms_per_node: usize,
    /// Whether to try the plans that seldom win, and on every other sweep to take changes that gain nothing.
    is_thorough: bool,
    /// A change must save one part in this many of what it replaces.
    least_gain: Option<Cost>,
}

impl Limits {
    pub fn of(effort: Effort, least_gain: Option<Cost>) -> Self {
        match effort {
            Effort::Max => Self { sweeps: 11, terms_per_node: 4_000, is_thorough: true, least_gain },
            _ => Self { sweeps: 5, terms_per_node: 80, is_thorough: false, least_gain },
        }
    }
}

/// The old definition of each root that was given a new one.
type Undo = Vec<(NodeId, Def)>;

/// Gives the number of changes.
pub fn run(network: &mut Network, limits: Limits) -> u32 {
    let nodes = network.len() as usize;
    let terms_left = limits.terms_per_node * nodes.min(LARGE_NETWORK) + nodes;
    let mut search = Search { window: Window::default(), limits, terms_left, takes_equal: false };
    // A window is tried again only if something in it is new, or has lost readers, since the last sweep began.
    let (mut changes, mut settled) = (0, Vec::new());
    for sweep in 0..limits.sweeps {
        let (before, known) = (changes, (0..network.len()).map(|node| network[node].readers).collect());
        search.takes_equal = limits.is_thorough && sweep % 2 == 1 && limits.least_gain.is_none();
        let repeats = if limits.least_gain.is_some() { MAX_REPEATS } else { 1 };
        for roots in window::all(network, limits.is_thorough) {
            if search.terms_left == 0 {
                return changes;
            }
            let has_changed = |node: NodeId| {
                settled
                    .get(node as usize)
                    .is_none_or(|&readers| network[node].readers < readers && network[node].is_arithmetic())
            };
            let mut is_unsettled = search.window.open(network, &roots, has_changed) || search.takes_equal;
            for _ in 0..repeats {
                if !(is_unsettled
                    && (1..=MAX_ROOTS).contains(&search.window.roots.len())
                    && search.improve(network))
                {
                    break;
                }
                changes += 1;
                is_unsettled = search.window.open(network, &roots, |_| true);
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
        let (known, is_thorough) = (network.len(), self.limits.is_thorough);
        // Multiplying out twice seldom pays unless the products can leave a loop.
        let is_in_loop = |&root: &NodeId| network[root].rate.weight() >= 2 * Rate::ONCE.weight();
        let deepest = if is_thorough || self.window.roots.iter().any(is_in_loop) { MAX_DEPTH } else { 1 };
        let choices = &[false, true][..1 + usize::from(is_thorough)];
        let mut best = (network.total + Cost::from(self.takes_equal), None);
        for &opens_shared in choices {
            let (mut next, mut distributed) =
                (Some(Extent { depth: 0, most_readers: 0, opens_shared }), None);
            while let Some(extent) = next.filter(|extent| extent.depth <= deepest) {
                let Some(mut expansion) = expand::run(network, &self.window, extent) else { break };
                self.terms_left = self.terms_left.saturating_sub(expansion.sums.iter().map(Vec::len).sum());
                let is_new = distributed.replace(expansion.distributed) != Some(expansion.distributed);
                let is_promising = is_new && (is_thorough || expansion.is_promising());
                for &takes_ties in choices.iter().rev().filter(|_| is_promising) {
                    let sums =
                        if takes_ties { expansion.sums.clone() } else { std::mem::take(&mut expansion.sums) };
                    if let Some(total) = self.trial(network, sums, takes_ties).filter(|&total| total < best.0)
                    {
                        best = (total, Some((extent, takes_ties)));
                    }
                }
                // Where each step must pay for itself, a large one may not carry a small one along.
                next = expansion.next.filter(|_| best.1.is_none() || self.limits.least_gain.is_none());
            }
        }
        network.truncate(known);
        let Some((extent, takes_ties)) = best.1 else { return false };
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
