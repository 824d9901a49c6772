//! The pass after allocation, on written and on random code. The emulator shows that each result means the same.

use super::bare::{self, WAVES};
use super::llvm;
use crate::support::setting;
use shaderegg::amd::abi::Description;
use shaderegg::amd::emulator::Memory;
use shaderegg::amd::isa::{Instruction, Reg, WaveSize, assembly, decode, encode};
use shaderegg::amd::peephole::improve;
use std::collections::{BTreeMap, BTreeSet};

/// Assembles each snippet. Lines are divided by `;`. `_W`, `VCC`, `EXEC`, `M` and `N` take the width of a mask,
/// and the label `end` follows. Afterwards `s3` is read, and so is every vector register but `v1`.
fn programs(snippets: &[String], wave: WaveSize) -> Vec<Vec<Instruction>> {
    let names = match wave {
        WaveSize::Wave32 => ["_b32", "vcc_lo", "exec_lo", "s10", "s12"],
        WaveSize::Wave64 => ["_b64", "vcc", "exec", "s[10:11]", "s[12:13]"],
    };
    let complete = |(index, snippet): (usize, &String)| {
        let text = format!("{snippet}; end: v_xor3_b32 v7, v0, v2, s3; s_endpgm\n").replace(';', "\n");
        let text = ["_W", "VCC", "EXEC", " M", " N"].iter().zip(names).fold(text, |text, (old, new)| {
            text.replace(old, &format!("{}{new}", if old.starts_with(' ') { " " } else { "" }))
        });
        text.replace("end:", &format!("end{index}:"))
            .replace(" end\n", &format!(" end{index}\n"))
            .replace("mid", &format!("mid{index}"))
    };
    let words = llvm::assemble(&snippets.iter().enumerate().map(complete).collect::<String>(), wave).unwrap();
    let whole = decode(&words).unwrap();
    let ends =
        whole.instructions.iter().zip(&whole.starts[1..]).filter(|(own, _)| own.opcode.name() == "s_endpgm");
    let bounds: Vec<usize> = [0].into_iter().chain(ends.map(|(_, &end)| end as usize)).collect();
    bounds.windows(2).map(|pair| decode(&words[pair[0]..pair[1]]).unwrap().instructions).collect()
}

/// The vector registers that a program leaves, from seeded ones.
fn outcome(program: &[Instruction], wave: WaveSize, seed: u64) -> Result<Vec<u32>, String> {
    let description = Description { vgprs: 8, ..bare::description(wave) };
    let value = |register: u16, lane: usize| {
        (bare::bits(seed << 16 | u64::from(register) << 6 | lane as u64) >> 9) as u32 % 3 * 9
    };
    let waves =
        bare::run(&encode(program, wave).unwrap(), &description, &mut Memory::default(), 27, |wave| {
            (0..8).for_each(|index| wave.set_vector(Reg::v(index), |lane| value(256 + index, lane)));
            (0..16).chain([106, 107]).for_each(|index| wave.set_scalars(Reg::s(index), &[value(index, 0)]));
        });
    let wave = waves.map_err(|error| error.to_string())?.remove(0);
    Ok([0, 2, 3, 7]
        .into_iter()
        .flat_map(|index| (0..32).map(move |lane| (index, lane)))
        .map(|(index, lane)| wave.get(Reg::v(index), lane))
        .collect())
}

fn improved(before: &[Instruction], wave: WaveSize) -> (Vec<Instruction>, BTreeMap<String, u32>) {
    let mut after = before.to_vec();
    let applied = improve(&mut after, wave);
    for seed in 0..6 {
        let [old, new] = [before, &after].map(|program| outcome(program, wave, seed));
        assert!(
            old.is_ok() && old == new,
            "{}became\n{}{:?}",
            assembly(before, wave),
            assembly(&after, wave),
            old.and(new).err()
        );
    }
    (after, applied)
}

/// Checks that `id` turns the first of each pair into the second, and leaves each of `others` alone.
fn folds(id: &str, pairs: &[(&str, &str)], others: &[&str]) {
    let all = pairs.iter().flat_map(|&(before, after)| [before, after]).chain(others.iter().copied());
    let snippets: Vec<String> = all.map(str::to_owned).collect();
    for wave in WAVES {
        let programs = programs(&snippets, wave);
        let (fired, unchanged) = programs.split_at(2 * pairs.len());
        for pair in fired.chunks(2) {
            let (after, applied) = improved(&pair[0], wave);
            assert_eq!(assembly(&after, wave), assembly(&pair[1], wave));
            assert!(applied.contains_key(id), "{applied:?}");
        }
        for (program, text) in unchanged.iter().zip(others) {
            assert!(!improved(program, wave).1.contains_key(id), "{text}");
        }
    }
}

#[test]
fn scc_compare_elim() {
    let select = |code: &str| format!("{code}; s_cselect_b32 s3, s5, s6");
    let kept = [
        "s_add_u32 s2, s0, s1; s_cmp_lg_u32 s2, 0",
        "s_min_u32 s2, s0, s1; s_cmp_lg_u32 s2, 0",
        "s_mul_i32 s2, s0, s1; s_cmp_lg_u32 s2, 0",
        "s_and_saveexec_b32 s2, s0; s_cmp_lg_u32 s2, 0",
        "s_and_b32 s2, s0, s1; s_cmp_gt_i32 s2, 0",
        "s_and_b32 s2, s0, s1; s_cmp_lg_u32 s2, 9",
        "s_and_b64 s[8:9], s[0:1], s[4:5]; s_cmp_lg_u32 s8, 0",
        "s_not_b32 s8, s0; s_and_b32 s9, s0, s1; s_cmp_lg_u64 s[8:9], 0",
        "s_and_b32 s2, s0, s1; s_add_u32 s5, s5, s2; s_cmp_lg_u32 s2, 0",
        "s_and_b32 s2, s0, s1; s_mov_b32 s2, 9; s_cmp_lg_u32 s2, 0",
        "s_cmp_eq_u32 s4, 0; s_cbranch_scc1 mid; s_and_b32 s2, s0, s1; mid: s_cmp_lg_u32 s2, 0",
    ];
    let pairs = [
        (
            "s_and_b32 s3, s0, s1; s_cmp_lg_u32 s3, 0; s_cbranch_scc1 end; v_not_b32 v0, v0",
            "s_and_b32 s3, s0, s1; s_cbranch_scc1 end; v_not_b32 v0, v0",
        ),
        (
            &select("s_lshr_b64 s[8:9], s[0:1], 4; s_cmp_lg_u64 0, s[8:9]"),
            &select("s_lshr_b64 s[8:9], s[0:1], 4"),
        ),
        (
            &select("s_cmp_lt_u32 s0, s1; s_cselect_b32 s9, 1, 0; s_cmp_lg_i32 s9, 0"),
            &select("s_cmp_lt_u32 s0, s1"),
        ),
    ];
    folds("scc-compare-elim", &pairs, &kept.map(select).each_ref().map(String::as_str));
}

#[test]
fn scc_invert_user() {
    let tested = |code: &str| format!("s_lshr_b32 s2, s0, 4; s_cmp_eq_u32 s2, 0; {code}");
    let before = tested("s_cselect_b32 s3, s5, s6; s_cbranch_scc0 end; v_not_b32 v0, v0");
    let after = "s_lshr_b32 s2, s0, 4; s_cselect_b32 s3, s6, s5; s_cbranch_scc1 end; v_not_b32 v0, v0";
    let kept = [
        "s_cselect_b32 s4, s5, s6; s_addc_u32 s3, s4, 0",
        "s_cselect_b32 s3, s5, s6; v_mov_b32 v0, src_scc",
        "s_cbranch_scc1 mid; s_cmp_eq_u32 s1, s4; mid: s_cselect_b32 s3, s5, s6",
    ];
    folds("scc-invert-user", &[(&before, after)], &kept.map(tested).each_ref().map(String::as_str));
}

#[test]
fn scc_remat() {
    let restored = |code: &str| format!("{code}; s_cmp_lg_u32 s9, 0; s_cselect_b32 s3, s5, s4");
    let pairs = [
        (
            &*restored("s_cmp_lt_u32 s0, s1; s_cselect_b32 s9, 1, 0; s_add_u32 s4, s4, 1"),
            "s_add_u32 s4, s4, 1; s_cmp_lt_u32 s0, s1; s_cselect_b32 s3, s5, s4",
        ),
        (
            &restored("s_and_b32 s9, s0, s1; s_add_u32 s4, s4, 1"),
            "s_add_u32 s4, s4, 1; s_and_b32 s9, s0, s1; s_cselect_b32 s3, s5, s4",
        ),
    ];
    let kept = [
        "s_cmp_lt_u32 s0, s4; s_cselect_b32 s9, 1, 0; s_add_u32 s4, s4, 9",
        "s_xor_b32 s9, s9, s1; s_add_u32 s4, s4, 1",
        "s_and_b32 s4, s0, s1; s_cselect_b32 s9, 1, 0; s_add_u32 s4, s6, 1",
    ];
    folds("scc-remat", &pairs, &kept.map(restored).each_ref().map(String::as_str));
}

#[test]
fn branch_on_vcc() {
    let compared = |code: &str| format!("v_cmp_gt_u32 VCC, v0, 17; {code}; v_not_b32 v0, v0");
    let pairs = [
        ["s_and_W M, VCC, EXEC; s_cbranch_scc0 end", "s_cbranch_vccz end"].map(compared),
        [
            "s_and_W M, EXEC, VCC; s_cbranch_scc1 end; s_not_b32 s3, s10",
            "s_and_W M, EXEC, VCC; s_cbranch_vccnz end; s_not_b32 s3, s10",
        ]
        .map(compared),
    ];
    let kept = [
        "s_mov_W EXEC, 2; s_and_W M, VCC, EXEC; s_cbranch_scc0 end",
        "s_and_W M, VCC, EXEC; v_cmp_lt_u32 VCC, v2, 0; s_cbranch_scc0 end",
        "s_not_W VCC, VCC; s_and_W M, VCC, EXEC; s_cbranch_scc0 end",
        "v_cmp_lt_u32 N, v2, 0; s_and_W M, N, EXEC; s_cbranch_scc0 end",
        "s_cbranch_execz mid; mid: s_and_W M, VCC, EXEC; s_cbranch_scc0 end",
    ];
    folds(
        "branch-on-vcc",
        &pairs.each_ref().map(|[a, b]| (&**a, &**b)),
        &kept.map(compared).each_ref().map(String::as_str),
    );
}

#[test]
fn dpp_combine() {
    let shuffled = |code: &str| format!("v_mov_b32_dpp v1, v0 row_xmask:1 bound_ctrl:1; {code}");
    let narrowed = "v_mov_b32_dpp v1, v0 row_mirror fi:1; s_and_W EXEC, EXEC, 6";
    let pairs = [
        (&*shuffled("v_sub_f32 v3, -v2, |v1|"), "v_subrev_f32_dpp v3, |v0|, -v2 row_xmask:1 bound_ctrl:1"),
        (
            "v_mov_b32_dpp v1, v1 dpp8:[1,0,3,2,5,4,7,6]; v_xor_b32 v3, v1, v2",
            "v_xor_b32_dpp v3, v1, v2 dpp8:[1,0,3,2,5,4,7,6]",
        ),
        (
            &format!("{narrowed}; v_not_b32 v3, v1"),
            &format!("{narrowed}; v_not_b32_dpp v3, v0 row_mirror fi:1"),
        ),
    ];
    let kept = [
        shuffled("v_not_b32 v0, v0; v_xor_b32 v3, v1, v2"),
        shuffled("s_and_W EXEC, EXEC, 6; v_xor_b32 v3, v1, v2"),
        shuffled("v_xor_b32_dpp v3, v1, v2 row_mirror"),
        shuffled("v_xor_b32_sdwa v3, v1, v2 src0_sel:BYTE_1"),
        shuffled("v_add_f32 v3, v1, v2 clamp"),
        shuffled("v_add3_u32 v3, v1, v2, v2"),
        shuffled("v_xor_b32 v3, s0, v1"),
        shuffled("v_xor_b32 v3, 5, v1"),
        shuffled("v_lshlrev_b32 v3, v2, v1"),
        shuffled("v_cmpx_lt_u32 v1, v2"),
        shuffled("v_mul_f32 v3, v1, v1"),
        "v_mov_b32_dpp v0, v0 row_xmask:1 bound_ctrl:1; v_xor_b32 v3, v0, v2".to_owned(),
        "v_mov_b32_dpp v1, v0 row_shl:1 fi:1; v_xor_b32 v3, v1, v2".to_owned(),
        "v_mov_b32_dpp v1, v0 row_xmask:1 bank_mask:1 bound_ctrl:1; v_xor_b32 v3, v1, v2".to_owned(),
        "v_mov_b32_dpp v1, v0 dpp8:[1,0,3,2,5,4,7,6]; v_add_f32 v3, -v1, v2".to_owned(),
    ];
    folds("dpp-combine", &pairs, &kept.each_ref().map(String::as_str));
}

#[test]
fn cmpx_exec() {
    let compared = |code: &str| format!("v_cmp_lt_u32 VCC, v0, v2; {code}");
    let pairs = [
        (
            &*compared("v_not_b32 v3, v3; s_and_saveexec_W M, VCC; v_not_b32 v0, v0; s_mov_W EXEC, M"),
            "s_mov_W M, EXEC; v_not_b32 v3, v3; v_cmpx_lt_u32 v0, v2; v_not_b32 v0, v0; s_mov_W EXEC, M",
        ),
        (&compared("s_and_saveexec_W M, VCC"), "v_cmpx_lt_u32 v0, v2"),
        (&compared("s_andn2_W EXEC, EXEC, VCC"), "v_cmpx_ge_u32 v0, v2"),
    ];
    let kept = [
        "v_not_b32 v0, v0; s_and_saveexec_W M, VCC",
        "s_not_b32 s3, s10; s_and_saveexec_W M, VCC",
        "s_mov_W EXEC, -1; s_and_saveexec_W M, VCC",
        "s_and_saveexec_W M, VCC; s_not_b32 s3, vcc_lo",
        "s_and_saveexec_W M, VCC; s_cselect_b32 s3, 1, 2",
        "s_and_saveexec_W M, VCC; v_permlanex16_b32 v3, v0, 0, 0",
    ];
    folds("cmpx-exec", &pairs, &kept.map(compared).each_ref().map(String::as_str));
}

#[test]
fn split_vector_reuse() {
    let kept = [
        "s_mov_b32 s12, s6; s_not_b32 s6, s6; v_add_nc_u32 v0, s12, v0",
        "s_mov_b32 s12, s5; s_mov_b32 s13, s6; v_lshlrev_b64 v[2:3], v0, s[12:13]",
    ];
    folds(
        "split-vector-reuse",
        &[("s_mov_b32 s12, s6; v_add_nc_u32 v0, s12, v0", "v_add_nc_u32 v0, s6, v0")],
        &kept,
    );
}

#[test]
fn nop_move() {
    let kept =
        ["v_mov_b32_dpp v0, v0 row_mirror", "v_mov_b32_sdwa v0, v0 src0_sel:BYTE_1", "v_mov_b32 v0, v2"];
    folds("nop-move", &[("v_mov_b32 v0, v0; s_mov_b32 s3, s3; v_not_b32 v2, v2", "v_not_b32 v2, v2")], &kept);
}

#[test]
fn random_code_keeps_its_meaning() {
    // `$` is a scalar register, `%` a vector one and `#` a mask.
    let lines = [
        "s_and_b32 $, $, $",
        "s_add_u32 $, $, $",
        "s_addc_u32 $, $, 0",
        "s_mov_b32 $, $",
        "s_cmp_lg_u32 $, 0",
        "s_cmp_eq_u32 $, 0",
        "s_cmp_lt_u32 $, $",
        "s_cselect_b32 $, 1, 0",
        "s_cselect_b32 $, $, $",
        "s_cbranch_scc0 mid",
        "s_cbranch_scc1 end",
        "s_cbranch_execz end",
        "v_cmp_lt_u32 #, %, %",
        "v_cmp_ne_u32 VCC, $, %; s_and_W #, VCC, EXEC",
        "s_and_saveexec_W #, #",
        "s_andn2_W EXEC, EXEC, #",
        "s_mov_W EXEC, #",
        "s_mov_W #, #",
        "v_cndmask_b32 %, %, %, #",
        "v_sub_nc_u32 %, %, %",
        "v_add_nc_u32 %, $, %",
        "v_mov_b32 %, %",
        "v_mov_b32_dpp %, % row_ror:1 bound_ctrl:1",
        "v_mov_b32_dpp %, % row_mirror fi:1",
    ];
    let mut state = setting("SHADEREGG_SEED", 0) << 32;
    let mut below = |end: usize| {
        state += 1;
        (bare::bits(state) >> 9) as usize % end
    };
    let snippet = |_| {
        let (count, first) = (3 + below(8), [0, 0, 9, 12, 19][below(5)]);
        let mut chosen: Vec<&str> = (0..count)
            .map(|_| lines[(first + below(if first == 19 { 5 } else { 12 })) % lines.len()])
            .collect();
        chosen.insert(below(count), lines[below(lines.len())]);
        let last_jump = chosen.iter().rposition(|line| line.ends_with("mid")).map_or(0, |at| at + 1);
        chosen.insert(last_jump + below(count + 2 - last_jump), "mid:");
        let fill = |symbol: char| match symbol {
            '$' => ["s3", "s4", "s10"][below(3)].to_owned(),
            '%' => format!("v{}", below(3)),
            '#' => ["VCC", "M"][below(2)].to_owned(),
            _ => symbol.to_string(),
        };
        format!("s_cmp_eq_u32 s0, s1; {}", chosen.join("; ")).chars().map(fill).collect::<String>()
    };
    let snippets: Vec<String> = (0..setting("SHADEREGG_PROGRAMS", 1500)).map(snippet).collect();
    let mut fired = BTreeSet::new();
    for wave in WAVES {
        programs(&snippets, wave)
            .iter()
            .for_each(|program| fired.extend(improved(program, wave).1.into_keys()));
    }
    assert_eq!(fired.len(), 8, "only {fired:?} fired");
}
