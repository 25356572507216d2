//! What the GPU did, from CUPTI's activity records.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::UNIX_EPOCH;

use foldhash::HashMap;
use gpureel_format::event::Event;
use gpureel_format::{Text, Time};
use gpureel_session::Flush;

use super::{Tracer, buffers, lock, shield};
use crate::Version;
use crate::cupti::layout::{Activity, KINDS, Layout};
use crate::driver::c_bytes;
use crate::sys::cupti::*;
use crate::sys::driver::CUcontext;

pub struct Activities {
    layout: Layout,
    /// The id of some recent call.
    recent_call: AtomicU64,
    /// Whether a call has told of a fault on a GPU.
    pub has_faulted: AtomicBool,
    kernel_names: Mutex<HashMap<Box<[u8]>, Text>>,
}

impl Activities {
    pub fn new(version: Version) -> Self {
        Activities {
            layout: Layout::of(version),
            recent_call: AtomicU64::new(0),
            has_faulted: AtomicBool::new(false),
            kernel_names: Mutex::default(),
        }
    }

    /// Widens CUPTI's id of a call, which wraps within hours in a busy program.
    #[inline]
    pub fn call_id(&self, correlation: u32) -> u64 {
        let recent = self.recent_call.load(Ordering::Relaxed);
        let id = nearest(recent, correlation);
        // Rare stores leave the cache line shared between the threads that launch.
        if id > recent + (1 << 20) {
            self.recent_call.store(id, Ordering::Relaxed);
        }
        id
    }
}

/// The number nearest to `recent` whose low half is `low`.
fn nearest(recent: u64, low: u32) -> u64 {
    recent.checked_add_signed((low.wrapping_sub(recent as u32) as i32).into()).unwrap_or(low.into())
}

impl Tracer {
    pub(super) fn enable_activity(&self) -> Result<(), String> {
        buffers::prepare();
        let cupti = &self.cupti;
        // SAFETY: the callbacks have the declared types.
        unsafe {
            let clock = cupti.api.cuptiActivityRegisterTimestampCallback(Some(timestamp));
            cupti.check("cuptiActivityRegisterTimestampCallback", clock)?;
            let delivery =
                cupti.api.cuptiActivityRegisterCallbacks(Some(buffer_requested), Some(buffer_completed));
            cupti.check("cuptiActivityRegisterCallbacks", delivery)?;
            self.promise_zeroed_buffers(true)?;
            KINDS
                .iter()
                .try_for_each(|&kind| cupti.check("cuptiActivityEnable", cupti.api.cuptiActivityEnable(kind)))
        }
    }

    fn promise_zeroed_buffers(&self, mut promise: bool) -> Result<(), String> {
        let attribute = CUPTI_ACTIVITY_ATTR_ZEROED_OUT_ACTIVITY_BUFFER;
        let value = (&raw mut promise).cast();
        // SAFETY: the attribute's value is one byte, which is only read.
        let set = unsafe { self.cupti.api.cuptiActivitySetAttribute(attribute, &mut 1, value) };
        self.cupti.check("cuptiActivitySetAttribute", set)
    }

    /// Has CUPTI deliver the rest, and leaves it as the next tool expects to find it.
    pub(super) fn disable_activity(&self) {
        extern "C" fn wall_clock() -> u64 {
            UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_nanos() as u64)
        }
        let api = self.cupti.api;
        // SAFETY: the callback has the declared type, and this library is never unloaded.
        unsafe {
            for &kind in KINDS.iter() {
                _ = api.cuptiActivityDisable(kind);
            }
            api.cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
            api.cuptiActivityRegisterTimestampCallback(Some(wall_clock));
        }
        let _ = self.promise_zeroed_buffers(false);
    }

    /// Has CUPTI deliver what it holds. It never waits for the GPU, which may be stuck.
    pub(super) fn flush_activity(&self, flush: Flush) {
        self.unreported.count_losses(self.session);
        if self.session.settings().host_only {
            return;
        }
        let flags = if flush == Flush::Last { CUPTI_ACTIVITY_FLAG_FLUSH_FORCED } else { 0 };
        let mut dropped = 0;
        // SAFETY: the only pointer is the output; a null context asks about the whole process.
        let flushed = unsafe {
            let flushed = self.cupti.api.cuptiActivityFlushAll(flags);
            self.cupti.api.cuptiActivityGetNumDroppedRecords(std::ptr::null_mut(), 0, &raw mut dropped);
            flushed
        };
        if dropped > 0 {
            self.session.lost("CUPTI had no room for them", dropped as u64);
        }
        if flush == Flush::Last
            && let Err(message) = self.cupti.check("cuptiActivityFlushAll", flushed)
        {
            self.session.fail(&message);
        }
    }

    /// # Safety
    /// CUPTI has just delivered `valid` bytes of records in `buffer`.
    unsafe fn read_buffer(&self, buffer: *mut u8, valid: usize) {
        let activities = &self.activity;
        let own_streams = lock(&self.capture.runtime.own_stream_numbers).clone();
        let mut record = std::ptr::null_mut();
        let mut untimed = 0;
        // SAFETY: `buffer` holds `valid` bytes of records, and `record` is null or the one before, as CUPTI asks.
        while unsafe { self.cupti.api.cuptiActivityGetNextRecord(buffer, valid, &raw mut record) }
            == CUPTI_SUCCESS
        {
            // SAFETY: CUPTI has just pointed at a whole record.
            let Some(activity) = (unsafe { activities.layout.read(record) }) else { continue };
            let mut event = match activity {
                Activity::Kernel { mut kernel, name, node_id } => {
                    // SAFETY: CUPTI keeps a record's name at least as long as its buffer.
                    kernel.name = self.kernel_name(unsafe { c_bytes(name) });
                    (kernel.node, kernel.origin) = self.graphs.place_of(node_id);
                    Event::Kernel(kernel)
                }
                Activity::Memcpy(copy) => copy.into(),
                Activity::Memset(fill) => fill.into(),
            };
            let is_fill = matches!(event, Event::Memset(_));
            let (start, stream, call) = match &mut event {
                Event::Kernel(kernel) => (&mut kernel.start, kernel.stream, &mut kernel.call),
                Event::Memcpy(memcpy) => (&mut memcpy.start, memcpy.stream, &mut memcpy.call),
                Event::Memset(memset) => (&mut memset.start, memset.stream, &mut memset.call),
                _ => continue,
            };
            *call = activities.call_id(*call as u32);
            if own_streams.contains(&stream) || is_fill && lock(&self.capture.runtime.own_fills).remove(call)
            {
                continue;
            }
            if *start == Time(0) {
                untimed += 1;
                continue;
            }
            *start = Time(start.0.saturating_sub(CLOCK_OFFSET));
            self.session.device_event(event);
        }
        let cause = match activities.has_faulted.load(Ordering::Relaxed) {
            true => "CUPTI had not read their times when the GPU faulted",
            false => "CUPTI had no times for them; work that has not ended at exit has none",
        };
        self.session.lost(cause, untimed);
    }

    fn kernel_name(&self, name: &[u8]) -> Text {
        let mut names = lock(&self.activity.kernel_names);
        match names.get(name) {
            Some(&text) => text,
            None => *names.entry(name.into()).or_insert(self.session.intern(name)),
        }
    }
}

/// CUPTI's clock runs this far ahead of the recording's, since it takes a time of zero for no time and
/// extrapolates backwards from its first readings.
const CLOCK_OFFSET: u64 = 1 << 40;

extern "C" fn timestamp() -> u64 {
    gpureel_session::now().0 + CLOCK_OFFSET
}

unsafe extern "C" fn buffer_requested(buffer: *mut *mut u8, bytes: *mut usize, most_records: *mut usize) {
    // SAFETY: these are CUPTI's outputs. It counts as dropped the records for which it gets no buffer.
    unsafe {
        (*buffer, *bytes) =
            buffers::lend().map_or((std::ptr::null_mut(), 0), |taken| (taken, buffers::BYTES));
        *most_records = 0;
    }
}

unsafe extern "C" fn buffer_completed(_: CUcontext, _: u32, buffer: *mut u8, bytes: usize, valid: usize) {
    // Another user of CUPTI may have supplied it, and then it is neither ours to read nor to reuse.
    if !buffers::reclaim(buffer) {
        return;
    }
    // SAFETY: CUPTI is done with this buffer of ours.
    unsafe {
        shield(|tracer| tracer.read_buffer(buffer, valid));
        buffers::give_back(buffer, bytes);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn call_ids_go_on_rising_when_cuptis_wrap() {
        let activities = Activities::new(Version { major: 13, minor: 0 });
        for id in (1..3u64 << 32).step_by(500_000_003) {
            assert_eq!(activities.call_id(id as u32), id);
            // A kernel's record arrives long after its call.
            let earlier = id.saturating_sub(40_000_000);
            assert_eq!(activities.call_id(earlier as u32), earlier);
        }
    }
}
