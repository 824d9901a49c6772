//! Register pressure on any GPU: the scalars that are live at each instruction, and may differ between lanes.

use crate::Module;
use crate::backend::{Divergence, Spread};
use crate::cfg::alias;
use crate::ir::{Block, Declarations, Effect, Function, Inst, Kind, Op, Stmt, Value, spv};
use cranelift_entity::SecondaryMap;
use std::ops::Range;

/// The live scalars at each instruction of each live function in turn. Uniform ones are left out, since a wave
/// holds them once. Arms count one after the other, as a wave runs them.
pub fn pressure(module: &Module) -> Vec<u32> {
    let of = |id| of_function(&module.functions[id], &module.declarations);
    crate::with_deep_stack(|| module.live_functions().into_iter().flat_map(of).collect())
}

fn of_function(function: &Function, declarations: &Declarations) -> Vec<u32> {
    let spread = |inst: &Inst, spreads: &Divergence| {
        let follows_operands = match inst.kind {
            Kind::Pure(op) => !op.crosses_lanes(),
            Kind::Access => true,
            Kind::Load => {
                let pointee = declarations.pointee(function[inst.args[0]].ty);
                alias::is_read_only(function, declarations, inst.args[0])
                    && !matches!(pointee, Some((spv::StorageClass::Input, _)))
            }
            Kind::Intrinsic(id) => declarations.intrinsics[id].effect == Effect::None,
            _ => false,
        };
        let reads_parameter = inst.args.iter().any(|&arg| function[arg].kind == Kind::Param);
        if follows_operands && !reads_parameter { spreads.widest(&inst.args) } else { Spread::Divergent }
    };
    let mut lives = Lives {
        function,
        declarations,
        spreads: Divergence::of(function, spread),
        now: 0,
        scalars: SecondaryMap::new(),
        spans: Vec::new(),
        loops: Vec::new(),
    };
    lives.block(&function.body);
    let mut changes = vec![0i32; lives.now + 1];
    for span in lives.spans {
        changes[span.start] += 1;
        changes[span.end] -= 1;
    }
    let live = |sum: &mut i32, change: i32| {
        *sum += change;
        Some(*sum as u32)
    };
    changes.into_iter().scan(0, live).collect()
}

struct Lives<'f> {
    function: &'f Function,
    declarations: &'f Declarations,
    spreads: Divergence,
    now: usize,
    /// Where each value's scalars are in `spans`. A constant or uniform value has none.
    scalars: SecondaryMap<Value, Range<usize>>,
    /// When each scalar is defined, and when it is last needed.
    spans: Vec<Range<usize>>,
    /// When each open loop starts, and the scalars from just outside that must outlast it.
    loops: Vec<(usize, Vec<usize>)>,
}

impl Lives<'_> {
    fn width(&self, value: Value) -> usize {
        self.function[value].ty.shape().map_or(0, |shape| shape.lanes())
    }

    fn define(&mut self, values: &[Value]) {
        for &value in values {
            if self.spreads[value] == Spread::Divergent {
                let (first, end) = (self.spans.len(), self.spans.len() + self.width(value));
                self.spans.resize(end, self.now..self.now);
                self.scalars[value] = first..end;
            }
        }
        self.now += 1;
    }

    fn read(&mut self, values: &[Value]) {
        for scalar in values.iter().flat_map(|&value| self.scalars[value].clone()) {
            let span = &mut self.spans[scalar];
            match self.loops.iter_mut().find(|(start, _)| span.start < *start) {
                Some((_, carried)) => carried.push(scalar),
                None => span.end = self.now,
            }
        }
    }

    /// The scalars that `value` only gives a new name to, if it is a lane or a column of another value.
    fn part(&self, value: Value) -> Option<Range<usize>> {
        let inst = &self.function[value];
        let (Kind::Pure(Op::Extract), &[whole, index]) = (inst.kind, &inst.args[..]) else { return None };
        let index = u8::try_from(self.function.integer(index, self.declarations)?).ok()?;
        let first = self.scalars[whole].start + usize::from(index) * self.width(value);
        Some(first..first + self.width(value)).filter(|part| part.end <= self.scalars[whole].end)
    }

    fn block(&mut self, block: &Block) {
        for stmt in &block.stmts {
            match stmt {
                &Stmt::Inst(value) => {
                    if let Some(part) = self.part(value) {
                        self.scalars[value] = part;
                        continue;
                    }
                    self.read(&self.function[value].args);
                }
                Stmt::Branch(branch) => {
                    self.read(&[branch.selector]);
                    branch.arms.iter().for_each(|arm| self.block(arm));
                }
                Stmt::Loop(repeat) => {
                    self.read(&repeat.inits);
                    self.loops.push((self.now, Vec::new()));
                    self.define(&repeat.params);
                    self.block(&repeat.body);
                    let (_, carried) = self.loops.pop().expect("this loop");
                    carried.into_iter().for_each(|scalar| self.spans[scalar].end = self.now);
                }
            }
            self.define(stmt.results());
        }
        self.read(&block.exit.args);
    }
}
