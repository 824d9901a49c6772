//! What the back ends' own operations compute.

use super::{Domain, Maths};
use crate::ir::{Op, Scalar};

impl<D: Domain> Maths<'_, D> {
    pub(super) fn machine(&mut self, op: Op, x: &[D::Lane]) -> D::Lane {
        use Op::*;
        match op {
            FMin3 => self.fold(FMin, x),
            FMax3 => self.fold(FMax, x),
            UMin3 => self.fold(UMin, x),
            UMax3 => self.fold(UMax, x),
            SMin3 => self.fold(SMin, x),
            SMax3 => self.fold(SMax, x),
            IAdd3 => self.fold(IAdd, x),
            IOr3 => self.fold(IOr, x),
            IXor3 => self.fold(IXor, x),
            UMed3 => self.median([UMin, UMax], x),
            SMed3 => self.median([SMin, SMax], x),
            ShlAdd => self.chain([Shl, IAdd], x),
            AddShl => self.chain([IAdd, Shl], x),
            ShlOr => self.chain([Shl, IOr], x),
            AndOr => self.chain([IAnd, IOr], x),
            XorAdd => self.chain([IXor, IAdd], x),
            IAndNot => self.with_second([INot, IAnd], x[0], x[1]),
            IOrNot => self.with_second([INot, IOr], x[0], x[1]),
            IXorNot => self.with_second([INot, IXor], x[0], x[1]),
            UMul16 => {
                let low = self.number(f64::from(0xffff));
                self.chain([IAnd, IMul], &[x[1], low, x[0]])
            }
            FZeroFor | IZeroFor => self.number(0.0),
            PackedFor => x[1],
            AndNot => self.with_second([Not, And], x[0], x[1]),
            OrNot => self.with_second([Not, Or], x[0], x[1]),
            BitCountAdd => self.with_second([BitCount, IAdd], x[1], x[0]),
            BitSelect => {
                let rest = self.with_second([INot, IAnd], x[2], x[0]);
                self.chain([IAnd, IOr], &[x[0], x[1], rest])
            }
            UMul24 | UMad24 => {
                let low = self.number(f64::from(0xff_ffff));
                let factors = self.zip(IAnd, &x[..2], &[low; 2]);
                let product = self.apply(IMul, &factors);
                x.get(2).map_or(product, |&addend| self.apply(IAdd, &[product, addend]))
            }
            UMulHigh => self.high_product(UShr, x[0], x[1]),
            SMulHigh => self.high_product(SShr, x[0], x[1]),
            UDot4 | SDot4 => (0..self.scalar.bits / 8).fold(x[2], |sum, byte| {
                let [offset, count] = [8 * byte, 8].map(|bits| self.number(bits.into()));
                let extract = if op == UDot4 { UBfe } else { SBfe };
                let [a, b] = [x[0], x[1]].map(|bytes| self.apply(extract, &[bytes, offset, count]));
                self.chain([IMul, IAdd], &[a, b, sum])
            }),
            UField | SField | FieldMask => self.field(op, x),
            PackHalves => {
                let half = self.number((self.scalar.bits / 2).into());
                self.apply(Bfi, &[x[0], x[1], half, half])
            }
            AtMost => {
                self.require(ULe, x[0], x[1]);
                x[0]
            }
            Flag => {
                let zero = self.number(0.0);
                self.test(INe, x[0], zero)
            }
            ActiveOnly => self.apply(And, x),
            CompareMask => {
                let clear = self.number(0.0);
                self.select(x[1], x[0], clear)
            }
            SourceLane => {
                let (shift, row) = (self.number(4.0), self.number(15.0));
                let (cleared, flipped) =
                    (self.chain([UShr, IAnd], &[x[0], shift, row]), self.apply(IAnd, &[x[0], row]));
                let kept = self.with_second([INot, IAnd], x[1], cleared);
                self.apply(IXor, &[kept, flipped])
            }
            CubeFace | CubeS | CubeT | CubeMajor => self.cube(op, x),
            _ => self.machine_float(op, x),
        }
    }

    fn machine_float(&mut self, op: Op, x: &[D::Lane]) -> D::Lane {
        use Op::*;
        let (zero, one) = (self.number(0.0), self.number(1.0));
        match op {
            Rcp => self.apply(FDiv, &[one, x[0]]),
            Quotient => self.apply(FDiv, x),
            SinTurns | CosTurns => {
                let (own, wide) = (self.scalar, Scalar::float(64));
                let convert = |domain: &mut D, lane, from: Scalar, to: Scalar| {
                    if from == to { lane } else { domain.primitive(FConvert, from, to, &[lane]) }
                };
                let turns = convert(self.domain, x[0], own, wide);
                let mut precise = Maths { domain: &mut *self.domain, scalar: wide };
                let turn = precise.number(std::f64::consts::TAU);
                let angle = precise.mul(turns, turn);
                let result = precise.apply(if op == SinTurns { Sin } else { Cos }, &[angle]);
                convert(self.domain, result, wide, own)
            }
            FractBelow => {
                let below = self.domain.constant(self.scalar, self.scalar.nearest(1.0) - 1);
                let fraction = self.apply(Fract, x);
                let is_whole = self.test(FEq, fraction, one);
                self.select(is_whole, below, fraction)
            }
            FMulZ => {
                let product = self.mul(x[0], x[1]);
                x.iter().fold(product, |product, &factor| {
                    let is_zero = self.test(FEq, factor, zero);
                    self.select(is_zero, zero, product)
                })
            }
            NegSource => self.apply(FNeg, x),
            AbsSource => self.apply(FAbs, x),
            ClampResult => self.clamp([FMax, FMin], x[0], zero, one),
            Scale => self.apply(Fma, &[x[0], x[1], zero]),
            FMed3 => {
                let (middle, least) = (self.median([FMin, FMax], x), self.fold(FMin, x));
                x.iter().fold(middle, |middle, &operand| {
                    let is_nan = self.test(FUNe, operand, operand);
                    self.select(is_nan, least, middle)
                })
            }
            _ => unreachable!("{} is no machine operation on lanes", op.name()),
        }
    }

    /// `second(first(a, b), c)`.
    fn chain(&mut self, [first, second]: [Op; 2], x: &[D::Lane]) -> D::Lane {
        let inner = self.apply(first, &x[..2]);
        self.apply(second, &[inner, x[2]])
    }

    /// `outer(a, inner(b))`.
    fn with_second(&mut self, [inner, outer]: [Op; 2], a: D::Lane, b: D::Lane) -> D::Lane {
        let b = self.apply(inner, &[b]);
        self.apply(outer, &[a, b])
    }

    fn median(&mut self, [min, max]: [Op; 2], x: &[D::Lane]) -> D::Lane {
        let (low, rest) = (self.apply(min, &x[..2]), self.chain([max, min], x));
        self.apply(max, &[low, rest])
    }

    /// Long multiplication on halves, which needs no wider type. `shift` decides the sign.
    fn high_product(&mut self, shift: Op, a: D::Lane, b: D::Lane) -> D::Lane {
        use Op::*;
        let half = self.scalar.bits / 2;
        let (count, mask) = (self.number(half.into()), self.domain.constant(self.scalar, (1 << half) - 1));
        let [a_low, b_low] = [a, b].map(|whole| self.apply(IAnd, &[whole, mask]));
        let [a_high, b_high] = [a, b].map(|whole| self.apply(shift, &[whole, count]));
        let carry = self.chain([IMul, UShr], &[a_low, b_low, count]);
        let first = self.chain([IMul, IAdd], &[a_high, b_low, carry]);
        let first_low = self.apply(IAnd, &[first, mask]);
        let second = self.chain([IMul, IAdd], &[a_low, b_high, first_low]);
        let carries = self.zip(shift, &[first, second], &[count; 2]);
        let carries = self.apply(IAdd, &carries);
        self.chain([IMul, IAdd], &[a_high, b_high, carries])
    }

    fn field(&mut self, op: Op, x: &[D::Lane]) -> D::Lane {
        use Op::*;
        let (one, last) = (self.number(1.0), self.number((self.scalar.bits - 1).into()));
        let [first, second] = [x[x.len() - 2], x[x.len() - 1]].map(|count| self.apply(IAnd, &[count, last]));
        let (offset, count) = if op == FieldMask { (second, first) } else { (first, second) };
        let ones = self.chain([Shl, ISub], &[one, count, one]);
        match op {
            FieldMask => self.apply(Shl, &[ones, offset]),
            UField => self.chain([UShr, IAnd], &[x[0], offset, ones]),
            _ => {
                let field = self.chain([SShr, IAnd], &[x[0], offset, ones]);
                let sign = self.chain([Shl, UShr], &[one, count, one]);
                self.chain([IXor, ISub], &[field, sign, sign])
            }
        }
    }

    /// On a tie the face is along z rather than y, and along y rather than x.
    fn cube(&mut self, op: Op, direction: &[D::Lane]) -> D::Lane {
        use Op::*;
        let [x, y, z] = [0, 1, 2].map(|axis| direction[axis]);
        let [minus_x, minus_y, minus_z] = [x, y, z].map(|lane| self.apply(FNeg, &[lane]));
        // For each face in turn: +x, -x, +y, -y, +z, -z.
        let faces = match op {
            CubeFace => [0.0, 1.0, 2.0, 3.0, 4.0, 5.0].map(|face| self.number(face)),
            CubeS => [minus_z, z, x, x, x, minus_x],
            CubeT => [minus_y, minus_y, z, minus_z, minus_y, minus_y],
            _ => [x, x, y, y, z, z].map(|lane| self.apply(FAdd, &[lane, lane])),
        };
        let zero = self.number(0.0);
        let [on_x, on_y, on_z] = [0, 1, 2].map(|axis| {
            let is_negative = self.test(FLt, direction[axis], zero);
            self.select(is_negative, faces[2 * axis + 1], faces[2 * axis])
        });
        let [x, y, z] = [x, y, z].map(|lane| self.apply(FAbs, &[lane]));
        let [y_over_x, z_over_x, z_over_y] = [(x, y), (x, z), (y, z)].map(|(a, b)| self.test(FLe, a, b));
        let rest = self.select(y_over_x, on_y, on_x);
        let unless_y = self.select(z_over_y, on_z, rest);
        self.select(z_over_x, unless_y, rest)
    }
}
