//! A recording that is hard to export, and what is in it.

use gpureel_format::event::*;
use gpureel_format::fact::{Device, End, Frame, Host, Process, ProcessEnd, Rank, Recording};
use gpureel_format::{DeviceId, ProcessId, StackId, Time, Writer};
use serde_json::Value;

pub const STARTED_UNIX_NS: u64 = 1_750_000_000_123_456_789;
pub const KERNELS: u64 = 60;
pub const COUNTERS: [(u64, f64); 2] = [(300, 1.5), (900, -2e12)];

/// A kind, a name, a start and a duration. Only kernels, calls and ranges have names.
pub type Span = (String, String, u64, u64);

pub struct Sample {
    pub bytes: Vec<u8>,
    /// Sorted.
    pub spans: Vec<Span>,
}

fn names() -> [Vec<u8>; 6] {
    let long = "long".repeat(16 << 10).into();
    [
        b"say \"hi\" 'there' \\ ; --".into(),
        b"bell\x07 tab\t line\nescape\x1b[2J".into(),
        b"not \xff\xfe UTF-8".into(),
        b"=1+cmd|' /C x'!A0".into(),
        long,
        "naïve".into(),
    ]
}

/// Spans from a reader's rows, with any of its words for each kind.
pub fn spans(rows: &Value) -> Vec<Span> {
    let span = |row: &Value| {
        let kind = match row[0].as_str().unwrap().trim_start_matches("gpu_") {
            "cuda_runtime" => "call",
            "cpu_op" | "user_annotation" | "operator" => "range",
            kind => kind,
        };
        let name = if ["kernel", "call", "range"].contains(&kind) { row[1].as_str().unwrap() } else { "" };
        (kind.into(), name.into(), row[2].as_u64().unwrap(), row[3].as_u64().unwrap())
    };
    let mut spans = Vec::from_iter(rows.as_array().unwrap().iter().map(span));
    spans.sort();
    spans
}

/// The same from the tables of SQLite or Parquet.
pub fn all_spans_sql() -> String {
    let tables = [
        ("call", "name"),
        ("kernel", "name"),
        ("range", "name"),
        ("memcpy", "''"),
        ("memset", "''"),
        ("barrier", "''"),
    ];
    tables
        .map(|(kind, name)| {
            format!("SELECT '{kind}' AS a, {name} AS b, start_ns AS c, duration_ns AS d FROM {kind}s")
        })
        .join(" UNION ALL ")
}

/// Kernels overlap partly on one stream and ranges on one thread, and some events take no time.
pub fn sample(rank: u32) -> Sample {
    let mut writer = Writer::new(Vec::new());
    let mut spans = Vec::new();
    let mut random = fastrand::Rng::with_seed(6);
    // The pid is a GPU's number too.
    let process = ProcessId(1);
    let thread = 42;
    let device = DeviceId(1);
    let stream = 7;
    let [host, launch, copy, main, file, power] =
        ["node/1", "cudaLaunchKernel", "cudaMemcpy", "main", "train.py", "power"]
            .map(|text| writer.intern(text.as_bytes()));
    let frame = writer.intern_frame(Frame { function: main, file, line: 9, ..Frame::default() });
    let stack = writer.intern_stack(StackId::NONE, frame);
    writer.fact(&Recording { started_unix_ns: STARTED_UNIX_NS, ..Recording::default() }.into());
    writer.fact(&Host { name: host, ..Host::default() }.into());
    writer.fact(&Device { id: device, ..Device::default() }.into());
    writer.fact(&Process { id: process, pid: 1, ..Process::default() }.into());
    writer.fact(&Rank { process, rank, world_size: 8 }.into());
    writer.fact(&ProcessEnd { process, time: Time(0), complete: true }.into());
    writer.fact(&End::default().into());

    let names = names().map(|name| (writer.intern(&name), name));
    let mut add = |kind: &str, name: &[u8], event: Event| {
        let (start, end) = event.span();
        spans.push((kind.into(), String::from_utf8_lossy(name).into(), start.0, end.since(start)));
        writer.event(process, &event).unwrap();
    };
    for id in 1..=KERNELS {
        let start = Time(id * 1001);
        let (name, spelling) = names[id as usize % names.len()].clone();
        let call = Call {
            start,
            duration: random.u64(1..900),
            thread,
            id,
            name: launch,
            role: Role::Launch,
            launch: id,
            launches: 1,
            stack,
            ..Call::default()
        };
        add("call", b"cudaLaunchKernel", Call { kernel: name, ..call }.into());
        let duration = if id % 7 == 0 { 0 } else { random.u64(1..4000) };
        let shape = Kernel { grid: [4, 2, 1], block: [64, 1, 1], ..Kernel::default() };
        add(
            "kernel",
            &spelling,
            Kernel { start: start.after(950), duration, device, stream, call: id, launch: id, name, ..shape }
                .into(),
        );
        if id % 5 == 0 {
            let kind = [RangeKind::Nested, RangeKind::Spanning, RangeKind::Operator][id as usize % 3];
            add(
                "range",
                &spelling,
                Range { start, duration: random.u64(1000..9000), thread, name, kind, ..Range::default() }
                    .into(),
            );
        }
    }
    let late = Time(3_600_000_000_001);
    let call = KERNELS + 1;
    add(
        "call",
        b"cudaMemcpy",
        Call {
            start: Time(0),
            duration: 10,
            thread,
            id: call,
            name: copy,
            role: Role::Copy,
            ..Call::default()
        }
        .into(),
    );
    add(
        "memcpy",
        b"",
        Memcpy {
            start: Time(20),
            duration: 333,
            device,
            stream,
            call,
            bytes: 4096,
            from: Memory::Pinned,
            to: Memory::Device,
            ..Memcpy::default()
        }
        .into(),
    );
    add(
        "memset",
        b"",
        Memset {
            start: late,
            duration: 77,
            device,
            stream,
            bytes: 64,
            memory: Memory::Device,
            ..Memset::default()
        }
        .into(),
    );
    add(
        "barrier",
        b"",
        Barrier { start: late.after(77), duration: 5, device, stream, ..Barrier::default() }.into(),
    );
    for (time, value) in COUNTERS {
        let counter = Counter {
            start: Time(time),
            device: Some(device),
            name: power,
            value: value.to_bits(),
            ..Counter::default()
        };
        writer.event(process, &counter.into()).unwrap();
    }
    spans.sort();
    Sample { bytes: writer.finish().unwrap(), spans }
}

impl Sample {
    /// Compares without printing 64 KiB of name.
    #[track_caller]
    pub fn assert_is(&self, found: &[Span], wanted: impl Fn(&Span) -> bool) {
        let expected = Vec::from_iter(self.spans.iter().filter(|span| wanted(span)).cloned());
        let brief = |span: &Span| {
            (span.0.clone(), String::from_iter(span.1.chars().take(30)), span.1.len(), span.2, span.3)
        };
        assert!(!expected.is_empty());
        if let Some((found, expected)) =
            found.iter().zip(&expected).find(|(found, expected)| found != expected)
        {
            panic!("found {:?}, and not {:?}", brief(found), brief(expected));
        }
        assert_eq!(found.len(), expected.len());
    }
}
