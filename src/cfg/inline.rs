//! Inlines calls, within a bound on growth.

use super::copy::Copier;
use super::{Renames, exits, promote, walk};
use crate::ir::{
    Block, Branch, Builder, Declarations, Exit, ExitKind, FuncId, Function, Inst, Kind, MAX_NESTING, Module,
    Number, Stmt, Type, Value, spv,
};
use crate::stats::Applied;
use cranelift_entity::{EntitySet, PrimaryMap, SecondaryMap};

/// Inlining may add this many times the module's instructions, and [`FREE_GROWTH`] more. Then calls remain.
const GROWTH: usize = 9;
const FREE_GROWTH: usize = 5_000;
/// However large the module, it adds no more than this, which takes under a second to optimise.
const MAX_GROWTH: usize = 250_000;

/// Inlines every call that the bounds allow.
pub fn run(module: &mut Module, applied: &mut Applied) {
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
        let mut inliner = Inliner {
            builder,
            functions: &module.functions,
            inlined: &inlined,
            applied,
            results: Renames::default(),
        };
        inliner.block(&mut body);
        let results = inliner.results;
        walk::replace_uses(&mut body, &mut function, |value| results.get(value));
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
        module.functions[id].body.depth() + count_returns(&module.functions[id]).saturating_sub(1)
    };
    let depths: Vec<usize> = order.iter().map(|&id| own_depth(id)).collect();
    let room = MAX_NESTING.saturating_sub(depths.iter().copied().max().unwrap_or(0));
    let total: usize = order.iter().map(|&id| module.functions[id].values.len()).sum();
    let mut budget = (FREE_GROWTH + GROWTH * total).min(MAX_GROWTH);
    let mut entries = EntitySet::new();
    entries.extend(module.entry_points.iter().map(|entry| entry.function));
    let (mut inlined, mut expanded) = (EntitySet::new(), SecondaryMap::<FuncId, (usize, usize)>::new());
    for ((&id, callees), depth) in order.iter().zip(&callees).zip(depths) {
        let function = &module.functions[id];
        let size = function.values.len() + callees.iter().map(|&callee| expanded[callee].0).sum::<usize>();
        let depth = depth + callees.iter().map(|&callee| expanded[callee].1).max().unwrap_or(0);
        let is_entry = entries.contains(id);
        let left = budget.checked_sub(size.saturating_mul(calls[id].saturating_sub(1)));
        if let Some(left) =
            left.filter(|_| !is_entry && depth <= room && may_inline(function, &module.declarations))
        {
            (budget, expanded[id]) = (left, (size, depth));
            inlined.insert(id);
        }
    }
    inlined
}

fn count_returns(function: &Function) -> usize {
    let mut returns = 0;
    function.body.for_each_block(&mut |block| returns += usize::from(block.exit.kind == ExitKind::Return));
    returns
}

fn may_inline(function: &Function, declarations: &Declarations) -> bool {
    // Early returns meet in a phi, which cannot hold an image.
    if declarations.is_handle(function.result)
        && count_returns(function) > usize::from(function.body.exit.kind == ExitKind::Return)
    {
        return false;
    }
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
pub fn unify_returns(function: &mut Function, declarations: &mut Declarations) {
    if count_returns(function) == usize::from(function.body.exit.kind == ExitKind::Return) {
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
    if matches!(ty, Type::Def(_)) {
        promote::remove_laid_out(function, declarations);
    }
}

struct Inliner<'a> {
    builder: Builder<'a>,
    functions: &'a PrimaryMap<FuncId, Function>,
    inlined: &'a EntitySet<FuncId>,
    applied: &'a mut Applied,
    /// The value that stands for each call's result.
    results: Renames,
}

impl Inliner<'_> {
    fn block(&mut self, block: &mut Block) {
        let outer = std::mem::take(&mut self.builder.stmts);
        self.append(std::mem::take(&mut block.stmts));
        block.stmts = std::mem::replace(&mut self.builder.stmts, outer);
    }

    fn append(&mut self, stmts: Vec<Stmt>) {
        for mut stmt in stmts {
            if let Stmt::Inst(value) = stmt
                && let Kind::Call(callee) = self.builder.function[value].kind
                && self.inlined.contains(callee)
            {
                crate::deeper(|| self.expand(value, callee));
                continue;
            }
            stmt.blocks_mut().iter_mut().for_each(|inner| self.block(inner));
            self.builder.stmts.push(stmt);
        }
    }

    fn expand(&mut self, call: Value, callee: FuncId) {
        self.applied.count("inline");
        let (callee, mut copier) =
            (&self.functions[callee], Copier::new(Some(&self.functions[callee]), &[], &[]));
        for (&(param, _), arg) in callee.params.iter().zip(self.builder.function[call].args.clone()) {
            copier.set(param, self.builder.keeping_nonuniform(self.results.get(arg), callee[param].flags));
        }
        let Block { stmts, exit } = copier.block(self.builder.function, &callee.body);
        self.append(stmts);
        let mut result = exit.args.first().map(|&result| self.results.get(result));
        if exit.kind != ExitKind::Return {
            // The callee never comes back. Simplification drops what follows.
            let always = self.builder.number(Number::boolean(true));
            self.builder
                .stmts
                .push(Branch::new_if(always, Block { stmts: Vec::new(), exit }, Block::default()).into());
            result = (callee.result != Type::Void).then(|| self.builder.function.undef(callee.result));
        }
        if let Some(result) = result {
            let result = self.builder.keeping_nonuniform(result, self.builder.function[call].flags);
            self.results.set(call, result);
        }
    }
}
