//! Modules: entry points, functions, and the declarations that they share.

use super::{
    ConstId, Constant, FuncId, Function, Interner, Intrinsic, IntrinsicId, Type, TypeDef, TypeId, TypeKind,
    spv,
};
use cranelift_entity::{PrimaryMap, entity_impl};
use hashbrown::HashMap;

/// An operand of a [`Raw`] instruction.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Operand {
    /// One word: a number, an enumerant or a mask.
    Literal(u32),
    /// A string, without its terminator. Compilers do not always keep to UTF-8.
    Text(Box<[u8]>),
    /// A type.
    Type(Type),
    /// A constant, and the type that it is declared with.
    Const(ConstId, Type),
    /// A global.
    Global(GlobalId),
    /// A function.
    Function(FuncId),
    /// In an [`Intrinsic`]: the instruction's next argument, and the type that it is declared with.
    Arg(Type),
}

/// A SPIR-V instruction that is carried along, less its result type and id. For a name, a decoration or an
/// execution mode, the target is left out as well.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Raw {
    /// The opcode.
    pub opcode: spv::Op,
    /// The other operands.
    pub operands: Vec<Operand>,
}

impl Raw {
    /// The operand at `index`, if it is a literal.
    pub fn literal(&self, index: usize) -> Option<u32> {
        match self.operands.get(index) {
            Some(&Operand::Literal(word)) => Some(word),
            _ => None,
        }
    }

    /// The decoration that this applies: the member if any, which one, and its first literal or else 0.
    pub fn as_decoration(&self) -> Option<(Option<u32>, spv::Decoration, u32)> {
        let (member, at) = match self.opcode {
            spv::Op::Decorate => (None, 0),
            spv::Op::MemberDecorate => (self.literal(0), 1),
            _ => return None,
        };
        Some((member, spv::Decoration::from_u32(self.literal(at)?)?, self.literal(at + 1).unwrap_or(0)))
    }
}

/// Finds a decoration of the whole or of one member, and gives its first literal or else 0.
pub fn decoration(annotations: &[Raw], member: Option<u32>, wanted: spv::Decoration) -> Option<u32> {
    let mut decorations = annotations.iter().filter_map(Raw::as_decoration);
    decorations.find(|&(of, which, _)| of == member && which == wanted).map(|(_, _, literal)| literal)
}

/// Names a [`Global`].
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct GlobalId(u32);
entity_impl!(GlobalId, "global");

/// Anything outside functions that has an id and is neither a type nor a plain constant: a variable, a
/// specialisation constant, a string, an imported instruction set, or debug information.
#[derive(Clone, Debug, PartialEq)]
pub struct Global {
    /// The instruction that declares it.
    pub raw: Raw,
    /// Its declared type; void for strings and imports.
    pub ty: Type,
    /// Its name and decorations.
    pub annotations: Vec<Raw>,
}

impl Global {
    /// The storage class, if this is a variable.
    pub fn storage(&self) -> Option<spv::StorageClass> {
        let is_variable = matches!(self.raw.opcode, spv::Op::Variable | spv::Op::UntypedVariableKHR);
        self.raw.literal(0).filter(|_| is_variable).and_then(spv::StorageClass::from_u32)
    }

    /// The first literal of one of its decorations, or 0 if that has none.
    pub fn decoration(&self, wanted: spv::Decoration) -> Option<u32> {
        decoration(&self.annotations, None, wanted)
    }

    /// The name of the instruction set, if this imports one.
    pub fn import(&self) -> Option<&[u8]> {
        match (self.raw.opcode, &self.raw.operands[..]) {
            (spv::Op::ExtInstImport, [Operand::Text(name)]) => Some(name),
            _ => None,
        }
    }
}

/// Names a [`Location`].
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct LocationId(u32);
entity_impl!(LocationId, "location");

/// A place in the source.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Location {
    /// The `OpLine` in force.
    pub line: Option<Raw>,
    /// The `DebugLine` in force.
    pub debug_line: Option<Raw>,
    /// The `DebugScope` in force.
    pub debug_scope: Option<Raw>,
}

/// Everything that instructions refer to, other than functions.
#[derive(Clone, Debug, Default)]
pub struct Declarations {
    /// Types that are not numeric.
    pub types: PrimaryMap<TypeId, TypeDef>,
    /// Constants.
    pub constants: Interner<ConstId, Constant>,
    /// Globals.
    pub globals: PrimaryMap<GlobalId, Global>,
    /// The forms of the instructions that are carried along.
    pub intrinsics: Interner<IntrinsicId, Intrinsic>,
    /// Places in the source.
    pub locations: Interner<LocationId, Location>,
    pointers: HashMap<(spv::StorageClass, Type), TypeId>,
}

impl Declarations {
    /// The one undecorated pointer type to `pointee`.
    pub fn pointer(&mut self, storage: spv::StorageClass, pointee: Type) -> Type {
        let define =
            || self.types.push(TypeDef { kind: TypeKind::Pointer { storage, pointee }, annotations: vec![] });
        Type::Def(*self.pointers.entry((storage, pointee)).or_insert_with(define))
    }

    /// What [`Declarations::pointer`] gives, if it has been asked already.
    pub fn find_pointer(&self, storage: spv::StorageClass, pointee: Type) -> Option<Type> {
        self.pointers.get(&(storage, pointee)).copied().map(Type::Def)
    }

    /// What a defined type is made of.
    pub fn kind(&self, ty: Type) -> Option<&TypeKind> {
        match ty {
            Type::Def(id) => Some(&self.types[id].kind),
            _ => None,
        }
    }

    /// The names and decorations of a type.
    pub fn annotations(&self, ty: Type) -> &[Raw] {
        match ty {
            Type::Def(id) => &self.types[id].annotations,
            _ => &[],
        }
    }

    /// Where a pointer type points, and the declared type of what is there.
    pub fn pointee(&self, ty: Type) -> Option<(spv::StorageClass, Type)> {
        match self.kind(ty)? {
            &TypeKind::Pointer { storage, pointee } => Some((storage, pointee)),
            _ => None,
        }
    }

    /// The value of an operand that is a literal or a constant, but not a specialisation constant.
    pub fn integer(&self, operand: &Operand) -> Option<u64> {
        match *operand {
            Operand::Literal(word) => Some(word.into()),
            Operand::Const(id, _) => self.constants[id].number().map(|number| number.lanes[0]),
            _ => None,
        }
    }

    /// How many lanes, columns, elements or members a composite has, if that is fixed.
    pub fn member_count(&self, ty: Type) -> Option<u64> {
        match (ty, self.kind(ty)) {
            (Type::Num(shape), _) if !shape.is_scalar() => Some(shape.parts().1.into()),
            (_, Some(TypeKind::Array { length, .. })) => self.integer(length.as_ref()?),
            (_, Some(TypeKind::Struct(members))) => Some(members.len() as u64),
            _ => None,
        }
    }

    /// The declared type of every part of a vector, matrix or array.
    pub fn element(&self, ty: Type) -> Option<Type> {
        match (ty, self.kind(ty)) {
            (Type::Num(shape), _) if !shape.is_scalar() => Some(shape.parts().0.into()),
            (_, Some(TypeKind::Array { element, .. })) => Some(*element),
            _ => None,
        }
    }

    /// The declared type of one part of a composite, unless `index` is known to be out of range.
    pub fn member(&self, ty: Type, index: u64) -> Option<Type> {
        match self.kind(ty) {
            _ if self.member_count(ty).is_some_and(|count| index >= count) => None,
            Some(TypeKind::Struct(members)) => Some(members[index as usize]),
            _ => self.element(ty),
        }
    }

    /// Whether this is an image, a sampler or an acceleration structure, or an array of them.
    /// Such a value may not pass through a phi, a select or memory.
    pub fn is_handle(&self, mut ty: Type) -> bool {
        use spv::Op::{TypeAccelerationStructureKHR, TypeImage, TypeSampledImage, TypeSampler};
        while let Some(element) = self.element(ty) {
            ty = element;
        }
        matches!(
            self.kind(ty),
            Some(TypeKind::Opaque(Raw {
                opcode: TypeImage | TypeSampler | TypeSampledImage | TypeAccelerationStructureKHR,
                ..
            }))
        )
    }
}

/// A shader that a pipeline can name.
#[derive(Clone, Debug, PartialEq)]
pub struct EntryPoint {
    /// Its stage.
    pub stage: spv::ExecutionModel,
    /// Its code.
    pub function: FuncId,
    /// Its name.
    pub name: String,
    /// The global variables that it lists.
    pub interface: Vec<GlobalId>,
    /// Its `OpExecutionMode` and `OpExecutionModeId` instructions.
    pub modes: Vec<Raw>,
}

impl EntryPoint {
    /// The operands of an execution mode, if it is declared.
    pub fn mode(&self, wanted: spv::ExecutionMode) -> Option<&[Operand]> {
        self.modes.iter().find(|raw| raw.literal(0) == Some(wanted as u32)).map(|raw| &raw.operands[1..])
    }
}

/// A module that cannot be understood safely, as it was read.
#[derive(Clone, Debug)]
pub struct Verbatim {
    /// What stands in the way.
    pub reason: String,
    /// The binary.
    pub bytes: Vec<u8>,
}

/// A SPIR-V module, in the form that the optimiser works on.
#[derive(Clone, Debug)]
pub struct Module {
    /// The SPIR-V version is 1.`minor_version`.
    pub minor_version: u8,
    /// The header word that names the compiler. Drivers key work-arounds on it, so it is kept.
    pub generator: u32,
    /// The declared capabilities.
    pub capabilities: Vec<spv::Capability>,
    /// The declared extensions.
    pub extensions: Vec<String>,
    /// The addressing model.
    pub addressing: spv::AddressingModel,
    /// The memory model.
    pub memory_model: spv::MemoryModel,
    /// The entry points.
    pub entry_points: Vec<EntryPoint>,
    /// `OpSource`, `OpSourceContinued`, `OpSourceExtension` and `OpModuleProcessed`.
    pub sources: Vec<Raw>,
    /// Types, constants and globals.
    pub declarations: Declarations,
    /// The functions. Those that no entry point reaches are not written.
    pub functions: PrimaryMap<FuncId, Function>,
    /// If set, the other fields are empty, and this is what gets written.
    pub verbatim: Option<Verbatim>,
}

/// An empty SPIR-V 1.0 shader module.
impl Default for Module {
    fn default() -> Self {
        Self {
            minor_version: 0,
            generator: 0,
            capabilities: vec![spv::Capability::Shader],
            extensions: Vec::new(),
            addressing: spv::AddressingModel::Logical,
            memory_model: spv::MemoryModel::GLSL450,
            entry_points: Vec::new(),
            sources: Vec::new(),
            declarations: Declarations::default(),
            functions: PrimaryMap::new(),
            verbatim: None,
        }
    }
}

impl Module {
    /// The functions that `roots` reach, each after those it calls, or `None` if one calls itself.
    pub fn call_order(&self, roots: impl IntoIterator<Item = FuncId>) -> Option<Vec<FuncId>> {
        let (mut order, mut finished) = (Vec::new(), HashMap::new());
        let mut stack: Vec<(FuncId, bool)> = roots.into_iter().map(|root| (root, false)).collect();
        stack.reverse();
        while let Some((function, leaving)) = stack.pop() {
            match (leaving, finished.get(&function)) {
                (true, _) => order.push(function),
                (false, Some(false)) => return None,
                (false, Some(true)) => continue,
                (false, None) => {
                    stack.push((function, true));
                    stack.extend(
                        self.functions[function].callees().iter().rev().map(|&callee| (callee, false)),
                    );
                }
            }
            finished.insert(function, leaving);
        }
        Some(order)
    }

    /// The functions that entry points reach, each after those it calls. Empty if one calls itself.
    pub fn live_functions(&self) -> Vec<FuncId> {
        self.call_order(self.entry_points.iter().map(|entry| entry.function)).unwrap_or_default()
    }
}
