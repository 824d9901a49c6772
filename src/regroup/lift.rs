//! Puts a function's float arithmetic into a network, lane by lane.

use super::network::{Def, Network, Signed};
use super::rate::Rate;
use super::survey::{self, Survey};
use super::term::MODEST;
use crate::cfg::dead_code::{self, LiveLanes};
use crate::context::Context;
use crate::egraph::{Slice, guard_floor};
use crate::ir::meaning::{self, Domain};
use crate::ir::{
    Declarations, Flags, Flow, Function, Inst, Kind, LaneMask, Op, Scalar, Shape, Tensor, Type, Value,
    lanes_of,
};
use cranelift_entity::SecondaryMap;
use smallvec::SmallVec;
use std::f64::consts::{LN_2, LOG2_E};
use std::ops::Range;

/// Where the nodes of a value are listed.
#[derive(Clone, Default)]
pub struct Listing {
    /// The nodes that its expansion made or met.
    pub steps: Range<u32>,
    pub lanes: Range<u32>,
}

#[derive(Default)]
pub struct Lifted {
    listings: SecondaryMap<Value, Listing>,
    listed: Vec<Signed>,
    /// The marks with which arithmetic has every permission.
    pub marks: Flags,
}

impl Lifted {
    fn list(&self, range: &Range<u32>) -> &[Signed] {
        &self.listed[range.start as usize..range.end as usize]
    }

    /// Empty for a value that no arithmetic reads or makes.
    pub fn lanes(&self, value: Value) -> &[Signed] {
        self.list(&self.listings[value].lanes)
    }

    pub fn steps(&self, value: Value) -> &[Signed] {
        self.list(&self.listings[value].steps)
    }
}

struct Lifter<'l, 'c> {
    network: &'l mut Network,
    function: &'l Function,
    context: &'l Context<'c>,
    live: &'l LiveLanes,
    lifted: Lifted,
    rates: SecondaryMap<Value, Rate>,
    /// The order in which values were lifted.
    times: SecondaryMap<Value, u32>,
}

pub fn run(
    network: &mut Network,
    function: &Function,
    live: &LiveLanes,
    position: Option<&Slice>,
    context: &Context,
    driver_trips: usize,
) -> Lifted {
    let is_relaxed = context.env.mode(32).defaults == Flags::RELAXED;
    let marks = if is_relaxed { Flags::empty() } else { Flags::FAST_MATH | Flags::RELAXED };
    let (flow, survey) = (Flow::of(function), Survey::of(function, context, driver_trips));
    let values = position.map_or(survey.values, |slice| survey::by_operands(function, &flow, slice));
    let (lifted, times) = (Lifted { marks, ..Lifted::default() }, SecondaryMap::new());
    let mut lifter = Lifter { network, function, context, live, lifted, rates: survey.rates, times };
    let is_phi = |value: &&Value| function[**value].kind == Kind::Phi;
    for (&value, time) in values.iter().zip(1..) {
        lifter.times[value] = time;
        lifter.instruction(value);
    }
    for &phi in values.iter().filter(is_phi) {
        flow.phi_inputs(phi).for_each(|input| lifter.read(input, live[phi]));
    }
    for &result in flow.endings.iter().filter(|_| position.is_none()).flat_map(|(_, results)| results) {
        lifter.read(result, LaneMask::MAX);
    }
    lifter.lifted
}

/// What a shader keeps a value above, as far as that is small.
fn floor(function: &Function, declarations: &Declarations, value: Value) -> Option<f64> {
    const UNKNOWN_FLOOR: f64 = 1e-10;
    let inst = &function[value];
    let has_unknown_floor = matches!(inst.kind, Kind::Pure(Op::FMax | Op::NMax))
        && inst.args.iter().all(|&arg| function.number(arg, declarations).is_none());
    guard_floor(function, declarations, value).or(has_unknown_floor.then_some(UNKNOWN_FLOOR))
}

fn float_shape(ty: Type) -> Option<Shape> {
    ty.shape().filter(|shape| shape.scalar == Scalar::F32)
}

/// Whether an instruction is float arithmetic that may be regrouped, or moves the lanes of floats about.
pub fn is_expanded(inst: &Inst, function: &Function, context: &Context) -> bool {
    use Op::*;
    let (Kind::Pure(op), Some(_)) = (inst.kind, float_shape(inst.ty)) else { return false };
    let is_free_to_change = context.env.mode(32).permissions(inst.flags) == Flags::RELAXED
        && !inst.flags.intersects(Flags::GUARDED | Flags::MEDIUMP | Flags::NONUNIFORM);
    let is_finite = |&arg: &Value| {
        function.number(arg, context.declarations).is_none_or(|number| number.floats().all(f64::is_finite))
    };
    match op {
        Copy | Construct | Extract | Swizzle | Splat | Transpose => {
            float_shape(function[inst.args[0]].ty).is_some() && !inst.flags.contains(Flags::NONUNIFORM)
        }
        Length | Distance if function[inst.args[0]].ty == Type::F32 => false,
        FAdd | FSub | FMul | FDiv | FNeg | Fma | Mix | Radians | Degrees | Sqrt | RSqrt | Exp | Exp2
        | Log | Log2 | Dot | Length | Distance | Normalize | Cross | Reflect | MatVec | VecMat | MatMul
        | MatScale | Outer | Determinant | Inverse => is_free_to_change && inst.args.iter().all(is_finite),
        _ => false,
    }
}

impl Lifter<'_, '_> {
    /// Notes that the program reads these lanes as they are.
    fn read(&mut self, value: Value, lanes: LaneMask) {
        let nodes = self.lifted.lanes(value);
        for lane in lanes_of(lanes).take_while(|&lane| lane < nodes.len()) {
            self.network.read(nodes[lane].node());
        }
    }

    fn list(&mut self, value: Value, first_step: usize, lanes: &[Signed]) {
        let first = self.lifted.listed.len() as u32;
        self.lifted.listed.extend(lanes);
        self.lifted.listings[value] =
            Listing { steps: first_step as u32..first, lanes: first..first + lanes.len() as u32 };
    }

    fn operand(&mut self, value: Value) -> Tensor<Signed> {
        let (function, declarations) = (self.function, &*self.context.declarations);
        let (shape, number) =
            (function[value].ty.shape().expect("a number"), function.number(value, declarations));
        if shape.scalar != Scalar::F32 {
            // The constant indices of a move stand for themselves.
            return Tensor::from_fn(shape, |lane| Signed::of(number.expect("an index").lanes[lane] as u32));
        } else if self.lifted.lanes(value).is_empty() {
            let ((rate, time), floor) =
                ((self.rates[value], self.times[value]), floor(function, declarations, value));
            let lane = |lane: usize| match number.map(|number| Scalar::F32.to_float(number.lanes[lane])) {
                Some(number) if number.is_finite() => self.network.constant(number),
                _ => self.network.leaf(value, lane as u8, rate, time, floor.map(|floor| floor as f32)),
            };
            let lanes = Tensor::from_fn(shape, lane).lanes;
            self.list(value, self.lifted.listed.len(), &lanes);
        }
        Tensor { shape, lanes: self.lifted.lanes(value).into() }
    }

    fn instruction(&mut self, value: Value) {
        let (function, declarations) = (self.function, &*self.context.declarations);
        let inst = &function[value];
        let Kind::Pure(op) = inst.kind else { return self.read_operands(inst, inst.ty.all_lanes()) };
        if is_expanded(inst, function, self.context) {
            return self.expand(value, op);
        }
        self.read_operands(inst, self.live[value]);
        // The rest of the shader may reuse the steps towards a position.
        let is_linear = matches!(
            op,
            Op::FAdd | Op::FSub | Op::FMul | Op::Dot | Op::MatVec | Op::VecMat | Op::MatMul | Op::MatScale
        );
        if is_linear
            && is_expanded(
                &Inst { flags: inst.flags - Flags::GUARDED, ..inst.clone() },
                function,
                self.context,
            )
            && guard_floor(function, declarations, value).is_none()
        {
            self.expand(value, op);
            self.lifted.steps(value).iter().for_each(|step| self.network.freeze(step.node()));
            self.lifted.listings[value].steps = 0..0;
            self.read(value, self.live[value]);
        }
    }

    fn read_operands(&mut self, inst: &Inst, live: LaneMask) {
        if inst.args.iter().any(|&arg| !self.lifted.lanes(arg).is_empty()) {
            let demands = dead_code::demands(self.function, self.context.declarations, inst, live);
            inst.args.iter().zip(demands).for_each(|(&arg, lanes)| self.read(arg, lanes));
        }
    }

    fn expand(&mut self, value: Value, op: Op) {
        let inst = &self.function[value];
        let operands: SmallVec<[Tensor<Signed>; 4]> =
            inst.args.iter().map(|&arg| self.operand(arg)).collect();
        let (shape, first_step) = (inst.ty.shape().expect("a float"), self.lifted.listed.len());
        let mut steps = Steps { network: self.network, met: &mut self.lifted.listed };
        let result = match op {
            Op::Mix => Tensor::from_fn(shape, |lane| steps.mix([0, 1, 2].map(|at| operands[at].lanes[lane]))),
            _ => meaning::evaluate(&mut steps, op, shape, &operands.iter().collect::<SmallVec<[_; 4]>>()),
        };
        self.list(value, first_step, &result.lanes);
    }
}

/// Expands an operation's definition into nodes.
struct Steps<'s> {
    network: &'s mut Network,
    met: &'s mut Vec<Signed>,
}

impl Steps<'_> {
    fn add(&mut self, def: Def) -> Signed {
        let node = self.network.add(def);
        self.met.push(node);
        node
    }

    fn mix(&mut self, [a, b, t]: [Signed; 3]) -> Signed {
        let [start, end, weight] = [a, b, t].map(|operand| self.network.number(operand));
        let terms = if [start, end].iter().all(|end| end.is_some_and(|end| end.abs() <= MODEST)) {
            let span = self.add(Def::Add([b, -a]));
            [a, self.add(Def::Mul([span, t]))]
        } else if weight.is_some() || start == Some(0.0) || end == Some(0.0) {
            let rest = self.add(Def::Add([Signed::ONE, -t]));
            [self.add(Def::Mul([a, rest])), self.add(Def::Mul([b, t]))]
        } else {
            return self.add(Def::Mix([a, b, t]));
        };
        self.add(Def::Add(terms))
    }
}

impl Domain for Steps<'_> {
    type Lane = Signed;

    fn constant(&mut self, scalar: Scalar, bits: u64) -> Signed {
        self.network.constant(scalar.to_float(bits))
    }

    fn primitive(&mut self, op: Op, _: Scalar, _: Scalar, x: &[Signed]) -> Signed {
        let def = match op {
            Op::FNeg => return -x[0],
            Op::FAdd => Def::Add([x[0], x[1]]),
            Op::FSub => Def::Add([x[0], -x[1]]),
            Op::FMul => Def::Mul([x[0], x[1]]),
            Op::FDiv => Def::Mul([x[0], self.add(Def::Rcp(x[1]))]),
            Op::Fma => Def::Add([self.add(Def::Mul([x[0], x[1]])), x[2]]),
            Op::Sqrt | Op::RSqrt | Op::Exp2 | Op::Log2 => Def::Function(op, x[0]),
            Op::Exp => {
                let scale = self.network.constant(LOG2_E);
                Def::Function(Op::Exp2, self.add(Def::Mul([x[0], scale])))
            }
            Op::Log => Def::Mul([self.add(Def::Function(Op::Log2, x[0])), self.network.constant(LN_2)]),
            // Only a requirement compares, and those are not kept.
            _ => return Signed::ZERO,
        };
        self.add(def)
    }

    fn index(&self, lane: Signed) -> usize {
        lane.node() as usize
    }

    fn require(&mut self, _: Signed) {}
}
