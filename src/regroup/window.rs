//! Chooses the sets of nodes that are regrouped together, and finds what only they read.
//!
//! A factor that several lanes share, or a product that several sums read, pays to move only if all of its
//! readers change at once. So each shared node gives a window of its readers, and one of their readers.

use super::network::{Def, Network, Node, NodeId, Signed};
use super::term::MAX_ROOTS;
use hashbrown::{HashMap, HashSet};
use smallvec::SmallVec;

/// A longer sum is cut into pieces of this many nodes.
const MAX_CLUSTER: u32 = 48;
/// The readers of one node are taken in groups of this many, which splits no vector of 3 or 4 lanes.
const GROUP: usize = 12;
const FEW_READERS: usize = 6;
const MAX_INTERIOR: usize = 200;
/// How many sums deep a window looks.
pub const MAX_DEPTH: u8 = 2;

pub type Roots = SmallVec<[NodeId; 8]>;

/// Whether an operand belongs to the same sum of products as its reader.
fn is_absorbed(reader: &Def, at: usize, operand: &Node) -> bool {
    let is_product =
        operand.is_arithmetic() && matches!(operand.def, Def::Mul(_) | Def::Rcp(_) | Def::Same(_));
    match reader {
        Def::Add(_) | Def::Same(_) => operand.is_arithmetic(),
        Def::Fma(_) if at == 2 => operand.is_arithmetic(),
        Def::Fma(_) | Def::Mul(_) | Def::Rcp(_) => is_product,
        _ => false,
    }
}

/// The second halves of the sorted pairs that start with `first`.
fn paired_with(pairs: &[(NodeId, NodeId)], first: NodeId) -> impl Iterator<Item = NodeId> {
    let start = pairs.partition_point(|pair| pair.0 < first);
    pairs[start..].iter().take_while(move |pair| pair.0 == first).map(|pair| pair.1)
}

/// The roots of every window, in the order in which to try them.
pub fn all(network: &Network, is_thorough: bool) -> Vec<Roots> {
    let live = network.live_nodes();
    let (mut heads, mut sizes): (Vec<NodeId>, _) =
        ((0..network.len()).collect(), vec![0; network.len() as usize]);
    // Each node that is no part of a cluster, with the head of each cluster that reads it.
    let mut reads: Vec<(NodeId, NodeId)> = Vec::new();
    for &node in live.iter().rev() {
        let (def, head) = (&network[node].def, heads[node as usize]);
        if matches!(def, Def::Same(_)) || !network[node].is_arithmetic() {
            continue;
        }
        sizes[head as usize] += 1;
        for (at, operand) in def.operands().iter().map(|operand| operand.node()).enumerate() {
            let read = &network[operand];
            let has_room = sizes[head as usize] < MAX_CLUSTER || matches!(read.def, Def::Mul(_));
            if read.readers == 1 && has_room && is_absorbed(def, at, read) {
                heads[operand as usize] = head;
            } else if !matches!(read.def, Def::Const(_)) {
                reads.push((operand, head));
            }
        }
    }
    reads.sort_unstable();
    reads.dedup();
    let readers_of = |node: NodeId| paired_with(&reads, node);
    let is_shared_sum =
        |node: &Node| node.readers > 1 && node.is_arithmetic() && matches!(node.def, Def::Fma(_));
    let mut operands: Vec<_> = reads
        .iter()
        .filter(|read| is_shared_sum(&network[read.0]))
        .map(|&(read, head)| (head, read))
        .collect();
    operands.sort_unstable();
    let mut windows: Vec<Roots> = live
        .iter()
        .filter(|&&node| sizes[node as usize] > 0)
        .map(|&head| Roots::from_slice(&[head]))
        .collect();
    for readers in reads.chunk_by(|a, b| a.0 == b.0).filter(|readers| readers.len() > 1) {
        // Many readers of a value that stays anyway are seldom the lanes of one formula.
        if !is_thorough && readers.len() > FEW_READERS && !network[readers[0].0].is_arithmetic() {
            continue;
        }
        let levels = if is_thorough { 2 } else { usize::from(readers.len() <= 4) };
        for group in readers.chunks(GROUP) {
            let mut roots: Roots = group.iter().map(|&(_, head)| head).collect();
            // What the roots read dies only if its other readers change too.
            let shared = roots.iter().flat_map(|&root| paired_with(&operands, root));
            let mut all: Roots = shared
                .flat_map(|operand| readers_of(operand).take(MAX_ROOTS))
                .chain(roots.iter().copied())
                .collect();
            all.sort_unstable();
            all.dedup();
            windows.extend((all.len() > roots.len() && all.len() <= MAX_ROOTS).then_some(all));
            for _ in 0..levels {
                windows.push(roots.clone());
                let mut next = Roots::new();
                for &root in &roots {
                    let known = next.len();
                    next.extend(readers_of(root).take(MAX_ROOTS + 1));
                    next.extend((next.len() - known < network[root].readers as usize).then_some(root));
                }
                next.sort_unstable();
                next.dedup();
                if next.len() > MAX_ROOTS + GROUP {
                    break;
                }
                roots = next;
            }
            windows.push(roots);
        }
    }
    let mut position = heads;
    live.iter().zip(0..).for_each(|(&node, at)| position[node as usize] = at);
    let last = |roots: &Roots| roots.iter().map(|&root| position[root as usize]).max();
    windows.sort_by_cached_key(|roots| (roots.len(), last(roots), roots.clone()));
    windows.dedup();
    windows
}

/// Roots, and the nodes that would die with them.
#[derive(Default)]
pub struct Window {
    pub roots: Roots,
    pub interior: HashSet<NodeId>,
    reads: HashMap<NodeId, u32>,
    pending: Vec<(NodeId, u8)>,
}

impl Window {
    /// Moves to these roots, or to what they have become. Says whether they, or what they read, pass `test`.
    pub fn open(&mut self, network: &Network, roots: &[NodeId], test: impl Fn(NodeId) -> bool) -> bool {
        let is_live = |&root: &NodeId| network[root].readers > 0 && network[root].is_arithmetic();
        self.roots =
            roots.iter().map(|&root| network.resolve(Signed::of(root)).node()).filter(is_live).collect();
        self.roots.sort_unstable();
        self.roots.dedup();
        self.interior.clear();
        self.reads.clear();
        let mut passes = self.roots.iter().any(|&root| test(root));
        self.pending.extend(self.roots.iter().map(|&root| (root, 0)));
        while let Some((node, depth)) = self.pending.pop() {
            let def = &network[node].def;
            for (at, operand) in def.operands().iter().map(|operand| operand.node()).enumerate() {
                let read = &network[operand];
                passes |= !matches!(read.def, Def::Const(_)) && test(operand);
                let depth = depth + u8::from(!is_absorbed(def, at, read));
                if !read.is_arithmetic() || depth > MAX_DEPTH + 1 || self.interior.len() >= MAX_INTERIOR {
                    continue;
                }
                let dies = read.readers == 1 || {
                    let reads = self.reads.entry(operand).or_default();
                    *reads += 1;
                    *reads == read.readers
                };
                if dies && self.interior.insert(operand) && !self.roots.contains(&operand) {
                    self.pending.push((operand, depth));
                }
            }
        }
        self.roots.retain(|root| !self.interior.contains(root));
        passes
    }
}
