//! The flags with which a trace keeps less.

use std::time::Duration;

#[derive(Clone, Copy, Default, clap::Args)]
#[group(skip)]
pub struct Reach {
    /// Record calls and ranges, and do not time the GPU's work, which is most of a trace's cost
    #[arg(long, conflicts_with = "memtrace")]
    pub host_only: bool,
    /// Keep only this much of the past, such as 30s, in memory. It is written when the program ends or crashes,
    /// and on SIGUSR1 to gpureel
    #[arg(long = "last", value_name = "TIME", value_parser = span, conflicts_with = "memtrace")]
    pub last_ns: Option<u64>,
}

fn span(text: &str) -> Result<u64, &'static str> {
    let span = humantime::parse_duration(text).ok().filter(|&it| it > Duration::ZERO);
    span.and_then(|it| it.as_nanos().try_into().ok()).ok_or("give a time with its unit, such as 30s or 5min")
}
