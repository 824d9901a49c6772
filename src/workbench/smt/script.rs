//! Writes a goal as SMT-LIB. Terms are named in order of use, so goals of one structure give one text.

use super::reals::Curves;
use super::symbolic::{Goal, Lane, Node, Symbolic};
use crate::ir::{Class, Op, Scalar};
use hashbrown::{HashMap, HashSet};

/// A goal for the solver.
pub struct Script {
    pub text: String,
    /// The name of each variable, with the input and the lane that it stands for.
    pub variables: Vec<(String, usize, usize)>,
    /// The solver's tactics, to try in turn.
    pub tactics: &'static [&'static str],
    /// Whether some operation is known to the solver only by axioms, so that a model may be spurious.
    pub has_axioms: bool,
}

pub(super) struct Writer<'s> {
    pub terms: &'s Symbolic,
    pub names: HashMap<Lane, String>,
    /// Whether the theory of floats is used.
    pub has_ieee: bool,
    pub curves: Curves,
    /// Whether hard arithmetic is left to axioms.
    pub is_abstract: bool,
    /// Whether the goal singles out some float, so that the laws for such operands can matter.
    pub has_special_floats: bool,
    /// Whether some factor is a shift. Shifts are then written as products, which the solver can reorder.
    pub has_shifted_factors: bool,
    pub has_axioms: bool,
    declarations: String,
    /// Each opens a `let`, since `define-fun` takes z3 4.8 exponential time on nested choices.
    definitions: Vec<String>,
    assertions: String,
    count: usize,
    /// The applications of each unknown function: operands, then result.
    applications: HashMap<String, Vec<(Vec<String>, String)>>,
}

const BIT_VECTORS: &[&str] = &["(then (using-params simplify :som true) qfbv)"];
const FLOATS: &[&str] = &["qffp"];
const REALS: &[&str] = &[
    "(then simplify solve-eqs (using-params simplify :som true :som_blowup 1000000 :arith_lhs true) qfnra-nlsat)",
    "(then simplify solve-eqs smt)",
];

/// `nlsat` counts no resources while it multiplies polynomials, which takes hours past these sizes.
const MAX_DEGREE: usize = 8;
const MAX_VARIABLES_AT_ANY_DEGREE: usize = 5;
const LARGE_REALS: &[&str] = &[
    "(then simplify solve-eqs (using-params simplify :som true :arith_lhs true) (using-params smt :arith.nl false))",
];

impl Script {
    /// If `is_abstract`, integer division and float arithmetic are known only by a few of their laws.
    pub fn new(terms: &Symbolic, goal: &Goal, is_abstract: bool) -> Self {
        let order = terms.under(goal);
        let is_special = |&lane: &Lane| match terms.nodes[lane] {
            (Node::Constant(_), scalar) => scalar.class == Class::Float,
            (ref node, _) => matches!(node, Node::Primitive(Op::IsNan | Op::IsInf, _)),
        };
        let is_shift = |&lane: &Lane| matches!(terms.nodes[lane].0, Node::Primitive(Op::Shl, _));
        let multiplies_shift = |&lane: &Lane| matches!(&terms.nodes[lane].0, Node::Primitive(Op::IMul, x) if x.iter().any(is_shift));
        let mut writer = Writer {
            has_shifted_factors: order.iter().any(multiplies_shift),
            has_special_floats: order.iter().any(is_special),
            terms,
            names: HashMap::new(),
            has_ieee: false,
            curves: Curves::default(),
            is_abstract,
            has_axioms: false,
            declarations: String::new(),
            definitions: Vec::new(),
            assertions: String::new(),
            count: 0,
            applications: HashMap::new(),
        };
        let (mut variables, mut has_reals) = (Vec::new(), false);
        let (computed, degree) = (computed_types(terms, &order), degree(terms, &order));
        for lane in order {
            let (ref node, scalar) = terms.nodes[lane];
            // Values that are only moved are equal if booleans in their places are, which serves every type.
            let is_moved = |scalar: Scalar| is_abstract && !computed.contains(&scalar);
            let sort = writer.sort(if is_moved(scalar) { Scalar::BOOL } else { scalar });
            has_reals |= sort == "Real";
            let name = match *node {
                Node::Input { input, lane: nth } => {
                    let name = writer.declare(&sort);
                    variables.push((name.clone(), input, nth));
                    name
                }
                Node::Constant(bits) if sort == "Real" => writer.real_constant(scalar, bits),
                Node::Constant(bits) if scalar == Scalar::BOOL => (bits != 0).to_string(),
                Node::Constant(bits) => vector(scalar, bits),
                Node::Same([a, b]) => {
                    let scalar = Some(terms.nodes[a].1).filter(|&scalar| !is_moved(scalar) && !terms.is_real);
                    writer.same_bits(scalar.unwrap_or(Scalar::BOOL), &writer.names[&a], &writer.names[&b])
                }
                Node::Primitive(op, ref operands) => {
                    let term = writer.primitive(lane, op, operands);
                    if term.starts_with('(') { writer.define(&term) } else { term }
                }
            };
            writer.names.insert(lane, name);
        }
        writer.relate_curves();
        goal.iter().for_each(|truth| writer.assert(&writer.names[truth].clone()));
        let tactics = match (has_reals, writer.has_ieee) {
            (true, _) if degree > MAX_DEGREE && variables.len() > MAX_VARIABLES_AT_ANY_DEGREE => LARGE_REALS,
            (true, _) => REALS,
            (_, true) => FLOATS,
            _ => BIT_VECTORS,
        };
        let Writer { declarations, definitions, assertions, has_axioms, .. } = writer;
        let (opened, closed) = (definitions.concat(), ")".repeat(definitions.len()));
        Self {
            text: format!("{declarations}(assert {opened}(and true{assertions}){closed})\n"),
            variables,
            tactics,
            has_axioms,
        }
    }
}

/// A bit-vector constant as wide as `scalar`.
pub(super) fn vector(scalar: Scalar, bits: u64) -> String {
    format!("(_ bv{} {})", bits & scalar.mask(), scalar.bits)
}

/// The highest degree of a polynomial in a goal, each root and reciprocal being a variable.
fn degree(terms: &Symbolic, order: &[Lane]) -> usize {
    let mut degrees: HashMap<Lane, usize> = HashMap::new();
    for &lane in order {
        let operands = terms.nodes[lane].0.operands().iter().map(|operand| degrees[operand]);
        let degree = match terms.nodes[lane].0 {
            Node::Constant(_) => 0,
            Node::Primitive(Op::FMul | Op::Fma, _) => operands.fold(0, usize::saturating_add),
            Node::Primitive(Op::FDiv, ref operands) => degrees[&operands[0]] + 1,
            Node::Input { .. } | Node::Primitive(Op::Sqrt | Op::RSqrt, _) => 1,
            _ => operands.max().unwrap_or(0),
        };
        degrees.insert(lane, degree);
    }
    degrees.into_values().max().unwrap_or(0)
}

/// The types that a goal does more with than select and compare.
fn computed_types(terms: &Symbolic, order: &[Lane]) -> HashSet<Scalar> {
    let computes = |lane: &&Lane| {
        !matches!(terms.nodes[**lane].0, Node::Input { .. } | Node::Same(_) | Node::Primitive(Op::Select, _))
    };
    let lanes =
        order.iter().filter(computes).flat_map(|lane| terms.nodes[*lane].0.operands().iter().chain([lane]));
    lanes.map(|&lane| terms.nodes[lane].1).collect()
}

impl Writer<'_> {
    pub fn sort(&self, scalar: Scalar) -> String {
        match scalar.class {
            Class::Bool => "Bool".into(),
            Class::Float if self.terms.is_real => "Real".into(),

            _ => format!("(_ BitVec {})", scalar.bits),
        }
    }

    pub fn declare(&mut self, sort: &str) -> String {
        self.count += 1;
        self.declarations += &format!("(declare-const v{} {sort})\n", self.count);
        format!("v{}", self.count)
    }

    pub fn define(&mut self, term: &str) -> String {
        self.count += 1;
        self.definitions.push(format!("(let ((t{} {term}))\n", self.count));
        format!("t{}", self.count)
    }

    pub fn assert(&mut self, truth: &str) {
        self.assertions.extend(["\n", truth]);
    }

    /// The result of a function of which nothing is known but that it is one.
    ///
    /// A variable for each application keeps the goal in a logic that the solver has a tactic for.
    pub fn unknown(&mut self, op: Op, variant: &str, operands: &[String], result: Scalar) -> String {
        self.has_axioms = true;
        let key = format!("{} {variant} {}", op.name(), self.sort(result));
        let earlier = self.applications.get(&key).cloned().unwrap_or_default();
        if let Some((_, name)) = earlier.iter().find(|(others, _)| others == operands) {
            return name.clone();
        }
        let name = self.declare(&self.sort(result));
        for (others, other) in earlier {
            let alike: String = operands.iter().zip(others).map(|(a, b)| format!(" (= {a} {b})")).collect();
            self.assert(&format!("(=> (and true{alike}) (= {name} {other}))"));
        }
        let applications = self.applications.entry(key).or_default();
        applications.push((operands.to_vec(), name.clone()));
        if op.commuted() == Some(op) {
            let mut swapped = operands.to_vec();
            swapped.swap(0, 1);
            applications.push((swapped, name.clone()));
        }
        name
    }

    fn primitive(&mut self, lane: Lane, op: Op, operands: &[Lane]) -> String {
        let (from, to) = (self.terms.nodes[operands[0]].1, self.terms.nodes[lane].1);
        let x: Vec<String> = operands.iter().map(|operand| self.names[operand].clone()).collect();
        let has_floats = from.class == Class::Float || to.class == Class::Float;
        let term = match (op, has_floats) {
            (Op::Select, _) => Some(format!("(ite {})", x.join(" "))),
            (_, true) if !self.terms.is_real => self.float(op, from, to, &x),
            (_, true) => self.real(op, operands, &x),
            (_, false) => self.integer(op, to, operands, &x),
        };
        term.unwrap_or_else(|| {
            let sorts: String =
                operands.iter().map(|&operand| self.sort(self.terms.nodes[operand].1)).collect();
            self.unknown(op, &sorts, &x, to)
        })
    }
}
