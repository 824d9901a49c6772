//! Floats of each width. Values are held as `f64`, and rounded once to the result's width.

use super::ones;
use crate::target::convention::FloatMode;
use half::f16;

/// A width of float, and the mode in force for it.
#[derive(Clone, Copy)]
pub struct Precision {
    bits: u32,
    pub fraction: i32,
    least_exponent: i32,
    pub mode: FloatMode,
}

impl Precision {
    pub fn new(bits: u32, mode: FloatMode) -> Self {
        let (fraction, least_exponent) = match bits {
            16 => (10, -14),
            64 => (52, -1022),
            _ => (23, -126),
        };
        Self { bits, fraction, least_exponent, mode }
    }

    pub fn rounding_to_zero(self) -> Self {
        Self { mode: FloatMode { round_to_zero: true, ..self.mode }, ..self }
    }

    /// Whether the emulator can round as the mode says.
    pub fn is_modelled(self) -> bool {
        self.bits < 64 || !self.mode.round_to_zero
    }

    pub fn sign(self) -> u64 {
        1 << (self.bits - 1)
    }

    pub fn exponent_field(self, bits: u64) -> u64 {
        (bits & ones(self.bits - 1)) >> self.fraction
    }

    pub fn flushed(self, bits: u64) -> u64 {
        if self.mode.flush_denormals && self.exponent_field(bits) == 0 { bits & self.sign() } else { bits }
    }

    pub fn read(self, bits: u64) -> f64 {
        match (self.flushed(bits), self.bits) {
            (bits, 16) => f16::from_bits(bits as u16).to_f64(),
            (bits, 32) => f32::from_bits(bits as u32).into(),
            (bits, _) => f64::from_bits(bits),
        }
    }

    pub fn round(self, value: f64) -> u64 {
        self.flushed(match self.bits {
            _ if value.is_nan() => ones(self.bits - 1) & !ones(self.fraction as u32 - 1),
            64 => value.to_bits(),
            32 if !self.mode.round_to_zero => (value as f32).to_bits().into(),
            32 => (self.nearest_on_grid(value) as f32).to_bits().into(),
            _ => f16::from_f64(self.nearest_on_grid(value)).to_bits().into(),
        })
    }

    fn nearest_on_grid(self, value: f64) -> f64 {
        if value.is_infinite() || value == 0.0 {
            return value;
        }
        let step = libm::scalbn(1.0, libm::ilogb(value).max(self.least_exponent) - self.fraction);
        if !self.mode.round_to_zero {
            return (value / step).round_ties_even() * step;
        }
        let largest = libm::scalbn(2.0 - libm::scalbn(1.0, -self.fraction), 1 - self.least_exponent);
        ((value / step).trunc() * step).clamp(-largest, largest)
    }

    /// `a * b + c`, such that rounding it to this width rounds the exact value.
    pub fn fused(self, a: f64, b: f64, c: f64) -> f64 {
        if self.bits == 64 {
            return libm::fma(a, b, c);
        }
        let (product, sum) = (a * b, a * b + c);
        let (large, small) = if product.abs() < c.abs() { (c, product) } else { (product, c) };
        let lost = small - (sum - large);
        if lost == 0.0 || !sum.is_finite() || sum.to_bits() & 1 == 1 {
            sum
        } else if lost > 0.0 {
            sum.next_up()
        } else {
            sum.next_down()
        }
    }
}

/// The smaller, where -0 is below +0 and a NaN loses.
pub fn minimum(a: f64, b: f64) -> f64 {
    if a.is_nan() || b < a || a == b && b.is_sign_negative() { b } else { a }
}

/// The larger, where +0 is above -0 and a NaN loses.
pub fn maximum(a: f64, b: f64) -> f64 {
    -minimum(-a, -b)
}
