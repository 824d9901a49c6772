//! Describes the code of hasvk, Mesa's driver for Haswell and Broadwell.

use crate::table::Tables;
use crate::usage::{self, Usage};
use crate::{Compiled, Saved, VERDICTS, Verdict};
use anyhow::{Context, Result, ensure};
use shaderegg::Module;
use shaderegg::i965::abi::{
    Argument, Bindings, Description, Dispatch, Element, Interface, Interpolation, Item, Payload, Port,
    Pushed, Sampling, Stage, Surface,
};
use shaderegg::i965::emulator::{Schedule, Shader};
use shaderegg::i965::isa::{self, Generation, Instruction};
use shaderegg::interp::{self, Binding, Inputs, Sampler, Tolerance};
use shaderegg::ir::spv::BuiltIn;
use std::path::Path;

/// The size of the driver's block of push constants, whose last word is the number of a compute thread.
const PUSH_BLOCK: u32 = 256;
/// How many instructions the search for a program's binding table may run.
const SEARCH_STEPS: u64 = 3_000_000;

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
    let interface =
        Interface::new(module, 0, |item| !matches!(item, Item::Input(_)) || live.items.contains(&item))?;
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
            payload: payload(&interface, dispatch, &live, &listing)?,
            interface: interface.clone(),
            bindings: Bindings { surfaces: Vec::new(), samplers: vec![Element { binding, index: 0 }; 128] },
            constant_data: Vec::new(),
        };
        let shader = Shader { code: &code, description: &description, module, entry: 0 };
        let inputs = shader.adapt(inputs.clone().filling(dispatch.invocations()));
        let (verdict, detail) = match Tables::new(&folded, &instructions, interface.stage) {
            Ok(tables) => {
                let description = search(shader, &inputs, &tables);
                match crate::compare(Shader { description: &description, ..shader }, &inputs) {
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
    let (mut best, mut steps) = ((usize::MAX, None), 0);
    for surfaces in tables.guesses() {
        let mut description = shader.description.clone();
        description.bindings.surfaces = surfaces;
        // The wrong buffer may send it into an endless loop.
        let inputs =
            Inputs { max_steps: inputs.max_steps.min(4 * expected.steps + 100_000), ..inputs.clone() };
        let outputs = Shader { description: &description, ..shader }.run(&inputs, Schedule::InTurn);
        steps += outputs.as_ref().map_or(SEARCH_STEPS / 20, |outputs| outputs.steps);
        let differences =
            outputs.map_or(usize::MAX, |found| expected.differences(&found, Tolerance::VULKAN).count());
        if best.1.is_none() || differences < best.0 {
            best = (differences, Some(description));
        }
        if differences == 0 || steps > SEARCH_STEPS {
            break;
        }
    }
    best.1.unwrap_or_else(|| shader.description.clone())
}

fn payload(interface: &Interface, dispatch: Dispatch, live: &Usage, listing: &str) -> Result<Payload> {
    let mut needs: Vec<_> = live
        .builtins
        .iter()
        .flat_map(|&(builtin, component)| arguments(builtin, component))
        .copied()
        .collect();
    needs.extend(interface.inputs.iter().filter_map(|input| match input.port {
        Port::Attribute(interpolation) if interpolation != Interpolation::Flat => {
            Some(Argument::Barycentrics(interpolation, Sampling::Center))
        }
        _ => None,
    }));
    // Lines such as `RANGE0 (128B): UBO (set=0 binding=1 start=32B)`.
    let ranges = listing.lines().filter(|line| line.trim_start().starts_with("RANGE")).map(|line| {
        let numbers: Vec<u32> = line.split(|c: char| !c.is_ascii_digit()).flat_map(str::parse).collect();
        let (surface, offset) = match numbers[..] {
            [_, _, set, binding, start] => {
                (Surface::Buffer(Element { binding: Binding { set, binding }, index: 0 }), start)
            }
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

fn arguments(builtin: BuiltIn, component: usize) -> &'static [Argument] {
    use Argument::*;
    match (builtin, component) {
        (BuiltIn::FragCoord, 2) => &[Depth],
        (BuiltIn::FragCoord, 3) => &[W],
        (BuiltIn::SampleMask, _) => &[Coverage],
        (BuiltIn::VertexIndex | BuiltIn::BaseVertex, _) => &[BaseVertex, VertexId],
        (BuiltIn::InstanceIndex | BuiltIn::BaseInstance, _) => &[BaseInstance, InstanceId],
        (BuiltIn::DrawIndex, _) => &[DrawIndex],
        _ => &[],
    }
}
