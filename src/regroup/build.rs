//! Turns a sum of products back into nodes: factored, in the order that shares most, and fused.

use super::factor::{self, Estimate, Estimates};
use super::network::{Def, Network, NodeId, Signed};
use super::term::{Factor, Reach, Term, collect_like_terms};
use super::window::Window;
use crate::egraph::LEAST_MERGED_FLOOR;
use crate::target::{Cost, INSTRUCTION};
use hashbrown::HashSet;
use smallvec::SmallVec;

/// The most divisors that share one reciprocal, besides one that is guarded. Their product must stay in range.
const MAX_MERGED_DIVISORS: i16 = 2;

#[derive(Clone, Copy)]
struct Part {
    value: Signed,
    reach: Reach,
}

/// A term that is ready to be added: a value, times another if the addition is to absorb a multiplication.
#[derive(Clone, Copy)]
struct Addend {
    part: Part,
    times: Option<Signed>,
}

impl Part {
    fn term(self) -> Term {
        let mut term = Term::constant(if self.value.is_negated() { -1.0 } else { 1.0 });
        term.multiply(Factor { node: self.value.node(), power: 1, reach: self.reach });
        term
    }
}

impl Addend {
    fn added_to(&self, total: Signed) -> Def {
        self.times
            .map_or(Def::Add([total, self.part.value]), |times| Def::Fma([self.part.value, times, total]))
    }
}

pub struct Builder<'b> {
    pub network: &'b mut Network,
    window: &'b Window,
    takes_ties: bool,
    /// The nodes that what has been built so far reads.
    pub used: HashSet<NodeId>,
}

impl<'b> Builder<'b> {
    pub fn new(network: &'b mut Network, window: &'b Window, takes_ties: bool) -> Self {
        Self { network, window, takes_ties, used: HashSet::new() }
    }

    pub fn root(&mut self, terms: Vec<Term>) -> Option<Signed> {
        let term = self.factored(terms)?;
        Some(self.whole(&term).value)
    }

    fn make(&mut self, def: Def) -> Signed {
        let made = self.network.add(def);
        self.used.insert(made.node());
        made
    }

    /// The node for this, if it is computed anyway.
    fn free(&self, def: Def) -> Option<Signed> {
        self.network.find(def).filter(|found| {
            let node = found.node();
            let is_replaced = || self.window.interior.contains(&node) || self.window.roots.contains(&node);
            self.network[node].readers > 0 && !is_replaced() || self.used.contains(&node)
        })
    }

    fn is_free(&self, def: Def) -> bool {
        self.free(def).is_some()
    }

    /// A sum as one term, so that its common factors can join those around it.
    fn factored(&mut self, mut terms: Vec<Term>) -> Option<Term> {
        while self.reuse_known_sum(&mut terms) {
            collect_like_terms(&mut terms)?;
        }
        loop {
            let divisors = factor::best_divisors(&terms, self.network.prices.reciprocal, self.takes_ties);
            if divisors.is_empty() {
                break;
            }
            let (mut quotients, mut bits) =
                (vec![Vec::new(); divisors.len()], (0..factor::Members::BITS).map(|at| 1 << at));
            terms.retain(|term| {
                let bit: factor::Members = bits.next().unwrap_or(0);
                let taker = divisors.iter().position(|(_, members)| members & bit != 0);
                taker.inspect(|&at| quotients[at].push(term.over(&divisors[at].0))).is_none()
            });
            for (quotient, (divisor, _)) in quotients.into_iter().zip(&divisors) {
                let mut product = self.factored(quotient)?;
                product.multiply_by(divisor);
                terms.push(product);
            }
            collect_like_terms(&mut terms)?;
        }
        if terms.len() <= 1 {
            return Some(terms.pop().unwrap_or(Term::constant(0.0)));
        }
        Some(self.as_mix(&terms).unwrap_or_else(|| self.sum(&terms)).term())
    }

    /// A term that one instruction can add as it stands.
    fn plain_addend(&mut self, term: &Term) -> Option<Addend> {
        let mut parts: SmallVec<[Part; 4]> = term.factors.iter().flat_map(repeated).take(3).collect();
        if term.is_scaled() || parts.is_empty() {
            let value = self.network.find(Def::Const(term.magnitude().to_bits()))?;
            parts.push(Part { value, reach: term.coefficient_reach });
        }
        let reach = parts.iter().fold(Reach::CONSTANT, |reach, part| reach.and(part.reach));
        let part = Part { value: parts[0].value.negated_if(term.coefficient < 0.0), reach };
        let is_plain = parts.len() <= 2 && term.factors.iter().all(|factor| factor.power > 0);
        is_plain.then(|| Addend { part, times: parts.get(1).map(|part| part.value) })
    }

    /// Replaces some terms by their sum if that is computed anyway, and says whether it did.
    fn reuse_known_sum(&mut self, terms: &mut Vec<Term>) -> bool {
        if terms.len() <= 2 {
            return false;
        }
        let plain: SmallVec<[(usize, Addend); 16]> = terms
            .iter()
            .take(16)
            .enumerate()
            .filter_map(|(at, term)| Some((at, self.plain_addend(term)?)))
            .collect();
        for &(first, Addend { part: mut total, times }) in &plain {
            let start = times.map_or(Some(total.value), |times| self.free(Def::Mul([total.value, times])));
            let (Some(start), mut taken) = (start, 1u32 << first) else { continue };
            total.value = start;
            while let Some((at, next, sum)) = (plain.iter().filter(|(at, _)| taken >> at & 1 == 0))
                .find_map(|(at, next)| Some((at, next, self.free(next.added_to(total.value))?)))
            {
                (total, taken) =
                    (Part { value: sum, reach: total.reach.and(next.part.reach) }, taken | 1 << at);
            }
            if taken.count_ones() > 1 {
                let mut is_taken = (0..).map(|at| at < 16 && taken >> at & 1 == 1);
                terms.retain(|_| is_taken.next() == Some(false));
                terms.push(total.term());
                self.used.insert(total.value.node());
                return true;
            }
        }
        false
    }

    /// `a * (1 - t) + b * t` as one operation, if that is no dearer.
    fn as_mix(&mut self, terms: &[Term]) -> Option<Part> {
        let [first, second] = terms else { return None };
        let weights = |(start, end): (&Term, &Term)| {
            start.factors.iter().filter(|rest| rest.power > 0).find_map(|&rest| {
                let Def::Add([Signed::ONE, minus_t]) = self.network[rest.node].def else { return None };
                let t = *end.factors.iter().find(|t| t.node == minus_t.node() && t.power > 0)?;
                let without = |term: &Term, factor: Factor| {
                    let mut term = term.clone();
                    term.multiply(Factor { power: -1, ..factor });
                    term
                };
                let mut end = without(end, t);
                end.coefficient *= if minus_t.is_negated() { 1.0 } else { -1.0 };
                Some(([without(start, rest), end], -minus_t, t.reach))
            })
        };
        let (ends, t, t_reach) = [(first, second), (second, first)].into_iter().find_map(weights)?;
        let estimate = |term: &Term| Estimate::of(term, self.network.prices.reciprocal);
        let (mut apart, reach) = factor::flat_cost(&mut terms.iter().map(estimate).collect::<Estimates>());
        apart += if self.is_free(Def::Add([Signed::ONE, -t])) { 0 } else { t_reach.share() };
        let mixed: Cost = ends.iter().map(|end| estimate(end).whole()).sum();
        (mixed + reach.share() * self.network.prices.mix / INSTRUCTION <= apart).then(|| {
            let [a, b] = ends.map(|end| self.whole(&end).value);
            Part { value: self.make(Def::Mix([a, b, t])), reach }
        })
    }

    fn sum(&mut self, terms: &[Term]) -> Part {
        let mut addends: SmallVec<[Addend; 8]> = terms.iter().map(|term| self.addend(term)).collect();
        // Adding terms in the order in which they arrive keeps few of them in registers.
        let time = |value: Signed| self.network[value.node()].time;
        addends.sort_by_key(|Addend { part, times }| {
            (part.reach.share(), time(part.value).max(times.map_or(0, time)))
        });
        let is_bare = |at: &usize| addends[*at].times.is_none();
        let starts_known_sum = |&at: &usize| {
            let start = addends[at].part.value;
            addends.iter().enumerate().any(|(other, next)| other != at && self.is_free(next.added_to(start)))
        };
        // A sum that starts with a product has one multiplication that nothing absorbs.
        let tier = addends[usize::from(addends.len() > 1)].part.reach.share();
        let bare = (0..addends.len()).filter(is_bare);
        let first = bare.clone().take(8).find(starts_known_sum);
        let first = first.or(bare.take_while(|&at| addends[at].part.reach.share() <= tier).next());
        let mut total = self.finish(addends.remove(first.unwrap_or(0)));
        while !addends.is_empty() {
            let known = addends.iter().take(8).position(|next| self.is_free(next.added_to(total.value)));
            let next = addends.remove(known.unwrap_or(0));
            total = Part {
                value: self.make(next.added_to(total.value)),
                reach: total.reach.and(next.part.reach),
            };
        }
        total
    }

    fn finish(&mut self, Addend { part, times }: Addend) -> Part {
        Part { value: times.map_or(part.value, |times| self.make(Def::Mul([part.value, times]))), ..part }
    }

    fn whole(&mut self, term: &Term) -> Part {
        let addend = self.addend(term);
        self.finish(addend)
    }

    fn addend(&mut self, term: &Term) -> Addend {
        let mut parts: SmallVec<[Part; 8]> = SmallVec::new();
        if term.is_scaled() || term.factors.is_empty() {
            parts.push(Part {
                value: self.network.constant(term.coefficient.abs()),
                reach: term.coefficient_reach,
            });
        }
        term.factors
            .iter()
            .filter(|factor| factor.power > 0)
            .for_each(|factor| parts.extend(repeated(factor)));
        self.divide(term, &mut parts);
        let mut addend = self.multiply(parts);
        addend.part.value = addend.part.value.negated_if(term.coefficient < 0.0);
        addend
    }

    /// Adds the reciprocals of a term's divisors, with one for all those that can share it.
    fn divide(&mut self, term: &Term, parts: &mut SmallVec<[Part; 8]>) {
        let mut divisors: SmallVec<[Factor; 4]> =
            term.factors.iter().copied().filter(|f| f.power < 0).collect();
        while let Some(first) = divisors.pop() {
            let floor = |factor: &Factor| {
                self.network[factor.node]
                    .floor
                    .map_or(1.0, |floor| f64::from(floor).powi(-i32::from(factor.power)))
            };
            let is_known = |factor: &Factor| self.is_free(Def::Rcp(Signed::of(factor.node)));
            let (mut count, mut least) = (-first.power, floor(&first));
            if is_known(&first) || count > MAX_MERGED_DIVISORS || least < LEAST_MERGED_FLOOR {
                let value = self.make(Def::Rcp(Signed::of(first.node)));
                parts.extend(repeated(&first).map(|part| Part { value, ..part }));
                continue;
            }
            let mut merged: SmallVec<[Part; 8]> = repeated(&first).collect();
            divisors.retain(|other| {
                let joins = other.reach.share() == first.reach.share()
                    && count - other.power <= MAX_MERGED_DIVISORS + i16::from(least * floor(other) < 1.0)
                    && least * floor(other) >= LEAST_MERGED_FLOOR
                    && !is_known(other);
                if joins {
                    (count, least) = (count - other.power, least * floor(other));
                    merged.extend(repeated(other));
                }
                !joins
            });
            let product = self.multiply(merged);
            let product = self.finish(product);
            parts.push(Part { value: self.make(Def::Rcp(product.value)), ..product });
        }
    }

    /// Multiplies pairs, first those whose product is known and then those most widely shared.
    fn multiply(&mut self, mut parts: SmallVec<[Part; 8]>) -> Addend {
        while parts.len() > 1 {
            let pairs = (1..parts.len()).flat_map(|second| (0..second).map(move |first| (first, second)));
            let rank = |&(first, second): &(usize, usize)| {
                let (a, b) = (parts[first], parts[second]);
                let time = self.network[a.value.node()].time.max(self.network[b.value.node()].time);
                let is_free = self.is_free(Def::Mul([a.value, b.value]));
                (!is_free, a.reach.and(b.reach).share(), a.value != b.value, time)
            };
            let ((is_new, ..), (first, second)) =
                pairs.map(|pair| (rank(&pair), pair)).min().expect("a pair");
            let (b, a) = (parts.remove(second), parts[first]);
            let reach = a.reach.and(b.reach);
            if parts.len() == 1 && is_new {
                return Addend { part: Part { reach, ..a }, times: Some(b.value) };
            }
            parts[first] = Part { value: self.make(Def::Mul([a.value, b.value])), reach };
        }
        Addend { part: parts[0], times: None }
    }
}

fn repeated(factor: &Factor) -> impl Iterator<Item = Part> + use<> {
    let part = Part { value: Signed::of(factor.node), reach: factor.reach };
    std::iter::repeat_n(part, factor.power.unsigned_abs().into())
}
