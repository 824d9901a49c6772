//! Runs the back ends' accesses by byte offset.

use super::intrinsic::Call;
use super::machine::Machine;
use super::memory::{Pointer, Space};
use super::{Result, Words};
use crate::ir::{Located, Scalar, Transfer, Type};
use smallvec::smallvec;

impl Machine<'_> {
    pub fn located(&mut self, located: Located, call: Call) -> Result<()> {
        let (root, unit) = (call.arg(0)?, u64::from(located.unit));
        let size =
            if unit == 0 { u64::MAX } else { self.layout.words(self.pointee(root.ty)?)? as u64 * unit };
        let ty = if located.transfer == Transfer::Store { call.arg(3)?.ty } else { call.result.ty };
        let bytes = ty.shape().map_or(0, |shape| u64::from(shape.scalar.bits).div_ceil(8));
        self.each(call, |machine, lane| {
            let offset =
                u64::from((machine.scalar(call.arg(1)?, lane) + machine.scalar(call.arg(2)?, lane)) as u32);
            let start = machine.pointer(root, lane);
            let pointer_to = |byte: u64| match byte < size {
                true => Pointer::new(start.space, start.at.offset + byte / unit.max(1)),
                false => Pointer::new(Space::Nowhere, 0),
            };
            let stored = call.args.get(3).map(|&stored| machine.scalar(stored, lane));
            if located.transfer == Transfer::Address {
                return Ok(Words::from_slice(&pointer_to(offset).to_words()));
            } else if unit == 0 {
                // An index is then far out of range, and hardware need not wrap the sum back into the buffer.
                let is_negative = machine.scalar(call.arg(1)?, lane) >> 31 != 0;
                machine.concrete.undefined |= is_negative && !located.may_wrap;
                let Some(stored) = stored else { return machine.load(pointer_to(offset), ty) };
                return machine.store(pointer_to(offset), ty, &[stored], lane).map(|()| Words::new());
            }
            // Each word of the variable holds `unit` of its bytes.
            let (mut loaded, step) = (0, bytes.min(unit));
            let mask = Scalar::int(8 * step as u8).mask();
            for done in (0..bytes).step_by(step as usize) {
                let (pointer, shift) = (pointer_to(offset + done), (offset + done) % unit * 8);
                let word = machine.load(pointer, Type::I32)?[0];
                loaded |= (word >> shift & mask) << (8 * done);
                if let Some(stored) = stored {
                    let word = word & !(mask << shift) | (stored >> (8 * done) & mask) << shift;
                    machine.store(pointer, Type::I32, &[word], lane)?;
                }
            }
            Ok(if stored.is_some() { Words::new() } else { smallvec![loaded] })
        })
    }
}
