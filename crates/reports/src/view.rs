//! Events as lines of text. Columns have fixed widths, since a listing is written as it is read.

use std::collections::HashMap;

use gpureel_analysis::{CallEntry, Detail, Entry, KernelEntry, MemcpyEntry, Place, names};
use gpureel_format::{Dim3, Reel};

use crate::{text, units};

const NAME_WIDTH: usize = 64;

/// Lays out the events of one file.
pub struct EventLines {
    /// Each name as it is shown, unless names are shown in full.
    short_names: Option<HashMap<String, String>>,
    /// Whether there are several processes to tell apart.
    with_pids: bool,
    with_stacks: bool,
    has_headings: bool,
}

impl EventLines {
    /// `with_stacks` puts each call's stack beneath it.
    pub fn new(reel: &Reel, full_names: bool, with_stacks: bool) -> EventLines {
        let with_pids = reel.facts().processes.len() > 1;
        EventLines {
            short_names: (!full_names).then(HashMap::new),
            with_pids,
            with_stacks,
            has_headings: false,
        }
    }

    /// The lines of one event. Those of the first begin with the headings.
    pub fn of(&mut self, entry: &Entry<'_>) -> String {
        let mut out = String::new();
        if !self.has_headings {
            out += &self.line(["Start (s)", "Duration", "Pid", "Where", "Call", "Launch", "Kind", "What"]);
            self.has_headings = true;
        }
        let on_gpu = |place: Place| format!("GPU {} stream {}", place.device, place.stream);
        let (kind, place, launches, what) = match &entry.detail {
            Detail::Call(call) => {
                ("call", format!("thread {}", call.thread), launches(call), self.call(call))
            }
            Detail::Kernel(kernel) => {
                ("kernel", on_gpu(kernel.place), shown(kernel.launch), self.kernel(kernel))
            }
            Detail::Memcpy(copy) => ("memcpy", on_gpu(copy.place), String::new(), memcpy(copy)),
            Detail::Barrier(barrier) => {
                let what =
                    format!("waits for {}", units::counted(barrier.signals.into(), "signal", "signals"));
                ("barrier", on_gpu(barrier.place), String::new(), what)
            }
            Detail::Range(range) => {
                let details = [Some(range.range_kind), range.domain.as_deref(), range.detail.as_deref()];
                let what = join(range.name.to_string(), details.map(|detail| detail.map(String::from)));
                ("range", format!("thread {}", range.thread), String::new(), what)
            }
            Detail::Memset(memset) => {
                let fill = format!(
                    "{} of {} memory with {:#x}",
                    units::bytes(memset.bytes),
                    memset.memory,
                    memset.value
                );
                ("memset", on_gpu(memset.place), String::new(), join(fill, [graph(memset.place)]))
            }
        };
        let start = units::seconds(entry.start_ns);
        let duration = units::duration(entry.duration_ns);
        let pid = shown(entry.pid);
        let call = shown(entry.call_id);
        let what = text::plain(&what);
        out += &self.line([&start, &duration, &pid, &place, &call, &launches, kind, &what]);
        if let Detail::Call(CallEntry { stack: Some(frames), .. }) = &entry.detail
            && self.with_stacks
        {
            for frame in frames {
                out += &format!("{:15}from {}\n", "", text::plain(&frame.to_string()));
            }
        }
        out
    }

    fn line(&self, cells: [&str; 8]) -> String {
        let [start, duration, pid, place, call, launches, kind, what] = cells;
        let pid = if self.with_pids { format!("{pid:>7}  ") } else { String::new() };
        format!("{start:>13}  {duration:>8}  {pid}{place:<15}  {call:>7}  {launches:>7}  {kind:<7}  {what}\n")
    }

    fn name(&mut self, name: &str) -> String {
        let Some(short_names) = &mut self.short_names else { return name.into() };
        if let Some(short) = short_names.get(name) {
            return short.clone();
        }
        let short = names::shorten(&text::plain(name), NAME_WIDTH);
        short_names.insert(name.into(), short.clone());
        short
    }

    fn call(&mut self, call: &CallEntry<'_>) -> String {
        let result = match (call.result, &call.error) {
            (0, _) => "ok".into(),
            (code, Some(error)) => format!("{error} ({code})"),
            (code, None) => format!("error {code}"),
        };
        let details = [
            call.kernel.map(|kernel| self.name(kernel)),
            call.bytes.map(units::bytes),
            call.memory.map(|memory| format!("{memory} memory")),
            call.address.map(|address| format!("at {address:#x}")),
            call.device.map(|device| format!("GPU {device}")),
            call.stream.map(|stream| format!("stream {stream}")),
            call.event.map(|event| format!("event {event}")),
        ];
        let arguments = call.arguments.as_ref().map(|arguments| {
            let each = arguments.iter().map(|argument| format!("{}={}", argument.name, argument.value));
            format!("({})", Vec::from_iter(each).join(", "))
        });
        join(format!("{}{} = {result}", call.name, shown(arguments)), details)
    }

    fn kernel(&mut self, kernel: &KernelEntry<'_>) -> String {
        let shared = u64::from(kernel.static_shared_bytes) + u64::from(kernel.dynamic_shared_bytes);
        let details = [
            Some(format!("grid {}", shape(kernel.grid))),
            Some(format!("block {}", shape(kernel.block))),
            kernel.cluster.map(|cluster| format!("cluster {}", shape(cluster))),
            Some(units::counted(kernel.registers.into(), "register", "registers")),
            Some(format!("{} shared", units::bytes(shared))),
            (kernel.local_bytes > 0).then(|| format!("{} local", units::bytes(kernel.local_bytes.into()))),
            graph(kernel.place),
            kernel.node.map(|node| format!("node {node}")),
            kernel.origin_call_id.map(|call| format!("recorded by call {call}")),
        ];
        join(self.name(kernel.name), details)
    }
}

fn memcpy(copy: &MemcpyEntry) -> String {
    let details = [
        copy.from_device.zip(copy.to_device).map(|(from, to)| format!("GPU {from} to GPU {to}")),
        copy.bytes_per_second.map(units::bandwidth),
        graph(copy.place),
    ];
    join(format!("{} {}", units::bytes(copy.bytes), copy.direction.describe(copy.from, copy.to)), details)
}

fn join(subject: String, details: impl IntoIterator<Item = Option<String>>) -> String {
    let details = Vec::from_iter(details.into_iter().flatten());
    if details.is_empty() { subject } else { format!("{subject}  [{}]", details.join(", ")) }
}

fn shown(number: Option<impl ToString>) -> String {
    number.map(|number| number.to_string()).unwrap_or_default()
}

fn launches(call: &CallEntry<'_>) -> String {
    match (call.launch, call.launches) {
        (None, _) | (_, 0) => String::new(),
        (Some(first), 1) => first.to_string(),
        (Some(first), count) => format!("{first}..{}", first.saturating_add(u64::from(count) - 1)),
    }
}

fn graph(place: Place) -> Option<String> {
    place.graph.map(|graph| format!("graph {graph}"))
}

fn shape(extents: Dim3) -> String {
    match extents {
        [x, 1, 1] => x.to_string(),
        [x, y, 1] => format!("{x}x{y}"),
        [x, y, z] => format!("{x}x{y}x{z}"),
    }
}
