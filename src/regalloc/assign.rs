//! Gives each group the lowest physical registers that are free wherever it is live.

use super::coalesce::Groups;
use super::{Bank, Code, File, Wish};
use std::cmp::Reverse;

/// A bit for each physical register of a bank.
#[derive(Clone, Copy)]
struct Set<const WORDS: usize>([u64; WORDS]);

impl<const WORDS: usize> Set<WORDS> {
    const EMPTY: Self = Self([0; WORDS]);

    fn contains(&self, register: usize) -> bool {
        self.0.get(register / 64).is_none_or(|word| word >> (register % 64) & 1 == 1)
    }

    fn or(self, other: &Self) -> Self {
        Self(std::array::from_fn(|word| self.0[word] | other.0[word]))
    }
}

/// Fills in `places` for the units of one bank, or else gives a point at which some group found no room.
pub fn run<T>(
    code: &Code<T>,
    groups: &mut Groups,
    bank: Bank,
    file: &File,
    places: &mut [u16],
) -> Result<(), u32> {
    match file.size.max(file.extra.end).max(file.pinned_end) {
        ..=128 => within::<T, 2>(code, groups, bank, file, places),
        129..=256 => within::<T, 4>(code, groups, bank, file, places),
        _ => within::<T, 8>(code, groups, bank, file, places),
    }
}

fn within<T, const WORDS: usize>(
    code: &Code<T>,
    groups: &mut Groups,
    bank: Bank,
    file: &File,
    places: &mut [u16],
) -> Result<(), u32> {
    let mut wishes = vec![Wish::None; code.registers.len()];
    let members = || code.registers.iter().filter(|register| register.bank == bank);
    for member in members() {
        let (leader, offset) = groups.find(code, member.tuple.first);
        wishes[leader] = match (member.wish, wishes[leader]) {
            (Wish::Pinned(place), _) => Wish::Pinned(place - offset as u16),
            (Wish::At(place), Wish::None | Wish::With(_)) => {
                place.checked_sub(offset as u16).map_or(Wish::None, Wish::At)
            }
            (Wish::Fixed(_), _) | (Wish::With(_), Wish::None) if offset == 0 => member.wish,
            (_, known) => known,
        };
    }
    let (mut order, mut points) = (Vec::new(), 0);
    for register in members() {
        let segments = || register.tuple.units().flat_map(|unit| &groups.segments[unit]);
        let (Some(start), Some(end)) = (segments().map(|s| s.start).min(), segments().map(|s| s.end).max())
        else {
            continue;
        };
        let leader = code.owners[register.tuple.first as usize] as usize;
        let rank = match wishes[leader] {
            Wish::Fixed(_) | Wish::Pinned(_) => (0, Reverse(0), 0),
            // Of those that want one place, the shortest leave most room for the others.
            Wish::At(place) if place >= file.size => (1, Reverse(0), end - start),
            Wish::At(_) => (2, Reverse(u8::MAX - register.tuple.count), start),
            _ => (3, Reverse(register.tuple.count), start),
        };
        order.push((rank, leader, start));
        points = points.max(end as usize);
    }
    order.sort_unstable();
    let (mut taken, mut firsts) = (vec![Set::<WORDS>::EMPTY; points], vec![None; code.registers.len()]);
    let mut busy = Vec::new();
    for (_, leader, start) in order {
        let register = &code.registers[leader];
        let spans =
            |unit: usize| groups.segments[unit].iter().map(|own| own.start as usize..own.end as usize);
        busy.clear();
        busy.extend(
            register
                .tuple
                .units()
                .map(|unit| spans(unit).flat_map(|span| &taken[span]).fold(Set::EMPTY, Set::or)),
        );
        let is_free = |first: &u16| {
            first.is_multiple_of(register.alignment.into())
                && busy.iter().zip(usize::from(*first)..).all(|(set, place)| !set.contains(place))
        };
        let count = u16::from(register.tuple.count);
        let exists = |first: &u16| {
            first + count <= file.size || file.extra.contains(first) && first + count <= file.extra.end
        };
        let wished = match wishes[leader] {
            Wish::Fixed(first) | Wish::Pinned(first) => Some(first),
            Wish::At(first) => Some(first).filter(exists),
            Wish::With(unit) => {
                let (other, offset) = groups.find(code, unit);
                firsts[other].map(|first: u16| first + offset as u16).filter(exists)
            }
            Wish::None => None,
        };
        let general = (0..(file.size + 1).saturating_sub(count)).step_by(register.alignment.into());
        let first = wished.into_iter().chain(general).chain(file.extra.clone().filter(exists)).find(is_free);
        let is_bound = matches!(wishes[leader], Wish::Fixed(_) | Wish::Pinned(_));
        let first = first.filter(|_| !is_bound || first == wished);
        let first = *firsts[leader].insert(first.ok_or(start)?);
        for (unit, place) in register.tuple.units().zip(usize::from(first)..) {
            for segment in &groups.segments[unit] {
                let span = &mut taken[segment.start as usize..segment.end as usize];
                span.iter_mut().for_each(|set| set.0[place / 64] |= 1 << (place % 64));
            }
        }
    }
    for member in members() {
        let (leader, offset) = groups.find(code, member.tuple.first);
        let first = firsts[leader].unwrap_or(0) + offset as u16;
        member.tuple.units().zip(first..).for_each(|(unit, place)| places[unit] = place);
    }
    Ok(())
}
