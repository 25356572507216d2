//! What a capture's events say of the launches that a replay runs.

use std::collections::HashMap;

use gpureel_format::event::{Event, Kernel};
use gpureel_format::{Class, ProcessId, Reel, Select, Text, Time};

use crate::{Part, Result};

/// The kernels of part of a capture, as they ran when it was recorded.
#[derive(Debug, Default)]
pub struct RecordedKernels {
    /// The first launch and the last.
    pub launches: Option<(u64, u64)>,
    /// From the start of the first kernel to the end of the last.
    pub span_ns: u64,
    /// The duration of the longest kernel.
    pub longest_ns: u64,
    /// Each kernel's name and how often it ran. The one that started last comes first.
    pub kernels: Vec<(Text, u64)>,
}

/// The runs of one kernel.
#[derive(Default)]
struct Runs {
    last_start: Time,
    count: u64,
}

impl RecordedKernels {
    /// Reads the kernels of a part. If `time` is given, only those that overlap that span count.
    pub fn of(
        reel: &Reel,
        process: ProcessId,
        part: Part,
        time: Option<(Time, Time)>,
    ) -> Result<RecordedKernels> {
        let is_wanted = |kernel: &Kernel| {
            (part.first_launch..=part.last_launch).contains(&kernel.launch)
                && part.stream.is_none_or(|stream| stream == kernel.stream)
                && time.is_none_or(|(from, to)| {
                    from <= kernel.start.after(kernel.duration) && kernel.start <= to
                })
        };
        let select = Select {
            class: Some(Class::Device),
            process: Some(process),
            time,
            launches: Some((part.first_launch, part.last_launch)),
            except: None,
        };
        let mut recorded = RecordedKernels::default();
        let mut first_start = None;
        let mut runs_by_name = HashMap::<Text, Runs>::new();
        for read in reel.events(select) {
            let (_, Event::Kernel(kernel)) = read? else { continue };
            if !is_wanted(&kernel) {
                continue;
            }
            let Kernel { start, duration, launch, name, .. } = kernel;
            let (lowest, highest) = recorded.launches.unwrap_or((launch, launch));
            recorded.launches = Some((lowest.min(launch), highest.max(launch)));
            let first_start = *first_start.get_or_insert(start);
            recorded.span_ns = recorded.span_ns.max(start.after(duration).since(first_start));
            recorded.longest_ns = recorded.longest_ns.max(duration);
            let runs = runs_by_name.entry(name).or_default();
            runs.last_start = start;
            runs.count += 1;
        }
        let mut kernels = Vec::from_iter(runs_by_name);
        kernels.sort_by_key(|(name, runs)| std::cmp::Reverse((runs.last_start, *name)));
        recorded.kernels = kernels.into_iter().map(|(name, runs)| (name, runs.count)).collect();
        Ok(recorded)
    }
}
