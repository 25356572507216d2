//! `hiptracer`, and `libhiptracer.so`.

mod database;

use std::fs::File;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, bail, ensure};
use gpureel_format::event::Event;
use gpureel_format::{Class, Reel, Select};
use gpureel_formats::export::output::Output;

use crate::{Host, Program, Setup, switch, variable};

#[derive(clap::Args)]
pub struct Args {
    /// The database to write [default: HIPTRACER_EVENTDB, or ./tracer-default.db]
    #[arg(short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Preload this library, and leave the capture to it
    #[arg(short, value_name = "LIB")]
    library: Option<PathBuf>,
    /// What to do: capture or memtrace [default: HIPTRACER_TOOL, or capture]
    #[arg(short, short_alias = 'm', value_name = "TOOL")]
    tool: Option<String>,
    /// Leave out the data that the program copies, as HIPTRACER_SKIPHOSTDATA does
    #[arg(short)]
    skip_host_data: bool,
    /// List each event on stderr, as HIPTRACER_DEBUG does
    #[arg(short)]
    debug: bool,
    #[arg(short = 'p', hide = true)]
    _no_progress_bar: bool,
    #[command(flatten)]
    program: Program,
}

pub fn run(args: Args, host: &dyn Host) -> Result<ExitCode> {
    let is_memtrace = match args.tool.or_else(|| variable("HIPTRACER_TOOL")).as_deref() {
        None | Some("capture") => false,
        Some("memtrace" | "binint") => true,
        Some(tool) => bail!("there is no tool named {tool}; use -t capture or -t memtrace"),
    };
    let output = args
        .output
        .or_else(|| variable("HIPTRACER_EVENTDB").map(PathBuf::from))
        .unwrap_or("tracer-default.db".into());
    let skip = args.skip_host_data || switch("HIPTRACER_SKIPHOSTDATA") == Some(true);
    let debug = args.debug || switch("HIPTRACER_DEBUG") == Some(true);
    let cannot_write = || format!("cannot write {}", output.display());
    // Better now than after the program has run.
    let request = args.program.output_request(&output);
    let reserve = || -> Result<Output> {
        let reserved = Output::new(&request)?;
        ensure!(
            database::may_replace(&output),
            "it holds something other than a capture of HIPTracer's; remove it, or name another file"
        );
        Ok(reserved)
    };
    reserve().with_context(cannot_write)?;

    if is_memtrace && args.program.adopt.is_some() {
        return Err(host.unavailable(
            "memtrace needs the command, and not LD_PRELOAD alone; run `hiptracer -t memtrace`".into(),
        ));
    } else if let Some(library) = args.library.as_ref().filter(|_| !is_memtrace) {
        return preload(library, &args.program, &output, skip, debug);
    }
    let mut setup = Setup { memtrace: is_memtrace, ..Setup::default() };
    setup.options.arguments = true;
    if !is_memtrace {
        setup.options.mode = gpureel_recorder::Mode::Capture;
        setup.options.no_data = skip;
    }
    host.record(setup, args.program, &|reel| {
        let tell = |line: &str| {
            if debug {
                host.say(line);
            }
        };
        let write = |_: &File, path: &Path| database::write(reel, path, &tell, host);
        reserve().and_then(|reserved| Ok(reserved.file(write)?)).with_context(cannot_write)?;
        if is_memtrace {
            host.say(&format!("COUNT: {}", accesses(reel)?));
        }
        host.say(&format!("CAPTURE COMPLETE: wrote {}", output.display()));
        Ok(())
    })
}

fn accesses(reel: &Reel) -> Result<u64> {
    reel.events(Select { class: Some(Class::Inspection), ..Select::default() }).try_fold(0, |sum, event| {
        Ok(sum
            + if let Event::Inspection(inspection) = event?.1 { inspection.accesses.iter().sum() } else { 0 })
    })
}

/// Becomes the program, with the variables that the original sets.
fn preload(library: &Path, program: &Program, output: &Path, skip: bool, debug: bool) -> Result<ExitCode> {
    ensure!(
        library.is_file(),
        "there is no library {}; leave out -l, or write one with `gpureel compat install`",
        library.display()
    );
    let (name, arguments) = program.command.split_first().context("name a program to run")?;
    let preloaded = [Some(std::path::absolute(library)?.into_os_string()), std::env::var_os("LD_PRELOAD")];
    let error = Command::new(name)
        .args(arguments)
        .env("LD_PRELOAD", Vec::from_iter(preloaded.into_iter().flatten()).join(":".as_ref()))
        .env("HIPTRACER_EVENTDB", std::path::absolute(output)?)
        .env("HIPTRACER_TOOL", "capture")
        .envs(skip.then_some(("HIPTRACER_SKIPHOSTDATA", "1")))
        .envs(debug.then_some(("HIPTRACER_DEBUG", "1")))
        .exec();
    Err(error).with_context(|| format!("cannot run {}", name.display()))
}
