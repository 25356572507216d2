//! Marks for the blocks of a program's own pool, and the types of their values.

use gpureel::Element;
use pyo3::prelude::*;
use pyo3::types::PyByteArray;

use crate::calls::{UsageError, exception};

fn element(dtype: &str) -> PyResult<Element> {
    dtype.parse().map_err(|why| UsageError::new_err(format!("{dtype:?} is no type; {why}")))
}

#[pyfunction]
pub fn mark_tensor(address: u64, dtype: &str, shape: Vec<u64>, name: &str) -> PyResult<()> {
    gpureel::mark_tensor(address, element(dtype)?, &shape, name).map_err(exception)
}

#[pyfunction]
pub fn unmark_tensor(address: u64) {
    gpureel::unmark_tensor(address);
}

/// Each value in some bytes, as an f32.
#[pyfunction]
pub fn widen<'py>(py: Python<'py>, dtype: &str, bytes: &[u8]) -> PyResult<Bound<'py, PyByteArray>> {
    let values = element(dtype)?.values(bytes).flat_map(|value| (value as f32).to_le_bytes());
    Ok(PyByteArray::new(py, &Vec::from_iter(values)))
}
