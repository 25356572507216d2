//! What the page needs before it can draw: the figures, the tracks and the tables.

use std::collections::BTreeMap;

use gpureel_analysis::{Diff, Replayability};
use gpureel_format::{DeviceId, ProcessId};
use serde_json::{Value, json};

use crate::flame::FlameGrouping;
use crate::index::{Kind, Measure, Place, short_kernel_name};
use crate::{Document, Trace};

/// The diff lists this many of the largest changes of each kind.
const MOST_CHANGES: usize = 500;
/// The page has this many steps, and this many rows of each table of operators, modules and collectives.
const MOST_STEPS: usize = 2000;
const MOST_ROWS: usize = 500;

fn first_rows<T>(rows: &[T]) -> &[T] {
    &rows[..rows.len().min(MOST_ROWS)]
}

/// Where a track goes within its group, from the top down.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum TrackOrder {
    Stream(u64),
    /// A thread's ranges lie above its calls.
    Thread {
        tid: u32,
        is_calls: bool,
    },
    CountedKernels,
    Series(usize),
}

impl Document {
    /// The traces' names, and their diff.
    pub(crate) fn contents(&self) -> Value {
        let diff = self.traces.first().zip(self.traces.get(1)).map(|(before, after)| {
            let mut diff = Diff::of(&before.summary, &after.summary);
            // The page shows only the totals of an iteration.
            if let Some(iterations) = &mut diff.iterations {
                iterations.by_kernel.clear();
            }
            (diff.by_operator, diff.by_module) = Default::default();
            if let Some(steps) = &mut diff.steps {
                steps.by_kernel.clear();
            }
            let lists = [&mut diff.by_kernel, &mut diff.by_memcpy, &mut diff.by_range, &mut diff.by_call];
            let mut left_out = 0;
            for list in lists {
                left_out += list.len().saturating_sub(MOST_CHANGES);
                list.truncate(MOST_CHANGES);
            }
            let short = Vec::from_iter(diff.by_kernel.iter().map(|change| short_kernel_name(&change.name)));
            json!({ "changes": diff, "short_names": short, "left_out": left_out })
        });
        json!({ "names": Vec::from_iter(self.traces.iter().map(|trace| &trace.name)), "diff": diff })
    }
}

impl Trace {
    /// Everything that does not depend on the zoom.
    pub fn overview(&self) -> Value {
        let summary = &self.summary;
        let index = &self.index;
        let reel = &self.reel;
        let longest = |wanted: fn(Kind) -> bool| {
            let labels = index.names.labels.iter().filter(|label| wanted(label.kind));
            labels.max_by_key(|label| label.max_ns).and_then(|label| self.hit(label.longest))
        };
        let kernels = index.names.labels.iter().filter(|label| label.kind.is_kernel()).map(|label| {
            json!({
                "name": label.full(reel), "short": label.short(reel), "kind": label.kind, "calls": label.count,
                "total_ns": label.total_ns, "min_ns": label.min_ns, "max_ns": label.max_ns,
                "histogram": label.histogram(), "longest": self.hit(label.longest),
            })
        });
        let samples =
            index.series.iter().filter_map(|(_, points)| Some((points.first()?.0, points.last()?.0)));
        let extent = samples
            .chain(index.extent(|_| true))
            .reduce(|(from, to), (start, end)| (from.min(start), to.max(end)));
        let facts = reel.facts();
        let busiest = summary.steps.as_ref().map(|steps| steps.busiest.owner);
        let steps =
            summary.by_step.iter().filter(|row| Some(row.owner) == busiest).take(MOST_STEPS).map(|row| {
                let time = &row.time;
                let parts =
                    [time.compute_ns, time.exposed_communication_ns, time.exposed_copy_ns, time.idle_ns];
                (row.step, row.start_ns, time.duration_ns, parts, row.warmup, row.slow)
            });
        let peaks = summary.tensor_memory.iter().map(|memory| {
            let peak = &memory.peak;
            json!({
                "process": memory.process, "pid": memory.pid, "rank": memory.rank, "device": memory.device, "at_ns": peak.at_ns,
                "allocated_bytes": peak.allocated_bytes, "holders": first_rows(&peak.by_site),
            })
        });
        let tables = json!({
            "steps": summary.steps.as_ref().map(|steps| &steps.busiest),
            "steps_by_rank": summary.steps.as_ref().map_or(&[][..], |steps| &steps.by_rank),
            "by_step": Vec::from_iter(steps),
            "by_efficiency": first_rows(&summary.by_efficiency),
            "by_collective": first_rows(&summary.by_collective),
            "by_module": first_rows(&summary.by_module),
            "by_process": summary.by_process,
            "tensor_peaks": Vec::from_iter(peaks),
            "work_ns": summary.kernel_time_ns.saturating_add(summary.memcpy_time_ns).saturating_add(summary.memset_time_ns),
        });
        json!({
            "tables": tables,
            "finding": self.finding,
            "name": self.name,
            "command": facts.recording.map(|recording| reel.text(recording.command).replace('\0', " ")),
            "imported": facts.import.map(|import| reel.text(import.format)),
            "not_replayable_because": Replayability::of(reel, None).refused_because,
            "processes": facts.processes.len(),
            "files": self.files,
            "coverage": summary.coverage,
            "counts": summary.counts,
            "kernel_time_ns": summary.kernel_time_ns,
            "occupancy": summary.occupancy,
            "split": summary.split,
            "memory": Vec::from_iter(summary.memory.iter().map(|row| (row.device, row.peak_bytes, row.peak_at_ns))),
            "ranks": summary.ranks,
            "advice": summary.advice,
            "extent": extent,
            "work_extent": index.extent(|place| matches!(place, Place::Stream(..))),
            "longest_gap": index.longest_gap,
            "longest_kernel": longest(|kind| kind == Kind::Kernel),
            "longest_collective": longest(|kind| kind == Kind::Collective),
            "longest_copy": longest(|kind| kind == Kind::Copy),
            "groups": self.groups(),
            "kernels": Vec::from_iter(kernels),
            "by_stack": self.flames(FlameGrouping::Stack),
            "by_range": self.flames(FlameGrouping::Range),
        })
    }

    fn process_name(&self, process: ProcessId) -> String {
        let facts = self.reel.facts();
        let pid = facts.process(process).map_or("Process".into(), |fact| format!("Process {}", fact.pid));
        let rank = facts.ranks.iter().find(|fact| fact.process == process);
        rank.map_or(pid.clone(), |fact| format!("Rank {} · {pid}", fact.rank))
    }

    fn device_name(&self, device: DeviceId) -> String {
        let name = self
            .reel
            .facts()
            .device(device)
            .map(|fact| self.reel.text(fact.name))
            .filter(|name| !name.is_empty());
        name.map_or(format!("GPU {}", device.0), |name| format!("GPU {} · {name}", device.0))
    }

    fn thread_name(&self, process: ProcessId, tid: u32) -> String {
        let thread = self.reel.facts().threads.iter().find(|fact| (fact.process, fact.tid) == (process, tid));
        match thread.map(|fact| self.reel.text(fact.name)).filter(|name| !name.is_empty()) {
            Some(name) if name.contains(&tid.to_string()) => name.into(),
            Some(name) => format!("{name} {tid}"),
            None => format!("Thread {tid}"),
        }
    }

    /// The tracks in their order on the screen: the GPUs of all processes, so that ranks lie side by side, and
    /// then their threads.
    fn groups(&self) -> Vec<Value> {
        let key = |process, device: Option<DeviceId>| (device.is_none(), process, device);
        let mut groups = BTreeMap::<_, Vec<(TrackOrder, Value)>>::new();
        for track in self.index.tracks.iter().filter(|track| !track.rows.is_empty()) {
            let (group, order, name, kind) = match track.place {
                Place::Stream(process, device, number) => (
                    key(process, Some(device)),
                    TrackOrder::Stream(number),
                    format!("Stream {number}"),
                    "stream",
                ),
                Place::Ranges(process, tid) => (
                    key(process, None),
                    TrackOrder::Thread { tid, is_calls: false },
                    self.thread_name(process, tid),
                    "ranges",
                ),
                Place::Calls(process, tid) => (
                    key(process, None),
                    TrackOrder::Thread { tid, is_calls: true },
                    self.thread_name(process, tid),
                    "calls",
                ),
                Place::Counted(process, device) => {
                    (key(process, device), TrackOrder::CountedKernels, "Counted kernels".into(), "counted")
                }
            };
            groups
                .entry(group)
                .or_default()
                .push((order, json!({ "name": name, "kind": kind, "rows": track.rows })));
        }
        for (number, (measure, points)) in self.index.series.iter().enumerate() {
            let (group, name, kind) = match *measure {
                Measure::Memory(device) => {
                    let first = self.reel.facts().processes.first().map(|fact| fact.id).unwrap_or_default();
                    let user = groups.keys().find(|(_, _, key_device)| *key_device == Some(device)).copied();
                    (user.unwrap_or(key(first, Some(device))), "Memory in use".into(), "memory")
                }
                Measure::Counter(process, device, name) => {
                    let name = self.reel.text(name);
                    let kind = if name.ends_with("bytes") { "memory" } else { "counter" };
                    (key(process, device), name, kind)
                }
            };
            let (least, most) = points
                .iter()
                .fold((0f64, 0f64), |(least, most), &(_, value)| (least.min(value), most.max(value)));
            if least == most {
                continue;
            }
            let track = json!({ "name": name, "kind": kind, "rows": [], "series": [number, least, most] });
            groups.entry(group).or_default().push((TrackOrder::Series(number), track));
        }
        Vec::from_iter(groups.into_iter().map(|((_, process, device), mut tracks)| {
            tracks.sort_by_key(|&(order, _)| order);
            json!({
                "process": self.process_name(process),
                "pid": self.reel.facts().process(process).map(|fact| fact.pid),
                "name": device.map_or("Host".into(), |id| self.device_name(id)),
                "tracks": Vec::from_iter(tracks.into_iter().map(|(_,track)| track)),
            })
        }))
    }
}
