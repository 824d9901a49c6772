//! Keeps registers in slots, and loads them where they are read.

use super::liveness::Liveness;
use super::{Action, Bank, Code, Inst, Tuple, Wish};

/// Each loop is taken to run this often.
const TRIPS: u64 = 8;

/// The slots of one bank.
#[derive(Default)]
pub struct Slots {
    /// How many are in use.
    pub count: u32,
    /// How many units have been spilled.
    pub spilled: u32,
}

/// Spills the registers that free most for least, until at most `limit` units are live at each point.
/// Says whether it found any.
pub fn run<T>(code: &mut Code<T>, liveness: &Liveness, bank: Bank, limit: u32, slots: &mut Slots) -> bool {
    let mut pressure = liveness.pressure(code, bank);
    let mut costs = vec![0u64; code.registers.len()];
    for block in &code.blocks {
        for tuple in block.insts.iter().flat_map(|inst| inst.results.iter().chain(&inst.sources)) {
            costs[code.owners[tuple.first as usize] as usize] +=
                TRIPS.pow(block.depth.min(6)) * u64::from(tuple.count);
        }
    }
    let spans = |tuple: Tuple| {
        tuple
            .units()
            .flat_map(|unit| &liveness.segments[unit])
            .map(|own| own.start as usize..own.end as usize)
    };
    let excess = |pressure: &[u32], tuple: Tuple| {
        spans(tuple).flat_map(|span| &pressure[span][1..]).filter(|&&live| live > limit).count() as u64
    };
    let mut candidates: Vec<(u64, usize)> = (code.registers.iter().enumerate())
        .filter(|(_, own)| {
            own.bank == bank && !own.is_short && !own.is_exclusive && !matches!(own.wish, Wish::Fixed(_))
        })
        .filter_map(|(at, own)| Some(((costs[at] << 20).checked_div(excess(&pressure, own.tuple))?, at)))
        .collect();
    candidates.sort_unstable();
    let mut chosen = Vec::new();
    for (_, at) in candidates {
        let tuple = code.registers[at].tuple;
        if excess(&pressure, tuple) > 0 {
            spans(tuple).for_each(|span| pressure[span][1..].iter_mut().for_each(|live| *live -= 1));
            let hull = spans(tuple)
                .fold((usize::MAX, 0), |(start, end), span| (start.min(span.start), end.max(span.end)));
            chosen.push((hull, at));
        }
    }
    chosen.sort_unstable();
    // For each slot of this round, the point from which it is free.
    let (mut free_from, mut homes) = (Vec::new(), vec![None; code.registers.len()]);
    for &((start, end), at) in &chosen {
        let count = usize::from(code.registers[at].tuple.count);
        let first = free_from.windows(count).position(|run| run.iter().all(|&from| from < start));
        let first = first.unwrap_or(free_from.len());
        free_from.resize(free_from.len().max(first + count), 0);
        free_from[first..first + count].fill(end);
        homes[at] = Some(slots.count + first as u32);
        slots.spilled += count as u32;
    }
    slots.count += free_from.len() as u32;
    let mut rewriter = Rewriter { code, homes, bank, spare: slots.count, slots, insts: Vec::new() };
    (0..rewriter.code.blocks.len()).for_each(|block| rewriter.block(block));
    !chosen.is_empty()
}

struct Rewriter<'r, T> {
    code: &'r mut Code<T>,
    /// The first slot of each register that is spilled.
    homes: Vec<Option<u32>>,
    bank: Bank,
    /// The first slot that a parallel copy may use for itself.
    spare: u32,
    slots: &'r mut Slots,
    insts: Vec<Inst<T>>,
}

impl<T> Rewriter<'_, T> {
    fn slot(&self, tuple: Tuple) -> Option<u32> {
        let home = *self.homes.get(self.code.owners[tuple.first as usize] as usize)?;
        Some(home? + tuple.first - self.code.register(tuple).tuple.first)
    }

    fn stand_in(&mut self, tuple: Tuple) -> Tuple {
        let alignment = self.code.register(tuple).alignment.min(tuple.count.next_power_of_two());
        let short = self.code.add_register(self.bank, tuple.count, alignment);
        self.code.register_mut(short).is_short = true;
        short
    }

    fn reload(&mut self, slot: u32, like: Tuple) -> Tuple {
        let short = self.stand_in(like);
        self.insts.push(Inst::new(Action::Reload(slot), &[short], &[]));
        short
    }

    fn block(&mut self, block: usize) {
        for mut inst in std::mem::take(&mut self.code.blocks[block].insts) {
            if let Action::Copy = inst.action {
                self.copy(&inst);
                continue;
            }
            // A result that is also a source must stay in one register with it.
            let mut loaded: Vec<(Tuple, Tuple)> = Vec::new();
            for source in &mut inst.sources {
                let known = loaded.iter().find(|(old, _)| old == source).map(|&(_, new)| new);
                if let Some(slot) = self.slot(*source) {
                    loaded.push((*source, known.unwrap_or_else(|| self.reload(slot, *source))));
                    *source = loaded[loaded.len() - 1].1;
                }
            }
            let mut stores = Vec::new();
            for result in &mut inst.results {
                let known = loaded.iter().find(|(old, _)| old == result).map(|&(_, new)| new);
                if let Some(slot) = self.slot(*result) {
                    *result = known.unwrap_or_else(|| self.stand_in(*result));
                    stores.push(Inst::new(Action::Spill(slot), &[], &[*result]));
                }
            }
            self.insts.push(inst);
            self.insts.append(&mut stores);
        }
        self.code.blocks[block].insts = std::mem::take(&mut self.insts);
    }

    /// Moves what involves slots one piece at a time, so that a wide copy needs few registers.
    fn copy(&mut self, inst: &Inst<T>) {
        let (mut rest, mut loads, mut parked) = (Inst::new(Action::Copy, &[], &[]), Vec::new(), Vec::new());
        let mut spare = self.spare;
        for (&result, &source) in inst.results.iter().zip(&inst.sources) {
            match (self.slot(result), self.slot(source)) {
                (None, None) => {
                    rest.results.push(result);
                    rest.sources.push(source);
                }
                (None, Some(from)) => loads.push(Inst::new(Action::Reload(from), &[result], &[])),
                (Some(mut to), from) => {
                    let value = from.map_or(source, |from| self.reload(from, source));
                    if inst
                        .sources
                        .iter()
                        .any(|&other| self.code.register(other).tuple == self.code.register(result).tuple)
                    {
                        parked.push((spare, std::mem::replace(&mut to, spare), result));
                        spare += u32::from(result.count);
                    }
                    self.insts.push(Inst::new(Action::Spill(to), &[], &[value]));
                }
            }
        }
        self.insts.extend((!rest.results.is_empty()).then_some(rest));
        self.insts.append(&mut loads);
        for (from, to, like) in parked {
            let value = self.reload(from, like);
            self.insts.push(Inst::new(Action::Spill(to), &[], &[value]));
        }
        self.slots.count = self.slots.count.max(spare);
    }
}
