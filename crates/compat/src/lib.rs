//! Stand-ins for older tools: their flags, variables and files, over gpureel's recorder and formats.
//! `docs/compatibility.md` lists each way in which one differs from its original.
//!
//! Internal to gpureel, whose command is the [`Host`].
#![forbid(unsafe_code)]

mod generator;
mod hiptracer;
mod install;
mod log;
mod rocprof;
mod rpt;
mod rtg_tracer;
mod tracesmith;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use gpureel_format::Reel;
use gpureel_memtrace::counters::Metric;
use gpureel_output::Request;
use gpureel_recorder::RecordOptions;

/// The line for `gpureel compat` in the command's help.
pub const ABOUT: &str = "Stand in for an older tool: hiptracer, rtg_tracer, rpt, rocprof or tracesmith-cli";

/// How a stand-in wants its program recorded.
#[derive(Default)]
pub struct Setup {
    /// What to record.
    pub options: RecordOptions,
    /// Whether the program gets a simulated GPU.
    pub simulate: bool,
    /// Whether its kernels are instrumented.
    pub memtrace: bool,
    /// What instrumentation is to count over each launch.
    pub counters: Vec<&'static Metric>,
}

/// What a stand-in needs of the command that runs it.
pub trait Host {
    /// Records a program into a temporary file that `convert` is then given. It
    /// exits as the program did.
    fn record(
        &self,
        setup: Setup,
        program: Program,
        convert: &dyn Fn(&Reel) -> Result<()>,
    ) -> Result<ExitCode>;
    /// The library that records, in a private directory whose files can be run.
    fn library(&self) -> Result<PathBuf>;
    /// An error that says that something cannot be done on this machine.
    fn unavailable(&self, why: String) -> anyhow::Error;
    /// Prints a line of commentary.
    fn say(&self, message: &str);
}

/// A program to record.
#[derive(clap::Args, Clone, Default)]
pub struct Program {
    /// Record this running process, whose copy of our library has started us
    #[arg(long, value_name = "PID", hide = true)]
    pub adopt: Option<u32>,
    /// The program to run, and its arguments
    #[arg(value_name = "PROGRAM", trailing_var_arg = true)]
    pub command: Vec<OsString>,
}

impl Program {
    /// An output that is overwritten without asking, as the original tools do, unless the command line names it.
    fn output_request(&self, path: &Path) -> Request {
        Request::new(path, true).protecting_command(&self.command)
    }
}

/// A stand-in, with its arguments.
#[derive(clap::Subcommand)]
#[allow(private_interfaces, reason = "only clap makes these")]
pub enum Tool {
    /// Write a link for each stand-in into a directory, with libhiptracer.so and rtg_tracer.so
    Install(install::Args),
    /// Capture a HIP program into HIPTracer's SQLite database
    Hiptracer(hiptracer::Args),
    /// Trace a HIP program into rtg_tracer's text, as its RTG_* variables and HCC_PROFILE say
    #[command(name = "rtg_tracer")]
    RtgTracer(Program),
    /// Turn rtg_tracer's text, or any trace, into Chrome JSON
    #[command(alias = "rocm-timeline-generator.py")]
    RocmTimelineGenerator(generator::Args),
    /// Summarise an HCC_PROFILE=2 log, or any trace, by resource
    Rpt(rpt::Args),
    /// Trace a HIP program into the CTF plugin's folder
    Rocprof(rocprof::Args),
    /// Record, view and describe TraceSmith's SBT files
    TracesmithCli(tracesmith::Args),
}

/// The names by which a link to the command is a stand-in.
pub const LINKS: [&str; 6] = [
    "hiptracer",
    "rocm-timeline-generator",
    "rocm-timeline-generator.py",
    "rpt",
    "rocprof",
    "tracesmith-cli",
];

impl Tool {
    /// Runs it.
    pub fn run(self, host: &dyn Host) -> Result<ExitCode> {
        let fine = |()| ExitCode::SUCCESS;
        match self {
            Tool::Install(args) => install::run(&args, host).map(fine),
            Tool::Hiptracer(args) => hiptracer::run(args, host),
            Tool::RtgTracer(program) => rtg_tracer::run(program, host),
            Tool::RocmTimelineGenerator(args) => generator::run(&args, host).map(fine),
            Tool::Rpt(args) => rpt::run(args, host).map(fine),
            Tool::Rocprof(args) => rocprof::run(args, host),
            Tool::TracesmithCli(args) => tracesmith::run(args, host),
        }
    }
}

/// A variable, unless it is unset or empty.
fn variable(name: &str) -> Option<String> {
    std::env::var_os(name).map(|value| value.to_string_lossy().into_owned()).filter(|value| !value.is_empty())
}

/// A variable that is true if it starts with `t`, `y` or a digit other than 0.
fn switch(name: &str) -> Option<bool> {
    variable(name).map(|value| value.starts_with(|first| matches!(first, 't' | 'T' | 'y' | 'Y' | '1'..='9')))
}
