//! The facts that are known before the program starts.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::time::{SystemTime, UNIX_EPOCH};

use gpureel_format::fact::{Host, Mode, Omission, Recording};

use super::Clock;
use super::output::Writer;
use crate::Plan;

pub fn describe(plan: &Plan, clock: Clock, writer: &mut Writer<'_>) {
    let unix_ns = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u64;
    let command: Vec<_> = plan.command.iter().map(|word| word.as_bytes()).collect();
    let recording = Recording {
        mode: if plan.capture { Mode::Capture } else { Mode::Trace },
        started_unix_ns: unix_ns.saturating_sub(clock.now().0),
        writer: writer.intern(env!("CARGO_PKG_VERSION").as_bytes()),
        command: writer.intern(&command.join(&0)),
        directory: writer.intern(std::env::current_dir().unwrap_or_default().as_os_str().as_bytes()),
        zeroed: plan.zero,
    };
    writer.fact(&recording.into());
    let omission = Omission {
        host_only: plan.host_only,
        dropped_calls: !plan.keep_calls.is_empty() || !plan.drop_calls.is_empty(),
        instrumented: plan.memtrace,
        no_data: plan.no_data,
        windowed: plan.windowed,
        ..Omission::default()
    };
    if omission != Omission::default() {
        writer.fact(&omission.into());
    }

    let (names, memory) = (rustix::system::uname(), rustix::system::sysinfo());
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
