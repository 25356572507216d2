//! One module for each verb.

pub mod capture;
pub mod compat;
pub mod completions;
pub mod counters;
pub mod deps;
pub mod diff;
pub mod doctor;
pub mod export;
pub mod extract;
pub mod find;
pub mod info;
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
use tempfile::NamedTempFile;

/// Opens a trace that the user named, whatever its format.
fn open(path: &Path) -> anyhow::Result<Reel> {
    scope::ensure_one(path).with_context(|| cannot_read(path))?;
    let opened = gpureel_interop::import::open(path).with_context(|| cannot_read(path))?;
    for warning in opened.warnings {
        crate::terminal::say(format_args!("{}: {warning}", path.display()));
    }
    Ok(opened.reel)
}

/// The context of any error from a file.
fn cannot_read(path: &Path) -> String {
    format!("cannot read {}", path.display())
}

/// A capture that is made from another. It is private, and appears only once it is whole, so it may replace its source.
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
    fn draft(&self) -> anyhow::Result<NamedTempFile> {
        let name = self.output.display();
        anyhow::ensure!(
            self.force || !self.output.exists(),
            "{name} exists; overwrite it with --force, or name another file with -o"
        );
        gpureel_interop::drafts::file_for(&self.output, true).with_context(|| format!("cannot write {name}"))
    }

    /// Gives its path and its size.
    fn finish(&self, draft: NamedTempFile) -> anyhow::Result<(&Path, u64)> {
        let file =
            draft.persist(&self.output).with_context(|| format!("cannot write {}", self.output.display()))?;
        Ok((&self.output, file.metadata()?.len()))
    }
}
