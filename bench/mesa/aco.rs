//! Describes the code of ACO, Mesa's compiler for AMD.

use crate::usage::{self, Usage};
use crate::{Compiled, Saved, VERDICTS, Verdict};
use anyhow::{Context, Result};
use shaderegg::Module;
use shaderegg::amd::abi::{
    Argument, Arguments, Description, Interface, Interpolation, Item, Port, Sampling, Stage,
};
use shaderegg::amd::emulator::Shader;
use shaderegg::amd::isa::WaveSize;
use shaderegg::interp::{Inputs, Slot};
use shaderegg::ir::spv::BuiltIn;
use std::collections::BTreeSet;
use std::path::Path;

pub fn judge(compiled: &Compiled, stem: &Path, module: &Module, inputs: &Inputs) -> Result<Verdict> {
    let Saved { code, listing } = Saved::read(stem, &format!("wave{}", compiled.width))?;
    let wave = if compiled.width == 32 { WaveSize::Wave32 } else { WaveSize::Wave64 };
    let (lds_bytes, scratch_bytes) = (compiled.lds_size, compiled.scratch_size / compiled.width);
    let verdicts = describe(&compiled.file, module, wave)?.into_iter().map(|description| {
        let description =
            Description { lds_bytes, scratch_bytes, constant_data: constant_data(&listing), ..description };
        crate::compare(Shader { code: &code, description: &description, module, entry: 0 }, inputs)
    });
    verdicts
        .min_by_key(|(verdict, _)| VERDICTS.iter().position(|known| known == verdict))
        .context("no description")
}

/// The descriptions that Mesa's code for a module may have, less its memory. If only the whole part of `FragCoord`
/// matters, Mesa takes it from another argument.
fn describe(path: &Path, module: &Module, wave: WaveSize) -> Result<Vec<Description>> {
    let live = Usage::of(&usage::folded(path)?);
    // The layouts of descriptor sets and of the vertex buffer come from the module as it was written.
    let written = Usage::of(module);
    let stage = Interface::new(module, 0, |_| false)?.stage;
    let interface = Interface::new(module, 0, |item| match item {
        Item::Input(_) if stage == Stage::Fragment => live.items.contains(&item),
        _ => written.items.contains(&item),
    })?;

    let mut needs: BTreeSet<_> =
        live.pushed.iter().map(|word| word.map_or(Argument::PushConstants, Argument::PushConstant)).collect();
    needs.extend(live.builtins.iter().flat_map(|&(builtin, component)| arguments(builtin, component as u8)));
    for item in &live.items {
        match (item, stage) {
            (Item::Resource(binding), _) => needs.insert(Argument::DescriptorSet(binding.set)),
            (Item::Input(Slot::Location { .. }), Stage::Vertex) => needs.insert(Argument::VertexBuffers),
            _ => false,
        };
    }
    needs.extend(interface.inputs.iter().filter_map(|input| match input.port {
        Port::Attribute(Interpolation::Flat) => None,
        Port::Attribute(interpolation) => Some(Argument::Barycentrics(interpolation, Sampling::Center)),
        _ => None,
    }));
    let whole =
        |&need| if matches!(need, Argument::Position(0 | 1)) { Argument::PixelPosition } else { need };
    // Mesa may also find the only read of the workgroup count dead, from the range of the local id.
    let uncounted = needs.iter().copied().filter(|&need| need != Argument::NumWorkgroups).collect();
    BTreeSet::from([needs.iter().map(whole).collect(), uncounted, needs])
        .into_iter()
        .map(|needs| Ok(Description::new(wave, interface.clone(), Arguments::new(stage, needs)?)))
        .collect()
}

fn arguments(builtin: BuiltIn, component: u8) -> Vec<Argument> {
    use Argument::*;
    let local = (0..3).map(LocalInvocationId);
    match builtin {
        BuiltIn::InstanceIndex | BuiltIn::BaseInstance => vec![BaseInstance, InstanceId],
        BuiltIn::DrawIndex => vec![DrawIndex],
        BuiltIn::NumWorkgroups => vec![NumWorkgroups],
        BuiltIn::WorkgroupId => vec![WorkgroupId(component)],
        BuiltIn::GlobalInvocationId => local.chain([WorkgroupId(component)]).collect(),
        BuiltIn::LocalInvocationId => local.collect(),
        BuiltIn::LocalInvocationIndex | BuiltIn::SubgroupId | BuiltIn::NumSubgroups => {
            local.chain([WaveInfo]).collect()
        }
        BuiltIn::FragCoord => vec![Position(component)],
        BuiltIn::FrontFacing => vec![FrontFace],
        BuiltIn::SampleId | BuiltIn::Layer => vec![Ancillary],
        BuiltIn::SampleMask => vec![Coverage],
        _ => Vec::new(),
    }
}

/// The words that a listing has after its code, on lines such as `[000032] 00000009 00000001`.
fn constant_data(listing: &str) -> Vec<u32> {
    let rows = listing.lines().filter(|line| line.starts_with('['));
    rows.flat_map(|row| row.split_whitespace().filter_map(|word| u32::from_str_radix(word, 16).ok()))
        .collect()
}
