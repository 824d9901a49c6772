//! Cuts a file into top-level forms, and says where in it a fault lies.
//!
//! `symbolic_expressions` knows no comments or positions, so it gets one clean form at a time.

use std::fmt;
use symbolic_expressions::Sexp;

/// No sensible rule comes near this, and it bounds every recursion over one.
const MAX_DEPTH: usize = 32;

/// A fault in a rule file or a cost table.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct RuleError {
    /// The name that the file was given.
    pub file: String,
    /// The line, from 1.
    pub line: usize,
    /// The column in characters, from 1.
    pub column: usize,
    /// What is wrong.
    pub message: String,
    /// The text of that line.
    pub excerpt: String,
}

impl fmt::Display for RuleError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { file, line, column, message, excerpt } = self;
        write!(
            f,
            "{file}:{line}:{column}: {message}\n    {}\n    {:>column$}",
            excerpt.replace('\t', " "),
            "^"
        )
    }
}

/// A fault in one part of a form.
pub type Fault<'s> = (&'s Sexp, String);

/// The text of a file, with its name.
#[derive(Clone, Copy, Debug)]
pub struct Source<'t> {
    name: &'t str,
    text: &'t str,
}

/// One top-level list.
#[derive(Clone, Copy, Debug)]
pub struct Form<'t> {
    source: Source<'t>,
    start: usize,
    end: usize,
}

/// The parentheses and atoms of a text from `at`, with their offsets.
fn tokens(text: &str, mut at: usize) -> impl Iterator<Item = (usize, &str)> {
    std::iter::from_fn(move || {
        loop {
            let rest = text[at..].trim_start();
            at = text.len() - rest.len();
            let length = match rest.bytes().next()? {
                b';' => {
                    at += rest.find(['\n', '\r']).unwrap_or(rest.len());
                    continue;
                }
                b'(' | b')' => 1,
                _ => rest
                    .find(|c: char| c.is_whitespace() || matches!(c, '(' | ')' | ';'))
                    .unwrap_or(rest.len()),
            };
            at += length;
            return Some((at - length, &rest[..length]));
        }
    })
}

impl<'t> Source<'t> {
    pub fn new(name: &'t str, text: &'t str) -> Self {
        Self { name, text: text.trim_start_matches('\u{feff}') }
    }

    fn error(&self, offset: usize, message: impl Into<String>) -> RuleError {
        let before = self.text[..offset].replace("\r\n", "\n").replace('\r', "\n");
        let start = before.rsplit('\n').next().unwrap_or_default();
        let end = self.text[offset..].split(['\n', '\r']).next().unwrap_or_default();
        RuleError {
            file: self.name.to_owned(),
            line: before.matches('\n').count() + 1,
            column: start.chars().count() + 1,
            message: message.into(),
            excerpt: format!("{start}{end}"),
        }
    }

    pub fn forms(self) -> Result<Vec<Form<'t>>, RuleError> {
        let (mut forms, mut depth, mut start) = (Vec::new(), 0, 0);
        for (offset, token) in tokens(self.text, 0) {
            match (token, depth) {
                ("(", 0) => (start, depth) = (offset, 1),
                ("(", MAX_DEPTH) => {
                    return Err(
                        self.error(offset, format!("lists nest deeper than the limit of {MAX_DEPTH}"))
                    );
                }
                ("(", _) => depth += 1,
                (")", 0) => return Err(self.error(offset, "this `)` closes nothing")),
                (")", _) => {
                    depth -= 1;
                    forms.extend((depth == 0).then_some(Form { source: self, start, end: offset + 1 }));
                }
                (_, 0) => {
                    return Err(self.error(
                        offset,
                        format!("expected `(`, or `;` before a comment, but found `{token}`"),
                    ));
                }
                _ if token.contains('"') => return Err(self.error(offset, "quotes have no meaning here")),
                ("rule", 2) => return Err(self.error(start, "this `(` is not closed before the next rule")),
                _ => {}
            }
        }
        if depth == 0 { Ok(forms) } else { Err(self.error(start, "this `(` is never closed")) }
    }

    /// The forms of a file that is known to start each at the beginning of a line, found without reading them.
    pub fn trusted_forms(self) -> impl Iterator<Item = Form<'t>> {
        let lines = self.text.match_indices('\n').map(|(at, _)| at + 1);
        let mut starts = lines.filter(move |&at| self.text.as_bytes().get(at) == Some(&b'(')).peekable();
        std::iter::from_fn(move || {
            Some(Form {
                source: self,
                start: starts.next()?,
                end: starts.peek().map_or(self.text.len(), |&next| next),
            })
        })
    }
}

impl<'t> Form<'t> {
    /// The parentheses and atoms.
    pub fn words(&self) -> impl Iterator<Item = &'t str> + use<'t> {
        tokens(&self.source.text[..self.end], self.start).map(|(_, token)| token)
    }

    /// The name and the root operation of a rule that is known to be well formed.
    pub fn trusted_heading(&self) -> Option<(&'t str, &'t str)> {
        let (name, pattern) = self.source.text[self.start..].strip_prefix("(rule ")?.split_once('(')?;
        Some((name.trim_ascii_end(), pattern.split_ascii_whitespace().next()?))
    }

    /// An error at the start of the form.
    pub fn error(&self, message: impl Into<String>) -> RuleError {
        self.source.error(self.start, message)
    }

    /// Parses the form and gives it to `read`, whose faults become errors with a position.
    pub fn read<T>(
        &self,
        read: impl for<'s> FnOnce(&'s Sexp) -> Result<T, Fault<'s>>,
    ) -> Result<T, RuleError> {
        let mut clean = String::with_capacity(2 * (self.end - self.start));
        self.words().for_each(|word| clean.extend([word, " "]));
        let form =
            symbolic_expressions::parser::parse_str(&clean).map_err(|error| self.error(error.to_string()))?;
        read(&form).map_err(|(culprit, message)| {
            let (mut pending, mut starts) =
                (vec![&form], tokens(self.source.text, self.start).filter(|&(_, token)| token != ")"));
            while let Some((part, (offset, _))) = pending.pop().zip(starts.next()) {
                if std::ptr::eq(part, culprit) {
                    return self.source.error(offset, message);
                } else if let Sexp::List(items) = part {
                    pending.extend(items.iter().rev());
                }
            }
            self.error(message)
        })
    }
}

/// A question that offers the known names nearest to a misspelt one, if any are near.
pub fn suggestion<'k>(word: &str, known: impl IntoIterator<Item = &'k str>) -> Option<String> {
    const LONGEST: usize = 40;
    let word = word.chars().take(LONGEST).collect::<String>().to_lowercase();
    let distances: Vec<_> = known.into_iter().map(|name| (strsim::osa_distance(&word, name), name)).collect();
    let least =
        distances.iter().map(|&(distance, _)| distance).min().filter(|&least| 2 * least < word.len())?;
    let nearest = distances.iter().filter(|&&(distance, _)| distance == least).take(3);
    Some(format!(
        "did you mean {}?",
        nearest.map(|(_, name)| format!("`{name}`")).collect::<Vec<_>>().join(" or ")
    ))
}

/// The text of an atom.
pub fn atom<'s>(part: &'s Sexp, expected: &str) -> Result<&'s str, Fault<'s>> {
    match part {
        Sexp::String(text) => Ok(text),
        _ => Err((part, format!("expected {expected}, but found a list"))),
    }
}

/// The items of a list, or an atom as a list of one.
pub fn items(part: &Sexp) -> &[Sexp] {
    match part {
        Sexp::List(items) => items,
        _ => std::slice::from_ref(part),
    }
}
