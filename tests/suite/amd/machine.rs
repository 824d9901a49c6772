//! The emulator's traps, and the instructions that the IR has no operation for.

use super::bare;
use super::llvm;
use shaderegg::amd::abi::Description;
use shaderegg::amd::emulator::{Memory, Wave};
use shaderegg::amd::isa::{Reg, WaveSize};

/// Runs lines of assembly, divided by `;`, on one wave. `s[0:1]` points at the words 0, 1, 2 and so on.
fn run(lines: &str) -> Result<Wave, String> {
    let description = Description { sgprs: 16, vgprs: 8, ..bare::description(WaveSize::Wave64) };
    let code = llvm::assemble(&format!("{}\ns_endpgm", lines.replace(';', "\n")), description.wave).unwrap();
    let mut memory = Memory::default();
    let address = memory.map((0..256u32).flat_map(u32::to_le_bytes).collect());
    let pointer = |wave: &mut Wave| wave.set_scalars(Reg::s(0), &[address as u32, (address >> 32) as u32]);
    let waves = bare::run(&code, &description, &mut memory, 64, pointer);
    Ok(waves.map_err(|error| error.to_string())?.remove(0))
}

#[test]
fn each_fault_traps_and_its_repair_does_not() {
    let loads = "v_mov_b32 v3, 0; global_load_dword v1, v3, s[0:1]; global_load_dword v2, v3, s[0:1]";
    let mixed = "v_mov_b32 v3, 0; s_load_dword s2, s[0:1], 0; ds_read_b32 v1, v3";
    // The code, with `?` where the fault or the repair goes; the fault; the repair; the message.
    let cases = [
        (&*format!("{loads}; s_waitcnt vmcnt(?); v_not_b32 v3, v2"), "1", "0", "v2 needs an s_waitcnt"),
        (&format!("{loads}; s_waitcnt vmcnt(?); v_not_b32 v3, v1"), "2", "1", "v1 needs an s_waitcnt"),
        (&format!("{loads}; s_waitcnt ?(0); v_mov_b32 v2, 0"), "lgkmcnt", "vmcnt", "v2 needs an s_waitcnt"),
        (&format!("{mixed}; s_waitcnt lgkmcnt(?); s_not_b32 s3, s2"), "1", "0", "s2 needs an s_waitcnt"),
        (&format!("s_mov_b64 exec, 3; {loads}; s_mov_b64 exec, ?; v_mov_b32 v1, 0"), "6", "12", "v1 needs"),
        ("ds_write_b8 v0, v0; ?; s_barrier", "s_nop 0", "s_waitcnt lgkmcnt(0)", "before the barrier"),
        ("v_mov_b32 v2, ?; v_add_f32 v1, v0, v2", "v5", "v0", "nothing has written v2"),
        ("?; s_cselect_b32 s2, 1, 2", "s_nop 0", "s_cmp_eq_u32 s0, 0", "nothing has written src_scc"),
        ("v_mov_b32 ?, 0", "v8", "v7", "v8 is not allocated"),
        ("s_load_dword s2, s[0:1], ?", "1024", "1020", "nothing is mapped"),
        ("v_mov_b32 v1, ?; ds_read_b64 v[2:3], v1", "4", "8", "not aligned"),
        ("v_cmpx_lt_u32 3, v0; ?; v_permlane16_b32 v1, v0, 0, 0", "s_nop 0", "v_mov_b32 v1, 0", "v_permlane"),
        (
            "s_clause ?; s_load_dword s2, s[0:1], 0; s_load_dword s3, s[0:1], 4; s_mov_b32 s4, 0",
            "2",
            "1",
            "s_clause",
        ),
        ("?", "scratch_store_dword v0, v0, off", "ds_write_b8 v0, v0", "scratch address"),
        ("s_cmp_eq_u32 0, ?; here: s_cbranch_scc1 here", "0", "1", "did not finish"),
    ];
    for (code, fault, repair, message) in cases {
        let trap = run(&code.replace('?', fault)).err().unwrap_or_else(|| panic!("no trap in `{code}`"));
        assert!(trap.contains(message), "{code}: {trap}");
        assert_eq!(run(&code.replace('?', repair)).err(), None, "{code}");
    }
}

#[test]
fn lanes_parts_and_modifiers() {
    // The code, and what it leaves in `v1`, which starts as 99, for each lane.
    type Meaning = fn(u32) -> u32;
    let cases: &[(&str, Meaning)] = &[
        ("v_mov_b32_dpp v1, v0 row_shl:2", |i| if i % 16 < 14 { i + 2 } else { 99 }),
        ("v_mov_b32_dpp v1, v0 row_shr:1 bound_ctrl:1", |i| if i % 16 > 0 { i - 1 } else { 0 }),
        ("v_mov_b32_dpp v1, v0 row_ror:3", |i| i & 48 | (i + 13) & 15),
        ("v_mov_b32_dpp v1, v0 row_mirror row_mask:2 bank_mask:1", |i| if i / 4 == 4 { i ^ 15 } else { 99 }),
        ("v_sub_nc_u32_dpp v1, v0, v0 row_share:15", |i| 15 - i % 16),
        ("s_mov_b64 exec, 1; v_mov_b32_dpp v1, v0 row_xmask:5 fi:1", |i| if i == 0 { 5 } else { 99 }),
        ("s_mov_b64 exec, 1; v_mov_b32_dpp v1, v0 row_xmask:5", |_| 99),
        ("v_mov_b32_dpp v1, v0 dpp8:[7,6,5,4,3,2,1,0]", |i| i ^ 7),
        ("v_permlanex16_b32 v1, v0, -1, 0", |i| (i & 48 ^ 16) + if i % 16 < 8 { 15 } else { 0 }),
        ("v_writelane_b32 v1, 7, 40", |i| if i == 40 { 7 } else { 99 }),
        ("v_mbcnt_lo_u32_b32 v1, 5, 0; v_mbcnt_hi_u32_b32 v1, 1, v1", |i| {
            [0, 2, 32].map(|bit| u32::from(bit < i)).iter().sum()
        }),
        ("v_not_b32_sdwa v1, v0 dst_sel:BYTE_2 dst_unused:UNUSED_PRESERVE src0_sel:BYTE_0", |i| {
            (255 - i) << 16 | 99
        }),
        ("v_lshlrev_b32 v2, 10, v0; v_mov_b32_sdwa v1, sext(v2) src0_sel:BYTE_1", |i| (4 * i) as i8 as u32),
        ("v_add_nc_u16 v1, v0, 1 op_sel:[0,0,1]", |i| (i + 1) << 16 | 99),
        ("v_sub_nc_u32 v1, v0, 9 clamp", |i| i.saturating_sub(9)),
        ("v_add_co_u32 v2, vcc, v0, -9; v_add_co_ci_u32 v1, vcc, 0, v1, vcc", |i| 99 + u32::from(i >= 9)),
        ("v_cvt_f32_u32 v2, v0; v_mul_f32 v1, v2, 0x3d000000 clamp div:2", |i| (i as f32 / 64.0).to_bits()),
        ("v_mul_f32 v1, -1.0, 0 mul:2", |_| 0),
        ("v_fract_f32 v1, 0xb0000000", |_| 0x3f7f_ffff),
        ("v_sin_f32 v1, 0x3e800000", |_| 1f32.to_bits()),
        ("v_mul_legacy_f32 v1, 0, 0x7f800000", |_| 0),
        ("v_cvt_pkrtz_f16_f32 v1, 0x7f000000, -1.0", |_| 0xbc00_7bff),
        ("v_dot4_i32_i8 v1, 0x01ff0203, v0, v1", |i| 3 * i + 99),
        ("s_mov_b32 s2, 9; s_mov_b32 s3, 0; s_wqm_b32 s2, 0x120; v_mov_b32 v1, s2", |_| 0xff0),
    ];
    for (code, expected) in cases {
        let wave =
            run(&format!("v_mov_b32 v1, 99; {code}")).unwrap_or_else(|error| panic!("{code}: {error}"));
        let found: Vec<_> = (0..64).map(|lane| wave.get(Reg::v(1), lane)).collect();
        assert_eq!(found, (0..64).map(expected).collect::<Vec<_>>(), "{code}");
    }
}
