//! Replacing one value by another.

use crate::ir::Value;
use cranelift_entity::SecondaryMap;
use cranelift_entity::packed_option::PackedOption;

/// Replacements for values. Every use follows its definition in program order, so a pass applies them as it
/// walks forwards.
#[derive(Default)]
pub struct Renames(SecondaryMap<Value, PackedOption<Value>>);

impl Renames {
    /// Later uses of `old` become `new`, which must itself be final.
    pub fn set(&mut self, old: Value, new: Value) {
        self.0[old] = new.into();
    }

    /// What stands for `value`.
    pub fn get(&self, value: Value) -> Value {
        self.0[value].expand().unwrap_or(value)
    }

    /// Replaces each of `values`.
    pub fn apply(&self, values: &mut [Value]) {
        values.iter_mut().for_each(|value| *value = self.get(*value));
    }
}
