//! What the emulators share: how a draw is fed and its outputs collected, float rounding, and the comparison with
//! the interpreter.

mod check;
pub(crate) mod draw;
pub(crate) mod float;

pub use check::Comparison;

use crate::interp::{self, Inputs, Outputs, Texel, Texture};
use crate::ir::{Module, spv};

/// The order in which the waves or threads of a workgroup run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Schedule {
    /// Each runs to its next barrier before the next starts, which shows a missing barrier.
    #[default]
    InTurn,
    /// The one that is furthest behind runs to its next memory access, much as in the interpreter.
    LockStep,
}

/// Machine code, and the entry point that gives types to its inputs and outputs.
pub struct Shader<'s, D> {
    /// The encoded instructions.
    pub code: &'s [u32],
    /// How to launch them.
    pub description: &'s D,
    /// The module that they stand for.
    pub module: &'s Module,
    /// The entry point's index in it.
    pub entry: usize,
}

impl<D> Clone for Shader<'_, D> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<D> Copy for Shader<'_, D> {}

/// A target's description of a program, which its emulator can launch.
pub trait Emulated: Sized {
    /// Why a program could not be run to its end.
    type Error: std::error::Error + From<interp::Error> + Send + Sync + 'static;

    /// How many invocations run together.
    fn subgroup_size(&self) -> u32;

    /// How many invocations a workgroup has; 1 outside compute shaders.
    fn workgroup_size(&self) -> u32;

    /// Whether the code takes 32-bit denormals for zeros.
    fn flushes_denormals(shader: &Shader<Self>) -> bool;

    /// Changes the inputs that only this chip cannot be given.
    fn restrict(_shader: &Shader<Self>, _inputs: &mut Inputs) {}

    /// Does the work of [`Shader::run`].
    fn launch(shader: &Shader<Self>, inputs: &Inputs, schedule: Schedule) -> Result<Outputs, Self::Error>;
}

impl<D: Emulated> Shader<'_, D> {
    /// Runs the code, and gives what it wrote. Subgroups are whole waves or threads, whatever the inputs say.
    pub fn run(&self, inputs: &Inputs, schedule: Schedule) -> Result<Outputs, D::Error> {
        D::launch(self, inputs, schedule)
    }
}

/// The size of a level, with the layers after it, and last the number of levels.
pub(crate) fn sizes(Texture { image, ty, .. }: &Texture, level: i64) -> Texel {
    let mut sizes = [0, 0, 0, image.levels.into()];
    if (0..image.levels.into()).contains(&level) {
        let layers = image.layers / if ty.dim == spv::Dim::DimCube { 6 } else { 1 };
        let axes = image.level_size(level as u8).into_iter().take(ty.axes()).chain([layers.into(), 0]);
        sizes[..3].iter_mut().zip(axes).for_each(|(size, axis)| *size = axis as u64);
    }
    sizes
}

/// The lanes in a mask, lowest first.
pub(crate) fn lanes_of(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        lane
    })
}

/// The `count` lowest bits.
pub(crate) fn ones(count: u32) -> u64 {
    u64::MAX.checked_shr(64 - count.min(64)).unwrap_or(0)
}

/// The `width` lowest bits of a value, as a signed number.
pub(crate) fn signed(value: u64, width: u32) -> i64 {
    if width == 0 { 0 } else { (value << (64 - width)) as i64 >> (64 - width) }
}

/// The part of `size` bytes at an offset that lies within `bytes`.
pub(crate) fn within(bytes: &mut [u8], offset: u64, size: usize) -> &mut [u8] {
    let start = offset.min(bytes.len() as u64) as usize;
    let end = (start + size).min(bytes.len());
    &mut bytes[start..end]
}

/// Little-endian bytes as a number.
pub(crate) fn load(bytes: &[u8]) -> u64 {
    bytes.iter().rfold(0, |value, &byte| value << 8 | u64::from(byte))
}

/// Fills bytes with the lowest of a number.
pub(crate) fn store(bytes: &mut [u8], value: u64) {
    bytes.iter_mut().zip(value.to_le_bytes()).for_each(|(byte, new)| *byte = new);
}
