//! Finds the common factor of a sum that saves the most.

use super::term::{Factor, Reach, Term};
use crate::target::{Cost, INSTRUCTION};
use smallvec::SmallVec;

/// What a term would cost, with the factors that are most widely shared multiplied first.
#[derive(Clone, Copy)]
pub struct Estimate {
    /// All but the last multiplication, which an addition can absorb.
    inner: Cost,
    pub reach: Reach,
    pub is_product: bool,
}

impl Estimate {
    pub fn of(term: &Term, reciprocal: Cost) -> Self {
        Self::with(term, None, reciprocal)
    }

    /// That of `term` times one more factor.
    fn with(term: &Term, more: Option<Reach>, reciprocal: Cost) -> Self {
        let mut reaches: SmallVec<[Reach; 8]> = more.into_iter().collect();
        reaches.extend(
            (term.is_scaled() || term.factors.is_empty() && more.is_none()).then_some(term.coefficient_reach),
        );
        let mut division = 0;
        for factor in &term.factors {
            let power = factor.power.unsigned_abs();
            reaches.extend(std::iter::repeat_n(factor.reach, (power.ilog2() + power.count_ones()) as usize));
            division = division.max(if factor.power < 0 { factor.reach.share() } else { 0 });
        }
        reaches.sort_unstable_by_key(|reach| reach.share());
        let (mut reach, mut inner, mut last) = (reaches[0], division * reciprocal / INSTRUCTION, 0);
        for &next in &reaches[1..] {
            reach = reach.and(next);
            inner += std::mem::replace(&mut last, reach.share());
        }
        Self { inner, reach, is_product: reaches.len() > 1 }
    }

    /// What the term costs when it stands alone.
    pub fn whole(&self) -> Cost {
        self.inner + if self.is_product { self.reach.share() } else { 0 }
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

/// The divisor to take out of the terms that hold it. With `takes_ties`, even if it saves nothing yet.
pub fn best_divisor(terms: &[Term], reciprocal: Cost, takes_ties: bool) -> Option<Term> {
    let divisors = divisors(terms);
    if divisors.is_empty() {
        return None;
    }
    let estimates: Estimates = terms.iter().map(|term| Estimate::of(term, reciprocal)).collect();
    let cost_with = |divisor: &Term| {
        let (mut inside, mut outside) = (Estimates::new(), Estimates::new());
        for (term, &estimate) in terms.iter().zip(&estimates) {
            match term.holds(divisor) {
                true => inside.push(Estimate::of(&term.over(divisor), reciprocal)),
                false => outside.push(estimate),
            }
        }
        let (cost, reach) = flat_cost(&mut inside);
        outside.push(Estimate::with(divisor, Some(reach), reciprocal));
        (cost + flat_cost(&mut outside).0, std::cmp::Reverse(inside.len()))
    };
    let ((cost, _), best) =
        divisors.iter().map(|divisor| (cost_with(divisor), divisor)).min_by_key(|way| way.0)?;
    (cost < flat_cost(&mut estimates.clone()).0 + Cost::from(takes_ties)).then(|| best.clone())
}

/// Each factor or coefficient that two terms hold, and all that the terms which hold it have in common.
fn divisors(terms: &[Term]) -> Vec<Term> {
    let mut divisors: Vec<Term> = Vec::new();
    for (at, term) in terms.iter().enumerate() {
        let mut consider = |single: Term| {
            let mut common = term.clone();
            terms[at + 1..]
                .iter()
                .filter(|other| other.holds(&single))
                .for_each(|other| common.keep_common(other));
            for divisor in [common, single] {
                let is_same = |known: &Term| {
                    known.has_same_factors(&divisor) && known.magnitude() == divisor.magnitude()
                };
                if !divisors.iter().any(is_same) {
                    divisors.push(divisor);
                }
            }
        };
        let is_first_of_several = |holds: &dyn Fn(&Term) -> bool| {
            terms[at + 1..].iter().any(holds) && !terms[..at].iter().any(holds)
        };
        for &factor in &term.factors {
            if is_first_of_several(&|other| other.power(factor.node) * factor.power > 0) {
                let mut single = Term::constant(1.0);
                single.multiply(Factor { power: factor.power.signum(), ..factor });
                consider(single);
            }
        }
        if term.is_scaled() && is_first_of_several(&|other| other.magnitude() == term.magnitude()) {
            consider(Term {
                coefficient_reach: term.coefficient_reach,
                ..Term::constant(term.coefficient.abs())
            });
        }
    }
    divisors
}
