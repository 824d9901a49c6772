//! Where the parts of each type lie: among the words of a value, and among the bytes of a buffer.

use super::{Error, Result, Words};
use crate::deeper;
use crate::ir::spv::{self, Decoration};
use crate::ir::{Declarations, Scalar, Type, TypeId, TypeKind, decoration};
use std::cell::OnceCell;
use std::collections::BTreeMap;

/// The words of a pointer; see `memory::Pointer`.
pub const POINTER_WORDS: usize = 3;
/// The words of any other opaque value: an image and a sampler.
pub const HANDLE_WORDS: usize = 2;
/// The most words in one value or variable.
const MAX_WORDS: usize = 1 << 22;

/// The shapes of a module's types, once its specialisation constants are chosen. Filled in on demand.
pub struct Layout<'m> {
    pub declarations: &'m Declarations,
    pub(super) given: &'m BTreeMap<u32, serde_json::Value>,
    pub(super) constants: Vec<OnceCell<Words>>,
    types: Vec<OnceCell<Info>>,
}

/// The shape of a defined type.
#[derive(Default)]
pub struct Info {
    pub words: usize,
    /// The elements of an array, unless it is a runtime array.
    pub length: Option<u64>,
    /// The `ArrayStride` of an array or a pointer.
    pub stride: u64,
    /// Whether this is a buffer's struct, or an array of them.
    pub is_block: bool,
    members: Vec<Member>,
}

struct Member {
    word: usize,
    position: Position,
}

/// A place in a buffer, with the layout of any matrix that is there or around it.
#[derive(Clone, Copy, Default)]
pub struct Position {
    pub offset: u64,
    pub matrix_stride: u32,
    pub row_major: bool,
}

/// What a buffer holds at one place.
#[derive(Clone, Copy)]
pub enum Leaf {
    Scalar(Scalar),
    Address,
}

impl Leaf {
    pub fn scalar(self) -> Scalar {
        match self {
            Self::Scalar(scalar) => scalar,
            Self::Address => Scalar::int(64),
        }
    }
}

impl<'m> Layout<'m> {
    pub fn new(declarations: &'m Declarations, given: &'m BTreeMap<u32, serde_json::Value>) -> Self {
        let constants = declarations.globals.keys().map(|_| OnceCell::new()).collect();
        Self {
            declarations,
            given,
            constants,
            types: declarations.types.keys().map(|_| OnceCell::new()).collect(),
        }
    }

    pub fn info(&self, id: TypeId) -> Result<&Info> {
        let cell = &self.types[id.as_u32() as usize];
        if let Some(info) = cell.get() {
            return Ok(info);
        }
        let info = deeper(|| self.measure(id))?;
        Ok(cell.get_or_init(|| info))
    }

    fn measure(&self, id: TypeId) -> Result<Info> {
        let definition = &self.declarations.types[id];
        let find = |member, wanted| decoration(&definition.annotations, member, wanted);
        let mut info =
            Info { stride: find(None, Decoration::ArrayStride).unwrap_or(0).into(), ..Info::default() };
        match &definition.kind {
            TypeKind::Array { element, length } => {
                info.length = length.as_ref().map(|length| self.integer(length)).transpose()?;
                info.words = self.words(*element)?.saturating_mul(info.length.unwrap_or(0) as usize);
                info.is_block = self.is_block(*element)?;
            }
            TypeKind::Struct(members) => {
                info.is_block =
                    find(None, Decoration::Block).or(find(None, Decoration::BufferBlock)).is_some();
                for &ty in members {
                    info.members.push(Member { word: info.words, position: Position::default() });
                    info.words += self.words(ty)?;
                }
                for (member, which, literal) in
                    definition.annotations.iter().filter_map(|raw| raw.as_decoration())
                {
                    let Some(member) = member.and_then(|at| info.members.get_mut(at as usize)) else {
                        continue;
                    };
                    match which {
                        Decoration::Offset => member.position.offset = literal.into(),
                        Decoration::MatrixStride => member.position.matrix_stride = literal,
                        Decoration::RowMajor => member.position.row_major = true,
                        _ => {}
                    }
                }
            }
            TypeKind::Pointer { .. } => info.words = POINTER_WORDS,
            TypeKind::Opaque(raw) => match raw.opcode {
                spv::Op::TypeImage | spv::Op::TypeSampler | spv::Op::TypeSampledImage => {
                    info.words = HANDLE_WORDS
                }
                other => return Err(Error::Unsupported(format!("Op{other:?}"))),
            },
        }
        if info.words > MAX_WORDS { Err(Error::TooLarge("a type of over 4194304 scalars")) } else { Ok(info) }
    }

    /// How many words a value takes.
    pub fn words(&self, ty: Type) -> Result<usize> {
        Ok(match ty {
            Type::Void => 0,
            Type::Num(shape) => shape.lanes(),
            Type::Def(id) => self.info(id)?.words,
        })
    }

    pub fn is_block(&self, ty: Type) -> Result<bool> {
        Ok(matches!(ty, Type::Def(id) if self.info(id)?.is_block))
    }

    /// How many parts a type has; `None` for a runtime array.
    pub fn count(&self, ty: Type) -> Result<Option<u64>> {
        Ok(match (ty, self.declarations.kind(ty)) {
            (Type::Def(id), Some(TypeKind::Array { .. })) => self.info(id)?.length,
            _ => Some(self.declarations.member_count(ty).unwrap_or(0)),
        })
    }

    /// The type of a part, whether or not an index into a vector, matrix or array is in range.
    pub fn member(&self, ty: Type, index: u64) -> Result<Type> {
        let member = self.declarations.element(ty).or_else(|| self.declarations.member(ty, index));
        member.ok_or_else(|| Error::Malformed(format!("a type has no part {index}")))
    }

    /// The first word of a part, unless it is out of range.
    pub fn word_of(&self, ty: Type, index: u64) -> Result<Option<usize>> {
        if self.count(ty)?.is_none_or(|count| index >= count) {
            return Ok(None);
        }
        Ok(Some(match (ty, self.declarations.element(ty)) {
            (Type::Def(id), None) => self.info(id)?.members[index as usize].word,
            _ => self.words(self.member(ty, index)?)? * index as usize,
        }))
    }

    /// Where a part lies in a buffer. The index may be out of range or negative, except in a struct.
    pub fn position_of(&self, ty: Type, at: Position, index: u64) -> Result<Position> {
        let stride = match ty {
            Type::Num(shape) if shape.is_matrix() == at.row_major => {
                super::data::size_of(shape.scalar) as u64
            }
            Type::Def(id) => match self.info(id)? {
                Info { members, .. } if index < members.len() as u64 => {
                    let inner = members[index as usize].position;
                    return Ok(Position { offset: at.offset.wrapping_add(inner.offset), ..inner });
                }
                array => array.stride,
            },
            _ => at.matrix_stride.into(),
        };
        Ok(Position { offset: at.offset.wrapping_add(index.wrapping_mul(stride)), ..at })
    }

    /// Visits each scalar of a type in order, with its byte offset. `runtime_length` chooses the length of a
    /// runtime array from its offset and stride.
    pub fn leaves(
        &self,
        ty: Type,
        at: Position,
        runtime_length: &impl Fn(u64, u64) -> u64,
        visit: &mut impl FnMut(u64, Leaf),
    ) -> Result<()> {
        let count = match (ty, self.declarations.kind(ty)) {
            (Type::Num(shape), _) if shape.is_scalar() => {
                visit(at.offset, Leaf::Scalar(shape.scalar));
                0
            }
            (_, Some(TypeKind::Pointer { .. })) => {
                visit(at.offset, Leaf::Address);
                0
            }
            (_, Some(TypeKind::Opaque(raw))) => {
                return Err(Error::Unsupported(format!("Op{:?} in a buffer", raw.opcode)));
            }
            (Type::Def(id), Some(TypeKind::Array { length: None, .. })) => {
                runtime_length(at.offset, self.info(id)?.stride.max(1))
            }
            (_, Some(TypeKind::Array { .. })) if self.words(ty)? == 0 => 0,
            _ => self.count(ty)?.unwrap_or(0),
        };
        (0..count).try_for_each(|index| {
            let (member, at) = (self.member(ty, index)?, self.position_of(ty, at, index)?);
            match member {
                Type::Def(_) => deeper(|| self.leaves(member, at, runtime_length, visit)),
                _ => self.leaves(member, at, runtime_length, visit),
            }
        })
    }

    /// Appends a value whose every number is `number`, and whose pointers and handles are null.
    pub fn filled(&self, ty: Type, number: u8, words: &mut Words) -> Result<()> {
        let (end, count) = (words.len() + self.words(ty)?, self.count(ty)?.unwrap_or(0));
        let mut lane = 0;
        match ty.shape().map(|shape| shape.scalar) {
            Some(scalar) if scalar.class == crate::ir::Class::Float => lane = scalar.nearest(number.into()),
            Some(scalar) => lane = u64::from(number) & scalar.mask(),
            None if number == 0 || end == words.len() => {}
            None => {
                (0..count).try_for_each(|at| deeper(|| self.filled(self.member(ty, at)?, number, words)))?
            }
        }
        words.resize(end, lane);
        Ok(())
    }
}
