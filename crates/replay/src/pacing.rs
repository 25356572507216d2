//! Issues launches at their recorded times.

use std::time::{Duration, Instant};

use gpureel_format::{Class, Events, ProcessId, Reel, Select, Time};

use crate::{Progress, Result};

/// A sleep can run over by about this much, so the rest of a wait is spent spinning.
const SLEEP_SLACK: Duration = Duration::from_micros(200);
/// A long wait is cut into sleeps of this length, so that the replay does not seem to hang.
const LONGEST_SLEEP: Duration = Duration::from_millis(50);

/// When the first launch was issued, on both clocks.
#[derive(Clone, Copy)]
struct FirstLaunch {
    replayed: Instant,
    recorded: Time,
}

/// Delays each launch until it is as long after the first launch as it was in the recording.
pub struct Pacer<'r> {
    calls: Events<'r>,
    /// The last launch of the latest launching call that has been read.
    latest_launch: u64,
    /// When that call was made.
    latest_call_time: Time,
    first_launch: Option<FirstLaunch>,
}

impl<'r> Pacer<'r> {
    pub fn new(reel: &'r Reel, process: ProcessId) -> Self {
        let select = Select { class: Some(Class::Host), process: Some(process), ..Select::default() };
        Pacer { calls: reel.events(select), latest_launch: 0, latest_call_time: Time(0), first_launch: None }
    }

    /// Waits until a launch is due. A launch whose call is not in the file is due at once.
    pub fn wait_for(&mut self, launch: u64, progress: &Progress) -> Result<()> {
        while self.latest_launch < launch {
            let Some((_, call)) = self.calls.read()? else { return Ok(()) };
            if let Some((_, last_launch)) = call.launches() {
                self.latest_launch = last_launch;
                (self.latest_call_time, _) = call.span();
            }
        }
        let this_launch = FirstLaunch { replayed: Instant::now(), recorded: self.latest_call_time };
        let first = *self.first_launch.get_or_insert(this_launch);
        let due = Duration::from_nanos(self.latest_call_time.since(first.recorded));
        while let Some(remaining) = due.checked_sub(first.replayed.elapsed()) {
            if let Some(sleep) = remaining.checked_sub(SLEEP_SLACK) {
                std::thread::sleep(sleep.min(LONGEST_SLEEP));
            }
            progress.step();
        }
        Ok(())
    }
}
