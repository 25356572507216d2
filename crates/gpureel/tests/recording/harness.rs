//! Runs the real command in a directory of its own.

use std::ffi::OsStr;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use gpureel_format::event::{Call, Event, Kernel};
use gpureel_format::{ProcessId, Reel, Select};
use rustix::process::{Pid, Signal};
use tempfile::TempDir;

use crate::guest::{self, Guest};

/// The output that tests name.
pub const FILE: &str = "out.reel";

pub struct Site(pub TempDir);

impl Site {
    pub fn new() -> Site {
        Site(tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Any program, set up to run here.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(self.0.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command.env("XDG_CACHE_HOME", self.path("cache")).env("TMPDIR", self.0.path());
        command.env_remove("CUDA_INJECTION64_PATH");
        // Tests that run in a shell's background, or under nohup, have these ignored.
        let heed = || {
            for signal in [libc::SIGINT, libc::SIGQUIT, libc::SIGHUP] {
                // SAFETY: the default disposition runs no code.
                unsafe { libc::signal(signal, libc::SIG_DFL) };
            }
            Ok(())
        };
        // SAFETY: `signal` may be called between fork and exec.
        unsafe { command.pre_exec(heed) };
        command
    }

    /// `gpureel`, with arguments that hold no spaces.
    pub fn gpureel(&self, arguments: &str) -> Command {
        let mut command = self.program(env!("CARGO_BIN_EXE_gpureel"));
        command.args(arguments.split_whitespace());
        command
    }

    /// The command that records `guest` into [`FILE`].
    pub fn recording(&self, subcommand_and_flags: &str, guest: Guest) -> Command {
        let mut command = self.gpureel(subcommand_and_flags);
        command.args(["-o", FILE, "--"]).args(guest::command(guest));
        command
    }

    pub fn reel(&self) -> Reel {
        Reel::open(self.path(FILE)).unwrap()
    }

    /// Waits for a file that is being written to open and to meet a condition.
    pub fn reel_once(&self, ready: impl Fn(&Reel) -> bool) -> Reel {
        eventually(|| Reel::open(self.path(FILE)).ok().filter(&ready))
    }
}

/// Records a guest that is to end well.
pub fn record(subcommand_and_flags: &str, guest: Guest) -> (Reel, Ended) {
    let site = Site::new();
    let ended = run(&mut site.recording(subcommand_and_flags, guest)).expect_status(0);
    (site.reel(), ended)
}

pub fn run(command: &mut Command) -> Ended {
    Running::start(command).finish()
}

pub struct Running(pub Child);

impl Running {
    pub fn start(command: &mut Command) -> Running {
        Running(command.spawn().unwrap())
    }

    /// Starts a guest, and waits until it has reached its [`guest::pause`].
    pub fn until_pause(command: &mut Command) -> Running {
        let mut running = Running::start(command);
        running.await_pause();
        running
    }

    pub fn await_pause(&mut self) {
        assert_eq!(read_line(self.0.stdout.as_mut().unwrap()), "ready\n");
    }

    pub fn resume(&mut self) {
        self.0.stdin.as_mut().unwrap().write_all(b"\n").unwrap();
    }

    pub fn signal(&self, signal: Signal) {
        rustix::process::kill_process(Pid::from_child(&self.0), signal).unwrap();
    }

    /// Signals the recorder, which is the one child of this command that has a session of its own.
    pub fn signal_recorder(&self, signal: Signal) {
        let parent = self.0.id().to_string();
        let recorder = fs::read_dir("/proc").unwrap().flatten().find_map(|entry| {
            let stat = fs::read_to_string(entry.path().join("stat")).ok()?;
            let pid = stat.split_once(' ')?.0;
            let fields = stat.rsplit_once(") ")?.1.split(' ');
            let fields: Vec<_> = fields.collect();
            (fields[1] == parent && fields[3] == pid).then(|| Pid::from_raw(pid.parse().ok()?))?
        });
        rustix::process::kill_process(recorder.unwrap(), signal).unwrap();
    }

    /// Resumes the guest from any pause, and waits for the command.
    pub fn finish(self) -> Ended {
        let output = self.0.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Ended { status: output.status, stdout: text(output.stdout), stderr: text(output.stderr) }
    }
}

/// Reads one line and no more.
pub fn read_line(pipe: impl std::io::Read) -> String {
    let mut line = String::new();
    BufReader::with_capacity(1, pipe).read_line(&mut line).unwrap();
    line
}

#[derive(Debug)]
pub struct Ended {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Ended {
    #[track_caller]
    pub fn expect_status(self, status: i32) -> Ended {
        assert_eq!(self.status.code(), Some(status), "{self:?}");
        self
    }

    #[track_caller]
    pub fn says_once(&self, words: &str) {
        assert_eq!(self.stderr.matches(words).count(), 1, "{words:?} in {self:?}");
    }

    /// Checks that there was one message, and that it holds all of these.
    #[track_caller]
    pub fn says_only(&self, phrases: &[&str]) {
        assert_eq!(self.stderr.lines().count(), 1, "{self:?}");
        for words in phrases.iter() {
            assert!(self.stderr.contains(words), "{words:?} in {self:?}");
        }
    }
}

#[track_caller]
pub fn eventually<T>(mut found: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = found() {
            return found;
        }
        assert!(began.elapsed() < Duration::from_secs(60), "it never happened");
        std::thread::sleep(Duration::from_millis(5));
    }
}

fn events(reel: &Reel) -> impl Iterator<Item = (ProcessId, Event)> {
    reel.events(Select::default()).map(Result::unwrap)
}

pub fn calls(reel: &Reel) -> Vec<Call> {
    events(reel)
        .filter_map(|(_, event)| if let Event::Call(call) = event { Some(call) } else { None })
        .collect()
}

pub fn kernels(reel: &Reel) -> Vec<Kernel> {
    events(reel)
        .filter_map(|(_, event)| if let Event::Kernel(kernel) = event { Some(kernel) } else { None })
        .collect()
}

/// How many kernels each process has, in the order in which they attached.
pub fn kernels_by_process(reel: &Reel) -> Vec<usize> {
    let count =
        |id| events(reel).filter(|record| record.0 == id && matches!(record.1, Event::Kernel(_))).count();
    reel.facts().processes.iter().map(|process| count(process.id)).collect()
}

pub fn lost(reel: &Reel) -> u64 {
    reel.facts().losses.iter().map(|loss| loss.events).sum()
}

pub fn failures(reel: &Reel) -> Vec<String> {
    reel.facts().failures.iter().map(|failure| reel.text(failure.message).into()).collect()
}

pub fn obstacles(reel: &Reel) -> Vec<String> {
    reel.facts().obstacles.iter().map(|obstacle| reel.text(obstacle.reason).into()).collect()
}
