//! Where and how to replay.

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::ensure;
use gpureel_replay::Element;

use super::Swap;
use crate::api::scope::TimeSpan;

/// Where and how to replay. [`Trace::find`](crate::Trace::find) heeds the first three, and
/// [`Trace::buffer`](crate::Trace::buffer) the first two.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ReplayOptions {
    /// Use simulated AMD GPUs like the recorded ones. A process that has the simulated GPU always does.
    pub sim: bool,
    /// The process, if the capture has several.
    pub pid: Option<u32>,
    /// These launches alone. What comes before them runs first, and is not compared.
    pub launches: Option<RangeInclusive<u64>>,
    /// This stream's work alone, and what it waits for.
    pub stream: Option<u64>,
    /// Check the capture without a GPU, and run nothing.
    pub dry_run: bool,
    /// Let each operation end before the next begins.
    pub serial: bool,
    /// Fill new device memory with NaN, to expose reads of memory that was never written.
    pub poison: bool,
    /// Let each value of a kept output be off by this fraction.
    pub tolerance: Option<f64>,
    /// Run one operation at a time, in another legal order that this seed chooses. That exposes a missing wait between
    /// streams.
    pub shuffle: Option<u64>,
    /// Kernels to run from other files. They are timed against the recorded code.
    pub swaps: Vec<Swap>,
    /// With one swap, the new kernel's mangled name, if that is another.
    pub swap_name: Option<String>,
    /// With one swap, the grid for each of its launches, in place of the recorded ones.
    pub swap_grid: Option<[u32; 3]>,
    /// The same for its block.
    pub swap_block: Option<[u32; 3]>,
    /// Run it this many times, and time the launches. With swaps, the default is 5.
    pub repeat: Option<u32>,

    /// The launches that ran in this stretch of the recording.
    pub(crate) time: TimeSpan,
    /// The type of the values in kept outputs. By default it is guessed.
    pub(crate) element: Option<Element>,
    /// Issue each launch at its recorded time.
    pub(crate) paced: bool,
    /// When one launch is timed, empty the GPU's cache before each run.
    pub(crate) cold: bool,
    /// How long the replay may go without progress, in place of the usual time. Zero is for ever.
    pub(crate) watchdog: Option<Duration>,
    /// Go one operation at a time, at the worker's prompt.
    pub(crate) step: bool,
    /// Where a trace of the replay goes, as a pattern that may have `%h`, `%p` and `%r`.
    pub(crate) record: Option<PathBuf>,
    /// Whether that file may exist already.
    pub(crate) overwrite_record: bool,
}

impl ReplayOptions {
    /// A library's caller that runs on the simulated GPU replays on it too.
    pub(in crate::api) fn for_this_process(&self) -> ReplayOptions {
        ReplayOptions { sim: self.sim || gpureel_runner::is_simulated(), ..self.clone() }
    }

    /// The first launch and the last.
    pub(in crate::api) fn launch_bounds(&self) -> (u64, u64) {
        self.launches.clone().map_or((1, u64::MAX), RangeInclusive::into_inner)
    }

    /// Whether they choose less than all of a process.
    pub(super) fn is_part(&self) -> bool {
        self.launches.is_some() || !self.time.is_whole() || self.stream.is_some()
    }

    pub(in crate::api) fn check_launches(&self) -> anyhow::Result<()> {
        let (first, last) = self.launch_bounds();
        ensure!(first > 0, "launches are numbered from 1");
        ensure!(first <= last, "the range of launches ends before it begins");
        Ok(())
    }

    /// Refuses a library's caller what the command's parser refuses its user.
    pub(in crate::api) fn check(&self) -> anyhow::Result<()> {
        self.check_launches()?;
        ensure!(
            self.tolerance.is_none_or(|fraction| (0.0..1.0).contains(&fraction)),
            "the tolerance is a fraction from 0 up to 1, such as 1e-5"
        );
        ensure!(self.repeat != Some(0), "repeat is at least 1");
        let is_timed = self.repeat.is_some() || !self.swaps.is_empty();
        ensure!(
            !(self.dry_run && (self.serial || self.poison || self.shuffle.is_some() || is_timed)),
            "a dry run executes nothing, so it cannot be used with serial, poison, shuffle, repeat or swaps"
        );
        ensure!(
            !(self.shuffle.is_some() && (self.serial || is_timed)),
            "shuffle cannot be used with serial, repeat or swaps"
        );
        Ok(())
    }
}
