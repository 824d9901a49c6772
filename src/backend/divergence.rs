//! Finds the values that may differ between the lanes of a wave.

use crate::ir::{Block, ExitKind, Function, Inst, Loop, Stmt, Value};
use cranelift_entity::SecondaryMap;

/// How a value lies across the active lanes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Spread {
    /// The wave holds it once.
    #[default]
    Scalar,
    /// Each lane holds the same.
    Uniform,
    /// Lanes may differ.
    Divergent,
}

/// The kinds of jump out of a block that some lanes may take without the others.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Jumps {
    pub breaks: bool,
    pub continues: bool,
}

pub struct Divergence(SecondaryMap<Value, Spread>);

impl std::ops::Index<Value> for Divergence {
    type Output = Spread;

    fn index(&self, value: Value) -> &Spread {
        &self.0[value]
    }
}

impl Divergence {
    /// `rule` gives the spread of an instruction's result from the spreads so far.
    pub fn of(function: &Function, rule: impl Fn(&Inst, &Self) -> Spread) -> Self {
        let spreads = Self(SecondaryMap::with_capacity(function.values.len()));
        let mut analysis = Analysis { function, rule, spreads, is_stale: true };
        while std::mem::take(&mut analysis.is_stale) {
            analysis.block(&function.body, &[], None);
        }
        analysis.spreads
    }

    /// The widest spread among some values.
    pub fn widest(&self, values: &[Value]) -> Spread {
        values.iter().map(|&value| self[value]).max().unwrap_or_default()
    }

    /// The divergent jumps out of a block. `is_split` says that only some lanes run it.
    pub fn jumps(&self, block: &Block, is_split: bool) -> Jumps {
        let is = |kind: ExitKind| is_split && block.exit.kind == kind;
        let mut all = Jumps { breaks: is(ExitKind::Break), continues: is(ExitKind::Continue) };
        for stmt in &block.stmts {
            let Stmt::Branch(branch) = stmt else { continue };
            for arm in &branch.arms {
                let inner = self.jumps(arm, is_split || self[branch.selector] == Spread::Divergent);
                all = Jumps { breaks: all.breaks | inner.breaks, continues: all.continues | inner.continues };
            }
        }
        all
    }

    /// Those of a loop. Once some lanes have continued, any break leaves them behind.
    pub fn loop_jumps(&self, repeat: &Loop) -> Jumps {
        let jumps = self.jumps(&repeat.body, false);
        Jumps { breaks: jumps.breaks | jumps.continues, ..jumps }
    }
}

struct Analysis<'a, R> {
    function: &'a Function,
    rule: R,
    spreads: Divergence,
    /// A loop's parameter has widened since its body was visited.
    is_stale: bool,
}

impl<R: Fn(&Inst, &Divergence) -> Spread> Analysis<'_, R> {
    /// Says whether any phi widened.
    fn widen(&mut self, phis: &[Value], spread: impl Fn(&Divergence, usize) -> Spread) -> bool {
        phis.iter().enumerate().fold(false, |has_changed, (at, &phi)| {
            let widest = spread(&self.spreads, at).max(self.spreads[phi]);
            has_changed | (std::mem::replace(&mut self.spreads.0[phi], widest) != widest)
        })
    }

    fn block(&mut self, block: &Block, yields: &[Value], within: Option<&Loop>) {
        for stmt in &block.stmts {
            let is_split = match stmt {
                &Stmt::Inst(value) => {
                    self.spreads.0[value] = (self.rule)(&self.function[value], &self.spreads);
                    false
                }
                Stmt::Branch(branch) => {
                    branch.arms.iter().for_each(|arm| self.block(arm, &branch.results, within));
                    self.spreads[branch.selector] == Spread::Divergent
                }
                Stmt::Loop(repeat) => {
                    self.widen(&repeat.params, |spreads, at| spreads[repeat.inits[at]]);
                    self.block(&repeat.body, &[], Some(repeat));
                    let jumps = self.spreads.loop_jumps(repeat);
                    self.is_stale |= jumps.continues && self.widen(&repeat.params, |_, _| Spread::Divergent);
                    jumps.breaks
                }
            };
            if is_split {
                self.widen(stmt.results(), |_, _| Spread::Divergent);
            }
        }
        let given = |spreads: &Divergence, at: usize| spreads[block.exit.args[at]];
        match (block.exit.kind, within) {
            (ExitKind::Yield, _) => _ = self.widen(yields, given),
            (ExitKind::Break, Some(repeat)) => _ = self.widen(&repeat.results, given),
            (ExitKind::Continue, Some(repeat)) => self.is_stale |= self.widen(&repeat.params, given),
            _ => {}
        }
    }
}
