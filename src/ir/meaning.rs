//! What each pure operation computes, written once over any [`Domain`].
//!
//! A few scalar operations are primitive, and a domain gives them its own meaning: bits for the constant
//! folder and the interpreter, instruction counts for the cost model. Every other operation is composed
//! from the primitives here.

mod machine;

use super::{Class, Op, Scalar, Shape, Tensor};
use smallvec::SmallVec;

/// A way to evaluate scalars.
pub trait Domain {
    /// One scalar.
    type Lane: Copy;

    /// The scalar with these bits.
    fn constant(&mut self, scalar: Scalar, bits: u64) -> Self::Lane;

    /// Applies an operation that [`is_primitive`]. `from` is the type of the first operand.
    fn primitive(&mut self, op: Op, from: Scalar, to: Scalar, operands: &[Self::Lane]) -> Self::Lane;

    /// A sum of products, for a domain that does not leave it to the primitives.
    fn dot(&mut self, _: Scalar, _: &[Self::Lane], _: &[Self::Lane]) -> Option<Self::Lane> {
        None
    }

    /// The value of a lane that holds a constant index.
    fn index(&self, lane: Self::Lane) -> usize;

    /// Notes that SPIR-V leaves the result undefined unless the boolean `condition` holds.
    fn require(&mut self, condition: Self::Lane);
}

/// Whether a [`Domain`] must define this operation itself.
pub fn is_primitive(op: Op) -> bool {
    use Op::*;
    op.is_lanewise()
        && !op.is_phi()
        && !op.is_machine()
        && !matches!(op, UGt | UGe | SGt | SGe | FGt | FGe | FUGt | FUGe | UClamp | SClamp | FClamp | NClamp)
        && !matches!(op, ISign | FSign | Step | Mix | SmoothStep | FRem | FMod | Radians | Degrees)
        || op == Bitcast
}

/// Evaluates a well-typed operation on numeric operands.
pub fn evaluate<D: Domain>(
    domain: &mut D,
    op: Op,
    result: Shape,
    operands: &[&Tensor<D::Lane>],
) -> Tensor<D::Lane> {
    let from = operands[0].shape.scalar;
    let mut maths = Maths { domain, scalar: from };
    if !op.is_lanewise() {
        return Tensor { shape: result, lanes: maths.across_lanes(op, result, operands) };
    }
    Tensor::from_fn(result, |lane| {
        let lanes: Lanes<D> =
            operands.iter().map(|t| t.lanes[if t.shape.is_scalar() { 0 } else { lane }]).collect();
        maths.lane(op, result.scalar, &lanes)
    })
}

type Lanes<D> = SmallVec<[<D as Domain>::Lane; 4]>;

/// Arithmetic on one scalar type.
struct Maths<'d, D> {
    domain: &'d mut D,
    scalar: Scalar,
}

impl<D: Domain> Maths<'_, D> {
    fn number(&mut self, value: f64) -> D::Lane {
        let is_float = self.scalar.class == Class::Float;
        let bits =
            if is_float { self.scalar.nearest(value) } else { value as i64 as u64 & self.scalar.mask() };
        self.domain.constant(self.scalar, bits)
    }

    fn apply(&mut self, op: Op, operands: &[D::Lane]) -> D::Lane {
        self.domain.primitive(op, self.scalar, self.scalar, operands)
    }

    fn test(&mut self, op: Op, a: D::Lane, b: D::Lane) -> D::Lane {
        self.domain.primitive(op, self.scalar, Scalar::BOOL, &[a, b])
    }

    fn select(&mut self, condition: D::Lane, a: D::Lane, b: D::Lane) -> D::Lane {
        self.domain.primitive(Op::Select, Scalar::BOOL, self.scalar, &[condition, a, b])
    }

    fn require(&mut self, op: Op, a: D::Lane, b: D::Lane) {
        let condition = self.test(op, a, b);
        self.domain.require(condition);
    }

    fn mul(&mut self, a: D::Lane, b: D::Lane) -> D::Lane {
        self.apply(Op::FMul, &[a, b])
    }

    fn sub(&mut self, a: D::Lane, b: D::Lane) -> D::Lane {
        self.apply(Op::FSub, &[a, b])
    }

    fn clamp(&mut self, [max, min]: [Op; 2], value: D::Lane, low: D::Lane, high: D::Lane) -> D::Lane {
        let raised = self.apply(max, &[value, low]);
        self.apply(min, &[raised, high])
    }

    fn lane(&mut self, op: Op, to: Scalar, x: &[D::Lane]) -> D::Lane {
        use Op::*;
        if is_primitive(op) {
            return self.domain.primitive(op, self.scalar, to, x);
        }
        match op {
            _ if op.is_machine() => self.machine(op, x),
            UClamp | SClamp | FClamp | NClamp => {
                let (ordered, steps) = match op {
                    UClamp => (ULe, [UMax, UMin]),
                    SClamp => (SLe, [SMax, SMin]),
                    FClamp => (FULe, [FMax, FMin]),
                    _ => (FULe, [NMax, NMin]),
                };
                self.require(ordered, x[1], x[2]);
                self.clamp(steps, x[0], x[1], x[2])
            }
            ISign | FSign => {
                let less = if op == ISign { SLt } else { FLt };
                let [minus, zero, plus] = [-1.0, 0.0, 1.0].map(|value| self.number(value));
                let (negative, positive) = (self.test(less, x[0], zero), self.test(less, zero, x[0]));
                let rest = self.select(negative, minus, zero);
                self.select(positive, plus, rest)
            }
            LoopPhi | IfPhi => self.domain.primitive(Select, Scalar::BOOL, to, x),
            Step => {
                let (below, zero, one) = (self.test(FLt, x[1], x[0]), self.number(0.0), self.number(1.0));
                self.select(below, zero, one)
            }
            Mix => {
                let one = self.number(1.0);
                let rest = self.sub(one, x[2]);
                self.dot(&[x[0], x[1]], &[rest, x[2]])
            }
            SmoothStep => {
                self.require(FLt, x[0], x[1]);
                let [zero, one, two, three] = [0.0, 1.0, 2.0, 3.0].map(|value| self.number(value));
                let fraction = [self.sub(x[2], x[0]), self.sub(x[1], x[0])];
                let fraction = self.apply(FDiv, &fraction);
                let t = self.clamp([FMax, FMin], fraction, zero, one);
                let (square, twice) = (self.mul(t, t), self.mul(two, t));
                let factor = self.sub(three, twice);
                self.mul(square, factor)
            }
            FRem | FMod => {
                let zero = self.number(0.0);
                self.require(FUNe, x[1], zero);
                let quotient = self.apply(FDiv, x);
                let whole = self.apply(if op == FRem { Trunc } else { Floor }, &[quotient]);
                let multiple = self.mul(x[1], whole);
                self.sub(x[0], multiple)
            }
            Radians | Degrees => {
                let factor = self.number(if op == Radians { 1f64.to_radians() } else { 1f64.to_degrees() });
                self.mul(x[0], factor)
            }
            _ => self.test(op.commuted().expect("only mirrored comparisons remain"), x[1], x[0]),
        }
    }

    fn fold(&mut self, op: Op, lanes: &[D::Lane]) -> D::Lane {
        lanes[1..].iter().fold(lanes[0], |total, &lane| self.apply(op, &[total, lane]))
    }

    fn zip(&mut self, op: Op, a: &[D::Lane], b: &[D::Lane]) -> Lanes<D> {
        a.iter().zip(b).map(|(&a, &b)| self.apply(op, &[a, b])).collect()
    }

    fn scale(&mut self, lanes: &[D::Lane], factor: D::Lane) -> Lanes<D> {
        lanes.iter().map(|&lane| self.mul(lane, factor)).collect()
    }

    fn dot(&mut self, a: &[D::Lane], b: &[D::Lane]) -> D::Lane {
        if let Some(sum) = self.domain.dot(self.scalar, a, b) {
            return sum;
        }
        let products = self.zip(Op::FMul, a, b);
        self.fold(Op::FAdd, &products)
    }

    fn length(&mut self, lanes: &[D::Lane]) -> D::Lane {
        if let [lane] = lanes {
            return self.apply(Op::FAbs, &[*lane]);
        }
        let square = self.dot(lanes, lanes);
        self.apply(Op::Sqrt, &[square])
    }

    /// A matrix of `rows` rows times each column of `right`.
    fn product(&mut self, left: &[D::Lane], rows: usize, right: &[D::Lane]) -> Lanes<D> {
        let mut lanes = Lanes::<D>::new();
        for column in right.chunks(left.len() / rows) {
            for row in 0..rows {
                let row: Lanes<D> = left[row..].iter().step_by(rows).copied().collect();
                lanes.push(self.dot(&row, column));
            }
        }
        lanes
    }

    /// The determinant of the rows and columns whose bits are set, expanded along the first column.
    fn minor(&mut self, matrix: &Tensor<D::Lane>, rows: u8, columns: u8) -> D::Lane {
        let size = usize::from(matrix.shape.rows);
        let column = columns.trailing_zeros() as usize;
        let mut total = None;
        for (nth, row) in (0..size).filter(|row| rows >> row & 1 == 1).enumerate() {
            let mut term = matrix.lanes[column * size + row];
            if rows.count_ones() > 1 {
                let rest = self.minor(matrix, rows ^ 1 << row, columns ^ 1 << column);
                term = self.mul(term, rest);
            }
            let sign = if nth % 2 == 0 { Op::FAdd } else { Op::FSub };
            total = Some(total.map_or(term, |total| self.apply(sign, &[total, term])));
        }
        total.expect("a minor has a row")
    }

    fn bitcast(&mut self, lanes: &[D::Lane], to: Scalar) -> Lanes<D> {
        let from = self.scalar;
        let (narrow, wide) = (Scalar::int(from.bits.min(to.bits)), Scalar::int(from.bits.max(to.bits)));
        let pieces = usize::from(wide.bits / narrow.bits);
        let retype = |domain: &mut D, lane: D::Lane, from: Scalar, to: Scalar| {
            if from == to { lane } else { domain.primitive(Op::Bitcast, from, to, &[lane]) }
        };
        let shift = |domain: &mut D, op: Op, lane: D::Lane, piece: usize| {
            let count = domain.constant(wide, piece as u64 * u64::from(narrow.bits));
            domain.primitive(op, wide, wide, &[lane, count])
        };
        let domain = &mut *self.domain;
        let mut bits: Lanes<D> =
            lanes.iter().map(|&lane| retype(domain, lane, from, Scalar::int(from.bits))).collect();
        if from.bits > to.bits {
            let split = |at: usize| {
                let low = shift(domain, Op::UShr, bits[at / pieces], at % pieces);
                domain.primitive(Op::UConvert, wide, narrow, &[low])
            };
            bits = (0..bits.len() * pieces).map(split).collect();
        } else if from.bits < to.bits {
            let join = |group: &[D::Lane]| {
                let zero = domain.constant(wide, 0);
                group.iter().enumerate().fold(zero, |total, (piece, &lane)| {
                    let extended = domain.primitive(Op::UConvert, narrow, wide, &[lane]);
                    let placed = shift(domain, Op::Shl, extended, piece);
                    domain.primitive(Op::IOr, wide, wide, &[total, placed])
                })
            };
            bits = bits.chunks(pieces).map(join).collect();
        }
        bits.iter().map(|&lane| retype(domain, lane, Scalar::int(to.bits), to)).collect()
    }

    /// For each of `count` lanes, whether `index` names it.
    fn lane_tests(&mut self, index: &Tensor<D::Lane>, count: usize) -> Lanes<D> {
        let mut integers = Maths { domain: &mut *self.domain, scalar: index.shape.scalar };
        let end = integers.number(count as f64);
        integers.require(Op::ULt, index.lanes[0], end);
        let test = |lane: usize| {
            let number = integers.number(lane as f64);
            integers.test(Op::IEq, index.lanes[0], number)
        };
        (0..count).map(test).collect()
    }

    fn refract(&mut self, incident: &[D::Lane], normal: &[D::Lane], ratio: D::Lane) -> Lanes<D> {
        let (zero, one, cosine) = (self.number(0.0), self.number(1.0), self.dot(normal, incident));
        let (cosine_squared, ratio_squared) = (self.mul(cosine, cosine), self.mul(ratio, ratio));
        let sine_squared = self.sub(one, cosine_squared);
        let bent = self.mul(ratio_squared, sine_squared);
        let k = self.sub(one, bent);
        let reflected = self.test(Op::FLt, k, zero);
        let safe = self.select(reflected, zero, k);
        let terms = [self.mul(ratio, cosine), self.apply(Op::Sqrt, &[safe])];
        let depth = self.apply(Op::FAdd, &terms);
        let (along, down) = (self.scale(incident, ratio), self.scale(normal, depth));
        self.zip(Op::FSub, &along, &down).iter().map(|&lane| self.select(reflected, zero, lane)).collect()
    }

    fn across_lanes(&mut self, op: Op, result: Shape, operands: &[&Tensor<D::Lane>]) -> Lanes<D> {
        use Op::*;
        let one = |lane: D::Lane| Lanes::<D>::from_slice(&[lane]);
        let (first, a) = (operands[0], &operands[0].lanes[..]);
        let b = operands.get(1).map_or(&[][..], |tensor| &tensor.lanes);
        let rows = usize::from(first.shape.rows);
        let everything = (1u8 << rows) - 1;
        match op {
            Copy | Construct | Moved | Replicated => {
                operands.iter().flat_map(|tensor| tensor.lanes.iter().copied()).collect()
            }
            // The caller has read the operands in the source lane.
            LaneMove | LaneOperand => {
                let zero = self.number(0.0);
                one(self.select(operands[2].lanes[0], a[0], zero))
            }
            Splat => Tensor::splat(result, a[0]).lanes,
            Extract => first.part(self.domain.index(b[0])).expect("the index is in range").lanes,
            Swizzle => b.iter().map(|&lane| a[self.domain.index(lane)]).collect(),
            GetLane => {
                let tests = self.lane_tests(operands[1], rows);
                one((1..rows).fold(a[0], |rest, lane| self.select(tests[lane], a[lane], rest)))
            }
            SetLane => {
                let tests = self.lane_tests(operands[2], rows);
                (0..rows).map(|lane| self.select(tests[lane], b[0], a[lane])).collect()
            }
            Bitcast => self.bitcast(a, result.scalar),
            Any => one(self.fold(Or, a)),
            All => one(self.fold(And, a)),
            Dot => one(self.dot(a, b)),
            Length => one(self.length(a)),
            Distance => {
                let difference = self.zip(FSub, a, b);
                one(self.length(&difference))
            }
            Normalize => {
                let square = self.dot(a, a);
                let factor = self.apply(RSqrt, &[square]);
                self.scale(a, factor)
            }
            Cross => [(1, 2), (2, 0), (0, 1)]
                .map(|(i, j)| {
                    let (plus, minus) = (self.mul(a[i], b[j]), self.mul(b[i], a[j]));
                    self.sub(plus, minus)
                })
                .into_iter()
                .collect(),
            Reflect => {
                let (two, cosine) = (self.number(2.0), self.dot(b, a));
                let twice = self.mul(two, cosine);
                let back = self.scale(b, twice);
                self.zip(FSub, a, &back)
            }
            Refract => self.refract(a, b, operands[2].lanes[0]),
            FaceForward => {
                let (zero, cosine) = (self.number(0.0), self.dot(&operands[2].lanes, b));
                let facing = self.test(FLt, cosine, zero);
                let turn = |&lane: &D::Lane| {
                    let flipped = self.apply(FNeg, &[lane]);
                    self.select(facing, lane, flipped)
                };
                a.iter().map(turn).collect()
            }
            MatVec | MatMul | Outer => self.product(a, rows, b),
            VecMat => self.product(a, 1, b),
            MatScale => self.scale(a, b[0]),
            Transpose => (0..rows).flat_map(|row| a[row..].iter().step_by(rows).copied()).collect(),
            Determinant => one(self.minor(first, everything, everything)),
            Inverse => {
                let (zero, unit) = (self.number(0.0), self.number(1.0));
                let determinant = self.minor(first, everything, everything);
                self.require(FUNe, determinant, zero);
                let factor = self.apply(FDiv, &[unit, determinant]);
                let entry = |lane: usize| {
                    let (column, row) = (lane / rows, lane % rows);
                    let minor = self.minor(first, everything ^ 1 << column, everything ^ 1 << row);
                    let cofactor = if (row + column) % 2 == 0 { minor } else { self.apply(FNeg, &[minor]) };
                    self.mul(cofactor, factor)
                };
                (0..a.len()).map(entry).collect()
            }
            _ => unreachable!("{} is lanewise or has no numeric form", op.name()),
        }
    }
}
