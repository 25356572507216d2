//! Kernels that can reach the host's memory.
//!
//! Such a kernel may write it, and so may the host as soon as the launch returns, and afterwards nothing tells the two
//! apart. So the launch waits for the kernel, within a bound. What has changed by then is the kernel's, or another
//! thread's: see [`Reachable::changes_are_kernels`].
//!
//! A kernel that is known to wait for the host is left to run. What has changed once it ends is recorded as written before
//! its launch, so in a replay it ends at once.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use gpureel_format::op::{CreateEvent, Download, Parameter, RecordEvent, SharedChange, WaitForStream, Write};
use gpureel_format::{Payload, SpecialKernel};

use super::buffer::Mirror;
use super::pending::Work;
use super::{HostBuffer, HostMemory};
use crate::results::ResultOf;
use crate::{Context, Outcome, Raw, Runtime, Stream, lock};

const WRITES_MAY_BE_MISSING: &str = "kernels that could reach pinned or managed memory ran on after their launches, or \
                                     side by side, so what the host wrote there meanwhile may be missing";

/// A buffer up to this size is compared whole once any of it has changed, in case a replay's kernel writes elsewhere in it.
const MOST_BYTES_COMPARED_WHOLE: usize = 64 << 10;

/// A buffer that a launch can reach.
#[derive(Clone)]
struct Reachable {
    buffer: Arc<HostBuffer>,
    /// Whether its changes are known to be the kernel's, as they are when a parameter of its own points at it. A word
    /// within a structure may be stale padding, and the buffer that it seems to point at another thread's to write. Only a
    /// replay can tell, so such a change is recorded as a [`SharedChange`].
    changes_are_kernels: bool,
    /// Whether the kernel only spins until the host writes to it.
    is_signal_from_host: bool,
    /// For such a buffer, an order before the launch's, which is set aside for the host's write.
    signal_order: Option<u64>,
    /// Set if the kernel can vary, so that its changes are a stored result and no check.
    result_of: Option<ResultOf>,
}

/// The buffers that a launch's arguments point into.
#[derive(Default)]
pub struct ReachableBuffers(Vec<Reachable>);

impl ReachableBuffers {
    /// Says which kernel's arguments have been searched. Its mangled name is asked for only if they point at a buffer.
    #[inline]
    pub fn note_kernel<'n>(&mut self, name: impl FnOnce() -> &'n [u8]) {
        if !self.0.is_empty() && SpecialKernel::WaitsForHost.matches(name()) {
            for reachable in &mut self.0 {
                reachable.is_signal_from_host = true;
            }
        }
    }

    fn contains(&self, buffer: &Arc<HostBuffer>) -> bool {
        self.0.iter().any(|known| Arc::ptr_eq(&known.buffer, buffer))
    }

    fn add(&mut self, buffer: &Arc<HostBuffer>, is_own_parameter: bool) {
        let changes_are_kernels = is_own_parameter || buffer.is_managed();
        match self.0.iter_mut().find(|known| Arc::ptr_eq(&known.buffer, buffer)) {
            Some(known) => known.changes_are_kernels |= changes_are_kernels,
            None => self.0.push(Reachable {
                buffer: buffer.clone(),
                changes_are_kernels,
                is_signal_from_host: false,
                signal_order: None,
                result_of: None,
            }),
        }
    }
}

/// A launch's access to host buffers. The launch is counted as running in each of them until this is dropped.
#[derive(Default)]
pub struct HostAccess(Vec<Reachable>);

impl HostAccess {
    /// Whether the launch can reach no host buffer.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Has what the launch changes in these buffers stored as its result.
    pub(crate) fn store_changes_as(&mut self, result_of: ResultOf) {
        for reachable in &mut self.0 {
            reachable.result_of = Some(result_of);
        }
    }

    #[cold]
    fn stop_counting_as_running(&self) {
        for Reachable { buffer, .. } in &self.0 {
            if let Some(mirror) = &mut *lock(&buffer.mirror) {
                mirror.running_launches = mirror.running_launches.saturating_sub(1);
            }
        }
    }
}

impl Drop for HostAccess {
    #[inline]
    fn drop(&mut self) {
        if !self.is_empty() {
            self.stop_counting_as_running();
        }
    }
}

impl<R: Runtime> HostMemory<R> {
    /// Notes that the host has waited for a GPU, which is when it most often goes on to write a buffer.
    #[inline]
    pub(crate) fn note_wait(&self) {
        if self.any_reached.load(Relaxed) {
            self.host_has_waited.store(true, Relaxed);
        }
    }

    /// Adds the buffers that a kernel's arguments point into. An obstacle's subject is the kernel.
    #[inline]
    pub(crate) fn search_arguments(
        &self,
        reachable: &mut ReachableBuffers,
        parameters: &[Parameter],
        arguments: &[u8],
    ) -> Outcome {
        self.addresses.load().search(arguments, |offset, buffer| {
            let is_own_parameter =
                parameters.iter().any(|parameter| parameter.range() == (offset..offset + 8));
            reachable.add(buffer, is_own_parameter);
        })
    }

    /// Comes before a launch's kernels can start, and records what the host has written that they could read. It makes no
    /// call to the runtime, but through `context`.
    #[inline]
    pub(crate) fn begin_access(
        &self,
        context: impl FnOnce() -> Outcome<&'static Context>,
        reachable: ReachableBuffers,
    ) -> Outcome<HostAccess> {
        let may_read_host_writes = !reachable.0.is_empty()
            || self.host_has_waited.load(Relaxed)
            || self.any_reachable_by_all.load(Relaxed);
        if !may_read_host_writes || self.session.is_before_window() {
            return Ok(HostAccess::default());
        }
        self.update_mirrors(context()?, reachable)
    }

    #[cold]
    fn update_mirrors(
        &self,
        context: &'static Context,
        mut reachable: ReachableBuffers,
    ) -> Outcome<HostAccess> {
        // An earlier kernel can have kept a pointer for this one. Such buffers are looked at only after a wait.
        if self.host_has_waited.swap(false, Relaxed) {
            self.record_host_writes_to(|buffer| {
                buffer.was_reached.load(Relaxed) && !reachable.contains(buffer)
            })?;
        }
        for buffer in self.addresses.load_full().buffers() {
            if buffer.is_reachable_by_all.load(Relaxed) {
                reachable.add(buffer, false);
            }
        }

        // The list grows as it is walked, since what the host has written can point to more buffers.
        let mut access = HostAccess::default();
        while let Some(next) = reachable.0.get(access.0.len()).cloned() {
            self.mirror(&next.buffer, context)?;
            for pointed_to in self.record_host_writes(&next.buffer, &next.buffer.host)? {
                reachable.add(&pointed_to, false);
            }
            // The kernel may overwrite what a copy is bringing, before that has been hashed.
            self.drop_checks_overwritten_by(next.buffer.host.clone());
            self.count_as_running(&next.buffer);
            access.0.push(next);
        }
        for signal in access.0.iter_mut().filter(|reachable| reachable.is_signal_from_host) {
            signal.signal_order = Some(self.session.next_order());
        }
        Ok(access)
    }

    fn count_as_running(&self, buffer: &HostBuffer) {
        buffer.was_reached.store(true, Relaxed);
        self.any_reached.store(true, Relaxed);
        if let Some(mirror) = &mut *lock(&buffer.mirror) {
            mirror.running_launches += 1;
            if mirror.running_launches > 1 {
                self.session.doubt(WRITES_MAY_BE_MISSING);
            }
        }
    }

    /// Comes once a launch's operations have been recorded. If its kernels can reach host buffers, this waits for them,
    /// within a bound, and records what they wrote.
    ///
    /// # Safety
    /// The launch has just succeeded in `stream`, which the runtime calls `raw`.
    #[inline]
    pub(crate) unsafe fn end_access(&self, access: HostAccess, stream: Stream, raw: Raw) -> Outcome {
        if access.is_empty() {
            return Ok(());
        }
        let session = self.session;
        let event = session.next_handle();
        session.op(CreateEvent { order: session.next_order(), context: stream.context.handle, event });
        session.op(RecordEvent { order: session.next_order(), stream: stream.handle, event });

        let waits_for_host = access.0.iter().any(|reachable| reachable.is_signal_from_host);
        // SAFETY: the kernels have just been put in the stream, so it is live.
        let kernels = unsafe { self.follow(stream, raw, Work::Kernels { access, replay_event: event }) }?;
        if !waits_for_host && !self.wait_for_work(kernels) {
            session.doubt(WRITES_MAY_BE_MISSING);
        }
        Ok(())
    }

    /// Records what has changed in the buffers of a launch that has ended. Left out are the buffers that another launch
    /// can still reach, and the addresses that pending or announced copies write.
    pub(super) fn record_kernels_writes(
        &self,
        access: &HostAccess,
        context: &Context,
        targets_of_copies: &[Range<u64>],
    ) {
        for reachable in &access.0 {
            let buffer = &reachable.buffer;
            let mut mirror = lock(&buffer.mirror);
            let Some(Mirror { contents, running_launches: 1, .. }) = &mut *mirror else { continue };
            let mut signal_order = reachable.signal_order;
            let left_out = [targets_of_copies, &lock(&buffer.announced_writes)].concat();
            for part in buffer.parts_outside(&buffer.host, &left_out) {
                let needs_old_bytes = !reachable.changes_are_kernels && signal_order.is_none();
                let mut old_bytes = Vec::new();
                let keep_old =
                    |old: &[u8]| old_bytes.extend_from_slice(if needs_old_bytes { old } else { &[] });
                // SAFETY: the buffer has a mirror, so it has not been freed.
                let runs = unsafe { buffer.refresh(contents, part.clone(), keep_old) };
                let Some((first, last)) = runs.first().zip(runs.last()) else { continue };

                let is_compared_whole = signal_order.is_none() && part.len() <= MOST_BYTES_COMPARED_WHOLE;
                let span = if is_compared_whole { part } else { first.start..last.end };
                let address = buffer.device_address + span.start as u64;
                let after = &contents[span.clone()];
                if let Some(order) = signal_order.take() {
                    self.session.op(Write {
                        order,
                        address,
                        data: Payload::Inline(after),
                        ..Write::default()
                    });
                } else if let Some(result_of) = reachable.result_of {
                    let result_of =
                        if reachable.changes_are_kernels { result_of } else { result_of.unjudged() };
                    result_of.record(self.session, address, after);
                } else if reachable.changes_are_kernels {
                    self.record_check(context, address, after);
                } else {
                    let before = with_old_bytes(after, span.start, &runs, &old_bytes);
                    self.record_shared_change(address, &before, after);
                }
            }
        }
    }

    /// Has a replay compare a mirror's bytes with `expected`, at once.
    fn record_check(&self, context: &Context, address: u64, expected: &[u8]) {
        let session = self.session;
        let stream = context.check_stream(session);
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

    /// Records each piece of a mirror that has changed, with what it held `before` and `after` a launch.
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

/// What some bytes were before a change. They are `now` at `offset` in their buffer. `runs` are the offsets in the buffer
/// that changed, and `old_bytes` is what those held, one run after another.
fn with_old_bytes(now: &[u8], offset: usize, runs: &[Range<usize>], mut old_bytes: &[u8]) -> Vec<u8> {
    let mut before = now.to_vec();
    for run in runs {
        let (old, rest) = old_bytes.split_at(run.len());
        before[run.start - offset..run.end - offset].copy_from_slice(old);
        old_bytes = rest;
    }
    before
}
