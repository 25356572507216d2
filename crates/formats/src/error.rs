use std::io;

/// Why a file cannot be read or written.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages describe the variants")]
pub enum Error {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Reel(#[from] gpureel_format::Error),
    #[error("{0}")]
    Sqlite(rusqlite::Error),
    #[error("{0}")]
    Parquet(#[from] parquet::errors::ParquetError),
    #[error(transparent)]
    Output(#[from] gpureel_output::Error),
    #[error("{0}")]
    Invalid(String),
    #[error("it is past a limit of this reader: {0}")]
    Limit(&'static str),
    #[error("it is cut short before its first event; copy it again, or record again")]
    CutShort,
}

// Not `#[from]`: SQLite's errors have a source that says the same again.
impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Error {
        Error::Sqlite(error)
    }
}

/// The result of an import or an export.
pub type Result<T> = std::result::Result<T, Error>;

pub(crate) fn invalid<T>(message: impl Into<String>) -> Result<T> {
    Err(Error::Invalid(message.into()))
}
