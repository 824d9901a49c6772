//! What can go wrong.

/// Why a module could not be read, optimised, compiled or written.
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
    /// The back end cannot compile this stage or feature.
    #[error("cannot compile {0}")]
    Unsupported(String),
    /// The entry point to compile is missing or ambiguous.
    #[error("{0}")]
    EntryPoint(String),
    /// shaderegg has caught a fault of its own.
    #[error(
        "{0}, which is a bug in shaderegg {version}. Please report it to the maintainers, with the input file, the \
         options and this message",
        version = env!("CARGO_PKG_VERSION")
    )]
    Internal(String),
}

impl Error {
    /// The [`Error::Internal`] for what [`std::panic::catch_unwind`] has caught.
    pub fn from_panic(payload: &(dyn std::any::Any + Send)) -> Self {
        let message =
            payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref().copied());
        Self::Internal(format!("it caused a panic ({})", message.unwrap_or("with no message")))
    }
}

impl From<crate::interp::Error> for Error {
    fn from(error: crate::interp::Error) -> Self {
        crate::amd::abi::Unplaced::from(error).into()
    }
}

impl From<crate::amd::abi::Unplaced> for Error {
    fn from(unplaced: crate::amd::abi::Unplaced) -> Self {
        Self::Unsupported(unplaced.0)
    }
}
