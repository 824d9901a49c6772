//! 16-bit floats, each of which lies in the low half of a word. Only Broadwell computes with them.

use super::alu::{direct, extreme};
use super::emit::Emitter;
use super::flags::is_comparison;
use super::operand::Operand;
use crate::backend::Result;
use crate::ir::{Op, Scalar, Value};
use crate::target::i965::isa::Opcode::{self, *};
use crate::target::i965::isa::Type::{F, HF, UD, UW, W};
use crate::target::i965::isa::{Generation, Options};

/// Whether Broadwell has an operation on them. Its `mad` would need them packed.
pub fn is_native(op: Op) -> bool {
    use Op::*;
    matches!(op, FAdd | FSub | FMul | FMin | FMax | NMin | NMax | FNeg | FAbs) || is_comparison(op)
}

impl Emitter<'_> {
    pub fn is_half(&self, value: Value) -> bool {
        self.function[value].ty.shape().is_some_and(|shape| shape.scalar == Scalar::float(16))
    }

    /// A value as a source of arithmetic.
    pub fn half(&mut self, value: Value) -> Operand {
        match self.pure(value) {
            Some((Op::NegSource, x)) => self.half(x[0]).negated(),
            Some((Op::AbsSource, x)) => self.half(x[0]).absolute(),
            _ => {
                let stored = self.operand(value);
                stored.bits().map_or_else(|| stored.part(HF, 0), |bits| Operand::constant(HF, bits))
            }
        }
    }

    pub fn on_halves(&mut self, opcode: Opcode, operands: &mut [Operand]) -> Operand {
        self.legalise(opcode, operands, 1);
        let tuple = self.register(1);
        self.emit(opcode, self.write(tuple, HF).with_stride(2), operands);
        self.read(tuple, UD).part(UW, 0)
    }

    pub fn half_arithmetic(&mut self, op: Op, x: &[Value]) -> Result<Operand> {
        let (a, b) = (self.half(x[0]), self.half(x[x.len() - 1]));
        let is_unit =
            || [x[1], x[2]].map(|bound| self.known(bound)) == [0, half::f16::ONE.to_bits().into()].map(Some);
        let saturates = op == Op::ClampResult || op == Op::FClamp && is_unit();
        let result = match (op, direct(op)) {
            _ if saturates => self.on_halves(Mov, &mut [a]),
            (Op::FNeg, _) => self.on_halves(Mov, &mut [a.negated()]),
            (Op::FAbs, _) => self.on_halves(Mov, &mut [a.absolute()]),
            (Op::FSub, _) if a.source.is_immediate() => self.on_halves(Add, &mut [b.negated(), a]),
            (Op::FSub, _) => self.on_halves(Add, &mut [a, b.negated()]),
            (_, Some((opcode, ..))) if is_native(op) => self.on_halves(opcode, &mut [a, b]),
            _ => return self.survey.lacks(format_args!("`{}` on 16-bit floats", op.name())),
        };
        let instruction = &mut self.machine_at(self.last_site()).instruction;
        instruction.condition = extreme(op);
        instruction.options.set(Options::SATURATE, saturates);
        Ok(result)
    }

    /// A conversion between 32-bit floats and 16-bit ones, which lie in the low half of a word.
    pub fn convert_half(&mut self, value: Value, from: Value) -> Operand {
        let (count, widens) = (self.lanes(value), self.bits_of(value) == 32);
        let (opcode, half) = match (self.generation, widens) {
            (Generation::Broadwell, _) => (Mov, HF),
            (_, true) => (F16To32, if self.is_vec4() { UD } else { W }),
            _ => (F32To16, if self.is_vec4() { UD } else { W }),
        };
        let mut source = if widens && half == HF { self.half(from) } else { self.operand(from) };
        if let Some(bits) = source.bits() {
            source = self.pooled(bits, source.source.ty);
        }
        let tuple = self.register(count);
        let to = match widens {
            true => {
                source = source.part(half, 0);
                self.write(tuple, F)
            }
            false => self.write(tuple, half).with_stride(4 / half.size() as u8),
        };
        self.halves().for_each(|half| _ = self.emit_half(half, opcode, to, &[source]));
        let result = self.read(tuple, self.type_of(value));
        if widens || self.is_vec4() { result } else { result.part(UW, 0) }
    }
}
