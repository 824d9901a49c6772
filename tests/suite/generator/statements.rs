//! Grows statements and control flow.

use super::grow::Grower;
use super::program::{Action, Expr, LoopStyle, Node, Stmt};
use super::{BOOL, I32};
use shaderegg::ir::{Op, spv};

fn simple(action: Action, exprs: Vec<Expr>) -> Stmt {
    Stmt { action, exprs, blocks: Vec::new() }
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
        match self.below(if nesting < 4 && self.budget > 0 { 28 } else { 16 }) {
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
            _ => self.repeat(nesting),
        }
    }

    fn repeat(&mut self, nesting: usize) -> Stmt {
        let style = self.pick(&[LoopStyle::For, LoopStyle::For, LoopStyle::DoWhile, LoopStyle::Phis]);
        let (start, step) = (self.pick(&[0, 0, 0, 1, 5, -2]), self.pick(&[1, 1, 1, 2, -1, -3]));
        let upwards = [Op::SLt, Op::SLe, Op::INe, if start < 0 { Op::SLt } else { Op::ULt }];
        let test = if step > 0 { self.pick(&upwards) } else { self.pick(&[Op::SGt, Op::SGe, Op::INe]) };
        let control = spv::LoopControl::from_bits_retain(self.pick(&[0, 0, 0, 1, 2]));
        let trips = if self.one_in(2) { self.indices(1, 4) } else { self.expr(I32, 0) };
        let mut body = self.block(nesting);
        body.push(self.stmt(nesting + 1));
        let latch = if self.one_in(4) { self.block(nesting + 1) } else { Vec::new() };
        let action = Action::Loop { style, start, step, test, control };
        Stmt { action, exprs: vec![trips], blocks: vec![body, latch] }
    }
}
