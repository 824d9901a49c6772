//! The encoder, the decoder, the assembly and the rules, held to iga64 and to intel-gpu-tools.

use super::bare::{GENERATIONS, destination, source};
use super::{forms, iga};
use crate::support::seeded::bits;
use crate::support::tools::convert;
use shaderegg::i965::isa::Generation::{Broadwell, Haswell};
use shaderegg::i965::isa::*;
use std::collections::HashSet;

fn assert_same(found: &[Instruction], expected: &[Instruction], what: &str) {
    let differing: Vec<_> =
        found.iter().zip(expected).filter(|(found, expected)| found != expected).collect();
    let shown: String = differing
        .iter()
        .take(12)
        .map(|(found, expected)| format!("{expected}\n  became {found}\n"))
        .collect();
    assert!(
        differing.is_empty() && found.len() == expected.len(),
        "{what}: {} differ\n{shown}{:?}",
        differing.len(),
        differing.first()
    );
}

#[test]
fn each_form_decodes_to_itself() {
    for generation in GENERATIONS {
        let program = [false, true].map(|is_vec4| forms::legal(generation, is_vec4, 60, |_| true)).concat();
        let present: HashSet<_> = program.iter().map(|instruction| instruction.opcode).collect();
        let absent: Vec<_> = Opcode::ALL
            .iter()
            .filter(|opcode| !present.contains(opcode))
            .map(|opcode| opcode.name())
            .collect();
        assert_eq!(
            absent,
            if generation == Haswell { &["csel", "do"][..] } else { &["dim", "f32to16", "f16to32", "do"] }
        );
        let [long, short] = [false, true].map(|compact| encode(&program, generation, compact).unwrap());
        assert!(long.len() == 4 * program.len() && short.len() < long.len() - 100 && short.len() % 4 == 0);
        for code in [long, short] {
            assert_same(&decode(&code, generation).unwrap().instructions, &program, "decoding");
        }
    }
}

/// The instruction less the fields that iga64's text has no place for.
fn as_text_keeps(mut instruction: Instruction) -> Instruction {
    if instruction.opcode.is_send() {
        instruction.sources[0] = Source::new(instruction.sources[0].place, Type::UD, Region::PACKED);
    }
    instruction
}

/// iga64 must read our text as the instructions that it stands for, and our words as that text.
#[test]
fn iga64_agrees_on_scalar_code() {
    for generation in GENERATIONS {
        // It cannot write `dim`, and it drops the modifiers of Haswell's math, which Mesa uses too.
        let is_known = |it: &Instruction| {
            let has_modifiers = it.sources.iter().any(|source| source.negate || source.abs);
            !(it.to_string().contains("Align16")
                || it.opcode == Opcode::Dim
                || generation == Haswell && it.opcode.is_math() && has_modifiers)
        };
        let program: Vec<_> =
            forms::legal(generation, false, 40, is_known).into_iter().map(as_text_keeps).collect();
        let assembled = |text: &str| {
            let code = iga::assemble(text, generation).unwrap_or_else(|error| panic!("{error}"));
            Vec::from_iter(decode(&code, generation).unwrap().instructions.into_iter().map(as_text_keeps))
        };
        assert_same(&assembled(&assembly(&program, generation)), &program, "our text");
        for compact in [false, true] {
            let text = iga::disassemble(&encode(&program, generation, compact).unwrap(), generation);
            assert_same(&assembled(&text.unwrap_or_else(|error| panic!("{error}"))), &program, "our words");
        }
    }
}

/// A vec4 instruction as intel-gen4asm reads it.
fn gen4_text(instruction: &Instruction) -> String {
    let letters = |channels: &mut dyn Iterator<Item = u8>| {
        String::from_iter(channels.map(|at| char::from(b"xyzw"[usize::from(at)])))
    };
    let upper = |ty: Type| ty.to_string().to_uppercase();
    let register = |place, ty: Type| match place {
        Place::General(byte) => format!("g{}.{}", byte / 32, byte % 32 / ty.size()),
        _ => "null".to_owned(),
    };
    let operand = |source: &Source| match source.place {
        Place::Immediate(bits) if source.ty == Type::F => format!("{:.60}F", f32::from_bits(bits)),
        Place::Immediate(bits) if source.ty == Type::D => format!("{}D", bits as i32),
        Place::Immediate(bits) => format!("{bits:#x}{}", upper(source.ty)),
        place => {
            let (sign, abs) = (if source.negate { "-" } else { "" }, if source.abs { "(abs)" } else { "" });
            let swizzle = letters(&mut (0..4).map(|at| source.swizzle.get(at)));
            format!(
                "{sign}{abs}{}<{},4,1>.{swizzle}{}",
                register(place, source.ty),
                source.region.vertical,
                upper(source.ty)
            )
        }
    };
    let flag = format!("f{}.{}", instruction.flag.0 / 2, instruction.flag.0 % 2);
    let predicate = instruction.predicate.map_or(String::new(), |Predicate { quantifier, inverse }| {
        let suffix = match quantifier {
            Quantifier::Own => String::new(),
            Quantifier::Channel(at) => format!(".{}", letters(&mut [at].into_iter())),
            Quantifier::Any(_) => ".any4h".to_owned(),
            Quantifier::All(_) => ".all4h".to_owned(),
        };
        format!("({}{flag}{suffix}) ", if inverse { "-" } else { "" })
    });
    let condition = instruction
        .condition
        .map(|it| format!(".{}.{flag}", ["e", "nz", "g", "ge", "l", "le"][it as usize - 1]));
    let (name, function) =
        instruction.opcode.name().split_once('.').unwrap_or((instruction.opcode.name(), ""));
    let renamed = [("sqt", "sqrt"), ("rsqt", "rsq"), ("iqot", "intdiv"), ("irem", "intmod")];
    let function =
        renamed.into_iter().find(|(ours, _)| *ours == function).map_or(function, |(_, theirs)| theirs);
    let mut sources: Vec<_> = instruction.used_sources().iter().map(operand).collect();
    sources.extend((name == "math" && sources.len() == 1).then(|| "null".to_owned()));
    let names =
        [(Options::NO_MASK, ", nomask"), (Options::ACCUMULATE, ", accwrctrl"), (Options::SWITCH, ", switch")];
    let checks = [(Options::NO_DD_CLEAR, ", NoDDClr"), (Options::NO_DD_CHECK, ", NoDDChk")];
    let options: String = names
        .into_iter()
        .chain(checks)
        .filter(|&(option, _)| instruction.has(option))
        .map(|(_, name)| name)
        .collect();
    let (dst, saturate) = (instruction.dst, if instruction.has(Options::SATURATE) { ".sat" } else { "" });
    let mask = letters(&mut (0..4).filter(|at| dst.mask >> at & 1 == 1));
    let (condition, dst) = (
        condition.unwrap_or_default(),
        format!("{}<1>.{mask}{}", register(dst.place, dst.ty), upper(dst.ty)),
    );
    format!(
        "{predicate}{name}{condition}{saturate} (8) {dst} {} {function} {{align16{options}}};\n",
        sources.join(" ")
    )
}

#[test]
fn gen4asm_agrees_on_vec4_code() {
    // It cannot mask a null destination, replicate a source, or read `.z` as a predicate, `fdiv`, or `.sat` on a
    // function. It knows no sends or branches in Align16, and with three sources only whole registers and `f0.0`.
    let is_known = |it: &Instruction| {
        let is_plain = |source: &Source| {
            source.ty.size() == 4 && (source.is_immediate() || source.region != Region::SCALAR)
        };
        it.control == Control::None
            && it.predicate.is_none_or(|predicate| predicate.quantifier != Quantifier::Channel(2))
            && it.opcode != Opcode::FDiv
            && !(it.opcode.is_math() && it.has(Options::SATURATE))
            && matches!(it.dst.place, Place::General(byte) if it.opcode.sources() < 3 || byte % 32 == 0 && it.flag == Flag(0))
            && it.dst.ty.size() == 4
            && it.used_sources().iter().all(is_plain)
    };
    let program = forms::legal(Haswell, true, 30, is_known);
    let text: String = program.iter().map(gen4_text).collect();
    let listing = convert("intel-gen4asm", "input.g4a", text.as_bytes(), &["-a", "-g", "7.5"])
        .unwrap_or_else(|error| panic!("{error}"));
    let numbers = String::from_utf8(listing).unwrap();
    let code: Vec<u32> =
        numbers.split("0x").skip(1).map(|digits| u32::from_str_radix(&digits[..8], 16).unwrap()).collect();
    assert_same(&decode(&code, Haswell).unwrap().instructions, &program, "its words");
}

/// What intel-gen4asm cannot write.
#[test]
fn gen4disasm_reads_our_replicated_sources_branches_and_sends() {
    let scalar = Source::new(Place::General(3 * 32 + 8), Type::F, Region::SCALAR);
    let mad = Instruction::new(
        Opcode::Mad,
        8,
        destination(9, Type::F),
        &[source(4, Type::F), scalar, source(5, Type::F)],
    );
    let predicate = Some(Predicate { quantifier: Quantifier::Channel(2), inverse: true });
    let write = Send {
        message: Message::UrbWrite { offset: 0 },
        surface: 0,
        header: true,
        length: 5,
        response: 0,
        end: true,
    };
    let program = [
        Instruction { predicate, ..Instruction::branch(Opcode::If, 8) },
        mad,
        Instruction::branch(Opcode::EndIf, 8),
        Instruction::send(8, None, 113, write),
    ];
    let code =
        encode(&link(program.map(|it| it.with(Options::ALIGN16)).into()).unwrap(), Haswell, false).unwrap();
    let hex: String = code.iter().map(|word| format!("{word:#010x} ")).collect();
    let listing = convert("intel-gen4disasm", "input.hex", hex.as_bytes(), &["-g", "7"]).unwrap();
    let listing = String::from_utf8_lossy(&listing).split_whitespace().collect::<Vec<_>>().join(" ");
    for part in [
        "(-f0.z) if(8) 4 4",
        "g9<1>F g4<4,1,1>F g3.2<4,1,1>F.x g5<4,1,1>F",
        "g113<4,4,1>UD",
        "mlen 5 rlen 0",
        "EOT",
    ] {
        assert!(listing.contains(part), "no `{part}` in {listing}");
    }
}

#[test]
fn each_generation_has_its_own_rules() {
    use {Opcode::*, Type::*};
    let of = |opcode, ty, sources: &[Source]| Instruction::new(opcode, 16, destination(8, ty), sources);
    let ([f, d, w], two) = ([F, D, W].map(|ty| source(2, ty)), Source::immediate(F, 2f32.to_bits()));
    let less = |instruction| Instruction { condition: Some(Condition::Less), ..instruction };
    let end = |payload| {
        Instruction::send(
            8,
            None,
            payload,
            shaderegg::i965::isa::Send {
                message: Message::EndThread,
                surface: 0,
                header: false,
                length: 1,
                response: 0,
                end: true,
            },
        )
    };
    // The instruction, and whether Haswell and Broadwell have it.
    let cases = [
        (of(Pow, F, &[f, two]), [false, true]),
        (of(Inv, F, &[two]), [false, false]),
        (of(And, D, &[Source { abs: true, ..d }, d]), [true, false]),
        (of(Add, F, &[two, f]), [false, false]),
        (of(Add, F, &[f, d]), [false, false]),
        (of(Mad, F, &[f, f, two]), [false, false]),
        (of(Mul, D, &[d, w]), [true, true]),
        (of(Mul, D, &[w, d]), [false, false]),
        (less(of(Mul, D, &[d, d])), [false, false]),
        (of(Quotient, D, &[d, d]), [false, false]),
        (of(Cbit, D, &[Source { negate: true, ..d }]), [false, false]),
        (of(Frc, F, &[f]).with(Options::SATURATE), [false, false]),
        (of(Mov, W, &[d]), [false, false]),
        (of(Mov, D, &[Source { place: Place::General(68), ..d }]), [false, false]),
        (of(Add, HF, &[source(2, HF); 2]), [false, true]),
        (less(Instruction::new(Cmp, 8, Destination::null(F), &[f, f])), [false, true]),
        (end(111), [false, false]),
        (end(112), [true, true]),
    ];
    for (instruction, expected) in cases {
        assert_eq!(
            [Haswell, Broadwell].map(|generation| encode(&[instruction], generation, true).is_ok()),
            expected,
            "{instruction}"
        );
    }
}

#[test]
fn haswell_jumps_over_at_most_256_kib() {
    for (count, fits) in [(16_382, true), (16_383, false)] {
        let opcodes =
            [Opcode::If].into_iter().chain(std::iter::repeat_n(Opcode::Nop, count)).chain([Opcode::EndIf]);
        let program = link(opcodes.map(|opcode| Instruction::branch(opcode, 8)).collect()).unwrap();
        let refusal = |generation| encode(&program, generation, false).err().map(|illegal| illegal.rule);
        assert_eq!(GENERATIONS.map(refusal), [(!fits).then_some(Illegal::OUT_OF_REACH), None]);
    }
}

#[test]
fn vector_floats_are_those_of_eight_bits() {
    let found = [0.0, -0.0, 0.1328125, -1.0, 31.0, 0.125, 32.0, 1.03125, f32::NAN].map(vector_float);
    assert_eq!(found, [Some(0), Some(0x80), Some(1), Some(0xb0), Some(0x7f), None, None, None, None]);
}

#[test]
fn damaged_words_are_refused_or_encode_again() {
    for generation in GENERATIONS {
        let (program, mut accepted) = (forms::legal(generation, false, 10, |it| !it.opcode.is_branch()), 0);
        for seed in 0..20_000 {
            let mut code =
                encode(&[program[seed as usize % program.len()]], generation, seed % 2 == 0).unwrap();
            (0..3)
                .map(|round| bits(4 * seed + round) as usize % 128)
                .for_each(|bit| code[bit / 32] ^= 1 << (bit % 32));
            let Ok(decoded) = decode(&code, generation) else { continue };
            assert!(!assembly(&decoded.instructions, generation).is_empty());
            accepted += usize::from(encode(&decoded.instructions, generation, true).is_ok());
        }
        assert!((1000..19_000).contains(&accepted), "{accepted}");
    }
}
