//! What can go wrong.

use std::fmt;

use crate::status::NotHere;
use crate::terminal;

/// What kind of thing has gone wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A file is missing, damaged or not a trace.
    Read,
    /// An output exists already, or cannot be written.
    Write,
    /// The request makes no sense, as with bad SQL or a launch that the file lacks.
    Usage,
    /// The request is sound, and cannot be met on this machine or with this file.
    Unavailable,
    /// The GPU was in use before [`prepare`](crate::prepare) was called.
    TooLate,
    /// An [`Interrupt`](crate::Interrupt) was raised.
    Interrupted,
}

/// An error. Its message names the cause, and is safe to print on a terminal.
///
/// ```
/// let error = gpureel::Trace::open("missing.reel").unwrap_err();
/// assert_eq!(error.kind(), gpureel::ErrorKind::Read);
/// assert!(error.to_string().starts_with("cannot read missing.reel"));
/// ```
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// The result of whatever can fail.
pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    /// An interrupt surfaces as the error of whatever it has stopped.
    pub(super) fn new(kind: ErrorKind, message: impl fmt::Display) -> Error {
        match gpureel_format::interrupt::check() {
            Ok(()) => Error { kind, message: terminal::plain(&format!("{message:#}")).into() },
            Err(_) => Error { kind: ErrorKind::Interrupted, message: "interrupted".into() },
        }
    }

    /// What kind of error it is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

pub(super) fn unavailable(NotHere(why): NotHere) -> Error {
    Error::new(ErrorKind::Unavailable, why)
}

pub(super) fn exists(path: &std::path::Path) -> Error {
    Error::new(
        ErrorKind::Write,
        format!("{} exists; ask for it to be overwritten, or name another", path.display()),
    )
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
