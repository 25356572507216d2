//! The launches that a killed or hung program had issued, and that are not known to have ended.

use std::collections::{BTreeMap, HashMap};

use gpureel_format::event::{Call, Event, Role};
use gpureel_format::{Class, DeviceId, Handle, ProcessId, Reel, Result, Select, Text, Time};
use serde::Serialize;

use crate::Labels;

/// More launches than any GPU's queues hold. Those past it are left out.
const MOST_PENDING: usize = 1 << 20;

/// Those of one stream.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[allow(missing_docs, reason = "the names are enough")]
pub struct Unfinished {
    pub pid: Option<u32>,
    pub device: Option<u32>,
    pub stream: u64,
    pub launches: u64,
    pub first_launch: u64,
    pub last_launch: u64,
    /// The first's name, demangled. A graph's kernels are named only once they have run.
    pub kernel: Option<String>,
    /// When the first's call began.
    pub issued_ns: u64,
}

/// A stream, or without one all of a GPU's, or without that all of a process's.
type Scope = (ProcessId, Option<DeviceId>, Option<u64>);

/// A launch's GPU, stream and kernel, and its call's start.
type Issued = (Option<DeviceId>, u64, Text, Time);

#[derive(Default)]
struct Pending {
    launches: BTreeMap<(ProcessId, u64), Issued>,
    /// The last launch of each process.
    issued: HashMap<ProcessId, u64>,
    /// The launch up to which a scope is known to have ended.
    ended: HashMap<Scope, u64>,
    /// How many launches there may be before those that have ended are next taken out.
    room: usize,
}

impl Pending {
    fn issue(&mut self, process: ProcessId, call: &Call) {
        if self.launches.len() > self.room {
            self.prune();
        }
        let numbers = call.launch..call.launch.saturating_add(call.launches.into());
        self.issued.insert(process, numbers.end - 1);
        for launch in numbers.take(MOST_PENDING.saturating_sub(self.launches.len())) {
            self.launches.insert((process, launch), (call.device, call.stream, call.kernel, call.start));
        }
    }

    fn end(&mut self, scope: Scope, launch: u64) {
        self.ended.entry(scope).and_modify(|it| *it = launch.max(*it)).or_insert(launch);
    }

    fn prune(&mut self) {
        self.launches.retain(|&(process, launch), &mut (device, stream, ..)| {
            let scopes = [(process, device, Some(stream)), (process, device, None), (process, None, None)];
            scopes.iter().all(|scope| self.ended.get(scope).is_none_or(|&last| last < launch))
        });
        self.room = 2 * self.launches.len() + 1024;
    }
}

impl Unfinished {
    /// A launch has ended if the file has its kernel or a later one of its stream, or if a wait for it returned.
    pub(crate) fn all(reel: &Reel) -> Result<Vec<Unfinished>> {
        let mut pending = Pending::default();
        let mut events = reel.events(Select { except: Some(Class::Inspection), ..Select::default() });
        while let Some((process, event)) = events.read()? {
            match event {
                Event::Call(it) if it.launch > 0 && it.launches > 0 => pending.issue(process, &it),
                Event::Call(it) if it.role == Role::Wait && it.result == 0 && it.event == Handle(0) => {
                    let last = pending.issued.get(&process).copied().unwrap_or(0);
                    pending.end((process, it.device, Some(it.stream).filter(|&it| it != 0)), last);
                }
                Event::Kernel(it) => {
                    let own = pending.launches.remove(&(process, it.launch));
                    // A graph's kernels need not run in the order of their numbers.
                    if let Some((device, stream, ..)) = own.filter(|_| it.graph == 0) {
                        pending.end((process, device, Some(stream)), it.launch);
                    }
                }
                _ => {}
            }
        }
        pending.prune();

        let (labels, mut streams) = (Labels::new(reel), BTreeMap::new());
        for ((process, launch), (device, stream, kernel, start)) in pending.launches {
            let row = streams.entry((process, device, stream)).or_insert_with(|| Unfinished {
                pid: labels.pid(process),
                device: device.map(|it| it.0),
                stream,
                launches: 0,
                first_launch: launch,
                last_launch: launch,
                kernel: (kernel != Text::NONE).then(|| labels.demangled(kernel).into()),
                issued_ns: start.0,
            });
            (row.launches, row.last_launch) = (row.launches + 1, launch);
        }
        let mut rows = Vec::from_iter(streams.into_values());
        rows.sort_by_key(|it| it.issued_ns);
        Ok(rows)
    }
}
