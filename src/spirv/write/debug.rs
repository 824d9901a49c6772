//! Writes debug information around what has been optimised away.

use super::Writer;
use crate::ir::{Declarations, GlobalId, Operand, Raw, Type, spv};
use crate::spirv::debug_info::{self, Set};
use cranelift_entity::EntitySet;

/// The extensions that only non-semantic instructions need.
pub const EXTENSIONS: [&str; 2] = ["SPV_KHR_non_semantic_info", "SPV_KHR_relaxed_extended_instruction"];

/// The non-semantic instructions that name a function, or another of these.
pub fn late_remarks(declarations: &Declarations) -> EntitySet<GlobalId> {
    let mut late = EntitySet::new();
    for (id, global) in &declarations.globals {
        let is_late = |operand: &Operand| match *operand {
            Operand::Global(other) => late.contains(other),
            _ => matches!(operand, Operand::Function(_)),
        };
        if global.raw.operands.iter().any(is_late) && Set::of(&global.raw, declarations) == Set::NonSemantic {
            late.insert(id);
        }
    }
    late
}

impl Writer<'_> {
    /// The id for an operand of the debug instruction `global`, if that is not simply the operand's own.
    pub(super) fn debug_operand(
        &mut self,
        global: GlobalId,
        raw: &Raw,
        set: Set,
        operand: &Operand,
    ) -> Option<u32> {
        let globals = &self.module.declarations.globals;
        let may_look_ahead = set == Set::OpenClDebug || raw.opcode == spv::Op::ExtInstWithForwardRefsKHR;
        match *operand {
            Operand::Function(function) if self.functions[function] == 0 => self.debug_none(raw),
            Operand::Global(other) if self.globals[other] != 0 => None,
            Operand::Global(variable) if globals[variable].storage().is_some() => self.debug_none(raw),
            // Cycles are broken where the input broke them.
            Operand::Global(later) if may_look_ahead && later > global => {
                let raw = &globals[later].raw;
                if !debug_info::is_extended(raw.opcode) || raw.literal(1) == Some(debug_info::NONE) {
                    return None;
                }
                let id = self.promised.get(&later).copied().unwrap_or_else(|| self.new_id());
                self.promised.insert(later, id);
                Some(id)
            }
            _ => None,
        }
    }

    /// `DebugInfoNone`, in the set of `raw`.
    fn debug_none(&mut self, raw: &Raw) -> Option<u32> {
        let Some(&Operand::Global(set)) = raw.operands.first() else { return None };
        let set = self.global(set);
        if !self.debug_nones.contains_key(&set) {
            let none = self.declare(spv::Op::ExtInst, Type::Void, &[set, debug_info::NONE]);
            self.debug_nones.insert(set, none);
        }
        Some(self.debug_nones[&set])
    }
}
