//! Occupancy and cycles.

use shaderegg::amd::estimate::{cycles, occupancy};
use shaderegg::amd::isa::{WaveSize, decode};
use shaderegg::{CompileOptions, Module, Optimizer, Target};

#[test]
fn registers_and_shared_memory_limit_the_waves() {
    let module = Module::from_spirv(include_bytes!("../../../examples/reduce.comp.spv")).unwrap();
    let code = Optimizer::new(Target::Gfx1030).compile(module, &CompileOptions::default()).unwrap();
    let waves = |wave, vgprs, invocations, lds_bytes| {
        let mut description = code.amd().unwrap().description.clone();
        (description.wave, description.vgprs, description.lds_bytes) = (wave, vgprs, lds_bytes);
        description.interface.workgroup_size = [invocations, 1, 1];
        occupancy(&description)
    };
    // A SIMD has 1024 registers of 32 lanes, and gives them out in sixteens.
    assert_eq!(
        [1, 32, 33, 64, 65, 256].map(|vgprs| waves(WaveSize::Wave64, vgprs, 64, 0)),
        [16, 16, 12, 8, 7, 2]
    );
    assert_eq!([64, 65, 256].map(|vgprs| waves(WaveSize::Wave32, vgprs, 32, 0)), [16, 12, 4]);
    // Two SIMDs share 64 KiB.
    assert_eq!([8, 16, 17, 64].map(|kib| waves(WaveSize::Wave64, 8, 256, kib << 10)), [16, 8, 6, 2]);
}

#[test]
fn cycles_follow_dependences_rates_and_waits() {
    let time = |text: &str, wave| {
        cycles(&decode(&super::llvm::assemble(text, wave).unwrap()).unwrap().instructions, wave)
    };
    let narrow = |text: &str| time(text, WaveSize::Wave32);
    let apart = "v_add_f32 v1, v0, v0\nv_add_f32 v2, v0, v0";
    assert_eq!((narrow(apart), time(apart, WaveSize::Wave64)), (2, 4));
    assert_eq!(narrow("v_add_f32 v1, v0, v0\nv_add_f32 v2, v1, v0"), 6);
    assert_eq!(narrow("v_mul_lo_u32 v1, v0, v0\nv_add_f32 v2, v0, v0"), 5);
    assert_eq!(narrow("v_sin_f32 v1, v0\nv_add_f32 v2, v0, v0"), 2);
    assert_eq!(narrow("v_sin_f32 v1, v0\nv_cos_f32 v2, v0"), 5);
    let loads = "s_load_dword s4, s[0:1], 0\nbuffer_load_dword v1, off, s[0:3], 0";
    assert_eq!(
        ["lgkmcnt(0)", "vmcnt(0)"].map(|wait| narrow(&format!("{loads}\ns_waitcnt {wait}"))),
        [31, 322]
    );
}
