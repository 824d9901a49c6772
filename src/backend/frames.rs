//! Places the variables that lie in memory of the shader's own.

use super::Result;
use super::shader::Shader;
use super::vectorise::Access;
use crate::ir::spv::StorageClass;
use crate::ir::{GlobalId, Kind};
use hashbrown::HashMap;

/// Where variables lie in shared memory, in scratch and in the constant data.
#[derive(Default)]
pub struct Frames {
    places: HashMap<GlobalId, u32>,
    pub lds_bytes: u32,
    pub scratch_bytes: u32,
    pub constant_data: Vec<u8>,
}

impl Frames {
    /// The offset of an access from the start of its kind of memory.
    pub fn offset(&mut self, shader: &Shader, access: &Access) -> Result<u32> {
        let (Kind::Global(id), 1..) = (shader.function[access.root].kind, access.located.unit) else {
            return self.block_offset(shader, access);
        };
        if !self.places.contains_key(&id) {
            let (global, unit) = (&shader.declarations.globals[id], access.located.unit);
            let bytes = shader.bytes_of(id, unit)?;
            let start = match (access.storage, global.raw.operands.get(1)) {
                (StorageClass::Private, Some(table)) => {
                    let (start, (_, words)) = (self.constant_data.len(), shader.layout.operand(table)?);
                    self.constant_data.extend(
                        words.iter().flat_map(|word| word.to_le_bytes().into_iter().take(unit.into())),
                    );
                    self.constant_data.resize(start + bytes as usize, 0);
                    start as u32
                }
                (storage, _) => {
                    let end = if storage == StorageClass::Workgroup {
                        &mut self.lds_bytes
                    } else {
                        &mut self.scratch_bytes
                    };
                    std::mem::replace(end, end.saturating_add(bytes))
                }
            };
            self.places.insert(id, start);
        }
        Ok(self.places[&id].wrapping_add(access.offset))
    }

    /// Shared variables with an explicit layout all start at 0.
    fn block_offset(&mut self, shader: &Shader, access: &Access) -> Result<u32> {
        if let (Some((StorageClass::Workgroup, ty)), Kind::Global(id)) =
            (shader.declarations.pointee(shader.function[access.root].ty), shader.function[access.root].kind)
            && self.places.insert(id, 0).is_none()
        {
            let (_, bytes) = shader.layout.runs([ty].into_iter(), |_, _| 0)?;
            self.lds_bytes = self.lds_bytes.max(bytes as u32);
        }
        Ok(access.offset)
    }
}
