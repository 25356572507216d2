//! What hardware counters counted over kernels.

use std::collections::HashMap;

use gpureel_format::event::{Counter, Event};
use gpureel_format::{Class, ProcessId, Result, Select};
use serde::Serialize;

use crate::Labels;

/// One counter, over all of one kernel's launches that it was read for.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[allow(missing_docs, reason = "the names are enough")]
pub struct CounterRow {
    /// Demangled.
    pub kernel: String,
    pub name: String,
    pub launches: u64,
    pub total: f64,
    pub mean: f64,
    pub min: f64,
    pub max: f64,
}

impl CounterRow {
    /// A kernel's rows lie together, in the order of the file.
    pub fn all(
        labels: &Labels<'_>,
        is_wanted: impl Fn(ProcessId, &Counter) -> bool,
    ) -> Result<Vec<CounterRow>> {
        let (reel, mut kernels, mut places, mut rows) =
            (labels.reel(), HashMap::new(), HashMap::new(), Vec::new());
        for event in reel.events(Select { class: Some(Class::Counters), ..Select::default() }) {
            let (process, Event::Counter(it)) = event? else { continue };
            let value = f64::from_bits(it.value);
            if !is_wanted(process, &it) || value.is_nan() {
                continue;
            }
            let place = *places.entry((it.kernel, it.name)).or_insert_with(|| {
                let (kernel, name, order) =
                    (labels.demangled(it.kernel).into(), reel.text(it.name).into(), kernels.len());
                let row =
                    CounterRow { kernel, name, launches: 0, total: 0.0, mean: 0.0, min: value, max: value };
                rows.push((*kernels.entry(it.kernel).or_insert(order), row));
                rows.len() - 1
            });
            let row = &mut rows[place].1;
            (row.launches, row.total) = (row.launches + 1, row.total + value);
            (row.mean, row.min, row.max) =
                (row.total / row.launches as f64, row.min.min(value), row.max.max(value));
        }
        rows.sort_by_key(|it| it.0);
        Ok(rows.into_iter().map(|it| it.1).collect())
    }
}
