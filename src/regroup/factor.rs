//! Finds the common factors of a sum that save the most.

use super::term::{Factor, Reach, Term};
use crate::target::{Cost, INSTRUCTION};
use smallvec::SmallVec;

/// What a term would cost, with the factors that are most widely shared multiplied first.
#[derive(Clone, Copy)]
pub struct Estimate {
    /// All but the last multiplication, which an addition can absorb.
    inner: Cost,
    reach: Reach,
    is_product: bool,
}

impl Estimate {
    pub fn of(term: &Term, reciprocal: Cost) -> Self {
        let coefficient = (term.is_scaled() || term.factors.is_empty()).then_some(term.coefficient_reach);
        Self::of_parts(coefficient, term.factors.iter().copied(), reciprocal)
    }

    fn of_quotient(term: &Term, divisor: &Term, reciprocal: Cost) -> Self {
        let left = |factor: &Factor| Factor { power: factor.power - divisor.power(factor.node), ..*factor };
        let coefficient = (term.is_scaled() && !divisor.is_scaled()).then_some(term.coefficient_reach);
        Self::of_parts(
            coefficient,
            term.factors.iter().map(left).filter(|factor| factor.power != 0),
            reciprocal,
        )
    }

    fn of_parts(coefficient: Option<Reach>, factors: impl Iterator<Item = Factor>, reciprocal: Cost) -> Self {
        let (mut reaches, mut division) = (SmallVec::<[Reach; 8]>::new(), 0);
        coefficient.into_iter().for_each(|reach| reaches.push(reach));
        for Factor { power, reach, .. } in factors {
            let times = power.unsigned_abs();
            (0..times.ilog2() + times.count_ones()).for_each(|_| reaches.push(reach));
            division = division.max(if power < 0 { reach.share() } else { 0 });
        }
        if reaches.len() > 2 {
            reaches.sort_unstable_by_key(|reach| reach.share());
        }
        let (mut reach, mut inner) = (Reach::CONSTANT, division * reciprocal / INSTRUCTION);
        for (at, &next) in reaches.iter().enumerate() {
            inner += if at > 1 { reach.share() } else { 0 };
            reach = reach.and(next);
        }
        Self { inner, reach, is_product: reaches.len() > 1 }
    }

    /// What the term costs when it stands alone.
    pub fn whole(&self) -> Cost {
        self.inner + if self.is_product { self.reach.share() } else { 0 }
    }

    /// What the term costs when it is added to others.
    fn added(&self) -> Cost {
        self.inner + self.reach.share()
    }
}

pub type Estimates = SmallVec<[Estimate; 16]>;

/// What a sum would cost without factoring, and its reach.
pub fn flat_cost(terms: &mut [Estimate]) -> (Cost, Reach) {
    terms.sort_unstable_by_key(|term| (term.reach.share(), term.is_product));
    if terms.len() > 1 && terms[0].is_product && !terms[1].is_product {
        terms.swap(0, 1);
    }
    terms[1..].iter().fold((terms[0].whole(), terms[0].reach), |(cost, reach), term| {
        let reach = reach.and(term.reach);
        (cost + term.inner + reach.share(), reach)
    })
}

/// A bit for each term of a sum.
pub type Members = u128;

fn each(members: Members) -> impl Iterator<Item = usize> {
    let rest = std::iter::successors(Some(members), |rest| Some(rest & rest.wrapping_sub(1)));
    rest.take_while(|&rest| rest != 0).map(|rest| rest.trailing_zeros() as usize)
}

/// The divisors that save the most, each with the terms to take it out of. No term is given twice.
/// With `takes_ties` they need not save anything yet.
pub fn best_divisors(terms: &[Term], reciprocal: Cost, takes_ties: bool) -> Vec<(Term, Members)> {
    let mut divisors = divisors(terms);
    if divisors.is_empty() {
        return divisors;
    }
    let estimates: Estimates = terms.iter().map(|term| Estimate::of(term, reciprocal)).collect();
    let bare =
        estimates.iter().enumerate().fold(0, |bare, (at, term)| bare | Members::from(!term.is_product) << at);
    // A sum that starts with a bare term has one addition fewer.
    let start = |bare: Members| each(bare).map(|at| estimates[at].reach.share()).min().unwrap_or(0);
    let saving = |(divisor, members): &(Term, Members)| {
        let quotient = |at: usize| Estimate::of_quotient(&terms[at], divisor, reciprocal);
        let (sum, reach) = flat_cost(&mut each(*members).map(quotient).collect::<Estimates>());
        let factors = divisor.factors.iter().copied().chain([Factor { node: 0, power: 1, reach }]);
        let product =
            Estimate::of_parts(divisor.is_scaled().then_some(divisor.coefficient_reach), factors, reciprocal);
        let before = each(*members).map(|at| estimates[at].added()).sum::<Cost>() + start(bare & !members);
        (before as i64 - (sum + product.added() + start(bare)) as i64, members.count_ones())
    };
    let savings: SmallVec<[(i64, u32); 16]> = divisors.iter().map(saving).collect();
    let best = savings.iter().max().filter(|best| best.0 + i64::from(takes_ties) > 0);
    let (mut savings, mut taken) = (savings.iter(), 0);
    divisors.retain(|&(_, members)| {
        let is_taken = savings.next() == best && taken & members == 0;
        taken |= if is_taken { members } else { 0 };
        is_taken
    });
    divisors
}

/// Each factor or coefficient that two terms hold, and all that the terms which hold it have in common.
fn divisors(terms: &[Term]) -> Vec<(Term, Members)> {
    const COEFFICIENT: u8 = u8::MAX;
    // What is held, the term that holds it, and its place in that.
    let mut holdings = SmallVec::<[(u64, u8, u8); 32]>::new();
    for (term, at) in terms.iter().zip(0..Members::BITS as u8) {
        for (factor, nth) in term.factors.iter().zip(0..COEFFICIENT) {
            holdings.push((u64::from(factor.node) << 1 | u64::from(factor.power < 0), at, nth));
        }
        if term.is_scaled() {
            holdings.push((1 << 63 | u64::from(term.magnitude().to_bits()), at, COEFFICIENT));
        }
    }
    holdings.sort_unstable();
    let mut divisors: Vec<(Term, Members)> = Vec::new();
    for holders in holdings.chunk_by(|a, b| a.0 == b.0).filter(|holders| holders.len() > 1) {
        let members = holders.iter().fold(0, |members, holder| members | 1 << holder.1);
        let first = &terms[usize::from(holders[0].1)];
        let mut single = Term { coefficient_reach: first.coefficient_reach, ..Term::constant(1.0) };
        match holders[0].2 {
            COEFFICIENT => single.coefficient = first.coefficient.abs(),
            nth => single.multiply(Factor {
                power: first.factors[usize::from(nth)].power.signum(),
                ..first.factors[usize::from(nth)]
            }),
        }
        if divisors.iter().all(|known| known.1 != members) {
            let mut common = first.clone();
            each(members).skip(1).for_each(|at| common.keep_common(&terms[at]));
            let is_more = !common.has_same_factors(&single) || common.magnitude() != single.magnitude();
            divisors.extend(is_more.then_some((common, members)));
        }
        divisors.push((single, members));
    }
    divisors
}
