//! What was counted over kernels.

use std::collections::HashMap;

use gpureel_format::event::{Counter, Event};
use gpureel_format::{Class, ProcessId, Result, Select};
use serde::Serialize;

use crate::Labels;
use crate::sums::get_or_grow;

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
    /// Whether probes in the kernel counted it, and not the hardware.
    pub by_instrumentation: bool,
}

impl CounterRow {
    /// A kernel's rows lie together, in the order of the file.
    pub fn all(
        labels: &Labels<'_>,
        is_wanted: impl Fn(ProcessId, &Counter) -> bool,
    ) -> Result<Vec<CounterRow>> {
        let reel = labels.reel();
        let mut rows_by_kernel = Vec::<Vec<CounterRow>>::new();
        let mut kernel_indices = HashMap::new();
        let mut row_indices = HashMap::new();
        for event in reel.events(Select { class: Some(Class::Counters), ..Select::default() }) {
            let (process, Event::Counter(counter)) = event? else { continue };
            let value = f64::from_bits(counter.value);
            if !is_wanted(process, &counter) || value.is_nan() {
                continue;
            }
            let kernel_index = *kernel_indices.entry(counter.kernel).or_insert(rows_by_kernel.len());
            let rows = get_or_grow(&mut rows_by_kernel, kernel_index);
            let row_index = *row_indices.entry((counter.kernel, counter.name)).or_insert(rows.len());
            if row_index == rows.len() {
                let kernel = labels.demangled(counter.kernel).into();
                let name = reel.text(counter.name).into();
                rows.push(CounterRow {
                    kernel,
                    name,
                    launches: 0,
                    total: 0.0,
                    mean: 0.0,
                    min: value,
                    max: value,
                    by_instrumentation: counter.by_instrumentation,
                });
            }
            rows[row_index].add(value);
        }
        Ok(rows_by_kernel.into_iter().flatten().collect())
    }

    fn add(&mut self, value: f64) {
        self.launches += 1;
        self.total += value;
        self.mean = self.total / self.launches as f64;
        self.min = self.min.min(value);
        self.max = self.max.max(value);
    }
}
