//! Each load, store and atomic of a capture's kernels: recorded on a replay, and stored in the file.

use std::collections::HashMap;
use std::io::BufWriter;
use std::path::PathBuf;

use anyhow::{Context, Result};
use gpureel_analysis::Labels;
use gpureel_format::fact::Vendor;
use gpureel_format::{Class, Writer};
use gpureel_memtrace::Report;
use gpureel_memtrace::log;
use gpureel_replay::{Part, Plan};
use gpureel_reports::memtrace::MemtraceReport;
use gpureel_runner::ReplayJob;

use super::amendment::{Amendment, Destination};
use super::instrumented_replay::{InstrumentedReplay, none_instrumented};
use crate::api::error::cannot_read;
use crate::api::files::TraceFile;

/// The hardware counts over at most this many launches, each of which is then measured alone.
const MOST_COUNTED: u64 = 256;
const INSTRUCTIONS: &str = "smsp__inst_executed.sum";

pub struct MemtraceOptions {
    /// The launches, by their numbers in the capture, and what is kept of them.
    pub log: log::Options,
    /// Run nothing, and report on the accesses that the file already has.
    pub stored: bool,
    pub sim: bool,
    pub pid: Option<u32>,
    pub destination: Destination,
}

impl TraceFile {
    /// Whether it is from `trace --memtrace`, which has accesses and cannot be replayed.
    pub fn is_instrumented_trace(&self) -> bool {
        self.reel.holds(Class::Inspection) && !self.reel.holds(Class::Operations)
    }

    /// Records the accesses if that is possible and wanted. Gives their report, and the file that has them.
    pub fn memtrace(mut self, options: &MemtraceOptions) -> Result<(MemtraceReport, PathBuf)> {
        let mut verdict = None;
        let mut fault = None;
        if !options.stored && !self.is_instrumented_trace() {
            let (replay, amended) = self
                .replay_instrumented(options)
                .with_context(|| format!("cannot look inside {}", self.path.display()))?;
            verdict = Some(replay.verdict);
            fault = replay.fault;
            self = TraceFile::open(&amended, &self.caller)?;
        }
        let labels = Labels::new(&self.reel);
        let report = Report::of(&self.reel, options.log.launches, |name| labels.demangled(name).into())
            .with_context(|| cannot_read(&self.path))?;
        if report.by_launch.is_empty() {
            let advice = "the file has no such instrumented launch; run `gpureel memtrace` on a capture, without --stored";
            return Err(none_instrumented(report.skipped.into_keys(), advice.into()));
        }
        Ok((MemtraceReport { report, verdict, fault }, self.path.clone()))
    }

    /// Traces a replay as `trace --memtrace` would any program. Gives its report, and the file that has the results.
    fn replay_instrumented(&self, options: &MemtraceOptions) -> Result<(gpureel_replay::Report, PathBuf)> {
        let reel = &self.reel;
        let (first, last) = options.log.launches;
        let plans = gpureel_runner::plans(reel, options.pid)?;
        let plan = self.plan_to_examine(&plans)?;
        // This fails, with no need of a GPU, if there is no such launch.
        Part { first_launch: first, last_launch: last, stream: None }.only_launch(reel, plan)?;
        let amendment = Amendment::new(self, &options.destination)?;

        let replay = InstrumentedReplay::run(self, plan, options.sim, &options.log)?;
        let report = &replay.report;

        let mut instructions = HashMap::new();
        if plan.vendor == Vendor::Nvidia && report.fault.is_none() {
            match self.count_instructions(plan, (first, last)) {
                Ok(counted) => instructions = counted,
                Err(error) => self.caller.say(format_args!("instructions are not counted: {error:#}")),
            }
        }
        let path = amendment.finish(|out| {
            replay.write(Writer::replacing(reel, Class::Inspection, BufWriter::new(out))?, &instructions)
        })?;
        self.caller.say(format_args!("the accesses are stored in {}", path.display()));
        Ok((replay.report, path))
    }

    /// The instructions that each of some launches executes, from the hardware's counters. NVIDIA's patches see only
    /// accesses.
    fn count_instructions(&self, plan: &Plan, (first, last): (u64, u64)) -> Result<HashMap<u64, u64>> {
        let lowest = plan.launch_at(&self.reel, 1).ok().flatten().unwrap_or(1).max(first);
        let launches = Some((first, last.min(lowest.saturating_add(MOST_COUNTED - 1))));
        let job = ReplayJob::new(&self.reel, plan)?;
        let measured = self.runner(false)?.count(job, launches, vec![INSTRUCTIONS.into()])?;
        let counts = measured
            .iter()
            .filter_map(|counted| Some((counted.launch, f64::from_bits(*counted.values.first()?) as u64)));
        Ok(counts.collect())
    }
}
