//! What belongs to a stage: arguments, inputs, exports, and a fragment shader's helper lanes.

use super::emit::{EXEC, Emitter, Label, ONES, Place, ZERO};
use super::survey::{Survey, opcode_of};
use crate::Error;
use crate::backend::vectorise::Access;
use crate::backend::{Result, Spread};
use crate::interp::Slot;
use crate::ir::spv::{self, BuiltIn, Decoration};
use crate::ir::{Branch, Class, Effect, ExitKind, Global, GlobalId, Kind, Scalar, Stmt, Value};
use crate::regalloc::{Action, Bank, Inst, Tuple, Wish};
use crate::target::amd::abi::{ADDRESS_HIGH, Argument, Interpolation, Port, Sampling, Stage};
use crate::target::amd::isa::Opcode::*;
use crate::target::amd::isa::{Control, Export, ExportTarget, Memory, Reg};
use smallvec::{SmallVec, smallvec};
use std::collections::BTreeMap;

/// Once every lane is discarded, the wave skips to the end if at least this many statements remain.
const WORTH_SKIPPING: u32 = 24;

#[derive(Default)]
pub struct Helpers {
    /// The lanes that are not helpers, for as long as helpers run too.
    live: Option<Tuple>,
    /// From this outermost statement on, helpers are not needed.
    needed_until: usize,
    /// The exports, to which a wave goes once all its lanes are discarded.
    end: Option<Label>,
    /// The words of the vertex that have been loaded.
    vertex: BTreeMap<u32, Place>,
}

fn builtin_of(global: &Global) -> Option<BuiltIn> {
    global.decoration(Decoration::BuiltIn).and_then(BuiltIn::from_u32)
}

pub fn input_spread(global: &Global) -> Spread {
    use BuiltIn::*;
    match builtin_of(global) {
        Some(WorkgroupId | NumWorkgroups | BaseVertex | BaseInstance | DrawIndex | ViewIndex) => {
            Spread::Scalar
        }
        _ => Spread::Divergent,
    }
}

/// The arguments that a scalar of an input is made from.
pub fn input_arguments(survey: &Survey, id: GlobalId, word: u32) -> Result<SmallVec<[Argument; 3]>> {
    let (slot, component) = survey.slot(id, word)?;
    let is = |wanted: Decoration| survey.declarations.globals[id].decoration(wanted).is_some();
    let sampling = [(Decoration::Sample, Sampling::Sample), (Decoration::Centroid, Sampling::Centroid)];
    let sampling = sampling.into_iter().find(|own| is(own.0)).map_or(Sampling::Center, |own| own.1);
    let builtin = match (survey.interface.input(slot).map(|varying| varying.port), slot) {
        (Some(Port::Vertex), _) => return Ok(smallvec![Argument::VertexBuffers]),
        (Some(Port::Attribute(Interpolation::Flat)), _) => return Ok(smallvec![]),
        (Some(Port::Attribute(mode)), _) => return Ok(smallvec![Argument::Barycentrics(mode, sampling)]),
        (_, Slot::BuiltIn(builtin)) => builtin,
        _ => return Err(Error::Unsupported(format!("the input at {slot}"))),
    };
    Ok(match builtin {
        BuiltIn::WorkgroupId => smallvec![Argument::WorkgroupId(component as u8)],
        BuiltIn::LocalInvocationId => smallvec![Argument::LocalInvocationId(component as u8)],
        BuiltIn::NumWorkgroups => smallvec![Argument::NumWorkgroups],
        BuiltIn::VertexIndex => smallvec![Argument::BaseVertex, Argument::VertexId],
        BuiltIn::InstanceIndex => smallvec![Argument::BaseInstance, Argument::InstanceId],
        BuiltIn::BaseVertex => smallvec![Argument::BaseVertex],
        BuiltIn::BaseInstance => smallvec![Argument::BaseInstance],
        BuiltIn::DrawIndex => smallvec![Argument::DrawIndex],
        BuiltIn::ViewIndex => smallvec![Argument::ViewIndex],
        BuiltIn::FragCoord => smallvec![Argument::Position(component as u8)],
        BuiltIn::SamplePosition => smallvec![Argument::Position(component as u8), Argument::Ancillary],
        BuiltIn::FrontFacing => smallvec![Argument::FrontFace],
        BuiltIn::SampleId | BuiltIn::Layer => smallvec![Argument::Ancillary],
        BuiltIn::SampleMask => smallvec![Argument::Coverage],
        BuiltIn::SubgroupLocalInvocationId => smallvec![],
        other => return Err(Error::Unsupported(format!("the built-in {other:?}"))),
    })
}

impl Emitter<'_> {
    /// The register that holds an argument. A pointer has its high half too.
    pub fn argument(&mut self, wanted: Argument) -> Tuple {
        if let Some(&(_, tuple)) = self.arguments.iter().find(|(argument, _)| *argument == wanted) {
            return tuple;
        }
        let is_pointer =
            matches!(wanted, Argument::DescriptorSet(_) | Argument::PushConstants | Argument::VertexBuffers);
        let count = if is_pointer { 2 } else { wanted.size() as u8 };
        let bank = if wanted.is_vector() { Bank::Vector } else { Bank::Scalar };
        let tuple = self.code.add_register(bank, count, if is_pointer { 2 } else { 1 });
        self.arguments.push((wanted, tuple));
        tuple
    }

    /// Fills the first block with what takes the arguments over from the registers that they arrive in.
    pub fn receive_arguments(&mut self) {
        let mut body = self.code.blocks.split_off(1);
        let (mut declare, mut pairs) = (Inst::new(Action::Declare, &[], &[]), Vec::new());
        for (argument, tuple) in std::mem::take(&mut self.arguments) {
            let place =
                self.survey.arguments.register(argument).expect("the survey found every argument").0 % 256;
            let given = self.code.add_register(self.code.register(tuple).bank, argument.size() as u8, 1);
            self.code.register_mut(given).wish = Wish::Fixed(place);
            self.code.register_mut(tuple).wish = Wish::At(place);
            declare.results.push(given);
            pairs.extend((0..given.count.into()).map(|at| (tuple.part(at, 1), given.part(at, 1).into())));
            if given.count < tuple.count {
                // The high half is set late, since another argument may still lie in its place.
                self.copy(&[(tuple.part(1, 1), Place::Constant(ADDRESS_HIGH))]);
                let first = &mut body[0].insts;
                let end = first.len()
                    - usize::from(matches!(first.last(), Some(Inst { results, .. }) if results.is_empty()));
                let at = first
                    .iter()
                    .position(|inst| inst.sources.iter().any(|own| own.first == tuple.first))
                    .unwrap_or(end);
                first.splice(at..at, self.code.blocks[0].insts.pop());
            }
            if argument == Argument::PrimitiveMask {
                pairs.pop();
                self.emit(s_mov_b32, Place::Special(Reg::M0), &[given.into()]);
            }
        }
        self.code.blocks[0].insts.insert(0, declare);
        self.copy(&pairs);
        self.code.blocks.extend(body);
    }

    fn vertex_index(&mut self) -> Place {
        let terms = [Argument::BaseVertex, Argument::VertexId].map(|term| self.argument(term).into());
        self.valu(v_add_nc_u32, &terms)
    }

    /// Starts the loads of all the words of the vertex that are read.
    fn fetch_vertex(&mut self) -> Result<()> {
        let mut words = Vec::new();
        for &(id, word) in &self.survey.inputs {
            let (slot, component) = self.survey.slot(id, word)?;
            words.extend(self.survey.interface.input(slot).map(|varying| varying.word + component));
        }
        if words.is_empty() {
            return Ok(());
        }
        words.sort_unstable();
        let pointer = self.argument(Argument::VertexBuffers);
        let (index, descriptor) = (self.vertex_index(), self.scalar_load(pointer, Place::Off, 0, 4));
        let mut rest = &words[..];
        while let Some(&first) = rest.first() {
            let near;
            (near, rest) = rest.split_at(rest.partition_point(|&word| word < first + 4));
            let tuple = self.vector((near[near.len() - 1] + 1 - first) as u8);
            let load = self.emit(
                super::transfers::buffer_load(tuple.count.into()),
                tuple,
                &[index, descriptor.into(), ZERO],
            );
            let memory = Memory { offset: 4 * first as i32, idxen: true, ..Memory::default() };
            (load.instruction.control, load.is_read_only) = (Control::Memory(memory), true);
            self.helpers.vertex.extend(near.iter().map(|&word| (word, tuple.part(word - first, 1).into())));
        }
        Ok(())
    }

    pub fn input(&mut self, access: &Access) -> Result<Place> {
        let Kind::Global(id) = self.function[access.root].kind else { unreachable!("inputs are globals") };
        let (slot, component) = self.survey.slot(id, access.offset / 4)?;
        let arguments = input_arguments(self.survey, id, access.offset / 4)?;
        let given: SmallVec<[Tuple; 3]> = arguments.iter().map(|&argument| self.argument(argument)).collect();
        if let Some(varying) = self.survey.interface.input(slot) {
            let word = varying.word + component;
            if varying.port == Port::Vertex {
                return Ok(self.helpers.vertex[&word]);
            }
            self.argument(Argument::PrimitiveMask);
            let steps: &[_] = match given.first() {
                Some(pair) => {
                    &[(v_interp_p1_f32, pair.part(0, 1).into()), (v_interp_p2_f32, pair.part(1, 1).into())]
                }
                None => &[(v_interp_mov_f32, Place::Constant(2))],
            };
            let (dst, control) =
                (self.vector(1), Control::Attribute { index: (word / 4) as u8, channel: (word % 4) as u8 });
            steps.iter().for_each(|&(opcode, source)| {
                self.emit(opcode, dst, &[source]).instruction.control = control
            });
            return Ok(dst.into());
        }
        let field = |this: &mut Self, bits: [u32; 2]| {
            this.valu(
                v_bfe_u32,
                &[given[0].into(), Place::Constant(bits[0]).into(), Place::Constant(bits[1]).into()],
            )
        };
        Ok(match slot {
            Slot::BuiltIn(BuiltIn::VertexIndex | BuiltIn::InstanceIndex) => {
                self.valu(v_add_nc_u32, &[given[0].into(), given[1].into()])
            }
            Slot::BuiltIn(BuiltIn::NumWorkgroups) => given[0].part(component, 1).into(),
            Slot::BuiltIn(BuiltIn::FragCoord) if component == 3 => self.valu(v_rcp_f32, &[given[0].into()]),
            Slot::BuiltIn(BuiltIn::SamplePosition) => self.valu(v_fract_f32, &[given[0].into()]),
            Slot::BuiltIn(BuiltIn::FrontFacing) => self.valu(v_cmp_lt_f32, &[ZERO.into(), given[0].into()]),
            Slot::BuiltIn(BuiltIn::SampleId) => field(self, [8, 4]),
            Slot::BuiltIn(BuiltIn::Layer) => field(self, [16, 13]),
            Slot::BuiltIn(BuiltIn::SubgroupLocalInvocationId) => self.count_lanes_below([ONES; 2]),
            _ => given[0].into(),
        })
    }

    /// The fragment's pixel on one axis, plus an offset.
    pub fn pixel(&mut self, axis: u8, offset: Place) -> Place {
        let position = self.argument(Argument::Position(axis));
        let pixel = self.valu(v_cvt_i32_f32, &[position.into()]);
        if offset == ZERO { pixel } else { self.valu(v_add_nc_u32, &[offset.into(), pixel.into()]) }
    }

    /// Whether a statement holds an intrinsic that passes a test of its opcode and effect.
    fn holds(&self, stmt: &Stmt, test: impl Fn(spv::Op, Effect) -> bool) -> bool {
        let mut is_found = false;
        let mut visit = |value: Value| {
            if let Kind::Intrinsic(id) = self.function[value].kind {
                let intrinsic = &self.declarations.intrinsics[id];
                is_found |= test(intrinsic.raw.opcode, intrinsic.effect);
            }
        };
        match stmt {
            &Stmt::Inst(value) => visit(value),
            _ => stmt.blocks().iter().for_each(|block| block.for_each_inst(&mut visit)),
        }
        is_found
    }

    pub fn begin_stage(&mut self) -> Result<()> {
        use spv::Op::*;
        match self.survey.interface.stage {
            Stage::Vertex => return self.fetch_vertex(),
            Stage::Compute => {
                let invocations: u32 = self.survey.interface.workgroup_size.iter().product();
                self.exec = invocations.is_multiple_of(self.wave.lanes()).then_some(ONES);
                return Ok(());
            }
            Stage::Fragment => {}
        }
        let stmts = &self.function.body.stmts;
        let reads_quad = |stmt: &Stmt| {
            self.holds(stmt, |opcode, effect| effect == Effect::Lanes || opcode == IsHelperInvocationEXT)
        };
        let demotes_within = |stmt: &Stmt| {
            !matches!(stmt, Stmt::Branch(branch) if self.demoting_arm(branch).is_some())
                && self.holds(stmt, |opcode, _| opcode == DemoteToHelperInvocation)
        };
        let needs_quads = stmts.iter().any(reads_quad);
        let needed_until = stmts
            .iter()
            .rposition(|stmt| reads_quad(stmt) || demotes_within(stmt))
            .map_or(0, |last| last + 1);
        let (live, end) = ((needed_until > 0).then(|| self.mask_variable()), Some(self.label()));
        self.helpers = Helpers { live, needed_until, end, ..Helpers::default() };
        live.into_iter().for_each(|live| self.copy(&[(live, EXEC)]));
        if needs_quads {
            self.set_mask(s_wqm_b32, EXEC, &[EXEC]);
        }
        Ok(())
    }

    /// Stops the helpers before a statement that writes memory, if they are no longer needed.
    pub fn before_outermost(&mut self, index: usize, stmt: &Stmt) {
        let writes = |opcode, effect| effect >= Effect::Shared && opcode != spv::Op::DemoteToHelperInvocation;
        if let (Some(live), Some(end)) = (self.helpers.live, self.helpers.end)
            && index >= self.helpers.needed_until
            && self.holds(stmt, writes)
        {
            self.set_mask(s_mov_b32, EXEC, &[live.into()]);
            self.branch(s_cbranch_execz, end, None);
            self.helpers.live = None;
        }
    }

    /// Switches off any helpers for a write, and gives what exec must then be set to.
    pub fn leave_out_helpers(&mut self) -> Option<Place> {
        self.helpers.live.map(|live| self.mask_op(s_and_saveexec_b32, &[live.into()]))
    }

    pub fn is_helper(&mut self) -> Place {
        self.helpers.live.map_or(ZERO, |live| self.mask_op(s_not_b32, &[live.into()]))
    }

    /// For a branch that does nothing but demote: the value of its condition for which it does.
    fn demoting_arm(&self, branch: &Branch) -> Option<bool> {
        let demotes = |stmts: &[Stmt]| matches!(stmts, &[Stmt::Inst(only)] if opcode_of(self.declarations, &self.function[only]) == Some(spv::Op::DemoteToHelperInvocation));
        let is_plain =
            branch.results.is_empty() && branch.arms.iter().all(|arm| arm.exit.kind == ExitKind::Yield);
        let at = (0..2).find(|&at| demotes(&branch.arms[at].stmts) && branch.arms[1 - at].stmts.is_empty());
        at.filter(|_| is_plain).map(|at| at == 0)
    }

    /// Emits such a branch, and says whether it was one.
    pub fn conditional_demote(&mut self, branch: &Branch, is_nested: bool) -> bool {
        let Some(when) = self.demoting_arm(branch) else { return false };
        let (condition, is_same) = self.without_negation(branch.selector);
        match (self.helpers.live, self.helpers.end) {
            (None, Some(end)) => {
                self.narrow_exec(branch.selector, !when, false);
                self.branch(s_cbranch_execz, end, None);
            }
            _ => {
                let is_direct = !is_nested && when == is_same;
                let lanes =
                    if is_direct { self.operand(condition) } else { self.lanes_where(branch.selector, when) };
                self.demote(lanes);
            }
        }
        true
    }

    pub fn demote(&mut self, lanes: Place) {
        let (Some(live), Some(end)) = (self.helpers.live, self.helpers.end) else { return };
        self.set_mask(s_andn2_b32, live, &[live.into(), lanes]);
        if self.survey.length - self.now >= WORTH_SKIPPING {
            self.branch(s_cbranch_scc0, end, None);
        }
    }

    /// What is stored to an output, widened to 32 bits.
    fn as_word(&mut self, output: Value, value: Value) -> Place {
        let declared = self.declarations.pointee(self.function[output].ty).and_then(|(_, ty)| ty.shape());
        let extend = match declared.map_or(Scalar::I32, |shape| shape.scalar) {
            Scalar { bits: 32, .. } => return self.operand(value),
            Scalar { class: Class::Float, .. } => return self.on_values(v_cvt_f32_f16, &[value]),
            Scalar { class: Class::Signed, .. } => v_bfe_i32,
            _ => v_bfe_u32,
        };
        let inputs = [self.operand(value), ZERO, Place::Constant(self.scalar_of(value).bits.into())];
        self.valu(extend, &inputs.map(Into::into))
    }

    /// Exports the outputs and ends the program.
    pub fn end_stage(&mut self) -> Result<()> {
        let stage = self.survey.interface.stage;
        let mut exports: BTreeMap<ExportTarget, [Place; 4]> = BTreeMap::new();
        for stmt in &self.function.body.stmts {
            let &Stmt::Inst(value) = stmt else { continue };
            let (Kind::Store, &[pointer, stored]) =
                (self.function[value].kind, &self.function[value].args[..])
            else {
                continue;
            };
            let (slot, component) = self.survey.output(pointer)?;
            let varying = self
                .survey
                .interface
                .output(slot)
                .ok_or_else(|| Error::Unsupported(format!("the output {slot}")))?;
            let (word, stored) = (varying.word + component, self.as_word(pointer, stored));
            if let Some(target) = varying.port.target(word) {
                exports.entry(target).or_default()[word as usize % 4] = self.in_vector(stored).into();
            }
        }
        if stage == Stage::Vertex {
            for part in exports
                .entry(ExportTarget::Position(0))
                .or_default()
                .iter_mut()
                .filter(|part| **part == Place::Off)
            {
                *part = self.in_vector(ZERO).into();
            }
        } else if stage == Stage::Fragment && exports.is_empty() {
            exports.insert(ExportTarget::Null, Default::default());
        }
        self.helpers.end.into_iter().for_each(|end| self.start(end));
        self.helpers.live.into_iter().for_each(|live| self.set_mask(s_mov_b32, EXEC, &[live.into()]));
        let mut exports: Vec<_> = exports.into_iter().collect();
        exports.sort_by_key(|&(target, _)| target != ExportTarget::Depth);
        let last = exports.iter().rposition(|(target, _)| !matches!(target, ExportTarget::Parameter(_)));
        for (at, (target, sources)) in exports.into_iter().enumerate() {
            let done = Some(at) == last;
            let export =
                Export { target, compressed: false, done, valid_mask: done && stage == Stage::Fragment };
            self.emit(exp, Place::Off, &sources).instruction.control = Control::Export(export);
        }
        self.emit(s_endpgm, Place::Off, &[]);
        Ok(())
    }
}
