//! An open file.

use std::fmt;
use std::path::{Path, PathBuf};
use std::slice;
use std::sync::Mutex;

use anyhow::Context;
use gpureel_analysis::Job;
use gpureel_format::Reel;
use gpureel_formats::sql::Database;

use super::caller::Caller;
use super::error::cannot_read_job;
use super::files::{JobFiles, TraceFile};
use super::{Error, ErrorKind, Result};

/// An open trace or capture. Events stay in the file until they are asked for, so memory does not grow with it.
pub struct Trace {
    /// The files and folders that were opened. A library's caller opens one.
    pub(super) inputs: Vec<PathBuf>,
    pub(super) job: Job,
    /// How many files the job has.
    pub(super) file_count: usize,
    /// Whether the files may be more than one recording each of one job.
    pub(super) has_doubtful_files: bool,
    warnings: Vec<String>,
    /// Made at the first query.
    pub(super) database: Mutex<Option<Database>>,
}

impl Trace {
    /// Opens a `.reel` file, another tool's trace, or a folder of a job's traces as one.
    pub fn open(path: impl AsRef<Path>) -> Result<Trace> {
        let path = path.as_ref().to_owned();
        let caller = Caller::library();
        let mut trace = Trace::open_job(slice::from_ref(&path), &caller)
            .map_err(|error| Error::new(ErrorKind::Read, error))?;
        // The program may change its directory before it replays the file.
        trace.inputs = vec![std::path::absolute(&path).unwrap_or(path)];
        trace.warnings = caller.take_commentary();
        Ok(trace)
    }

    /// Opens files and folders as one job. One file alone is left as it is.
    pub(crate) fn open_job(inputs: &[PathBuf], caller: &Caller) -> anyhow::Result<Trace> {
        let files = JobFiles::open(inputs, caller)?;
        Ok(Trace {
            inputs: inputs.into(),
            file_count: files.count(),
            has_doubtful_files: !files.doubts.is_empty(),
            job: files.merge().with_context(|| cannot_read_job(inputs))?,
            warnings: Vec::new(),
            database: Mutex::default(),
        })
    }

    /// Opens the file afresh, so that a replay is planned on what its worker will read.
    pub(super) fn reopen(&self) -> Result<TraceFile> {
        TraceFile::open(self.path(), &Caller::library()).map_err(|error| {
            Error::new(if self.path().is_dir() { ErrorKind::Usage } else { ErrorKind::Read }, error)
        })
    }

    /// What was opened, as an absolute path.
    pub fn path(&self) -> &Path {
        &self.inputs[0]
    }

    pub(super) fn reel(&self) -> &Reel {
        &self.job.reel
    }

    pub(super) fn unreadable(&self, why: impl fmt::Display) -> Error {
        Error::new(ErrorKind::Read, format!("cannot read {}: {why}", self.path().display()))
    }

    /// What was odd about the files, such as one in a folder that was passed over. The command prints these on stderr.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }
}

impl fmt::Debug for Trace {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Trace").field("path", &self.path()).finish_non_exhaustive()
    }
}
