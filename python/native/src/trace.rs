//! An open file. A report crosses into Python as its JSON, its text and its HTML.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use gpureel::{DiffOptions, EventKind, ExtractOptions, Gate, ReplayOptions, Swap, Totals};
use pyo3::prelude::*;
use pyo3::types::PyByteArray;

use crate::calls::{UsageError, interruptible};
use crate::table::Table;

const KINDS: [EventKind; 6] = [
    EventKind::Call,
    EventKind::Kernel,
    EventKind::Memcpy,
    EventKind::Memset,
    EventKind::Barrier,
    EventKind::Range,
];
const GATES: [(&str, Gate); 4] = [
    ("kernel-time", Gate::KernelTime),
    ("busy", Gate::Busy),
    ("span", Gate::Span),
    ("any-kernel", Gate::AnyKernel),
];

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
    shuffle: Option<u64>,
    swaps: Vec<(String, PathBuf)>,
    repeat: Option<u32>,
}

impl From<Options> for ReplayOptions {
    fn from(given: Options) -> ReplayOptions {
        let mut options = ReplayOptions::default();
        options.sim = given.sim;
        options.pid = given.pid;
        options.stream = given.stream;
        options.dry_run = given.dry_run;
        options.serial = given.serial;
        options.poison = given.poison;
        options.launches = given.launches.map(|(first, last)| first..=last);
        options.tolerance = given.tolerance;
        options.shuffle = given.shuffle;
        options.swaps = given.swaps.into_iter().map(|(kernel, file)| Swap { kernel, file }).collect();
        options.repeat = given.repeat;
        options
    }
}

fn choose<T: Copy>(name: &str, choices: &[(&str, T)]) -> PyResult<T> {
    choices.iter().find(|(known, _)| *known == name).map(|&(_, choice)| choice).ok_or_else(|| {
        let names = Vec::from_iter(choices.iter().map(|&(known, _)| known)).join(", ");
        UsageError::new_err(format!("{name:?} is not one of these: {names}"))
    })
}

#[pyclass(frozen, module = "gpureel._native")]
pub struct Trace(gpureel::Trace);

#[pymethods]
impl Trace {
    #[new]
    fn open(py: Python<'_>, path: PathBuf) -> PyResult<Trace> {
        let trace = interruptible(py, || gpureel::Trace::open(path))?;
        for warning in trace.warnings() {
            // With stderr closed there is nobody to tell.
            let _ = writeln!(io::stderr(), "gpureel: {warning}");
        }
        Ok(Trace(trace))
    }

    #[getter]
    fn path(&self) -> &Path {
        self.0.path()
    }

    fn info(&self, py: Python<'_>) -> PyResult<String> {
        interruptible(py, || Ok(self.0.info()?.to_json()))
    }

    fn summary(&self, py: Python<'_>, range: Option<&str>) -> PyResult<(String, String, String)> {
        let summary = || range.map_or_else(|| self.0.summary(), |name| self.0.summary_of_range(name));
        interruptible(py, || {
            summary().map(|summary| (summary.to_json(), summary.to_string(), summary.to_html()))
        })
    }

    fn totals(&self, py: Python<'_>) -> PyResult<String> {
        interruptible(py, || Ok(self.0.totals()?.to_json()))
    }

    fn timeline(&self, py: Python<'_>, width: u16) -> PyResult<(String, String)> {
        interruptible(py, || {
            self.0.timeline(width).map(|timeline| (timeline.to_json(), timeline.to_string()))
        })
    }

    /// The last text is the graph for Graphviz.
    fn deps(
        &self,
        py: Python<'_>,
        range: Option<&str>,
        most_nodes: Option<usize>,
    ) -> PyResult<(String, String, String, String)> {
        interruptible(py, || {
            let graph = self.0.deps(range, most_nodes)?;
            Ok((graph.to_json(), graph.to_string(), graph.to_html(), graph.to_dot()))
        })
    }

    fn diff(
        &self,
        py: Python<'_>,
        after: &Trace,
        range: Option<String>,
        fail_over: Option<f64>,
        gate: &str,
    ) -> PyResult<(String, String, String)> {
        let mut options = DiffOptions::default();
        options.range = range;
        options.fail_over = fail_over;
        options.gate = choose(gate, &GATES)?;
        interruptible(py, || {
            self.0.diff(&after.0, &options).map(|diff| (diff.to_json(), diff.to_string(), diff.to_html()))
        })
    }

    fn strip(&self, py: Python<'_>, output: PathBuf, overwrite: bool) -> PyResult<()> {
        interruptible(py, || self.0.strip(output, overwrite).map(drop))
    }

    /// Gives the extract's warnings.
    fn extract(
        &self,
        py: Python<'_>,
        launch: u64,
        output: PathBuf,
        whole: bool,
        overwrite: bool,
        options: Options,
    ) -> PyResult<Vec<String>> {
        let mut extract_options = ExtractOptions::default();
        extract_options.sim = options.sim;
        extract_options.pid = options.pid;
        extract_options.whole = whole;
        extract_options.overwrite = overwrite;
        interruptible(py, || Ok(self.0.extract(launch, output, &extract_options)?.warnings))
    }

    fn events(&self, py: Python<'_>, kinds: Vec<String>) -> PyResult<Table> {
        let named = KINDS.map(|kind| (kind.name(), kind));
        let kinds = kinds.iter().map(|name| choose(name, &named)).collect::<PyResult<Vec<_>>>()?;
        let is_wanted = |kind| kinds.is_empty() || kinds.contains(&kind);
        interruptible(py, || {
            Table::of_events(
                self.0.events().filter(|event| event.as_ref().map_or(true, |event| is_wanted(event.kind))),
            )
        })
    }

    fn query(&self, py: Python<'_>, sql: &str) -> PyResult<Table> {
        interruptible(py, || self.0.query(sql).map(|rows| Table::of_rows(&rows)))
    }

    fn export(&self, py: Python<'_>, output: PathBuf, format: Option<&str>, overwrite: bool) -> PyResult<()> {
        interruptible(py, || self.0.export(output, format, overwrite))
    }

    fn replay(&self, py: Python<'_>, options: Options) -> PyResult<(String, String)> {
        interruptible(py, || {
            self.0.replay(&options.into()).map(|replay| (replay.to_json(), replay.to_string()))
        })
    }

    fn find(&self, py: Python<'_>, search: &str, options: Options) -> PyResult<(String, String)> {
        interruptible(py, || {
            self.0.find(search, &options.into()).map(|finding| (finding.to_json(), finding.to_string()))
        })
    }

    fn find_difference(&self, py: Python<'_>, new: &Trace, options: Options) -> PyResult<(String, String)> {
        interruptible(py, || {
            self.0
                .find_difference(&new.0, &options.into())
                .map(|finding| (finding.to_json(), finding.to_string()))
        })
    }

    fn why(
        &self,
        py: Python<'_>,
        launch: u64,
        argument: Option<u32>,
        options: Options,
    ) -> PyResult<(String, String)> {
        interruptible(py, || {
            self.0
                .why(launch, argument, &options.into())
                .map(|finding| (finding.to_json(), finding.to_string()))
        })
    }

    fn buffer<'py>(
        &self,
        py: Python<'py>,
        launch: u64,
        name: &str,
        bytes: Option<u64>,
        options: Options,
    ) -> PyResult<Bound<'py, PyByteArray>> {
        Ok(PyByteArray::new(py, &interruptible(py, || self.0.buffer(launch, name, bytes, &options.into()))?))
    }

    /// Gives NumPy's name for its type, its shape if that is known, and its bytes.
    fn array<'py>(
        &self,
        py: Python<'py>,
        launch: u64,
        name: &str,
        options: Options,
    ) -> PyResult<(String, Option<Vec<u64>>, Bound<'py, PyByteArray>)> {
        let mut array = interruptible(py, || self.0.array(launch, name, &options.into()))?;
        let shape = array.shape.take();
        let (dtype, bytes) = array.for_numpy();
        Ok((dtype, shape, PyByteArray::new(py, &bytes)))
    }
}

#[pyfunction]
pub fn merge_totals(py: Python<'_>, parts: Vec<String>) -> PyResult<(String, String, String)> {
    interruptible(py, || {
        let mut all = Totals::default();
        for part in &parts {
            all.merge(Totals::from_json(part)?);
        }
        Ok((all.to_json(), all.to_string(), all.to_html()))
    })
}
