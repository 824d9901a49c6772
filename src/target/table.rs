//! A target's costs, as read from its file in `rules/`.

use super::{Cost, INSTRUCTION, Target};
use crate::ir::Op;
use crate::rules::source::{Fault, RuleError, Source, atom, items, suggestion};
use std::sync::{Arc, OnceLock};
use symbolic_expressions::Sexp;

/// What a driver's code costs on one target.
#[derive(Clone, Debug, PartialEq)]
pub struct CostTable {
    /// For one lane. Without an entry a primitive costs one instruction, and any other operation what the
    /// primitives in its definition do.
    lanes: Vec<Option<Cost>>,
    /// A clamp to [0, 1].
    pub saturate: Cost,
    /// A multiplication whose one use is an addition.
    pub fused_multiply: Cost,
    /// A load, a store, or any instruction that the optimiser carries along.
    pub effect: Cost,
    /// Scales integer and boolean work that is the same for every invocation; [`INSTRUCTION`] is 1.
    pub uniform_integer: Cost,
    /// Scales work on 64-bit lanes.
    pub wide: Cost,
    /// A move of one lane in vertex code that works on four lanes at once, or `None` for scalar code.
    pub vec4_move: Option<Cost>,
    /// How many constants a multiply-add can take as they are. Each other one takes a move.
    pub three_source_literals: usize,
}

/// What a table can list besides operations.
const SETTINGS: [&str; 7] = [
    "saturate",
    "fused-multiply",
    "effect",
    "uniform-integer-factor",
    "64-bit-factor",
    "three-source-literals",
    "vec4-move",
];

/// The tables of each target: for the SPIR-V that its driver gets, and for its back end's own instructions.
pub type CostTables = [[Arc<CostTable>; Target::ALL.len()]; 2];

/// The targets that a `(target NAME..)` or a `(select NAME..)` form names, and whether it is the second.
fn selected(form: &Sexp) -> Option<Result<(Vec<Target>, bool), Fault<'_>>> {
    let [Sexp::String(keyword), names @ ..] = items(form) else { return None };
    let target = |name| atom(name, "a target")?.parse().map_err(|error| (name, format!("{error}")));
    let is_choice = matches!(keyword.as_str(), "target" | "select") && !names.is_empty();
    is_choice.then(|| Ok((names.iter().map(target).collect::<Result<_, _>>()?, keyword == "select")))
}

impl CostTable {
    /// The built-in table.
    pub fn of(target: Target) -> &'static Arc<Self> {
        static TABLES: [OnceLock<Arc<CostTable>>; 4] = [const { OnceLock::new() }; 4];
        TABLES[target as usize].get_or_init(|| {
            let text = match target {
                Target::Spirv => include_str!("../../rules/spirv/table.costs"),
                Target::Gfx1030 => include_str!("../../rules/gfx1030/table.costs"),
                Target::Hsw => include_str!("../../rules/hsw/table.costs"),
                Target::Bdw => include_str!("../../rules/bdw/table.costs"),
            };
            Arc::new(Self::built_in(target.name(), text))
        })
    }

    /// The built-in table by which a back end chooses its instructions.
    pub fn for_selection(target: Target) -> &'static Arc<Self> {
        static TABLES: [OnceLock<Arc<CostTable>>; 4] = [const { OnceLock::new() }; 4];
        TABLES[target as usize].get_or_init(|| {
            let text = match target {
                Target::Gfx1030 => include_str!("../../rules/gfx1030/selection.costs"),
                Target::Hsw => include_str!("../../rules/hsw/selection.costs"),
                Target::Bdw => include_str!("../../rules/bdw/selection.costs"),
                Target::Spirv => "",
            };
            Arc::new(Self::built_in(target.name(), text))
        })
    }

    /// Reads a file that is compiled in, whose first form names its target.
    pub fn built_in(name: &'static str, text: &'static str) -> Self {
        let mut table = Self {
            lanes: vec![None; Op::ALL.len()],
            saturate: 0,
            fused_multiply: 0,
            effect: INSTRUCTION,
            uniform_integer: INSTRUCTION,
            wide: INSTRUCTION,
            vec4_move: None,
            three_source_literals: 1,
        };
        for form in Source::new(name, text).trusted_forms().skip(1) {
            form.read(|form| table.read(form)).unwrap_or_else(|error| panic!("{error}"));
        }
        table
    }

    /// Applies a file to the table of each of [`Target::ALL`], or to those that its `target` and `select` forms name.
    pub fn amend(tables: &mut CostTables, file: &str, text: &str) -> Result<(), RuleError> {
        let (mut targets, mut selects) = (Target::ALL.to_vec(), false);
        Source::new(file, text).forms()?.iter().try_for_each(|form| {
            form.read(|form| match selected(form) {
                Some(chosen) => chosen.map(|chosen| (targets, selects) = chosen),
                None => targets.iter().try_for_each(|&target| {
                    Arc::make_mut(&mut tables[usize::from(selects)][target as usize]).read(form)
                }),
            })
        })
    }

    /// Each name that has a cost of its own, with that cost in instructions.
    pub fn entries(&self) -> impl Iterator<Item = (&'static str, f64)> {
        let literals = self.three_source_literals as Cost * INSTRUCTION;
        let settings =
            [self.saturate, self.fused_multiply, self.effect, self.uniform_integer, self.wide, literals];
        let settings = SETTINGS.into_iter().zip(settings.map(Some).into_iter().chain([self.vec4_move]));
        let all = Op::ALL.iter().map(|&op| (op.name(), self.lane(op))).chain(settings);
        all.filter_map(|(name, cost)| Some((name, cost? as f64 / INSTRUCTION as f64)))
    }

    /// The entry for one lane of `op`.
    pub fn lane(&self, op: Op) -> Option<Cost> {
        self.lanes[op as usize]
    }

    fn read<'s>(&mut self, form: &'s Sexp) -> Result<(), Fault<'s>> {
        let [Sexp::String(keyword), amount, names @ ..] = items(form) else {
            return Err((
                form,
                "expected `(cost AMOUNT NAME..)`, `(target NAME..)` or `(select NAME..)`".into(),
            ));
        };
        let number = atom(amount, "a number")?
            .parse::<f64>()
            .ok()
            .filter(|n| keyword == "cost" && (0.0..=1e4).contains(n));
        let number = number.ok_or_else(|| {
            (amount, "expected `(cost AMOUNT NAME..)` with an amount from 0 to 10000".to_owned())
        })?;
        let cost = (number * INSTRUCTION as f64).round() as Cost;
        for name in names {
            match atom(name, "the name of an operation")? {
                "saturate" => self.saturate = cost,
                "fused-multiply" => self.fused_multiply = cost,
                "effect" => self.effect = cost,
                "uniform-integer-factor" => self.uniform_integer = cost,
                "64-bit-factor" => self.wide = cost,
                "three-source-literals" => self.three_source_literals = number as usize,
                "vec4-move" => self.vec4_move = Some(cost),
                other => {
                    let op = Op::from_name(other).filter(|op| op.is_lanewise() || op.is_machine());
                    let op = op.ok_or_else(|| {
                        let known = Op::ALL
                            .iter()
                            .filter(|op| op.is_lanewise() || op.is_machine())
                            .map(|op| op.name());
                        let hint = suggestion(other, known.chain(SETTINGS))
                            .map_or(String::new(), |hint| format!("; {hint}"));
                        (name, format!("`{other}` is no operation that works lane by lane{hint}"))
                    })?;
                    self.lanes[op as usize] = Some(cost);
                }
            }
        }
        Ok(())
    }
}
