//! Writes instructions.
//!
//! The IR takes vectors apart lane by lane. Extracts and splats are therefore written only on demand, so
//! that a shuffle, an insert or a vector-times-scalar can absorb them. So is a `not`, which a branch absorbs.

use super::Words;
use super::function::{Emitter, Typed};
use super::signs::{self, Demand};
use crate::ir::{Encoding, Flags, Inst, Kind, LocationId, Number, Op, Operand, Shape, Type, Value, spv};
use crate::spirv::{GLSL_SET, debug_info};
use smallvec::SmallVec;

/// Where one part of a vector or matrix comes from.
#[derive(Clone, Copy, PartialEq)]
enum Part {
    Of(Value, u32),
    Constant(u64),
    Undefined,
    Other,
}

impl Emitter<'_, '_> {
    /// Writes an instruction that has a result.
    pub(super) fn emit(&mut self, opcode: spv::Op, ty: Type, operands: &[u32]) -> u32 {
        let (ty, id) = (self.writer.ty(ty), self.writer.new_id());
        let section = if opcode == spv::Op::Variable { &mut self.variables } else { &mut self.code };
        section.push(opcode, &[ty, id], operands);
        id
    }

    pub(super) fn mark(&mut self, id: u32, flags: Flags) {
        use spv::Decoration;
        for flag in flags - Flags::RELAXED - Flags::GUARDED {
            let operands: &[u32] = match flag {
                Flags::FAST_MATH => &[Decoration::FPFastMathMode as u32, flags.to_fast_math()],
                Flags::PRECISE => &[Decoration::NoContraction as u32],
                Flags::MEDIUMP => &[Decoration::RelaxedPrecision as u32],
                Flags::NONUNIFORM => &[Decoration::NonUniform as u32],
                Flags::NSW => &[Decoration::NoSignedWrap as u32],
                _ => &[Decoration::NoUnsignedWrap as u32],
            };
            self.writer.decorations.push(spv::Op::Decorate, &[id], operands);
        }
    }

    pub(super) fn define(&mut self, value: Value, typed: Typed) {
        self.ids[value] = Some(typed);
        self.mark(typed.0, self.function[value].flags);
        if matches!(self.function[value].kind, Kind::Variable | Kind::Param) {
            self.writer.annotate(typed.0, self.function.decorations.get(&value).map_or(&[], Vec::as_slice));
        }
    }

    fn is_handle(&self, inst: &Inst) -> bool {
        self.writer.module.declarations.is_handle(inst.ty)
            && !matches!(inst.kind, Kind::Call(_) | Kind::Param)
    }

    /// A value with whichever sign it has.
    pub(super) fn value(&mut self, value: Value) -> Typed {
        if let Some(typed) = self.ids[value] {
            return typed;
        }
        let inst = &self.function[value];
        let typed = match inst.kind {
            Kind::Const(id) => (self.writer.constant(id, inst.ty), inst.ty),
            Kind::Undef => (self.writer.undef(inst.ty), inst.ty),
            Kind::Global(id) => (self.writer.global(id), self.writer.module.declarations.globals[id].ty),
            _ => {
                crate::deeper(|| self.write_now(value));
                if self.is_handle(inst) {
                    self.handles.push(value);
                } else {
                    self.on_demand.push((value, false));
                }
                return self.ids[value].expect("an operand has a result");
            }
        };
        self.ids[value] = Some(typed);
        typed
    }

    /// A value with the declared type `ty`.
    pub(super) fn value_as(&mut self, value: Value, ty: Type) -> u32 {
        match self.function[value].kind {
            Kind::Const(id) if ty != self.function[value].ty => return self.writer.constant(id, ty),
            Kind::Undef => return self.writer.undef(ty),
            _ => {}
        }
        let (id, actual) = self.value(value);
        if actual == ty || ty.shape().is_none() {
            return id;
        } else if let Some(&cast) = self.casts.get(&value) {
            return cast;
        }
        let cast = self.emit(spv::Op::Bitcast, ty, &[id]);
        self.mark(cast, self.function[value].flags & (Flags::NONUNIFORM | Flags::MEDIUMP));
        self.casts.insert(value, cast);
        self.on_demand.push((value, true));
        cast
    }

    pub(super) fn instruction(&mut self, value: Value) {
        let inst = &self.function[value];
        if matches!(inst.kind, Kind::Pure(Op::Extract | Op::Splat | Op::Not)) || self.is_handle(inst) {
            return;
        }
        let has_place = inst.kind != Kind::Variable && !self.writer.omissions.debug;
        if let Some(location) = inst.location.expand().filter(|_| has_place) {
            self.locate(location);
        }
        self.write_now(value);
    }

    fn locate(&mut self, location: LocationId) {
        let locations = &self.writer.module.declarations.locations;
        let (old, new) = (self.location.replace(location).map(|old| &locations[old]), &locations[location]);
        let parts = [
            (&new.debug_scope, old.map(|old| &old.debug_scope)),
            (&new.debug_line, old.map(|old| &old.debug_line)),
            (&new.line, old.map(|old| &old.line)),
        ];
        for raw in parts.into_iter().filter(|&(new, old)| Some(new) != old).flat_map(|(new, _)| new) {
            let operands = self.writer.operands(raw);
            match raw.opcode {
                spv::Op::Line => self.code.push(raw.opcode, &operands, &[]),
                _ => _ = self.emit(raw.opcode, Type::Void, &operands),
            }
        }
    }

    fn arguments(&mut self, inst: &Inst, result: Type) -> Words {
        let argument =
            |(at, &arg): (usize, &Value)| match signs::demand(self.writer.module, self.function, inst, at) {
                Demand::Either => self.value(arg).0,
                Demand::Tied => self.value_as(arg, signs::signed_like(self.function[arg].ty, result)),
                Demand::Exactly(ty) => self.value_as(arg, ty),
            };
        inst.args.iter().enumerate().map(argument).collect()
    }

    fn write_now(&mut self, value: Value) {
        let (inst, declarations) = (&self.function[value], &self.writer.module.declarations);
        let mut ty = self.signs.type_of(value);
        let (opcode, operands) = match inst.kind {
            Kind::Pure(op) => self.pure(op, inst, &mut ty),
            Kind::Variable => (spv::Op::Variable, Words::from_slice(&[spv::StorageClass::Function as u32])),
            Kind::Access => (spv::Op::AccessChain, self.arguments(inst, ty)),
            Kind::Load => (spv::Op::Load, self.arguments(inst, ty)),
            Kind::Store => (spv::Op::Store, self.arguments(inst, ty)),
            Kind::Call(callee) => {
                let mut operands = self.arguments(inst, ty);
                operands.insert(0, self.writer.functions[callee]);
                (spv::Op::FunctionCall, operands)
            }
            Kind::Intrinsic(id) => {
                let raw = &declarations.intrinsics[id].raw;
                let (mut args, mut operands) = (self.arguments(inst, ty).into_iter(), Words::new());
                for operand in &raw.operands {
                    match operand {
                        Operand::Arg(_) => operands.extend(args.next()),
                        _ => self.writer.operand(operand, &mut operands),
                    }
                }
                (raw.opcode, operands)
            }
            _ => unreachable!("{value} is not in scope"),
        };
        if ty == Type::Void && opcode != spv::Op::FunctionCall && !debug_info::is_extended(opcode) {
            return self.code.push(opcode, &operands, &[]);
        }
        let id = self.emit(opcode, ty, &operands);
        self.define(value, (id, ty));
        if let Kind::Intrinsic(intrinsic) = inst.kind {
            self.writer.annotate(id, &declarations.intrinsics[intrinsic].decorations);
        }
    }

    /// The instruction for a pure operation. It may change `ty` to the sign that its operand has.
    fn pure(&mut self, op: Op, inst: &Inst, ty: &mut Type) -> (spv::Op, Words) {
        let (function, declarations) = (self.function, &self.writer.module.declarations);
        let indices = |value: Value| {
            function
                .number(value, declarations)
                .expect("a constant index")
                .lanes
                .iter()
                .map(|&lane| lane as u32)
        };
        let splat_at = |at: &usize| function[inst.args[*at]].kind == Kind::Pure(Op::Splat);
        match (op, op.encoding()) {
            (Op::FMul, _) if (0..2).any(|at| splat_at(&at)) => {
                let at = (0..2).rfind(splat_at).unwrap_or(1);
                let operands = [inst.args[1 - at], function[inst.args[at]].args[0]];
                (spv::Op::VectorTimesScalar, operands.iter().map(|&arg| self.value(arg).0).collect())
            }
            (Op::Select, _)
                if self.writer.module.minor_version < 4 && function[inst.args[0]].ty == Type::BOOL =>
            {
                let mut operands = self.arguments(inst, *ty);
                if let Some(shape) = ty.shape().filter(|shape| shape.is_vector()) {
                    let lanes = &[operands[0]; 4][..shape.lanes()];
                    operands[0] = self.emit(
                        spv::Op::CompositeConstruct,
                        shape.with(crate::ir::Scalar::BOOL).into(),
                        lanes,
                    );
                }
                (spv::Op::Select, operands)
            }
            (Op::Bitcast, _) if function[inst.args[0]].ty == inst.ty => {
                (spv::Op::CopyObject, Words::from_slice(&[self.value_as(inst.args[0], *ty)]))
            }
            (_, Encoding::Core(opcode)) => (opcode, self.arguments(inst, *ty)),
            (_, Encoding::Glsl(number)) => {
                let mut operands = Words::from_slice(&[self.writer.import(GLSL_SET), number as u32]);
                operands.extend(self.arguments(inst, *ty));
                (spv::Op::ExtInst, operands)
            }
            (Op::Extract, _) => {
                let (mut whole, mut operands) = (inst.args[0], indices(inst.args[1]).collect::<Words>());
                while self.ids[whole].is_none() && self.is_plain_extract(whole) {
                    operands.insert_many(0, indices(function[whole].args[1]));
                    whole = function[whole].args[0];
                }
                let (id, whole_ty) = self.value(whole);
                let member = |whole: Type, &index: &u32| declarations.member(whole, index.into());
                *ty = operands.iter().try_fold(whole_ty, member).expect("a member");
                operands.insert(0, id);
                (spv::Op::CompositeExtract, operands)
            }
            (Op::Swizzle, _) => {
                let (id, source_ty) = self.value(inst.args[0]);
                *ty = signs::signed_like(inst.ty, source_ty);
                (spv::Op::VectorShuffle, [id, id].into_iter().chain(indices(inst.args[1])).collect())
            }
            (Op::Insert, _) => {
                let operands = self.arguments(inst, *ty);
                (
                    spv::Op::CompositeInsert,
                    [operands[1], operands[0]].into_iter().chain(indices(inst.args[2])).collect(),
                )
            }
            _ => match *ty {
                Type::Num(shape) if op == Op::Splat => {
                    self.gather(shape, &[inst.args[0]; 4][..shape.lanes()])
                }
                Type::Num(shape) => self.gather(shape, &inst.args),
                _ => (spv::Op::CompositeConstruct, self.arguments(inst, *ty)),
            },
        }
    }

    fn is_plain_extract(&self, value: Value) -> bool {
        self.function[value].kind == Kind::Pure(Op::Extract)
            && !self.function[value].flags.contains(Flags::NONUNIFORM)
    }

    fn part(&self, value: Value) -> Part {
        let (function, inst) = (self.function, &self.function[value]);
        let integer = |value: Value| function.integer(value, &self.writer.module.declarations).unwrap_or(0);
        match inst.kind {
            Kind::Const(_) => Part::Constant(integer(value)),
            Kind::Undef => Part::Undefined,
            _ if self.is_plain_extract(value) && function[inst.args[0]].ty.shape().is_some() => {
                Part::Of(inst.args[0], integer(inst.args[1]) as u32)
            }
            _ => Part::Other,
        }
    }

    /// `value` with the sign of `shape`.
    fn value_like(&mut self, value: Value, shape: Shape) -> u32 {
        self.value_as(value, signs::signed_like(self.function[value].ty, shape.into()))
    }

    fn width(&self, vector: Value) -> u32 {
        self.function[vector].ty.shape().map_or(0, |shape| shape.parts().1.into())
    }

    /// The shortest way to put a vector or matrix together.
    fn gather(&mut self, shape: Shape, args: &[Value]) -> (spv::Op, Words) {
        let parts: SmallVec<[Part; 4]> = args.iter().map(|&arg| self.part(arg)).collect();
        let mut sources: SmallVec<[Value; 4]> = SmallVec::new();
        for part in &parts {
            if let &Part::Of(source, _) = part
                && !sources.contains(&source)
            {
                sources.push(source);
            }
        }
        let has_constants = parts.iter().any(|part| matches!(part, Part::Constant(_)));
        let inputs = sources.len() + usize::from(has_constants);
        if shape.is_vector() && !sources.is_empty() && inputs <= 2 && !parts.contains(&Part::Other) {
            return (spv::Op::VectorShuffle, self.shuffle(shape, &parts, &sources));
        }
        for &source in sources.iter().filter(|&&source| self.function[source].ty == shape.signless().into()) {
            let is_changed =
                |&at: &usize| parts[at] != Part::Of(source, at as u32) && parts[at] != Part::Undefined;
            if let [at] = (0..parts.len()).filter(is_changed).collect::<SmallVec<[usize; 4]>>()[..] {
                let operands = [self.value_like(args[at], shape), self.value_like(source, shape), at as u32];
                return (spv::Op::CompositeInsert, Words::from_slice(&operands));
            }
        }
        let (mut operands, mut at) = (Words::new(), 0);
        let same_source = |a: &Part, b: &Part| matches!((a, b), (Part::Of(a, _), Part::Of(b, _)) if a == b);
        for run in parts.chunk_by(|a, b| shape.is_vector() && same_source(a, b)) {
            let scalars = &args[at..at + run.len()];
            at += run.len();
            let unwritten = scalars.iter().filter(|&&scalar| self.ids[scalar].is_none()).count();
            match *run {
                [Part::Of(source, _), _, ..]
                    if run.iter().copied().eq((0..self.width(source)).map(|lane| Part::Of(source, lane))) =>
                {
                    operands.push(self.value_like(source, shape));
                }
                [Part::Of(source, _), _, ..] if unwritten > 1 => {
                    let piece = shape.scalar.times(run.len() as u8);
                    let shuffle = self.shuffle(piece, run, &[source]);
                    operands.push(self.emit(spv::Op::VectorShuffle, piece.into(), &shuffle));
                }
                _ => operands.extend(scalars.iter().map(|&scalar| self.value_like(scalar, shape))),
            }
        }
        (spv::Op::CompositeConstruct, operands)
    }

    /// The operands of a shuffle of two vectors, or of one vector and constants.
    fn shuffle(&mut self, shape: Shape, parts: &[Part], sources: &[Value]) -> Words {
        let first = self.value_like(sources[0], shape);
        let constant = |at: usize| if let Part::Constant(lane) = parts[at] { Some(lane) } else { None };
        let second = match sources.get(1) {
            Some(&second) => self.value_like(second, shape),
            None if (0..parts.len()).any(|at| constant(at).is_some()) => {
                self.writer.number(Number::from_fn(shape, |at| constant(at).unwrap_or(0)))
            }
            None => first,
        };
        let offset = self.width(sources[0]);
        let lane = |at: usize| match parts[at] {
            Part::Of(source, lane) => Some(if source == sources[0] { lane } else { offset + lane }),
            Part::Constant(_) => Some(offset + at as u32),
            _ => None,
        };
        let filler = (0..parts.len()).find_map(lane).unwrap_or(0);
        [first, second].into_iter().chain((0..parts.len()).map(|at| lane(at).unwrap_or(filler))).collect()
    }
}
