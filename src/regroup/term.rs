//! Products of powers, which sums are made of.

use super::network::NodeId;
use super::rate::Rate;
use crate::target::Cost;
use smallvec::SmallVec;

/// The most roots that are regrouped together.
pub const MAX_ROOTS: usize = 16;

/// Constants this small lose nothing that matters by cancelling, or by being added in another order.
pub const MODEST: f64 = 16.0;

/// Who would pay for an operation on a value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reach {
    /// A bit for each root that has a use for it.
    pub roots: u16,
    pub rate: Rate,
}

impl Reach {
    pub const CONSTANT: Self = Self { roots: u16::MAX, rate: Rate::CONSTANT };

    /// That of an operation on both.
    pub fn and(self, other: Self) -> Self {
        Self { roots: self.roots & other.roots, rate: self.rate.and(other.rate) }
    }

    /// One root's share of one instruction.
    pub fn share(self) -> Cost {
        const PARTS: [Cost; MAX_ROOTS + 1] =
            [240, 240, 120, 80, 60, 48, 40, 34, 30, 27, 24, 22, 20, 18, 17, 16, 15];
        self.rate.weight() * PARTS[self.roots.count_ones() as usize]
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Factor {
    pub node: NodeId,
    pub power: i16,
    pub reach: Reach,
}

pub type Factors = SmallVec<[Factor; 6]>;

#[derive(Clone, Debug, PartialEq)]
pub struct Term {
    pub coefficient: f64,
    pub coefficient_reach: Reach,
    /// In order of node, and none with the power 0.
    pub factors: Factors,
}

impl Term {
    pub fn constant(coefficient: f64) -> Self {
        Self { coefficient, coefficient_reach: Reach::CONSTANT, factors: Factors::new() }
    }

    /// Whether its coefficient takes a multiplication.
    pub fn is_scaled(&self) -> bool {
        self.magnitude() != 1.0
    }

    /// Those of its factors, and of its coefficient if that is an operand.
    pub fn reaches(&self) -> impl Iterator<Item = Reach> {
        let coefficient = (self.is_scaled() || self.factors.is_empty()).then_some(self.coefficient_reach);
        self.factors.iter().map(|factor| factor.reach).chain(coefficient)
    }

    pub fn magnitude(&self) -> f32 {
        self.coefficient.abs() as f32
    }

    pub fn power(&self, node: NodeId) -> i16 {
        self.factors.iter().find(|factor| factor.node == node).map_or(0, |factor| factor.power)
    }

    pub fn multiply(&mut self, factor: Factor) {
        let at = self.factors.partition_point(|known| known.node < factor.node);
        match self.factors.get_mut(at).filter(|known| known.node == factor.node) {
            Some(known) if known.power == -factor.power => _ = self.factors.remove(at),
            Some(known) => known.power += factor.power,
            None if factor.power == 0 => {}
            None => self.factors.insert(at, factor),
        }
    }

    pub fn multiply_by(&mut self, other: &Self) {
        self.coefficient *= other.coefficient;
        self.coefficient_reach = self.coefficient_reach.and(other.coefficient_reach);
        other.factors.iter().for_each(|&factor| self.multiply(factor));
    }

    pub fn over(&self, divisor: &Self) -> Self {
        let mut quotient = Self { coefficient: self.coefficient / divisor.coefficient, ..self.clone() };
        divisor
            .factors
            .iter()
            .for_each(|&factor| quotient.multiply(Factor { power: -factor.power, ..factor }));
        quotient
    }

    /// Keeps only what `other` holds too.
    pub fn keep_common(&mut self, other: &Self) {
        self.coefficient = if self.magnitude() == other.magnitude() { self.coefficient.abs() } else { 1.0 };
        self.factors.retain(|factor| {
            let sign = factor.power.signum();
            factor.power = factor.power.abs().min(other.power(factor.node) * sign).max(0) * sign;
            factor.power != 0
        });
    }

    pub fn has_same_factors(&self, other: &Self) -> bool {
        self.factors.len() == other.factors.len()
            && self.factors.iter().zip(&other.factors).all(|(a, b)| (a.node, a.power) == (b.node, b.power))
    }
}

/// Adds up the terms that differ only in their coefficients.
///
/// It gives `None` if they cancel: a shader that takes away what it has added is measuring a rounding.
pub fn collect_like_terms(terms: &mut Vec<Term>) -> Option<()> {
    let mut at = 0;
    while at < terms.len() {
        let Some(first) = terms[..at].iter().position(|known| known.has_same_factors(&terms[at])) else {
            at += 1;
            continue;
        };
        let like = terms.remove(at);
        let sum = &mut terms[first];
        sum.coefficient += like.coefficient;
        sum.coefficient_reach = sum.coefficient_reach.and(like.coefficient_reach);
        if sum.magnitude() * 1024.0 < like.magnitude()
            && !(like.factors.is_empty() && like.coefficient.abs() <= MODEST)
        {
            return None;
        }
    }
    terms.retain(|term| term.coefficient != 0.0);
    terms.iter().all(|term| (1e-18..1e18).contains(&term.magnitude())).then_some(())
}
