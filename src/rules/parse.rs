//! Reads one rule.

use super::pattern::Pattern;
use super::source::{Fault, atom, items, suggestion};
use super::{Example, Expr, Literal, Query, Rule};
use crate::ir::{Flags, Op, Shape};
use symbolic_expressions::Sexp;

const SHAPE: &str = "expected `(rule NAME PATTERN REPLACEMENT OPTIONS..)`";
const OPTIONS: [&str; 10] = [
    ":if", ":float", ":target", ":select", ":replace", ":one-way", ":ordered", ":both", ":example", ":not-on",
];

/// The rule in a form, and its reverse if it is marked `:both`.
pub fn rules(form: &Sexp) -> Result<(Rule, Option<Rule>), Fault<'_>> {
    let [keyword, name, left, right, options @ ..] = items(form) else { return Err((form, SHAPE.into())) };
    if atom(keyword, "`rule`")? != "rule" {
        return Err((keyword, SHAPE.into()));
    }
    let name = atom(name, "the rule's name")?;
    let forward = rule(name.to_owned(), left, right, options)?;
    let Some(both) = options.iter().find(|option| matches!(option, Sexp::String(key) if key == ":both"))
    else {
        return Ok((forward, None));
    };
    if forward.replaces || forward.is_one_way {
        let reason =
            "`:both` needs an operation and all the variables on each side, and no `:replace` or `:one-way`";
        return Err((both, reason.into()));
    }
    let reverse = rule(format!("{name}/reverse"), right, left, options)
        .map_err(|(part, reason)| (part, format!("{reason}, when `:both` turns the rule round")))?;
    Ok((forward, Some(Rule { examples: Vec::new(), ..reverse })))
}

fn rule<'s>(name: String, left: &'s Sexp, right: &'s Sexp, options: &'s [Sexp]) -> Result<Rule, Fault<'s>> {
    let mut parser = Parser { variables: Vec::new(), rest: None, is_pattern: true };
    let pattern = parser.expr(left)?;
    if !matches!(pattern, Expr::Op(..)) {
        return Err((left, "a pattern must start with an operation".into()));
    }
    parser.is_pattern = false;
    let mut rule = Rule {
        name,
        left: pattern,
        right: parser.expr(right)?,
        conditions: Vec::new(),
        variables: Vec::new(),
        assumes: Flags::empty(),
        replaces: false,
        is_one_way: false,
        is_ordered: false,
        targets: Vec::new(),
        selects: false,
        examples: Vec::new(),
        pattern: Pattern::default(),
    };
    let mut options = options.iter();
    while let Some(option) = options.next() {
        let key = atom(option, "an option such as `:if`")?;
        let mut value = || options.next().ok_or_else(|| (option, format!("`{key}` needs a value")));
        match key {
            ":if" => rule.conditions.push(parser.expr(value()?)?),
            ":float" => {
                rule.assumes |= items(value()?).iter().map(permission).collect::<Result<Flags, _>>()?
            }
            ":target" | ":select" => {
                rule.selects |= key == ":select";
                for target in items(value()?) {
                    rule.targets.push(
                        atom(target, "a target")?.parse().map_err(|error| (target, format!("{error}")))?,
                    );
                }
            }
            ":replace" => rule.replaces = true,
            ":one-way" => rule.is_one_way = true,
            ":ordered" => rule.is_ordered = true,
            ":both" => {}
            ":example" | ":not-on" => {
                let (before, fires) = (value()?, key == ":example");
                let after = if fires { value()? } else { before };
                rule.examples
                    .push(Example { rewrite: self::rule(before.to_string(), before, after, &[])?, fires });
            }
            _ => {
                let hint = suggestion(key, OPTIONS).unwrap_or_else(|| format!("use {}", OPTIONS.join(", ")));
                return Err((option, format!("unknown option `{key}`; {hint}")));
            }
        }
    }
    rule.variables = parser.variables.iter().map(|&name| name.to_owned()).collect();
    // A union is symmetric, so it would tell a lie about whatever a relaxed rule leaves out.
    let drops_variable = (0..rule.variables.len()).any(|index| !rule.right.contains(&Expr::Var(index)));
    rule.selects |= [&rule.left, &rule.right].iter().any(|side| side.mentions(Op::is_machine));
    rule.replaces |= !matches!(rule.right, Expr::Op(..));
    rule.is_one_way |= !rule.assumes.is_empty() && (drops_variable || rule.replaces);
    rule.pattern = Pattern::compile(&rule).ok_or_else(|| (left, "this pattern is too large".to_owned()))?;
    Ok(rule)
}

fn permission(part: &Sexp) -> Result<Flags, Fault<'_>> {
    Ok(match atom(part, "a float assumption")? {
        "exact" => Flags::empty(),
        "relaxed" => Flags::RELAXED,
        "nnan" => Flags::NNAN,
        "ninf" => Flags::NINF,
        "nsz" => Flags::NSZ,
        "arcp" => Flags::ARCP,
        "contract" => Flags::CONTRACT,
        "reassoc" => Flags::REASSOC,
        other => {
            return Err((
                part,
                format!(
                    "unknown assumption `{other}`: use relaxed, or nnan, ninf, nsz, arcp, contract, reassoc"
                ),
            ));
        }
    })
}

pub(super) fn literal(text: &str) -> Option<Literal> {
    let (sign, digits) = text.strip_prefix('-').map_or((1, text), |digits| (-1, digits));
    let integer =
        digits.strip_prefix("0x").map_or_else(|| digits.parse(), |hex| u64::from_str_radix(hex, 16));
    match (integer, text.parse(), text.parse::<f64>()) {
        (Ok(value), ..) => Some(Literal::Int(sign * i128::from(value))),
        (_, Ok(truth), _) => Some(Literal::Bool(truth)),
        (.., Ok(value)) if !value.is_nan() => Some(Literal::Float(value)),
        _ => None,
    }
}

struct Parser<'s> {
    variables: Vec<&'s str>,
    rest: Option<&'s str>,
    /// Whether new variables may be bound.
    is_pattern: bool,
}

impl<'s> Parser<'s> {
    fn expr(&mut self, part: &'s Sexp) -> Result<Expr, Fault<'s>> {
        let text = match part {
            Sexp::String(text) => text,
            _ => return self.application(part),
        };
        if text.ends_with("...") {
            Err((
                part,
                format!(
                    "`{text}` can only be the sole operand of a pattern's `construct`, or the last of `pick`"
                ),
            ))
        } else if !text.starts_with('?') {
            literal(text)
                .map(Expr::Literal)
                .ok_or_else(|| (part, format!("`{text}` is no number; a variable is written `?{text}`")))
        } else if let Some(index) = self.variables.iter().position(|name| name == text) {
            Ok(Expr::Var(index))
        } else if self.is_pattern {
            self.variables.push(text);
            Ok(Expr::Var(self.variables.len() - 1))
        } else {
            let hint = match &self.variables[..] {
                [] => "it has no variables".into(),
                bound => format!("it binds {}", bound.join(", ")),
            };
            Err((part, format!("`{text}` is not bound by the pattern; {hint}")))
        }
    }

    fn variable(&mut self, part: &'s Sexp) -> Result<Expr, Fault<'s>> {
        match self.expr(part)? {
            variable @ Expr::Var(_) => Ok(variable),
            _ => Err((part, "expected a variable".into())),
        }
    }

    fn application(&mut self, part: &'s Sexp) -> Result<Expr, Fault<'s>> {
        let [head, operands @ ..] = items(part) else { return Err((part, "expected an operation".into())) };
        let name = atom(head, "the name of an operation")?;
        let count = |wanted: Option<usize>| match wanted {
            Some(wanted) if wanted != operands.len() => {
                Err((part, format!("`{name}` takes {wanted} operands, not {}", operands.len())))
            }
            None if operands.is_empty() => Err((part, format!("`{name}` needs operands"))),
            _ => Ok(()),
        };
        if let Some(op) = Op::from_name(name) {
            count(op.signature().arity())?;
            if let (Op::Construct, [Sexp::String(rest)], true, None) =
                (op, operands, self.is_pattern, self.rest)
                && rest.ends_with("...")
            {
                self.rest = Some(rest);
                return Ok(Expr::Op(op, vec![Expr::Rest]));
            }
            return Ok(Expr::Op(
                op,
                operands.iter().map(|operand| self.expr(operand)).collect::<Result<_, _>>()?,
            ));
        }
        let query = Query::ALL.iter().copied().find(|query| query.name() == name);
        if query.is_none() && !matches!(name, "is" | "as") {
            let names = Op::ALL.iter().map(|op| op.name()).chain(Query::ALL.iter().map(|query| query.name()));
            let hint =
                suggestion(name, names).unwrap_or_else(|| "`rules list --operations` lists them".into());
            return Err((head, format!("unknown operation `{name}`; {hint}")));
        } else if self.is_pattern {
            return Err((head, format!("`{name}` cannot be matched; test it with `:if`")));
        }
        count(Some(query.map_or(2, Query::arity)))?;
        let Some(query) = query else {
            let shape = atom(&operands[0], "a type")?.parse::<Shape>().map(Shape::signless);
            let shape = shape.map_err(|()| {
                (&operands[0], "expected a type such as `i32`, `f32x3` or `f32x4x4`".to_owned())
            })?;
            return Ok(match name {
                "is" => Expr::Is(shape, Box::new(self.variable(&operands[1])?)),
                _ => Expr::As(shape, Box::new(self.expr(&operands[1])?)),
            });
        };
        let operands = match (query, operands) {
            (Query::Pick, [index, Sexp::String(rest)]) if Some(rest.as_str()) == self.rest => {
                vec![self.expr(index)?, Expr::Rest]
            }
            (Query::Pick, _) => return Err((&operands[1], "expected the pattern's `?name...`".into())),
            (Query::Like, [model, value]) => vec![self.variable(model)?, self.expr(value)?],
            _ => operands.iter().map(|operand| self.variable(operand)).collect::<Result<_, _>>()?,
        };
        Ok(Expr::Query(query, operands))
    }
}
