//! Reads and writes SPIR-V 1.0 to 1.6.

mod decode;
mod read;
mod write;

use crate::Error;
use crate::ir::{Module, Verbatim};

/// The largest id bound that every consumer must accept.
const MAX_ID_BOUND: u32 = 4_194_303;

/// The instructions of NonSemantic.Shader.DebugInfo.100 that stand inside functions.
mod debug_info {
    /// The name goes on with a version: 100, or a later one that only adds to it.
    pub const SET: &[u8] = b"NonSemantic.Shader.DebugInfo.";
    pub const SCOPE: u32 = 23;
    pub const NO_SCOPE: u32 = 24;
    pub const DECLARE: u32 = 28;
    pub const VALUE: u32 = 29;
    pub const FUNCTION_DEFINITION: u32 = 101;
    pub const LINE: u32 = 103;
    pub const NO_LINE: u32 = 104;
}

const GLSL_SET: &[u8] = b"GLSL.std.450";

/// Why reading stopped.
enum Refusal {
    /// The input is at fault.
    Bad(Error),
    /// The module may well be valid, but holds something that we cannot safely reason about.
    Unsupported(String),
}

fn malformed(cause: impl Into<String>) -> Refusal {
    Refusal::Bad(Error::Malformed(cause.into()))
}

fn read_valid(words: &[u32]) -> Result<Module, Refusal> {
    let module = read::module(words)?;
    module.validate().map_err(|invalid| malformed(format!("invalid SPIR-V: {invalid}")))?;
    Ok(module)
}

impl Module {
    /// Reads a SPIR-V binary of either byte order.
    ///
    /// A module that cannot be understood safely, such as an OpenCL kernel, is no error: it is held as
    /// [`Module::verbatim`] and comes out unchanged.
    pub fn from_spirv(bytes: &[u8]) -> Result<Self, Error> {
        let _span = tracing::info_span!("read").entered();
        match decode::words(bytes).and_then(|words| crate::with_deep_stack(|| read_valid(&words))) {
            Ok(module) => Ok(module),
            Err(Refusal::Bad(error)) => Err(error),
            Err(Refusal::Unsupported(reason)) => {
                Ok(Self { verbatim: Some(Verbatim { reason, bytes: bytes.to_vec() }), ..Self::default() })
            }
        }
    }

    /// Writes a valid module as a little-endian SPIR-V binary. It fails only if the ids run out.
    pub fn to_spirv(&self) -> Result<Vec<u8>, Error> {
        let _span = tracing::info_span!("write").entered();
        if let Some(verbatim) = &self.verbatim {
            return Ok(verbatim.bytes.clone());
        }
        let words = crate::with_deep_stack(|| write::module(self))?;
        Ok(words.iter().flat_map(|word| word.to_le_bytes()).collect())
    }
}
