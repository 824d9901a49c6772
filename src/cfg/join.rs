//! Moves what every arm of a branch ends by doing to after it: `phi(f(a), f(b))` becomes `f(phi(a, b))`.

use super::{estimate, walk};
use crate::context::Context;
use crate::ir::{
    Args, Block, Branch, Declarations, Effect, ExitKind, Flags, Function, Inst, Kind, Op, Scalar, Stmt, Value,
};
use crate::target::{CostModel, INSTRUCTION};
use hashbrown::HashMap;
use std::collections::BinaryHeap;

/// Joining a boolean takes this many instructions, since it is kept as a mask of lanes.
const MASK_MOVES: u64 = 4;

pub fn run(function: &mut Function, context: &mut Context, model: &mut CostModel) -> bool {
    if reads_ended_lanes(&function.body, function, context.declarations, &mut false) {
        return false;
    }
    walk::each_block(function, context, "factor-phi", |block, function, context| {
        let mut changes = 0;
        if block.stmts.iter().any(|stmt| matches!(stmt, Stmt::Branch(branch) if !branch.results.is_empty())) {
            for mut stmt in std::mem::take(&mut block.stmts) {
                let mut after = Vec::new();
                if let Stmt::Branch(branch) = &mut stmt {
                    let steps = common_ending(branch, function, context.declarations, model);
                    after = move_out(&steps, branch, function);
                }
                changes += u32::from(!after.is_empty());
                block.stmts.extend([stmt].into_iter().chain(after));
            }
        }
        changes
    })
}

/// Whether a derivative follows a `kill`. That is undefined but common, and it reads what the ended invocations
/// computed from phis which they never reached.
fn reads_ended_lanes(
    block: &Block,
    function: &Function,
    declarations: &Declarations,
    has_ended: &mut bool,
) -> bool {
    let reads = block.stmts.iter().any(|stmt| match *stmt {
        Stmt::Inst(value) => {
            *has_ended && matches!(function[value].kind, Kind::Intrinsic(id) if declarations.intrinsics[id].effect == Effect::Lanes)
        }
        _ => stmt.blocks().iter().any(|inner| reads_ended_lanes(inner, function, declarations, has_ended)),
    });
    *has_ended |= matches!(block.exit.kind, ExitKind::Terminate(_));
    reads
}

/// A value from each arm that reaches the join.
type Row = Args;

/// One operation that each arm performs, on a row of values for each operand.
struct Step {
    row: Row,
    operands: Vec<Row>,
}

fn joining(branch: &Branch) -> impl Iterator<Item = &Block> {
    branch.arms.iter().filter(|arm| arm.exit.kind == ExitKind::Yield)
}

fn result_row(branch: &Branch, at: usize) -> Row {
    joining(branch).map(|arm| arm.exit.args[at]).collect()
}

fn is_one_value(row: &Row) -> bool {
    row.iter().all(|&value| value == row[0])
}

/// The rows of operands, if all of a row are one operation whose operands can be joined instead.
fn operand_rows(row: &Row, function: &Function, declarations: &Declarations) -> Option<Vec<Row>> {
    let first = &function[row[0]];
    let Kind::Pure(op) = first.kind else { return None };
    let form = |inst: &Inst| (inst.kind, inst.ty, inst.flags, inst.args.len());
    if row.iter().any(|&value| form(&function[value]) != form(first))
        || first.flags.contains(Flags::NONUNIFORM)
    {
        return None;
    }
    let mut rows = vec![Row::new(); first.args.len()];
    for &value in row {
        let mut args = function[value].args.clone();
        let likeness =
            |a: Value, b: Value| u32::from(a == b) + u32::from(function[a].kind == function[b].kind);
        let fit = |a: Value, b: Value| likeness(a, first.args[0]) + likeness(b, first.args[1]);
        if op.commuted() == Some(op) && fit(args[1], args[0]) > fit(args[0], args[1]) {
            args.swap(0, 1);
        }
        rows.iter_mut().zip(args).for_each(|(row, arg)| row.push(arg));
    }
    // Most operations are far cheaper, or only legal, with a constant where they have one.
    let takes_any_constant =
        matches!(op, Op::FAdd | Op::FSub | Op::FMul | Op::IAdd | Op::Construct | Op::Select);
    let may_join = |row: &Row| {
        let ty = function[row[0]].ty;
        let is_alike = |&value: &Value| {
            function[value].ty == ty
                && (takes_any_constant || !matches!(function[value].kind, Kind::Const(_)))
        };
        is_one_value(row)
            || ty.shape().is_some() && walk::may_be_phi(ty, declarations) && row.iter().all(is_alike)
    };
    rows.iter().all(may_join).then_some(rows)
}

/// The steps that save the most, last first.
fn common_ending(
    branch: &Branch,
    function: &Function,
    declarations: &Declarations,
    model: &mut CostModel,
) -> Vec<Step> {
    let rows = || (0..branch.results.len()).map(|at| result_row(branch, at));
    if joining(branch).count() < 2 || rows().all(|row| operand_rows(&row, function, declarations).is_none()) {
        return Vec::new();
    }
    // For each instruction at the top level of an arm: its index, and how often the arm reads it.
    let mut places: HashMap<Value, (usize, u32)> = HashMap::new();
    for arm in joining(branch) {
        let values = arm
            .stmts
            .iter()
            .enumerate()
            .flat_map(|(at, stmt)| stmt.results().iter().map(move |&value| (value, (at, 0))));
        places.extend(values);
        walk::uses(arm, function, &mut |value| {
            places.get_mut(&value).into_iter().for_each(|place| place.1 += 1)
        });
    }
    let phi_cost = |row: &Row| {
        let shape = function[row[0]].ty.shape();
        let moves = if shape.is_some_and(|shape| shape.scalar == Scalar::BOOL) { MASK_MOVES } else { 1 };
        (shape.map_or(1, |shape| shape.lanes()) as u64 * moves * INSTRUCTION) as i64
    };
    let (mut reads, mut pending) = (HashMap::<Row, u32>::new(), BinaryHeap::new());
    // Notes a read of a row, and gives the cost of the phi if that needs a new one.
    let read = |row: &Row, reads: &mut HashMap<Row, u32>, pending: &mut BinaryHeap<(usize, Row)>| {
        let count = reads.entry(row.clone()).or_default();
        *count += 1;
        let is_new = *count == 1 && !is_one_value(row);
        pending.extend(places.get(&row[0]).filter(|_| is_new).map(|&(at, _)| (at, row.clone())));
        if is_new { phi_cost(row) } else { 0 }
    };
    rows().for_each(|row| _ = read(&row, &mut reads, &mut pending));
    let (mut steps, mut saving, mut best) = (Vec::new(), 0, (0, 0));
    while let Some((_, row)) = pending.pop() {
        let has_no_other_reader =
            row.iter().all(|value| places.get(value).is_some_and(|place| place.1 == reads[&row]));
        let Some(operands) = operand_rows(&row, function, declarations).filter(|_| has_no_other_reader)
        else {
            continue;
        };
        let is_product = |row: &Row| function[row[0]].kind == Kind::Pure(Op::FMul) && !is_one_value(row);
        let is_fused = matches!(function[row[0]].kind, Kind::Pure(Op::FAdd | Op::FSub))
            && operands.iter().any(is_product);
        let cost = if is_fused { 0 } else { estimate::cost(row[0], function, declarations, model) };
        saving += (cost * (row.len() as u64 - 1)) as i64 + phi_cost(&row);
        saving -= operands.iter().map(|row| read(row, &mut reads, &mut pending)).sum::<i64>();
        steps.push(Step { row, operands });
        best = if saving > best.0 && cost > 0 { (saving, steps.len()) } else { best };
    }
    steps.truncate(best.1);
    steps
}

/// Gives the statements that follow the branch. The steps in its arms are left dead.
fn move_out(steps: &[Step], branch: &mut Branch, function: &mut Function) -> Vec<Stmt> {
    if steps.is_empty() {
        return Vec::new();
    }
    let results: Vec<(Row, Value)> =
        branch.results.iter().enumerate().map(|(at, &phi)| (result_row(branch, at), phi)).collect();
    let (mut joined, mut phis, mut after) = (HashMap::<Row, Value>::new(), Vec::new(), Vec::new());
    let mut join =
        |row: &Row, joined: &mut HashMap<Row, Value>, function: &mut Function| match is_one_value(row) {
            true => row[0],
            false => *joined.entry(row.clone()).or_insert_with(|| {
                phis.push((row.clone(), function.phi(function[row[0]].ty)));
                phis[phis.len() - 1].1
            }),
        };
    for Step { row, operands } in steps.iter().rev() {
        let args = operands.iter().map(|row| join(row, &mut joined, function)).collect();
        let value = function.add(Inst { args, ..function[row[0]].clone() });
        joined.insert(row.clone(), value);
        after.push(Stmt::Inst(value));
    }
    for (row, result) in results {
        let args = Args::from_slice(&[join(&row, &mut joined, function)]);
        (function[result].kind, function[result].args) = (Kind::Pure(Op::Copy), args);
        after.push(Stmt::Inst(result));
    }
    for (at, arm) in branch.arms.iter_mut().filter(|arm| arm.exit.kind == ExitKind::Yield).enumerate() {
        arm.exit.args = phis.iter().map(|(row, _)| row[at]).collect();
    }
    branch.results = phis.into_iter().map(|(_, phi)| phi).collect();
    after
}
