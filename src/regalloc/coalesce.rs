//! Gathers registers that copies join into groups, which are then placed as one.

use super::liveness::{CHANGING, Liveness, Segments};
use super::{Action, Bank, Code, Tuple, Wish};
use std::cmp::Reverse;

/// A register either leads a group or lies at an offset within a register of the same group.
pub struct Groups {
    /// For each register: the one that it lies in, and where.
    within: Vec<(u32, u32)>,
    /// For each unit of a leader, what it holds for the whole group.
    pub segments: Vec<Segments>,
}

/// The union of two lists, unless they hold different values at some point.
fn union(ours: &Segments, theirs: &Segments) -> Option<Segments> {
    let mut all = Segments::with_capacity(ours.len() + theirs.len());
    let (mut ours, mut theirs) = (ours.iter().peekable(), theirs.iter().peekable());
    loop {
        let is_ours =
            ours.peek().is_some_and(|own| theirs.peek().is_none_or(|other| own.start <= other.start));
        let Some(&next) = (if is_ours { ours.next() } else { theirs.next() }) else { return Some(all) };
        match all.last_mut() {
            Some(last) if last.end > next.start && (last.value != next.value || next.value == CHANGING) => {
                return None;
            }
            Some(last) if last.end > next.start => last.end = last.end.max(next.end),
            _ => all.push(next),
        }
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
        let shared = wide.tuple.part(offset, narrow.tuple.count).units();
        let unions = shared
            .clone()
            .zip(narrow.tuple.units())
            .map(|(a, b)| union(&self.segments[a], &self.segments[b]));
        if let Some(unions) = unions.collect::<Option<smallvec::SmallVec<[Segments; 2]>>>() {
            shared.zip(unions).for_each(|(unit, segments)| self.segments[unit] = segments);
            narrow.tuple.units().for_each(|unit| self.segments[unit] = Segments::new());
            self.within[inner] = (outer as u32, offset);
        }
    }
}
