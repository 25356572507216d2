//! `gpureel trace`

use std::process::ExitCode;

use crate::recording;

#[derive(clap::Args)]
pub struct Args {
    /// What to write
    #[arg(long, value_enum, default_value_t = Format::Reel)]
    format: Format,
    #[command(flatten)]
    recording: recording::Args,
    #[command(flatten)]
    reach: recording::reach::Reach,
    #[command(flatten)]
    memtrace: Memtrace,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Inside kernels")]
#[command(group(clap::ArgGroup::new("inside").args(["launch", "max_size", "instructions"]).multiple(true).requires("memtrace")))]
pub struct Memtrace {
    /// Instrument the kernels and record each load, store and atomic. They then take many times as long
    #[arg(long, conflicts_with_all = ["adopt", "start", "stop"])]
    memtrace: bool,
    /// Instrument only these launches: N, N..M (with both), N.. or ..M
    #[arg(long, value_name = "N[..M]", value_parser = super::view::conditions::launches)]
    launch: Option<(u64, u64)>,
    #[command(flatten)]
    instrumentation: recording::instrumentation::Args,
}

impl Memtrace {
    pub fn applied_to(self, mut recording: recording::Args) -> recording::Args {
        recording.memtrace =
            self.memtrace.then(|| self.instrumentation.options(self.launch.unwrap_or((1, u64::MAX))));
        recording
    }
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// One .reel file
    Reel,
    /// A directory of CTF 1.8, which can be read while the program runs
    Ctf,
}

pub fn run(mut args: Args) -> anyhow::Result<ExitCode> {
    args.recording.reach = args.reach;
    if args.reach.last_ns.is_some() && matches!(args.format, Format::Ctf) {
        anyhow::bail!("--last needs a .reel file; export that to CTF afterwards");
    }
    match args.format {
        Format::Reel => recording::run(args.memtrace.applied_to(args.recording), None),
        Format::Ctf if args.memtrace.memtrace => {
            anyhow::bail!("--memtrace needs a .reel file; export that to CTF afterwards")
        }
        Format::Ctf => recording::live_ctf::run(args.recording),
    }
}
