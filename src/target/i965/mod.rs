//! The back end for Intel Haswell (Gen7.5) and Broadwell (Gen8).

pub mod abi;
pub(crate) mod compile;
pub mod emulator;
pub(crate) mod estimate;
pub mod isa;

/// A compiled entry point.
#[derive(Clone, Debug)]
pub struct Program {
    /// The instructions.
    pub instructions: Vec<isa::Instruction>,
    /// What a launcher must know: the payload, the binding table, inputs, outputs and constant data.
    pub description: abi::Description,
}
