//! `tracesmith-cli record`

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::BufWriter;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, fs};

use anyhow::{Context, Result};
use gpureel_format::Time;
use gpureel_formats::export::output::Output;
use gpureel_formats::export::{self, Source, WHOLE};
use gpureel_recorder::{MAX_RING_BYTES, MIN_RING_BYTES};

use crate::{Host, Program, Setup};

const EXAMPLE: &str = include_str!("example.hip");
/// About what a call takes in a ring.
const EVENT_BYTES: u64 = 144;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// The file to write
    #[arg(short, long, value_name = "FILE", default_value = "trace.sbt")]
    output: PathBuf,
    /// How long the example runs [default: 5], or how much of a program's run to keep [default: all]
    #[arg(short, long, value_name = "SECONDS", value_parser = positive)]
    duration: Option<f64>,
    /// How many events each thread's buffer holds
    #[arg(short, long, value_name = "EVENTS")]
    buffer: Option<u64>,
    /// The most events that the example issues in a second
    #[arg(short, long, value_name = "EVENTS", default_value_t = 1000.0, value_parser = positive)]
    rate: f64,
    /// Run the program on the simulated GPU
    #[arg(short, long)]
    simulate: bool,
    #[command(flatten)]
    program: Program,
}

fn positive(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|number: &f64| *number > 0.0 && number.is_finite())
        .ok_or("give a number above 0")
}

pub fn run(mut args: Args, host: &dyn Host) -> Result<ExitCode> {
    let cannot_write = || format!("cannot write {}", args.output.display());
    let request = args.program.output_request(&args.output);
    Output::new(&request).with_context(cannot_write)?;
    let mut kept = args.duration;
    if args.program.command.is_empty() {
        let seconds = kept.take().unwrap_or(5.0);
        args.program.command =
            vec![example(host)?.into(), seconds.to_string().into(), args.rate.to_string().into()];
        args.simulate = true;
        host.say(&format!(
            "no program was named, so this traces an example on the simulated GPU for {seconds} s"
        ));
    }
    let mut setup = Setup { simulate: args.simulate, ..Setup::default() };
    if let Some(events) = args.buffer {
        let bytes = usize::try_from(events.saturating_mul(EVENT_BYTES)).unwrap_or(usize::MAX);
        setup.options.ring_bytes = bytes.clamp(MIN_RING_BYTES, MAX_RING_BYTES).next_power_of_two();
    }
    host.record(setup, args.program, &|reel| {
        let began = reel.facts().processes.first().map_or(Time(0), |process| process.attached);
        let source =
            Source::new(reel, kept.map_or(WHOLE, |seconds| (Time(0), began.after((seconds * 1e9) as u64))));
        let write = |file: &fs::File, _: &Path| export::sbt::write(&source, BufWriter::new(file));
        Output::new(&request).and_then(|output| output.file(write)).with_context(cannot_write)?;
        host.say(&format!("wrote {}", args.output.display()));
        Ok(())
    })
}

/// Builds the example, unless that has been done.
pub fn example(host: &dyn Host) -> Result<PathBuf> {
    let mut hasher = DefaultHasher::new();
    let cache = host.library()?.with_file_name("");
    let in_rocm = env::var_os("ROCM_PATH").map_or("/opt/rocm".into(), PathBuf::from).join("bin/hipcc");
    let compiler = env::split_paths(&env::var_os("PATH").unwrap_or_default())
        .map(|folder| folder.join("hipcc"))
        .chain([in_rocm])
        .find(|candidate| candidate.is_file());
    let compiler = compiler.context("the example needs hipcc; install it, or name a program to trace")?;
    // Another release of ROCm needs another build.
    (EXAMPLE, &compiler, compiler.metadata()?.modified().ok()).hash(&mut hasher);
    let program = cache.join(format!("example-{:016x}", hasher.finish()));
    if !program.exists() {
        host.say("building the example, once");
        let folder = tempfile::tempdir_in(cache)?;
        fs::write(folder.path().join("example.cpp"), EXAMPLE)?;
        let built = Command::new(&compiler)
            .args(["-O2", "--offload-arch=gfx90a", "example.cpp", "-o", "example"])
            .current_dir(&folder)
            .output()?;
        anyhow::ensure!(
            built.status.success(),
            "{} cannot build the example: {}",
            compiler.display(),
            String::from_utf8_lossy(&built.stderr)
        );
        fs::rename(folder.path().join("example"), &program)?;
    }
    Ok(program)
}
