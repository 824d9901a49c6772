//! Runs the back ends' exec tokens, and the operations that read another lane under one.

use super::Result;
use super::intrinsic::Call;
use super::machine::{Machine, Register};
use crate::ir::{Number, Op, Scalar, meaning};

impl Machine<'_> {
    pub fn exec_token(&mut self, call: Call) {
        (0..self.batch.width).for_each(|lane| self.write(call.result, lane, &[0]));
        call.lanes.iter().for_each(|&lane| self.write(call.result, lane, &[1]));
    }

    pub fn lane_move(&mut self, op: Op, result: Register, args: &[Register], lanes: &[usize]) -> Result<()> {
        let (word, shape) = (Scalar::I32.times(1), result.ty.shape().expect("its signature is numeric"));
        lanes.iter().try_for_each(|&lane| {
            let [pattern, own] =
                [self.scalar(args[1], lane), lane as u64].map(|bits| Number::splat(word, bits));
            let source =
                meaning::evaluate(&mut self.concrete, Op::SourceLane, word, &[&pattern, &own]).lanes[0];
            let [value, exec] = [(args[0], shape), (args[2], Scalar::BOOL.times(1))].map(|(arg, shape)| {
                let exists = source < self.batch.width as u64;
                Number::splat(shape, if exists { self.scalar(arg, source as usize) } else { 0 })
            });
            let moved = meaning::evaluate(&mut self.concrete, op, shape, &[&value, &pattern, &exec]);
            // The chip may run helpers that the interpreter does not, and no shader may rely on the 0.
            self.concrete.undefined |= exec.lanes[0] == 0;
            self.finish(result, lane, &moved.lanes)
        })
    }
}
