//! Runs the optimiser's own engine on one expression.

use super::case::{Case, Role, Term, TermId};
use super::typing::DECLARATIONS;
use crate::context::Context;
use crate::egraph::{Graph, Head, Node, StopReason, saturate};
use crate::ir::{FloatEnv, Number, Value};
use crate::rules::{Expr, Query, Rule, RuleSet};
use crate::stats::Applied;
use cranelift_entity::EntityRef;
use egg::Id;

/// What some rules did to the left side of a case.
pub struct Trial {
    /// The name of each rule, once for each time that it fired.
    pub fired: Vec<String>,
    /// Whether a budget ended the rewriting.
    pub is_endless: bool,
    /// Whether the right side was among the results.
    pub reaches_right: bool,
}

/// Whether a rule can fire only if this variable is a constant.
pub fn must_be_constant(rule: &Rule, variable: usize) -> bool {
    fn evaluates(expr: &Expr, variable: &Expr) -> bool {
        match expr {
            Expr::Query(..) | Expr::Is(..) => false,
            _ => expr == variable || expr.operands().iter().any(|operand| evaluates(operand, variable)),
        }
    }
    let (variable, is_const) = (Expr::Var(variable), Expr::Query(Query::Const, vec![Expr::Var(variable)]));
    rule.conditions.iter().any(|condition| *condition == is_const || evaluates(condition, &variable))
}

impl Trial {
    /// `case` is of `subject`, whose constants are taken from `values`. `None` if they make it ill-typed,
    /// or if it has a phi, which needs a function around it.
    pub fn run(
        rules: &RuleSet,
        target: crate::Target,
        subject: &Rule,
        case: &Case,
        values: &[Number],
    ) -> Option<Self> {
        let (mut declarations, mut applied) = (DECLARATIONS.clone(), Applied::default());
        let mut context = Context {
            declarations: &mut declarations,
            env: FloatEnv::default(),
            is_exact: false,
            applied: &mut applied,
        };
        let constant = |(input, value): (&super::case::Input, &Number)| {
            let variable = subject.variables.iter().position(|name| *name == input.name);
            let is_free =
                input.role == Role::Value && variable.is_none_or(|at| !must_be_constant(subject, at));
            (!is_free && input.ty.shape().is_some()).then(|| value.clone())
        };
        let constants: Vec<Option<Number>> = case.inputs.iter().zip(values).map(constant).collect();
        let mut graph = Graph::new(&mut context, rules, target);
        let left = add(&mut graph, case, &constants, case.left)?;
        let is_endless = saturate::run(&mut graph) != StopReason::Saturated || graph.has_cut_replacements;
        let fired = graph.firings(None).map(|(name, _)| name.to_owned()).collect();
        let right = add(&mut graph, case, &constants, case.right).map(|right| graph.egraph.find(right));
        let stand_ins =
            graph.egraph[left].nodes.iter().filter(|node| matches!(node.head, Head::Replacement(_)));
        let reaches_right = stand_ins
            .map(|node| node.operands[0])
            .chain([left])
            .any(|id| Some(graph.egraph.find(id)) == right);
        Some(Self { fired, is_endless, reaches_right })
    }
}

fn add(graph: &mut Graph, case: &Case, constants: &[Option<Number>], term: TermId) -> Option<Id> {
    let (ref term, ty) = case.terms[term];
    Some(match *term {
        Term::Number(ref number) => graph.add_number(number.clone()),
        Term::Input(input) => match &constants[input] {
            Some(number) => graph.add_number(number.clone()),
            None => graph.egraph.add(Node::new(
                Head::Leaf { value: Value::new(input), is_uniform: false },
                ty,
                &[],
            )),
        },
        Term::Op(op, _) if op.is_phi() => return None,
        Term::Op(op, ref operands) => {
            let ids: Vec<Id> =
                operands.iter().map(|&term| add(graph, case, constants, term)).collect::<Option<_>>()?;
            let types: Vec<_> = operands.iter().map(|&term| case.terms[term].1).collect();
            op.result_type(&types, graph.number(*ids.last()?), Some(ty), &DECLARATIONS)?;
            graph.add(Node {
                anchor: graph.needs_anchor(op, &ids).into(),
                ..Node::new(Head::Op(op), ty, &ids)
            })
        }
    })
}
