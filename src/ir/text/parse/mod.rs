//! Reads a module in three sweeps: the names, the declarations, and then the bodies of functions.

mod brief;
mod code;
mod cursor;
mod inst;
mod operands;

use super::grammar::FUNCTION_CONTROL;
use super::lexer::{self, Sort, Token};
use super::{TextError, VERSION};
use crate::ir::{
    ConstId, EntryPoint, FuncId, Function, Global, GlobalId, Location, LocationId, Module, Raw, Type,
    TypeDef, TypeId, TypeKind, Value, Verbatim, spv,
};
use brief::Defaults;
use code::{Binder, Body};
use hashbrown::HashMap;

type Parsed<T = ()> = Result<T, TextError>;

/// The SPIR-V version of a text that names none: the first with storage buffers and subgroups.
const DEFAULT_MINOR_VERSION: u8 = 3;

/// A function whose body is yet to be read.
struct Pending<'s> {
    id: FuncId,
    params: Vec<(&'s str, Value)>,
    /// The index of the body's first token.
    start: usize,
    has_braces: bool,
}

#[derive(Default)]
struct Parser<'s> {
    source: &'s str,
    tokens: Vec<Token<'s>>,
    at: usize,
    depth: usize,
    module: Module,
    types: HashMap<&'s str, TypeId>,
    constants: HashMap<&'s str, ConstId>,
    globals: HashMap<&'s str, GlobalId>,
    locations: HashMap<&'s str, LocationId>,
    functions: HashMap<&'s str, FuncId>,
    /// Arrays and structs that were spelled out, by their tokens.
    spelled: HashMap<Vec<(Sort, &'s str)>, Type>,
    defaults: Defaults,
    pending: Vec<Pending<'s>>,
    body: Body<'s>,
    /// Where each function and each value starts, for the validator's errors.
    offsets: HashMap<(FuncId, Option<Value>), usize>,
}

pub(super) fn module(source: &str) -> Parsed<Module> {
    let module = Module { minor_version: DEFAULT_MINOR_VERSION, ..Module::default() };
    let mut parser = Parser { source, tokens: lexer::tokens(source)?, module, ..Parser::default() };
    parser.reserve_names()?;
    parser.skip_newlines();
    while parser.peek().sort != Sort::End {
        parser.declaration()?;
        parser.end_line()?;
    }
    parser.apply_defaults()?;
    parser.validate()?;
    for pending in std::mem::take(&mut parser.pending) {
        parser.function_body(pending)?;
    }
    parser.validate()?;
    Ok(parser.module)
}

impl<'s> Parser<'s> {
    fn validate(&self) -> Parsed {
        self.module.validate().map_err(|invalid| {
            let offset = invalid.function.and_then(|id| {
                self.offsets.get(&(id, invalid.value)).or_else(|| self.offsets.get(&(id, None)))
            });
            TextError::at(self.source, offset.copied().unwrap_or(0), invalid.to_string())
        })
    }

    /// Gives ids to types, globals and functions in the order of their definitions, so that any may be
    /// mentioned first.
    fn reserve_names(&mut self) -> Parsed {
        for (index, pair) in self.tokens.windows(2).enumerate() {
            if index > 0 && self.tokens[index - 1].sort != Sort::Newline {
                continue;
            }
            let declarations = &mut self.module.declarations;
            let is_repeated = match pair[0].sort {
                Sort::Name('$') => {
                    let blank = TypeDef { kind: TypeKind::Struct(Vec::new()), annotations: Vec::new() };
                    self.types.insert(pair[0].text, declarations.types.push(blank)).is_some()
                }
                Sort::Name('@') => {
                    let raw = Raw { opcode: spv::Op::Nop, operands: Vec::new() };
                    let blank = Global { raw, ty: Type::Void, annotations: Vec::new() };
                    self.globals.insert(pair[0].text, declarations.globals.push(blank)).is_some()
                }
                Sort::Word if pair[0].text == "fn" => {
                    let id = self.module.functions.push(Function::new(Type::Void));
                    self.functions.insert(pair[1].text, id).is_some()
                }
                _ => false,
            };
            if is_repeated {
                return Err(self.error(pair[0], "this name is defined twice"));
            }
        }
        Ok(())
    }

    fn declaration(&mut self) -> Parsed {
        let token = self.advance();
        match (token.sort, token.text) {
            (Sort::Word, "ir") => {
                let known = |word: &str| word.parse().ok().filter(|version| (1..=VERSION).contains(version));
                self.word(&format!("a format version up to {VERSION}"), known)?;
            }
            (Sort::Word, "spirv") => {
                let minor = |word: &str| word.strip_prefix("1.")?.parse().ok().filter(|&minor| minor <= 6);
                self.module.minor_version = self.word("a version from 1.0 to 1.6", minor)?;
            }
            (Sort::Word, "generator") => self.module.generator = self.literal()?,
            (Sort::Word, "capability") => {
                let listed: Vec<spv::Capability> = self.list(|parser| parser.parse_word("a capability"))?;
                self.defaults.capabilities.get_or_insert_default().extend(listed);
            }
            (Sort::Word, "extension") => {
                let listed = self.list(Self::string)?;
                self.module.extensions.extend(listed);
            }
            (Sort::Word, "memory") => {
                self.module.addressing = self.parse_word("an addressing model")?;
                self.module.memory_model = self.parse_word("a memory model")?;
            }
            (Sort::Word, "source") => {
                let raw = self.raw()?;
                self.module.sources.push(raw);
            }
            (Sort::Word, "verbatim") => {
                self.module.verbatim = Some(Verbatim { reason: self.string()?, bytes: self.bytes()? });
                self.defaults.has_entry = true;
            }
            (Sort::Word, "entry") => self.entry_point()?,
            (Sort::Word, "fn") => self.signature(token)?,
            (Sort::Word, "input" | "output" | "private" | "shared" | "uniform" | "buffer" | "texture") => {
                self.brief_variables(token.text)?;
            }
            (Sort::Name('$'), name) => {
                self.expect('=')?;
                let definition = TypeDef { kind: self.type_kind()?, annotations: self.annotations()? };
                self.module.declarations.types[self.types[name]] = definition;
            }
            (Sort::Name('@'), name) => {
                let ty = self.ascription()?.unwrap_or(Type::Void);
                self.expect('=')?;
                let global = Global { raw: self.raw()?, ty, annotations: self.annotations()? };
                self.module.declarations.globals[self.globals[name]] = global;
            }
            (Sort::Name(sigil @ ('#' | '^')), name) => {
                self.expect('=')?;
                let is_repeated = if sigil == '#' {
                    let (id, _) = self.constant(None)?;
                    self.constants.insert(name, id).is_some()
                } else {
                    let id = self.location()?;
                    self.locations.insert(name, id).is_some()
                };
                if is_repeated {
                    return Err(self.error(token, "this name is defined twice"));
                }
            }
            _ => return self.bare_main(token),
        }
        Ok(())
    }

    fn location(&mut self) -> Parsed<LocationId> {
        let mut place = Location::default();
        self.bracketed(|parser| {
            let part = parser.word("`line`, `debug_line` or `scope`", |word| match word {
                "line" => Some(&mut place.line),
                "debug_line" => Some(&mut place.debug_line),
                "scope" => Some(&mut place.debug_scope),
                _ => None,
            })?;
            *part = Some(parser.raw()?);
            Ok(())
        })?;
        Ok(self.module.declarations.locations.intern(place))
    }

    fn entry_point(&mut self) -> Parsed {
        self.defaults.has_entry = true;
        if self.eat_keyword("none") {
            return Ok(());
        }
        let stage = self.parse_word("an execution model")?;
        let (token, index) = (self.peek(), self.module.entry_points.len());
        let function = if token.sort == Sort::Word { self.function_name()? } else { self.main() };
        let name = match self.peek().sort {
            Sort::Text => self.string()?,
            _ => if token.sort == Sort::Word { token.text } else { "main" }.to_owned(),
        };
        let mut entry = EntryPoint { stage, function, name, interface: Vec::new(), modes: Vec::new() };
        if self.sees('(') {
            entry.interface = self.parenthesised(|parser| parser.list(Self::global))?;
        } else {
            self.defaults.without_interface.push(index);
        }
        let has_modes = self.bracketed(|parser| {
            entry.modes.push(parser.abridged(spv::Op::ExecutionMode, Vec::new())?);
            Ok(())
        })?;
        if !has_modes {
            entry.modes = brief::default_modes(stage);
        }
        self.module.entry_points.push(entry);
        Ok(())
    }

    fn main(&mut self) -> FuncId {
        *self.functions.entry("main").or_insert_with(|| self.module.functions.push(Function::new(Type::Void)))
    }

    /// Takes the rest of the text, from `first` on, as the body of `main`.
    fn bare_main(&mut self, first: Token<'s>) -> Parsed {
        let id = self.main();
        if self.offsets.insert((id, None), first.offset).is_some() {
            self.at -= 1;
            return Err(self.expected("a declaration"));
        }
        self.pending.push(Pending { id, params: Vec::new(), start: self.at - 1, has_braces: false });
        self.at = self.tokens.len() - 1;
        Ok(())
    }

    fn signature(&mut self, first: Token<'s>) -> Parsed {
        let id = self.function_name()?;
        let mut function = Function::new(Type::Void);
        let mut params = Vec::new();
        for Binder { token, ty, marks } in self.parenthesised(Self::binders)? {
            let param = function.add_param(ty.ok_or_else(|| self.error(token, "a parameter needs a type"))?);
            marks.apply(&mut function, param);
            params.push((token.text, param));
        }
        function.result = self.ascription()?.unwrap_or(Type::Void);
        let marks = self.marks(Some(FUNCTION_CONTROL))?;
        function.control = spv::FunctionControl::from_bits_retain(marks.mask());
        (function.annotations, function.debug) = (marks.annotations, marks.debug);
        self.module.functions[id] = function;
        self.offsets.insert((id, None), first.offset);
        self.pending.push(Pending { id, params, start: self.at, has_braces: true });
        self.expect('{')?;
        let mut open = 1;
        while open > 0 {
            match self.advance().sort {
                Sort::Mark('{') => open += 1,
                Sort::Mark('}') => open -= 1,
                Sort::End => return Err(self.error(first, "this function is not closed")),
                _ => {}
            }
        }
        Ok(())
    }
}
