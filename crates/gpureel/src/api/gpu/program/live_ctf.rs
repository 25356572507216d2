//! `trace --format ctf`: the recorder writes a hidden `.reel` in the directory, and a thread converts what that gains.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{io, thread};

use anyhow::{Context, Result};
use gpureel_analysis::Overview;
use gpureel_format::Reel;
use gpureel_formats::export::Ctf;
use gpureel_output::{FileId, LiveDirectory, Request};
use gpureel_recorder::naming;

use super::{Conversion, ProgramRecording};
use crate::api::caller::Caller;

/// The recorder writes once a second.
const FOLLOW_PERIOD: Duration = Duration::from_millis(500);
/// CTF's readers pass over hidden files. If the command is killed, the recorder still finishes this one.
const RECORDING: &str = ".recording.reel";

/// Has `record` make the recording, and converts it as it grows.
pub fn record_into_ctf<T>(
    mut program: ProgramRecording,
    caller: &Caller,
    record: impl FnOnce(ProgramRecording, Conversion<'_>) -> Result<T>,
) -> Result<T> {
    let path = program.output_path("ctf");
    let request = Request::new(&path, program.options.overwrite).protecting_command(&program.command);
    let directory = Ctf::claim(&request).with_context(|| format!("cannot write {}", path.display()))?;
    let recording = path.join(RECORDING);
    program.output = Some(naming::literal(&recording));
    let mut converter = Converter {
        directory: &directory,
        path: &path,
        leftover: File::open(&recording).ok(),
        recording,
        trace: None,
    };

    thread::scope(|scope| {
        let (finish, finished) = mpsc::channel::<()>();
        let follower = scope.spawn(move || {
            let mut outcome = Ok(());
            while outcome.is_ok() && finished.recv_timeout(FOLLOW_PERIOD) == Err(RecvTimeoutError::Timeout) {
                outcome = converter.catch_up(false);
            }
            (converter, outcome)
        });
        let conversion = move || {
            drop(finish);
            let (mut converter, outcome) =
                follower.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            let outcome = outcome.and_then(|()| converter.catch_up(true));
            converter.conclude(outcome, caller);
        };
        record(program, Box::new(conversion))
    })
}

struct Converter<'a> {
    directory: &'a LiveDirectory,
    path: &'a Path,
    recording: PathBuf,
    /// The recording of an earlier command that was killed. It is held open, so that no new file can take its inode.
    leftover: Option<File>,
    /// `None` until the recording is known to be wanted.
    trace: Option<Ctf>,
}

impl Converter<'_> {
    /// Opens this run's recording, if it has begun.
    fn open(&self) -> Result<Option<Reel>> {
        if let Some(leftover) = &self.leftover
            && FileId::at(&self.recording) == Some(FileId::of(&leftover.metadata()?))
        {
            return Ok(None);
        }
        match Reel::open(&self.recording) {
            Err(gpureel_format::Error::TooShort(_)) => Ok(None),
            Err(gpureel_format::Error::Io(error)) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            opened => Ok(Some(opened?)),
        }
    }

    fn catch_up(&mut self, has_ended: bool) -> Result<()> {
        let Some(reel) = self.open()? else { return Ok(()) };
        if self.trace.is_none() {
            if self.directory.has_earlier_export() && !is_worth_an_earlier_export(&reel, has_ended)? {
                return Ok(());
            }
            self.directory.remove_earlier_export()?;
        }
        Ok(self.trace.get_or_insert_with(|| Ctf::new(self.path)).follow(&reel)?)
    }

    fn conclude(self, outcome: Result<()>, caller: &Caller) {
        let path = self.path.display();
        if let Err(error) = outcome {
            let recording = self.recording.display();
            return caller
                .say(format_args!("cannot write {path}: {error:#}; the recording is kept in {recording}"));
        }
        if self.trace.is_some() {
            caller.say(format_args!("wrote {path}; next: `babeltrace2 {path}`"));
        } else if self.directory.has_earlier_export() {
            caller.say(format_args!("{path} still holds what it held before"));
        }
        if self.open().is_ok_and(|recording| recording.is_some()) {
            let _ = fs::remove_file(&self.recording);
        }
    }
}

/// The recorder has the same rule for an old file: it takes GPU work, or else a run that ends with no error.
fn is_worth_an_earlier_export(reel: &Reel, has_ended: bool) -> Result<bool> {
    let Overview { counts, exit_status, signal, .. } = Overview::of(reel)?;
    let has_work =
        [counts.launches, counts.kernels, counts.memcpys, counts.memsets].iter().any(|&count| count > 0);
    let has_error =
        counts.failed_calls > 0 || exit_status.is_some_and(|status| status != 0) || signal.is_some();
    Ok(has_work || has_ended && !has_error)
}
