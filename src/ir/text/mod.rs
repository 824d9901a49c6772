//! The text form of a module, which `docs/ir.md` describes. Every release reads what earlier ones printed.

mod grammar;
mod lexer;
mod parse;
mod print;

use super::Module;
use std::fmt;

/// The version of the format that is printed, and the newest that is read.
const VERSION: u32 = 1;

/// Why a text is not a valid module.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{line}:{column}: {message}")]
pub struct TextError {
    /// The line, from 1.
    pub line: usize,
    /// The character in that line, from 1.
    pub column: usize,
    /// What is wrong.
    pub message: String,
}

impl TextError {
    fn at(source: &str, offset: usize, message: impl Into<String>) -> Self {
        let before = &source[..offset];
        let line = before.rsplit('\n').next().unwrap_or_default();
        Self {
            line: before.matches('\n').count() + 1,
            column: line.chars().count() + 1,
            message: message.into(),
        }
    }
}

impl Module {
    /// Reads and validates the text form.
    pub fn from_text(text: &str) -> Result<Self, TextError> {
        parse::module(text.trim_start_matches('\u{feff}'))
    }
}

/// The text form, which holds everything in the module.
impl fmt::Display for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        print::module(self, f)
    }
}
