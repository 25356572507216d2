//! Recording this process.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use gpureel::{Detail, Mode, Range, RecordOptions};
use pyo3::prelude::*;
use pyo3::types::PyString;

use crate::calls::{UsageError, exception};

thread_local! {
    static OPEN: RefCell<Vec<Range>> = const { RefCell::new(Vec::new()) };
}

fn mode(capture: bool) -> Mode {
    if capture { Mode::Capture } else { Mode::Trace }
}

fn detail(name: &str) -> PyResult<Detail> {
    let found = Detail::NAMED.iter().find(|(known, _)| *known == name).map(|&(_, detail)| detail);
    let names = || Vec::from_iter(Detail::NAMED.iter().map(|&(name, _)| name)).join(", ");
    found.ok_or_else(|| UsageError::new_err(format!("{name:?} is not one of these: {}", names())))
}

/// It sets environment variables, so it keeps the interpreter's lock.
#[pyfunction]
pub fn prepare(capture: bool) -> PyResult<()> {
    gpureel::prepare(mode(capture)).map_err(exception)
}

#[pyfunction]
pub fn command() -> PyResult<&'static Path> {
    gpureel::command().map_err(exception)
}

#[pyfunction]
pub fn push_range(name: &Bound<'_, PyString>) {
    let range = gpureel::range(&name.to_string_lossy());
    OPEN.with_borrow_mut(|open| open.push(range));
}

#[pyfunction]
pub fn pop_range() {
    drop(OPEN.with_borrow_mut(Vec::pop));
}

#[pyfunction]
pub fn mark(name: &Bound<'_, PyString>) {
    gpureel::mark(&name.to_string_lossy());
}

#[pyclass(frozen, module = "gpureel._native")]
pub struct Recording {
    #[pyo3(get)]
    path: PathBuf,
    running: Mutex<Option<gpureel::Recording>>,
}

#[pymethods]
impl Recording {
    #[new]
    fn start(
        py: Python<'_>,
        path: PathBuf,
        capture: bool,
        overwrite: bool,
        stacks: bool,
        keep_outputs: bool,
        details: Option<Vec<String>>,
    ) -> PyResult<Recording> {
        let mut options = RecordOptions::default();
        options.details = details.map(|names| names.iter().map(|name| detail(name)).collect()).transpose()?;
        prepare(capture)?;
        options.mode = mode(capture);
        options.overwrite = overwrite;
        options.stacks = stacks;
        options.keep_outputs = keep_outputs;
        let recording = py.detach(|| gpureel::Recording::start(path, &options)).map_err(exception)?;
        Ok(Recording { path: recording.path().into(), running: Mutex::new(Some(recording)) })
    }

    /// Gives the file's problems.
    fn stop(&self, py: Python<'_>) -> PyResult<Vec<String>> {
        let recording = self.running.lock().unwrap_or_else(PoisonError::into_inner).take();
        let recording = recording.ok_or_else(|| UsageError::new_err("this recording has stopped already"))?;
        Ok(py.detach(|| recording.stop()).map_err(exception)?.problems)
    }
}
