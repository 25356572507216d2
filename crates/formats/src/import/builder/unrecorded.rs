//! Finds the work that a program issued and waited for, and of which the source has no device record.
//!
//! A call without device work is often healthy. It may have failed or been captured into a graph, its work may
//! belong to a call within it, or the recording may have ended while the work was still queued.

use std::collections::VecDeque;
use std::ops::AddAssign;

use foldhash::HashMap;
use gpureel_format::event::{Call, Role};
use gpureel_format::{ProcessId, Time};

use super::waits::CLOCK_SKEW_NS;
use crate::import::roles::Synchronization;

/// Past this many calls in progress in one process, the oldest is taken to have returned.
const MAX_OPEN_CALLS: usize = 256;
/// Past this many batches that await a wait, the newest grows instead.
const MAX_BATCHES: usize = 1 << 16;

/// How many calls of each kind have no device record.
#[derive(Clone, Copy, Default)]
pub struct Missing {
    pub launches: u64,
    pub graph_launches: u64,
    pub copies: u64,
    pub memsets: u64,
}

impl AddAssign for Missing {
    fn add_assign(&mut self, other: Missing) {
        self.launches += other.launches;
        self.graph_launches += other.graph_launches;
        self.copies += other.copies;
        self.memsets += other.memsets;
    }
}

/// Consecutive calls without device records.
#[derive(Clone, Copy, Default)]
struct Batch {
    /// When the last of them returned.
    issued: Time,
    /// When the recorded work that was issued before them ended. A wait that returned earlier than this was for
    /// another stream or GPU.
    queue_drained: Time,
    certain: Missing,
    /// Copies and memsets that may have been of zero bytes, for which no profiler has a record.
    doubtful: Missing,
}

#[derive(Default)]
struct Process {
    /// Calls without work that have not returned, by thread. A call within one may yet turn out to have its work.
    open: Vec<(u32, Batch)>,
    awaiting_a_wait: VecDeque<Batch>,
    /// When each thread's latest call with work returned.
    issuing_until: HashMap<u32, Time>,
    recorded_work_end: Time,
    open_captures: u32,
}

/// What is known of the source as a whole.
#[derive(Clone, Copy)]
pub struct Expectations {
    /// Whether the source ties work to calls, so that a call without an id cannot be checked.
    pub work_is_tied: bool,
    /// Whether every copy call is expected to have a record, though its size is not given.
    pub unsized_copies_are_recorded: bool,
}

pub struct UnrecordedWork {
    expectations: Expectations,
    processes: HashMap<ProcessId, Process>,
    missing: Missing,
}

impl UnrecordedWork {
    pub fn new(expectations: Expectations) -> Self {
        UnrecordedWork { expectations, processes: HashMap::default(), missing: Missing::default() }
    }

    /// Takes each call in the order of their starts, with the end of its device work if it has any.
    pub fn call(
        &mut self,
        process: ProcessId,
        call: &Call,
        work_end: Option<Time>,
        synchronization: Synchronization,
    ) {
        if call.result != 0 {
            return;
        }
        let process = self.processes.entry(process).or_default();
        let returned = call.start.after(call.duration);
        process.close_calls_before(call.start);
        if let Some(work_end) = work_end {
            process.open.retain(|(thread, _)| *thread != call.thread);
            process.issuing_until.insert(call.thread, returned);
            process.recorded_work_end = process.recorded_work_end.max(work_end);
        } else if call.id != 0 || !self.expectations.work_is_tied {
            process.note_call_without_work(call, self.expectations);
        }

        match synchronization {
            Synchronization::BeginCapture => process.open_captures += 1,
            // The capture began before the recording did.
            Synchronization::EndCapture if process.open_captures == 0 => process.awaiting_a_wait.clear(),
            Synchronization::EndCapture => process.open_captures -= 1,
            Synchronization::None if call.role != Role::Wait => {}
            _ => self.missing += process.confirm(call.start, returned),
        }
    }

    pub fn finish(self) -> Missing {
        self.missing
    }
}

impl Process {
    fn note_call_without_work(&mut self, call: &Call, expectations: Expectations) {
        let mut batch = Batch {
            issued: call.start.after(call.duration),
            queue_drained: self.recorded_work_end,
            ..Batch::default()
        };
        match call.role {
            Role::Launch => batch.certain.launches = 1,
            Role::GraphLaunch => batch.certain.graph_launches = 1,
            Role::Copy if call.bytes > 0 || expectations.unsized_copies_are_recorded => {
                batch.certain.copies = 1
            }
            Role::Copy => batch.doubtful.copies = 1,
            Role::Fill if call.bytes > 0 => batch.certain.memsets = 1,
            Role::Fill => batch.doubtful.memsets = 1,
            _ => return,
        }
        let is_nested = self.issuing_until.get(&call.thread).is_some_and(|&end| call.start < end)
            || self.open.iter().any(|(thread, _)| *thread == call.thread);
        if is_nested || self.open_captures > 0 {
            return;
        }
        if self.open.len() == MAX_OPEN_CALLS {
            let (_, oldest) = self.open.remove(0);
            self.enqueue(oldest);
        }
        self.open.push((call.thread, batch));
    }

    fn close_calls_before(&mut self, now: Time) {
        while let Some(place) = self.open.iter().position(|(_, batch)| batch.issued <= now) {
            let (_, batch) = self.open.remove(place);
            self.enqueue(batch);
        }
    }

    fn enqueue(&mut self, batch: Batch) {
        let is_full = self.awaiting_a_wait.len() == MAX_BATCHES;
        match self.awaiting_a_wait.back_mut() {
            Some(last) if is_full || last.queue_drained == batch.queue_drained => {
                last.issued = last.issued.max(batch.issued);
                last.queue_drained = last.queue_drained.max(batch.queue_drained);
                last.certain += batch.certain;
                last.doubtful += batch.doubtful;
            }
            _ => self.awaiting_a_wait.push_back(batch),
        }
    }

    /// Gives the calls whose work must have ended when a wait returned.
    fn confirm(&mut self, wait_start: Time, wait_end: Time) -> Missing {
        let mut missing = Missing::default();
        while let Some(&batch) = self.awaiting_a_wait.front()
            && batch.issued <= wait_start
            && batch.queue_drained <= wait_end.after(CLOCK_SKEW_NS)
        {
            self.awaiting_a_wait.pop_front();
            missing += batch.certain;
            // A profiler that drops a buffer drops records of every kind.
            if batch.certain.launches + batch.certain.graph_launches > 0 {
                missing += batch.doubtful;
            }
        }
        missing
    }
}
