//! Has a program's kernels instrumented, and puts what they did in a file.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result};
use gpureel_format::event::{Counter, Event, Kernel};
use gpureel_format::{Class, ProcessId, Reel, Select, Time, Writer};
use gpureel_memtrace::Place;
use gpureel_memtrace::counters::{Metric, Shortfalls};
use gpureel_memtrace::log::{Launch, Log, Options, Region, VARIABLE, total};
use gpureel_runner::Environment;

use crate::api::caller::Caller;
use crate::api::gpu::amendment::Amendment;

/// The log of one run.
pub struct Instrumentation {
    log: Log,
    _file: File,
}

impl Instrumentation {
    pub fn new(options: Options, environment: &mut Environment) -> Result<Self> {
        let (log, _file) = Log::create(options).context("cannot make memtrace's log")?;
        environment.push((VARIABLE, log.path().into()));
        Ok(Instrumentation { log, _file })
    }

    /// Why launches were passed over, unless any was instrumented.
    pub fn why_empty(&self) -> Result<Option<BTreeSet<String>>> {
        Ok(self.log.launches()?.into_iter().map(|launch| launch.skipped).collect())
    }

    /// Writes the launches, and finishes the file.
    pub fn write(
        &self,
        mut writer: Writer<impl Write>,
        place: impl FnMut(&Launch, &[Region]) -> Result<Option<Place>>,
    ) -> Result<()> {
        gpureel_memtrace::convert(&self.log, &mut writer, place)?;
        Ok(writer.finish().map(drop)?)
    }

    /// Writes a copy of a file, with these metrics in place of any counters that it had. `find` gives the process and the
    /// recorded kernel of a launch, or leaves the launch out. The caller is told of those that could not be counted.
    pub fn write_counters(
        &self,
        reel: &Reel,
        out: &File,
        metrics: &[&Metric],
        caller: &Caller,
        mut find: impl FnMut(&Launch) -> Result<Option<(ProcessId, Kernel)>>,
    ) -> Result<()> {
        let mut writer = Writer::replacing(reel, Class::Counters, BufWriter::new(out))?;
        let mut shortfalls = Shortfalls::default();
        for logged in self.log.launches()? {
            let Some((process, recorded)) = find(&logged)? else { continue };
            if let Some(reason) = &logged.skipped {
                shortfalls.add_uncounted(reason);
                continue;
            }
            let totals = self.log.totals(logged.slot)?;
            if totals[total::WAVES] == 0 {
                shortfalls.add_uncounted("no wave of it ended on an AMD GPU");
                continue;
            }
            shortfalls.add_counted(&totals);
            let kernel = writer.intern(logged.kernel.as_bytes());
            for metric in metrics {
                let counter = Counter {
                    start: recorded.start,
                    duration: recorded.duration,
                    device: Some(recorded.device),
                    name: writer.intern(metric.name.as_bytes()),
                    value: metric.value(&totals).to_bits(),
                    kernel,
                    launch: recorded.launch,
                    by_instrumentation: true,
                };
                writer.event(process, &counter.into())?;
            }
        }
        for warning in shortfalls.warnings() {
            caller.say(format_args!("{warning}"));
        }
        Ok(writer.finish().map(drop)?)
    }

    /// Adds the launches to the trace of the program that made them.
    pub fn add_to_trace(&self, path: &Path) -> Result<()> {
        let reel = Reel::open(path)?;
        let traced = TracedLaunches::read(&reel)?;
        Amendment::in_place(path, &reel)?.finish(|out| {
            let writer = Writer::replacing(&reel, Class::Inspection, BufWriter::new(out))?;
            self.write(writer, |logged, regions| {
                Ok(traced.identify(logged).map(|IssuedLaunch { process, number, called }| {
                    let start = traced.kernels.get(&(process, number)).map_or(called, |kernel| kernel.start);
                    Place { process, launch: number, start, regions: regions.into(), counted_instructions: 0 }
                }))
            })
        })?;
        Ok(())
    }

    /// Adds to such a trace the counters of the kernels that ended.
    pub fn add_counters_to_trace(&self, path: &Path, metrics: &[&Metric], caller: &Caller) -> Result<()> {
        let reel = Reel::open(path)?;
        let traced = TracedLaunches::read(&reel)?;
        let find = |logged: &Launch| {
            let IssuedLaunch { process, number, .. } = traced.identify(logged)?;
            Some((process, *traced.kernels.get(&(process, number))?))
        };
        Amendment::in_place(path, &reel)?
            .finish(|out| self.write_counters(&reel, out, metrics, caller, |logged| Ok(find(logged))))?;
        Ok(())
    }
}

/// The launches of a trace, by what the log knows of them.
struct TracedLaunches<'a> {
    reel: &'a Reel,
    /// Each call's first, by pid and call id.
    first_launches: HashMap<(Option<u32>, u64), IssuedLaunch>,
    /// By their numbers.
    kernels: HashMap<(ProcessId, u64), Kernel>,
}

impl<'a> TracedLaunches<'a> {
    fn read(reel: &'a Reel) -> Result<Self> {
        let mut first_launches = HashMap::new();
        let mut kernels = HashMap::new();
        for event in reel.events(Select::default()) {
            match event? {
                (process, Event::Call(call)) if call.launches > 0 => {
                    let pid = reel.facts().process(process).map(|process| process.pid);
                    first_launches.insert(
                        (pid, call.id),
                        IssuedLaunch { process, number: call.launch, called: call.start },
                    );
                }
                (process, Event::Kernel(kernel)) => {
                    kernels.insert((process, kernel.launch), kernel);
                }
                _ => {}
            }
        }
        Ok(TracedLaunches { reel, first_launches, kernels })
    }

    fn identify(&self, logged: &Launch) -> Option<IssuedLaunch> {
        let (call_id, index_in_call) = logged.call;
        if let Some(&first) = self.first_launches.get(&(Some(logged.pid), call_id)) {
            return Some(IssuedLaunch { number: first.number + u64::from(index_in_call), ..first });
        }
        // A program can die of a kernel before the call that launched it has returned.
        let facts = self.reel.facts();
        let process = facts.processes.iter().rfind(|process| process.pid == logged.pid)?.id;
        Some(IssuedLaunch { process, number: logged.number, called: facts.end.unwrap_or_default().time })
    }
}

/// A launch as the trace has it.
#[derive(Clone, Copy)]
struct IssuedLaunch {
    process: ProcessId,
    number: u64,
    /// When its call began.
    called: Time,
}
