//! Counters over a capture's kernels: measured on a replay, and stored in the file. NVIDIA's come from the hardware, and
//! AMD's from instrumentation.

use std::io::BufWriter;
use std::path::PathBuf;

use anyhow::{Context, Result};
use gpureel_analysis::{CounterRow, Labels};
use gpureel_format::event::Counter;
use gpureel_format::fact::Vendor;
use gpureel_format::{Class, Writer};
use gpureel_memtrace::counters::Metric;
use gpureel_memtrace::log;
use gpureel_replay::{Part, Plan, Verdict};
use gpureel_runner::ReplayJob;

use super::amendment::{self, Amendment, Destination};
use super::instrumented_replay::InstrumentedReplay;
use crate::api::error::{Unavailable, cannot_read};
use crate::api::files::TraceFile;

const EVERY_LAUNCH: (u64, u64) = (1, u64::MAX);

pub struct CounterOptions {
    /// The first launch and the last, or `None` for the first of each kernel and shape on NVIDIA and for all on AMD.
    pub launches: Option<(u64, u64)>,
    /// Nsight Compute's names, or rocprof's. With none, the usual ones are read.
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
        let needs_replay =
            options.destination.path.is_some() || options.pid.is_some() || !options.metrics.is_empty();
        let is_trace_with_counters = self.reel.holds(Class::Counters) && !self.reel.holds(Class::Operations);
        let uses_stored = options.stored || is_trace_with_counters;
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
            return Err(Unavailable("the file has no such counters".into()).into());
        }
        Ok(rows)
    }

    /// Gives the file that has the results.
    fn measure_counters(&self, options: &CounterOptions) -> Result<PathBuf> {
        let reel = &self.reel;
        let plans = gpureel_runner::plans(reel, options.pid)?;
        let plan = self.plan_to_examine(&plans)?;
        let (first_launch, last_launch) = options.launches.unwrap_or(EVERY_LAUNCH);
        // This fails, with no need of a GPU, if there is no such launch.
        Part { first_launch, last_launch, stream: None }.only_launch(reel, plan)?;
        let amendment = Amendment::new(self, &options.destination)?;
        let path = if plan.vendor == Vendor::Amd || options.sim {
            self.count_by_instrumentation(plan, options, amendment)?
        } else {
            self.count_by_hardware(plan, options, amendment)?
        };
        self.caller.say(format_args!("the counters are stored in {}", path.display()));
        Ok(path)
    }

    fn count_by_instrumentation(
        &self,
        plan: &Plan,
        options: &CounterOptions,
        amendment: Amendment,
    ) -> Result<PathBuf> {
        let metrics = if options.metrics.is_empty() {
            Metric::usual()
        } else {
            Metric::named(&options.metrics).map_err(Unavailable)?
        };
        let log_options = log::Options::totals_only(options.launches.unwrap_or(EVERY_LAUNCH));
        let replay = InstrumentedReplay::run(self, plan, options.sim, &log_options)?;
        // A wave adds to the totals only when it ends.
        if let Some(fault) = &replay.report.fault {
            let why = format!("the replay faults: {fault}; choose earlier launches with --launch");
            return Err(Unavailable(why).into());
        }
        if replay.report.verdict == Verdict::Differs {
            self.caller.say(format_args!(
                "the replay differs from the recording, so its kernels may have done other work"
            ));
        }
        amendment.finish(|out| replay.write_counters(out, &metrics, &self.caller))
    }

    fn count_by_hardware(
        &self,
        plan: &Plan,
        options: &CounterOptions,
        amendment: Amendment,
    ) -> Result<PathBuf> {
        let reel = &self.reel;
        let metrics = if options.metrics.is_empty() {
            gpureel_runner::machine::usual_metrics()
        } else {
            options.metrics.clone()
        };
        let measured =
            self.runner(false)?.count(ReplayJob::new(reel, plan)?, options.launches, metrics.clone())?;

        let recorded_kernels =
            amendment::kernels(reel, plan.process, options.launches.unwrap_or(EVERY_LAUNCH))?;
        amendment.finish(|out| {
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
                        by_instrumentation: false,
                    };
                    writer.event(plan.process, &counter.into())?;
                }
            }
            Ok(writer.finish().map(drop)?)
        })
    }
}
