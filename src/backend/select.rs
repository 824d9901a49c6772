//! Chooses a target's instructions, by running its rules on a lowered function.

use super::{Divergence, Spread};
use crate::cfg::dead_code::{self, LiveLanes};
use crate::cfg::{promote, simplify};
use crate::context::Context;
use crate::egraph::{self, Engine};
use crate::ir::{Block, Declarations, Flags, Function, Inst, Kind, Op, Stmt, Type, Value, spv};
use cranelift_entity::EntitySet;

/// Where the result of an instruction lies, given where the values before it do.
pub type SpreadRule = fn(&Function, &Declarations, &Inst, &Divergence) -> Spread;

pub fn divergence(function: &Function, declarations: &Declarations, rule: SpreadRule) -> Divergence {
    Divergence::of(function, |inst, spreads| rule(function, declarations, inst, spreads))
}

/// Rewrites the function, and gives the lanes of its values that are read. In rules, `uniform` then means that
/// the wave holds a value once.
pub fn run(
    function: &mut Function,
    context: &mut Context,
    engine: &mut Engine,
    rule: SpreadRule,
) -> LiveLanes {
    let _span = tracing::info_span!("select").entered();
    promote::run(function, &EntitySet::new(), context);
    simplify::run(function, context);
    let mut lanes = dead_code::run(function, context);
    let spreads = divergence(function, context.declarations, rule);
    for (value, inst) in
        function.values.iter_mut().filter(|(_, inst)| matches!(inst.kind, Kind::Phi | Kind::Intrinsic(_)))
    {
        inst.flags |= if spreads[value] == Spread::Scalar { Flags::PER_WAVE } else { Flags::PER_LANE };
    }
    let mut body = std::mem::take(&mut function.body);
    body.for_each_block_mut(&mut |block| {
        clear_inactive_lanes(block, function, context.declarations, &spreads, &mut lanes)
    });
    function.body = body;
    let takes_position = egraph::writes_position(function, context);
    engine.run(function, &lanes, context, takes_position);
    simplify::run(function, context);
    dead_code::run(function, context)
}

/// Marks the lane masks that the wave tests as a whole, and so must not have stray bits.
fn clear_inactive_lanes(
    block: &mut Block,
    function: &mut Function,
    declarations: &Declarations,
    spreads: &Divergence,
    lanes: &mut LiveLanes,
) {
    let mut clear = |function: &mut Function, mask: Value, stmts: &mut Vec<Stmt>| {
        let cleared = function.add(Inst::new(Kind::Pure(Op::ActiveOnly), Type::BOOL, &[mask]));
        lanes[cleared] = 1;
        stmts.push(Stmt::Inst(cleared));
        cleared
    };
    let votes = |kind: Kind| {
        let Kind::Intrinsic(id) = kind else { return false };
        matches!(
            declarations.intrinsics[id].raw.opcode,
            spv::Op::GroupNonUniformAny | spv::Op::GroupNonUniformBallot
        )
    };
    for mut stmt in std::mem::take(&mut block.stmts) {
        match &mut stmt {
            Stmt::Branch(branch) if spreads[branch.selector] == Spread::Uniform => {
                branch.selector = clear(function, branch.selector, &mut block.stmts);
            }
            &mut Stmt::Inst(value) if votes(function[value].kind) => {
                function[value].args[1] = clear(function, function[value].args[1], &mut block.stmts);
            }
            _ => {}
        }
        block.stmts.push(stmt);
    }
}
