//! Columns in Arrow's layout, which other libraries take as they are.

use std::sync::Arc;

use arrow_array::builder::{Int64Builder, LargeStringDictionaryBuilder};
use arrow_array::cast::AsArray;
use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use arrow_array::types::{Float64Type, Int32Type, Int64Type};
use arrow_array::{
    Array, ArrayRef, Float64Array, Int64Array, LargeStringArray, RecordBatch, RecordBatchIterator,
    new_null_array,
};
use arrow_schema::DataType;
use gpureel::{Event, Rows, Value};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyList};

type Number = fn(&Event) -> Option<u64>;

const NUMBERS: [(&str, Number); 9] = [
    ("start_ns", |event| Some(event.start_ns)),
    ("duration_ns", |event| Some(event.duration_ns)),
    ("pid", |event| Some(event.pid.into())),
    ("thread", |event| event.thread.map(u64::from)),
    ("device", |event| event.device.map(u64::from)),
    ("stream", |event| event.stream),
    ("call_id", |event| event.call_id),
    ("launch", |event| event.launch),
    ("bytes", |event| event.bytes),
];

/// One batch, so that no reader has to join several.
#[pyclass(frozen, module = "gpureel._native")]
pub struct Table(RecordBatch);

impl Table {
    fn new<'n>(columns: impl IntoIterator<Item = (&'n str, ArrayRef)>) -> Table {
        let columns = columns.into_iter().map(|(name, array)| (name, array, true));
        Table(RecordBatch::try_from_iter_with_nullable(columns).expect("there are columns, of one length"))
    }

    pub fn of_events(events: impl Iterator<Item = gpureel::Result<Event>>) -> gpureel::Result<Table> {
        let [mut kinds, mut names] = [(); 2].map(|()| LargeStringDictionaryBuilder::<Int32Type>::new());
        let mut numbers = NUMBERS.map(|(name, number)| (name, number, Int64Builder::new()));
        for event in events {
            let event = event?;
            kinds.append_value(event.kind.name());
            names.append_value(&event.name);
            for (_, number, column) in &mut numbers {
                // Signed as in SQL, so that differences are right.
                column.append_option(number(&event).map(|number| number as i64));
            }
        }
        let texts = [("kind", kinds), ("name", names)]
            .map(|(name, mut builder)| (name, Arc::new(builder.finish()) as _));
        Ok(Table::new(
            texts
                .into_iter()
                .chain(numbers.map(|(name, _, mut builder)| (name, Arc::new(builder.finish()) as _))),
        ))
    }

    pub fn of_rows(answer: &Rows) -> Table {
        let cells = |index: usize| answer.rows.iter().map(move |row| &row[index]);
        let column = |index: usize| column(cells(index), answer.types[index].as_deref());
        Table::new(answer.columns.iter().enumerate().map(|(index, name)| (name.as_str(), column(index))))
    }
}

/// In SQLite each cell has a type of its own. A column takes the narrowest that holds them all, or with no
/// values the `declared` one, so that the answers for several files have one schema.
fn column<'v>(cells: impl ExactSizeIterator<Item = &'v Value> + Clone, declared: Option<&str>) -> ArrayRef {
    if cells.clone().any(|cell| matches!(cell, Value::Text(_))) {
        Arc::new(LargeStringArray::from_iter(cells.map(|cell| match cell {
            Value::Null => None,
            Value::Integer(number) => Some(number.to_string()),
            Value::Real(number) => Some(number.to_string()),
            Value::Text(text) => Some(text.clone()),
        })))
    } else if cells.clone().any(|cell| matches!(cell, Value::Real(_))) {
        Arc::new(Float64Array::from_iter(cells.map(|cell| match *cell {
            Value::Integer(number) => Some(number as f64),
            Value::Real(number) => Some(number),
            _ => None,
        })))
    } else if cells.clone().any(|cell| matches!(cell, Value::Integer(_))) {
        Arc::new(Int64Array::from_iter(cells.map(|cell| match *cell {
            Value::Integer(number) => Some(number),
            _ => None,
        })))
    } else {
        let kind = match declared {
            Some("INTEGER") => DataType::Int64,
            Some("REAL") => DataType::Float64,
            Some("TEXT") => DataType::LargeUtf8,
            _ => DataType::Null,
        };
        new_null_array(&kind, cells.len())
    }
}

fn cell<'py>(py: Python<'py>, array: &dyn Array, row: usize) -> PyResult<Bound<'py, PyAny>> {
    match array.data_type() {
        DataType::Int64 if array.is_valid(row) => {
            array.as_primitive::<Int64Type>().value(row).into_bound_py_any(py)
        }
        DataType::Float64 if array.is_valid(row) => {
            array.as_primitive::<Float64Type>().value(row).into_bound_py_any(py)
        }
        DataType::LargeUtf8 if array.is_valid(row) => {
            array.as_string::<i64>().value(row).into_bound_py_any(py)
        }
        DataType::Dictionary(..) => {
            let names = array.as_dictionary::<Int32Type>();
            cell(py, names.values(), names.keys().value(row) as usize)
        }
        _ => Ok(py.None().into_bound(py)),
    }
}

#[pymethods]
impl Table {
    fn __len__(&self) -> usize {
        self.0.num_rows()
    }

    #[getter]
    fn columns(&self) -> Vec<&str> {
        self.0.schema_ref().fields().iter().map(|field| field.name().as_str()).collect()
    }

    /// Each column's values in at most `count` rows.
    fn slice<'py>(&self, py: Python<'py>, first: usize, count: usize) -> PyResult<Vec<Bound<'py, PyList>>> {
        let rows = first..first.saturating_add(count).min(self.0.num_rows());
        let values =
            |array: &ArrayRef| rows.clone().map(|row| cell(py, array, row)).collect::<PyResult<Vec<_>>>();
        self.0.columns().iter().map(|array| PyList::new(py, values(array)?)).collect()
    }

    fn stream<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        let reader = RecordBatchIterator::new([Ok(self.0.clone())], self.0.schema());
        PyCapsule::new_with_value(py, FFI_ArrowArrayStream::new(Box::new(reader)), c"arrow_array_stream")
    }
}
