//! The flags that choose part of a run.

use anyhow::ensure;
use gpureel_ring::Trigger;

use crate::api::gpu::program::Window;

#[derive(clap::Args)]
#[group(id = "window")]
pub struct Args {
    /// Start at launch:N, after delay:TIME, where range:NAME begins, at cudaProfilerStart (profiler), or on
    /// SIGUSR1 to gpureel (signal)
    #[arg(long, value_name = "WHEN", value_parser = trigger)]
    start: Option<Trigger>,
    /// Stop after launch:N, delay:TIME after the start, where range:NAME ends, at cudaProfilerStop (profiler), on
    /// SIGUSR1 (signal), or at exit [default: as for a start by range, profiler or signal; else exit]
    #[arg(long, value_name = "WHEN", value_parser = stop)]
    stop: Option<Stop>,
}

/// `None` is the program's exit.
#[derive(Clone)]
struct Stop(Option<Trigger>);

fn trigger(text: &str) -> Result<Trigger, &'static str> {
    let Some(time) = text.strip_prefix("delay:") else { return text.parse() };
    let nanoseconds = humantime::parse_duration(time).ok().and_then(|time| time.as_nanos().try_into().ok());
    nanoseconds.map(Trigger::Delay).ok_or("give a delay with its unit, such as delay:30s")
}

fn stop(text: &str) -> Result<Stop, &'static str> {
    (text != "exit").then(|| trigger(text)).transpose().map(Stop)
}

impl Args {
    pub fn window(self) -> anyhow::Result<Window> {
        let start = self.start;
        let stop = match (self.stop, &start) {
            (Some(Stop(given)), _) => given,
            (None, Some(Trigger::Range(_) | Trigger::Profiler | Trigger::Signal)) => start.clone(),
            (None, _) => None,
        };
        if let (Some(Trigger::Launch(first)), Some(Trigger::Launch(last))) = (&start, &stop) {
            ensure!(first <= last, "--stop comes before --start; swap them");
        }
        Ok(Window { start, stop })
    }
}
