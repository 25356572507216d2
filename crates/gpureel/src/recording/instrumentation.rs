//! Has a program's kernels instrumented, and puts what they did in a file.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io::BufWriter;
use std::path::Path;

use anyhow::{Context, Result};
use gpureel_format::event::Event;
use gpureel_format::{Class, Reel, Select, Writer};
use gpureel_memtrace::Place;
use gpureel_memtrace::log::{Launch, Log, MOST_BYTES, Options, Region, VARIABLE};

use crate::injected::Environment;
use crate::units;

#[derive(Clone, Copy, clap::Args)]
#[group(skip)]
pub struct Args {
    /// The room for accesses, at a little over 8 bytes each. Any more are counted and not kept [default: 64M]
    #[arg(long, value_name = "SIZE", value_parser = log_bytes)]
    max_size: Option<u64>,
    /// On AMD, also keep each wave's path through the code
    #[arg(long)]
    instructions: bool,
}

impl Args {
    pub fn is_given(self) -> bool {
        self.max_size.is_some() || self.instructions
    }

    pub fn options(self, launches: (u64, u64)) -> Options {
        Options { launches, bytes: self.max_size.unwrap_or(64 << 20), steps: self.instructions }
    }
}

fn log_bytes(size: &str) -> Result<u64, &'static str> {
    units::parse_bytes(size)
        .filter(|&it| it <= MOST_BYTES)
        .ok_or("give a size up to 2G, such as 64K or 16MiB")
}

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
        Ok(self.log.launches()?.into_iter().map(|it| it.skipped).collect())
    }

    /// Writes a copy of a file, with these launches in place of any that it had.
    pub fn write(
        &self,
        reel: &Reel,
        out: &File,
        place: impl FnMut(&Launch, &[Region]) -> Result<Option<Place>>,
    ) -> Result<()> {
        let mut writer = Writer::replacing(reel, Class::Inspection, BufWriter::new(out))?;
        gpureel_memtrace::convert(&self.log, &mut writer, place)?;
        Ok(writer.finish().map(drop)?)
    }

    /// Adds the launches to the trace of the program that made them.
    pub fn add_to_trace(&self, path: &Path) -> Result<()> {
        let reel = Reel::open(path)?;
        let (facts, mut calls, mut starts) = (reel.facts(), HashMap::new(), HashMap::new());
        for event in reel.events(Select::default()) {
            match event? {
                (process, Event::Call(it)) if it.launches > 0 => {
                    calls.insert(
                        (facts.process(process).map(|it| it.pid), it.id),
                        (process, it.launch, it.start),
                    );
                }
                (process, Event::Kernel(it)) => _ = starts.insert((process, it.launch), it.start),
                _ => {}
            }
        }
        crate::amendment::Amendment::in_place(path, &reel)?.finish(|out| {
            self.write(&reel, out, |note, regions| {
                // A program can die of a kernel before the call that launched it has returned.
                let last = || {
                    let process = facts.processes.iter().rfind(|it| it.pid == note.pid)?.id;
                    Some((process, note.number, facts.end.unwrap_or_default().time))
                };
                let known = calls
                    .get(&(Some(note.pid), note.call.0))
                    .map(|it| (it.0, it.1 + u64::from(note.call.1), it.2));
                Ok(known.or_else(last).map(|(process, launch, called)| {
                    let start = starts.get(&(process, launch)).copied().unwrap_or(called);
                    Place { process, launch, start, regions: regions.into(), counted_instructions: 0 }
                }))
            })
        })?;
        Ok(())
    }
}
