//! The 8-byte form of an instruction, in which indices into the chip's tables stand for groups of fields.

use super::Generation;
use super::fields::{COMPACTED, CONDITION, Field, IMMEDIATE, IMMEDIATE_FILE, OPCODE, bit, field};

const CONTROLS: [u64; 32] = [
    0x2, 0x4000, 0x4001, 0x4002, 0x4003, 0x4004, 0x4005, 0x4007, 0x4008, 0x4009, 0x400d, 0x6000, 0x6001,
    0x6002, 0x6003, 0x6004, 0x6005, 0x6007, 0x6009, 0x600d, 0x6010, 0x6100, 0x8000, 0x8002, 0x8004, 0x8100,
    0x16000, 0x16010, 0x18000, 0x18100, 0x28000, 0x28100,
];
const HASWELL_TYPES: [u64; 32] = [
    0x8001, 0x8020, 0x8021, 0x8061, 0x80bd, 0x82fd, 0x83a1, 0x83a5, 0x83bd, 0x8421, 0x8c20, 0x8c21, 0x94a5,
    0x9ca4, 0x9ca5, 0xf3bd, 0xf79d, 0xf7bc, 0xf7bd, 0xffbc, 0x20c, 0x803d, 0x80a5, 0x8420, 0x94a4, 0x9c84,
    0xa509, 0xdfbd, 0xffbd, 0xbdac, 0xa528, 0xad28,
];
const BROADWELL_TYPES: [u64; 32] = [
    0x40001, 0x40040, 0x40041, 0x400c1, 0x4015d, 0x405dd, 0x40741, 0x40745, 0x4075d, 0x41041, 0x43040,
    0x43041, 0x45145, 0x47144, 0x47145, 0x5c75d, 0x5d71d, 0x5d75c, 0x5d75d, 0x5f75c, 0x40c, 0x4005d, 0x40145,
    0x41040, 0x45144, 0x47104, 0x49209, 0x5775d, 0x5f75d, 0x4f34c, 0x49248, 0x4b248,
];
const BYTES: [u64; 32] = [
    0x0, 0x1, 0x8, 0xf, 0x10, 0x80, 0x100, 0x180, 0x200, 0x210, 0x280, 0x1000, 0x1001, 0x1081, 0x1082,
    0x1083, 0x1084, 0x1087, 0x1088, 0x108e, 0x108f, 0x1180, 0x11e8, 0x2000, 0x2180, 0x3000, 0x3c87, 0x4000,
    0x5000, 0x6000, 0x7000, 0x701c,
];
const REGIONS: [u64; 32] = [
    0x0, 0x2, 0x10, 0x12, 0x18, 0x20, 0x28, 0x48, 0x50, 0x70, 0x78, 0x300, 0x302, 0x308, 0x310, 0x312, 0x320,
    0x328, 0x338, 0x340, 0x342, 0x348, 0x350, 0x360, 0x368, 0x370, 0x371, 0x378, 0x468, 0x469, 0x46a, 0x588,
];
const TERNARY_CONTROLS: [u64; 4] = [0x806001, 0x6001, 0x8001, 0x8021];
const TERNARY_OPERANDS: [u64; 4] = [0x727_2720_f000, 0x727_2720_f002, 0x727_2720_f008, 0x727_2720_f020];
/// Haswell's manual differs from Broadwell's in one entry.
const HASWELL_BYTES: [u64; 32] = {
    let mut table = BYTES;
    table[10] = 0x500;
    table
};

/// An index in the short form, its table, and the fields that an entry fills, lowest bits first.
struct Group(Field, &'static [u64], &'static [Field]);

/// How a short form stands to the long one.
struct Form {
    /// Each field of the short form that is a field of the long one.
    copied: &'static [(Field, Field)],
    groups: &'static [Group],
}

const COPIED: &[(Field, Field)] = &[
    (OPCODE, OPCODE),
    (bit(23), bit(28)),
    (CONDITION, CONDITION),
    (field(47, 40), field(60, 53)),
    (field(55, 48), field(76, 69)),
    (field(63, 56), field(108, 101)),
];
const BYTE_FIELDS: &[Field] = &[field(52, 48), field(68, 64), field(100, 96)];
/// The second source's group comes last, since an immediate takes its place.
const SECOND_REGION: Field = field(39, 35);
const SECOND_REGISTER: Field = field(63, 56);

const HASWELL: Form = Form {
    copied: COPIED,
    groups: &[
        Group(field(17, 13), &HASWELL_TYPES, &[field(46, 32), field(63, 61)]),
        Group(field(12, 8), &CONTROLS, &[field(23, 8), bit(31), field(90, 89)]),
        Group(field(22, 18), &HASWELL_BYTES, BYTE_FIELDS),
        Group(field(34, 30), &REGIONS, &[field(88, 77)]),
        Group(SECOND_REGION, &REGIONS, &[field(120, 109)]),
    ],
};

const BROADWELL: Form = Form {
    copied: COPIED,
    groups: &[
        Group(field(17, 13), &BROADWELL_TYPES, &[field(46, 35), field(94, 89), field(63, 61)]),
        Group(field(12, 8), &CONTROLS, &[bit(8), bit(34), field(10, 9), field(23, 12), field(33, 31)]),
        Group(field(22, 18), &BYTES, BYTE_FIELDS),
        Group(field(34, 30), &REGIONS, &[field(88, 77)]),
        Group(SECOND_REGION, &REGIONS, &[field(120, 109)]),
    ],
};

/// Only Broadwell has a short form with three sources.
const TERNARY: Form = Form {
    copied: &[
        (OPCODE, OPCODE),
        (field(18, 12), field(62, 56)),
        (bit(28), bit(64)),
        (bit(31), bit(31)),
        (bit(32), bit(85)),
        (bit(33), bit(106)),
        (field(36, 34), field(75, 73)),
        (field(39, 37), field(96, 94)),
        (field(42, 40), field(117, 115)),
        (field(49, 43), field(82, 76)),
        (field(56, 50), field(103, 97)),
        (field(63, 57), field(124, 118)),
    ],
    groups: &[
        Group(field(9, 8), &TERNARY_CONTROLS, &[field(28, 8), field(34, 32)]),
        Group(
            field(11, 10),
            &TERNARY_OPERANDS,
            &[field(55, 37), field(72, 65), field(93, 86), field(114, 107)],
        ),
    ],
};

fn form(generation: Generation, is_ternary: bool) -> Option<&'static Form> {
    match (generation, is_ternary) {
        (Generation::Haswell, true) => None,
        (Generation::Haswell, false) => Some(&HASWELL),
        (Generation::Broadwell, true) => Some(&TERNARY),
        (Generation::Broadwell, false) => Some(&BROADWELL),
    }
}

fn has_immediate(long: u128, generation: Generation, is_ternary: bool) -> bool {
    !is_ternary && generation.layout().files[1..].iter().any(|file| file.get(long) == IMMEDIATE_FILE)
}

/// The short form of an instruction, if it has one.
pub fn compact(long: u128, generation: Generation, is_ternary: bool) -> Option<u64> {
    let form = form(generation, is_ternary)?;
    let (mut short, mut rest) = (COMPACTED.put(true), long);
    if has_immediate(long, generation, is_ternary) {
        let bits = IMMEDIATE.get(long);
        short |= SECOND_REGISTER.put(bits) | SECOND_REGION.put(bits >> 8);
        rest ^= IMMEDIATE.put(bits);
    }
    for Group(index, table, fields) in form.groups {
        let entry = fields.iter().rfold(0, |entry, field| entry << field.bits | u64::from(field.get(rest)));
        short |= index.put(table.iter().position(|&known| known == entry)? as u32);
    }
    let short = form.copied.iter().fold(short, |short, (to, from)| short | to.put(from.get(rest))) as u64;
    // Some bits have no place in the short form.
    (expand(short, generation, is_ternary) == Some(long)).then_some(short)
}

/// The long form of a compacted instruction.
pub fn expand(short: u64, generation: Generation, is_ternary: bool) -> Option<u128> {
    let form = form(generation, is_ternary)?;
    let mut long = form.copied.iter().fold(0, |long, (from, to)| long | to.put(from.get(short)));
    for Group(index, table, fields) in form.groups {
        let mut entry = table[index.get(short) as usize];
        for field in *fields {
            long |= field.put(entry as u32);
            entry >>= field.bits;
        }
    }
    if has_immediate(long, generation, is_ternary) {
        let bits = SECOND_REGION.get(short) << 8 | SECOND_REGISTER.get(short);
        long = long & !IMMEDIATE.put(u32::MAX) | IMMEDIATE.put(((bits << 19) as i32 >> 19) as u32);
    }
    Some(long)
}
