//! The emulator on code from LLVM, against the same computation in Rust or on the interpreter.

use super::bare::{self, WAVES};
use super::llvm;
use crate::support::{read, tools};
use half::f16;
use shaderegg::amd::abi::{
    Argument, Arguments, Description, FloatMode, Interface, Interpolation, Sampling, Stage,
};
use shaderegg::amd::emulator::{Memory, Shader};
use shaderegg::amd::isa::Reg;
use shaderegg::interp::{Inputs, Tolerance};

/// Not a whole number of waves of either size.
const INVOCATIONS: usize = 112;

/// Runs a kernel in which `out[i]` is the value of `body`. It sees `in`, and its own words `a`, `b` and `c`.
fn kernel(body: &str, expected: impl Fn(&[u32], usize, [u32; 3], usize) -> u32) {
    let source = format!(
        "#pragma OPENCL EXTENSION cl_khr_fp16 : enable
        #define N {INVOCATIONS}
        #define barrier() __builtin_amdgcn_fence(__ATOMIC_RELEASE, \"workgroup\"); __builtin_amdgcn_s_barrier(); \\
            __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, \"workgroup\")
        kernel void k(global const uint *in, global uint *out) {{
            local uint shared[N];
            uint i = __builtin_amdgcn_workitem_id_x(), a = in[i], b = in[N + i], c = in[2 * N + i];
            out[i] = ({{ {body}; }});
        }}"
    );
    let input: Vec<u32> = (0..3 * INVOCATIONS as u64).map(bare::word).collect();
    for (wave, level) in WAVES.into_iter().zip(["-O2", "-Os"]) {
        let code = llvm::compile_kernel(&source, wave, level);
        let description = Description { float32: FloatMode::default(), ..bare::description(wave) };
        let mut memory = Memory::default();
        let from = memory.map(input.iter().flat_map(|word| word.to_le_bytes()).collect());
        let to = memory.map(vec![0; 4 * INVOCATIONS]);
        let arguments = memory.map([from, to].map(u64::to_le_bytes).concat());
        let pointer = [arguments as u32, (arguments >> 32) as u32];
        bare::run(&code, &description, &mut memory, INVOCATIONS as u32, |wave| {
            wave.set_scalars(Reg::s(4), &pointer)
        })
        .unwrap_or_else(|error| panic!("{error}"));
        let found: Vec<u32> =
            memory.mapped(to).unwrap().as_chunks().0.iter().copied().map(u32::from_le_bytes).collect();
        let own = |i: usize| [0, 1, 2].map(|row| input[row * INVOCATIONS + i]);
        let expected: Vec<u32> =
            (0..INVOCATIONS).map(|i| expected(&input, i, own(i), wave.lanes() as usize)).collect();
        assert_eq!(found, expected, "{wave:?}");
    }
}

#[test]
fn division_and_bit_fields() {
    let body = "a / (b | 1) ^ (int)a % (int)(c >> 20 | 1) ^ b / 7 ^ (int)(c << 7) >> 19 ^ __builtin_popcount(a) << 8
        ^ __builtin_clz(b | 1) << 16 ^ __builtin_rotateleft32(c, a) ^ __builtin_bswap32(a) ^ (a & b | ~a & c)";
    kernel(body, |_, _, [a, b, c], _| {
        let quotients = (a / (b | 1)) ^ (a as i32 % (c >> 20 | 1) as i32) as u32 ^ (b / 7);
        let counts = a.count_ones() << 8 ^ (b | 1).leading_zeros() << 16;
        quotients
            ^ ((c << 7) as i32 >> 19) as u32
            ^ counts
            ^ c.rotate_left(a)
            ^ a.swap_bytes()
            ^ (a & b | !a & c)
    });
}

#[test]
fn wide_integers_in_both_units() {
    let body = "ulong x = (ulong)a << 32 | b, u = (ulong)in[5] << 32 | in[9];
        ulong y = x * (x >> (c & 63)) - x / (c | 1) + ((long)x < (long)u ? u / (in[2] | 1) : u * u << (in[7] & 63));
        (uint)(y ^ y >> 32)";
    kernel(body, |input, _, [a, b, c], _| {
        let join = |high: u32, low: u32| u64::from(high) << 32 | u64::from(low);
        let (x, u) = (join(a, b), join(input[5], input[9]));
        let chosen = if (x as i64) < u as i64 {
            u / u64::from(input[2] | 1)
        } else {
            u.wrapping_mul(u) << (input[7] & 63)
        };
        let y = x.wrapping_mul(x >> (c & 63)).wrapping_sub(x / u64::from(c | 1)).wrapping_add(chosen);
        (y ^ y >> 32) as u32
    });
}

#[test]
fn narrow_integers_and_packed_halves() {
    let body = "ushort2 p = as_ushort2(a) * as_ushort2(b).yx + (as_ushort2(c) >> (ushort2)(3, 9));
        uchar4 q = as_uchar4(a) + as_uchar4(c).wzyx;
        half2 h = (half2)((half)(a & 255), (half)(short)(b & 1023)) * (half2)(0.37h, -1.5h) + (half2)(half)(c & 15);
        as_uint(p) ^ as_uint(q) ^ as_uint(h) ^ ((global const char *)in)[3 * i] ^ ((global const ushort *)in)[i + 1] << 9";
    kernel(body, |input, i, [a, b, c], _| {
        let low = (a as u16).wrapping_mul((b >> 16) as u16).wrapping_add(c as u16 >> 3);
        let high = ((a >> 16) as u16).wrapping_mul(b as u16).wrapping_add((c >> 25) as u16);
        let q = u32::from_le_bytes(std::array::from_fn(|at| {
            a.to_le_bytes()[at].wrapping_add(c.to_be_bytes()[at])
        }));
        let half = |x: u32, factor: f32| {
            u32::from(
                (f16::from_f32(x as f32) * f16::from_f32(factor) + f16::from_f32((c & 15) as f32)).to_bits(),
            )
        };
        let byte = input[3 * i / 4].to_le_bytes()[3 * i % 4] as i8 as u32;
        let short = input[i.div_ceil(2)] >> (16 * ((i + 1) % 2)) & 0xffff;
        (u32::from(low) | u32::from(high) << 16)
            ^ q
            ^ (half(a & 255, 0.37) | half(b & 1023, -1.5) << 16)
            ^ byte
            ^ short << 9
    });
}

#[test]
fn floats_with_modifiers() {
    let body = "float x = (int)a * 0x1p-29f, y = b * 0x1p-31f, z = (c & 255) - 100.5f;
        float r = __builtin_fmaf(-__builtin_fabsf(x), y, z) + __builtin_fminf(__builtin_fmaxf(x * y, 0), 1);
        double d = __builtin_fma((double)x, (double)z, 0.1) * __builtin_floor(y * 100.0);
        as_uint(x < y ? __builtin_ldexpf(r, c & 7) : __builtin_rintf(r) - (float)d) + (int)z";
    kernel(body, |_, _, [a, b, c], _| {
        let (x, y, z) =
            (a as i32 as f32 / (1 << 29) as f32, b as f32 / (1u32 << 31) as f32, (c & 255) as f32 - 100.5);
        let r = (-x.abs()).mul_add(y, z) + (x * y).clamp(0.0, 1.0);
        let d = f64::from(x).mul_add(z.into(), 0.1) * (f64::from(y) * 100.0).floor();
        let chosen = if x < y { r * (1 << (c & 7)) as f32 } else { r.round_ties_even() - d as f32 };
        chosen.to_bits().wrapping_add(z as i32 as u32)
    });
}

#[test]
fn divergent_loops() {
    let body = "uint n = a % 1000 + 1, total = 0;
        while (n != 1) {
            n = n & 1 ? 3 * n + 1 : n / 2;
            if (n % 5 == 0) continue;
            for (uint k = 0; k < n % 4; k++) total += in[(n + k) % N];
            if (total % 17 == b % 17) break;
        }
        total + n";
    kernel(body, |input, _, [a, b, _], _| {
        let (mut n, mut total) = (a % 1000 + 1, 0u32);
        while n != 1 {
            n = if n & 1 == 1 { 3 * n + 1 } else { n / 2 };
            if n % 5 != 0 {
                total = (0..n % 4)
                    .fold(total, |total, k| total.wrapping_add(input[(n + k) as usize % INVOCATIONS]));
                if total % 17 == b % 17 {
                    break;
                }
            }
        }
        total.wrapping_add(n)
    });
}

#[test]
fn a_scan_through_shared_memory_with_barriers_and_atomics() {
    let body = "shared[i] = a;
        for (uint step = 1; step < N; step *= 2) {
            barrier();
            uint left = i >= step ? shared[i - step] : 0;
            barrier();
            shared[i] += left;
        }
        barrier();
        __sync_fetch_and_xor(&shared[b % 8], c);
        barrier();
        shared[N - 1 - i]";
    kernel(body, |input, i, _, _| {
        let (at, rows) = (INVOCATIONS - 1 - i, input.as_chunks::<INVOCATIONS>().0);
        let sum = input[..=at].iter().fold(0u32, |sum, &word| sum.wrapping_add(word));
        rows[1].iter().zip(rows[2]).filter(|(b, _)| **b as usize % 8 == at).fold(sum, |bits, (_, c)| bits ^ c)
    });
}

#[test]
fn lanes_exchange_values() {
    let body = "__builtin_amdgcn_update_dpp(b, a, 0x113, 15, 15, false) + __builtin_amdgcn_mov_dpp(c, 0x1b, 15, 15, true)
        ^ __builtin_amdgcn_ds_bpermute(4 * (i & 48 | b & 15), a) ^ __builtin_amdgcn_readlane(c, 9)
        ^ __builtin_amdgcn_ds_swizzle(b, 0x141f) ^ __builtin_popcountl(__builtin_amdgcn_uicmp(a, b, 36))";
    kernel(body, |input, i, [_, b, _], lanes| {
        let (rows, first) = (input.as_chunks::<INVOCATIONS>().0, i / lanes * lanes);
        let shifted = if i % 16 >= 3 { rows[0][i - 3] } else { b };
        let below =
            (first..INVOCATIONS.min(first + lanes)).filter(|&lane| rows[0][lane] < rows[1][lane]).count();
        let picked = rows[0][i & !15 | b as usize & 15] ^ rows[2][first + 9] ^ rows[1][i ^ 5];
        shifted.wrapping_add(rows[2][i ^ 3]) ^ picked ^ below as u32
    });
}

const FRAGMENT_GLSL: &str = "#version 450
    layout(binding = 0) uniform sampler2D picture;
    layout(location = 0) in vec2 at;
    layout(location = 1) flat in float limit;
    layout(location = 0) out vec4 colour;
    void main() {
        vec4 first = texture(picture, at);
        vec4 second = texture(picture, first.yx);
        if (first.z < limit) discard;
        colour = vec4(second.xy, first.z, at.y);
    }";

const FRAGMENT_LLVM: &str = r#"
    define amdgpu_ps void @main(i64 inreg %scratch, ptr addrspace(6) inreg %set, i32 inreg %mask, float %i, float %j) #0 {
        %image = load <8 x i32>, ptr addrspace(6) %set
        %place = getelementptr inbounds i8, ptr addrspace(6) %set, i32 80
        %sampler = load <4 x i32>, ptr addrspace(6) %place
        %x1 = call float @llvm.amdgcn.interp.p1(float %i, i32 0, i32 0, i32 %mask)
        %x = call float @llvm.amdgcn.interp.p2(float %x1, float %j, i32 0, i32 0, i32 %mask)
        %y1 = call float @llvm.amdgcn.interp.p1(float %i, i32 1, i32 0, i32 %mask)
        %y = call float @llvm.amdgcn.interp.p2(float %y1, float %j, i32 1, i32 0, i32 %mask)
        %limit = call float @llvm.amdgcn.interp.mov(i32 2, i32 0, i32 1, i32 %mask)
        %first = call <4 x float> @llvm.amdgcn.image.sample.2d.v4f32.f32(
            i32 15, float %x, float %y, <8 x i32> %image, <4 x i32> %sampler, i1 0, i32 0, i32 0)
        %r = extractelement <4 x float> %first, i32 0
        %g = extractelement <4 x float> %first, i32 1
        %b = extractelement <4 x float> %first, i32 2
        %second = call <4 x float> @llvm.amdgcn.image.sample.2d.v4f32.f32(
            i32 15, float %g, float %r, <8 x i32> %image, <4 x i32> %sampler, i1 0, i32 0, i32 0)
        %s = extractelement <4 x float> %second, i32 0
        %t = extractelement <4 x float> %second, i32 1
        %lives = fcmp uge float %b, %limit
        call void @llvm.amdgcn.wqm.demote(i1 %lives)
        call void @llvm.amdgcn.exp.f32(i32 0, i32 15, float %s, float %t, float %b, float %y, i1 1, i1 1)
        ret void
    }
    attributes #0 = { "amdgpu-32bit-address-high-bits"="0xffff8000" }"#;

#[test]
fn a_fragment_shader_interpolates_samples_discards_and_exports() {
    let module = read(&tools::compile("frag", FRAGMENT_GLSL, &[]).unwrap()).unwrap();
    let needs =
        [Argument::DescriptorSet(0), Argument::Barycentrics(Interpolation::Perspective, Sampling::Center)];
    let mut discarded = Vec::new();
    for wave in WAVES {
        let interface = Interface::new(&module, 0, |_| true).unwrap();
        let description = Description::new(wave, interface, Arguments::new(Stage::Fragment, needs).unwrap());
        let code = llvm::compile_shader(FRAGMENT_LLVM, wave);
        let shader = Shader { code: &code, description: &description, module: &module, entry: 0 };
        for seed in 0..8 {
            let mut inputs = shader.adapt(Inputs::tame(&module, 0, seed).unwrap());
            // Helpers have no bit in exec, so only whole-quad mode gives their neighbours the right level.
            let helpers = shaderegg::interp::Slot::BuiltIn(shaderegg::ir::spv::BuiltIn::HelperInvocation);
            inputs.stage.insert(helpers, shaderegg::interp::Data::from_words(&[0, 1, 0, 0, 1, 0, 1, 0]));
            let verdict =
                shader.compare(&inputs, Tolerance::Exact).unwrap_or_else(|error| panic!("{error}")).verdict;
            assert_eq!((verdict.difference, verdict.excused), (None, 0), "{wave:?}, seed {seed}");
            discarded.push(verdict.outputs.discarded.len());
        }
    }
    assert!(discarded.iter().any(|count| (4..8).contains(count)), "no quad was partly discarded");
}
