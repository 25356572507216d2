//! The text logs that `rpt` and the generator read. Any other trace is turned into one.

use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use gpureel_format::Reel;
use gpureel_formats::coverage_mark;
use gpureel_formats::export::{Source, WHOLE};
use gpureel_formats::import::{self, Input};
use gpureel_output::Request;

use crate::Host;

/// An output that is overwritten without asking, as the original tools do, unless it is one of the logs.
pub fn output_request(output: &Path, logs: &[PathBuf]) -> Request {
    let in_folders = logs.iter().flat_map(|log| import::parts(log).unwrap_or_default());
    Request::new(output, true)
        .protecting("one of the inputs; name another file", logs.iter().cloned().chain(in_folders))
}

/// Opens a trace of any format.
pub fn open_trace(path: &Path, host: &dyn Host) -> Result<Reel> {
    let opened = import::open(path)?;
    for warning in &opened.warnings {
        host.say(&format!("{}: {warning}", path.display()));
    }
    Ok(opened.reel)
}

/// Opens a file as it is, unless it is plainly something other than a log.
pub fn as_it_is(path: &Path, host: &dyn Host) -> Result<Option<Input>> {
    if path.is_dir() {
        return Ok(None);
    }
    let input = Input::open(if path == Path::new("-") { Path::new("/dev/stdin") } else { path })?;
    let head = String::from_utf8_lossy(input.head());
    let is_json = head.trim_start().starts_with(['{', '['])
        && ["\"ph\"", "traceEvents", "schemaVersion", "rocprofiler-sdk-tool"]
            .iter()
            .any(|marker| head.contains(marker));
    let is_other = is_json
        || input.head().iter().take(64).any(|&byte| byte == 0)
        || head.contains("Timestamp")
        || head.contains("BeginNs");
    if !is_other {
        tell_of_mark(input.head(), path, host);
    }
    Ok((!is_other).then_some(input))
}

/// Passes on that a file of ours begins with the mark of a recording that lacks something.
pub fn tell_of_mark(start: &[u8], path: &Path, host: &dyn Host) {
    if start.starts_with(coverage_mark::PREFIX.as_bytes()) {
        tell_of_missing_events(path, host);
    }
}

fn tell_of_missing_events(path: &Path, host: &dyn Host) {
    host.say(&format!("{} lacks some events; `gpureel info` says why", path.display()));
}

/// The log that `write` makes of a trace.
pub fn converted(
    path: &Path,
    host: &dyn Host,
    write: fn(&Source<'_>, &mut dyn Write) -> gpureel_formats::Result<()>,
) -> Result<Input> {
    let reel = open_trace(path, host)?;
    let file = tempfile::NamedTempFile::new()?;
    let source = Source::new(&reel, WHOLE);
    let mut out = BufWriter::new(file.as_file());
    if source.coverage.simulated {
        host.say("these times come from a simulated GPU, and say nothing about hardware");
    }
    if !source.coverage.is_whole() {
        tell_of_missing_events(path, host);
    }
    write(&source, &mut out)?;
    out.flush()?;
    Ok(Input::open(file.path())?)
}
