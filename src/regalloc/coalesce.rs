//! Gathers registers that copies join into groups, which are then placed as one.

use super::liveness::{CHANGING, Liveness, Segment, Segments};
use super::{Action, Bank, Code, Tuple, Wish};
use std::cmp::Reverse;
use std::ops::Range;

/// A register either leads a group or lies at an offset within a register of the same group.
pub struct Groups {
    /// For each register: the one that it lies in, and where.
    within: Vec<(u32, u32)>,
    /// For each unit of a leader, what it holds for the whole group.
    pub segments: Vec<Segments>,
}

/// The segments of a list that overlap another.
fn overlapping(list: &[Segment], other: &Segment) -> Range<usize> {
    list.partition_point(|own| own.end <= other.start)..list.partition_point(|own| own.start < other.end)
}

/// Whether two lists hold different values at some point.
fn interfere(ours: &[Segment], theirs: &[Segment]) -> bool {
    let (short, long) = if ours.len() < theirs.len() { (ours, theirs) } else { (theirs, ours) };
    let differs = |own: &Segment, other: &Segment| own.value != other.value || own.value == CHANGING;
    short.iter().any(|own| long[overlapping(long, own)].iter().any(|other| differs(own, other)))
}

/// Adds a list to one that it does not interfere with. Only the shorter is walked.
fn absorb(ours: &mut Segments, mut theirs: Segments) {
    if ours.len() < theirs.len() {
        std::mem::swap(ours, &mut theirs);
    }
    for mut segment in theirs {
        let shared = overlapping(ours, &segment);
        for other in ours.drain(shared.clone()) {
            (segment.start, segment.end) = (segment.start.min(other.start), segment.end.max(other.end));
        }
        ours.insert(shared.start, segment);
    }
}

impl Groups {
    /// Removes the copies in the deepest loops first. With `is_wanted` false, each register stays alone.
    pub fn of<T>(code: &Code<T>, liveness: &Liveness, bank: Bank, is_wanted: bool) -> Self {
        let within = (0..code.registers.len() as u32).map(|own| (own, 0)).collect();
        let mut groups = Self { within, segments: liveness.segments.clone() };
        let mut copies = Vec::new();
        for block in code.blocks.iter().filter(|_| is_wanted) {
            let parallel = block.insts.iter().filter(|inst| matches!(inst.action, Action::Copy));
            let pairs = parallel.flat_map(|inst| inst.results.iter().zip(&inst.sources));
            copies.extend(
                pairs.filter(|pair| code.register(*pair.0).bank == bank).map(|pair| (block.depth, pair)),
            );
        }
        copies.sort_by_key(|&(depth, _)| Reverse(depth));
        copies.into_iter().for_each(|(_, (&result, &source))| groups.join(code, result, source));
        groups
    }

    /// The leader of a unit's group, and the unit's offset in it.
    pub fn find<T>(&mut self, code: &Code<T>, unit: u32) -> (usize, u32) {
        let own = code.owners[unit as usize];
        let (mut leader, mut offset) = self.within[own as usize];
        while self.within[leader as usize].0 != leader {
            (leader, offset) = (self.within[leader as usize].0, offset + self.within[leader as usize].1);
        }
        self.within[own as usize] = (leader, offset);
        (leader as usize, offset + unit - code.registers[own as usize].tuple.first)
    }

    fn join<T>(&mut self, code: &Code<T>, result: Tuple, source: Tuple) {
        let mut ends = [result, source].map(|tuple| self.find(code, tuple.first));
        ends.sort_by_key(|&(leader, _)| {
            Reverse((
                code.registers[leader].tuple.count,
                matches!(code.registers[leader].wish, Wish::Pinned(_)),
            ))
        });
        let [(outer, in_outer), (inner, in_inner)] = ends;
        let [wide, narrow] = [outer, inner].map(|leader| code.registers[leader]);
        let Some(offset) = in_outer.checked_sub(in_inner) else { return };
        let fits = offset + u32::from(narrow.tuple.count) <= wide.tuple.count.into()
            && offset.is_multiple_of(narrow.alignment.into())
            && narrow.alignment <= wide.alignment;
        let is_apart =
            [wide, narrow].iter().any(|own| own.is_broadcast || matches!(own.wish, Wish::Fixed(_)));
        if outer == inner || !fits || is_apart || matches!(narrow.wish, Wish::Pinned(_)) {
            return;
        }
        let pairs = wide.tuple.part(offset, narrow.tuple.count).units().zip(narrow.tuple.units());
        if pairs.clone().all(|(ours, theirs)| !interfere(&self.segments[ours], &self.segments[theirs])) {
            for (ours, theirs) in pairs {
                let theirs = std::mem::take(&mut self.segments[theirs]);
                absorb(&mut self.segments[ours], theirs);
            }
            self.within[inner] = (outer as u32, offset);
        }
    }
}
