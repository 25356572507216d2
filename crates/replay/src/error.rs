use crate::BackendError;

/// Why a replay has no verdict.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The file cannot be read.
    #[error(transparent)]
    File(#[from] gpureel_format::Error),
    /// An operation makes no sense after those before it.
    #[error(
        "after launch {launch} it {what}; the program did something that was not recorded, or the file was \
         altered"
    )]
    Inconsistent {
        /// The last launch before it, or 0.
        launch: u64,
        /// What it does.
        what: String,
    },
    /// This machine's GPUs will not do. The message says why, and what would.
    #[error("{0}")]
    WrongMachine(String),
    /// The user has asked for something that the capture does not have.
    #[error("{0}")]
    NotInFile(String),
    /// A search cannot use its temporary file.
    #[error("cannot use a temporary file: {0}; check TMPDIR")]
    Scratch(std::io::Error),
    /// The driver refused.
    #[error(transparent)]
    Backend(#[from] BackendError),
}

/// The result of planning or replaying.
pub type Result<T> = std::result::Result<T, Error>;
