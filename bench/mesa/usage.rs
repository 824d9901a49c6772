//! Works out which parts of its interface a shader uses. Mesa does not say, and leaves out those that are dead.

use anyhow::{Result, ensure};
use shaderegg::amd::abi::Item;
use shaderegg::interp::{Binding, Slot};
use shaderegg::ir::spv::{BuiltIn, Decoration, StorageClass};
use shaderegg::ir::{
    Function, Global, GlobalId, Kind, LaneMask, Module, Operand, Stmt, Type, Value, decoration, lanes_of,
};
use shaderegg::{Target, optimize};
use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::process::Command;

/// The parts of its interface that a module's code touches.
#[derive(Default)]
pub struct Usage {
    globals: BTreeSet<GlobalId>,
    pub items: BTreeSet<Item>,
    /// Each component of a built-in input.
    pub builtins: BTreeSet<(BuiltIn, usize)>,
    /// The number of each word of the push constants, and `None` for one that is indexed.
    pub pushed: BTreeSet<Option<u32>>,
}

/// A module with its constants frozen and its dead code gone, roughly as Mesa sees it.
pub fn folded(path: &Path) -> Result<Module> {
    let passes = ["--freeze-spec-const", "--fold-spec-const-op-composite", "-O", "-o", "-"];
    let folded = Command::new("spirv-opt").arg(path).args(passes).output()?;
    ensure!(folded.status.success(), "spirv-opt failed");
    Ok(optimize(Module::from_spirv(&folded.stdout)?, Target::Gfx1030)?.module().clone())
}

/// Moves unused resources to a set of their own, since some share a binding with one that is used.
pub fn unbind_unused(module: &mut Module) {
    let used = Usage::of(module).globals;
    for (_, global) in module.declarations.globals.iter_mut().filter(|(id, _)| !used.contains(id)) {
        for raw in &mut global.annotations {
            if let Some((None, Decoration::DescriptorSet, _)) = raw.as_decoration() {
                raw.operands[1] = Operand::Literal(u32::MAX);
            }
        }
    }
}

/// Removes the stores to `PointSize`, as Mesa does in a pipeline that draws triangles.
pub fn drop_point_size(module: &mut Module) {
    let declarations = &module.declarations;
    for function in module.functions.values_mut() {
        let mut body = std::mem::take(&mut function.body);
        let is_point_size = |pointer: Value| {
            let Kind::Global(id) = function[function.pointer_root(pointer)].kind else { return None };
            let (global, index) = (&declarations.globals[id], function[pointer].args.get(1));
            let member =
                index.and_then(|&index| function.integer(index, declarations)).map(|index| index as u32);
            let of_member = decoration(
                declarations.annotations(declarations.pointee(global.ty)?.1),
                member,
                Decoration::BuiltIn,
            );
            Some(global.decoration(Decoration::BuiltIn).or(of_member)? == BuiltIn::PointSize as u32)
        };
        let is_dropped = |value: Value| {
            function[value].kind == Kind::Store && is_point_size(function[value].args[0]) == Some(true)
        };
        body.for_each_block_mut(&mut |block| {
            block.stmts.retain(|stmt| !matches!(*stmt, Stmt::Inst(value) if is_dropped(value)))
        });
        function.body = body;
    }
}

/// The lanes of each value that something reads.
fn live_lanes(function: &Function, module: &Module, order: &[Value]) -> HashMap<Value, LaneMask> {
    let mut live = HashMap::<Value, LaneMask>::new();
    function.body.for_each_block(&mut |block| {
        let starts = block.stmts.iter().flat_map(|stmt| match stmt {
            Stmt::Inst(_) => &[],
            Stmt::Branch(branch) => std::slice::from_ref(&branch.selector),
            Stmt::Loop(repeat) => &repeat.inits[..],
        });
        live.extend(starts.chain(&block.exit.args).map(|&value| (value, function[value].ty.all_lanes())));
    });
    for &value in order.iter().rev() {
        let (inst, wanted) = (&function[value], live.get(&value).copied().unwrap_or(0));
        let types: Vec<Type> = inst.args.iter().map(|&arg| function[arg].ty).collect();
        let last = inst.args.last().and_then(|&last| function.number(last, &module.declarations));
        for (at, &arg) in inst.args.iter().enumerate() {
            *live.entry(arg).or_default() |= match inst.kind {
                Kind::Pure(op) => op.demand(inst.ty, &types, last, at, wanted),
                _ => types[at].all_lanes(),
            };
        }
    }
    live
}

impl Usage {
    pub fn of(module: &Module) -> Self {
        let mut usage = Self::default();
        for function in module.live_functions().into_iter().map(|id| &module.functions[id]) {
            let mut order = Vec::new();
            function.body.for_each_inst(&mut |value| order.push(value));
            let live = live_lanes(function, module, &order);
            for &value in order.iter().filter(|&&value| function[value].kind != Kind::Access) {
                for &arg in &function[value].args {
                    let (mut pointer, mut path) = (arg, Vec::new());
                    while let (Kind::Access, [base, indices @ ..]) =
                        (function[pointer].kind, &function[pointer].args[..])
                    {
                        path.splice(
                            0..0,
                            indices.iter().map(|&index| function.integer(index, &module.declarations)),
                        );
                        pointer = *base;
                    }
                    if let Kind::Global(id) = function[pointer].kind {
                        let lanes = live.get(&value).copied().unwrap_or(LaneMask::MAX)
                            & function[value].ty.all_lanes();
                        usage.globals.insert(id);
                        usage.add(module, &module.declarations.globals[id], &path, lanes);
                    }
                }
            }
        }
        usage
    }

    /// Notes an access to some lanes of the part of a variable that `path` leads to.
    fn add(&mut self, module: &Module, global: &Global, path: &[Option<u64>], lanes: LaneMask) {
        let (Some(class), Some((_, ty))) = (global.storage(), module.declarations.pointee(global.ty)) else {
            return;
        };
        let first = path.first().copied().flatten();
        let of_member = |wanted| decoration(module.declarations.annotations(ty), Some(first? as u32), wanted);
        match class {
            StorageClass::Input | StorageClass::Output => {
                let item = if class == StorageClass::Input { Item::Input } else { Item::Output };
                let builtin = global.decoration(Decoration::BuiltIn).or(of_member(Decoration::BuiltIn));
                if let Some(builtin) = builtin.and_then(BuiltIn::from_u32) {
                    self.items.insert(item(Slot::BuiltIn(builtin)));
                    let components =
                        lanes_of(lanes).map(|lane| (builtin, lane + first.unwrap_or(0) as usize));
                    self.builtins.extend(components.filter(|_| class == StorageClass::Input));
                } else if let Some(start) =
                    of_member(Decoration::Location).or(global.decoration(Decoration::Location))
                {
                    let component = global.decoration(Decoration::Component).unwrap_or(0);
                    let slot = |location| item(Slot::Location { location, component, index: 0 });
                    self.items.extend((start..start + locations(module, ty)).map(slot));
                }
            }
            StorageClass::PushConstant => self.push(module, ty, 0, path, lanes),
            _ => {
                if let Some(binding) = global.decoration(Decoration::Binding) {
                    let set = global.decoration(Decoration::DescriptorSet).unwrap_or(0);
                    self.items.insert(Item::Resource(Binding { set, binding }));
                }
            }
        }
    }

    /// Notes the words of the push constants that a load reads. Matrices are taken to be 4 by 4, in columns.
    fn push(&mut self, module: &Module, ty: Type, byte: u32, path: &[Option<u64>], lanes: LaneMask) {
        let declarations = &module.declarations;
        let (indices, rest) = match (path, ty.shape()) {
            ([None, ..], _) => return self.pushed.extend([None]),
            ([], Some(_)) => {
                return self.pushed.extend(lanes_of(lanes).map(|lane| Some(byte / 4 + lane as u32)));
            }
            ([], None) => (0..declarations.member_count(ty).unwrap_or(0), path),
            (&[Some(index), ..], _) => (index..index + 1, &path[1..]),
        };
        for (index, member) in
            indices.filter_map(|index| Some((index as u32, declarations.member(ty, index)?)))
        {
            let find = |member, wanted| decoration(declarations.annotations(ty), member, wanted);
            let packed = if ty.shape().is_some_and(|shape| shape.is_matrix()) { 16 } else { 4 };
            let stride = find(None, Decoration::ArrayStride).unwrap_or(packed);
            let offset = find(Some(index), Decoration::Offset).unwrap_or(index * stride);
            self.push(
                module,
                member,
                byte + offset,
                rest,
                if path.is_empty() { member.all_lanes() } else { lanes },
            );
        }
    }
}

/// How many locations a stage variable takes.
fn locations(module: &Module, ty: Type) -> u32 {
    if ty.shape().is_some_and(|shape| !shape.is_matrix()) {
        return 1;
    }
    let members = (0..module.declarations.member_count(ty).unwrap_or(0))
        .filter_map(|at| module.declarations.member(ty, at));
    members.map(|member| locations(module, member)).sum()
}
