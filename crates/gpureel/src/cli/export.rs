//! `gpureel export`

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use gpureel_format::Time;
use gpureel_formats::export::Format;

use super::status::Status;
use super::values::time;
use super::{CALLER, terminal};
use crate::api::export::Export;
use crate::api::files::unzipped;
use crate::api::scope::TimeSpan;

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

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let time = TimeSpan { from: args.from, to: args.to };
    // A mistake in the times is reported before any in the files.
    time.bounds()?;
    let format = (args.format.or_else(|| Format::of_path(args.output.as_deref()?)))
        .with_context(|| format!("say what to write with --format: {}", Format::names().join(", ")))?;

    let output = args.output.unwrap_or_else(|| unzipped(&args.files[0]).with_extension(format.extensions[0]));
    Export { inputs: &args.files, format, output: &output, overwrite: args.force, time }.run(&CALLER)?;
    if output != Path::new("-") {
        terminal::say(format_args!("wrote {}", output.display()));
    }
    Ok(Status::Fine.into())
}
