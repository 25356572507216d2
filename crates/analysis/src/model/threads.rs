//! What surrounds a call on the host: its ranges, and the waits before it.

use std::cell::Cell;
use std::rc::Rc;

use foldhash::{HashMap, HashSet};
use gpureel_format::event::{Range, RangeKind};
use gpureel_format::{Error, ProcessId, Reel, Result, Time};

use super::{HostCall, Node, Predecessor, Site, backward, innermost_operator};

/// Each piece of work is added to every range around it, so a range that lies inside this many is given none. A program
/// gets this deep by never closing its ranges.
pub const MAX_RANGE_DEPTH: usize = 1024;
/// From this depth on, a range inside another of its own name is not kept. The outer one gets the same work.
const REPEATS_KEPT: usize = 128;
const MAX_THREADS: usize = 1 << 20;

/// One occurrence of a range.
pub(super) struct Scope {
    pub range: Range,
    /// Whether the selection names it.
    pub is_selected_range: bool,
    pub work_so_far: Cell<Option<WorkSoFar>>,
}

/// How far the work that was issued in a range has come.
#[derive(Clone, Copy)]
pub(super) struct WorkSoFar {
    /// The range in which a graph was captured occurs afresh at each of the graph's launches. This is the order of that
    /// launch's call, or 0 for work that is not a graph's.
    pub launch: u64,
    pub latest_end: Time,
}

impl Scope {
    fn end(&self) -> Time {
        self.range.start.after(self.range.duration)
    }
}

/// What calls share for as long as no range opens or closes and no wait ends.
#[derive(Default)]
pub(super) struct Context {
    /// The outermost first.
    pub scopes: Vec<Rc<Scope>>,
    pub operator: Option<Range>,
    pub is_selected_range: bool,
    pub last_wait: Option<Node>,
    pub woken: Option<Predecessor>,
}

#[derive(Default)]
pub(super) struct Thread {
    process: usize,
    open: Vec<Rc<Scope>>,
    /// PyTorch runs a backward pass on threads of its own, while the thread that asked for it waits.
    is_autograd: bool,
    last_wait: Option<Node>,
    woken: Option<Predecessor>,
    /// The wait since which it has issued no work.
    pub after_wait: Option<(Site, u64)>,
    context: Rc<Context>,
    /// When the first of the context's ranges ends, after which it has to be built again.
    context_expires: Time,
    /// The version of the process for which the context was built.
    context_version: u64,
}

impl Thread {
    /// Whether it is in one of the program's own ranges. Any thread that uses a framework is in its operators.
    fn is_in_range(&self, time: Time) -> bool {
        self.open.iter().any(|scope| scope.end() > time && scope.range.kind != RangeKind::Operator)
    }
}

#[derive(Default)]
struct Process {
    /// The open ranges that belong to no one thread.
    spanning: Vec<Rc<Scope>>,
    /// The thread whose ranges autograd's threads inherit: the latest other one to launch a kernel within a range.
    forward_thread: Option<usize>,
    /// The latest end of a range that the selection names.
    chosen_until: Time,
    woken: Option<Predecessor>,
    /// Rises whenever something changes that its threads' contexts depend on.
    version: u64,
}

/// Every thread of a file. Each is known by its index, which counts them as they appear.
pub(super) struct Threads {
    pub threads: Vec<Thread>,
    processes: Vec<Process>,
    indices: HashMap<(ProcessId, u32), usize>,
    process_indices: HashMap<ProcessId, usize>,
    autograd_threads: HashSet<(ProcessId, u32)>,
}

impl Threads {
    pub fn new(reel: &Reel) -> Threads {
        let autograd_threads =
            reel.facts().threads.iter().filter(|thread| backward::is_thread_name(&reel.text(thread.name)));
        Threads {
            threads: Vec::new(),
            processes: Vec::new(),
            indices: HashMap::default(),
            process_indices: HashMap::default(),
            autograd_threads: autograd_threads.map(|thread| (thread.process, thread.tid)).collect(),
        }
    }

    #[inline]
    pub fn index_of(&mut self, process: ProcessId, tid: u32) -> Result<usize> {
        match self.indices.get(&(process, tid)) {
            Some(&index) => Ok(index),
            None => self.add(process, tid),
        }
    }

    #[cold]
    fn add(&mut self, id: ProcessId, tid: u32) -> Result<usize> {
        if self.threads.len() == MAX_THREADS {
            return Err(Error::Limit("its events are on more than a million threads"));
        }
        let process = *self.process_indices.entry(id).or_insert_with(|| {
            self.processes.push(Process::default());
            self.processes.len() - 1
        });
        self.threads.push(Thread {
            process,
            is_autograd: self.autograd_threads.contains(&(id, tid)),
            ..Thread::default()
        });
        Ok(*self.indices.entry((id, tid)).or_insert(self.threads.len() - 1))
    }

    /// Opens a range on a thread. `is_backward` says that the range is one of PyTorch's around a step of a backward pass. Gives `false` if the
    /// range is too deep to get its work.
    pub fn open(&mut self, index: usize, range: Range, is_selected_range: bool, is_backward: bool) -> bool {
        let forward_thread = self.processes[self.threads[index].process].forward_thread;
        let forward_thread_has_range = forward_thread
            .is_some_and(|forward_thread| self.threads[forward_thread].is_in_range(range.start));
        let thread = &mut self.threads[index];
        let process = &mut self.processes[thread.process];
        let open = if range.kind == RangeKind::Spanning { &mut process.spanning } else { &mut thread.open };
        open.retain(|scope| scope.end() > range.start);
        thread.is_autograd |= is_backward && open.is_empty() && forward_thread != Some(index);
        // A data loader's or NCCL's thread opens ranges too, and must not take the backward pass from the step.
        if !thread.is_autograd
            && range.kind != RangeKind::Spanning
            && !is_backward
            && !forward_thread_has_range
        {
            process.forward_thread = Some(index);
        }

        let scope = Scope { range, is_selected_range, work_so_far: Cell::new(None) };
        if is_selected_range {
            process.chosen_until = process.chosen_until.max(scope.end());
        }
        let outer = || open.iter().filter(|outer| outer.end() >= scope.end());
        if open.len() >= REPEATS_KEPT && outer().any(|outer| outer.range.name == range.name) {
            return true;
        }
        // A selection gets its work at any depth.
        let is_needed = || {
            is_selected_range
                && open.len() < 2 * MAX_RANGE_DEPTH
                && !outer().any(|outer| outer.is_selected_range)
        };
        if open.len() >= MAX_RANGE_DEPTH && !is_needed() {
            return false;
        }
        open.push(Rc::new(scope));
        process.version += 1;
        true
    }

    /// Notes that a call's stack has shown its thread to be one of autograd's.
    pub fn mark_autograd_thread(&mut self, index: usize) {
        let thread = &mut self.threads[index];
        if !thread.is_autograd {
            thread.is_autograd = true;
            self.processes[thread.process].version += 1;
        }
    }

    /// Notes that a thread launches a kernel.
    #[inline]
    pub fn note_launch(&mut self, index: usize, start: Time) {
        let thread = &self.threads[index];
        let process = &mut self.processes[thread.process];
        if process.forward_thread != Some(index) && !thread.is_autograd && thread.is_in_range(start) {
            process.forward_thread = Some(index);
            process.version += 1;
        }
    }

    /// Whether any thread of this one's process is in a range that the selection names.
    #[inline]
    pub fn is_during_selection(&self, index: usize, start: Time) -> bool {
        start < self.processes[self.threads[index].process].chosen_until
    }

    /// Notes that a wait has returned, and whether it had blocked.
    pub fn note_wait(&mut self, index: usize, wait: Predecessor, issue: &HostCall, blocked: bool) {
        let thread = &mut self.threads[index];
        let process = &mut self.processes[thread.process];
        thread.last_wait = Some(wait.node);
        thread.after_wait = Some((issue.site, issue.end.since(issue.start)));
        if blocked {
            thread.woken = Some(wait);
            process.woken = Some(wait);
        }
        process.version += 1;
    }

    /// The context of a call.
    #[inline]
    pub fn context(&mut self, index: usize, start: Time, end: Time) -> Rc<Context> {
        let thread = &self.threads[index];
        if start >= thread.context_expires || thread.context_version != self.processes[thread.process].version
        {
            self.rebuild_context(index, start, end);
        }
        self.threads[index].context.clone()
    }

    fn rebuild_context(&mut self, index: usize, start: Time, end: Time) {
        let thread = &self.threads[index];
        let process = &self.processes[thread.process];
        let forward_thread =
            process.forward_thread.filter(|&forward_thread| thread.is_autograd && forward_thread != index);
        let inherited = forward_thread.map_or(&[][..], |forward_thread| &self.threads[forward_thread].open);
        let around = process.spanning.iter().chain(inherited).chain(&thread.open);
        let scopes =
            Vec::from_iter(around.filter(|scope| scope.end() > start || scope.end() >= end).cloned());

        let expires = scopes.iter().map(|scope| scope.end()).min().unwrap_or(Time(u64::MAX));
        let version = process.version;
        // A thread that never waits is usually given its work by one that does.
        let last_wait = thread.last_wait;
        let woken = thread.woken.or(process.woken);
        let context = Context {
            is_selected_range: scopes.iter().any(|scope| scope.is_selected_range),
            operator: innermost_operator(scopes.iter().map(|scope| &scope.range)),
            scopes,
            last_wait,
            woken,
        };
        let thread = &mut self.threads[index];
        thread.context = Rc::new(context);
        thread.context_expires = expires;
        thread.context_version = version;
    }
}
