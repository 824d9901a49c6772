//! A target's costs, as read from its file in `rules/`.

use super::{Cost, INSTRUCTION, Target};
use crate::ir::Op;
use crate::rules::source::{Fault, Source, atom, items};
use std::sync::OnceLock;
use symbolic_expressions::Sexp;

/// What a driver's code costs on one target.
#[derive(Clone, Debug)]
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
}

impl CostTable {
    pub fn of(target: Target) -> &'static Self {
        static TABLES: [OnceLock<CostTable>; 4] = [const { OnceLock::new() }; 4];
        TABLES[target as usize].get_or_init(|| {
            let text = match target {
                Target::Spirv => include_str!("../../rules/spirv/table.costs"),
                Target::Gfx1030 => include_str!("../../rules/gfx1030/table.costs"),
                Target::Hsw => include_str!("../../rules/hsw/table.costs"),
                Target::Bdw => include_str!("../../rules/bdw/table.costs"),
            };
            let mut table = Self {
                lanes: vec![None; Op::ALL.len()],
                saturate: 0,
                fused_multiply: 0,
                effect: INSTRUCTION,
                uniform_integer: INSTRUCTION,
                wide: INSTRUCTION,
                vec4_move: None,
            };
            for form in Source::new(target.name(), text).trusted_forms() {
                form.read(|form| table.read(form)).unwrap_or_else(|error| panic!("{error}"));
            }
            table
        })
    }

    /// The entry for one lane of `op`.
    pub fn lane(&self, op: Op) -> Option<Cost> {
        self.lanes[op as usize]
    }

    fn read<'s>(&mut self, form: &'s Sexp) -> Result<(), Fault<'s>> {
        let [Sexp::String(keyword), amount, names @ ..] = items(form) else {
            return Err((form, "expected `(cost AMOUNT NAME..)`".into()));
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
                "vec4-move" => self.vec4_move = Some(cost),
                other => {
                    let op = Op::from_name(other).filter(|op| op.is_lanewise());
                    let op = op.ok_or_else(|| {
                        (name, format!("`{other}` is no operation that works lane by lane"))
                    })?;
                    self.lanes[op as usize] = Some(cost);
                }
            }
        }
        Ok(())
    }
}
