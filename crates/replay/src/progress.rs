//! How far a replay has come, for a thread that watches it.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// How far a replay has come. Only the thread that replays writes to it.
#[derive(Default)]
pub struct Progress {
    steps: AtomicU64,
    launches: AtomicU64,
    /// A launch number, or 0 for none.
    oldest_unfinished: AtomicU64,
}

impl Progress {
    /// A number that changes for as long as the replay is not stuck.
    pub fn steps(&self) -> u64 {
        self.steps.load(Relaxed)
    }

    /// How many kernels have been launched.
    pub fn launches(&self) -> u64 {
        self.launches.load(Relaxed)
    }

    /// The oldest launch that has not ended, if launches are being followed.
    pub fn oldest_unfinished(&self) -> Option<u64> {
        Some(self.oldest_unfinished.load(Relaxed)).filter(|&launch| launch != 0)
    }

    /// Shows that the replay is not stuck.
    pub(crate) fn step(&self) {
        self.steps.store(self.steps() + 1, Relaxed);
    }

    pub(crate) fn set_oldest_unfinished(&self, launch: Option<u64>) {
        self.oldest_unfinished.store(launch.unwrap_or(0), Relaxed);
    }

    pub(crate) fn count_launch(&self) {
        self.launches.store(self.launches() + 1, Relaxed);
    }

    pub(crate) fn uncount_launch(&self) {
        self.launches.store(self.launches() - 1, Relaxed);
    }
}
