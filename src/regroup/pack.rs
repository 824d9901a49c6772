//! Computes nodes as vectors, where their lanes are computed alike.

use super::emit::{Emitter, Lanes, Style, floats};
use super::network::{Def, Signed};
use crate::ir::{Args, Op, Scalar, Tensor, Value};
use smallvec::SmallVec;

impl Emitter<'_> {
    /// How well two nodes would go together as lanes of one vector.
    fn affinity(&self, a: Signed, b: Signed) -> u32 {
        let kind = |signed: Signed| std::mem::discriminant(&self.network[signed.node()].def);
        match (self.packed_home(a), self.packed_home(b)) {
            _ if a.abs() == b.abs() => 4,
            (Some(a), Some(b)) => 1 + 2 * u32::from(a.value == b.value),
            (None, None) => 2 * u32::from(kind(a) == kind(b)),
            _ => 0,
        }
    }

    /// The first two operands of each lane, exchanged wherever that makes the lanes more alike.
    fn align(&self, defs: &[Def]) -> [Lanes; 2] {
        let mut columns = [Lanes::new(), Lanes::new()];
        for def in defs {
            let mut pair = [def.operands()[0], def.operands()[1]];
            if let (Some(&left), Some(&right)) = (columns[0].last(), columns[1].last()) {
                let fit = |[a, b]: [Signed; 2]| self.affinity(left, a) + self.affinity(right, b);
                pair = if fit([pair[1], pair[0]]) > fit(pair) { [pair[1], pair[0]] } else { pair };
            }
            columns.iter_mut().zip(pair).for_each(|(column, operand)| column.push(operand));
        }
        columns
    }

    /// Some lanes or their negation, and whether it is the latter.
    fn unsigned(&mut self, lanes: &[Signed]) -> (Value, bool) {
        let is_negated = self.prefers_negation(lanes);
        (self.vector(&lanes.iter().map(|lane| lane.negated_if(is_negated)).collect::<Lanes>()), is_negated)
    }

    /// The product of the first two operands or its negation, and whether it is the latter.
    fn product(&mut self, defs: &[Def]) -> (Value, bool) {
        let [mut left, mut right] = self.align(defs);
        let divisor = |&lane: &Signed| match self.definition(lane) {
            Some(Def::Rcp(divisor))
                if self.home(lane).is_none() && self.network[lane.node()].readers as usize <= defs.len() =>
            {
                Some(divisor)
            }
            _ => None,
        };
        let quotient = |(dividend, reciprocal): (&Lanes, &Lanes)| {
            Some([dividend.clone(), reciprocal.iter().map(divisor).collect::<Option<_>>()?])
        };
        if let Some(operands) = [(&left, &right), (&right, &left)].into_iter().find_map(quotient) {
            let [(dividend, flips), (divisor, flips_back)] = operands.map(|lanes| self.unsigned(&lanes));
            return (self.pure(Op::FDiv, floats(defs.len()), &[dividend, divisor]), flips != flips_back);
        }
        let is_constant = |lanes: &Lanes| lanes.iter().all(|&lane| self.network.number(lane).is_some());
        if is_constant(&left) {
            std::mem::swap(&mut left, &mut right);
        }
        // The signs gather on the right, unless only the left takes them for nothing.
        for (left, right) in left.iter_mut().zip(&mut right) {
            let flips = self.needs_negation(*left).or(self.needs_negation(*right)) == Some(true);
            (*left, *right) = (left.negated_if(flips), right.negated_if(flips));
        }
        let left = self.vector(&left);
        let (right, is_negated) = self.unsigned(&right);
        (self.pure(Op::FMul, floats(defs.len()), &[left, right]), is_negated)
    }

    /// The steps of a sum of up to four products that nothing else reads, last first.
    fn products(&self, mut def: Def) -> Option<SmallVec<[Def; 4]>> {
        let mut products: SmallVec<[Def; 4]> = SmallVec::from_slice(&[def]);
        while let Def::Fma([_, _, rest]) = def {
            let is_private = products.len() < 4
                && self.network[rest.node()].readers <= 1
                && self.packed_home(rest).is_none();
            def =
                self.definition(rest).filter(|def| is_private && matches!(def, Def::Fma(_) | Def::Mul(_)))?;
            products.push(def);
        }
        Some(products)
    }

    /// A sum of products that takes the lanes of a vector in turn.
    fn dot(&mut self, def: Def) -> Option<Value> {
        let products = self.products(def).filter(|_| self.style != Style::Plain)?;
        let [left, right] = self.align(&products);
        let source = |lane: &Signed| self.home(*lane).and_then(|home| self.vector_of(home));
        let is_vector = |lanes: &&Lanes| {
            lanes.iter().all(|lane| source(lane).is_some() && source(lane) == source(&lanes[0]))
        };
        let guide = [&left, &right].into_iter().find(is_vector)?;
        // Lanes of several vectors would have to be gathered first.
        if [&left, &right]
            .iter()
            .any(|lanes| !is_vector(lanes) && lanes.iter().all(|lane| source(lane).is_some()))
        {
            return None;
        }
        let mut order: SmallVec<[usize; 4]> = (0..guide.len()).collect();
        order.sort_by_key(|&at| self.home(guide[at]).map(|home| home.lane));
        let flips: SmallVec<[bool; 4]> = guide.iter().map(|&lane| self.prefers_negation(&[lane])).collect();
        let operands = [left, right]
            .map(|lanes| order.iter().map(|&at| lanes[at].negated_if(flips[at])).collect::<Lanes>());
        let operands = operands.map(|lanes| self.vector(&lanes));
        Some(self.pure(Op::Dot, floats(1), &operands))
    }

    /// Whether each lane multiplies a vector of its own, which it would take moves to lay across the lanes.
    fn are_dots(&self, defs: &[Def]) -> bool {
        let is_scattered = |lanes: &Lanes| {
            let vector = |&lane: &Signed| self.packed_home(lane).and_then(|home| self.vector_of(home));
            lanes.iter().all(|lane| vector(lane).is_some()) && vector(&lanes[0]) != vector(&lanes[1])
        };
        defs.len() > 1 && self.products(defs[0]).is_some() && self.align(defs).iter().any(is_scattered)
    }

    /// In `a * s + b * t + ..` for vectors `a` and `b`, computes the scalars together.
    fn pack_multipliers(&mut self, defs: &[Def]) {
        let [first, second, ..] = *defs else { return };
        let (mut scalars, mut pair) = (Lanes::new(), [first, second]);
        while let [Def::Fma([a, b, _]) | Def::Mul([a, b]), Def::Fma([c, d, _]) | Def::Mul([c, d])] = pair {
            let is_common = |scalar: &Signed| [c, d].iter().any(|other| other.abs() == scalar.abs());
            let is_new = |scalar: &Signed| {
                self.packed_home(*scalar).is_none() && self.network.number(*scalar).is_none()
            };
            let common = [a, b].into_iter().find(is_common).filter(is_new);
            scalars
                .extend(common.map(|scalar| scalar.abs().negated_if(self.prefers_negation(&[scalar.abs()]))));
            let rest = |def: Def| {
                self.definition(*def.operands().get(2).filter(|&&rest| self.packed_home(rest).is_none())?)
            };
            let (Some(first), Some(second), 1..4) = (rest(pair[0]), rest(pair[1]), scalars.len()) else {
                break;
            };
            pair = [first, second];
        }
        scalars.reverse();
        if scalars.len() > 1
            && let Some(packed) = crate::deeper(|| self.operation(&scalars))
        {
            self.settle(&scalars, packed);
        }
    }

    /// Lanes that are all computed by one kind of operation.
    fn operation(&mut self, lanes: &[Signed]) -> Option<Value> {
        let defs: SmallVec<[Def; 4]> =
            lanes.iter().map(|&lane| self.definition(lane)).collect::<Option<_>>()?;
        let kind = |def: &Def| {
            (std::mem::discriminant(def), if let Def::Function(op, _) = def { Some(*op) } else { None })
        };
        if defs.iter().any(|def| kind(def) != kind(&defs[0]))
            || lanes.iter().any(|&lane| self.home_for(lanes, lane).is_some())
        {
            return None;
        }
        let (shape, column) =
            (floats(lanes.len()), |at: usize| defs.iter().map(|def| def.operands()[at]).collect::<Lanes>());
        let terms = match defs[0] {
            Def::Add(_) => self.align(&defs).map(|terms| self.unsigned(&terms)),
            Def::Fma(_) => match (lanes.len() == 1).then(|| self.dot(defs[0])).flatten() {
                Some(dot) => return Some(dot),
                None if self.are_dots(&defs) => return None,
                None => {
                    self.pack_multipliers(&defs);
                    [self.unsigned(&column(2)), self.product(&defs)]
                }
            },
            Def::Mul(_) => {
                let (product, is_negated) = self.product(&defs);
                return Some(if is_negated { self.pure(Op::FNeg, shape, &[product]) } else { product });
            }
            Def::Mix(_) => {
                let operands = [0, 1, 2].map(|at| self.vector(&column(at)));
                return Some(self.pure(Op::Mix, shape, &operands));
            }
            Def::Rcp(_) => {
                let operands =
                    [self.vector(&Lanes::from_elem(Signed::ONE, lanes.len())), self.vector(&column(0))];
                return Some(self.pure(Op::FDiv, shape, &operands));
            }
            Def::Function(op, _) => {
                let operand = self.vector(&column(0));
                return Some(self.pure(op, shape, &[operand]));
            }
            Def::Leaf(..) | Def::Const(_) | Def::Same(_) => return None,
        };
        Some(match terms {
            [(a, false), (b, false)] => self.pure(Op::FAdd, shape, &[a, b]),
            [(a, false), (b, true)] | [(b, true), (a, false)] => self.pure(Op::FSub, shape, &[a, b]),
            [(a, true), (b, true)] => {
                let negated = self.pure(Op::FNeg, shape, &[a]);
                self.pure(Op::FSub, shape, &[negated, b])
            }
        })
    }

    /// A scalar or a vector with these lanes.
    pub(super) fn vector(&mut self, lanes: &[Signed]) -> Value {
        let shape = floats(lanes.len());
        let bits = |&lane: &Signed| Some(Scalar::F32.nearest(self.network.number(lane)?));
        if let Some(lanes) = lanes.iter().map(bits).collect() {
            return self.number(Tensor { shape, lanes });
        } else if lanes.len() > 1 && lanes.iter().all(|&lane| lane == lanes[0]) {
            let scalar = self.vector(&lanes[..1]);
            return self.pure(Op::Splat, shape, &[scalar]);
        } else if let Some(gathered) = self.gather(lanes) {
            return gathered;
        }
        let value = crate::deeper(|| {
            self.operation(lanes).unwrap_or_else(|| match *lanes {
                [negated] => {
                    let operand = self.vector(&[-negated]);
                    self.pure(Op::FNeg, shape, &[operand])
                }
                _ => {
                    let scalars: Args = lanes.iter().map(|&lane| self.vector(&[lane])).collect();
                    self.pure(Op::Construct, shape, &scalars)
                }
            })
        });
        self.settle(lanes, value);
        value
    }
}
