//! `--spec-const`.

use super::{Folder, assert_contains};
use crate::support::{inputs, tools};
use shaderegg::interp::{self, Inputs, Tolerance};

/// A value for each constant of the shader, by id.
const VALUES: [&str; 7] = ["true", "-7", "2.5", "81985529216486895", "0.1", "4", "5"];

fn folder(environment: &str) -> Folder {
    let (folder, source) = (Folder::new(), include_str!("../../data/shaders/specialised.comp"));
    folder.write("in.spv", tools::compile("comp", source, &["--target-env", environment]).unwrap());
    folder
}

/// Freezes these ids, and runs the result on the values of the others alone. Gives the result.
fn freeze(folder: &Folder, ids: &[usize]) -> Vec<u8> {
    let options: Vec<_> = ids.iter().map(|&id| format!("--spec-const {id}={}", VALUES[id])).collect();
    let text = folder.optimised(&format!("--float exact {}", options.join(" ")));
    for id in 0..VALUES.len() {
        assert_eq!(text.contains(&format!("SpecId {id}")), !ids.contains(&id), "{id} of {ids:?}:\n{text}");
    }
    let (before, after) = (folder.module("in.spv"), folder.module("out.spv"));
    let constants = (0..).zip(VALUES.map(|value| serde_json::from_str(value).unwrap())).collect();
    let mut inputs = Inputs { constants, ..inputs(&before, 0, Tolerance::VULKAN, 1).unwrap() };
    let expected = interp::run(&before, 0, &inputs).unwrap();
    inputs.constants.retain(|&id, _| !ids.contains(&(id as usize)));
    let differs = |module| expected.difference(&interp::run(module, 0, &inputs).unwrap(), Tolerance::Exact);
    assert_eq!(differs(&after), None, "with {ids:?}:\n{text}");
    assert!(differs(&before).is_some(), "{ids:?} make no difference");
    folder.read("out.spv")
}

#[test]
fn frozen_constants_give_what_their_values_would() {
    // The first has a WorkgroupSize constant, and the second a LocalSizeId mode.
    for environment in ["vulkan1.1", "vulkan1.3"] {
        let (folder, ids) = (folder(environment), [0, 1, 2, 3, 4, 5, 6]);
        let mut outputs: Vec<_> = ids.iter().map(|&id| freeze(&folder, &[id])).collect();
        outputs.extend([freeze(&folder, &[0, 1, 5]), freeze(&folder, &ids)]);
        tools::spirv_val(&outputs).unwrap();
        let assembly = tools::disassemble(outputs.last().unwrap()).unwrap();
        for gone in ["OpSpecConstant", "OpBranchConditional"] {
            assert!(!assembly.contains(gone), "{gone} is left in\n{assembly}");
        }
    }
}

#[test]
fn a_value_may_be_spelled_in_several_ways() {
    let folder = folder("vulkan1.1");
    assert_eq!(
        folder.optimised("--spec-const 0=1 --spec-const 1=0x10 --spec-const 2=3"),
        folder.optimised("--spec-const 0=true --spec-const 1=16 --spec-const 2=3.0"),
    );
}

#[test]
fn an_id_that_the_module_lacks_is_ignored() {
    let folder = folder("vulkan1.1");
    assert_eq!(folder.optimised("--spec-const 99=1"), folder.optimised(""));
}

#[test]
fn a_value_that_does_not_suit_its_constant_is_an_error() {
    let folder = folder("vulkan1.1");
    for (id, value) in [(0, "2"), (1, "1.5"), (1, "true"), (1, "4294967296"), (2, "much"), (3, "")] {
        let errors = folder.refusal(&format!("--spec-const {id}={value}"), 1);
        assert_contains(&errors, &format!("in.spv: `{value}` is no value for specialisation constant {id}"));
    }
    assert_contains(&folder.refusal("--spec-const 5=-1", 1), "no elements");
    assert_contains(&folder.refusal("--spec-const 5", 2), "ID=VALUE");
    assert_contains(&folder.refusal("--spec-const flag=true", 2), "not a number");
}
