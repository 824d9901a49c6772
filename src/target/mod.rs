//! The hardware that the optimiser chooses for.

pub mod amd;
pub(crate) mod convention;
mod cost;
pub mod emulation;
mod expansion;
pub mod i965;
mod table;
mod tuning;

pub(crate) use cost::{Cost, CostModel, INSTRUCTION, KnownLanes, Operation};
pub(crate) use table::{CostTable, CostTables};
pub(crate) use tuning::Tuning;

use std::fmt;
use std::str::FromStr;

/// The hardware that the optimiser chooses for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
pub enum Target {
    /// A blend that suits any GPU.
    #[default]
    Spirv,
    /// AMD RDNA2.
    Gfx1030,
    /// Intel Haswell (Gen7.5).
    Hsw,
    /// Intel Broadwell (Gen8).
    Bdw,
}

impl Target {
    /// Every target.
    pub const ALL: [Self; 4] = [Self::Spirv, Self::Gfx1030, Self::Hsw, Self::Bdw];

    /// The name on the command line and in rule files.
    pub fn name(self) -> &'static str {
        match self {
            Self::Spirv => "spirv",
            Self::Gfx1030 => "gfx1030",
            Self::Hsw => "hsw",
            Self::Bdw => "bdw",
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// A name that is no [`Target`]'s.
#[derive(Debug, thiserror::Error)]
#[error("unknown target `{0}`: use spirv, gfx1030, hsw or bdw")]
pub struct UnknownTarget(String);

impl FromStr for Target {
    type Err = UnknownTarget;

    fn from_str(name: &str) -> Result<Self, UnknownTarget> {
        Self::ALL
            .into_iter()
            .find(|target| target.name() == name)
            .ok_or_else(|| UnknownTarget(name.to_owned()))
    }
}
