//! A recording as rtg_tracer's lines, or as those of `HCC_PROFILE=2`.

use std::borrow::Cow;
use std::io::{self, Write};

use foldhash::HashMap;
use gpureel_analysis::Direction;
use gpureel_format::event::{Call, Event, Kernel, RangeKind};
use gpureel_format::{DeviceId, Text, Time};

use super::{Item, Name, Recent, Source};
use crate::rtg::{Caller, FILL};
use crate::sorter::Sorter;
use crate::{Result, coverage_mark};

const NO_DEPENDENCIES: &str = "dep1:0 dep2:0 dep3:0 dep4:0 dep5:0";

/// Which lines to write.
pub struct Options<'a> {
    /// What time zero is written as.
    pub zero_ns: u64,
    /// Whether to keep the call with this name.
    pub keeps_call: &'a dyn Fn(&str) -> bool,
    /// The arguments of calls to HIP. Those of HSA are always written.
    pub arguments: bool,
    /// The host's line for each packet.
    pub enqueues: bool,
    /// The device's line for each kernel, fill and barrier.
    pub packets: bool,
    /// The device's line for each copy.
    pub copies: bool,
    /// Whether to demangle kernels' names.
    pub demangle: bool,
}

impl Options<'_> {
    /// Everything, on the clock of the file that was imported, if one was.
    pub fn of(source: &Source<'_>) -> Self {
        let zero_ns = source.reel.facts().import.map_or(0, |import| import.zero_ns.max(0) as u64);
        Options {
            zero_ns,
            keeps_call: &|_| true,
            arguments: true,
            enqueues: true,
            packets: true,
            copies: true,
            demangle: true,
        }
    }

    fn time(&self, time: Time) -> u64 {
        time.after(self.zero_ns).0
    }

    fn kernel(&self, source: &Source<'_>, name: Text) -> String {
        one_line(&source.spell(if self.demangle { Name::Kernel(name) } else { Name::Text(name) })).into()
    }
}

/// Text with its control characters escaped, so that it cannot begin a line of its own.
pub fn one_line(text: &str) -> Cow<'_, str> {
    if !text.contains(char::is_control) {
        return text.into();
    }
    text.chars()
        .flat_map(
            |character| {
                if character.is_control() { character.escape_default().collect() } else { vec![character] }
            },
        )
        .collect()
}

/// Writes a line that says what the recording lacks, if it lacks anything. Other readers take it for the program's own
/// output.
pub fn write_coverage(source: &Source<'_>, out: &mut dyn Write) -> io::Result<()> {
    coverage_mark::of(&source.coverage).map_or(Ok(()), |mark| writeln!(out, "{mark}"))
}

/// Writes a whole file in rtg_tracer's format.
pub(super) fn write_rtg(source: &Source<'_>, out: &mut dyn Write) -> Result<()> {
    write_coverage(source, out)?;
    lines(source, &Options::of(source), |_, line| out.write_all(line))
}

/// Writes a whole file in the format of `HCC_PROFILE=2`.
pub(super) fn write_hcc(source: &Source<'_>, out: &mut dyn Write) -> Result<()> {
    write_coverage(source, out)?;
    profile(source, &Options::of(source), out)
}

/// Gives each of rtg_tracer's lines, in its order: that in which their operations ended.
pub fn lines(
    source: &Source<'_>,
    options: &Options<'_>,
    mut each: impl FnMut(Caller, &[u8]) -> io::Result<()>,
) -> Result<()> {
    let mut sorter = Sorter::default();
    let mut calls = Recent::<(u32, Time)>::default();
    let mut id = 0_u64;
    source.each(|item| {
        let pid = source.pid(item.process);
        let span = item.event.span();
        let start = options.time(span.0);
        let stop = options.time(span.1);
        // A packet's line comes before that of the call that wrote it.
        let mut line = |label: &str, tid: u32, time: u64, is_call: bool, rest: std::fmt::Arguments<'_>| {
            let key = [time, is_call.into(), u64::from(pid) << 32 | u64::from(tid)];
            sorter.push(key, |bytes| _ = writeln!(bytes, "{label}: pid:{pid} tid:{tid} {rest}"))
        };
        let (packet, name) = match item.event {
            Event::Call(call) => {
                calls.keep(item.process, call.id, (call.thread, call.start));
                let Some((label, text)) = describe_call(source, options, item, &call) else { return Ok(()) };
                return Ok(line(
                    label,
                    call.thread,
                    stop,
                    true,
                    format_args!("{text} ret={} @{start} +{}", call.result, call.duration),
                )?);
            }
            Event::Range(range) => {
                let length = if range.kind == RangeKind::Mark {
                    String::new()
                } else {
                    format!(" +{}", range.duration)
                };
                return Ok(line(
                    "RTX",
                    range.thread,
                    stop,
                    true,
                    format_args!("{} @{start}{length}", one_line(&source.reel.text(range.name))),
                )?);
            }
            Event::Memcpy(copy) if options.copies => {
                let tid = calls.get(item.process, copy.call).map_or(0, |&(thread, _)| thread);
                let agent = copy.device.0;
                return Ok(line(
                    "HSA",
                    tid,
                    stop,
                    false,
                    format_args!("copy agent:{agent} signal:0 start:{start} stop:{stop} {NO_DEPENDENCIES}"),
                )?);
            }
            Event::Kernel(kernel) => (kernel, Some(options.kernel(source, kernel.name))),
            Event::Memset(memset) => {
                (packet(memset.device, memset.stream, memset.call, memset.enqueued), Some(FILL.into()))
            }
            Event::Barrier(barrier) => {
                (packet(barrier.device, barrier.stream, barrier.call, barrier.enqueued), None)
            }
            _ => return Ok(()),
        };
        id += 1;
        let (tid, called) = calls.get(item.process, packet.call).copied().unwrap_or((0, span.0));
        let tick = options.time(if packet.enqueued == Time(0) { called } else { packet.enqueued });
        let place = format!("queue:{} agent:{} signal:0", packet.stream, packet.device.0);
        let (enqueued, ran) = match name {
            Some(name) => {
                let [x, y, z] = packet.block;
                let [a, b, c] =
                    std::array::from_fn(|axis| packet.grid[axis].saturating_mul(packet.block[axis]));
                let shape = format!("workgroup:{{{x},{y},{z}}} grid:{{{a},{b},{c}}}");
                (
                    format!("dispatch {place} name:'{name}' tick:{tick} id:{id} {shape}"),
                    format!("dispatch {place} name:'{name}' start:{start} stop:{stop} id:{id}"),
                )
            }
            None => (
                format!("barrier {place} {NO_DEPENDENCIES} tick:{tick} id:{id}"),
                format!("barrier {place} start:{start} stop:{stop} {NO_DEPENDENCIES} id:{id}"),
            ),
        };
        for (is_wanted, time, text) in [(options.enqueues, tick, enqueued), (options.packets, stop, ran)] {
            if is_wanted {
                line("HSA", tid, time, false, format_args!("{text}"))?;
            }
        }
        Ok(())
    })?;
    Ok(sorter
        .drain(|[.., who], line| each(Caller { pid: (who >> 32) as u32, tid: who & 0xffff_ffff }, line))?)
}

fn packet(device: DeviceId, stream: u64, call: u64, enqueued: Time) -> Kernel {
    Kernel { device, stream, call, enqueued, ..Kernel::default() }
}

/// A call's label, and its line up to its result.
fn describe_call(
    source: &Source<'_>,
    options: &Options<'_>,
    item: &Item,
    call: &Call,
) -> Option<(&'static str, String)> {
    let name = source.spell(Name::Text(call.name));
    // The first stand for packets, which have lines of their own.
    if name.starts_with("submit_") || name.starts_with("AMDKFD_") || !(options.keeps_call)(&name) {
        return None;
    }
    let name = one_line(&name);
    let arguments = item.argument_text().map(|text| one_line(&text).into_owned());
    if name.starts_with("hsa_") {
        return Some(("HSA", format!("{name} ({})", arguments.unwrap_or_default())));
    }
    let arguments = arguments.filter(|_| options.arguments).map_or(String::new(), |text| format!("({text})"));
    let kernel = if call.kernel == Text::NONE {
        String::new()
    } else {
        format!(" [{}]", options.kernel(source, call.kernel))
    };
    Some(("HIP", format!("{name}{arguments}{kernel}")))
}

/// Writes a `profile:` line for each event on a GPU.
pub fn profile(source: &Source<'_>, options: &Options<'_>, out: &mut dyn Write) -> Result<()> {
    let mut sequences = HashMap::<(DeviceId, u64), u64>::default();
    source.each(|item| {
        let (kind, name, device, stream, bytes) = match item.event {
            Event::Kernel(kernel) if options.packets => {
                ("kernel", options.kernel(source, kernel.name), kernel.device, kernel.stream, None)
            }
            Event::Barrier(barrier) if options.packets => {
                ("barrier", String::new(), barrier.device, barrier.stream, None)
            }
            Event::Memset(memset) if options.packets => {
                ("copy", FILL.into(), memset.device, memset.stream, Some(memset.bytes))
            }
            Event::Memcpy(copy) if options.copies => {
                let name = match Direction::of(&copy) {
                    Direction::HostToDevice => "HostToDevice",
                    Direction::DeviceToHost => "DeviceToHost",
                    Direction::DeviceToDevice | Direction::PeerToPeer => "DeviceToDevice",
                    Direction::HostToHost => "HostToHost",
                    Direction::Unknown => "UnknownCopy",
                };
                ("copy", name.into(), copy.device, copy.stream, Some(copy.bytes))
            }
            _ => return Ok(()),
        };
        let start = options.time(item.event.span().0);
        let stop = options.time(item.event.span().1);
        let sequence = sequences.entry((device, stream)).or_default();
        let nanoseconds = (stop - start) as f64;
        *sequence += 1;
        write!(
            out,
            "profile: {kind:>7};\t{name:>40};\t{:6.1} us;\t{start};\t{stop};\t#{}.{stream}.{sequence};",
            nanoseconds / 1000.0,
            device.0
        )?;
        if let Some(bytes) = bytes {
            let rate =
                if start == stop { 0.0 } else { bytes as f64 / nanoseconds * (1000.0_f64 / 1024.0).powi(2) };
            write!(
                out,
                "\t{bytes} bytes;\t{} MB;\t{} GB/s;",
                six_figures(bytes as f64 / 1048576.0),
                six_figures(rate)
            )?;
        }
        Ok(writeln!(out)?)
    })
}

fn six_figures(number: f64) -> f64 {
    format!("{number:.5e}").parse().unwrap_or(number)
}
