//! The 32 bits that describe a message.

use super::fields::{Field, bit, field};
use super::{Atomic, Cache, Generation, Message, Sample, Send, Simd, Slots, TargetData, Unit};

const SURFACE: Field = field(7, 0);
const CONTROL: Field = field(13, 8);
const KIND: Field = field(18, 14);
const HEADER: Field = bit(19);
const RESPONSE: Field = field(24, 20);
const LENGTH: Field = field(28, 25);
const END: Field = bit(31);
/// Marks a message to scratch, whose offset takes the place of the surface.
const SCRATCH: u32 = 1 << 18;

const SAMPLES: [Sample; 18] = {
    use Sample::*;
    [
        Implicit,
        Bias,
        Lod,
        Compare,
        Gradients,
        BiasCompare,
        LodCompare,
        Load,
        Gather,
        QueryLod,
        Size,
        Samples,
        GatherCompare,
        GatherOffset,
        GatherOffsetCompare,
        GradientsCompare,
        LoadControl,
        LoadSample,
    ]
};
const ATOMICS: [Atomic; 13] = {
    use Atomic::*;
    [
        And,
        Or,
        Xor,
        Exchange,
        Increment,
        Decrement,
        Add,
        Subtract,
        SignedMax,
        SignedMin,
        UnsignedMax,
        UnsignedMin,
        CompareExchange,
    ]
};
const TARGET_DATA: [TargetData; 6] = {
    use TargetData::*;
    [Sixteen, Replicated, DualLow, DualHigh, Eight, SixteenUpper]
};
/// In the order of their numbers in an untyped read or write.
const UNTYPED_SIMD: [Simd; 3] = [Simd::Vec4, Simd::Sixteen, Simd::Eight];

impl Unit {
    /// The unit with this number.
    pub(super) fn numbered(number: u32) -> Option<Self> {
        use Unit::*;
        let all = [Sampler, Gateway, RenderCache, Urb, Spawner, ConstantCache, DataCache, DataCache1];
        all.into_iter().find(|&unit| unit as u32 == number)
    }
}

fn log2(count: u8) -> u32 {
    count.checked_ilog2().unwrap_or(0)
}

impl Send {
    /// Its descriptor. A field that is out of range is cut short, which [`check`](super::Instruction::check) notices.
    pub fn descriptor(&self, generation: Generation) -> u32 {
        let lengths = HEADER.put(self.header) | RESPONSE.put(self.response) | LENGTH.put(self.length);
        (lengths | END.put(self.end)) as u32 | self.function(generation)
    }

    /// The low 19 bits, which each unit reads in its own way.
    fn function(&self, generation: Generation) -> u32 {
        use Message::*;
        let port = |kind: u32, control: u32| {
            (KIND.put(kind) | CONTROL.put(control) | SURFACE.put(self.surface)) as u32
        };
        let block = |owords: u8| if owords == 1 { 0 } else { 1 + log2(owords) };
        let scratch = |mode: u32, offset: u16, registers: u8| {
            let size = if generation == Generation::Haswell {
                u32::from(registers).wrapping_sub(1)
            } else {
                log2(registers)
            };
            SCRATCH | mode << 16 | (size & 3) << 12 | u32::from(offset) & 0xfff
        };
        let is_wide = |simd| u32::from(simd == Simd::Sixteen);
        let untyped = |components: u8, simd| {
            u32::from(!components & 15)
                | (UNTYPED_SIMD.iter().take_while(|&&known| known != simd).count() as u32) << 4
        };
        let typed = |components: u8, slots: Slots| u32::from(!components & 15) | (slots as u32) << 4;
        let returns = u32::from(self.response > 0) << 5;
        match self.message {
            Sample { kind, sampler, simd } => {
                u32::from(self.surface)
                    | u32::from(sampler & 15) << 8
                    | (kind as u32) << 12
                    | (simd as u32) << 17
            }
            BlockRead { owords, aligned, .. } => port((!aligned).into(), block(owords)),
            BlockWrite { owords } => port(8, block(owords)),
            DualBlockRead => port(2, 0),
            DualBlockWrite => port(10, 0),
            ScratchReadOwords { offset, registers } => scratch(0, offset, registers),
            ScratchRead { offset, registers } => scratch(1, offset, registers),
            ScratchWrite { offset, registers } => scratch(3, offset, registers),
            ByteRead { bytes, simd } => port(4, log2(bytes) << 2 | is_wide(simd)),
            ByteWrite { bytes, simd } => port(12, log2(bytes) << 2 | is_wide(simd)),
            DwordRead { simd } => port(3, 2 | is_wide(simd)),
            DwordWrite { simd } => port(11, 2 | is_wide(simd)),
            Fence => port(7, returns),
            UntypedRead { components, simd } => port(1, untyped(components, simd)),
            UntypedWrite { components, simd } => port(9, untyped(components, simd)),
            UntypedAtomic { operation, simd } => port(
                2 + u32::from(simd == Simd::Vec4),
                operation as u32 | u32::from(simd == Simd::Eight) << 4 | returns,
            ),
            TypedRead { components, slots } => port(5, typed(components, slots)),
            TypedWrite { components, slots } => port(13, typed(components, slots)),
            TypedAtomic { operation, slots } => port(
                6 + u32::from(slots == Slots::Vec4),
                operation as u32 | u32::from(slots == Slots::High) << 4 | returns,
            ),
            TargetWrite { data, last } => port(12, data as u32 | u32::from(last) << 4),
            // Haswell interleaves the two vertices, and counts pairs of slots.
            UrbWrite { offset } if generation == Generation::Haswell => {
                u32::from((offset / 2) & 0x7ff) << 3 | 1 << 14 | u32::from(self.end) << 15
            }
            UrbWrite { offset } => 7 | u32::from(offset & 0x7ff) << 4,
            Barrier => 4,
            EndThread => 0x10,
        }
    }

    /// The message that a descriptor describes, if it is one of those that [`Message`] has.
    pub fn described(unit: Unit, descriptor: u32, generation: Generation) -> Option<Self> {
        let is_for_scratch = unit == Unit::DataCache && descriptor & SCRATCH != 0;
        let lacks_surface = is_for_scratch || matches!(unit, Unit::Gateway | Unit::Urb | Unit::Spawner);
        let send = Self {
            message: message(unit, descriptor, generation)?,
            surface: if lacks_surface { 0 } else { SURFACE.get(descriptor) as u8 },
            header: HEADER.get(descriptor) == 1,
            length: LENGTH.get(descriptor) as u8,
            response: RESPONSE.get(descriptor) as u8,
            end: END.get(descriptor) == 1,
        };
        (send.descriptor(generation) == descriptor).then_some(send)
    }
}

/// Ignores the bits that must have one value.
fn message(unit: Unit, descriptor: u32, generation: Generation) -> Option<Message> {
    use Message::*;
    let (kind, control) = (KIND.get(descriptor), CONTROL.get(descriptor));
    let part = |high, low| field(high, low).get(descriptor);
    let owords = || [1, 0, 2, 4, 8].get(control as usize).copied().filter(|&owords| owords > 0);
    let simd = if control & 1 == 1 { Simd::Sixteen } else { Simd::Eight };
    let bytes = || [1, 2, 4].get(control as usize >> 2).copied();
    let components = || Some(!control as u8 & 15).filter(|&components| components != 0);
    let untyped = || UNTYPED_SIMD.get(control as usize >> 4).copied();
    let slots = || [Slots::Vec4, Slots::Low, Slots::High].get(control as usize >> 4).copied();
    let operation = || ATOMICS.into_iter().find(|&operation| operation as u32 == control & 15);
    Some(match (unit, kind) {
        (Unit::Sampler, _) => Sample {
            kind: SAMPLES.into_iter().find(|&kind| kind as u32 == part(16, 12))?,
            sampler: part(11, 8) as u8,
            simd: *[Simd::Vec4, Simd::Eight, Simd::Sixteen].get(part(18, 17) as usize)?,
        },
        (Unit::Gateway, _) => Barrier,
        (Unit::Spawner, _) => EndThread,
        (Unit::Urb, _) if generation == Generation::Haswell => UrbWrite { offset: 2 * part(13, 3) as u16 },
        (Unit::Urb, _) => UrbWrite { offset: part(14, 4) as u16 },
        (Unit::RenderCache, _) => TargetWrite {
            data: TARGET_DATA.into_iter().find(|&data| data as u32 == control & 15)?,
            last: control >> 4 == 1,
        },
        (Unit::ConstantCache, 0 | 1) => {
            BlockRead { cache: Cache::Constant, owords: owords()?, aligned: kind == 0 }
        }
        (Unit::DataCache, 0 | 1) => BlockRead { cache: Cache::Data, owords: owords()?, aligned: kind == 0 },
        (Unit::DataCache, 2) => DualBlockRead,
        (Unit::DataCache, 3) => DwordRead { simd },
        (Unit::DataCache, 4) => ByteRead { bytes: bytes()?, simd },
        (Unit::DataCache, 7) => Fence,
        (Unit::DataCache, 8) => BlockWrite { owords: owords().filter(|&owords| owords > 1)? },
        (Unit::DataCache, 10) => DualBlockWrite,
        (Unit::DataCache, 11) => DwordWrite { simd },
        (Unit::DataCache, 12) => ByteWrite { bytes: bytes()?, simd },
        (Unit::DataCache, 16..) => {
            let (offset, size) = (part(11, 0) as u16, part(13, 12) as u8);
            let registers = if generation == Generation::Haswell { size + 1 } else { 1 << size };
            match part(17, 16) {
                _ if !matches!(registers, 1 | 2 | 4) => return None,
                0 => ScratchReadOwords { offset, registers },
                1 => ScratchRead { offset, registers },
                _ => ScratchWrite { offset, registers },
            }
        }
        (Unit::DataCache1, 1) => UntypedRead { components: components()?, simd: untyped()? },
        (Unit::DataCache1, 9) => UntypedWrite { components: components()?, simd: untyped()? },
        (Unit::DataCache1, 2) => UntypedAtomic {
            operation: operation()?,
            simd: if control & 16 == 0 { Simd::Sixteen } else { Simd::Eight },
        },
        (Unit::DataCache1, 3) => UntypedAtomic { operation: operation()?, simd: Simd::Vec4 },
        (Unit::DataCache1, 5) => TypedRead { components: components()?, slots: slots()? },
        (Unit::DataCache1, 13) => TypedWrite { components: components()?, slots: slots()? },
        (Unit::DataCache1, 6) => TypedAtomic {
            operation: operation()?,
            slots: if control & 16 == 0 { Slots::Low } else { Slots::High },
        },
        (Unit::DataCache1, 7) => TypedAtomic { operation: operation()?, slots: Slots::Vec4 },
        _ => return None,
    })
}
