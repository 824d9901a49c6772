//! What any back end asks of a lowered module.

use super::Result;
use crate::Error;
use crate::interp::interface::{Descriptor, Field};
use crate::interp::layout::Layout;
use crate::interp::{ImageType, Slot};
use crate::ir::spv::{self, StorageClass};
use crate::ir::{Block, Declarations, Function, GlobalId, Inst, Kind, Module, Stmt, Type, Value};
use hashbrown::HashMap;

/// The opcode of an intrinsic.
pub fn opcode_of(declarations: &Declarations, inst: &Inst) -> Option<spv::Op> {
    let Kind::Intrinsic(id) = inst.kind else { return None };
    Some(declarations.intrinsics[id].raw.opcode)
}

/// Whether the entry point of a lowered module has a float mode for this width.
pub fn has_mode(module: &Module, mode: spv::ExecutionMode, bits: u32) -> bool {
    module.entry_points[0]
        .modes
        .iter()
        .any(|raw| [0, 1].map(|at| raw.literal(at)) == [mode as u32, bits].map(Some))
}

/// The first literal of an intrinsic.
pub fn literal_of(declarations: &Declarations, inst: &Inst) -> u32 {
    let Kind::Intrinsic(id) = inst.kind else { return 0 };
    let raw = &declarations.intrinsics[id].raw;
    (0..raw.operands.len()).find_map(|at| raw.literal(at)).unwrap_or(0)
}

/// How many statements and exits a block has, nested ones included.
pub fn length(block: &Block) -> u32 {
    block.stmts.iter().map(statement_length).sum::<u32>() + 1
}

pub fn statement_length(stmt: &Stmt) -> u32 {
    stmt.blocks().iter().map(length).sum::<u32>() + 1
}

/// The function of a lowered module, with its variables.
pub struct Shader<'a> {
    pub function: &'a Function,
    pub declarations: &'a Declarations,
    pub layout: Layout<'a>,
    /// The parts of each stage variable that is read or written.
    pub fields: HashMap<GlobalId, Vec<Field>>,
}

impl<'a> Shader<'a> {
    pub fn of(module: &'a Module, layout: Layout<'a>) -> Result<Self> {
        let (function, declarations) =
            (&module.functions[module.entry_points[0].function], &module.declarations);
        let (mut used, mut fields) = (Vec::new(), HashMap::new());
        function.body.for_each_inst(&mut |value| {
            if let Some(Kind::Global(id)) = function[value].args.first().map(|&first| function[first].kind) {
                used.push(id);
            }
        });
        for id in used {
            let global = &declarations.globals[id];
            if matches!(global.storage(), Some(StorageClass::Input | StorageClass::Output))
                && !fields.contains_key(&id)
            {
                fields.insert(id, layout.fields(global)?);
            }
        }
        Ok(Self { function, declarations, layout, fields })
    }

    /// The room for a variable whose scalars take `unit` bytes each.
    pub fn bytes_of(&self, id: GlobalId, unit: u8) -> Result<u32> {
        let ty = self.declarations.pointee(self.declarations.globals[id].ty).map_or(Type::Void, |(_, ty)| ty);
        Ok((self.layout.words(ty)? as u32 * u32::from(unit)).next_multiple_of(16))
    }

    /// The slot of a scalar of a stage variable, and which scalar of the slot it is.
    pub fn slot(&self, id: GlobalId, word: u32) -> Result<(Slot, u32)> {
        let field = self.fields[&id]
            .iter()
            .find(|field| (field.word..field.word + field.count).contains(&(word as usize)));
        let field = field.ok_or_else(|| Error::Unsupported("a stage variable of this type".into()))?;
        Ok((field.slot, word - field.word as u32))
    }

    /// The same for a pointer to a scalar of an output.
    pub fn output(&self, pointer: Value) -> Result<(Slot, u32)> {
        let root = self.function.pointer_root(pointer);
        let (Kind::Global(id), Some((_, mut ty))) =
            (self.function[root].kind, self.declarations.pointee(self.function[root].ty))
        else {
            return Err(Error::Unsupported("a local variable that cannot be kept in registers".into()));
        };
        let mut word = 0;
        for &index in self.function[pointer].args.iter().skip(1) {
            let index = self.function.integer(index, self.declarations).unwrap_or(0);
            word += self.layout.word_of(ty, index)?.unwrap_or(0);
            ty = self.layout.member(ty, index)?;
        }
        self.slot(id, word as u32)
    }

    /// The type of the image that a handle, or a pointer to one, names.
    pub fn image_type(&self, handle: Value) -> Option<ImageType> {
        let ty = self.function[handle].ty;
        ImageType::of(self.declarations.pointee(ty).map_or(ty, |(_, pointee)| pointee), self.declarations)
    }

    /// The buffer or image that a pointer or a handle names, or else its sampler: the declaration, the pointer to
    /// it, and its index if it is in an array.
    pub fn resource(
        &self,
        mut handle: Value,
        wants_sampler: bool,
    ) -> Result<(Descriptor, Value, Option<Value>)> {
        let function = self.function;
        while !matches!(function[handle].kind, Kind::Global(_) | Kind::Access) {
            let is_pair = opcode_of(self.declarations, &function[handle]) == Some(spv::Op::SampledImage);
            let inner = function[handle].args.get(usize::from(is_pair && wants_sampler));
            handle = *inner
                .ok_or_else(|| Error::Unsupported("a descriptor that is chosen as the shader runs".into()))?;
        }
        let (args, root) = (&function[handle].args, function.pointer_root(handle));
        let declared = match function[root].kind {
            Kind::Global(id) if args.len() <= 2 && args.first().is_none_or(|&base| base == root) => {
                self.layout.descriptor(&self.declarations.globals[id])?
            }
            _ => None,
        };
        let declared = declared.ok_or_else(|| Error::Unsupported("this kind of descriptor".into()))?;
        Ok((declared, handle, args.get(1).copied()))
    }
}
