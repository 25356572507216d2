//! Ranges and marks, as NVTX and ROCTx make them.

use std::collections::HashMap;
use std::sync::Mutex;

use gpureel_format::event::{Event, Range, RangeKind};
use gpureel_format::{Text, Time};

use crate::outlet::lock;
use crate::{Edge, Session, now, thread};

/// Past this many open ranges on a thread, or started and not ended, new ones are counted as lost.
const MOST_OPEN: usize = 1 << 16;
const LONGEST_NAME: usize = 4096;
const TOO_MANY: &str = "ranges past the 65,536 that can be open at once";

#[derive(Clone)]
struct Open {
    start: Time,
    thread: u32,
    domain: Text,
    /// Interned only if the range is recorded, since programs put step numbers in names.
    name: Box<[u8]>,
}

#[derive(Default)]
pub struct Ranges(Mutex<Opened>);

#[derive(Clone, Default)]
struct Opened {
    /// By thread and domain, with how many more have been pushed than are held.
    stacks: HashMap<(u32, Text), (Vec<Open>, usize)>,
    spanning: HashMap<u64, Open>,
    last_id: u64,
}

impl Session {
    fn open_range(&self, domain: Text, name: &[u8]) -> Open {
        self.window.range_passed(Edge::Start, name);
        Open {
            start: now(),
            thread: thread::id(self),
            domain,
            name: name[..name.len().min(LONGEST_NAME)].into(),
        }
    }

    fn close_range(&self, Open { start, thread, domain, name }: Open, kind: RangeKind) {
        let duration = if kind == RangeKind::Mark { 0 } else { now().since(start) };
        if kind != RangeKind::Mark {
            self.window.range_passed(Edge::Stop, &name);
        }
        if self.window.admits_range(start.0) {
            let range =
                Range { start, duration, thread, name: self.intern(&name), kind, domain, detail: Text::NONE };
            self.host_event(Event::Range(range));
        }
    }

    /// Begins a range within this thread's open ones, and gives how many those are.
    pub fn push_range(&self, domain: Text, name: &[u8]) -> usize {
        let open = self.open_range(domain, name);
        let mut opened = lock(&self.ranges.0);
        let (stack, beyond) = opened.stacks.entry((open.thread, domain)).or_default();
        if stack.len() < MOST_OPEN {
            stack.push(open);
        } else {
            *beyond += 1;
            self.lost(TOO_MANY, 1);
        }
        stack.len() + *beyond - 1
    }

    /// Ends this thread's innermost range, if it has one, and gives how many remain.
    pub fn pop_range(&self, domain: Text) -> Option<usize> {
        let key = (thread::id(self), domain);
        let mut opened = lock(&self.ranges.0);
        let (stack, beyond) = opened.stacks.get_mut(&key)?;
        let open = if *beyond == 0 { stack.pop() } else { None };
        *beyond = beyond.saturating_sub(1);
        let left = stack.len() + *beyond;
        if left == 0 {
            opened.stacks.remove(&key);
        }
        drop(opened);
        if let Some(open) = open {
            self.close_range(open, RangeKind::Nested);
        }
        Some(left)
    }

    /// Begins a range that any thread may end, under the id that another tool has given it or else a new one.
    pub fn start_range(&self, domain: Text, name: &[u8], id: Option<u64>) -> u64 {
        let open = self.open_range(domain, name);
        let mut opened = lock(&self.ranges.0);
        opened.last_id += 1;
        // Ours are kept apart from any other tool's.
        let id = id.unwrap_or(opened.last_id | 1 << 62);
        match opened.spanning.len() {
            ..MOST_OPEN => drop(opened.spanning.insert(id, open)),
            _ => self.lost(TOO_MANY, 1),
        }
        id
    }

    /// Ends such a range.
    pub fn end_range(&self, id: u64) {
        let open = lock(&self.ranges.0).spanning.remove(&id);
        if let Some(open) = open {
            self.close_range(open, RangeKind::Spanning);
        }
    }

    /// Records an instant. It starts or stops a window as a range of its name would.
    pub fn mark(&self, domain: Text, name: &[u8]) {
        // This comes first, so that the mark that starts a window does not stop it too.
        self.window.range_passed(Edge::Stop, name);
        self.close_range(self.open_range(domain, name), RangeKind::Mark);
    }

    /// Ends the ranges that are open as the process ends.
    pub(crate) fn end_ranges(&self) {
        let opened = std::mem::take(&mut *lock(&self.ranges.0));
        self.close_ranges(opened);
    }

    /// Records the ranges that are open as if they ended now. They stay open.
    pub fn cut_ranges(&self) {
        let opened = lock(&self.ranges.0).clone();
        self.close_ranges(opened);
    }

    fn close_ranges(&self, Opened { stacks, spanning, .. }: Opened) {
        for open in stacks.into_values().flat_map(|(stack, _)| stack.into_iter().rev()) {
            self.close_range(open, RangeKind::Nested);
        }
        for open in spanning.into_values() {
            self.close_range(open, RangeKind::Spanning);
        }
    }
}
