//! Reads types, constants, raw instructions and marks.

use super::{Parsed, Parser};
use crate::ir::text::grammar::{self, ControlNames, EFFECTS, Slot};
use crate::ir::text::lexer::{Sort, Token};
use crate::ir::{
    ConstId, Constant, Effect, Flags, FuncId, Function, GlobalId, LocationId, Number, Operand, Raw, Shape,
    Type, TypeDef, TypeKind, Value, spv,
};
use hashbrown::HashMap;

/// The contents of square brackets after a definition.
#[derive(Default)]
pub(super) struct Marks {
    pub flags: Flags,
    pub location: Option<LocationId>,
    pub annotations: Vec<Raw>,
    pub effect: Option<Effect>,
    pub control: Vec<u32>,
    pub debug: Option<GlobalId>,
}

impl Marks {
    pub fn is_empty(&self) -> bool {
        self.flags.is_empty() && self.location.is_none() && self.annotations.is_empty()
    }

    pub fn mask(&self) -> u32 {
        self.control.first().copied().unwrap_or(0)
    }

    pub fn apply(self, function: &mut Function, value: Value) {
        function[value].flags = self.flags;
        function[value].location = self.location.into();
        if !self.annotations.is_empty() {
            function.decorations.insert(value, self.annotations);
        }
    }
}

impl<'s> Parser<'s> {
    /// Takes a name with this sigil, and finds it in a table.
    pub(super) fn named<T: Copy>(
        &mut self,
        sigil: char,
        table: fn(&Self) -> &HashMap<&'s str, T>,
    ) -> Parsed<T> {
        if self.peek().sort != Sort::Name(sigil) {
            return Err(self.expected(&format!("a `{sigil}` name")));
        }
        let token = self.advance();
        let known = table(self).get(token.text).copied();
        known.ok_or_else(|| self.error(token, format!("`{sigil}{}` is not defined here", token.text)))
    }

    pub(super) fn global(&mut self) -> Parsed<GlobalId> {
        self.named('@', |parser| &parser.globals)
    }

    pub(super) fn function_name(&mut self) -> Parsed<FuncId> {
        let known = self.functions.get(self.keyword()).copied();
        self.word("the name of a function", |_| known)
    }

    /// The type after a colon, if a colon comes next.
    pub(super) fn ascription(&mut self) -> Parsed<Option<Type>> {
        self.eat(':').then(|| self.ty()).transpose()
    }

    pub(super) fn ty(&mut self) -> Parsed<Type> {
        if self.peek().sort == Sort::Name('$') {
            return self.named('$', |parser| &parser.types).map(Type::Def);
        }
        if !matches!(self.keyword(), "array" | "struct" | "ptr") {
            let plain =
                |word: &str| if word == "void" { Some(Type::Void) } else { word.parse().ok().map(Type::Num) };
            return self.word("a type", plain);
        }
        let start = self.at;
        let kind = self.type_kind()?;
        let declarations = &mut self.module.declarations;
        if let TypeKind::Pointer { storage, pointee } = kind {
            return Ok(declarations.pointer(storage, pointee));
        }
        let spelling = self.tokens[start..self.at].iter().map(|token| (token.sort, token.text)).collect();
        let define = || Type::Def(declarations.types.push(TypeDef { kind, annotations: Vec::new() }));
        Ok(*self.spelled.entry(spelling).or_insert_with(define))
    }

    pub(super) fn type_kind(&mut self) -> Parsed<TypeKind> {
        if self.eat_keyword("struct") {
            self.parenthesised(|parser| parser.list(Self::ty)).map(TypeKind::Struct)
        } else if self.eat_keyword("ptr") {
            self.parenthesised(|parser| {
                Ok(TypeKind::Pointer {
                    storage: parser.parse_word("a storage class")?,
                    pointee: parser.ty()?,
                })
            })
        } else if self.eat_keyword("array") {
            self.parenthesised(|parser| {
                let element = parser.ty()?;
                let length = parser.has_operand().then(|| parser.id_operand()).transpose()?;
                Ok(TypeKind::Array { element, length })
            })
        } else {
            self.raw().map(TypeKind::Opaque)
        }
    }

    /// Whether a number without a type comes next.
    pub(super) fn sees_bare_number(&self) -> bool {
        grammar::natural_type(self.keyword()).is_some()
    }

    /// A bare number, in each lane of `wanted` if that is numeric.
    pub(super) fn bare_number(&self, token: Token<'_>, wanted: Option<Type>) -> Parsed<Number> {
        let natural = grammar::natural_type(token.text).map(|scalar| scalar.times(1));
        let shape =
            wanted.and_then(Type::shape).or(natural).ok_or_else(|| self.error(token, "not a number"))?;
        let lane = grammar::lane(token.text, shape.scalar);
        let lane =
            lane.ok_or_else(|| self.error(token, format!("`{}` is not of type {shape}", token.text)))?;
        Ok(Number::splat(shape.signless(), lane))
    }

    fn lanes(&mut self, shape: Shape) -> Parsed<Number> {
        let first = self.peek();
        let what = format!("a number of type {}", shape.scalar.times(1));
        let lanes = self.list(|parser| parser.word(&what, |word| grammar::lane(word, shape.scalar)))?;
        match lanes[..] {
            [lane] => Ok(Number::splat(shape.signless(), lane)),
            _ if lanes.len() == shape.lanes() => Ok(Number { shape: shape.signless(), lanes: lanes.into() }),
            _ => Err(self.error(first, format!("{shape} takes one number or {}", shape.lanes()))),
        }
    }

    /// A constant and its declared type.
    pub(super) fn constant(&mut self, wanted: Option<Type>) -> Parsed<(ConstId, Type)> {
        let mut declared = None;
        let constant = if self.peek().sort == Sort::Name('#') {
            let id = self.named('#', |parser| &parser.constants)?;
            return Ok((id, self.module.declarations.constants[id].ty()));
        } else if self.sees_bare_number() {
            let token = self.advance();
            Constant::Number(self.bare_number(token, wanted)?)
        } else if self.eat_keyword("null") {
            Constant::zero(self.parenthesised(Self::ty)?)
        } else {
            let start = self.at;
            let ty = *declared.insert(
                self.ty().map_err(|error| if self.at == start { self.expected("a value") } else { error })?,
            );
            self.parenthesised(|parser| match ty {
                Type::Num(shape) => parser.lanes(shape).map(Constant::Number),
                _ => parser.members(ty).map(|members| Constant::Aggregate(ty, members)),
            })?
        };
        let declared = declared.unwrap_or(constant.ty());
        Ok((self.module.declarations.constants.intern(constant), declared))
    }

    fn members(&mut self, whole: Type) -> Parsed<Vec<ConstId>> {
        let mut index = 0;
        self.list(|parser| {
            index += 1;
            Ok(parser.constant(parser.module.declarations.member(whole, index - 1))?.0)
        })
    }

    /// A global or a constant, in a raw instruction.
    pub(super) fn id_operand(&mut self) -> Parsed<Operand> {
        if self.peek().sort == Sort::Name('@') {
            return self.global().map(Operand::Global);
        }
        self.constant(None).map(|(id, ty)| Operand::Const(id, ty))
    }

    /// The next operand of a raw instruction, unless it is a value.
    pub(super) fn plain_operand(&mut self, slot: Slot) -> Parsed<Option<Operand>> {
        let (token, word) = (self.peek(), self.keyword());
        let is_applied = self.sees_glued(1, '(');
        let is_type = token.sort == Sort::Name('$') || word == "void" || word.parse::<Shape>().is_ok();
        Ok(Some(if token.sort == Sort::Text {
            Operand::Text(self.bytes()?.into())
        } else if self.eat_keyword("fn") {
            Operand::Function(self.parenthesised(Self::function_name)?)
        } else if (is_type && !is_applied) || word == "ptr" {
            Operand::Type(self.ty()?)
        } else if grammar::integer(word).is_some() && !slot.is_id() {
            Operand::Literal(self.literal()?)
        } else if word.starts_with(char::is_uppercase) {
            Operand::Literal(self.word("an enumerant that fits here", |name| slot.value(name))?)
        } else {
            return Ok(None);
        }))
    }

    pub(super) fn opcode(&mut self) -> Parsed<spv::Op> {
        self.word("an opcode", grammar::opcode)
    }

    fn raw_operands(&mut self, opcode: spv::Op, mut operands: Vec<Operand>) -> Parsed<Raw> {
        while self.has_operand() {
            let plain = self.plain_operand(Slot::after(opcode, &operands))?;
            operands.push(plain.map_or_else(|| self.id_operand(), Ok)?);
        }
        Ok(Raw { opcode, operands })
    }

    pub(super) fn raw(&mut self) -> Parsed<Raw> {
        let opcode = self.opcode()?;
        self.raw_operands(opcode, Vec::new())
    }

    /// A raw instruction, whose opcode may be left out if it is the `usual` one.
    pub(super) fn abridged(&mut self, usual: spv::Op, mut operands: Vec<Operand>) -> Parsed<Raw> {
        if operands.is_empty() && grammar::opcode(self.keyword()).is_some() {
            return self.raw();
        }
        let slot = Slot::after(usual, &operands);
        let what =
            if usual == spv::Op::ExecutionMode { "an execution mode" } else { "a mark or a decoration" };
        operands.push(Operand::Literal(self.word(what, |name| slot.value(name))?));
        self.raw_operands(usual, operands)
    }

    fn annotation(&mut self) -> Parsed<Raw> {
        let (mut member, mut name, mut decorate) = (Vec::new(), spv::Op::Name, spv::Op::Decorate);
        if self.ahead(1).sort == Sort::Mark(':') {
            member.push(Operand::Literal(self.literal()?));
            (name, decorate) = (spv::Op::MemberName, spv::Op::MemberDecorate);
            self.advance();
        }
        if self.eat_keyword("Name") {
            self.raw_operands(name, member)
        } else {
            self.abridged(decorate, member)
        }
    }

    pub(super) fn annotations(&mut self) -> Parsed<Vec<Raw>> {
        let mut raws = Vec::new();
        self.bracketed(|parser| parser.annotation().map(|raw| raws.push(raw)))?;
        Ok(raws)
    }

    /// The marks of a value, or with `control` those of a branch, loop or function.
    pub(super) fn marks(&mut self, control: Option<ControlNames>) -> Parsed<Marks> {
        let mut marks = Marks::default();
        self.bracketed(|parser| {
            let word = parser.keyword();
            let flag = grammar::flag(word).filter(|_| control.is_none());
            if let Some(bit) = control.iter().flatten().position(|&name| name == word) {
                parser.advance();
                marks.control = vec![1 << bit];
            } else if let Some(flag) = flag {
                parser.advance();
                marks.flags |= flag;
            } else if control.is_some() && parser.eat_keyword("control") {
                while parser.has_operand() {
                    marks.control.push(parser.literal()?);
                }
            } else if control == Some(grammar::FUNCTION_CONTROL) && parser.eat_keyword("debug") {
                marks.debug = Some(parser.global()?);
            } else if control.is_none() && parser.eat_keyword("effect") {
                let known = |word| EFFECTS.iter().find(|(name, _)| *name == word).map(|&(_, effect)| effect);
                marks.effect = Some(parser.word("an effect", known)?);
            } else if parser.peek().sort == Sort::Name('^') {
                marks.location = Some(parser.named('^', |parser| &parser.locations)?);
            } else {
                marks.annotations.push(parser.annotation()?);
            }
            Ok(())
        })?;
        Ok(marks)
    }
}
