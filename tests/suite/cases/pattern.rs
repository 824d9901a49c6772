//! Patterns over printed IR or SPIR-V assembly. `tests/README.md` describes them.

use shaderegg::ir::Op;
use std::collections::BTreeMap;

/// A word of the text. The operation that defines a value carries that value's type.
#[derive(Clone, Copy)]
struct Word<'t> {
    text: &'t str,
    ty: &'t str,
}

const NEWLINE: &str = "\n";

enum Item<'p> {
    /// A word, `_`, `?name` or `...`.
    Word(&'p str),
    /// A value whose definition matches.
    Defined(Vec<Item<'p>>),
    /// A value that is loaded from this global.
    Loaded(&'p str),
}

/// What each `?name` stands for.
type Captures<'a> = BTreeMap<&'a str, &'a str>;
/// Each way to match: where it ends, and what it captures.
type Matches<'a> = Vec<(usize, Captures<'a>)>;

/// Splits a line at spaces and commas, and around brackets. `f32x2(1.0 2.0)` is one word.
fn split(mut line: &str) -> Vec<&str> {
    let mut words = Vec::new();
    loop {
        line = line.trim_start_matches([' ', ',', '\t']);
        let mut open = 0;
        let end = line.char_indices().position(|(at, c)| {
            let is_inside = open > 0;
            open += i32::from(c == '(' && at > 0) - i32::from(c == ')');
            !is_inside && open <= 0 && " ,\t()[]".contains(c)
        });
        let end = end
            .map_or(line.len(), |end| line.char_indices().nth(end.max(1)).map_or(line.len(), |(at, _)| at));
        if line.is_empty() {
            return words;
        }
        words.push(&line[..end]);
        line = &line[end..];
    }
}

fn parse<'p>(words: &mut impl Iterator<Item = &'p str>) -> Vec<Item<'p>> {
    let mut items = Vec::new();
    while let Some(word) = words.next().filter(|&word| word != ")") {
        items.push(match word.strip_prefix('*') {
            _ if word == "(" => Item::Defined(parse(words)),
            Some(global) => Item::Loaded(global),
            None => Item::Word(word),
        });
    }
    items
}

pub struct Text<'t>(Vec<Word<'t>>);

impl<'t> Text<'t> {
    pub fn new(text: &'t str) -> Self {
        let mut all = Vec::new();
        for line in text.lines() {
            let (mut words, mut ty) = (split(line).into_iter(), "");
            while let Some(word) = words.next() {
                match word.strip_suffix(':').filter(|name| name.starts_with(['%', '@'])) {
                    Some(name) => {
                        all.push(Word { text: name, ty: "" });
                        ty = words.next().unwrap_or_default();
                    }
                    None => all.push(Word { text: word, ty }),
                }
            }
            all.push(Word { text: NEWLINE, ty: "" });
        }
        Self(all)
    }

    /// In how many places the pattern starts a match.
    pub fn count(&self, pattern: &str) -> usize {
        let items = parse(&mut split(pattern).into_iter());
        let items: Vec<&Item> = items.iter().collect();
        (0..self.0.len()).filter(|&at| !self.commuting(&items, at, &Captures::new()).is_empty()).count()
    }

    /// Like [`Text::sequence`], but an operation that commutes may have its first operands either way round.
    fn commuting<'a>(&'a self, items: &[&Item<'a>], at: usize, captures: &Captures<'a>) -> Matches<'a> {
        let mut matches = self.sequence(items, at, captures);
        if let [Item::Word(word), a, b, rest @ ..] = items
            && Op::from_name(word.split(':').next().unwrap()).is_some_and(|op| op.commuted() == Some(op))
            && ![a, b].iter().any(|item| matches!(item, Item::Word("...")))
        {
            matches.extend(self.sequence(&[&[items[0], b, a], rest].concat(), at, captures));
        }
        matches
    }

    fn sequence<'a>(&'a self, items: &[&Item<'a>], at: usize, captures: &Captures<'a>) -> Matches<'a> {
        let Some((first, rest)) = items.split_first() else { return vec![(at, captures.clone())] };
        let steps = match (first, self.0.get(at)) {
            (Item::Word("..."), _) => (at..self.0.len()).map(|end| (end, captures.clone())).collect(),
            (_, Some(&word)) if word.text != NEWLINE => {
                self.one(first, word, at, captures).into_iter().map(|captures| (at + 1, captures)).collect()
            }
            _ => Vec::new(),
        };
        steps.iter().flat_map(|(at, captures)| self.commuting(rest, *at, captures)).collect()
    }

    fn one<'a>(
        &'a self,
        item: &Item<'a>,
        word: Word<'a>,
        at: usize,
        captures: &Captures<'a>,
    ) -> Vec<Captures<'a>> {
        let mut captures = captures.clone();
        let definition = || (0..at).rfind(|&at| self.0[at].text == word.text && self.0[at + 1].text == "=");
        let holds = match *item {
            Item::Word("_") => true,
            Item::Word(name) if name.starts_with('?') => {
                *captures.entry(name).or_insert(word.text) == word.text
            }
            Item::Word(wanted) => {
                let lane = word.text.split_once('(').and_then(|(_, lane)| lane.strip_suffix(')'));
                wanted == word.text
                    || Some(wanted) == lane
                    || wanted.split_once(':') == Some((word.text, word.ty))
            }
            Item::Loaded(global) => definition().is_some_and(|at| {
                self.0[at + 2].text == "load" && self.0[at + 3].text.strip_prefix('@') == Some(global)
            }),
            Item::Defined(ref items) => {
                let items: Vec<&Item> = items.iter().collect();
                let matches = definition().map(|at| self.commuting(&items, at + 2, &captures));
                return matches.into_iter().flatten().map(|(_, captures)| captures).collect();
            }
        };
        if holds { vec![captures] } else { Vec::new() }
    }
}

#[test]
fn patterns_follow_definitions() {
    let text = Text::new(
        "%0: f32x2 = load @x\n%1: f32x2 = fmul %0 f32x2(2.0) [precise, mediump]\nif true {\n\
         %2: f32x2 = fsub %1 f32x2(1.0 3.0)\n%3: f32x2 = fadd %2 %2\nstore @o %3\n}",
    );
    for (pattern, count) in [
        ("store @o (fadd ?a ?a)", 1),
        ("fsub (fmul 2.0 *x) f32x2(1.0 3.0)", 1),
        ("fsub _ (fmul _ _)", 0),
        ("fsub ?a ?a", 0),
        ("fmul:f32x2 _ _ [precise", 1),
        ("fmul:f32", 0),
        ("fmul *o", 0),
        ("load _ _", 0),
        ("fmul ... if _ { ... store", 1),
        ("store ... fmul", 0),
        ("=", 4),
    ] {
        assert_eq!(text.count(pattern), count, "{pattern}");
    }
}
