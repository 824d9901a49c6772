//! The emulator's arithmetic against the definitions of the IR's operations.

use super::bare;
use crate::support::meanings::{environment, evaluate, value};
use crate::support::setting;
use shaderegg::amd::abi::{Description, FloatMode};
use shaderegg::amd::emulator::Memory;
use shaderegg::amd::isa::{Instruction, Kind, Opcode, Operand, Reg, Traits, WaveSize, encode};
use shaderegg::ir::{Number, Scalar};

/// Each opcode, and what it computes from its sources `a`, `b` and `c`. `T` stands for each listed type.
/// An operation has the type of its first operand unless it names another after a colon.
const MEANINGS: &str = "
    v_add_T f16 f32 f64 = fadd a b
    v_sub_T f16 f32 = fsub a b
    v_subrev_T f16 f32 = fsub b a
    v_mul_T f16 f32 f64 = fmul a b
    v_fma_T f16 f32 f64 = fma a b c
    v_min_T f16 f32 f64 = nmin a b
    v_max_T f16 f32 f64 = nmax a b
    v_min3_T f16 f32 = nmin nmin a b c
    v_max3_T f16 f32 = nmax nmax a b c
    v_floor_T f16 f32 f64 = floor a
    v_ceil_T f16 f32 f64 = ceil a
    v_trunc_T f16 f32 f64 = trunc a
    v_rndne_T f16 f32 f64 = roundeven a
    v_sqrt_T f16 f32 f64 = sqrt a
    v_rsq_T f16 f32 f64 = rsqrt a
    v_rcp_T f16 f32 f64 = fdiv 1 a
    v_exp_T f16 f32 = exp2 a
    v_log_T f16 f32 = log2 a
    v_cvt_f32_T f16 f64 = fconvert:f32 a
    v_cvt_f16_T f32 = fconvert:f16 a
    v_cvt_f64_T f32 = fconvert:f64 a
    v_cvt_i32_T f32 f64 = ftos:i32 a
    v_cvt_u32_T f32 f64 = ftou:i32 a
    v_cvt_i16_T f16 = ftos:i16 a
    v_cvt_u16_T f16 = ftou:i16 a
    v_cvt_flr_i32_T f32 = ftos:i32 floor a
    v_cvt_f32_T i32 = stof:f32 a
    v_cvt_f32_T u32 = utof:f32 a
    v_cvt_f64_T i32 = stof:f64 a
    v_cvt_f16_T i16 = stof:f16 a
    v_cvt_f16_T u16 = utof:f16 a
    v_cmp_lt_T f16 f32 f64 = flt:bool a b
    v_cmp_ge_T f16 f32 f64 = fge:bool a b
    v_cmp_eq_T f16 f32 f64 = feq:bool a b
    v_cmp_lg_T f16 f32 f64 = fne:bool a b
    v_cmp_neq_T f16 f32 f64 = fune:bool a b
    v_cmp_nle_T f16 f32 f64 = fugt:bool a b
    v_cmp_nlg_T f16 f32 f64 = fueq:bool a b
    v_cmp_u_T f16 f32 f64 = or isnan:bool a isnan:bool b
    v_cmp_lt_T i16 i32 i64 = slt:bool a b
    v_cmp_ge_T u16 u32 u64 = uge:bool a b
    v_cmp_ne_T u16 i32 u64 = ine:bool a b
    v_add_nc_T u16 u32 i16 i32 = iadd a b
    v_sub_nc_T u16 u32 i16 i32 = isub a b
    v_subrev_nc_T u32 = isub b a
    v_mul_lo_T u16 u32 = imul a b
    v_mad_T u16 i16 = iadd imul a b c
    v_mul_hi_T u32 = uconvert:i32 ushr imul uconvert:i64 a uconvert:i64 b 32
    v_mul_hi_T i32 = uconvert:i32 ushr imul sconvert:i64 a sconvert:i64 b 32
    v_mad_T_u24 u32 = iadd imul ubfe a 0 24 ubfe b 0 24 c
    v_mad_T_i24 i32 = iadd imul sbfe a 0 24 sbfe b 0 24 c
    v_mad_u64_T u32 = iadd imul uconvert:i64 a uconvert:i64 b c
    v_mad_i64_T i32 = iadd imul sconvert:i64 a sconvert:i64 b c
    v_add3_T u32 = iadd iadd a b c
    v_xad_T u32 = iadd ixor a b c
    v_lshl_add_T u32 = iadd shl a iand b 31 c
    v_add_lshl_T u32 = shl iadd a b iand c 31
    v_lshl_or_T b32 = ior shl a iand b 31 c
    v_and_or_T b32 = ior iand a b c
    v_or3_T b32 = ior ior a b c
    v_xor3_T b32 = ixor ixor a b c
    v_xnor_T b32 = inot ixor a b
    v_bfi_T b32 = ior iand a b iand inot a c
    v_lshlrev_T b16 b32 b64 = shl b a
    v_lshrrev_T b16 b32 b64 = ushr b a
    v_ashrrev_T i16 i32 i64 = sshr b a
    v_bfe_T u32 = ubfe a iand b 31 iand c 31
    v_bfe_T i32 = sbfe a iand b 31 iand c 31
    v_bfrev_T b32 = bitreverse a
    v_bcnt_u32_T b32 = iadd bitcount a b
    v_ffbl_T b32 = findlsb a
    v_ffbh_T u32 = findlsb bitreverse a
    v_ffbh_T i32 = findlsb bitreverse ixor a sshr a 31
    v_min_T u16 u32 = umin a b
    v_max_T u16 u32 = umax a b
    v_min_T i16 i32 = smin a b
    v_max3_T i16 i32 = smax smax a b c
    v_med3_T i16 i32 = sclamp a b c
    v_med3_T u16 u32 = uclamp a b c
    s_add_T u32 i32 = iadd a b
    s_sub_T u32 i32 = isub a b
    s_mul_T i32 = imul a b
    s_mul_hi_T u32 = uconvert:i32 ushr imul uconvert:i64 a uconvert:i64 b 32
    s_mul_hi_T i32 = uconvert:i32 ushr imul sconvert:i64 a sconvert:i64 b 32
    s_lshl3_add_T u32 = iadd shl a 3 b
    s_min_T i32 = smin a b
    s_max_T u32 = umax a b
    s_abs_T i32 = iabs a
    s_and_T b32 b64 = iand a b
    s_orn2_T b32 b64 = ior a inot b
    s_nand_T b32 b64 = inot iand a b
    s_xnor_T b32 b64 = inot ixor a b
    s_lshl_T b32 b64 = shl a b
    s_lshr_T b32 b64 = ushr a b
    s_ashr_T i32 i64 = sshr a b
    s_bfe_T u32 = ubfe a iand b 31 ubfe b 16 7
    s_brev_T b32 b64 = bitreverse a
    s_bcnt1_i32_T b32 b64 = uconvert:i32 bitcount a
    s_ff1_i32_T b32 b64 = uconvert:i32 findlsb a
    s_flbit_i32_T b32 b64 = uconvert:i32 findlsb bitreverse a
    s_sext_T_i8 i32 = sbfe a 0 8
    s_cmp_le_T i32 = sle:bool a b
    s_cmp_gt_T u32 = ugt:bool a b
    s_cmp_eq_T u32 u64 = ieq:bool a b";

fn scalar(kind: Kind) -> Scalar {
    let bits = if kind.is_half() { 16 } else { 32 * kind.registers(WaveSize::Wave64) };
    if kind.is_float() { Scalar::float(bits) } else { Scalar::int(bits) }
}

/// What an opcode gives in each lane, or in lane 0 if it is scalar.
fn emulate(opcode: Opcode, description: &Description, sources: &[Vec<u64>]) -> Vec<u64> {
    let (info, is_scalar) = (opcode.info(), opcode.format().is_scalar_alu());
    let register = |at: usize| if is_scalar { Reg::s(2 * at as u16) } else { Reg::v(2 * at as u16) };
    let dst =
        [(Kind::None, None), (Kind::Mask, Some(Reg::VCC))].into_iter().find(|(kind, _)| *kind == info.dst);
    let dst = dst.map_or(Some(register(3)), |(_, dst)| dst);
    let operands: Vec<Operand> = (0..sources.len()).map(|at| register(at).into()).collect();
    let carry = opcode.has(Traits::CARRY_OUT).then_some(Reg::VCC);
    let program = [
        Instruction { carry, ..Instruction::new(opcode, dst, &operands) },
        Instruction::new(Opcode::s_endpgm, None, &[]),
    ];
    let code = encode(&program, description.wave).unwrap();
    let waves = bare::run(&code, description, &mut Memory::default(), 64, |wave| {
        for (at, half) in (0..sources.len()).flat_map(|at| [(at, 0), (at, 1)]) {
            let word = |lane: usize| (sources[at][lane] >> (32 * half)) as u32;
            wave.set_vector(register(at).plus(half), word);
            wave.set_scalars(register(at).plus(half), &[word(0)]);
        }
    });
    let wave = &waves.unwrap()[0];
    let pair = |reg: Reg, lane| u64::from(wave.get(reg, lane)) | u64::from(wave.get(reg.plus(1), lane)) << 32;
    let result = |lane: usize| match info.dst {
        Kind::None => wave.get(Reg::SCC, 0).into(),
        Kind::Mask => pair(Reg::VCC, 0) >> lane & 1,
        kind => pair(register(3), lane) & scalar(kind).mask(),
    };
    (0..if is_scalar { 1 } else { 64 }).map(result).collect()
}

#[test]
fn each_opcode_computes_what_its_operations_define() {
    let (flushed, truncated) = (
        FloatMode { flush_denormals: true, round_to_zero: false },
        FloatMode { flush_denormals: false, round_to_zero: true },
    );
    let modes = [
        (environment(&[]), FloatMode::default()),
        (environment(&["DenormFlushToZero 16", "DenormFlushToZero 32", "DenormFlushToZero 64"]), flushed),
        (environment(&["RoundingModeRTZ 16", "RoundingModeRTZ 32"]), truncated),
    ];
    for (heading, expression) in MEANINGS.trim().lines().map(|line| line.split_once(" = ").unwrap()) {
        let mut words = heading.split_whitespace();
        let pattern = words.next().unwrap();
        for opcode in words.map(|ty| Opcode::from_name(&pattern.replace('T', ty)).expect(pattern)) {
            let (scalars, mut defined) =
                (Vec::from_iter(opcode.info().sources().iter().map(|&kind| scalar(kind))), 0);
            for round in 0..if opcode.format().is_scalar_alu() { 150 } else { 12 } {
                let (env, mode) = modes[round % if opcode.info().dst == Kind::F64 { 2 } else { 3 }];
                let seed = |at: usize, lane: u64| {
                    setting("SHADEREGG_SEED", 0) << 32 | ((4 * round + at) as u64) << 6 | lane
                };
                let lanes = |(at, &scalar)| (0..64).map(|lane| value(scalar, seed(at, lane))).collect();
                let sources: Vec<Vec<u64>> = scalars.iter().enumerate().map(lanes).collect();
                let description = Description {
                    float32: mode,
                    float16_and_64: mode,
                    vgprs: 8,
                    ..bare::description(WaveSize::Wave64)
                };
                for (lane, found) in emulate(opcode, &description, &sources).into_iter().enumerate() {
                    let numbers: Vec<_> = scalars
                        .iter()
                        .zip(&sources)
                        .map(|(s, lanes)| Number::splat(s.times(1), lanes[lane]))
                        .collect();
                    let Some(expected) = evaluate(&mut expression.split(' '), &numbers, env, scalars[0])
                    else {
                        continue;
                    };
                    let given: Vec<_> = sources.iter().map(|lanes| lanes[lane]).collect();
                    assert!(
                        found == expected.lanes[0],
                        "{opcode:?} {given:x?}, {mode:?}: {found:x}, not {:x}",
                        expected.lanes[0]
                    );
                    defined += 1;
                }
            }
            assert!(defined >= 10, "{opcode:?} was hardly ever defined");
        }
    }
}
