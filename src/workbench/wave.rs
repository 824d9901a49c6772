//! Spreads a case over the lanes of a wave, if it has operations that read another lane.
//!
//! The claim is made for one lane whose number is an input. A variable gets a new input for each lane in which it
//! is read, and reads of one lane agree, so the case covers every lane and every exec at the size of a few.

use super::case::{Case, Cases, Input, Role, Term, TermId};
use super::trial::must_be_constant;
use crate::ir::{Op, Type};
use crate::rules::{Expr, Query, Rule};
use hashbrown::HashMap;
use smallvec::SmallVec;

impl Cases {
    /// The cases of what a rule claims, as against what the engine matches.
    pub fn across_wave(mut self, rule: &Rule) -> Self {
        if rule
            .conditions
            .iter()
            .chain([&rule.left, &rule.right])
            .any(|side| side.mentions(Op::crosses_lanes))
        {
            self.list.iter_mut().for_each(|case| *case = Spreader::spread(rule, case));
        }
        self
    }
}

struct Spreader<'c> {
    narrow: &'c Case,
    wide: Case,
    /// Whether each input is the same in every lane.
    is_uniform: Vec<bool>,
    /// The number of each lane that is read, the claim's own first.
    lanes: Vec<TermId>,
    /// Each term of `narrow` in a lane, by its index in `lanes`.
    known: HashMap<(TermId, usize), TermId>,
}

impl<'c> Spreader<'c> {
    fn spread(rule: &Rule, narrow: &'c Case) -> Case {
        let is_pattern = |input: usize| {
            narrow.terms.iter().any(|(term, _)| {
                matches!(term, Term::Op(op, x) if op.crosses_lanes() && narrow.terms[x[1]].0 == Term::Input(input))
            })
        };
        let is_uniform = |(at, input): (usize, &Input)| {
            let is_asked = |variable: usize| {
                must_be_constant(rule, variable)
                    || rule.conditions.contains(&Expr::Query(Query::Uniform, vec![Expr::Var(variable)]))
            };
            let variable = rule.variables.iter().position(|name| *name == input.name);
            input.role != Role::Value || is_pattern(at) || variable.is_some_and(is_asked)
        };
        let mut this = Self {
            narrow,
            wide: Case { terms: Vec::new(), given: Vec::new(), ..narrow.clone() },
            is_uniform: narrow.inputs.iter().enumerate().map(is_uniform).collect(),
            lanes: Vec::new(),
            known: HashMap::new(),
        };
        let own = this.input("this lane".into(), Type::I32);
        this.lanes.push(own);
        this.wide.left = this.term(narrow.left, 0);
        let right_start = this.wide.terms.len();
        this.wide.right = this.term(narrow.right, 0);
        this.wide.right_terms = right_start..this.wide.terms.len();
        for lane in 0..this.lanes.len() {
            for &given in &narrow.given {
                let given = this.term(given, lane);
                this.wide.given.push(given);
            }
        }
        this.wide
    }

    fn push(&mut self, term: Term, ty: Type) -> TermId {
        let known = self.wide.terms.iter().position(|known| known.0 == term && known.1 == ty);
        known.unwrap_or_else(|| {
            self.wide.terms.push((term, ty));
            self.wide.terms.len() - 1
        })
    }

    fn apply(&mut self, op: Op, operands: &[TermId], ty: Type) -> TermId {
        self.push(Term::Op(op, SmallVec::from_slice(operands)), ty)
    }

    fn input(&mut self, name: String, ty: Type) -> TermId {
        self.wide.inputs.push(Input { name, ty, role: Role::Value });
        self.push(Term::Input(self.wide.inputs.len() - 1), ty)
    }

    /// A variable in another lane, which is what it was in any lane of the same number that it was read in before.
    fn variable(&mut self, term: TermId, input: usize, lane: usize) -> TermId {
        let Input { ref name, ty, .. } = self.narrow.inputs[input];
        let mut value = self.input(format!("{name} in the source lane of shuffle {lane}"), ty);
        self.term(term, 0);
        for other in 0..self.lanes.len() {
            if let Some(&there) = self.known.get(&(term, other)) {
                let is_same = self.apply(Op::IEq, &[self.lanes[lane], self.lanes[other]], Type::BOOL);
                value = self.apply(Op::Select, &[is_same, there, value], ty);
            }
        }
        value
    }

    fn term(&mut self, term: TermId, lane: usize) -> TermId {
        if let Some(&known) = self.known.get(&(term, lane)) {
            return known;
        }
        let narrow = self.narrow;
        let made = match narrow.terms[term] {
            (Term::Input(input), _) if lane > 0 && !self.is_uniform[input] => {
                self.variable(term, input, lane)
            }
            (Term::Op(op, ref x), ty) if op.crosses_lanes() => {
                let pattern = self.term(x[1], lane);
                let number = self.apply(Op::SourceLane, &[pattern, self.lanes[lane]], Type::I32);
                let source = self.lanes.iter().position(|&known| known == number).unwrap_or(self.lanes.len());
                self.lanes.resize(self.lanes.len().max(source + 1), number);
                let operands = [self.term(x[0], source), pattern, self.term(x[2], source)];
                self.apply(op, &operands, ty)
            }
            (Term::Op(op, ref x), ty) => {
                let operands: SmallVec<[TermId; 4]> =
                    x.iter().map(|&operand| self.term(operand, lane)).collect();
                self.apply(op, &operands, ty)
            }
            (ref leaf, ty) => self.push(leaf.clone(), ty),
        };
        self.known.insert((term, lane), made);
        made
    }
}
