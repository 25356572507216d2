//! An open file. A report crosses into Python as its JSON, its text and its HTML.

use std::path::{Path, PathBuf};

use gpureel::{EventKind, Quarry, ReplayOptions, Totals};
use pyo3::prelude::*;
use pyo3::types::PyByteArray;

use crate::calls::{UsageError, long};
use crate::table::Table;

const KINDS: [EventKind; 6] = [
    EventKind::Call,
    EventKind::Kernel,
    EventKind::Memcpy,
    EventKind::Memset,
    EventKind::Barrier,
    EventKind::Range,
];
const QUARRIES: [(&str, Quarry); 3] =
    [("nan", Quarry::Nan), ("nondeterminism", Quarry::Nondeterminism), ("fault", Quarry::Fault)];

#[derive(FromPyObject)]
struct Options {
    sim: bool,
    pid: Option<u32>,
    launches: Option<(u64, u64)>,
    stream: Option<u64>,
    dry_run: bool,
    serial: bool,
    poison: bool,
    tolerance: Option<f64>,
}

impl From<Options> for ReplayOptions {
    fn from(given: Options) -> ReplayOptions {
        let mut options = ReplayOptions::default();
        (options.sim, options.pid, options.stream) = (given.sim, given.pid, given.stream);
        (options.dry_run, options.serial, options.poison) = (given.dry_run, given.serial, given.poison);
        options.launches = given.launches.map(|(first, last)| first..=last);
        options.tolerance = given.tolerance;
        options
    }
}

fn choose<T: Copy>(name: &str, choices: &[(&str, T)]) -> PyResult<T> {
    choices.iter().find(|it| it.0 == name).map(|it| it.1).ok_or_else(|| {
        let names = Vec::from_iter(choices.iter().map(|it| it.0)).join(", ");
        UsageError::new_err(format!("{name:?} is not one of these: {names}"))
    })
}

#[pyclass(frozen, module = "gpureel._native")]
pub struct Trace(gpureel::Trace);

#[pymethods]
impl Trace {
    #[new]
    fn open(py: Python<'_>, path: PathBuf) -> PyResult<Trace> {
        long(py, || gpureel::Trace::open(path)).map(Trace)
    }

    #[getter]
    fn path(&self) -> &Path {
        self.0.path()
    }

    fn info(&self, py: Python<'_>) -> PyResult<String> {
        long(py, || Ok(self.0.info()?.to_json()))
    }

    fn summary(&self, py: Python<'_>, range: Option<&str>) -> PyResult<(String, String, String)> {
        let summary = || range.map_or_else(|| self.0.summary(), |name| self.0.summary_of_range(name));
        long(py, || summary().map(|it| (it.to_json(), it.to_string(), it.to_html())))
    }

    fn totals(&self, py: Python<'_>) -> PyResult<String> {
        long(py, || Ok(self.0.totals()?.to_json()))
    }

    fn timeline(&self, py: Python<'_>, width: u16) -> PyResult<(String, String)> {
        long(py, || self.0.timeline(width).map(|it| (it.to_json(), it.to_string())))
    }

    fn events(&self, py: Python<'_>, kinds: Vec<String>) -> PyResult<Table> {
        let named = KINDS.map(|kind| (kind.name(), kind));
        let kinds = kinds.iter().map(|name| choose(name, &named)).collect::<PyResult<Vec<_>>>()?;
        let is_wanted = |kind| kinds.is_empty() || kinds.contains(&kind);
        long(py, || {
            Table::of_events(self.0.events().filter(|it| it.as_ref().map_or(true, |it| is_wanted(it.kind))))
        })
    }

    fn query(&self, py: Python<'_>, sql: &str) -> PyResult<Table> {
        long(py, || self.0.query(sql).map(|rows| Table::of_rows(&rows)))
    }

    fn export(&self, py: Python<'_>, output: PathBuf, format: Option<&str>, overwrite: bool) -> PyResult<()> {
        long(py, || self.0.export(output, format, overwrite))
    }

    fn replay(&self, py: Python<'_>, options: Options) -> PyResult<(String, String)> {
        long(py, || self.0.replay(&options.into()).map(|it| (it.to_json(), it.to_string())))
    }

    fn find(&self, py: Python<'_>, quarry: &str, options: Options) -> PyResult<(String, String)> {
        let quarry = choose(quarry, &QUARRIES)?;
        long(py, || self.0.find(quarry, &options.into()).map(|it| (it.to_json(), it.to_string())))
    }

    fn buffer<'py>(
        &self,
        py: Python<'py>,
        launch: u64,
        name: &str,
        bytes: Option<u64>,
        options: Options,
    ) -> PyResult<Bound<'py, PyByteArray>> {
        Ok(PyByteArray::new(py, &long(py, || self.0.buffer(launch, name, bytes, &options.into()))?))
    }
}

#[pyfunction]
pub fn merge_totals(py: Python<'_>, parts: Vec<String>) -> PyResult<(String, String, String)> {
    long(py, || {
        let mut all = Totals::default();
        for part in &parts {
            all.merge(Totals::from_json(part)?);
        }
        Ok((all.to_json(), all.to_string(), all.to_html()))
    })
}
