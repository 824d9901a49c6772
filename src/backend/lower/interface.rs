//! Stage inputs and outputs, and the built-ins that follow from others.

use super::place::Home;
use super::{Frame, Lane, Lanes, Lowerer};
use crate::Error;
use crate::backend::Result;
use crate::ir::spv::{self, BuiltIn, Decoration, StorageClass};
use crate::ir::{Args, GlobalId, Inst, Kind, Op, Operand, Raw, Scalar, Type, Value};

impl Lowerer<'_> {
    /// One scalar of an input variable.
    pub(super) fn input(&mut self, id: GlobalId, word: usize, scalar: Scalar) -> Result<Lane> {
        use BuiltIn::*;
        let builtin = self.builder.declarations.globals[id].decoration(Decoration::BuiltIn);
        let (size, subgroup) = (self.workgroup_size, self.hardware.subgroup_size);
        let subgroups = size.iter().product::<u32>().div_ceil(subgroup);
        Ok(Lane::from(match builtin.and_then(BuiltIn::from_u32) {
            Some(_) if !matches!(scalar.bits, 1 | 32) => self.fail(format!("{}-bit built-ins", scalar.bits)),
            Some(LocalInvocationId) => self.local_id(word),
            Some(LocalInvocationIndex) => self.local_index(),
            Some(GlobalInvocationId) => {
                let (group, local) = (self.builtin(WorkgroupId, 3, word), self.local_id(word));
                let first = self.with(Op::IMul, group, size[word]);
                self.op(Op::IAdd, &[first, local])
            }
            Some(WorkgroupId) => self.builtin(WorkgroupId, 3, word),
            Some(WorkgroupSize) => self.int(size[word]),
            Some(SubgroupSize) => self.int(subgroup),
            Some(NumSubgroups) => self.int(subgroups),
            Some(SubgroupId) if subgroups == 1 => self.int(0),
            Some(SubgroupId) if !self.hardware.has_local_ids => self.bounded(SubgroupId, subgroups),
            Some(SubgroupId) => {
                let index = self.local_index();
                let index = self.across(spv::Op::GroupNonUniformBroadcastFirst, Type::I32, &[index], &[]);
                self.with(Op::UShr, index, subgroup.ilog2())
            }
            Some(SubgroupLocalInvocationId) => self.lane_number(),
            Some(
                mask @ (SubgroupEqMask | SubgroupGeMask | SubgroupGtMask | SubgroupLeMask | SubgroupLtMask),
            ) => self.lane_mask(mask, word as u32),
            Some(DeviceIndex) => self.int(0),
            Some(ViewIndex) if !self.hardware.has_views => self.int(0),
            Some(HelperInvocation) => self.intrinsic(spv::Op::IsHelperInvocationEXT, Type::BOOL, &[], &[]),
            _ => return Ok(self.read_input(id, word as u32, scalar)),
        }))
    }

    /// `InterpolateAtCentroid`, or `InterpolateAtOffset`, which extends an input along its derivatives.
    pub(super) fn interpolate(&mut self, frame: &Frame, inst: &Inst) -> Result<Lanes> {
        let (mut place, offset) = (self.place(frame, inst.args[0])?, inst.args.get(1));
        let (Home::Input(id), true) = (place.home, offset.is_none() || place.terms.is_empty()) else {
            return Err(Error::Unsupported(
                "InterpolateAtOffset on an input that is chosen as the shader runs".into(),
            ));
        };
        // A twin of the variable, at the same location, is sampled where it is asked for.
        let mut twin = self.layout.declarations.globals[id].clone();
        let samples = |raw: &Raw| {
            matches!(raw.as_decoration(), Some((_, Decoration::Centroid | Decoration::Sample, _)))
        };
        let is_flat = twin.decoration(Decoration::Flat).is_some();
        twin.annotations.retain(|raw| !samples(raw));
        let centroid = Raw {
            opcode: spv::Op::Decorate,
            operands: [Operand::Literal(Decoration::Centroid as u32)].into(),
        };
        twin.annotations.extend(offset.is_none().then_some(centroid));
        place.home = Home::Input(self.builder.declarations.globals.push(twin));
        let Some(&offset) = offset.filter(|_| !is_flat) else { return self.read(&place) };
        // The whole quad is there at the start.
        let body = std::mem::replace(&mut self.builder.stmts, std::mem::take(&mut self.prologue));
        let centres = self.read(&place)?;
        let slopes = |centre: &Lane| {
            [spv::Op::DPdxFine, spv::Op::DPdyFine].map(|axis| self.derivative(axis, centre.low))
        };
        let slopes: Vec<_> = centres.iter().map(slopes).collect();
        self.prologue = std::mem::replace(&mut self.builder.stmts, body);
        let offset = self.lanes(frame, offset)?;
        let extend = |(centre, slopes): (&Lane, [Value; 2])| {
            let step = |sum: Value, (&slope, distance): (&Value, &Lane)| {
                let (scalar, mut distance) = (self.scalar_of(sum), distance.low);
                if self.scalar_of(distance) != scalar {
                    distance = self.typed(Op::FConvert, scalar, &[distance]);
                }
                self.op(Op::Fma, &[slope, distance, sum])
            };
            Lane::from(slopes.iter().zip(&offset).fold(centre.low, step))
        };
        Ok(centres.iter().zip(slopes).map(extend).collect())
    }

    /// A component of an integer built-in, whether or not the shader declares it.
    fn builtin(&mut self, builtin: BuiltIn, components: u8, component: usize) -> Value {
        let globals = &self.builder.declarations.globals;
        let declared = globals.iter().find(|(_, global)| {
            global.storage() == Some(StorageClass::Input)
                && global.decoration(Decoration::BuiltIn) == Some(builtin as u32)
        });
        let id = declared.map(|(id, _)| id).unwrap_or_else(|| {
            let id = self.add_global(StorageClass::Input, Scalar::I32.times(components).into(), None);
            let operands = [Decoration::BuiltIn as u32, builtin as u32].map(Operand::Literal).into();
            self.builder.declarations.globals[id]
                .annotations
                .push(Raw { opcode: spv::Op::Decorate, operands });
            id
        });
        self.read_input(id, component as u32, Scalar::I32).low
    }

    fn local_id(&mut self, axis: usize) -> Value {
        if self.workgroup_size[axis] == 1 {
            return self.int(0);
        } else if !self.hardware.has_local_ids {
            let (size, index) = (self.workgroup_size, self.local_index());
            let [step, count] = [size[..axis].iter().product(), size[axis]].map(|count| self.int(count));
            let id = self.divide(Op::UDiv, index, step);
            let is_outermost = size[axis + 1..].iter().all(|&count| count == 1);
            let id = if is_outermost { id } else { self.divide(Op::UMod, id, count) };
            return self.with(Op::AtMost, id, size[axis] - 1);
        }
        let id = self.builtin(BuiltIn::LocalInvocationId, 3, axis);
        self.with(Op::AtMost, id, self.workgroup_size[axis] - 1)
    }

    /// A scalar built-in that is below a limit.
    fn bounded(&mut self, builtin: BuiltIn, limit: u32) -> Value {
        let value = self.builtin(builtin, 1, 0);
        self.with(Op::AtMost, value, limit - 1)
    }

    fn local_index(&mut self) -> Value {
        if !self.hardware.has_local_ids {
            let (count, width) = (self.workgroup_size.iter().product::<u32>(), self.hardware.subgroup_size);
            let subgroup = if count <= width { self.int(0) } else { self.builtin(BuiltIn::SubgroupId, 1, 0) };
            let (first, lane) = (self.with(Op::IMul, subgroup, width), self.lane_number());
            let index = self.op(Op::IAdd, &[first, lane]);
            return self.with(Op::AtMost, index, count - 1);
        }
        let outermost = self.local_id(2);
        [1, 0].into_iter().fold(outermost, |outer, axis| {
            let (first, id) = (self.with(Op::IMul, outer, self.workgroup_size[axis]), self.local_id(axis));
            self.op(Op::IAdd, &[first, id])
        })
    }

    /// The number of the invocation in its subgroup.
    pub(super) fn lane_number(&mut self) -> Value {
        let last = self.hardware.subgroup_size - 1;
        if self.entry.stage == spv::ExecutionModel::GLCompute && self.hardware.has_local_ids {
            let index = self.local_index();
            return self.with(Op::IAnd, index, last);
        }
        self.bounded(BuiltIn::SubgroupLocalInvocationId, last + 1)
    }

    /// One word of the mask of the invocations that stand in some order to this one.
    fn lane_mask(&mut self, mask: BuiltIn, word: u32) -> Value {
        let (first, size) = (32 * word, self.hardware.subgroup_size);
        if first >= size {
            return self.int(0);
        }
        let (number, all) = (self.lane_number(), u32::MAX >> 32u32.saturating_sub(size));
        let [below, up_to] = [0u32, 1].map(|more| {
            let count = self.with(Op::IAdd, number, more.wrapping_sub(first));
            let (count, zero, width) = (self.with(Op::SMax, count, 0), self.int(0), self.int(32));
            let (is_part, ones) = (self.test(Op::ULt, count, width), self.op(Op::FieldMask, &[count, zero]));
            let all = self.int(all);
            self.op(Op::Select, &[is_part, ones, all])
        });
        match mask {
            BuiltIn::SubgroupLtMask => below,
            BuiltIn::SubgroupLeMask => up_to,
            BuiltIn::SubgroupGeMask => self.with(Op::IXor, below, all),
            BuiltIn::SubgroupGtMask => self.with(Op::IXor, up_to, all),
            _ => self.op(Op::IXor, &[below, up_to]),
        }
    }

    /// Stores each scalar of the outputs that the shader may have written.
    pub(super) fn store_outputs(&mut self) -> Result<()> {
        for (id, global) in &self.layout.declarations.globals {
            if global.storage() != Some(StorageClass::Output) || !self.entry.interface.contains(&id) {
                continue;
            } else if global.raw.operands.len() > 1 {
                self.global(id)?;
            }
            if let Some((Home::Cells(mut cell), ty)) =
                self.globals.get(&id).map(|place| (place.home, place.ty))
            {
                let mut path = Args::from_slice(&[self.builder.global(id)]);
                self.store_output(&mut path, ty, &mut cell)?;
            }
        }
        Ok(())
    }

    fn store_output(&mut self, path: &mut Args, ty: Type, cell: &mut usize) -> Result<()> {
        let Some(shape) = ty.shape().filter(|shape| shape.is_scalar()) else {
            for index in 0..self.layout.count(ty)?.unwrap_or(0) {
                path.push(self.int(index as u32));
                crate::deeper(|| self.store_output(path, self.layout.member(ty, index)?, cell))?;
                path.pop();
            }
            return Ok(());
        };
        let (variable, is_written) = self.cells[*cell];
        *cell += 1;
        if is_written {
            let (mut value, ty) =
                (self.builder.load(variable), self.builder.declarations.pointer(StorageClass::Output, ty));
            if self.scalar_of(value).bits != shape.scalar.bits {
                value = self.typed(Op::UConvert, shape.signless().scalar, &[value]);
            }
            let pointer = if path.len() > 1 { self.builder.push(Kind::Access, ty, path) } else { path[0] };
            self.builder.store(pointer, value);
        }
        Ok(())
    }
}
