//! Regroups one window after another, and keeps each change that lowers the total.

use super::build::Builder;
use super::expand::{self, Extent};
use super::network::{Def, Network, NodeId};
use super::term::{MAX_ROOTS, Term};
use super::window::{self, MAX_DEPTH, Window};
use crate::target::Cost;

/// How hard to search.
#[derive(Clone, Copy)]
pub struct Limits {
    pub sweeps: usize,
    /// The search ends after this many terms have been rebuilt for each node.
    pub terms_per_node: usize,
}

/// One way to regroup a window.
#[derive(Clone, Copy)]
struct Plan {
    extent: Extent,
    takes_ties: bool,
}

/// Gives the number of changes.
pub fn run(network: &mut Network, limits: Limits) -> u32 {
    let mut search =
        Search { window: Window::default(), terms_left: limits.terms_per_node * network.len() as usize };
    let (mut changes, mut settled) = (0, 0);
    for _ in 0..limits.sweeps {
        let (before, known) = (changes, network.len());
        for roots in window::all(network) {
            if search.terms_left == 0 {
                return changes;
            }
            search.window.open(network, &roots);
            if search.window.newest >= settled && (1..=MAX_ROOTS).contains(&search.window.roots.len()) {
                changes += u32::from(search.improve(network));
            }
        }
        if changes == before {
            break;
        }
        network.shorten();
        settled = known;
    }
    changes
}

struct Search {
    window: Window,
    terms_left: usize,
}

impl Search {
    /// Says whether some plan made the window cheaper.
    fn improve(&mut self, network: &mut Network) -> bool {
        let (mut best, known) = ((network.total, None), network.len());
        for opens_shared in [false, true] {
            let mut has_shared = false;
            for depth in 0..=MAX_DEPTH {
                let extent = Extent { depth, opens_shared };
                let Some(expansion) = expand::run(network, &self.window, extent) else { break };
                self.terms_left = self.terms_left.saturating_sub(expansion.sums.iter().map(Vec::len).sum());
                for takes_ties in [false, true] {
                    let expanded = network.len();
                    let (total, undo) = self.rebuild(network, expansion.sums.clone(), takes_ties);
                    undo.into_iter().rev().for_each(|(root, def)| _ = network.redefine(root, def));
                    network.truncate(expanded);
                    best = if total < best.0 { (total, Some(Plan { extent, takes_ties })) } else { best };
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

    /// Gives each root its new form. Returns the total after that, and the old definitions.
    fn rebuild(
        &self,
        network: &mut Network,
        sums: Vec<Vec<Term>>,
        takes_ties: bool,
    ) -> (Cost, Vec<(NodeId, Def)>) {
        let (mut builder, mut undo) = (Builder::new(network, &self.window, takes_ties), Vec::new());
        for (&root, terms) in self.window.roots.iter().zip(sums) {
            // A root that turns up in its own new form must stay as it is.
            let new = builder.root(terms).filter(|new| new.node() != root && !builder.used.contains(&root));
            if let Some(new) = new.filter(|_| builder.network[root].readers > 0) {
                undo.push((root, builder.network.redefine(root, Def::Same(new))));
            }
        }
        (network.total, undo)
    }
}
