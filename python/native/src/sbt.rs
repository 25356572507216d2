//! TraceSmith's files as tuples, event for event and in the file's order.

use std::fs::File;
use std::io::BufWriter;
use std::path::{Path, PathBuf};

use gpureel_formats::export::output::Output;
use gpureel_formats::sbt::{self, Reader, Writer};
use gpureel_output::Request;
use pyo3::prelude::*;

use crate::calls::{ReadError, WriteError};

/// How many events are read between two looks for a signal.
const BATCH: usize = 1 << 16;

/// Application, command line, start, end, host and pid.
type Metadata = (String, String, u64, u64, String, u64);
/// Id, name, vendor, memory and multiprocessors.
type Device = (u64, String, String, u64, u64);
/// Address, function, file and line.
type Frame = (u64, String, String, u64);
/// What TraceSmith's module does not show of an event: its launch, its memory, and its thread with its stack.
type Details = (Option<[u64; 8]>, Option<[u64; 3]>, Option<(u64, Vec<Frame>)>);
/// Type, time, duration, device, stream, correlation id, name and the rest.
type Event = (u8, u64, u64, u64, u64, u64, String, Details);

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into()
}

fn read_batch(reader: &mut Reader, events: &mut Vec<Event>) -> gpureel_formats::Result<bool> {
    for _ in 0..BATCH {
        let Some(event) = reader.event()? else { return Ok(false) };
        let name = |place| text(reader.string(place));
        let frame = |[address, function, file, line]: [u64; 4]| (address, name(function), name(file), line);
        let stack = event.stack.map(|(thread, frames)| (thread, frames.into_iter().map(frame).collect()));
        let details = (event.launch, event.memory, stack);
        events.push((
            event.kind,
            event.time,
            event.duration,
            event.device,
            event.stream,
            event.correlation,
            name(event.name),
            details,
        ));
    }
    Ok(true)
}

/// Gives the metadata, the events, and whether the file ends early.
#[pyfunction]
pub fn read_sbt(py: Python<'_>, path: PathBuf) -> PyResult<(Metadata, Vec<Event>, bool)> {
    let unreadable = |why| ReadError::new_err(format!("cannot read {}: {why}", path.display()));
    let mut reader = py.detach(|| Reader::new(File::open(&path)?)).map_err(unreadable)?;
    let mut events = Vec::new();
    while py.detach(|| read_batch(&mut reader, &mut events)).map_err(unreadable)? {
        py.check_signals()?;
    }
    let metadata = reader.metadata.unwrap_or_default();
    Ok((
        (
            text(&metadata.application),
            text(&metadata.command),
            metadata.start,
            metadata.end,
            text(&metadata.host),
            metadata.pid,
        ),
        events,
        reader.cut_short,
    ))
}

fn write(
    path: &Path,
    metadata: Metadata,
    devices: Vec<Device>,
    events: Vec<Event>,
) -> gpureel_formats::Result<()> {
    let (application, command, start, end, host, pid) = metadata;
    let [application, command, host] = [application, command, host].map(String::into_bytes);
    let metadata = sbt::Metadata { application, command, start, end, host, pid };
    let devices = Vec::from_iter(devices.into_iter().map(|(id, name, vendor, memory, multiprocessors)| {
        let numbers = [0, 0, memory, 0, 0, multiprocessors, 0, 0, 0];
        sbt::Device { id, name: name.into(), vendor: vendor.into(), numbers }
    }));
    Output::new(&Request::new(path, true))?.file(|file, _| {
        let mut writer = Writer::new(BufWriter::new(file), &metadata, &devices)?;
        for (kind, time, duration, device, stream, correlation, name, (launch, memory, stack)) in events {
            let name = writer.intern(name.as_bytes());
            let mut frame = |(address, function, file, line): Frame| {
                [address, writer.intern(function.as_bytes()), writer.intern(file.as_bytes()), line]
            };
            let stack = stack.map(|(thread, frames)| (thread, frames.into_iter().map(&mut frame).collect()));
            writer.event(&sbt::Event {
                kind,
                time,
                duration,
                device,
                stream,
                correlation,
                name,
                launch,
                memory,
                stack,
            })?;
        }
        Ok(writer.finish()?)
    })
}

#[pyfunction]
pub fn write_sbt(
    py: Python<'_>,
    path: PathBuf,
    metadata: Metadata,
    devices: Vec<Device>,
    events: Vec<Event>,
) -> PyResult<()> {
    py.detach(|| write(&path, metadata, devices, events))
        .map_err(|why| WriteError::new_err(format!("cannot write {}: {why}", path.display())))
}
