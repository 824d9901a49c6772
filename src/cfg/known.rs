//! `known-condition`, `known-condition-alu` and `known-equal`: what a branch's choice says of values.
//!
//! A fact holds only where its arm dominates, so it is substituted there and never told to the e-graph.

use crate::context::Context;
use crate::ir::{
    Block, Branch, Builder, Class, Effect, ExitKind, Flags, Function, Kind, Number, Op, Stmt, Type, Value,
    spv,
};
use cranelift_entity::SecondaryMap;

pub const IDS: [&str; 3] = ["known-condition", "known-condition-alu", "known-equal"];
const CONDITION: usize = 0;
const ALU: usize = 1;
const EQUAL: usize = 2;
/// How many operations deep a condition is taken apart.
const REACH: u32 = 4;

pub fn run(function: &mut Function, context: &mut Context) -> bool {
    let mut body = std::mem::take(&mut function.body);
    let is_allowed = IDS.map(|id| context.applied.allows(id));
    let builder = Builder::new(function, context.declarations);
    let mut walker =
        Walker { builder, facts: SecondaryMap::new(), assumed: Vec::new(), is_allowed, counts: [0; 3] };
    walker.block(&mut body);
    let counts = walker.counts;
    function.body = body;
    IDS.iter().zip(counts).for_each(|(id, count)| context.applied.add(id, count));
    counts != [0; 3]
}

struct Walker<'a> {
    builder: Builder<'a>,
    /// What each value is known to equal here, and by which id.
    facts: SecondaryMap<Value, Option<(Value, usize)>>,
    /// The values with facts, oldest first.
    assumed: Vec<Value>,
    is_allowed: [bool; 3],
    counts: [u32; 3],
}

impl Walker<'_> {
    fn record(&mut self, value: Value, equal: Value, id: usize) {
        if self.facts[value].is_none()
            && !matches!(self.builder.function[value].kind, Kind::Const(_) | Kind::Undef)
        {
            self.facts[value] = Some((equal, id));
            self.assumed.push(value);
        }
    }

    fn assume(&mut self, condition: Value, truth: bool, reach: u32) {
        let constant = self.builder.number(Number::boolean(truth));
        self.record(condition, constant, CONDITION);
        let inst = &self.builder.function[condition];
        match (inst.kind, &inst.args[..], truth) {
            _ if reach == 0 => {}
            (Kind::Pure(Op::Not), &[a], _) => self.assume(a, !truth, reach - 1),
            (Kind::Pure(Op::And), &[a, b], true) | (Kind::Pure(Op::Or), &[a, b], false) => {
                self.assume(a, truth, reach - 1);
                self.assume(b, truth, reach - 1);
            }
            (Kind::Pure(Op::IEq), &[a, b], true) | (Kind::Pure(Op::INe), &[a, b], false) => {
                if let Some((value, better)) =
                    [(a, b), (b, a)].into_iter().find(|&(value, other)| self.is_better(other, value))
                {
                    self.record(value, better, EQUAL);
                }
            }
            _ => {}
        }
    }

    /// Whether `other` is a constant, or `value` made the same across the subgroup.
    fn is_better(&self, other: Value, value: Value) -> bool {
        use spv::Op::*;
        let inst = &self.builder.function[other];
        let Kind::Intrinsic(id) = inst.kind else { return matches!(inst.kind, Kind::Const(_)) };
        let raw = &self.builder.declarations.intrinsics[id].raw;
        let is_reduction = (GroupNonUniformIAdd as u32..=GroupNonUniformLogicalXor as u32)
            .contains(&(raw.opcode as u32))
            && raw.literal(1) == Some(spv::GroupOperation::Reduce as u32);
        inst.args.get(1) == Some(&value)
            && (is_reduction
                || matches!(raw.opcode, GroupNonUniformBroadcastFirst | GroupNonUniformBroadcast))
    }

    fn assume_arm(&mut self, branch: &Branch, arm: usize) {
        match (self.builder.function[branch.selector].ty, branch.cases.get(arm).map(|values| &values[..])) {
            (Type::BOOL, _) => self.assume(branch.selector, arm == 0, REACH),
            (Type::Num(shape), Some(&[value])) if shape.scalar.class == Class::Int => {
                let constant = self.builder.number(Number::splat(shape, value));
                self.record(branch.selector, constant, EQUAL);
            }
            _ => {}
        }
    }

    fn forget_since(&mut self, count: usize) {
        self.assumed.drain(count..).for_each(|value| self.facts[value] = None);
    }

    /// What `value` comes to under the facts, and by which id.
    fn resolve(&mut self, value: Value, reach: u32) -> Option<(Value, usize)> {
        if let Some(fact) = self.facts[value] {
            return Some(fact);
        }
        let inst = &self.builder.function[value];
        let Kind::Pure(op @ (Op::Not | Op::And | Op::Or | Op::Select)) = inst.kind else { return None };
        if reach == 0
            || inst.flags.contains(Flags::NONUNIFORM)
            || self.builder.function[inst.args[0]].ty != Type::BOOL
        {
            return None;
        }
        let args = inst.args.clone();
        let sides = if matches!(op, Op::And | Op::Or) { 2 } else { 1 };
        let (side, truth) = (0..sides).find_map(|side| {
            let (known, _) = self.resolve(args[side], reach - 1)?;
            Some((side, self.builder.function.integer(known, self.builder.declarations)? != 0))
        })?;
        let result = match (op, truth) {
            (Op::Select, _) => args[if truth { 1 } else { 2 }],
            (Op::And, true) | (Op::Or, false) => args[1 - side],
            _ => self.builder.number(Number::boolean(truth != (op == Op::Not))),
        };
        Some((self.resolve(result, reach - 1).map_or(result, |(further, _)| further), ALU))
    }

    fn operand(&mut self, value: Value) -> Value {
        let fact = if self.assumed.is_empty() { None } else { self.resolve(value, REACH) };
        fact.filter(|&(_, id)| self.is_allowed[id]).map_or(value, |(equal, id)| {
            self.counts[id] += 1;
            equal
        })
    }

    fn instruction(&mut self, value: Value) {
        // These read their operands in invocations that did not take this arm.
        let reads_others = matches!(self.builder.function[value].kind,
            Kind::Intrinsic(id) if self.builder.declarations.intrinsics[id].effect == Effect::Lanes);
        for at in 0..if reads_others { 0 } else { self.builder.function[value].args.len() } {
            self.builder.function[value].args[at] = self.operand(self.builder.function[value].args[at]);
        }
    }

    fn block(&mut self, block: &mut Block) {
        let outer = self.assumed.len();
        for stmt in &mut block.stmts {
            match stmt {
                Stmt::Inst(value) => self.instruction(*value),
                Stmt::Loop(repeat) => {
                    repeat.inits.iter_mut().for_each(|init| *init = self.operand(*init));
                    self.block(&mut repeat.body);
                }
                Stmt::Branch(branch) => {
                    branch.selector = self.operand(branch.selector);
                    let before = self.assumed.len();
                    for arm in 0..branch.arms.len() {
                        self.assume_arm(branch, arm);
                        self.block(&mut branch.arms[arm]);
                        self.forget_since(before);
                    }
                    let mut carry_on =
                        (0..branch.arms.len()).filter(|&arm| branch.arms[arm].exit.kind == ExitKind::Yield);
                    if let (Some(arm), None) = (carry_on.next(), carry_on.next()) {
                        self.assume_arm(branch, arm);
                    }
                }
            }
        }
        block.exit.args.iter_mut().for_each(|arg| *arg = self.operand(*arg));
        self.forget_since(outer);
    }
}
