//! Checks device work against the host's waits. Work cannot still be running after a wait for it has returned.

use foldhash::HashMap;
use gpureel_format::event::{Call, Role};
use gpureel_format::{DeviceId, ProcessId, Time};

use crate::import::roles::Synchronization;

/// How far a GPU's clock may be from the host's in a healthy trace.
pub const CLOCK_SKEW_NS: u64 = 2_000_000;
/// Waits past this many are not used to check work, so that memory stays bounded.
const MAX_WAITS: usize = 1 << 21;
/// A synchronize that returns sooner than this found its GPU idle.
const BLOCKED_NS: u64 = 50_000;
/// Only work that outlasts a wait by this much is suspected, when it is not known what the wait was for.
const SUSPECT_NS: u64 = 100_000_000;

/// What a wait was for.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Scope {
    Stream(DeviceId, u64),
    Device(DeviceId),
    /// The calling thread's current GPU, which the source does not name.
    CurrentDevice,
    /// Every wait is listed under this too.
    Any,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Wait {
    start: Time,
    end: Time,
}

/// A piece of device work, on the source's clock.
#[derive(Clone, Copy)]
pub struct Work {
    pub process: ProcessId,
    pub device: DeviceId,
    pub stream: u64,
    /// When its call began, or its own start if it has no call.
    pub issued: Time,
    pub start: Time,
    pub end: Time,
}

pub enum Plausibility {
    Possible,
    /// It outlasts a wait that may have been for something else.
    Suspect,
    Impossible,
}

#[derive(Default)]
pub struct Waits {
    by_scope: HashMap<(ProcessId, Scope), Vec<Wait>>,
    count: usize,
    /// The GPU that each process used, or `None` if it used several.
    only_device: HashMap<ProcessId, Option<DeviceId>>,
}

impl Waits {
    /// Takes any call, and keeps it if it is a wait that succeeded.
    pub fn add_call(&mut self, process: ProcessId, call: &Call, synchronization: Synchronization) {
        if call.role != Role::Wait || call.result != 0 || self.count >= MAX_WAITS {
            return;
        }
        self.count += 1;
        let scope = match (synchronization, call.device) {
            (Synchronization::WaitsForDevice, Some(device)) => Some(Scope::Device(device)),
            (Synchronization::WaitsForDevice, None) => Some(Scope::CurrentDevice),
            (Synchronization::WaitsForStream, Some(device)) if call.stream != 0 => {
                Some(Scope::Stream(device, call.stream))
            }
            _ => None,
        };
        let wait = Wait { start: call.start, end: call.start.after(call.duration) };
        for scope in scope.into_iter().chain([Scope::Any]) {
            self.by_scope.entry((process, scope)).or_default().push(wait);
        }
    }

    pub fn add_device(&mut self, process: ProcessId, device: DeviceId) {
        let only = self.only_device.entry(process).or_insert(Some(device));
        if *only != Some(device) {
            *only = None;
        }
    }

    /// Must be called after the last wait is added, and before any work is judged.
    pub fn sort(&mut self) {
        for waits in self.by_scope.values_mut() {
            waits.sort();
        }
    }

    pub fn judge(&self, work: &Work) -> Plausibility {
        if work.end.since(work.start) <= CLOCK_SKEW_NS {
            return Plausibility::Possible;
        }
        let outlasts = |scope| self.outlasted_wait(work, scope).is_some();
        // A program that computes on its second GPU often synchronizes the first, and that returns at once.
        let has_one_device = self.only_device.get(&work.process) == Some(&Some(work.device));
        let outlasts_current_device = self.outlasted_wait(work, Scope::CurrentDevice).is_some_and(|wait| {
            has_one_device && (work.device == DeviceId(0) || wait.end.since(wait.start) >= BLOCKED_NS)
        });
        if outlasts_current_device
            || outlasts(Scope::Device(work.device))
            || outlasts(Scope::Stream(work.device, work.stream))
        {
            Plausibility::Impossible
        } else if self
            .outlasted_wait(work, Scope::Any)
            .is_some_and(|wait| work.end > wait.end.after(SUSPECT_NS))
        {
            Plausibility::Suspect
        } else {
            Plausibility::Possible
        }
    }

    /// The first wait that began after the work was issued, if it returned well before the work's end. Work that
    /// has not begun by then shows that the wait was for something else, or that the clocks disagree.
    fn outlasted_wait(&self, work: &Work, scope: Scope) -> Option<Wait> {
        let waits = self.by_scope.get(&(work.process, scope))?;
        let wait = *waits.get(waits.partition_point(|wait| wait.start < work.issued))?;
        let tolerance = CLOCK_SKEW_NS + work.end.since(work.start) / 10;
        (work.start <= wait.end && work.end > wait.end.after(tolerance)).then_some(wait)
    }
}
