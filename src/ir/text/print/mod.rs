//! Prints a module's header and declarations.

mod code;
mod names;

use super::VERSION;
use super::grammar::{Slot, lane_word};
use super::lexer::quote;
use crate::ir::{
    ConstId, Constant, Declarations, Module, Number, Operand, Raw, Type, TypeKind, Verbatim, spv,
};
use cranelift_entity::EntityRef;
use names::Names;
use std::fmt::{Formatter, Result};

pub(super) fn module(module: &Module, out: &mut Formatter<'_>) -> Result {
    if let Some(Verbatim { reason, bytes }) = &module.verbatim {
        return writeln!(out, "ir {VERSION}\nverbatim {} {}", quote(reason.as_bytes()), quote(bytes));
    }
    let printer = Printer { module, declarations: &module.declarations, names: Names::of(module) };
    printer.header(out)?;
    printer.declarations(out)?;
    printer.entry_points(out)?;
    module.functions.keys().try_for_each(|id| code::function(&printer, id, out))
}

struct Printer<'m> {
    module: &'m Module,
    declarations: &'m Declarations,
    names: Names,
}

/// Each word after a space.
fn spaced(words: impl IntoIterator<Item = String>) -> String {
    words.into_iter().flat_map(|word| [" ".to_owned(), word]).collect()
}

fn joined(items: impl IntoIterator<Item = String>, separator: &str) -> String {
    items.into_iter().collect::<Vec<_>>().join(separator)
}

/// Marks in square brackets after a space, or nothing if there are none.
fn bracketed(marks: impl IntoIterator<Item = String>) -> String {
    let list = joined(marks, ", ");
    if list.is_empty() { list } else { format!(" [{list}]") }
}

impl Printer<'_> {
    fn header(&self, out: &mut Formatter<'_>) -> Result {
        let module = self.module;
        writeln!(out, "ir {VERSION}\nspirv 1.{}", module.minor_version)?;
        if module.generator != 0 {
            writeln!(out, "generator {:#x}", module.generator)?;
        }
        writeln!(out, "capability{}", spaced(module.capabilities.iter().map(|known| format!("{known:?}"))))?;
        for extension in &module.extensions {
            writeln!(out, "extension {}", quote(extension.as_bytes()))?;
        }
        writeln!(out, "memory {:?} {:?}", module.addressing, module.memory_model)?;
        module.sources.iter().try_for_each(|raw| writeln!(out, "source {}", self.raw(raw)))
    }

    fn declarations(&self, out: &mut Formatter<'_>) -> Result {
        writeln!(out)?;
        for (id, constant) in self.declarations.constants.iter() {
            if let Constant::Aggregate(ty, members) = constant {
                let members = joined(members.iter().map(|&member| self.constant(member)), " ");
                writeln!(out, "{} = {}({members})", self.constant(id), self.ty(*ty))?;
            }
        }
        for (id, definition) in &self.declarations.types {
            let Some(name) = &self.names.types[id] else { continue };
            let body = match &definition.kind {
                TypeKind::Array { element, length } => {
                    let length = length.iter().map(|length| self.operand(length, true));
                    format!("array({}{})", self.ty(*element), spaced(length))
                }
                TypeKind::Struct(members) => {
                    format!("struct({})", joined(members.iter().map(|&member| self.ty(member)), " "))
                }
                TypeKind::Pointer { storage, pointee } => format!("ptr({storage:?} {})", self.ty(*pointee)),
                TypeKind::Opaque(raw) => self.raw(raw),
            };
            writeln!(out, "${name} = {body}{}", bracketed(self.annotations(&definition.annotations)))?;
        }
        for (id, global) in &self.declarations.globals {
            let ty =
                if global.ty == Type::Void { String::new() } else { format!(": {}", self.ty(global.ty)) };
            let marks = bracketed(self.annotations(&global.annotations));
            writeln!(out, "@{}{ty} = {}{marks}", self.names.globals[id], self.raw(&global.raw))?;
        }
        for (id, place) in self.declarations.locations.iter() {
            let parts =
                [("line", &place.line), ("debug_line", &place.debug_line), ("scope", &place.debug_scope)];
            let known =
                parts.iter().filter_map(|(key, raw)| Some(format!("{key} {}", self.raw(raw.as_ref()?))));
            writeln!(out, "^{} = [{}]", id.index(), joined(known, ", "))?;
        }
        Ok(())
    }

    fn entry_points(&self, out: &mut Formatter<'_>) -> Result {
        if self.module.entry_points.is_empty() {
            return writeln!(out, "entry none");
        }
        self.module.entry_points.iter().try_for_each(|entry| {
            let interface = entry.interface.iter().map(|&id| self.operand(&Operand::Global(id), false));
            let modes = entry.modes.iter().map(|raw| self.abridged(raw, spv::Op::ExecutionMode, 0));
            let (name, function) = (quote(entry.name.as_bytes()), &self.names.functions[entry.function]);
            let (interface, modes) = (joined(interface, " "), joined(modes, ", "));
            writeln!(out, "entry {:?} {function} {name} ({interface}) [{modes}]", entry.stage)
        })
    }

    fn ty(&self, ty: Type) -> String {
        match (ty, self.declarations.pointee(ty)) {
            (Type::Void, _) => "void".to_owned(),
            (Type::Num(shape), _) => shape.to_string(),
            (Type::Def(id), Some((storage, pointee))) if self.names.types[id].is_none() => {
                format!("ptr({storage:?} {})", self.ty(pointee))
            }
            (Type::Def(id), _) => format!("${}", self.names.types[id].as_deref().unwrap_or_default()),
        }
    }

    /// A number of this declared type. It may be left `bare` where it would be read back as that type.
    fn number(&self, number: &Number, ty: Type, bare: bool) -> String {
        let count = if number.repeated().is_some() { 1 } else { number.lanes.len() };
        let lanes =
            joined(number.lanes[..count].iter().map(|&bits| lane_word(bits, number.shape.scalar)), " ");
        match ty {
            Type::BOOL | Type::F32 => lanes,
            Type::I32 if bare => lanes,
            _ => format!("{}({lanes})", self.ty(ty)),
        }
    }

    fn constant(&self, id: ConstId) -> String {
        self.declared_constant(id, self.declarations.constants[id].ty(), true)
    }

    fn declared_constant(&self, id: ConstId, ty: Type, bare: bool) -> String {
        match &self.declarations.constants[id] {
            Constant::Number(number) => self.number(number, ty, bare),
            Constant::Aggregate(..) => format!("#{}", self.names.aggregates[id]),
            Constant::Null(ty) => format!("null({})", self.ty(*ty)),
        }
    }

    fn operand(&self, operand: &Operand, bare: bool) -> String {
        match *operand {
            Operand::Literal(word) => word.to_string(),
            Operand::Text(ref text) => quote(text),
            Operand::Type(ty) | Operand::Arg(ty) => self.ty(ty),
            Operand::Const(id, ty) => self.declared_constant(id, ty, bare),
            Operand::Global(id) => format!("@{}", self.names.globals[id]),
            Operand::Function(id) => format!("fn({})", self.names.functions[id]),
        }
    }

    fn operand_at(&self, raw: &Raw, index: usize) -> String {
        let slot = Slot::after(raw.opcode, &raw.operands[..index]);
        let name = raw.literal(index).and_then(|word| slot.name(word));
        name.unwrap_or_else(|| self.operand(&raw.operands[index], slot.is_id()))
    }

    fn operands_from(&self, raw: &Raw, first: usize) -> impl Iterator<Item = String> {
        (first..raw.operands.len()).map(|index| self.operand_at(raw, index))
    }

    fn raw(&self, raw: &Raw) -> String {
        format!("Op{:?}{}", raw.opcode, spaced(self.operands_from(raw, 0)))
    }

    /// Leaves out the opcode if it is the `usual` one and an enumerant at `first` leads.
    fn abridged(&self, raw: &Raw, usual: spv::Op, first: usize) -> String {
        let is_named = |word| Slot::after(usual, &raw.operands[..first]).name(word).is_some();
        if raw.opcode != usual || !raw.literal(first).is_some_and(is_named) {
            return self.raw(raw);
        }
        let member = raw.literal(0).filter(|_| first == 1).map(|member| format!("{member}:"));
        joined(member.into_iter().chain(self.operands_from(raw, first)), " ")
    }

    fn annotations(&self, raws: &[Raw]) -> impl Iterator<Item = String> {
        raws.iter().map(|raw| match (raw.opcode, &raw.operands[..]) {
            (spv::Op::Name, [Operand::Text(name)]) => format!("Name {}", quote(name)),
            (spv::Op::MemberName, [Operand::Literal(member), Operand::Text(name)]) => {
                format!("{member}: Name {}", quote(name))
            }
            (spv::Op::MemberDecorate, [Operand::Literal(_), ..]) => self.abridged(raw, raw.opcode, 1),
            _ => self.abridged(raw, spv::Op::Decorate, 0),
        })
    }
}
