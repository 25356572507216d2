//! `gpureel compat`, which is also what a link with a stand-in's name runs.

use std::env;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Result, ensure};
pub use gpureel_compat::ABOUT;
use gpureel_compat::{Host, LINKS, Program, Setup, Tool};
use gpureel_format::Reel;

use super::{recording, simulation};
use crate::api::error::Unavailable;
use crate::api::gpu::program::{ProgramRecording, record_and_convert};
use crate::cli::gpu::flags::InstrumentationFlags;
use crate::cli::status::Status;
use crate::cli::{CALLER, terminal};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    simulation: simulation::Args,
    #[command(subcommand)]
    tool: Tool,
}

/// The command's arguments, as they would be had `gpureel compat` been typed for a link.
pub fn arguments() -> Vec<OsString> {
    let mut arguments = Vec::from_iter(env::args_os());
    let name = arguments.first().and_then(|path| Path::new(path).file_name()?.to_str());
    if let Some(tool) = LINKS.into_iter().find(|&link| Some(link) == name) {
        arguments.splice(..1, ["gpureel", "compat", tool].map(OsString::from));
    }
    arguments
}

pub fn run(args: Args) -> Result<ExitCode> {
    let Some(gpus) = args.simulation.gpus() else { return args.tool.run(&Gpureel) };
    // A stand-in may become its program, so the simulated GPU goes into its own environment.
    let environment = gpus.environment()?;
    let is_ours = |word: &OsString| {
        word.as_encoded_bytes().starts_with(b"--sim")
            || word.to_str().is_some_and(|text| text.parse::<u32>().is_ok())
    };
    let rest = env::args_os().skip(2).skip_while(is_ours);
    Err(Command::new(env::current_exe()?).arg("compat").args(rest).envs(environment).exec().into())
}

struct Gpureel;

impl Host for Gpureel {
    fn record(
        &self,
        setup: Setup,
        program: Program,
        convert: &dyn Fn(&Reel) -> Result<()>,
    ) -> Result<ExitCode> {
        ensure!(!program.command.is_empty(), "name a program to run");
        let mut options = setup.options;
        // The older tools know nothing of operators or tensors.
        options.details = Some(Vec::new());
        let recording = ProgramRecording {
            command: program.command,
            adopt: program.adopt,
            options,
            simulation: setup.simulate.then_some(simulation::USUAL_GPUS),
            memtrace: setup.memtrace.then(|| InstrumentationFlags::default().options(None)),
            counters: setup.counters,
            ..ProgramRecording::default()
        };
        if recording::hand_over_to_converter(&recording)? {
            return Ok(Status::Fine.into());
        }
        record_and_convert(recording, &CALLER, convert, |draft, conversion| {
            recording::record_draft(draft, false, conversion)
        })
    }

    fn library(&self) -> Result<PathBuf> {
        Ok(gpureel_runner::recording_library()?)
    }

    fn unavailable(&self, why: String) -> anyhow::Error {
        Unavailable(why).into()
    }

    fn say(&self, message: &str) {
        terminal::say(message);
    }
}
