//! An open file.

use std::fmt;
use std::path::{Path, PathBuf};
use std::slice;
use std::sync::Mutex;

use gpureel_analysis::Job;
use gpureel_format::Reel;
use gpureel_formats::export::{self, Format, Source, WHOLE};
use gpureel_formats::sql::Database;

use super::error::exists;
use super::{Error, ErrorKind, Result};
use crate::verbs::{job_files, scope};

/// An open trace or capture. Events stay in the file until they are asked for, so memory does not grow with it.
pub struct Trace {
    pub(super) path: PathBuf,
    pub(super) job: Job,
    /// Made at the first query.
    pub(super) database: Mutex<Option<Database>>,
}

impl Trace {
    /// Opens a `.reel` file, another tool's trace, or a folder of a job's traces as one.
    pub fn open(path: impl AsRef<Path>) -> Result<Trace> {
        let path = path.as_ref().to_owned();
        let job = scope::open(slice::from_ref(&path)).map_err(|error| Error::new(ErrorKind::Read, error))?;
        Ok(Trace { path: std::path::absolute(&path).unwrap_or(path), job, database: Mutex::default() })
    }

    /// What was opened, as an absolute path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn reel(&self) -> &Reel {
        &self.job.reel
    }

    pub(super) fn unreadable(&self, why: impl fmt::Display) -> Error {
        Error::new(ErrorKind::Read, format!("cannot read {}: {why}", self.path.display()))
    }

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
        let (output, inputs) = (output.as_ref(), slice::from_ref(&self.path));
        let format = format.map_or_else(|| Format::of_path(output), Format::named).ok_or_else(|| {
            Error::new(ErrorKind::Usage, format!("give one of these formats: {}", Format::names().join(", ")))
        })?;
        let unwritable = |why: &dyn fmt::Display| {
            Error::new(ErrorKind::Write, format!("cannot write {}: {why}", output.display()))
        };
        let request = job_files::output_request(output, overwrite, inputs);
        let apart = match format.holds_several_traces() && !self.job.files.is_empty() {
            true => job_files::open_apart(inputs).map_err(|error| Error::new(ErrorKind::Read, error))?,
            false => Vec::new(),
        };
        let reels = if apart.is_empty() { slice::from_ref(self.reel()) } else { &apart };
        let sources = Vec::from_iter(reels.iter().map(|reel| Source::new(reel, WHOLE)));
        export::write(&sources, format, &request).map_err(|error| match error {
            gpureel_formats::Error::Output(gpureel_output::Error::Exists) => exists(output),
            gpureel_formats::Error::Reel(damage @ gpureel_format::Error::Damaged { .. }) => {
                self.unreadable(damage)
            }
            other => unwritable(&other),
        })
    }
}

impl fmt::Debug for Trace {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Trace").field("path", &self.path).finish_non_exhaustive()
    }
}
