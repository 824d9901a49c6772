//! Image instructions, which stay intrinsics but get the coordinates that hardware takes.
//!
//! Projection and the rounding of layers are done here, and a fetch's offset is added to its coordinates. A
//! lookup in a cube gains three last arguments: its place on the face, from 1 to 2 each way, and the face plus
//! 8 times the layer. Its direction is rebuilt from those, so that the interpreter samples the same spot.

use super::{Frame, Lane, Lanes, Lowered, Lowerer};
use crate::Error;
use crate::backend::{ImageForm, Result, is_within};
use crate::interp::ImageType;
use crate::ir::spv::{self, Dim, ImageOperands as Mask};
use crate::ir::{Args, Inst, Intrinsic, Kind, Op, Type, Value};

impl Lowerer<'_> {
    pub(super) fn image(&mut self, frame: &Frame, intrinsic: &Intrinsic, inst: &Inst) -> Result<Lowered> {
        use spv::Op::*;
        let (opcode, form) = (intrinsic.raw.opcode, ImageForm::of(intrinsic));
        let types = inst.args.iter().map(|&arg| frame.function[arg].ty).chain([inst.ty]);
        if types.filter_map(Type::shape).any(|shape| shape.scalar.bits != 32) {
            return Err(Error::Unsupported(format!("Op{opcode:?} on values that are not of 32 bits")));
        } else if form.has(Mask::CONST_OFFSETS | Mask::OFFSETS) {
            return Err(Error::Unsupported("a gather with four offsets".into()));
        }
        let mut operands: Vec<Lowered> =
            inst.args.iter().map(|&arg| self.lowered(frame, arg)).collect::<Result<_>>()?;
        let mut kind = inst.kind;
        if is_within(opcode, ImageSampleImplicitLod, ImageWrite) || opcode == ImageQueryLod {
            let ty = ImageType::of(frame.function[inst.args[0]].ty, self.layout.declarations);
            let ty = ty.ok_or_else(|| Error::Unsupported("this image type".into()))?;
            self.coordinates(opcode, form, ty, &mut operands)?;
        }
        if is_within(opcode, ImageSampleProjImplicitLod, ImageSampleProjDrefExplicitLod) {
            let mut plain = intrinsic.clone();
            let step = ImageSampleProjImplicitLod as u32 - ImageSampleImplicitLod as u32;
            plain.raw.opcode = spv::Op::from_u32(opcode as u32 - step).unwrap_or(opcode);
            kind = Kind::Intrinsic(self.builder.declarations.intrinsics.intern(plain));
        }
        let whole = |operand: &Lowered| match operand {
            Lowered::Opaque(handle) => Ok(*handle),
            Lowered::Lanes(lanes) => Ok(self.assemble(lanes)),
            _ => Err(Error::Unsupported("descriptors in variables".into())),
        };
        let args: Args = operands.iter().map(whole).collect::<Result<_>>()?;
        let result = self.builder.push(kind, inst.ty, &args);
        Ok(if let Type::Def(_) = inst.ty {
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
        let take = |x: &mut [Lowered], at: usize| match std::mem::take(&mut x[at]) {
            Lowered::Lanes(lanes) => lanes.iter().map(|lane| lane.low).collect(),
            _ => Args::new(),
        };
        let put = |values: &[Value]| {
            Lowered::Lanes(values.iter().map(|&value| Lane::from(value)).collect::<Lanes>())
        };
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
        } else if !form.is_transfer() && has_layer {
            point[spatial] = self.op(Op::RoundEven, &[point[spatial]]);
        }
        if !form.is_transfer() && ty.dim == Dim::DimCube {
            if form.has(Mask::GRAD) {
                return Err(Error::Unsupported("explicit gradients on a cube".into()));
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
