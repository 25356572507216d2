//! Writing a trace in another format.

use std::path::{Path, PathBuf};
use std::{io, slice};

use anyhow::Context;
use gpureel_format::Reel;
use gpureel_formats::export::{self, Format, Source, WHOLE};
use gpureel_output::Request;
use gpureel_reports::caveats;

use super::caller::Caller;
use super::error::{cannot_read_job, cannot_write, classify};
use super::scope::TimeSpan;
use super::{Error, ErrorKind, Result, Trace, files};

/// What to write, and where.
pub(crate) struct Export<'a> {
    pub inputs: &'a [PathBuf],
    pub format: Format,
    pub output: &'a Path,
    pub overwrite: bool,
    pub time: TimeSpan,
}

impl Export<'_> {
    /// Checks the output, and only then opens the inputs.
    pub fn run(&self, caller: &Caller) -> anyhow::Result<()> {
        let request = self.request();
        self.format.check(&request).with_context(|| cannot_write(self.output))?;
        let reels = if self.format.holds_several_traces() {
            files::open_apart(self.inputs, caller)?
        } else {
            vec![Trace::open_job(self.inputs, caller)?.job.reel]
        };
        self.write(&reels, &request, caller)
    }

    fn request(&self) -> Request {
        files::output_request(self.output, self.overwrite, self.inputs)
    }

    fn write(&self, reels: &[Reel], request: &Request, caller: &Caller) -> anyhow::Result<()> {
        let bounds = self.time.bounds()?;
        let source_of =
            |reel| bounds.map_or_else(|| Source::new(reel, WHOLE), |bounds| Source::part(reel, bounds));
        let sources = Vec::from_iter(reels.iter().map(source_of));
        for source in &sources {
            caller.say_all(caveats::lines(&source.coverage));
        }
        match export::write(&sources, self.format, request) {
            // Unwrapped, a closed pipe can be told from other failures.
            Err(gpureel_formats::Error::Io(error)) if error.kind() == io::ErrorKind::BrokenPipe => {
                Err(error).with_context(|| cannot_write(self.output))
            }
            Err(error @ gpureel_formats::Error::Reel(gpureel_format::Error::Damaged { .. })) => {
                Err(error).with_context(|| cannot_read_job(self.inputs))
            }
            outcome => outcome.with_context(|| cannot_write(self.output)),
        }
    }
}

impl Trace {
    /// Writes it in a format that `gpureel export` knows, such as `perfetto`, `chrome`, `sqlite` or `parquet`. With
    /// none, the output's name says which.
    ///
    /// ```
    /// # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../testdata/h200"))?;
    /// # let folder = tempfile::tempdir()?;
    /// let (trace, output) = (gpureel::Trace::open("chase.reel")?, folder.path().join("run.json"));
    /// trace.export(&output, None, false)?;
    /// assert_eq!(gpureel::Trace::open(&output)?.summary()?.kernels, trace.summary()?.kernels);
    /// assert_eq!(trace.export(&output, None, false).unwrap_err().kind(), gpureel::ErrorKind::Write);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn export(&self, output: impl AsRef<Path>, format: Option<&str>, overwrite: bool) -> Result<()> {
        let output = output.as_ref();
        let format = format.map_or_else(|| Format::of_path(output), Format::named).ok_or_else(|| {
            Error::new(ErrorKind::Usage, format!("give one of these formats: {}", Format::names().join(", ")))
        })?;
        let export = Export { inputs: &self.inputs, format, output, overwrite, time: TimeSpan::default() };
        let caller = Caller::library();
        let needs_files_apart = format.holds_several_traces() && !self.job.files.is_empty();
        let written = if needs_files_apart {
            export.run(&caller)
        } else {
            export.write(slice::from_ref(self.reel()), &export.request(), &caller)
        };
        written.map_err(classify)
    }
}
