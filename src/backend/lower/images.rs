//! Image instructions, which stay intrinsics but get the coordinates that hardware takes.
//!
//! Projection and the rounding of layers are done here, and a fetch's offset is added to its coordinates. With
//! [`Op::CubeFace`], a lookup in a cube gains three last arguments: its place on the face, from 1 to 2 each way, and the face plus
//! 8 times the layer. Its direction is rebuilt from those, so that the interpreter samples the same spot.

use super::{Frame, Lane, Lanes, Lowered, Lowerer};
use crate::Error;
use crate::backend::{ImageForm, Result, is_within};
use crate::interp::ImageType;
use crate::ir::spv::{self, Dim, ImageOperands as Mask};
use crate::ir::{Args, Inst, Intrinsic, Kind, Op, Operand, Scalar, Type, Value};

/// Takes the scalars of an operand.
fn take(x: &mut [Lowered], at: usize) -> Args {
    match std::mem::take(&mut x[at]) {
        Lowered::Lanes(lanes) => lanes.iter().map(|lane| lane.low).collect(),
        _ => Args::new(),
    }
}

fn put(values: &[Value]) -> Lowered {
    Lowered::Lanes(values.iter().map(|&value| Lane::from(value)).collect::<Lanes>())
}

/// An instruction with one optional operand in the place of others. Each change retypes an argument, or drops it.
fn with_operands(
    intrinsic: &Intrinsic,
    old: Mask,
    new: Mask,
    changes: &[(usize, Option<Type>)],
) -> Intrinsic {
    let (mut changed, mut places) = (intrinsic.clone(), 0..);
    let change = |operand: &Operand| match *operand {
        Operand::Literal(mask) => Some(Operand::Literal(mask & !old.bits() | new.bits())),
        Operand::Arg(ty) => {
            let at = places.next();
            changes
                .iter()
                .find(|change| Some(change.0) == at)
                .map_or(Some(ty), |change| change.1)
                .map(Operand::Arg)
        }
        _ => Some(operand.clone()),
    };
    changed.raw.operands = intrinsic.raw.operands.iter().filter_map(change).collect();
    changed
}

impl Lowerer<'_> {
    pub(super) fn image(&mut self, frame: &Frame, intrinsic: &Intrinsic, inst: &Inst) -> Result<Lowered> {
        let (opcode, form) = (intrinsic.raw.opcode, ImageForm::of(intrinsic));
        let types = inst.args.iter().map(|&arg| frame.function[arg].ty).chain([inst.ty]);
        if types.filter_map(Type::shape).any(|shape| shape.scalar.bits != 32) {
            return Err(Error::Unsupported(format!("Op{opcode:?} on values that are not of 32 bits")));
        }
        let operands: Vec<Lowered> =
            inst.args.iter().map(|&arg| self.lowered(frame, arg)).collect::<Result<_>>()?;
        let ty = ImageType::of(frame.function[inst.args[0]].ty, self.layout.declarations);
        if let Some(at) = form.position(Mask::CONST_OFFSETS).or(form.position(Mask::OFFSETS)) {
            self.gather_apart(intrinsic, ty, operands, at)
        } else if let (Some(at), Some(ty @ ImageType { dim: Dim::DimCube, .. })) =
            (form.position(Mask::GRAD), ty)
        {
            self.sample_cube_by_level(intrinsic, ty, operands, at)
        } else {
            self.lookup(intrinsic, ty, operands)
        }
    }

    /// A gather with four offsets, as one gather for each. Their last texel is the one at the offset.
    fn gather_apart(
        &mut self,
        gather: &Intrinsic,
        ty: Option<ImageType>,
        mut x: Vec<Lowered>,
        at: usize,
    ) -> Result<Lowered> {
        let (offsets, both) = (take(&mut x, at), Mask::CONST_OFFSETS | Mask::OFFSETS);
        let single = with_operands(gather, both, Mask::OFFSET, &[(at, Some(Scalar::I32.times(2).into()))]);
        let texel = |offset: &[Value]| {
            x[at] = put(offset);
            Ok(Lane::from(take(&mut [self.lookup(&single, ty, x.clone())?], 0)[3]))
        };
        offsets.chunks(2).map(texel).collect::<Result<_>>().map(Lowered::Lanes)
    }

    /// A lookup in a cube with explicit gradients, at the level that they give on the face.
    fn sample_cube_by_level(
        &mut self,
        sample: &Intrinsic,
        ty: ImageType,
        mut x: Vec<Lowered>,
        at: usize,
    ) -> Result<Lowered> {
        let (Lowered::Opaque(handle), direction) = (x[0].clone(), take(&mut [x[1].clone()], 0)) else {
            return Err(Error::Unsupported("descriptors in variables".into()));
        };
        let zero = self.int(0);
        let sizes = self.intrinsic(
            spv::Op::ImageQuerySizeLod,
            Scalar::I32.times(2 + u8::from(ty.arrayed)).into(),
            &[handle, zero],
            &[],
        );
        let (width, gradients) = (self.take_apart(sizes)[0].low, [at, at + 1].map(|at| take(&mut x, at)));
        let [x_size, y_size, z_size] = [0, 1, 2].map(|axis| self.op(Op::FAbs, &[direction[axis]]));
        let greater = self.op(Op::FMax, &[x_size, y_size]);
        let (is_z, is_y) = (self.test(Op::FLe, greater, z_size), self.test(Op::FLe, x_size, y_size));
        // The two components across the face, and the one towards it.
        let [direction, across, down] = [&direction, &gradients[0], &gradients[1]].map(|v| {
            [[0, 0, 1], [1, 2, 2], [2, 1, 0]].map(|[on_z, on_y, on_x]| {
                let rest = self.op(Op::Select, &[is_y, v[on_y], v[on_x]]);
                self.op(Op::Select, &[is_z, v[on_z], rest])
            })
        });
        let inverse = self.op(Op::Rcp, &[direction[2]]);
        let squares = [across, down].map(|step| {
            let closing = self.op(Op::FMul, &[step[2], inverse]);
            let [s, t] = [0, 1].map(|axis| {
                let shift = self.op(Op::FMul, &[direction[axis], closing]);
                self.op(Op::FSub, &[step[axis], shift])
            });
            let first = self.op(Op::FMul, &[s, s]);
            self.op(Op::Fma, &[t, t, first])
        });
        let (longest, width) = (self.op(Op::FMax, &squares), self.typed(Op::UToF, Scalar::F32, &[width]));
        let scale = self.op(Op::FMul, &[width, inverse]);
        let scale = self.op(Op::FMul, &[scale, scale]);
        let area = self.op(Op::FMul, &[longest, scale]);
        // A face is two units wide.
        let (exponent, half) = (self.op(Op::Log2, &[area]), self.float(0.5));
        let mut level = self.fused(exponent, half, -1.0);
        let mut changes = vec![(at, Some(Type::F32)), (at + 1, None)];
        if let Some(least) = ImageForm::of(sample).position(Mask::MIN_LOD) {
            level = self.op(Op::FMax, &[level, take(&mut x, least)[0]]);
            changes.push((least, None));
            x.remove(least);
        }
        x.splice(at..at + 2, [put(&[level])]);
        self.lookup(&with_operands(sample, Mask::GRAD | Mask::MIN_LOD, Mask::LOD, &changes), Some(ty), x)
    }

    fn lookup(
        &mut self,
        intrinsic: &Intrinsic,
        ty: Option<ImageType>,
        mut operands: Vec<Lowered>,
    ) -> Result<Lowered> {
        use spv::Op::*;
        let (opcode, form, mut plain) = (intrinsic.raw.opcode, ImageForm::of(intrinsic), intrinsic.clone());
        if is_within(opcode, ImageSampleImplicitLod, ImageWrite) || opcode == ImageQueryLod {
            let ty = ty.ok_or_else(|| Error::Unsupported("this image type".into()))?;
            self.coordinates(opcode, form, ty, &mut operands)?;
        }
        if is_within(opcode, ImageSampleProjImplicitLod, ImageSampleProjDrefExplicitLod) {
            let step = ImageSampleProjImplicitLod as u32 - ImageSampleImplicitLod as u32;
            plain.raw.opcode = spv::Op::from_u32(opcode as u32 - step).unwrap_or(opcode);
        }
        let kind = Kind::Intrinsic(self.builder.declarations.intrinsics.intern(plain));
        let whole = |operand: &Lowered| match operand {
            Lowered::Opaque(handle) => Ok(*handle),
            Lowered::Lanes(lanes) => Ok(self.assemble(lanes)),
            _ => Err(Error::Unsupported("descriptors in variables".into())),
        };
        let args: Args = operands.iter().map(whole).collect::<Result<_>>()?;
        let result = self.builder.push(kind, intrinsic.result.signless(), &args);
        Ok(if let Type::Def(_) = intrinsic.result {
            Lowered::Opaque(result)
        } else {
            Lowered::Lanes(self.take_apart(result))
        })
    }

    fn coordinates(
        &mut self,
        opcode: spv::Op,
        form: ImageForm,
        ty: ImageType,
        x: &mut Vec<Lowered>,
    ) -> Result<()> {
        use spv::Op::{ImageQueryLod, ImageSampleProjDrefExplicitLod, ImageSampleProjImplicitLod};
        let mut point = take(x, 1);
        let spatial = if ty.dim == Dim::DimCube { 3 } else { ty.axes() };
        let has_layer = ty.arrayed && opcode != ImageQueryLod;
        if let (true, Some(at)) = (form.is_transfer(), form.offset()) {
            let offsets = take(x, at);
            point
                .iter_mut()
                .zip(&offsets)
                .for_each(|(own, &offset)| *own = self.op(Op::IAdd, &[*own, offset]));
            x[at] = put(&vec![self.int(0); offsets.len()]);
        } else if is_within(opcode, ImageSampleProjImplicitLod, ImageSampleProjDrefExplicitLod) {
            let inverse = self.op(Op::Rcp, &[point[spatial]]);
            point = point[..spatial].iter().map(|&own| self.op(Op::FMul, &[own, inverse])).collect();
            if form.compares() {
                let reference = take(x, 2)[0];
                x[2] = put(&[self.op(Op::FMul, &[reference, inverse])]);
            }
        } else if !form.is_transfer() && has_layer && !self.hardware.rounds_layers {
            point[spatial] = self.op(Op::RoundEven, &[point[spatial]]);
        }
        if !form.is_transfer() && ty.dim == Dim::DimCube {
            if !(self.hardware.has)(Op::CubeFace) {
                self.onto_cube(&mut point[..3]);
                x[1] = put(&point);
                return Ok(());
            }
            let mut place = self.onto_face(&mut point[..3]);
            if has_layer {
                let (zero, faces) = (self.float(0.0), self.float(8.0));
                let layer = self.op(Op::FMax, &[point[3], zero]);
                place[2] = self.op(Op::Fma, &[layer, faces, place[2]]);
            }
            x.extend(place.map(|value| put(&[value])));
        }
        x[1] = put(&point);
        Ok(())
    }

    /// Scales a direction so that it ends on the unit cube.
    fn onto_cube(&mut self, direction: &mut [Value]) {
        let sizes = [0, 1, 2].map(|axis| self.op(Op::FAbs, &[direction[axis]]));
        let across = self.op(Op::FMax, &sizes[..2]);
        let major = self.op(Op::FMax, &[across, sizes[2]]);
        let inverse = self.op(Op::Rcp, &[major]);
        direction.iter_mut().for_each(|own| *own = self.op(Op::FMul, &[*own, inverse]));
    }

    /// Gives the place and the face, and makes `direction` point exactly there.
    fn onto_face(&mut self, direction: &mut [Value]) -> [Value; 3] {
        self.unrelaxed(|this| {
            let [face, s, t, major] =
                [Op::CubeFace, Op::CubeS, Op::CubeT, Op::CubeMajor].map(|op| this.op(op, direction));
            let size = this.op(Op::FAbs, &[major]);
            let inverse = this.op(Op::Rcp, &[size]);
            let [s, t] = [s, t].map(|across| this.fused(across, inverse, 1.5));
            let [one, minus_one, two, minus_two] = [1.0, -1.0, 2.0, -2.0].map(|value| this.float(value));
            let [[right, left], [down, up]] =
                [s, t].map(|at| [this.fused(at, two, -3.0), this.fused(at, minus_two, 3.0)]);
            let by_face = [
                [one, up, left],
                [minus_one, up, right],
                [right, one, down],
                [right, minus_one, up],
                [right, up, one],
                [left, up, minus_one],
            ];
            direction.copy_from_slice(&by_face[0]);
            for (number, towards) in by_face.iter().enumerate().skip(1) {
                let number = this.float(number as f64);
                let is_face = this.test(Op::FEq, face, number);
                direction
                    .iter_mut()
                    .zip(towards)
                    .for_each(|(own, &new)| *own = this.op(Op::Select, &[is_face, new, *own]));
            }
            [s, t, face]
        })
    }
}
