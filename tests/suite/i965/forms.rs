//! Random legal instructions.

use crate::support::seeded::{below, pick, sometimes};
use crate::support::setting;
use quickcheck::{Arbitrary, Gen};
use shaderegg::i965::isa::*;

fn place(g: &mut Gen, ty: Type, align16: bool) -> Place {
    let (register, step) = (32 * below(g, 128) as u16, if align16 { 16 } else { ty.size() });
    let byte = below(g, (32 / step).into()) as u16 * step;
    match below(g, 24) {
        0 if !align16 => pick(g, &[Place::Accumulator(0), Place::Address(0), Place::Flag(0), Place::Flag(4)]),
        1 if !align16 => Place::Indirect { word: below(g, 8) as u8, offset: 8 * below(g, 128) as i16 - 512 },
        2..8 => Place::General(register + byte),
        _ => Place::General(register),
    }
}

fn source(g: &mut Gen, opcode: Opcode, ty: Type, align16: bool) -> Source {
    if sometimes(g) {
        let (bits, small) =
            (u32::arbitrary(g).wrapping_mul(0x9e37_79b9) & !(1 << 30), below(g, 9000).wrapping_sub(4500));
        return match ty {
            _ if ty.size() == 8 => Source::new(Place::Wide([small, bits]), ty, Region::SCALAR),
            Type::F => Source::immediate(pick(g, &[ty, ty, Type::VF]), pick(g, &[bits, 0])),
            Type::HF => Source::immediate(ty, bits & 0xbfff),
            Type::W | Type::UW => Source::immediate(pick(g, &[ty, Type::V, Type::UV]), bits),
            _ => Source::immediate(ty, pick(g, &[bits, small])),
        };
    }
    let strided =
        Region::new(pick(g, &[0, 2, 4, 8, 16, 32]), pick(g, &[1, 2, 4, 8, 16]), pick(g, &[0, 1, 2, 4]));
    let region = match (opcode.sources(), align16) {
        (3, _) => pick(g, &[Region::VEC4, Region::VEC4, Region::SCALAR]),
        (_, true) => pick(g, &[Region::VEC4, Region::UNIFORM_VEC4]),
        _ => pick(g, &[Region::PACKED, Region::PACKED, Region::SCALAR, Region::SCALAR, strided]),
    };
    let swizzle = if align16 && region != Region::SCALAR && !sometimes(g) {
        Swizzle(below(g, 256) as u8)
    } else {
        Swizzle::XYZW
    };
    Source { place: place(g, ty, align16), ty, region, swizzle, negate: sometimes(g), abs: below(g, 8) == 0 }
}

/// Any message that a descriptor describes.
fn message(g: &mut Gen, generation: Generation) -> Send {
    use Unit::*;
    let unit = pick(
        g,
        &[Sampler, Gateway, RenderCache, Urb, Spawner, ConstantCache, DataCache, DataCache, DataCache1],
    );
    loop {
        let noise = below(g, 1 << 19);
        let function =
            pick(g, &[noise, noise & !0x3c00, noise & 0x70, noise & 0x70 | 7, noise & 0x38 | 1 << 14, 4]);
        let lengths = below(g, 2) << 19 | below(g, 9) << 20 | (1 + below(g, 15)) << 25;
        if let Some(send) = Send::described(unit, function | lengths, generation) {
            return send;
        }
    }
}

fn any_form(g: &mut Gen, opcode: Opcode, generation: Generation, is_vec4: bool) -> Instruction {
    use {Condition::*, Quantifier::*, Type::*};
    let types = [F, F, F, D, D, UD, UD, W, UW, B, UB, DF, HF, Q, UQ];
    let (ty, width) = (pick(g, &types), if is_vec4 { 8 } else { pick(g, &[1, 2, 4, 8, 8, 8, 16, 16, 32]) });
    let dst_type = if sometimes(g) { pick(g, &types) } else { ty };
    let mut instruction = match opcode {
        _ if opcode.is_branch() => {
            let [next, join] = [(); 2].map(|()| below(g, 40));
            let has_join = !matches!(opcode, Opcode::EndIf | Opcode::While)
                && (opcode != Opcode::Else || generation == Generation::Broadwell);
            Instruction {
                control: Control::Jump { next, join: if has_join { join } else { next } },
                ..Instruction::branch(opcode, width)
            }
        }
        Opcode::Nop => return Instruction::branch(opcode, 1),
        Opcode::Wait => return Instruction::wait(),
        Opcode::Send | Opcode::SendC => {
            let send = message(g, generation);
            let response = (send.response > 0).then(|| below(g, 128) as u16);
            let control = if below(g, 8) == 0 {
                Control::IndirectSend(send.message.unit())
            } else {
                Control::Send(send)
            };
            Instruction {
                opcode,
                control,
                ..Instruction::send(width.max(8), response, below(g, 128) as u16, send)
            }
        }
        _ => {
            let mut sources: Vec<_> = (0..opcode.sources()).map(|_| source(g, opcode, ty, is_vec4)).collect();
            let mut dst = Destination::new(
                if below(g, 12) == 0 { Place::Null } else { place(g, dst_type, is_vec4) },
                dst_type,
            );
            if is_vec4 {
                dst.mask = 1 + below(g, 15) as u8;
            } else if sometimes(g) {
                dst.stride = pick(g, &[2, 4]);
            } else if let Place::Indirect { .. } = sources[0].place {
                sources[0].region = Region::GATHER;
            }
            let condition = pick(g, &[Equal, NotEqual, Greater, GreaterOrEqual, Less, LessOrEqual]);
            let options = Options::from_bits_truncate((below(g, 128) & below(g, 128) & below(g, 128)) as u8)
                - Options::ALIGN16;
            Instruction {
                condition: sometimes(g).then_some(condition),
                ..Instruction::new(opcode, width, dst, &sources)
            }
            .with(options)
        }
    };
    if sometimes(g) {
        let group = 2 << below(g, 5);
        let quantifier = pick(g, &[Own, Own, Channel(group % 3), Channel(3), Any(group), All(group)]);
        instruction.predicate = Some(Predicate { quantifier, inverse: sometimes(g) });
    }
    if instruction.predicate.is_some() || instruction.writes_flag() {
        instruction.flag = Flag(pick(g, &[0, 0, 1, 2, 3]));
    }
    instruction.first_channel = if sometimes(g) && !is_vec4 { 4 * below(g, 8) as u8 } else { 0 };
    instruction.with(if is_vec4 && opcode != Opcode::Nop { Options::ALIGN16 } else { Options::empty() })
}

/// Up to `count` legal forms of each opcode for which `wanted` holds.
pub fn legal(
    generation: Generation,
    is_vec4: bool,
    count: usize,
    wanted: impl Fn(&Instruction) -> bool,
) -> Vec<Instruction> {
    let mut g = Gen::from_size_and_seed(100, setting("SHADEREGG_SEED", 0));
    let of = |&opcode: &Opcode| {
        let forms = (0..400 * count).map(|_| any_form(&mut g, opcode, generation, is_vec4));
        forms.filter(|form| form.check(generation).is_ok() && wanted(form)).take(count).collect::<Vec<_>>()
    };
    Opcode::ALL.iter().flat_map(of).collect()
}
