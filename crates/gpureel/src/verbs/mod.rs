//! One module for each verb.

pub mod capture;
pub mod doctor;
pub mod info;
pub mod library;
pub mod recorder;
pub mod replay;
pub mod run;
pub mod summary;
pub mod trace;
pub mod view;

use std::path::Path;

use anyhow::Context;
use gpureel_format::Reel;

/// Opens a file that the user named.
fn open(path: &Path) -> anyhow::Result<Reel> {
    Reel::open(path).with_context(|| cannot_read(path))
}

/// The context of any error from a file.
fn cannot_read(path: &Path) -> String {
    format!("cannot read {}", path.display())
}
