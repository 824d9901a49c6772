//! A rule at one choice of types, built the way that the optimiser builds it.

use super::typing::{self, Overload, lanes_of};
use crate::context::float_width;
use crate::ir::concrete::Concrete;
use crate::ir::{Class, Flags, FloatEnv, Number, Op, Scalar, Shape, Type};
use crate::rules::instance::{self, Bindings};
use crate::rules::{Expr, Query, Rule};
use smallvec::SmallVec;
use std::fmt;
use std::ops::Range;

/// An index into [`Case::terms`].
pub type TermId = usize;

#[derive(Clone, Debug, PartialEq)]
pub enum Term {
    /// An index into [`Case::inputs`].
    Input(usize),
    Number(Number),
    Op(Op, SmallVec<[TermId; 4]>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    /// What a variable stands for.
    Value,
    /// A variable that is a constant index, below this.
    Index(u64),
    /// The answer of `lower`, `upper` or `possible-bits` for an earlier input.
    Bound(Query, usize),
    /// The answer of a query that has no bearing on values.
    Fact,
}

/// Something that the rule must hold for every value of.
#[derive(Clone, Debug)]
pub struct Input {
    pub name: String,
    pub ty: Type,
    pub role: Role,
}

#[derive(Clone, Debug, Default)]
pub struct Case {
    pub inputs: Vec<Input>,
    /// Operands come first: the terms of the left side, then the others.
    pub terms: Vec<(Term, Type)>,
    pub left: TermId,
    /// The terms that only the right side has.
    pub right_terms: Range<TermId>,
    pub right: TermId,
    /// What may be taken as true in every lane: the conditions, and all that the rule's firing implies.
    pub given: Vec<TermId>,
    /// The sides need only be equal as real numbers.
    pub is_real: bool,
    pub ignores_zero_sign: bool,
    /// Either side may stand in for the other, so the left must be defined wherever the right is.
    pub is_symmetric: bool,
}

/// How far the best attempt at a case got.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub enum Misfit {
    #[error("no types fit the pattern; `rules list --operations` shows what each operation takes")]
    Pattern,
    #[error("`:float` needs float arithmetic in the pattern to permit it; remove the option")]
    NoFloats,
    #[error("condition {} is no boolean at any type that fits the pattern", .0 + 1)]
    Condition(usize),
    #[error("the conditions are false at every type that fits the pattern")]
    Excluded,
    #[error("the replacement is ill-typed; `(as TYPE e)` or `(like ?x e)` settles a conversion or a literal")]
    Replacement,
    #[error("the pattern is {0}, but the replacement is {1}")]
    Result(Shape, Shape),
}

/// The cases of a rule, simplest first.
pub struct Cases {
    pub list: Vec<Case>,
    /// False if the rule has too many typings to list.
    pub is_complete: bool,
}

impl Cases {
    pub fn of(rule: &Rule) -> Result<Self, Misfit> {
        let (typings, is_complete) = typing::of(rule);
        let (mut list, mut misfit) = (Vec::new(), Misfit::Pattern);
        for typing in typings {
            match Builder::build(rule, &typing) {
                Ok(case) => list.push(case),
                Err(further) if !matches!(misfit, Misfit::Result(..)) => misfit = misfit.max(further),
                Err(_) => {}
            }
        }
        list.sort_by_cached_key(|case| case.terms.iter().map(|&(_, ty)| lanes_of(ty).lanes()).sum::<usize>());
        if list.is_empty() { Err(misfit) } else { Ok(Self { list, is_complete }) }
    }
}

/// The types of the variables and the result.
impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let variables = self.inputs.iter().filter(|input| matches!(input.role, Role::Value | Role::Index(_)));
        let types: Vec<String> = variables.map(|input| lanes_of(input.ty).to_string()).collect();
        write!(f, "({}) -> {}", types.join(" "), lanes_of(self.terms[self.left].1))
    }
}

/// The name of the input that answers a query on a variable.
pub fn query_name(query: Query, variable: &str) -> String {
    format!("({} {variable})", query.name())
}

struct Builder<'r> {
    rule: &'r Rule,
    case: Case,
    variables: Vec<Option<TermId>>,
    rest: Vec<TermId>,
    /// Each query that has a stand-in.
    unknowns: Vec<(Expr, TermId)>,
}

impl<'r> Builder<'r> {
    fn build(rule: &'r Rule, typing: &[&Overload]) -> Result<Case, Misfit> {
        let is_real = rule.assumes.intersects(Flags::REARRANGE);
        let case = Case {
            is_real,
            ignores_zero_sign: rule.assumes.contains(Flags::NSZ) && !is_real,
            is_symmetric: !rule.assumes.is_empty() && !rule.is_one_way,
            ..Case::default()
        };
        let variables = vec![None; rule.variables.len()];
        let mut this = Self { rule, case, variables, rest: Vec::new(), unknowns: Vec::new() };
        let ty = typing[0].result;
        this.case.left = this.pattern(&rule.left, ty, &mut typing.iter()).ok_or(Misfit::Pattern)?;
        this.assume_floats()?;
        for (nth, condition) in rule.conditions.iter().enumerate() {
            let term = instance::build(condition, None, &mut this);
            let term =
                term.filter(|&term| this.shape(term).scalar == Scalar::BOOL).ok_or(Misfit::Condition(nth))?;
            if this.number(term).is_some_and(|truth| truth.repeated() != Some(1)) {
                return Err(Misfit::Excluded);
            }
            this.case.given.push(term);
        }
        let right_start = this.case.terms.len();
        this.case.right = instance::build(&rule.right, Some(ty), &mut this).ok_or(Misfit::Replacement)?;
        this.case.right_terms = right_start..this.case.terms.len();
        if this.ty(this.case.right) != ty {
            return Err(Misfit::Result(lanes_of(ty), this.shape(this.case.right)));
        }
        Ok(this.case)
    }

    fn shape(&self, term: TermId) -> Shape {
        lanes_of(self.ty(term))
    }

    fn push(&mut self, term: Term, ty: impl Into<Type>) -> TermId {
        self.case.terms.push((term, ty.into()));
        self.case.terms.len() - 1
    }

    fn apply(&mut self, op: Op, operands: &[TermId], shape: Shape) -> TermId {
        self.push(Term::Op(op, SmallVec::from_slice(operands)), shape)
    }

    fn input(&mut self, name: String, ty: Type, role: Role) -> TermId {
        self.case.inputs.push(Input { name, ty, role });
        self.push(Term::Input(self.case.inputs.len() - 1), ty)
    }

    fn assume(&mut self, test: Op, operands: &[TermId], truth: bool) {
        let shape = self.shape(operands[0]).with(Scalar::BOOL);
        let term = self.apply(test, operands, shape);
        let term = if truth { term } else { self.apply(Op::Not, &[term], shape) };
        self.case.given.push(term);
    }

    fn pattern(&mut self, expr: &Expr, ty: Type, typing: &mut std::slice::Iter<&Overload>) -> Option<TermId> {
        match *expr {
            Expr::Var(index) => {
                if self.variables[index].is_none() {
                    self.variables[index] =
                        Some(self.input(self.rule.variables[index].clone(), ty, Role::Value));
                }
                self.variables[index]
            }
            Expr::Op(op, ref operands) => {
                let types = &typing.next()?.operands;
                let terms: SmallVec<[TermId; 4]> = if operands[0] == Expr::Rest {
                    let part = |(nth, &ty)| self.input(format!("part {nth}"), ty, Role::Value);
                    self.rest = types.iter().enumerate().map(part).collect();
                    SmallVec::from_slice(&self.rest)
                } else {
                    let operand = |(operand, &ty)| self.pattern(operand, ty, typing);
                    operands.iter().zip(types).map(operand).collect::<Option<_>>()?
                };
                self.make(op, &terms, Some(ty))
            }
            _ => instance::build(expr, Some(ty), self),
        }
    }

    /// Takes as given what the matched arithmetic must permit for the rule to fire.
    fn assume_floats(&mut self) -> Result<(), Misfit> {
        let (assumes, mut floats) = (self.rule.assumes, Vec::new());
        for (at, (term, ty)) in self.case.terms.iter().enumerate() {
            let Term::Op(op, operands) = term else { continue };
            match float_width(*op, *ty, self.ty(operands[0])) {
                Some(16) if assumes.contains(Flags::REASSOC) => return Err(Misfit::Excluded),
                Some(_) => floats.extend(operands.iter().copied().chain([at])),
                None => {}
            }
        }
        if floats.is_empty() && !assumes.is_empty() {
            return Err(Misfit::NoFloats);
        }
        floats.retain(|&term| self.shape(term).scalar.class == Class::Float && !self.case.is_real);
        for (flag, test) in [(Flags::NNAN, Op::IsNan), (Flags::NINF, Op::IsInf)] {
            floats
                .iter()
                .filter(|_| assumes.contains(flag))
                .for_each(|&term| self.assume(test, &[term], false));
        }
        Ok(())
    }

    /// A constant that bounds every lane of a variable, and is otherwise unknown.
    fn any_bound(&mut self, query: Query, variable: usize) -> Option<TermId> {
        let of = self.variable(variable);
        let (shape, Term::Input(input)) = (self.ty(of).shape()?, self.case.terms[of].0.clone()) else {
            return None;
        };
        let at_most = match (shape.scalar.class, query) {
            (Class::Int, _) => Op::ULe,
            (Class::Float, Query::Lower | Query::Upper) => Op::FULe,
            _ => return None,
        };
        let name = query_name(query, &self.rule.variables[variable]);
        let lane = self.input(name, shape.scalar.times(1).into(), Role::Bound(query, input));
        let bound = self.apply(Op::Splat, &[lane], shape);
        match query {
            Query::Lower => self.assume(at_most, &[bound, of], true),
            Query::Upper => self.assume(at_most, &[of, bound], true),
            _ => {
                let kept = self.apply(Op::IAnd, &[of, bound], shape);
                self.assume(Op::IEq, &[kept, of], true);
            }
        }
        if at_most == Op::FULe {
            self.assume(Op::IsNan, &[lane], false);
        }
        Some(bound)
    }

    fn pick(&mut self, index: &Expr) -> Option<TermId> {
        let (index, rest) = (instance::build(index, None, self)?, self.rest.clone());
        let is_whole =
            |(term, _): &(Term, Type)| matches!(term, Term::Op(Op::Construct, parts) if parts[..] == rest);
        let whole = self.case.terms.iter().position(is_whole)?;
        self.make(
            if self.shape(index).is_scalar() { Op::Extract } else { Op::Swizzle },
            &[whole, index],
            None,
        )
    }
}

impl Bindings for Builder<'_> {
    type Term = TermId;

    fn variable(&self, index: usize) -> TermId {
        self.variables[index].expect("the pattern binds every variable")
    }

    fn rest(&self) -> &[TermId] {
        &self.rest
    }

    fn ty(&self, term: TermId) -> Type {
        self.case.terms[term].1
    }

    fn is_constant(&self, term: TermId) -> bool {
        self.number(term).is_some()
    }

    fn is_uniform(&self, term: TermId) -> bool {
        self.is_constant(term)
    }

    fn number(&self, term: TermId) -> Option<&Number> {
        match &self.case.terms[term].0 {
            Term::Number(number) => Some(number),
            _ => None,
        }
    }

    fn bound(&self, _: Query, _: TermId) -> Option<u64> {
        None
    }

    fn make_number(&mut self, number: Number) -> TermId {
        let shape = number.shape;
        self.push(Term::Number(number), shape)
    }

    fn make(&mut self, op: Op, operands: &[TermId], wanted: Option<Type>) -> Option<TermId> {
        let types: SmallVec<[Type; 4]> = operands.iter().map(|&term| self.ty(term)).collect();
        let last = *operands.last()?;
        let ty = typing::result_type(op, &types, self.number(last), wanted)?;
        let numbers: Option<Vec<&Number>> = operands.iter().map(|&term| self.number(term)).collect();
        // Conditions on types alone are settled here, so that what they exclude is no case.
        if let Some(numbers) = numbers.filter(|_| ty == Type::BOOL && self.case.left != 0) {
            let truth = Concrete::defined(FloatEnv::default(), op, lanes_of(ty), &numbers)?;
            return Some(self.make_number(truth));
        }
        let term = self.push(Term::Op(op, SmallVec::from_slice(operands)), ty);
        if matches!(op, Op::Extract | Op::Swizzle | Op::Insert) {
            // An index out of range is ill-typed, and then the rule does not fire.
            let count = u64::from(lanes_of(types[0]).parts().1);
            let limit = self.make_number(Number::splat(self.shape(last), count));
            self.assume(Op::ULt, &[last, limit], true);
            if let Term::Input(input) = self.case.terms[last].0 {
                self.case.inputs[input].role = Role::Index(count);
            }
        }
        Some(term)
    }

    fn unknown(&mut self, expr: &Expr) -> Option<TermId> {
        use Query::*;
        let Expr::Query(query, operands) = expr else { return None };
        if let Some(&(_, term)) = self.unknowns.iter().find(|(known, _)| known == expr) {
            return Some(term);
        }
        let term = match (*query, &operands[0]) {
            (Scalar | Vector | SameType | Width | Lanes | Iota | Like, _) => return None,
            (Lower | Upper | PossibleBits, &Expr::Var(variable)) => self.any_bound(*query, variable)?,
            (Pick, index) => self.pick(index)?,
            _ => {
                let ty = instance::own_type(expr, self).unwrap_or(Type::I32);
                let name = match operands[0] {
                    Expr::Var(variable) => query_name(*query, &self.rule.variables[variable]),
                    _ => query.name().to_owned(),
                };
                self.input(name, ty, Role::Fact)
            }
        };
        self.unknowns.push((expr.clone(), term));
        Some(term)
    }
}
