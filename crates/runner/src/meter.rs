//! Tells how far a long search has come. A worker keeps its count of launches in a file, and the runner reads that.

use std::cell::Cell;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use gpureel_replay::Progress;
use gpureel_reports::units;

const BETWEEN_LINES: Duration = Duration::from_secs(5);
const BETWEEN_COUNTS: Duration = Duration::from_millis(200);

/// The worker's part, which goes on until the process ends.
pub fn publish(progress: Arc<Progress>, file: File) {
    thread::spawn(move || {
        while file.write_all_at(&progress.launches().to_le_bytes(), 0).is_ok() {
            thread::sleep(BETWEEN_COUNTS);
        }
    });
}

/// The runner's part, over all of a search's replays.
pub struct Meter {
    /// How many a whole replay has.
    launches: u64,
    replays: Cell<u32>,
    last_line: Cell<Instant>,
}

impl Meter {
    pub fn new(launches: u64, began: Instant) -> Meter {
        Meter { launches, replays: Cell::new(0), last_line: Cell::new(began) }
    }

    pub fn begin_replay(&self) {
        self.replays.set(self.replays.get() + 1);
    }

    /// What to tell the user, if it is time to.
    pub fn line(&self, now: Instant, file: &File) -> Option<String> {
        let mut count = [0; 8];
        if now < self.last_line.get() + BETWEEN_LINES || file.read_exact_at(&mut count, 0).is_err() {
            return None;
        }
        self.last_line.set(now);
        let [done, all] = [u64::from_le_bytes(count).min(self.launches), self.launches].map(units::count);
        Some(format!("replay {} has run {done} of {all} launches", self.replays.get()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_comes_every_five_seconds_across_replays() {
        let (began, file) = (Instant::now(), tempfile::tempfile().unwrap());
        let meter = Meter::new(40_000, began);
        let at = |seconds| meter.line(began + Duration::from_secs(seconds), &file);
        file.write_all_at(&1200u64.to_le_bytes(), 0).unwrap();
        meter.begin_replay();
        assert_eq!(at(4), None);
        meter.begin_replay();
        assert_eq!(at(6).unwrap(), "replay 2 has run 1,200 of 40,000 launches");
        assert_eq!(at(10), None);
        assert!(at(11).is_some());
    }
}
