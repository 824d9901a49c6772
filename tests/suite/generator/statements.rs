//! Grows statements and control flow.

use super::grow::{Grower, apply};
use super::program::{Action, Expr, LoopStyle, Node, Path, Root, Stmt};
use super::{BOOL, I32};
use shaderegg::ir::{Op, spv};

fn simple(action: Action, exprs: Vec<Expr>) -> Stmt {
    Stmt { action, exprs, blocks: Vec::new() }
}

fn branch(condition: Expr, arms: [Vec<Stmt>; 2]) -> Stmt {
    Stmt { action: Action::If(spv::SelectionControl::NONE), exprs: vec![condition], blocks: arms.into() }
}

fn observe(value: Expr) -> Stmt {
    simple(Action::Observe, vec![value])
}

impl Grower<'_> {
    pub fn function(&mut self, budget: usize) -> Vec<Stmt> {
        self.budget = 1 + self.below(budget);
        let mut body = Vec::new();
        while self.budget > 0 {
            body.push(self.stmt(0));
        }
        for _ in 0..4 {
            let shape = self.shape();
            body.push(simple(Action::Observe, vec![self.load(shape)]));
        }
        body.push(simple(Action::Return, vec![self.expr(self.returns, 1)]));
        body
    }

    fn block(&mut self, nesting: usize) -> Vec<Stmt> {
        let length = self.pick(&[0, 1, 1, 2, 2, 3, 4]).min(self.budget + 1);
        (0..length).map(|_| self.stmt(nesting + 1)).collect()
    }

    fn condition(&mut self) -> Expr {
        let depth = self.pick(&[0, 0, 1, 1, 2]);
        self.expr(BOOL, depth)
    }

    fn jump(&mut self) -> Stmt {
        use spv::Op::{DemoteToHelperInvocation, Kill, TerminateInvocation};
        match self.below(8) {
            0..=2 => simple(Action::Break, Vec::new()),
            3 | 4 => simple(Action::Continue, Vec::new()),
            5 => simple(
                Action::Discard(self.pick(&[Kill, TerminateInvocation, DemoteToHelperInvocation])),
                Vec::new(),
            ),
            _ => simple(Action::Return, vec![self.expr(self.returns, 1)]),
        }
    }

    fn stmt(&mut self, nesting: usize) -> Stmt {
        self.budget = self.budget.saturating_sub(1);
        let (shape, depth) = (self.shape(), self.pick(&[0, 1, 2, 2, 3]));
        match self.below(if nesting < 4 && self.budget > 0 { 30 } else { 16 }) {
            0 | 1 => simple(Action::Observe, vec![self.expr(shape, depth)]),
            2 | 8 | 9 => simple(Action::Observe, vec![self.lookalike()]),
            3 => simple(Action::Copy(self.root(), self.root()), vec![self.constant(shape)]),
            4 => {
                use spv::Op::*;
                let opcode = self.pick(&[AtomicIAdd, AtomicUMax, AtomicXor, AtomicOr]);
                simple(
                    Action::Atomic { opcode, is_shared: self.one_in(2) },
                    vec![self.expr(I32, 1), self.expr(I32, 0)],
                )
            }
            5 if !self.is_fragment && nesting < 2 => simple(Action::Exchange, Vec::new()),
            6 if !self.helpers.is_empty() => {
                let helper = self.below(self.helpers.len());
                let (shape, node) = (self.helpers[helper].0, Node::Call { helper, local: 0 });
                simple(Action::Observe, vec![Expr { shape, node, args: vec![self.expr(shape, 1)] }])
            }
            7 if nesting > 0 => self.jump(),
            5..=15 => {
                let (root, path, index) = self.place();
                simple(Action::Store(root, path), vec![self.expr(shape, depth), index])
            }
            roll @ 16..=22 => {
                let (condition, mut blocks) = (self.condition(), vec![self.block(nesting), Vec::new()]);
                if self.one_in(2) {
                    blocks[1] = self.block(nesting);
                }
                if roll == 16 || (roll < 19 && nesting > 0) {
                    let (side, jump) = (self.pick(&[0, 0, 1]), self.jump());
                    blocks[side].push(jump);
                }
                let control = spv::SelectionControl::from_bits_retain(self.pick(&[0, 0, 0, 0, 1, 2]));
                Stmt { action: Action::If(control), exprs: vec![condition], blocks }
            }
            23 => {
                let blocks: Vec<_> = (0..1 + self.below(4)).map(|_| self.block(nesting)).collect();
                let falls = (self.below(16) & self.below(16) | self.below(2)) as u8;
                let action = Action::Switch { falls, default: self.below(blocks.len() + 1) };
                Stmt { action, exprs: vec![self.expr(I32, 1)], blocks }
            }
            24 | 25 => self.related_branches(nesting),
            _ => self.repeat(nesting),
        }
    }

    /// A statement that stores `value` in a local, and a load of that local.
    fn remembered(&mut self, value: Expr) -> (Stmt, Expr) {
        let (shape, index) = (value.shape, self.indices(1, 1));
        let load = Expr { shape, node: Node::Load(Root::Local(1), Path::One), args: vec![index.clone()] };
        (simple(Action::Store(Root::Local(1), Path::One), vec![value, index]), load)
    }

    /// Branches that chance seldom makes: their conditions or their results have to do with each other.
    fn related_branches(&mut self, nesting: usize) -> Stmt {
        let (condition, other) = (self.input(BOOL), self.condition());
        let mut arms = [self.block(nesting), self.block(nesting)];
        let (mut before, mut after) = (Vec::new(), Vec::new());
        let values = [self.input(I32), self.expr(I32, 1)];
        let choice = |condition: Expr| apply(Op::Select, I32, [&[condition][..], &values].concat());
        match self.below(5) {
            0 => {
                after.push(branch(condition.clone(), [vec![observe(values[0].clone())], self.block(nesting)]))
            }
            1 => {
                let derived = apply(self.pick(&[Op::And, Op::Or]), BOOL, vec![condition.clone(), other]);
                let (store, load) = self.remembered(choice(derived));
                before.push(store);
                arms.iter_mut().for_each(|arm| arm.insert(0, observe(load.clone())));
            }
            2 => {
                let first = self.pick(&[0, 1]);
                for (side, arm) in arms.iter_mut().enumerate() {
                    let truth = Expr::constant(super::number(BOOL, f64::from(side == first)));
                    let (store, load) = self.remembered(truth);
                    arm.extend([observe(values[side].clone()), store]);
                    after = vec![observe(choice(load))];
                }
            }
            3 => {
                let terms = (0..10).map(|_| apply(Op::IMul, I32, vec![self.input(I32), self.input(I32)]));
                let costly = terms.fold(values[1].clone(), |sum, term| apply(Op::IXor, I32, vec![sum, term]));
                let (store, load) = self.remembered(costly);
                before.push(store);
                arms[0].insert(0, observe(load));
                let zero = self.indices(1, 1);
                after.push(self.remembered(zero).0);
            }
            _ => {
                let tested = self.input(I32);
                let equal =
                    apply(self.pick(&[Op::IEq, Op::INe]), BOOL, vec![tested.clone(), self.indices(1, 4)]);
                after.push(branch(equal, [vec![observe(tested.clone())], vec![observe(tested)]]));
            }
        }
        before.push(branch(condition, arms));
        branch(Expr::constant(super::number(BOOL, 1.0)), [[before, after].concat(), Vec::new()])
    }

    /// Sometimes, the start of a loop that treats its first trip apart or computes from its phis.
    fn loop_start(&mut self, nesting: usize) -> Vec<Stmt> {
        let is_first = Expr { shape: BOOL, node: Node::IsFirstTrip(0), args: Vec::new() };
        let flag = if self.one_in(3) { apply(Op::Not, BOOL, vec![is_first]) } else { is_first };
        let count = Expr { shape: I32, node: Node::Counter(0), args: Vec::new() };
        match self.below(8) {
            0 | 1 => vec![branch(flag, [vec![observe(count)], self.block(nesting + 1)])],
            2 => vec![observe(apply(Op::Select, I32, vec![flag, self.constant(I32), count]))],
            3 => {
                let later = apply(Op::IMul, I32, vec![count, Expr::constant(super::number(I32, 77.0))]);
                vec![observe(apply(Op::Select, I32, vec![flag, self.constant(I32), later]))]
            }
            _ => Vec::new(),
        }
    }

    /// Sometimes, jumps at the end of a loop's body.
    fn loop_end(&mut self) -> Vec<Stmt> {
        let (roll, jump) = (self.below(10), self.pick(&[Action::Break, Action::Continue]));
        if roll > 2 {
            return Vec::new();
        }
        let [first, second] = [(); 2].map(|()| vec![observe(self.input(I32)), simple(jump, Vec::new())]);
        match roll {
            0 => vec![branch(self.input(BOOL), [first, second[..1].to_vec()])],
            1 => vec![branch(self.input(BOOL), [first, Vec::new()]), second[0].clone()],
            _ => {
                vec![branch(self.input(BOOL), [vec![branch(self.input(BOOL), [first, second])], Vec::new()])]
            }
        }
    }

    fn repeat(&mut self, nesting: usize) -> Stmt {
        use LoopStyle::*;
        let style = self.pick(&[For, For, While, While, DoWhile, Phis]);
        let (start, step) = (self.pick(&[0, 0, 0, 1, 5, -2]), self.pick(&[1, 1, 1, 2, -1, -3]));
        let upwards = [Op::SLt, Op::SLe, Op::INe, if start < 0 { Op::SLt } else { Op::ULt }];
        let test = if step > 0 { self.pick(&upwards) } else { self.pick(&[Op::SGt, Op::SGe, Op::INe]) };
        if self.one_in(5) {
            // A counted loop without branches, which stays rolled and so may be rotated.
            let action =
                Action::Loop { style: Phis, start, step, test, control: spv::LoopControl::DONT_UNROLL };
            let body = vec![
                observe(Expr { shape: I32, node: Node::Counter(0), args: Vec::new() }),
                observe(self.expr(I32, 1)),
            ];
            return Stmt { action, exprs: vec![self.indices(1, 4)], blocks: vec![body, Vec::new()] };
        }
        let control = spv::LoopControl::from_bits_retain(self.pick(&[0, 0, 0, 1, 2]));
        let trips = if self.one_in(2) { self.indices(1, 4) } else { self.expr(I32, 0) };
        let mut body = self.loop_start(nesting);
        body.extend(self.block(nesting));
        body.push(self.stmt(nesting + 1));
        body.extend(self.loop_end());
        let latch = if self.one_in(4) { self.block(nesting + 1) } else { Vec::new() };
        let action = Action::Loop { style, start, step, test, control };
        Stmt { action, exprs: vec![trips], blocks: vec![body, latch] }
    }
}
