//! Images: where their texels lie, and what their formats can hold.

use super::data::size_of;
use super::{Data, Precision};
use crate::ir::spv::{self, Dim, ImageFormat};
use crate::ir::{Class, Declarations, Operand, Scalar, Type, TypeKind};
use serde::{Deserialize, Serialize};

/// Four channels, each the bits of the image's [`ImageType::scalar`].
pub type Texel = [u64; 4];

/// The contents of an image, a texel buffer or an input attachment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Image {
    /// The width, height and depth of the first level.
    pub size: [u16; 3],
    /// The array layers, six to a cube.
    pub layers: u16,
    /// The mip levels.
    pub levels: u8,
    /// The samples of each texel.
    pub samples: u8,
    /// Four channels for each sample, whatever the format. Samples vary fastest, then x, y, z, layer, level.
    pub texels: Data,
}

impl Default for Image {
    fn default() -> Self {
        Self { size: [1; 3], layers: 1, levels: 1, samples: 1, texels: Data::default() }
    }
}

impl Image {
    /// The width, height and depth of a level.
    pub fn level_size(&self, level: u8) -> [i64; 3] {
        self.size.map(|size| (i64::from(size) >> level.min(16)).max(1))
    }

    /// How many samples lie in the levels before this one.
    pub fn samples_before(&self, level: u8) -> u128 {
        let texels: i64 = (0..level).map(|level| self.level_size(level).iter().product::<i64>()).sum();
        texels as u128 * u128::from(self.layers) * u128::from(self.samples)
    }

    /// The number of a sample among [`Image::texels`], unless it is out of bounds.
    pub fn locate(&self, [x, y, z]: [i64; 3], layer: i64, level: i64, sample: i64) -> Option<usize> {
        let level = u8::try_from(level).ok().filter(|&level| level < self.levels)?;
        let [width, height, depth] = self.level_size(level);
        let axes =
            [(layer, self.layers.into()), (z, depth), (y, height), (x, width), (sample, self.samples.into())];
        let within = |index: i64, (at, count): (i64, i64)| {
            (0..count).contains(&at).then(|| index.checked_mul(count)?.checked_add(at))?
        };
        let index = axes.into_iter().try_fold(0, within)? as u128 + self.samples_before(level);
        u32::try_from(index).ok().map(|index| index as usize)
    }

    /// Reads a sample. One that is out of bounds is zero in each channel that the format has.
    pub fn read(&self, ty: &ImageType, index: Option<usize>) -> Texel {
        let channel = |channel| index.map_or(0, |index| self.texels.nth(4 * index + channel, ty.scalar));
        ty.quantise(std::array::from_fn(channel))
    }

    /// Writes a sample, keeping only what the format can hold.
    pub fn write(&mut self, ty: &ImageType, index: usize, texel: Texel) {
        for (channel, lane) in ty.quantise(texel).into_iter().enumerate() {
            self.texels.store((4 * index + channel) * size_of(ty.scalar), ty.scalar, lane);
        }
    }
}

/// How a shader sees an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ImageType {
    /// The type of each channel: 32 bits wide, or 64 for wide integers.
    pub scalar: Scalar,
    /// Its dimensionality.
    pub dim: Dim,
    /// Whether a coordinate chooses the layer.
    pub arrayed: bool,
    /// Whether a texel has several samples.
    pub multisampled: bool,
    /// Whether it can be written.
    pub storage: bool,
    /// Its format. `Unknown` holds four channels in full.
    pub format: ImageFormat,
}

/// How the channels of a format are stored.
#[derive(Clone, Copy, PartialEq)]
enum Encoding {
    Full,
    Half,
    /// Floats without a sign, and with five bits of exponent.
    Tiny,
    Unorm,
    Snorm,
    Integer,
}

impl ImageType {
    /// The image in an image type or a sampled image type.
    pub fn of(ty: Type, declarations: &Declarations) -> Option<Self> {
        let TypeKind::Opaque(raw) = declarations.kind(ty)? else { return None };
        match (raw.opcode, raw.operands.first()?) {
            (spv::Op::TypeSampledImage, &Operand::Type(image)) => Self::of(image, declarations),
            (spv::Op::TypeImage, &Operand::Type(Type::Num(shape))) => {
                let dim = Dim::from_u32(raw.literal(1)?)?;
                Some(Self {
                    scalar: Scalar { bits: shape.scalar.bits.max(32), ..shape.scalar },
                    dim,
                    arrayed: raw.literal(3)? == 1,
                    multisampled: raw.literal(4)? == 1,
                    storage: raw.literal(5)? == 2 && dim != Dim::DimSubpassData,
                    format: ImageFormat::from_u32(raw.literal(6)?)?,
                })
            }
            _ => None,
        }
    }

    /// How many axes a layer, or a cube's face, has.
    pub fn axes(&self) -> usize {
        match self.dim {
            Dim::Dim1D | Dim::DimBuffer => 1,
            Dim::Dim3D => 3,
            _ => 2,
        }
    }

    /// How many channels its format has.
    pub fn channel_count(&self) -> usize {
        self.channels().1.len()
    }

    /// The encoding, and the bits of each channel that exists.
    fn channels(&self) -> (Encoding, &'static [u8]) {
        use ImageFormat::*;
        match self.format {
            Unknown | Rgba32f | Rgba32i | Rgba32ui => (Encoding::Full, &[32; 4]),
            Rg32f | Rg32i | Rg32ui => (Encoding::Full, &[32; 2]),
            R32f | R32i | R32ui => (Encoding::Full, &[32]),
            R64i | R64ui => (Encoding::Full, &[64]),
            Rgba16f => (Encoding::Half, &[16; 4]),
            Rg16f => (Encoding::Half, &[16; 2]),
            R16f => (Encoding::Half, &[16]),
            R11fG11fB10f => (Encoding::Tiny, &[11, 11, 10]),
            Rgba16 => (Encoding::Unorm, &[16; 4]),
            Rg16 => (Encoding::Unorm, &[16; 2]),
            R16 => (Encoding::Unorm, &[16]),
            Rgb10A2 => (Encoding::Unorm, &[10, 10, 10, 2]),
            Rgba8 => (Encoding::Unorm, &[8; 4]),
            Rg8 => (Encoding::Unorm, &[8; 2]),
            R8 => (Encoding::Unorm, &[8]),
            Rgba16Snorm => (Encoding::Snorm, &[16; 4]),
            Rg16Snorm => (Encoding::Snorm, &[16; 2]),
            R16Snorm => (Encoding::Snorm, &[16]),
            Rgba8Snorm => (Encoding::Snorm, &[8; 4]),
            Rg8Snorm => (Encoding::Snorm, &[8; 2]),
            R8Snorm => (Encoding::Snorm, &[8]),
            Rgba16i | Rgba16ui => (Encoding::Integer, &[16; 4]),
            Rg16i | Rg16ui => (Encoding::Integer, &[16; 2]),
            R16i | R16ui => (Encoding::Integer, &[16]),
            Rgb10a2ui => (Encoding::Integer, &[10, 10, 10, 2]),
            Rgba8i | Rgba8ui => (Encoding::Integer, &[8; 4]),
            Rg8i | Rg8ui => (Encoding::Integer, &[8; 2]),
            R8i | R8ui => (Encoding::Integer, &[8]),
        }
    }

    /// What reading a texel gives after it is written.
    pub fn quantise(&self, texel: Texel) -> Texel {
        let ((encoding, widths), scalar) = (self.channels(), self.scalar);
        let one = if scalar.class == Class::Float { scalar.nearest(1.0) } else { 1 };
        std::array::from_fn(|channel| {
            let Some(&bits) = widths.get(channel) else { return if channel == 3 { one } else { 0 } };
            let (lane, half, field) = (texel[channel], Scalar::float(16), Scalar::int(bits));
            let (value, signed) = (scalar.to_float(lane), encoding == Encoding::Snorm);
            match encoding {
                Encoding::Full => lane,
                Encoding::Half => scalar.nearest(half.to_float(half.nearest(value))),
                Encoding::Tiny => scalar.nearest(tiny_float(value, i32::from(bits) - 5)),
                Encoding::Unorm | Encoding::Snorm => {
                    scalar.nearest(widen(normalise(value, bits, signed), bits, signed))
                }
                Encoding::Integer if scalar.class == Class::Signed => {
                    let limit = field.sign_bit() as i64;
                    scalar.to_signed(lane).clamp(-limit, limit - 1) as u64 & scalar.mask()
                }
                Encoding::Integer => lane.min(field.mask()),
            }
        })
    }

    /// The gap between neighbouring values of the first three channels.
    pub fn precision(&self) -> Precision {
        let (encoding, widths) = self.channels();
        let bits = i32::from(widths[widths.len().min(3) - 1]);
        let float = |fraction: i32| (libm::scalbn(1.0, -14 - fraction), libm::scalbn(1.0, -fraction));
        let (absolute, relative) = match encoding {
            Encoding::Full | Encoding::Integer => (0.0, 0.0),
            Encoding::Half => float(10),
            Encoding::Tiny => float(bits - 5),
            Encoding::Unorm | Encoding::Snorm => (widen(1, bits as u8, encoding == Encoding::Snorm), 0.0),
        };
        Precision { absolute, relative }
    }
}

fn largest(bits: u8, signed: bool) -> f64 {
    (Scalar::int(bits).mask() >> u8::from(signed)) as f64
}

/// A float as a normalised integer of this width.
pub(super) fn normalise(value: f64, bits: u8, signed: bool) -> u64 {
    let scaled = value.clamp(if signed { -1.0 } else { 0.0 }, 1.0) * largest(bits, signed);
    (scaled as f32).round_ties_even() as i64 as u64 & Scalar::int(bits).mask()
}

/// The float that a normalised integer stands for.
pub(super) fn widen(field: u64, bits: u8, signed: bool) -> f64 {
    let whole = if signed { Scalar::int(bits).to_signed(field) } else { field as i64 };
    (whole as f64 / largest(bits, signed)).max(-1.0)
}

/// The nearest unsigned float with five bits of exponent and so many of fraction.
fn tiny_float(value: f64, fraction: i32) -> f64 {
    if value.is_nan() || value == f64::INFINITY {
        return value;
    }
    let step = |value: f64| libm::scalbn(1.0, libm::ilogb(value).clamp(-14, 15) - fraction);
    let value = value.clamp(0.0, 65536.0 - step(65536.0)).abs();
    (value / step(value)).round_ties_even() * step(value)
}
