//! `replay --record`. The workers are traced into a draft, which becomes the output only once the replay has a verdict.

use anyhow::{Context, Result};
use gpureel_analysis::Coverage;
use gpureel_format::Reel;
use gpureel_output::OutputFile;
use gpureel_reports::{caveats, units};

use crate::api::caller::Caller;
use crate::api::error::cannot_write;

pub fn finish(output: OutputFile, caller: &Caller) -> Result<()> {
    let path = output.path().to_owned();
    let trace = Reel::open(output.draft_path()).context("the replay was not traced");
    let trace = trace.with_context(|| cannot_write(&path))?;
    output.commit().with_context(|| cannot_write(&path))?;
    caller.say(format_args!("wrote {} ({})", path.display(), units::bytes(trace.size())));
    caller.say_all(caveats::lines(&Coverage::of(&trace)));
    Ok(())
}
