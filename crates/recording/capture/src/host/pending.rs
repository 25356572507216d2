//! GPU work that writes the host's memory, and may still be on its way.
//!
//! A copy has to be hashed after it has ended and before the program changes the buffer, and the program must not be made
//! to wait for it. So an event of the capture's own follows it in its stream. A program learns that the copy has ended
//! through some later call, and before any such call returns, each copy whose event has been reached is hashed. In a
//! program that instead watches the buffer, and then writes to it, the copy is hashed too late.

use std::ops::Range;
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use gpureel_format::op::{DestroyEvent, Download, Move, WaitForEvent};
use gpureel_format::{Extent, Handle, Payload};

use super::buffer::copy_rows;
use super::{HostAccess, HostBuffer, HostMemory};
use crate::{Context, Outcome, Raw, Runtime, Stream, lock, overlap};

/// The longest that a call is made to wait. The work may be waiting for the host, so each time that is not enough the
/// next wait is halved, at most this many times.
const LONGEST_WAIT: Duration = Duration::from_secs(1);
const MOST_HALVINGS: u32 = 10;

/// Tells one piece of followed work from the others.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct WorkId(u64);

/// A copy or memset that writes a host buffer.
pub struct IncomingWrite {
    /// The host's addresses that it writes.
    pub target: Extent,
    pub buffer: Arc<HostBuffer>,
    /// The check that a copy is, until that has been recorded.
    pub check: Option<Download<'static>>,
    pub repeat: Option<RepeatedCopy>,
}

/// What repeats a copy into the buffer's mirror, should the buffer have one before the copy is known to have ended.
pub struct RepeatedCopy {
    /// An order before the copy's own, which is set aside for the creation of the mirror.
    pub share_order: u64,
    pub context: &'static Context,
    pub copy: Move,
}

pub enum Work {
    Write(IncomingWrite),
    /// Kernels that can reach host buffers, and the event that follows them in a replay.
    Kernels {
        access: HostAccess,
        replay_event: Handle,
    },
    /// Whatever was in the stream.
    Other,
}

pub struct PendingWork {
    id: WorkId,
    work: Work,
    stream: Stream,
    /// The capture's own event, which follows it in that stream.
    event: Raw,
}

impl PendingWork {
    /// The host's addresses that it writes, if it is a copy or a memset.
    pub fn target(&self) -> Option<Range<u64>> {
        match &self.work {
            Work::Write(write) => Some(write.target.hull()),
            Work::Kernels { .. } | Work::Other => None,
        }
    }

    fn writes(&self, range: &Range<u64>) -> bool {
        self.target().is_some_and(|target| overlap(&target, range))
    }

    /// Takes what repeats it, if it is a copy to some of these addresses.
    pub fn take_repeat_into(&mut self, range: &Range<u64>) -> Option<RepeatedCopy> {
        match &mut self.work {
            Work::Write(write) if overlap(&write.target.hull(), range) => write.repeat.take(),
            _ => None,
        }
    }
}

#[derive(Default)]
pub struct PendingList {
    /// In the order in which the work was issued. It is locked before any buffer's mirror.
    all: Mutex<Vec<PendingWork>>,
    /// The length of `all`. It falls only after the hashing, so a thread that reads 0 may return to the program.
    count: AtomicUsize,
    /// Held while the runtime is asked what has ended. A runtime can hold its own locks when it shows us a launch, which
    /// locks `all`, so that is never held across a call to the runtime.
    polling: Mutex<()>,
    last_id: AtomicU64,
    halvings: AtomicU32,
}

impl PendingList {
    pub fn lock(&self) -> MutexGuard<'_, Vec<PendingWork>> {
        lock(&self.all)
    }

    #[inline]
    fn is_empty(&self) -> bool {
        self.count.load(Ordering::Acquire) == 0
    }

    /// Whether a copy or memset that is not known to have ended writes to some of these host addresses.
    pub fn any_writes(&self, range: &Range<u64>) -> bool {
        !self.is_empty() && self.lock().iter().any(|work| work.writes(range))
    }
}

impl<R: Runtime> HostMemory<R> {
    /// Whether any work is being followed.
    pub(crate) fn has_pending_work(&self) -> bool {
        !self.pending.is_empty()
    }

    /// Follows a copy or memset of a host buffer until it has ended.
    ///
    /// # Safety
    /// It has just been put in `stream`, which the runtime calls `raw`.
    pub(crate) unsafe fn follow_write(
        &self,
        stream: Stream,
        raw: Raw,
        write: IncomingWrite,
    ) -> Outcome<WorkId> {
        // SAFETY: work has just been put in the stream, so it is live.
        unsafe { self.follow(stream, raw, Work::Write(write)) }
    }

    /// Waits, within a bound, for all that is now in a stream, and gives whether it has ended.
    ///
    /// # Safety
    /// The stream is live, and the runtime calls it `raw`.
    pub(crate) unsafe fn wait_for_stream(&self, stream: Stream, raw: Raw) -> Outcome<bool> {
        // SAFETY: the stream is live.
        let work = unsafe { self.follow(stream, raw, Work::Other) }?;
        Ok(self.wait_for_work(work))
    }

    /// Puts an event after the work that is now in a stream, and adds that work to the pending list.
    ///
    /// # Safety
    /// The stream is live, and the runtime calls it `raw`.
    pub(super) unsafe fn follow(&self, stream: Stream, raw: Raw, mut work: Work) -> Outcome<WorkId> {
        // SAFETY: the stream is live, and a spare event is of its context.
        let event =
            unsafe { self.runtime.record_own_event(stream.context, raw, stream.context.take_spare_event()) }?;
        let id = WorkId(self.pending.last_id.fetch_add(1, Ordering::Relaxed));
        let mut pending = self.pending.lock();
        if let Work::Write(write) = &mut work {
            self.repeat_if_mirrored(write);
        }
        pending.push(PendingWork { id, work, stream, event });
        self.pending.count.store(pending.len(), Ordering::Release);
        Ok(id)
    }

    /// Has a replay make a copy into the buffer's mirror too, if there is one already.
    fn repeat_if_mirrored(&self, write: &mut IncomingWrite) {
        let Some(mirror_order) = lock(&write.buffer.mirror).as_ref().map(|mirror| mirror.order) else {
            return;
        };
        let Some(RepeatedCopy { copy, .. }) = write.repeat.take() else { return };
        // Another thread may have made the mirror since the copy took its orders.
        let order = if copy.order > mirror_order { copy.order } else { self.session.next_order() };
        self.session.op(Move { order, ..copy });
    }

    /// Waits, within a bound, for some followed work, and gives whether it has ended.
    pub(crate) fn wait_for_work(&self, id: WorkId) -> bool {
        /// For this long the thread only yields, since most work that is waited for is short.
        const BUSY_WAIT: Duration = Duration::from_micros(100);
        let began = Instant::now();
        let halvings = self.pending.halvings.load(Ordering::Relaxed);
        loop {
            let is_late = began.elapsed() > LONGEST_WAIT / (1 << halvings);
            self.record_finished_work();
            if self.pending.lock().iter().all(|work| work.id != id) {
                self.pending.halvings.store(halvings.saturating_sub(1), Ordering::Relaxed);
                return true;
            }
            if is_late {
                self.pending.halvings.store(MOST_HALVINGS.min(halvings + 1), Ordering::Relaxed);
                return false;
            }
            if began.elapsed() < BUSY_WAIT {
                std::thread::yield_now();
            } else {
                std::thread::sleep(Duration::from_micros(20));
            }
        }
    }

    /// Records what each piece of pending work that has ended has brought to the host, and takes it off the list.
    #[inline]
    pub(crate) fn record_finished_work(&self) {
        if !self.pending.is_empty() {
            self.poll_pending_work();
        }
    }

    fn poll_pending_work(&self) {
        let _polling = lock(&self.pending.polling);
        let to_poll =
            Vec::from_iter(self.pending.lock().iter().map(|work| (work.id, work.stream, work.event)));
        // A stream's work ends in order, so work that has not ended speaks for all that is behind it.
        let mut busy_streams = Vec::new();
        for (id, stream, event) in to_poll {
            if busy_streams.contains(&stream.handle) {
                continue;
            }
            // `None` if the answer is of no more use, or cannot be had, as after a fault.
            let has_ended = match !stream.context.has_ended() && self.session.wants_ops() {
                // SAFETY: the event is ours, and its context is live.
                true => unsafe { self.runtime.has_reached(stream.context, event) }.ok(),
                false => None,
            };
            if has_ended == Some(false) {
                busy_streams.push(stream.handle);
                continue;
            }
            let mut pending = self.pending.lock();
            // Another thread may have freed the work's buffer meanwhile.
            let Some(place) = pending.iter().position(|work| work.id == id) else { continue };
            let work = pending.remove(place);
            match has_ended {
                Some(_) => self.record_result(work, &pending),
                None => self.give_up(work),
            }
            self.pending.count.store(pending.len(), Ordering::Release);
        }
    }

    /// Records what some work that has ended has written. `others` is the work that is still pending.
    fn record_result(&self, ended: PendingWork, others: &[PendingWork]) {
        let context = ended.stream.context;
        context.keep_spare_event(ended.event);
        match ended.work {
            Work::Write(write) => self.record_arrived_write(write),
            Work::Kernels { access, replay_event: event } => {
                self.session.op(WaitForEvent { order: self.session.next_order(), event });
                self.session.op(DestroyEvent { order: self.session.next_order(), event });
                let targets_of_copies = Vec::from_iter(others.iter().filter_map(PendingWork::target));
                self.record_kernels_writes(&access, context, &targets_of_copies);
            }
            Work::Other => {}
        }
    }

    /// Records a copy's check, and notes that the mirror has what the copy or memset wrote.
    fn record_arrived_write(&self, IncomingWrite { target, buffer, check, .. }: IncomingWrite) {
        if let Some(check) = check {
            // SAFETY: the memory is still there: a call that would free it takes the copy off the list first.
            let data = unsafe { copy_rows(target) };
            match self.refuse_function_addresses(check.address, &data) {
                Ok(()) => self.session.op(Download { expected: Payload::Inline(&data), ..check }),
                Err(obstacle) => self.session.obstacle(&obstacle.with_subject("a copy to the host:").0),
            }
        }
        if let Some(mirror) = &mut *lock(&buffer.mirror) {
            for row in target.rows() {
                // SAFETY: the buffer has a mirror, so it has not been freed.
                unsafe { buffer.refresh(&mut mirror.contents, buffer.offsets(&row), |_| ()) };
            }
        }
    }

    /// Stops following some work. A copy is still recorded, with nothing to compare it with.
    fn give_up(&self, work: PendingWork) {
        work.stream.context.keep_spare_event(work.event);
        if let Work::Write(IncomingWrite { check: Some(check), .. }) = work.work {
            self.session.op(check);
        }
    }

    /// Comes before work that writes these addresses, of the host's or of the GPUs'. The program will never have seen what
    /// earlier copies bring there, so each is recorded with nothing to compare it with.
    pub(crate) fn drop_checks_overwritten_by(&self, target: Range<u64>) {
        if self.pending.is_empty() {
            return;
        }
        let start = self.buffer_at(target.start).map_or(target.start, |(_, host_address)| host_address);
        let on_host = start..start.saturating_add(target.end - target.start);
        for pending in self.pending.lock().iter_mut().filter(|work| work.writes(&on_host)) {
            if let Work::Write(write) = &mut pending.work
                && let Some(check) = write.check.take()
            {
                self.session.op(check);
            }
        }
    }

    /// Stops following the copies to these host addresses, which may not be read again.
    pub(crate) fn stop_following_copies(&self, range: &Range<u64>) {
        let mut pending = self.pending.lock();
        for work in pending.extract_if(.., |work| work.writes(range)) {
            self.give_up(work);
        }
        self.pending.count.store(pending.len(), Ordering::Release);
    }
}
