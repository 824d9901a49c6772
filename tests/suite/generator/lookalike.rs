//! Grows expressions like the left sides of the built-in rules, which chance alone would seldom do.
//!
//! Conditions are left to chance, and some parts stray from the pattern, to try where a rule must not fire.

use super::grow::{Grower, apply};
use super::lower::WHOLE_LIMIT;
use super::program::{Expr, Floats};
use shaderegg::ir::{Class, Number, Shape};
use shaderegg::rules::{Expr as Pattern, Rule, RuleSet};
use std::sync::LazyLock;

/// How often types are drawn for one rule before another is chosen.
const TRIES: usize = 40;

/// Phis come from a program's loops and branches, not from its expressions.
fn has_phi(pattern: &Pattern) -> bool {
    matches!(pattern, Pattern::Op(op, _) if op.is_phi()) || pattern.operands().iter().any(has_phi)
}

impl Grower<'_> {
    pub fn lookalike(&mut self) -> Expr {
        static RULES: LazyLock<Vec<Rule>> = LazyLock::new(|| {
            RuleSet::built_in().iter().filter(|rule| !has_phi(&rule.left)).cloned().collect()
        });
        loop {
            let rule = self.source.choose(&RULES).unwrap();
            for _ in 0..TRIES {
                let shape = self.new_shape();
                if let Some(expr) = self.instance(&rule.left, shape, &mut vec![None; rule.variables.len()]) {
                    return expr;
                }
            }
        }
    }

    fn free(&mut self, shape: Shape) -> Expr {
        match self.below(6) {
            0 | 1 => self.constant(shape),
            2 => self.expr(shape, 1),
            _ => self.input(shape),
        }
    }

    fn instance(&mut self, pattern: &Pattern, shape: Shape, bound: &mut [Option<Expr>]) -> Option<Expr> {
        match pattern {
            Pattern::Var(_) | Pattern::Literal(_) if self.one_in(16) => Some(self.free(shape)),
            Pattern::Var(index) => Some(bound[*index].get_or_insert_with(|| self.free(shape)).clone())
                .filter(|e| e.shape == shape),
            Pattern::Literal(literal) => {
                let number = Number::splat(shape, literal.lane(shape.scalar)?);
                let is_whole =
                    || number.floats().all(|lane| lane.fract() == 0.0 && lane.abs() <= WHOLE_LIMIT);
                let fits = self.floats == Floats::Any || shape.scalar.class != Class::Float || is_whole();
                fits.then(|| Expr::constant(number))
            }
            Pattern::Op(op, patterns) => {
                let (shapes, indices) = self.operands(*op, shape)?;
                let operand = |(at, &shape): (usize, &Shape)| match patterns.get(at) {
                    None | Some(Pattern::Rest) => Some(self.free(shape)),
                    Some(pattern) => self.instance(pattern, shape, bound),
                };
                let args: Vec<Expr> = shapes.iter().enumerate().map(operand).collect::<Option<_>>()?;
                Some(apply(*op, shape, args.into_iter().chain(indices).collect()))
            }
            _ => self.instance(pattern.operands().first()?, shape, bound),
        }
    }
}
