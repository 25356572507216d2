//! Copies to pinned memory that may still be on their way.
//!
//! Such a copy has to be hashed after it has ended and before the program changes the buffer, and the
//! program must not be made to wait for it. So an event of ours follows it in its stream. A program learns
//! that the copy has ended through some later call, and before any such call returns, each copy whose event
//! has ended is hashed. One that instead watches the buffer, and then writes to it, is hashed too late.

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use gpureel_format::Payload;
use gpureel_format::op::Download;

use crate::{Context, Outcome, Raw, Runtime, Tracker, lock};

#[derive(Default)]
pub struct Checks {
    /// In the order in which they were issued.
    pending: Mutex<Vec<Pending>>,
    /// The length of `pending`. It falls only after the hashing, so a thread that reads 0 may return.
    count: AtomicUsize,
}

struct Pending {
    download: Download<'static>,
    host: Range<u64>,
    context: &'static Context,
    event: usize,
}

pub fn overlap(a: &Range<u64>, b: &Range<u64>) -> bool {
    a.start.max(b.start) < a.end.min(b.end)
}

impl Checks {
    /// Whether a copy that is not known to have ended writes to these host addresses.
    pub fn is_filling(&self, host: &Range<u64>) -> bool {
        self.count.load(Ordering::Acquire) > 0 && lock(&self.pending).iter().any(|it| overlap(&it.host, host))
    }
}

impl<R: Runtime> Tracker<R> {
    /// # Safety
    /// `download` has just been put in `stream`, of `context`, and goes to pinned memory at `host`.
    pub(crate) unsafe fn check_later(
        &self,
        context: &'static Context,
        stream: Raw,
        download: Download<'static>,
        host: u64,
    ) -> Outcome {
        let spare = lock(&context.spare_marks).pop();
        // SAFETY: as the caller promises.
        let event = unsafe { self.runtime.mark(context, stream, spare) }?;
        let mut pending = lock(&self.checks.pending);
        pending.push(Pending { download, host: host..host + download.bytes, context, event });
        self.checks.count.store(pending.len(), Ordering::Release);
        Ok(())
    }

    /// Hashes each copy that has ended.
    #[inline]
    pub(crate) fn settle_checks(&self) {
        // A stream's copies end in order, so one that has not ended speaks for those behind it.
        let mut busy = Vec::new();
        self.retire_checks(|check| {
            if check.context.has_ended() || !self.session.wants_ops() {
                return Some(Payload::Absent);
            }
            if busy.contains(&check.download.stream) {
                return None;
            }
            // SAFETY: the event is ours, and its context is live.
            match unsafe { self.runtime.has_reached(check.context, check.event) } {
                // SAFETY: the copy has ended, and the buffer is still pinned: a call that would free it
                // takes the copy off the list first.
                Ok(true) => Some(Payload::Inline(unsafe {
                    std::slice::from_raw_parts(check.host.start as *const u8, check.download.bytes as usize)
                })),
                Ok(false) => {
                    busy.push(check.download.stream);
                    None
                }
                Err(_) => Some(Payload::Absent),
            }
        });
    }

    /// Gives up on the copies to these host addresses, whose bytes the program will never have seen.
    pub(crate) fn abandon_checks(&self, unseen: impl Fn(&Range<u64>) -> bool) {
        self.retire_checks(|check| unseen(&check.host).then_some(Payload::Absent));
    }

    #[inline]
    fn retire_checks<'a>(&self, mut arrived: impl FnMut(&Pending) -> Option<Payload<'a>>) {
        if self.checks.count.load(Ordering::Acquire) == 0 {
            return;
        }
        let mut pending = lock(&self.checks.pending);
        pending.retain(|check| {
            let Some(expected) = arrived(check) else { return true };
            self.session.op(Download { expected, ..check.download });
            lock(&check.context.spare_marks).push(check.event);
            false
        });
        self.checks.count.store(pending.len(), Ordering::Release);
    }
}
