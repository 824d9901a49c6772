//! Splits text into tokens.

use super::TextError;

/// What a token is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Sort {
    /// A keyword or a number.
    Word,
    /// A name after this sigil, which the token's text leaves out.
    Name(char),
    /// A string, with its escapes but not its quotes.
    Text,
    /// Punctuation.
    Mark(char),
    /// The end of a line, outside parentheses and square brackets.
    Newline,
    /// The end of the text.
    End,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Token<'s> {
    pub sort: Sort,
    pub text: &'s str,
    pub offset: usize,
    /// Whether it touches the token before.
    pub is_glued: bool,
}

fn word_length(text: &str) -> usize {
    text.find(|c: char| !c.is_alphanumeric() && !"_.+-".contains(c)).unwrap_or(text.len())
}

/// The length of a string's contents, if it is closed on its line.
fn string_length(text: &str) -> Option<usize> {
    let mut is_escaped = false;
    let length = text.find(|c| {
        let ends = c == '\n' || (c == '"' && !is_escaped);
        is_escaped = c == '\\' && !is_escaped;
        ends
    })?;
    text[length..].starts_with('"').then_some(length)
}

/// The tokens of `source`, the last being [`Sort::End`].
pub(super) fn tokens(source: &str) -> Result<Vec<Token<'_>>, TextError> {
    let (mut tokens, mut offset, mut open, mut last_end) = (Vec::new(), 0, 0usize, usize::MAX);
    while let Some(first) = source[offset..].chars().next() {
        let (here, after) = (&source[offset..], &source[offset + first.len_utf8()..]);
        let fail = |message: &str| TextError::at(source, offset, message);
        let (sort, text, length) = match first {
            '\n' if open == 0 => (Sort::Newline, "", 1),
            ';' => {
                offset += here.find('\n').unwrap_or(here.len());
                continue;
            }
            _ if first.is_whitespace() => {
                offset += first.len_utf8();
                continue;
            }
            '"' => {
                let length = string_length(after).ok_or_else(|| fail("this string is not closed"))?;
                (Sort::Text, &after[..length], length + 2)
            }
            '%' | '@' | '$' | '#' | '^' => match word_length(after) {
                0 => return Err(fail(&format!("expected a name after `{first}`"))),
                length => (Sort::Name(first), &after[..length], length + 1),
            },
            '(' | ')' | '[' | ']' | '{' | '}' | ',' | ':' | '=' | '*' => {
                open = (open + usize::from("([".contains(first))).saturating_sub(")]".contains(first).into());
                (Sort::Mark(first), &here[..1], 1)
            }
            _ => match word_length(here) {
                0 => return Err(fail(&format!("unexpected character {first:?}"))),
                length => (Sort::Word, &here[..length], length),
            },
        };
        tokens.push(Token { sort, text, offset, is_glued: last_end == offset });
        offset += length;
        last_end = offset;
    }
    tokens.push(Token { sort: Sort::End, text: "", offset, is_glued: false });
    Ok(tokens)
}

/// The bytes that a string's contents stand for.
pub(super) fn unescape(mut text: &str) -> Option<Vec<u8>> {
    let mut bytes = Vec::with_capacity(text.len());
    while let Some((plain, escape)) = text.split_once('\\') {
        let (byte, length) = match *escape.as_bytes().first()? {
            b'n' => (b'\n', 1),
            b'x' => (u8::from_str_radix(escape.get(1..3)?, 16).ok()?, 3),
            quoted @ (b'"' | b'\\') => (quoted, 1),
            _ => return None,
        };
        bytes.extend(plain.bytes().chain([byte]));
        text = &escape[length..];
    }
    bytes.extend(text.bytes());
    Some(bytes)
}

/// A string in quotes, which [`unescape`] undoes.
pub(super) fn quote(bytes: &[u8]) -> String {
    let hex = |bytes: &[u8]| bytes.iter().map(|byte| format!("\\x{byte:02x}")).collect::<String>();
    let mut text = String::from('"');
    for chunk in bytes.utf8_chunks() {
        for c in chunk.valid().chars() {
            match c {
                '\n' => text.push_str("\\n"),
                '"' | '\\' => text.extend(['\\', c]),
                _ if c.is_ascii_control() => text += &hex(&[c as u8]),
                _ => text.push(c),
            }
        }
        text += &hex(chunk.invalid());
    }
    text + "\""
}
