//! Loads and stores, one scalar at a time.

use super::place::{Home, Memory, PADDING, Place, Term};
use super::{Frame, Lane, Lanes, Lowered, Lowerer, carrier};
use crate::Error;
use crate::backend::Result;
use crate::ir::meaning::Domain;
use crate::ir::spv::{self, StorageClass};
use crate::ir::{
    Args, Block, Class, Effect, Exit, ExitKind, Intrinsic, Kind, Located, Loop, Op, Scalar, Transfer, Type,
    Value,
};
use smallvec::SmallVec;

/// How far back an index is searched for constants and for zero bits.
const REACH: u32 = 5;
/// A constant table is read from memory if an access may reach more than this many entries.
const MAX_CHOICES: u32 = 4;
/// Memory is filled with one value by a loop that writes this many words a trip, if it takes several trips.
const FILL_WORDS: u32 = 16;
const MIN_FILL_TRIPS: u32 = 4;

/// Whether the memory operands of a load or a store make it volatile, available or visible.
pub fn asks_for_coherence(intrinsic: &Intrinsic) -> bool {
    use spv::MemoryAccess as Mask;
    let mask = (0..intrinsic.raw.operands.len()).find_map(|at| intrinsic.raw.literal(at)).unwrap_or(0);
    mask & (Mask::VOLATILE | Mask::MAKE_POINTER_AVAILABLE | Mask::MAKE_POINTER_VISIBLE).bits() != 0
}

/// Where a value starts, in bytes.
#[derive(Clone, Copy)]
pub struct Address {
    memory: Memory,
    varying: Value,
    /// Added to the offset of each scalar.
    constant: u32,
    alignment: u8,
    may_wrap: bool,
}

fn bytes(scalar: Scalar) -> u32 {
    if scalar == Scalar::BOOL { 4 } else { u32::from(scalar.bits / 8) }
}

impl Lowerer<'_> {
    pub(super) fn place(&mut self, frame: &Frame, pointer: Value) -> Result<Box<Place>> {
        match self.pointer(frame, pointer)? {
            Lowered::Pointer(place) => Ok(place),
            _ => Err(Error::Unsupported("pointers as values, or descriptors in variables".into())),
        }
    }

    pub(super) fn load(&mut self, frame: &Frame, ty: Type, pointer: Value) -> Result<Lowered> {
        match self.pointer(frame, pointer)? {
            Lowered::Opaque(pointer) => Ok(Lowered::Opaque(self.builder.push(Kind::Load, ty, &[pointer]))),
            Lowered::Pointer(place) => self.read(&place).map(Lowered::Lanes),
            _ => Err(Error::Unsupported("pointers as values".into())),
        }
    }

    pub(super) fn store(&mut self, frame: &Frame, pointer: Value, value: Value) -> Result<Lowered> {
        let place = self.place(frame, pointer)?;
        if !matches!(place.home, Home::Table(..)) {
            let lanes = self.lanes(frame, value)?;
            self.write(&place, &lanes)?;
        }
        Ok(Lowered::Nothing)
    }

    pub(super) fn address(&mut self, memory: Memory, place: &Place) -> Address {
        let scale = u32::from(memory.unit.max(1));
        let (mut varying, mut constant, mut zeros) = (self.int(0), 0u32, 4);
        for term in &place.terms {
            let ((index, added), stride) =
                (self.split_constant(term.index, REACH), term.stride.wrapping_mul(scale));
            zeros = zeros.min(self.known_zeros(index, REACH) + stride.trailing_zeros());
            constant = constant.wrapping_add(added.wrapping_mul(stride));
            let part = self.with(Op::IMul, index, stride);
            varying = self.op(Op::IAdd, &[varying, part]);
        }
        zeros = if memory.address.is_some() { 0 } else { zeros };
        Address { memory, varying, constant, alignment: 1 << zeros, may_wrap: constant != 0 }
    }

    /// The byte offset and type of each scalar at a place.
    fn spread(&self, memory: Memory, place: &Place) -> Result<SmallVec<[(u32, Scalar); 4]>> {
        let offset = |(word, (byte, scalar)): (u64, (u64, Scalar))| {
            (if memory.unit == 0 { byte } else { word * u64::from(memory.unit) } as u32, scalar)
        };
        Ok((place.at.offset..).zip(self.leaves(place.ty, place.at)?).map(offset).collect())
    }

    pub(super) fn transfer(
        &mut self,
        address: Address,
        offset: u32,
        result: Type,
        stored: Option<Value>,
    ) -> Value {
        let Address {
            memory: Memory { root, storage, unit, is_read_only, is_coherent, .. }, alignment, ..
        } = address;
        let (root, offset) =
            address.memory.address.map_or((root, offset), |base| self.device_root(base, offset));
        // Nothing says that two bindings hold different buffers, so a load must not sink below a store.
        let is_settled =
            is_read_only && !(storage == StorageClass::StorageBuffer && self.survey.writes_buffers);
        let (transfer, effect) = match result {
            Type::Void => (Transfer::Store, Effect::Shared),
            Type::Def(_) => (Transfer::Address, Effect::None),
            Type::Num(_) if is_coherent => (Transfer::Load, Effect::Shared),
            Type::Num(_) => (Transfer::Load, if is_settled { Effect::None } else { Effect::Read }),
        };
        let located =
            Located { transfer, unit, alignment, may_wrap: address.may_wrap, is_coherent, is_read_only };
        let intrinsics = &mut self.builder.declarations.intrinsics;
        let intern = || Kind::Intrinsic(intrinsics.intern(located.intrinsic(result, effect)));
        let kind = *self.located.entry((located, effect, result)).or_insert_with(intern);
        let mut args =
            Args::from_slice(&[root, address.varying, self.int(address.constant.wrapping_add(offset))]);
        args.extend(stored);
        self.builder.push(kind, result, &args)
    }

    fn read_scalar(&mut self, address: Address, offset: u32, scalar: Scalar) -> Lane {
        let word = |this: &mut Self, offset: u32| this.transfer(address, offset, Type::I32, None);
        let within = address.constant.wrapping_add(offset) % 4;
        let bits = match (scalar.class, scalar.bits) {
            _ if offset == PADDING => return self.int(0).into(),
            (Class::Bool, _) => {
                let (word, zero) = (word(self, offset), self.int(0));
                return self.test(Op::INe, word, zero).into();
            }
            (Class::Float, 64) => return self.fail("64-bit floats").into(),
            (_, 64) => return Lane { low: word(self, offset), high: Some(word(self, offset + 4)) },
            (_, 32) => return self.transfer(address, offset, scalar.times(1).into(), None).into(),
            // Its neighbours are likely to share the word.
            _ if address.alignment >= 4 && within + bytes(scalar) <= 4 => {
                let word = word(self, offset.wrapping_sub(within));
                self.with(Op::UShr, word, 8 * within)
            }
            (Class::Float, _) => return self.transfer(address, offset, scalar.times(1).into(), None).into(),
            _ => {
                let narrow = self.transfer(address, offset, scalar.times(1).into(), None);
                self.typed(Op::UConvert, Scalar::I32, &[narrow])
            }
        };
        self.on_integers(Op::Bitcast, Scalar::int(scalar.bits), scalar, &[bits]).into()
    }

    /// Reads a scalar of an input, each of which takes a word.
    pub(super) fn read_input(&mut self, id: crate::ir::GlobalId, word: u32, scalar: Scalar) -> Lane {
        if scalar.bits == 64 {
            return self.fail(format!("{}-bit stage inputs", scalar.bits)).into();
        }
        let memory = Memory { is_read_only: true, ..self.plain_memory(id, StorageClass::Input, Type::I32) };
        let address = self.address(memory, &Place::new(Home::Memory(memory), Type::I32));
        self.transfer(address, 4 * word, carrier(scalar).times(1).into(), None).into()
    }

    pub(super) fn read(&mut self, place: &Place) -> Result<Lanes> {
        let choices = place.terms.iter().map(|term| term.count).fold(1, u32::saturating_mul);
        let memory = match place.home {
            Home::Memory(memory) => memory,
            Home::Table(constant, ty) if choices > MAX_CHOICES => {
                let known = self.survey.tables.get(&constant).copied();
                let id = known.unwrap_or_else(|| self.add_global(StorageClass::Private, ty, Some(constant)));
                self.survey.tables.insert(constant, id);
                Memory { is_read_only: true, ..self.plain_memory(id, StorageClass::Private, ty) }
            }
            _ => return self.choose(place, place.at.offset as usize, &place.terms),
        };
        let address = self.address(memory, place);
        let scalars = self.spread(memory, place)?;
        Ok(scalars.into_iter().map(|(offset, scalar)| self.read_scalar(address, offset, scalar)).collect())
    }

    fn is_index(&mut self, term: Term, index: u32) -> Value {
        let index = self.int(index);
        self.test(Op::IEq, term.index, index)
    }

    /// Reads every part that the indices may name, and selects among them.
    fn choose(&mut self, place: &Place, word: usize, terms: &[Term]) -> Result<Lanes> {
        let Some((&term, rest)) = terms.split_first() else {
            let words = word..word + self.layout.words(place.ty)?;
            return match place.home {
                Home::Cells(first) => {
                    Ok(words.map(|at| self.builder.load(self.cells[first + at].0).into()).collect())
                }
                Home::Table(constant, _) => {
                    self.constant_lanes(place.ty, &self.layout.constant(constant)?[words])
                }
                Home::Input(id) => words
                    .zip(self.scalars(place.ty)?)
                    .map(|(at, scalar)| self.input(id, at, scalar))
                    .collect(),
                Home::Memory(_) | Home::Buffers(_) => {
                    Err(Error::Unsupported("a load of several buffers".into()))
                }
            };
        };
        let mut lanes = self.choose(place, word, rest)?;
        for index in 1..term.count {
            let others = self.choose(place, word + (index * term.stride) as usize, rest)?;
            let is_chosen = self.is_index(term, index);
            lanes
                .iter_mut()
                .zip(others)
                .for_each(|(lane, other)| *lane = self.select(is_chosen, other, *lane));
        }
        Ok(lanes)
    }

    /// Writes each part that the indices may name, where they name it.
    fn scatter(&mut self, cell: usize, terms: &[Term], condition: Option<Value>, lanes: &[Lane]) {
        let Some((&term, rest)) = terms.split_first() else {
            for (cell, &lane) in (cell..).zip(lanes) {
                let (variable, mut value) = (self.cells[cell].0, lane.low);
                if let Some(condition) = condition {
                    let old = self.builder.load(variable);
                    value = self.op(Op::Select, &[condition, value, old]);
                }
                self.builder.store(variable, value);
                self.cells[cell].1 = true;
            }
            return;
        };
        for index in 0..term.count {
            let is_chosen = self.is_index(term, index);
            let condition = condition.map_or(is_chosen, |outer| self.op(Op::And, &[outer, is_chosen]));
            self.scatter(cell + (index * term.stride) as usize, rest, Some(condition), lanes);
        }
    }

    pub(super) fn write(&mut self, place: &Place, lanes: &[Lane]) -> Result<()> {
        let memory = match place.home {
            Home::Memory(memory) => memory,
            Home::Cells(first) => {
                self.scatter(first + place.at.offset as usize, &place.terms, None, lanes);
                return Ok(());
            }
            _ => return Err(Error::Unsupported("a store to an input or to several buffers".into())),
        };
        let (address, scalars) = (self.address(memory, place), self.spread(memory, place)?);
        let mut done = self.fill(address, &scalars, lanes)?;
        while let Some(&(offset, scalar)) = scalars.get(done) {
            let (lane, size) = (lanes[done], bytes(scalar));
            // Narrow scalars that fill an aligned word go together.
            let sharing = &scalars[done..scalars.len().min(done + (4 / size).max(1) as usize)];
            let fills_word = address.alignment >= 4
                && address.constant.wrapping_add(offset).is_multiple_of(4)
                && sharing.len() as u32 * size == 4
                && sharing.iter().zip(0..).all(|(&other, nth)| other == (offset + nth * size, scalar));
            let count = if fills_word { sharing.len() } else { 1 };
            let stored = match (scalar.class, size) {
                (Class::Bool, _) => {
                    let (one, zero) = (self.int(1), self.int(0));
                    self.op(Op::Select, &[lane.low, one, zero])
                }
                (_, 1 | 2) if fills_word => self.pack(scalar, &lanes[done..done + count]),
                (Class::Int, 1 | 2) => self.typed(Op::UConvert, scalar, &[lane.low]),
                _ => lane.low,
            };
            if offset != PADDING {
                self.transfer(address, offset, Type::Void, Some(stored));
            }
            if lane.high.is_some() {
                self.transfer(address, offset + 4, Type::Void, lane.high);
            }
            done += count;
        }
        Ok(())
    }

    /// Narrow scalars side by side in a word, the first lowest.
    pub(super) fn pack(&mut self, scalar: Scalar, lanes: &[Lane]) -> Value {
        let (integer, mut word) = (Scalar::int(scalar.bits), self.int(0));
        if let &[low, high] = lanes {
            let halves = [low, high].map(|half| self.primitive(Op::Bitcast, scalar, integer, &[half]).low);
            return self.op(Op::PackHalves, &halves);
        }
        for (&lane, shift) in lanes.iter().zip((0..).step_by(scalar.bits.into())) {
            let bits = self.primitive(Op::Bitcast, scalar, integer, &[lane]).low;
            let is_top = shift + u32::from(scalar.bits) == 32;
            let bits = if is_top { bits } else { self.extend(bits, scalar.bits, false) };
            let placed = self.with(Op::Shl, bits, shift);
            word = self.op(Op::IOr, &[word, placed]);
        }
        word
    }

    /// Writes a long run of zero words with a loop, and says how many scalars that took care of.
    fn fill(&mut self, address: Address, scalars: &[(u32, Scalar)], lanes: &[Lane]) -> Result<usize> {
        let is_zero = |&((&(offset, scalar), lane), nth): &((&(u32, Scalar), &Lane), u32)| {
            offset == scalars[0].0 + 4 * nth
                && carrier(scalar).bits == scalar.bits
                && bytes(scalar) == 4
                && self.known(lane.low) == Some(0)
        };
        let trips = scalars.iter().zip(lanes).zip(0..).take_while(is_zero).count() as u32 / FILL_WORDS;
        if trips < MIN_FILL_TRIPS || address.memory.address.is_some() {
            return Ok(0);
        }
        let (zero, done) = (self.int(0), self.builder.function.phi(Type::I32));
        let body = self.nested(|this| {
            let address = Address { varying: this.op(Op::IAdd, &[address.varying, done]), ..address };
            for word in 0..FILL_WORDS {
                this.transfer(address, scalars[0].0 + 4 * word, Type::Void, Some(zero));
            }
            let (next, end) = (this.with(Op::IAdd, done, 4 * FILL_WORDS), this.int(4 * FILL_WORDS * trips));
            let is_over = this.test(Op::IEq, next, end);
            let again = Block { stmts: Vec::new(), exit: Exit::new(ExitKind::Continue, &[next]) };
            Ok(this.fork(is_over, Block::exiting(ExitKind::Break, &[]), again))
        })?;
        self.builder
            .stmts
            .push(Loop { params: vec![done], inits: vec![zero], body, ..Loop::default() }.into());
        Ok((trips * FILL_WORDS) as usize)
    }
}
