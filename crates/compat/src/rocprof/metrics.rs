//! The counters of `rocprof -i`, as the plugin's `metrics_stream` has them.

use std::collections::HashMap;

use gpureel_format::event::Event;
use gpureel_format::{Class, ProcessId, Reel, Select};
use gpureel_formats::ctf::Value;
use gpureel_memtrace::counters::Metric;

use super::input::Input;

/// What the input file asks for.
pub struct Request {
    pub input: Input,
    pub metrics: Vec<&'static Metric>,
}

/// What a recording has of that.
pub struct Metrics<'a> {
    pub request: &'a Request,
    /// Each launch's values, in the order of the request.
    values: HashMap<(ProcessId, u64), Vec<u64>>,
}

impl<'a> Metrics<'a> {
    pub fn read(reel: &Reel, request: &'a Request) -> gpureel_format::Result<Self> {
        let mut values = HashMap::new();
        for event in reel.events(Select { class: Some(Class::Counters), ..Select::default() }) {
            let (process, Event::Counter(counter)) = event? else { continue };
            let name = reel.text(counter.name);
            if let Some(place) = request.metrics.iter().position(|metric| metric.name == name) {
                let row =
                    values.entry((process, counter.launch)).or_insert_with(|| vec![0; request.metrics.len()]);
                // The plugin's values are integers, even the averages.
                row[place] = f64::from_bits(counter.value) as u64;
            }
        }
        Ok(Metrics { request, values })
    }

    pub fn names(&self) -> Value<'static> {
        Value::Sequence(self.request.metrics.iter().map(|metric| Value::String(metric.name.into())).collect())
    }

    /// `None` for a launch that was not counted.
    pub fn values(&self, process: ProcessId, launch: u64) -> Option<Value<'static>> {
        Some(Value::Sequence(
            self.values.get(&(process, launch))?.iter().copied().map(Value::Number).collect(),
        ))
    }
}
