//! Values to test with: random ones, the edges of each type, and simpler ones to shrink to.

use super::case::{Case, Role, Term};
use super::typing::lanes_of;
use crate::ir::{Class, Number, Scalar};
use crate::rules::Query;
use quickcheck::{Arbitrary, Gen};

/// The values of a type at which rules tend to fail, simplest first. Real ones stay far from its limits.
pub fn edges(scalar: Scalar, is_real: bool) -> Vec<u64> {
    let (sign, bits) = (scalar.sign_bit(), u64::from(scalar.bits));
    match scalar.class {
        Class::Bool => vec![0, 1],
        Class::Float => {
            let infinity = scalar.nearest(f64::INFINITY);
            let normal = infinity & infinity.wrapping_neg();
            let plain = [0.0, 1.0, 2.0, 0.5, 3.0, 1.5, 2.5, 0.1].map(|value| scalar.nearest(value));
            let extreme =
                [infinity, infinity | infinity >> 1, infinity - 1, normal, 1, plain[1] - 1, plain[1] + 1];
            let sizes = plain.into_iter().chain(extreme.into_iter().filter(|_| !is_real));
            sizes.flat_map(|size| [size, size | sign]).filter(|&lane| !(is_real && lane == sign)).collect()
        }
        _ => {
            let small = [0, 1, -1, 2, -2, 3, -3, 4, 7].map(|value: i64| value as u64 & scalar.mask());
            small.into_iter().chain([sign, sign - 1, sign + 1, bits - 1, bits, bits / 2]).collect()
        }
    }
}

/// A seeded source of values.
pub struct Sampler {
    random: Gen,
}

impl Sampler {
    pub fn new(seed: u64) -> Self {
        Self { random: Gen::from_size_and_seed(64, seed) }
    }

    fn word(&mut self) -> u64 {
        // quickcheck favours the extremes of a type, and the sum of two draws does not.
        u64::arbitrary(&mut self.random).wrapping_add(u64::arbitrary(&mut self.random).rotate_left(32))
    }

    /// A number below `limit`.
    pub fn below(&mut self, limit: u64) -> u64 {
        self.word() % limit
    }

    pub fn choose<T: Copy>(&mut self, items: &[T]) -> T {
        *self.random.choose(items).expect("there is a choice")
    }

    pub fn lane(&mut self, scalar: Scalar, is_real: bool) -> u64 {
        let bits = u64::from(scalar.bits);
        let lane = match (scalar.class, self.below(6)) {
            (Class::Bool, _) | (_, 0 | 1) => self.choose(&edges(scalar, is_real)),
            (Class::Float, 2) => scalar.nearest((self.below(65) as f64 - 32.0) / 4.0),
            (Class::Float, 3) => scalar.nearest(self.below(1 << 24) as f64 / f64::from(1 << 24)),
            (Class::Float, kind) if is_real || kind == 4 => {
                scalar.nearest(self.below(1 << 28) as f64 / f64::from(1 << 24) - 8.0)
            }
            (_, 2) => self.below(bits + 1),
            (_, 3) => (1 << self.below(bits)) - self.below(3) / 2,
            (_, 4) => self.word() >> (63 - self.below(bits)),
            _ => self.word(),
        };
        lane & scalar.mask()
    }

    /// A value for each input of a case. Many share lanes, since conditions often ask for that.
    pub fn inputs(&mut self, case: &Case) -> Vec<Number> {
        let literals = case.terms.iter().filter_map(|(term, _)| match term {
            Term::Number(number) => Some((number.shape.scalar, number.lanes[0])),
            _ => None,
        });
        let mut seen: Vec<(Scalar, u64)> = literals.collect();
        let mut values: Vec<Number> = Vec::with_capacity(case.inputs.len());
        let are_splats = self.below(3) == 0;
        for input in &case.inputs {
            let shape = lanes_of(input.ty);
            let mut number = Number::from_fn(shape, |_| match input.role {
                Role::Index(count) => self.below(count),
                Role::Bound(query, of) => self.bound(query, &values[of], case.is_real),
                Role::Fact if shape.scalar == Scalar::BOOL => self.below(8).min(1),
                _ => match (!seen.is_empty() && self.below(4) == 0).then(|| self.choose(&seen)) {
                    Some((scalar, lane)) if scalar == shape.scalar => lane,
                    _ => self.lane(shape.scalar, case.is_real),
                },
            });
            if are_splats {
                number = Number::splat(shape, number.lanes[0]);
            }
            seen.push((shape.scalar, number.lanes[0]));
            values.push(number);
        }
        values
    }

    /// A bound on `of`, which is as often tight as loose.
    fn bound(&mut self, query: Query, of: &Number, is_real: bool) -> u64 {
        let slack = (self.below(2) == 0).then(|| self.lane(of.shape.scalar, is_real));
        tightest(query, of.shape.scalar, of.lanes.iter().copied().chain(slack))
    }
}

/// The tightest answer to `lower`, `upper` or `possible-bits` for these lanes.
pub fn tightest(query: Query, scalar: Scalar, lanes: impl Iterator<Item = u64>) -> u64 {
    let float = |lane: u64| scalar.to_float(lane);
    match (query, scalar.class) {
        (Query::Lower, Class::Float) => scalar.nearest(lanes.map(float).fold(f64::INFINITY, f64::min)),
        (Query::Upper, Class::Float) => scalar.nearest(lanes.map(float).fold(f64::NEG_INFINITY, f64::max)),
        (Query::Lower, _) => lanes.fold(u64::MAX, u64::min),
        (Query::Upper, _) => lanes.fold(0, u64::max),
        _ => lanes.fold(0, |bits, lane| bits | lane),
    }
}
