//! The flags that choose events.

use clap::builder::{PossibleValuesParser, TypedValueParser};
use gpureel_analysis::{Filter, Kind};
use gpureel_format::Time;

use super::values::{launches, time};
use crate::api::scope::TimeSpan;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Events of these kinds, with commas between them
    #[arg(long, value_delimiter = ',', value_parser = kind_parser())]
    kind: Vec<Kind>,
    /// Calls, ranges and kernels with this in their name, mangled or demangled, and calls that launch such kernels
    #[arg(long, value_name = "TEXT")]
    name: Option<String>,
    /// Events of this process
    #[arg(long)]
    pid: Option<u32>,
    /// Calls and ranges of this thread
    #[arg(long, value_name = "TID")]
    thread: Option<u32>,
    /// Work on this GPU, and calls that name it
    #[arg(long, value_name = "N")]
    device: Option<u32>,
    /// Work in this stream, and calls that name it
    #[arg(long, value_name = "N")]
    stream: Option<u64>,
    /// The call with this id, and the work that it issued
    #[arg(long, value_name = "ID")]
    call: Option<u64>,
    /// These launches and the calls that issued them: N, N..M (with both), N.. or ..M
    #[arg(long, value_name = "N[..M]", value_parser = launches)]
    launch: Option<(u64, u64)>,
    /// Events that end at this time or later, such as 1.5s, 20ms or 350us
    #[arg(long, value_name = "TIME", value_parser = time)]
    from: Option<Time>,
    /// Events that start at this time or earlier
    #[arg(long, value_name = "TIME", value_parser = time)]
    to: Option<Time>,
    /// Calls that returned an error
    #[arg(long)]
    failed: bool,
}

impl Args {
    pub fn into_filter(self) -> anyhow::Result<Filter> {
        let bounds = TimeSpan { from: self.from, to: self.to }.bounds()?;
        Ok(Filter {
            kinds: self.kind,
            name: self.name,
            pid: self.pid,
            thread: self.thread,
            device: self.device,
            stream: self.stream,
            call_id: self.call,
            launches: self.launch,
            time: Some(bounds.unwrap_or((Time(0), Time(u64::MAX)))),
            failed: self.failed,
        })
    }
}

fn kind_parser() -> impl TypedValueParser<Value = Kind> {
    PossibleValuesParser::new(["call", "kernel", "memcpy", "memset", "barrier", "range"]).map(|kind| {
        match kind.as_str() {
            "call" => Kind::Call,
            "kernel" => Kind::Kernel,
            "memcpy" => Kind::Memcpy,
            "memset" => Kind::Memset,
            "range" => Kind::Range,
            _ => Kind::Barrier,
        }
    })
}
