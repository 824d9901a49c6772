//! Inlines calls, within a bound on growth.

use super::exits;
use crate::ir::{
    Args, Block, Branch, Builder, Declarations, Exit, ExitKind, FuncId, Function, Inst, Kind, Loop,
    MAX_NESTING, Module, Number, Op, Stmt, Type, Value, spv,
};
use crate::stats::Applied;
use cranelift_entity::packed_option::PackedOption;
use cranelift_entity::{EntitySet, PrimaryMap, SecondaryMap};

/// Inlining may add this many times the module's instructions, and [`FREE_GROWTH`] more. Then calls remain.
const GROWTH: usize = 9;
const FREE_GROWTH: usize = 5_000;

/// Inlines every call that the bounds allow.
pub fn run(module: &mut Module, applied: &mut Applied) {
    let _span = tracing::info_span!("inline").entered();
    let order = module.live_functions();
    let inlined = choose(module, &order);
    if inlined.is_empty() {
        return;
    }
    for &id in order.iter().filter(|&&id| inlined.contains(id)) {
        unify_returns(&mut module.functions[id], &mut module.declarations);
    }
    for &id in order.iter().filter(|&&id| !inlined.contains(id)) {
        let mut function = std::mem::replace(&mut module.functions[id], Function::new(Type::Void));
        let mut body = std::mem::take(&mut function.body);
        let builder = Builder::new(&mut function, &mut module.declarations);
        let mut inliner = Inliner { builder, functions: &module.functions, inlined: &inlined, applied };
        body.for_each_block_mut(&mut |block| inliner.expand_calls(block));
        function.body = body;
        module.functions[id] = function;
    }
}

fn choose(module: &Module, order: &[FuncId]) -> EntitySet<FuncId> {
    let mut calls: SecondaryMap<FuncId, usize> = SecondaryMap::new();
    let callees: Vec<Vec<FuncId>> = order.iter().map(|&id| module.functions[id].callees()).collect();
    callees.iter().flatten().for_each(|&callee| calls[callee] += 1);
    // Each early return may nest what follows it one level deeper.
    let own_depth = |id: FuncId| {
        let (body, mut returns) = (&module.functions[id].body, 0);
        body.for_each_block(&mut |block| returns += usize::from(block.exit.kind == ExitKind::Return));
        body.depth() + returns.saturating_sub(1)
    };
    let depths: Vec<usize> = order.iter().map(|&id| own_depth(id)).collect();
    let room = MAX_NESTING.saturating_sub(depths.iter().copied().max().unwrap_or(0));
    let mut budget =
        FREE_GROWTH + GROWTH * order.iter().map(|&id| module.functions[id].values.len()).sum::<usize>();
    let (mut inlined, mut expanded) = (EntitySet::new(), SecondaryMap::<FuncId, (usize, usize)>::new());
    for ((&id, callees), depth) in order.iter().zip(&callees).zip(depths) {
        let function = &module.functions[id];
        let size = function.values.len() + callees.iter().map(|&callee| expanded[callee].0).sum::<usize>();
        let depth = depth + callees.iter().map(|&callee| expanded[callee].1).max().unwrap_or(0);
        let is_entry = module.entry_points.iter().any(|entry| entry.function == id);
        let left = budget.checked_sub(size.saturating_mul(calls[id].saturating_sub(1)));
        if let Some(left) = left.filter(|_| !is_entry && depth <= room && may_inline(function)) {
            (budget, expanded[id]) = (left, (size, depth));
            inlined.insert(id);
        }
    }
    inlined
}

fn may_inline(function: &Function) -> bool {
    // These say more of a parameter than its argument need say.
    let is_shared = |(param, _): &(Value, Type)| {
        let mut decorations =
            function.decorations.get(param).into_iter().flatten().filter_map(|raw| raw.as_decoration());
        decorations.any(|(_, which, _)| {
            matches!(which, spv::Decoration::Volatile | spv::Decoration::Coherent | spv::Decoration::Aliased)
        })
    };
    !function.control.contains(spv::FunctionControl::DONT_INLINE) && !function.params.iter().any(is_shared)
}

/// Leaves a function with no return but the one at its end.
fn unify_returns(function: &mut Function, declarations: &mut Declarations) {
    let mut returns = 0;
    function.body.for_each_block(&mut |block| returns += usize::from(block.exit.kind == ExitKind::Return));
    if returns == usize::from(function.body.exit.kind == ExitKind::Return) {
        return;
    }
    let (mut body, ty) = (std::mem::take(&mut function.body), function.result);
    let mut builder = Builder::new(function, declarations);
    let result = (ty != Type::Void).then(|| builder.variable(ty));
    body.for_each_block_mut(&mut |block| {
        if block.exit.kind == ExitKind::Return {
            let store =
                result.map(|result| Inst::new(Kind::Store, Type::Void, &[result, block.exit.args[0]]));
            block.stmts.extend(store.map(|store| Stmt::Inst(builder.function.add(store))));
            block.exit = Exit::new(ExitKind::Leave(0), &[]);
        }
    });
    let mut exit = exits::lower(&mut builder, body, 0);
    if exit.kind == ExitKind::Yield {
        exit = Exit {
            kind: ExitKind::Return,
            args: result.map(|result| builder.load(result)).into_iter().collect(),
        };
    }
    function.body = Block { stmts: builder.stmts, exit };
}

struct Inliner<'a> {
    builder: Builder<'a>,
    functions: &'a PrimaryMap<FuncId, Function>,
    inlined: &'a EntitySet<FuncId>,
    applied: &'a mut Applied,
}

/// One copy of a callee.
struct Instance<'a> {
    callee: &'a Function,
    copies: SecondaryMap<Value, PackedOption<Value>>,
}

impl Inliner<'_> {
    fn expand_calls(&mut self, block: &mut Block) {
        for stmt in std::mem::take(&mut block.stmts) {
            match stmt {
                Stmt::Inst(value) => self.place(value),
                _ => self.builder.stmts.push(stmt),
            }
        }
        block.stmts = std::mem::take(&mut self.builder.stmts);
    }

    /// Appends an instruction of the caller. A call becomes the callee's body and a copy of its result.
    fn place(&mut self, value: Value) {
        let (callee, args) = match self.builder.function[value] {
            Inst { kind: Kind::Call(callee), ref args, .. } if self.inlined.contains(callee) => {
                (callee, args.clone())
            }
            _ => return self.builder.stmts.push(Stmt::Inst(value)),
        };
        self.applied.count("inline");
        let callee = &self.functions[callee];
        let mut instance = Instance { callee, copies: SecondaryMap::with_capacity(callee.values.len()) };
        for (&(param, _), &arg) in callee.params.iter().zip(&args) {
            instance.copies[param] = self.builder.keeping_nonuniform(arg, callee[param].flags).into();
        }
        let exit = crate::deeper(|| self.copy_stmts(&mut instance, &callee.body));
        let mut result = exit.args.first().copied();
        if exit.kind != ExitKind::Return {
            // The callee never comes back. Simplification drops what follows.
            let always = self.builder.number(Number::boolean(true));
            self.builder
                .stmts
                .push(Branch::new_if(always, Block { stmts: Vec::new(), exit }, Block::default()).into());
            result = (callee.result != Type::Void).then(|| self.builder.function.undef(callee.result));
        }
        if let Some(result) = result {
            let copy = &mut self.builder.function[value];
            (copy.kind, copy.args) = (Kind::Pure(Op::Copy), Args::from_slice(&[result]));
            self.builder.stmts.push(Stmt::Inst(value));
        }
    }

    fn value(&mut self, instance: &mut Instance, value: Value) -> Value {
        instance.copies[value].expand().unwrap_or_else(|| {
            let copy =
                self.builder.function.free_value(instance.callee[value].kind, instance.callee[value].ty);
            instance.copies[value] = copy.into();
            copy
        })
    }

    fn values<C: FromIterator<Value>>(&mut self, instance: &mut Instance, values: &[Value]) -> C {
        values.iter().map(|&value| self.value(instance, value)).collect()
    }

    fn define(&mut self, instance: &mut Instance, value: Value) -> Value {
        let inst = &instance.callee[value];
        let args = self.values(instance, &inst.args);
        let copy = self.builder.function.add(Inst { args, ..*inst });
        if let Some(decorations) = instance.callee.decorations.get(&value) {
            self.builder.function.decorations.insert(copy, decorations.clone());
        }
        instance.copies[value] = copy.into();
        copy
    }

    fn phis(&mut self, instance: &mut Instance, phis: &[Value]) -> Vec<Value> {
        phis.iter().map(|&phi| self.define(instance, phi)).collect()
    }

    fn copy_block(&mut self, instance: &mut Instance, block: &Block) -> Block {
        let outer = std::mem::take(&mut self.builder.stmts);
        let exit = self.copy_stmts(instance, block);
        Block { stmts: std::mem::replace(&mut self.builder.stmts, outer), exit }
    }

    fn copy_stmts(&mut self, instance: &mut Instance, block: &Block) -> Exit {
        for stmt in &block.stmts {
            let copy = match stmt {
                Stmt::Inst(value) => {
                    let copy = self.define(instance, *value);
                    self.place(copy);
                    continue;
                }
                Stmt::Branch(branch) => Stmt::from(Branch {
                    selector: self.value(instance, branch.selector),
                    cases: branch.cases.clone(),
                    arms: branch.arms.iter().map(|arm| self.copy_block(instance, arm)).collect(),
                    results: self.phis(instance, &branch.results),
                    control: branch.control,
                }),
                Stmt::Loop(repeat) => Stmt::from(Loop {
                    inits: self.values(instance, &repeat.inits),
                    params: self.phis(instance, &repeat.params),
                    body: self.copy_block(instance, &repeat.body),
                    results: self.phis(instance, &repeat.results),
                    control: repeat.control.clone(),
                }),
            };
            self.builder.stmts.push(copy);
        }
        Exit { kind: block.exit.kind, args: self.values(instance, &block.exit.args) }
    }
}
