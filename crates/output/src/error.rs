use std::io;
use std::path::PathBuf;

/// Why an output cannot be written. Each message follows "cannot write PATH: ".
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages describe the variants")]
pub enum Error {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it exists; overwrite it with --force, or name another with -o")]
    Exists,
    #[error("a file of that name has appeared meanwhile, and is left as it is")]
    Appeared,
    #[error("it has changed since it was read, and is left as it is")]
    Changed,
    #[error("it is {0}")]
    IsInput(&'static str),
    #[error("another gpureel is recording into it")]
    BeingRecorded,
    #[error("it is {0}, which is never replaced")]
    SpecialFile(&'static str),
    #[error("this format is a directory, and that is a file; name another")]
    NotDirectory,
    #[error("{} is in the way, and is no part of an earlier export; move it", .0.display())]
    InTheWay(PathBuf),
}

/// The result of reserving or committing an output.
pub type Result<T> = std::result::Result<T, Error>;
