//! Atomics and barriers.

use super::emit::{Emitter, Place};
use super::memory::Address;
use crate::Error;
use crate::backend::Result;
use crate::backend::vectorise::Access;
use crate::ir::Value;
use crate::ir::spv::{self, StorageClass};
use crate::regalloc::Bank;
use crate::target::amd::isa::Opcode::{self, *};
use crate::target::amd::isa::{Control, Format, Memory, Reg, Wait};
use smallvec::SmallVec;

/// The twin of a 32-bit atomic on a buffer or on shared memory, for a device address or for 64 bits.
fn twin(opcode: Opcode, access: &Access, is_wide: bool) -> Opcode {
    let mut name = opcode.name().to_owned();
    if access.storage == StorageClass::PhysicalStorageBuffer {
        name = name.replace("buffer", "global");
    }
    if is_wide {
        name = name.strip_suffix("32").map_or(format!("{name}_x2"), |stem| format!("{stem}64"));
    }
    *Opcode::ALL.iter().find(|twin| twin.name() == name).expect("each integer atomic has its twins")
}

impl Emitter<'_> {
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
        let words = usize::from(self.scalar_of(value).bits / 32);
        let operands: SmallVec<[Place; 4]> = match inst.args.len() {
            3 => [1, 0].map(Place::Constant)[..words].into(),
            count => {
                let args = &inst.args[if count == 4 { 3 } else { 4 }..];
                (0..args.len() * words).map(|at| self.lane(args[at / words], at % words)).collect()
            }
        };
        let (is_read, access) =
            (self.survey.uses[value] > 0, Access::of(self.function, self.declarations, inst.args[0]));
        if let Some(access) = access.filter(|access| access.storage == StorageClass::Workgroup) {
            let offset = self.frame_offset(&access)?;
            let data: SmallVec<[Place; 2]> = operands.chunks(words).rev().map(|own| self.data(own)).collect();
            let address = self.address(inst, &access, offset)?;
            let old = if is_read { self.vector(words as u8).into() } else { Place::Off };
            self.transfer(twin(opcodes[usize::from(is_read)], &access, words == 2), old, address, &data);
            self.note_old_value(value, old);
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
                (
                    twin(opcodes[2], &access, words == 2),
                    sources,
                    Control::Memory(Memory { glc: is_read, dlc: false, ..memory }),
                )
            }
            None => self.texel_atomic(inst, [opcodes[2], opcodes[3]], data, is_read)?,
        };
        let saved = self.leave_out_helpers();
        let old = match (is_read, data) {
            (true, Place::Virtual(data)) if opcode.format() == Format::Global => {
                data.part(0, words as u8).into()
            }
            (true, _) => data,
            (false, _) => Place::Off,
        };
        self.emit(opcode, old, &sources).instruction.control = control;
        saved.into_iter().for_each(|saved| self.restore_exec(saved));
        self.note_old_value(value, old);
        Ok(())
    }

    fn note_old_value(&mut self, value: Value, old: Place) {
        if let Place::Virtual(old) = old {
            self.vectors
                .insert(value, [0, 1, 2, 3].map(|word| old.part(word % u32::from(old.count), 1).into()));
        }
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
