//! Freezes specialisation constants, and evaluates what is derived from them.

use crate::Error;
use crate::context::fold_numbers;
use crate::ir::{
    Class, ConstId, Constant, Declarations, Flags, FloatEnv, Global, GlobalId, Kind, Module, Number, Op,
    Operand, Raw, Shape, Type, TypeKind, spv,
};
use hashbrown::HashMap;
use std::collections::BTreeMap;

/// What happens to the specialisation constants that are given no value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Others {
    StayOpen,
    TakeDefaults,
}

/// Gives constants the `values` that are written beside their `SpecId`s. Ids that the module lacks are ignored,
/// as Vulkan ignores them.
pub fn freeze(module: &mut Module, values: &BTreeMap<u32, String>, others: Others) -> Result<u32, Error> {
    let declarations = &mut module.declarations;
    let (mut frozen, mut count): (HashMap<GlobalId, Operand>, u32) = (HashMap::new(), 0);
    for id in declarations.globals.keys() {
        substitute(&mut declarations.globals[id].raw, &frozen);
        let global = declarations.globals[id].clone();
        let given = global
            .decoration(spv::Decoration::SpecId)
            .and_then(|spec_id| Some((spec_id, values.get(&spec_id)?)));
        let constant = match (given, global.ty.shape()) {
            (Some((spec_id, text)), Some(shape)) => {
                Some(Constant::Number(parse(text, shape).ok_or_else(|| {
                    Error::Specialization(format!(
                        "`{text}` is no value for specialisation constant {spec_id}, whose type is {shape}"
                    ))
                })?))
            }
            _ => default(&global)
                .filter(|_| others == Others::TakeDefaults)
                .or_else(|| derived(&global, declarations)),
        };
        let Some(constant) = constant else { continue };
        count += u32::from(given.is_some());
        frozen.insert(id, Operand::Const(declarations.constants.intern(constant), global.ty));
        // Only a workgroup size still needs a declaration.
        let kept = &mut declarations.globals[id];
        kept.annotations
            .retain(|raw| raw.as_decoration().is_some_and(|(_, which, _)| which == spv::Decoration::BuiltIn));
        if kept.raw.opcode == spv::Op::SpecConstantComposite {
            kept.raw.opcode = spv::Op::ConstantComposite;
        }
    }
    for global in declarations.globals.values_mut() {
        substitute(&mut global.raw, &frozen);
        global.annotations.iter_mut().for_each(|raw| substitute(raw, &frozen));
    }
    for def in declarations.types.values_mut() {
        match &mut def.kind {
            TypeKind::Array { length: Some(length @ Operand::Global(_)), .. } => {
                replace(length, &frozen);
                let is_empty = |id: ConstId| {
                    declarations.constants[id]
                        .number()
                        .is_some_and(|n| n.shape.scalar.to_signed(n.lanes[0]) < 1)
                };
                if matches!(*length, Operand::Const(id, _) if is_empty(id)) {
                    return Err(Error::Specialization(
                        "these specialisation constants give an array no elements".into(),
                    ));
                }
            }
            TypeKind::Opaque(raw) => substitute(raw, &frozen),
            _ => {}
        }
    }
    module
        .entry_points
        .iter_mut()
        .flat_map(|entry| &mut entry.modes)
        .for_each(|mode| substitute(mode, &frozen));
    for inst in module.functions.values_mut().flat_map(|function| function.values.values_mut()) {
        if let Kind::Global(id) = inst.kind
            && let Some(&Operand::Const(constant, _)) = frozen.get(&id)
        {
            inst.kind = Kind::Const(constant);
        }
    }
    Ok(count)
}

fn replace(operand: &mut Operand, frozen: &HashMap<GlobalId, Operand>) {
    if let Operand::Global(id) = operand
        && let Some(constant) = frozen.get(id)
    {
        *operand = constant.clone();
    }
}

fn substitute(raw: &mut Raw, frozen: &HashMap<GlobalId, Operand>) {
    raw.operands.iter_mut().for_each(|operand| replace(operand, frozen));
}

fn parse(text: &str, shape: Shape) -> Option<Number> {
    use crate::rules::Literal;
    let shape = shape.signless();
    let literal = match (Literal::parse(text)?, shape.scalar.class) {
        (Literal::Int(value @ (0 | 1)), Class::Bool) => Literal::Bool(value == 1),
        (literal, _) => literal,
    };
    Some(Number::splat(shape, literal.lane(shape.scalar)?))
}

fn default(global: &Global) -> Option<Constant> {
    let shape = global.ty.shape()?.signless();
    let bits = match global.raw.opcode {
        spv::Op::SpecConstantTrue => 1,
        spv::Op::SpecConstantFalse => 0,
        spv::Op::SpecConstant => {
            u64::from(global.raw.literal(1).unwrap_or(0)) << 32 | u64::from(global.raw.literal(0)?)
        }
        _ => return None,
    };
    Some(Constant::Number(Number::splat(shape, bits & shape.scalar.mask())))
}

/// The value of a composite or an operation whose operands are all constants by now.
fn derived(global: &Global, declarations: &Declarations) -> Option<Constant> {
    let constant = |operand: &Operand| if let Operand::Const(id, _) = *operand { Some(id) } else { None };
    let (ids, literals): (Vec<ConstId>, Vec<u32>) = (
        global.raw.operands.iter().filter_map(constant).collect(),
        (0..global.raw.operands.len()).filter_map(|at| global.raw.literal(at)).collect(),
    );
    let is_derived = matches!(global.raw.opcode, spv::Op::SpecConstantComposite | spv::Op::SpecConstantOp);
    if !is_derived || ids.is_empty() || ids.len() + literals.len() < global.raw.operands.len() {
        return None;
    }
    let ty = global.ty.signless();
    let types: Vec<Type> = ids.iter().map(|&id| declarations.constants[id].ty()).collect();
    let op = match literals.split_first().map(|(&opcode, indices)| (spv::Op::from_u32(opcode), indices)) {
        None => Op::Construct,
        Some((Some(spv::Op::CompositeExtract), indices)) => {
            let part = |whole: Constant, &index: &u32| match whole {
                Constant::Aggregate(_, members) => {
                    Some(declarations.constants[*members.get(index as usize)?].clone())
                }
                Constant::Number(number) => number.part(index as usize).map(Constant::Number),
                Constant::Null(_) => None,
            };
            return indices
                .iter()
                .try_fold(declarations.constants[ids[0]].clone(), part)
                .filter(|part| part.ty() == ty);
        }
        Some((Some(spv::Op::VectorShuffle), indices)) => {
            let vectors: Vec<&Number> =
                ids.iter().map(|&id| declarations.constants[id].number()).collect::<Option<_>>()?;
            let lanes: Vec<u64> = vectors.iter().flat_map(|vector| &vector.lanes).copied().collect();
            // An index past both vectors stands for any value.
            let lane = |at: usize| {
                indices.get(at).and_then(|&index| lanes.get(index as usize)).map_or(0, |&bits| bits)
            };
            return Some(Constant::Number(Number::from_fn(ty.shape()?, lane)));
        }
        Some((opcode, _)) => Op::from_core(opcode?)?,
    };
    op.result_type(&types, None, Some(ty), declarations).filter(|&result| result == ty)?;
    let Some(shape) = ty.shape() else {
        return (op == Op::Construct).then_some(Constant::Aggregate(ty, ids));
    };
    let numbers: Vec<&Number> =
        ids.iter().map(|&id| declarations.constants[id].number()).collect::<Option<_>>()?;
    fold_numbers(FloatEnv::default(), op, shape, Flags::empty(), &numbers).map(Constant::Number)
}
