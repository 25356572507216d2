//! What a file is a recording of.

use std::collections::BTreeMap;

use gpureel_format::event::Event;
use gpureel_format::fact::{Ending, Mode};
use gpureel_format::{Class, Contents, Reel, Result, Select, Text};
use serde::Serialize;

use crate::{Counts, Coverage, DeviceInfo, HostInfo, LinkInfo, Replayability, Unfinished};

/// What a file is a recording of. Whatever the file does not say is `None`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Overview {
    /// The version of the format.
    pub format_version: u32,
    /// The version of gpureel that wrote it.
    pub writer: Option<String>,
    /// The format of the other tool's file that it was converted from.
    pub imported_from: Option<String>,
    /// `trace` or `capture`.
    pub mode: Option<&'static str>,
    /// For a capture, whether new device memory was zeroed.
    pub zeroed: Option<bool>,
    /// For a capture, whether it holds the program's data.
    pub host_data: Option<bool>,
    /// The program and its arguments.
    pub command: Vec<String>,
    /// Where it was run.
    pub directory: Option<String>,
    /// The wall-clock time from which the events' times count.
    pub started_unix_ns: Option<u64>,
    /// From then to the recording's end.
    pub duration_ns: Option<u64>,
    /// The command's exit status, if it exited.
    pub exit_status: Option<u32>,
    /// The signal that ended it, if one did.
    pub signal: Option<u32>,
    /// What the file lacks.
    #[serde(flatten)]
    pub coverage: Coverage,
    /// Whether nothing in the file stands in the way of a replay.
    pub replayable: bool,
    /// What does.
    pub not_replayable_because: Vec<String>,
    /// Why a replay ends before the program did, if it does.
    pub cut_short_because: Vec<String>,
    /// The events of each kind.
    #[serde(flatten)]
    pub counts: Counts,
    /// The launches that are not known to have ended, by stream.
    pub unfinished: Vec<Unfinished>,
    /// The steps of a replay, in all processes.
    pub operations: u64,
    /// The machine.
    pub host: Option<HostInfo>,
    /// The GPUs that some process could see.
    pub devices: Vec<DeviceInfo>,
    /// How they reach each other.
    pub links: Vec<LinkInfo>,
    /// The processes that used a GPU.
    pub processes: Vec<ProcessInfo>,
    /// Where the file's bytes go.
    pub file_bytes: FileBytes,
}

/// A process that used a GPU.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ProcessInfo {
    /// Its id in the file.
    pub process: u32,
    /// The system's id for it.
    pub pid: u32,
    /// The system's id for its parent.
    pub parent_pid: u32,
    /// Its program and arguments.
    pub command: Vec<String>,
    /// When recording began in it.
    pub attached_ns: u64,
    /// When it had gone.
    pub ended_ns: Option<u64>,
    /// The vendor's libraries that it used.
    pub libraries: Vec<LibraryInfo>,
    /// Its threads that made a recorded call.
    pub threads: Vec<ThreadInfo>,
}

/// A vendor's library.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct LibraryInfo {
    /// Its name.
    pub name: String,
    /// Its version.
    pub version: String,
}

/// A thread.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ThreadInfo {
    /// The system's id for it.
    pub thread: u32,
    /// Its name.
    pub name: String,
}

/// Where a file's bytes go, after compression. The parts add up to the total.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct FileBytes {
    /// The file's length.
    pub total: u64,
    /// Calls, kernels, copies and fills.
    pub events: u64,
    /// The steps of a replay, with the kernels' arguments.
    pub operations: u64,
    /// Code and data.
    pub payloads: u64,
    /// Names and facts.
    pub dictionary: u64,
    /// The index, chunks of a newer kind, and a tail that cannot be read.
    pub other: u64,
}

impl FileBytes {
    fn of(reel: &Reel) -> FileBytes {
        let mut bytes = FileBytes { total: reel.size(), ..FileBytes::default() };
        for chunk in reel.chunks() {
            match chunk.class {
                Some(Class::Host | Class::Device | Class::Inspection | Class::Counters | Class::Tensors) => {
                    bytes.events += chunk.size()
                }
                Some(Class::Operations) => bytes.operations += chunk.size(),
                Some(Class::Block) => bytes.payloads += chunk.size(),
                Some(Class::Dictionary) => bytes.dictionary += chunk.size(),
                Some(Class::Index) | None => {}
            }
        }
        bytes.other = bytes.total - (bytes.events + bytes.operations + bytes.payloads + bytes.dictionary);
        bytes
    }
}

impl Overview {
    /// Describes a file. This reads all of it but its payloads.
    pub fn of(reel: &Reel) -> Result<Overview> {
        let mut counts = Counts::default();
        let mut ran = 0;
        let mut events = reel.events(Select { except: Some(Class::Inspection), ..Select::default() });
        while let Some((_, event)) = events.read()? {
            counts.add(&event);
            ran += u64::from(matches!(event, Event::Kernel(kernel) if kernel.launch > 0));
        }
        // Another tool's trace may simply have stopped before its last kernels, and so may a cut.
        let may_stop =
            reel.facts().import.is_some() || reel.facts().omissions.iter().any(|omission| omission.cut);
        // A trace of the host alone has no kernels at all, which says nothing unless its program was cut off.
        let is_untimed = reel.facts().omissions.iter().any(|omission| omission.host_only)
            && reel.is_complete()
            && reel.facts().end.is_some_and(|end| end.ending == Ending::Exited);
        let is_short = ran < counts.launches && !may_stop && !is_untimed;
        let operations = reel.chunks().iter().fold(0u64, |sum, chunk| match chunk.contents {
            Contents::Records(bounds) if chunk.class == Some(Class::Operations) => {
                sum.saturating_add(bounds.records)
            }
            _ => sum,
        });

        let facts = reel.facts();
        let recording = facts.recording;
        let end = facts.end;
        let Replayability { refused_because, cut_short_because } = Replayability::of(reel, None);
        Ok(Overview {
            format_version: reel.version(),
            writer: recording.map(|recording| reel.text(recording.writer).into()),
            imported_from: reel.facts().import.map(|import| reel.text(import.format).into()),
            mode: recording.map(|recording| recording.mode.label()),
            zeroed: recording
                .filter(|recording| recording.mode == Mode::Capture)
                .map(|recording| recording.zeroed),
            host_data: recording
                .filter(|recording| recording.mode == Mode::Capture)
                .map(|_| !facts.omissions.iter().any(|omission| omission.no_data)),
            command: words(reel, recording.unwrap_or_default().command),
            directory: recording.map(|recording| reel.text(recording.directory).into()),
            started_unix_ns: recording.map(|recording| recording.started_unix_ns).filter(|&time| time != 0),
            duration_ns: end.map(|end| end.time.0),
            exit_status: end.filter(|end| end.ending == Ending::Exited).map(|end| end.status),
            signal: end.filter(|end| end.ending == Ending::Signalled).map(|end| end.status),
            coverage: Coverage::of(reel),
            replayable: refused_because.is_empty(),
            not_replayable_because: refused_because,
            cut_short_because,
            counts,
            unfinished: if is_short { Unfinished::all(reel)? } else { Vec::new() },
            operations,
            host: facts.host.map(|host| HostInfo::new(reel, &host)),
            devices: facts.devices.iter().map(|device| DeviceInfo::new(reel, device)).collect(),
            links: facts.links.iter().map(LinkInfo::from).collect(),
            processes: processes(reel),
            file_bytes: FileBytes::of(reel),
        })
    }
}

fn words(reel: &Reel, command: Text) -> Vec<String> {
    match &*reel.text(command) {
        "" => Vec::new(),
        command => command.split('\0').map(String::from).collect(),
    }
}

fn processes(reel: &Reel) -> Vec<ProcessInfo> {
    let facts = reel.facts();
    let mut processes = BTreeMap::from_iter(facts.processes.iter().map(|process| {
        let info = ProcessInfo {
            process: process.id.0,
            pid: process.pid,
            parent_pid: process.parent_pid,
            command: words(reel, process.command),
            attached_ns: process.attached.0,
            ended_ns: None,
            libraries: Vec::new(),
            threads: Vec::new(),
        };
        (process.id, info)
    }));
    for end in &facts.process_ends {
        processes.entry(end.process).and_modify(|process| process.ended_ns = Some(end.time.0));
    }
    for library in &facts.libraries {
        let info =
            LibraryInfo { name: reel.text(library.name).into(), version: reel.text(library.version).into() };
        processes.entry(library.process).and_modify(|process| process.libraries.push(info));
    }
    for thread in &facts.threads {
        let info = ThreadInfo { thread: thread.tid, name: reel.text(thread.name).into() };
        processes.entry(thread.process).and_modify(|process| process.threads.push(info));
    }
    processes.into_values().collect()
}
