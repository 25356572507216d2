//! `gpureel doctor`

use std::process::ExitCode;

use crate::cli::status::Status;
use crate::cli::terminal;

#[derive(clap::Args)]
#[command(after_help = "Exit status: 0 if programs can be captured on a real GPU here, 3 if not.")]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let diagnosis = gpureel_runner::machine::diagnose();
    if args.json {
        terminal::print_json(&diagnosis)?;
    } else {
        terminal::print(&gpureel_reports::doctor::report(&diagnosis))?;
    }
    Ok(if diagnosis.can_capture { Status::Fine } else { Status::Unavailable }.into())
}
