//! The text logs that `rpt` and the generator read. Any other trace is turned into one.

use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::Result;
use gpureel_format::Reel;
use gpureel_interop::export::{Source, WHOLE};
use gpureel_interop::import::{self, Input};

use crate::Host;

/// Opens a trace of any format.
pub fn open_trace(path: &Path, host: &dyn Host) -> Result<Reel> {
    let opened = import::open(path)?;
    opened.warnings.iter().for_each(|warning| host.say(&format!("{}: {warning}", path.display())));
    Ok(opened.reel)
}

/// Opens a file as it is, unless it is plainly something other than a log.
pub fn as_it_is(path: &Path) -> Result<Option<Input>> {
    if path.is_dir() {
        return Ok(None);
    }
    let input = Input::open(if path == Path::new("-") { Path::new("/dev/stdin") } else { path })?;
    let head = String::from_utf8_lossy(input.head());
    let is_json = head.trim_start().starts_with(['{', '['])
        && ["\"ph\"", "traceEvents", "schemaVersion", "rocprofiler-sdk-tool"]
            .iter()
            .any(|it| head.contains(it));
    let is_other = is_json
        || input.head().iter().take(64).any(|&byte| byte == 0)
        || head.contains("Timestamp")
        || head.contains("BeginNs");
    Ok((!is_other).then_some(input))
}

/// The log that `write` makes of a trace.
pub fn converted(
    path: &Path,
    host: &dyn Host,
    write: fn(&Source<'_>, &mut dyn Write) -> gpureel_interop::Result<()>,
) -> Result<Input> {
    let (reel, file) = (open_trace(path, host)?, tempfile::NamedTempFile::new()?);
    let (source, mut out) = (Source::new(&reel, WHOLE), BufWriter::new(file.as_file()));
    if source.coverage.simulated {
        host.say("these times come from a simulated GPU, and say nothing about hardware");
    }
    if source.coverage.lost_events != Some(0) {
        host.say(&format!("{} lacks some events; `gpureel info` says why", path.display()));
    }
    write(&source, &mut out)?;
    out.flush()?;
    Ok(Input::open(file.path())?)
}
