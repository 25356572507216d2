//! Runs programs on the simulated GPU.

use std::collections::BTreeMap;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::{fmt, fs};

use gpureel_test_support::Stack;

/// Far longer than any run here takes, even on a busy machine.
const HANG_SECONDS: &str = "120";

/// A ROCm stack and an architecture.
#[derive(Clone, Copy)]
pub struct Gpu {
    pub stack: &'static Stack,
    pub architecture: &'static str,
    pub devices: u32,
}

impl Gpu {
    pub fn all() -> impl Iterator<Item = Gpu> {
        Stack::pairs().map(|(stack, architecture)| Gpu { stack, architecture, devices: 1 })
    }

    /// One for each stack, for what has nothing to do with the architecture.
    pub fn of_each_stack() -> impl Iterator<Item = Gpu> {
        Gpu::all().filter(|gpu| gpu.architecture == "gfx90a")
    }

    pub fn times(self, devices: u32) -> Gpu {
        Gpu { devices, ..self }
    }

    pub fn has_rocm_6(self) -> bool {
        !self.stack.name.starts_with("5.")
    }

    pub fn has_rocm_7(self) -> bool {
        self.has_rocm_6() && !self.stack.name.starts_with("6.")
    }

    pub fn hiprtc_program(self) -> PathBuf {
        // Up to ROCm 5.2, hiprtc is part of HIP's own library.
        let apart = self.stack.libraries.join("libhiprtc.so").exists();
        let flags = ["--cuda-host-only", if apart { "-lhiprtc" } else { "-lamdhip64" }];
        self.stack.compile(include_str!("programs/hiprtc.hip"), "gfx90a", &flags)
    }

    pub fn hip_program(self) -> PathBuf {
        self.stack.compile(include_str!("programs/hip.hip"), self.architecture, &[])
    }

    /// Runs a function of `programs/hip.hip`.
    pub fn hip(self, case: &str) -> Run {
        self.run(&self.hip_program(), &[case])
    }

    /// Runs a function of `programs/hsa.hip`.
    pub fn hsa(self, case: &str) -> Run {
        let flags = ["--cuda-host-only", "-lhsa-runtime64"];
        self.run(&self.stack.compile(include_str!("programs/hsa.hip"), self.architecture, &flags), &[case])
    }

    /// Runs a case of `tests/gpu/workloads/cases.cu`.
    pub fn workload(self, case: &str) -> Run {
        self.run(&self.stack.workload("cases", self.architecture, &[]), &[case])
    }

    pub fn example(self, name: &str) -> Run {
        self.run(&self.stack.example(name, self.architecture), &[])
    }

    pub fn run(self, program: &Path, arguments: &[&str]) -> Run {
        let flags = format!("run --sim={} --sim-devices {} --", self.architecture, self.devices);
        Run::of(gpureel(&flags).arg(program).args(arguments)).on(self)
    }
}

/// A program, under a time limit.
pub fn limited(program: impl AsRef<Path>) -> Command {
    let mut command = Command::new("timeout");
    command.args(["--signal=KILL", HANG_SECONDS]).arg(program.as_ref());
    command
}

/// gpureel, with arguments that are separated by spaces, under a time limit. `~` is a space within one.
pub fn gpureel(arguments: &str) -> Command {
    let mut command = limited(env!("CARGO_BIN_EXE_gpureel"));
    command
        .args(arguments.split(' ').map(|word| word.replace('~', " ")))
        .env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"))
        // A replay finds the fetched releases of ROCm there.
        .env("CONDA_PREFIX", gpureel_test_support::rocm_prefixes());
    command
}

/// A program that has ended.
pub struct Run {
    command: String,
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
    pub log: String,
}

impl Run {
    /// Runs it in a folder of its own, which takes any core dump away with it.
    pub fn of(command: &mut Command) -> Run {
        let folder = tempfile::tempdir().unwrap();
        let output = command.current_dir(&folder).env("GPUREEL_SIM_LOG", "log").output().unwrap();
        Run {
            command: format!("{:?}", Vec::from_iter(command.get_args().skip(3))),
            status: output.status,
            stdout: String::from_utf8_lossy(&output.stdout).into(),
            stderr: String::from_utf8_lossy(&output.stderr).into(),
            log: fs::read_to_string(folder.path().join("log")).unwrap_or_default(),
        }
    }

    /// Names the stack in the messages of failures.
    pub fn on(self, gpu: Gpu) -> Run {
        Run { command: format!("ROCm {}: {}", gpu.stack.name, self.command), ..self }
    }

    #[track_caller]
    pub fn prints(self, stdout: &str) -> Run {
        assert!(self.status.success() && self.stdout == stdout, "expected {stdout:?} from {self}");
        self
    }

    #[track_caller]
    pub fn passes(self) -> Run {
        self.prints("ok\n")
    }

    #[track_caller]
    pub fn aborts_saying(self, words: &str) -> Run {
        let aborted = self.status.signal() == Some(libc::SIGABRT);
        assert!(aborted && self.stderr.contains(words), "expected an abort and {words:?} from {self}");
        self
    }

    /// The log's lines of one kind.
    pub fn logged(&self, kind: &str) -> Vec<BTreeMap<&str, &str>> {
        let words =
            |line| BTreeMap::from_iter(str::split(line, ' ').map(|word| word.split_once('=').unwrap()));
        self.log.lines().map(words).filter(|line| line["kind"] == kind).collect()
    }
}

impl fmt::Display for Run {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}: {}\n{}{}", self.command, self.status, self.stdout, self.stderr)
    }
}
