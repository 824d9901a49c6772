//! Where each unit is live.
//!
//! Code is numbered in *points*: one at the start of each block, and one after each instruction.

use super::{Action, Bank, Code};
use smallvec::SmallVec;

/// The value of a variable, which is known to equal no other.
pub const CHANGING: u32 = u32::MAX;

/// The points `start..end`, over which a unit holds one value.
#[derive(Clone, Copy, Debug)]
pub struct Segment {
    pub start: u32,
    pub end: u32,
    /// The unit that this was first computed in, or [`CHANGING`].
    pub value: u32,
}

pub type Segments = SmallVec<[Segment; 2]>;

pub struct Liveness {
    /// For each unit, in order.
    pub segments: Vec<Segments>,
    /// The first point of each block, and then the number of points.
    pub starts: Vec<u32>,
}

/// A read or a write by the instruction before a point.
#[derive(Clone, Copy, Default)]
struct Mention {
    point: u32,
    block: u32,
    /// For a write: the unit that it copies, or else its own.
    written: Option<u32>,
}

/// What is known of a block for the unit whose number is stamped on it.
#[derive(Clone, Copy)]
struct Visit {
    unit: usize,
    is_written: bool,
    is_live_in: bool,
    is_live_out: bool,
}

const UNVISITED: Visit = Visit { unit: usize::MAX, is_written: false, is_live_in: false, is_live_out: false };

/// Calls `visit` with each mention in order, reads before writes.
fn each_mention<T>(code: &Code<T>, mut visit: impl FnMut(usize, Mention)) {
    let mut point = 0;
    for (block, contents) in (0..).zip(&code.blocks) {
        for inst in &contents.insts {
            point += 1;
            let read = Mention { point, block, written: None };
            inst.sources.iter().flat_map(|source| source.units()).for_each(|unit| visit(unit, read));
            for (at, result) in inst.results.iter().enumerate() {
                let origin = if let Action::Copy = inst.action { inst.sources[at] } else { *result };
                result.units().zip(origin.first..).for_each(|(unit, from)| {
                    visit(unit, Mention { written: Some(from), ..read });
                });
            }
        }
        point += 1;
    }
}

impl Liveness {
    pub fn of<T>(code: &Code<T>) -> Self {
        let units = code.owners.len();
        let is_variable = |unit: usize| code.registers[code.owners[unit] as usize].is_variable;
        let (mut ends, mut writes) = (vec![0usize; units + 1], vec![0u32; units]);
        each_mention(code, |unit, mention| {
            ends[unit + 1] += 1;
            writes[unit] += u32::from(mention.written.is_some());
        });
        (0..units).for_each(|unit| ends[unit + 1] += ends[unit]);
        let mut values: Vec<u32> =
            (0..units).map(|unit| if is_variable(unit) { CHANGING } else { unit as u32 }).collect();
        let mut mentions = vec![Mention::default(); ends[units]];
        each_mention(code, |unit, mut mention| {
            if let Some(from) = &mut mention.written {
                *from =
                    Some(values[*from as usize]).filter(|&value| value != CHANGING).unwrap_or(values[unit]);
                values[unit] = if writes[unit] == 1 && !is_variable(unit) { *from } else { values[unit] };
            }
            mentions[ends[unit]] = mention;
            ends[unit] += 1;
        });
        let mut starts = vec![0];
        code.blocks
            .iter()
            .for_each(|block| starts.push(starts[starts.len() - 1] + block.insts.len() as u32 + 1));
        let mut walk =
            Walk { code, starts: &starts, visits: vec![UNVISITED; code.blocks.len()], touched: Vec::new() };
        let segments = (0..units).map(|unit| {
            let first = unit.checked_sub(1).map_or(0, |before| ends[before]);
            walk.unit(unit, values[unit], &mentions[first..ends[unit]])
        });
        Self { segments: segments.collect(), starts }
    }

    pub fn points(&self) -> usize {
        self.starts[self.starts.len() - 1] as usize
    }

    /// How many units of a bank are live at each point.
    pub fn pressure<T>(&self, code: &Code<T>, bank: Bank) -> Vec<u32> {
        let mut changes = vec![0u32; self.points() + 1];
        let units = code.registers.iter().filter(|own| own.bank == bank).flat_map(|own| own.tuple.units());
        for segment in units.flat_map(|unit| &self.segments[unit]) {
            changes[segment.start as usize] = changes[segment.start as usize].wrapping_add(1);
            changes[segment.end as usize] = changes[segment.end as usize].wrapping_sub(1);
        }
        (1..changes.len()).for_each(|point| changes[point] = changes[point].wrapping_add(changes[point - 1]));
        changes
    }
}

/// Follows one unit back from its reads to its writes.
struct Walk<'w, T> {
    code: &'w Code<T>,
    starts: &'w [u32],
    visits: Vec<Visit>,
    touched: Vec<u32>,
}

impl<T> Walk<'_, T> {
    fn visit(&mut self, block: u32, unit: usize) -> &mut Visit {
        let visit = &mut self.visits[block as usize];
        if visit.unit != unit {
            *visit = Visit { unit, ..UNVISITED };
            self.touched.push(block);
        }
        visit
    }

    fn unit(&mut self, unit: usize, value: u32, mentions: &[Mention]) -> Segments {
        let register = &self.code.registers[self.code.owners[unit] as usize];
        let mut segments = Segments::new();
        if register.is_exclusive && !mentions.is_empty() {
            segments.push(Segment { start: 0, end: self.starts[self.starts.len() - 1], value: CHANGING });
            return segments;
        }
        self.touched.clear();
        let mut pending = SmallVec::<[u32; 8]>::new();
        for mention in mentions {
            let visit = self.visit(mention.block, unit);
            visit.is_written |= mention.written.is_some();
            if !visit.is_written && !std::mem::replace(&mut visit.is_live_in, true) {
                pending.push(mention.block);
            }
        }
        while let Some(block) = pending.pop() {
            for &before in &self.code.blocks[block as usize].predecessors[register.paths() as usize] {
                let visit = self.visit(before, unit);
                visit.is_live_out = true;
                if !visit.is_written && !std::mem::replace(&mut visit.is_live_in, true) {
                    pending.push(before);
                }
            }
        }
        self.touched.sort_unstable();
        let mut mentions = mentions.iter().peekable();
        for &block in &self.touched {
            let (visit, start) = (self.visits[block as usize], self.starts[block as usize]);
            let joins = segments.last().is_some_and(|last| last.end == start && last.value == value);
            if visit.is_live_in && !joins {
                segments.push(Segment { start, end: start + 1, value });
            }
            while let Some(&Mention { point, written, .. }) = mentions.next_if(|next| next.block == block) {
                match (written, segments.last_mut()) {
                    (Some(value), _) => segments.push(Segment { start: point, end: point + 1, value }),
                    (None, last) => {
                        last.into_iter().for_each(|last| last.end = point + u32::from(register.is_broadcast));
                    }
                }
            }
            if let Some(last) = segments.last_mut().filter(|_| visit.is_live_out) {
                last.end = self.starts[block as usize + 1];
            }
        }
        segments
    }
}
