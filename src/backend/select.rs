//! Chooses a target's instructions, by running its rules on a lowered function.

use super::{Divergence, Spread};
use crate::cfg::dead_code::{self, LiveLanes};
use crate::cfg::{promote, simplify};
use crate::context::Context;
use crate::egraph::{self, Engine};
use crate::ir::{Declarations, Flags, Function, Inst, Kind};
use cranelift_entity::EntitySet;

/// Where the result of an instruction lies, given where the values before it do.
pub type SpreadRule = fn(&Function, &Declarations, &Inst, &Divergence) -> Spread;

pub fn divergence(function: &Function, declarations: &Declarations, rule: SpreadRule) -> Divergence {
    Divergence::of(function, |inst, spreads| rule(function, declarations, inst, spreads))
}

/// Rewrites the function, and gives the lanes of its values that are read. In rules, `uniform` then means that
/// the wave holds a value once. `mark` first adds any operations that only the target's rules match.
pub fn run(
    function: &mut Function,
    context: &mut Context,
    engine: &mut Engine,
    rule: SpreadRule,
    mark: impl FnOnce(&mut Function, &mut Declarations, &Divergence, &mut LiveLanes),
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
    mark(function, context.declarations, &spreads, &mut lanes);
    let takes_position = egraph::writes_position(function, context);
    engine.run(function, &lanes, context, takes_position);
    simplify::run(function, context);
    dead_code::run(function, context)
}
