//! Hardware counters over a capture's kernels: measured on a replay, and stored in the file.

use std::io::BufWriter;
use std::path::PathBuf;

use anyhow::{Context, Result};
use gpureel_analysis::{CounterRow, Labels};
use gpureel_format::event::Counter;
use gpureel_format::fact::Vendor;
use gpureel_format::{Class, Writer};
use gpureel_replay::Part;
use gpureel_runner::ReplayJob;

use super::amendment::{self, Amendment, Destination};
use crate::api::error::{Unavailable, cannot_read};
use crate::api::files::TraceFile;

const NOT_ON_AMD: &str =
    "collecting counters on AMD GPUs is not supported; collect them with rocprof, whose files gpureel reads";

pub struct CounterOptions {
    /// The first launch and the last, or `None` for the first of each kernel and shape.
    pub launches: Option<(u64, u64)>,
    /// Nsight Compute's names. With none, the usual ones are read.
    pub metrics: Vec<String>,
    /// Run nothing, and give the counters that the file already has.
    pub stored: bool,
    pub sim: bool,
    pub pid: Option<u32>,
    pub destination: Destination,
}

impl TraceFile {
    /// Measures the counters if that is possible and wanted, and gives those that the file then has.
    pub fn counters(mut self, options: &CounterOptions) -> Result<Vec<CounterRow>> {
        let is_amd =
            options.sim || self.reel.facts().devices.iter().any(|device| device.vendor == Vendor::Amd);
        let needs_replay =
            options.destination.path.is_some() || options.pid.is_some() || !options.metrics.is_empty();
        if is_amd && needs_replay {
            return Err(Unavailable(NOT_ON_AMD.into()).into());
        }
        let is_trace_with_counters = self.reel.holds(Class::Counters) && !self.reel.holds(Class::Operations);
        let uses_stored = options.stored || is_amd || is_trace_with_counters;
        if needs_replay || !uses_stored {
            let amended = self
                .measure_counters(options)
                .with_context(|| format!("cannot measure {}", self.path.display()))?;
            self = TraceFile::open(&amended, &self.caller)?;
        }

        let is_wanted = |_, counter: &Counter| {
            options.launches.is_none_or(|(first, last)| (first..=last).contains(&counter.launch))
        };
        let rows =
            CounterRow::all(&Labels::new(&self.reel), is_wanted).with_context(|| cannot_read(&self.path))?;
        if rows.is_empty() {
            let reason = if is_amd { format!(", and {NOT_ON_AMD}") } else { String::new() };
            return Err(Unavailable(format!("the file has no such counters{reason}")).into());
        }
        Ok(rows)
    }

    /// Gives the file that has the results.
    fn measure_counters(&self, options: &CounterOptions) -> Result<PathBuf> {
        let reel = &self.reel;
        let plans = gpureel_runner::plans(reel, options.pid)?;
        let plan = self.plan_to_examine(&plans)?;
        let (first_launch, last_launch) = options.launches.unwrap_or((1, u64::MAX));
        // This fails, with no need of a GPU, if there is no such launch.
        Part { first_launch, last_launch, stream: None }.only_launch(reel, plan)?;
        let amendment = Amendment::new(self, &options.destination)?;
        let metrics = if options.metrics.is_empty() {
            gpureel_runner::machine::usual_metrics()
        } else {
            options.metrics.clone()
        };
        let measured =
            self.runner(false)?.count(ReplayJob::new(reel, plan)?, options.launches, metrics.clone())?;

        let recorded_kernels = amendment::kernels(reel, plan.process, (first_launch, last_launch))?;
        let path = amendment.finish(|out| {
            let mut writer = Writer::replacing(reel, Class::Counters, BufWriter::new(out))?;
            for counted in measured {
                let recorded = recorded_kernels.get(&counted.launch).copied().unwrap_or_default();
                let kernel = writer.intern(&counted.kernel);
                for (metric, value) in metrics.iter().zip(counted.values) {
                    let counter = Counter {
                        start: recorded.start,
                        duration: recorded.duration,
                        device: Some(recorded.device),
                        name: writer.intern(metric.as_bytes()),
                        value,
                        kernel,
                        launch: counted.launch,
                    };
                    writer.event(plan.process, &counter.into())?;
                }
            }
            Ok(writer.finish().map(drop)?)
        })?;
        self.caller.say(format_args!("the counters are stored in {}", path.display()));
        Ok(path)
    }
}
