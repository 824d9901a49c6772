//! Checks types, constants, globals and entry points.

use super::{Check, Invalid, at, require};
use crate::ir::{
    Class, ConstId, Constant, Declarations, EntryPoint, Global, Intrinsic, MAX_NESTING, Module, Operand, Raw,
    Shape, Type, TypeId, TypeKind, spv,
};
use cranelift_entity::EntityRef;

const TOO_DEEP: &str = "it holds itself, or types nest too deeply";

/// What is known of a type from its parts.
#[derive(Clone, Copy, Default)]
struct Build {
    depth: usize,
    has_runtime_array: bool,
}

/// A module whose declarations are sound.
pub(super) struct Facts<'m> {
    pub module: &'m Module,
    pub declarations: &'m Declarations,
    builds: Vec<Option<Build>>,
}

impl<'m> Facts<'m> {
    pub fn check(module: &'m Module) -> Result<Self, Invalid> {
        let declarations = &module.declarations;
        let mut facts = Self { module, declarations, builds: vec![None; declarations.types.len()] };
        for id in declarations.types.keys() {
            facts.check_definition(id, 0).map_err(at(|| format!("type {}", id.index())))?;
        }
        for (id, constant) in declarations.constants.iter() {
            facts.check_constant(id, constant).map_err(at(|| format!("constant {}", id.index())))?;
        }
        for (id, global) in &declarations.globals {
            facts.check_global(global).map_err(at(|| format!("global {}", id.index())))?;
        }
        for (_, intrinsic) in declarations.intrinsics.iter() {
            facts.check_intrinsic(intrinsic).map_err(at(|| format!("Op{:?}", intrinsic.raw.opcode)))?;
        }
        for entry in &module.entry_points {
            facts.check_entry(entry).map_err(at(|| format!("entry point {:?}", entry.name)))?;
        }
        let locations = declarations.locations.iter();
        let lines = locations.flat_map(|(_, place)| [&place.line, &place.debug_line, &place.debug_scope]);
        facts
            .check_raws(lines.flatten().chain(&module.sources))
            .map_err(at(|| "debug information".into()))?;
        Ok(facts)
    }

    /// Whether a value of one type may stand for the other. Pointer types may be declared more than once.
    pub fn same_type(&self, a: Type, b: Type) -> bool {
        let (mut a, mut b) = (a.signless(), b.signless());
        for _ in 0..MAX_NESTING {
            match (a != b).then(|| (self.declarations.pointee(a), self.declarations.pointee(b))) {
                Some((Some(ours), Some(theirs))) if ours.0 == theirs.0 => (a, b) = (ours.1, theirs.1),
                _ => break,
            }
        }
        a == b
    }

    /// Whether a value can have this type.
    pub fn is_sized(&self, ty: Type) -> bool {
        match ty {
            Type::Void => false,
            Type::Num(_) => true,
            Type::Def(id) => self.builds[id.index()].is_some_and(|build| !build.has_runtime_array),
        }
    }

    pub fn check_type(&self, ty: Type) -> Check {
        match ty {
            Type::Void => Ok(()),
            Type::Num(shape) => require(exists(shape), "no such numeric type exists"),
            Type::Def(id) => require(self.declarations.types.is_valid(id), "a type is not defined"),
        }
    }

    pub fn check_raws<'r>(&self, raws: impl IntoIterator<Item = &'r Raw>) -> Check {
        raws.into_iter().flat_map(|raw| &raw.operands).try_for_each(|operand| self.check_operand(operand))
    }

    fn check_operand(&self, operand: &Operand) -> Check {
        match *operand {
            Operand::Literal(_) => Ok(()),
            Operand::Text(ref text) => require(!text.contains(&0), "a string holds a zero byte"),
            Operand::Type(ty) => self.check_type(ty),
            Operand::Const(id, ty) => {
                self.check_type(ty)?;
                let constant = self.declarations.constants.get(id).ok_or("a constant is not defined")?;
                require(constant.ty() == ty.signless(), "a constant is declared with another type")
            }
            Operand::Global(id) => require(self.declarations.globals.is_valid(id), "a global is not defined"),
            Operand::Function(id) => require(self.module.functions.is_valid(id), "a function is not defined"),
            Operand::Arg(_) => Err("a value is used outside a function".into()),
        }
    }

    /// The type of a checked operand that is a constant or a global.
    fn operand_type(&self, operand: &Operand) -> Option<Type> {
        match *operand {
            Operand::Const(_, ty) => Some(ty),
            Operand::Global(id) => Some(self.declarations.globals[id].ty),
            _ => None,
        }
    }

    /// Checks a type that lies `depth` levels inside another. One that holds itself runs into the limit.
    fn check_definition(&mut self, id: TypeId, depth: usize) -> Check<Build> {
        if let Some(build) = self.builds[id.index()] {
            return Ok(build);
        }
        require(depth < MAX_NESTING, TOO_DEEP)?;
        let definition = &self.declarations.types[id];
        self.check_raws(&definition.annotations)?;
        let mut build = Build::default();
        let parts = match &definition.kind {
            TypeKind::Array { element, length } => {
                build.has_runtime_array = length.is_none();
                length.iter().try_for_each(|length| self.check_length(length))?;
                std::slice::from_ref(element)
            }
            TypeKind::Struct(members) => &members[..],
            TypeKind::Pointer { pointee, .. } => self.check_type(*pointee).map(|()| &[])?,
            TypeKind::Opaque(raw) => self.check_raws([raw]).map(|()| &[])?,
        };
        for &part in parts {
            self.check_type(part)?;
            require(part != Type::Void, "a part has no type")?;
            if let Type::Def(part) = part {
                let part = self.check_definition(part, depth + 1)?;
                build.depth = build.depth.max(part.depth + 1);
                build.has_runtime_array |= part.has_runtime_array;
            }
        }
        require(build.depth < MAX_NESTING, TOO_DEEP)?;
        Ok(*self.builds[id.index()].insert(build))
    }

    fn check_length(&self, length: &Operand) -> Check {
        self.check_operand(length)?;
        require(self.operand_type(length).is_some_and(is_index), "an array's length is not an integer")?;
        let is_empty = matches!(*length, Operand::Const(id, _)
            if self.declarations.constants[id].number().is_none_or(|n| n.lanes.iter().all(|&lane| lane == 0)));
        require(!is_empty, "an array's length is zero")
    }

    fn check_constant(&self, id: ConstId, constant: &Constant) -> Check {
        self.check_type(constant.ty())?;
        match constant {
            Constant::Number(number) => {
                let shape = number.shape;
                let fits = number.lanes.iter().all(|&lane| lane <= shape.scalar.mask());
                let is_whole = shape == shape.signless() && number.lanes.len() == shape.lanes();
                require(fits && is_whole, "the lanes do not fit the type")
            }
            Constant::Aggregate(ty, members) => {
                require(ty.shape().is_none(), "an aggregate has a numeric type")?;
                require(members.iter().all(|&member| member < id), "a member is defined after the whole")?;
                self.check_members(*ty, members.iter().map(|&id| Some(self.declarations.constants[id].ty())))
            }
            Constant::Null(ty) => {
                require(ty.shape().is_none() && self.is_sized(*ty), "this type has no null")
            }
        }
    }

    fn check_members(&self, whole: Type, members: impl ExactSizeIterator<Item = Option<Type>>) -> Check {
        if matches!(self.declarations.kind(whole), Some(TypeKind::Opaque(_))) {
            return Ok(());
        }
        let is_array = self.declarations.element(whole).is_some();
        let count = self.declarations.member_count(whole);
        let is_complete = count.map_or(is_array, |count| count == members.len() as u64);
        require(is_complete && self.is_sized(whole), "the number of members does not fit the type")?;
        members.zip(0..).try_for_each(|(given, index)| {
            let types = given.zip(self.declarations.member(whole, index));
            require(types.is_some_and(|(a, b)| self.same_type(a, b)), "a member has the wrong type")
        })
    }

    fn check_global(&self, global: &Global) -> Check {
        self.check_type(global.ty)?;
        self.check_raws(global.annotations.iter().chain([&global.raw]))?;
        let operands = &global.raw.operands[..];
        match global.raw.opcode {
            spv::Op::Variable => {
                let (storage, pointee) =
                    self.declarations.pointee(global.ty).ok_or("a variable's type is not a pointer")?;
                let is_shared = global.storage() == Some(storage) && storage != spv::StorageClass::Function;
                require(is_shared, "a variable has the wrong storage class")?;
                require(pointee != Type::Void, "a variable holds nothing")?;
                let fits = |value| {
                    self.operand_type(value)
                        .is_some_and(|ty| self.check_type(ty).is_ok() && self.same_type(ty, pointee))
                };
                require(operands.len() <= 2 && operands[1..].iter().all(fits), "the initialiser does not fit")
            }
            spv::Op::SpecConstantTrue | spv::Op::SpecConstantFalse => {
                require(global.ty == Type::BOOL && operands.is_empty(), "the default does not fit the type")
            }
            spv::Op::SpecConstant => {
                let scalar = global.ty.shape().filter(|s| s.is_scalar() && s.scalar.class != Class::Bool);
                let words = scalar.map(|shape| usize::from(shape.scalar.bits.div_ceil(32)));
                let is_literal = operands.iter().all(|operand| matches!(operand, Operand::Literal(_)));
                require(is_literal && words == Some(operands.len()), "the default does not fit the type")
            }
            spv::Op::SpecConstantComposite => {
                let known = |operand| self.operand_type(operand).filter(|&ty| self.check_type(ty).is_ok());
                self.check_members(global.ty, operands.iter().map(known))
            }
            _ => Ok(()),
        }
    }

    fn check_intrinsic(&self, intrinsic: &Intrinsic) -> Check {
        self.check_type(intrinsic.result)?;
        self.check_raws(&intrinsic.decorations)?;
        intrinsic.raw.operands.iter().try_for_each(|operand| match *operand {
            Operand::Arg(ty) => self.check_type(ty),
            _ => self.check_operand(operand),
        })
    }

    fn check_entry(&self, entry: &EntryPoint) -> Check {
        self.check_operand(&Operand::Function(entry.function))?;
        self.check_raws(&entry.modes)?;
        require(entry.modes.iter().all(|raw| raw.literal(0).is_some()), "an execution mode has no name")?;
        let is_variable = |&id| self.declarations.globals.get(id).and_then(Global::storage).is_some();
        require(entry.interface.iter().all(is_variable), "the interface lists what is not a variable")
    }
}

/// Whether this is a scalar integer.
pub(super) fn is_index(ty: Type) -> bool {
    ty.signless().shape().is_some_and(|shape| shape.is_scalar() && shape.scalar.class == Class::Int)
}

fn exists(Shape { scalar, rows, columns }: Shape) -> bool {
    let has_width = match scalar.class {
        Class::Bool => scalar.bits == 1,
        Class::Int | Class::Signed => matches!(scalar.bits, 8 | 16 | 32 | 64),
        Class::Float => matches!(scalar.bits, 16 | 32 | 64),
    };
    let is_matrix = scalar.class == Class::Float && rows > 1 && (2..=4).contains(&columns);
    has_width && (1..=4).contains(&rows) && (columns == 1 || is_matrix)
}
