//! The flags that choose events.

use anyhow::ensure;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use gpureel_analysis::{Filter, Kind};
use gpureel_format::Time;

#[derive(clap::Args)]
pub struct Conditions {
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

impl Conditions {
    pub fn into_filter(self) -> anyhow::Result<Filter> {
        let time = (self.from.unwrap_or(Time(0)), self.to.unwrap_or(Time(u64::MAX)));
        ensure!(time.0 <= time.1, "--from is later than --to; swap them");
        Ok(Filter {
            kinds: self.kind,
            name: self.name,
            pid: self.pid,
            thread: self.thread,
            device: self.device,
            stream: self.stream,
            call_id: self.call,
            launches: self.launch,
            time: Some(time),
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

pub fn launches(text: &str) -> Result<(u64, u64), &'static str> {
    let number = |text: &str| text.parse().map_err(|_| "give a number or a range, such as 7 or 7..20");
    let end = |text: &str, open| if text.is_empty() { Ok(open) } else { number(text) };
    let (first, last) = match text.split_once("..") {
        Some((first, last)) => (end(first, 1)?, end(last, u64::MAX)?),
        None => (number(text)?, number(text)?),
    };
    match first {
        0 => Err("launches are numbered from 1"),
        _ if first > last => Err("the range ends before it begins"),
        _ => Ok((first, last)),
    }
}

pub fn time(text: &str) -> Result<Time, &'static str> {
    let nanoseconds = humantime::parse_duration(text).ok().and_then(|time| time.as_nanos().try_into().ok());
    nanoseconds
        .map(Time)
        .ok_or("give a time since the recording began, with its unit: 1.5s, 20ms, 350us or 80ns")
}
