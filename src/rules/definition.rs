//! The rules of one file, each with its place there.

use super::source::{Form, RuleError, Source};
use super::{Rule, parse};
use hashbrown::HashSet;

/// A rule, and where it is written.
#[derive(Clone, Debug)]
pub struct Definition<'t> {
    /// The rule.
    pub rule: Rule,
    form: Form<'t>,
}

impl Definition<'_> {
    /// A message that points at the rule.
    pub fn error(&self, message: impl Into<String>) -> RuleError {
        self.form.error(message)
    }
}

/// Reads each rule of a file, in order. One fault hides no others, unless it lies in the parentheses.
///
/// `file` names the text in errors.
pub fn definitions<'t>(
    file: &'t str,
    text: &'t str,
) -> impl Iterator<Item = Result<Definition<'t>, RuleError>> {
    let (forms, fault) =
        Source::new(file, text).forms().map_or_else(|e| (Vec::new(), Some(e)), |forms| (forms, None));
    let mut names = HashSet::new();
    let read = move |form: Form<'t>| {
        let define = |rule: Rule| match names.insert(rule.name.clone()) {
            true => Ok(Definition { rule, form }),
            false => Err(form.error(format!(
                "this file already has a rule named `{0}`; variants can share an id, as `{1}/other` would",
                rule.name,
                rule.id()
            ))),
        };
        match form.read(parse::rules) {
            Ok((rule, reverse)) => [rule].into_iter().chain(reverse).map(define).collect(),
            Err(error) => vec![Err(error)],
        }
    };
    fault.map(Err).into_iter().chain(forms.into_iter().flat_map(read))
}
