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
        Format::Reel => recording::run(args.recording, None),
        Format::Ctf => recording::converted::ctf(args.recording),
    }
}
