//! `gpureel report`: the viewer as one file.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, bail};
use gpureel_formats::export::output::Output;
use gpureel_viewer::SaveError;

use super::shown::Files;
use super::{job_files, scope};
use crate::status::Status;
use crate::terminal::say;
use crate::units;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    files: Files,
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
        .filter(|it| it.is_finite() && *it >= 1.0)
        .map(|it| it as usize)
        .ok_or("give a size with its unit, such as 500kB or 20MB")
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (path, files) = (&args.output, &args.files.files);
    let cannot_write = || format!("cannot write {}", path.display());
    let output =
        Output::new(&job_files::output_request(path, args.force, files)).with_context(cannot_write)?;

    let saved = match args.files.read()?.save(args.max_size) {
        Err(error @ SaveError::TooSmall { .. }) => bail!("{error}; raise --max-size"),
        saved => saved.with_context(|| scope::cannot_read(files))?,
    };
    match output.stream(|out| Ok(out.write_all(saved.html.as_bytes())?)) {
        Err(gpureel_formats::Error::Io(error)) => Err(error).with_context(cannot_write)?,
        outcome => outcome.with_context(cannot_write)?,
    }
    if let Some(grain) = saved.grain_ns {
        let grain = units::duration(grain);
        say(format_args!(
            "COARSENED: neighbouring events under {grain} are merged; `gpureel open` shows them all"
        ));
    }
    if path != Path::new("-") {
        say(format_args!("wrote {} ({})", path.display(), units::bytes(saved.html.len() as u64)));
    }
    Ok(Status::Fine.into())
}
