//! The programs of a default run hold each awkward shape, and give each control-flow optimisation work.

use super::program::{Action, Expr, Node, Stmt};
use super::{SLICE, program};
use crate::support::{optimise, read};
use rayon::prelude::*;
use shaderegg::ir::spv;
use shaderegg::{Optimizer, Target};
use std::collections::BTreeMap;

/// In how many programs each must occur, so that a new rule does not change the verdict by chance.
const OFTEN: usize = 3;

const SHAPES: &str = "first-trip-flag nested-break nested-continue early-return discard fall-through \
    divergent-derivative divergent-subgroup-operation";

const IDS: &str = "bcsel-of-phi split-alu-of-phi peel-initial-if peel-initial-break last-continue loop-terminator \
    merge-breaks invert-empty-then if-merge known-condition known-condition-alu known-equal phi-is-condition \
    trivial-phi unroll if-conversion hoist sink load-reuse store-forwarding dead-overwrite inline constant-branch \
    single-trip-loop";

/// Checks that each of `wanted` is among what `survey` finds, for enough seeds.
fn each_is_frequent(wanted: &str, survey: fn(u64) -> Vec<String>) {
    let found: Vec<_> = (0..SLICE).into_par_iter().map(survey).collect();
    let count = |name: &str| found.iter().filter(|names| names.iter().any(|found| found == name)).count();
    let counts: BTreeMap<_, _> = wanted.split_whitespace().map(|name| (name, count(name))).collect();
    assert!(counts.values().all(|&count| count >= OFTEN), "some are rare: {counts:?}");
}

/// What surrounds a statement.
#[derive(Clone, Copy, Default)]
struct Around {
    is_fragment: bool,
    loops: usize,
    is_in_switch: bool,
    is_conditional: bool,
    is_divergent: bool,
}

fn nodes(expr: &Expr) -> Vec<&Node> {
    expr.args.iter().flat_map(nodes).chain([&expr.node]).collect()
}

fn shapes(stmts: &[Stmt], around: Around, found: &mut Vec<&str>) {
    use spv::Op::{DPdx, DPdxCoarse, DPdy, DPdyFine, Fwidth};
    for stmt in stmts {
        let nodes: Vec<_> = stmt.exprs.iter().flat_map(nodes).collect();
        found.extend(nodes.iter().filter_map(|node| match node {
            Node::IsFirstTrip(0) if around.loops > 0 => Some("first-trip-flag"),
            Node::Lanes(DPdx | DPdy | DPdxCoarse | DPdyFine | Fwidth) if around.is_divergent => {
                Some("divergent-derivative")
            }
            Node::Lanes(_) if around.is_divergent => Some("divergent-subgroup-operation"),
            _ => None,
        }));
        found.extend(match stmt.action {
            Action::Break if around.loops > 1 && !around.is_in_switch => Some("nested-break"),
            Action::Continue if around.loops > 1 => Some("nested-continue"),
            Action::Return if around.is_conditional => Some("early-return"),
            Action::Discard(_) if around.is_fragment => Some("discard"),
            Action::Switch { falls, .. } if falls & 1 == 1 && stmt.blocks.len() > 1 => Some("fall-through"),
            _ => None,
        });
        let is_divergent = around.is_divergent || nodes.iter().any(|node| matches!(node, Node::Varying));
        let inner = Around { is_conditional: true, is_divergent, ..around };
        let (blocks, inner) = match stmt.action {
            // The second block is the continue construct, in which jumps are left out.
            Action::Loop { .. } => {
                (&stmt.blocks[..1], Around { loops: around.loops + 1, is_in_switch: false, ..inner })
            }
            Action::Switch { .. } => (&stmt.blocks[..], Around { is_in_switch: true, ..inner }),
            _ => (&stmt.blocks[..], inner),
        };
        blocks.iter().for_each(|block| shapes(block, inner, found));
    }
}

#[test]
fn programs_hold_each_shape() {
    each_is_frequent(SHAPES, |seed| {
        let (program, mut found) = (program(seed), Vec::new());
        shapes(&program.main, Around { is_fragment: program.is_fragment, ..Around::default() }, &mut found);
        found.into_iter().map(str::to_owned).collect()
    });
}

#[test]
fn programs_give_each_control_flow_optimisation_work() {
    each_is_frequent(IDS, |seed| {
        let module = read(&program(seed).to_spirv()).unwrap();
        optimise(&Optimizer::new(Target::Gfx1030), &module).unwrap().stats().applied.keys().cloned().collect()
    });
}
