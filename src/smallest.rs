//! Looks for the smallest binary. What a pass adds, later ones often take away, so each plan is simply tried.

use crate::cfg::walk;
use crate::ir::{FuncId, Module, spv};
use crate::optimizer::Attempt;
use crate::stats::Applied;
use crate::{Error, Optimizer};
use cranelift_entity::SecondaryMap;

/// The phases that copy code, or spell out its lanes.
const COPYING: [&str; 5] = ["regroup", "unroll", "peel-initial-if", "peel-initial-break", "split-alu-of-phi"];
/// A function of at most this many statements is no larger than a call with its arguments.
const TINY: usize = 12;

pub fn run(optimizer: &Optimizer, mut module: Module, applied: Applied) -> Result<Attempt, Error> {
    let mut sparing = applied.clone();
    sparing.disabled.extend(COPYING);
    let mut attempts = vec![optimizer.attempt(module.clone(), applied, |_| {})?];
    if COPYING.iter().any(|&phase| attempts[0].applied.counts.contains_key(phase)) {
        attempts.push(optimizer.attempt(module.clone(), sparing.clone(), |_| {})?);
    }
    let shared = shared_functions(&module);
    // Shaders that compute one position must agree on it, so none of them may compute it behind a call.
    if !shared.is_empty() && !has_position(&module) {
        let toggle = |module: &mut Module| {
            shared.iter().for_each(|&id| module.functions[id].control ^= spv::FunctionControl::DONT_INLINE);
        };
        toggle(&mut module);
        attempts.push(optimizer.attempt(module, sparing, toggle)?);
    }
    Ok(attempts.into_iter().min_by_key(|attempt| attempt.spirv.len()).expect("the first attempt"))
}

/// The functions of some size that inlining would copy.
fn shared_functions(module: &Module) -> Vec<FuncId> {
    let (mut live, mut calls) = (module.live_functions(), SecondaryMap::<FuncId, u32>::new());
    live.iter().flat_map(|&id| module.functions[id].callees()).for_each(|callee| calls[callee] += 1);
    let hints = spv::FunctionControl::INLINE | spv::FunctionControl::DONT_INLINE;
    live.retain(|&id| {
        let function = &module.functions[id];
        calls[id] > 1 && !function.control.intersects(hints) && walk::size(&function.body) > TINY
    });
    live
}

fn has_position(module: &Module) -> bool {
    let declarations = &module.declarations;
    let annotations = declarations.globals.values().map(|global| &global.annotations);
    let annotations = annotations.chain(declarations.types.values().map(|def| &def.annotations)).flatten();
    annotations
        .filter_map(|raw| raw.as_decoration())
        .any(|(_, which, value)| which == spv::Decoration::BuiltIn && value == spv::BuiltIn::Position as u32)
}
