//! Reads debug information and other non-semantic instructions, none of which may shape the code.

use super::body::Body;
use super::{Def, Reader, Result};
use crate::ir::{Location, Operand, Raw, Type, spv};
use crate::spirv::debug_info::{self, Set};
use crate::spirv::decode::Instruction;
use hashbrown::HashSet;

impl Reader<'_> {
    /// Debug information may name ids that nothing defines.
    fn def(&self, id: u32) -> Def {
        self.defs.get(id as usize).copied().unwrap_or(Def::Unknown)
    }

    /// Drops the non-semantic instructions outside functions that describe a function that may be inlined.
    /// Gives those that describe an entry point, which are written after all the code.
    pub(super) fn drop_stale_remarks(&mut self, outside: &[u32]) -> HashSet<u32> {
        let instructions = outside.iter().map(|&at| &self.instructions[at as usize]);
        let entries = instructions.clone().filter(|instruction| instruction.opcode == spv::Op::EntryPoint);
        let entries: HashSet<u32> = entries.map(|entry| entry.operands[1]).collect();
        let mut late = HashSet::new();
        for remark in instructions.filter(|instruction| instruction.set == Set::NonSemantic) {
            let ids = || remark.operands[2..].iter();
            if ids().any(|id| !entries.contains(id) && self.is_unnameable(*id)) {
                self.defs[remark.id as usize] = Def::Dropped;
            } else if ids().any(|id| entries.contains(id) || late.contains(id)) {
                late.insert(remark.id);
            }
        }
        late
    }

    fn is_unnameable(&self, id: u32) -> bool {
        matches!(self.def(id), Def::Function(_) | Def::Dropped)
    }

    /// An id in debug information, or in another non-semantic instruction outside functions.
    pub(super) fn remark_operand(&mut self, remark: &Instruction, id: u32) -> Result<Operand> {
        match self.def(id) {
            Def::Function(function) => Ok(Operand::Function(function)),
            Def::Unknown | Def::Dropped | Def::Label(_) | Def::Local { .. } if remark.set.is_debug() => {
                let set = remark.operands[0];
                if !self.debug_nones.contains_key(&set) {
                    let operands = vec![self.operand(set)?, Operand::Literal(debug_info::NONE)];
                    let none = self.add_global(Raw { opcode: spv::Op::ExtInst, operands }, Type::Void);
                    self.debug_nones.insert(set, none);
                }
                Ok(Operand::Global(self.debug_nones[&set]))
            }
            _ => self.operand(id),
        }
    }
}

impl Body<'_, '_> {
    pub(super) fn locate(&mut self, change: impl FnOnce(&mut Location)) {
        change(&mut self.location);
        let locations = &mut self.reader.module.declarations.locations;
        let is_known = self.location != Location::default();
        self.location_id = is_known.then(|| locations.intern(self.location.clone())).into();
    }

    /// Takes an instruction if it is no part of the code, and says whether it was.
    pub(super) fn read_remark(&mut self, instruction: &Instruction) -> Result<bool> {
        let mut raw = |is_set: bool| is_set.then(|| self.reader.raw(instruction, 0)).transpose();
        match (instruction.opcode, instruction.set) {
            (spv::Op::Nop, _) => {}
            (opcode @ (spv::Op::Line | spv::Op::NoLine), _) => {
                let line = raw(opcode == spv::Op::Line)?;
                self.locate(|location| location.line = line);
            }
            (_, Set::ShaderDebug | Set::OpenClDebug) => match instruction.operands[1..] {
                [number @ (debug_info::LINE | debug_info::NO_LINE), ..] => {
                    let line = raw(number == debug_info::LINE)?;
                    self.locate(|location| location.debug_line = line);
                }
                [number @ (debug_info::SCOPE | debug_info::NO_SCOPE), ..] => {
                    let scope = raw(number == debug_info::SCOPE)?;
                    self.locate(|location| location.debug_scope = scope);
                }
                [debug_info::FUNCTION_DEFINITION, description, function] => {
                    // An inliner may have copied its callee's definition here.
                    if let (Def::Global(description), true) =
                        (self.reader.def(description), function == self.id)
                    {
                        self.function.debug = Some(description);
                    }
                }
                // Following variables would keep them alive, and so change the code. Declarations are read
                // with those outside functions.
                _ => {}
            },
            (_, Set::NonSemantic)
                if instruction.operands[2..].iter().any(|&id| self.reader.is_unnameable(id)) =>
            {
                self.reader.defs[instruction.id as usize] = Def::Dropped;
            }
            _ => return Ok(false),
        }
        Ok(true)
    }
}
