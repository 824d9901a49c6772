//! Lowers expressions, keeping each operation inside its domain.

use super::lower::{Lowerer, Val, WHOLE_LIMIT, signed};
use super::memory::Variable;
use super::program::{Expr, Floats, Node, Root};
use super::{BOOL, I32, number};
use shaderegg::ir::{Class, Encoding, Op, Scalar, Shape, spv};

/// Whole operands stay within this, so that a sum of four of their products is exact.
const OPERAND_LIMIT: f64 = 1024.0;

impl Lowerer<'_> {
    pub fn emit(&mut self, opcode: spv::Op, shape: Shape, words: &[u32]) -> Val {
        let ty = self.out.ty(shape);
        Val { id: self.out.value(opcode, ty, words), shape, bound: WHOLE_LIMIT }
    }

    pub fn number(&mut self, shape: Shape, value: f64) -> Val {
        Val { id: self.out.constant(&number(shape, value)), shape, bound: value.abs() }
    }

    /// The same integer, declared with another sign.
    pub fn cast(&mut self, value: Val, shape: Shape) -> Val {
        if value.shape == shape { value } else { self.emit(spv::Op::Bitcast, shape, &[value.id]) }
    }

    /// One operation, unguarded. Like glslang, it gives signed operations signed types.
    pub fn raw(&mut self, op: Op, shape: Shape, args: &[Val]) -> Val {
        use Op::*;
        let is_signed =
            matches!(op, SDiv | SRem | SMod | INeg | SLt | SGe | SMin | SClamp | IAbs | SToF | FToS);
        let sign = |shape| if is_signed { signed(shape) } else { shape };
        let ids: Vec<u32> = args.iter().map(|&arg| self.cast(arg, sign(arg.shape)).id).collect();
        let result = match (op.encoding(), op) {
            (Encoding::Core(opcode), _) => self.emit(opcode, sign(shape), &ids),
            (Encoding::Glsl(number), _) => {
                self.emit(spv::Op::ExtInst, sign(shape), &[&[self.glsl, number as u32], &ids[..]].concat())
            }
            (_, Splat) => self.emit(spv::Op::CompositeConstruct, shape, &ids.repeat(shape.lanes())),
            _ => self.emit(spv::Op::CompositeConstruct, shape, &ids),
        };
        let largest = args.iter().filter(|arg| arg.shape.scalar.class == Class::Float).map(|arg| arg.bound);
        let largest = largest.fold(1.0, f64::max);
        let bound = match op {
            FAdd | FSub => 2.0 * largest,
            FMul | Fma | Mix | Dot | Cross | MatVec | VecMat | MatMul | MatScale | Outer => {
                4.0 * largest * largest
            }
            UToF | SToF => WHOLE_LIMIT,
            _ => largest,
        };
        Val { bound, ..self.cast(result, shape) }
    }

    /// `value` combined with a constant.
    fn with(&mut self, op: Op, value: Val, constant: f64) -> Val {
        let constant = self.number(value.shape, constant);
        self.raw(op, value.shape, &[value, constant])
    }

    pub fn clamp(&mut self, value: Val, low: f64, high: f64) -> Val {
        let args = [value, self.number(value.shape, low), self.number(value.shape, high)];
        Val { bound: high, ..self.raw(Op::NClamp, value.shape, &args) }
    }

    pub fn by_columns(&mut self, value: Val, change: impl Fn(&mut Self, Val) -> Val) -> Val {
        if !value.shape.is_matrix() {
            return change(self, value);
        }
        let column = |at: u8| {
            let column = self.emit(spv::Op::CompositeExtract, value.shape.parts().0, &[value.id, at.into()]);
            change(self, column)
        };
        let columns: Vec<Val> = (0..value.shape.columns).map(column).collect();
        self.raw(Op::Construct, value.shape, &columns)
    }

    /// Clamps a whole float that may be past `limit`.
    pub fn within(&mut self, value: Val, limit: f64) -> Val {
        let is_whole = self.program.floats == Floats::Whole && value.shape.scalar.class == Class::Float;
        if !is_whole || value.bound <= limit {
            return value;
        }
        self.by_columns(value, |this, column| this.clamp(column, -limit, limit))
    }

    /// A scalar as 32 bits that depend on all of it.
    pub fn word(&mut self, value: Val) -> Val {
        match (value.shape.scalar.class, value.shape.scalar.bits) {
            (Class::Bool, _) => {
                let args = [value, self.number(I32, 5.0), self.number(I32, 2.0)];
                self.raw(Op::Select, I32, &args)
            }
            (Class::Float, _) if self.program.floats == Floats::Whole => self.raw(Op::FToS, I32, &[value]),
            (Class::Float, bits) => {
                let bits = self.guarded(Op::Bitcast, Scalar::int(bits).times(1), vec![value]);
                self.word(bits)
            }
            (_, 64) => {
                let high = self.with(Op::UShr, value, 32.0);
                let halves = [value, high].map(|half| self.raw(Op::UConvert, I32, &[half]));
                self.raw(Op::ISub, I32, &halves)
            }
            (_, 32) => value,
            _ => self.raw(Op::UConvert, I32, &[value]),
        }
    }

    pub fn two_bits(&mut self, expr: &Expr) -> Val {
        if let Node::Const(constant) = &expr.node {
            return self.number(I32, (constant.lanes[0] & 3) as f64);
        }
        let value = self.expr(expr);
        self.with(Op::IAnd, value, 3.0)
    }

    pub fn expr(&mut self, expr: &Expr) -> Val {
        let (shape, args) = (expr.shape, &expr.args[..]);
        let innermost = |level: usize| self.frame.counters.iter().rev().nth(level).copied();
        let value = match expr.node {
            Node::Const(ref number) => Val { id: self.out.constant(number), shape, bound: WHOLE_LIMIT },
            Node::Varying => self.input(Variable::Varying(shape), shape),
            Node::Uniform => self.input(Variable::Uniform(shape), shape),
            Node::Specialised => Val { id: self.specialised, shape, bound: 0.0 },
            Node::Parameter => match self.frame.parameters {
                Some((_, value)) if value.shape == shape => value,
                _ => self.number(shape, 1.0),
            },
            Node::Counter(level) | Node::IsFirstTrip(level) => match innermost(level) {
                Some(counter) => self.read_counter(counter, shape),
                None => self.number(shape, 1.0),
            },
            Node::Load(root, path) => self.load(root, path, shape, &args[0]),
            Node::Choose => {
                let condition = self.expr(&args[0]);
                self.choose(condition, |this| this.expr(&args[1]), |this| this.expr(&args[2]))
            }
            Node::Lanes(_) if self.program.as_vertex => self.expr(&args[0]),
            Node::Lanes(opcode) => self.across_lanes(opcode, &args[0]),
            Node::Call { helper, local } => {
                let value = self.expr(&args[0]);
                let words = [
                    self.helpers[helper],
                    self.local(Root::Local(local), shape),
                    self.within(value, WHOLE_LIMIT).id,
                ];
                self.emit(spv::Op::FunctionCall, shape, &words)
            }
            Node::Op(op) => self.operation(op, shape, args),
        };
        self.within(value, OPERAND_LIMIT)
    }

    /// Runs one of two computations, and joins their values with a phi.
    fn choose(
        &mut self,
        condition: Val,
        then: impl FnOnce(&mut Self) -> Val,
        otherwise: impl FnOnce(&mut Self) -> Val,
    ) -> Val {
        let [first, second, merge] = self.out.labels();
        self.out.effect(spv::Op::SelectionMerge, &[merge, 0]);
        self.out.end(spv::Op::BranchConditional, &[condition.id, first, second]);
        self.out.begin(first);
        let (a, a_from) = (then(self), self.out.label);
        self.out.branch(merge);
        self.out.begin(second);
        let (b, b_from) = (otherwise(self), self.out.label);
        self.out.branch(merge);
        self.out.begin(merge);
        Val { bound: a.bound.max(b.bound), ..self.emit(spv::Op::Phi, a.shape, &[a.id, a_from, b.id, b_from]) }
    }

    fn across_lanes(&mut self, opcode: spv::Op, arg: &Expr) -> Val {
        use spv::Op::*;
        let (value, scope) = (self.expr(arg), self.out.index(spv::Scope::Subgroup as u32));
        let words = match opcode {
            GroupNonUniformElect => vec![scope],
            GroupNonUniformIAdd => vec![scope, spv::GroupOperation::InclusiveScan as u32, value.id],
            GroupNonUniformUMax => vec![scope, spv::GroupOperation::Reduce as u32, value.id],
            GroupNonUniformAll | GroupNonUniformAny | GroupNonUniformBroadcastFirst => vec![scope, value.id],
            _ => vec![value.id],
        };
        Val { bound: 4.0 * value.bound, ..self.emit(opcode, value.shape, &words) }
    }

    fn operation(&mut self, op: Op, shape: Shape, args: &[Expr]) -> Val {
        let last = match &args[args.len() - 1].node {
            Node::Const(number) => &number.lanes[..],
            _ => &[],
        };
        if matches!(op, Op::Extract | Op::Swizzle) {
            let whole = self.expr(&args[0]);
            let (opcode, sources) =
                if op == Op::Extract { (spv::Op::CompositeExtract, 1) } else { (spv::Op::VectorShuffle, 2) };
            let words: Vec<u32> =
                vec![whole.id; sources].into_iter().chain(last.iter().map(|&at| at as u32)).collect();
            return Val { bound: whole.bound, ..self.emit(opcode, shape, &words) };
        }
        if let (Op::FMul, [vector, Expr { node: Node::Op(Op::Splat), args: factor, .. }]) = (op, args) {
            let (a, b) = (self.expr(vector), self.expr(&factor[0]));
            return Val {
                bound: a.bound.max(1.0) * b.bound.max(1.0),
                ..self.emit(spv::Op::VectorTimesScalar, shape, &[a.id, b.id])
            };
        }
        // Rules look for constant divisors and counts, which a guard would hide until it was folded.
        let is_safe = |&lane: &u64| match op {
            Op::Shl | Op::UShr | Op::SShr => lane < shape.scalar.bits.into(),
            Op::UDiv | Op::UMod | Op::SDiv | Op::SRem | Op::SMod => lane != 0 && lane != shape.scalar.mask(),
            _ => false,
        };
        let needs_guard = last.is_empty() || !last.iter().all(is_safe);
        let values: Vec<Val> = args.iter().map(|arg| self.expr(arg)).collect();
        if needs_guard { self.guarded(op, shape, values) } else { self.raw(op, shape, &values) }
    }

    fn at_least_one(&mut self, value: Val) -> Val {
        let size = self.raw(Op::FAbs, value.shape, &[value]);
        self.with(Op::FAdd, size, 1.0)
    }

    /// Runs `op` only where `measure` is above zero, and otherwise gives its first operand.
    fn if_positive(&mut self, test: Op, measure: Val, op: Op, args: &[Val]) -> Val {
        let zero = self.number(measure.shape, 0.0);
        let mut condition = self.raw(test, measure.shape.with(Scalar::BOOL), &[measure, zero]);
        if condition.shape != BOOL {
            condition = self.raw(Op::All, BOOL, &[condition]);
        }
        self.choose(condition, |this| this.raw(op, args[0].shape, args), |_| args[0])
    }

    fn guarded(&mut self, op: Op, shape: Shape, mut x: Vec<Val>) -> Val {
        use Op::*;
        let (last, first) = (x.len() - 1, x[0]);
        match op {
            UDiv | UMod => return self.if_positive(UGt, x[1], op, &x),
            SDiv | SRem | SMod => return self.if_positive(SGt, x[1], op, &x),
            Normalize | Inverse => {
                let one = shape.scalar.times(1);
                let measure =
                    if op == Inverse { self.raw(Determinant, one, &x) } else { self.raw(Length, one, &x) };
                let measure = self.raw(FMul, one, &[measure, measure]);
                return self.if_positive(FGt, measure, op, &x);
            }
            Shl | UShr | SShr => x[1] = self.with(IAnd, x[1], f64::from(shape.scalar.bits - 1)),
            UBfe | SBfe | Bfi => (last - 1..=last).for_each(|at| x[at] = self.with(IAnd, x[at], 15.0)),
            GetLane | SetLane => x[last] = self.with(UMod, x[last], first.shape.rows.into()),
            UClamp | SClamp | FClamp | NClamp => {
                let higher = if op == UClamp {
                    UMax
                } else if op == SClamp {
                    SMax
                } else {
                    NMax
                };
                x[2] = self.raw(higher, shape, &x[1..]);
            }
            SmoothStep => (x[0], x[1]) = (self.clamp(x[0], -4.0, 0.0), self.clamp(x[1], 1.0, 4.0)),
            FToU => x[0] = self.clamp(first, 0.0, 1000.0),
            FToS => x[0] = self.clamp(first, -1000.0, 1000.0),
            UToF | SToF if self.program.floats == Floats::Whole => x[0] = self.with(IAnd, first, 7.0),
            Asin | Acos | Atanh => x[0] = self.clamp(first, -0.75, 0.75),
            Sqrt => x[0] = self.raw(FAbs, shape, &x),
            RSqrt | Log | Log2 | Pow | Acosh => x[0] = self.at_least_one(first),
            FRem | FMod | Atan2 => x[1] = self.at_least_one(x[1]),
            // All NaNs count as one value, so the bits of one must not show.
            Bitcast if first.shape.scalar.class == Class::Float => {
                let args = [
                    self.raw(IsNan, first.shape.with(Scalar::BOOL), &x),
                    self.number(first.shape, 3.0),
                    first,
                ];
                x[0] = self.raw(Select, first.shape, &args);
            }
            Select
                if self.program.minor_version < 4 && first.shape.rows != shape.rows && !shape.is_matrix() =>
            {
                x[0] = self.raw(Splat, shape.with(Scalar::BOOL), &[first]);
            }
            Select if self.program.minor_version < 4 && shape.is_matrix() => {
                return self.choose(first, |_| x[1], |_| x[2]);
            }
            _ => {}
        }
        self.raw(op, shape, &x)
    }
}
