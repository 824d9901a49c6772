//! The parts of a function that feed a chosen output.

use crate::cfg::alias::{self, Place};
use crate::ir::{ConstructId, Declarations, Flow, Function, Kind, Type, Value, decoration, spv};
use cranelift_entity::SecondaryMap;
use hashbrown::HashMap;

/// Values, with all that they depend on through operands, phis, control flow and memory.
pub struct Slice {
    pub values: SecondaryMap<Value, bool>,
    constructs: SecondaryMap<ConstructId, bool>,
}

/// What one graph rewrites. The rest of the function stays exactly as it is.
#[derive(Clone, Copy)]
pub enum Scope<'s> {
    Everything,
    /// The slice, as if there were nothing else.
    Within(&'s Slice),
    /// All but the slice, whose values cost nothing more to use.
    Outside(&'s Slice),
}

impl Scope<'_> {
    fn takes(self, is_in: impl FnOnce(&Slice) -> bool) -> bool {
        match self {
            Self::Everything => true,
            Self::Within(slice) => is_in(slice),
            Self::Outside(slice) => !is_in(slice),
        }
    }

    /// Whether the operands of an instruction, or the inputs of a phi, are rewritten.
    pub fn rewrites(self, value: Value) -> bool {
        self.takes(|slice| slice.values[value])
    }

    pub fn rewrites_selector(self, branch: ConstructId) -> bool {
        self.takes(|slice| slice.constructs[branch])
    }

    /// Whether the values that end the function are rewritten.
    pub fn rewrites_endings(self) -> bool {
        self.takes(|_| false)
    }

    /// Whether the graph sees a value at all.
    pub fn lifts(self, value: Value) -> bool {
        !matches!(self, Self::Within(slice) if !slice.values[value])
    }
}

/// Whether a store through `pointer` may write an output that has this decoration, with this literal.
fn reaches_output(
    function: &Function,
    declarations: &Declarations,
    pointer: Value,
    (which, literal): (spv::Decoration, u32),
) -> bool {
    let Kind::Global(id) = function[function.pointer_root(pointer)].kind else { return false };
    let global = &declarations.globals[id];
    let Some((spv::StorageClass::Output, mut ty)) = declarations.pointee(global.ty) else { return false };
    let is_marked = |ty: Type, member: u64| {
        decoration(declarations.annotations(ty), Some(member as u32), which) == Some(literal)
    };
    for &index in &Place::of(function, declarations, pointer).indices {
        let member = function.integer(index, declarations).unwrap_or(0);
        if is_marked(ty, member) {
            return true;
        }
        ty = declarations.element(ty).or(declarations.member(ty, member)).unwrap_or(Type::Void);
    }
    while let Some(element) = declarations.element(ty) {
        ty = element;
    }
    global.decoration(which) == Some(literal)
        || (0..declarations.member_count(ty).unwrap_or(0)).any(|member| is_marked(ty, member))
}

impl Slice {
    /// What feeds the `Position` output, if the function writes it.
    pub fn of_position(function: &Function, declarations: &Declarations, flow: &Flow) -> Option<Self> {
        Self::of_outputs(
            function,
            declarations,
            flow,
            (spv::Decoration::BuiltIn, spv::BuiltIn::Position as u32),
        )
    }

    /// What feeds the outputs that are decorated `Invariant`, if the function writes any.
    pub fn of_invariants(function: &Function, declarations: &Declarations, flow: &Flow) -> Option<Self> {
        Self::of_outputs(function, declarations, flow, (spv::Decoration::Invariant, 0))
    }

    fn of_outputs(
        function: &Function,
        declarations: &Declarations,
        flow: &Flow,
        mark: (spv::Decoration, u32),
    ) -> Option<Self> {
        // The pointers that an instruction may write through.
        let targets = |value: Value| match function[value].kind {
            Kind::Store => &function[value].args[..1],
            Kind::Call(_) | Kind::Intrinsic(_) => &function[value].args[..],
            _ => &[],
        };
        let writes_output = |&value: &Value| {
            targets(value).iter().any(|&pointer| reaches_output(function, declarations, pointer, mark))
        };
        let mut pending: Vec<Value> = flow.instructions.iter().copied().filter(writes_output).collect();
        if pending.is_empty() {
            return None;
        }
        // Variables that only this invocation sees are told apart; all other memory counts as one.
        let memory = |pointer: Value| {
            use spv::StorageClass::{Function, Output, Private};
            let root = function.pointer_root(pointer);
            let (storage, _) = declarations.pointee(function[root].ty)?;
            Some(matches!(storage, Function | Private | Output).then_some(root))
        };
        let mut writers: HashMap<Option<Value>, Vec<Value>> = HashMap::new();
        for &value in &flow.instructions {
            targets(value)
                .iter()
                .filter_map(|&pointer| memory(pointer))
                .for_each(|key| writers.entry(key).or_default().push(value));
        }
        let mut slice = Self { values: SecondaryMap::new(), constructs: SecondaryMap::new() };
        for &(construct, _) in &flow.endings {
            flow.mark_control(construct, &mut slice.constructs, |selector| pending.push(selector));
        }
        while let Some(value) = pending.pop() {
            if std::mem::replace(&mut slice.values[value], true) {
                continue;
            }
            let inst = &function[value];
            pending.extend(inst.args.iter().copied().chain(flow.phi_inputs(value)));
            flow.mark_control(flow.owner[value], &mut slice.constructs, |selector| pending.push(selector));
            if matches!(inst.kind, Kind::Load | Kind::Call(_) | Kind::Intrinsic(_)) {
                let read = inst
                    .args
                    .iter()
                    .filter(|&&pointer| !alias::is_read_only(function, declarations, pointer));
                pending.extend(read.filter_map(|&pointer| writers.remove(&memory(pointer)?)).flatten());
            }
        }
        Some(slice)
    }
}
