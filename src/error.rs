//! What can go wrong.

/// Why a module could not be read or written.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The input is not a well-formed SPIR-V module.
    #[error("{0}")]
    Malformed(String),
    /// The input or the result is past a stated limit.
    #[error("{0}")]
    TooLarge(String),
}
