//! If-conversion: a small branch whose arms are safe to run becomes selects.

use super::speculate::is_speculable;
use super::{estimate, walk};
use crate::context::Context;
use crate::ir::{Args, Branch, Declarations, ExitKind, Function, Kind, Op, Stmt, Value, spv};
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
