//! What new device memory holds. A program may read that, by design or by a bug, so a capture stores it and changes nothing.
//!
//! A replay begins with zeros, as most new memory does, so only the rest is stored. What is too large to read or to store is
//! zeroed, and the user is told.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use gpureel_format::Payload;
use gpureel_format::fact::Omission;
use gpureel_format::op::Write;
use gpureel_session::Session;

use crate::{Context, Outcome, Raw, Runtime};

/// An allocation up to this size is always read. Drivers carve those out of memory that the process has used before.
const SMALL_BYTES: u64 = 2 << 20;
/// The most that is read of all larger ones together, and of each.
const MOST_READ_BYTES: u64 = 1 << 30;
const MOST_BYTES_OF_ONE: u64 = 256 << 20;
/// The most that a process stores.
const MOST_STORED_BYTES: u64 = 256 << 20;
/// A piece of this size that holds only zeros is left out.
const PIECE_BYTES: usize = 4 << 10;

pub struct LeftOvers<R> {
    session: &'static Session,
    runtime: Arc<R>,
    read_bytes: AtomicU64,
    stored_bytes: AtomicU64,
    has_zeroed: AtomicBool,
}

/// Adds `bytes` to a total, and gives `true`, unless that would take it past `most`.
fn spend(total: &AtomicU64, bytes: u64, most: u64) -> bool {
    total.fetch_update(Relaxed, Relaxed, |total| total.checked_add(bytes).filter(|&sum| sum <= most)).is_ok()
}

impl<R: Runtime> LeftOvers<R> {
    pub fn new(session: &'static Session, runtime: &Arc<R>) -> Self {
        LeftOvers {
            session,
            runtime: runtime.clone(),
            read_bytes: AtomicU64::new(0),
            stored_bytes: AtomicU64::new(0),
            has_zeroed: AtomicBool::new(false),
        }
    }

    /// Makes a replay's memory the same as some new memory, whose allocation has been recorded. Before a window there is
    /// no need, since that begins by saving all memory.
    ///
    /// # Safety
    /// The memory exists, and the program has not yet been able to use it.
    pub unsafe fn store(&self, context: &Context, range: Range<u64>) -> Outcome {
        if self.session.is_before_window() {
            return Ok(());
        }
        // SAFETY: nothing is using the memory.
        if unsafe { self.try_to_store(context, range.clone()) } {
            return Ok(());
        }
        self.note_zeroing();
        // SAFETY: as above.
        unsafe { self.runtime.zero(context, range) }
    }

    /// The same for memory that has been allocated in a stream's order. Reading it would take a wait for that stream, so
    /// it is zeroed.
    ///
    /// # Safety
    /// The call with the id `call` has just allocated the range in this stream.
    pub unsafe fn zero_in_stream(
        &self,
        context: &Context,
        stream: Raw,
        range: Range<u64>,
        call: u64,
    ) -> Outcome {
        if self.session.is_before_window() {
            return Ok(());
        }
        self.note_zeroing();
        // SAFETY: the stream is live, and the program has not yet been able to use the range.
        unsafe { self.runtime.zero_in_stream(context, stream, range, call) }
    }

    /// # Safety
    /// The memory exists, and no work is using it.
    unsafe fn try_to_store(&self, context: &Context, range: Range<u64>) -> bool {
        let bytes = range.end - range.start;
        let may_read = bytes <= SMALL_BYTES
            || bytes <= MOST_BYTES_OF_ONE && spend(&self.read_bytes, bytes, MOST_READ_BYTES);
        if !may_read {
            return false;
        }
        let mut contents = vec![0; bytes as usize];
        // SAFETY: the memory exists, and is as long as the vector.
        if unsafe { self.runtime.read(context, range.start, &mut contents) }.is_err() {
            return false;
        }
        let runs = runs_other_than_zeros(&contents);
        if !spend(&self.stored_bytes, runs.iter().map(|run| run.len() as u64).sum(), MOST_STORED_BYTES) {
            return false;
        }
        for run in runs {
            self.session.op(Write {
                order: self.session.next_order(),
                address: range.start + run.start as u64,
                data: Payload::Inline(&contents[run]),
                omitted: 0,
                is_left_over: true,
            });
        }
        true
    }

    fn note_zeroing(&self) {
        if !self.has_zeroed.swap(true, Relaxed) {
            self.session.fact(Omission { left_overs: true, ..Omission::default() });
        }
    }
}

fn runs_other_than_zeros(contents: &[u8]) -> Vec<Range<usize>> {
    let mut runs: Vec<Range<usize>> = Vec::new();
    for (start, piece) in (0..).step_by(PIECE_BYTES).zip(contents.chunks(PIECE_BYTES)) {
        if piece == &[0; PIECE_BYTES][..piece.len()] {
            continue;
        }
        match runs.last_mut() {
            Some(last) if last.end == start => last.end += piece.len(),
            _ => runs.push(start..start + piece.len()),
        }
    }
    runs
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neighbouring_pieces_join_and_the_last_may_be_short() {
        let mut contents = vec![0; 4 * PIECE_BYTES + 5];
        for place in [PIECE_BYTES - 1, PIECE_BYTES, 4 * PIECE_BYTES + 4] {
            contents[place] = 1;
        }
        assert_eq!(runs_other_than_zeros(&contents), [0..2 * PIECE_BYTES, 4 * PIECE_BYTES..contents.len()]);
    }
}
