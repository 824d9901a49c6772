//! Computes once, ahead of them, what several arms compute for themselves.
//!
//! Drivers share a value only under a dominating instance. So arms that follow each other repeat it, and so
//! does each copy of an arm in a loop that they unroll.

use super::speculate::{self, Bound};
use super::{Renames, estimate, induction, walk};
use crate::context::Context;
use crate::ir::{Args, Block, Builder, Flags, Function, Kind, Stmt, Type, Value};
use crate::target::{Cost, CostModel, INSTRUCTION};
use hashbrown::{HashMap, HashSet};
use smallvec::SmallVec;

/// How many levels of nesting are searched.
const REACH: u32 = 4;
/// Some invocation of a wave takes an arm more often than one invocation does.
const ARMS_RUN: f32 = 1.4;
/// What a value must save for each register that it holds.
const LEAST_SAVING: Cost = 4 * INSTRUCTION;

/// How often a place occurs in the driver's code, and how often it runs.
#[derive(Clone, Copy)]
struct Frequency {
    copies: u32,
    runs: f32,
}

/// Equal instructions.
struct Group {
    instances: SmallVec<[Value; 2]>,
    /// The statement of the block that holds the first.
    first: usize,
    frequency: Frequency,
}

struct Survey<'s, 'c> {
    function: &'s Function,
    context: &'s Context<'c>,
    bound: &'s Bound,
    unrolled_trips: usize,
    groups: Vec<Group>,
    group_of: HashMap<Value, usize>,
    known: HashMap<(Kind, Type, Flags, Args), usize>,
    /// What cannot leave the statement that it stands in.
    stuck: HashSet<Value>,
}

pub fn run(function: &mut Function, context: &mut Context, model: &mut CostModel) -> bool {
    let bound = Bound::of(function);
    walk::each_block(function, context, "share-between-arms", |block, function, context| {
        if block.stmts.iter().all(|stmt| matches!(stmt, Stmt::Inst(_))) {
            return 0;
        }
        let mut survey = Survey {
            function,
            context,
            bound: &bound,
            unrolled_trips: model.tuning.driver_trips,
            groups: Vec::new(),
            group_of: HashMap::new(),
            known: HashMap::new(),
            stuck: HashSet::new(),
        };
        for (at, stmt) in block.stmts.iter().enumerate() {
            survey.statement(stmt, at, Frequency { copies: 1, runs: 1.0 }, 1, 0);
        }
        let chosen = survey.choose(block, model);
        let groups: Vec<Group> =
            survey.groups.into_iter().zip(chosen).filter_map(|(group, is)| is.then_some(group)).collect();
        if !groups.is_empty() {
            hoist(&groups, block, function, context);
        }
        u32::from(!groups.is_empty())
    })
}

impl Survey<'_, '_> {
    /// `unrolled` counts the copies that enclosing loops make of an arm.
    fn statement(&mut self, stmt: &Stmt, at: usize, here: Frequency, unrolled: u32, depth: u32) {
        let (inside, unrolled) = match stmt {
            &Stmt::Inst(value) => return self.instruction(value, at, here, depth > 0),
            Stmt::Branch(branch) => (
                Frequency { copies: unrolled, runs: here.runs * ARMS_RUN / branch.arms.len() as f32 },
                unrolled,
            ),
            Stmt::Loop(repeat) => {
                self.stuck.extend(&repeat.params);
                let trips =
                    induction::unrolled_trips(repeat, self.function, self.context, self.unrolled_trips);
                let trips = trips.unwrap_or(1) as u32;
                (Frequency { runs: here.runs * trips as f32, ..here }, unrolled * trips)
            }
        };
        for inner in stmt.blocks().iter().filter(|_| depth < REACH).flat_map(|block| &block.stmts) {
            self.statement(inner, at, inside, unrolled, depth + 1);
        }
        self.stuck.extend(stmt.results().iter().filter(|_| depth > 0));
    }

    fn instruction(&mut self, value: Value, at: usize, here: Frequency, is_nested: bool) {
        let (function, inst) = (self.function, &self.function[value]);
        if !is_nested && self.groups.is_empty() {
            return;
        } else if inst.args.iter().any(|arg| self.stuck.contains(arg))
            || !self.bound.is_speculable(value, function, self.context.declarations)
                && !speculate::is_division(value, function)
        {
            return self.stuck.extend(is_nested.then_some(value));
        }
        let first_instance =
            |&arg: &Value| self.group_of.get(&arg).map_or(arg, |&group| self.groups[group].instances[0]);
        let mut args: Args = inst.args.iter().map(first_instance).collect();
        if matches!(inst.kind, Kind::Pure(op) if op.commuted() == Some(op)) {
            args[..2].sort();
        }
        let key = (inst.kind, inst.ty, inst.flags, args);
        let group = match self.known.get(&key) {
            Some(&group) => group,
            None if !is_nested => return,
            None => {
                self.known.insert(key, self.groups.len());
                self.groups.push(Group {
                    instances: SmallVec::new(),
                    first: at,
                    frequency: Frequency { copies: 0, runs: 0.0 },
                });
                self.groups.len() - 1
            }
        };
        self.group_of.insert(value, group);
        let Group { instances, frequency, .. } = &mut self.groups[group];
        instances.push(value);
        *frequency = Frequency { copies: frequency.copies + here.copies, runs: frequency.runs + here.runs };
    }

    fn operands(&self, group: usize) -> impl Iterator<Item = usize> {
        self.function[self.groups[group].instances[0]]
            .args
            .iter()
            .filter_map(|arg| self.group_of.get(arg).copied())
    }

    /// For each group, whether to move it: those that save the most for each register, and what they need.
    fn choose(&self, block: &Block, model: &mut CostModel) -> Vec<bool> {
        let (function, declarations) = (self.function, &*self.context.declarations);
        let mut chosen = vec![false; self.groups.len()];
        let pays = |group: &Group| group.frequency.copies > 1 && group.frequency.runs >= 1.0;
        if !self.groups.iter().any(pays) {
            return chosen;
        }
        let own_cost = |group: &Group| match function[group.instances[0]].kind {
            Kind::Pure(_) if pays(group) => estimate::cost(group.instances[0], function, declarations, model),
            _ => 0,
        };
        let costs: Vec<Cost> = self.groups.iter().map(own_cost).collect();
        let mut readers = vec![0; self.groups.len()];
        walk::uses(block, function, &mut |value| {
            self.group_of.get(&value).into_iter().for_each(|&group| readers[group] += 1)
        });
        let mut wanted = Vec::new();
        for (at, group) in self.groups.iter().enumerate().rev().filter(|(_, group)| pays(group)) {
            // A move is free where it is read, and a comparison sets a flag that is dear to keep.
            let is_held = costs[at] > 0 && function[group.instances[0]].ty != Type::BOOL;
            wanted.extend((readers[at] > 0 && is_held).then_some(at));
            if readers[at] == 0 || is_held {
                self.operands(at).for_each(|operand| readers[operand] -= group.instances.len() as i64);
            }
        }
        let (mut room, mut needed) = (model.tuning.hoisted_lanes / 2, Vec::new());
        for at in wanted.into_iter().take(4 * model.tuning.hoisted_lanes) {
            needed.clear();
            needed.extend((!std::mem::replace(&mut chosen[at], true)).then_some(at));
            let mut next = 0;
            while let Some(&group) = needed.get(next) {
                needed.extend(
                    self.operands(group).filter(|&operand| !std::mem::replace(&mut chosen[operand], true)),
                );
                next += 1;
            }
            let saving = |&group: &usize| costs[group] * Cost::from(self.groups[group].frequency.copies - 1);
            let lanes = walk::lanes(function, self.groups[at].instances[0]);
            if lanes <= room && needed.iter().map(saving).sum::<Cost>() >= LEAST_SAVING * lanes as Cost {
                room -= lanes;
            } else {
                needed.iter().for_each(|&group| chosen[group] = false);
            }
        }
        chosen
    }
}

/// Puts a copy of each group before the statement that holds its first instance. The instances are left dead.
fn hoist(groups: &[Group], block: &mut Block, function: &mut Function, context: &mut Context) {
    let (mut renames, mut groups) = (Renames::default(), groups.iter().peekable());
    let mut builder = Builder::new(function, context.declarations);
    for (at, stmt) in std::mem::take(&mut block.stmts).into_iter().enumerate() {
        while let Some(group) = groups.next_if(|group| group.first == at) {
            let mut inst = builder.function[group.instances[0]].clone();
            renames.apply(&mut inst.args);
            builder.location = inst.location;
            let is_safe =
                speculate::is_speculable(group.instances[0], builder.function, builder.declarations);
            let copy = match (inst.kind, &inst.args[..]) {
                (Kind::Pure(op), &[a, b]) if !is_safe => speculate::defuse(op, [a, b], &mut builder),
                _ => {
                    let copy = builder.function.add(inst);
                    builder.stmts.push(Stmt::Inst(copy));
                    copy
                }
            };
            group.instances.iter().for_each(|&instance| renames.set(instance, copy));
        }
        builder.stmts.push(stmt);
    }
    block.stmts = builder.stmts;
    walk::replace_uses(block, function, |value| renames.get(value));
}
