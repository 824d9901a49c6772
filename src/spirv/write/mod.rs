//! Writes a [`Module`] as words. Declarations are written when first needed, so unused ones vanish.

mod debug;
mod declarations;
mod function;
mod instruction;
mod signs;

use super::MAX_ID_BOUND;
use super::debug_info::{self, Set};
use crate::Error;
use crate::cfg::walk;
use crate::ir::{ConstId, FuncId, Global, GlobalId, Kind, Module, Number, Operand, Raw, Type, spv};
use cranelift_entity::{EntitySet, SecondaryMap};
use hashbrown::HashMap;
use smallvec::SmallVec;

type Words = SmallVec<[u32; 12]>;

/// What to leave out, beyond what nobody can see.
#[derive(Clone, Copy, Debug, Default)]
pub struct Omissions {
    /// Names, sources, lines and the debug instruction sets.
    pub debug: bool,
    /// The descriptor bindings that no code uses.
    pub unused_bindings: bool,
}

/// A run of instructions.
#[derive(Default)]
struct Section {
    words: Vec<u32>,
    /// An instruction had more words than its length field can hold.
    has_overflowed: bool,
}

impl Section {
    fn push(&mut self, opcode: spv::Op, head: &[u32], tail: &[u32]) {
        let count = 1 + head.len() + tail.len();
        self.has_overflowed |= count > usize::from(u16::MAX);
        self.words.push((count as u32) << 16 | opcode as u32);
        self.words.extend_from_slice(head);
        self.words.extend_from_slice(tail);
    }

    fn append(&mut self, other: Self) {
        self.words.extend(other.words);
        self.has_overflowed |= other.has_overflowed;
    }
}

fn text(bytes: &[u8]) -> impl Iterator<Item = u32> {
    (0..=bytes.len() / 4)
        .map(|word| bytes[word * 4..].iter().take(4).rfold(0, |sum, &byte| sum << 8 | u32::from(byte)))
}

struct Writer<'m> {
    module: &'m Module,
    omissions: Omissions,
    bound: u32,
    imports: Section,
    sources: Section,
    names: Section,
    decorations: Section,
    declarations: Section,
    code: Section,
    types: HashMap<Type, u32>,
    function_types: HashMap<Words, u32>,
    /// By declared shape.
    numbers: HashMap<Number, u32>,
    aggregates: HashMap<ConstId, u32>,
    undefs: HashMap<Type, u32>,
    /// 0 until written.
    globals: SecondaryMap<GlobalId, u32>,
    /// Ids that were used ahead of their declaration.
    promised: HashMap<GlobalId, u32>,
    /// The non-semantic instructions that must follow the functions, because they name one.
    late: EntitySet<GlobalId>,
    /// The `DebugInfoNone` of each set.
    debug_nones: HashMap<u32, u32>,
    /// 0 for one that is not written.
    functions: SecondaryMap<FuncId, u32>,
    imported: HashMap<&'m [u8], u32>,
    /// How many type declarations are under way, and the pointers that wait for them to end.
    open_types: usize,
    forward_pointers: Vec<Type>,
}

pub fn module(module: &Module, omissions: Omissions) -> Result<Vec<u32>, Error> {
    let mut writer = Writer {
        module,
        omissions,
        bound: 1,
        imports: Section::default(),
        sources: Section::default(),
        names: Section::default(),
        decorations: Section::default(),
        declarations: Section::default(),
        code: Section::default(),
        types: HashMap::new(),
        function_types: HashMap::new(),
        numbers: HashMap::new(),
        aggregates: HashMap::new(),
        undefs: HashMap::new(),
        globals: SecondaryMap::new(),
        promised: HashMap::new(),
        late: debug::late_remarks(&module.declarations),
        debug_nones: HashMap::new(),
        functions: SecondaryMap::new(),
        imported: HashMap::new(),
        open_types: 0,
        forward_pointers: Vec::new(),
    };
    // Globals keep their order, by which drivers lay out workgroup memory.
    let (functions, mut used) = (module.live_functions(), EntitySet::new());
    for function in functions.iter().map(|&id| &module.functions[id]) {
        walk::uses(&function.body, function, &mut |value| {
            if let Kind::Global(id) = function[value].kind {
                used.insert(id);
            }
        });
    }
    functions.iter().for_each(|&id| writer.functions[id] = writer.new_id());
    let (remarks, others): (Vec<_>, Vec<_>) = module
        .declarations
        .globals
        .iter()
        .partition(|(_, global)| debug_info::is_extended(global.raw.opcode));
    for (id, _) in
        others.into_iter().filter(|&(id, global)| used.contains(id) || is_kept_unused(global, omissions))
    {
        writer.global(id);
    }
    // These come last, so that they change neither the order of the others nor which of them stay.
    let is_wanted =
        |global: &Global| !(omissions.debug && Set::of(&global.raw, &module.declarations).is_debug());
    let remarks = remarks.into_iter().filter(|(_, global)| is_wanted(global)).map(|(id, _)| id);
    let (late, early): (Vec<_>, Vec<_>) = remarks.partition(|&id| writer.late.contains(id));
    early.into_iter().for_each(|id| _ = writer.global(id));
    functions.into_iter().for_each(|id| function::write(&mut writer, id));
    late.into_iter().for_each(|id| _ = writer.global(id));
    writer.finish()
}

/// Whether a global that no code uses stays, because the application can see it.
fn is_kept_unused(global: &Global, omissions: Omissions) -> bool {
    use spv::StorageClass::{Private, Workgroup};
    if omissions.unused_bindings && global.decoration(spv::Decoration::Binding).is_some() {
        return false;
    }
    global.storage().is_some_and(|storage| !matches!(storage, Private | Workgroup))
        || global
            .decoration(spv::Decoration::SpecId)
            .or(global.decoration(spv::Decoration::BuiltIn))
            .is_some()
}

impl Writer<'_> {
    fn new_id(&mut self) -> u32 {
        self.bound += 1;
        self.bound - 1
    }

    /// Appends the words of an operand that is not an argument.
    fn operand(&mut self, operand: &Operand, words: &mut Words) {
        match *operand {
            Operand::Literal(word) => words.push(word),
            Operand::Text(ref bytes) => words.extend(text(bytes)),
            Operand::Type(ty) => words.push(self.ty(ty)),
            Operand::Const(id, ty) => words.push(self.constant(id, ty)),
            Operand::Global(id) => words.push(self.global(id)),
            Operand::Function(id) => words.push(self.functions[id]),
            Operand::Arg(_) => unreachable!("only intrinsics have arguments"),
        }
    }

    fn operands(&mut self, raw: &Raw) -> Words {
        let mut words = Words::new();
        raw.operands.iter().for_each(|operand| self.operand(operand, &mut words));
        words
    }

    fn annotate(&mut self, id: u32, annotations: &[Raw]) {
        for raw in annotations {
            let is_name = matches!(raw.opcode, spv::Op::Name | spv::Op::MemberName);
            if is_name && self.omissions.debug {
                continue;
            }
            let words = self.operands(raw);
            if is_name { &mut self.names } else { &mut self.decorations }.push(raw.opcode, &[id], &words);
        }
    }

    fn finish(mut self) -> Result<Vec<u32>, Error> {
        let module = self.module;
        let (mut all, mut modes, mut processes) =
            (Section::default(), Section::default(), Section::default());
        let mut has_modes = EntitySet::new();
        for entry in &module.entry_points {
            // Modes name a function, so entry points that share one share them.
            if has_modes.insert(entry.function) {
                for mode in &entry.modes {
                    let words = self.operands(mode);
                    modes.push(mode.opcode, &[self.functions[entry.function]], &words);
                }
            }
        }
        let keeps_debug = !self.omissions.debug;
        for raw in module.sources.iter().filter(|_| keeps_debug) {
            let words = self.operands(raw);
            let section =
                if raw.opcode == spv::Op::ModuleProcessed { &mut processes } else { &mut self.sources };
            section.push(raw.opcode, &[], &words);
        }
        all.words = vec![
            spv::MAGIC_NUMBER,
            0x1_0000 | u32::from(module.minor_version) << 8,
            module.generator,
            self.bound,
            0,
        ];
        module
            .capabilities
            .iter()
            .for_each(|&capability| all.push(spv::Op::Capability, &[capability as u32], &[]));
        let has_remarks = keeps_debug || self.imported.keys().any(|&set| Set::named(set) != Set::Semantic);
        for extension in
            module.extensions.iter().filter(|name| has_remarks || !debug::EXTENSIONS.contains(&&name[..]))
        {
            all.push(spv::Op::Extension, &[], &text(extension.as_bytes()).collect::<Words>());
        }
        all.append(self.imports);
        all.push(spv::Op::MemoryModel, &[module.addressing as u32, module.memory_model as u32], &[]);
        for entry in &module.entry_points {
            // Compilers have listed a variable twice, which SPIR-V 1.4 forbids.
            let mut listed = hashbrown::HashSet::new();
            let interface = entry.interface.iter().map(|&global| self.globals[global]);
            let interface = interface.filter(|&id| id != 0 && listed.insert(id));
            let words: Words = text(entry.name.as_bytes()).chain(interface).collect();
            all.push(spv::Op::EntryPoint, &[entry.stage as u32, self.functions[entry.function]], &words);
        }
        for section in
            [modes, self.sources, self.names, processes, self.decorations, self.declarations, self.code]
        {
            all.append(section);
        }
        if self.bound > MAX_ID_BOUND {
            Err(Error::TooLarge(format!(
                "the result needs {} ids, past the limit of {MAX_ID_BOUND}",
                self.bound
            )))
        } else if all.has_overflowed {
            Err(Error::TooLarge("the result needs an instruction of more than 65,535 words".into()))
        } else {
            Ok(all.words)
        }
    }
}
