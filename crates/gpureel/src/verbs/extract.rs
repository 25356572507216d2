//! `gpureel extract`

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use gpureel_replay::Extract;

use crate::recording::shell_word;
use crate::status::Status;
use crate::terminal::say;
use crate::units;
use crate::worker::{self, Done, Job, Task, Workers};

#[derive(clap::Args)]
#[command(after_help = "This runs the GPU code that the file holds. Use it only on files that you trust.")]
pub struct Args {
    /// A capture
    file: PathBuf,
    /// The launch
    #[arg(long, value_name = "N")]
    launch: u64,
    #[command(flatten)]
    output: super::Output,
    /// Keep every byte of the buffers that it can reach, and not just what its output depends on
    #[arg(long)]
    whole: bool,
    /// Run it on simulated AMD GPUs like those that it was captured on
    #[arg(long)]
    sim: bool,
    /// The process, if there are several
    #[arg(long)]
    pid: Option<u32>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (reel, draft) = (super::open(&args.file)?, args.output.reserve(&args.file)?);
    let extract = || {
        let (plans, workers) =
            (worker::plans(&reel, args.pid)?, Workers::new(&args.file, &reel, args.sim, None)?);
        let plan = worker::to_examine(&plans)?;
        gpureel_replay::Outline::of(&reel, plan, args.launch)?;
        let attempt = |whole| {
            workers.run(Job::new(
                &reel,
                plan,
                Task::Extract { launch: args.launch, whole, file: draft.draft_path().into() },
            )?)
        };
        // Zeros in place of its input can make a kernel fault or hang.
        let done = attempt(args.whole).ok().filter(|done| matches!(done, Done::Extracted(_)));
        match done.map_or_else(|| attempt(true), Ok)? {
            Done::Extracted(extract) => anyhow::Ok(extract),
            other => Err(other.unexpected()),
        }
    };
    let Extract { memory_bytes, input_bytes, output_bytes } =
        extract().with_context(|| format!("cannot extract from {}", args.file.display()))?;
    let (path, bytes) = args.output.finish(draft)?;
    let [bytes, memory, input, output] = [bytes, memory_bytes, input_bytes, output_bytes].map(units::bytes);
    say(format_args!(
        "wrote {} ({bytes}): {input} of input and {output} of output, in {memory} of buffers",
        path.display()
    ));
    let (flag, file) = (if args.sim { " --sim" } else { "" }, shell_word(&path.to_string_lossy()));
    say(format_args!("next: `gpureel replay{flag} --repeat 20 {file}`, or the same with --swap KERNEL=FILE"));
    Ok(Status::Fine.into())
}
