//! What a capture's events say of the launches that a replay runs.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use gpureel_format::event::{Event, Kernel};
use gpureel_format::{Class, Events, ProcessId, Reel, Select, Text, Time};

use crate::{Part, Progress, Result};

/// The kernels of part of a capture, as they ran when it was recorded.
#[derive(Debug, Default)]
pub struct Recorded {
    /// The first launch and the last.
    pub launches: Option<(u64, u64)>,
    /// From the start of the first to the end of the last.
    pub span_ns: u64,
    /// The longest.
    pub longest_ns: u64,
    /// Each one's name and how often it ran, the last to start first.
    pub kernels: Vec<(Text, u64)>,
}

impl Recorded {
    /// Reads those that reach into a `time`, or with none all.
    pub fn of(reel: &Reel, process: ProcessId, part: Part, time: Option<(Time, Time)>) -> Result<Recorded> {
        let wanted = |it: &Kernel| {
            (part.first_launch..=part.last_launch).contains(&it.launch)
                && part.stream.is_none_or(|stream| stream == it.stream)
                && time.is_none_or(|(from, to)| from <= it.start.after(it.duration) && it.start <= to)
        };
        let launches = Some((part.first_launch, part.last_launch));
        let (mut found, mut first, mut names) = (Recorded::default(), None, HashMap::new());
        for event in reel.events(Select {
            class: Some(Class::Device),
            process: Some(process),
            time,
            launches,
            except: None,
        }) {
            let Event::Kernel(kernel) = event?.1 else { continue };
            if wanted(&kernel) {
                let Kernel { start, duration, launch, name, .. } = kernel;
                let (least, most) = found.launches.unwrap_or((launch, launch));
                found.launches = Some((least.min(launch), most.max(launch)));
                found.span_ns = found.span_ns.max(start.after(duration).since(*first.get_or_insert(start)));
                found.longest_ns = found.longest_ns.max(duration);
                let (last, count) = names.entry(name).or_insert((start, 0));
                (*last, *count) = (start, *count + 1);
            }
        }
        let mut names = Vec::from_iter(names);
        names.sort_by_key(|&(name, (last, _))| std::cmp::Reverse((last, name)));
        Ok(Recorded { kernels: names.into_iter().map(|(name, (_, count))| (name, count)).collect(), ..found })
    }
}

/// Holds each launch back until as long after the first as its call came.
pub struct Pace<'r> {
    calls: Events<'r>,
    /// The last launch of the latest call that has been read, and when it was made.
    latest: (u64, Time),
    origin: Option<(Instant, Time)>,
}

impl<'r> Pace<'r> {
    pub fn new(reel: &'r Reel, process: ProcessId) -> Self {
        let select = Select { class: Some(Class::Host), process: Some(process), ..Select::default() };
        Pace { calls: reel.events(select), latest: (0, Time(0)), origin: None }
    }

    pub fn wait_for(&mut self, launch: u64, progress: &Progress) -> Result<()> {
        /// A sleep can run over by about this much, so the rest of a wait is spent spinning.
        const SLACK: Duration = Duration::from_micros(200);
        const LONGEST_SLEEP: Duration = Duration::from_millis(50);

        while self.latest.0 < launch {
            let Some((_, call)) = self.calls.read()? else { return Ok(()) };
            self.latest = call.launches().map_or(self.latest, |(_, last)| (last, call.span().0));
        }
        let (began, first) = *self.origin.get_or_insert((Instant::now(), self.latest.1));
        let due = Duration::from_nanos(self.latest.1.since(first));
        while let Some(left) = due.checked_sub(began.elapsed()) {
            left.checked_sub(SLACK).inspect(|&nap| std::thread::sleep(nap.min(LONGEST_SLEEP)));
            progress.step();
        }
        Ok(())
    }
}
