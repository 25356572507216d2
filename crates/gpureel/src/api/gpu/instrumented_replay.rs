//! A replay in which some launches are instrumented. It is traced as `trace --memtrace` would trace any program.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufWriter, Write};

use anyhow::Result;
use gpureel_format::event::Kernel;
use gpureel_format::{Reel, Text, Writer};
use gpureel_memtrace::Place;
use gpureel_memtrace::counters::Metric;
use gpureel_memtrace::log::{Options, Region};
use gpureel_replay::{Launches, Plan, Report};
use gpureel_runner::ReplayJob;

use super::amendment;
use super::program::instrumentation::Instrumentation;
use crate::api::caller::Caller;
use crate::api::error::Unavailable;
use crate::api::files::TraceFile;

/// How many times as long as usual an instrumented replay may go without progress.
const SLOWDOWN: u32 = 100;
/// The room for the accesses that a search asks for.
const SEARCH_LOG_BYTES: u64 = 128 << 20;

pub fn none_instrumented(reasons: impl IntoIterator<Item = String>, otherwise: String) -> anyhow::Error {
    let reasons = Vec::from_iter(reasons).join("; ");
    let why =
        if reasons.is_empty() { otherwise } else { format!("no launch could be instrumented: {reasons}") };
    Unavailable(why).into()
}

/// The same options, with launches counted as a replay does. It counts from 1, and a window or an extract does not.
fn as_counted_by_replay(reel: &Reel, plan: &Plan, options: &Options) -> Result<Options> {
    let (first, last) = options.launches;
    let mut launches = Launches::new(reel, plan);
    let mut first_count = None;
    let mut last_count = 0;
    let mut chosen = Vec::new();
    while let Some((count, number)) = launches.advance()? {
        if (first..=last).contains(&number) {
            first_count.get_or_insert(count);
            last_count = count;
        }
        if options.chosen.binary_search(&number).is_ok() {
            chosen.push(count);
        }
    }
    Ok(Options { launches: (first_count.unwrap_or(0), last_count), chosen, ..*options })
}

/// One that has run.
pub struct InstrumentedReplay<'a> {
    reel: &'a Reel,
    plan: &'a Plan,
    /// The first launch that was asked for, and the last.
    launches: (u64, u64),
    log: Instrumentation,
    pub report: Report,
}

impl<'a> InstrumentedReplay<'a> {
    /// `options` has launches by their numbers in the capture. This fails if none of them could be instrumented.
    pub fn run(file: &'a TraceFile, plan: &'a Plan, sim: bool, options: &Options) -> Result<Self> {
        let reel = &file.reel;
        let unused_trace = gpureel_output::drafts::scratch()?;
        let mut runner = file.runner(sim)?;
        runner.trace = Some(unused_trace.path().into());
        let log = Instrumentation::new(as_counted_by_replay(reel, plan, options)?, &mut runner.environment)?;
        let mut job = ReplayJob::new(reel, plan)?.slowed_by(SLOWDOWN);
        job.options.part.last_launch = options.launches.1;
        job.options.follow = true;
        let report = runner.replay(job)?;
        if let Some(reasons) = log.why_empty()? {
            let otherwise = match &report.fault {
                Some(fault) => format!("the replay faults before those launches: {fault}"),
                None => "no launch was instrumented; the message above says why".into(),
            };
            return Err(none_instrumented(reasons, otherwise));
        }
        Ok(InstrumentedReplay { reel, plan, launches: options.launches, log, report })
    }

    /// Writes what the launches did, and finishes the file. `instructions` has the hardware's counts, by launch.
    pub fn write(&self, writer: Writer<impl Write>, instructions: &HashMap<u64, u64>) -> Result<()> {
        let &InstrumentedReplay { reel, plan, launches: (first, last), .. } = self;
        let recorded_kernels = amendment::kernels(reel, plan.process, (first, last))?;
        let mut launches = Launches::new(reel, plan);
        self.log.write(writer, |logged, logged_regions| {
            let launch = launches.advance_to(logged.number)?.filter(|launch| (first..=last).contains(launch));
            let Some(launch) = launch else { return Ok(None) };
            // Variables lie where the replay has them, and all else where the program had it.
            let variables = logged_regions.iter().filter(|region| region.name.is_some()).cloned();
            let allocations =
                launches.buffers().filter(|buffer| buffer.name == Text::NONE).map(|buffer| Region {
                    address: buffer.range.start,
                    bytes: buffer.range.end - buffer.range.start,
                    name: None,
                });
            Ok(Some(Place {
                process: plan.process,
                launch,
                start: recorded_kernels.get(&launch).map(|kernel| kernel.start).unwrap_or_default(),
                regions: variables.chain(allocations).collect(),
                counted_instructions: instructions.get(&launch).copied().unwrap_or(0),
            }))
        })
    }

    /// Writes a copy of the capture, with these metrics of the launches in place of any counters that it had.
    pub fn write_counters(&self, out: &File, metrics: &[&Metric], caller: &Caller) -> Result<()> {
        let &InstrumentedReplay { reel, plan, launches: (first, last), .. } = self;
        let recorded_kernels = amendment::kernels(reel, plan.process, (first, last))?;
        let mut launches = Launches::new(reel, plan);
        self.log.write_counters(reel, out, metrics, caller, |logged| {
            let launch = launches.advance_to(logged.number)?.filter(|launch| (first..=last).contains(launch));
            let Some(launch) = launch else { return Ok(None) };
            let recorded = recorded_kernels.get(&launch).copied().unwrap_or_default();
            Ok(Some((plan.process, Kernel { launch, ..recorded })))
        })
    }
}

impl TraceFile {
    /// The accesses of some launches, given in rising order, in a file of their own. The capture does not change.
    pub(super) fn accesses_of(&self, plan: &Plan, sim: bool, launches: &[u64]) -> Result<Reel> {
        let bounds = launches.first().zip(launches.last()).map_or((0, 0), |(&first, &last)| (first, last));
        let options =
            Options { launches: bounds, chosen: launches.into(), bytes: SEARCH_LOG_BYTES, steps: false };
        let replay = InstrumentedReplay::run(self, plan, sim, &options)?;
        let scratch = gpureel_output::drafts::scratch()?;
        let mut writer = Writer::new(BufWriter::new(scratch.as_file()));
        for string in self.reel.strings() {
            writer.intern(string);
        }
        self.reel.facts().iter().for_each(|fact| writer.fact(&fact));
        replay.write(writer, &HashMap::new())?;
        Ok(Reel::open(scratch.path())?)
    }
}
