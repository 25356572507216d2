//! What can go wrong.

use std::fmt;
use std::path::{Path, PathBuf};

use gpureel_reports::text;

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
            Ok(()) => Error { kind, message: text::plain(&format!("{message:#}")).into() },
            Err(_) => Error { kind: ErrorKind::Interrupted, message: "interrupted".into() },
        }
    }

    /// What kind of error it is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

/// The cause of an error whose request is sound, but cannot be met on this machine or with this file.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Unavailable(pub String);

/// The context of an error from an input.
#[derive(Debug, thiserror::Error)]
#[error("cannot read {0}")]
pub(crate) struct CannotRead(String);

/// The context of an error from an output.
#[derive(Debug, thiserror::Error)]
#[error("cannot write {}", .0.display())]
pub(crate) struct CannotWrite(PathBuf);

pub(crate) fn cannot_read(path: &Path) -> CannotRead {
    CannotRead(path.display().to_string())
}

/// The context of an error from a job, which may be in any of its files.
pub(crate) fn cannot_read_job(paths: &[PathBuf]) -> CannotRead {
    match paths {
        [path] => cannot_read(path),
        _ => CannotRead("one of the files".into()),
    }
}

pub(crate) fn cannot_write(path: &Path) -> CannotWrite {
    CannotWrite(path.into())
}

/// Whether an error's request was sound, and the machine or the file is what stands in its way.
pub(crate) fn is_unavailable(error: &anyhow::Error) -> bool {
    #[cfg(gpu)]
    if error.downcast_ref().is_some_and(gpureel_runner::Error::is_unavailable) {
        return true;
    }
    error.is::<Unavailable>()
        || error.downcast_ref().is_some_and(|error: &Error| error.kind == ErrorKind::Unavailable)
}

/// Gives an internal error its kind, by the types in its chain of causes.
pub(super) fn classify(error: impl Into<anyhow::Error>) -> Error {
    let error = error.into();
    if let Some(CannotWrite(path)) = error.downcast_ref() {
        let exists_already = matches!(error.downcast_ref(), Some(gpureel_output::Error::Exists))
            || matches!(
                error.downcast_ref(),
                Some(gpureel_formats::Error::Output(gpureel_output::Error::Exists))
            );
        return if exists_already { exists(path) } else { Error::new(ErrorKind::Write, error) };
    }
    if error.is::<CannotRead>() {
        Error::new(ErrorKind::Read, error)
    } else if is_unavailable(&error) {
        Error::new(ErrorKind::Unavailable, error)
    } else {
        Error::new(ErrorKind::Usage, error)
    }
}

pub(super) fn exists(path: &Path) -> Error {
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
