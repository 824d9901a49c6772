//! How far a shader's results are from those of the same shader computing in 64 bits.

use shaderegg::interp::{self, Data, Inputs, Outputs};
use shaderegg::ir::{Block, Builder, ExitKind, Function, Kind, Module, Op, Scalar, Stmt, Type, Value};
use shaderegg::rules::RuleSet;
use shaderegg::{FloatPolicy, Optimizer, Target};
use std::ops::Range;

/// A larger error comes from a step in the shader, such as a comparison, and counts only this much.
const LARGEST_ERROR: f64 = 1e-4;

fn with_scalar(ty: Type, from: Scalar, to: Scalar) -> Type {
    ty.shape().filter(|shape| shape.scalar == from).map_or(ty, |shape| shape.with(to).into())
}

fn wide(ty: Type) -> Type {
    with_scalar(ty, Scalar::F32, Scalar::float(64))
}

/// Converts each of `values` to its type in `original`, or to the wide form of that.
fn convert(values: &mut [Value], is_wide: bool, original: &Function, builder: &mut Builder) {
    for value in values {
        let ty = if is_wide { wide(original[*value].ty) } else { original[*value].ty };
        if builder.function[*value].ty.signless() != ty.signless() {
            *value = builder.pure(Op::FConvert, ty, &[*value]);
        }
    }
}

fn widen(block: &mut Block, original: &Function, builder: &mut Builder) {
    let outer = std::mem::take(&mut builder.stmts);
    for mut stmt in std::mem::take(&mut block.stmts) {
        let mut is_wide = true;
        if let Stmt::Inst(value) = stmt {
            let mut inst = original[value].clone();
            is_wide = matches!(inst.kind, Kind::Pure(op) if op != Op::Bitcast)
                && inst.args.iter().chain([&value]).all(|&value| original[value].ty.shape().is_some());
            convert(&mut inst.args, is_wide, original, builder);
            builder.function[value] = inst;
        } else if let Stmt::Loop(repeat) = &mut stmt {
            convert(&mut repeat.inits, true, original, builder);
            repeat.params.iter().for_each(|&param| builder.function[param].ty = wide(original[param].ty));
        }
        stmt.blocks_mut().iter_mut().for_each(|inner| widen(inner, original, builder));
        for &result in stmt.results().iter().filter(|_| is_wide) {
            builder.function[result].ty = wide(original[result].ty);
        }
        builder.stmts.push(stmt);
    }
    let feeds_phis = matches!(block.exit.kind, ExitKind::Yield | ExitKind::Break | ExitKind::Continue);
    convert(&mut block.exit.args, feeds_phis, original, builder);
    block.stmts = std::mem::replace(&mut builder.stmts, outer);
}

/// The module with its variables promoted, and then all its arithmetic and phis in 64 bits.
fn reference(module: &Module) -> Option<Module> {
    let exact = Optimizer::new(Target::Spirv).float(FloatPolicy::Exact).rules(RuleSet::empty());
    let mut module = exact.run(module.clone()).ok()?.module().clone();
    for function in module.functions.values_mut() {
        let (original, mut body) = (function.clone(), std::mem::take(&mut function.body));
        widen(&mut body, &original, &mut Builder::new(function, &mut module.declarations));
        function.body = body;
    }
    Some(module)
}

fn floats(outputs: &Outputs) -> impl Iterator<Item = f64> {
    let all = outputs.stage.values().chain(outputs.buffers.values().flatten());
    all.flat_map(|data: &Data| {
        let runs = data.runs().filter(|(run, _)| run.scalar == Scalar::F32);
        runs.flat_map(|(run, _)| run.offsets())
            .map(|offset| Scalar::F32.to_float(data.load(offset, Scalar::F32)))
    })
}

/// The summed relative errors of the original and of another module, or `None` if the interpreter cannot run them.
pub fn of(original: &Module, other: &Module, seeds: Range<u64>) -> Option<[f64; 2]> {
    let (reference, mut sums) = (reference(original)?, [0.0; 2]);
    for seed in seeds {
        let inputs = Inputs { max_steps: 2_000_000, ..Inputs::tame(original, 0, seed).ok()? };
        let exact: Vec<f64> = floats(&interp::run(&reference, 0, &inputs).ok()?).collect();
        for (sum, module) in sums.iter_mut().zip([original, other]) {
            let found: Vec<f64> = floats(&interp::run(module, 0, &inputs).ok()?).collect();
            let pairs = exact.iter().zip(&found).filter(|(exact, _)| exact.is_finite());
            // `min` discards a NaN, which so counts as the largest error.
            let errors =
                pairs.map(|(exact, found)| ((found - exact).abs() / (exact.abs() + 0.01)).min(LARGEST_ERROR));
            *sum += if found.len() == exact.len() { errors.sum::<f64>() } else { return None };
        }
    }
    Some(sums)
}
