//! The emulator's traps, and what the IR has no operation for. The code goes through iga64.

use super::bare::{self, GENERATIONS};
use super::iga;
use shaderegg::i965::abi::Dispatch;
use shaderegg::i965::emulator::Thread;
use shaderegg::i965::isa::Generation::{self, Broadwell, Haswell};
use shaderegg::i965::isa::{self, Instruction, Opcode, Options, Predicate, Source, Swizzle, Type};

/// Runs instructions in SIMD16, with each channel's number in `r2` and `r3`, and 99 in `r4` and `r5`.
fn run(program: &[Instruction], generation: Generation) -> Result<Thread, String> {
    let prepare = |thread: &mut Thread| {
        (0..16).for_each(|channel| {
            [(64, channel.into()), (128, 99)]
                .into_iter()
                .for_each(|(start, word)| thread.set(start + 4 * channel, word))
        });
    };
    bare::run(program, generation, Dispatch::Simd16, prepare).map_err(|error| error.to_string())
}

/// The same for lines of assembly, divided by `; `. `$n` is a packed source, and `@n` a packed destination.
fn run_text(lines: &str, generation: Generation) -> Result<Thread, String> {
    let operand = |word: &str| match word
        .split_once(['$', '@'])
        .map(|(before, rest)| (before, rest.split_once(':').unwrap_or((rest, "d"))))
    {
        Some((before, (number, ty))) => {
            format!("{before}r{number}.0<{}>:{ty}", if word.contains('$') { "8;8,1" } else { "1" })
        }
        None => word.to_owned(),
    };
    let text: String = lines
        .split("; ")
        .map(|line| line.split(' ').map(operand).collect::<Vec<_>>().join(" ") + "\n")
        .collect();
    let code = iga::assemble(&text, generation).unwrap_or_else(|error| panic!("{text}{error}"));
    run(&isa::decode(&code, generation).unwrap().instructions, generation)
}

fn results(thread: &Thread) -> Vec<Option<u32>> {
    (0..16).map(|channel| thread.get(128 + 4 * channel)).collect()
}

#[test]
fn each_fault_traps_and_its_repair_does_not() {
    let name = "(W) mov (1) sr0.2<1>:uw r0.1<0;1,0>:uw";
    let (store, barrier) = ("send (8) null:uw r6 0xC 0x04026EFE", "(W) send (8) null:uw r0 0x3 0x02000004");
    let test = "cmp (16) (lt)f0.0 @8 $2 5:d";
    // The code, with `?` where the fault or the repair goes; the fault; the repair; the message.
    let cases = [
        (
            &*format!("{name}; shl (8) @6 $2 2:d; add (8) @7 ? 1:d; {store}"),
            "$9",
            "$2",
            "its data comes from a register",
        ),
        (
            &format!("{name}; shl (8) @6 ? 2:d; mov (8) @7 1:d; {store}"),
            "$9",
            "$2",
            "its address comes from a register",
        ),
        (
            &format!("{name}; shl (8) @6 $2 2:d; and (8) @7 $9 ?:d; {store}"),
            "1",
            "0",
            "its data comes from a register",
        ),
        (&format!("{name}; shl (8) @6 $2 ?:d; mov (8) @7 1:d; {store}"), "1", "2", "no multiple of 4"),
        (&format!("?; shl (8) @6 $2 2:d; mov (8) @7 1:d; {store}"), "nop", name, "sr0 does not name"),
        (
            &format!("{name}; shl (8) @6 $2 2:d; send (8) r8:uw r6 0xC ?"),
            "0x02206EFE",
            "0x02106EFE",
            "response has the wrong length",
        ),
        (
            &format!("{name}; shl (8) @6 $2 2:d; send (8) r8:uw r6 0xC ?"),
            "0x02106E03",
            "0x02106EFE",
            "number 3 is not a buffer",
        ),
        ("send (8) r8:uw r0 0xA ?", "0x021D0002", "0x021D0001", "past the thread's scratch"),
        ("send (8) r8:uw ? 0xA 0x021D0001", "r2", "r0", "address and size of scratch"),
        (
            &format!("{test}; (?) if (16) L1 L1; L1:; endif (16) L2; L2:"),
            "f0.1",
            "f0.0",
            "its predicate comes from",
        ),
        (
            &format!("{test}; (f0.0) if (?) L1 L1; L1:; endif (16) L2; L2:"),
            "8",
            "16",
            "as wide as its thread",
        ),
        (
            &format!("{test}; (f0.0) if (16) L1 L2; (f0.0) halt (16) ? L2; nop; L1:; nop; L2:"),
            "L2",
            "L1",
            "jumps past channels",
        ),
        ("?; (W) wait n0.0<0;1,0>:ud", "nop", barrier, "waits for no barrier"),
        (
            &format!("{}; (W) wait n0.0<0;1,0>:ud", barrier.replace("r0", "?")),
            "r2",
            "r0",
            "another workgroup's barrier",
        ),
        ("(W) mov (1) a0.0<1>:uw ?:uw; mov (8) @6 r[a0.0]<8;8,1>:d", "4080", "64", "out of place"),
        ("L0:; cmp (16) (lt)f0.0 @8 $2 ?:d; (f0.0) while (16) L0", "1", "0", "did not finish"),
    ];
    for (code, fault, repair, message) in cases {
        let trap = run_text(&code.replace('?', fault), Haswell)
            .err()
            .unwrap_or_else(|| panic!("no trap in `{code}`"));
        assert!(trap.contains(message), "{code}: {trap}");
        assert_eq!(run_text(&code.replace('?', repair), Haswell).err(), None, "{code}");
    }
}

#[test]
fn regions_flags_and_the_accumulator() {
    // The code, the generations that it is for, and what it leaves in `r4` and `r5` for each channel.
    type Meaning = fn(u32) -> u32;
    const BIG: u32 = 0x9e37_79b9;
    let spread = "(W) mov (1) r6.0<1>:d 0x9e3779b9:ud; mul (16) @8 r6.0<0;1,0>:d r2.0<16;8,2>:uw";
    let cases: &[(&str, &[Generation], Meaning)] = &[
        ("mov (16) @4 r2.1<4;4,0>:d", &[Broadwell], |i| i & 12 | 1),
        ("mov (8) r6.0<1>:w 0x89ab0123:v; mov (8) @4 $6:w; mov (8|M8) @5 0x00b04130:vf", &GENERATIONS, |i| {
            [3, 2, 1, 0, -5, -6, -7, -8, 1, 2, -1, 0, 1, 2, -1, 0][i as usize] as u32
        }),
        ("and (16) @4 ~$2 7:d", &[Broadwell], |i| !i & 7),
        ("and (16) @4 -$2 7:d", &[Haswell], |i| i.wrapping_neg() & 7),
        ("mul (16) @4 $2 0x30005:d", &[Haswell], |i| i * 5),
        ("mul (16) @4 $2 0x30005:d", &[Broadwell], |i| i * 0x30005),
        (
            &format!(
                "{spread}; mov (16) @4 0:d; mul (8) acc0.0<1>:d $8 r6.0<0;1,0>:uw; mach (8) @4 $8 r6.0<0;1,0>:d {{AccWrEn}}"
            ),
            &GENERATIONS,
            |i| {
                if i < 8 {
                    ((i64::from(i.wrapping_mul(BIG) as i32) * i64::from(BIG as i32)) >> 32) as u32
                } else {
                    0
                }
            },
        ),
        ("addc (8) @6:ud $2:ud 0xfffffffc:ud {AccWrEn}; mov (8) @4:ud acc0.0<8;8,1>:ud", &GENERATIONS, |i| {
            if i < 8 { u32::from(i >= 4) } else { 99 }
        }),
        ("cmp (16) (lt)f0.0 @4 -$2:ud 0:ud", &GENERATIONS, |i| if i > 0 { u32::MAX } else { 0 }),
        ("cmp (16) (eq)f1.1 @6 $2 9:d; (f1.1.any4h) mov (16) @4 1:d", &GENERATIONS, |i| {
            if i / 4 == 2 { 1 } else { 99 }
        }),
        ("cmp (16) (gt)f0.1 @6 $2 2:d; (~f0.1.all8h) sel (16) @4 $2 0:d", &GENERATIONS, |i| {
            if i < 8 { i } else { 0 }
        }),
        (
            "cmp (16) (gt)f0.0 @6 $2 2:d; (f0.0) cmp (16) (lt)f0.0 @6 $2 6:d; mov (16) @4 f0.0<0;1,0>:uw",
            &GENERATIONS,
            |_| 0x38,
        ),
        // The second half of an instruction sees what the first wrote.
        ("add (16) @4 $2 r4.1<0;1,0>:d", &GENERATIONS, |i| i + if i < 8 { 99 } else { 100 }),
        (
            "shl (16) a0.0<1>:uw r2.0<16;8,2>:uw 2:uw; xor (16) a0.0<1>:uw a0.0<8;8,1>:uw 76:uw; mov (16) @4 r[a0.0]<1,0>:d",
            &[Broadwell],
            |i| i ^ 3,
        ),
    ];
    for &(code, generations, expected) in cases {
        for &generation in generations {
            let thread = run_text(code, generation).unwrap_or_else(|error| panic!("{code}: {error}"));
            assert_eq!(
                results(&thread),
                Vec::from_iter((0..16).map(expected).map(Some)),
                "{code} on {generation:?}"
            );
        }
    }
}

#[test]
fn vec4_code_has_swizzles_masks_and_dot_products() {
    use bare::{destination, source};
    let masked = |mask| isa::Destination { mask, ..destination(4, Type::UD) };
    let swizzled = Source { swizzle: Swizzle::new([3, 2, 0, 0]), ..source(6, Type::F) };
    let uniform = Source { region: isa::Region::UNIFORM_VEC4, ..source(6, Type::F) };
    let program = [
        Instruction::new(Opcode::Mov, 8, destination(6, Type::F), &[source(2, Type::D)]),
        Instruction::new(Opcode::Dp3, 8, masked(0b0010), &[swizzled, uniform]),
        Instruction::new(Opcode::Dph, 8, masked(0b1100), &[uniform, swizzled]),
    ];
    let thread = run(&program.map(|instruction| instruction.with(Options::ALIGN16)), Haswell).unwrap();
    assert_eq!(results(&thread)[..8], [99, 2, 2, 2, 99, 14, 18, 18].map(Some));
}

/// Each channel counts as plain code does, through a loop with every kind of exit.
#[test]
fn linked_branches_keep_each_channel_on_its_own_path() {
    use isa::Condition::*;
    let (number, count, sum) = (bare::source(2, Type::D), bare::source(6, Type::D), bare::source(4, Type::D));
    let immediate = |value| Source::immediate(Type::D, value);
    let add = |register, to, value| {
        Instruction::new(Opcode::Add, 16, bare::destination(register, Type::D), &[to, value])
    };
    let test = |a, condition, b| Instruction {
        condition: Some(condition),
        ..Instruction::new(Opcode::Cmp, 16, bare::destination(8, Type::D), &[a, b])
    };
    let always = |opcode| Instruction::branch(opcode, 16);
    let when = |opcode| Instruction { predicate: Some(Predicate::SET), ..always(opcode) };
    #[rustfmt::skip]
    let program = vec![
        add(6, number, immediate(0)),
        always(Opcode::Do),
            add(6, count, immediate(1)),
            test(count, Greater, immediate(9)), when(Opcode::If),
                test(number, Equal, immediate(12)), when(Opcode::Halt),
                test(number, Less, immediate(4)), when(Opcode::Break),
            always(Opcode::Else),
                test(count, Less, immediate(5)), when(Opcode::If),
                    test(count, Equal, count), always(Opcode::Continue),
                always(Opcode::EndIf),
            always(Opcode::EndIf),
            add(4, sum, count),
        test(count, Less, immediate(13)), when(Opcode::While),
        add(4, sum, immediate(1000)),
        always(Opcode::Halt),
    ];
    let expected = |number: u32| match number {
        12 => 99,
        ..4 => 1099 + (5..=9).sum::<u32>(),
        _ => 1099 + (number + 1..=(number + 1).max(13)).sum::<u32>(),
    };
    for generation in GENERATIONS {
        let thread = run(&isa::link(program.clone()).unwrap(), generation).unwrap();
        assert_eq!(results(&thread), Vec::from_iter((0..16).map(expected).map(Some)));
    }
    for unnested in [
        &[Opcode::Do, Opcode::EndIf][..],
        &[Opcode::If, Opcode::Break, Opcode::EndIf],
        &[Opcode::If],
        &[Opcode::Do],
    ] {
        assert!(isa::link(unnested.iter().copied().map(always).collect()).is_err(), "{unnested:?}");
    }
}
