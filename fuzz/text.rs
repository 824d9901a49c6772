//! Any text as IR.

#![no_main]

mod check;

use libfuzzer_sys::fuzz_target;
use shaderegg::{Module, Optimizer, Target};

fuzz_target!(|text: &str| {
    let Ok(module) = Module::from_text(text) else { return };
    let printed = module.to_string();
    let again = Module::from_text(&printed).unwrap_or_else(|error| panic!("{error}, in\n{printed}"));
    assert_eq!(again.to_string(), printed);
    check::optimises(&Optimizer::new(Target::Spirv), module);
});
