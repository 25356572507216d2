//! JSON traces. The PyTorch profiler, rocprof v1 and rocmProfileData all write Chrome's trace events, and
//! each event shows whose it is.

use std::io::Read;

use foldhash::HashMap;
use gpureel_format::event::{Call, Counter, Kernel, Range};
use gpureel_format::fact::Vendor;
use gpureel_format::{DeviceId, ProcessId};

use super::builder::{ANY_PROCESS, Builder, at};
use super::json::{Stream, Value};
use super::row::{Cell, Columns, Row};
use super::{number, pytorch, rocprof, rocprof_json, roles};
use crate::{Error, Result};

/// From 2001 on, a time in the file counts from 1970.
const LEAST_UNIX_NS: i64 = 1_000_000_000_000_000_000;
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

    pub fn thread(&self, builder: &mut Builder) -> (ProcessId, u32) {
        // An export of ours moves a span to another lane if it would overlap, and says where it was.
        let tid =
            self.args.get("moved from thread").integer().or_else(|| number::last_integer(self.tid.raw()));
        let process =
            self.pid.integer().and_then(|pid| pid.try_into().ok()).map(|pid| builder.machine.process(pid));
        (process.unwrap_or(ANY_PROCESS), builder.machine.thread(tid.unwrap_or(0)))
    }
}

#[derive(Default)]
struct Reader {
    pytorch: pytorch::Reader,
    rocprof: rocprof::Reader,
    /// The pids that stand for GPUs.
    gpus: HashMap<i64, DeviceId>,
    /// The ranges that have begun and not ended, in each thread.
    open: HashMap<(ProcessId, u32), Vec<Range>>,
}

/// Gives whether the JSON is a trace.
pub fn read(input: impl Read, builder: &mut Builder) -> Result<bool> {
    let (mut stream, mut reader, mut found) = (Stream::new(input), Reader::default(), false);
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
        outcome => outcome.map(|()| found),
    }
}

impl Reader {
    fn event(&mut self, builder: &mut Builder, event: Value<'_>) -> Result<()> {
        let item = Item::new(event);
        let phase = match item.phase.raw() {
            b"M" => {
                self.metadata(builder, &item);
                return Ok(());
            }
            &[phase @ (b'X' | b'i' | b'I' | b'C' | b'B' | b'E')] => phase,
            _ => return Ok(()),
        };
        if phase == b'X' && !item.category.exists() && item.args.get("BeginNs").exists() {
            builder.format = "rocprof JSON";
            return self.rocprof(builder, &item);
        }
        let (Some(time), Some(duration)) =
            (item.time.microseconds(), item.duration.microseconds().or((phase != b'X').then_some(0)))
        else {
            return builder.machine.unreadable();
        };
        if time >= LEAST_UNIX_NS {
            builder.machine.epoch_unix_ns.get_or_insert(0);
        }
        if builder.format.is_empty() {
            builder.format =
                if item.args.get("desc").exists() { "rocmProfileData JSON" } else { "PyTorch profiler JSON" };
        }
        let duration = duration.max(0) as u64;
        match phase {
            b'X' if item.category.exists() => self.pytorch.span(builder, &item, time, duration),
            b'X' => self.uncategorised(builder, &item, time, duration),
            b'C' => self.counters(builder, &item, time),
            b'B' | b'E' => self.half(builder, &item, time, phase == b'B'),
            _ => pytorch::instant(builder, &item, time),
        }
    }

    fn metadata(&mut self, builder: &mut Builder, item: &Item<'_>) {
        let (pid, name) = (item.pid.small(), item.args.get("name").text());
        let label = if name.is_empty() { item.args.get("labels").text() } else { name.clone() };
        if let Some(gpu) = label.strip_prefix(b"GPU").and_then(number::integer) {
            self.gpus.insert(pid.into(), DeviceId(gpu as u32));
        }
        match item.name.raw() {
            b"process_name" if !self.gpus.contains_key(&pid.into()) => {
                let name = builder.text(&name);
                builder.machine.process_names.insert(pid, name);
            }
            b"thread_name" => {
                // PyTorch writes `thread 12 (name)`.
                let bare = name
                    .strip_prefix(b"thread ")
                    .and_then(|rest| rest[memchr::memchr(b'(', rest)? + 1..].strip_suffix(b")"));
                let (name, thread) = (
                    builder.text(bare.unwrap_or(&name)),
                    builder.machine.thread(item.tid.integer().unwrap_or(0)),
                );
                builder.machine.thread_names.insert((pid, thread), name);
            }
            _ => {}
        }
    }

    /// An event's `args` are a row of rocprof's database.
    fn rocprof(&mut self, builder: &mut Builder, item: &Item<'_>) -> Result<()> {
        let members = || item.args.members().chain([(&b"Name"[..], item.name)]);
        let columns = Columns::new(members().map(|(key, _)| key));
        let row =
            Row { columns: &columns, cells: members().map(|(_, value)| Cell::Text(value.text())).collect() };
        // Process 0 is the lane of markers.
        if !self.rocprof.row(builder, &row, item.pid.integer() == Some(0))? {
            builder.machine.unreadable()?;
        }
        Ok(())
    }

    /// rocmProfileData tells work from calls by their process alone.
    fn uncategorised(
        &mut self,
        builder: &mut Builder,
        item: &Item<'_>,
        time: i64,
        duration: u64,
    ) -> Result<()> {
        let (start, name) = (at(time), item.name.text());
        if let Some(&device) = item.pid.integer().and_then(|pid| self.gpus.get(&pid)) {
            builder.machine.vendor = Vendor::Amd;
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
        let (process, thread) = item.thread(builder);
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
            builder.counter(ANY_PROCESS, counter, value.real())
        })
    }

    fn half(&mut self, builder: &mut Builder, item: &Item<'_>, time: i64, begins: bool) -> Result<()> {
        let (process, thread) = item.thread(builder);
        let open = self.open.entry((process, thread)).or_default();
        if !begins {
            let ended = open.pop().map(|range| Range { duration: at(time).since(range.start), ..range });
            return ended.map_or(Ok(()), |range| builder.event(process, range));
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
