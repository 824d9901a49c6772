//! Grows random programs and their expressions, leaning towards identities and repetition.

use super::program::{Expr, Floats, Node, Path, Program, Root, Stmt};
use super::{BOOL, I32, number};
use quickcheck::{Arbitrary, Gen};
use shaderegg::ir::{Class, Declarations, Number, Op, Scalar, Shape, Signature, Type, spv};
use std::sync::LazyLock;

const MATRIX: Shape = Shape { scalar: Scalar::F32, rows: 4, columns: 4 };

#[rustfmt::skip]
const COMMON: &[Op] = {
    use Op::*;
    &[
        IAdd, IAdd, ISub, IMul, IAnd, IOr, IXor, INeg, INot, Shl, UShr, IEq, INe, ULt, SLt, And, Or, Not, Select,
        FAdd, FAdd, FSub, FMul, FMul, FMul, FDiv, FNeg, FAbs, FMin, FMax, FLt, FGe, Dot, MatVec, VecMat, MatMul,
        Construct, Extract, Swizzle, Splat,
    ]
};

/// Whether an operation takes whole floats to whole floats, and cannot tell the two zeros apart.
fn keeps_whole(op: Op) -> bool {
    use Op::*;
    (op.is_correctly_rounded() && op != Bitcast)
        || matches!(op, Fma | Mix | Round | Dot | Cross | MatVec | VecMat | MatMul | FaceForward)
}

/// Whether Vulkan has an operation for every width of its operands.
fn takes_any_width(op: Op) -> bool {
    use Op::*;
    let is_transcendental = (Exp..=Degrees).contains(&op);
    !is_transcendental
        && !matches!(op, BitCount | BitReverse | UBfe | SBfe | Bfi | FindLsb | FindUMsb | FindSMsb)
}

impl Arbitrary for Program {
    fn arbitrary(source: &mut Gen) -> Self {
        let (is_fragment, floats) =
            (bool::arbitrary(source), *source.choose(&[Floats::Any, Floats::Whole]).unwrap());
        let (helpers, seen, palette) = (Vec::new(), Vec::new(), Vec::new());
        let mut grower =
            Grower { source, is_fragment, floats, palette, helpers, seen, returns: I32, budget: 0 };
        grower.palette = vec![I32, grower.new_shape(), grower.new_shape()];
        for _ in 0..grower.below(3) {
            grower.returns = grower.shape();
            let body = grower.function(8);
            grower.helpers.push((grower.returns, body));
        }
        let main = grower.function(grower.source.size());
        Self {
            minor_version: grower.pick(&[3, 5, 6]),
            is_fragment,
            as_vertex: false,
            floats,
            helpers: grower.helpers,
            main,
        }
    }

    fn shrink(&self) -> Box<dyn Iterator<Item = Self>> {
        self.smaller()
    }
}

pub struct Grower<'g> {
    pub source: &'g mut Gen,
    pub is_fragment: bool,
    pub floats: Floats,
    /// The few types that most statements use, so that they meet in the same variables.
    palette: Vec<Shape>,
    pub helpers: Vec<(Shape, Vec<Stmt>)>,
    /// Small expressions, to be repeated.
    seen: Vec<Expr>,
    pub returns: Shape,
    /// How many more statements this function may have.
    pub budget: usize,
}

fn leaf(shape: Shape, node: Node) -> Expr {
    Expr { shape, node, args: Vec::new() }
}

pub fn apply(op: Op, shape: Shape, args: Vec<Expr>) -> Expr {
    Expr { shape, node: Node::Op(op), args }
}

impl Grower<'_> {
    pub fn below(&mut self, bound: usize) -> usize {
        // `usize::arbitrary` favours the ends of its range.
        static NUMBERS: LazyLock<Vec<usize>> = LazyLock::new(|| (0..=64).collect());
        self.pick(&NUMBERS[..bound])
    }

    pub fn one_in(&mut self, count: usize) -> bool {
        self.below(count) == 0
    }

    pub fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        *self.source.choose(items).unwrap()
    }

    fn scalar(&mut self, class: Class) -> Scalar {
        let has_half = class == Class::Int || self.floats == Floats::Any;
        match class {
            Class::Bool => Scalar::BOOL,
            _ if self.one_in(12) => Scalar { class, bits: self.pick(&[64, if has_half { 16 } else { 64 }]) },
            _ => Scalar { class, bits: 32 },
        }
    }

    pub fn new_shape(&mut self) -> Shape {
        let class =
            self.pick(&[Class::Bool, Class::Int, Class::Int, Class::Float, Class::Float, Class::Float]);
        let shape = self.scalar(class).times(self.pick(&[1, 1, 1, 2, 3, 4]));
        let is_matrix = class == Class::Float && shape.is_vector() && self.one_in(5);
        if is_matrix { Shape { columns: self.pick(&[2, 3, 4, shape.rows]), ..shape } } else { shape }
    }

    pub fn shape(&mut self) -> Shape {
        if self.one_in(6) { self.new_shape() } else { *self.source.choose(&self.palette).unwrap() }
    }

    fn lane(&mut self, scalar: Scalar) -> u64 {
        let (one, bits) = (scalar.times(1), usize::from(scalar.bits));
        let value = match (scalar.class, self.below(8)) {
            (Class::Bool, roll) => return roll as u64 & 1,
            (_, 0..=4) => self.pick(&[0.0, 0.0, 1.0, 1.0, -1.0, 2.0, 3.0, 4.0]),
            (Class::Float, _) if self.floats == Floats::Whole => self.pick(&[-0.0, -2.0, 5.0, 8.0]),
            (Class::Float, 5 | 6) => self.pick(&[-0.0, -0.0, 0.5, 0.25, -2.0, 8.0, 0.1]),
            (Class::Float, _) => self.pick(&[f64::INFINITY, f64::NAN, 1e-40, 1e30, 8388608.0, 1.5, -7.3]),
            (_, 5) => return 1 << self.below(bits),
            (_, 6) => return scalar.mask() >> self.below(bits),
            _ => return u64::arbitrary(self.source) >> self.pick(&[0, 59]) & scalar.mask(),
        };
        number(one, value).lanes[0]
    }

    pub fn constant(&mut self, shape: Shape) -> Expr {
        let repeated = (!self.one_in(3)).then(|| self.lane(shape.scalar));
        Expr::constant(Number::from_fn(shape, |_| repeated.unwrap_or_else(|| self.lane(shape.scalar))))
    }

    /// The constant operand that takes `rows` parts from a vector or matrix of `count`.
    pub fn indices(&mut self, rows: u8, count: u8) -> Expr {
        Expr::constant(Number::from_fn(Scalar::I32.times(rows), |_| self.below(count.into()) as u64))
    }

    pub fn input(&mut self, shape: Shape) -> Expr {
        match (shape.scalar.class, shape.scalar.bits) {
            _ if shape == MATRIX => leaf(shape, Node::Uniform),
            _ if shape.is_matrix() => {
                apply(Op::Construct, shape, (0..shape.columns).map(|_| self.input(shape.parts().0)).collect())
            }
            (Class::Bool, _) => {
                let (op, compared) =
                    (self.pick(&[Op::ULt, Op::UGt, Op::IEq, Op::INe]), shape.with(Scalar::I32));
                let limit = Expr::constant(number(compared, self.pick(&[0.0, 1.0, 2.0])));
                apply(op, shape, vec![self.input(compared), limit])
            }
            (_, 32) => {
                let whole =
                    leaf(shape.scalar.times(4), if self.one_in(3) { Node::Uniform } else { Node::Varying });
                let op = if shape.is_scalar() { Op::Extract } else { Op::Swizzle };
                if shape.rows == 4 {
                    whole
                } else {
                    apply(op, shape, vec![whole, self.indices(shape.rows, 4)])
                }
            }
            (class, _) => {
                let op = if class == Class::Float { Op::FConvert } else { Op::SConvert };
                apply(op, shape, vec![self.input(shape.with(Scalar { class, bits: 32 }))])
            }
        }
    }

    pub fn root(&mut self) -> Root {
        use Root::*;
        self.pick(&[
            Local(0),
            Local(0),
            Local(1),
            Local(1),
            Pointee,
            Result,
            Result,
            Record(0),
            Record(1),
            Private,
            Shared,
        ])
    }

    /// A place in memory, and its index.
    pub fn place(&mut self) -> (Root, Path, Expr) {
        let (root, path) =
            (self.root(), self.pick(&[Path::One, Path::Many, Path::Many, Path::Many, Path::ByValue]));
        let is_dynamic =
            path != Path::One && !matches!(root, Root::Local(_) | Root::Pointee) && self.one_in(2);
        (root, path, if is_dynamic { self.expr(I32, 0) } else { self.indices(1, 2) })
    }

    pub fn load(&mut self, shape: Shape) -> Expr {
        let (root, path, index) = self.place();
        Expr { shape, node: Node::Load(root, path), args: vec![index] }
    }

    fn atom(&mut self, shape: Shape) -> Expr {
        match self.below(12) {
            0..=2 => self.constant(shape),
            3..=5 => self.load(shape),
            6 | 7 if shape == I32 => leaf(shape, Node::Counter(self.pick(&[0, 0, 1]))),
            6 | 7 if shape == BOOL => leaf(shape, Node::IsFirstTrip(self.pick(&[0, 0, 1]))),
            8 if shape == I32 && self.one_in(3) => leaf(shape, Node::Specialised),
            8 if shape == self.returns => leaf(shape, Node::Parameter),
            _ => self.input(shape),
        }
    }

    pub fn expr(&mut self, shape: Shape, depth: usize) -> Expr {
        let alike: Vec<usize> =
            (0..self.seen.len()).rev().filter(|&at| self.seen[at].shape == shape).take(4).collect();
        if !alike.is_empty() && self.one_in(4) {
            let at = self.pick(&alike);
            return self.seen[at].clone();
        }
        let callable: Vec<usize> =
            (0..self.helpers.len()).filter(|&at| self.helpers[at].0 == shape).collect();
        let expr = match self.below(20) {
            roll if depth == 0 || roll < 2 => self.atom(shape),
            2 => {
                let args = [BOOL, shape, shape].map(|shape| self.expr(shape, depth - 1)).into();
                Expr { shape, node: Node::Choose, args }
            }
            3 if !callable.is_empty() => {
                let node = Node::Call { helper: self.pick(&callable), local: self.pick(&[0, 2]) };
                Expr { shape, node, args: vec![self.expr(shape, depth - 1)] }
            }
            4 if !shape.is_matrix() && self.one_in(2) => self.across_lanes(shape, depth - 1),
            _ => self.operation(shape, depth - 1),
        };
        if expr.size() <= 16 {
            self.seen.push(expr.clone());
        }
        expr
    }

    fn across_lanes(&mut self, shape: Shape, depth: usize) -> Expr {
        use spv::Op::*;
        let opcode = match shape.scalar {
            Scalar::F32 if self.is_fragment => self.pick(&[DPdx, DPdy, DPdxCoarse, DPdyFine, Fwidth]),
            Scalar::I32 => {
                self.pick(&[GroupNonUniformIAdd, GroupNonUniformUMax, GroupNonUniformBroadcastFirst])
            }
            _ if shape == BOOL => self.pick(&[GroupNonUniformAll, GroupNonUniformAny, GroupNonUniformElect]),
            _ => GroupNonUniformBroadcastFirst,
        };
        Expr { shape, node: Node::Lanes(opcode), args: vec![self.expr(shape, depth)] }
    }

    fn operation(&mut self, shape: Shape, depth: usize) -> Expr {
        loop {
            let choices = self.pick(&[COMMON, Op::PORTABLE]);
            let op = self.pick(choices);
            if let Some((shapes, indices)) = self.operands(op, shape).filter(|_| !op.is_phi()) {
                return apply(
                    op,
                    shape,
                    shapes.iter().map(|&shape| self.expr(shape, depth)).chain(indices).collect(),
                );
            }
        }
    }

    /// One try at operands from which `op` makes `shape`: the shapes of those to compute, and constant indices.
    pub fn operands(&mut self, op: Op, shape: Shape) -> Option<(Vec<Shape>, Option<Expr>)> {
        let mut shapes = self.operand_shapes(op, shape);
        let indices = matches!(op, Op::Extract | Op::Swizzle)
            .then(|| self.indices(shapes[1].rows, shapes[0].parts().1));
        let last = indices
            .as_ref()
            .and_then(|e| if let Node::Const(number) = &e.node { Some(number) } else { None });
        let types: Vec<Type> = shapes.iter().map(|&shape| shape.into()).collect();
        let scalars = || shapes.iter().chain([&shape]).map(|shape| shape.scalar);
        let fits = (takes_any_width(op) || scalars().all(|scalar| scalar.bits == 32))
            && (self.floats == Floats::Any || keeps_whole(op) || scalars().all(|s| s.class != Class::Float))
            && op.result_type(&types, last, Some(shape.into()), &Declarations::default())
                == Some(shape.into());
        shapes.truncate(shapes.len() - usize::from(indices.is_some()));
        fits.then_some((shapes, indices))
    }

    /// Operands with which `op` may give `result`. The caller checks that they do.
    fn operand_shapes(&mut self, op: Op, result: Shape) -> Vec<Shape> {
        let (scalar, size) = (result.scalar, self.pick(&[2, 3, 4]));
        let (one, vector) = (scalar.times(1), scalar.times(size));
        let matrix =
            |rows, columns| if scalar.class == Class::Float { Shape { scalar, rows, columns } } else { one };
        match op.signature() {
            Signature::Same(_, count) => vec![result; count.into()],
            Signature::Test(class, count) => vec![result.with(self.scalar(class)); count.into()],
            Signature::Reduce(_, count) => vec![vector; count.into()],
            Signature::Convert(from, _) => vec![result.with(self.scalar(from))],
            Signature::Shift => vec![result, result.with(Scalar::I32)],
            Signature::BitField(count) => [vec![result; count.into()], vec![I32; 2]].concat(),
            Signature::Select => {
                vec![if self.one_in(2) { BOOL } else { result.with(Scalar::BOOL) }, result, result]
            }
            Signature::Bitcast if scalar.bits == 64 && result.is_scalar() => vec![Scalar::I32.times(2)],
            Signature::Bitcast => {
                let class = if scalar.class == Class::Float { Class::Int } else { Class::Float };
                vec![result.with(Scalar { class, ..scalar })]
            }
            Signature::Cross => vec![result; 2],
            Signature::Refract => vec![result, result, one],
            Signature::MatVec if result.is_vector() => vec![matrix(result.rows, size), vector],
            Signature::VecMat => vec![vector, matrix(size, result.rows)],
            Signature::MatMul if result.is_matrix() => {
                vec![matrix(result.rows, size), matrix(size, result.columns)]
            }
            Signature::MatScale => vec![result, one],
            Signature::Outer => vec![scalar.times(result.rows), scalar.times(result.columns)],
            Signature::Transpose if result.is_matrix() => vec![matrix(result.columns, result.rows)],
            Signature::Determinant => vec![matrix(size, size)],
            Signature::Inverse | Signature::Copy => vec![result],
            Signature::GetLane => vec![vector, I32],
            Signature::SetLane => vec![result, one, I32],
            Signature::Construct => vec![result.parts().0; result.parts().1.into()],
            Signature::Extract => {
                vec![if result.is_scalar() { vector } else { matrix(result.rows, size) }, I32]
            }
            Signature::Swizzle => vec![vector, Scalar::I32.times(result.rows)],
            Signature::Splat => vec![one],
            _ => Vec::new(),
        }
    }
}
