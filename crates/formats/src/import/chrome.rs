//! JSON traces. The PyTorch profiler, XLA, rocprof v1 and rocmProfileData all write Chrome's trace events, and
//! each event shows whose it is.

use std::collections::BTreeMap;
use std::io::Read;

use foldhash::HashMap;
use gpureel_format::event::{Call, Counter, Kernel, Range};
use gpureel_format::fact::Vendor;
use gpureel_format::{DeviceId, ProcessId, Time};

use super::builder::{ANY_PROCESS, Builder, DeviceTracing, NEGATIVE_DURATION, at};
use super::json::{Stream, Value};
use super::merged::{self, MergedRanks};
use super::row::{Cell, Columns, Row};
use super::unsupported::{self, UnknownSpans};
use super::{number, pytorch, rocprof, rocprof_json, roles, xla};
use crate::error::invalid;
use crate::{Error, Result};

/// From 2001 on, a time in the file counts from 1970.
const LEAST_UNIX_NS: i64 = 1_000_000_000_000_000_000;
const UNKNOWN_PROFILER: &str =
    "it is a Chrome trace with device work from a profiler that gpureel does not read";
const MAX_OPEN_SPANS: usize = 1 << 16;

/// One trace event.
#[derive(Default)]
pub struct Item<'a> {
    pub category: Value<'a>,
    pub name: Value<'a>,
    pub pid: Value<'a>,
    pub tid: Value<'a>,
    pub args: Value<'a>,
    phase: Value<'a>,
    time: Value<'a>,
    duration: Value<'a>,
}

impl<'a> Item<'a> {
    fn new(event: Value<'a>) -> Self {
        let mut item = Item::default();
        for (key, value) in event.members() {
            match key {
                b"ph" => item.phase = value,
                b"cat" => item.category = value,
                b"name" => item.name = value,
                b"pid" => item.pid = value,
                b"tid" => item.tid = value,
                b"ts" => item.time = value,
                b"dur" => item.duration = value,
                b"args" => item.args = value,
                _ => {}
            }
        }
        item
    }

    pub fn thread(&self, builder: &mut Builder, ranks: &mut MergedRanks) -> (ProcessId, u32) {
        // An export of ours moves a span to another track if it would overlap, and says where it was.
        let tid =
            self.args.get("moved from thread").integer().or_else(|| number::last_integer(self.tid.raw()));
        (ranks.host_process(builder, self.pid), builder.facts.thread(tid.unwrap_or(0)))
    }

    /// The pid without a rank's label.
    pub fn pid_number(&self) -> Option<i64> {
        merged::split_pid(self.pid.raw()).1
    }

    /// Whether its arguments put it in a device's stream.
    pub fn is_on_a_stream(&self) -> bool {
        self.args.get("stream").exists() && self.args.get("device").exists()
    }
}

#[derive(Default)]
struct Reader {
    pytorch: pytorch::Reader,
    rocprof: rocprof::Reader,
    xla: xla::chrome::Reader,
    ranks: MergedRanks,
    unknown: UnknownSpans,
    /// How many spans of unknown kinds were on GPUs, and the first one's category.
    unknown_work: Option<(u64, String)>,
    /// The pids that stand for GPUs.
    gpus: HashMap<i64, DeviceId>,
    /// The ranges that have begun and not ended, in each thread.
    open: HashMap<(ProcessId, u32), Vec<Range>>,
}

/// Gives whether the JSON is a trace.
pub fn read(input: impl Read, builder: &mut Builder) -> Result<bool> {
    let mut stream = Stream::new(input);
    let mut reader = Reader::default();
    let mut found = false;
    let outcome = match stream.peek()? {
        b'[' => stream.objects(|event| {
            found |= event.get("ph").exists();
            reader.event(builder, event)
        }),
        _ => stream.members(|stream, key| match key {
            b"traceEvents" => {
                found = true;
                stream.objects(|event| reader.event(builder, event))
            }
            b"rocprofiler-sdk-tool" => {
                found = true;
                stream.items(|stream| rocprof_json::process(stream, builder))
            }
            _ if pytorch::is_header(key) => stream.value().map(|value| pytorch::header(builder, key, value)),
            _ => stream.skip(),
        }),
    };
    match outcome {
        Err(Error::Invalid(_)) if !found => Ok(false),
        Ok(()) | Err(Error::CutShort) if found => reader.finish(builder).and(outcome).map(|()| true),
        outcome => outcome.map(|()| found),
    }
}

impl Reader {
    fn event(&mut self, builder: &mut Builder, event: Value<'_>) -> Result<()> {
        let item = Item::new(event);
        let phase = match item.phase.raw() {
            b"M" => return self.metadata(builder, &item),
            &[phase @ (b'X' | b'i' | b'I' | b'C' | b'B' | b'E')] => phase,
            // Asynchronous spans are not read, which matters if they are a device's work.
            b"b" | b"S" => {
                self.unknown.add_span(item.pid.raw(), item.tid.raw(), item.category.raw());
                return Ok(());
            }
            _ => return Ok(()),
        };
        if phase == b'X' && !item.category.exists() && item.args.get("BeginNs").exists() {
            builder.format = "rocprof JSON";
            return self.rocprof(builder, &item);
        }
        let (Some(time), Some(duration)) =
            (item.time.microseconds(), item.duration.microseconds().or((phase != b'X').then_some(0)))
        else {
            return builder.facts.unreadable();
        };
        if time >= LEAST_UNIX_NS {
            builder.facts.epoch_unix_ns.get_or_insert(0);
        }
        let duration = duration.try_into().unwrap_or(NEGATIVE_DURATION);
        match phase {
            b'X' => self.span(builder, &item, at(time), duration),
            b'C' => self.counters(builder, &item, time),
            b'B' | b'E' => self.half(builder, &item, time, phase == b'B'),
            _ => pytorch::instant(builder, &mut self.ranks, &item, time),
        }
    }

    fn span(&mut self, builder: &mut Builder, item: &Item<'_>, start: Time, duration: u64) -> Result<()> {
        if self.xla.span(builder, item, start, duration)? {
            return Ok(());
        }
        if pytorch::knows(item.category.raw()) {
            if builder.format.is_empty() {
                builder.format = "PyTorch profiler JSON";
            }
            if builder.device_tracing == DeviceTracing::ByKind {
                builder.device_tracing = DeviceTracing::WithCalls;
            }
            return self.pytorch.span(builder, &mut self.ranks, item, start, duration);
        }
        if !item.category.exists() && item.args.get("desc").exists() {
            builder.format = "rocmProfileData JSON";
            return self.uncategorised(builder, item, start, duration);
        }
        if !self.is_host_span(item)? {
            return Ok(());
        }
        match item.category.exists() {
            true => self.pytorch.span(builder, &mut self.ranks, item, start, duration),
            false => self.uncategorised(builder, item, start, duration),
        }
    }

    /// Notes a span of no known kind, and gives whether it can be taken as the host's.
    fn is_host_span(&mut self, item: &Item<'_>) -> Result<bool> {
        if let Some(why) = unsupported::by_process_name(item.pid.raw()) {
            return invalid(why);
        }
        if item.args.get("Task Type").exists() {
            return invalid(unsupported::ASCEND);
        }
        if matches!(item.args.get("provider").raw(), b"CUDAExecutionProvider" | b"ROCMExecutionProvider") {
            return invalid(unsupported::ONNX_RUNTIME);
        }
        if item.is_on_a_stream() || item.pid.integer().is_some_and(|pid| self.gpus.contains_key(&pid)) {
            let category = || String::from_utf8_lossy(&item.category.text()).chars().take(60).collect();
            self.unknown_work.get_or_insert_with(|| (0, category())).0 += 1;
            return Ok(false);
        }
        self.unknown.add_span(item.pid.raw(), item.tid.raw(), item.category.raw());
        Ok(true)
    }

    /// Refuses a trace whose only device work is of a kind that is not read.
    fn finish(self, builder: &mut Builder) -> Result<()> {
        if !builder.has_kernels() {
            let category = self.unknown_work.as_ref().map(|(_, category)| category.clone());
            if let Some(sign) = category.filter(|name| !name.is_empty()).or(self.unknown.sign_of_a_device()) {
                return invalid(format!("{UNKNOWN_PROFILER}: it has spans under `{sign}`"));
            }
            if self.unknown_work.is_some() {
                return invalid(UNKNOWN_PROFILER);
            }
        }
        if let Some((spans, category)) = self.unknown_work {
            let cause = format!("they are on a GPU, in a category that is not read, such as `{category}`");
            builder.facts.lose_records(cause, spans);
        }
        for ((process, _), ranges) in BTreeMap::from_iter(self.open) {
            for range in ranges {
                builder.event(process, range)?;
            }
        }
        if builder.format.is_empty() && !builder.is_empty() {
            builder.format = "Chrome JSON";
            builder.warnings.push(
                "its profiler is not one that gpureel knows, so every span is read as the host's".into(),
            );
        }
        self.xla.finish(builder)?;
        self.ranks.finish(builder);
        self.rocprof.finish(builder)
    }

    fn metadata(&mut self, builder: &mut Builder, item: &Item<'_>) -> Result<()> {
        let pid = item.pid_number().unwrap_or(0);
        let name = item.args.get("name").text();
        let label = if name.is_empty() { item.args.get("labels").text() } else { name.clone() };
        if let Some(gpu) = label.strip_prefix(b"GPU").and_then(number::integer) {
            self.gpus.insert(pid, DeviceId(gpu as u32));
        }
        match item.name.raw() {
            b"process_name" => {
                if let Some(why) = unsupported::by_process_name(&name) {
                    return invalid(why);
                }
                self.unknown.add_name(item.pid.raw(), b"", &name);
                self.xla.name_process(builder, pid, &name);
                if !self.gpus.contains_key(&pid) {
                    let name = builder.text(&name);
                    builder.facts.process_names.insert(pid as u32, name);
                }
            }
            b"thread_name" => {
                let tid = item.tid.integer().unwrap_or(0);
                self.unknown.add_name(item.pid.raw(), item.tid.raw(), &name);
                self.xla.name_thread(pid, tid, &name);
                // PyTorch writes `thread 12 (name)`.
                let bare = name
                    .strip_prefix(b"thread ")
                    .and_then(|rest| rest[memchr::memchr(b'(', rest)? + 1..].strip_suffix(b")"));
                let name = builder.text(bare.unwrap_or(&name));
                let thread = builder.facts.thread(tid);
                builder.facts.thread_names.insert((pid as u32, thread), name);
            }
            _ => {}
        }
        Ok(())
    }

    /// An event's `args` are a row of rocprof's database.
    fn rocprof(&mut self, builder: &mut Builder, item: &Item<'_>) -> Result<()> {
        let members = || item.args.members().chain([(&b"Name"[..], item.name)]);
        let columns = Columns::new(members().map(|(key, _)| key));
        let row =
            Row { columns: &columns, cells: members().map(|(_, value)| Cell::Text(value.text())).collect() };
        // Process 0 is the track of markers.
        if !self.rocprof.row(builder, &row, item.pid.integer() == Some(0))? {
            return builder.facts.unreadable();
        }
        builder.facts.unreadable_numbers(row.garbled_cells());
        Ok(())
    }

    /// rocmProfileData tells work from calls by their process alone.
    fn uncategorised(
        &mut self,
        builder: &mut Builder,
        item: &Item<'_>,
        start: Time,
        duration: u64,
    ) -> Result<()> {
        let name = item.name.text();
        if let Some(&device) = item.pid.integer().and_then(|pid| self.gpus.get(&pid)) {
            builder.facts.vendor = Vendor::Amd;
            let kernel = Kernel {
                start,
                duration,
                device,
                stream: item.tid.count(),
                name: builder.kernel_name(&name),
                ..Kernel::default()
            };
            return builder.event(ANY_PROCESS, roles::work(&name, kernel, 0));
        }
        let (process, thread) = item.thread(builder, &mut self.ranks);
        if roles::is_call(&name) {
            let call = builder.named_call(&name);
            return builder.event(process, Call { start, duration, thread, ..call });
        }
        let name = builder.text(&name);
        builder.event(process, Range { start, duration, thread, name, ..Range::default() })
    }

    fn counters(&mut self, builder: &mut Builder, item: &Item<'_>, time: i64) -> Result<()> {
        let device = item.pid.integer().and_then(|pid| self.gpus.get(&pid)).copied();
        let is_alone = item.args.members().count() == 1;
        item.args.members().try_for_each(|(key, value)| {
            let name = if is_alone { item.name.text() } else { [&item.name.text(), key].join(&b' ').into() };
            let counter =
                Counter { start: at(time), device, name: builder.text(&name), ..Counter::default() };
            builder.counter(ANY_PROCESS, counter, value.reading())
        })
    }

    fn half(&mut self, builder: &mut Builder, item: &Item<'_>, time: i64, begins: bool) -> Result<()> {
        if begins && !self.is_host_span(item)? {
            return Ok(());
        }
        let (process, thread) = item.thread(builder, &mut self.ranks);
        let open = self.open.entry((process, thread)).or_default();
        if !begins {
            let Some(range) = open.pop() else { return Ok(()) };
            let duration = at(time).0.checked_sub(range.start.0).unwrap_or(NEGATIVE_DURATION);
            return builder.event(process, Range { duration, ..range });
        }
        if open.len() == MAX_OPEN_SPANS {
            return Err(Error::Limit("more than 65,536 spans are open in one thread"));
        }
        open.push(Range {
            start: at(time),
            thread,
            name: builder.text(&item.name.text()),
            ..Range::default()
        });
        Ok(())
    }
}
