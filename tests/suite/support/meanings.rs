//! Expressions of the IR's operations, to hold an emulator's arithmetic to.

use super::seeded;
use shaderegg::ir::concrete::Concrete;
use shaderegg::ir::{Class, FloatEnv, Number, Op, Scalar, Shape};

/// The value of the expression at the start of `tokens`, unless it is undefined. A number has the type `like`.
pub fn evaluate<'t>(
    tokens: &mut impl Iterator<Item = &'t str>,
    sources: &[Number],
    env: FloatEnv,
    like: Scalar,
) -> Option<Number> {
    let token = tokens.next().unwrap();
    if let Some(at) = ["a", "b", "c"].iter().position(|&name| name == token) {
        return Some(sources[at].clone());
    }
    if let Ok(value) = token.parse::<u8>() {
        let lane = if like.class == Class::Float { like.nearest(value.into()) } else { value.into() };
        return Some(Number::splat(like.times(1), lane));
    }
    let (name, ty) =
        token.split_once(':').map_or((token, None), |(name, ty)| (name, ty.parse::<Shape>().ok()));
    let op = Op::from_name(name).unwrap();
    let count = match op {
        Op::Fma | Op::Mix | Op::Select | Op::UBfe | Op::SBfe | Op::SClamp | Op::UClamp => 3,
        Op::Shl | Op::UShr | Op::SShr => 2,
        _ => match op.signature() {
            shaderegg::ir::Signature::Same(_, count) | shaderegg::ir::Signature::Test(_, count) => count,
            _ => 1,
        },
    };
    let mut operands: Vec<Number> = Vec::new();
    for _ in 0..count {
        operands.push(evaluate(
            tokens,
            sources,
            env,
            operands.first().map_or(like, |first| first.shape.scalar),
        )?);
    }
    Concrete::defined(env, op, ty.unwrap_or(operands[0].shape), &operands.iter().collect::<Vec<_>>())
}

/// A seeded value that is often special, or near 1 so that sums cancel.
pub fn value(scalar: Scalar, seed: u64) -> u64 {
    let bits = seeded::bits(seed);
    if scalar.class != Class::Float {
        let high = if bits.is_multiple_of(3) { 0 } else { u64::from(seeded::word(bits)) << 32 };
        return (high | u64::from(seeded::word(seed))) & scalar.mask();
    }
    let (infinity, one, noise) = (scalar.nearest(f64::INFINITY), scalar.nearest(1.0), seeded::bits(bits));
    let fraction = noise & !infinity & !scalar.sign_bit();
    let choices = [
        0,
        infinity,
        infinity | 1,
        infinity - 1,
        fraction,
        one,
        one | fraction,
        one | fraction,
        noise,
        noise,
    ];
    (choices[(bits >> 8) as usize % choices.len()] ^ noise & scalar.sign_bit()) & scalar.mask()
}

/// The modes that an entry point with these execution modes has.
pub fn environment(modes: &[&str]) -> FloatEnv {
    let declared: String = modes.iter().map(|mode| format!("OpExecutionMode %main {mode}\n")).collect();
    let source = format!(
        "OpCapability Shader\nOpMemoryModel Logical GLSL450\nOpEntryPoint GLCompute %main \"main\"\n{declared}\
         %void = OpTypeVoid\n%type = OpTypeFunction %void\n%main = OpFunction %void None %type\n%start = OpLabel\n\
         OpReturn\nOpFunctionEnd"
    );
    let module = super::read(&super::tools::assemble("1.4", &source).unwrap()).unwrap();
    FloatEnv::of(&module.entry_points[0], &module.declarations)
}
