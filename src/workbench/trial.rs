//! Runs the optimiser's own engine on one expression.

use super::case::{Case, Input, Role, Term, TermId, query_name};
use super::typing::{DECLARATIONS, lanes_of};
use crate::context::Context;
use crate::egraph::{Graph, Head, Node, Range, StopReason, saturate};
use crate::ir::{FloatEnv, Number, Op, Value};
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
    /// `case` is of `subject`, whose constants are taken from `values`. So is what the engine knows of the
    /// other variables. `None` if they make it ill-typed.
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
        let mut graph = Graph::new(&mut context, rules, target);
        let leaves: Vec<Id> =
            (0..values.len()).map(|input| leaf(&mut graph, subject, case, values, input)).collect();
        let left = add(&mut graph, case, &leaves, case.left)?;
        let is_endless = saturate::run(&mut graph, crate::Effort::Default) != StopReason::Saturated
            || graph.has_cut_replacements;
        let fired = graph.firings(None).map(|(name, _)| name.to_owned()).collect();
        let right = add(&mut graph, case, &leaves, case.right).map(|right| graph.egraph.find(right));
        let stand_ins =
            graph.egraph[left].nodes.iter().filter(|node| matches!(node.head, Head::Replacement(_)));
        let reaches_right = stand_ins
            .map(|node| node.operands[0])
            .chain([left])
            .any(|id| Some(graph.egraph.find(id)) == right);
        Some(Self { fired, is_endless, reaches_right })
    }
}

/// The time at which phis with this condition join.
fn join(condition: TermId) -> u32 {
    condition as u32 + 1
}

/// The class of an input: a constant, an edge into a phi, or a value of which the case's queries are known.
fn leaf(graph: &mut Graph, subject: &Rule, case: &Case, values: &[Number], input: usize) -> Id {
    let Input { ref name, ty, role } = case.inputs[input];
    let answer = |query: Query| {
        let name = query_name(query, name);
        case.inputs.iter().position(|other| other.name == name).map(|at| values[at].lanes[0])
    };
    let reads = case.terms[..=case.left].iter().flat_map(|(term, _)| {
        let (op, operands) =
            if let Term::Op(op, operands) = term { (*op, &operands[..]) } else { (Op::Copy, &[][..]) };
        let places = (0..operands.len()).filter(move |&at| case.terms[operands[at]].0 == Term::Input(input));
        places.map(move |at| (op, at, join(operands[0])))
    });
    let reads: Vec<_> = reads.collect();
    let edge = reads.iter().copied().find(|&(op, at, _)| op.is_phi() && at > 0);
    let variable = subject.variables.iter().position(|own| own == name);
    // Only a constant is the same class inside a phi and out.
    let is_constant = role != Role::Value
        || variable.is_some_and(|at| must_be_constant(subject, at))
        || edge.is_some() && reads.len() > 1;
    let value = Value::new(input);
    let (head, anchor) = match (edge, reads.iter().find(|read| (read.0, read.1) == (Op::LoopPhi, 0))) {
        _ if is_constant && ty.shape().is_some() => return graph.add_number(values[input].clone()),
        (Some((_, at, join)), _) => (Head::Edge { phi: value, side: at as u8 - 1 }, join),
        (None, Some(&(.., join))) => (Head::FirstTrip, join),
        (None, None) => (Head::Leaf { value, is_uniform: answer(Query::Uniform) == Some(1) }, 0),
    };
    let class = graph.egraph.add(Node { anchor, ..Node::new(head, ty, &[]) });
    let (range, scalar) = (&mut graph.egraph[class].data.range, lanes_of(ty).scalar);
    let [lower, upper, bits] = [Query::Lower, Query::Upper, Query::PossibleBits].map(answer);
    *range = match *range {
        Range::Int { low, high, possible } => range.merged(Range::Int {
            low: lower.unwrap_or(low),
            high: upper.unwrap_or(high),
            possible: bits.unwrap_or(possible),
        }),
        Range::Float { low, high } => Range::Float {
            low: lower.map_or(low, |lane| scalar.to_float(lane)),
            high: upper.map_or(high, |lane| scalar.to_float(lane)),
        },
        other => other,
    };
    class
}

fn add(graph: &mut Graph, case: &Case, leaves: &[Id], term: TermId) -> Option<Id> {
    let (ref term, ty) = case.terms[term];
    Some(match *term {
        Term::Number(ref number) => graph.add_number(number.clone()),
        Term::Input(input) => leaves[input],
        Term::Op(op, ref operands) => {
            let mut ids: Vec<Id> =
                operands.iter().map(|&term| add(graph, case, leaves, term)).collect::<Option<_>>()?;
            let types: Vec<_> = operands.iter().map(|&term| case.terms[term].1).collect();
            op.result_type(&types, graph.number(*ids.last()?), Some(ty), &DECLARATIONS)?;
            let mut anchor = graph.needs_anchor(op, &ids).into();
            if op.is_phi() {
                anchor = join(operands[0]);
                graph.conditions.insert(anchor, ids[0]);
                for side in (0..2).filter(|&side| matches!(case.terms[operands[side + 1]].0, Term::Op(..))) {
                    let head =
                        Head::Edge { phi: Value::new(leaves.len() + operands[side + 1]), side: side as u8 };
                    ids[side + 1] = graph.egraph.add(Node { anchor, ..Node::new(head, ty, &[]) });
                }
            }
            graph.add(Node { anchor, ..Node::new(Head::Op(op), ty, &ids) })
        }
    })
}
