//! Checks the rules that every pass relies on. It takes linear time and trusts nothing in the module.

mod code;
mod declarations;

use super::{FuncId, Module, Operand, Type, Value, spv};
use code::CodeChecker;
use cranelift_entity::EntityRef;
use declarations::Facts;

/// A broken rule of the IR.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{place}: {fault}")]
pub struct Invalid {
    /// The function or declaration at fault.
    pub place: String,
    /// What is wrong there, and with which instruction.
    pub fault: String,
    /// The function at fault, if any.
    pub function: Option<FuncId>,
    /// The instruction or phi at fault in that function, if any.
    pub value: Option<Value>,
}

/// The outcome of one check; the caller knows the place.
type Check<T = ()> = Result<T, String>;

fn require(holds: bool, fault: &str) -> Check {
    if holds { Ok(()) } else { Err(fault.to_owned()) }
}

fn at(place: impl FnOnce() -> String) -> impl FnOnce(String) -> Invalid {
    |fault| Invalid { place: place(), fault, function: None, value: None }
}

impl Module {
    /// Checks the declarations, and the scopes, types and exits of each function that an entry point reaches.
    pub fn validate(&self) -> Result<(), Invalid> {
        let facts = Facts::check(self)?;
        let mut checker = CodeChecker::new(&facts);
        let mut checked = vec![false; self.functions.len()];
        let mut pending: Vec<FuncId> = self.entry_points.iter().map(|entry| entry.function).collect();
        while let Some(id) = pending.pop() {
            if !std::mem::replace(&mut checked[id.index()], true) {
                checker.check(&self.functions[id], &mut pending).map_err(|fault| Invalid {
                    place: self.describe(id),
                    fault,
                    function: Some(id),
                    value: checker.culprit,
                })?;
            }
        }
        for entry in &self.entry_points {
            let function = &self.functions[entry.function];
            let is_plain = function.params.is_empty() && function.result == Type::Void;
            require(is_plain, "an entry point has parameters or a result")
                .map_err(at(|| self.describe(entry.function)))?;
        }
        let order = self.call_order(self.entry_points.iter().map(|entry| entry.function));
        require(order.is_some(), "a function calls itself").map_err(at(|| "the call graph".to_owned()))
    }

    fn describe(&self, id: FuncId) -> String {
        let name =
            self.functions[id].annotations.iter().find_map(|raw| match (raw.opcode, &raw.operands[..]) {
                (spv::Op::Name, [Operand::Text(name)]) => Some(String::from_utf8_lossy(name)),
                _ => None,
            });
        let entry = self.entry_points.iter().find(|entry| entry.function == id);
        match name.or(entry.map(|entry| entry.name.as_str().into())) {
            Some(name) => format!("function {name:?}"),
            None => format!("function {}", id.index()),
        }
    }
}
