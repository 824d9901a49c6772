//! Removes the instructions, lanes, phis, branches and loops that nothing observable depends on.

use super::simplify::retain_flagged;
use crate::context::Context;
use crate::ir::{
    Block, ConstructId, Declarations, Effect, ExitKind, Flow, Function, Inst, Kind, LaneMask, Op, Stmt, Type,
    Value,
};
use cranelift_entity::packed_option::PackedOption;
use cranelift_entity::{EntityRef, SecondaryMap};
use hashbrown::HashMap;
use smallvec::SmallVec;

/// The lanes of each value that are read.
pub type LiveLanes = SecondaryMap<Value, LaneMask>;

/// Gives the lanes that remain live.
pub fn run(function: &mut Function, context: &mut Context) -> LiveLanes {
    let flow = Flow::of(function);
    let mut marker = Marker {
        function,
        declarations: context.declarations,
        flow: &flow,
        lanes: SecondaryMap::with_capacity(function.values.len()),
        constructs: SecondaryMap::new(),
        local_stores: HashMap::new(),
        pending: Vec::new(),
        tells_lanes_apart: context.applied.allows("dead-channels"),
    };
    marker.mark_all();
    let Marker { lanes, constructs, .. } = marker;
    let mut body = std::mem::take(&mut function.body);
    let mut sweeper =
        Sweeper { function, lanes: &lanes, constructs, next_construct: 0, removed: 0, narrowed: 0 };
    sweeper.block(&mut body, &[], [&[], &[]]);
    context.applied.add("dead-code", sweeper.removed);
    context.applied.add("dead-channels", sweeper.narrowed);
    function.body = body;
    lanes
}

/// Takes every lane to be live.
pub fn all_live(function: &Function) -> LiveLanes {
    let mut lanes = LiveLanes::new();
    function.values.iter().for_each(|(value, inst)| lanes[value] = inst.ty.all_lanes());
    lanes
}

/// The lanes of each operand that the `live` lanes of an instruction's result need.
pub fn demands(
    function: &Function,
    declarations: &Declarations,
    inst: &Inst,
    live: LaneMask,
) -> SmallVec<[LaneMask; 8]> {
    let types = inst.args.iter().map(|&arg| function[arg].ty);
    match (inst.kind, inst.args.last()) {
        (Kind::Pure(op), Some(&last))
            if live != inst.ty.all_lanes() || matches!(op, Op::Extract | Op::Swizzle) =>
        {
            let (types, last): (SmallVec<[Type; 4]>, _) =
                (types.collect(), function.number(last, declarations));
            (0..types.len()).map(|at| op.demand(inst.ty, &types, last, at, live)).collect()
        }
        _ => types.map(Type::all_lanes).collect(),
    }
}

struct Marker<'a> {
    function: &'a Function,
    declarations: &'a Declarations,
    flow: &'a Flow,
    lanes: LiveLanes,
    constructs: SecondaryMap<ConstructId, bool>,
    /// A store to a local variable matters only once something else uses the variable.
    local_stores: HashMap<Value, Vec<Value>>,
    pending: Vec<Value>,
    tells_lanes_apart: bool,
}

impl Marker<'_> {
    fn mark(&mut self, value: Value, lanes: LaneMask) {
        if lanes & !self.lanes[value] != 0 {
            self.lanes[value] |=
                if self.tells_lanes_apart { lanes } else { self.function[value].ty.all_lanes() };
            self.pending.push(value);
        }
    }

    fn mark_control(&mut self, construct: PackedOption<ConstructId>) {
        self.flow.mark_control(construct, &mut self.constructs, |selector| {
            self.lanes[selector] = 1;
            self.pending.push(selector);
        });
    }

    fn mark_all(&mut self) {
        let function = self.function;
        for &value in &self.flow.instructions {
            let inst = &function[value];
            let is_watched = || {
                inst.args
                    .first()
                    .is_some_and(|&source| super::alias::is_watched(function, self.declarations, source))
            };
            let has_effect = match inst.kind {
                Kind::Store => {
                    let root = function.pointer_root(inst.args[0]);
                    let is_local =
                        function[root].kind == Kind::Variable && !function.decorations.contains_key(&root);
                    if is_local {
                        self.local_stores.entry(root).or_default().push(value);
                    }
                    !is_local
                }
                Kind::Load => is_watched(),
                Kind::Intrinsic(id) => match self.declarations.intrinsics[id].effect {
                    Effect::Read => is_watched(),
                    effect => effect >= Effect::Shared,
                },
                Kind::Call(_) => true,
                _ => false,
            };
            self.mark(value, if has_effect { inst.ty.all_lanes() } else { 0 });
        }
        for (construct, args) in &self.flow.endings {
            self.mark_control(*construct);
            args.iter().for_each(|&arg| self.mark(arg, function[arg].ty.all_lanes()));
        }
        while let Some(value) = self.pending.pop() {
            let (inst, live) = (&function[value], self.lanes[value]);
            self.mark_control(self.flow.owner[value]);
            match inst.kind {
                Kind::Phi => self.flow.phi_inputs(value).for_each(|input| self.mark(input, live)),
                Kind::Variable => self
                    .local_stores
                    .remove(&value)
                    .into_iter()
                    .flatten()
                    .for_each(|store| self.mark(store, 1)),
                _ => {
                    for (&arg, lanes) in
                        inst.args.iter().zip(demands(function, self.declarations, inst, live))
                    {
                        self.mark(arg, lanes);
                    }
                }
            }
        }
    }
}

struct Sweeper<'a> {
    function: &'a mut Function,
    lanes: &'a LiveLanes,
    constructs: SecondaryMap<ConstructId, bool>,
    next_construct: usize,
    removed: u32,
    narrowed: u32,
}

impl Sweeper<'_> {
    /// Drops the dead among `phis`, and says which were kept.
    fn sweep_phis(&mut self, phis: &mut Vec<Value>) -> Vec<bool> {
        let keep = phis.iter().map(|&phi| self.lanes[phi] != 0).collect();
        phis.retain(|&phi| self.lanes[phi] != 0);
        keep
    }

    /// A live instruction reads a dead value only as a lane that nobody reads in turn.
    fn forget_dead_operands(&mut self, value: Value) {
        for at in 0..self.function[value].args.len() {
            let arg = self.function[value].args[at];
            if self.lanes[arg] == 0 && !self.function[arg].kind.is_free() {
                self.function[value].args[at] = self.function.undef(self.function[arg].ty);
                self.narrowed += 1;
            }
        }
    }

    fn block(&mut self, block: &mut Block, yields: &[bool], [breaks, continues]: [&[bool]; 2]) {
        block.stmts.retain_mut(|stmt| {
            let is_live = match stmt {
                Stmt::Inst(value) => self.lanes[*value] != 0,
                _ => {
                    self.next_construct += 1;
                    self.constructs[ConstructId::new(self.next_construct - 1)]
                }
            };
            self.removed += u32::from(!is_live);
            match stmt {
                Stmt::Inst(value) if is_live => self.forget_dead_operands(*value),
                Stmt::Inst(_) => {}
                Stmt::Branch(branch) => {
                    let keep = self.sweep_phis(&mut branch.results);
                    branch.arms.iter_mut().for_each(|arm| self.block(arm, &keep, [breaks, continues]));
                }
                Stmt::Loop(repeat) => {
                    let (results, params) =
                        (self.sweep_phis(&mut repeat.results), self.sweep_phis(&mut repeat.params));
                    retain_flagged(&mut repeat.inits, &params);
                    self.block(&mut repeat.body, &[], [&results, &params]);
                }
            }
            is_live
        });
        match block.exit.kind {
            ExitKind::Yield => retain_flagged(&mut block.exit.args, yields),
            ExitKind::Break => retain_flagged(&mut block.exit.args, breaks),
            ExitKind::Continue => retain_flagged(&mut block.exit.args, continues),
            _ => {}
        }
    }
}
