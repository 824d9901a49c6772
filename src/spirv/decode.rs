//! Cuts a binary into instructions and checks them against the grammar, without copying.

use super::debug_info::{self, Set};
use super::{MAX_ID_BOUND, MAX_INSTRUCTIONS, MAX_MODULE_BYTES, Refusal, malformed};
use crate::Error;
use crate::ir::spv;
use rspirv::grammar::{self, LogicalOperand, OperandKind, OperandQuantifier};
use std::sync::LazyLock;

pub const HEADER_WORDS: usize = 5;

/// One instruction. Its operands are as many as the grammar needs, and each id among them is defined, unless
/// it is debug information.
#[derive(Clone, Copy)]
pub struct Instruction<'w> {
    pub opcode: spv::Op,
    /// The id of the result type, or 0.
    pub ty: u32,
    /// The id of the result, or 0.
    pub id: u32,
    pub operands: &'w [u32],
    /// The set that an extended instruction is from.
    pub set: Set,
    grammar: &'static [LogicalOperand],
}

/// One operand, as far as the grammar tells.
pub enum Token<'w> {
    Id(u32),
    Literal(u32),
    Text(&'w [u32]),
}

/// The words of a binary in host order, with a sound header.
pub fn words(bytes: &[u8]) -> Result<Vec<u32>, Refusal> {
    let (chunks, rest) = bytes.as_chunks();
    let convert = match chunks.first() {
        Some(&magic) if u32::from_le_bytes(magic) == spv::MAGIC_NUMBER => u32::from_le_bytes,
        Some(&magic) if u32::from_be_bytes(magic) == spv::MAGIC_NUMBER => u32::from_be_bytes,
        _ => return Err(malformed("not a SPIR-V binary: it does not start with the magic number")),
    };
    if bytes.len() > MAX_MODULE_BYTES {
        let cause = format!("the module is larger than the limit of {} MiB", MAX_MODULE_BYTES >> 20);
        return Err(Refusal::Bad(Error::TooLarge(cause)));
    } else if !rest.is_empty() || chunks.len() < HEADER_WORDS {
        return Err(malformed(format!("truncated: {} bytes is no whole SPIR-V module", bytes.len())));
    }
    Ok(chunks.iter().map(|&chunk| convert(chunk)).collect())
}

/// The bytes of a string operand, up to its terminator.
pub fn text(words: &[u32]) -> Box<[u8]> {
    words.iter().flat_map(|word| word.to_le_bytes()).take_while(|&byte| byte != 0).collect()
}

fn operands_of(opcode: u32) -> Option<(spv::Op, &'static [LogicalOperand])> {
    type Entry = &'static grammar::Instruction<'static>;
    // The table's own look-up is a linear search, so index the core opcodes.
    static CORE: LazyLock<[Option<Entry>; 512]> = LazyLock::new(|| {
        let mut core = [None; 512];
        for entry in grammar::INSTRUCTION_TABLE.iter().take_while(|entry| (entry.opcode as u32) < 512) {
            core[entry.opcode as usize] = Some(entry);
        }
        core
    });
    let core = CORE.get(opcode as usize).copied().flatten();
    core.or_else(|| grammar::INSTRUCTION_TABLE.lookup_opcode(opcode))
        .map(|entry| (entry.opcode, entry.operands))
}

/// The instructions after the header, and one more than the largest id that they define.
pub fn instructions(words: &[u32]) -> Result<(Vec<Instruction<'_>>, usize), Refusal> {
    let mut instructions = Vec::with_capacity((words.len() / 4).min(MAX_INSTRUCTIONS));
    let (mut defined, mut unknown) = (Vec::new(), None);
    let mut sets: hashbrown::HashMap<u32, Set> = hashbrown::HashMap::new();
    let mut at = HEADER_WORDS;
    while at < words.len() {
        let (count, opcode) = ((words[at] >> 16) as usize, words[at] & 0xffff);
        let Some(mut operands) = words.get(at + 1..at + count) else {
            let cause = if count == 0 { "has a length of zero" } else { "is truncated" };
            return Err(malformed(format!("the instruction at byte {} {cause}", at * 4)));
        };
        at += count;
        let Some((opcode, mut grammar)) = operands_of(opcode) else {
            unknown.get_or_insert(opcode);
            continue;
        };
        let [ty, id] = [OperandKind::IdResultType, OperandKind::IdResult].map(|kind| {
            if grammar.first().is_none_or(|operand| operand.kind != kind) {
                return Ok(0);
            }
            grammar = &grammar[1..];
            match operands.split_off_first() {
                Some(&id) if (1..words[3]).contains(&id) => Ok(id),
                Some(id) => {
                    Err(malformed(format!("Op{opcode:?} uses the id %{id}, outside the header's bound")))
                }
                None => Err(malformed(format!("Op{opcode:?} lacks an operand"))),
            }
        });
        let (ty, id) = (ty?, id?);
        if id >= MAX_ID_BOUND {
            return Err(Refusal::Bad(Error::TooLarge(format!(
                "the id %{id} is past the limit of {MAX_ID_BOUND}"
            ))));
        }
        defined.resize(defined.len().max(id as usize + 1), false);
        if id != 0 && std::mem::replace(&mut defined[id as usize], true) {
            return Err(malformed(format!("%{id} is defined twice")));
        }
        if opcode == spv::Op::ExtInstImport {
            sets.insert(id, Set::named(&text(operands)));
        }
        let set = operands.first().filter(|_| debug_info::is_extended(opcode)).and_then(|set| sets.get(set));
        let set = set.copied().unwrap_or(Set::Semantic);
        if instructions.len() == MAX_INSTRUCTIONS {
            return Err(Refusal::Unsupported(format!(
                "it has more than the limit of {MAX_INSTRUCTIONS} instructions"
            )));
        }
        instructions.push(Instruction { opcode, ty, id, operands, set, grammar });
    }
    if let Some(opcode) = unknown {
        return Err(Refusal::Unsupported(format!("it uses the unknown opcode {opcode}")));
    }
    refuse_foreign(words[1], &instructions)?;
    let is_defined = |id: u32| defined.get(id as usize) == Some(&true);
    // Tools that remove code leave its names and decorations behind.
    instructions.retain(|it| !it.is_note() || it.operands.first().is_none_or(|&target| is_defined(target)));
    for instruction in &instructions {
        let check = |id: u32| match is_defined(id) {
            true => Ok(()),
            false => Err(malformed(format!("Op{:?} uses %{id}, which is never defined", instruction.opcode))),
        };
        if instruction.ty != 0 {
            check(instruction.ty)?;
        }
        instruction.for_each_token(|token| match token {
            Token::Id(id) if !instruction.set.is_debug() => check(id),
            _ => Ok(()),
        })?;
    }
    Ok((instructions, defined.len()))
}

/// Refuses what is not a Vulkan-style shader, or has operands that we cannot tell ids among.
fn refuse_foreign(version: u32, instructions: &[Instruction]) -> Result<(), Refusal> {
    let unsupported = |reason: String| Err(Refusal::Unsupported(reason));
    if !(0x1_0000..=0x1_0600).contains(&version) {
        return unsupported(format!("it is SPIR-V {}.{}", version >> 16, version >> 8 & 0xff));
    }
    for instruction in
        instructions.iter().take_while(|instruction| instruction.opcode != spv::Op::MemoryModel)
    {
        match (instruction.opcode, instruction.operands) {
            (spv::Op::Capability, &[number]) => match spv::Capability::from_u32(number) {
                Some(spv::Capability::Kernel | spv::Capability::Addresses) => {
                    return unsupported("it is an OpenCL kernel".into());
                }
                None => return unsupported(format!("it declares the unknown capability {number}")),
                Some(_) => {}
            },
            (spv::Op::ExtInstImport, name) => {
                let name = text(name);
                let computes = [super::GLSL_SET, b"SPV_AMD_"].iter().any(|known| name.starts_with(known));
                if !computes && Set::named(&name) == Set::Semantic {
                    return unsupported(format!("it imports the instruction set {}", name.escape_ascii()));
                }
            }
            _ => {}
        }
    }
    Ok(())
}

impl<'w> Instruction<'w> {
    /// Whether it names or decorates its first operand.
    pub fn is_note(&self) -> bool {
        use spv::Op::*;
        matches!(self.opcode, Name | Decorate | DecorateId | DecorateString)
            || matches!(self.opcode, MemberName | MemberDecorate | MemberDecorateString | MemberDecorateIdEXT)
    }

    /// Whether it only tells a debugger about the code around it.
    pub fn is_remark(&self) -> bool {
        matches!(self.opcode, spv::Op::Line | spv::Op::NoLine | spv::Op::Nop)
            || self.set.is_debug() && debug_info::is_local(self.operands[1])
    }

    /// Visits the operands after the result.
    pub fn for_each_token(
        &self,
        mut visit: impl FnMut(Token<'w>) -> Result<(), Refusal>,
    ) -> Result<(), Refusal> {
        let mut cursor = Cursor { opcode: self.opcode, rest: self.operands, visit: &mut visit };
        if self.set == Set::OpenClDebug {
            cursor.word(Token::Id)?;
            let number = cursor.word(Token::Literal)?;
            let unknown = || Refusal::Unsupported(format!("it uses the unknown debug instruction {number}"));
            let table = &grammar::OPENCL_DEBUGINFO_100_INSTRUCTION_TABLE;
            cursor.operands(table.lookup_opcode(number).ok_or_else(unknown)?.operands)?;
        } else {
            cursor.operands(self.grammar)?;
        }
        match cursor.rest {
            [] => Ok(()),
            _ => Err(malformed(format!("Op{:?} has too many operands", self.opcode))),
        }
    }
}

struct Cursor<'w, 'v, V> {
    opcode: spv::Op,
    rest: &'w [u32],
    visit: &'v mut V,
}

impl<'w, V: FnMut(Token<'w>) -> Result<(), Refusal>> Cursor<'w, '_, V> {
    fn word(&mut self, token: fn(u32) -> Token<'w>) -> Result<u32, Refusal> {
        let opcode = self.opcode;
        let &word =
            self.rest.split_off_first().ok_or_else(|| malformed(format!("Op{opcode:?} lacks an operand")))?;
        (self.visit)(token(word)).map(|()| word)
    }

    fn words(&mut self, count: usize, token: fn(u32) -> Token<'w>) -> Result<(), Refusal> {
        (0..count).try_for_each(|_| self.word(token).map(drop))
    }

    fn text(&mut self) -> Result<(), Refusal> {
        let Some(last) = self.rest.iter().position(|word| word.to_le_bytes().contains(&0)) else {
            return Err(malformed(format!("a string in Op{:?} has no end", self.opcode)));
        };
        let (text, rest) = self.rest.split_at(last + 1);
        self.rest = rest;
        (self.visit)(Token::Text(text))
    }

    fn operands(&mut self, grammar: &[LogicalOperand]) -> Result<(), Refusal> {
        for operand in grammar {
            if operand.quantifier == OperandQuantifier::One || !self.rest.is_empty() {
                self.operand(operand.kind)?;
            }
            while operand.quantifier == OperandQuantifier::ZeroOrMore && !self.rest.is_empty() {
                self.operand(operand.kind)?;
            }
        }
        Ok(())
    }

    fn operand(&mut self, kind: OperandKind) -> Result<(), Refusal> {
        use OperandKind::*;
        use spv::Op;
        match kind {
            IdRef | IdScope | IdMemorySemantics | PairIdRefIdRef => return self.words(1, Token::Id),
            LiteralString => return self.text(),
            PairIdRefLiteralInteger => {
                return self.words(1, Token::Id).and_then(|()| self.words(1, Token::Literal));
            }
            _ => {}
        }
        let word = self.word(Token::Literal)?;
        let rest = self.rest.len();
        match (kind, self.opcode) {
            (Decoration, Op::DecorateString | Op::MemberDecorateString) => self.text(),
            (ImageOperands, _)
            | (Decoration, Op::DecorateId | Op::MemberDecorateIdEXT)
            | (ExecutionMode, Op::ExecutionModeId) => self.words(rest, Token::Id),
            // The width of a switch's literals depends on its selector, so the reader takes those apart.
            (
                Decoration
                | ExecutionMode
                | LoopControl
                | LiteralContextDependentNumber
                | PairLiteralIntegerIdRef,
                _,
            ) => self.words(rest, Token::Literal),
            (MemoryAccess, _) if word < 0x40 => {
                use spv::MemoryAccess as Mask;
                let count = |mask: Mask| (word & mask.bits()).count_ones() as usize;
                self.words(count(Mask::ALIGNED), Token::Literal)?;
                self.words(count(Mask::MAKE_POINTER_AVAILABLE | Mask::MAKE_POINTER_VISIBLE), Token::Id)
            }
            (TensorAddressingOperands, _) => self.words(word.count_ones() as usize, Token::Id),
            (MemoryAccess | TensorOperands, opcode) => {
                Err(Refusal::Unsupported(format!("Op{opcode:?} has operands that are not understood")))
            }
            (LiteralSpecConstantOpInteger, _) => match operands_of(word) {
                Some((inner, [_, _, grammar @ ..])) if inner != Op::SpecConstantOp => self.operands(grammar),
                _ => Err(malformed(format!("OpSpecConstantOp cannot perform the opcode {word}"))),
            },
            _ => Ok(()),
        }
    }
}
