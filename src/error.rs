//! What can go wrong.

/// Why a module could not be read, optimised or written.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The input is not a well-formed SPIR-V module.
    #[error("{0}")]
    Malformed(String),
    /// The input or the result is past a stated limit.
    #[error("{0}")]
    TooLarge(String),
    /// A value that was given for a specialisation constant does not suit the module.
    #[error("{0}")]
    Specialization(String),
    /// No pass or rule has this name.
    #[error("no pass or rule is named `{0}`")]
    UnknownName(String),
}
