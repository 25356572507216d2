//! Work that writes to the host's memory, and may still be on its way.
//!
//! A copy has to be hashed after it has ended and before the program changes the buffer, and the program must
//! not be made to wait for it. So an event of ours follows it in its stream. A program learns that the copy has
//! ended through some later call, and before any such call returns, each copy whose event has ended is hashed.
//! One that instead watches the buffer, and then writes to it, is hashed too late.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use gpureel_format::op::{DestroyEvent, Download, Move, WaitForEvent};
use gpureel_format::{Extent, Handle, Payload};

use crate::concurrent::ConcurrentBytes;
use crate::host::HostBuffer;
use crate::reach::Running;
use crate::{Context, Outcome, Raw, Runtime, Stream, Tracker, lock};

/// The longest that we make a call wait. The work may be waiting for the host, so each time that is not enough
/// it is halved, at most this many times.
const LONGEST_WAIT: Duration = Duration::from_secs(1);
const MOST_HALVINGS: u64 = 10;

#[derive(Default)]
pub struct Checks {
    /// In the order in which they were issued. It is locked before any buffer's mirror.
    pub pending: Mutex<Vec<Pending>>,
    /// The length of `pending`. It falls only after the hashing, so a thread that reads 0 may return.
    count: AtomicUsize,
    /// Held while the runtime is asked what has ended. A runtime can hold its own locks when it shows us a
    /// launch, which takes `pending`, so that is never held across a call to it.
    settling: Mutex<()>,
    last_id: AtomicU64,
    halvings: AtomicU64,
}

pub struct Pending {
    id: u64,
    arrival: Arrival,
    stream: Stream,
    mark: Raw,
}

pub enum Arrival {
    Copy(Incoming),
    /// Kernels that reach the host's memory, and the event that stands for them in a replay.
    Kernels {
        running: Running,
        event: Handle,
    },
    /// Whatever is in the stream.
    Anything,
}

/// A copy or fill of the host's memory.
pub struct Incoming {
    pub host: Extent,
    pub buffer: Arc<HostBuffer>,
    /// The check that it is, until that is recorded.
    pub check: Option<Download<'static>>,
    pub echo: Option<Echo>,
}

/// What repeats a copy in a replay's own buffer, should the replay come to have one while the copy is pending.
pub struct Echo {
    /// An order that is set aside for the buffer's `Share`.
    pub share_order: u64,
    pub context: &'static Context,
    pub copy: Move,
}

pub fn overlap(a: &Range<u64>, b: &Range<u64>) -> bool {
    a.start.max(b.start) < a.end.min(b.end)
}

/// # Safety
/// This is the host's memory, and lasts unchanged for `'a`.
pub unsafe fn gather<'a>(host: Extent) -> Cow<'a, [u8]> {
    // SAFETY: as the caller promises.
    let bytes = |row: Range<u64>| unsafe {
        std::slice::from_raw_parts(row.start as *const u8, (row.end - row.start) as usize)
    };
    match host.row_bytes {
        0 => bytes(host.hull()).into(),
        _ => Vec::from_iter(host.rows().map(bytes)).concat().into(),
    }
}

/// Copies memory that one of the program's threads may be writing.
///
/// # Safety
/// This is the host's memory, and is not freed meanwhile.
pub unsafe fn copy_of(host: Extent) -> Vec<u8> {
    let mut copy = vec![0; host.bytes as usize];
    let mut filled = 0;
    for row in host.rows() {
        let len = (row.end - row.start) as usize;
        // SAFETY: the caller keeps the memory mapped.
        unsafe { ConcurrentBytes::at(row) }.copy_to(&mut copy[filled..][..len]);
        filled += len;
    }
    copy
}

impl Pending {
    /// The host's addresses that it writes, if it is a copy.
    pub fn target(&self) -> Option<Range<u64>> {
        if let Arrival::Copy(copy) = &self.arrival { Some(copy.host.hull()) } else { None }
    }

    fn writes(&self, host: &Range<u64>) -> bool {
        self.target().is_some_and(|target| overlap(&target, host))
    }

    pub fn take_echo(&mut self, buffer: &Range<u64>) -> Option<Echo> {
        match &mut self.arrival {
            Arrival::Copy(copy) if overlap(&copy.host.hull(), buffer) => copy.echo.take(),
            _ => None,
        }
    }
}

impl Checks {
    pub fn is_empty(&self) -> bool {
        self.count.load(Ordering::Acquire) == 0
    }

    /// Whether a copy that is not known to have ended writes to these host addresses.
    pub fn is_filling(&self, host: &Range<u64>) -> bool {
        !self.is_empty() && lock(&self.pending).iter().any(|it| it.writes(host))
    }
}

impl<R: Runtime> Tracker<R> {
    /// Follows some work with an event of ours, and gives an id for it.
    ///
    /// # Safety
    /// The work has just been put in `stream`, which the runtime calls `raw`.
    pub(crate) unsafe fn expect(&self, stream: Stream, raw: Raw, mut arrival: Arrival) -> Outcome<u64> {
        let spare = lock(&stream.context.spare_marks).pop();
        // SAFETY: as the caller promises.
        let mark = unsafe { self.runtime.mark(stream.context, raw, spare) }?;
        let (id, mut pending) =
            (self.checks.last_id.fetch_add(1, Ordering::Relaxed), lock(&self.checks.pending));
        if let Arrival::Copy(Incoming { buffer, echo, .. }) = &mut arrival
            && let Some(shared) = lock(&buffer.mirror).as_ref().map(|it| it.order)
            && let Some(Echo { copy, .. }) = echo.take()
        {
            // Another thread may have shared the buffer since the copy took its order.
            let order = if copy.order > shared { copy.order } else { self.session.next_order() };
            self.session.op(Move { order, ..copy });
        }
        pending.push(Pending { id, arrival, stream, mark });
        self.checks.count.store(pending.len(), Ordering::Release);
        Ok(id)
    }

    /// Waits, within a bound, for the work with this id, and gives whether it has ended.
    pub(crate) fn await_arrival(&self, id: u64) -> bool {
        let (began, halvings) = (Instant::now(), self.checks.halvings.load(Ordering::Relaxed));
        loop {
            let is_late = began.elapsed() > LONGEST_WAIT / (1 << halvings);
            self.settle_checks();
            let has_ended = lock(&self.checks.pending).iter().all(|it| it.id != id);
            if has_ended || is_late {
                let next =
                    if has_ended { halvings.saturating_sub(1) } else { MOST_HALVINGS.min(halvings + 1) };
                self.checks.halvings.store(next, Ordering::Relaxed);
                return has_ended;
            }
            match began.elapsed().as_micros() {
                ..100 => std::thread::yield_now(),
                _ => std::thread::sleep(Duration::from_micros(20)),
            }
        }
    }

    /// Records what each piece of work that has ended has brought.
    #[inline]
    pub(crate) fn settle_checks(&self) {
        if !self.checks.is_empty() {
            self.settle_pending();
        }
    }

    fn settle_pending(&self) {
        let _settling = lock(&self.checks.settling);
        let all = Vec::from_iter(lock(&self.checks.pending).iter().map(|it| (it.id, it.stream, it.mark)));
        // A stream's work ends in order, so some that has not ended speaks for all behind it.
        let mut busy = Vec::new();
        for (id, Stream { handle, context, .. }, mark) in all {
            if busy.contains(&handle) {
                continue;
            }
            let is_wanted = !context.has_ended() && self.session.wants_ops();
            // SAFETY: the event is ours, and its context is live.
            let reached =
                is_wanted.then(|| unsafe { self.runtime.has_reached(context, mark) }.ok()).flatten();
            if reached == Some(false) {
                busy.push(handle);
                continue;
            }
            let mut pending = lock(&self.checks.pending);
            let Some(ended) = pending.iter().position(|it| it.id == id).map(|index| pending.remove(index))
            else {
                continue;
            };
            if reached.is_some() {
                self.arrived(ended, &pending)
            } else {
                self.give_up(ended)
            }
            self.checks.count.store(pending.len(), Ordering::Release);
        }
    }

    fn arrived(&self, Pending { arrival, stream, mark, .. }: Pending, others: &[Pending]) {
        lock(&stream.context.spare_marks).push(mark);
        match arrival {
            Arrival::Copy(Incoming { host, buffer, check, .. }) => {
                if let Some(check) = check {
                    // SAFETY: the memory is still there: a call that would free it takes the copy off the list first.
                    let data = unsafe { copy_of(host) };
                    self.session.op(Download { expected: Payload::Inline(&data), ..check });
                    if let Err(obstacle) = self.search_output(check.address, &data) {
                        self.session.obstacle(&obstacle.following("a copy to the host:").0);
                    }
                }
                if let Some(mirror) = &mut *lock(&buffer.mirror) {
                    for row in host.rows() {
                        // SAFETY: it has a mirror.
                        unsafe { buffer.refresh(&mut mirror.shadow, buffer.offsets(&row)) };
                    }
                }
            }
            Arrival::Kernels { running, event } => {
                self.session.op(WaitForEvent { order: self.session.next_order(), event });
                self.session.op(DestroyEvent { order: self.session.next_order(), event });
                let holes = Vec::from_iter(others.iter().filter_map(Pending::target));
                self.kernels_ended(&running, stream.context, &holes);
            }
            Arrival::Anything => {}
        }
    }

    fn give_up(&self, pending: Pending) {
        lock(&pending.stream.context.spare_marks).push(pending.mark);
        if let Arrival::Copy(Incoming { check: Some(check), .. }) = pending.arrival {
            self.session.op(check);
        }
    }

    /// Gives up the checks of the copies to these host addresses, whose bytes the program will never have seen.
    pub(crate) fn abandon_checks(&self, host: &Range<u64>) {
        if self.checks.is_empty() {
            return;
        }
        for pending in lock(&self.checks.pending).iter_mut().filter(|it| it.writes(host)) {
            if let Arrival::Copy(copy) = &mut pending.arrival {
                copy.check.take().inspect(|&check| self.session.op(check));
            }
        }
    }

    /// Stops following the copies to these host addresses, which may not be read again.
    pub(crate) fn forget_copies(&self, host: &Range<u64>) {
        let mut pending = lock(&self.checks.pending);
        pending.extract_if(.., |it| it.writes(host)).for_each(|it| self.give_up(it));
        self.checks.count.store(pending.len(), Ordering::Release);
    }
}
