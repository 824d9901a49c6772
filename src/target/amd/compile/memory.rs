//! Loads, stores, atomics and barriers, on buffers, shared memory and scratch.

use super::emit::{Derived, Emitter, Place, ZERO};
use crate::Error;
use crate::backend::vectorise::{Access, companions};
use crate::backend::{Result, Spread};
use crate::ir::spv::{self, StorageClass};
use crate::ir::{GlobalId, Inst, Kind, Op, Stmt, Value};
use crate::regalloc::{Bank, Tuple};
use crate::target::amd::abi::{ADDRESS_HIGH, Argument, CODE_PADDING, RAW_BUFFER};
use crate::target::amd::isa::Opcode::{self, *};
use crate::target::amd::isa::{Control, Memory, Operand, Reg, Wait};
use hashbrown::HashMap;
use smallvec::SmallVec;

/// The most bytes of push constants that the driver offers.
const PUSH_CONSTANT_BYTES: u32 = 256;
/// Stores wait for their neighbours until there are this many.
const MAX_PENDING: usize = 16;

/// Where variables lie in shared memory, in scratch and in the constant data.
#[derive(Default)]
pub struct Frames {
    places: HashMap<GlobalId, u32>,
    pub lds_bytes: u32,
    pub scratch_bytes: u32,
    pub constant_data: Vec<u8>,
}

/// Stores that go together and have not been emitted, each with what it stores.
#[derive(Default)]
pub struct PendingStores(Vec<(Value, Access, Place)>);

/// The operands of a vector memory instruction, less its data.
pub struct Address {
    pub sources: SmallVec<[Place; 4]>,
    pub memory: Memory,
}

/// A narrow opcode for a byte, a signed byte, a half and a signed half, and then one for each count of words.
type BySize = [Opcode; 8];

const BUFFER_LOADS: BySize = [
    buffer_load_ubyte,
    buffer_load_sbyte,
    buffer_load_ushort,
    buffer_load_sshort,
    buffer_load_dword,
    buffer_load_dwordx2,
    buffer_load_dwordx3,
    buffer_load_dwordx4,
];
const BUFFER_STORES: BySize = [
    buffer_store_byte,
    buffer_store_byte,
    buffer_store_short,
    buffer_store_short,
    buffer_store_dword,
    buffer_store_dwordx2,
    buffer_store_dwordx3,
    buffer_store_dwordx4,
];
const SCRATCH_LOADS: BySize = [
    scratch_load_ubyte,
    scratch_load_sbyte,
    scratch_load_ushort,
    scratch_load_sshort,
    scratch_load_dword,
    scratch_load_dwordx2,
    scratch_load_dwordx3,
    scratch_load_dwordx4,
];
const SCRATCH_STORES: BySize = [
    scratch_store_byte,
    scratch_store_byte,
    scratch_store_short,
    scratch_store_short,
    scratch_store_dword,
    scratch_store_dwordx2,
    scratch_store_dwordx3,
    scratch_store_dwordx4,
];
const LDS_LOADS: BySize =
    [ds_read_u8, ds_read_i8, ds_read_u16, ds_read_i16, ds_read_b32, ds_read_b64, ds_read_b96, ds_read_b128];
const LDS_STORES: BySize = [
    ds_write_b8,
    ds_write_b8,
    ds_write_b16,
    ds_write_b16,
    ds_write_b32,
    ds_write_b64,
    ds_write_b96,
    ds_write_b128,
];

pub fn buffer_load(words: u32) -> Opcode {
    BUFFER_LOADS[3 + words as usize]
}

pub fn scratch_transfer(is_load: bool, words: u8) -> Opcode {
    (if is_load { SCRATCH_LOADS } else { SCRATCH_STORES })[3 + usize::from(words)]
}

fn is_scratch(access: &Access) -> bool {
    access.storage == StorageClass::Private && !access.located.is_read_only
}

/// The opcode that moves so many bytes.
fn opcode_for(access: &Access, is_load: bool, bytes: u32, is_signed: bool) -> Opcode {
    let tables = match access.storage {
        StorageClass::Workgroup => [LDS_STORES, LDS_LOADS],
        _ if is_scratch(access) => [SCRATCH_STORES, SCRATCH_LOADS],
        _ => [BUFFER_STORES, BUFFER_LOADS],
    };
    tables[usize::from(is_load)]
        [if bytes < 4 { 2 * (bytes as usize - 1) + usize::from(is_signed) } else { 3 + bytes as usize / 4 }]
}

impl Emitter<'_> {
    /// The offset of an access from the start of its kind of memory.
    pub fn frame_offset(&mut self, access: &Access) -> Result<u32> {
        let (Kind::Global(id), 1..) = (self.function[access.root].kind, access.located.unit) else {
            return self.block_offset(access);
        };
        if !self.frames.places.contains_key(&id) {
            let (global, unit, frames) =
                (&self.declarations.globals[id], access.located.unit, &mut self.frames);
            let bytes = self.survey.bytes_of(id, unit)?;
            let start = match (access.storage, global.raw.operands.get(1)) {
                (StorageClass::Private, Some(table)) => {
                    let (start, (_, words)) =
                        (frames.constant_data.len(), self.survey.layout.operand(table)?);
                    frames.constant_data.extend(
                        words.iter().flat_map(|word| word.to_le_bytes().into_iter().take(unit.into())),
                    );
                    frames.constant_data.resize(start + bytes as usize, 0);
                    start as u32
                }
                (storage, _) => {
                    let end = if storage == StorageClass::Workgroup {
                        &mut frames.lds_bytes
                    } else {
                        &mut frames.scratch_bytes
                    };
                    std::mem::replace(end, end.saturating_add(bytes))
                }
            };
            frames.places.insert(id, start);
        }
        Ok(self.frames.places[&id].wrapping_add(access.offset))
    }

    /// Shared variables with an explicit layout all start at 0.
    fn block_offset(&mut self, access: &Access) -> Result<u32> {
        if let (Some((StorageClass::Workgroup, ty)), Kind::Global(id)) =
            (self.declarations.pointee(self.function[access.root].ty), self.function[access.root].kind)
            && self.frames.places.insert(id, 0).is_none()
        {
            let (_, bytes) = self.survey.layout.runs([ty].into_iter(), |_, _| 0)?;
            self.frames.lds_bytes = self.frames.lds_bytes.max(bytes as u32);
        }
        Ok(access.offset)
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
        for added in known.into_iter().rev().filter(|added| offset.wrapping_sub(*added) < room) {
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

    /// The operands that reach `offset`, which counts as [`Emitter::frame_offset`] does.
    fn address(&mut self, inst: &Inst, access: &Access, offset: u32) -> Result<Address> {
        let varying = self.varying(access);
        let is_vector = self.is_vector(varying);
        let room = match access.storage {
            StorageClass::Workgroup => 1 << 16,
            _ if is_scratch(access) => 1 << 11,
            _ => 1 << 12,
        };
        let wraps = access.storage == StorageClass::Workgroup || is_scratch(access) && is_vector;
        let (base, kept) = match access.varying {
            Some(_) if !wraps && access.located.may_wrap || (offset as i32) < 0 => {
                self.anchor(access, offset, room)
            }
            None if offset < room || wraps => (Place::Constant(offset - offset % room), offset % room),
            _ => (self.sum(varying, offset - offset % room).into(), offset % room),
        };
        let is_coherent = access.located.is_coherent && access.storage == StorageClass::StorageBuffer;
        let is_load = inst.ty != crate::ir::Type::Void;
        let mut memory = Memory {
            offset: kept as i32,
            glc: is_coherent,
            dlc: is_coherent && is_load,
            ..Memory::default()
        };
        let sources: &[Place] = match (access.storage, is_vector) {
            (StorageClass::Workgroup, _) => &[self.in_vector(base).into()],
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
            self.places[value] = self.input(access)?;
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

    pub fn atomic(&mut self, value: Value, opcode: spv::Op) -> Result<()> {
        use spv::Op::*;
        let inst = &self.function[value];
        // For shared memory without and with a result, for a buffer, and for an image.
        let opcodes = match opcode {
            AtomicExchange => [ds_write_b32, ds_wrxchg_rtn_b32, buffer_atomic_swap, image_atomic_swap],
            AtomicCompareExchange | AtomicCompareExchangeWeak => {
                [ds_cmpst_b32, ds_cmpst_rtn_b32, buffer_atomic_cmpswap, image_atomic_cmpswap]
            }
            AtomicIAdd | AtomicIIncrement => {
                [ds_add_u32, ds_add_rtn_u32, buffer_atomic_add, image_atomic_add]
            }
            AtomicISub | AtomicIDecrement => {
                [ds_sub_u32, ds_sub_rtn_u32, buffer_atomic_sub, image_atomic_sub]
            }
            AtomicSMin => [ds_min_i32, ds_min_rtn_i32, buffer_atomic_smin, image_atomic_smin],
            AtomicUMin => [ds_min_u32, ds_min_rtn_u32, buffer_atomic_umin, image_atomic_umin],
            AtomicSMax => [ds_max_i32, ds_max_rtn_i32, buffer_atomic_smax, image_atomic_smax],
            AtomicUMax => [ds_max_u32, ds_max_rtn_u32, buffer_atomic_umax, image_atomic_umax],
            AtomicAnd => [ds_and_b32, ds_and_rtn_b32, buffer_atomic_and, image_atomic_and],
            AtomicOr => [ds_or_b32, ds_or_rtn_b32, buffer_atomic_or, image_atomic_or],
            AtomicXor => [ds_xor_b32, ds_xor_rtn_b32, buffer_atomic_xor, image_atomic_xor],
            AtomicFMinEXT => [ds_min_f32, ds_min_rtn_f32, buffer_atomic_fmin, image_atomic_fmin],
            AtomicFMaxEXT => [ds_max_f32, ds_max_rtn_f32, buffer_atomic_fmax, image_atomic_fmax],
            _ => [ds_add_f32, ds_add_rtn_f32, s_nop, s_nop],
        };
        let operands: SmallVec<[Place; 2]> = match inst.args.len() {
            3 => [Place::Constant(1)].into_iter().collect(),
            4 => [self.operand(inst.args[3])].into_iter().collect(),
            _ => inst.args[4..].iter().map(|&arg| self.operand(arg)).collect(),
        };
        let (is_read, access) =
            (self.survey.uses[value] > 0, Access::of(self.function, self.declarations, inst.args[0]));
        if let Some(access) = access.filter(|access| access.storage == StorageClass::Workgroup) {
            let offset = self.frame_offset(&access)?;
            let data: SmallVec<[Place; 2]> =
                operands.iter().rev().map(|&own| self.in_vector(own).into()).collect();
            let (address, old) =
                (self.address(inst, &access, offset)?, is_read.then(|| self.vector(1).into()));
            self.places[value] = old.unwrap_or_default();
            self.transfer(opcodes[usize::from(is_read)], self.places[value], address, &data);
            return Ok(());
        } else if opcodes[2] == s_nop {
            return Err(Error::Unsupported(
                "OpAtomicFAddEXT outside shared memory, which the chip lacks".into(),
            ));
        }
        // The old value comes back in the first register of the data.
        let data = if is_read { self.gather(Bank::Vector, &operands).into() } else { self.data(&operands) };
        let (opcode, sources, control) = match access {
            Some(access) => {
                let Address { mut sources, memory } = self.address(inst, &access, access.offset)?;
                sources.push(data);
                (opcodes[2], sources, Control::Memory(Memory { glc: is_read, dlc: false, ..memory }))
            }
            None => self.texel_atomic(inst, [opcodes[2], opcodes[3]], data, is_read)?,
        };
        let saved = self.leave_out_helpers();
        self.emit(opcode, if is_read { data } else { Place::Off }, &sources).instruction.control = control;
        saved.into_iter().for_each(|saved| self.restore_exec(saved));
        if let Place::Virtual(data) = data {
            self.places[value] = data.part(0, 1).into();
        }
        Ok(())
    }

    /// The arguments are the scope of execution if there is one, that of memory, and the semantics.
    pub fn barrier(&mut self, args: &[Value]) {
        use spv::{MemorySemantics as Mask, Scope};
        let is_wider = |this: &Self, scope: Value, than: Scope| {
            this.known(scope).is_none_or(|scope| scope < than as u32 || scope == Scope::QueueFamily as u32)
        };
        let (scope, semantics) = (
            args[args.len() - 2],
            self.known(args[args.len() - 1]).map_or(Mask::all(), Mask::from_bits_retain),
        );
        let has_waves = self.survey.interface.workgroup_size.iter().product::<u32>() > self.wave.lanes();
        let is_global = is_wider(self, scope, Scope::Workgroup);
        let is_seen = is_global || has_waves && is_wider(self, scope, Scope::Subgroup);
        let meets = has_waves && args.len() == 3 && is_wider(self, args[0], Scope::Subgroup);
        let orders_buffers = is_seen && semantics.intersects(Mask::UNIFORM_MEMORY | Mask::IMAGE_MEMORY);
        let orders_shared = meets || has_waves && is_seen && semantics.contains(Mask::WORKGROUP_MEMORY);
        // Waits with nothing to wait for are dropped later, but keep the scheduler from crossing the barrier.
        let mut wait = Wait::NONE;
        (wait.vm, wait.lgkm) =
            (if orders_buffers { 0 } else { wait.vm }, if orders_shared { 0 } else { wait.lgkm });
        self.emit(s_waitcnt, Place::Off, &[]).instruction.control = Control::Immediate(wait.immediate());
        if orders_buffers || meets {
            self.emit(s_waitcnt_vscnt, Place::Off, &[Place::Special(Reg::NULL)]);
        }
        let invalidates =
            orders_buffers && self.survey.reads_written_memory && !semantics.contains(Mask::RELEASE);
        let steps =
            [(meets, s_barrier), (invalidates, buffer_gl0_inv), (invalidates && is_global, buffer_gl1_inv)];
        steps
            .into_iter()
            .filter(|step| step.0)
            .for_each(|(_, opcode)| _ = self.emit(opcode, Place::Off, &[]));
    }
}
