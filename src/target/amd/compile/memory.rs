//! Loads and stores, on buffers, device addresses, shared memory and scratch.

use super::emit::{Derived, Emitter, Place, ZERO};
use super::transfers::{is_scratch, opcode_for};
use crate::backend::vectorise::{Access, companions};
use crate::backend::{Result, Spread};
use crate::ir::spv::StorageClass;
use crate::ir::{Inst, Op, Stmt, Value};
use crate::regalloc::{Bank, Tuple};
use crate::target::amd::abi::{ADDRESS_HIGH, Argument, CODE_PADDING, RAW_BUFFER};
use crate::target::amd::isa::Opcode::{self, *};
use crate::target::amd::isa::{Control, Memory, Operand};
use smallvec::SmallVec;

/// The most bytes of push constants that the driver offers.
const PUSH_CONSTANT_BYTES: u32 = 256;
/// Stores wait for their neighbours until there are this many.
const MAX_PENDING: usize = 16;

/// Stores that go together and have not been emitted, each with what it stores.
#[derive(Default)]
pub struct PendingStores(Vec<(Value, Access, Place)>);

/// The operands of a vector memory instruction, less its data.
pub struct Address {
    pub sources: SmallVec<[Place; 4]>,
    pub memory: Memory,
}

impl Emitter<'_> {
    pub fn frame_offset(&mut self, access: &Access) -> Result<u32> {
        self.frames.offset(self.survey, access)
    }

    /// The descriptor of the buffer that an instruction's access lies in.
    fn buffer(&mut self, inst: &Inst, access: &Access) -> Result<Tuple> {
        let raw = |low: Place, high: Place, bytes: u32| {
            [low, high, Place::Constant(bytes), Place::Constant(RAW_BUFFER)]
        };
        Ok(match access.storage {
            StorageClass::PushConstant => self.derive(Derived::PushConstants, |this| {
                let low = this.argument(Argument::PushConstants).part(0, 1).into();
                this.gather(
                    Bank::Scalar,
                    &raw(low, Place::Constant(ADDRESS_HIGH & 0xffff), PUSH_CONSTANT_BYTES),
                )
            }),
            StorageClass::Private => self.derive(Derived::ConstantData, |this| {
                let (here, low) = (this.scalar(2), this.scalar(1));
                this.emit(s_getpc_b64, here, &[]);
                let add = &mut this.emit(s_add_u32, low, &[here.part(0, 1).into(), ZERO]).instruction;
                (add.sources[1], add.control) = (Operand::Literal(CODE_PADDING), Control::AfterCode);
                this.gather(
                    Bank::Scalar,
                    &raw(low.into(), here.part(1, 1).into(), this.survey.constant_bytes),
                )
            }),
            _ => self.descriptors(inst)?[0],
        })
    }

    pub fn descriptors(&mut self, inst: &Inst) -> Result<SmallVec<[Tuple; 2]>> {
        let descriptors = self.survey.descriptors(inst)?;
        Ok(descriptors.iter().map(|descriptor| self.descriptor(descriptor)).collect())
    }

    pub fn varying(&mut self, access: &Access) -> Place {
        access.varying.map_or(Place::Off, |varying| self.operand(varying))
    }

    /// Splits an address into a register that is not negative and an offset below `room`. The sum of the two
    /// does not wrap round, so the register must hold an address that the shader uses itself.
    fn anchor(&mut self, access: &Access, offset: u32, room: u32) -> (Place, u32) {
        let (Some(value), varying) = (access.varying, self.varying(access)) else { return (ZERO, offset) };
        let known = self.anchors.get(&value).cloned().unwrap_or_default();
        let reaches = |added: &u32| {
            offset.wrapping_sub(*added) < room && Access { offset, ..*access }.stands_or_falls_with(*added)
        };
        for added in known.into_iter().rev().filter(reaches) {
            let base = if added == 0 {
                Some(varying)
            } else {
                self.recall(Derived::Sum(varying, added)).map(Place::from)
            };
            if let Some(base) = base {
                return (base, offset.wrapping_sub(added));
            }
        }
        self.anchors.entry(value).or_default().extend((offset != 0).then_some(offset));
        // The last step towards the varying offset can add the constant as well.
        let fused = match self.pure(value).filter(|_| self.is_vector(varying) && offset != 0) {
            Some((Op::Shl, x)) => Some((v_lshl_add_u32, x)),
            Some((Op::IAdd, x)) => Some((v_add3_u32, x)),
            Some((Op::UMul24, x)) => Some((v_mad_u32_u24, x)),
            _ => None,
        };
        let Some((opcode, x)) = fused.filter(|_| self.origins[value].0 == self.epoch) else {
            return (self.sum(varying, offset).into(), 0);
        };
        let sum = self.derive(Derived::Sum(varying, offset), |this| {
            let (inputs, sum) =
                ([this.operand(x[0]), this.operand(x[1]), Place::Constant(offset)], this.vector(1));
            this.valu_into(opcode, sum.into(), &inputs.map(Into::into));
            sum
        });
        (sum.into(), 0)
    }

    /// The vector and the scalar operand for a pointer that lowering has cast from two words.
    fn device_address(&mut self, pointer: Value) -> [Place; 2] {
        let words = [0, 1].map(|word| self.lane(self.function[pointer].args[0], word));
        let bank = if words.iter().any(|&word| self.is_vector(word)) { Bank::Vector } else { Bank::Scalar };
        let pair = self.derive(Derived::Address(pointer), |this| this.gather(bank, &words)).into();
        if bank == Bank::Vector { [pair, Place::Off] } else { [self.in_vector(ZERO).into(), pair] }
    }

    /// The operands that reach `offset`, which counts as [`Emitter::frame_offset`] does.
    pub fn address(&mut self, inst: &Inst, access: &Access, offset: u32) -> Result<Address> {
        let varying = self.varying(access);
        let is_vector = self.is_vector(varying);
        let room = match access.storage {
            StorageClass::Workgroup => 1 << 16,
            _ if is_scratch(access) => 1 << 11,
            _ => 1 << 12,
        };
        let wraps = access.storage == StorageClass::Workgroup;
        let (base, kept) = match access.varying {
            Some(_) if !wraps && access.located.may_wrap || (offset as i32) < 0 => {
                self.anchor(access, offset, room)
            }
            None if offset < room || wraps => (Place::Constant(offset - offset % room), offset % room),
            _ => (self.sum(varying, offset - offset % room).into(), offset % room),
        };
        let is_coherent = access.located.is_coherent && access.is_in_buffer();
        let is_load = inst.ty != crate::ir::Type::Void;
        let mut memory = Memory {
            offset: kept as i32,
            glc: is_coherent,
            dlc: is_coherent && is_load,
            ..Memory::default()
        };
        let sources: &[Place] = match (access.storage, is_vector) {
            (StorageClass::Workgroup, _) => &[self.in_vector(base).into()],
            (StorageClass::PhysicalStorageBuffer, _) => &self.device_address(access.root),
            (_, true) if is_scratch(access) => &[base, Place::Off],
            _ if is_scratch(access) => &[Place::Off, if base == ZERO { Place::Off } else { base }],
            (_, true) => &[base, self.buffer(inst, access)?.into(), ZERO],
            _ => &[Place::Off, self.buffer(inst, access)?.into(), base],
        };
        memory.offen = is_vector && sources.len() == 3;
        Ok(Address { sources: sources.into(), memory })
    }

    pub fn transfer(
        &mut self,
        opcode: Opcode,
        dst: Place,
        Address { mut sources, memory }: Address,
        data: &[Place],
    ) {
        sources.extend_from_slice(data);
        self.emit(opcode, dst, &sources).instruction.control = Control::Memory(memory);
    }

    pub fn load(&mut self, value: Value, access: &Access, after: &[Stmt]) -> Result<()> {
        if self.places[value] != Place::Off || self.survey.words[value].is_some() {
            return Ok(());
        } else if access.storage == StorageClass::Input {
            let word = self.input(access)?;
            let is_half = self.scalar_of(value).bits == 16;
            self.places[value] = if is_half { self.valu(v_cvt_f16_f32, &[word.into()]) } else { word };
            return Ok(());
        }
        let inline = Argument::PushConstant(access.offset / 4);
        let is_word =
            access.storage == StorageClass::PushConstant && access.varying.is_none() && access.bytes() == 4;
        if is_word && self.survey.arguments.register(inline).is_some() {
            self.places[value] = self.argument(inline).into();
            return Ok(());
        }
        let awaits_store = |this: &Self, load: &Access| {
            !load.located.is_read_only && this.stores.0.iter().any(|(_, store, _)| store.may_overlap(load))
        };
        if awaits_store(self, access) {
            self.flush_stores()?;
        }
        let (inst, offset) = (&self.function[value], self.frame_offset(access)?);
        let mut members = companions(self.function, self.declarations, access, after);
        members.retain(|&mut (distance, other)| {
            let moved = Access { offset: access.offset.wrapping_add_signed(4 * distance), ..*access };
            self.places[other] == Place::Off && !awaits_store(self, &moved)
        });
        let may_wrap = |&(_, other): &(i32, Value)| {
            Access::of(self.function, self.declarations, other).is_some_and(|own| own.located.may_wrap)
        };
        members.insert(0, (0, value));
        let mut access = *access;
        access.located.may_wrap = members.iter().any(|member| member.0 <= 0 && may_wrap(member));
        let access = &access;
        if access.storage == StorageClass::Workgroup && access.bytes() == 4 {
            let words: Vec<_> = members
                .iter()
                .map(|&(distance, own)| (offset.wrapping_add_signed(4 * distance), own))
                .collect();
            if self.load_shared(access, &words) {
                return Ok(());
            }
            members.retain(|member| member.0 == 0);
        }
        let is_scalar = self.spreads[value] == Spread::Scalar;
        let widest = if is_scalar { self.scalars.widest() } else { 4 } as i32;
        let distances = || members.iter().map(|member| member.0);
        let first = distances().filter(|&distance| distance > -widest).fold(0, i32::min);
        let words =
            (distances().filter(|&distance| distance < first + widest).fold(0, i32::max) + 1 - first) as u32;
        let start = offset.wrapping_add_signed(4 * first);
        let tuple = if is_scalar {
            let is_anchored = access.located.may_wrap && access.varying.is_some();
            let (varying, kept) =
                if is_anchored { self.anchor(access, start, 1 << 19) } else { (self.varying(access), start) };
            let varying = if self.is_vector(varying) { self.in_scalar(varying).into() } else { varying };
            let buffer = self.buffer(inst, access)?;
            self.scalar_load(buffer, varying, kept, words)
        } else {
            let opcode = opcode_for(
                access,
                true,
                access.bytes() * words,
                self.narrow_load(value) == Some(Op::SConvert),
            );
            let (address, tuple) = (self.address(inst, access, start)?, self.vector(words as u8));
            self.transfer(opcode, tuple.into(), address, &[]);
            self.last_mut().is_read_only = access.located.is_read_only;
            tuple
        };
        for (distance, member) in
            members.into_iter().filter(|member| (first..first + words as i32).contains(&member.0))
        {
            self.places[member] = tuple.part((distance - first) as u32, 1).into();
        }
        Ok(())
    }

    pub fn store(&mut self, value: Value, access: &Access) -> Result<()> {
        if self.stores.0.first().is_some_and(|first| !first.1.goes_with(access))
            || self.stores.0.len() == MAX_PENDING
        {
            self.flush_stores()?;
        }
        let stored = self.operand(self.function[value].args[3]);
        self.stores.0.retain(|earlier| earlier.1.offset != access.offset);
        self.stores.0.push((value, *access, stored));
        Ok(())
    }

    /// Consecutive vector registers that hold these values.
    pub fn data(&mut self, parts: &[Place]) -> Place {
        match *parts {
            [only] => self.in_vector(only).into(),
            [first, ..] if parts.iter().all(|&part| part == first) && !self.is_vector(first) => self
                .derive(Derived::Repeated(first, parts.len()), |this| this.gather(Bank::Vector, parts))
                .into(),
            _ => self.gather(Bank::Vector, parts).into(),
        }
    }

    pub fn flush_stores(&mut self) -> Result<()> {
        let PendingStores(stores) = std::mem::take(&mut self.stores);
        let Some(&(value, mut access, _)) = stores.first() else { return Ok(()) };
        access.located.may_wrap = stores.iter().any(|store| store.1.located.may_wrap);
        let mut words = stores
            .iter()
            .map(|(_, own, stored)| Ok((self.frame_offset(own)?, *stored)))
            .collect::<Result<Vec<_>>>()?;
        words.sort_by_key(|&(offset, _)| offset as i32);
        let is_shared = access.storage == StorageClass::Workgroup;
        while let Some(&(start, _)) = words.first() {
            if is_shared && access.bytes() == 4 && self.store_shared(&access, &mut words) {
                continue;
            }
            let run = words.iter().zip(0..if is_shared { 1 } else { 4 });
            let count = run.take_while(|&(&(offset, _), nth)| offset == start.wrapping_add(4 * nth)).count();
            let parts: SmallVec<[Place; 4]> = words.drain(..count).map(|(_, stored)| stored).collect();
            let (address, data) = (self.address(&self.function[value], &access, start)?, self.data(&parts));
            let opcode = opcode_for(&access, false, access.bytes() * count as u32, false);
            let saved = if is_scratch(&access) { None } else { self.leave_out_helpers() };
            self.transfer(opcode, Place::Off, address, &[data]);
            saved.into_iter().for_each(|saved| self.restore_exec(saved));
        }
        Ok(())
    }

    pub fn buffer_size(&mut self, inst: &Inst) -> Result<Place> {
        Ok(self.descriptors(inst)?[0].part(2, 1).into())
    }
}
