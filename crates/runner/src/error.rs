//! Why a job has no result.

use std::io;

use gpureel_replay::BackendError;
use serde::{Deserialize, Serialize};

/// Why a job has no result. An error crosses from the worker as it is.
#[derive(Debug, thiserror::Error, Serialize, Deserialize)]
pub enum Error {
    /// The file cannot be read, or lacks what was asked for.
    #[error("{0}")]
    BadInput(String),
    /// The request is sound, and cannot be met on this machine or with this file.
    #[error("{0}")]
    Unavailable(String),
    /// Something lay at a recorded address, in each worker that was tried.
    #[error(
        "{0}, in {tries} tries; check that address-space randomisation is on (a debugger turns it off), and that \
         `ulimit -v` is unlimited",
        tries = crate::runner::ATTEMPTS
    )]
    AddressTaken(String),
    /// The replay made no progress, and was not following its launches closely enough to name the one that hung.
    #[error("the replay got stuck; kernels that wait for each other cannot be looked at one by one")]
    Hung,
    /// The GPU faulted, with this message, in a job that has no verdict to report that in.
    #[error(
        "its replay faults ({0}); `gpureel find fault` names the launch, and what comes before that can still be looked at"
    )]
    Faulted(String),
}

/// The result of a job.
pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    /// Whether the request was sound, and the machine or the capture is what stands in its way.
    pub fn is_unavailable(&self) -> bool {
        !matches!(self, Error::BadInput(_))
    }
}

impl From<gpureel_replay::Error> for Error {
    fn from(error: gpureel_replay::Error) -> Error {
        use gpureel_replay::Error::{Backend, File, Inconsistent, NotInFile, Scratch, WrongMachine};
        let message = error.to_string();
        match error {
            File(_) | NotInFile(_) => Error::BadInput(message),
            Backend(BackendError::AddressTaken(_)) => Error::AddressTaken(message),
            Inconsistent { .. } | WrongMachine(_) | Scratch(_) | Backend(_) => Error::Unavailable(message),
        }
    }
}

impl From<gpureel_format::Error> for Error {
    fn from(error: gpureel_format::Error) -> Error {
        Error::BadInput(error.to_string())
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Error {
        Error::BadInput(error.to_string())
    }
}
