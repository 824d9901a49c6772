//! Builds a [`Module`] from instructions.

mod body;
mod debug;
mod declarations;
mod instruction;
mod joins;
mod structure;

use super::debug_info::Set;
use super::decode::{self, Instruction, Token};
use super::{Refusal, malformed};
use crate::Error;
use crate::ir::{
    ConstId, Constant, EntryPoint, FuncId, Function, GlobalId, Module, Operand, Raw, Type, Value, spv,
};

type Result<T> = std::result::Result<T, Refusal>;

/// What an id stands for. Types here are as declared.
#[derive(Clone, Copy)]
enum Def {
    /// Not reached yet, or of another function.
    Unknown,
    Type(Type),
    Const(ConstId, Type),
    Undef(Type),
    Global(GlobalId),
    Function(FuncId),
    /// A non-semantic instruction that is left out, as is any other that uses it.
    Dropped,
    /// The index of a block of the current function.
    Label(u32),
    /// `in_scope` is cleared once the IR block that holds the value has ended.
    Local {
        value: Value,
        ty: Type,
        in_scope: bool,
    },
}

/// For each id, a list of the instructions that name or decorate it.
struct Notes {
    last: Vec<u32>,
    /// The instruction, the member that a group gives it to, and the previous link.
    links: Vec<(u32, Option<u32>, u32)>,
}

impl Notes {
    /// Decoration groups can multiply decorations, but not past this many in all.
    const MAX: usize = 1 << 22;
    const END: u32 = u32::MAX;

    fn add(&mut self, target: u32, instruction: u32, member: Option<u32>) {
        let previous = std::mem::replace(&mut self.last[target as usize], self.links.len() as u32);
        self.links.push((instruction, member, previous));
    }

    /// Last to first.
    fn of(&self, id: u32) -> impl Iterator<Item = (u32, Option<u32>)> {
        let link = |at: u32| self.links.get(at as usize);
        std::iter::successors(link(self.last[id as usize]), move |&&(.., previous)| link(previous))
            .map(|&(instruction, member, _)| (instruction, member))
    }
}

struct Reader<'w> {
    instructions: &'w [Instruction<'w>],
    defs: Vec<Def>,
    notes: Notes,
    /// The result and parameter types of each function type.
    signatures: hashbrown::HashMap<u32, Vec<Type>>,
    /// What debug information of each set says in the place of an id that it cannot name.
    debug_nones: hashbrown::HashMap<u32, GlobalId>,
    module: Module,
}

pub fn module(words: &[u32]) -> Result<Module> {
    let (instructions, bound) = decode::instructions(words)?;
    let module = Module {
        minor_version: (words[1] >> 8) as u8,
        generator: words[2],
        capabilities: Vec::new(),
        ..Module::default()
    };
    let mut reader = Reader {
        instructions: &instructions,
        defs: vec![Def::Unknown; bound],
        notes: Notes { last: vec![Notes::END; bound], links: Vec::new() },
        signatures: Default::default(),
        debug_nones: Default::default(),
        module,
    };
    let (outside, functions) = split_functions(&instructions)?;
    reader.collect_notes(&outside)?;
    for function in &functions {
        let id = reader.module.functions.push(Function::new(Type::Void));
        reader.defs[function[0].id as usize] = Def::Function(id);
    }
    let late = reader.drop_stale_remarks(&outside);
    reader.declare_all(&outside)?;
    late.into_iter().for_each(|id| reader.defs[id as usize] = Def::Dropped);
    reader.read_header(&outside)?;
    for function in functions {
        body::read(&mut reader, function)?;
    }
    Ok(reader.module)
}

/// The indices of the instructions outside functions, and each function without its `OpFunctionEnd`.
fn split_functions<'w>(instructions: &'w [Instruction]) -> Result<(Vec<u32>, Vec<&'w [Instruction<'w>]>)> {
    let (mut outside, mut functions, mut start) = (Vec::new(), Vec::new(), None);
    for (at, instruction) in instructions.iter().enumerate() {
        match (instruction.opcode, start) {
            (spv::Op::Function, None) => start = Some(at),
            (spv::Op::FunctionEnd, Some(from)) => {
                functions.push(&instructions[from..at]);
                start = None;
            }
            (spv::Op::Function | spv::Op::FunctionEnd, _) => {
                return Err(malformed("OpFunction and OpFunctionEnd do not pair up"));
            }
            _ if instruction.is_remark() => {}
            // Some compilers declare debug information where they first need it.
            _ if instruction.set.is_debug() => outside.push(at as u32),
            (_, None) => outside.push(at as u32),
            (_, Some(_)) => {}
        }
    }
    match start {
        Some(_) => Err(malformed("truncated: the last function has no OpFunctionEnd")),
        None => Ok((outside, functions)),
    }
}

/// An enumerant, which a later version of SPIR-V may have added.
fn known<T>(what: &str, number: u32, from_u32: fn(u32) -> Option<T>) -> Result<T> {
    from_u32(number).ok_or_else(|| Refusal::Unsupported(format!("it uses the unknown {what} {number}")))
}

fn utf8(words: &[u32]) -> Result<String> {
    String::from_utf8(decode::text(words).into()).map_err(|_| malformed("a name is not UTF-8"))
}

impl Reader<'_> {
    fn collect_notes(&mut self, outside: &[u32]) -> Result<()> {
        use spv::Op::*;
        for &at in outside {
            let instruction @ Instruction { opcode, operands, .. } = self.instructions[at as usize];
            match opcode {
                _ if instruction.is_note() => self.notes.add(operands[0], at, None),
                GroupDecorate | GroupMemberDecorate => {
                    let is_name = |&(note, _): &(u32, _)| self.instructions[note as usize].opcode == Name;
                    let group: Vec<_> = self.notes.of(operands[0]).filter(|note| !is_name(note)).collect();
                    if self.notes.links.len() + group.len() * operands.len() > Notes::MAX {
                        let cause =
                            format!("its groups give more than the limit of {} decorations", Notes::MAX);
                        return Err(Refusal::Bad(Error::TooLarge(cause)));
                    }
                    for target in operands[1..].chunks(if opcode == GroupDecorate { 1 } else { 2 }) {
                        for &(note, _) in group.iter().rev() {
                            self.notes.add(target[0], note, target.get(1).copied());
                        }
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn is_decorated(&self, id: u32) -> bool {
        self.notes.of(id).any(|(at, _)| self.instructions[at as usize].opcode != spv::Op::Name)
    }

    /// The names and decorations of an id.
    fn annotations(&mut self, id: u32) -> Result<Vec<Raw>> {
        let notes: Vec<_> = self.notes.of(id).collect();
        notes.iter().rev().map(|&(at, member)| self.annotation(at, member)).collect()
    }

    fn annotation(&mut self, at: u32, member: Option<u32>) -> Result<Raw> {
        let mut raw = self.raw(&self.instructions[at as usize], 1)?;
        if let Some(member) = member {
            raw.opcode = spv::Op::MemberDecorate;
            raw.operands.insert(0, Operand::Literal(member));
        }
        Ok(raw)
    }

    fn ty(&self, id: u32) -> Result<Type> {
        match self.defs[id as usize] {
            Def::Type(ty) => Ok(ty),
            _ if id == 0 => Ok(Type::Void),
            _ => Err(malformed(format!("%{id} is used as a type, but is not one that is declared by then"))),
        }
    }

    /// An id that is defined outside functions.
    fn operand(&mut self, id: u32) -> Result<Operand> {
        Ok(match self.defs[id as usize] {
            Def::Type(ty) => Operand::Type(ty),
            Def::Const(constant, ty) => Operand::Const(constant, ty),
            Def::Undef(ty) => {
                Operand::Const(self.module.declarations.constants.intern(Constant::zero(ty)), ty)
            }
            Def::Global(global) => Operand::Global(global),
            Def::Function(_) => return Err(Refusal::Unsupported("it uses a function as a value".into())),
            _ => return Err(malformed(format!("%{id} is used before it is declared"))),
        })
    }

    /// An instruction outside functions, without its first `skip` operands.
    fn raw(&mut self, instruction: &Instruction, mut skip: usize) -> Result<Raw> {
        let mut operands = Vec::new();
        instruction.for_each_token(|token| {
            match token {
                _ if skip > 0 => skip -= 1,
                Token::Id(id) if instruction.set != Set::Semantic => {
                    operands.push(self.remark_operand(instruction, id)?);
                }
                Token::Id(id) => operands.push(self.operand(id)?),
                Token::Literal(word) => operands.push(Operand::Literal(word)),
                Token::Text(words) => operands.push(Operand::Text(decode::text(words))),
            }
            Ok(())
        })?;
        Ok(Raw { opcode: instruction.opcode, operands })
    }

    fn function(&self, id: u32) -> Result<FuncId> {
        match self.defs[id as usize] {
            Def::Function(function) => Ok(function),
            _ => Err(malformed(format!("%{id} is used as a function, but is not one"))),
        }
    }

    fn read_header(&mut self, outside: &[u32]) -> Result<()> {
        use spv::Op;
        let mut has_memory_model = false;
        for instruction in outside.iter().map(|&at| &self.instructions[at as usize]) {
            let operands = instruction.operands;
            match instruction.opcode {
                Op::Capability => self.module.capabilities.extend(spv::Capability::from_u32(operands[0])),
                Op::Extension => self.module.extensions.push(utf8(operands)?),
                Op::MemoryModel => {
                    self.module.addressing =
                        known("addressing model", operands[0], spv::AddressingModel::from_u32)?;
                    self.module.memory_model =
                        known("memory model", operands[1], spv::MemoryModel::from_u32)?;
                    has_memory_model = true;
                }
                Op::EntryPoint => self.read_entry_point(instruction)?,
                Op::ExecutionMode | Op::ExecutionModeId => {
                    // An unknown mode may change what arithmetic means.
                    known("execution mode", operands[1], spv::ExecutionMode::from_u32)?;
                    let (function, mode) = (self.function(operands[0])?, self.raw(instruction, 1)?);
                    let entries = self.module.entry_points.iter_mut();
                    entries
                        .filter(|entry| entry.function == function)
                        .for_each(|entry| entry.modes.push(mode.clone()));
                }
                Op::Source | Op::SourceContinued | Op::SourceExtension | Op::ModuleProcessed => {
                    let raw = self.raw(instruction, 0)?;
                    self.module.sources.push(raw);
                }
                _ => {}
            }
        }
        if !has_memory_model {
            Err(malformed("truncated or incomplete: there is no OpMemoryModel"))
        } else if self.module.capabilities.contains(&spv::Capability::Linkage) {
            Err(Refusal::Unsupported("it is a library that has yet to be linked".into()))
        } else if self.module.entry_points.is_empty() {
            Err(malformed("truncated or incomplete: there is no entry point"))
        } else {
            Ok(())
        }
    }

    fn read_entry_point(&mut self, instruction: &Instruction) -> Result<()> {
        let global = |operand: &Operand| match *operand {
            Operand::Global(global) => Ok(global),
            _ => Err(malformed("an entry point lists something that is not a variable")),
        };
        let entry = EntryPoint {
            stage: known("stage", instruction.operands[0], spv::ExecutionModel::from_u32)?,
            function: self.function(instruction.operands[1])?,
            name: utf8(&instruction.operands[2..])?,
            interface: self.raw(instruction, 3)?.operands.iter().map(global).collect::<Result<_>>()?,
            modes: Vec::new(),
        };
        self.module.entry_points.push(entry);
        Ok(())
    }
}
