//! Exit statuses, which scripts rely on.

use std::process::ExitCode;

/// How a subcommand ended. `trace` and `capture` exit as their program did instead, once it has started.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Fine = 0,
    /// The subcommand worked and found something wrong, such as a replay that differs.
    Finding = 1,
    /// Bad usage or an unreadable file. This is the status of any error that names no other.
    BadInput = 2,
    /// The request is sound, but cannot be met on this machine or with this file.
    Unavailable = 3,
}

impl From<Status> for ExitCode {
    fn from(status: Status) -> ExitCode {
        ExitCode::from(status as u8)
    }
}
