//! `rocprof --ctf-format`, with the streams and events of the CTF plugin for ROCm 4.2.

mod input;
mod metrics;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{fs, io};

use anyhow::{Context, Result};
use gpureel_analysis::Direction;
use gpureel_format::event::{Call, Event, Kernel};
use gpureel_format::{DeviceId, Reel, Text};
use gpureel_formats::ctf::{self, Class, Trace, Type, Value};
use gpureel_formats::export::{Item, Name, Recent, Source, WHOLE};
use gpureel_memtrace::counters::Metric;
use gpureel_output::{Entry, OutputDirectory, private};

use self::input::Input;
use self::metrics::{Metrics, Request};
use crate::{Host, Program, Setup};

#[derive(clap::Args)]
pub struct Args {
    /// Write CTF, which is the one format that this stands in for
    #[arg(long, required = true)]
    ctf_format: bool,
    /// Trace calls to HSA, copies and kernels
    #[arg(long)]
    hsa_trace: bool,
    /// Trace calls to HIP, and their work
    #[arg(long)]
    hip_trace: bool,
    /// Trace the kernel driver's ioctls
    #[arg(long)]
    kfd_trace: bool,
    /// Trace both HSA and HIP
    #[arg(long)]
    sys_trace: bool,
    #[arg(long = "timestamp", hide = true)]
    _timestamp: Option<String>,
    /// Count, by instrumentation, what the `pmc` lines of this file name
    #[arg(short, value_name = "FILE")]
    input: Option<PathBuf>,
    /// Where to put the folder CTF_trace
    #[arg(short, value_name = "DIR")]
    directory: PathBuf,
    #[command(flatten)]
    program: Program,
}

#[derive(Clone, Copy)]
struct Layers {
    hip: bool,
    hsa: bool,
    kfd: bool,
}

pub fn run(args: Args, host: &dyn Host) -> Result<ExitCode> {
    let layers = Layers {
        hip: args.hip_trace || args.sys_trace,
        hsa: args.hsa_trace || args.sys_trace,
        kfd: args.kfd_trace,
    };
    let counters = args.input.as_deref().map(|path| read_request(path, host)).transpose()?;
    let folder = args.directory.join("CTF_trace");
    let cannot_write = || format!("cannot write {}", folder.display());
    private::create_directories(&args.directory).with_context(cannot_write)?;
    let request = args.program.output_request(&folder);
    let directory = OutputDirectory::reserve(&request, is_plugins).with_context(cannot_write)?;
    let mut setup = Setup::default();
    setup.options.hsa = layers.hsa;
    setup.options.kfd = layers.kfd;
    setup.options.arguments = true;
    setup.counters = counters.as_ref().map(|request| request.metrics.clone()).unwrap_or_default();
    host.record(setup, args.program, &|reel| {
        directory
            .write_whole(|draft| write(reel, draft, layers, counters.as_ref()))
            .with_context(cannot_write)?;
        if counters.is_some() {
            host.say("the metrics were counted by instrumentation, which has slowed the kernels down");
        }
        host.say(&format!("wrote {}", folder.display()));
        Ok(())
    })
}

fn read_request(path: &Path, host: &dyn Host) -> Result<Request> {
    let read = || Input::parse(&fs::read_to_string(path)?);
    let input = read().with_context(|| format!("cannot read {}", path.display()))?;
    let metrics = Metric::named(&input.counters).map_err(|why| host.unavailable(why))?;
    Ok(Request { input, metrics })
}

/// Whether an entry of `CTF_trace` has one of the names that the plugin gives its files.
fn is_plugins(entry: &Entry<'_>) -> bool {
    let name = entry.relative.to_string_lossy();
    let is_number = |word: &str| word.parse::<u64>().is_ok();
    let is_stream = match Vec::from_iter(name.split('_'))[..] {
        ["strings", "association", "stream"] | ["metrics", "stream"] => true,
        [pid, "hip" | "hsa", "api" | "activity", part] | [pid, "kernel", "events", part] => {
            is_number(pid) && is_number(part)
        }
        [pid, "kfd", "api", thread, part] => [pid, thread, part].into_iter().all(is_number),
        _ => false,
    };
    is_stream && !entry.is_directory || ctf::is_metadata(entry)
}

const HIP_ACTIVITY: usize = 0;
const HIP_API: usize = 2;
const HSA_ACTIVITY: usize = 5;
const HSA_API: usize = 6;
const KERNEL: usize = 9;
const KFD_API: usize = 11;
const METRICS_TABLE: usize = 14;
const METRICS_VALUES: usize = 15;

const METRICS_STREAM: &str = "metrics_stream";

/// In the order of their ids. After a beginning comes its end, and then, for a call, its table of names.
fn classes() -> Vec<Class> {
    const CALL: &str = "cid pid tid args:s retval:s";
    const FUNCTION: &str = "correlation_id:l name:s";
    let classes = [
        ("hip_activity_begin", "device_id queue_id:l name:s correlation_id:l pid"),
        ("hip_activity_end", "correlation_id:l"),
        ("hip_api_begin", "cid pid tid args:s"),
        ("hip_api_end", "tid"),
        ("hip_function_name", FUNCTION),
        ("hsa_activity", "pid index:l"),
        ("hsa_begin", CALL),
        ("hsa_end", "tid"),
        ("hsa_function_name", FUNCTION),
        (
            "kernel_event_begin",
            "dispatch gpu_id queue_id queue_index:l pid tid grd wgr lds scr vgpr sgpr fbar sig:x obj:x kernel_name:s \
             dispatch_time:l complete_time:l",
        ),
        ("kernel_event_end", "dispatch gpu_id"),
        ("kfd_begin", CALL),
        ("kfd_end", "tid"),
        ("kfd_function_name", FUNCTION),
        ("metrics_table", "metrics_names:s[]"),
        ("metrics_values", "dispatch gpu_id metrics:l[]"),
    ];
    let field = |field: &'static str| match field.split_once(':') {
        None => (field, Type::U32),
        Some((name, "l")) => (name, Type::U64),
        Some((name, "x")) => (name, Type::Hex),
        Some((name, "l[]")) => (name, Type::U64s),
        Some((name, "s[]")) => (name, Type::Strings),
        Some((name, _)) => (name, Type::String),
    };
    let class = |((name, fields), id): ((&str, &'static str), u64)| Class {
        id,
        name: name.into(),
        fields: fields.split(' ').map(field).collect(),
    };
    classes.into_iter().zip(0..).map(class).collect()
}

fn numbers<const N: usize>(numbers: [u64; N]) -> Vec<Value<'static>> {
    numbers.map(Value::Number).into()
}

fn string(text: impl ToString) -> Vec<Value<'static>> {
    vec![Value::String(text.to_string().into())]
}

struct Writer<'a> {
    source: &'a Source<'a>,
    trace: Trace,
    layers: Layers,
    metrics: Option<Metrics<'a>>,
    /// Each function's `cid`.
    functions: HashMap<Text, u64>,
    threads: Recent<u32>,
    dispatches: u64,
    copies: u64,
    queue_indices: HashMap<(DeviceId, u64), u64>,
}

fn write(
    reel: &Reel,
    folder: &Path,
    layers: Layers,
    counters: Option<&Request>,
) -> gpureel_formats::Result<()> {
    let source = &Source::new(reel, WHOLE);
    let metrics = counters.map(|request| Metrics::read(reel, request)).transpose()?;
    let mut trace = Trace::new(folder, classes());
    trace.describe(
        0,
        &[
            ("domain", "bare"),
            ("tracer_name", "barectf"),
            ("simulated", &source.coverage.simulated.to_string()),
            ("instrumented", &source.coverage.instrumented.to_string()),
            ("complete", &source.coverage.complete.to_string()),
            ("lost_events", &source.coverage.lost_events.map_or("unknown".into(), |lost| lost.to_string())),
        ],
    )?;
    if let Some(metrics) = &metrics {
        trace.event(METRICS_STREAM, 0, METRICS_TABLE, &[metrics.names()])?;
    }
    let mut writer = Writer {
        source,
        trace,
        layers,
        metrics,
        functions: Default::default(),
        threads: Default::default(),
        dispatches: 0,
        copies: 0,
        queue_indices: HashMap::new(),
    };
    source.each(|item| Ok(writer.item(item)?))?;
    Ok(writer.trace.flush()?)
}

impl Writer<'_> {
    fn span(
        &mut self,
        item: &Item,
        stream: &str,
        (begin_class, end_class): (usize, usize),
        begin: &[Value<'_>],
        end: Vec<Value<'static>>,
    ) -> io::Result<()> {
        let stream = format!("{}_{stream}_", self.source.pid(item.process));
        let (start, stop) = item.event.span();
        self.trace.event(&stream, start.0, begin_class, begin)?;
        self.trace.later(&stream, stop.0, end_class, end);
        Ok(())
    }

    fn item(&mut self, item: &Item) -> io::Result<()> {
        let Layers { hip, hsa, kfd } = self.layers;
        let pid = self.source.pid(item.process).into();
        let (name, device, stream, call) = match item.event {
            Event::Call(call) => return self.call(item, &call),
            Event::Kernel(kernel) => {
                // With nothing to trace, rocprof times kernels.
                if hsa || !(hip || kfd) || self.metrics.is_some() {
                    self.kernel(item, &kernel)?;
                }
                ("KernelExecution", kernel.device, kernel.stream, kernel.call)
            }
            Event::Memcpy(memcpy) => {
                if hsa {
                    let fields = numbers([pid, self.copies]);
                    self.copies += 1;
                    self.span(item, "hsa_activity", (HSA_ACTIVITY, HSA_ACTIVITY), &fields, fields.clone())?;
                }
                let name = match Direction::of(&memcpy) {
                    Direction::HostToDevice => "CopyHostToDevice",
                    Direction::DeviceToHost => "CopyDeviceToHost",
                    _ => "CopyDeviceToDevice",
                };
                (name, memcpy.device, memcpy.stream, memcpy.call)
            }
            Event::Memset(memset) => ("FillBuffer", memset.device, memset.stream, memset.call),
            _ => return Ok(()),
        };
        if !hip {
            return Ok(());
        }
        let begin = [numbers([device.0.into(), stream]), string(name), numbers([call, pid])].concat();
        self.span(item, "hip_activity", (HIP_ACTIVITY, HIP_ACTIVITY + 1), &begin, numbers([call]))
    }

    fn call(&mut self, item: &Item, call: &Call) -> io::Result<()> {
        self.threads.keep(item.process, call.id, call.thread);
        let name = self.source.spell(Name::Text(call.name));
        let (class, stream) = match name.trim_start_matches('_').get(..3) {
            Some("hip") if self.layers.hip => (HIP_API, "hip_api".into()),
            Some("hsa") => (HSA_API, "hsa_api".into()),
            Some("AMD") => (KFD_API, format!("kfd_api_{}", call.thread)),
            _ => return Ok(()),
        };
        let next = self.functions.len() as u64;
        let cid = *self.functions.entry(call.name).or_insert(next);
        if cid == next {
            // At time 0, so that a reader has every name before any call.
            self.trace.event(
                "strings_association_stream",
                0,
                class + 2,
                &[numbers([cid]), string(name)].concat(),
            )?;
        }
        let mut arguments =
            Vec::from_iter(item.arguments.iter().flatten().map(|argument| argument.value.clone()));
        if class == HIP_API {
            arguments.extend(
                (call.kernel != Text::NONE).then(|| self.source.spell(Name::Kernel(call.kernel)).to_string()),
            );
            arguments.push(call.id.to_string());
        }
        let pid = self.source.pid(item.process).into();
        let tid = call.thread.into();
        // HIP's class has no field for the result, which is then left out.
        let begin = [numbers([cid, pid, tid]), string(arguments.join(", ")), string(call.result)].concat();
        self.span(item, &stream, (class, class + 1), &begin, numbers([tid]))
    }

    fn kernel(&mut self, item: &Item, kernel: &Kernel) -> io::Result<()> {
        let dispatch = self.dispatches;
        let gpu = kernel.device.0.into();
        let pid = self.source.pid(item.process).into();
        self.dispatches += 1;
        let index = *self
            .queue_indices
            .entry((kernel.device, kernel.stream))
            .and_modify(|index| *index += 1)
            .or_default();
        let tid = self.threads.get(item.process, kernel.call).copied().unwrap_or(0).into();
        let volume = |extents: [u32; 3]| {
            extents.iter().fold(1, |volume: u64, &extent| volume.saturating_mul(extent.into()))
        };
        let group = volume(kernel.block);
        let lds = u64::from(kernel.static_shared_bytes) + u64::from(kernel.dynamic_shared_bytes);
        let name = self.source.spell(Name::Kernel(kernel.name));
        if let Some(metrics) = &self.metrics
            && metrics.request.input.selects(dispatch, gpu, &name)
            && let Some(values) = metrics.values(item.process, kernel.launch)
        {
            let fields = [Value::Number(dispatch), Value::Number(gpu), values];
            self.trace.event(METRICS_STREAM, kernel.start.0, METRICS_VALUES, &fields)?;
        }
        let begin = [
            numbers([
                dispatch,
                gpu,
                kernel.stream,
                index,
                pid,
                tid,
                volume(kernel.grid).saturating_mul(group),
                group,
            ]),
            numbers([lds, kernel.local_bytes.into(), kernel.registers.into(), 0, 0, 0, 0]),
            string(name),
            numbers([kernel.enqueued.0, item.event.span().1.0]),
        ];
        self.span(item, "kernel_events", (KERNEL, KERNEL + 1), &begin.concat(), numbers([dispatch, gpu]))
    }
}
