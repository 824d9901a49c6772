//! Splits variables into the parts that are always reached by constant indices.

use crate::ir::{
    Args, Declarations, Flags, Function, GlobalId, Kind, Op, Stmt, Type, TypeKind, Value, decoration, spv,
};
use cranelift_entity::packed_option::PackedOption;
use cranelift_entity::{EntitySet, PrimaryMap, SecondaryMap, entity_impl};

/// A longer array stays in memory.
const MAX_ELEMENTS: u64 = 128;
/// Structs are split ahead of need until a function has this many parts.
const MAX_EAGER_PARTS: usize = 1 << 18;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct PartId(u32);
entity_impl!(PartId);

/// A variable, or a member or element of one.
pub struct Part {
    /// As declared.
    pub ty: Type,
    pub flags: Flags,
    /// Empty unless it is split.
    pub members: Vec<PartId>,
    /// It must stay in memory as a whole.
    pub needs_memory: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct PathId(u32);
entity_impl!(PathId);

/// Where a pointer leads.
#[derive(Clone)]
pub struct Path {
    pub root: PartId,
    pub indices: Args,
}

#[derive(Default)]
pub struct Split {
    pub parts: PrimaryMap<PartId, Part>,
    /// The variables, and the private globals that no other function uses.
    pub roots: Vec<(Value, PartId)>,
    paths: PrimaryMap<PathId, Path>,
    path_of: SecondaryMap<Value, PackedOption<PathId>>,
}

impl Split {
    pub fn of(function: &Function, declarations: &Declarations, private: &EntitySet<GlobalId>) -> Self {
        let mut split = Self::default();
        for (value, inst) in function.values.iter().filter(|_| !private.is_empty()) {
            if matches!(inst.kind, Kind::Global(id) if private.contains(id)) {
                split.add_root(function, declarations, value);
            }
        }
        function.body.for_each_inst(&mut |value| {
            let inst = &function[value];
            match inst.kind {
                Kind::Variable => split.add_root(function, declarations, value),
                Kind::Load => {}
                Kind::Store => split.escape(&inst.args[1..]),
                Kind::Access | Kind::Pure(Op::Copy) => split.add_step(function, declarations, value),
                _ => split.escape(&inst.args),
            }
        });
        function.body.for_each_block(&mut |block| {
            split.escape(&block.exit.args);
            for stmt in &block.stmts {
                if let Stmt::Loop(repeat) = stmt {
                    split.escape(&repeat.inits);
                }
            }
        });
        split
    }

    /// Where `pointer` leads, if it is into a variable that can be split or promoted.
    pub fn path(&self, pointer: Value) -> Option<&Path> {
        self.any_path(pointer).filter(|path| !self.parts[path.root].needs_memory)
    }

    /// The part that is not split further along `path`, and the indices that remain.
    pub fn resolve<'p>(
        &self,
        path: &'p Path,
        function: &Function,
        declarations: &Declarations,
    ) -> (PartId, &'p [Value]) {
        let (mut part, mut indices) = (path.root, &path.indices[..]);
        while let ([index, rest @ ..], [_, ..]) = (indices, self.members(part)) {
            let index = function.integer(*index, declarations).expect("a split part has constant indices");
            (part, indices) = (self.members(part)[index as usize], rest);
        }
        (part, indices)
    }

    /// What a part is split into.
    pub fn members(&self, part: PartId) -> &[PartId] {
        if self.parts[part].needs_memory { &[] } else { &self.parts[part].members }
    }

    /// Visits the unsplit parts that make up `part`.
    pub fn for_each_leaf(&self, part: PartId, visit: &mut impl FnMut(PartId)) {
        match self.members(part) {
            [] => visit(part),
            members => members.iter().for_each(|&member| crate::deeper(|| self.for_each_leaf(member, visit))),
        }
    }

    fn any_path(&self, pointer: Value) -> Option<&Path> {
        self.path_of[pointer].map(|id| &self.paths[id])
    }

    fn set_path(&mut self, pointer: Value, path: Path) {
        self.path_of[pointer] = self.paths.push(path).into();
    }

    fn escape(&mut self, pointers: &[Value]) {
        for &pointer in pointers {
            if let Some(root) = self.any_path(pointer).map(|path| path.root) {
                self.parts[root].needs_memory = true;
            }
        }
    }

    fn add_root(&mut self, function: &Function, declarations: &Declarations, variable: Value) {
        let (_, ty) = declarations.pointee(function[variable].ty).expect("a variable is a pointer");
        let (mut flags, mut annotations) = (function[variable].flags, function.decorations.get(&variable));
        if let Kind::Global(id) = function[variable].kind {
            let global = &declarations.globals[id];
            flags.set(Flags::MEDIUMP, global.decoration(spv::Decoration::RelaxedPrecision).is_some());
            flags.set(Flags::NONUNIFORM, global.decoration(spv::Decoration::NonUniform).is_some());
            annotations = Some(&global.annotations);
        }
        let root = self.add_part(declarations, ty, flags);
        self.parts[root].needs_memory |=
            annotations.is_some_and(|all| decoration(all, None, spv::Decoration::Volatile).is_some());
        self.roots.push((variable, root));
        self.set_path(variable, Path { root, indices: Args::new() });
    }

    fn add_part(&mut self, declarations: &Declarations, ty: Type, flags: Flags) -> PartId {
        // Few modules may choose between logical pointers with a phi.
        let needs_memory = declarations.pointee(ty).is_some() && !super::walk::may_be_phi(ty, declarations);
        let part = self.parts.push(Part { ty, flags, members: Vec::new(), needs_memory });
        if matches!(declarations.kind(ty), Some(TypeKind::Struct(_))) && self.parts.len() < MAX_EAGER_PARTS {
            crate::deeper(|| self.add_members(declarations, part));
        }
        part
    }

    fn add_members(&mut self, declarations: &Declarations, part: PartId) {
        let Part { ty, flags, .. } = self.parts[part];
        let members = (0..).map_while(|index| declarations.member(ty, index));
        self.parts[part].members = members.map(|member| self.add_part(declarations, member, flags)).collect();
    }

    /// Follows an access or a copy, splitting what it indexes by constants.
    fn add_step(&mut self, function: &Function, declarations: &Declarations, pointer: Value) {
        let args = &function[pointer].args;
        let Some(mut path) = self.any_path(args[0]).cloned() else { return };
        path.indices.extend_from_slice(&args[1..]);
        let (mut part, mut ty) = (path.root, self.parts[path.root].ty);
        for &index in &path.indices {
            let (index, count) = (function.integer(index, declarations), declarations.member_count(ty));
            let is_constant = index.zip(count).is_some_and(|(index, count)| index < count);
            if let Some(shape) =
                ty.shape().filter(|shape| is_constant || index.is_none() && shape.is_vector())
            {
                ty = shape.parts().0.into();
                continue;
            }
            let is_small = count <= Some(MAX_ELEMENTS) || declarations.element(ty).is_none();
            let Some(index) = index.filter(|_| is_constant && is_small && !self.parts[part].needs_memory)
            else {
                self.parts[part].needs_memory = true;
                break;
            };
            if self.parts[part].members.is_empty() {
                self.add_members(declarations, part);
            }
            part = self.parts[part].members[index as usize];
            ty = self.parts[part].ty;
        }
        self.set_path(pointer, path);
    }
}
