//! Steps through tokens and reports errors at them.

use super::{Parsed, Parser};
use crate::ir::MAX_NESTING;
use crate::ir::text::lexer::{Sort, Token, unescape};
use crate::ir::text::{TextError, grammar};
use std::str::FromStr;

impl<'s> Parser<'s> {
    pub(super) fn ahead(&self, distance: usize) -> Token<'s> {
        self.tokens[(self.at + distance).min(self.tokens.len() - 1)]
    }

    pub(super) fn peek(&self) -> Token<'s> {
        self.ahead(0)
    }

    pub(super) fn advance(&mut self) -> Token<'s> {
        let token = self.peek();
        self.at += 1;
        token
    }

    pub(super) fn error(&self, token: Token<'_>, message: impl Into<String>) -> TextError {
        TextError::at(self.source, token.offset, message)
    }

    pub(super) fn expected(&self, what: &str) -> TextError {
        let token = self.peek();
        let found = match token.sort {
            Sort::Newline => "the end of the line".to_owned(),
            Sort::End => "the end of the text".to_owned(),
            Sort::Text => "a string".to_owned(),
            Sort::Name(sigil) => format!("`{sigil}{}`", token.text),
            Sort::Word | Sort::Mark(_) => format!("`{}`", token.text),
        };
        self.error(token, format!("expected {what}, found {found}"))
    }

    pub(super) fn sees(&self, mark: char) -> bool {
        self.peek().sort == Sort::Mark(mark)
    }

    /// Whether the token at this distance is `mark`, with no space before it.
    pub(super) fn sees_glued(&self, distance: usize, mark: char) -> bool {
        self.ahead(distance).sort == Sort::Mark(mark) && self.ahead(distance).is_glued
    }

    pub(super) fn eat(&mut self, mark: char) -> bool {
        let is_there = self.sees(mark);
        self.at += usize::from(is_there);
        is_there
    }

    pub(super) fn expect(&mut self, mark: char) -> Parsed {
        if self.eat(mark) { Ok(()) } else { Err(self.expected(&format!("`{mark}`"))) }
    }

    /// The next token's text if it is a word, and otherwise nothing.
    pub(super) fn keyword(&self) -> &'s str {
        if self.peek().sort == Sort::Word { self.peek().text } else { "" }
    }

    pub(super) fn eat_keyword(&mut self, keyword: &str) -> bool {
        let is_there = self.keyword() == keyword;
        self.at += usize::from(is_there);
        is_there
    }

    /// Takes a word that `read` accepts.
    pub(super) fn word<T>(&mut self, what: &str, read: impl FnOnce(&'s str) -> Option<T>) -> Parsed<T> {
        let word = Some(self.keyword()).filter(|word| !word.is_empty());
        let value = word.and_then(read).ok_or_else(|| self.expected(what))?;
        self.at += 1;
        Ok(value)
    }

    pub(super) fn parse_word<T: FromStr>(&mut self, what: &str) -> Parsed<T> {
        self.word(what, |word| word.parse().ok())
    }

    pub(super) fn literal(&mut self) -> Parsed<u32> {
        self.word("a 32-bit number", |word| grammar::integer(word)?.try_into().ok())
    }

    pub(super) fn bytes(&mut self) -> Parsed<Vec<u8>> {
        if self.peek().sort != Sort::Text {
            return Err(self.expected("a string"));
        }
        let token = self.advance();
        unescape(token.text).ok_or_else(|| self.error(token, r#"the escapes are \n, \", \\ and \xNN"#))
    }

    pub(super) fn string(&mut self) -> Parsed<String> {
        let token = self.peek();
        String::from_utf8(self.bytes()?).map_err(|_| self.error(token, "this name is not UTF-8"))
    }

    pub(super) fn skip_newlines(&mut self) {
        while self.peek().sort == Sort::Newline {
            self.at += 1;
        }
    }

    pub(super) fn end_line(&mut self) -> Parsed {
        if !matches!(self.peek().sort, Sort::Newline | Sort::End | Sort::Mark('}')) {
            return Err(self.expected("the end of the line"));
        }
        self.skip_newlines();
        Ok(())
    }

    /// Whether a list of operands goes on.
    pub(super) fn has_operand(&self) -> bool {
        !matches!(self.peek().sort, Sort::Newline | Sort::End | Sort::Mark(')' | '[' | ']' | '{' | '}' | ','))
    }

    /// Reads items for as long as there are operands. Commas between them are optional.
    pub(super) fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = Vec::new();
        while self.has_operand() {
            items.push(item(self)?);
            self.eat(',');
        }
        Ok(items)
    }

    pub(super) fn parenthesised<T>(&mut self, inside: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        self.expect('(')?;
        let value = self.nested(inside)?;
        self.expect(')')?;
        Ok(value)
    }

    /// Reads a list in square brackets, if one comes next, and says whether it did.
    pub(super) fn bracketed(&mut self, mut item: impl FnMut(&mut Self) -> Parsed) -> Parsed<bool> {
        if !self.eat('[') {
            return Ok(false);
        }
        while !self.eat(']') {
            item(self)?;
            if !self.sees(']') {
                self.expect(',')?;
            }
        }
        Ok(true)
    }

    /// Guards each step of recursion.
    pub(super) fn nested<T>(&mut self, inside: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        if self.depth > 2 * MAX_NESTING {
            return Err(self.error(self.peek(), "the text nests too deeply"));
        }
        self.depth += 1;
        let value = stacker::maybe_grow(128 << 10, 2 << 20, || inside(self));
        self.depth -= 1;
        value
    }
}
