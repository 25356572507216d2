//! `gpureel export`

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use gpureel_format::Time;
use gpureel_formats::Error;
use gpureel_formats::export::{self, Format, Source, WHOLE};

use super::view::conditions::time;
use super::{job_files, scope};
use crate::caveats;
use crate::status::Status;
use crate::terminal::say;

#[derive(clap::Args)]
pub struct Args {
    /// A trace of any format, or a job's traces, or their folder
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// What to write [default: what the output's name ends in]
    #[arg(short, long, value_parser = format())]
    format: Option<Format>,
    #[arg(short, long, value_name = "OUT", help = output_help())]
    output: Option<PathBuf>,
    /// Overwrite the output if it exists
    #[arg(long)]
    force: bool,
    /// Events that end at this time or later, such as 1.5s, 20ms or 350us
    #[arg(long, value_name = "TIME", value_parser = time)]
    from: Option<Time>,
    /// Events that start at this time or earlier
    #[arg(long, value_name = "TIME", value_parser = time)]
    to: Option<Time>,
}

fn format() -> impl TypedValueParser<Value = Format> {
    PossibleValuesParser::new(Format::names()).try_map(|name| Format::named(&name).ok_or("no such format"))
}

fn output_help() -> String {
    format!(
        "The file, or for {} the directory. - is stdout, and a name that ends in .gz is gzipped \
         [default: the trace's name, with the format's ending]",
        Format::directory_names().join(" and ")
    )
}

/// A file's name without `.gz`.
pub fn unzipped(path: &Path) -> PathBuf {
    let name = Path::new(path.file_name().unwrap_or("trace".as_ref()));
    if name.extension().is_some_and(|it| it == "gz") { name.with_extension("") } else { name.into() }
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let window = (args.from.unwrap_or(WHOLE.0), args.to.unwrap_or(WHOLE.1));
    ensure!(window.0 <= window.1, "--from is later than --to; swap them");
    let format = (args.format.or_else(|| Format::of_path(args.output.as_deref()?)))
        .with_context(|| format!("say what to write with --format: {}", Format::names().join(", ")))?;

    let output = args.output.unwrap_or_else(|| unzipped(&args.files[0]).with_extension(format.extensions[0]));
    let cannot_write = || format!("cannot write {}", output.display());
    let request = job_files::output_request(&output, args.force, &args.files);
    format.check(&request).with_context(cannot_write)?;

    let reels = if format.holds_several_traces() {
        job_files::open_apart(&args.files)?
    } else {
        vec![scope::open(&args.files)?.reel]
    };
    let is_part = args.from.is_some() || args.to.is_some();
    let source_of = |reel| if is_part { Source::part(reel, window) } else { Source::new(reel, WHOLE) };
    let sources = Vec::from_iter(reels.iter().map(source_of));
    sources.iter().for_each(|source| caveats::lines(&source.coverage).iter().for_each(say));
    match export::write(&sources, format, &request) {
        Err(Error::Io(error)) if error.kind() == ErrorKind::BrokenPipe => return Err(error.into()),
        Err(error @ Error::Reel(gpureel_format::Error::Damaged { .. })) => {
            return Err(error).with_context(|| scope::cannot_read(&args.files));
        }
        outcome => outcome.with_context(cannot_write)?,
    }
    if output != Path::new("-") {
        say(format_args!("wrote {}", output.display()));
    }
    Ok(Status::Fine.into())
}
