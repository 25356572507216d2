//! One module for each verb.

pub mod capture;
pub mod compat;
pub mod deps;
pub mod diff;
pub mod doctor;
pub mod export;
pub mod info;
pub mod library;
pub mod query;
pub mod recorder;
pub mod replay;
pub mod run;
mod scope;
pub mod strip;
pub mod summary;
pub mod timeline;
pub mod trace;
pub mod view;

use std::path::Path;

use anyhow::Context;
use gpureel_format::Reel;

/// Opens a trace that the user named, whatever its format.
fn open(path: &Path) -> anyhow::Result<Reel> {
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
