//! The process that the user started. It stands in for the program towards the shell.

mod signals;

use std::collections::VecDeque;
use std::ffi::{OsString, c_int};
use std::io::{self, BufReader};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::{Duration, Instant};

use gpureel_ring::handover::SOCKET_VARIABLE;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions};

pub use self::signals::{exit_as, tidy_before_dying};
use crate::protocol::{self, Answer, Exit, News, Order, Outcome, Ready, RecordingJob, Refusal, Report};
use crate::recorder::procfs::Identity;

const EXIT_POLL: Duration = Duration::from_millis(20);
/// A signal that arrives this soon after the program's end is taken for the one that ended it.
const SAME_SIGNAL: Duration = Duration::from_millis(100);

/// Why a program was not run.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The recorder would not begin.
    #[error("the recorder would not begin")]
    Refused(Refusal),
    /// The program could not be started.
    #[error("cannot start the program")]
    Program(#[source] io::Error),
    /// The recorder could not.
    #[error("cannot start the recorder")]
    Recorder(#[from] io::Error),
}

/// What became of the recording of a program that has been run.
#[derive(Debug)]
pub enum Finished {
    /// The recorder finished.
    Recorded(Outcome),
    /// It died.
    RecorderDied {
        /// Whether it had begun the file.
        file_written: bool,
    },
    /// The user would not wait for it, and it carries on alone.
    Left,
}

enum Wakeup {
    Signal(c_int),
    ProgramEnded,
    Report(Report),
    RecorderEnded,
}

/// Runs the job's command, with `environment` added to ours, and waits for it and for its file.
/// `recorder` is a command that calls [`serve`](crate::serve).
pub fn supervise(
    job: &RecordingJob,
    environment: &[(&str, OsString)],
    recorder: Command,
    on_news: impl FnMut(News),
) -> Result<(ExitStatus, Finished), Error> {
    let (waker, wakeups) = mpsc::channel();
    let mut caught = signals::catch(job.has_signalled_window() || job.options.last_ns.is_some())?;
    let mut recorder = Recorder::start(job, recorder, waker.clone())?;

    let (name, arguments) =
        job.command.split_first().ok_or(Error::Program(io::ErrorKind::NotFound.into()))?;
    let mut program = Command::new(name);
    program.args(arguments).envs(environment.iter().cloned()).env(SOCKET_VARIABLE, &recorder.ready.socket);
    signals::restore_in(&mut program);
    let program = match program.spawn() {
        Ok(program) => program,
        Err(error) => {
            recorder.order(Order::Ended(Exit::Unknown));
            recorder.child.wait()?;
            return Err(Error::Program(error));
        }
    };
    recorder.order(Order::Started { pid: program.id() });

    let pid = Pid::from_child(&program);
    let on_end = waker.clone();
    thread::spawn(move || {
        // The program is left unreaped, so that its pid cannot be another's when a signal is forwarded.
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
        let _ = rustix::io::retry_on_intr(|| rustix::process::waitid(WaitId::Pid(pid), options));
        on_end.send(Wakeup::ProgramEnded)
    });
    thread::spawn(move || caught.forever().try_for_each(|signal| waker.send(Wakeup::Signal(signal))));

    let (status, finished) = watch(job, program, &mut recorder, &wakeups, on_news)?;
    recorder.tidy_up(job.output.as_ref(), &finished);
    Ok((status, finished))
}

/// Starts a recorder for a process that is already running, and gives the name of its socket. The recorder
/// finishes the file by itself when that process has ended.
pub fn adopt(job: &RecordingJob, recorder: Command, pid: u32) -> Result<String, Error> {
    let mut recorder = Recorder::start(job, recorder, mpsc::channel().0)?;
    recorder.order(Order::Started { pid });
    Ok(recorder.ready.socket)
}

/// The same, but stays until the file is finished. `ready` is given the socket's name. The recording ends
/// when the process does, or as soon as `is_exiting` says that it is about to.
pub fn attend(
    job: &RecordingJob,
    recorder: Command,
    pid: u32,
    ready: impl FnOnce(&str) -> io::Result<()>,
    mut is_exiting: impl FnMut() -> bool,
    mut on_news: impl FnMut(News),
) -> Result<Finished, Error> {
    let (waker, wakeups) = mpsc::channel();
    let process = Identity::of(pid);
    let mut recorder = Recorder::start(job, recorder, waker)?;
    recorder.order(Order::Started { pid });
    ready(&recorder.ready.socket)?;
    let mut has_ended = false;
    let mut file_written = false;
    loop {
        match wakeups.recv_timeout(EXIT_POLL) {
            Ok(Wakeup::Report(Report::News(news))) => on_news(news),
            Ok(Wakeup::Report(Report::Writing)) => file_written = true,
            Ok(Wakeup::Report(Report::Done(outcome))) => return Ok(Finished::Recorded(outcome)),
            Ok(_) => {
                let finished = Finished::RecorderDied { file_written };
                recorder.tidy_up(job.output.as_ref(), &finished);
                return Ok(finished);
            }
            Err(_) => {}
        }
        if !has_ended && (is_exiting() || !process.is_running()) {
            has_ended = true;
            recorder.order(Order::Ended(Exit::Unknown));
        }
    }
}

/// A recorder for a part of this process's own run. If the process ends first, it finishes the file by itself.
pub struct SelfRecorder {
    recorder: Recorder,
    wakeups: Receiver<Wakeup>,
    output: PathBuf,
}

impl SelfRecorder {
    /// Starts the recorder.
    pub fn begin(job: &RecordingJob, recorder: Command) -> Result<SelfRecorder, Error> {
        let (waker, wakeups) = mpsc::channel();
        let mut recorder = Recorder::start(job, recorder, waker)?;
        recorder.order(Order::Started { pid: std::process::id() });
        Ok(SelfRecorder { recorder, wakeups, output: job.output.clone().into() })
    }

    /// The name of its socket.
    pub fn socket(&self) -> &str {
        &self.recorder.ready.socket
    }

    /// Has the file finished, and waits for that.
    pub fn finish(mut self, mut on_news: impl FnMut(News)) -> Finished {
        self.recorder.order(Order::Ended(Exit::Unknown));
        let mut file_written = false;
        let finished = loop {
            match self.wakeups.recv() {
                Ok(Wakeup::Report(Report::News(news))) => on_news(news),
                Ok(Wakeup::Report(Report::Writing)) => file_written = true,
                Ok(Wakeup::Report(Report::Done(outcome))) => break Finished::Recorded(outcome),
                _ => break Finished::RecorderDied { file_written },
            }
        };
        // This fails if the program reaps its children itself.
        let _ = self.recorder.child.wait();
        self.recorder.tidy_up(&self.output, &finished);
        finished
    }
}

fn watch(
    job: &RecordingJob,
    mut program: Child,
    recorder: &mut Recorder,
    wakeups: &Receiver<Wakeup>,
    mut on_news: impl FnMut(News),
) -> io::Result<(ExitStatus, Finished)> {
    let mut ended: Option<(ExitStatus, Instant)> = None;
    let mut recorder_died = false;
    let mut asked_to_finish = false;
    let mut file_written = false;
    // For each signal that is still to come, whether it starts the window.
    let mut awaited_signals = VecDeque::new();
    if job.starts_on_signal {
        awaited_signals.push_back(true);
    }
    if job.stops_on_signal {
        awaited_signals.push_back(false);
    }
    if let Some(&to_start) = awaited_signals.front() {
        on_news(News::AwaitingSignal { to_start });
    }
    if job.options.last_ns.is_some() {
        on_news(News::TakingSnapshots);
    }
    for wakeup in wakeups {
        match (wakeup, ended) {
            (Wakeup::Report(Report::News(news)), _) => on_news(news),
            (Wakeup::Report(Report::Done(outcome)), _) => {
                return Ok((program.wait()?, Finished::Recorded(outcome)));
            }
            (Wakeup::Report(Report::Writing), _) => file_written = true,
            (Wakeup::RecorderEnded, _) => recorder_died = true,
            (Wakeup::ProgramEnded, _) => {
                let status = program.wait()?;
                ended = Some((status, Instant::now()));
                recorder.order(Order::Ended(match status.signal() {
                    Some(signal) => Exit::Signal(signal as u32),
                    None => Exit::Status(status.code().unwrap_or_default() as u32),
                }));
                // A recorder that was stopped would never finish the file.
                signal(&recorder.child, Signal::CONT);
            }
            (Wakeup::Signal(libc::SIGUSR1), _) if job.options.last_ns.is_some() => {
                recorder.order(Order::Snapshot)
            }
            (Wakeup::Signal(libc::SIGUSR1), _) => {
                if let Some(to_start) = awaited_signals.pop_front() {
                    recorder.order(Order::Signal { to_start });
                }
                if let Some(&to_start) = awaited_signals.front() {
                    on_news(News::AwaitingSignal { to_start });
                }
            }
            (Wakeup::Signal(libc::SIGTERM), None) => signal(&program, Signal::TERM),
            (Wakeup::Signal(libc::SIGHUP), None) => signal(&program, Signal::HUP),
            // The terminal sends the others to the program itself.
            (Wakeup::Signal(_), None) => {}
            (Wakeup::Signal(_), Some((_, at))) if at.elapsed() < SAME_SIGNAL => {}
            (Wakeup::Signal(_), Some((status, _))) if asked_to_finish => {
                return Ok((status, Finished::Left));
            }
            (Wakeup::Signal(_), Some(_)) => {
                asked_to_finish = true;
                recorder.order(Order::Finish);
            }
        }
        if recorder_died && ended.is_some() {
            break;
        }
    }
    Ok((program.wait()?, Finished::RecorderDied { file_written }))
}

fn signal(child: &Child, signal: Signal) {
    // A child that has changed its user may refuse, as it would have refused the sender.
    let _ = rustix::process::kill_process(Pid::from_child(child), signal);
}

struct Recorder {
    child: Child,
    orders: ChildStdin,
    ready: Ready,
}

impl Recorder {
    fn start(job: &RecordingJob, mut command: Command, waker: Sender<Wakeup>) -> Result<Recorder, Error> {
        command.env_remove("LD_PRELOAD").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        // SAFETY: between fork and exec the closure calls only `setsid`, which is async-signal-safe.
        unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
        let mut child = command.spawn()?;
        let gone = || io::Error::other("it ended at once");
        let (mut orders, reports) = child.stdin.take().zip(child.stdout.take()).ok_or_else(gone)?;
        let mut reports = BufReader::new(reports);

        protocol::send(&mut orders, job)?;
        let ready = protocol::receive::<Answer>(&mut reports).ok_or_else(gone)?;
        let ready = match ready {
            Ok(ready) => ready,
            Err(refusal) => {
                // A recorder that refuses ends at once, and is reaped here.
                let _ = child.wait();
                return Err(Error::Refused(refusal));
            }
        };
        thread::spawn(move || {
            while let Some(report) = protocol::receive(&mut reports) {
                waker.send(Wakeup::Report(report))?;
            }
            waker.send(Wakeup::RecorderEnded)
        });
        Ok(Recorder { child, orders, ready })
    }

    /// Removes what a recorder leaves if it is killed before its recording has the output's name.
    fn tidy_up(&self, output: &Path, finished: &Finished) {
        if !matches!(finished, Finished::RecorderDied { file_written: false }) {
            return;
        }
        if let Some(draft) = &self.ready.draft {
            let _ = std::fs::remove_file(draft);
        } else if self.ready.created && output.metadata().is_ok_and(|file| file.len() == 0) {
            // An empty file would only be in the next recording's way.
            let _ = std::fs::remove_file(output);
        }
    }

    fn order(&mut self, order: Order) {
        // If the recorder has died, the end of its reports says so.
        let _ = protocol::send(&mut self.orders, &order);
    }
}
