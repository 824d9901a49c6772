//! Describes the code of hasvk, Mesa's driver for Haswell and Broadwell.

use crate::table::Tables;
use crate::usage::{self, Usage};
use crate::{Compiled, Saved, VERDICTS, Verdict};
use anyhow::{Context, Result, ensure};
use shaderegg::Module;
use shaderegg::i965::abi::{
    Argument, Bindings, Description, Dispatch, Element, Interface, Interpolation, Payload, Port, Pushed,
    Sampling, Stage, Surface,
};
use shaderegg::i965::emulator::{Schedule, Shader};
use shaderegg::i965::isa::{self, Generation, Instruction};
use shaderegg::interp::{self, Binding, Inputs, Sampler, Slot, Tolerance};
use shaderegg::ir::Scalar;
use shaderegg::ir::spv::{BuiltIn, Decoration};
use std::collections::BTreeMap;
use std::path::Path;

/// The size of the driver's block of push constants, whose last word is the number of a compute thread.
const PUSH_BLOCK: u32 = 256;
/// How many instructions the guesses at a program's binding table may run. Improving the best gets twice as many.
const SEARCH_STEPS: u64 = 1_500_000;

/// The worst verdict on a module's programs, of which a fragment shader has one for each width.
pub fn judge(
    compiled: &Compiled,
    stem: &Path,
    module: &Module,
    mut inputs: Inputs,
    generation: Generation,
) -> Result<Verdict> {
    let folded = usage::folded(&compiled.file)?;
    let live = Usage::of(&folded);
    let interface = Interface::new(module, 0, |item| live.items.contains(&item))?;
    // With one sampler for all, their order does not matter.
    let sampler = inputs.samplers.values().flatten().next().copied().unwrap_or(Sampler::default());
    inputs.samplers.values_mut().for_each(|list| *list = vec![sampler]);
    let binding = inputs.samplers.keys().next().copied().unwrap_or(Binding { set: 0, binding: 0 });
    let mut verdicts = Vec::new();
    for (width, dispatch) in
        [(1, Dispatch::Vec4), (8, Dispatch::Simd8), (16, Dispatch::Simd16), (32, Dispatch::Simd32)]
    {
        let Ok(Saved { code, listing }) = Saved::read(stem, &format!("simd{width}")) else { continue };
        let Ok(isa::Decoded { instructions, .. }) = isa::decode(&code, generation) else {
            verdicts.push(("driver", "it reaches buffers by 64-bit addresses".to_owned()));
            continue;
        };
        check_encoding(&instructions, generation)?;
        if dispatch == Dispatch::Simd32 && interface.stage == Stage::Fragment {
            continue;
        }
        let description = Description {
            generation,
            dispatch,
            shared_bytes: compiled.lds_size,
            scratch_bytes: compiled.scratch_size,
            payload: payload(module, &interface, dispatch, &live, &listing)?,
            interface: interface.clone(),
            bindings: Bindings { surfaces: Vec::new(), samplers: vec![Element { binding, index: 0 }; 128] },
            constant_data: Vec::new(),
        };
        let shader = Shader { code: &code, description: &description, module, entry: 0 };
        let inputs = shader.adapt(inputs.clone().filling(dispatch.invocations()));
        // Mesa may keep an access that is dead here.
        let tables = |module| Tables::new(module, &instructions, interface.stage);
        let (verdict, detail) = match tables(&folded).or_else(|_| tables(module)) {
            Ok(tables) => {
                let description = search(shader, &inputs, &tables);
                let shader = Shader { description: &description, ..shader };
                match crate::compare(shader, &inputs) {
                    ("different", _)
                        if interface.stage == Stage::Vertex && agrees_once_linked(shader, &inputs)? =>
                    {
                        ("linked", String::new())
                    }
                    ("different" | "trapped", _) if let Some(need) = tables.need => {
                        ("driver", need.to_owned())
                    }
                    verdict => verdict,
                }
            }
            Err(need) => ("driver", need.to_owned()),
        };
        verdicts.push((verdict, if detail.is_empty() { detail } else { format!("simd{width}: {detail}") }));
    }
    verdicts
        .into_iter()
        .max_by_key(|(verdict, _)| VERDICTS.iter().position(|known| known == verdict))
        .context("no code")
}

/// Whether a vertex shader agrees, leaving aside each output that is constant or repeats another. Mesa moves those
/// into the fragment shader.
fn agrees_once_linked(shader: Shader, inputs: &Inputs) -> Result<bool> {
    let (expected, mut found) =
        (interp::run(shader.module, 0, inputs)?, shader.run(inputs, Schedule::InTurn)?);
    let mut columns = Vec::new();
    for (&slot, data) in expected.stage.iter().filter(|(slot, _)| matches!(slot, Slot::Location { .. })) {
        let (words, count) = (data.words(), data.bytes.len() / 4 / inputs.invocations as usize);
        columns.extend(
            (0..count)
                .map(|at| (slot, at, count, Vec::from_iter(words[at..].iter().copied().step_by(count)))),
        );
    }
    for (slot, at, count, column) in &columns {
        if column.iter().all(|&word| word == column[0])
            || columns.iter().filter(|other| other.3 == *column).count() > 1
        {
            let data = found.stage.get_mut(slot).context("an output is missing")?;
            (0..)
                .zip(column)
                .for_each(|(vertex, &word)| data.store(4 * (vertex * count + at), Scalar::I32, word.into()));
        }
    }
    Ok(interp::judge(shader.module, 0, inputs, &expected, found, Tolerance::VULKAN).difference.is_none())
}

/// Mesa's instructions must be legal, and come back the same from our encoding.
fn check_encoding(instructions: &[Instruction], generation: Generation) -> Result<()> {
    for compact in [false, true] {
        let again = isa::decode(&isa::encode(instructions, generation, compact)?, generation)?;
        ensure!(again.instructions == instructions, "the code changes when it is encoded again");
    }
    Ok(())
}

/// The description with the binding table under which the code comes nearest to the interpreter.
fn search(shader: Shader, inputs: &Inputs, tables: &Tables) -> Description {
    let expected = interp::run(shader.module, 0, inputs).unwrap_or_default();
    // The wrong buffer may send it into an endless loop.
    let inputs = Inputs { max_steps: inputs.max_steps.min(4 * expected.steps + 100_000), ..inputs.clone() };
    let (mut best, mut steps) = ((usize::MAX, shader.description.clone()), 0);
    let mut attempt = |best: &mut (usize, Description), surfaces, budget| {
        if best.0 > 0 && steps < budget {
            let mut description = best.1.clone();
            description.bindings.surfaces = surfaces;
            let outputs = Shader { description: &description, ..shader }.run(&inputs, Schedule::InTurn);
            steps += outputs.as_ref().map_or(SEARCH_STEPS / 20, |outputs| outputs.steps);
            let count = |found| expected.differences(&found, Tolerance::VULKAN).count();
            let differences = outputs.map_or(usize::MAX - 1, count);
            if differences < best.0 {
                *best = (differences, description);
            }
        }
    };
    tables.guesses().into_iter().for_each(|surfaces| attempt(&mut best, surfaces, SEARCH_STEPS));
    for (first, second) in tables.swaps().chain(tables.swaps()) {
        let mut surfaces = best.1.bindings.surfaces.clone();
        surfaces.swap(first, second);
        attempt(&mut best, surfaces, 3 * SEARCH_STEPS);
    }
    best.1
}

fn payload(
    module: &Module,
    interface: &Interface,
    dispatch: Dispatch,
    live: &Usage,
    listing: &str,
) -> Result<Payload> {
    let mut needs: Vec<_> =
        live.builtins.iter().flat_map(|&(builtin, _)| arguments(builtin)).copied().collect();
    needs.extend(interface.inputs.iter().filter_map(|input| match input.port {
        Port::Attribute(interpolation) if interpolation != Interpolation::Flat => {
            Some(Argument::Barycentrics(interpolation, Sampling::Center))
        }
        _ => None,
    }));
    // Lines such as `RANGE0 (128B): UBO (set=0 binding=1 start=32B)`, where the binding counts descriptors.
    let ranges = listing.lines().filter(|line| line.trim_start().starts_with("RANGE")).map(|line| {
        let numbers: Vec<u32> = line.split(|c: char| !c.is_ascii_digit()).flat_map(str::parse).collect();
        let (surface, offset) = match numbers[..] {
            [_, _, set, index, start] => (Surface::Buffer(descriptor(module, set, index)), start),
            [_, bytes] if interface.stage == Stage::Compute => (Surface::PushConstants, PUSH_BLOCK - bytes),
            [_, _] => (Surface::PushConstants, live.pushed.first().copied().flatten().unwrap_or(0) / 8 * 32),
            _ => (Surface::ConstantData, 0),
        };
        Pushed { surface, offset, registers: numbers[1] as u16 / 32 }
    });
    let mut payload = Payload::new(interface, dispatch, needs, &ranges.collect::<Vec<_>>())?;
    if interface.stage == Stage::Compute {
        payload.arguments.push((Argument::SubgroupId, 32 * payload.end - 4));
    }
    Ok(payload)
}

/// The descriptor of a set that has this index among those that the module uses.
fn descriptor(module: &Module, set: u32, index: u32) -> Element {
    let declarations = &module.declarations;
    let in_set = declarations
        .globals
        .values()
        .filter(|global| global.decoration(Decoration::DescriptorSet) == Some(set));
    let counted = in_set.filter_map(|global| {
        let (_, ty) = declarations.pointee(global.ty)?;
        let count = declarations.element(ty).and(declarations.member_count(ty)).unwrap_or(1);
        Some((global.decoration(Decoration::Binding)?, count as u32))
    });
    let mut all = BTreeMap::from_iter(counted).into_iter().flat_map(|(binding, count)| {
        (0..count).map(move |index| Element { binding: Binding { set, binding }, index })
    });
    all.nth(index as usize).unwrap_or(Element { binding: Binding { set, binding: index }, index: 0 })
}

fn arguments(builtin: BuiltIn) -> &'static [Argument] {
    use Argument::*;
    match builtin {
        BuiltIn::FragCoord => &[Depth, W],
        BuiltIn::SampleMask => &[Coverage],
        BuiltIn::VertexIndex | BuiltIn::BaseVertex => &[BaseVertex, VertexId],
        BuiltIn::InstanceIndex | BuiltIn::BaseInstance => &[BaseInstance, InstanceId],
        BuiltIn::DrawIndex => &[DrawIndex],
        _ => &[],
    }
}
