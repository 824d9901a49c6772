//! Integers of up to 32 bits, all of which are computed at 32.

use super::Lowerer;
use crate::ir::Op::{self, *};
use crate::ir::{Args, Class, Kind, Scalar, Value};

const I32: Scalar = Scalar::I32;

impl Lowerer<'_> {
    /// A narrow integer with zeros or its sign above it.
    pub(super) fn extend(&mut self, value: Value, bits: u8, is_signed: bool) -> Value {
        if bits >= 32 {
            return value;
        } else if !is_signed {
            return self.with(IAnd, value, Scalar::int(bits).mask() as u32);
        }
        let inst = &self.builder.function[value];
        let (value, offset) = match (inst.kind, &inst.args[..]) {
            (Kind::Pure(UConvert), &[narrow]) if self.scalar_of(narrow).bits == bits => {
                return self.typed(SConvert, I32, &[narrow]);
            }
            (Kind::Pure(UShr), &[whole, by])
                if self.known(by).is_some_and(|by| by + u64::from(bits) <= 32) =>
            {
                (whole, by)
            }
            _ => (value, self.int(0)),
        };
        let count = self.int(bits.into());
        self.op(SBfe, &[value, offset, count])
    }

    /// A primitive whose first operand is an integer of at most 32 bits.
    pub(super) fn on_integers(&mut self, op: Op, from: Scalar, to: Scalar, x: &[Value]) -> Value {
        let mut x = Args::from_slice(x);
        let (extended, is_signed) = match op {
            UConvert | SConvert if to.bits < from.bits => return x[0],
            SDiv | SRem | SMod | SMin | SMax | SLt | SLe => (2, true),
            UDiv | UMod | UMin | UMax | ULt | ULe | IEq | INe => (2, false),
            SShr | SToF | SConvert | IAbs | FindSMsb => (1, true),
            UShr | UToF | UConvert | BitCount | FindLsb | FindUMsb => (1, false),
            _ => (0, false),
        };
        x[..extended].iter_mut().for_each(|value| *value = self.extend(*value, from.bits, is_signed));
        match op {
            UConvert | SConvert => x[0],
            Bitcast if to.class != Class::Float => x[0],
            Bitcast if to.bits == 16 => {
                let bits = self.typed(UConvert, Scalar::int(16), &x);
                self.typed(Bitcast, to, &[bits])
            }
            UToF | SToF if to.bits == 16 => {
                let single = self.typed(op, Scalar::F32, &x);
                self.typed(FConvert, to, &[single])
            }
            UDiv | UMod => self.divide(op, x[0], x[1]),
            SDiv | SRem | SMod => self.divide_signed(op, x[0], x[1]),
            BitReverse => {
                let reversed = self.op(BitReverse, &x);
                self.with(UShr, reversed, 32 - u32::from(from.bits))
            }
            UBfe | SBfe | Bfi => self.bit_field(op, &x),
            _ => self.typed(op, super::carrier(to), &x),
        }
    }

    /// Hardware takes the count modulo 32, so the whole word is a case of its own.
    fn bit_field(&mut self, op: Op, x: &[Value]) -> Value {
        let (offset, count) = (x[x.len() - 2], x[x.len() - 1]);
        let is_plain = self.known(offset).zip(self.known(count)).is_some_and(|(at, bits)| at + bits <= 32);
        let field = match op {
            Bfi if (self.hardware.has)(Bfi) && is_plain => self.op(op, x),
            Bfi => {
                let (mask, placed) = (self.op(FieldMask, &[count, offset]), self.op(Shl, &[x[1], offset]));
                self.op(BitSelect, &[mask, placed, x[0]])
            }
            _ if is_plain => self.op(op, x),
            _ => self.op(if op == UBfe { UField } else { SField }, x),
        };
        let width = self.int(32);
        let is_whole = self.test(IEq, count, width);
        self.op(Select, &[is_whole, x[x.len() - 3], field])
    }
}
