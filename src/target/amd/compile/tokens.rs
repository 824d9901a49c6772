//! Puts what depends on the active lanes into a form that rules can match: pure operations on an exec token.

use super::survey::opcode_of;
use crate::backend::{Divergence, Spread};
use crate::cfg::dead_code::LiveLanes;
use crate::ir::{
    Block, Builder, Declarations, Flags, Function, Inst, Intrinsic, Kind, Number, Op, Stmt, Type, Value, spv,
};

/// The pattern, as [`Op::SourceLane`] reads it, of a shuffle that DPP can make.
pub fn pattern(function: &Function, declarations: &Declarations, inst: &Inst) -> Option<u32> {
    match (opcode_of(declarations, inst)?, function.integer(*inst.args.get(2)?, declarations)? as u32) {
        (spv::Op::GroupNonUniformShuffleXor, mask @ 1..16) => Some(mask),
        (spv::Op::GroupNonUniformQuadBroadcast, lane @ 0..4) => Some(0x30 | lane),
        _ => None,
    }
}

pub fn is_token(declarations: &Declarations, inst: &Inst) -> bool {
    matches!(inst.kind, Kind::Intrinsic(id) if declarations.intrinsics[id].is_exec_token())
}

/// Marks the masks that the wave tests as a whole, and so must not have stray bits, and the shuffles of [`pattern`].
///
/// A shuffle stays behind as its token's argument, for readers that find other lanes active.
pub fn mark(
    function: &mut Function,
    declarations: &mut Declarations,
    spreads: &Divergence,
    lanes: &mut LiveLanes,
) {
    let (mut body, first_new) = (std::mem::take(&mut function.body), function.values.len());
    let mut builder = Builder::new(function, declarations);
    body.for_each_block_mut(&mut |block| mark_block(block, &mut builder, spreads));
    function.body = body;
    function.values.keys().skip(first_new).for_each(|value| lanes[value] = 1);
}

fn token(builder: &mut Builder, args: &[Value], flags: Flags) -> Value {
    let kind = Kind::Intrinsic(builder.declarations.intrinsics.intern(Intrinsic::exec_token()));
    let token = builder.push(kind, Type::BOOL, args);
    builder.function[token].flags = flags;
    token
}

fn clear_inactive(builder: &mut Builder, mask: Value) -> Value {
    let exec = token(builder, &[], Flags::PER_WAVE);
    builder.pure(Op::ActiveOnly, Type::BOOL, &[mask, exec])
}

fn mark_block(block: &mut Block, builder: &mut Builder, spreads: &Divergence) {
    use spv::Op::{GroupNonUniformAny, GroupNonUniformBallot};
    for mut stmt in std::mem::take(&mut block.stmts) {
        match &mut stmt {
            Stmt::Branch(branch) if spreads[branch.selector] == Spread::Uniform => {
                branch.selector = clear_inactive(builder, branch.selector);
            }
            &mut Stmt::Inst(value) => {
                let inst = &builder.function[value];
                if let Some(GroupNonUniformAny | GroupNonUniformBallot) =
                    opcode_of(builder.declarations, inst)
                {
                    let mask = inst.args[1];
                    builder.function[value].args[1] = clear_inactive(builder, mask);
                } else if let Some(pattern) = pattern(builder.function, builder.declarations, inst) {
                    let (inst, pattern) = (inst.clone(), builder.number(Number::index(pattern)));
                    let (ty, source) = (inst.ty, inst.args[1]);
                    let shuffle = builder.function.add(inst);
                    builder.stmts.push(Stmt::Inst(shuffle));
                    let exec = token(builder, &[shuffle], Flags::PER_LANE);
                    builder.function[value] =
                        Inst::new(Kind::Pure(Op::LaneMove), ty, &[source, pattern, exec]);
                }
            }
            _ => {}
        }
        builder.stmts.push(stmt);
    }
    block.stmts = std::mem::take(&mut builder.stmts);
}
