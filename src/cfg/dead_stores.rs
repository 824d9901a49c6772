//! Removes stores that are overwritten on every path before anything can read them.

use super::alias::Place;
use super::forward::MAX_FACTS;
use crate::context::Context;
use crate::ir::{Block, Declarations, ExitKind, Function, Kind, Stmt, Value};

pub fn run(function: &mut Function, context: &mut Context) {
    let mut body = std::mem::take(&mut function.body);
    let mut finder = Finder { function, declarations: context.declarations, removed: 0 };
    finder.block(&mut body, &[]);
    context.applied.add("dead-overwrite", finder.removed);
    function.body = body;
}

struct Finder<'a> {
    function: &'a Function,
    declarations: &'a Declarations,
    removed: u32,
}

impl Finder<'_> {
    /// Whether `overwritten` holds the place, something around it, or each of its `parts`.
    fn is_covered(&self, overwritten: &[Place], place: &Place, parts: Option<u64>) -> bool {
        let is_part = |later: &Place, part: u64| matches!(place.path_to(later), Some(&[index]) if self.function.integer(index, self.declarations) == Some(part));
        overwritten.iter().any(|later| later.path_to(place).is_some())
            || parts.is_some_and(|count| {
                (0..count).all(|part| overwritten.iter().any(|later| is_part(later, part)))
            })
    }

    /// Steps back over an instruction, and says whether it stays.
    fn instruction(&mut self, overwritten: &mut Vec<Place>, value: Value) -> bool {
        let (function, declarations) = (self.function, self.declarations);
        let inst = &function[value];
        match inst.kind {
            Kind::Store => {
                let place = Place::of(function, declarations, inst.args[0]);
                if !place.is_quiet(function, declarations) {
                    return true;
                } else if self.is_covered(
                    overwritten,
                    &place,
                    declarations.member_count(function[inst.args[1]].ty),
                ) {
                    self.removed += 1;
                    return false;
                }
                overwritten.drain(..(overwritten.len() + 1).saturating_sub(MAX_FACTS));
                overwritten.push(place);
            }
            _ if overwritten.is_empty() => {}
            Kind::Load => {
                let read = Place::of(function, declarations, inst.args[0]);
                overwritten.retain(|place| !place.may_overlap(&read, function, declarations));
            }
            Kind::Call(_) | Kind::Intrinsic(_) => {
                overwritten.retain(|place| !place.is_reached_by(inst, function, declarations))
            }
            _ => {}
        }
        true
    }

    /// Gives the places that are overwritten from the start of `block`, given those after its yield.
    fn block(&mut self, block: &mut Block, after: &[Place]) -> Vec<Place> {
        let mut overwritten = if block.exit.kind == ExitKind::Yield { after.to_vec() } else { Vec::new() };
        block.stmts.reverse();
        block.stmts.retain_mut(|stmt| {
            match stmt {
                Stmt::Inst(value) => return self.instruction(&mut overwritten, *value),
                Stmt::Branch(branch) => {
                    let mut arms: Vec<Vec<Place>> =
                        branch.arms.iter_mut().map(|arm| self.block(arm, &overwritten)).collect();
                    overwritten = arms.pop().unwrap_or_default();
                    overwritten.retain(|place| arms.iter().all(|arm| self.is_covered(arm, place, None)));
                }
                Stmt::Loop(repeat) => {
                    self.block(&mut repeat.body, &[]);
                    overwritten.clear();
                }
            }
            true
        });
        block.stmts.reverse();
        overwritten
    }
}
