//! What the host was doing while a GPU idled.

use foldhash::HashMap;
use gpureel_format::{ProcessId, Text, Time};

use crate::model::Work;

/// A shorter gap is not explained.
const LEAST_GAP_NS: u64 = 200_000;
/// How many calls and ranges are kept for each thread.
const MOST_KEPT: usize = 32;
/// Threads beyond this many are not followed.
const MAX_THREADS: usize = 1 << 14;

/// A call or a range.
struct Activity {
    name: Text,
    start: Time,
    end: Time,
}

impl Activity {
    fn duration(&self) -> u64 {
        self.end.since(self.start)
    }
}

/// The latest calls and ranges of each thread that are long enough to explain a gap.
#[derive(Default)]
pub(super) struct HostActivity {
    threads: HashMap<(ProcessId, u32), Vec<Activity>>,
}

impl HostActivity {
    #[inline]
    pub fn add(&mut self, process: ProcessId, thread: u32, name: Text, start: Time, duration: u64) {
        if duration >= LEAST_GAP_NS / 2 {
            self.keep((process, thread), Activity { name, start, end: start.after(duration) });
        }
    }

    fn keep(&mut self, thread: (ProcessId, u32), activity: Activity) {
        if self.threads.len() == MAX_THREADS && !self.threads.contains_key(&thread) {
            return;
        }
        let kept = self.threads.entry(thread).or_default();
        if kept.len() == MOST_KEPT {
            // The longer one is, the longer after its end the gap that it explains may go on.
            let needed_until = |index: &usize| kept[*index].end.after(kept[*index].duration());
            let least_needed = (0..MOST_KEPT).min_by_key(needed_until).unwrap_or(0);
            kept.remove(least_needed);
        }
        kept.push(activity);
    }

    /// The innermost call or range, of the thread that issued some work, that fills most of the gap before that work.
    /// One that lies mostly outside the gap does not explain it.
    #[inline]
    pub fn during_gap_before(&self, work: &Work<'_>) -> Option<Text> {
        let since = work.idle_since.filter(|&since| work.start.since(since) >= LEAST_GAP_NS)?;
        let kept = self.threads.get(&(work.stream.process, work.issue?.thread))?;
        let explains = |activity: &&Activity| {
            let shared_ns = activity.end.min(work.start).since(activity.start.max(since));
            shared_ns >= work.start.since(since).max(activity.duration()) / 2
        };
        kept.iter()
            .rev()
            .filter(explains)
            .min_by_key(|activity| activity.duration())
            .map(|activity| activity.name)
    }
}
