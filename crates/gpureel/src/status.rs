//! Exit statuses, which scripts rely on.

use std::fmt;
use std::process::ExitCode;

/// How a verb ended. `trace` and `capture` exit as their program did instead, once it has started.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Fine = 0,
    /// The verb worked and found something wrong, such as a replay that differs.
    Finding = 1,
    /// Bad usage or an unreadable file. This is the status of any error that names no other.
    BadInput = 2,
    /// The request is sound, but cannot be met on this machine or with this file.
    NotHere = 3,
}

impl From<Status> for ExitCode {
    fn from(status: Status) -> ExitCode {
        ExitCode::from(status as u8)
    }
}

/// An error that exits with [`Status::NotHere`].
#[derive(Debug)]
pub struct NotHere(pub String);

impl fmt::Display for NotHere {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for NotHere {}
