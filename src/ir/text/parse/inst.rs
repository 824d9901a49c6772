//! Reads instructions and their operands, and infers the types that are left out.

use super::{Parsed, Parser};
use crate::ir::text::grammar::{self, Slot};
use crate::ir::text::lexer::{Sort, Token};
use crate::ir::{
    Args, Builder, Class, Inst, Intrinsic, Kind, Op, Operand, Raw, Scalar, Signature, Stmt, Type, TypeKind,
    Value, spv,
};

/// An operand, or a bare number whose type depends on the others.
#[derive(Clone, Copy)]
pub(super) enum Term<'s> {
    Value(Value),
    Bare(Token<'s>),
}

impl<'s> Parser<'s> {
    fn builder(&mut self) -> Builder<'_> {
        let id = self.current();
        Builder::new(&mut self.module.functions[id], &mut self.module.declarations)
    }

    fn place(&mut self, token: Token<'_>, inst: Inst) -> Value {
        let value = self.function().add(inst);
        self.body.stmts.push(Stmt::Inst(value));
        self.offsets.insert((self.current(), Some(value)), token.offset);
        value
    }

    pub(super) fn term(&mut self) -> Parsed<Term<'s>> {
        Ok(if self.sees_bare_number() {
            Term::Bare(self.advance())
        } else {
            Term::Value(self.typed_value()?.0)
        })
    }

    /// Gives each bare number the type that is `wanted` at its index.
    pub(super) fn settle(
        &mut self,
        terms: &[Term<'s>],
        wanted: impl Fn(&Self, usize) -> Option<Type>,
    ) -> Parsed<Args> {
        let settle = |(index, term): (usize, &Term<'s>)| match *term {
            Term::Value(value) => Ok(value),
            Term::Bare(token) => {
                let number = self.bare_number(token, wanted(self, index))?;
                Ok(self.builder().number(number))
            }
        };
        terms.iter().enumerate().map(settle).collect()
    }

    pub(super) fn value(&mut self, wanted: Option<Type>) -> Parsed<Value> {
        let term = self.term()?;
        Ok(self.settle(&[term], |_, _| wanted)?[0])
    }

    /// A value, and its type with the sign that it was written with.
    fn typed_value(&mut self) -> Parsed<(Value, Type)> {
        let first = self.peek();
        let is_loaded = self.eat('*');
        let mut value = match self.peek().sort {
            Sort::Name('%') => self.named('%', |parser| &parser.body.names)?,
            Sort::Mark('(') => self.parenthesised(|parser| parser.inst(None, true))?,
            Sort::Name('@') => {
                let id = self.global()?;
                self.builder().global(id)
            }
            _ if is_loaded => {
                let known = self.globals.get(self.keyword()).copied();
                let id = self.word("the name of a global", |_| known)?;
                self.builder().global(id)
            }
            _ if self.eat_keyword("undef") => {
                let ty = self.parenthesised(Self::ty)?;
                self.function().undef(ty)
            }
            _ => return self.constant(None).map(|(id, declared)| (self.builder().constant(id), declared)),
        };
        while self.sees_glued(0, '[') {
            self.advance();
            let mut args = Args::from_slice(&[value]);
            args.extend(self.nested(|parser| parser.list(|parser| parser.value(None)))?);
            self.expect(']')?;
            value = self.inferred(first, Kind::Access, None, &args).map(|inst| self.place(first, inst))?;
        }
        if is_loaded {
            value = self.inferred(first, Kind::Load, None, &[value]).map(|inst| self.place(first, inst))?;
        }
        Ok((value, self.type_of(value)))
    }

    /// Reads an instruction and places it. It `has_result` if it is named or nested.
    pub(super) fn inst(&mut self, ty: Option<Type>, has_result: bool) -> Parsed<Value> {
        let first = self.peek();
        if let Some(opcode) = grammar::opcode(self.keyword()) {
            self.advance();
            let ty = self.ascription()?.or(ty).or((!has_result).then_some(Type::Void));
            return self.intrinsic(first, opcode, ty);
        }
        if has_result && (self.sees('*') || self.sees('(') || self.sees_glued(1, '[')) {
            return self.value(None);
        }
        let kind = match self.eat_keyword("call") {
            true => Kind::Call(self.function_name()?),
            false => self.word("an operation", |word| match word {
                "variable" => Some(Kind::Variable),
                "access" => Some(Kind::Access),
                "load" => Some(Kind::Load),
                "store" => Some(Kind::Store),
                _ => Op::from_name(word).map(Kind::Pure),
            })?,
        };
        let mut ty = self.ascription()?.or(ty);
        if kind == Kind::Variable && ty.is_none() {
            let pointee = self.ty()?;
            ty = Some(self.module.declarations.pointer(spv::StorageClass::Function, pointee));
        }
        let terms = self.list(Self::term)?;
        let args = self.settle(&terms, |parser, index| parser.wanted(kind, ty, &terms, index))?;
        let value = self.inferred(first, kind, ty, &args).map(|inst| self.place(first, inst))?;
        self.marks(None)?.apply(self.function(), value);
        Ok(value)
    }

    /// The type of a bare number at `index`, where the other operands or the result settle it.
    fn wanted(&self, kind: Kind, result: Option<Type>, terms: &[Term<'s>], index: usize) -> Option<Type> {
        let declarations = &self.module.declarations;
        let among = |range: std::ops::Range<usize>| {
            let mut peers = terms.iter().take(range.end).skip(range.start);
            peers.find_map(
                |term| if let Term::Value(value) = *term { Some(self.type_of(value)) } else { None },
            )
        };
        let op = match kind {
            Kind::Store => return Some(declarations.pointee(among(0..1)?)?.1),
            Kind::Call(callee) => return Some(self.module.functions[callee].params.get(index)?.1),
            Kind::Pure(op) => op,
            _ => return None,
        };
        let first = || among(0..1).and_then(Type::shape);
        let is_float = |term: &Term| matches!(term, Term::Bare(token) if grammar::natural_type(token.text) == Some(Scalar::F32));
        let float = || terms.iter().take(4).any(is_float).then_some(Type::F32);
        match (op.signature(), index) {
            (Signature::Same(..) | Signature::Cross, _) => among(0..3).or(result).or_else(float),
            (Signature::Test(..) | Signature::Reduce(..), _) => among(0..2).or_else(float),
            (Signature::Select, 1 | 2) => among(1..3).or(result).or_else(float),
            (Signature::Shift, 1) => Some(Scalar::I32.times(first()?.rows).into()),
            (Signature::BitField(2), 0 | 1) => among(0..2),
            (Signature::MatScale | Signature::SetLane, 1) | (Signature::Refract, 2) => {
                Some(first()?.scalar.times(1).into())
            }
            (Signature::Construct, _) => match result {
                Some(whole) => declarations.member(whole, index as u64),
                None => among(0..4).or_else(float),
            },
            _ => None,
        }
    }

    fn inferred(&mut self, token: Token<'_>, kind: Kind, ty: Option<Type>, args: &[Value]) -> Parsed<Inst> {
        let ty = ty.or_else(|| self.result_type(kind, args)).ok_or_else(|| {
            let name = |&arg| self.type_of(arg).shape().map_or("_".to_owned(), |shape| shape.to_string());
            let types: Vec<String> = args.iter().map(name).collect();
            self.error(
                token,
                format!("the operands ({}) do not fit, or leave the type open", types.join(", ")),
            )
        })?;
        Ok(Inst::new(kind, ty, args))
    }

    fn result_type(&mut self, kind: Kind, args: &[Value]) -> Option<Type> {
        let (function, declarations) = (&self.module.functions[self.current()], &self.module.declarations);
        let types: Vec<Type> = args.iter().map(|&arg| function[arg].ty).collect();
        match kind {
            Kind::Call(callee) => Some(self.module.functions[callee].result),
            Kind::Load => Some(declarations.pointee(*types.first()?)?.1),
            Kind::Access => {
                let (storage, whole) = declarations.pointee(*types.first()?)?;
                let part = args[1..].iter().try_fold(whole, |ty, &index| match declarations.kind(ty) {
                    Some(TypeKind::Struct(_)) => {
                        declarations.member(ty, function.integer(index, declarations)?)
                    }
                    _ => declarations.element(ty),
                })?;
                Some(self.module.declarations.pointer(storage, part))
            }
            Kind::Pure(op) => {
                let flipped = types.first()?.shape().filter(|_| op == Op::Bitcast).map(|shape| {
                    let is_float = shape.scalar.class == Class::Float || shape.scalar.bits < 16;
                    shape.with(Scalar {
                        class: if is_float { Class::Int } else { Class::Float },
                        ..shape.scalar
                    })
                });
                let last = function.number(*args.last()?, declarations);
                op.result_type(&types, last, flipped.map(Type::Num), declarations)
            }
            _ => Some(Type::Void),
        }
    }

    /// Without a type, the result has that of the first value, or of what that points to.
    fn intrinsic(&mut self, first: Token<'s>, opcode: spv::Op, ty: Option<Type>) -> Parsed<Value> {
        let (mut operands, mut args) = (Vec::new(), Args::new());
        while self.has_operand() {
            let operand = if self.eat('=') {
                self.id_operand()?
            } else if let Some(plain) = self.plain_operand(Slot::after(opcode, &operands))? {
                plain
            } else {
                let (value, written) = self.typed_value()?;
                args.push(value);
                Operand::Arg(self.ascription()?.unwrap_or(written))
            };
            operands.push(operand);
            self.eat(',');
        }
        let declarations = &self.module.declarations;
        let natural = args.first().map(|&arg| self.type_of(arg));
        let result = ty.or(natural.map(|ty| declarations.pointee(ty).map_or(ty, |(_, pointee)| pointee)));
        let result = result.ok_or_else(|| self.error(first, "the result needs a type"))?;
        let mut intrinsic = Intrinsic::new(Raw { opcode, operands }, result, declarations);
        let mut marks = self.marks(None)?;
        intrinsic.effect = marks.effect.unwrap_or(intrinsic.effect);
        intrinsic.decorations = std::mem::take(&mut marks.annotations);
        let kind = Kind::Intrinsic(self.module.declarations.intrinsics.intern(intrinsic));
        let value = self.place(first, Inst::new(kind, result, &args));
        marks.apply(self.function(), value);
        Ok(value)
    }
}
