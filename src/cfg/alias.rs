//! What a pointer may overlap, and which instructions may touch what it points to.

use crate::ir::{
    Args, Declarations, Effect, Function, Inst, Kind, Op, Type, TypeKind, Value, decoration, spv,
};
use spv::{Decoration, StorageClass};

/// The memory that a load or a store reaches.
#[derive(Clone, PartialEq)]
pub struct Place {
    pub root: Value,
    pub indices: Args,
    storage: StorageClass,
}

/// Whether a type, or one inside it, has one of these decorations on a member.
fn has_marked_member(declarations: &Declarations, ty: Type, wanted: &[Decoration]) -> bool {
    // Only the members of a block can be so marked, and blocks do not nest.
    let mut marks = declarations
        .annotations(without_arrays(declarations, ty))
        .iter()
        .filter_map(|raw| raw.as_decoration());
    marks.any(|(_, which, _)| wanted.contains(&which))
}

fn without_arrays(declarations: &Declarations, mut ty: Type) -> Type {
    while let Some(TypeKind::Array { element, .. }) = declarations.kind(ty) {
        ty = *element;
    }
    ty
}

/// Whether the declaration of `root`, or a member of it, has one of these decorations.
fn is_marked(function: &Function, declarations: &Declarations, root: Value, wanted: &[Decoration]) -> bool {
    let annotations = match function[root].kind {
        Kind::Global(id) => &declarations.globals[id].annotations[..],
        _ => function.decorations.get(&root).map_or(&[][..], Vec::as_slice),
    };
    annotations.iter().filter_map(|raw| raw.as_decoration()).any(|(_, which, _)| wanted.contains(&which))
        || declarations
            .pointee(function[root].ty)
            .is_some_and(|(_, ty)| has_marked_member(declarations, ty, wanted))
}

/// Whether accesses through `pointer` may be neither dropped nor combined.
fn is_volatile(function: &Function, declarations: &Declarations, pointer: Value) -> bool {
    let root = function.pointer_root(pointer);
    let is_declaration = matches!(function[root].kind, Kind::Global(_) | Kind::Variable | Kind::Param);
    match declarations.pointee(function[root].ty) {
        Some((StorageClass::UniformConstant | StorageClass::PushConstant, _)) | None => false,
        // A variable pointer may have come from a volatile declaration.
        Some((storage, _)) if !is_declaration && storage != StorageClass::PhysicalStorageBuffer => true,
        Some(_) => is_marked(function, declarations, root, &[Decoration::Volatile]),
    }
}

/// Whether a read through a pointer, or of an image, may be waiting for another invocation's write.
pub fn is_watched(function: &Function, declarations: &Declarations, source: Value) -> bool {
    let is_image = declarations.is_handle(function[source].ty) && function[source].kind == Kind::Load;
    let root = function.pointer_root(if is_image { function[source].args[0] } else { source });
    is_volatile(function, declarations, root)
        || is_marked(function, declarations, root, &[Decoration::Volatile, Decoration::Coherent])
}

/// Whether every load through `pointer` gives the same value throughout an invocation.
pub fn is_read_only(function: &Function, declarations: &Declarations, pointer: Value) -> bool {
    let root = function.pointer_root(pointer);
    let Some((storage, ty)) = declarations.pointee(function[root].ty) else { return false };
    match (storage, function[root].kind) {
        (StorageClass::UniformConstant | StorageClass::PushConstant, _) => true,
        (StorageClass::Uniform, Kind::Global(_)) => {
            decoration(declarations.annotations(without_arrays(declarations, ty)), None, Decoration::Block)
                .is_some()
        }
        (StorageClass::Input, Kind::Global(id)) => {
            use spv::BuiltIn::{HelperInvocation, RayTmaxKHR};
            let built_in =
                declarations.globals[id].decoration(Decoration::BuiltIn).and_then(spv::BuiltIn::from_u32);
            !matches!(built_in, Some(HelperInvocation | RayTmaxKHR))
                && !is_volatile(function, declarations, root)
        }
        _ => false,
    }
}

impl Place {
    pub fn of(function: &Function, declarations: &Declarations, mut pointer: Value) -> Self {
        let (storage, _) = declarations.pointee(function[pointer].ty).expect("a typed pointer");
        let mut indices = Args::new();
        while matches!(function[pointer].kind, Kind::Access | Kind::Pure(Op::Copy)) {
            indices.insert_from_slice(0, &function[pointer].args[1..]);
            pointer = function[pointer].args[0];
        }
        Self { root: pointer, indices, storage }
    }

    /// Whether nothing but this invocation's own instructions can change or watch the memory between two
    /// barriers.
    pub fn is_quiet(&self, function: &Function, declarations: &Declarations) -> bool {
        self.storage != StorageClass::Input && !is_watched(function, declarations, self.root)
    }

    /// The indices that lead from here to `inner`, if that is this place or inside it.
    pub fn path_to<'i>(&self, inner: &'i Self) -> Option<&'i [Value]> {
        inner.indices.strip_prefix(&self.indices[..]).filter(|_| self.root == inner.root)
    }

    fn is_buffer(&self) -> bool {
        matches!(
            self.storage,
            StorageClass::StorageBuffer | StorageClass::Uniform | StorageClass::PhysicalStorageBuffer
        )
    }

    pub fn may_overlap(&self, other: &Self, function: &Function, declarations: &Declarations) -> bool {
        if self.root == other.root {
            let differ = |(&a, &b): (&Value, &Value)| {
                function
                    .integer(a, declarations)
                    .zip(function.integer(b, declarations))
                    .is_some_and(|(a, b)| a != b)
            };
            // Two elements of an array of descriptors may name one buffer.
            let is_array = |(_, ty): (_, Type)| matches!(declarations.kind(ty), Some(TypeKind::Array { .. }));
            let descriptors =
                self.is_buffer() && declarations.pointee(function[self.root].ty).is_some_and(is_array);
            return descriptors && self.indices.first() != other.indices.first()
                || !self.indices.iter().zip(&other.indices).any(differ);
        }
        let marked = |wanted: Decoration| {
            [self, other].map(|place| is_marked(function, declarations, place.root, &[wanted]))
        };
        let are_declarations = [self, other]
            .iter()
            .all(|place| matches!(function[place.root].kind, Kind::Global(_) | Kind::Variable));
        if self.is_buffer() && other.is_buffer() {
            // SPIR-V lets us assume more, but programs do bind one buffer twice without saying so.
            return !are_declarations || marked(Decoration::Restrict) != [true; 2];
        }
        self.storage == other.storage && (!are_declarations || marked(Decoration::Aliased).contains(&true))
    }

    /// Whether an instruction other than a plain load or store may read or write this place.
    pub fn is_reached_by(&self, inst: &Inst, function: &Function, declarations: &Declarations) -> bool {
        let is_private = matches!(self.storage, StorageClass::Function | StorageClass::Private);
        let takes_pointer = || {
            let storage = |&arg: &Value| declarations.pointee(function[arg].ty).map(|(storage, _)| storage);
            inst.args.iter().any(|arg| storage(arg) == Some(self.storage))
        };
        match inst.kind {
            Kind::Call(_) => true,
            Kind::Intrinsic(id) => match declarations.intrinsics[id].effect {
                Effect::None | Effect::Lanes => false,
                // A texel buffer may be a view of any buffer.
                Effect::Read => self.is_buffer() || takes_pointer(),
                Effect::Shared => !is_private || takes_pointer(),
                Effect::Unknown => true,
            },
            _ => false,
        }
    }
}
