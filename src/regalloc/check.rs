//! Checks an allocation without the allocator's liveness, coalescing or spill logic.
//!
//! It follows the code as it was before allocation and as it is after, side by side, and works out which
//! units each physical register and slot holds. Every instruction must find its sources where it reads them.

use super::{Action, Bank, Code, File, Inst, Tuple, Wish};
use hashbrown::{HashMap, HashSet};
use smallvec::SmallVec;

/// Slots are numbered after every physical register.
const FIRST_SLOT: usize = 512;

/// What is true on every path to some point.
#[derive(Clone, PartialEq)]
struct Contents {
    /// For each register and slot, the units whose value it holds.
    holders: Vec<SmallVec<[u32; 2]>>,
    /// A bit for each unit that some path has written. Any register will do for the others.
    defined: Vec<u64>,
}

impl Contents {
    fn is_defined(&self, unit: u32) -> bool {
        self.defined[unit as usize / 64] >> (unit % 64) & 1 == 1
    }

    fn holder(&mut self, place: usize) -> &mut SmallVec<[u32; 2]> {
        self.holders.resize_with(self.holders.len().max(place + 1), SmallVec::new);
        &mut self.holders[place]
    }

    fn holds(&self, place: usize, unit: u32) -> bool {
        !self.is_defined(unit) || self.holders.get(place).is_some_and(|units| units.contains(&unit))
    }

    /// Gives a unit a new value, which is so far nowhere.
    fn redefine(&mut self, unit: u32, is_defined: bool) {
        if self.is_defined(unit) {
            self.holders.iter_mut().for_each(|units| units.retain(|other| *other != unit));
        }
        let word = &mut self.defined[unit as usize / 64];
        *word = *word & !(1 << (unit % 64)) | u64::from(is_defined) << (unit % 64);
    }

    fn meet(&self, other: &Self) -> Self {
        let common = |place: usize| {
            let mut units: SmallVec<_> =
                [self, other].iter().filter_map(|side| side.holders.get(place)).flatten().copied().collect();
            units.retain(|unit| self.holds(place, *unit) && other.holds(place, *unit));
            units.sort_unstable();
            units.dedup();
            units
        };
        let holders = (0..self.holders.len().max(other.holders.len())).map(common).collect();
        Self { holders, defined: self.defined.iter().zip(&other.defined).map(|(a, b)| a | b).collect() }
    }
}

struct Checker<'c, T> {
    before: &'c Code<T>,
    after: &'c Code<T>,
    bank: Bank,
    /// The paths that are followed. Only reads of the registers that live along them are checked.
    paths: Bank,
    places: &'c [u16],
}

/// Checks the `places` that one bank of `after` was given, where `before` is the code before it had spills.
pub fn check<T>(
    before: &Code<T>,
    after: &Code<T>,
    bank: Bank,
    file: &File,
    places: &[u16],
) -> Result<(), String> {
    let checker = Checker { before, after, bank, paths: bank, places };
    checker.constraints(file)?;
    follow(&checker)?;
    let has_broadcasts = before.registers.iter().any(|own| own.bank == bank && own.is_broadcast);
    if has_broadcasts { follow(&Checker { paths: Bank::Scalar, ..checker }) } else { Ok(()) }
}

fn follow<T>(checker: &Checker<T>) -> Result<(), String> {
    let before = checker.before;
    let start = Contents { holders: Vec::new(), defined: vec![0; before.owners.len().div_ceil(64)] };
    let mut ends: Vec<Option<Contents>> = vec![None; before.blocks.len()];
    let mut entries = ends.clone();
    // What is known at a block's start only ever shrinks, so a fault that shows early is a true one.
    let mut has_changed = true;
    while std::mem::take(&mut has_changed) {
        for (index, block) in before.blocks.iter().enumerate() {
            let arriving = block.predecessors[checker.paths as usize]
                .iter()
                .filter_map(|&from| ends[from as usize].as_ref());
            let mut known = arriving.chain((index == 0).then_some(&start)).chain(&entries[index]);
            let Some(first) = known.next() else { continue };
            let mut contents = known.fold(first.meet(first), |all, one| all.meet(one));
            if entries[index].as_ref() != Some(&contents) {
                entries[index] = Some(contents.clone());
                checker.block(index, &mut contents).map_err(|fault| format!("block {index}: {fault}"))?;
                (ends[index], has_changed) = (Some(contents), true);
            }
        }
    }
    Ok(())
}

impl<T> Checker<'_, T> {
    /// The units of this bank among some tuples.
    fn units<'t>(&'t self, code: &'t Code<T>, tuples: &'t [Tuple]) -> impl Iterator<Item = usize> + 't {
        tuples.iter().filter(|&&tuple| code.register(tuple).bank == self.bank).flat_map(|tuple| tuple.units())
    }

    fn places_of<'t>(&'t self, tuples: &'t [Tuple]) -> impl Iterator<Item = usize> + 't {
        self.units(self.after, tuples).map(|unit| self.places[unit].into())
    }

    /// Checks that each register in use is whole, aligned, inside the file and where it must be.
    fn constraints(&self, file: &File) -> Result<(), String> {
        let mut users = HashMap::<u16, (u32, bool)>::new();
        let mut seen = HashSet::new();
        let pinned = |own: &super::code::Register| match own.wish {
            Wish::Pinned(first) => Some(first..first + u16::from(own.tuple.count)),
            _ => None,
        };
        let beyond: Vec<_> =
            self.after.registers.iter().filter_map(pinned).chain([file.extra.clone()]).collect();
        for &tuple in self.after.insts().flat_map(|inst| inst.results.iter().chain(&inst.sources)) {
            let (register, owner) = (self.after.register(tuple), self.after.owners[tuple.first as usize]);
            if register.bank != self.bank {
                continue;
            }
            // A unit that nothing mentions takes no room, and may lie anywhere.
            for &place in &self.places[tuple.units()] {
                let (other, is_exclusive) = *users.entry(place).or_insert((owner, register.is_exclusive));
                if other != owner && (is_exclusive || register.is_exclusive) {
                    return Err(format!("register {place} is written in every lane, but is shared"));
                }
            }
            if !seen.insert(owner) {
                continue;
            }
            let places = &self.places[register.tuple.units()];
            let is_whole = places.windows(2).all(|pair| pair[0] + 1 == pair[1]);
            let is_allowed = match register.wish {
                Wish::Fixed(place) | Wish::Pinned(place) => places[0] == place,
                _ => places
                    .iter()
                    .all(|place| *place < file.size || beyond.iter().any(|own| own.contains(place))),
            };
            if !(is_whole && is_allowed && places[0].is_multiple_of(register.alignment.into())) {
                return Err(format!("{register:?} cannot lie at {places:?}"));
            }
        }
        Ok(())
    }

    fn block(&self, index: usize, contents: &mut Contents) -> Result<(), String> {
        let mut allocated = self.after.blocks[index].insts.iter();
        let is_move = |inst: &Inst<T>| !matches!(inst.action, Action::Machine(_) | Action::Declare);
        // Renaming units and moving values commute, so the moves of the two sides need not pair up.
        let mut catch_up = |contents: &mut Contents| {
            allocated.find(|inst| {
                self.move_values(inst, contents);
                !is_move(inst)
            })
        };
        for (at, inst) in self.before.blocks[index].insts.iter().enumerate() {
            if let Action::Copy = inst.action {
                self.rename(inst, contents);
            }
            if is_move(inst) {
                continue;
            }
            let twin = catch_up(contents).ok_or("an instruction is missing")?;
            for (unit, place) in self.units(self.before, &inst.sources).zip(self.places_of(&twin.sources)) {
                let paths = self.before.registers[self.before.owners[unit] as usize].paths();
                if paths == self.paths && !contents.holds(place, unit as u32) {
                    return Err(format!(
                        "instruction {at} reads unit {unit} from register {place}, which does not hold it"
                    ));
                }
            }
            for (unit, place) in self.units(self.before, &inst.results).zip(self.places_of(&twin.results)) {
                contents.redefine(unit as u32, true);
                *contents.holder(place) = SmallVec::from_slice(&[unit as u32]);
            }
        }
        catch_up(contents).map_or(Ok(()), |_| Err("there is an instruction too many".to_owned()))
    }

    /// Applies a copy of the original code: each result is now wherever its source is.
    fn rename(&self, copy: &Inst<T>, contents: &mut Contents) {
        let found = |source: usize| {
            let places = (0..contents.holders.len())
                .filter(|&place| contents.holders[place].contains(&(source as u32)));
            (contents.is_defined(source as u32), places.collect::<SmallVec<[usize; 4]>>())
        };
        let sources: Vec<_> = self.units(self.before, &copy.sources).map(found).collect();
        for (result, (is_defined, places)) in self.units(self.before, &copy.results).zip(sources) {
            contents.redefine(result as u32, is_defined);
            places.into_iter().for_each(|place| contents.holders[place].push(result as u32));
        }
    }

    /// Applies a copy, a spill or a reload of the allocated code.
    fn move_values(&self, inst: &Inst<T>, contents: &mut Contents) {
        let (from, to) = (self.places_of(&inst.sources), self.places_of(&inst.results));
        let pairs: SmallVec<[(usize, usize); 4]> = match inst.action {
            Action::Copy => from.zip(to).collect(),
            Action::Spill(slot) => from.zip(FIRST_SLOT + slot as usize..).collect(),
            Action::Reload(slot) => (FIRST_SLOT + slot as usize..).zip(to).collect(),
            Action::Machine(_) | Action::Declare => return,
        };
        let values: Vec<_> = pairs.iter().map(|&(from, _)| contents.holder(from).clone()).collect();
        pairs.iter().zip(values).for_each(|(&(_, to), units)| *contents.holder(to) = units);
    }
}

#[cfg(test)]
mod tests {
    use super::super::Block;
    use super::*;

    const FILE: File = File::of(4);

    /// Three scalar units, in blocks that are given as their instructions and their predecessors.
    fn code(blocks: &[(&[Inst<()>], &[u32])]) -> Code<()> {
        let mut code = Code::default();
        (0..3).for_each(|_| _ = code.add_register(Bank::Scalar, 1, 1));
        let block = |&(insts, from): &(&[Inst<()>], &[u32])| Block {
            insts: insts.to_vec(),
            predecessors: [from.into(), from.into()],
            depth: 0,
        };
        Code { blocks: blocks.iter().map(block).collect(), ..code }
    }

    fn inst(action: Action<()>, results: &[u32], sources: &[u32]) -> Inst<()> {
        let tuples = |units: &[u32]| units.iter().map(|&first| Tuple { first, count: 1 }).collect::<Vec<_>>();
        Inst::new(action, &tuples(results), &tuples(sources))
    }

    fn machine(results: &[u32], sources: &[u32]) -> Inst<()> {
        inst(Action::Machine(()), results, sources)
    }

    fn passes(before: &Code<()>, after: &Code<()>, places: [u16; 3]) -> bool {
        check(before, after, Bank::Scalar, &FILE, &places).is_ok()
    }

    #[test]
    fn a_value_from_outside_a_loop_must_outlive_its_last_reader_in_it() {
        let code =
            code(&[(&[machine(&[0], &[])], &[]), (&[machine(&[1], &[0]), machine(&[2], &[1])], &[0, 1])]);
        assert!(passes(&code, &code, [0, 1, 1]));
        assert!(!passes(&code, &code, [0, 1, 0]));
        assert!(!passes(&code, &code, [0, 1, 4]));
    }

    #[test]
    fn a_copy_may_share_a_register_until_either_side_changes() {
        let (start, copy) = (machine(&[0], &[]), inst(Action::Copy, &[1], &[0]));
        let steady = code(&[(&[start.clone(), copy.clone(), machine(&[2], &[0, 1])], &[])]);
        assert!(passes(&steady, &steady, [0, 0, 0]));
        let changing = code(&[(&[start, copy, machine(&[1], &[1]), machine(&[2], &[0, 1])], &[])]);
        assert!(!passes(&changing, &changing, [0, 0, 0]));
    }

    #[test]
    fn a_reload_must_come_from_the_right_slot() {
        let [first, second, last] = [machine(&[0], &[]), machine(&[1], &[]), machine(&[], &[0])];
        let before = code(&[(&[first.clone(), second.clone(), last], &[])]);
        let spilled = |slot| {
            let (spill, reload) = (inst(Action::Spill(0), &[], &[0]), inst(Action::Reload(slot), &[2], &[]));
            code(&[(&[first.clone(), spill, second.clone(), reload, machine(&[], &[2])], &[])])
        };
        assert!(passes(&before, &spilled(0), [0; 3]));
        assert!(!passes(&before, &spilled(1), [0; 3]));
    }
}
