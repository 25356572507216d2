//! Records another program: one that is run for the purpose, or one whose preloaded library has asked for a recorder.

mod converted;
pub mod instrumentation;
mod live_ctf;

use std::ffi::OsString;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::process::{self, Command, ExitStatus};
use std::{env, fs, io};

use anyhow::{Context, Result, anyhow, bail};
use gpureel_memtrace::counters::Metric;
use gpureel_memtrace::log;
use gpureel_output::Request;
use gpureel_recorder::{Error, Finished, News, Outcome, RecordOptions, RecordingJob, Refusal, naming, rank};
use gpureel_ring::handover::{CPU_VARIABLE, EXACT_KERNELS_VARIABLE};
use gpureel_ring::{TRIGGER_VARIABLES, Trigger};
use gpureel_runner::{Environment, SimulatedGpus};

pub use self::converted::record_and_convert;
use self::instrumentation::Instrumentation;
pub use self::live_ctf::record_into_ctf;
use super::command::locate;
use crate::api::caller::Caller;
use crate::api::error::Unavailable;

/// What is done with a draft, once the recorder has finished it.
pub type Conversion<'a> = Box<dyn FnOnce() + 'a>;

/// The part of a run that is recorded.
#[derive(Default)]
pub struct Window {
    /// `None` is the program's start.
    pub start: Option<Trigger>,
    /// `None` is the program's exit.
    pub stop: Option<Trigger>,
}

/// A program, and how to record it.
#[derive(Default)]
pub struct ProgramRecording {
    /// The program and its arguments.
    pub command: Vec<OsString>,
    /// Its pid, if it is running already.
    pub adopt: Option<u32>,
    /// The file, as a pattern for [`naming::expand`]. Without one, it is named after the program.
    pub output: Option<PathBuf>,
    pub options: RecordOptions,
    pub window: Window,
    pub simulation: Option<SimulatedGpus>,
    /// How its kernels are instrumented, if they are.
    pub memtrace: Option<log::Options>,
    /// What instrumentation counts over each launch. With any of these, no accesses are kept.
    pub counters: Vec<&'static Metric>,
}

/// The program could not be started.
#[derive(Debug, thiserror::Error)]
#[error("cannot start the program")]
pub struct NotStarted(#[source] pub io::Error);

impl ProgramRecording {
    fn output_path(&self, extension: &str) -> PathBuf {
        if let Some(pattern) = &self.output {
            return naming::expand(pattern, self.adopt.unwrap_or_else(process::id));
        }
        let mut name = self.program().file_name().unwrap_or("run".as_ref()).to_owned();
        // A launcher runs the same command for every rank.
        if let Some((rank, _)) = rank::own() {
            name.push(format!(".rank{rank}"));
        }
        if let Some(pid) = self.adopt {
            name.push(format!(".{pid}"));
        }
        name.push(format!(".{extension}"));
        name.into()
    }

    fn instrumentation(&self) -> Option<log::Options> {
        if self.counters.is_empty() {
            self.memtrace.clone()
        } else {
            Some(log::Options::totals_only((1, u64::MAX)))
        }
    }

    pub fn program(&self) -> &Path {
        self.command[0].as_ref()
    }

    /// Checks the request, and gives what the recorder is to be told.
    pub fn job(&self) -> Result<RecordingJob> {
        let output = self.output_path("reel");
        if self.adopt.is_none() {
            let request = Request::new(&output, self.options.overwrite).protecting_command(&self.command);
            if let Err(error) = request.check_inputs() {
                bail!("cannot write {}: {error}; name another file with -o", output.display());
            }
        }
        let job = RecordingJob {
            command: self.command.clone(),
            output: output.into(),
            options: self.options.clone(),
            is_instrumented: self.instrumentation().is_some(),
            starts_on_signal: self.window.start == Some(Trigger::Signal),
            stops_on_signal: self.window.stop == Some(Trigger::Signal),
            ..RecordingJob::default()
        };
        if job.options.last_ns.is_some() && job.has_signalled_window() {
            bail!("--last takes SIGUSR1 for its snapshots; start and stop the window in another way");
        }
        Ok(job)
    }

    /// Runs the program, and waits for it and for its file.
    pub fn run(
        &self,
        job: &RecordingJob,
        caller: &Caller,
        on_news: impl FnMut(News),
    ) -> Result<(ExitStatus, Finished)> {
        let environment = simulated_environment(self.simulation, self.program(), caller)?;
        let mut environment = gpureel_runner::with_recording_library(environment)?;
        for (name, trigger) in TRIGGER_VARIABLES.into_iter().zip([&self.window.start, &self.window.stop]) {
            // An empty variable hides one that this process has inherited.
            if trigger.is_some() || env::var_os(name).is_some() {
                environment.push((name, trigger.as_ref().map(Trigger::to_string).unwrap_or_default().into()));
            }
        }
        if self.options.cpu || env::var_os(CPU_VARIABLE).is_some() {
            environment.push((CPU_VARIABLE, if self.options.cpu { "1" } else { "" }.into()));
        }
        if self.options.exact {
            environment.push((EXACT_KERNELS_VARIABLE, self.options.exact_kernels.join("\n").into()));
        }
        let log = self
            .instrumentation()
            .map(|options| Instrumentation::new(options, &mut environment))
            .transpose()?;

        let (status, mut finished) =
            gpureel_recorder::supervise(job, &environment, recorder(caller)?, on_news)
                .map_err(|error| explain(error, job))?;
        if let Some(log) = log
            && let Finished::Recorded(Outcome { file_bytes: Some(bytes), .. }) = &mut finished
        {
            let path = job.output.as_ref();
            let added = if self.counters.is_empty() {
                log.add_to_trace(path).context("no accesses were kept")
            } else {
                log.add_counters_to_trace(path, &self.counters, caller).context("no counters were kept")
            };
            if let Err(error) = added {
                caller.say(format_args!("{error:#}"));
            }
            *bytes = fs::metadata(&job.output).map_or(*bytes, |file| file.len());
        }
        Ok((status, finished))
    }
}

/// Starts a recorder for a running process, and gives the name of its socket. It finishes the file by itself.
pub fn adopt(job: &RecordingJob, pid: u32, caller: &Caller) -> Result<String> {
    gpureel_recorder::adopt(job, recorder(caller)?, pid).map_err(|error| explain(error, job))
}

/// Holds a running process back as it exits, for as long as this lives. Whatever runs after the process then finds the
/// output whole. Its library connects to a socket, and waits for that to close.
pub struct ExitHold {
    // The folder goes first, so that none is left when the process has gone.
    _folder: tempfile::TempDir,
    _connection: Option<UnixStream>,
    _listener: UnixListener,
}

/// Records a running process until it exits. `ready` is given the recorder's socket and the socket of the [`ExitHold`].
pub fn attend(
    job: &RecordingJob,
    pid: u32,
    caller: &Caller,
    ready: impl FnOnce(&str, &Path) -> io::Result<()>,
    on_news: impl FnMut(News),
) -> Result<(Finished, ExitHold)> {
    let recorder = recorder(caller)?;
    let attend = || {
        // TMPDIR may be too long a path for a socket.
        let folder = tempfile::tempdir_in("/tmp").or_else(|_| tempfile::tempdir())?;
        let exit_socket = folder.path().join("exit");
        let listener = UnixListener::bind(&exit_socket)?;
        listener.set_nonblocking(true)?;

        let mut connection = None;
        let is_exiting = || {
            connection = listener.accept().ok().map(|(stream, _)| stream);
            connection.is_some()
        };
        let ready = |socket: &str| ready(socket, &exit_socket);
        let finished = gpureel_recorder::attend(job, recorder, pid, ready, is_exiting, on_news)?;
        Ok((finished, ExitHold { _folder: folder, _connection: connection, _listener: listener }))
    };
    attend().map_err(|error| explain(error, job))
}

/// What gives a program these GPUs, if there are any. The user is told if it has no kernels for them.
pub fn simulated_environment(
    gpus: Option<SimulatedGpus>,
    program: &Path,
    caller: &Caller,
) -> Result<Environment> {
    let Some(gpus) = gpus else { return Ok(Environment::new()) };
    if let Some(why) = locate(program).and_then(|file| gpus.why_kernels_will_not_run(&file)) {
        caller.say(format_args!("{} {why}", program.display()));
    }
    Ok(gpus.environment()?)
}

/// Unpacks the library that records a program by itself, and gives its path.
pub fn standalone_library(caller: &Caller) -> Result<PathBuf> {
    let library = gpureel_runner::recording_library()?;
    // The library starts its recorder through a link beside it, so that the two are of one version.
    let new_link = library.with_extension(process::id().to_string());
    std::os::unix::fs::symlink(caller.command()?, &new_link)?;
    fs::rename(new_link, library.with_extension("gpureel"))?;
    Ok(library)
}

fn recorder(caller: &Caller) -> Result<Command> {
    let mut recorder = Command::new(caller.command()?);
    recorder.arg("recorder");
    Ok(recorder)
}

fn explain(error: Error, job: &RecordingJob) -> anyhow::Error {
    let output = Path::new(&job.output);
    match error {
        Error::Program(cause) => NotStarted(cause).into(),
        Error::Refused(Refusal::OutputExists) => {
            anyhow!("{} exists; overwrite it with --force, or name another file with -o", output.display())
        }
        Error::Refused(Refusal::Unwritable(why)) => {
            let lacks_folder = output.parent().is_some_and(|folder| !Path::new(".").join(folder).exists());
            let advice = if lacks_folder { "make its directory, or " } else { "" };
            anyhow!("cannot write {}: {why}; {advice}name another file with -o", output.display())
        }
        Error::Refused(Refusal::Unsupported(why)) => Unavailable(why).into(),
        Error::Recorder(_) => Unavailable(format!("{:#}", anyhow!(error))).into(),
    }
}
