//! `replay --record`. The workers are traced into a draft, which becomes the output only once the replay has a verdict.

use std::path::Path;

use anyhow::{Context, Result};
use gpureel_analysis::Coverage;
use gpureel_format::Reel;
use gpureel_output::{OutputFile, Request};

use crate::recording::naming;
use crate::terminal::say;
use crate::verbs::{THE_CAPTURE, cannot_write};
use crate::{caveats, units};

pub fn reserve(pattern: &Path, force: bool, capture: &Path) -> Result<OutputFile> {
    let path = naming::expand(pattern, std::process::id());
    let request = Request::new(&path, force).protecting(THE_CAPTURE, [capture]);
    OutputFile::reserve(&request).with_context(|| cannot_write(&path))
}

pub fn finish(output: OutputFile) -> Result<()> {
    let path = output.path().to_owned();
    let trace = Reel::open(output.draft_path()).context("the replay was not traced");
    let trace = trace.with_context(|| cannot_write(&path))?;
    output.commit().with_context(|| cannot_write(&path))?;
    say(format_args!("wrote {} ({})", path.display(), units::bytes(trace.size())));
    caveats::lines(&Coverage::of(&trace)).iter().for_each(say);
    Ok(())
}
