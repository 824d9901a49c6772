//! How often each value of a function is computed, and in which order to lift them.

use super::rate::Rate;
use crate::cfg::alias;
use crate::cfg::induction::{self, Trip};
use crate::context::Context;
use crate::egraph::Slice;
use crate::ir::{Block, Flow, Function, Kind, Stmt, Value};
use cranelift_entity::{EntitySet, SecondaryMap};

pub struct Survey {
    /// Instructions and phis, in program order.
    pub values: Vec<Value>,
    pub rates: SecondaryMap<Value, Rate>,
}

impl Survey {
    /// The driver is taken to unroll loops of up to `driver_trips`.
    pub fn of(function: &Function, context: &Context, driver_trips: usize) -> Self {
        let mut survey = Self { values: Vec::new(), rates: SecondaryMap::with_default(Rate::ONCE) };
        survey.block(&function.body, Rate::ONCE, function, context, driver_trips);
        survey
    }

    fn define(&mut self, value: Value, rate: Rate) {
        self.values.push(value);
        self.rates[value] = rate;
    }

    fn block(
        &mut self,
        block: &Block,
        here: Rate,
        function: &Function,
        context: &Context,
        driver_trips: usize,
    ) {
        for stmt in &block.stmts {
            let mut inside = here;
            if let Stmt::Loop(repeat) = stmt {
                let trips = induction::unrolled_trips(repeat, function, context, driver_trips);
                let mut second = Trip::first(repeat, function, context);
                second.advance(repeat);
                inside = here.in_loop(trips);
                for &param in &repeat.params {
                    self.define(param, inside.constant_if(trips.is_some() && second.value(param).is_some()));
                }
            }
            stmt.blocks().iter().for_each(|inner| self.block(inner, inside, function, context, driver_trips));
            for &value in stmt.results() {
                let inst = &function[value];
                let is_repeatable = matches!(inst.kind, Kind::Pure(_) | Kind::Access)
                    || inst.kind == Kind::Load
                        && alias::is_read_only(function, context.declarations, inst.args[0]);
                let varying = inst.args.iter().filter(|&&arg| !matches!(function[arg].kind, Kind::Const(_)));
                let rate = varying.fold(Rate::CONSTANT, |rate, &arg| rate.and(self.rates[arg]));
                self.define(value, if is_repeatable { rate } else { here });
            }
        }
    }
}

/// The values of a slice, each after its operands, in an order that the rest of the shader has no say in.
pub fn by_operands(function: &Function, flow: &Flow, slice: &Slice) -> Vec<Value> {
    let in_slice = flow.instructions.iter().copied().filter(|&value| slice.values[value]);
    let stores = in_slice.clone().filter(|&value| function[value].kind == Kind::Store);
    // A phi's inputs may come after it, so they wait until all that has been begun is finished.
    let mut starts: Vec<Value> = in_slice.rev().chain(stores.rev()).collect();
    let (mut order, mut seen, mut stack) = (Vec::new(), EntitySet::new(), Vec::new());
    while let Some((value, is_ready)) = stack.pop().or_else(|| Some((starts.pop()?, false))) {
        if is_ready {
            order.push(value);
        } else if !function[value].kind.is_free() && seen.insert(value) {
            stack.push((value, true));
            stack.extend(function[value].args.iter().rev().map(|&arg| (arg, false)));
            starts.extend(flow.phi_inputs(value));
        }
    }
    order
}
