//! Reads and writes SPIR-V 1.0 to 1.6.

mod debug_info;
mod decode;
mod read;
mod write;

pub use write::Omissions;

use crate::Error;
use crate::cfg::promote;
use crate::ir::{Module, Verbatim};

/// The largest binary that is read, in bytes.
pub const MAX_MODULE_BYTES: usize = 64 << 20;

/// A module of more instructions is left as it is, since optimising it could take over a gigabyte.
const MAX_INSTRUCTIONS: usize = 1_400_000;

/// The largest id bound that every consumer must accept.
const MAX_ID_BOUND: u32 = 4_194_303;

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
    let mut module = read::module(words)?;
    module.validate().map_err(|invalid| malformed(format!("invalid SPIR-V: {invalid}")))?;
    for id in module.live_functions() {
        promote::remove_laid_out(&mut module.functions[id], &mut module.declarations);
    }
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
            Err(Refusal::Unsupported(reason)) => Ok(Self::verbatim(reason, bytes)),
        }
    }

    pub(crate) fn verbatim(reason: String, bytes: &[u8]) -> Self {
        Self { verbatim: Some(Verbatim { reason, bytes: bytes.to_vec() }), ..Self::default() }
    }

    /// Writes a valid module as a little-endian SPIR-V binary. It fails only if the ids run out.
    pub fn to_spirv(&self) -> Result<Vec<u8>, Error> {
        self.to_spirv_without(Omissions::default())
    }

    pub(crate) fn to_spirv_without(&self, omissions: Omissions) -> Result<Vec<u8>, Error> {
        let _span = tracing::info_span!("write").entered();
        if let Some(verbatim) = &self.verbatim {
            return Ok(verbatim.bytes.clone());
        }
        let words = crate::with_deep_stack(|| write::module(self, omissions))?;
        Ok(words.iter().flat_map(|word| word.to_le_bytes()).collect())
    }
}
