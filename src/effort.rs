//! How hard the optimiser searches.

/// How hard the optimiser searches. At each level the result is the same on every run and every host.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub enum Effort {
    /// Keep no alternatives: take each rule's result only if it is cheaper at once
    Greedy,
    /// Search as far as pays in a build
    #[default]
    Default,
    /// Search far longer, and extract with an exact solver
    Max,
}
