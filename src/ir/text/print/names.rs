//! Chooses the printed name of each declaration: its debug name if it has one, or else a number.

use crate::ir::{
    ConstId, Constant, FuncId, GlobalId, Module, Operand, Raw, Type, TypeDef, TypeId, TypeKind, spv,
};
use cranelift_entity::{PrimaryMap, SecondaryMap};
use hashbrown::HashMap;

pub(super) struct Names {
    /// Plain pointer types have none, and are spelled out at each use.
    pub types: PrimaryMap<TypeId, Option<String>>,
    pub globals: PrimaryMap<GlobalId, String>,
    pub functions: PrimaryMap<FuncId, String>,
    pub aggregates: SecondaryMap<ConstId, usize>,
}

/// How often each stem has been given out.
#[derive(Default)]
struct Namespace(HashMap<String, usize>);

impl Namespace {
    fn claim(&mut self, wish: Option<&[u8]>) -> String {
        const LONGEST: usize = 40;
        let letters = wish.unwrap_or_default().iter().take_while(|&&byte| byte != b'(').take(LONGEST);
        let stem: String = letters
            .map(|&byte| if byte.is_ascii_alphanumeric() { char::from(byte) } else { '_' })
            .skip_while(char::is_ascii_digit)
            .collect();
        let uses = self.0.entry_ref(&stem).or_default();
        *uses += 1;
        match *uses - 1 {
            earlier if stem.is_empty() => earlier.to_string(),
            0 => stem,
            earlier => format!("{stem}.{earlier}"),
        }
    }
}

fn debug_name(annotations: &[Raw]) -> Option<&[u8]> {
    annotations.iter().find_map(|raw| match (raw.opcode, &raw.operands[..]) {
        (spv::Op::Name, [Operand::Text(name)]) => Some(&name[..]),
        _ => None,
    })
}

impl Names {
    pub fn of(module: &Module) -> Self {
        let declarations = &module.declarations;
        let [mut types, mut globals, mut functions] = std::array::from_fn(|_| Namespace::default());
        let name_type = |(id, definition): (TypeId, &TypeDef)| {
            let is_inline = matches!(definition.kind, TypeKind::Pointer { storage, pointee }
                if declarations.find_pointer(storage, pointee) == Some(Type::Def(id)));
            (!is_inline || !definition.annotations.is_empty())
                .then(|| types.claim(debug_name(&definition.annotations)))
        };
        let entry_names: HashMap<FuncId, &[u8]> =
            module.entry_points.iter().map(|entry| (entry.function, entry.name.as_bytes())).collect();
        let mut aggregates = SecondaryMap::new();
        let constants = declarations.constants.iter();
        for (number, (id, _)) in constants.filter(|(_, c)| matches!(c, Constant::Aggregate(..))).enumerate() {
            aggregates[id] = number;
        }
        Self {
            types: declarations.types.iter().map(name_type).collect(),
            globals: declarations
                .globals
                .values()
                .map(|g| globals.claim(debug_name(&g.annotations)))
                .collect(),
            functions: (module.functions.iter())
                .map(|(id, f)| functions.claim(debug_name(&f.annotations).or(entry_names.get(&id).copied())))
                .collect(),
            aggregates,
        }
    }
}
