//! `rocm-timeline-generator`: each line of some logs, as an event of Chrome's JSON.

mod events;
mod lanes;
mod strace;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use gpureel_formats::export::output::Output;
use gpureel_formats::export::rtg::{self, Options};
use gpureel_formats::import::Input;
use gpureel_formats::rtg::{Line, Packet, Profile};
use gpureel_reports::text::plain;
use serde_json::{Value, json};

use self::events::{Events, Place};
use self::lanes::{Group, Lanes};
use crate::{Host, log};

#[derive(clap::Args)]
pub struct Args {
    /// Logs of rtg_tracer, HCC_PROFILE=2, strace -tttT or ltrace -tttT, or any traces
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// The file to write
    #[arg(short, value_name = "FILE", default_value = "out.json")]
    output: PathBuf,
    /// Name each launch after its kernel
    #[arg(short)]
    kernel_names: bool,
    /// Group lanes by process
    #[arg(short)]
    processes: bool,
    /// Print each line that is not a record
    #[arg(short)]
    verbose: bool,
    /// List each kernel's workgroup sizes
    #[arg(short)]
    workgroups: bool,
    /// Draw an arrow from each packet's enqueueing to its run
    #[arg(short)]
    flows: bool,
    /// Add the gaps between HCC_PROFILE's records
    #[arg(short)]
    gaps: bool,
}

/// What is counted, in the order and the words of the original's report.
const COUNTS: &str = "total skipped lines,api hsa lines,host dispatch hsa lines,dispatch hsa lines,\
    host barrier hsa lines,barrier hsa lines,copy hsa lines,missed hsa lines,api hip lines,missed hip lines,\
    roctx lines,missed roctx lines,prof ts opx hcc lines,prof ts op hcc lines,prof ts hcc lines,prof op hcc lines,\
    prof hcc lines,missed hcc lines,unfinished strace lines,resumed strace lines,complete strace lines,\
    duplicate gap ts,wrapped gap event,okay gap event";
const GAP_BOUNDS_US: [u64; 7] = [10, 20, 50, 100, 1000, 10000, 100000];

struct Generator<'a> {
    args: &'a Args,
    events: Events<'a>,
    lanes: Lanes,
    strace: strace::Reader,
    counts: BTreeMap<&'static str, u64>,
    workgroups: BTreeSet<(u64, [u32; 3], String)>,
    /// For each of HCC's devices, the start and the stop of what it did.
    busy: BTreeMap<u32, BTreeMap<u64, u64>>,
}

pub fn run(args: &Args, host: &dyn Host) -> Result<()> {
    let mut out = io::stdout().lock();
    let output = Output::new(&log::output_request(&args.output, &args.files))
        .with_context(|| format!("cannot write {}", args.output.display()))?;
    writeln!(out, "Writing chrome://tracing output to '{}'", args.output.display())?;
    let mut failure = None;
    let mut report = Default::default();
    let written = output.stream(|json| {
        let (counts, workgroups, busy) = Default::default();
        let mut generator = Generator {
            args,
            events: Events::new(json)?,
            lanes: Lanes::new(args.processes),
            strace: strace::Reader::new(),
            counts,
            workgroups,
            busy,
        };
        for file in &args.files {
            writeln!(out, "Parsing '{}'", file.display())?;
            if let Err(error) = generator.file(file, host, &mut out) {
                failure = Some(error.context(format!("cannot read {}", file.display())));
                return Err(io::Error::from(io::ErrorKind::Other).into());
            }
        }
        generator.finish()?;
        report = (generator.counts, generator.workgroups);
        Ok(())
    });
    failure.map_or(Ok(()), Err)?;
    written.with_context(|| format!("cannot write {}", args.output.display()))?;

    let (counts, workgroups): (BTreeMap<_, _>, BTreeSet<_>) = report;
    for label in COUNTS.split(',') {
        writeln!(out, "{label:>23}: {}", counts.get(label).unwrap_or(&0))?;
    }
    for (size, [x, y, z], name) in workgroups {
        writeln!(out, "{size} ('{x}', '{y}', '{z}') {}", plain(&name))?;
    }
    Ok(())
}

fn dependencies(signals: [u64; 5]) -> Value {
    Value::from_iter(
        signals.iter().zip(1..).map(|(signal, place)| (format!("dep{place}"), signal.to_string())),
    )
}

impl Generator<'_> {
    fn file(&mut self, path: &Path, host: &dyn Host, out: &mut dyn Write) -> Result<()> {
        ensure!(path.exists(), "there is no such file");
        let convert = || {
            log::converted(path, host, |source, out| {
                rtg::lines(source, &Options::of(source), |_, line| out.write_all(line))
            })
        };
        let (mut input, mut bytes): (Input, _) =
            (log::as_it_is(path, host)?.map_or_else(convert, Ok)?, Vec::new());
        while input.line(&mut bytes)?.is_some() {
            let line = String::from_utf8_lossy(&bytes);
            let kind = self.line(&line)?;
            self.count(kind);
            if self.args.verbose && (kind.starts_with("total") || kind.starts_with("missed")) {
                writeln!(out, "unparsed line: {}", plain(line.trim()))?;
            }
        }
        if input.is_cut_short() {
            host.say(&format!("{} is cut short; this is what it holds", path.display()));
        }
        Ok(())
    }

    fn count(&mut self, kind: &'static str) {
        *self.counts.entry(kind).or_default() += 1;
    }

    /// Writes a line's events, and gives what it counts as.
    fn line(&mut self, line: &str) -> io::Result<&'static str> {
        Ok(match Line::parse(line) {
            Line::Call(caller, call) => {
                let place = self.lanes.host(if call.is_hip { Group::Hip } else { Group::Hsa }, caller);
                let (name, kernel) = match call.kernel {
                    Some(kernel) if self.args.kernel_names => (kernel, None),
                    kernel => (call.function, kernel.map(String::from)),
                };
                let params =
                    call.arguments.map(|text| if call.is_hip { text.into() } else { format!("({text})") });
                let pairs = [("name", kernel), ("params", params.filter(|text| !text.is_empty()))];
                let args = Value::from_iter(pairs.into_iter().filter_map(|(key, value)| Some((key, value?))));
                self.events.span(name, place, call.start, call.start.saturating_add(call.duration), args)?;
                if call.is_hip { "api hip lines" } else { "api hsa lines" }
            }
            Line::Enqueued { caller, packet, tick, workgroup, .. } => {
                if let Some(name) = packet.name.filter(|_| self.args.workgroups) {
                    let size =
                        workgroup.iter().fold(1, |size: u64, &extent| size.saturating_mul(extent.into()));
                    self.workgroups.insert((size, workgroup, name.into()));
                }
                let place = self.lanes.host(Group::Hsa, caller);
                self.packet(&packet, place, tick, tick.saturating_add(1000), 's')?;
                packet.name.map_or("host barrier hsa lines", |_| "host dispatch hsa lines")
            }
            Line::Ran { caller, packet, start, stop } => {
                let place = self.lanes.queue(caller.pid, packet.agent, packet.queue);
                self.packet(&packet, place, start, stop, 'f')?;
                packet.name.map_or("barrier hsa lines", |_| "dispatch hsa lines")
            }
            Line::Copy { caller, agent, start, stop, dependencies: signals } => {
                self.events.span(
                    "copy",
                    self.lanes.copies(caller.pid, agent),
                    start,
                    stop,
                    dependencies(signals),
                )?;
                "copy hsa lines"
            }
            Line::Range { caller, message, start, duration } => {
                let place = self.lanes.host(Group::Hip, caller);
                match duration {
                    Some(duration) => {
                        self.events.span(message, place, start, start.saturating_add(duration), Value::Null)
                    }
                    None => self.events.instant(message, 'i', place, start, ""),
                }?;
                "roctx lines"
            }
            Line::Profile(profile) => self.profile(&profile).map(|()| "prof ts opx hcc lines")?,
            Line::Broken("HIP") => "missed hip lines",
            Line::Broken("HSA") => "missed hsa lines",
            Line::Broken("RTX") => "missed roctx lines",
            // At low verbosity HCC leaves out the times, the tag, or both.
            Line::Broken(_) => match (line.split_terminator(';').count(), line.contains('#')) {
                (..3, _) => "missed hcc lines",
                (_, true) => "prof op hcc lines",
                (3, false) => "prof hcc lines",
                (_, false) => "prof ts hcc lines",
            },
            Line::Other => self.strace.line(line, &mut self.events)?.unwrap_or("total skipped lines"),
        })
    }

    fn packet(
        &mut self,
        packet: &Packet<'_>,
        place: Place,
        start: u64,
        stop: u64,
        flow: char,
    ) -> io::Result<()> {
        let (name, category, args) = match packet.name {
            Some(name) => (name, "dispatch", Value::Null),
            None => ("barrier", "barrier", dependencies(packet.dependencies)),
        };
        self.events.span(name, place, start, stop, args)?;
        if !self.args.flows {
            return Ok(());
        }
        self.events.instant(name, flow, place, start, &format!(r#", "cat":"{category}", "id":{}"#, packet.id))
    }

    fn profile(&mut self, profile: &Profile<'_>) -> io::Result<()> {
        let mut args = json!({"seqNum": profile.sequence});
        if !profile.extra.is_empty() {
            args["extra"] = Vec::from_iter(profile.extra.split_whitespace()).join(" ").into();
        }
        self.events.span(
            profile.name,
            (-1 - i64::from(profile.device), Some(profile.queue)),
            profile.start,
            profile.stop,
            args,
        )?;
        let busy = self.busy.entry(profile.device).or_default();
        if self.args.gaps && !profile.name.contains("depcnt") {
            let other = busy.insert(
                profile.start,
                profile.stop.max(busy.get(&profile.start).copied().unwrap_or(profile.start)),
            );
            if other.is_some() {
                self.count("duplicate gap ts");
            }
        }
        Ok(())
    }

    fn finish(&mut self) -> io::Result<()> {
        self.lanes.describe(&mut self.events)?;
        self.strace.describe(&mut self.events)?;
        for device in self.busy.keys() {
            self.events.name_process(-1 - i64::from(*device), &format!("HCC GPU {device}"))?;
        }
        for (device, busy) in std::mem::take(&mut self.busy).into_iter().filter(|(_, busy)| !busy.is_empty())
        {
            let pid = -1001 - i64::from(device);
            let mut spans = busy.into_iter();
            self.events.name_process(pid, &format!("GAP GPU {device}"))?;
            let mut end = spans.next().map_or(0, |(_, stop)| stop);
            for (start, stop) in spans {
                self.count(if stop < end { "wrapped gap event" } else { "okay gap event" });
                if stop >= end {
                    let bound = GAP_BOUNDS_US.iter().find(|&bound| start.saturating_sub(end) < bound * 1000);
                    let name = bound.map_or("gapHUGE".into(), |bound| format!("gap{bound}"));
                    self.events.span(&name, (pid, Some(0)), end, start, Value::Null)?;
                    end = stop;
                }
            }
        }
        self.events.finish()
    }
}
