//! XLA's `trace.json.gz`. Each plane is a process of the Chrome trace, and each line a thread.

use std::borrow::Cow;

use foldhash::HashMap;
use gpureel_format::{DeviceId, Time};

use super::{GpuLine, Stats, XlaEvent};
use crate::Result;
use crate::import::builder::Builder;
use crate::import::chrome::Item;
use crate::import::json::Value;

/// XLA keeps only this many events, the earliest, when it writes the Chrome trace. Its releases differ.
const EVENT_CAPS: [u64; 2] = [1_000_000, 5_000_000];
const MAX_PLANES: usize = 4096;
const MAX_LINES: usize = 1 << 20;

impl Stats for Value<'_> {
    fn get(&self, name: &str) -> Option<Cow<'_, [u8]>> {
        let value = Value::get(*self, name);
        value.exists().then(|| value.text())
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Plane {
    Host,
    Gpu(DeviceId),
}

#[derive(Default)]
pub struct Reader {
    planes: HashMap<i64, Plane>,
    /// By pid and tid.
    lines: HashMap<(i64, i64), GpuLine>,
    has_derived_gpu_events: bool,
    events: u64,
}

impl Reader {
    pub fn name_process(&mut self, builder: &mut Builder, pid: i64, name: &[u8]) {
        let plane = match super::gpu_of_plane(name) {
            // The traces of several hosts may have been merged.
            Some(id)
                if self.planes.iter().any(|(&other, &plane)| other != pid && plane == Plane::Gpu(id)) =>
            {
                Plane::Gpu(DeviceId(pid as u32))
            }
            Some(id) => Plane::Gpu(id),
            None if memchr::memmem::find(name, b"/host:").is_some() => Plane::Host,
            None => return,
        };
        if self.planes.len() < MAX_PLANES {
            super::begin(builder, "XLA trace JSON");
            self.planes.insert(pid, plane);
        }
    }

    pub fn name_thread(&mut self, pid: i64, tid: i64, name: &[u8]) {
        if self.lines.len() < MAX_LINES {
            self.lines.insert((pid, tid), GpuLine::named(name));
        }
    }

    /// Takes a span, and gives whether it is on one of XLA's planes.
    pub fn span(
        &mut self,
        builder: &mut Builder,
        item: &Item<'_>,
        start: Time,
        duration: u64,
    ) -> Result<bool> {
        if self.planes.is_empty() {
            return Ok(false);
        }
        let pid = item.pid.integer().unwrap_or(-1);
        let Some(&plane) = self.planes.get(&pid) else { return Ok(false) };
        self.events += 1;
        let tid = item.tid.integer().unwrap_or(0);
        let long_name = Stats::get(&item.args, "long_name");
        let name = long_name.unwrap_or_else(|| item.name.text());
        let event = XlaEvent { name: &name, start, duration, stats: item.args };
        let Plane::Gpu(device) = plane else {
            let process = builder.facts.process(pid as u32);
            return super::host_event(builder, process, tid as u32, &event).map(|()| true);
        };
        // A line without a name is taken for a stream's.
        let line = self.lines.get(&(pid, tid)).copied().unwrap_or(GpuLine::Stream(tid as u64));
        match line.stream_of(tid as u64, &event.stats) {
            Some(stream) => super::device_event(builder, device, stream, &event)?,
            None => self.has_derived_gpu_events |= matches!(line, GpuLine::Derived),
        }
        Ok(true)
    }

    pub fn finish(self, builder: &mut Builder) -> Result<()> {
        if EVENT_CAPS.contains(&self.events) {
            builder.cut_short = true;
            builder.warnings.push(format!(
                "XLA kept only its first {} events; name the .xplane.pb of the same run, which has them all",
                self.events
            ));
        }
        super::ensure_work_was_read(builder, self.has_derived_gpu_events)
    }
}
