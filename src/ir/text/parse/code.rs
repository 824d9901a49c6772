//! Reads blocks, branches, loops and exits.

use super::operands::Marks;
use super::{Parsed, Parser, Pending};
use crate::ir::text::grammar::{self, BRANCH_CONTROL, LOOP_CONTROL};
use crate::ir::text::lexer::{Sort, Token};
use crate::ir::{Block, Branch, Exit, ExitKind, FuncId, Function, Loop, Stmt, Type, Value, spv};
use cranelift_entity::packed_option::PackedOption;
use hashbrown::HashMap;

/// A name that is being defined.
pub(super) struct Binder<'s> {
    pub token: Token<'s>,
    pub ty: Option<Type>,
    pub marks: Marks,
}

/// The state within one function.
#[derive(Default)]
pub(super) struct Body<'s> {
    id: PackedOption<FuncId>,
    pub names: HashMap<&'s str, Value>,
    /// Each name in scope, with the value that it hides.
    bound: Vec<(&'s str, Option<Value>)>,
    /// The statements of the current block so far.
    pub stmts: Vec<Stmt>,
}

/// The phis that exits feed. One whose type is still void takes that of the first value it is given.
#[derive(Clone, Copy, Default)]
struct Phis<'p> {
    yields: &'p [Value],
    breaks: &'p [Value],
    continues: &'p [Value],
}

impl<'s> Parser<'s> {
    pub(super) fn current(&self) -> FuncId {
        self.body.id.expect("code is read only inside a function")
    }

    pub(super) fn function(&mut self) -> &mut Function {
        let id = self.current();
        &mut self.module.functions[id]
    }

    pub(super) fn type_of(&self, value: Value) -> Type {
        self.module.functions[self.current()][value].ty
    }

    pub(super) fn function_body(&mut self, pending: Pending<'s>) -> Parsed {
        self.body =
            Body { id: pending.id.into(), names: pending.params.into_iter().collect(), ..Body::default() };
        self.at = pending.start;
        let read = if pending.has_braces { Self::block } else { Self::statements };
        self.function().body = read(self, Phis::default(), ExitKind::Return)?;
        if !pending.has_braces && self.peek().sort != Sort::End {
            return Err(self.expected("the end of the text"));
        }
        Ok(())
    }

    fn binder(&mut self) -> Parsed<Binder<'s>> {
        if self.peek().sort != Sort::Name('%') {
            return Err(self.expected("a `%` name"));
        }
        Ok(Binder { token: self.advance(), ty: self.ascription()?, marks: self.marks(None)? })
    }

    pub(super) fn binders(&mut self) -> Parsed<Vec<Binder<'s>>> {
        let mut binders = Vec::new();
        while self.peek().sort == Sort::Name('%') {
            binders.push(self.binder()?);
            self.eat(',');
        }
        Ok(binders)
    }

    fn bind(&mut self, name: &'s str, value: Value) {
        self.body.bound.push((name, self.body.names.insert(name, value)));
    }

    fn unbind(&mut self, kept: usize) {
        for (name, hidden) in self.body.bound.drain(kept..).rev() {
            match hidden {
                Some(value) => self.body.names.insert(name, value),
                None => self.body.names.remove(name),
            };
        }
    }

    fn phi(&mut self, binder: Binder<'s>) -> Value {
        let function = self.function();
        let phi = function.phi(binder.ty.unwrap_or(Type::Void));
        binder.marks.apply(function, phi);
        self.offsets.insert((self.current(), Some(phi)), binder.token.offset);
        phi
    }

    fn block(&mut self, phis: Phis<'_>, implied: ExitKind) -> Parsed<Block> {
        self.expect('{')?;
        let block = self.nested(|parser| parser.statements(phis, implied))?;
        self.expect('}')?;
        Ok(block)
    }

    fn statements(&mut self, phis: Phis<'_>, implied: ExitKind) -> Parsed<Block> {
        let (outer, kept) = (std::mem::take(&mut self.body.stmts), self.body.bound.len());
        self.skip_newlines();
        let exit = loop {
            let is_last = matches!(self.peek().sort, Sort::Mark('}') | Sort::End);
            if let Some(kind) = if is_last { Some(implied) } else { self.exit_kind()? } {
                break self.exit(kind, phis)?;
            }
            self.statement(phis)?;
            self.end_line()?;
        };
        self.end_line()?;
        self.unbind(kept);
        Ok(Block { stmts: std::mem::replace(&mut self.body.stmts, outer), exit })
    }

    fn exit_kind(&mut self) -> Parsed<Option<ExitKind>> {
        let kind = match self.keyword() {
            "yield" => ExitKind::Yield,
            "break" => ExitKind::Break,
            "continue" => ExitKind::Continue,
            "return" => ExitKind::Return,
            "unreachable" => ExitKind::Unreachable,
            "kill" => ExitKind::Terminate(spv::Op::Kill),
            _ if self.eat_keyword("terminate") => return self.opcode().map(ExitKind::Terminate).map(Some),
            _ => return Ok(None),
        };
        self.advance();
        Ok(Some(kind))
    }

    fn exit(&mut self, kind: ExitKind, phis: Phis<'_>) -> Parsed<Exit> {
        let (first, terms) = (self.peek(), self.list(Self::term)?);
        let fed = match kind {
            ExitKind::Yield => phis.yields,
            ExitKind::Break => phis.breaks,
            ExitKind::Continue => phis.continues,
            _ => {
                let result = (kind == ExitKind::Return).then_some(self.function().result);
                return Ok(Exit { kind, args: self.settle(&terms, |_, _| result)? });
            }
        };
        if terms.len() != fed.len() {
            return Err(
                self.error(first, format!("this exit gives {} values, not {}", terms.len(), fed.len()))
            );
        }
        let args = self.settle(&terms, |parser, index| Some(parser.type_of(fed[index])))?;
        for (&phi, &arg) in fed.iter().zip(&args) {
            if self.type_of(phi) == Type::Void {
                self.function()[phi].ty = self.type_of(arg);
            }
        }
        Ok(Exit { kind, args })
    }

    fn statement(&mut self, phis: Phis<'_>) -> Parsed {
        let mut binders = self.binders()?;
        if !binders.is_empty() {
            self.expect('=')?;
        }
        let names: Vec<&str> = binders.iter().map(|binder| binder.token.text).collect();
        let results = if matches!(self.keyword(), "if" | "switch" | "loop") {
            let results: Vec<Value> = binders.into_iter().map(|binder| self.phi(binder)).collect();
            let stmt = match self.advance().text {
                "loop" => self.repeat(&results)?.into(),
                word => self.branch(word == "if", Phis { yields: &results, ..phis })?.into(),
            };
            self.body.stmts.push(stmt);
            results
        } else if binders.len() > 1 {
            return Err(self.expected("`if`, `switch` or `loop`"));
        } else if let Some(binder) = binders.pop_if(|binder| !binder.marks.is_empty()) {
            return Err(self.error(binder.token, "an instruction's marks go at its end"));
        } else {
            vec![self.inst(binders.first().and_then(|binder| binder.ty), !binders.is_empty())?]
        };
        names.into_iter().zip(results).for_each(|(name, value)| self.bind(name, value));
        Ok(())
    }

    fn branch(&mut self, is_if: bool, phis: Phis<'_>) -> Parsed<Branch> {
        let first = self.peek();
        let selector = self.value(None)?;
        let control = spv::SelectionControl::from_bits_retain(self.marks(Some(BRANCH_CONTROL))?.mask());
        let results = phis.yields.to_vec();
        let scalar =
            self.type_of(selector).shape().filter(|shape| shape.is_scalar()).map(|shape| shape.scalar);
        let Some(scalar) = scalar.filter(|_| is_if == (self.type_of(selector) == Type::BOOL)) else {
            return Err(self.error(first, "an `if` takes a boolean, and a `switch` an integer"));
        };
        if is_if {
            let then = self.block(phis, ExitKind::Yield)?;
            let has_else = self.eat_keyword("else");
            let otherwise = if has_else { self.block(phis, ExitKind::Yield)? } else { Block::default() };
            return Ok(Branch { results, control, ..Branch::new_if(selector, then, otherwise) });
        }
        let (mut cases, mut arms) = (Vec::new(), Vec::new());
        self.expect('{')?;
        self.skip_newlines();
        while self.eat_keyword("case") {
            let values = self.list(|parser| parser.word("a case", |word| grammar::lane(word, scalar)))?;
            cases.push(values.into());
            arms.push(self.block(phis, ExitKind::Yield)?);
            self.skip_newlines();
        }
        arms.push(if self.eat_keyword("default") {
            self.block(phis, ExitKind::Yield)?
        } else {
            Block::default()
        });
        self.skip_newlines();
        self.expect('}')?;
        Ok(Branch { selector, cases, arms, results, control })
    }

    fn repeat(&mut self, results: &[Value]) -> Parsed<Loop> {
        let mut repeat = Loop { results: results.to_vec(), ..Loop::default() };
        let param = |parser: &mut Self| {
            let binder = parser.binder()?;
            parser.expect('=')?;
            Ok((parser.value(binder.ty)?, binder))
        };
        let params =
            if self.sees('(') { self.parenthesised(|parser| parser.list(param))? } else { Vec::new() };
        let kept = self.body.bound.len();
        for (init, binder) in params {
            let name = binder.token.text;
            let phi = self.phi(Binder { ty: binder.ty.or(Some(self.type_of(init))), ..binder });
            self.bind(name, phi);
            repeat.params.push(phi);
            repeat.inits.push(init);
        }
        repeat.control = self.marks(Some(LOOP_CONTROL))?.control;
        let phis = Phis { yields: &[], breaks: results, continues: &repeat.params };
        repeat.body = self.block(phis, ExitKind::Continue)?;
        self.unbind(kept);
        Ok(repeat)
    }
}
