//! Checks what the solver is told of each primitive against the interpreter's arithmetic.

use super::bits::{ieee, laws};
use super::symbolic::{Node, Symbolic};
use super::{Answer, Script, Solver};
use crate::ir::concrete::Concrete;
use crate::ir::meaning::{Domain, is_primitive};
use crate::ir::{Op, Scalar};
use crate::workbench::claim::Logic;
use crate::workbench::typing::overloads;
use crate::workbench::values::Sampler;

fn solver() -> Solver {
    Solver::new("z3", 10 * Solver::BUDGET).unwrap_or_else(|error| panic!("{error}; scripts/test installs it"))
}

#[test]
fn primitives_mean_to_the_solver_what_they_mean_to_the_interpreter() {
    let (solver, mut sampler) = (solver(), Sampler::new(3));
    for &op in Op::ALL.iter().filter(|&&op| is_primitive(op) && op != Op::Fract) {
        let scalar =
            |ty: &crate::ir::Type| ty.shape().filter(|shape| shape.is_scalar()).map(|shape| shape.scalar);
        let typings = overloads(op).iter().filter_map(|overload| {
            Some((
                overload.operands.iter().map(scalar).collect::<Option<Vec<_>>>()?,
                scalar(&overload.result)?,
            ))
        });
        let typings: Vec<(Vec<Scalar>, Scalar)> = typings.collect();
        let (mut terms, mut agreements) = (Symbolic::default(), Vec::new());
        for _ in 0..48 {
            let (from, to) = &typings[sampler.below(typings.len() as u64) as usize];
            let values: Vec<u64> = from.iter().map(|&scalar| sampler.lane(scalar, false)).collect();
            let lanes: Vec<_> =
                from.iter().zip(&values).map(|(&scalar, &bits)| terms.constant(scalar, bits)).collect();
            let mut concrete = Concrete::default();
            let expected = terms.constant(*to, concrete.primitive(op, from[0], *to, &values));
            terms.primitive(op, from[0], *to, &lanes);
            assert_eq!(terms.take_defined().is_some(), concrete.undefined, "{} of {values:x?}", op.name());
            let unfolded = terms.intern(Node::Primitive(op, lanes.into()), *to);
            agreements.extend(
                (!concrete.undefined).then(|| terms.intern(Node::Same([unfolded, expected]), Scalar::BOOL)),
            );
        }
        // The true results are always possible, and where nothing is left to axioms, no others are.
        for script in [true, false].map(|is_abstract| Script::new(&terms, &agreements, is_abstract)) {
            assert!(matches!(solver.solve(&script).unwrap(), Answer::Model(_)), "{}", script.text);
        }
        let all = agreements
            .into_iter()
            .reduce(|a, b| terms.primitive(Op::And, Scalar::BOOL, Scalar::BOOL, &[a, b]));
        let differs = terms.primitive(Op::Not, Scalar::BOOL, Scalar::BOOL, &[all.unwrap()]);
        let script = Script::new(&terms, &vec![differs], false);
        assert!(
            script.has_axioms || matches!(solver.solve(&script).unwrap(), Answer::Impossible),
            "{}",
            script.text
        );
    }
}

#[test]
fn the_laws_of_float_arithmetic_follow_from_ieee_754() {
    let solver = solver();
    for (scalar, format) in
        [(16, "5 11"), (32, "8 24"), (64, "11 53")].map(|(bits, format)| (Scalar::float(bits), format))
    {
        for op in [Op::FAdd, Op::FMul, Op::FDiv] {
            let exact = ieee(op, scalar, scalar, &["a".into(), "b".into()]).unwrap();
            for [premise, result] in laws(op, scalar, "a", "b") {
                let text = format!(
                    "(declare-const a (_ BitVec {0})) (declare-const b (_ BitVec {0}))
                     (assert {premise}) (assert (distinct {exact} ((_ to_fp {format}) {result})))\n",
                    scalar.bits
                );
                let script = Script { text, variables: Vec::new(), tactics: &["qffp"], has_axioms: false };
                assert!(matches!(solver.solve(&script).unwrap(), Answer::Impossible), "{}", script.text);
            }
        }
    }
}
