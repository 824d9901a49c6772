//! Promotes variables, or the parts of them that allow it, to SSA values.

use super::Renames;
use super::split::{PartId, Split};
use crate::context::Context;
use crate::ir::{
    Args, Block, Builder, Declarations, ExitKind, Flags, FuncId, Function, GlobalId, Kind, Module, Op,
    Operand, Raw, Stmt, Type, TypeKind, Value, spv,
};
use cranelift_entity::packed_option::PackedOption;
use cranelift_entity::{EntitySet, SecondaryMap};
use std::ops::Range;

/// The private variables that only entry points use, each of which therefore has a copy of its own.
pub fn entry_point_privates(module: &Module, live: &[FuncId]) -> EntitySet<GlobalId> {
    let mut called = EntitySet::new();
    called.extend(live.iter().flat_map(|&id| module.functions[id].callees()));
    let globals = module.declarations.globals.iter();
    let mut private = EntitySet::new();
    private.extend(
        globals.filter(|(_, global)| global.storage() == Some(spv::StorageClass::Private)).map(|(id, _)| id),
    );
    for inst in called.iter().flat_map(|id| module.functions[id].values.values()) {
        if let Kind::Global(id) = inst.kind {
            private.remove(id);
        }
    }
    private
}

/// Promotes local variables and the globals in `private`. Says whether there were any to promote.
pub fn run(function: &mut Function, private: &EntitySet<GlobalId>, context: &mut Context) -> bool {
    let Some([copies, constants]) = promote(function, private, context.declarations) else { return false };
    context.applied.add("copy-prop", copies);
    context.applied.add("const-prop", constants);
    true
}

/// Promotes the variables if one has a type with a layout, as the reader and the inliner may give it.
/// Vulkan forbids such a variable, so this cannot be switched off.
pub fn remove_laid_out(function: &mut Function, declarations: &mut Declarations) {
    let (mut pending, mut seen) = (Vec::new(), EntitySet::new());
    function.body.for_each_inst(&mut |value| {
        let inst = &function[value];
        pending
            .extend(declarations.pointee(inst.ty).filter(|_| inst.kind == Kind::Variable).map(|(_, ty)| ty));
    });
    while let Some(ty) = pending.pop() {
        let Type::Def(id) = ty else { continue };
        match &declarations.types[id].kind {
            _ if !seen.insert(id) => continue,
            TypeKind::Array { element, .. } => pending.push(*element),
            TypeKind::Struct(members) => pending.extend(members),
            _ => continue,
        }
        let mut decorations = declarations.annotations(ty).iter().filter_map(Raw::as_decoration);
        if decorations
            .any(|(_, which, _)| matches!(which, spv::Decoration::Offset | spv::Decoration::ArrayStride))
        {
            promote(function, &EntitySet::new(), declarations);
            return;
        }
    }
}

/// How many loads became other values and how many became constants, if any variable was promoted.
fn promote(
    function: &mut Function,
    private: &EntitySet<GlobalId>,
    declarations: &mut Declarations,
) -> Option<[u32; 2]> {
    let split = Split::of(function, declarations, private);
    let mut survey = Survey::default();
    survey.block(&function.body, function, declarations, &split);
    if !survey.is_any_accessed {
        return None;
    }
    let mut body = std::mem::take(&mut function.body);
    let mut promoter = Promoter {
        builder: Builder::new(function, declarations),
        split: &split,
        constructs: std::mem::take(&mut survey.constructs).into_iter(),
        survey,
        current: SecondaryMap::new(),
        renames: Renames::default(),
        loops: Vec::new(),
        forwarded: [0; 2],
    };
    for &(variable, root) in &split.roots {
        if let Kind::Global(id) = promoter.builder.function[variable].kind
            && split.path(variable).is_some()
        {
            promoter.declare_private(id, root);
        }
    }
    let mut stmts = std::mem::take(&mut promoter.builder.stmts);
    promoter.block(&mut body, &[]);
    let forwarded = promoter.forwarded;
    stmts.append(&mut body.stmts);
    function.body = Block { stmts, exit: body.exit };
    Some(forwarded)
}

/// When a part is used. Times count statements in program order, from 1.
#[derive(Clone, Copy, Default)]
struct Usage {
    declared: u32,
    /// The first access if that overwrites the whole part, and the index of its block.
    first_store: Option<(u32, usize)>,
    last_load: u32,
    last_access: u32,
}

/// When a branch or loop runs, and what it stores.
#[derive(Clone, Default)]
struct Construct {
    time: Range<u32>,
    stores: Range<usize>,
}

#[derive(Default)]
struct Survey {
    now: u32,
    usage: SecondaryMap<PartId, Usage>,
    block_ends: Vec<u32>,
    stores: Vec<PartId>,
    /// In program order.
    constructs: Vec<Construct>,
    is_any_accessed: bool,
}

impl Survey {
    fn block(&mut self, block: &Block, function: &Function, declarations: &Declarations, split: &Split) {
        let index = self.block_ends.len();
        self.block_ends.push(0);
        for stmt in &block.stmts {
            self.now += 1;
            let &Stmt::Inst(value) = stmt else {
                let (at, start, first_store) = (self.constructs.len(), self.now, self.stores.len());
                self.constructs.push(Construct::default());
                stmt.blocks().iter().for_each(|inner| self.block(inner, function, declarations, split));
                self.constructs[at] =
                    Construct { time: start..self.now, stores: first_store..self.stores.len() };
                continue;
            };
            let kind = function[value].kind;
            let pointer =
                if matches!(kind, Kind::Load | Kind::Store) { function[value].args[0] } else { value };
            let Some(path) =
                split.path(pointer).filter(|_| matches!(kind, Kind::Load | Kind::Store | Kind::Variable))
            else {
                continue;
            };
            let (part, rest) = split.resolve(path, function, declarations);
            self.is_any_accessed = true;
            split.for_each_leaf(part, &mut |leaf| {
                let usage = &mut self.usage[leaf];
                if kind == Kind::Variable {
                    return usage.declared = self.now;
                } else if kind == Kind::Load || !rest.is_empty() {
                    usage.last_load = self.now;
                } else if usage.last_access == 0 {
                    usage.first_store = Some((self.now, index));
                }
                usage.last_access = self.now;
                self.stores.extend((kind == Kind::Store && !split.parts[leaf].needs_memory).then_some(leaf));
            });
        }
        self.block_ends[index] = self.now;
    }

    /// The time before which nothing that the part held is ever read.
    fn birth(&self, part: PartId) -> u32 {
        let usage = self.usage[part];
        let confining = usage.first_store.filter(|&(_, block)| usage.last_access <= self.block_ends[block]);
        confining.map_or(usage.declared, |(time, _)| time)
    }
}

struct OpenLoop {
    start: u32,
    params: Vec<PartId>,
    results: Vec<PartId>,
}

struct Promoter<'a> {
    builder: Builder<'a>,
    split: &'a Split,
    survey: Survey,
    constructs: std::vec::IntoIter<Construct>,
    /// Each part's value here, or its own variable if it needs memory.
    current: SecondaryMap<PartId, PackedOption<Value>>,
    renames: Renames,
    loops: Vec<OpenLoop>,
    /// How many loads became other values, and how many became constants.
    forwarded: [u32; 2],
}

impl Promoter<'_> {
    fn declare(&mut self, root: PartId) {
        self.split.for_each_leaf(root, &mut |leaf| {
            let part = &self.split.parts[leaf];
            if part.needs_memory {
                let variable = self.builder.variable(part.ty);
                self.builder.function[variable].flags = part.flags;
                self.current[leaf] = variable.into();
            }
        });
    }

    fn declare_private(&mut self, id: GlobalId, root: PartId) {
        self.declare(root);
        let initial = match self.builder.declarations.globals[id].raw.operands.get(1) {
            Some(&Operand::Const(constant, _)) => self.builder.constant(constant),
            Some(&Operand::Global(global)) => self.builder.global(global),
            _ => return,
        };
        self.store(root, &[], initial);
    }

    fn value_of(&mut self, part: PartId) -> Value {
        self.current[part].expand().unwrap_or_else(|| self.builder.function.undef(self.split.parts[part].ty))
    }

    /// The address of something inside a part that needs memory.
    fn address(&mut self, part: PartId, indices: &[Value]) -> Value {
        let variable = self.value_of(part);
        if indices.is_empty() {
            return variable;
        }
        let Builder { function, declarations, .. } = &mut self.builder;
        let pointee =
            function.accessed(self.split.parts[part].ty, indices, declarations).expect("a valid access");
        let ty = declarations.pointer(spv::StorageClass::Function, pointee);
        self.builder.push(Kind::Access, ty, &[&[variable], indices].concat())
    }

    fn index(&self, index: Value) -> Option<u32> {
        self.builder.function.integer(index, self.builder.declarations).map(|index| index as u32)
    }

    /// A column or lane. An index that promotion has just made constant may be out of range.
    fn select(&mut self, whole: Value, index: Value) -> Value {
        let (part, count) = self.builder.function[whole].ty.shape().expect("a numeric part").parts();
        match self.index(index).filter(|&index| index < count.into()) {
            Some(index) => self.member(whole, index),
            None => self.builder.pure(Op::GetLane, part.into(), &[whole, index]),
        }
    }

    fn member(&mut self, whole: Value, index: u32) -> Value {
        match &self.builder.function[whole] {
            inst if inst.kind == Kind::Pure(Op::Construct) && inst.ty.shape().is_none() => {
                inst.args[index as usize]
            }
            _ => self.builder.extract(whole, index),
        }
    }

    fn replace(&mut self, whole: Value, indices: &[Value], new: Value) -> Value {
        let Some((&index, rest)) = indices.split_first() else { return new };
        let inner = if rest.is_empty() { whole } else { self.select(whole, index) };
        let (new, ty) = (self.replace(inner, rest, new), self.builder.function[whole].ty);
        match self.index(index).filter(|&index| self.builder.declarations.member(ty, index.into()).is_some())
        {
            Some(index) => self.builder.insert(whole, new, &[index]),
            None => self.builder.pure(Op::SetLane, ty, &[whole, new, index]),
        }
    }

    fn load(&mut self, part: PartId, indices: &[Value]) -> Value {
        if self.split.parts[part].needs_memory {
            let address = self.address(part, indices);
            return self.builder.load(address);
        } else if let members @ [_, ..] = self.split.members(part) {
            let members: Args =
                members.iter().map(|&member| crate::deeper(|| self.load(member, &[]))).collect();
            return self.builder.pure(Op::Construct, self.split.parts[part].ty, &members);
        }
        let whole = self.value_of(part);
        indices.iter().fold(whole, |whole, &index| self.select(whole, index))
    }

    fn store(&mut self, part: PartId, indices: &[Value], value: Value) {
        if self.split.parts[part].needs_memory {
            let address = self.address(part, indices);
            self.builder.store(address, value);
        } else if let members @ [_, ..] = self.split.members(part) {
            for (&member, index) in members.iter().zip(0..) {
                let value = self.member(value, index);
                crate::deeper(|| self.store(member, &[], value));
            }
        } else {
            let whole = if indices.is_empty() { value } else { self.value_of(part) };
            self.current[part] = self.replace(whole, indices, value).into();
        }
    }

    fn instruction(&mut self, value: Value) {
        let inst = &mut self.builder.function[value];
        let (kind, flags) = (inst.kind, inst.flags);
        let pointer = if matches!(kind, Kind::Load | Kind::Store) { inst.args[0] } else { value };
        self.renames.apply(&mut inst.args);
        self.builder.location = inst.location;
        let Some(path) = self.split.path(pointer) else { return self.builder.stmts.push(Stmt::Inst(value)) };
        let (part, indices) = self.split.resolve(path, self.builder.function, self.builder.declarations);
        let indices: Args = indices.iter().map(|&index| self.renames.get(index)).collect();
        match kind {
            Kind::Variable => self.declare(part),
            Kind::Store => self.store(part, &indices, self.builder.function[value].args[1]),
            Kind::Load => {
                let loaded = self.load(part, &indices);
                let loaded = self.builder.keeping_nonuniform(loaded, flags | self.split.parts[part].flags);
                self.renames.set(value, loaded);
                self.forwarded[usize::from(matches!(self.builder.function[loaded].kind, Kind::Const(_)))] +=
                    1;
            }
            _ => {}
        }
    }

    /// Whether what `part` holds at `time` may be read later, perhaps in another trip of a loop.
    fn is_live(&self, part: PartId, time: u32) -> bool {
        let birth = self.survey.birth(part);
        let repeating = self.loops.get(self.loops.partition_point(|open| open.start <= birth));
        self.survey.usage[part].last_load > repeating.map_or(time, |open| open.start)
    }

    fn new_phis(&mut self, parts: &[PartId], phis: &mut Vec<Value>) {
        for &part in parts {
            let phi = self.builder.function.phi(self.split.parts[part].ty);
            self.builder.function[phi].flags =
                self.split.parts[part].flags & (Flags::MEDIUMP | Flags::NONUNIFORM);
            self.current[part] = phi.into();
            phis.push(phi);
        }
    }

    fn construct(&mut self, stmt: &mut Stmt) {
        let Construct { time, stores } = self.constructs.next().expect("a surveyed construct");
        let outlives = |&part: &PartId| self.survey.birth(part) < time.start;
        let mut stored: Vec<PartId> = self.survey.stores[stores].iter().copied().filter(outlives).collect();
        stored.sort_unstable();
        stored.dedup();
        let results: Vec<PartId> =
            stored.iter().copied().filter(|&part| self.is_live(part, time.end)).collect();
        let before: Vec<PackedOption<Value>> = stored.iter().map(|&part| self.current[part]).collect();
        let restore =
            |this: &mut Self| stored.iter().zip(&before).for_each(|(&part, &old)| this.current[part] = old);
        match stmt {
            Stmt::Inst(_) => unreachable!("not a construct"),
            Stmt::Branch(branch) => {
                branch.selector = self.renames.get(branch.selector);
                for arm in &mut branch.arms {
                    self.block(arm, &results);
                    restore(self);
                }
                self.new_phis(&results, &mut branch.results);
            }
            Stmt::Loop(repeat) => {
                let params: Vec<PartId> =
                    stored.iter().copied().filter(|&part| self.is_live(part, time.start)).collect();
                self.renames.apply(&mut repeat.inits);
                repeat.inits.extend(params.iter().map(|&part| self.value_of(part)));
                self.new_phis(&params, &mut repeat.params);
                self.loops.push(OpenLoop { start: time.start, params, results: results.clone() });
                self.block(&mut repeat.body, &[]);
                self.loops.pop();
                restore(self);
                self.new_phis(&results, &mut repeat.results);
            }
        }
    }

    fn block(&mut self, block: &mut Block, yields: &[PartId]) {
        let outer = std::mem::take(&mut self.builder.stmts);
        for mut stmt in std::mem::take(&mut block.stmts) {
            if let Stmt::Inst(value) = stmt {
                self.instruction(value);
            } else {
                self.construct(&mut stmt);
                self.builder.stmts.push(stmt);
            }
        }
        block.stmts = std::mem::replace(&mut self.builder.stmts, outer);
        self.renames.apply(&mut block.exit.args);
        let parts = match (block.exit.kind, self.loops.last()) {
            (ExitKind::Yield, _) => yields.to_vec(),
            (ExitKind::Break, Some(open)) => open.results.clone(),
            (ExitKind::Continue, Some(open)) => open.params.clone(),
            _ => return,
        };
        block.exit.args.extend(parts.into_iter().map(|part| self.value_of(part)));
    }
}
