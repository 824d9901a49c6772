//! Reads values in place wherever an instruction can, and moves them where it cannot.

use super::emit::{Derived, Emitter};
use super::operand::{Operand, periodic};
use crate::ir::{Class, Kind, Op, Value};
use crate::regalloc::{Action, Inst, Tuple};
use crate::target::i965::isa::{Generation, Opcode, Region, Swizzle, Type};
use smallvec::SmallVec;

/// The scalars of a vector or a message. Nothing reads those that are `None`.
pub type Parts = SmallVec<[Option<Operand>; 8]>;

pub fn narrow_type(bits: u8, is_signed: bool) -> Type {
    [[Type::UB, Type::B], [Type::UW, Type::W]][usize::from(bits > 8)][usize::from(is_signed)]
}

impl<'a> Emitter<'a> {
    pub fn pure(&self, value: Value) -> Option<(Op, &'a [Value])> {
        let inst = &self.function[value];
        if let Kind::Pure(op) = inst.kind { Some((op, &inst.args)) } else { None }
    }

    pub fn known(&self, value: Value) -> Option<u32> {
        self.function
            .number(value, self.declarations)
            .and_then(|number| number.repeated())
            .map(|bits| bits as u32)
    }

    pub fn lanes(&self, value: Value) -> u8 {
        self.function[value].ty.shape().map_or(0, |shape| shape.rows)
    }

    pub fn bits_of(&self, value: Value) -> u8 {
        self.function[value].ty.shape().map_or(32, |shape| shape.scalar.bits)
    }

    /// The type in which a value is read unless the reader says otherwise.
    pub fn type_of(&self, value: Value) -> Type {
        match self.function[value].ty.shape().map(|shape| (shape.scalar.class, shape.scalar.bits)) {
            Some((Class::Float, 32)) => Type::F,
            _ => Type::D,
        }
    }

    fn constant_lanes(&self, value: Value) -> SmallVec<[u32; 4]> {
        let Some(number) = self.function.number(value, self.declarations) else {
            return SmallVec::from_elem(0, 4);
        };
        let is_bool = number.shape.scalar.class == Class::Bool;
        number
            .lanes
            .iter()
            .map(|&lane| if is_bool { (lane as u32).wrapping_neg() } else { lane as u32 })
            .collect()
    }

    /// The byte or the word of another value that this one is, as the type to read it in and its first byte.
    fn field(&self, value: Value) -> Option<(Value, Type, u16)> {
        let (op, x) = self.pure(value).filter(|_| !self.is_vec4())?;
        let (offset, bits) = match op {
            Op::IAnd => (0, self.known(x[1]).filter(|mask| [0xff, 0xffff].contains(mask))?.count_ones()),
            Op::UShr | Op::SShr => self.known(x[1]).map(|offset| (offset, 32u32.wrapping_sub(offset)))?,
            Op::UBfe | Op::SBfe => (self.known(x[1])?, self.known(x[2])?),
            Op::UConvert | Op::SConvert => (0, self.bits_of(value).min(self.bits_of(x[0])).into()),
            _ => return None,
        };
        let ty = narrow_type(bits as u8, matches!(op, Op::SShr | Op::SBfe | Op::SConvert));
        ([8, 16].contains(&bits) && offset % bits == 0 && offset < 32).then_some((
            x[0],
            ty,
            offset as u16 / 8,
        ))
    }

    /// Whether a value is left for its readers to find or to compute.
    pub fn is_folded(&self, value: Value, op: Op) -> bool {
        use Op::*;
        matches!(
            op,
            NegSource | AbsSource | INeg | IAbs | Bitcast | Copy | AtMost | FZeroFor | IZeroFor | PackedFor
        ) || matches!(op, Extract | Swizzle | Splat | Construct)
            || self.field(value).is_some()
            || self.function[value].ty.shape().is_some_and(|shape| shape.scalar.class == Class::Bool)
                && !self.survey.in_register.contains(value)
    }

    /// A value where it lies, perhaps with modifiers or as a part of another.
    pub fn operand(&mut self, value: Value) -> Operand {
        let (ty, count) = (self.type_of(value), self.lanes(value));
        if let Some(known) = self.places[value] {
            return known;
        } else if let Some((surface, offset)) = self.survey.settled[value] {
            return self.settled(surface, offset, ty);
        } else if let Some((whole, part, byte)) = self.field(value) {
            let inner = self.operand(whole);
            let fits = !inner.has_modifiers() && byte + part.size() <= inner.source.ty.size();
            return if fits { inner } else { self.plain(whole) }.part(part, byte);
        }
        let Some((op, x)) = self.pure(value) else {
            let lanes = self.constant_lanes(value);
            let scalar = Operand::constants(ty, &lanes).filter(|own| own.bits().is_some());
            return scalar.unwrap_or_else(|| self.gathered(value));
        };
        match op {
            Op::Copy | Op::AtMost => self.operand(x[0]),
            Op::FZeroFor | Op::IZeroFor => Operand::constant(ty, 0),
            Op::PackedFor if self.function.number(x[1], self.declarations).is_some() => {
                Operand::constants(ty, &self.constant_lanes(x[1])).unwrap_or_else(|| self.operand(x[1]))
            }
            Op::PackedFor => self.operand(x[1]),
            Op::Bitcast if self.bits_of(value) < 32 => self.operand(x[0]),
            Op::Bitcast => self.plain(x[0]).typed(ty),
            Op::NegSource | Op::AbsSource if self.bits_of(value) == 16 => {
                self.derive(Derived::Value(value), |this| {
                    let source = this.half(value);
                    this.on_halves(Opcode::Mov, &mut [source])
                })
            }
            Op::AbsSource | Op::IAbs => self.plain(x[0]).absolute(),
            Op::NegSource | Op::INeg => {
                let inner = self.operand(x[0]);
                if inner.source.negate || inner.is_narrow() { self.plain(x[0]) } else { inner }.negated()
            }
            Op::Extract => self.lane(x[0], self.known(x[1]).unwrap_or(0) as u8),
            Op::Splat => self.operand(x[0]),
            Op::Swizzle => {
                let lanes = self.constant_lanes(x[1]);
                self.operand(x[0]).swizzled(count, |at| lanes[usize::from(at)] as u8)
            }
            Op::Construct => self.gathered(value),
            _ => self.derive(Derived::Value(value), |this| this.boolean(value, op, x)),
        }
    }

    /// A vector of constants or of other scalars.
    fn gathered(&mut self, value: Value) -> Operand {
        let (ty, parts) = (self.type_of(value), self.parts(value));
        let is_loaded = self.function[value].args.iter().all(|&part| self.survey.rows[part].is_some());
        let register = |part: &Option<Operand>| part.map(|own| own.with_swizzle(Swizzle::XYZW));
        if let Some(first) = parts[0].filter(|first| is_loaded && first.tuple.is_some())
            && parts.iter().all(|part| register(part) == register(&parts[0]))
        {
            let channel = |at: u8| parts[usize::from(at)].map_or(0, |part| part.source.swizzle.get(0));
            return first.with_swizzle(periodic(parts.len() as u8, channel));
        }
        self.derive(Derived::Value(value), |this| {
            let tuple = this.register(parts.len() as u8);
            this.fill(&[(tuple, parts)]);
            this.read(tuple, ty)
        })
    }

    /// One scalar of a value.
    pub fn lane(&mut self, value: Value, lane: u8) -> Operand {
        match self.pure(value) {
            _ if self.lanes(value) == 1 => self.operand(value),
            Some((Op::Construct, x)) => self.operand(x[usize::from(lane)]),
            Some((Op::Splat, x)) => self.operand(x[0]),
            Some((Op::Copy, x)) => self.lane(x[0], lane),
            Some((Op::Swizzle, x)) => self.lane(x[0], self.constant_lanes(x[1])[usize::from(lane)] as u8),
            _ if self.function[value].kind.is_free() => {
                Operand::constant(self.type_of(value), self.constant_lanes(value)[usize::from(lane)])
            }
            _ if self.is_vec4() => self.operand(value).swizzled(1, |_| lane),
            _ => {
                let whole = self.operand(value);
                Operand { tuple: whole.tuple.map(|tuple| tuple.part(lane.into(), 1)), ..whole }
            }
        }
    }

    pub fn parts(&mut self, value: Value) -> Parts {
        (0..self.lanes(value)).map(|lane| Some(self.lane(value, lane))).collect()
    }

    /// So many lanes of an operand in a register of their own, with its modifiers applied.
    pub fn copied(&mut self, operand: Operand, count: u8) -> Operand {
        self.derive(Derived::Copy(operand, count), |this| {
            let ty = if operand.source.ty.is_float() { Type::F } else { Type::D };
            let (tuple, operand) = (
                this.register(count),
                if operand.source.ty == Type::UD { operand.typed(ty) } else { operand },
            );
            this.emit(Opcode::Mov, this.write(tuple, ty), &[operand]);
            this.read(tuple, ty)
        })
    }

    /// A value as whole words without modifiers. Those of a narrow one may have anything above it.
    pub fn plain(&mut self, value: Value) -> Operand {
        let operand = self.operand(value);
        let is_spread = operand.source.region.element(1) * operand.source.ty.size() == 4;
        if operand.is_narrow() && matches!(self.bits_of(value), 8 | 16) && operand.byte() == 0 && is_spread {
            return operand.typed(Type::D).with_region(Region::PACKED);
        }
        if operand.has_modifiers() || operand.is_narrow() {
            self.copied(operand, self.lanes(value))
        } else {
            operand
        }
    }

    /// A value that an instruction reads in a type. A negated integer has a 33rd bit, which only `wraps` drops.
    pub fn typed(&mut self, value: Value, ty: Type, wraps: bool) -> Operand {
        let operand = self.operand(value);
        match operand.source.ty {
            Type::F | Type::VF => operand,
            _ if operand.has_modifiers() && wraps => operand,
            Type::UB | Type::UW if self.bits_of(value) == 32 => operand,
            Type::B | Type::W if self.bits_of(value) == 32 && ty == Type::D => operand,
            _ => self.plain(value).typed(ty),
        }
    }

    /// Whether an operand is the lanes of a register that the allocator may move.
    pub fn is_movable(&self, operand: Operand) -> bool {
        operand.tuple.is_some_and(|tuple| !self.code.register(tuple).is_broadcast)
            && !operand.has_modifiers()
            && !operand.is_narrow()
    }

    /// Replaces the sources that an instruction cannot take. It reads so many lanes of each.
    pub fn legalise(&mut self, opcode: Opcode, operands: &mut [Operand], count: u8) {
        let (is_triple, last) = (operands.len() == 3, operands.len() - 1);
        let takes_immediate = match opcode.is_math() {
            true => self.generation == Generation::Broadwell && last == 1,
            false => last == 1 || opcode == Opcode::Mov,
        };
        // An instruction computes at the width of its widest source.
        let takes_narrow = matches!(opcode, Opcode::Mov | Opcode::Mul)
            || last == 1
                && opcode.takes_modifiers()
                && !opcode.is_math()
                && !operands.iter().all(|own| own.is_narrow());
        for (at, operand) in operands.iter_mut().enumerate() {
            let (Operand { source, .. }, is_vector) =
                (*operand, operand.source.swizzle != periodic(1, |_| operand.source.swizzle.get(0)));
            if source.is_immediate() && at == last && takes_immediate {
                continue;
            } else if let Some(bits) = operand.bits() {
                *operand = self.pooled(bits, source.ty);
            } else if source.is_immediate()
                || operand.has_modifiers() && !opcode.takes_modifiers()
                || operand.is_narrow() && !takes_narrow
                || is_triple && source.region == Region::UNIFORM_VEC4 && is_vector
            {
                let is_unsigned = matches!(source.ty, Type::UD | Type::UW | Type::UB);
                let copy = self.copied(*operand, count);
                *operand = if is_unsigned { copy.typed(Type::UD) } else { copy };
            }
            if is_triple && operand.source.region == Region::UNIFORM_VEC4 {
                let byte = 4 * u16::from(operand.source.swizzle.get(0));
                *operand = operand.plus(byte).with_region(Region::SCALAR).with_swizzle(Swizzle::XYZW);
            }
        }
    }

    /// Gives each unit of some tuples its scalar. The copies among movable registers happen first and all at once.
    pub fn fill(&mut self, tuples: &[(Tuple, Parts)]) {
        let (mut copy, mut unread) =
            (Inst::new(Action::Copy, &[], &[]), Inst::new(Action::Declare, &[], &[]));
        for (tuple, parts) in tuples {
            for (&part, at) in parts.iter().zip(0..) {
                match part.map(|own| (own, own.tuple.filter(|_| self.is_movable(own)))) {
                    None => unread.results.push(tuple.part(at, 1)),
                    Some((own, Some(from))) => {
                        copy.results.push(tuple.part(at, 1));
                        copy.sources.push(from.part(own.source.swizzle.get(0).into(), 1));
                    }
                    _ => {}
                }
            }
        }
        self.push(copy);
        self.push(unread);
        for (tuple, parts) in tuples {
            let mut at = 0;
            while at < parts.len() {
                let row = &parts[at..parts.len().min(if self.is_vec4() { at / 4 * 4 + 4 } else { at + 1 })];
                let run = (1..=row.len()).rev().find_map(|count| Some((count, self.as_one(&row[..count])?)));
                if let Some((count, source)) = run {
                    let ty = if source.source.ty.is_float() { Type::F } else { Type::D };
                    let source = if source.source.ty == Type::UD { source.typed(ty) } else { source };
                    self.emit(Opcode::Mov, self.write(tuple.part(at as u32, count as u8), ty), &[source]);
                }
                at += run.map_or(1, |(count, _)| count);
            }
        }
    }

    /// The source of one move that gives all of some scalars, if they need a move.
    fn as_one(&self, parts: &[Option<Operand>]) -> Option<Operand> {
        let needs_move = |part: &Option<Operand>| part.filter(|&own| !self.is_movable(own));
        let parts: SmallVec<[Operand; 4]> = parts.iter().map(needs_move).collect::<Option<_>>()?;
        if let Some(bits) = parts.iter().map(|part| part.bits()).collect::<Option<SmallVec<[u32; 4]>>>() {
            return Operand::constants(parts[0].source.ty, &bits);
        } else if !self.is_vec4() {
            return Some(parts[0]);
        }
        let register = |part: &Operand| part.with_swizzle(Swizzle::XYZW);
        let swizzle = periodic(parts.len() as u8, |at| parts[usize::from(at)].source.swizzle.get(0));
        parts.iter().all(|part| register(part) == register(&parts[0])).then(|| parts[0].with_swizzle(swizzle))
    }
}
