//! Device memory that the host writes directly, as it can where the GPU's whole memory is on the bus (a large BAR).
//!
//! No call shows such a write. But while the GPUs are idle and no call is using device memory, only the host can change
//! it. So when a wait leaves the GPUs idle, the watched allocations are read, and before the next call that uses device
//! memory they are read again. Reading takes time, so ordinary allocations are watched only while a budget lasts.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use gpureel_capture::{Request, StreamRequest, lock};
use gpureel_format::Payload;
use gpureel_format::event::{Call, Role};
use gpureel_format::op::Write;

use super::Tracer;
use super::requests::Asked;

const MOST_ORDINARY_BYTES: u64 = 1 << 20;
const MOST_FINE_GRAINED_BYTES: u64 = 16 << 20;
/// How often ordinary allocations are read, all together.
const MOST_ORDINARY_READS: u32 = 256;

const UNWATCHED: &str = "the host can write this GPU's memory directly, and the capture did not watch all of it \
                         for such writes; if the program makes any, they may be missing";

#[derive(Default)]
pub struct HostWrites {
    /// Spares the calls of other programs the lock.
    any_watched: AtomicBool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// By their addresses.
    watched: BTreeMap<u64, Watched>,
    /// How many calls that use device memory are in progress.
    calls_using_memory: u32,
    ordinary_reads: u32,
}

struct Watched {
    bytes: u64,
    /// What it held when the GPUs fell idle, unless a call has used device memory since.
    contents: Option<Vec<u8>>,
    /// Whether it is outside the budget, being fine-grained or having been written by the host before.
    is_for_host: bool,
}

/// Whether a call may read or write device memory, or have a GPU do so.
pub fn may_use_device_memory(role: Role, asked: Option<&Asked>) -> bool {
    let is_on_word = matches!(
        asked,
        Some(Asked::Common(Request::Stream(
            StreamRequest::WriteValue { .. } | StreamRequest::WaitForValue(..)
        )))
    );
    let is_work = matches!(role, Role::Launch | Role::GraphLaunch | Role::Copy | Role::Fill | Role::Free);
    is_work || is_on_word || matches!(asked, Some(Asked::Reset))
}

impl Tracer {
    /// Begins to watch the device memory that a call has allocated, if the host can write it.
    pub(super) fn watch_allocation(&self, allocation: &Call, is_fine_grained: bool) {
        let Call { address, bytes, device, .. } = *allocation;
        if !self.session.wants_ops()
            || bytes == 0
            || !device.is_some_and(|device| self.host_can_reach(device))
        {
            return;
        }
        let mut state = lock(&self.host_writes.state);
        let fits = match is_fine_grained {
            true => bytes <= MOST_FINE_GRAINED_BYTES,
            false => bytes <= MOST_ORDINARY_BYTES && state.ordinary_reads < MOST_ORDINARY_READS,
        };
        if !fits {
            return self.session.doubt(UNWATCHED);
        }
        let is_known = self.session.knows_new_memory() && !self.session.is_before_window();
        let contents = is_known.then(|| self.read_watched(address, bytes)).flatten();
        state.watched.insert(address, Watched { bytes, contents, is_for_host: is_fine_grained });
        self.host_writes.any_watched.store(true, Ordering::Release);
    }

    /// Comes before an allocation is freed.
    pub(super) fn stop_watching(&self, address: u64) {
        if self.host_writes.any_watched.load(Ordering::Acquire) {
            lock(&self.host_writes.state).watched.remove(&address);
        }
    }

    /// Comes before a call that may use device memory. Gives whether the call is now counted as in progress.
    #[inline]
    pub(super) fn record_host_writes(&self) -> bool {
        if !self.host_writes.any_watched.load(Ordering::Acquire) || !self.session.wants_ops() {
            return false;
        }
        let mut state = lock(&self.host_writes.state);
        state.calls_using_memory += 1;
        for (&address, watched) in &mut state.watched {
            let Some(before) = watched.contents.take() else { continue };
            let Some(now) = self.read_watched(address, watched.bytes) else { continue };
            let differs = |index: &usize| before[*index] != now[*index];
            let Some((first, last)) = (0..now.len()).find(differs).zip((0..now.len()).rfind(differs)) else {
                continue;
            };
            watched.is_for_host = true;
            // The GPUs were idle, though the program may not have waited for all of their work.
            self.capture.contexts.record_waits_for_all();
            let address = address + first as u64;
            let data = Payload::Inline(&now[first..=last]);
            self.session.op(Write { order: self.session.next_order(), address, data, ..Write::default() });
        }
        true
    }

    /// Comes as the process ends, when its memory may be checked.
    pub(super) fn record_last_host_writes(&self) {
        if !self.session.has_read_back() {
            let was_counted = self.record_host_writes();
            self.resume_watching(was_counted, Role::Other);
        }
    }

    /// Comes after every call, with what [`Tracer::record_host_writes`] gave for it.
    #[inline]
    pub(super) fn resume_watching(&self, was_counted: bool, role: Role) {
        let may_leave_idle = matches!(role, Role::Wait | Role::Poll | Role::Copy | Role::Free);
        let may_resume = may_leave_idle && self.host_writes.any_watched.load(Ordering::Acquire);
        if !was_counted && !may_resume {
            return;
        }
        let State { watched, calls_using_memory, ordinary_reads } = &mut *lock(&self.host_writes.state);
        *calls_using_memory -= u32::from(was_counted);
        let is_recording = self.session.wants_ops() && !self.session.is_before_window();
        if !may_leave_idle || *calls_using_memory > 0 || !is_recording || !self.are_gpus_idle() {
            return;
        }
        watched.retain(|&address, watched| {
            if watched.contents.is_some() {
                return true;
            }
            if !watched.is_for_host && *ordinary_reads >= MOST_ORDINARY_READS {
                self.session.doubt(UNWATCHED);
                return false;
            }
            *ordinary_reads += u32::from(!watched.is_for_host);
            watched.contents = self.read_watched(address, watched.bytes);
            true
        });
    }

    /// The caller holds the lock, which a free of the allocation takes first.
    fn read_watched(&self, address: u64, bytes: u64) -> Option<Vec<u8>> {
        let mut contents = vec![0; bytes as usize];
        // SAFETY: it is a plain allocation, and is not freed while the lock is held.
        unsafe { self.capture.runtime.read_memory(address, &mut contents) }.ok()?;
        Some(contents)
    }
}
