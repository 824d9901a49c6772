//! The emulator's arithmetic against the definitions of the IR's operations.

use super::bare::{self, GENERATIONS, destination, source};
use crate::support::meanings::{environment, evaluate, value};
use crate::support::setting;
use shaderegg::i965::abi::Dispatch;
use shaderegg::i965::isa::{
    Condition, Destination, Generation, Instruction, Opcode, Options, Place, Region, Source, Type,
};
use shaderegg::ir::{Number, Scalar};

/// Each opcode, with any condition or `sat`; the types of its sources, with any of the result after `>`; and what it
/// computes from the sources `a`, `b` and `c`. A `-` or a `|` before the types modifies the first source.
const MEANINGS: &str = "
    add f hf df = fadd a b
    add -f = fsub b a
    add,sat f = nmin nmax fadd a b 0 1
    mul f hf df = fmul a b
    mul |f = fmul fabs a b
    mad f hf df = fma b c a
    lrp f = mix c b a
    sel,lt f hf df = nmin a b
    sel,ge f hf df = nmax a b
    frc f hf = fract a
    rndd f hf = floor a
    rndu f = ceil a
    rndz f = trunc a
    rnde f = roundeven a
    math.inv f = fdiv 1 a
    math.fdiv f = fdiv a b
    math.sqt f = sqrt a
    math.rsqt f = rsqrt a
    math.exp f = exp2 a
    math.log f = log2 a
    math.sin f = sin a
    math.cos f = cos a
    math.pow f = pow a b
    mov f>d df>d = ftos:i32 a
    mov f>ud = ftou:i32 a
    mov f>w = ftos:i16 a
    mov d>f q>f w>f = stof:f32 a
    mov ud>f uq>f ub>f = utof:f32 a
    mov f>df = fconvert:f64 a
    mov df>f = fconvert:f32 a
    mov w>d b>d = sconvert:i32 a
    mov uw>d ub>ud q>d = uconvert:i32 a
    mov |d = iabs a
    mov,sat d>ub = uconvert:i8 sclamp a 0 255
    cmp,lt f>d = ineg uconvert:i32 flt:bool a b
    cmp,ge f>d = ineg uconvert:i32 fge:bool a b
    cmp,eq f>d = ineg uconvert:i32 feq:bool a b
    cmp,ne f>d = ineg uconvert:i32 fune:bool a b
    cmp,gt d = ineg uconvert:i32 sgt:bool a b
    cmp,le ud = ineg uconvert:i32 ule:bool a b
    add d ud w q = iadd a b
    add -d = isub b a
    add,sat ud = iadd a umin b inot a
    mul w uq = imul a b
    sel,lt d w = smin a b
    sel,ge ud = umax a b
    not d = inot a
    and ud = iand a b
    or uw = ior a b
    xor d q = ixor a b
    shl d = shl a iand b 31
    shl q = shl a iand b 63
    shr ud d = ushr a iand b 31
    asr d = sshr a iand b 31
    avg ud = isub ior a b ushr ixor a b 1
    math.iqot ud = udiv a b
    math.iqot d = sdiv a b
    math.irem ud = umod a b
    math.irem d = srem a b
    bfrev ud = bitreverse a
    cbit ud = bitcount a
    fbl ud = findlsb a
    fbh ud = findlsb bitreverse a
    fbh d = findlsb bitreverse ixor a sshr a 31
    lzd ud = isub 31 findumsb a
    bfe ud = ubfe c iand b 31 iand a 31
    bfe d = sbfe c iand b 31 iand a 31
    bfi1 ud = shl isub shl 1 iand a 31 1 iand b 31
    bfi2 ud = ior iand a shl b iand findlsb a 31 iand c inot a";

const TYPES: [Type; 11] = {
    use Type::*;
    [UD, D, UW, W, UB, B, DF, F, UQ, Q, HF]
};

fn scalar(ty: Type) -> Scalar {
    let bits = 8 * ty.size() as u8;
    if ty.is_float() { Scalar::float(bits) } else { Scalar::int(bits) }
}

/// The instruction that a heading stands for. Each element of an operand has at least a double word to itself.
fn instruction(heading: &str, types: &str) -> Instruction {
    let (name, suffix) = heading.split_once(',').unwrap_or((heading, ""));
    let opcode = *Opcode::ALL.iter().find(|opcode| opcode.name() == name).unwrap();
    let bare = types.trim_start_matches(['-', '|']);
    let (from, to) = bare.split_once('>').unwrap_or((bare, bare));
    let [from, to] = [from, to].map(|name| TYPES.into_iter().find(|ty| ty.to_string() == name).unwrap());
    let stride = |ty: Type, pitch: u16| {
        (pitch.max(if opcode.sources() == 3 { 0 } else { 4 }) / ty.size()).max(1) as u8
    };
    let width = if from.size() == 8 || to.size() == 8 { 4 } else { 8 };
    let region = Region::new(4 * stride(from, 0), 4, stride(from, 0));
    let mut sources = [10, 20, 30].map(|at| Source { region, ..source(at, from) });
    (sources[0].negate, sources[0].abs) = (types.starts_with('-'), types.starts_with('|'));
    let narrow = if from.size() == 2 && to.size() == 2 { 1 } else { stride(to, from.size()) };
    let dst = Destination { stride: narrow, ..destination(40, to) };
    let conditions = ["eq", "ne", "gt", "ge", "lt", "le"].into_iter().zip({
        use Condition::*;
        [Equal, NotEqual, Greater, GreaterOrEqual, Less, LessOrEqual]
    });
    let condition = conditions.filter(|(name, _)| *name == suffix).map(|(_, condition)| condition).next();
    let options = if suffix == "sat" { Options::SATURATE } else { Options::empty() };
    Instruction { condition, ..Instruction::new(opcode, width, dst, &sources[..opcode.sources()]) }
        .with(options)
}

/// What an instruction gives in each channel, with these bits in `cr0`.
fn emulate(instruction: Instruction, generation: Generation, modes: u32, sources: &[Vec<u64>]) -> Vec<u64> {
    let control = Destination::new(Place::Control(0), Type::UD);
    let set_modes = Instruction::new(Opcode::Mov, 1, control, &[Source::immediate(Type::UD, modes)]);
    let thread = bare::run(&[set_modes, instruction], generation, Dispatch::Simd8, |thread| {
        (0..16).for_each(|at| thread.set(32 * 40 + 4 * at, 0));
        for (source, values) in instruction.sources.iter().zip(sources) {
            let Place::General(start) = source.place else { unreachable!() };
            let (size, mut bytes) = (usize::from(source.ty.size()), [0; 64]);
            for (channel, value) in (0..).zip(values) {
                bytes[usize::from(source.element(channel)) * size..][..size]
                    .copy_from_slice(&value.to_le_bytes()[..size]);
            }
            (start..).step_by(4).zip(super::iga::words(&bytes)).for_each(|(at, word)| thread.set(at, word));
        }
    });
    let (thread, dst) = (thread.unwrap(), instruction.dst);
    let result = |channel: u16| {
        let [low, high] = [0, 4]
            .map(|at| thread.get(32 * 40 + channel * dst.ty.size() * u16::from(dst.stride) + at).unwrap());
        (u64::from(high) << 32 | u64::from(low)) & scalar(dst.ty).mask()
    };
    (0..instruction.width.into()).map(result).collect()
}

#[test]
fn each_opcode_computes_what_its_operations_define() {
    let flushed = ["DenormFlushToZero 16", "DenormFlushToZero 32", "DenormFlushToZero 64"];
    // Only Broadwell can keep 32-bit denormals.
    let modes = [
        (environment(&flushed), 0),
        (environment(&[]), 0x4c0),
        (environment(&["RoundingModeRTZ 16", "RoundingModeRTZ 32"]), 0x4f0),
    ];
    for (headings, expression) in MEANINGS.trim().lines().map(|line| line.trim().split_once(" = ").unwrap()) {
        let (heading, types) = headings.split_once(' ').unwrap();
        for (instruction, generation) in types
            .split(' ')
            .flat_map(|it| GENERATIONS.map(|generation| (instruction(heading, it), generation)))
        {
            let (ty, mut defined) = (instruction.sources[0].ty, 0);
            if generation == Generation::Haswell
                && [ty, instruction.dst.ty].iter().any(|ty| matches!(ty, Type::HF | Type::Q | Type::UQ))
            {
                assert!(instruction.check(generation).is_err(), "{instruction}");
                continue;
            }
            for round in 0..45 {
                let choices = if generation == Generation::Haswell {
                    1
                } else {
                    3 - usize::from(instruction.dst.ty == Type::DF)
                };
                let (env, control) = modes[round % choices];
                let seed = |at: usize, channel: u8| {
                    setting("SHADEREGG_SEED", 0) << 32 | ((4 * round + at) as u64) << 6 | u64::from(channel)
                };
                let values =
                    |at| (0..instruction.width).map(|channel| value(scalar(ty), seed(at, channel))).collect();
                let sources: Vec<Vec<u64>> = (0..instruction.opcode.sources()).map(values).collect();
                for (channel, found) in
                    emulate(instruction, generation, control, &sources).into_iter().enumerate()
                {
                    let given: Vec<_> = sources
                        .iter()
                        .map(|values| Number::splat(scalar(ty).times(1), values[channel]))
                        .collect();
                    let Some(expected) = evaluate(&mut expression.split(' '), &given, env, scalar(ty)) else {
                        continue;
                    };
                    assert!(
                        found == expected.lanes[0],
                        "{instruction} on {generation:?}, cr0 {control:x}, {given:x?}: {found:x}, not {:x}",
                        expected.lanes[0]
                    );
                    defined += 1;
                }
            }
            assert!(defined >= 10, "{instruction} was hardly ever defined");
        }
    }
}
