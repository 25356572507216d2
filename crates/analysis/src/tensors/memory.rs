//! Memory by tensor. One pass finds the moments that matter, and a second sees what was live at each.

use std::collections::BTreeMap;

use foldhash::HashMap;
use gpureel_format::event::{Event, OutOfMemory, Tensor};
use gpureel_format::{Class, DeviceId, ProcessId, Result, Select, Text, Time};
use serde::Serialize;

use super::growth::Floors;
use super::holders::{Level, Maker};
use super::live::LiveTensors;
use super::{Growth, Holdings, TensorInfo};
use crate::Labels;
use crate::sums::add_saturating;

/// A program can catch many failures, as when it looks for a batch size. The last are those that it did not survive.
const FAILURES_LISTED: u64 = 3;

/// One process's tensors on one GPU, or on the host.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct TensorMemory {
    /// Its id in the file.
    pub process: u32,
    /// Its id in the operating system.
    pub pid: Option<u32>,
    /// Its rank in a distributed job.
    pub rank: Option<u32>,
    /// `None` for the host.
    pub device: Option<u32>,
    /// How many blocks were given out.
    pub tensors: u64,
    /// The sum of their sizes.
    pub total_bytes: u64,
    /// The part of that which has a type and a shape.
    pub typed_bytes: u64,
    /// The most that the allocator held from the driver, if it says.
    pub peak_reserved_bytes: Option<u64>,
    /// What was live when the most was allocated, the last time that it was.
    pub peak: Holdings,
    /// The places whose tensors pile up.
    pub growth: Vec<Growth>,
    /// How many blocks could not be given.
    pub out_of_memory_errors: u64,
    /// The last three of those.
    pub out_of_memory: Vec<OutOfMemoryRow>,
}

/// A block that could not be given.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct OutOfMemoryRow {
    /// What was asked for. It has no address.
    pub request: TensorInfo,
    /// What was live then.
    pub held: Holdings,
}

/// What the first pass finds of one process and device.
#[derive(Default)]
struct Survey {
    events: u64,
    /// After the latest event.
    level: Level,
    /// The peak's level, and how many events come up to it.
    peak: Option<(Level, u64)>,
    peak_reserved_bytes: u64,
    last_number: u64,
    tensors: u64,
    total_bytes: u64,
    typed_bytes: u64,
    /// What each live block of the selection has added to `typed_bytes`, by its number.
    counted: HashMap<u64, u64>,
    failures: u64,
}

/// What the second pass keeps of one.
struct Examination {
    survey: Survey,
    events: u64,
    last_number: u64,
    failures: u64,
    live: LiveTensors,
    floors: Floors,
    peak: Holdings,
    out_of_memory: Vec<OutOfMemoryRow>,
}

/// An event's device, and the allocator's sums after it.
fn level_after(event: &Event) -> Option<(Option<DeviceId>, Level)> {
    let (device, allocated_bytes, reserved_bytes) = match event {
        Event::Tensor(it) => (it.device, it.allocated_bytes, it.reserved_bytes),
        Event::TensorEnd(it) => (it.device, it.allocated_bytes, it.reserved_bytes),
        Event::OutOfMemory(it) => (it.device, it.allocated_bytes, it.reserved_bytes),
        _ => return None,
    };
    Some((device, Level { time: event.span().0, allocated_bytes, reserved_bytes }))
}

/// Whether a tensor is given out now, and not described anew or found as the recording began.
fn is_new(tensor: &Tensor, last_number: &mut u64) -> bool {
    let is_new = tensor.number > *last_number && !tensor.is_earlier;
    *last_number = tensor.number.max(*last_number);
    is_new
}

impl TensorMemory {
    /// Each process's, with the GPUs before the host. The figures are of the events whose process and time `is_selected`.
    pub(crate) fn all(
        labels: &Labels<'_>,
        is_selected: impl Fn(ProcessId, Time) -> bool,
    ) -> Result<Vec<TensorMemory>> {
        let events = || labels.reel().events(Select { class: Some(Class::Tensors), ..Select::default() });
        let key = |process, device: Option<DeviceId>| (device.is_none(), process, device);

        let mut surveys = BTreeMap::<_, Survey>::new();
        for event in events() {
            let (process, event) = event?;
            let Some((device, level)) = level_after(&event) else { continue };
            surveys.entry(key(process, device)).or_default().add(
                &event,
                level,
                is_selected(process, level.time),
            );
        }

        let with_peak = surveys.into_iter().filter(|(_, survey)| survey.peak.is_some());
        let mut examinations =
            BTreeMap::from_iter(with_peak.map(|(key, survey)| (key, Examination::new(survey))));
        for event in events() {
            let (process, event) = event?;
            if let Some((device, level)) = level_after(&event)
                && let Some(examination) = examinations.get_mut(&key(process, device))
            {
                examination.add(labels, &event, level, is_selected(process, level.time))?;
            }
        }
        let rows = examinations.into_iter().map(|((_, process, device), examination)| {
            let Examination { survey, floors, peak, out_of_memory, .. } = examination;
            TensorMemory {
                process: process.0,
                pid: labels.pid(process),
                rank: labels.rank(process),
                device: device.map(|device| device.0),
                tensors: survey.tensors,
                total_bytes: survey.total_bytes,
                typed_bytes: survey.typed_bytes,
                peak_reserved_bytes: Some(survey.peak_reserved_bytes).filter(|&bytes| bytes > 0),
                peak,
                growth: floors.finish(labels),
                out_of_memory_errors: survey.failures,
                out_of_memory,
            }
        });
        Ok(rows.collect())
    }
}

impl Survey {
    /// A block counts as typed if its latest description has a type and a shape.
    fn count_type(&mut self, tensor: &Tensor) {
        let Some(counted) = self.counted.get_mut(&tensor.number) else { return };
        let typed = if tensor.element.is_some() && tensor.shape != Text::NONE { tensor.bytes } else { 0 };
        self.typed_bytes = self.typed_bytes.saturating_sub(*counted).saturating_add(typed);
        *counted = typed;
    }

    fn add(&mut self, event: &Event, level: Level, is_selected: bool) {
        // What is allocated as the selection begins counts towards its peak.
        if is_selected && self.events > 0 {
            self.note_peak();
        }
        self.events += 1;
        self.level = level;
        match event {
            Event::Tensor(tensor) if is_new(tensor, &mut self.last_number) && is_selected => {
                self.tensors += 1;
                add_saturating(&mut self.total_bytes, tensor.bytes);
                self.counted.insert(tensor.number, 0);
                self.count_type(tensor);
            }
            Event::Tensor(tensor) => self.count_type(tensor),
            Event::TensorEnd(end) => drop(self.counted.remove(&end.number)),
            Event::OutOfMemory(_) if is_selected => self.failures += 1,
            _ => {}
        }
        if is_selected {
            self.note_peak();
        }
    }

    fn note_peak(&mut self) {
        self.peak_reserved_bytes = self.peak_reserved_bytes.max(self.level.reserved_bytes);
        if self.peak.is_none_or(|(peak, _)| self.level.allocated_bytes >= peak.allocated_bytes) {
            self.peak = Some((self.level, self.events));
        }
    }
}

impl Examination {
    fn new(survey: Survey) -> Examination {
        Examination {
            floors: Floors::new(survey.tensors),
            survey,
            events: 0,
            last_number: 0,
            failures: 0,
            live: LiveTensors::default(),
            peak: Holdings::default(),
            out_of_memory: Vec::new(),
        }
    }

    fn add(&mut self, labels: &Labels<'_>, event: &Event, level: Level, is_selected: bool) -> Result<()> {
        if let Some(ended) = self.live.apply(event)? {
            self.floors.remove(Maker::of(labels, &ended), ended.bytes);
        }
        let holdings = || Holdings::of(labels, level, self.live.0.values());
        match event {
            Event::Tensor(tensor) => {
                let is_counted = is_new(tensor, &mut self.last_number) && is_selected;
                self.floors.add(Maker::of(labels, tensor), tensor.bytes, is_counted);
            }
            Event::OutOfMemory(failure) if is_selected => {
                self.failures += 1;
                if self.survey.failures - self.failures < FAILURES_LISTED {
                    let request = TensorInfo::of(labels, &requested(failure));
                    self.out_of_memory.push(OutOfMemoryRow { request, held: holdings() });
                }
            }
            _ => {}
        }
        self.events += 1;
        if self.survey.peak.is_some_and(|(_, events)| events == self.events) {
            self.peak = holdings();
        }
        Ok(())
    }
}

fn requested(failure: &OutOfMemory) -> Tensor {
    let &OutOfMemory { bytes, element, shape, operator, stack, module, forward, .. } = failure;
    Tensor { bytes, element, shape, operator, stack, module, forward, ..Tensor::default() }
}
