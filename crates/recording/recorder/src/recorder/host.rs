//! The facts that are known before the program starts.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::time::{SystemTime, UNIX_EPOCH};

use gpureel_format::fact::{Host, Mode, Omission, Recording};

use super::Clock;
use super::output::Writer;
use crate::RecordingJob;

pub fn describe(job: &RecordingJob, clock: Clock, writer: &mut Writer<'_>) {
    let unix_ns = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u64;
    let command: Vec<_> = job.command.iter().map(|word| word.as_bytes()).collect();
    let recording = Recording {
        mode: if job.options.is_capture() { Mode::Capture } else { Mode::Trace },
        started_unix_ns: unix_ns.saturating_sub(clock.now().0),
        writer: writer.intern(env!("CARGO_PKG_VERSION").as_bytes()),
        command: writer.intern(&command.join(&0)),
        directory: writer.intern(std::env::current_dir().unwrap_or_default().as_os_str().as_bytes()),
        zeroed: job.options.knows_new_memory(),
    };
    writer.fact(&recording.into());
    let omission = Omission {
        host_only: job.options.host_only,
        dropped_calls: !job.options.keep_calls.is_empty() || !job.options.drop_calls.is_empty(),
        instrumented: job.is_instrumented,
        no_data: job.options.no_data,
        windowed: job.options.windowed,
        ..Omission::default()
    };
    if omission != Omission::default() {
        writer.fact(&omission.into());
    }

    let names = rustix::system::uname();
    let memory = rustix::system::sysinfo();
    let system = [names.sysname(), names.release(), names.machine()].map(|name| name.to_bytes());
    let processors = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let fields = || processors.lines().filter_map(|line| line.split_once(':'));
    let model = fields().find(|(key, _)| key.trim() == "model name").unwrap_or_default().1;
    let host = Host {
        name: writer.intern(names.nodename().to_bytes()),
        system: writer.intern(&system.join(&b' ')),
        processor: writer.intern(model.trim().as_bytes()),
        cores: fields().filter(|(key, _)| key.trim() == "processor").count() as u32,
        memory_bytes: memory.totalram * u64::from(memory.mem_unit),
    };
    writer.fact(&host.into());
}
