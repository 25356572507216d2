//! Has a program's kernels instrumented, and puts what they did in a file.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result};
use gpureel_format::event::Event;
use gpureel_format::{Class, ProcessId, Reel, Select, Time, Writer};
use gpureel_memtrace::Place;
use gpureel_memtrace::log::{Launch, Log, Options, Region, VARIABLE};
use gpureel_runner::Environment;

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

    /// Adds the launches to the trace of the program that made them.
    pub fn add_to_trace(&self, path: &Path) -> Result<()> {
        let reel = Reel::open(path)?;
        let facts = reel.facts();
        // By pid and call id, which is all that the log knows of a call.
        let mut first_launches = HashMap::new();
        let mut kernel_starts = HashMap::new();
        for event in reel.events(Select::default()) {
            match event? {
                (process, Event::Call(call)) if call.launches > 0 => {
                    let pid = facts.process(process).map(|process| process.pid);
                    first_launches.insert(
                        (pid, call.id),
                        IssuedLaunch { process, number: call.launch, called: call.start },
                    );
                }
                (process, Event::Kernel(kernel)) => {
                    kernel_starts.insert((process, kernel.launch), kernel.start);
                }
                _ => {}
            }
        }
        let identify = |logged: &Launch| {
            let (call_id, index_in_call) = logged.call;
            if let Some(&first) = first_launches.get(&(Some(logged.pid), call_id)) {
                return Some(IssuedLaunch { number: first.number + u64::from(index_in_call), ..first });
            }
            // A program can die of a kernel before the call that launched it has returned.
            let process = facts.processes.iter().rfind(|process| process.pid == logged.pid)?.id;
            Some(IssuedLaunch { process, number: logged.number, called: facts.end.unwrap_or_default().time })
        };
        Amendment::in_place(path, &reel)?.finish(|out| {
            self.write(
                Writer::replacing(&reel, Class::Inspection, BufWriter::new(out))?,
                |logged, regions| {
                    Ok(identify(logged).map(|IssuedLaunch { process, number, called }| {
                        let start = kernel_starts.get(&(process, number)).copied().unwrap_or(called);
                        Place {
                            process,
                            launch: number,
                            start,
                            regions: regions.into(),
                            counted_instructions: 0,
                        }
                    }))
                },
            )
        })?;
        Ok(())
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
