//! One class of a file's events, decoded on a thread of its own.

use std::cmp::Reverse;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::Scope;

use gpureel_format::event::Event;
use gpureel_format::{Class, Events, ProcessId, Reel, Result, Select, Time};

/// Enough that the threads seldom have to wake each other.
const BATCH_EVENTS: usize = 2048;
const BATCHES_AHEAD: usize = 8;

type Batch = Vec<(ProcessId, Event)>;

pub struct EventReader {
    batch: Batch,
    next: usize,
    filled: Receiver<Result<Batch>>,
    emptied: Sender<Batch>,
}

impl EventReader {
    pub fn start<'s>(scope: &'s Scope<'s, '_>, reel: &'s Reel, class: Class) -> Result<EventReader> {
        let (send_filled, filled) = mpsc::sync_channel(BATCHES_AHEAD);
        let (emptied, spare) = mpsc::channel();
        std::thread::Builder::new().spawn_scoped(scope, move || {
            let mut events = reel.events(Select { class: Some(class), ..Select::default() });
            let mut held = None;
            loop {
                let batch = read_batch(&mut events, &mut held, spare.try_recv().unwrap_or_default());
                let is_last = !matches!(&batch, Ok(batch) if !batch.is_empty());
                if send_filled.send(batch).is_err() || is_last {
                    return;
                }
            }
        })?;
        Ok(EventReader { batch: Batch::new(), next: 0, filled, emptied })
    }

    /// When the next event starts.
    #[inline]
    pub fn peek(&mut self) -> Result<Option<Time>> {
        if self.next == self.batch.len() {
            gpureel_format::interrupt::check()?;
            let Ok(batch) = self.filled.recv() else { return Ok(None) };
            // The decoder has no use for a spare batch once it has ended.
            let _ = self.emptied.send(std::mem::replace(&mut self.batch, batch?));
            self.next = 0;
        }
        Ok(self.batch.get(self.next).map(|(_, event)| event.span().0))
    }

    /// The event that [`EventReader::peek`] has just found.
    #[inline]
    pub fn take(&mut self) -> &(ProcessId, Event) {
        self.next += 1;
        &self.batch[self.next - 1]
    }
}

/// Fills a batch. `held` carries the one event that was read past a batch's end into the next.
///
/// Traces with coarse clocks have many events that start together. Among those, the longest range is the
/// outermost, and calls lie within the ranges. So a batch does not end between them if it can help it.
fn read_batch(
    events: &mut Events<'_>,
    held: &mut Option<(ProcessId, Event)>,
    mut batch: Batch,
) -> Result<Batch> {
    batch.clear();
    batch.extend(held.take());
    events.read_into(&mut batch, BATCH_EVENTS)?;
    let last_start = batch.last().map(|(_, event)| event.span().0);
    while let Some(item @ (_, event)) = events.read()? {
        if batch.len() >= 2 * BATCH_EVENTS || Some(event.span().0) != last_start {
            *held = Some(item);
            break;
        }
        batch.push(item);
    }
    if batch.iter().any(|(_, event)| matches!(event, Event::Range(_))) {
        for together in batch
            .chunk_by_mut(|(_, first), (_, second)| first.span().0 == second.span().0)
            .filter(|group| group.len() > 1)
        {
            together.sort_by_key(|(_, event)| match event {
                Event::Range(range) => (0, Reverse(range.duration)),
                _ => (1, Reverse(0)),
            });
        }
    }
    Ok(batch)
}
