//! `gpureel extract`

use std::path::PathBuf;
use std::process::ExitCode;

use gpureel_reports::text::shell_word;
use gpureel_reports::units;

use crate::api::ExtractOptions;
use crate::api::files::TraceFile;
use crate::api::gpu::extract::ChosenLaunch;
use crate::cli::status::Status;
use crate::cli::{CALLER, terminal};

#[derive(clap::Args)]
#[command(after_help = "This runs the GPU code that the file holds. Use it only on files that you trust.")]
pub struct Args {
    /// A capture
    file: PathBuf,
    /// The launch
    #[arg(long, value_name = "N", required_unless_present = "kernel")]
    launch: Option<u64>,
    /// The first launch of the kernel with this name, or with this in its name
    #[arg(long, value_name = "NAME", conflicts_with = "launch")]
    kernel: Option<String>,
    /// The file to write
    #[arg(short, long, value_name = "FILE", required_unless_present = "source")]
    output: Option<PathBuf>,
    /// Write a reproducer into this directory, which builds with nvcc or hipcc alone
    #[arg(long, value_name = "DIR")]
    source: Option<PathBuf>,
    /// Overwrite them if they exist
    #[arg(long)]
    force: bool,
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
    let Args { file, launch, kernel, output, source, force: overwrite, whole, sim, pid } = args;
    let launch = kernel.map_or(ChosenLaunch::Number(launch.unwrap_or(0)), ChosenLaunch::OfKernel);
    let options = ExtractOptions { sim, pid, whole, source, overwrite };
    let extracted = TraceFile::open(&file, &CALLER)?.extract(&launch, output.as_deref(), &options)?;

    let file =
        output.iter().map(|path| format!("{} ({})", path.display(), units::bytes(extracted.file_bytes)));
    let written = Vec::from_iter(file.chain(options.source.iter().map(|path| path.display().to_string())));
    terminal::say(format_args!(
        "wrote {}: {} of input and {} of output, in {} of buffers, for launch {}",
        written.join(" and "),
        units::bytes(extracted.input_bytes),
        units::bytes(extracted.output_bytes),
        units::bytes(extracted.memory_bytes),
        extracted.launch
    ));
    if let Some(fault) = &extracted.fault {
        terminal::say(format_args!("the launch faults: {fault}"));
    }
    if let Some(path) = &output {
        let flag = if sim { " --sim" } else { "" };
        let file = shell_word(&path.to_string_lossy());
        terminal::say(match extracted.fault {
            Some(_) => format!("next: `gpureel memtrace{flag} {file}` gives the thread and the line"),
            None => format!(
                "next: `gpureel replay{flag} --repeat 20 {file}`, or the same with --swap KERNEL=FILE"
            ),
        });
    }
    if let Some(path) = &options.source {
        terminal::say(format_args!(
            "next: the top of {} says how to build it",
            path.join("main.cu").display()
        ));
    }
    Ok(Status::Fine.into())
}
