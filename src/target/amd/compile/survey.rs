//! What must be known of a lowered function before any code is emitted.

use super::scalars::{Origin, ScalarUses};
use crate::backend::shader::Shader;
pub use crate::backend::shader::{has_mode, length, literal_of, opcode_of, statement_length};
use crate::backend::vectorise::Access;
use crate::backend::{Divergence, Result, Spread, is_within};
use crate::interp::Binding;
use crate::interp::layout::Layout;
use crate::ir::spv::{self, Decoration, StorageClass};
use crate::ir::{
    Block, Class, Declarations, Function, GlobalId, Inst, Kind, Module, Op, Stmt, Transfer, Type, Value,
};
use crate::target::amd::abi::{Argument, Arguments, DescriptorKind, Interface, Item};
use cranelift_entity::{EntitySet, SecondaryMap};
use hashbrown::HashSet;
use smallvec::SmallVec;

/// Where the result of an instruction lies: the scalar unit has no floats, and reads only constant memory.
pub fn spread(function: &Function, declarations: &Declarations, inst: &Inst, spreads: &Divergence) -> Spread {
    use spv::Op::*;
    let widest = spreads.widest(&inst.args);
    let scalar_if = |holds: bool| {
        if holds && widest < Spread::Divergent { Spread::Scalar } else { widest.max(Spread::Uniform) }
    };
    if let Kind::Pure(op) = inst.kind {
        let is_float = |ty: Type| ty.shape().is_some_and(|shape| shape.scalar.class == Class::Float);
        return match op {
            Op::FToU | Op::FToS => scalar_if(true),
            Op::LaneMove | Op::LaneOperand => Spread::Divergent,
            Op::PackHalves | Op::Bitcast | Op::Select | Op::Extract | Op::Construct | Op::Copy => widest,
            _ if is_float(inst.ty) || is_float(function[inst.args[0]].ty) => scalar_if(false),
            _ if op.is_machine() && !super::alu::has_scalar_form(op) => scalar_if(false),
            _ => widest,
        };
    } else if let Some(access) = Access::of_inst(function, declarations, inst) {
        return match (access.storage, function[access.root].kind) {
            (StorageClass::Input, Kind::Global(id)) => super::stage::input_spread(&declarations.globals[id]),
            (StorageClass::Private, _) if !access.located.is_read_only => Spread::Divergent,
            _ => scalar_if(access.located.is_read_only && access.bytes() == 4 && access.offset % 4 == 0),
        };
    }
    let Some(opcode) = opcode_of(declarations, inst) else { return widest };
    match opcode {
        // In the lanes that matter it is simply true.
        _ if super::tokens::is_token(declarations, inst) => Spread::Scalar,
        GroupNonUniformAll | GroupNonUniformAny | GroupNonUniformBallot | GroupNonUniformBroadcastFirst => {
            Spread::Scalar
        }
        GroupNonUniformBroadcast => Spread::Scalar,
        GroupNonUniformShuffle if spreads[inst.args[2]] < Spread::Divergent => Spread::Scalar,
        ArrayLength | ImageQuerySamples => scalar_if(true),
        SampledImage | Image | ImageTexelPointer | Bitcast => widest,
        _ if is_within(opcode, GroupNonUniformIAdd, GroupNonUniformLogicalXor) => {
            let is_whole = literal_of(declarations, inst) == spv::GroupOperation::Reduce as u32;
            if is_whole { Spread::Uniform } else { Spread::Divergent }
        }
        _ if is_within(opcode, ImageSampleImplicitLod, ImageQueryLevels) => scalar_if(false),
        _ => Spread::Divergent,
    }
}

/// A descriptor, or an element of an array of them.
#[derive(Clone, Copy)]
pub struct Descriptor {
    pub binding: Binding,
    pub kind: DescriptorKind,
    /// The pointer to it.
    pub pointer: Value,
    /// From the first descriptor of the binding to the part that is wanted.
    pub offset: u32,
    /// An index that is not a constant.
    pub index: Option<Value>,
    pub words: u8,
}

pub struct Survey<'a> {
    shader: Shader<'a>,
    pub interface: Interface,
    pub arguments: Arguments,
    /// How often each value is read.
    pub uses: SecondaryMap<Value, u32>,
    /// The words of constant memory that are loaded when they are needed, and when that is.
    pub scalar_uses: ScalarUses,
    /// The loads that give such words.
    pub words: SecondaryMap<Value, Option<(Origin, u32)>>,
    /// Whether some load may see what another invocation stores to a buffer or an image.
    pub reads_written_memory: bool,
    /// Whether descriptors may be chosen lane by lane.
    pub has_nonuniform_descriptors: bool,
    pub has_coherent_images: bool,
    pub flushes_denormals: bool,
    /// The narrow values whose sign is extended.
    pub sign_extended: EntitySet<Value>,
    /// The scalars of input variables that are read.
    pub inputs: Vec<(GlobalId, u32)>,
    /// The size of the constant tables that are read.
    pub constant_bytes: u32,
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
    pub fn of(module: &'a Module, layout: Layout<'a>) -> Result<Self> {
        let (function, declarations) =
            (&module.functions[module.entry_points[0].function], &module.declarations);
        let mut survey = Self {
            shader: Shader::of(module, layout)?,
            interface: Interface::new(module, 0, |_| false)?,
            arguments: Arguments::default(),
            uses: SecondaryMap::with_capacity(function.values.len()),
            scalar_uses: ScalarUses::default(),
            words: SecondaryMap::new(),
            reads_written_memory: false,
            has_nonuniform_descriptors: module.capabilities.contains(&spv::Capability::ShaderNonUniform),
            has_coherent_images: false,
            flushes_denormals: !has_mode(module, spv::ExecutionMode::DenormPreserve, 32),
            sign_extended: EntitySet::new(),
            inputs: Vec::new(),
            constant_bytes: 0,
            length: 0,
        };
        let (mut items, mut needs, mut inputs) = (HashSet::new(), Vec::new(), Vec::new());
        let (mut instructions, mut tables) = (Vec::new(), HashSet::new());
        function.body.for_each_inst(&mut |value| instructions.push(value));
        for &value in &instructions {
            let inst = &function[value];
            survey
                .sign_extended
                .extend(inst.args.first().copied().filter(|_| inst.kind == Kind::Pure(Op::SConvert)));
            let Some(Kind::Global(id)) = inst.args.first().map(|&first| function[first].kind) else {
                continue;
            };
            let global = &declarations.globals[id];
            match (global.storage(), Access::of(function, declarations, value)) {
                (Some(StorageClass::Input | StorageClass::Output), access) => {
                    inputs.extend(access.map(|access| (id, access.offset / 4)));
                }
                (Some(StorageClass::PushConstant), Some(access)) => needs.push(match access {
                    Access { varying: None, offset, .. } if access.bytes() == 4 => {
                        Argument::PushConstant(offset / 4)
                    }
                    _ => Argument::PushConstants,
                }),
                (Some(StorageClass::Private), Some(access))
                    if access.located.is_read_only && tables.insert(id) =>
                {
                    survey.constant_bytes += survey.bytes_of(id, access.located.unit)?;
                }
                (storage, _) => {
                    if let Some(descriptor) = survey.layout.descriptor(global)? {
                        survey.has_coherent_images |= storage == Some(StorageClass::UniformConstant)
                            && [Decoration::Coherent, Decoration::Volatile]
                                .iter()
                                .any(|&mark| global.decoration(mark).is_some());
                        items.insert(Item::Resource(descriptor.binding));
                        needs.push(Argument::DescriptorSet(descriptor.binding.set));
                    }
                }
            }
        }
        for &value in instructions.iter().filter(|&&value| function[value].kind == Kind::Store) {
            items.insert(Item::Output(survey.output(function[value].args[0])?.0));
        }
        for &(id, word) in &inputs {
            items.insert(Item::Input(survey.slot(id, word)?.0));
        }
        survey.interface = Interface::new(module, 0, |item| items.contains(&item))?;
        for &(id, word) in &inputs {
            needs.extend(super::stage::input_arguments(&survey, id, word)?);
        }
        survey.arguments = Arguments::new(survey.interface.stage, needs)?;
        survey.inputs = inputs;
        survey.block(&function.body)?;
        Ok(survey)
    }

    /// The buffer or image that a pointer or a handle names, or else its sampler.
    pub fn descriptor(&self, handle: Value, wants_sampler: bool) -> Result<Descriptor> {
        let (function, (declared, handle, index)) = (self.function, self.resource(handle, wants_sampler)?);
        let kind = DescriptorKind::of(declared.resource);
        let known = index.map_or(Some(0), |index| function.integer(index, self.declarations));
        let within = if wants_sampler && kind == DescriptorKind::CombinedImage {
            DescriptorKind::SAMPLER_OFFSET
        } else {
            0
        };
        let resource =
            self.interface.resource(declared.binding, kind).expect("every binding in use is placed");
        Ok(Descriptor {
            binding: declared.binding,
            kind,
            pointer: handle,
            offset: resource.offset
                + within
                + (known.unwrap_or(0) as u32).min(resource.count.max(1) - 1) * kind.stride(),
            index: index.filter(|_| known.is_none()),
            words: if wants_sampler || kind.stride() == 16 { 4 } else { 8 },
        })
    }

    /// The descriptors that an instruction needs.
    pub fn descriptors(&self, inst: &Inst) -> Result<SmallVec<[Descriptor; 2]>> {
        use spv::Op::*;
        let Some(opcode) = opcode_of(self.declarations, inst) else { return Ok(SmallVec::new()) };
        let Some(&first) = inst.args.first() else { return Ok(SmallVec::new()) };
        let storage = self.declarations.pointee(self.function[first].ty).map(|(storage, _)| storage);
        let is_buffer = matches!(
            storage,
            Some(StorageClass::Uniform | StorageClass::StorageBuffer | StorageClass::Image)
        );
        let samples = is_within(opcode, ImageSampleImplicitLod, ImageDrefGather) && opcode != ImageFetch
            || opcode == ImageQueryLod;
        let is_image = is_within(opcode, ImageSampleImplicitLod, ImageQuerySamples) && opcode != Image;
        let wanted = [(is_buffer || is_image).then_some(false), samples.then_some(true)];
        wanted.into_iter().flatten().map(|wants_sampler| self.descriptor(first, wants_sampler)).collect()
    }

    fn read(&mut self, mut value: Value) {
        self.uses[value] += 1;
        // The reader of these takes their operand instead.
        while let Kind::Pure(Op::Bitcast | Op::NegSource | Op::AbsSource | Op::UConvert) =
            self.function[value].kind
        {
            value = self.function[value].args[0];
        }
        if let Some((origin, word)) = self.words[value] {
            self.scalar_uses.add(origin, word, 1, self.length);
            if let Origin::Buffer { set, word } = origin {
                self.scalar_uses.add(Origin::Set(set), word, 4, self.length);
            }
        }
    }

    fn instruction(&mut self, value: Value) -> Result<()> {
        let inst = &self.function[value];
        inst.args.iter().for_each(|&arg| self.read(arg));
        let (descriptors, access) =
            (self.descriptors(inst)?, Access::of(self.function, self.declarations, value));
        let load = access.filter(|access| access.located.transfer == Transfer::Load);
        self.reads_written_memory |= opcode_of(self.declarations, inst) == Some(spv::Op::ImageRead)
            || load.is_some_and(|load| {
                load.is_in_buffer() && !(load.located.is_read_only || load.located.is_coherent)
            });
        let settled =
            load.filter(|load| load.located.is_read_only && load.varying.is_none() && load.bytes() == 4);
        if let Some(Access { storage, offset, .. }) =
            settled.filter(|load| load.offset % 4 == 0 && load.offset < 1 << 19)
        {
            self.words[value] = match descriptors[..] {
                [Descriptor { binding, offset: place, index: None, .. }] => {
                    Some((Origin::Buffer { set: binding.set, word: place / 4 }, offset / 4))
                }
                _ if storage == StorageClass::PushConstant => self
                    .arguments
                    .register(Argument::PushConstant(offset / 4))
                    .is_none()
                    .then_some((Origin::Push, offset / 4)),
                _ => None,
            };
        }
        for descriptor in descriptors.iter().filter(|own| own.index.is_none() && self.words[value].is_none())
        {
            self.scalar_uses.add(
                Origin::Set(descriptor.binding.set),
                descriptor.offset / 4,
                descriptor.words,
                self.length,
            );
        }
        Ok(())
    }

    fn block(&mut self, block: &Block) -> Result<()> {
        for stmt in &block.stmts {
            match stmt {
                Stmt::Inst(value) => self.instruction(*value)?,
                Stmt::Branch(branch) => self.read(branch.selector),
                Stmt::Loop(repeat) => repeat.inits.iter().for_each(|&init| self.read(init)),
            }
            self.length += 1;
            stmt.blocks().iter().try_for_each(|inner| self.block(inner))?;
        }
        block.exit.args.iter().for_each(|&arg| self.read(arg));
        self.length += 1;
        Ok(())
    }
}
