//! The property tests of the rewrites that are written in Rust, over every operation and its types.

use super::case::{Case, Cases};
use super::replay;
use super::values::Sampler;
use crate::ir::concrete::Concrete;
use crate::ir::{FloatEnv, Number, Op};
use crate::rules::definitions;
use crate::{FloatPolicy, Optimizer, Target};

/// An operation at one of its types, on operands for which it is defined.
pub struct Sample<'s> {
    pub op: Op,
    case: &'s Case,
    pub operands: Vec<Number>,
    pub result: Number,
}

/// Calls `test` on about `count` seeded samples of each numeric operation.
pub fn for_samples(count: usize, mut test: impl FnMut(Sample, &mut Sampler)) {
    let mut sampler = Sampler::new(7);
    for &op in Op::ALL.iter().filter(|&&op| op != Op::Insert) {
        let operands =
            ["?a ", "?b ", "?c ", "?d ", "?e ", "?f "][..op.signature().arity().unwrap_or(3)].concat();
        let text = format!("(rule same ({0} {operands}) ({0} {operands}))", op.name());
        let mut cases = Cases::of(&definitions("", &text).next().unwrap().unwrap().rule).unwrap().list;
        cases.retain(|case| case.terms.iter().all(|(_, ty)| ty.shape().is_some()));
        let mut tested = 0;
        for _ in 0..100 * count {
            let case = &cases[sampler.below(cases.len() as u64) as usize];
            let (operands, shape) = (sampler.inputs(case), case.terms[case.left].1.shape().unwrap());
            if let Some(result) =
                Concrete::defined(FloatEnv::default(), op, shape, &operands.iter().collect::<Vec<_>>())
            {
                test(Sample { op, case, operands, result }, &mut sampler);
                tested += 1;
            }
            if tested == count {
                break;
            }
        }
        assert!(2 * tested >= count, "{} is seldom defined", op.name());
    }
}

#[test]
fn folding_agrees_with_the_interpreter() {
    let optimizer = Optimizer::new(Target::Spirv).float(FloatPolicy::Exact);
    for_samples(12, |Sample { op, case, operands, result }, _| {
        if op.is_machine() {
            return;
        }
        let (shader, ty) =
            (case.shader(&operands, case.left).unwrap_or_else(|| panic!("{op:?}")), result.shape.into());
        let folded = optimizer.run(shader.clone()).unwrap();
        assert!(!folded.module().to_string().contains(&format!("= {} ", op.name())), "{}", folded.module());
        for found in [&shader, folded.module()].map(|module| replay::result(module, ty).unwrap()) {
            assert!(found.same_as(&result), "{} of {operands:?} is {result}, not {found}", op.name());
        }
    });
}

#[test]
fn commuted_operations_are_equal() {
    for_samples(300, |Sample { op, mut operands, result, .. }, _| {
        let Some(commuted) = op.commuted() else { return };
        operands.swap(0, 1);
        let found = Concrete::defined(
            FloatEnv::default(),
            commuted,
            result.shape,
            &operands.iter().collect::<Vec<_>>(),
        );
        assert!(found.is_some_and(|found| found.same_as(&result)), "{} of {operands:?}", commuted.name());
    });
}
