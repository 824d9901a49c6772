//! Finds where values are, folds what a vector instruction can do to its sources, and keeps it legal.

use super::emit::{Derived, Emitter, Place, ZERO, is_literal};
use crate::ir::{Kind, Op, Scalar, Value};
use crate::regalloc::{Tuple, Wish};
use crate::target::amd::isa::{
    self, Control, Dpp, Format, Modifiers, Opcode, Operand, Reg, Sdwa, Select, Traits,
};
use smallvec::SmallVec;

/// A source of a vector instruction.
#[derive(Clone, Copy, Default)]
pub struct Input {
    pub source: Place,
    pub neg: bool,
    pub abs: bool,
    /// The part of the register that is read.
    pub part: Select,
    pub sign_extends: bool,
    /// For `v_fma_mix`: it is a 16-bit float.
    pub is_half: bool,
}

impl<T: Into<Place>> From<T> for Input {
    fn from(source: T) -> Self {
        Self { source: source.into(), ..Self::default() }
    }
}

pub type Inputs = SmallVec<[Input; 3]>;

const PARTS: [Select; 6] =
    [Select::Byte0, Select::Byte1, Select::Byte2, Select::Byte3, Select::Word0, Select::Word1];

impl<'a> Emitter<'a> {
    /// The operation that computes a value, if it is pure.
    pub fn pure(&self, value: Value) -> Option<(Op, &'a [Value])> {
        let inst = &self.function[value];
        if let Kind::Pure(op) = inst.kind { Some((op, &inst.args)) } else { None }
    }

    pub fn known(&self, value: Value) -> Option<u32> {
        self.function.integer(value, self.declarations).map(|bits| bits as u32)
    }

    pub fn scalar_of(&self, value: Value) -> Scalar {
        self.function[value].ty.shape().map_or(Scalar::I32, |shape| shape.scalar)
    }

    /// The value that has the same low bits and was computed first.
    pub fn unwrapped(&self, mut value: Value) -> Value {
        loop {
            value = match self.pure(value) {
                Some((Op::Bitcast | Op::Copy | Op::AtMost, args)) => args[0],
                Some((Op::UConvert | Op::SConvert, args)) if self.scalar_of(value).bits < 32 => args[0],
                _ => return value,
            };
        }
    }

    /// One lane of a scalar or a vector, or one word of an atomic's 64-bit operand.
    pub fn lane(&mut self, value: Value, lane: usize) -> Place {
        let value = self.unwrapped(value);
        if let Some(number) = self.function.number(value, self.declarations) {
            let is_wide = number.shape.scalar.bits == 64;
            let bits = if is_wide { number.lanes[0] >> (32 * lane) } else { number.lanes[lane] } as u32;
            return Place::Constant(if number.shape.scalar == Scalar::BOOL {
                bits.wrapping_neg()
            } else {
                bits
            });
        }
        match (self.pure(value), self.survey.words[value]) {
            _ if self.function[value].kind == Kind::Undef => ZERO,
            (Some((Op::Construct, parts)), _) => self.operand(parts[lane]),
            (Some((Op::Extract, args)), _) => self.lane(args[0], self.known(args[1]).unwrap_or(0) as usize),
            (Some((_, args)), _) if self.under_exec(value).is_some() => self.operand(args[0]),
            (_, Some((origin, word))) => self.fetch(origin, word).into(),
            _ if self.places[value] != Place::Off => self.places[value],
            _ => self.vectors.get(&value).map_or(ZERO, |lanes| lanes[lane]),
        }
    }

    pub fn operand(&mut self, value: Value) -> Place {
        self.lane(value, 0)
    }

    /// `source + constant`, in the bank of `source`.
    pub fn sum(&mut self, source: Place, constant: u32) -> Tuple {
        let terms = [Place::Constant(constant), source];
        match source {
            Place::Virtual(tuple) if constant == 0 => tuple,
            Place::Virtual(_) => self.derive(Derived::Sum(source, constant), |this| {
                let is_vector = this.is_vector(source);
                let sum = if is_vector { this.vector(1) } else { this.scalar(1) };
                this.emit(if is_vector { Opcode::v_add_nc_u32 } else { Opcode::s_add_u32 }, sum, &terms);
                sum
            }),
            Place::Constant(other) => self.in_scalar(Place::Constant(constant.wrapping_add(other))),
            _ => self.in_scalar(terms[0]),
        }
    }

    /// The value under any source modifiers, and what they amount to.
    pub fn unsigned(&self, mut value: Value) -> (Value, Input) {
        let mut input = Input::default();
        while let Some((op @ (Op::NegSource | Op::AbsSource), args)) = self.pure(value) {
            input.neg ^= op == Op::NegSource && !input.abs;
            input.abs |= op == Op::AbsSource;
            value = args[0];
        }
        (value, input)
    }

    /// The word that a byte or a half is cut from, which part it is, and whether its sign is extended.
    fn field(&self, value: Value) -> Option<(Value, Select, bool)> {
        let (op, args) = self.pure(self.unwrapped(value))?;
        let (offset, count) = match (op, self.known(*args.last()?)) {
            (Op::IAnd, Some(mask @ (0xff | 0xffff))) => (0, mask.count_ones()),
            (Op::UShr | Op::SShr, Some(count)) => (count, 32u32.wrapping_sub(count)),
            (Op::UBfe | Op::SBfe, Some(count)) => (self.known(args[1])?, count),
            _ => return None,
        };
        let part = PARTS.into_iter().find(|part| part.bits() == (offset, count))?;
        Some((args[0], part, matches!(op, Op::SShr | Op::SBfe)))
    }

    /// A 16-bit value where it lies, in either half of a register.
    pub fn half(&mut self, value: Value, modifiers: Input) -> Input {
        match self.field(value) {
            Some((word, part @ (Select::Word0 | Select::Word1), _)) => {
                Input { source: self.operand(word), part, ..modifiers }
            }
            _ => Input { source: self.operand(value), ..modifiers },
        }
    }

    /// The sources of an opcode for these values, with all that it can fold into them.
    pub fn inputs(&mut self, opcode: Opcode, values: &[Value]) -> Inputs {
        let kinds = opcode.info().sources();
        let has_masks = opcode.format() == Format::Vopc || kinds.contains(&isa::Kind::Mask);
        let takes_parts = opcode.has(Traits::SDWA) && !has_masks;
        let has_literal = values
            .iter()
            .any(|&value| self.known(value).is_some_and(|bits| is_literal(Place::Constant(bits))));
        let input = |(&value, &kind): (&Value, &isa::Kind)| {
            let is_signed =
                kind.is_float() || opcode == Opcode::v_cndmask_b32 && self.scalar_of(value) == Scalar::F32;
            let (value, modifiers) = if is_signed { self.unsigned(value) } else { (value, Input::default()) };
            let opposite = self.known(value).map(|bits| Place::Constant(bits ^ 1 << 31));
            match self.field(value) {
                // -0 and -1/(2π) are literals, though their opposites are not.
                _ if kind == isa::Kind::F32
                    && opposite.is_some_and(|own| !is_literal(own))
                    && is_literal(self.operand(value)) =>
                {
                    Input {
                        source: opposite.unwrap_or_default(),
                        neg: modifiers.neg ^ !modifiers.abs,
                        ..modifiers
                    }
                }
                _ if kind.is_half() && (takes_parts || opcode.has(Traits::OP_SEL)) => {
                    self.half(value, modifiers)
                }
                // A literal would have to move to a register.
                Some((word, part, sign_extends))
                    if takes_parts && !kind.is_float() && (!has_literal || self.survey.uses[value] == 1) =>
                {
                    Input { source: self.operand(word), part, sign_extends, ..modifiers }
                }
                _ => Input { source: self.operand(value), ..modifiers },
            }
        };
        values.iter().zip(kinds).map(input).collect()
    }

    /// Moves sources to vector registers until the rest fit the constant bus.
    fn legalise(&mut self, opcode: Opcode, inputs: &mut [Input], allows_literal: bool) {
        let kinds = opcode.info().sources();
        let is_literal = |source: Place, kind: isa::Kind| matches!(source, Place::Constant(bits) if Operand::inline(bits.into(), kind).is_none());
        let mut on_bus = SmallVec::<[(Place, bool); 3]>::new();
        let mut order: SmallVec<[usize; 3]> = (0..inputs.len()).rev().collect();
        // A mask has to stay, and a source that already has a copy loses nothing by going.
        order.sort_by_key(|&at| {
            (kinds[at] != isa::Kind::Mask, self.derived.contains_key(&Derived::InVector(inputs[at].source)))
        });
        for at in order {
            let (source, is_literal) = (inputs[at].source, is_literal(inputs[at].source, kinds[at]));
            let is_free = self.is_vector(source) || matches!(source, Place::Constant(_)) && !is_literal;
            if is_free || on_bus.contains(&(source, is_literal)) {
                continue;
            } else if on_bus.len() < 2
                && (!is_literal || allows_literal && on_bus.iter().all(|known| !known.1))
            {
                on_bus.push((source, is_literal));
            } else {
                inputs[at].source = self.in_vector(source).into();
            }
        }
    }

    /// A vector instruction into a given register.
    pub fn valu_into(&mut self, opcode: Opcode, dst: Place, inputs: &[Input]) {
        let mut inputs = Inputs::from_slice(inputs);
        let bits = |inputs: &[Input], test: fn(&Input) -> bool| {
            inputs.iter().rfold(0, |all, own| all << 1 | u8::from(test(own)))
        };
        let has_op_sel = opcode.has(Traits::OP_SEL) || opcode.is_mixed_precision();
        let is_sdwa = !has_op_sel && inputs.iter().any(|own| own.part != Select::Dword);
        self.legalise(opcode, &mut inputs, !is_sdwa && !opcode.is_mixed_precision());
        let sources: SmallVec<[Place; 3]> = inputs.iter().map(|own| own.source).collect();
        let instruction = &mut self.emit(opcode, dst, &sources).instruction;
        let (neg, abs) = (bits(&inputs, |own| own.neg), bits(&inputs, |own| own.abs));
        instruction.modifiers = Modifiers { neg, abs, ..instruction.modifiers };
        if is_sdwa {
            let sources = [0, 1].map(|at| inputs.get(at).map_or(Select::Dword, |own| own.part));
            let sign_extend = bits(&inputs, |own| own.sign_extends);
            instruction.control = Control::Sdwa(Sdwa { sources, sign_extend, ..Sdwa::default() });
        } else if has_op_sel {
            instruction.modifiers.op_sel = bits(&inputs, |own| own.part == Select::Word1);
            instruction.modifiers.op_sel_hi = bits(&inputs, |own| own.is_half);
        }
    }

    /// A vector instruction with a new result.
    pub fn valu(&mut self, opcode: Opcode, inputs: &[Input]) -> Place {
        let dst = if opcode.info().dst == isa::Kind::Mask { self.mask() } else { self.vector(1) };
        self.code.register_mut(dst).wish = match inputs {
            _ if opcode.format() == Format::Vopc => Wish::At(Reg::VCC.0),
            // There the short form, which adds to its result, will do.
            &[_, _, Input { source: source @ Place::Virtual(addend), .. }] if self.is_vector(source) => {
                Wish::With(addend.first)
            }
            _ => Wish::None,
        };
        self.valu_into(opcode, dst.into(), inputs);
        dst.into()
    }

    /// A vector instruction that reads its first source from other lanes. All sources are vector registers.
    pub fn shuffled(&mut self, opcode: Opcode, dst: Tuple, dpp: Dpp, inputs: &[Input]) {
        self.valu_into(opcode, dst.into(), inputs);
        self.last_mut().instruction.control = Control::Dpp(dpp);
    }

    /// A vector instruction on values, which makes a `lane-operand` among them itself where that is legal.
    pub fn on_values(&mut self, opcode: Opcode, values: &[Value]) -> Place {
        let inputs = self.inputs(opcode, values);
        for (at, &value) in values.iter().enumerate().filter(|_| opcode.has(Traits::DPP)) {
            let Some((Op::LaneOperand, &[source, pattern, exec])) = self.pure(self.unsigned(value).0) else {
                continue;
            };
            let is_plain = inputs.iter().all(|own| self.is_vector(own.source) && own.part == Select::Dword);
            // A move that this instruction reads as well has to stay, so taking it over saves nothing.
            let is_plain =
                is_plain && inputs.iter().filter(|own| own.source == inputs[at].source).count() == 1;
            let opcode = if at == 0 { Some(opcode) } else { opcode.swapped() };
            if let (Some(opcode), Some(dpp), true) = (opcode, self.dpp_under(pattern, exec), is_plain) {
                let (mut inputs, source) = (inputs.clone(), self.operand(source));
                inputs[at].source = self.in_vector(source).into();
                inputs.swap(0, at);
                let dst = self.vector(1);
                self.shuffled(opcode, dst, dpp, &inputs);
                return dst.into();
            }
        }
        self.valu(opcode, &inputs)
    }
}
