//! `tracesmith-cli`

mod record;
mod view;

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use gpureel_formats::export::{self, Source, WHOLE};
use gpureel_formats::import::{self, Input};
use gpureel_formats::sbt::{self, Reader};

use crate::{Host, log};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    subcommand: Subcommand,
}

#[derive(clap::Subcommand)]
enum Subcommand {
    /// Trace a program, or with none an example on the simulated GPU
    Record(record::Args),
    /// List a trace's events, or count them
    View(view::Args),
    /// Show a file's header
    Info {
        /// An SBT file, or any trace
        file: PathBuf,
    },
    /// Build the example, and print its path
    #[command(hide = true)]
    Example,
    /// Print the version
    Version,
}

/// Its errors exit with 1, as the original's do.
pub fn run(args: Args, host: &dyn Host) -> Result<ExitCode> {
    let mut out = BufWriter::new(io::stdout().lock());
    let outcome = match args.subcommand {
        Subcommand::Record(args) => record::run(args, host).map(Some),
        Subcommand::View(args) => view::run(&args, host, &mut out).map(|()| None),
        Subcommand::Info { file } => info(&file, host, &mut out).map(|()| None),
        Subcommand::Example => {
            record::example(host).and_then(|path| Ok(writeln!(out, "{}", path.display()).map(|()| None)?))
        }
        Subcommand::Version => {
            writeln!(out, "TraceSmith v0.1.0 (gpureel {})", env!("CARGO_PKG_VERSION"))?;
            Ok(None)
        }
    };
    match outcome.and_then(|status| Ok(out.flush().map(|()| status)?)) {
        Ok(status) => Ok(status.unwrap_or(ExitCode::SUCCESS)),
        Err(error)
            if error
                .downcast_ref::<io::Error>()
                .is_some_and(|cause| cause.kind() == io::ErrorKind::BrokenPipe) =>
        {
            Err(error)
        }
        Err(error) => {
            host.say(&format!("{error:#}"));
            Ok(ExitCode::FAILURE)
        }
    }
}

/// Opens an SBT file, or any other trace as one.
fn open(path: &Path, host: &dyn Host) -> Result<Reader> {
    let file = || -> Result<_> {
        if let Some(input) = path
            .is_file()
            .then(|| Input::open(path))
            .transpose()?
            .filter(|input| input.head().starts_with(sbt::MAGIC))
        {
            return Ok(import::seekable(path, input)?);
        }
        let reel = log::open_trace(path, host)?;
        let file = tempfile::tempfile()?;
        export::sbt::write(&Source::new(&reel, WHOLE), BufWriter::new(&file))?;
        Ok(file)
    };
    let reader = file()
        .and_then(|file| Ok(Reader::new(file)?))
        .with_context(|| format!("cannot read {}", path.display()))?;
    if reader.cut_short {
        host.say(&format!("{} is cut short; this is what it holds", path.display()));
    }
    log::tell_of_mark(reader.string(0), path, host);
    if reader.devices.iter().any(|device| device.vendor.ends_with(b"(simulated)")) {
        host.say("these times come from a simulated GPU, and say nothing about hardware");
    }
    Ok(reader)
}

fn info(path: &Path, host: &dyn Host, out: &mut dyn Write) -> Result<()> {
    let header = open(path, host)?.header;
    let (major, minor) = header.version;
    writeln!(out, "File: {}\n\nFormat Information:", path.display())?;
    writeln!(
        out,
        "  Magic:          SBT\n  Version:        {major}.{minor}\n  Header size:    {} bytes",
        header.bytes
    )?;
    writeln!(
        out,
        "  Event count:    {}\n  Flags:          {:#x}\n\nSection Offsets:",
        header.events, header.flags
    )?;
    writeln!(
        out,
        "  Metadata:       {}\n  String table:   {}",
        header.metadata_offset, header.strings_offset
    )?;
    Ok(writeln!(
        out,
        "  Device info:    {}\n  Events:         {}",
        header.devices_offset, header.events_offset
    )?)
}
