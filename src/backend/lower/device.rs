//! Buffer device addresses: pointers that are 64-bit numbers.
//!
//! As a value, one has three words, so that aggregates are laid out as the interpreter has them. The last is 0.

use super::place::{Home, Memory, Place};
use super::{Frame, Lane, Lanes, Lowered, Lowerer};
use crate::Error;
use crate::backend::Result;
use crate::ir::meaning::Domain;
use crate::ir::spv::{self, StorageClass};
use crate::ir::{Inst, Op, Scalar, Type, Value};
use smallvec::smallvec;

const I64: Scalar = Scalar::int(64);
/// A constant offset below this stays apart from the address, so that neighbouring accesses share that.
const REACH: u32 = 1 << 11;

impl Lowerer<'_> {
    /// What a type points at, if it is a device address.
    pub(super) fn device_pointee(&self, ty: Type) -> Option<Type> {
        let pointee = self.builder.declarations.pointee(ty);
        pointee.filter(|&(storage, _)| storage == StorageClass::PhysicalStorageBuffer).map(|(_, ty)| ty)
    }

    /// A pointer, with a device address made ready to be followed.
    pub(super) fn pointer(&mut self, frame: &Frame, pointer: Value) -> Result<Lowered> {
        Ok(match (self.lowered(frame, pointer)?, self.device_pointee(frame.function[pointer].ty)) {
            (Lowered::Lanes(words), Some(ty)) => {
                let memory = Memory {
                    root: words[0].low,
                    storage: StorageClass::PhysicalStorageBuffer,
                    unit: 0,
                    is_read_only: false,
                    is_coherent: self.has_coherent_addresses,
                    address: Some(Lane { low: words[0].low, high: Some(words[1].low) }),
                };
                Lowered::Pointer(Place::new(Home::Memory(memory), ty).into())
            }
            (other, _) => other,
        })
    }

    fn moved(&mut self, address: Lane, bytes: u64) -> Lane {
        let bytes = (bytes != 0).then(|| self.constant(I64, bytes));
        bytes.map_or(address, |bytes| self.wide(Op::IAdd, I64, I64, &[address, bytes]))
    }

    /// The value of a pointer, if it is a device address.
    pub(super) fn device_value(&mut self, place: &Place) -> Option<Lanes> {
        let address = self.moved(place.device_address()?, place.at.offset);
        Some(smallvec![address.low.into(), address.high?.into(), self.int(0).into()])
    }

    /// Moves a device address by so many strides.
    fn advance(&mut self, place: &mut Place, index: Lane, stride: u64) {
        let Home::Memory(Memory { address: Some(address), .. }) = &mut place.home else { return };
        let bytes = match index.high {
            None if stride.is_power_of_two() && (2..1 << 31).contains(&stride) => {
                let high = self.with(Op::SShr, index.low, 32 - stride.ilog2());
                Lane { low: self.with(Op::Shl, index.low, stride.ilog2()), high: Some(high) }
            }
            None if stride < 1 << 31 => {
                let [low, high] = [Op::IMul, Op::SMulHigh].map(|op| self.with(op, index.low, stride as u32));
                Lane { low, high: Some(high) }
            }
            _ => {
                let high = index.high.or_else(|| Some(self.with(Op::SShr, index.low, 31)));
                let stride = self.constant(I64, stride);
                self.wide(Op::IMul, I64, I64, &[Lane { high, ..index }, stride])
            }
        };
        *address = self.wide(Op::IAdd, I64, I64, &[*address, bytes]);
    }

    fn device_index(&mut self, frame: &Frame, index: Value) -> Result<Lane> {
        Ok(Lane { high: self.lanes(frame, index)?[0].high, low: self.index_value(frame, index)? })
    }

    /// Follows indices from a device address. Only small constant steps stay in the place's offset.
    pub(super) fn device_access(
        &mut self,
        frame: &Frame,
        mut place: Box<Place>,
        indices: &[Value],
    ) -> Result<Lowered> {
        for &index in indices {
            let (whole, index) = (place.ty, self.device_index(frame, index)?);
            let is_member = self.layout.declarations.element(whole).is_none();
            let known = self
                .known(index.low)
                .filter(|&known| is_member || known < REACH.into() && index.high.is_none());
            let next = self.layout.position_of(whole, place.at, known.unwrap_or(1))?;
            place.ty = self.layout.member(whole, known.unwrap_or(0))?;
            if known.is_some() {
                place.at = next;
            } else {
                let stride = next.offset - place.at.offset;
                self.advance(&mut place, index, stride);
            }
            if let (Home::Memory(Memory { address: Some(address), .. }), true) =
                (&mut place.home, place.at.offset >> 30 != 0)
            {
                *address = self.moved(*address, std::mem::take(&mut place.at.offset));
            }
        }
        Ok(Lowered::Pointer(place))
    }

    /// The pointer that an access at an offset from an address starts from, and the offset that is left.
    pub(super) fn device_root(&mut self, address: Lane, offset: u32) -> (Value, u32) {
        let Lane { low, high } = self.moved(address, (offset - offset % REACH).into());
        let words = self.assemble(&[low.into(), high.unwrap_or(low).into()]);
        let ty = self.builder.declarations.pointer(StorageClass::PhysicalStorageBuffer, Type::I32);
        (self.intrinsic(spv::Op::Bitcast, ty, &[words], &[]), offset % REACH)
    }

    /// `OpPtrAccessChain`, or a conversion from or to a pointer.
    pub(super) fn on_addresses(&mut self, frame: &Frame, opcode: spv::Op, inst: &Inst) -> Result<Lowered> {
        let (first, from) = (inst.args[0], frame.function[inst.args[0]].ty);
        if self.device_pointee(from).or(self.device_pointee(inst.ty)).is_none() {
            return Err(Error::Unsupported(format!("Op{opcode:?} on a pointer that is no device address")));
        } else if let (spv::Op::PtrAccessChain | spv::Op::InBoundsPtrAccessChain, Type::Def(pointer)) =
            (opcode, from)
        {
            let (mut place, element) = (self.place(frame, first)?, self.device_index(frame, inst.args[1])?);
            self.advance(&mut place, element, self.layout.info(pointer)?.stride);
            return self.device_access(frame, place, &inst.args[2..]);
        }
        let (given, zero) = (self.lanes(frame, first)?, self.int(0));
        let bits = from.shape().map_or(32, |shape| shape.scalar.bits);
        let high = given[0].high.or(given.get(1).map(|lane| lane.low)).unwrap_or(zero);
        let low = self.extend(given[0].low, bits, false);
        Ok(Lowered::Lanes(match inst.ty.shape() {
            None => smallvec![low.into(), high.into(), zero.into()],
            Some(shape) if shape.is_scalar() => {
                smallvec![Lane { low, high: (shape.scalar.bits == 64).then_some(high) }]
            }
            Some(shape) if shape.rows == 2 => smallvec![low.into(), high.into()],
            Some(_) => return Err(Error::Unsupported("a pointer cast to narrow integers".into())),
        }))
    }
}
