//! `gpureel compat`, which is also what a link with a stand-in's name runs.

use std::borrow::Cow;
use std::env;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Result, ensure};
use clap::Parser;
use gpureel_compat::{Host, LINKS, Program, Tool};
use gpureel_format::Reel;

use crate::recording::{self, Contents};
use crate::status::NotHere;
use crate::{injected, simulation, terminal};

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
    let Some(architecture) = args.simulation.sim else { return args.tool.run(&Gpureel) };
    // A stand-in may become its program, so the simulated GPU goes into its own environment.
    let environment = simulation::environment(architecture, args.simulation.sim_devices.unwrap_or(1))?;
    let is_ours = |word: &OsString| {
        word.as_encoded_bytes().starts_with(b"--sim")
            || word.to_str().is_some_and(|it| it.parse::<u32>().is_ok())
    };
    let rest = env::args_os().skip(2).skip_while(is_ours);
    Err(Command::new(env::current_exe()?).arg("compat").args(rest).envs(environment).exec().into())
}

/// The flags that a stand-in records with.
#[derive(Parser)]
enum Verb {
    Trace {
        #[command(flatten)]
        args: recording::Args,
        #[command(flatten)]
        memtrace: super::trace::Memtrace,
    },
    Capture {
        #[command(flatten)]
        args: recording::Args,
        #[command(flatten)]
        contents: Contents,
    },
}

struct Gpureel;

impl Host for Gpureel {
    fn record(
        &self,
        flags: &[&str],
        program: Program,
        convert: &dyn Fn(&Reel) -> Result<()>,
    ) -> Result<ExitCode> {
        ensure!(!program.command.is_empty(), "name a program to run");
        let adopt = program.adopt.map(|pid| format!("--adopt={pid}"));
        let words =
            ["gpureel"].into_iter().chain(flags.iter().copied()).chain(adopt.as_deref()).chain(["--"]);
        let (args, contents) = match Verb::try_parse_from(words.map(OsString::from).chain(program.command))? {
            Verb::Trace { args, memtrace } => (memtrace.applied_to(args), None),
            Verb::Capture { args, contents } => (args, Some(contents)),
        };
        recording::converted::once(args, contents, convert)
    }

    fn library(&self) -> Result<PathBuf> {
        Ok(injected::unpack(&injected::HOOKS)?)
    }

    fn not_here(&self, why: String) -> anyhow::Error {
        NotHere(why).into()
    }

    fn say(&self, message: &str) {
        terminal::say(message);
    }

    fn plain<'t>(&self, text: &'t str) -> Cow<'t, str> {
        terminal::plain(text)
    }
}
