//! Writes the roots of a window as sums of products.

use super::network::{Def, Network, NodeId, Signed};
use super::rate::Rate;
use super::term::{Factor, MODEST, Reach, Term, collect_like_terms};
use super::window::Window;
use crate::ir::Op;
use hashbrown::HashMap;
use smallvec::SmallVec;
use std::cmp::Reverse;

const MAX_TERMS: usize = 64;
const MAX_STEPS: usize = 600;
const MAX_POWER: i16 = 16;

/// How far to expand.
#[derive(Clone, Copy, Debug)]
pub struct Extent {
    /// How many levels of sums within products are multiplied out.
    pub depth: u8,
    /// A sum with more readers than this is left whole.
    pub most_readers: u32,
    /// Whether products that live on outside the window are taken apart too.
    pub opens_shared: bool,
}

/// The terms of each root.
pub struct Expansion {
    pub sums: Vec<Vec<Term>>,
    /// The next larger extent that would make a difference.
    pub next: Option<Extent>,
    /// How many sums were multiplied out.
    pub distributed: u32,
    /// How many instructions were taken apart.
    opened: usize,
}

impl Expansion {
    /// Whether rebuilding could save anything that rebuilding each root alone does not.
    pub fn is_promising(&self) -> bool {
        let shared = |term: &Term| term.reaches().filter(|reach| reach.roots.count_ones() > 1).count();
        let is_shared = |term: &&Term| shared(term) == term.reaches().count();
        match &self.sums[..] {
            [terms] => {
                let has_bare_term = terms.iter().any(|term| term.reaches().count() == 1);
                let varies =
                    |term: &Term| term.reaches().any(|reach| reach.rate.weight() > Rate::ONCE.weight());
                self.distributed > 0
                    || self.opened + usize::from(has_bare_term) > terms.len()
                    || terms.len() > 2 && terms.iter().any(varies)
                    || terms.iter().any(|term| {
                        term.reaches().count() > 2 || term.factors.iter().any(|factor| factor.power != 1)
                    })
            }
            sums => sums.iter().any(|terms| {
                terms.iter().any(|term| shared(term) > 1) || terms.iter().filter(is_shared).count() > 1
            }),
        }
    }
}

struct Expander<'e> {
    network: &'e mut Network,
    window: &'e Window,
    extent: Extent,
    terms: Vec<Term>,
    steps: usize,
    /// The fewest readers of a sum that was too deep to multiply out.
    too_deep: Option<u32>,
    /// Whether a sum had too many readers.
    is_too_shared: bool,
    distributed: u32,
    opened: usize,
}

/// Gives `None` if the result would be too large, or its terms would cancel.
pub fn run(network: &mut Network, window: &Window, extent: Extent) -> Option<Expansion> {
    let mut expander = Expander {
        network,
        window,
        extent,
        terms: Vec::new(),
        steps: 0,
        too_deep: None,
        is_too_shared: false,
        distributed: 0,
        opened: 0,
    };
    let mut sums = Vec::with_capacity(window.roots.len());
    for &root in &window.roots {
        expander.open(Signed::of(root), extent.depth)?;
        let mut terms = std::mem::take(&mut expander.terms);
        terms.iter_mut().for_each(|term| combine_roots(expander.network, term));
        collect_like_terms(&mut terms)?;
        sums.push(terms);
    }
    let Expander { too_deep, is_too_shared, distributed, opened, .. } = expander;
    let next = match too_deep {
        _ if is_too_shared => Some(Extent { most_readers: u32::MAX, ..extent }),
        // The entries of a product of matrices come apart before those of its factors, which have more readers.
        Some(fewest) if extent.depth == 0 => Some(Extent { depth: 1, most_readers: fewest, ..extent }),
        Some(_) => Some(Extent { depth: extent.depth + 1, most_readers: u32::MAX, ..extent }),
        None => None,
    };
    find_reaches(network, &mut sums);
    Some(Expansion { sums, next, distributed, opened })
}

fn multiply(term: &mut Term, by: Signed, power: i16) {
    term.coefficient *= if by.is_negated() && power % 2 != 0 { -1.0 } else { 1.0 };
    term.multiply(Factor { node: by.node(), power, reach: Reach::CONSTANT });
}

impl Expander<'_> {
    fn is_interior(&self, signed: Signed) -> bool {
        self.window.interior.contains(&signed.node())
    }

    /// Whether a node outside the window might be worth taking apart: a product, or a sum of shared values.
    fn is_shared(&self, node: NodeId) -> bool {
        let is_reused =
            |term: &Signed| self.network[term.node()].readers > 2 && self.network.number(*term).is_none();
        let def = self.network[node].def;
        (matches!(def, Def::Mul(_) | Def::Rcp(_))
            || matches!(def, Def::Add(terms) if terms.iter().all(is_reused) && !self.is_difference(def)))
            && self.network[node].is_arithmetic()
            && !self.window.roots.contains(&node)
    }

    /// A difference may be far smaller than its terms, and a large constant would swallow others, so nothing
    /// may come between them.
    fn is_difference(&self, def: Def) -> bool {
        let is_large = |term: Signed| self.network.number(term).is_some_and(|number| number.abs() > MODEST);
        match def.map(|operand| self.network.resolve(operand)) {
            Def::Add([a, b]) => a.is_negated() != b.is_negated() || is_large(a) || is_large(b),
            Def::Fma([a, b, c]) => (a.is_negated() != b.is_negated()) != c.is_negated() || is_large(c),
            _ => false,
        }
    }

    /// Appends the terms of a value.
    fn sum(&mut self, signed: Signed, depth: u8) -> Option<()> {
        let (is_interior, signed) = (self.is_interior(signed), self.network.resolve(signed));
        let def = self.network[signed.node()].def;
        match def {
            Def::Add(_) | Def::Fma(_)
                if is_interior && self.is_interior(signed) && !self.is_difference(def) =>
            {
                self.open(signed, depth)
            }
            _ => self.product(Term::constant(1.0), &[signed], depth),
        }
    }

    /// Appends the terms of a node's definition.
    fn open(&mut self, signed: Signed, depth: u8) -> Option<()> {
        let with_sign = |term: Signed| term.negated_if(signed.is_negated());
        let mut unit = Term::constant(1.0);
        self.opened += 1;
        match self.network[signed.node()].def {
            Def::Add(terms) => terms.into_iter().try_for_each(|term| self.sum(with_sign(term), depth)),
            Def::Mul([a, b]) => self.product(unit, &[with_sign(a), b], depth),
            Def::Fma([a, b, c]) => {
                self.sum(with_sign(c), depth)?;
                self.product(unit, &[with_sign(a), b], depth)
            }
            Def::Mix([a, b, t]) => {
                let t = self.network.resolve(t);
                let rest = self.network.add(Def::Add([Signed::ONE, -t]));
                [(a, rest), (b, t)].into_iter().try_for_each(|(end, weight)| {
                    let mut term = unit.clone();
                    multiply(&mut term, weight, 1);
                    self.product(term, &[with_sign(end)], depth)
                })
            }
            Def::Rcp(a) => {
                self.factor(&mut unit, with_sign(a), -1)?;
                self.product(unit, &[], depth)
            }
            _ => None,
        }
    }

    fn factor(&mut self, term: &mut Term, signed: Signed, power: i16) -> Option<()> {
        self.steps += 1;
        let signed = self.network.resolve(signed);
        let with_sign = |factor: Signed| factor.negated_if(signed.is_negated());
        let def = self.network[signed.node()].def;
        let is_open = self.is_interior(signed) || self.extent.opens_shared && self.is_shared(signed.node());
        match def {
            _ if self.steps > MAX_STEPS || power.abs() > MAX_POWER => return None,
            Def::Const(_) => term.coefficient *= self.network.number(signed)?.powi(power.into()),
            Def::Mul([a, b]) if is_open => {
                self.opened += 1;
                self.pair(term, [with_sign(a), b], power)?;
            }
            Def::Rcp(a) if is_open => self.factor(term, with_sign(a), -power)?,
            _ => multiply(term, signed, power),
        }
        Some(())
    }

    /// A product that is squared stays whole, since it may have been scaled to keep its square in range.
    fn pair(&mut self, term: &mut Term, pair: [Signed; 2], power: i16) -> Option<()> {
        let pair = pair.map(|factor| self.network.resolve(factor));
        let is_scaled = matches!(self.network[pair[0].node()].def, Def::Mul([a, b]) if a.abs() != b.abs());
        if is_scaled && pair[0].abs() == pair[1].abs() {
            pair.into_iter().for_each(|factor| multiply(term, factor, power));
            return Some(());
        }
        pair.into_iter().try_for_each(|factor| self.factor(term, factor, power))
    }

    /// Appends `term` times some values, multiplied out over one of them that is a sum.
    fn product(&mut self, mut term: Term, factors: &[Signed], depth: u8) -> Option<()> {
        match *factors {
            [a, b] => self.pair(&mut term, [a, b], 1)?,
            _ => factors.iter().try_for_each(|&factor| self.factor(&mut term, factor, 1))?,
        }
        if term.factors.iter().any(|factor| factor.power.abs() > MAX_POWER) {
            return None;
        }
        let is_sum = |factor: &&Factor| {
            let def = self.network[factor.node].def;
            factor.power == 1
                && matches!(def, Def::Add(_) | Def::Fma(_) | Def::Mix(_))
                && (self.is_interior(Signed::of(factor.node))
                    || self.extent.opens_shared && self.is_shared(factor.node))
                && !self.is_difference(def)
        };
        let readers = |factor: &Factor| self.network[factor.node].readers;
        let chosen =
            term.factors.iter().filter(is_sum).min_by_key(|factor| (readers(factor), Reverse(factor.node)));
        match chosen.map(|&sum| (sum, readers(&sum))) {
            Some((_, readers)) if depth == 0 => {
                self.too_deep = Some(self.too_deep.map_or(readers, |fewest| fewest.min(readers)))
            }
            Some((_, readers)) if readers > self.extent.most_readers => self.is_too_shared = true,
            Some((sum, _)) => {
                let (first, mut rest) = (self.terms.len(), term.clone());
                rest.multiply(Factor { power: -1, ..sum });
                self.open(Signed::of(sum.node), depth - 1)?;
                if self.may_distribute(&rest, &self.terms[first..]) {
                    self.terms[first..].iter_mut().for_each(|inner| inner.multiply_by(&rest));
                    self.distributed += 1;
                    return Some(());
                }
                self.terms.truncate(first);
            }
            None => {}
        }
        self.terms.push(term);
        (self.terms.len() <= MAX_TERMS).then_some(())
    }

    /// Whether multiplying out makes no terms that cancel, and multiplies no zero by an infinity.
    fn may_distribute(&self, factor: &Term, terms: &[Term]) -> bool {
        let may_be_infinite = |factor: &Factor| {
            let def = self.network[factor.node].def;
            factor.power < 0 || matches!(def, Def::Rcp(_) | Def::Function(Op::RSqrt | Op::Log2 | Op::Exp2, _))
        };
        let is_negative = |term: &Term| term.coefficient < 0.0;
        let has_constant = terms.iter().any(|term| term.factors.is_empty());
        factor.factors.is_empty() && !factor.is_scaled()
            || !factor.factors.iter().any(|factor| has_constant || may_be_infinite(factor))
                && terms.iter().all(|term| is_negative(term) == is_negative(&terms[0]))
    }
}

/// Combines a value with its square root and the reciprocal of that.
fn combine_roots(network: &mut Network, term: &mut Term) {
    let base = |network: &Network, node: NodeId| match network[node].def {
        Def::Function(Op::Sqrt, base) => Some((network.resolve(base), 1)),
        Def::Function(Op::RSqrt, base) => Some((network.resolve(base), -1)),
        _ => None,
    };
    let bases: SmallVec<[Signed; 4]> =
        term.factors.iter().filter_map(|factor| Some(base(network, factor.node)?.0)).collect();
    for square in bases {
        let mut halves = 2 * term.power(square.node());
        multiply(term, square, -halves / 2);
        term.factors.retain(|factor| match base(network, factor.node) {
            Some((base, sign)) if base == square => {
                halves += sign * factor.power;
                false
            }
            _ => true,
        });
        let reciprocal_root = Def::Function(Op::RSqrt, square);
        let is_live = |root: Signed| network[root.node()].readers > 0;
        if halves < 0 && (halves % 2 != 0 || network.find(reciprocal_root).is_some_and(is_live)) {
            multiply(term, network.add(reciprocal_root), -halves);
            continue;
        }
        multiply(term, square, halves / 2);
        if halves % 2 != 0 {
            multiply(term, network.add(Def::Function(Op::Sqrt, square)), 1);
        }
    }
}

/// Tells each factor and coefficient which roots have it.
fn find_reaches(network: &Network, sums: &mut [Vec<Term>]) {
    let coefficient = |term: &Term| 1 << 32 | u64::from(term.magnitude().to_bits());
    let mut roots: HashMap<u64, u16> = HashMap::new();
    for (at, terms) in sums.iter().enumerate().filter(|_| sums.len() > 1) {
        for term in terms {
            let keys = term.factors.iter().map(|factor| factor.node.into()).chain([coefficient(term)]);
            keys.for_each(|key| *roots.entry(key).or_default() |= 1 << at);
        }
    }
    let roots = |key: u64| roots.get(&key).copied().unwrap_or(1);
    for term in sums.iter_mut().flatten() {
        term.coefficient_reach.roots = roots(coefficient(term));
        for factor in &mut term.factors {
            factor.reach = Reach { roots: roots(factor.node.into()), rate: network[factor.node].rate };
        }
    }
}
