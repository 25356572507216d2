//! Ranges and marks, as NVTX and ROCTx make them, and a framework's operators.

use std::collections::HashMap;
use std::sync::Mutex;

use gpureel_format::Text;
use gpureel_format::event::{Event, Range, RangeKind};

use crate::outlet::lock;
use crate::{Edge, Session, now, thread};

/// Past this many open ranges on a thread, or started and not ended, new ones are counted as lost.
const MOST_OPEN: usize = 1 << 16;
const LONGEST_NAME: usize = 4096;
const TOO_MANY: &str = "ranges past the 65,536 that can be open at once";

/// A range that has begun.
#[derive(Clone)]
pub struct OpenRange {
    /// All that is known of it so far.
    range: Range,
    /// Interned only if the range is recorded, since programs put step numbers in names. An operator's is in `range`.
    name: Box<[u8]>,
}

#[derive(Default)]
pub struct Ranges(Mutex<Opened>);

#[derive(Clone, Default)]
struct Opened {
    /// By thread and domain, with how many more have been pushed than are held.
    stacks: HashMap<(u32, Text), (Vec<OpenRange>, usize)>,
    spanning: HashMap<u64, OpenRange>,
    last_id: u64,
}

impl Session {
    /// Begins a range that its caller keeps track of.
    pub fn open_range(&self, domain: Text, name: &[u8]) -> OpenRange {
        self.window.range_passed(Edge::Start, name);
        OpenRange {
            range: Range { start: now(), thread: thread::id(self), domain, ..Range::default() },
            name: name[..name.len().min(LONGEST_NAME)].into(),
        }
    }

    /// Ends such a range. If it began on another thread, it nests in neither, and only its start is marked.
    pub fn close_own_range(&self, open: OpenRange) {
        let is_on_own_thread = open.range.thread == thread::id(self);
        self.close_range(open, if is_on_own_thread { RangeKind::Nested } else { RangeKind::Mark });
    }

    fn close_range(&self, OpenRange { range, name }: OpenRange, kind: RangeKind) {
        let duration = if kind == RangeKind::Mark { 0 } else { now().since(range.start) };
        if kind != RangeKind::Mark {
            self.window.range_passed(Edge::Stop, &name);
        }
        if self.window.admits_range(range.start.0) {
            let range = match range.kind {
                RangeKind::Operator => range,
                _ => Range { name: self.intern(&name), kind, ..range },
            };
            self.host_event(Event::Range(Range { duration, ..range }));
        }
    }

    /// Records an operator that ends now, on this thread.
    #[inline]
    pub fn operator(&self, operator: Range) {
        if self.window.admits_range(operator.start.0) {
            let duration = now().since(operator.start);
            let thread = thread::id(self);
            self.host_event(Event::Range(Range { duration, thread, kind: RangeKind::Operator, ..operator }));
        }
    }

    /// Begins a range within this thread's open ones, and gives how many those are.
    pub fn push_range(&self, domain: Text, name: &[u8]) -> usize {
        self.push(self.open_range(domain, name))
    }

    /// Like [`Session::push_range`], for a range with which a framework marks this operator.
    pub fn push_operator(&self, domain: Text, name: &[u8], operator: Range) -> usize {
        let OpenRange { range: Range { start, thread, .. }, name } = self.open_range(domain, name);
        let range = Range { start, thread, domain, kind: RangeKind::Operator, ..operator };
        self.push(OpenRange { range, name })
    }

    fn push(&self, open: OpenRange) -> usize {
        let mut opened = lock(&self.ranges.0);
        let (stack, beyond) = opened.stacks.entry((open.range.thread, open.range.domain)).or_default();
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
