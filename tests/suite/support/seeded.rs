//! Seeded choices.

use quickcheck::{Arbitrary, Gen};

pub fn pick<T: Copy>(g: &mut Gen, items: &[T]) -> T {
    *g.choose(items).unwrap()
}

pub fn below(g: &mut Gen, end: u32) -> u32 {
    (u32::arbitrary(g).wrapping_mul(0x9e37_79b9) >> 8) % end
}

pub fn sometimes(g: &mut Gen) -> bool {
    below(g, 4) == 0
}

/// A seeded word that is often small or at the end of some range.
pub fn word(seed: u64) -> u32 {
    let bits = bits(seed);
    let edges = [0, 1, u32::MAX, 1 << 31, (1 << 31) - 1, 0xffff, 0x8000, 31, 32];
    [edges[(bits >> 8) as usize % edges.len()], (bits >> 8) as u32 % 40, (bits >> 8) as u32]
        [(bits % 4).min(2) as usize]
}

/// Seeded bits.
pub fn bits(seed: u64) -> u64 {
    (0..3).fold(seed, |bits, _| (bits ^ bits >> 29).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15)) >> 1
        ^ seed << 63
}
