//! Recordings whose output is another format. The recorder writes a draft `.reel`, which is then converted.

use std::os::unix::fs::PermissionsExt;

use anyhow::{Context, Result};
use gpureel_format::Reel;
use gpureel_recorder::naming;

use super::{Conversion, ProgramRecording};
use crate::api::caller::Caller;

/// Has `record` make a draft, and gives the whole of that to `convert` at the end.
pub fn record_and_convert<T>(
    mut program: ProgramRecording,
    caller: &Caller,
    convert: &dyn Fn(&Reel) -> Result<()>,
    record: impl FnOnce(ProgramRecording, Conversion<'_>) -> Result<T>,
) -> Result<T> {
    let folder = tempfile::Builder::new()
        .prefix("gpureel-")
        .permissions(PermissionsExt::from_mode(0o700))
        .tempdir()
        .context("cannot make a temporary directory; check TMPDIR")?;
    let draft = folder.path().join("recording.reel");
    program.output = Some(naming::literal(&draft));
    let conversion = move || {
        let is_written = draft.metadata().is_ok_and(|found| found.len() > 0);
        if is_written
            && let Err(error) = Reel::open(&draft).map_err(Into::into).and_then(|reel| convert(&reel))
        {
            caller.say(format_args!("{error:#}; the recording is kept in {}", draft.display()));
            let _ = folder.keep();
        }
    };
    record(program, Box::new(conversion))
}
