//! Recording part of this process's own run.

use std::path::{Path, PathBuf};
use std::process::{self, Command};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{LazyLock, OnceLock};
use std::{env, fmt};

use gpureel_recorder::{Finished, Hooks, News, RecordingJob, Refusal, SelfRecorder, naming};
use gpureel_ring::control::{Denial, Request};

use super::command::command;
use crate::api::error::exists;
use crate::api::{Error, ErrorKind, Mode, RecordOptions, Result};

static LOADED: OnceLock<Hooks> = OnceLock::new();
/// The pid of the process that is recording or preparing to, or 0. A fork child reads its parent's as 0.
static BUSY: AtomicU32 = AtomicU32::new(0);

/// What a recording has written.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Recorded {
    /// The file, with its name's patterns filled in.
    pub path: PathBuf,
    /// How many kernels ran.
    pub kernels: u64,
    /// How many copies.
    pub memcpys: u64,
    /// What the file lacks, and why a capture cannot be replayed. It is empty if all is well.
    pub problems: Vec<String>,
}

/// The library, if the command has preloaded it or this process has loaded it.
pub(super) fn hooks() -> Option<Hooks> {
    static PRELOADED: LazyLock<Option<Hooks>> = LazyLock::new(Hooks::preloaded);
    LOADED.get().copied().or_else(|| *PRELOADED)
}

fn load() -> Result<Hooks> {
    if let Some(hooks) = hooks() {
        return Ok(hooks);
    }
    let has_amd = gpureel_runner::machine::has_amd_driver() || gpureel_runner::is_simulated();
    let library =
        gpureel_runner::recording_library().map_err(|why| Error::new(ErrorKind::Unavailable, why))?;
    let hooks = Hooks::load(&library, has_amd).map_err(|why| Error::new(ErrorKind::Unavailable, why))?;
    Ok(*LOADED.get_or_init(|| hooks))
}

fn denied(denial: Denial) -> Error {
    match denial {
        Denial::TooLate(why) => Error::new(
            ErrorKind::TooLate,
            format!("{why}; prepare for the recording before the GPU's first use"),
        ),
        Denial::Cannot(why) => Error::new(ErrorKind::Unavailable, why),
    }
}

/// The right to give the library orders, which one recording at a time has.
struct RecordingLock;

impl RecordingLock {
    fn acquire() -> Result<RecordingLock> {
        match BUSY.swap(process::id(), Ordering::Acquire) == process::id() {
            true => Err(Error::new(ErrorKind::Usage, "this process is recording already; stop that first")),
            false => Ok(RecordingLock),
        }
    }

    /// Gives the library, and the process's time zero.
    fn prepare(&self, mode: Mode) -> Result<(Hooks, u64)> {
        let hooks = load()?;
        let request = if mode == Mode::Trace { Request::PrepareTrace } else { Request::PrepareCapture };
        Ok((hooks, hooks.ask(request, &[]).map_err(denied)?))
    }
}

impl Drop for RecordingLock {
    fn drop(&mut self) {
        BUSY.store(0, Ordering::Release);
    }
}

/// Does what has to come before the GPU's first use, if a recording is to start after it.
///
/// A capture needs this, since it has to know of every allocation and module; from here on the program runs
/// somewhat slower, and its new device memory is zeroed. A trace needs it on AMD, and not on NVIDIA.
///
/// The first call to this or to [`Recording::start`] sets environment variables for the vendors' libraries, so no
/// other thread should be using the environment.
pub fn prepare(mode: Mode) -> Result<()> {
    RecordingLock::acquire()?.prepare(mode).map(drop)
}

/// A recording of all of this process's threads, from its start until it is stopped or dropped.
///
/// A process has one at a time, and any number in turn.
///
/// ```no_run
/// # fn step() {}
/// use gpureel::{Mode, RecordOptions, Recording, ReplayOptions, Trace, Verdict};
///
/// gpureel::prepare(Mode::Capture)?;
/// for _ in 0..100 {
///     step();
/// }
///
/// let mut options = RecordOptions::default();
/// options.mode = Mode::Capture;
/// let recording = Recording::start("step.%r.reel", &options)?;
/// step();
/// let recorded = recording.stop()?;
///
/// assert_eq!(Trace::open(recorded.path)?.replay(&ReplayOptions::default())?.verdict, Verdict::Identical);
/// # Ok::<(), gpureel::Error>(())
/// ```
#[must_use = "a recording stops when it is dropped"]
pub struct Recording {
    path: PathBuf,
    pid: u32,
    running: Option<Running>,
}

struct Running {
    hooks: Hooks,
    recorder: SelfRecorder,
    _lock: RecordingLock,
}

impl Recording {
    /// Starts to record into a file, in whose name `%h` is the host, `%p` the pid and `%r` the rank.
    pub fn start(path: impl AsRef<Path>, options: &RecordOptions) -> Result<Recording> {
        let lock = RecordingLock::acquire()?;
        let pid = process::id();
        let path = naming::expand(path.as_ref(), pid);
        let unwritable = |why: &dyn fmt::Display| {
            Error::new(ErrorKind::Write, format!("cannot write {}: {why}", path.display()))
        };
        // The program may change its directory before it reads the file.
        let absolute = std::path::absolute(&path).map_err(|error| unwritable(&error))?;
        let mut recorder_command = Command::new(command()?);
        recorder_command.arg("recorder");
        let (hooks, origin) = lock.prepare(options.mode)?;
        let job = RecordingJob {
            command: env::args_os().collect(),
            output: absolute.clone().into(),
            options: options.clone(),
            keep_empty: true,
            origin: Some(origin),
            rank: gpureel_recorder::rank::own(),
            ..RecordingJob::default()
        };
        let recorder = SelfRecorder::begin(&job, recorder_command).map_err(|error| match error {
            gpureel_recorder::Error::Refused(Refusal::OutputExists) => exists(&path),
            gpureel_recorder::Error::Refused(Refusal::Unwritable(why)) => unwritable(&why),
            gpureel_recorder::Error::Refused(Refusal::Unsupported(why)) => {
                Error::new(ErrorKind::Unavailable, why)
            }
            other => Error::new(ErrorKind::Unavailable, anyhow::Error::new(other)),
        })?;
        match hooks.ask(Request::Start, recorder.socket().as_bytes()) {
            Ok(_) => {
                Ok(Recording { path: absolute, pid, running: Some(Running { hooks, recorder, _lock: lock }) })
            }
            Err(denial) => {
                recorder.finish(drop);
                Err(denied(denial))
            }
        }
    }

    /// The file, as an absolute path with its name's patterns filled in.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Stops, and waits for the GPU to finish the work that was issued and for the file to be written.
    pub fn stop(mut self) -> Result<Recorded> {
        self.finish()
    }

    fn finish(&mut self) -> Result<Recorded> {
        let Some(Running { hooks, recorder, _lock }) = self.running.take_if(|_| self.pid == process::id())
        else {
            // In a fork child, the threads and locks that these know of are gone.
            std::mem::forget(self.running.take());
            return Err(Error::new(
                ErrorKind::Usage,
                "only the process that started a recording can stop it",
            ));
        };
        // If recording has failed, the recorder says why.
        let _ = hooks.ask(Request::Stop, &[]);
        let mut problems = Vec::new();
        let mut unwritten = None;
        let finished = recorder.finish(|news| match news {
            News::Failure(why) => problems.push(why),
            News::WriteFailed(why) => unwritten = Some(why),
            _ => {}
        });
        let _ = hooks.ask(Request::Release, &[]);
        let (Finished::Recorded(outcome), None) = (finished, &unwritten) else {
            let why = unwritten.unwrap_or_else(|| "the recorder was killed".into());
            return Err(Error::new(
                ErrorKind::Write,
                format!("cannot finish {}: {why}", self.path.display()),
            ));
        };
        if outcome.lost > 0 {
            problems.push(format!("{} events were lost", outcome.lost));
        }
        if outcome.is_full {
            problems.push("it stopped at its size limit".into());
        } else if outcome.incomplete {
            problems.push("it is incomplete, and how much is missing is unknown".into());
        }
        problems.extend(
            outcome.obstacles.iter().map(|obstacle| format!("it cannot be replayed to its end: {obstacle}")),
        );
        Ok(Recorded { path: self.path.clone(), kernels: outcome.kernels, memcpys: outcome.copies, problems })
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        if self.running.is_some() {
            // Whoever wants to know calls `stop`.
            let _ = self.finish();
        }
    }
}

impl fmt::Debug for Recording {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Recording").field("path", &self.path).finish_non_exhaustive()
    }
}
