//! What a file is a recording of.

use std::collections::BTreeSet;
use std::time::{Duration, UNIX_EPOCH};

use gpureel_analysis::{DeviceInfo, FileBytes, LinkInfo, Overview, ProcessInfo, Unfinished, names};
use gpureel_format::fact::Vendor;

use crate::text;
use crate::units::{self, counted};

/// The text names this many of a process's threads. JSON has them all.
const THREADS_SHOWN: usize = 6;

/// A heading for each subject, with its lines beside it.
pub fn report(overview: &Overview) -> String {
    let mut out = String::new();
    for (heading, lines) in sections(overview) {
        for (index, line) in lines.iter().filter(|line| !line.is_empty()).enumerate() {
            out += &format!("{:<12}{}\n", if index == 0 { heading } else { "" }, text::plain(line));
        }
    }
    out
}

/// Each heading with its lines. One with nothing to say is left out.
fn sections(overview: &Overview) -> Vec<(&'static str, Vec<String>)> {
    let coverage = &overview.coverage;
    let host = overview.host.iter().map(|host| {
        let cores = if_known(host.cores.into(), |cores| counted(cores, "core", "cores"));
        let memory = if_known(host.memory_bytes, units::bytes);
        list([&host.name, &host.system, &host.processor, &cores, &memory])
    });
    let libraries = overview.processes.iter().flat_map(|process| &process.libraries);
    let libraries = BTreeSet::from_iter(libraries)
        .into_iter()
        .map(|library| format!("{} {}", library.name, library.version));
    let simulated = coverage.simulated.then(|| "yes: its times say nothing about hardware".into());
    vec![
        ("Mode", vec![mode(overview)]),
        ("Imported", Vec::from_iter(overview.imported_from.iter().map(|format| format!("from {format}")))),
        ("Command", vec![command(&overview.command)]),
        ("Directory", Vec::from_iter(overview.directory.clone())),
        ("Started", Vec::from_iter(overview.started_unix_ns.map(date))),
        ("Ended", vec![ending(overview)]),
        ("Host", host.collect()),
        ("GPUs", overview.devices.iter().map(device).collect()),
        ("Links", overview.links.iter().map(link).collect()),
        ("Libraries", libraries.collect()),
        ("Processes", overview.processes.iter().flat_map(process).collect()),
        ("Events", events(overview)),
        ("Unfinished", all_unfinished(overview)),
        ("Simulated", Vec::from_iter(simulated)),
        (
            "Memtrace",
            Vec::from_iter(coverage.instrumented.then(|| "yes: its kernels were slowed down".into())),
        ),
        ("Complete", yes_unless(&coverage.incomplete_because)),
        ("Left out", crate::caveats::left_out(coverage).collect()),
        ("Lost", losses(overview)),
        ("Replayable", replayable(overview)),
        ("File", file(overview)),
    ]
}

fn list<T: AsRef<str>>(items: impl IntoIterator<Item = T>) -> String {
    let items = Vec::from_iter(items);
    Vec::from_iter(items.iter().map(T::as_ref).filter(|item| !item.is_empty())).join(", ")
}

/// An imported trace has zeros for what its source does not say.
fn if_known(number: u64, spell: impl Fn(u64) -> String) -> String {
    if number == 0 { String::new() } else { spell(number) }
}

fn replayable(overview: &Overview) -> Vec<String> {
    match &overview.cut_short_because[..] {
        [] => yes_unless(&overview.not_replayable_because),
        reasons => reasons.iter().map(|reason| format!("up to a cut: {reason}")).collect(),
    }
}

fn yes_unless(reasons: &[String]) -> Vec<String> {
    match reasons {
        [] => vec!["yes".into()],
        _ => reasons.iter().map(|reason| format!("no: {reason}")).collect(),
    }
}

fn mode(overview: &Overview) -> String {
    let memory = match overview.zeroed {
        Some(true) => "with new device memory stored or zeroed",
        Some(false) => "with new device memory left as it was",
        None => "",
    };
    let data = if overview.host_data == Some(false) { "without the program's data" } else { "" };
    list([overview.mode.unwrap_or("unknown"), memory, data])
}

/// Quotes the words as a shell needs them.
fn command(words: &[String]) -> String {
    let bare = |c: char| c.is_alphanumeric() || "-_./=:,+@%".contains(c);
    let quoted = words.iter().map(|word| {
        if !word.is_empty() && word.chars().all(bare) {
            word.clone()
        } else {
            format!("'{}'", word.replace('\'', r"'\''"))
        }
    });
    Vec::from_iter(quoted).join(" ")
}

fn date(unix_ns: u64) -> String {
    humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_nanos(unix_ns)).to_string()
}

fn ending(overview: &Overview) -> String {
    let Some(after) = overview.duration_ns.map(units::duration) else { return "unknown".into() };
    match (overview.exit_status, overview.signal) {
        (Some(status), _) => format!("after {after}, with exit status {status}"),
        (_, Some(signal)) => format!("after {after}, by signal {signal}"),
        _ => format!("after {after}"),
    }
}

fn device(device: &DeviceInfo) -> String {
    let description = list([
        device.name.as_str(),
        if device.simulated { "simulated" } else { "" },
        &device.architecture,
        &if_known(device.multiprocessors.into(), |count| counted(count, "multiprocessor", "multiprocessors")),
        &if_known(device.memory_bytes, units::bytes),
        &device.pci_address,
    ]);
    format!("{}: {}", device.device, if description.is_empty() { "unknown" } else { &description })
}

fn link(link: &LinkInfo) -> String {
    let access = match (link.peer_access, link.atomics) {
        (true, true) => format!("peer access with atomics, rank {}", link.rank),
        (true, false) => format!("peer access, rank {}", link.rank),
        (false, _) => "no peer access".into(),
    };
    format!("{} to {}: {access}", link.from, link.to)
}

fn process(process: &ProcessInfo) -> [String; 2] {
    let named = process
        .threads
        .iter()
        .take(THREADS_SHOWN)
        .map(|thread| format!("{} {}", thread.thread, thread.name).trim_end().to_owned());
    let more = (process.threads.len() > THREADS_SHOWN).then(|| "…".into());
    let threads = match process.threads.len() as u64 {
        0 => String::new(),
        n => format!("  {}: {}", counted(n, "thread", "threads"), list(named.chain(more))),
    };
    let parent = if_known(process.parent_pid.into(), |pid| format!(" (child of {pid})"));
    let colon = if process.command.is_empty() { "" } else { ": " };
    [format!("{}{parent}{colon}{}", process.pid, command(&process.command)), threads]
}

fn events(overview: &Overview) -> Vec<String> {
    let counts = overview.counts;
    vec![
        format!(
            "on the host: {} ({} failed), of which {} issued {}",
            counted(counts.calls, "call", "calls"),
            units::count(counts.failed_calls),
            units::count(counts.launch_calls),
            counted(counts.launches, "launch", "launches"),
        ),
        format!(
            "on GPUs: {}, {}, {}",
            counted(counts.kernels, "kernel", "kernels"),
            counted(counts.memcpys, "copy", "copies"),
            counted(counts.memsets, "fill", "fills"),
        ),
        match overview.operations {
            0 => String::new(),
            n => format!("to replay: {}", counted(n, "operation", "operations")),
        },
    ]
}

fn all_unfinished(overview: &Overview) -> Vec<String> {
    let mut lines = Vec::from_iter(overview.unfinished.iter().map(|stream| unfinished(stream, overview)));
    let is_nvidia = overview.devices.iter().any(|device| device.vendor == Vendor::Nvidia.label());
    if is_nvidia && overview.unfinished.iter().any(|stream| stream.launches > 1) {
        lines.push(
            "a stuck kernel can be any of these: NVIDIA's driver holds back the times of those before it"
                .into(),
        );
    }
    lines
}

fn unfinished(work: &Unfinished, overview: &Overview) -> String {
    let kernel =
        work.kernel.as_ref().map_or("in a graph".into(), |name| format!("of {}", names::shorten(name, 60)));
    let pid = work.pid.filter(|_| overview.processes.len() > 1).map(|pid| format!(" of process {pid}"));
    let rest = if_known(work.launches - 1, |more| {
        format!(", and {} more up to {}", units::count(more), work.last_launch)
    });
    let stream = format!("stream {}{}", work.stream, pid.unwrap_or_default());
    let issued = units::duration(work.issued_ns);
    format!("launch {}, {kernel}, issued to {stream} at {issued}{rest}", work.first_launch)
}

fn losses(overview: &Overview) -> Vec<String> {
    let coverage = &overview.coverage;
    let total = match (coverage.lost_events, coverage.counted_losses()) {
        (Some(0), _) => "nothing".into(),
        (Some(lost), _) => counted(lost, "event", "events"),
        (None, 0) => "unknown".into(),
        (None, known) => format!("unknown, but at least {}", counted(known, "event", "events")),
    };
    let causes =
        coverage.losses.iter().map(|loss| format!("  {}: {}", units::count(loss.events), loss.cause));
    std::iter::once(total).chain(causes).collect()
}

fn file(overview: &Overview) -> Vec<String> {
    let FileBytes { total, events, operations, payloads, dictionary, other } = overview.file_bytes;
    let writer = overview
        .writer
        .iter()
        .filter(|version| !version.is_empty())
        .map(|version| format!("written by gpureel {version}"));
    let version = format!("format version {}", overview.format_version);
    let parts = [
        (events, "events"),
        (operations, "operations"),
        (payloads, "payloads"),
        (dictionary, "dictionary"),
        (other, "index and other"),
    ];
    let parts = parts
        .into_iter()
        .filter(|&(bytes, _)| bytes > 0)
        .map(|(bytes, part)| format!("{:>10}{:>8}  {part}", units::bytes(bytes), units::share(bytes, total)));
    std::iter::once(list([units::bytes(total), version].into_iter().chain(writer))).chain(parts).collect()
}
