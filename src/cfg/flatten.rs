//! If-conversion: a small branch whose arms are safe to run becomes selects.

use super::{alias, estimate, walk};
use crate::context::Context;
use crate::ir::{Args, Branch, Declarations, ExitKind, Flags, Function, Kind, Op, Stmt, Value, spv};
use crate::target::CostModel;

pub fn run(function: &mut Function, context: &mut Context, model: &mut CostModel) -> bool {
    walk::each_block(function, context, "if-conversion", |block, function, context| {
        let mut changes = 0;
        for stmt in std::mem::take(&mut block.stmts) {
            let is_worthwhile = walk::as_if(&stmt, function)
                .is_some_and(|branch| pays(branch, function, context.declarations, model));
            let branch = match stmt {
                Stmt::Branch(branch) if is_worthwhile => branch,
                _ => {
                    block.stmts.push(stmt);
                    continue;
                }
            };
            block.stmts.extend(branch.arms.iter().flat_map(|arm| arm.stmts.iter().cloned()));
            for (at, &phi) in branch.results.iter().enumerate() {
                let args = [branch.selector, branch.arms[0].exit.args[at], branch.arms[1].exit.args[at]];
                function[phi].location = function[branch.selector].location;
                (function[phi].kind, function[phi].args) = (Kind::Pure(Op::Select), Args::from_slice(&args));
                block.stmts.push(Stmt::Inst(phi));
            }
            changes += 1;
        }
        changes
    })
}

/// Whether an instruction may run where it would not have.
pub fn is_speculable(value: Value, function: &Function, declarations: &Declarations) -> bool {
    use spv::StorageClass::{Input, PushConstant};
    let inst = &function[value];
    // A descriptor need not be bound unless it is used, and an index may be out of range.
    let is_always_there = |pointer: Value| {
        let place = alias::Place::of(function, declarations, pointer);
        let mut ty = declarations
            .pointee(function[place.root].ty)
            .filter(|(storage, _)| matches!(storage, Input | PushConstant))
            .map(|(_, ty)| ty);
        for &index in &place.indices {
            ty = ty
                .filter(|&ty| declarations.member_count(ty).is_some())
                .and_then(|ty| declarations.member(ty, function.integer(index, declarations)?));
        }
        ty.is_some() && alias::is_read_only(function, declarations, pointer)
    };
    match inst.kind {
        // Overflow is undefined behaviour under these marks.
        _ if inst.flags.intersects(Flags::NSW | Flags::NUW) => false,
        Kind::Pure(op) => {
            op.is_total(inst.args.get(1).and_then(|&divisor| function.number(divisor, declarations)))
        }
        Kind::Access => is_always_there(value),
        Kind::Load => is_always_there(inst.args[0]),
        _ => false,
    }
}

fn pays(branch: &Branch, function: &Function, declarations: &Declarations, model: &mut CostModel) -> bool {
    // Before SPIR-V 1.4, a select takes scalars and vectors only.
    let is_selectable = |&phi: &Value| function[phi].ty.shape().is_some_and(|shape| !shape.is_matrix());
    if branch.control.contains(spv::SelectionControl::DONT_FLATTEN)
        || branch.arms.iter().any(|arm| arm.exit.kind != ExitKind::Yield)
        || !branch.results.iter().all(is_selectable)
    {
        return false;
    }
    let is_hinted = branch.control.contains(spv::SelectionControl::FLATTEN);
    let mut cost = 0;
    branch.arms.iter().flat_map(|arm| &arm.stmts).all(|stmt| match *stmt {
        Stmt::Inst(value) if is_speculable(value, function, declarations) => {
            cost += estimate::cost(value, function, declarations, model);
            is_hinted || cost <= model.tuning.flatten_cost
        }
        _ => false,
    })
}
