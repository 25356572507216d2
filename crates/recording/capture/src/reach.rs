//! Kernels that can reach the host's memory.
//!
//! Such a kernel may write it, and so may the host as soon as the launch returns, and afterwards nothing tells
//! the two apart. So the launch waits for the kernel, within a bound. What has changed then is the kernel's, or
//! another thread's: see [`Reach`].
//!
//! One that is known to wait for the host is left to run. What has changed once it ends is recorded as written before its
//! launch, so in a replay it ends at once.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use gpureel_format::Payload;
use gpureel_format::op::{Download, Parameter, SharedChange, WaitForStream, Write};

use crate::checks::Arrival;
use crate::host::{HostBuffer, Mirror};
use crate::{Context, Outcome, Raw, Runtime, Stream, Tracker, known, lock};

const UNSEEN: &str = "kernels that could reach pinned or managed memory ran on after their launches, or side by side, \
                      so what the host wrote there meanwhile may be missing";

/// A buffer up to this size is compared whole once any of it has changed, in case a replay's kernel writes elsewhere in it.
const MOST_COMPARED_WHOLE: usize = 64 << 10;

/// The buffers that a launch can reach, each with whether its changes are known to be the kernel's. A word within a
/// structure may be stale padding, and a pinned buffer that it seems to point at may be another thread's to write.
/// Only a replay can tell, so such a change is recorded as a [`SharedChange`].
#[derive(Default)]
pub struct Reach {
    buffers: Vec<(Arc<HostBuffer>, bool)>,
    /// How many of the first are those through which the host tells the kernel to end.
    awaited: usize,
}

impl Reach {
    /// Says whose arguments have been searched. The name is asked for only if they point at a buffer.
    #[inline]
    pub fn of_kernel<'n>(mut self, name: impl FnOnce() -> &'n [u8]) -> Reach {
        if !self.buffers.is_empty() && known::awaits_host(name()) {
            self.awaited = self.buffers.len();
        }
        self
    }

    fn add(&mut self, buffer: &Arc<HostBuffer>, is_checked: bool) {
        let is_checked = is_checked || buffer.is_managed();
        match self.buffers.iter_mut().find(|it| Arc::ptr_eq(&it.0, buffer)) {
            Some(known) => known.1 |= is_checked,
            None => self.buffers.push((buffer.clone(), is_checked)),
        }
    }
}

/// A launch that has begun. It is counted in each of its buffers until it is dropped.
#[derive(Default)]
pub struct Running {
    buffers: Vec<(Arc<HostBuffer>, bool)>,
    /// The orders that are set aside for the awaited buffers, one each.
    before: Range<u64>,
}

impl Drop for Running {
    fn drop(&mut self) {
        for (buffer, _) in &self.buffers {
            lock(&buffer.mirror).iter_mut().for_each(|it| it.launches = it.launches.saturating_sub(1));
        }
    }
}

impl<R: Runtime> Tracker<R> {
    /// Whether a launch needs [`Tracker::before_launch`].
    #[inline]
    pub fn has_host_buffers(&self) -> bool {
        self.session.wants_ops() && self.host.landmarks.load().buffers().next().is_some()
    }

    /// Adds what a kernel's arguments point at. An obstacle reads on from the kernel's name.
    #[inline]
    pub fn search_arguments(&self, reach: &mut Reach, arguments: &[u8], parameters: &[Parameter]) -> Outcome {
        self.host.landmarks.load().search(arguments, |offset, buffer| {
            reach.add(buffer, parameters.iter().any(|it| it.range() == (offset..offset + 8)));
        })
    }

    /// Records what the host has written that a launch could read. This comes before its kernels can start, and
    /// makes no call to the runtime.
    #[inline]
    pub fn before_launch(
        &self,
        context: impl FnOnce() -> Outcome<&'static Context>,
        reach: Reach,
    ) -> Outcome<Running> {
        let has_waited = self.host.waited.load(Relaxed);
        if reach.buffers.is_empty() && !has_waited && !self.host.any_escaped.load(Relaxed)
            || self.session.is_before_window()
        {
            return Ok(Running::default());
        }
        self.publish_for_launch(context()?, reach)
    }

    #[cold]
    fn publish_for_launch(&self, context: &'static Context, mut reach: Reach) -> Outcome<Running> {
        // A kernel can keep a pointer for a later one, and the host writes most often just after it has waited.
        if self.host.waited.swap(false, Relaxed) {
            self.publish_used(&reach)?;
        }
        let landmarks = self.host.landmarks.load_full();
        landmarks.buffers().filter(|it| it.escaped.load(Relaxed)).for_each(|it| reach.add(it, false));

        let mut running = Running::default();
        while let Some((buffer, is_checked)) = reach.buffers.get(running.buffers.len()).cloned() {
            self.share(&buffer, context)?;
            self.publish(&buffer, &buffer.host)?.iter().for_each(|escaped| reach.add(escaped, false));
            buffer.used.store(true, Relaxed);
            self.host.any_used.store(true, Relaxed);
            if let Some(mirror) = &mut *lock(&buffer.mirror) {
                mirror.launches += 1;
                (mirror.launches > 1).then(|| self.session.doubt(UNSEEN));
            }
            running.buffers.push((buffer, is_checked));
        }
        if reach.awaited > 0 {
            let first = self.session.next_orders(reach.awaited as u64);
            running.before = first..first + reach.awaited as u64;
        }
        Ok(running)
    }

    /// Records what the host has written to the buffers that have been used, but for those in `later`.
    fn publish_used(&self, later: &Reach) -> Outcome {
        let landmarks = self.host.landmarks.load_full();
        let is_due = |it: &&Arc<HostBuffer>| {
            it.used.load(Relaxed) && !later.buffers.iter().any(|other| Arc::ptr_eq(&other.0, it))
        };
        landmarks.buffers().filter(is_due).try_for_each(|it| self.publish(it, &it.host).map(drop))
    }

    /// Follows a launch whose operations have been recorded.
    ///
    /// # Safety
    /// It has just succeeded in `stream`, which the runtime calls `raw`.
    #[inline]
    pub unsafe fn after_launch(&self, running: Running, stream: Stream, raw: Raw) -> Outcome {
        if running.buffers.is_empty() {
            return Ok(());
        }
        let awaits_host = !running.before.is_empty();
        let arrival = Arrival::Kernels { running, event: self.own_event(stream) };
        // SAFETY: as the caller promises.
        let id = unsafe { self.expect(stream, raw, arrival) }?;
        if !awaits_host && !self.await_arrival(id) {
            self.session.doubt(UNSEEN);
        }
        Ok(())
    }

    /// Records what has changed in the buffers that no other launch still reaches. Copies are arriving in the `holes`.
    pub(crate) fn kernels_ended(&self, running: &Running, context: &'static Context, holes: &[Range<u64>]) {
        let (session, mut before) = (self.session, running.before.clone());
        for (buffer, is_checked) in &running.buffers {
            let mut earlier = before.next();
            let Some(Mirror { shadow, launches: 1, .. }) = &mut *lock(&buffer.mirror) else { continue };
            for part in buffer.outside(&buffer.host, holes) {
                let mut replaced = Vec::new();
                let is_ambiguous = !is_checked && earlier.is_none();
                let keep_replaced =
                    |old: &[u8]| replaced.extend_from_slice(if is_ambiguous { old } else { &[] });
                // SAFETY: the buffer has a mirror, so it has not been freed.
                let runs = unsafe { buffer.refresh_showing(shadow, part.clone(), keep_replaced) };
                let Some((first, last)) = runs.first().zip(runs.last()) else { continue };
                let is_whole = earlier.is_none() && part.len() <= MOST_COMPARED_WHOLE;
                let span = if is_whole { part } else { first.start..last.end };
                let address = buffer.device + span.start as u64;
                let after = &shadow[span.clone()];
                if let Some(order) = earlier.take() {
                    session.op(Write { order, address, data: Payload::Inline(after), omitted: 0 });
                } else if *is_checked {
                    self.record_check(context, address, after);
                } else {
                    let mut before = after.to_vec();
                    let mut replaced = &replaced[..];
                    for run in runs {
                        let old;
                        (old, replaced) = replaced.split_at(run.len());
                        before[run.start - span.start..][..run.len()].copy_from_slice(old);
                    }
                    self.record_shared_change(address, &before, after);
                }
            }
        }
    }

    fn record_check(&self, context: &Context, address: u64, expected: &[u8]) {
        let (session, stream) = (self.session, self.own_stream(context));
        let (bytes, expected) = (expected.len() as u64, Payload::Inline(expected));
        session.op(Download {
            order: session.next_order(),
            stream,
            address,
            bytes,
            expected,
            ..Download::default()
        });
        session.op(WaitForStream { order: session.next_order(), stream });
    }

    fn record_shared_change(&self, address: u64, before: &[u8], after: &[u8]) {
        let piece_bytes = SharedChange::MOST_BYTES as usize;
        let pieces = before.chunks(piece_bytes).zip(after.chunks(piece_bytes));
        for (address, (before, after)) in (address..).step_by(piece_bytes).zip(pieces) {
            if before != after {
                let contents = Payload::Inline(&[before, after].concat());
                self.session.op(SharedChange { order: self.session.next_order(), address, contents });
            }
        }
    }
}
