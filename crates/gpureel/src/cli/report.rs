//! `gpureel report`: the viewer as one file.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use gpureel_reports::units;

use super::flags::ViewerFlags;
use super::status::Status;
use super::{CALLER, terminal};
use crate::api::viewer::{self, PageFile};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    inputs: ViewerFlags,
    /// The page to write, or - for stdout
    #[arg(short, long, value_name = "OUT.html", default_value = "report.html")]
    output: PathBuf,
    /// Overwrite the output if it exists
    #[arg(long)]
    force: bool,
    /// Merge short events until the page is no larger than this, such as 500kB or 20MB
    #[arg(long, value_name = "SIZE", default_value = "10MB", value_parser = size)]
    max_size: usize,
}

fn size(text: &str) -> Result<usize, &'static str> {
    const UNITS: [(&str, f64); 7] = [
        ("kb", 1e3),
        ("mb", 1e6),
        ("gb", 1e9),
        ("kib", 1024.0),
        ("mib", 1_048_576.0),
        ("gib", 1_073_741_824.0),
        ("b", 1.0),
    ];
    let text = text.to_lowercase();
    let bytes = UNITS
        .iter()
        .find_map(|(unit, bytes)| Some(text.strip_suffix(unit)?.trim().parse::<f64>().ok()? * bytes));
    bytes
        .filter(|bytes| bytes.is_finite() && *bytes >= 1.0)
        .map(|bytes| bytes as usize)
        .ok_or("give a size with its unit, such as 500kB or 20MB")
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let page = PageFile { path: &args.output, overwrite: args.force, most_bytes: args.max_size };
    let bytes = viewer::save(&args.inputs.inputs()?, &page, &CALLER)?;
    if page.path != Path::new("-") {
        terminal::say(format_args!("wrote {} ({})", page.path.display(), units::bytes(bytes)));
    }
    Ok(Status::Fine.into())
}
