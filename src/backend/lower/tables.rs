//! Finds out which memory is never written.

use crate::ir::{ConstId, Declarations, Effect, FuncId, Function, Global, GlobalId, Kind, Value, spv};
use hashbrown::{HashMap, HashSet};

/// A variable of the source.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Root {
    Global(GlobalId),
    Local(Value),
}

#[derive(Default)]
pub struct Survey {
    /// The variables that are written, with the constant if that is all they are ever given.
    written: HashMap<Root, Option<ConstId>>,
    /// The bindings whose buffers are written or must be read afresh.
    changing: HashSet<[Option<u32>; 2]>,
    /// Pointers are passed to calls, so nothing is known.
    is_blind: bool,
    pub writes_buffers: bool,
    /// The variable that holds each constant table.
    pub tables: HashMap<ConstId, GlobalId>,
}

fn binding(global: &Global) -> [Option<u32>; 2] {
    [spv::Decoration::DescriptorSet, spv::Decoration::Binding].map(|which| global.decoration(which))
}

impl Survey {
    pub fn of(functions: &HashMap<FuncId, Function>, declarations: &Declarations) -> Self {
        let mut survey = Self { is_blind: functions.len() > 1, ..Self::default() };
        survey.writes_buffers = survey.is_blind;
        for function in functions.values() {
            function.body.for_each_inst(&mut |value| {
                let inst = &function[value];
                match inst.kind {
                    Kind::Store => {
                        let is_whole = function.pointer_root(inst.args[0]) == inst.args[0];
                        let constant = match function[inst.args[1]].kind {
                            Kind::Const(id) if is_whole => Some(id),
                            _ => None,
                        };
                        survey.write(function, declarations, inst.args[0], constant);
                    }
                    Kind::Intrinsic(id) if declarations.intrinsics[id].effect >= Effect::Shared => {
                        let intrinsic = &declarations.intrinsics[id];
                        survey.writes_buffers |= intrinsic.raw.opcode == spv::Op::ImageWrite;
                        let is_plain_load = intrinsic.raw.opcode == spv::Op::Load
                            && !super::memory::asks_for_coherence(intrinsic);
                        for &arg in inst.args.iter().filter(|_| !is_plain_load) {
                            survey.write(function, declarations, arg, None);
                        }
                    }
                    _ => {}
                }
            });
        }
        survey
    }

    fn write(
        &mut self,
        function: &Function,
        declarations: &Declarations,
        to: Value,
        constant: Option<ConstId>,
    ) {
        use spv::StorageClass::{Image, PhysicalStorageBuffer, StorageBuffer, Uniform};
        let Some((storage, _)) = declarations.pointee(function[to].ty) else { return };
        self.writes_buffers |= matches!(storage, StorageBuffer | PhysicalStorageBuffer | Uniform | Image);
        let root = function.pointer_root(to);
        let root = match function[root].kind {
            Kind::Global(id) => {
                self.changing.insert(binding(&declarations.globals[id]));
                Root::Global(id)
            }
            Kind::Variable => Root::Local(root),
            _ => {
                self.is_blind |= !matches!(storage, Image | PhysicalStorageBuffer);
                return;
            }
        };
        let known = self.written.entry(root).or_insert(constant);
        *known = known.filter(|_| *known == constant);
    }

    /// The one constant that a variable holds whenever it holds anything.
    pub fn constant(&self, root: Root, initialiser: Option<ConstId>) -> Option<ConstId> {
        let stored = self.written.get(&root).copied().unwrap_or(initialiser);
        stored.filter(|_| !self.is_blind && (initialiser.is_none() || initialiser == stored))
    }

    /// Whether the shader may write a buffer through this binding.
    pub fn is_written(&self, buffer: &Global) -> bool {
        self.is_blind || self.changing.contains(&binding(buffer))
    }
}
