//! What must be known of a lowered function before any code is emitted.

use super::scalars::{Origin, ScalarUses};
use crate::Error;
use crate::backend::vectorise::Access;
use crate::backend::{Divergence, Result, Spread, is_within};
use crate::interp::interface::Field;
use crate::interp::layout::Layout;
use crate::interp::{Binding, ImageType, Slot};
use crate::ir::spv::{self, Decoration, StorageClass};
use crate::ir::{
    Block, Class, Declarations, Function, GlobalId, Inst, Kind, Module, Op, Stmt, Transfer, Type, Value,
};
use crate::target::amd::abi::{Argument, Arguments, DescriptorKind, Interface, Item};
use cranelift_entity::{EntitySet, SecondaryMap};
use hashbrown::{HashMap, HashSet};
use smallvec::SmallVec;

/// The opcode of an intrinsic.
pub fn opcode_of(declarations: &Declarations, inst: &Inst) -> Option<spv::Op> {
    let Kind::Intrinsic(id) = inst.kind else { return None };
    Some(declarations.intrinsics[id].raw.opcode)
}

/// Whether the entry point of a lowered module has a float mode for this width.
pub fn has_mode(module: &Module, mode: spv::ExecutionMode, bits: u32) -> bool {
    module.entry_points[0]
        .modes
        .iter()
        .any(|raw| [0, 1].map(|at| raw.literal(at)) == [mode as u32, bits].map(Some))
}

/// The first literal of an intrinsic.
pub fn literal_of(declarations: &Declarations, inst: &Inst) -> u32 {
    let Kind::Intrinsic(id) = inst.kind else { return 0 };
    let raw = &declarations.intrinsics[id].raw;
    (0..raw.operands.len()).find_map(|at| raw.literal(at)).unwrap_or(0)
}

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
    pub function: &'a Function,
    pub declarations: &'a Declarations,
    pub layout: Layout<'a>,
    pub interface: Interface,
    pub arguments: Arguments,
    /// How often each value is read.
    pub uses: SecondaryMap<Value, u32>,
    /// The words of constant memory that are loaded when they are needed, and when that is.
    pub scalar_uses: ScalarUses,
    /// The loads that give such words.
    pub words: SecondaryMap<Value, Option<(Origin, u32)>>,
    pub fields: HashMap<GlobalId, Vec<Field>>,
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

/// How many statements and exits a block has, nested ones included.
pub fn length(block: &Block) -> u32 {
    block.stmts.iter().map(statement_length).sum::<u32>() + 1
}

pub fn statement_length(stmt: &Stmt) -> u32 {
    stmt.blocks().iter().map(length).sum::<u32>() + 1
}

impl<'a> Survey<'a> {
    pub fn of(module: &'a Module, layout: Layout<'a>) -> Result<Self> {
        let (function, declarations) =
            (&module.functions[module.entry_points[0].function], &module.declarations);
        let mut survey = Self {
            function,
            declarations,
            layout,
            interface: Interface::new(module, 0, |_| false)?,
            arguments: Arguments::default(),
            uses: SecondaryMap::with_capacity(function.values.len()),
            scalar_uses: ScalarUses::default(),
            words: SecondaryMap::new(),
            fields: HashMap::new(),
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
                    if !survey.fields.contains_key(&id) {
                        survey.fields.insert(id, survey.layout.fields(global)?);
                    }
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

    /// The room for a variable whose scalars take `unit` bytes each.
    pub fn bytes_of(&self, id: GlobalId, unit: u8) -> Result<u32> {
        let ty = self.declarations.pointee(self.declarations.globals[id].ty).map_or(Type::Void, |(_, ty)| ty);
        Ok((self.layout.words(ty)? as u32 * u32::from(unit)).next_multiple_of(16))
    }

    /// The slot of a scalar of a stage variable, and which scalar of the slot it is.
    pub fn slot(&self, id: GlobalId, word: u32) -> Result<(Slot, u32)> {
        let field = self.fields[&id]
            .iter()
            .find(|field| (field.word..field.word + field.count).contains(&(word as usize)));
        let field = field.ok_or_else(|| Error::Unsupported("a stage variable of this type".into()))?;
        Ok((field.slot, word - field.word as u32))
    }

    /// The same for a pointer to a scalar of an output.
    pub fn output(&self, pointer: Value) -> Result<(Slot, u32)> {
        let root = self.function.pointer_root(pointer);
        let (Kind::Global(id), Some((_, mut ty))) =
            (self.function[root].kind, self.declarations.pointee(self.function[root].ty))
        else {
            return Err(Error::Unsupported("a local variable that cannot be kept in registers".into()));
        };
        let mut word = 0;
        for &index in self.function[pointer].args.iter().skip(1) {
            let index = self.function.integer(index, self.declarations).unwrap_or(0);
            word += self.layout.word_of(ty, index)?.unwrap_or(0);
            ty = self.layout.member(ty, index)?;
        }
        self.slot(id, word as u32)
    }

    /// The buffer or image that a pointer or a handle names, or else its sampler.
    pub fn descriptor(&self, mut handle: Value, wants_sampler: bool) -> Result<Descriptor> {
        let function = self.function;
        while !matches!(function[handle].kind, Kind::Global(_) | Kind::Access) {
            let is_pair = opcode_of(self.declarations, &function[handle]) == Some(spv::Op::SampledImage);
            let inner = function[handle].args.get(usize::from(is_pair && wants_sampler));
            handle = *inner
                .ok_or_else(|| Error::Unsupported("a descriptor that is chosen as the shader runs".into()))?;
        }
        let (args, root) = (&function[handle].args, function.pointer_root(handle));
        let declared = match function[root].kind {
            Kind::Global(id) if args.len() <= 2 && args.first().is_none_or(|&base| base == root) => {
                self.layout.descriptor(&self.declarations.globals[id])?
            }
            _ => None,
        };
        let declared = declared.ok_or_else(|| Error::Unsupported("this kind of descriptor".into()))?;
        let (kind, index) = (DescriptorKind::of(declared.resource), args.get(1).copied());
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

    /// The type of the image that a handle, or a pointer to one, names.
    pub fn image_type(&self, handle: Value) -> Option<ImageType> {
        let ty = self.function[handle].ty;
        ImageType::of(self.declarations.pointee(ty).map_or(ty, |(_, pointee)| pointee), self.declarations)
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
