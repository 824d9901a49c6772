//! Replaces a load by what an earlier store wrote there, or an earlier load read.

use super::Renames;
use super::alias::{self, Place};
use crate::context::Context;
use crate::ir::{Block, Builder, Function, Kind, Stmt, Type, Value, spv};

/// The oldest facts are forgotten beyond this many, which keeps the pass linear.
pub const MAX_FACTS: usize = 32;

/// For facts from loads, and from stores.
pub const IDS: [&str; 2] = ["load-reuse", "store-forwarding"];

/// Says whether it replaced any load.
pub fn run(function: &mut Function, context: &mut Context) -> bool {
    let mut body = std::mem::take(&mut function.body);
    let is_allowed = IDS.map(|id| context.applied.allows(id));
    let builder = Builder::new(function, context.declarations);
    let mut forwarder = Forwarder { builder, renames: Renames::default(), is_allowed, counts: [0; 2] };
    forwarder.block(&mut body, Vec::new());
    let counts = forwarder.counts;
    function.body = body;
    IDS.iter().zip(counts).for_each(|(id, count)| context.applied.add(id, count));
    counts != [0; 2]
}

/// What a place is known to hold.
#[derive(Clone)]
struct Fact {
    place: Place,
    value: Value,
    is_stored: bool,
}

struct Forwarder<'a> {
    builder: Builder<'a>,
    renames: Renames,
    is_allowed: [bool; 2],
    counts: [u32; 2],
}

impl Forwarder<'_> {
    /// Forgets what `value` may overwrite.
    fn clobber(&self, facts: &mut Vec<Fact>, value: Value) {
        let (function, declarations) = (&*self.builder.function, &*self.builder.declarations);
        let inst = &function[value];
        match inst.kind {
            _ if facts.is_empty() => {}
            Kind::Store => {
                let written = Place::of(function, declarations, self.renames.get(inst.args[0]));
                facts.retain(|fact| !fact.place.may_overlap(&written, function, declarations));
            }
            Kind::Call(_) | Kind::Intrinsic(_) => {
                facts.retain(|fact| !fact.place.is_reached_by(inst, function, declarations))
            }
            _ => {}
        }
    }

    fn recall(&mut self, facts: &[Fact], place: &Place) -> Option<Value> {
        let (function, declarations) = (&*self.builder.function, &*self.builder.declarations);
        let (fact, path) =
            facts.iter().rev().filter(|fact| self.is_allowed[usize::from(fact.is_stored)]).find_map(
                |fact| {
                    let (mut ty, mut path) = (function[fact.value].ty, Vec::new());
                    for &index in fact.place.path_to(place)? {
                        let index = function.integer(index, declarations)?;
                        // A module that can only store narrow types cannot take their vectors apart.
                        ty = declarations
                            .member(ty, index)
                            .filter(|ty| ty.shape().is_none_or(|shape| shape.scalar.bits >= 32))?;
                        path.push(index as u32);
                    }
                    Some((fact, path))
                },
            )?;
        self.counts[usize::from(fact.is_stored)] += 1;
        Some(path.into_iter().fold(fact.value, |whole, index| self.builder.extract(whole, index)))
    }

    /// What an output vector that was known holds after a store to one of its lanes.
    fn updated_vector(&mut self, facts: &[Fact], store: Value) -> Option<Fact> {
        let (function, declarations) = (&*self.builder.function, &*self.builder.declarations);
        let (Kind::Store, &[pointer, stored]) = (function[store].kind, &function[store].args[..]) else {
            return None;
        };
        let (spv::StorageClass::Output, Type::F32) = declarations.pointee(function[pointer].ty)? else {
            return None;
        };
        let mut vector = Place::of(function, declarations, pointer);
        let lane = function.integer(vector.indices.pop()?, declarations)?;
        let has_lane =
            |fact: &&Fact| function[fact.value].ty.shape().is_some_and(|shape| lane < shape.rows.into());
        let known = facts.iter().rfind(|fact| fact.place == vector).filter(has_lane)?;
        Some(Fact {
            place: vector,
            value: self.builder.insert(known.value, stored, &[lane as u32]),
            is_stored: true,
        })
    }

    fn instruction(&mut self, facts: &mut Vec<Fact>, value: Value) {
        self.renames.apply(&mut self.builder.function[value].args);
        let updated = self.updated_vector(facts, value);
        self.clobber(facts, value);
        facts.extend(updated);
        let (function, declarations) = (&*self.builder.function, &*self.builder.declarations);
        let inst = &function[value];
        if matches!(inst.kind, Kind::Load | Kind::Store)
            && !alias::is_read_only(function, declarations, inst.args[0])
        {
            let place = Place::of(function, declarations, inst.args[0]);
            let (stored, flags) = (inst.args.get(1).copied(), inst.flags);
            if place.is_quiet(function, declarations) {
                if let Some(known) = stored.is_none().then(|| self.recall(facts, &place)).flatten() {
                    let known = self.builder.keeping_nonuniform(known, flags);
                    return self.renames.set(value, known);
                }
                facts.drain(..(facts.len() + 1).saturating_sub(MAX_FACTS));
                facts.push(Fact { place, value: stored.unwrap_or(value), is_stored: stored.is_some() });
            }
        }
        self.builder.stmts.push(Stmt::Inst(value));
    }

    fn block(&mut self, block: &mut Block, mut facts: Vec<Fact>) {
        let outer = std::mem::replace(&mut self.builder.stmts, Vec::with_capacity(block.stmts.len()));
        for mut stmt in std::mem::take(&mut block.stmts) {
            match &mut stmt {
                Stmt::Inst(value) => {
                    self.instruction(&mut facts, *value);
                    continue;
                }
                Stmt::Branch(branch) => {
                    branch.selector = self.renames.get(branch.selector);
                    branch.arms.iter_mut().for_each(|arm| self.block(arm, facts.clone()));
                    self.clobber_all(&mut facts, &branch.arms);
                }
                Stmt::Loop(repeat) => {
                    self.renames.apply(&mut repeat.inits);
                    self.clobber_all(&mut facts, std::slice::from_ref(&repeat.body));
                    self.block(&mut repeat.body, facts.clone());
                }
            }
            self.builder.stmts.push(stmt);
        }
        self.renames.apply(&mut block.exit.args);
        block.stmts = std::mem::replace(&mut self.builder.stmts, outer);
    }

    fn clobber_all(&self, facts: &mut Vec<Fact>, blocks: &[Block]) {
        for block in blocks {
            if !facts.is_empty() {
                block.for_each_inst(&mut |value| self.clobber(facts, value));
            }
        }
    }
}
