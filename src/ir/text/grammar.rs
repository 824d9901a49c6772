//! The spelling of opcodes, enumerants, marks and numbers, in both directions.

use crate::ir::{Class, Effect, Flags, Operand, Scalar, spv};
use hashbrown::HashMap;
use rspirv::grammar::{INSTRUCTION_TABLE, Instruction, OperandKind, OperandQuantifier};
use std::sync::LazyLock;

/// The marks for bit 0 and bit 1 of a control mask.
pub(super) type ControlNames = [&'static str; 2];
pub(super) const BRANCH_CONTROL: ControlNames = ["flatten", "dont_flatten"];
pub(super) const LOOP_CONTROL: ControlNames = ["unroll", "dont_unroll"];
pub(super) const FUNCTION_CONTROL: ControlNames = ["inline", "dont_inline"];

pub(super) const EFFECTS: [(&str, Effect); 5] = [
    ("none", Effect::None),
    ("lanes", Effect::Lanes),
    ("read", Effect::Read),
    ("shared", Effect::Shared),
    ("unknown", Effect::Unknown),
];

pub(super) fn flag_names(flags: Flags) -> impl Iterator<Item = String> {
    let single = Flags::all().iter_names().filter(move |(_, flag)| flags.contains(*flag));
    single.map(|(name, _)| name.to_lowercase())
}

pub(super) fn flag(name: &str) -> Option<Flags> {
    Flags::from_name(&name.to_uppercase())
}

/// The instruction that a word such as `OpImageRead` names.
pub(super) fn opcode(word: &str) -> Option<spv::Op> {
    static BY_NAME: LazyLock<HashMap<&str, spv::Op>> =
        LazyLock::new(|| INSTRUCTION_TABLE.iter().map(|inst| (inst.opname, inst.opcode)).collect());
    BY_NAME.get(word.strip_prefix("Op")?).copied()
}

/// What the grammar expects as an operand of a raw instruction.
#[derive(Clone, Copy)]
pub(super) struct Slot(Option<OperandKind>);

impl Slot {
    /// The slot after the operands `before`.
    pub fn after(opcode: spv::Op, before: &[Operand]) -> Self {
        use spv::Op::*;
        static BY_OPCODE: LazyLock<HashMap<spv::Op, &Instruction>> =
            LazyLock::new(|| INSTRUCTION_TABLE.iter().map(|inst| (inst.opcode, inst)).collect());
        let has_target = matches!(
            opcode,
            Name | MemberName
                | Decorate
                | DecorateId
                | DecorateString
                | MemberDecorate
                | MemberDecorateString
                | ExecutionMode
                | ExecutionModeId
        );
        let kind = |index: usize| {
            let all = BY_OPCODE.get(&opcode)?.operands.iter();
            let mut own =
                all.filter(|o| !matches!(o.kind, OperandKind::IdResult | OperandKind::IdResultType));
            let operand = own.nth(index + usize::from(has_target))?;
            (operand.quantifier == OperandQuantifier::One).then_some(operand.kind)
        };
        let is_built_in = before.last() == Some(&Operand::Literal(spv::Decoration::BuiltIn as u32))
            && kind(before.len() - 1) == Some(OperandKind::Decoration);
        Self(if is_built_in { Some(OperandKind::BuiltIn) } else { kind(before.len()) })
    }

    /// Whether only an id can stand here, so that a bare integer is a constant and not a literal.
    pub fn is_id(self) -> bool {
        matches!(self.0, Some(OperandKind::IdRef | OperandKind::IdScope | OperandKind::IdMemorySemantics))
    }
}

macro_rules! enumerants {
    ($($kind:ident)*) => {
        impl Slot {
            /// The name of the enumerant with this value.
            pub fn name(self, word: u32) -> Option<String> {
                match self.0? {
                    $(OperandKind::$kind => spv::$kind::from_u32(word).map(|known| format!("{known:?}")),)*
                    _ => None,
                }
            }

            /// The value of the enumerant with this name.
            pub fn value(self, name: &str) -> Option<u32> {
                match self.0? {
                    $(OperandKind::$kind => name.parse::<spv::$kind>().ok().map(|known| known as u32),)*
                    _ => None,
                }
            }
        }
    };
}

enumerants!(BuiltIn Decoration Dim ExecutionMode GroupOperation ImageFormat SourceLanguage StorageClass);

/// Reads a decimal or hexadecimal integer.
pub(super) fn integer(word: &str) -> Option<i128> {
    match word.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).ok().map(i128::from),
        None => word.parse().ok(),
    }
}

/// The type of a bare number that nothing else gives a type.
pub(super) fn natural_type(word: &str) -> Option<Scalar> {
    let candidates = [Scalar::BOOL, Scalar::I32, Scalar::F32];
    let is_integer = integer(word).is_some();
    candidates.into_iter().find(|&ty| if is_integer { ty == Scalar::I32 } else { lane(word, ty).is_some() })
}

/// The bits of a lane of this type.
pub(super) fn lane(word: &str, scalar: Scalar) -> Option<u64> {
    match (scalar.class, word.strip_prefix("nan")) {
        (Class::Bool, _) => word.parse::<bool>().ok().map(u64::from),
        (Class::Float, Some("")) => Some(quiet_nan(scalar)),
        (Class::Float, Some(bits)) => {
            lane(bits.strip_prefix('.')?, Scalar::int(scalar.bits)).filter(|&n| scalar.to_float(n).is_nan())
        }
        (Class::Float, None) if scalar.bits == 32 => word.parse::<f32>().ok().map(|n| n.to_bits().into()),
        (Class::Float, None) => word.parse().ok().map(|value| scalar.nearest(value)),
        _ => {
            let range = -i128::from(scalar.sign_bit())..=i128::from(scalar.mask());
            integer(word).filter(|value| range.contains(value)).map(|value| value as u64 & scalar.mask())
        }
    }
}

/// The word that [`lane`] reads as these bits.
pub(super) fn lane_word(bits: u64, scalar: Scalar) -> String {
    match scalar.class {
        Class::Bool => (bits != 0).to_string(),
        Class::Float => match scalar.to_float(bits) {
            _ if bits == quiet_nan(scalar) => "nan".to_owned(),
            value if value.is_nan() => format!("nan.{bits:#x}"),
            value if scalar.bits == 64 => format!("{value:?}"),
            value => format!("{:?}", value as f32),
        },
        _ => match scalar.to_signed(bits) {
            small @ -0xffff..=0xffff => small.to_string(),
            _ => format!("{bits:#x}"),
        },
    }
}

fn quiet_nan(scalar: Scalar) -> u64 {
    let infinity = scalar.nearest(f64::INFINITY);
    infinity | infinity >> 1
}
