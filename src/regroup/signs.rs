//! Chooses the sign with which to compute a node, so that few negations are written.

use super::emit::Emitter;
use super::network::{Def, Signed};

/// How many operations back a sign is followed.
const REACH: u32 = 5;

impl Emitter<'_> {
    /// Whether computing a lane takes a negation, or `None` if neither sign does.
    pub(super) fn needs_negation(&self, lane: Signed) -> Option<bool> {
        self.negation(lane, REACH)
    }

    fn negation(&self, lane: Signed, reach: u32) -> Option<bool> {
        if let Some(home) = self.home(lane) {
            return Some(home.is_negated);
        }
        let of = |operand: Signed| self.negation(operand, reach - 1);
        let of_product = |a: Signed, b: Signed| Some(of(a)? != of(b)?);
        // Terms of both signs make a difference, which can be taken either way round.
        let of_sum = |a: Option<bool>, b: Option<bool>| a.filter(|_| a == b);
        match self.definition(lane).filter(|_| reach > 0) {
            _ if self.network.number(lane).is_some() => None,
            Some(Def::Add([a, b])) => of_sum(of(a), of(b)),
            Some(Def::Mul([a, b])) => of_product(a, b),
            Some(Def::Fma([a, b, c])) => of_sum(of_product(a, b), of(c)),
            Some(Def::Mix([a, b, _])) => of(a).or(of(b)),
            Some(Def::Rcp(a)) => of(a),
            _ => Some(lane.is_negated()),
        }
    }

    /// Whether it takes fewer instructions to compute the negation of these lanes.
    pub(super) fn prefers_negation(&self, lanes: &[Signed]) -> bool {
        let mut needs = lanes.iter().filter_map(|&lane| self.needs_negation(lane)).peekable();
        needs.peek().is_some() && needs.all(|needs| needs)
    }

    /// A lane's definition with its sign moved inside, if it can be.
    pub(super) fn definition(&self, lane: Signed) -> Option<Def> {
        let turn = |operand: Signed| operand.negated_if(lane.is_negated());
        Some(match self.network[lane.node()].def.map(|operand| self.network.resolve(operand)) {
            def @ (Def::Add(_) | Def::Rcp(_)) => def.map(turn),
            Def::Mul([a, b]) => Def::Mul([turn(a), b]),
            Def::Fma([a, b, c]) => Def::Fma([turn(a), b, turn(c)]),
            Def::Mix([a, b, t]) => Def::Mix([turn(a), turn(b), t]),
            def => return Some(def).filter(|_| !lane.is_negated()),
        })
    }
}
