//! The opcode table, the encoder, the decoder and the assembly, held to llvm-mc.

use super::bare::WAVES;
use super::llvm;
use crate::support::seeded::{below, pick, sometimes};
use crate::support::setting;
use quickcheck::{Arbitrary, Gen};
use shaderegg::amd::isa::*;

fn register(g: &mut Gen) -> Reg {
    let choices =
        [Reg::v(below(g, 256) as u16), Reg::s(below(g, 106) as u16), Reg::s(4 * below(g, 26) as u16)];
    let special = pick(g, &[Reg::VCC, Reg::VCC, Reg::VCC, Reg::EXEC, Reg::M0, Reg::VCC.plus(1)]);
    pick(g, &[choices[0], choices[0], choices[1], choices[2], special])
}

fn operand(g: &mut Gen, kind: Kind) -> Operand {
    let float = pick(g, &[0x3800, 0x3118, 0xc080_0000, 0x3e22_f983, 0x3fe0 << 48, 0x3fc4_5f30_6dc9_c882]);
    let bits = [(i64::from(below(g, 90)) - 20) as u64, below(g, 3).into(), float, 0x1234_5678];
    match below(g, 8) {
        0 => Operand::Off,
        1 | 2 => Operand::constant(pick(g, &bits), kind).unwrap_or(Operand::ZERO),
        _ => register(g).into(),
    }
}

fn control(g: &mut Gen, opcode: Opcode) -> Control {
    use {Dim::*, DppPattern::*, ExportTarget::*, Select::*};
    let [a, b, c, d, e, f] = [(); 6].map(|()| sometimes(g));
    let [x, y, z] = [(); 3].map(|()| below(g, 16) as u8);
    let parts = [Byte0, Byte1, Byte2, Byte3, Word0, Word1, Dword];
    match opcode.format() {
        _ if opcode.has(Traits::BRANCH) => Control::Target(below(g, 1000)),
        Format::Sopp if matches!(opcode, Opcode::s_barrier | Opcode::s_code_end) => Control::Immediate(0),
        Format::Sopp | Format::Sopk => Control::Immediate(below(g, 1 << 16) as u16),
        Format::Vop1 | Format::Vop2 | Format::Vopc if a => {
            let amounts =
                [ShiftLeft(z), ShiftRight(z), RotateRight(z), Share(z), XorMask(z), QuadPermute(z * 13)];
            let pattern = pick(g, &[&amounts[..], &[Mirror, HalfMirror]].concat());
            Control::Dpp(Dpp { pattern, row_mask: x, bank_mask: y, bounds_control: b, fetch_inactive: c })
        }
        Format::Vop1 | Format::Vop2 | Format::Vopc if b => {
            Control::Dpp8 { lanes: below(g, 1 << 24), fetch_inactive: c }
        }
        Format::Vop1 | Format::Vop2 | Format::Vopc if c => {
            let second = if opcode.format() == Format::Vop1 { Dword } else { pick(g, &parts) };
            let read = Sdwa { sources: [pick(g, &parts), second], sign_extend: x & y & 3, ..Sdwa::default() };
            let (dst, unused) =
                (pick(g, &parts), pick(g, &[Unused::Pad, Unused::SignExtend, Unused::Preserve]));
            Control::Sdwa(if opcode.format() == Format::Vopc { read } else { Sdwa { dst, unused, ..read } })
        }
        Format::Vintrp => Control::Attribute { index: x + y, channel: z % 4 },
        Format::Mimg => Control::Image(ImageAccess {
            dmask: x,
            dim: pick(g, &[D1, D2, D3, Cube, D1Array, D2Array, D2Msaa, D2MsaaArray]),
            unorm: a,
            glc: b,
            slc: c,
            dlc: d,
            d16: e,
            a16: f,
        }),
        Format::Exp => {
            let target = pick(g, &[Color(x), Depth, Null, Position(x), Parameter(x + y)]);
            Control::Export(Export { target, compressed: a, done: b, valid_mask: c })
        }
        format if format.is_scalar_alu() || format.is_vector_alu() => Control::None,
        _ if opcode.info().sources().is_empty() && opcode.info().dst == Kind::None => {
            Control::Memory(Memory::default())
        }
        format => {
            let offset = below(g, 1 << (x + 5)) as i32 * if f { -1 } else { 1 };
            let format = if format == Format::Mtbuf { x + y + z } else { 0 };
            Control::Memory(Memory { offset, offen: a, idxen: b, glc: c, slc: d, dlc: e, format })
        }
    }
}

/// Any instruction with this opcode, legal or not.
fn candidate(g: &mut Gen, opcode: Opcode) -> Instruction {
    let (info, control) = (opcode.info(), control(g, opcode));
    let mut sources: Vec<_> = info.sources().iter().map(|&kind| operand(g, kind)).collect();
    if let Control::Image(image) = control {
        let (first, scattered) = (below(g, 240) as u16, sometimes(g));
        let address = |index| Reg::v(if scattered { below(g, 256) as u16 } else { first + index }).into();
        sources.extend((0..opcode.address_count(image) as u16).map(address).collect::<Vec<Operand>>());
    }
    let data = sources.get(if info.format == Format::Mimg { 2 } else { 3 }).and_then(|data| data.reg());
    let dst = data.unwrap_or_else(|| register(g));
    let mut instruction =
        Instruction::new(opcode, Some(dst).filter(|_| !sometimes(g)), &sources).with(control);
    instruction.carry = opcode.has(Traits::CARRY_OUT).then(|| register(g));
    if info.format.is_vector_alu() && bool::arbitrary(g) {
        let [neg, abs, op_sel, op_sel_hi] =
            [(); 4].map(|()| if sometimes(g) { below(g, 16) as u8 } else { 0 });
        let scale = pick(g, &[OutputScale::Two, OutputScale::Four, OutputScale::Half]);
        let scale = if sometimes(g) { scale } else { OutputScale::One };
        instruction.modifiers = Modifiers { neg, abs, op_sel, op_sel_hi, clamp: sometimes(g), scale };
    }
    instruction
}

/// Some legal instructions for every opcode.
fn samples(wave: WaveSize) -> Vec<Instruction> {
    let mut g = Gen::from_size_and_seed(100, setting("SHADEREGG_SEED", 0));
    let of_opcode = |&opcode: &Opcode| {
        let legal = (0..200_000).map(|_| candidate(&mut g, opcode)).filter(|i| i.check(wave).is_ok());
        let found: Vec<_> = legal.take(12).collect();
        assert!(!found.is_empty(), "no legal {opcode:?}");
        found
    };
    Opcode::ALL.iter().flat_map(of_opcode).collect()
}

#[test]
fn every_opcode_assembles_to_our_words_and_decodes_to_itself() {
    for wave in WAVES {
        let program = samples(wave);
        let ours = encode(&program, wave).unwrap();
        let theirs =
            llvm::assemble(&assembly(&program, wave), wave).unwrap_or_else(|error| panic!("{error}"));
        let decoded = decode(&ours).unwrap();
        let fault = |(index, instruction): (usize, &Instruction)| {
            let words = decoded.starts[index] as usize..decoded.starts[index + 1] as usize;
            let (ours, theirs, back) = (&ours[words.clone()], &theirs[words], &decoded.instructions[index]);
            let [text, back_text] = [instruction, back].map(|instruction| instruction.display(wave));
            (ours != theirs || back != instruction)
                .then(|| format!("{text}: {ours:08x?}, by llvm-mc {theirs:08x?}, decoded as {back_text}"))
        };
        let faults: Vec<_> = program.iter().enumerate().filter_map(fault).take(20).collect();
        assert!(faults.is_empty(), "{}", faults.join("\n"));
        assert_eq!(ours.len(), theirs.len());
    }
}

#[test]
fn what_the_chip_cannot_run_is_refused_here_and_by_llvm_mc() {
    use Opcode::*;
    let (s, v) = (|index| Operand::from(Reg::s(index)), |index| Operand::from(Reg::v(index)));
    let vector = |opcode, sources: &[Operand]| Instruction::new(opcode, Some(Reg::v(0)), sources);
    let cases = [
        (vector(v_fma_f32, &[s(1), s(2), s(3)]), "too many scalar"),
        (vector(v_cndmask_b32, &[s(1), Operand::b32(99), Reg::VCC.into()]), "too many scalar"),
        (vector(v_lshlrev_b64, &[s(1), s(2)]), "too many scalar"),
        (vector(v_fma_f32, &[Operand::b32(99), Operand::b32(98), v(1)]), "one literal"),
        (Instruction::new(s_mov_b64, Some(Reg::s(1)), &[s(2)]), "not aligned"),
        (Instruction::new(s_load_dwordx4, Some(Reg::s(2)), &[s(0), Operand::Off]), "not aligned"),
        (Instruction::new(s_mov_b32, Some(Reg::s(0)), &[v(0)]), "of a kind"),
        (vector(v_add_f32, &[v(0), s(0)]).with(Control::Dpp(Dpp::new(DppPattern::Mirror))), "of a kind"),
        (
            vector(ds_read_b32, &[v(0)])
                .with(Control::Memory(Memory { offset: 1 << 16, ..Memory::default() })),
            "range",
        ),
    ];
    for (instruction, reason) in cases {
        let (program, wave) = ([instruction], WaveSize::Wave64);
        let error = encode(&program, wave).unwrap_err();
        assert!(error.reason.contains(reason), "{error}");
        assert!(llvm::assemble(&assembly(&program, wave), wave).is_err(), "{error}");
    }
}

#[test]
fn the_distance_to_the_end_of_the_code_is_filled_in() {
    let (pc, wave) = (Some(Reg::s(4)), WaveSize::Wave64);
    let add = Instruction::new(Opcode::s_add_u32, pc, &[Reg::s(4).into(), Operand::Literal(20)]);
    let program = [
        Instruction::new(Opcode::s_getpc_b64, pc, &[]),
        add.with(Control::AfterCode),
        Instruction::new(Opcode::s_endpgm, None, &[]),
    ];
    let words = encode(&program, wave).unwrap();
    assert_eq!(words[2], 12 + 20);
    assert_eq!(llvm::assemble(&assembly(&program, wave), wave), Ok(words));
}

#[test]
fn twins_are_named_as_they_should_be() {
    let pairs = |pairs: &[(&'static str, &'static str)], name: &str| {
        let both = pairs.iter().flat_map(|&(a, b)| [(a, b), (b, a)]);
        let mut renamed = both.map(|(a, b)| name.replace(&format!("_{a}_"), &format!("_{b}_")));
        renamed.find_map(|twin| Opcode::from_name(&twin).filter(|_| twin != name))
    };
    let mirrors = [("lt", "gt"), ("le", "ge"), ("nlt", "ngt"), ("nle", "nge")];
    let floats = [
        ("lt", "nlt"),
        ("le", "nle"),
        ("gt", "ngt"),
        ("ge", "nge"),
        ("eq", "neq"),
        ("lg", "nlg"),
        ("o", "u"),
    ];
    let integers = [("lt", "ge"), ("gt", "le"), ("eq", "ne"), ("eq", "lg")];
    for &opcode in Opcode::ALL {
        let name = opcode.name();
        assert_eq!(Opcode::from_number(opcode.format(), opcode.info().number), Some(opcode));
        assert_eq!(
            opcode.comparison().is_some(),
            name[1..].starts_with("_cmp") && !name.contains("class"),
            "{name}"
        );
        if opcode.comparison().is_some() {
            let opposites = if opcode.info().sources()[0].is_float() { &floats[..] } else { &integers };
            assert_eq!(opcode.swapped(), pairs(&mirrors, name).or(Some(opcode)), "{name}");
            assert_eq!(opcode.inverted(), pairs(opposites, name), "{name}");
        }
        if name.starts_with("v_cmp_") {
            assert_eq!(opcode.writing_exec(), pairs(&[("cmp", "cmpx")], name), "{name}");
        }
    }
}

#[test]
fn any_words_decode_or_are_refused() {
    let mut g = Gen::from_size_and_seed(100, 0);
    let mut decoded = 0;
    for _ in 0..20_000 {
        let words: Vec<u32> = (0..=below(&mut g, 3)).map(|_| u32::arbitrary(&mut g)).collect();
        if let Ok(program) = decode(&words) {
            decoded += usize::from(!assembly(&program.instructions, WaveSize::Wave64).is_empty());
            _ = encode(&program.instructions, WaveSize::Wave64);
        }
    }
    assert!(decoded > 1000);
}
