//! What the supervisor and the recorder tell each other: a line of JSON at a time, over two pipes.

use std::ffi::OsString;
use std::io::{self, BufRead, Write};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::RecordOptions;

/// What to record, and where. It is the recorder's first line.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RecordingJob {
    /// The program and its arguments.
    pub command: Vec<OsString>,
    /// The file to write.
    pub output: OsString,
    /// What to record.
    pub options: RecordOptions,
    /// Whether kernels are instrumented, and their accesses are to be added to the file.
    pub is_instrumented: bool,
    /// Whether SIGUSR1 starts the window.
    pub starts_on_signal: bool,
    /// Whether SIGUSR1 stops the window.
    pub stops_on_signal: bool,
    /// Whether to write the file even if it has no record.
    pub keep_empty: bool,
    /// Time zero, in nanoseconds of `CLOCK_MONOTONIC`, if the program already has one.
    pub origin: Option<u64>,
    /// The program's rank and the number of ranks, if it has learnt them since it began.
    pub rank: Option<(u32, u32)>,
}

impl RecordingJob {
    /// Whether SIGUSR1 moves the window on.
    pub fn has_signalled_window(&self) -> bool {
        self.starts_on_signal || self.stops_on_signal
    }
}

/// The recorder's first line.
pub type Answer = Result<Ready, Refusal>;

#[derive(Debug, Serialize, Deserialize)]
pub struct Ready {
    pub socket: String,
    /// Whether the output did not exist before.
    pub created: bool,
    /// Where the recording is until it replaces an old file.
    pub draft: Option<OsString>,
}

/// Why the recorder cannot begin.
#[derive(Debug, Serialize, Deserialize)]
pub enum Refusal {
    /// The output exists, and is not to be overwritten.
    OutputExists,
    /// The output cannot be written, for this reason.
    Unwritable(String),
    /// This machine does not allow something that recording needs.
    Unsupported(String),
}

/// How the program ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exit {
    Status(u32),
    Signal(u32),
    /// The supervisor did not live to say.
    Unknown,
}

/// The supervisor's later lines.
#[derive(Debug, Serialize, Deserialize)]
pub enum Order {
    Started {
        pid: u32,
    },
    Ended(Exit),
    /// The user has signalled for the window to start, or else to stop.
    Signal {
        to_start: bool,
    },
    /// The user has signalled for a snapshot of the recent past.
    Snapshot,
    /// Wait for no child.
    Finish,
}

/// The recorder's later lines.
#[derive(Debug, Serialize, Deserialize)]
pub enum Report {
    News(News),
    /// The output is about to be changed.
    Writing,
    Done(Outcome),
}

/// Something to show the user while a recording runs.
#[derive(Debug, Serialize, Deserialize)]
pub enum News {
    /// Recording has stopped in a process. No message comes twice.
    Failure(String),
    /// The next SIGUSR1 moves the window on.
    AwaitingSignal {
        /// Whether it starts it, or else stops it.
        to_start: bool,
    },
    /// Each SIGUSR1 writes a snapshot of the recent past.
    TakingSnapshots,
    /// A snapshot has been tried.
    Snapshot {
        /// Whether a child's death was the cause, and not a signal.
        after_crash: bool,
        /// Its path, or why there is none.
        written: Result<OsString, String>,
    },
    /// A capture may grow no more, so recording has stopped everywhere.
    Full {
        /// The size that it is held to.
        bytes: u64,
        /// Whether that is for lack of room on the disk.
        is_disk: bool,
    },
    /// Writing has failed, so recording has stopped everywhere.
    WriteFailed(String),
    /// The program has ended, and these children of it have not.
    WaitingFor(Vec<u32>),
    /// The program has ended, and this many bytes from its rings are still to be written.
    Backlog(u64),
}

/// What a finished recording holds.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Outcome {
    /// The size of the file, or `None` if the output was left as it was.
    pub file_bytes: Option<u64>,
    /// Whether the recording was dropped for an old file, because the program failed before any GPU work.
    pub kept_old_file: bool,
    /// How many kernels ran.
    pub kernels: u64,
    /// How many copies.
    pub copies: u64,
    /// How many fills.
    pub fills: u64,
    /// How many kernels the calls launched.
    pub launches: u64,
    /// How much of the recent past the file holds, if there was no room for all that was asked for.
    pub shortened_to_ns: Option<u64>,
    /// How many events are known to be missing.
    pub lost: u64,
    /// How many of those are calls that found their ring full.
    pub dropped: u64,
    /// Whether more may be missing than that.
    pub incomplete: bool,
    /// Whether recording or writing failed anywhere. The user has been told why.
    pub failed: bool,
    /// Whether a capture has zeroed new device memory, because it could not store what that held.
    pub has_zeroed: bool,
    /// Whether a capture has stopped at its size limit.
    pub is_full: bool,
    /// Why a capture cannot be replayed to its end.
    pub obstacles: Vec<String>,
}

pub fn send(mut pipe: impl Write, message: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    pipe.write_all(&line)?;
    pipe.flush()
}

/// The next message, or `None` once the other side has gone.
pub fn receive<T: DeserializeOwned>(pipe: &mut impl BufRead) -> Option<T> {
    let mut line = String::new();
    pipe.read_line(&mut line).ok()?;
    serde_json::from_str(&line).ok()
}
