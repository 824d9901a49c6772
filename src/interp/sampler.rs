//! Samplers: addressing, the choice of mip level, filtering and depth comparison.

use super::image::Texel;
use super::{Image, ImageType};
use crate::ir::Class;
use crate::ir::spv::Dim;
use serde::{Deserialize, Serialize};

/// How neighbouring texels or levels are combined.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Filter {
    /// The nearest is taken.
    Nearest,
    /// They are blended. Images of integers take the nearest all the same.
    #[default]
    Linear,
}

/// What lies beyond the edge of an image.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Address {
    /// The image again.
    #[default]
    Repeat,
    /// The image, flipped each time.
    Mirror,
    /// The texel at the edge.
    Clamp,
    /// Transparent black.
    Border,
}

/// How the reference value must stand to a texel for a depth comparison to pass.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Compare {
    /// `<`
    Less,
    /// `<=`
    #[default]
    LessOrEqual,
    /// `==`
    Equal,
    /// `!=`
    NotEqual,
    /// `>=`
    GreaterOrEqual,
    /// `>`
    Greater,
}

/// The state of a sampler. The default is trilinear and repeats.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Sampler {
    /// The filter within a level.
    pub filter: Filter,
    /// The filter between levels.
    pub mipmap: Filter,
    /// The addressing of every axis. Cubes are seamless instead.
    pub address: Address,
    /// The depth comparison.
    pub compare: Compare,
    /// Takes the logarithm of the squared footprint as linear between powers of two, as lavapipe does.
    pub approximate_lod: bool,
}

/// Where to sample.
#[derive(Clone, Copy, Debug, Default)]
pub struct Lookup {
    /// The normalised coordinates, or a cube's direction.
    pub point: [f64; 3],
    /// The array layer, before rounding.
    pub layer: f64,
    /// Texels to add to the coordinates.
    pub offset: [i64; 3],
    /// The reference value of a depth comparison.
    pub reference: Option<f64>,
}

/// An image and the means to sample it.
#[derive(Clone, Copy, Debug)]
pub struct Texture<'i> {
    /// The texels.
    pub image: &'i Image,
    /// How the shader sees them.
    pub ty: ImageType,
    /// The sampler.
    pub sampler: Sampler,
}

/// From here on every 32-bit float is an even number, so all such coordinates wrap to the same place.
const FAR: f64 = (1 << 24) as f64;

/// For each face of a cube, the axis and sign of its s, its t and its normal.
const FACES: [[(usize, f64); 3]; 6] = [
    [(2, -1.0), (1, -1.0), (0, 1.0)],
    [(2, 1.0), (1, -1.0), (0, -1.0)],
    [(0, 1.0), (2, 1.0), (1, 1.0)],
    [(0, 1.0), (2, -1.0), (1, -1.0)],
    [(0, 1.0), (1, -1.0), (2, 1.0)],
    [(0, -1.0), (1, -1.0), (2, -1.0)],
];

fn face_of(direction: [f64; 3]) -> usize {
    let [x, y, z] = direction.map(f64::abs);
    let axis = if z >= x && z >= y { 2 } else { usize::from(y >= x) };
    2 * axis + usize::from(direction[axis] < 0.0)
}

fn towards_face(face: usize, vector: [f64; 3]) -> [f64; 3] {
    FACES[face].map(|(axis, sign)| sign * vector[axis])
}

/// The face that a direction meets, and the normalised coordinates there.
fn project(direction: [f64; 3]) -> (usize, [f64; 3]) {
    let face = face_of(direction);
    let [s, t, major] = towards_face(face, direction);
    (face, [0.5 * s / major + 0.5, 0.5 * t / major + 0.5, 0.0])
}

/// One level of one layer or face, as a lookup sees it.
struct Plane<'t> {
    texture: &'t Texture<'t>,
    lookup: &'t Lookup,
    level: u8,
    face: usize,
    /// The point, in texels.
    point: [f64; 3],
}

impl Texture<'_> {
    /// The number of the sample at integer coordinates, whose last is the layer or face if there are several.
    pub fn locate(&self, at: [i64; 4], level: i64, sample: i64) -> Option<usize> {
        let axes = self.ty.axes();
        let layer = if self.ty.arrayed || self.ty.dim == Dim::DimCube { at[axes] } else { 0 };
        self.image.locate(
            std::array::from_fn(|axis| if axis < axes { at[axis] } else { 0 }),
            layer,
            level,
            sample,
        )
    }

    /// The level of detail, before any clamp, for the derivatives of the point along x and y.
    pub fn level_of_detail(&self, point: [f64; 3], gradients: [[f64; 3]; 2]) -> f64 {
        let size = self.image.level_size(0);
        let [x, y] = gradients.map(|mut gradient| {
            if self.ty.dim == Dim::DimCube {
                let [[s, t, major], [ds, dt, dmajor]] =
                    [point, gradient].map(|v| towards_face(face_of(point), v));
                gradient =
                    [(s, ds), (t, dt), (0.0, 0.0)].map(|(c, dc)| 0.5 * (dc - c * dmajor / major) / major);
            }
            (0..self.ty.axes()).map(|axis| gradient[axis] * size[axis] as f64).map(|d| d * d).sum::<f64>()
        });
        match libm::frexp(x.max(y)) {
            (fraction, exponent) if self.sampler.approximate_lod && fraction > 0.0 => {
                0.5 * (f64::from(exponent) - 2.0 + 2.0 * fraction)
            }
            _ => 0.5 * libm::log2(x.max(y)),
        }
    }

    /// The level, perhaps between two, that a level of detail leads to.
    pub fn level(&self, level_of_detail: f64) -> f64 {
        let level = level_of_detail.max(0.0).min(self.image.levels.saturating_sub(1).into());
        if self.filters(self.sampler.mipmap) { level } else { (level - 0.5).ceil().abs() }
    }

    /// The filtered texel at a level of detail.
    pub fn sample(&self, lookup: &Lookup, level_of_detail: f64) -> Texel {
        let level = self.level(level_of_detail);
        let near = self.plane(lookup, level as u8);
        if self.ty.scalar.class != Class::Float {
            return near.texel(near.corner(0.0).0);
        }
        let mut colour = near.filtered();
        if level.fract() > 0.0 {
            colour = blend(colour, self.plane(lookup, level as u8 + 1).filtered(), level.fract());
        }
        colour.map(|channel| self.ty.scalar.nearest(channel))
    }

    /// One channel of each of the four texels that linear filtering would use in the first level.
    pub fn gather(&self, lookup: &Lookup, channel: usize) -> Texel {
        let plane = self.plane(lookup, 0);
        let ([x, y, _], _) = plane.corner(0.5);
        [(0, 1), (1, 1), (1, 0), (0, 0)]
            .map(|(right, down)| plane.texel([x + right, y + down, 0])[channel % 4])
    }

    fn filters(&self, filter: Filter) -> bool {
        filter == Filter::Linear && self.ty.scalar.class == Class::Float
    }

    fn plane<'t>(&'t self, lookup: &'t Lookup, level: u8) -> Plane<'t> {
        let (face, point) =
            if self.ty.dim == Dim::DimCube { project(lookup.point) } else { (0, lookup.point) };
        let size = self.image.level_size(level);
        let point = std::array::from_fn(|axis| match point[axis].clamp(-FAR, FAR) * size[axis] as f64 {
            at if at.is_nan() => 0.0,
            at => at + f64::from(lookup.offset[axis] as i32),
        });
        Plane { texture: self, lookup, level, face, point }
    }
}

fn blend(a: [f64; 4], b: [f64; 4], share: f64) -> [f64; 4] {
    if share == 0.0 { a } else { std::array::from_fn(|at| a[at] * (1.0 - share) + b[at] * share) }
}

impl Plane<'_> {
    /// The texel that holds the point less `shift`, and how far into it that lies.
    fn corner(&self, shift: f64) -> ([i64; 3], [f64; 3]) {
        let used = |axis| if axis < self.texture.ty.axes() { self.point[axis] - shift } else { 0.0 };
        let point: [f64; 3] = std::array::from_fn(used);
        (point.map(|at| at.floor() as i64), point.map(|at| at - at.floor()))
    }

    fn filtered(&self) -> [f64; 4] {
        let Texture { ty, sampler, .. } = self.texture;
        let linear = self.texture.filters(sampler.filter);
        let (corner, shares) = self.corner(if linear { 0.5 } else { 0.0 });
        self.blended(corner, if linear { &shares[..ty.axes()] } else { &[] })
    }

    fn blended(&self, corner: [i64; 3], shares: &[f64]) -> [f64; 4] {
        let Some((&share, rest)) = shares.split_last() else { return self.floats(corner) };
        let mut next = corner;
        next[rest.len()] += 1;
        blend(self.blended(corner, rest), self.blended(next, rest), share)
    }

    fn floats(&self, at: [i64; 3]) -> [f64; 4] {
        self.texel(at).map(|lane| self.texture.ty.scalar.to_float(lane))
    }

    /// A texel whose coordinates may lie beyond the edge.
    fn texel(&self, at: [i64; 3]) -> Texel {
        let Texture { image, ty, sampler } = self.texture;
        let size = image.level_size(self.level);
        if ty.dim != Dim::DimCube {
            let wrap = |axis: usize| match (at[axis], size[axis], sampler.address) {
                (at, size, Address::Repeat) => at.rem_euclid(size),
                (at, size, Address::Mirror) => at.rem_euclid(2 * size).min((-1 - at).rem_euclid(2 * size)),
                (at, size, Address::Clamp) => at.clamp(0, size - 1),
                (at, _, Address::Border) => at,
            };
            return self.fetch(std::array::from_fn(wrap), 0);
        }
        let inside: [i64; 3] = std::array::from_fn(|axis| at[axis].clamp(0, size[axis] - 1));
        if inside == at {
            return self.fetch(inside, self.face);
        }
        if inside[0] != at[0] && inside[1] != at[1] && ty.scalar.class == Class::Float {
            // Only three texels meet at a corner of a cube.
            let [a, b, c] = [inside, [at[0], inside[1], 0], [inside[0], at[1], 0]].map(|at| self.floats(at));
            return std::array::from_fn(|at| ty.scalar.nearest((a[at] + b[at] + c[at]) / 3.0));
        }
        let centre = |axis: usize| (2 * at[axis] + 1) as f64 / size[axis] as f64 - 1.0;
        let mut direction = [0.0; 3];
        for ((axis, sign), length) in FACES[self.face].into_iter().zip([centre(0), centre(1), 1.0]) {
            direction[axis] = sign * length;
        }
        let (face, point) = project(direction);
        self.fetch(
            std::array::from_fn(|axis| ((point[axis] * size[axis] as f64) as i64).min(size[axis] - 1)),
            face,
        )
    }

    fn fetch(&self, at: [i64; 3], face: usize) -> Texel {
        let Texture { image, ty, sampler } = self.texture;
        let faces = if ty.dim == Dim::DimCube { 6 } else { 1 };
        let layer =
            (self.lookup.layer.round_ties_even() as i64).min(i64::from(image.layers) / faces - 1).max(0);
        let texel = image.read(ty, image.locate(at, layer * faces + face as i64, self.level.into(), 0));
        let Some(reference) = self.lookup.reference else { return texel };
        let depth = ty.scalar.to_float(texel[0]);
        let passes = match sampler.compare {
            Compare::Less => reference < depth,
            Compare::LessOrEqual => reference <= depth,
            Compare::Equal => reference == depth,
            Compare::NotEqual => reference != depth,
            Compare::GreaterOrEqual => reference >= depth,
            Compare::Greater => reference > depth,
        };
        [ty.scalar.nearest(passes.into()); 4]
    }
}
