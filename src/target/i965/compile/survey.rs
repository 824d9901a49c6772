//! What must be known of a lowered function before any code is emitted.

use super::flags::is_comparison;
use crate::backend::Result;
use crate::backend::frames::Frames;
use crate::backend::shader::{Shader, length, opcode_of};
use crate::backend::vectorise::Access;
use crate::cfg::walk;
use crate::interp::layout::Layout;
use crate::interp::{Binding, Slot};
use crate::ir::spv::{self, BuiltIn, Decoration, StorageClass};
use crate::ir::{Effect, GlobalId, Kind, Module, Op, Scalar, Stmt, Transfer, Value};
use crate::target::i965::abi::{
    Argument, Dispatch, Element, Interface, Interpolation, Item, Port, Sampling, Stage, Surface, Varying,
};
use crate::target::i965::isa::Generation;
use crate::{Error, Target};
use cranelift_entity::{EntitySet, SecondaryMap};
use hashbrown::{HashMap, HashSet};

/// One descriptor, or else an array of them with the index that chooses.
#[derive(Clone, Copy)]
pub struct Choice {
    pub first: Element,
    pub count: u32,
    pub index: Option<Value>,
}

pub struct Survey<'a> {
    shader: Shader<'a>,
    pub generation: Generation,
    pub dispatch: Dispatch,
    pub interface: Interface,
    pub arguments: Vec<Argument>,
    pub frames: Frames,
    /// How often each value is read.
    pub uses: SecondaryMap<Value, u32>,
    /// The booleans that are needed in a register, and not only in a flag.
    pub in_register: EntitySet<Value>,
    /// The loads of words at constant offsets in buffers that nothing writes.
    pub settled: SecondaryMap<Value, Option<(Surface, u32)>>,
    /// The same loads, in order.
    pub settled_words: Vec<(Surface, u32)>,
    /// The surfaces among theirs that can be pushed.
    pub pushable: Vec<Surface>,
    /// In vec4 code, loads with one number give one register.
    pub rows: SecondaryMap<Value, Option<u32>>,
    /// For each load in memory of the shader's own: its offset there.
    pub offsets: SecondaryMap<Value, u32>,
    /// Each store to an output, with its port and word.
    pub outputs: Vec<(Port, u32, Value)>,
    /// The images that may have been written when each read of them runs.
    pub rereads: EntitySet<Value>,
    pub demotes: bool,
    /// Whether a fragment shader reads something that makes it run once for each sample.
    pub is_per_sample: bool,
    /// Whether there is arithmetic on 16-bit floats.
    pub computes_halves: bool,
    /// Whether a flag must say which pixels are no helpers.
    pub tracks_pixels: bool,
    has_nonuniform_descriptors: bool,
    /// The number of statements and exits.
    pub length: u32,
}

impl<'a> std::ops::Deref for Survey<'a> {
    type Target = Shader<'a>;

    fn deref(&self) -> &Shader<'a> {
        &self.shader
    }
}

impl<'a> Survey<'a> {
    pub fn of(
        module: &'a Module,
        layout: Layout<'a>,
        generation: Generation,
        dispatch: Dispatch,
    ) -> Result<Self> {
        let shader = Shader::of(module, layout)?;
        let (function, declarations) = (shader.function, shader.declarations);
        let (mut instructions, mut items) = (Vec::new(), HashSet::new());
        function.body.for_each_inst(&mut |value| instructions.push(value));
        for &value in &instructions {
            let access =
                Access::of(function, declarations, value).filter(|own| own.storage == StorageClass::Input);
            if let Some((access, Kind::Global(id))) = access.map(|own| (own, function[own.root].kind)) {
                items.insert(Item::Input(shader.slot(id, access.offset / 4)?.0));
            } else if function[value].kind == Kind::Store {
                items.insert(Item::Output(shader.output(function[value].args[0])?.0));
            }
        }
        let mut survey = Self {
            shader,
            generation,
            dispatch,
            interface: Interface::new(module, 0, |item| items.contains(&item))?,
            arguments: Vec::new(),
            frames: Frames::default(),
            uses: SecondaryMap::with_capacity(function.values.len()),
            in_register: EntitySet::new(),
            settled: SecondaryMap::new(),
            settled_words: Vec::new(),
            pushable: Vec::new(),
            rows: SecondaryMap::new(),
            offsets: SecondaryMap::new(),
            outputs: Vec::new(),
            rereads: EntitySet::new(),
            demotes: false,
            is_per_sample: false,
            computes_halves: false,
            tracks_pixels: false,
            has_nonuniform_descriptors: module.capabilities.contains(&spv::Capability::ShaderNonUniform),
            length: length(&function.body),
        };
        walk::uses(&function.body, function, &mut |value| survey.uses[value] += 1);
        survey.find_booleans(&instructions);
        let mut rows = HashMap::new();
        instructions.iter().try_for_each(|&value| survey.instruction(value, &mut rows))?;
        survey.find_rereads()?;
        let is_of_sample = |own: &Argument| {
            matches!(own, Argument::SamplePosition | Argument::Barycentrics(_, Sampling::Sample))
        };
        let reads = |builtin| items.contains(&Item::Input(Slot::BuiltIn(builtin)));
        survey.is_per_sample = reads(BuiltIn::SampleId) || survey.arguments.iter().any(is_of_sample);
        if survey.is_per_sample && reads(BuiltIn::FragCoord) {
            survey.arguments.push(Argument::SamplePosition);
        }
        Ok(survey)
    }

    pub fn target(&self) -> Target {
        if self.generation == Generation::Haswell { Target::Hsw } else { Target::Bdw }
    }

    /// The error for something that this generation has no code for.
    pub fn lacks<T>(&self, what: impl std::fmt::Display) -> Result<T> {
        let stage = if self.dispatch == Dispatch::Vec4 { " in a vertex shader" } else { "" };
        Err(Error::Unsupported(format!("{what}{stage} for {}", self.target())))
    }

    /// The descriptor of the buffer or the image that a pointer or a handle names, or else of its sampler.
    pub fn descriptor(&self, handle: Value, wants_sampler: bool) -> Result<Choice> {
        let (declared, _, index) = self.resource(handle, wants_sampler)?;
        let element = |index| Element { binding: declared.binding, index };
        match (index.map_or(Some(0), |index| self.function.integer(index, self.declarations)), declared.count)
        {
            (Some(known), count) => {
                let last = count.unwrap_or(u32::MAX.into()).max(1) - 1;
                Ok(Choice { first: element(known.min(last) as u32), count: 1, index: None })
            }
            (_, None) => self.lacks("an index into a descriptor array without a length"),
            _ if self.has_nonuniform_descriptors => self.lacks("NonUniform descriptor indices"),
            (_, Some(count)) => {
                Ok(Choice { first: element(0), count: count.min(u32::MAX.into()) as u32, index })
            }
        }
    }

    /// The input that a load reads: its slot, which scalar of that, and its place unless it is a built-in's own.
    pub fn input(&self, access: &Access) -> Result<(GlobalId, Slot, u32, Option<&Varying>)> {
        let Kind::Global(id) = self.function[access.root].kind else { unreachable!("inputs are globals") };
        let (slot, component) = self.slot(id, access.offset / 4)?;
        Ok((id, slot, component, self.interface.input(slot)))
    }

    /// The barycentrics by which an input is interpolated.
    pub fn barycentrics(&self, id: GlobalId, mode: Interpolation) -> Argument {
        let is = |wanted: Decoration| self.declarations.globals[id].decoration(wanted).is_some();
        let samplings = [(Decoration::Sample, Sampling::Sample), (Decoration::Centroid, Sampling::Centroid)];
        Argument::Barycentrics(
            mode,
            samplings.into_iter().find(|own| is(own.0)).map_or(Sampling::Center, |own| own.1),
        )
    }

    fn instruction(
        &mut self,
        value: Value,
        rows: &mut HashMap<(Option<Value>, Option<Value>, u32), u32>,
    ) -> Result<()> {
        let inst = &self.function[value];
        if let Kind::Intrinsic(id) = inst.kind {
            let (opcode, effect) =
                (self.declarations.intrinsics[id].raw.opcode, self.declarations.intrinsics[id].effect);
            let is_private = Access::of(self.function, self.declarations, value)
                .is_some_and(|own| own.storage == StorageClass::Private);
            self.demotes |= opcode == spv::Op::DemoteToHelperInvocation;
            self.tracks_pixels |= self.interface.stage == Stage::Fragment
                && (effect >= Effect::Shared && !is_private || opcode == spv::Op::IsHelperInvocationEXT);
        } else if let Kind::Pure(op) = inst.kind {
            let is_half = self.function[inst.args[0]].ty == Scalar::float(16).times(1).into();
            self.computes_halves |= is_half && !op.is_move() && op != Op::FConvert;
        } else if inst.kind == Kind::Store {
            let (slot, component) = self.output(inst.args[0])?;
            let is_word = self.function[inst.args[1]].ty.shape().is_some_and(|shape| shape.scalar.bits == 32);
            return match self.interface.output(slot) {
                Some(varying) if is_word => {
                    self.outputs.push((varying.port, varying.word + component, value));
                    Ok(())
                }
                Some(_) => self.lacks("stage outputs that are not of 32 bits"),
                None => self.lacks(format_args!("the output {slot}")),
            };
        }
        let Some(access) = Access::of(self.function, self.declarations, value) else { return Ok(()) };
        let (mut offset, mut row) = (access.offset, (Some(access.root), access.varying, access.offset / 16));
        let surface = match access.storage {
            StorageClass::PhysicalStorageBuffer => return self.lacks("buffer device addresses"),
            StorageClass::Input => {
                let (surface, word) = self.read_input(&access)?;
                row = word.map_or((Some(value), None, 0), |word| (None, None, word / 4));
                surface
            }
            StorageClass::Workgroup | StorageClass::Private => {
                offset = self.frames.offset(&self.shader, &access)?;
                self.offsets[value] = offset;
                (access.storage == StorageClass::Private).then_some(Surface::ConstantData)
            }
            StorageClass::PushConstant => Some(Surface::PushConstants),
            _ => Some(self.descriptor(access.root, false)?)
                .filter(|own| own.index.is_none())
                .map(|own| Surface::Buffer(own.first)),
        };
        let is_settled = matches!(inst.kind, Kind::Intrinsic(id) if self.declarations.intrinsics[id].effect == Effect::None)
            && access.located.transfer == Transfer::Load
            && access.varying.is_none()
            && access.bytes() == 4
            && offset % 4 == 0
            && offset < 1 << 27;
        if let Some(surface) = surface.filter(|_| is_settled) {
            self.settled[value] = Some((surface, offset));
            self.settled_words.push((surface, offset));
            let is_pushable = surface == Surface::PushConstants
                || access.storage == StorageClass::Uniform && self.interface.stage != Stage::Compute;
            self.pushable.extend((is_pushable && !self.pushable.contains(&surface)).then_some(surface));
        }
        if self.dispatch == Dispatch::Vec4 && access.located.transfer == Transfer::Load {
            let next = rows.len() as u32;
            self.rows[value] = Some(*rows.entry(row).or_insert(next));
        }
        Ok(())
    }

    /// Asks for what an input is made from. Gives the surface that holds it, or its word among the inputs.
    fn read_input(&mut self, access: &Access) -> Result<(Option<Surface>, Option<u32>)> {
        use Argument::*;
        let (id, slot, component, varying) = self.input(access)?;
        let word = varying.map(|varying| varying.word + component);
        let narrowest =
            self.fields[&id].iter().filter(|own| own.slot == slot).map(|own| own.scalar.bits).min();
        let needs: &[Argument] = match (varying.map(|varying| varying.port), slot) {
            _ if !matches!(narrowest, Some(1 | 32)) => {
                return self.lacks("stage inputs that are not of 32 bits");
            }
            (Some(Port::Attribute(mode)), _) if mode != Interpolation::Flat => &[self.barycentrics(id, mode)],
            (_, Slot::BuiltIn(BuiltIn::NumWorkgroups)) => return Ok((Some(Surface::NumWorkgroups), None)),
            (_, Slot::BuiltIn(BuiltIn::VertexIndex)) => &[BaseVertex, VertexId],
            (_, Slot::BuiltIn(BuiltIn::InstanceIndex)) => &[BaseInstance, InstanceId],
            (_, Slot::BuiltIn(BuiltIn::BaseVertex)) => &[BaseVertex],
            (_, Slot::BuiltIn(BuiltIn::BaseInstance)) => &[BaseInstance],
            (_, Slot::BuiltIn(BuiltIn::DrawIndex)) => &[DrawIndex],
            (_, Slot::BuiltIn(BuiltIn::FragCoord)) if component >= 2 => {
                &[if component == 2 { Depth } else { W }]
            }
            (_, Slot::BuiltIn(BuiltIn::SamplePosition)) => &[SamplePosition],
            (_, Slot::BuiltIn(BuiltIn::SampleMask)) => &[Coverage],
            (_, Slot::BuiltIn(BuiltIn::SubgroupId)) => &[SubgroupId],
            _ => &[],
        };
        self.arguments.extend(needs);
        Ok((None, word))
    }

    /// A comparison goes straight to a flag unless some reader needs a register. So does logic with one reader.
    fn find_booleans(&mut self, instructions: &[Value]) {
        let function = self.function;
        function.body.for_each_block(&mut |block| {
            self.in_register.extend(block.exit.args.iter().copied());
            for stmt in &block.stmts {
                if let Stmt::Loop(repeat) = stmt {
                    self.in_register.extend(repeat.inits.iter().copied());
                }
            }
        });
        for &value in instructions.iter().rev() {
            let (Kind::Pure(op), x) = (function[value].kind, &function[value].args) else { continue };
            match op {
                Op::Not | Op::Splat | Op::Copy => self.uses[x[0]] += self.uses[value].saturating_sub(1),
                Op::PackedFor => self.uses[x[0]] -= 1,
                Op::And | Op::Or | Op::AndNot | Op::OrNot if self.uses[value] <= 1 => {}
                _ if is_comparison(op) => continue,
                _ => _ = self.in_register.insert(value),
            }
            if self.in_register.contains(value) {
                self.in_register.extend(x.iter().copied().skip(usize::from(op == Op::Select)));
            }
        }
    }

    /// Whether the variable that a pointer leads into has a decoration.
    pub fn is_marked(&self, pointer: Value, mark: spv::Decoration) -> bool {
        let Kind::Global(id) = self.function[self.function.pointer_root(pointer)].kind else { return false };
        self.declarations.globals[id].decoration(mark).is_some()
    }

    /// Finds the reads of storage images that a write to the same image may come before.
    fn find_rereads(&mut self) -> Result<()> {
        let (mut written, mut accesses) = (HashSet::<Binding>::new(), Vec::new());
        for stmt in &self.function.body.stmts {
            let mut visit = |value: Value| {
                let opcode = opcode_of(self.declarations, &self.function[value]);
                if let Some(opcode @ (spv::Op::ImageRead | spv::Op::ImageWrite)) = opcode {
                    accesses.push((opcode == spv::Op::ImageWrite, value));
                }
            };
            match stmt {
                &Stmt::Inst(value) => visit(value),
                _ => stmt.blocks().iter().for_each(|block| block.for_each_inst(&mut visit)),
            }
            if accesses.len() > 1
                && (matches!(stmt, Stmt::Loop(_)) || stmt.blocks().iter().any(walk::has_loop))
            {
                accesses.sort_by_key(|&(is_write, _)| !is_write);
            }
            for (is_write, value) in accesses.drain(..) {
                let (resource, pointer, _) = self.resource(self.function[value].args[0], false)?;
                let is_aliased = self.is_marked(pointer, spv::Decoration::Aliased);
                if is_write {
                    written.insert(resource.binding);
                } else if written.contains(&resource.binding) || is_aliased && !written.is_empty() {
                    self.rereads.insert(value);
                }
            }
        }
        Ok(())
    }
}
