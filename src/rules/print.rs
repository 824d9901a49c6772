//! Writes a rule as a file would.

use super::{Expr, Literal, Rule};
use crate::ir::Flags;
use std::fmt;

impl Rule {
    fn spell(&self, expr: &Expr) -> String {
        let head = match expr {
            Expr::Var(index) => return self.variables[*index].clone(),
            Expr::Rest => return "?parts...".into(),
            Expr::Literal(Literal::Bool(truth)) => return truth.to_string(),
            Expr::Literal(Literal::Int(value)) => return value.to_string(),
            Expr::Literal(Literal::Float(value)) => return format!("{value:?}"),
            Expr::Op(op, _) => op.name().to_owned(),
            Expr::Query(query, _) => query.name().to_owned(),
            Expr::Is(shape, _) => format!("is {shape}"),
            Expr::As(shape, _) => format!("as {shape}"),
        };
        expr.operands().iter().fold(format!("({head}"), |text, operand| text + " " + &self.spell(operand))
            + ")"
    }
}

/// On one line, with the options that are implied and without the examples.
impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "(rule {} {} {}", self.name, self.spell(&self.left), self.spell(&self.right))?;
        self.conditions.iter().try_for_each(|condition| write!(f, " :if {}", self.spell(condition)))?;
        let assumes: Vec<String> = self.assumes.iter_names().map(|(name, _)| name.to_lowercase()).collect();
        if self.assumes == Flags::RELAXED {
            f.write_str(" :float relaxed")?;
        } else if !assumes.is_empty() {
            write!(f, " :float ({})", assumes.join(" "))?;
        }
        let option = if self.selects { ":select" } else { ":target" };
        self.targets.iter().try_for_each(|target| write!(f, " {option} {target}"))?;
        let marks =
            [(self.replaces, ":replace"), (self.is_one_way, ":one-way"), (self.is_ordered, ":ordered")];
        marks.iter().filter(|(is_set, _)| *is_set).try_for_each(|(_, mark)| write!(f, " {mark}"))?;
        f.write_str(")")
    }
}
