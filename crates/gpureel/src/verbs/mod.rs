//! One module for each verb.

pub mod capture;
pub mod compat;
pub mod completions;
pub mod counters;
pub mod deps;
pub mod diff;
pub mod doctor;
mod duplicates;
pub mod export;
pub mod extract;
pub mod find;
pub mod info;
pub mod job_files;
pub mod library;
pub mod manual;
pub mod memtrace;
pub mod open;
pub mod query;
pub mod recorder;
pub mod replay;
pub mod report;
pub mod run;
pub mod scope;
mod shown;
pub mod strip;
pub mod summary;
pub mod timeline;
pub mod trace;
pub mod view;

use std::path::{Path, PathBuf};

use anyhow::Context;
use gpureel_format::Reel;
use gpureel_output::{OutputFile, Request};

/// Opens a trace that the user named, whatever its format.
fn open(path: &Path) -> anyhow::Result<Reel> {
    scope::ensure_one(path).with_context(|| cannot_read(path))?;
    let opened = gpureel_formats::import::open(path).with_context(|| cannot_read(path))?;
    for warning in opened.warnings {
        crate::terminal::say(format_args!("{}: {warning}", path.display()));
    }
    Ok(opened.reel)
}

/// The context of any error from a file.
fn cannot_read(path: &Path) -> String {
    format!("cannot read {}", path.display())
}

/// The context of any error from an output.
fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

/// What an error calls an output that is the command's own capture.
const THE_CAPTURE: &str = "the capture itself; name another file";

/// A capture that is made from another.
#[derive(clap::Args)]
struct Output {
    /// The file to write
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Overwrite it if it exists
    #[arg(long)]
    force: bool,
}

impl Output {
    fn reserve(&self, capture: &Path) -> anyhow::Result<OutputFile> {
        let request = Request::new(&self.output, self.force).protecting(THE_CAPTURE, [capture]);
        OutputFile::reserve(&request).with_context(|| cannot_write(&self.output))
    }

    /// Gives its path and its size.
    fn finish(&self, output: OutputFile) -> anyhow::Result<(&Path, u64)> {
        let bytes = output.file().metadata()?.len();
        output.commit().with_context(|| cannot_write(&self.output))?;
        Ok((&self.output, bytes))
    }
}
