//! Machine code, and how to ask for it.

use crate::amd::abi::Description;
use crate::amd::isa::{self, Instruction, WaveSize};
use crate::cfg::specialize::{self, Others};
use crate::ir::{EntryPoint, spv};
use crate::stats::Applied;
use crate::{Error, Module, Optimizer, Target, amd, i965, pipeline};
use serde::Serialize;
use std::collections::BTreeMap;

/// What to compile, and how.
#[derive(Clone, Debug, Default)]
pub struct CompileOptions {
    /// The entry point, if there are several. Two that share a name are told apart as in `main:Vertex`.
    pub entry: Option<String>,
    /// The wave size, on gfx1030.
    pub wave: WaveSize,
    /// The SIMD width of fragment and compute shaders on Intel: 8 or 16. By default it is the narrowest possible.
    pub simd: Option<u8>,
    /// On Intel, encode every instruction in 16 bytes.
    pub no_compaction: bool,
    /// Use at most so many scalar registers, and spill the rest.
    pub scalar_registers: Option<u16>,
    /// Use at most so many vector registers, and spill the rest. On Intel these are besides the payload.
    pub vector_registers: Option<u16>,
    /// Check the register allocation, which takes longer than making it.
    pub check_allocation: bool,
}

/// Figures on a program.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct MachineStats {
    /// How many instructions it has.
    pub instructions: usize,
    /// How many bytes they take.
    pub code_bytes: usize,
    /// The general scalar registers that it uses.
    pub sgprs: u16,
    /// The vector registers that it uses, or on Intel the general ones.
    pub vgprs: u16,
    /// How many scalar registers are kept in lanes of vector ones.
    pub spilled_sgprs: u32,
    /// How many vector registers are kept in scratch memory.
    pub spilled_vgprs: u32,
    /// How many waves one SIMD can hold.
    pub occupancy: u32,
    /// An estimate of the cycles that one wave takes.
    pub cycles: u64,
    /// How often each rule or pass shaped it.
    pub applied: BTreeMap<String, u32>,
}

#[derive(Clone, Debug)]
enum Program {
    Amd(amd::Program),
    Intel(i965::Program),
}

/// A complete program for one entry point.
#[derive(Clone, Debug)]
pub struct MachineCode {
    program: Program,
    words: Vec<u32>,
    lowered: Module,
    stats: MachineStats,
}

impl MachineCode {
    /// The instructions and their description, if the code is for gfx1030.
    pub fn amd(&self) -> Option<&amd::Program> {
        if let Program::Amd(program) = &self.program { Some(program) } else { None }
    }

    /// The instructions for gfx1030, of which code for another target has none.
    #[deprecated = "use `amd` or `intel`, which say what the code is for"]
    pub fn instructions(&self) -> &[Instruction] {
        self.amd().map_or(&[], |program| &program.instructions)
    }

    /// The instructions and their description, if the code is for Haswell or Broadwell.
    pub fn intel(&self) -> Option<&i965::Program> {
        if let Program::Intel(program) = &self.program { Some(program) } else { None }
    }

    /// The encoded instructions.
    pub fn words(&self) -> &[u32] {
        &self.words
    }

    /// The same as they lie in memory.
    pub fn bytes(&self) -> Vec<u8> {
        self.words.iter().flat_map(|word| word.to_le_bytes()).collect()
    }

    /// The instructions as text, in the syntax of `llvm-mc` or of `iga64`.
    pub fn assembly(&self) -> String {
        match &self.program {
            Program::Amd(program) => isa::assembly(&program.instructions, program.description.wave),
            Program::Intel(program) => {
                i965::isa::assembly(&program.instructions, program.description.generation)
            }
        }
    }

    /// What a launcher must know of code for gfx1030: registers, inputs, outputs and constant data.
    ///
    /// # Panics
    ///
    /// If the code is for another target.
    #[deprecated = "use `amd` or `intel`, which say what the code is for"]
    pub fn description(&self) -> &Description {
        &self.amd().expect("the code is for Intel: use `intel`").description
    }

    /// What a launcher must know, on any target, as JSON.
    pub fn description_json(&self) -> String {
        let json = match &self.program {
            Program::Amd(program) => serde_json::to_string_pretty(&program.description),
            Program::Intel(program) => serde_json::to_string_pretty(&program.description),
        };
        json.expect("a description has no map with odd keys") + "\n"
    }

    /// A module of one entry point, on which the interpreter gives the same bits as the code does.
    pub fn lowered(&self) -> &Module {
        &self.lowered
    }

    /// Figures on the program.
    pub fn stats(&self) -> &MachineStats {
        &self.stats
    }
}

impl Module {
    /// The index of the entry point with this name, or of the only one.
    pub fn entry_point(&self, wanted: Option<&str>) -> Result<usize, Error> {
        // Entry points of different stages may share a name.
        let label = |entry: &EntryPoint| match self
            .entry_points
            .iter()
            .filter(|other| other.name == entry.name)
            .count()
        {
            1 => entry.name.clone(),
            _ => format!("{}:{:?}", entry.name, entry.stage),
        };
        let labels: Vec<String> = self.entry_points.iter().map(label).collect();
        match (wanted, labels.len()) {
            (_, 0) => Err("there is no entry point".to_owned()),
            (None, 1) => Ok(0),
            (None, _) => Err(format!("choose an entry point with --entry: {}", labels.join(", "))),
            (Some(wanted), _) => (labels.iter().position(|label| label == wanted)).ok_or_else(|| {
                format!("no entry point is named `{wanted}`; choose from {}", labels.join(", "))
            }),
        }
        .map_err(Error::EntryPoint)
    }
}

impl Optimizer {
    /// Optimises one entry point and compiles it. Open specialisation constants take their defaults.
    pub fn compile(&self, module: Module, options: &CompileOptions) -> Result<MachineCode, Error> {
        self.compile_from(module, options, false, &mut self.nothing_applied())
    }

    /// `is_optimized` says that the optimiser has run already, and `applied` then holds what it did.
    pub(crate) fn compile_from(
        &self,
        mut module: Module,
        options: &CompileOptions,
        is_optimized: bool,
        applied: &mut Applied,
    ) -> Result<MachineCode, Error> {
        let _span = tracing::info_span!("compile").entered();
        if let Some(verbatim) = &module.verbatim {
            return Err(Error::Unsupported(format!("this module, because {}", verbatim.reason)));
        } else if self.target == Target::Spirv {
            return Err(Error::Unsupported(format!(
                "for the target {}: use gfx1030, hsw or bdw",
                self.target
            )));
        }
        module.entry_points =
            vec![module.entry_points.swap_remove(module.entry_point(options.entry.as_deref())?)];
        let is_open = |global: &crate::ir::Global| global.decoration(spv::Decoration::SpecId).is_some();
        let has_constants = module.declarations.globals.values().any(is_open);
        // A program has no calls.
        let has_calls = module.live_functions().len() > 1;
        module
            .functions
            .values_mut()
            .for_each(|function| function.control -= spv::FunctionControl::DONT_INLINE);
        crate::with_deep_stack(|| {
            if !is_optimized || has_constants || has_calls {
                applied.add(
                    "specialize",
                    specialize::freeze(&mut module, &self.specialization, Others::TakeDefaults)?,
                );
                pipeline::run(&mut module, self, applied)?;
            }
            let back_end = if self.target == Target::Gfx1030 { Self::for_amd } else { Self::for_intel };
            let mut code = back_end(self, &module, options, applied)?;
            code.stats.applied = applied.counts.drain().collect();
            Ok(code)
        })
    }

    fn for_amd(
        &self,
        module: &Module,
        options: &CompileOptions,
        applied: &mut Applied,
    ) -> Result<MachineCode, Error> {
        let amd::compile::Program { instructions, description, lowered, spilled } =
            amd::compile::run(module, 0, self, options, applied)?;
        let words = isa::encode(&instructions, options.wave)
            .map_err(|illegal| Error::Internal(illegal.to_string()))?;
        let stats = MachineStats {
            instructions: instructions.len(),
            code_bytes: 4 * words.len(),
            sgprs: description.sgprs,
            vgprs: description.vgprs,
            spilled_sgprs: spilled[0],
            spilled_vgprs: spilled[1],
            occupancy: amd::estimate::occupancy(&description),
            cycles: amd::estimate::cycles(&instructions, options.wave),
            applied: BTreeMap::new(),
        };
        Ok(MachineCode {
            program: Program::Amd(amd::Program { instructions, description }),
            words,
            lowered,
            stats,
        })
    }

    fn for_intel(
        &self,
        module: &Module,
        options: &CompileOptions,
        applied: &mut Applied,
    ) -> Result<MachineCode, Error> {
        let i965::compile::Compiled { program, lowered, registers, spilled } =
            i965::compile::run(module, self, options, applied)?;
        let words =
            i965::isa::encode(&program.instructions, program.description.generation, !options.no_compaction)
                .map_err(|illegal| match illegal.rule {
                    i965::isa::Illegal::OUT_OF_REACH => Error::TooLarge(
                        "a branch spans more than the 256 KiB of code that Haswell can jump over".to_owned(),
                    ),
                    _ => Error::Internal(illegal.to_string()),
                })?;
        let stats = MachineStats {
            instructions: program.instructions.len(),
            code_bytes: 4 * words.len(),
            sgprs: 0,
            vgprs: registers,
            spilled_sgprs: 0,
            spilled_vgprs: spilled,
            occupancy: i965::estimate::THREADS,
            cycles: i965::estimate::cycles(&program.instructions),
            applied: BTreeMap::new(),
        };
        Ok(MachineCode { program: Program::Intel(program), words, lowered, stats })
    }
}
