//! The launches that a killed or hung program had issued, and that are not known to have ended.

use std::collections::{BTreeMap, HashMap};

use gpureel_format::event::{Call, Event, Role};
use gpureel_format::{Class, DeviceId, Handle, ProcessId, Reel, Result, Select, Text, Time};
use serde::Serialize;

use crate::Labels;

/// More launches than any GPU's queues hold. Those past it are left out.
const MOST_PENDING: usize = 1 << 20;

/// The unfinished launches of one stream.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[allow(missing_docs, reason = "the names are enough")]
pub struct Unfinished {
    pub pid: Option<u32>,
    pub device: Option<u32>,
    pub stream: u64,
    pub launches: u64,
    pub first_launch: u64,
    pub last_launch: u64,
    /// The first launch's kernel, demangled. A graph's kernels are named only once they have run.
    pub kernel: Option<String>,
    /// When the first launch's call began.
    pub issued_ns: u64,
}

/// The streams that a wait or a kernel's end tells of.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Scope {
    process: ProcessId,
    /// `None` for all of the process's GPUs.
    device: Option<DeviceId>,
    /// `None` for all of the GPU's streams.
    stream: Option<u64>,
}

/// A launch whose kernel has not been seen.
struct Issued {
    device: Option<DeviceId>,
    stream: u64,
    kernel: Text,
    call_start: Time,
}

#[derive(Default)]
struct Pending {
    launches: BTreeMap<(ProcessId, u64), Issued>,
    /// The last launch of each process.
    issued: HashMap<ProcessId, u64>,
    /// The launch up to which a scope is known to have ended.
    ended: HashMap<Scope, u64>,
    /// How many launches there may be before those that have ended are next taken out.
    prune_above: usize,
}

impl Pending {
    fn issue(&mut self, process: ProcessId, call: &Call) {
        if self.launches.len() > self.prune_above {
            self.remove_ended();
        }
        let numbers = call.launch..call.launch.saturating_add(call.launches.into());
        self.issued.insert(process, numbers.end - 1);
        for launch in numbers.take(MOST_PENDING.saturating_sub(self.launches.len())) {
            self.launches.insert(
                (process, launch),
                Issued {
                    device: call.device,
                    stream: call.stream,
                    kernel: call.kernel,
                    call_start: call.start,
                },
            );
        }
    }

    fn end(&mut self, scope: Scope, launch: u64) {
        let last_ended = self.ended.entry(scope).or_default();
        *last_ended = launch.max(*last_ended);
    }

    fn remove_ended(&mut self) {
        self.launches.retain(|&(process, launch), &mut Issued { device, stream, .. }| {
            let scopes = [
                Scope { process, device, stream: Some(stream) },
                Scope { process, device, stream: None },
                Scope { process, device: None, stream: None },
            ];
            scopes.iter().all(|scope| self.ended.get(scope).is_none_or(|&last| last < launch))
        });
        self.prune_above = 2 * self.launches.len() + 1024;
    }
}

impl Unfinished {
    /// A launch has ended if the file has its kernel or a later one of its stream, or if a wait for it returned.
    pub(crate) fn all(reel: &Reel) -> Result<Vec<Unfinished>> {
        let mut pending = Pending::default();
        let mut events = reel.events(Select { except: Some(Class::Inspection), ..Select::default() });
        while let Some((process, event)) = events.read()? {
            match event {
                Event::Call(call) if call.launch > 0 && call.launches > 0 => pending.issue(process, &call),
                Event::Call(call)
                    if call.role == Role::Wait && call.result == 0 && call.event == Handle(0) =>
                {
                    let last = pending.issued.get(&process).copied().unwrap_or(0);
                    pending.end(
                        Scope {
                            process,
                            device: call.device,
                            stream: Some(call.stream).filter(|&stream| stream != 0),
                        },
                        last,
                    );
                }
                Event::Kernel(kernel) => {
                    let own = pending.launches.remove(&(process, kernel.launch));
                    // A graph's kernels need not run in the order of their numbers.
                    if let Some(Issued { device, stream, .. }) = own.filter(|_| kernel.graph == 0) {
                        pending.end(Scope { process, device, stream: Some(stream) }, kernel.launch);
                    }
                }
                _ => {}
            }
        }
        pending.remove_ended();

        let labels = Labels::new(reel);
        let mut streams = BTreeMap::new();
        for ((process, launch), Issued { device, stream, kernel, call_start }) in pending.launches {
            let row = streams.entry((process, device, stream)).or_insert_with(|| Unfinished {
                pid: labels.pid(process),
                device: device.map(|id| id.0),
                stream,
                launches: 0,
                first_launch: launch,
                last_launch: launch,
                kernel: (kernel != Text::NONE).then(|| labels.demangled(kernel).into()),
                issued_ns: call_start.0,
            });
            row.launches += 1;
            row.last_launch = launch;
        }
        let mut rows = Vec::from_iter(streams.into_values());
        rows.sort_by_key(|row| row.issued_ns);
        Ok(rows)
    }
}
