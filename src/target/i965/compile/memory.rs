//! Loads, stores, atomics and barriers, on buffers, shared memory and scratch.

use super::emit::{Derived, Emitter};
use super::messages::{Header, Request};
use super::operand::{Operand, Target, ZERO};
use super::survey::Choice;
use super::values::{Parts, narrow_type};
use crate::backend::Result;
use crate::backend::vectorise::{Access, companions};
use crate::ir::spv::{self, StorageClass};
use crate::ir::{Stmt, Value};
use crate::target::i965::abi::{Element, Surface};
use crate::target::i965::isa::Type::{D, UD, UW, V};
use crate::target::i965::isa::{
    Atomic, Instruction, Message, Opcode, Options, Place, Region, Sample, Send, Simd, Swizzle,
};
use smallvec::smallvec;

/// Stores wait for their neighbours until there are this many.
const MAX_PENDING: usize = 16;

/// A store that has not been emitted, with its offset in its kind of memory.
pub struct PendingStore {
    value: Value,
    access: Access,
    offset: u32,
}

fn is_scratch(access: &Access) -> bool {
    access.storage == StorageClass::Private && !access.located.is_read_only
}

impl Emitter<'_> {
    /// Aims a request at a descriptor of a buffer or an image.
    pub fn aim(&mut self, request: &mut Request, choice: Choice, kind: fn(Element) -> Surface) -> Result<()> {
        request.surface = self.bindings.surface(kind(choice.first), choice.count)?;
        if let Some(index) = choice.index {
            request.indices.push((self.descriptor_index(index), 1));
        }
        Ok(())
    }

    fn offset_of(&self, value: Value, access: &Access) -> u32 {
        let is_own = matches!(access.storage, StorageClass::Workgroup | StorageClass::Private);
        if is_own { self.survey.offsets[value] } else { access.offset }
    }

    /// Where the invocation's own part of scratch memory starts.
    fn frame(&mut self) -> Operand {
        self.derive(Derived::Frame, |this| {
            let (lane, starts) = (this.lane_number(), this.raw(u16::from(this.width() / 8)));
            let size = this.pooled(this.survey.frames.scratch_bytes, D);
            let size = this.as_scalar(size);
            this.emit_unmasked(Opcode::Mul, this.width(), Target::at(starts, 0, D), &[size, lane]);
            let starts = this.read(starts, D);
            if this.is_vec4() { starts.swizzled(1, |_| 0) } else { starts }
        })
    }

    /// A word that every lane reads, as an Align1 source.
    pub fn as_scalar(&self, shared: Operand) -> Operand {
        shared
            .plus(4 * u16::from(shared.source.swizzle.get(0)))
            .with_region(Region::SCALAR)
            .with_swizzle(Swizzle::XYZW)
    }

    /// For each channel, the number of its invocation in the thread, as an Align1 source.
    pub fn lane_number(&mut self) -> Operand {
        self.derive(Derived::LaneNumber, |this| {
            let (tuple, first) = (this.raw(1), if this.is_vec4() { 0x1111_0000 } else { 0x7654_3210 });
            let (to, numbers) = (Target::at(tuple, 0, UW), Operand::at(tuple, 0, UW, Region::PACKED));
            this.emit_unmasked(Opcode::Mov, 8, to, &[Operand::constant(V, first)]);
            if this.width() > 8 {
                this.emit_unmasked(Opcode::Add, 8, to.half(1), &[numbers, Operand::constant(UW, 8)]);
            }
            numbers
        })
    }

    fn address(&mut self, access: &Access, offset: u32) -> Operand {
        let mut base = access.varying.map(|varying| self.typed(varying, D, true));
        if is_scratch(access) {
            let frame = self.frame();
            let within = |own: Operand| {
                self.derive(Derived::InFrame(own), |this| this.alu(Opcode::Add, D, 1, &[frame, own]))
            };
            base = Some(base.map_or(frame, within));
        }
        let added = Operand::constant(D, offset);
        match base {
            None => added,
            Some(base) if offset == 0 => base,
            Some(base) => {
                self.derive(Derived::Sum(base, offset), |this| this.alu(Opcode::Add, D, 1, &[base, added]))
            }
        }
    }

    /// A message that takes an address and then some data.
    fn transfer(
        &mut self,
        message: Message,
        access: &Access,
        offset: u32,
        data: &[Operand],
        response: u8,
    ) -> Result<Request> {
        let scalars = std::iter::once(self.address(access, offset)).chain(data.iter().copied()).map(Some);
        let parts = match message {
            _ if !self.is_vec4() => scalars.collect(),
            // Each channel of a vertex does the same.
            Message::ByteRead { .. } | Message::ByteWrite { .. } => {
                scalars.flat_map(|own| [own; 4]).collect()
            }
            _ => {
                let mut parts: Parts = scalars.collect();
                parts.insert_many(1, [None; 3]);
                parts
            }
        };
        let mut request = Request::new(message, Send::SHARED, parts, response);
        request.reads_memory = !access.located.is_read_only;
        request.is_visible =
            !matches!(message, Message::ByteRead { .. } | Message::UntypedRead { .. }) && !is_scratch(access);
        match access.storage {
            StorageClass::Workgroup => {}
            _ if is_scratch(access) => {
                (request.surface, request.header) = (Send::STATELESS, Header::Thread(0, None))
            }
            StorageClass::Private => request.surface = self.bindings.surface(Surface::ConstantData, 1)?,
            StorageClass::PushConstant => {
                request.surface = self.bindings.surface(Surface::PushConstants, 1)?
            }
            _ => self.aim(&mut request, self.survey.descriptor(access.root, false)?, Surface::Buffer)?,
        }
        Ok(request)
    }

    /// The layout of a message that moves one scalar for each channel, if an access needs such a one.
    fn scattered(&self, access: &Access) -> Option<Simd> {
        let is_word = access.bytes() == 4 && access.offset.is_multiple_of(4) && !is_scratch(access);
        (!is_word).then(|| if self.is_vec4() { Simd::Eight } else { self.simd() })
    }

    /// One scalar of a response.
    pub fn answer(&self, response: Option<crate::regalloc::Tuple>, at: u8, value: Value) -> Option<Operand> {
        let (tuple, ty, bits) = (response?, self.type_of(value), self.bits_of(value));
        if self.is_vec4() {
            return Some(self.read(tuple, ty).swizzled(1, |_| at));
        }
        let word = self.read(tuple.part(at.into(), 1), ty);
        Some(if bits < 32 { word.part(narrow_type(bits, false), 0) } else { word })
    }

    pub fn load(&mut self, value: Value, access: &Access, after: &[Stmt]) -> Result<()> {
        if let Some((surface, offset)) = self.survey.settled[value] {
            if self.pushed(surface, offset).is_none() {
                self.bindings.surface(surface, 1)?;
            }
            return Ok(());
        } else if self.places[value].is_some() {
            return Ok(());
        } else if access.storage == StorageClass::Input {
            return self.input(value, access);
        }
        let awaits_store = |this: &Self, load: &Access| {
            !load.located.is_read_only && this.stores.iter().any(|store| store.access.may_overlap(load))
        };
        if awaits_store(self, access) {
            self.flush_stores()?;
        }
        let offset = self.offset_of(value, access);
        if let Some(simd) = self.scattered(access) {
            let request = self.transfer(
                Message::ByteRead { bytes: access.bytes() as u8, simd },
                access,
                offset,
                &[],
                1,
            )?;
            let response = self.request(request);
            self.places[value] = self.answer(response, 0, value);
            return Ok(());
        }
        let mut members = companions(self.function, self.declarations, access, after);
        members.retain(|&mut (distance, other)| {
            let moved = Access { offset: access.offset.wrapping_add_signed(4 * distance), ..*access };
            self.places[other].is_none()
                && self.survey.rows[other] == self.survey.rows[value]
                && !awaits_store(self, &moved)
        });
        members.push((0, value));
        let first = members.iter().map(|member| member.0).filter(|&distance| distance > -4).fold(0, i32::min);
        members.retain(|member| (first..first + 4).contains(&member.0));
        let count = members.iter().map(|member| member.0 + 1 - first).fold(1, i32::max) as u8;
        let message = Message::UntypedRead { components: (1 << count) - 1, simd: self.simd() };
        let request = self.transfer(message, access, offset.wrapping_add_signed(4 * first), &[], count)?;
        let response = self.request(request);
        for (distance, member) in members {
            self.places[member] = self.answer(response, (distance - first) as u8, member);
        }
        Ok(())
    }

    pub fn store(&mut self, value: Value, access: &Access) -> Result<()> {
        if self.stores.first().is_some_and(|first| !first.access.goes_with(access))
            || self.stores.len() == MAX_PENDING
        {
            self.flush_stores()?;
        }
        self.stores.retain(|earlier| earlier.access.offset != access.offset);
        self.stores.push(PendingStore { value, access: *access, offset: self.offset_of(value, access) });
        Ok(())
    }

    pub fn flush_stores(&mut self) -> Result<()> {
        let mut stores = std::mem::take(&mut self.stores);
        stores.sort_by_key(|store| store.offset as i32);
        let mut rest = &stores[..];
        while let Some(&PendingStore { ref access, offset, .. }) = rest.first() {
            let scattered = self.scattered(access);
            let run = rest.iter().zip(0..if scattered.is_some() { 1 } else { 4 });
            let (run, later) = rest
                .split_at(run.take_while(|(own, nth)| own.offset == offset.wrapping_add(4 * nth)).count());
            let data: Vec<Operand> =
                run.iter().map(|own| self.word(self.function[own.value].args[3])).collect();
            let message = match scattered {
                Some(simd) => Message::ByteWrite { bytes: access.bytes() as u8, simd },
                None => Message::UntypedWrite { components: (1 << run.len()) - 1, simd: self.simd() },
            };
            let request = self.transfer(message, access, offset, &data, 0)?;
            self.request(request);
            rest = later;
        }
        Ok(())
    }

    /// A scalar for a payload, which is filled by a move if need be.
    fn word(&mut self, value: Value) -> Operand {
        if self.bits_of(value) < 32 { self.plain(value) } else { self.operand(value) }
    }

    pub fn buffer_size(&mut self, value: Value) -> Result<()> {
        let message = Message::Sample { kind: Sample::Size, sampler: 0, simd: self.simd() };
        let mut request = Request::new(message, 0, smallvec![Some(ZERO)], 4);
        self.aim(
            &mut request,
            self.survey.descriptor(self.function[value].args[0], false)?,
            Surface::Buffer,
        )?;
        let response = self.request(request);
        self.places[value] = self.answer(response, 0, value);
        Ok(())
    }

    pub fn atomic(&mut self, value: Value, opcode: spv::Op) -> Result<()> {
        use spv::Op::*;
        let x = &self.function[value].args;
        let operation = match opcode {
            _ if self.bits_of(value) != 32 => return self.survey.lacks("64-bit atomics"),
            AtomicExchange => Atomic::Exchange,
            AtomicCompareExchange | AtomicCompareExchangeWeak => Atomic::CompareExchange,
            AtomicIAdd if self.known(x[3]) == Some(1) => Atomic::Increment,
            AtomicIIncrement => Atomic::Increment,
            AtomicIDecrement => Atomic::Decrement,
            AtomicIAdd => Atomic::Add,
            AtomicISub => Atomic::Subtract,
            AtomicSMin => Atomic::SignedMin,
            AtomicUMin => Atomic::UnsignedMin,
            AtomicSMax => Atomic::SignedMax,
            AtomicUMax => Atomic::UnsignedMax,
            AtomicAnd => Atomic::And,
            AtomicOr => Atomic::Or,
            _ => Atomic::Xor,
        };
        let data: Vec<Operand> =
            x.iter().rev().take(operation.operands()).map(|&own| self.operand(own)).collect();
        let response = u8::from(self.survey.uses[value] > 0);
        let request = match Access::of(self.function, self.declarations, x[0]) {
            Some(access) => {
                let message = Message::UntypedAtomic { operation, simd: self.simd() };
                self.transfer(message, &access, self.offset_of(x[0], &access), &data, response)?
            }
            None => self.texel_atomic(x[0], operation, &data, response)?,
        };
        let old = self.request(request);
        self.places[value] = self.answer(old, 0, value);
        Ok(())
    }

    /// The arguments are the scope of execution if there is one, that of memory, and the semantics.
    pub fn barrier(&mut self, args: &[Value]) {
        use spv::{MemorySemantics as Mask, Scope};
        let is_wider = |scope: Value, than: Scope| {
            self.known(scope).is_none_or(|scope| scope < than as u32 || scope == Scope::QueueFamily as u32)
        };
        let semantics = self.known(args[args.len() - 1]).map_or(Mask::all(), Mask::from_bits_retain);
        let has_threads =
            self.survey.interface.workgroup_size.iter().product::<u32>() > self.dispatch.invocations();
        let meets = has_threads && args.len() == 3 && is_wider(args[0], Scope::Subgroup);
        // One thread's messages to shared memory stay in order.
        let fences = semantics.intersects(Mask::UNIFORM_MEMORY | Mask::IMAGE_MEMORY)
            || has_threads && semantics.contains(Mask::WORKGROUP_MEMORY);
        let bare = |message, header| Send { message, surface: 0, header, length: 1, response: 0, end: false };
        if fences {
            self.send(bare(Message::Fence, true), 1, Options::NO_MASK, self.given(0, 32), None);
        }
        if meets {
            let payload = self.derive(Derived::Barrier, |this| {
                let (tuple, number) = (this.raw(1), this.given_bytes(8, 4, UD, Region::SCALAR));
                this.emit_unmasked(
                    Opcode::And,
                    8,
                    Target::at(tuple, 0, UD),
                    &[number, Operand::constant(UD, 0x0f00_0000)],
                );
                this.read(tuple, UD)
            });
            self.send(
                bare(Message::Barrier, false),
                8,
                Options::NO_MASK,
                (payload.tuple.expect("a register"), 0),
                None,
            );
            *self.emit_unmasked(Opcode::Wait, 1, Target::special(Place::Notification, UD), &[]) =
                Instruction::wait();
        }
    }
}
