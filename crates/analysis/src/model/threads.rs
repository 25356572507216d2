//! What surrounds a call on the host: its ranges, and the waits before it.

use std::cell::Cell;
use std::rc::Rc;

use foldhash::{HashMap, HashSet};
use gpureel_format::event::{Range, RangeKind};
use gpureel_format::{Error, ProcessId, Reel, Result, Time};

use super::{Done, Issue, Node, Site, backward};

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
    pub chosen: bool,
    /// The latest end of its work so far. The range in which a graph was captured occurs afresh at each of
    /// the graph's launches, so this is kept with the launch that it is for, or with 0.
    pub reached: Cell<Option<(u64, Time)>>,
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
    pub chosen: bool,
    pub last_wait: Option<Node>,
    pub woken: Option<Done>,
}

#[derive(Default)]
pub(super) struct Thread {
    process: usize,
    open: Vec<Rc<Scope>>,
    /// PyTorch runs a backward pass on threads of its own, while the thread that asked for it waits.
    is_helper: bool,
    last_wait: Option<Node>,
    woken: Option<Done>,
    /// The wait since which it has issued no work.
    pub after_wait: Option<(Site, u64)>,
    context: Rc<Context>,
    /// The context holds until this time, and for this version of its process.
    holds: (Time, u64),
}

impl Thread {
    fn is_in_range(&self, time: Time) -> bool {
        self.open.iter().any(|scope| scope.end() > time)
    }
}

#[derive(Default)]
struct Process {
    spanning: Vec<Rc<Scope>>,
    /// The thread whose ranges the helpers inherit: the latest other one to launch a kernel within a range.
    leader: Option<usize>,
    /// The latest end of a range that the selection names.
    chosen_until: Time,
    woken: Option<Done>,
    version: u64,
}

pub(super) struct Threads {
    pub threads: Vec<Thread>,
    processes: Vec<Process>,
    places: HashMap<(ProcessId, u32), usize>,
    process_places: HashMap<ProcessId, usize>,
    helpers: HashSet<(ProcessId, u32)>,
}

impl Threads {
    pub fn new(reel: &Reel) -> Threads {
        let helpers =
            reel.facts().threads.iter().filter(|thread| backward::is_thread_name(&reel.text(thread.name)));
        Threads {
            threads: Vec::new(),
            processes: Vec::new(),
            places: HashMap::default(),
            process_places: HashMap::default(),
            helpers: helpers.map(|it| (it.process, it.tid)).collect(),
        }
    }

    #[inline]
    pub fn find(&mut self, process: ProcessId, tid: u32) -> Result<usize> {
        self.places.get(&(process, tid)).copied().map_or_else(|| self.add(process, tid), Ok)
    }

    #[cold]
    fn add(&mut self, id: ProcessId, tid: u32) -> Result<usize> {
        if self.threads.len() == MAX_THREADS {
            return Err(Error::Limit("its events are on more than a million threads"));
        }
        let process = *self.process_places.entry(id).or_insert_with(|| {
            self.processes.push(Process::default());
            self.processes.len() - 1
        });
        self.threads.push(Thread {
            process,
            is_helper: self.helpers.contains(&(id, tid)),
            ..Thread::default()
        });
        Ok(*self.places.entry((id, tid)).or_insert(self.threads.len() - 1))
    }

    /// `is_backward` says that the range is one of PyTorch's around a step of a backward pass. Gives `false` if the
    /// range is too deep to get its work.
    pub fn open(&mut self, place: usize, range: Range, chosen: bool, is_backward: bool) -> bool {
        let leader = self.processes[self.threads[place].process].leader;
        let leader_has_range = leader.is_some_and(|leader| self.threads[leader].is_in_range(range.start));
        let thread = &mut self.threads[place];
        let process = &mut self.processes[thread.process];
        let open = if range.kind == RangeKind::Spanning { &mut process.spanning } else { &mut thread.open };
        open.retain(|scope| scope.end() > range.start);
        thread.is_helper |= is_backward && open.is_empty() && leader != Some(place);
        // A data loader's or NCCL's thread opens ranges too, and must not take the backward pass from the step.
        if !thread.is_helper && range.kind != RangeKind::Spanning && !is_backward && !leader_has_range {
            process.leader = Some(place);
        }

        let scope = Scope { range, chosen, reached: Cell::new(None) };
        if chosen {
            process.chosen_until = process.chosen_until.max(scope.end());
        }
        let outer = || open.iter().filter(|outer| outer.end() >= scope.end());
        if open.len() >= REPEATS_KEPT && outer().any(|outer| outer.range.name == range.name) {
            return true;
        }
        // A selection gets its work at any depth.
        let is_needed = || chosen && open.len() < 2 * MAX_RANGE_DEPTH && !outer().any(|outer| outer.chosen);
        if open.len() >= MAX_RANGE_DEPTH && !is_needed() {
            return false;
        }
        open.push(Rc::new(scope));
        process.version += 1;
        true
    }

    /// Notes that a call's stack has shown its thread to be a helper.
    pub fn mark_helper(&mut self, place: usize) {
        let thread = &mut self.threads[place];
        if !std::mem::replace(&mut thread.is_helper, true) {
            self.processes[thread.process].version += 1;
        }
    }

    /// Notes that a thread launches a kernel.
    #[inline]
    pub fn launches(&mut self, place: usize, start: Time) {
        let thread = &self.threads[place];
        let process = &mut self.processes[thread.process];
        if process.leader != Some(place) && !thread.is_helper && thread.is_in_range(start) {
            process.leader = Some(place);
            process.version += 1;
        }
    }

    /// Whether any thread of this one's process is in a range that the selection names.
    #[inline]
    pub fn is_during_selection(&self, place: usize, start: Time) -> bool {
        start < self.processes[self.threads[place].process].chosen_until
    }

    /// Notes that a wait has returned, and whether it had blocked.
    pub fn waited(&mut self, place: usize, wait: Done, issue: &Issue, blocked: bool) {
        let thread = &mut self.threads[place];
        let process = &mut self.processes[thread.process];
        (thread.last_wait, thread.after_wait) =
            (Some(wait.node), Some((issue.site, issue.end.since(issue.start))));
        if blocked {
            (thread.woken, process.woken) = (Some(wait), Some(wait));
        }
        process.version += 1;
    }

    /// The context of a call.
    #[inline]
    pub fn context(&mut self, place: usize, start: Time, end: Time) -> Rc<Context> {
        let thread = &self.threads[place];
        if start >= thread.holds.0 || thread.holds.1 != self.processes[thread.process].version {
            self.renew(place, start, end);
        }
        self.threads[place].context.clone()
    }

    fn renew(&mut self, place: usize, start: Time, end: Time) {
        let thread = &self.threads[place];
        let process = &self.processes[thread.process];
        let leader = process.leader.filter(|&leader| thread.is_helper && leader != place);
        let inherited = leader.map_or(&[][..], |leader| &self.threads[leader].open);
        let around = process.spanning.iter().chain(inherited).chain(&thread.open);
        let scopes = Vec::from_iter(around.filter(|it| it.end() > start || it.end() >= end).cloned());

        let holds = (scopes.iter().map(|it| it.end()).min().unwrap_or(Time(u64::MAX)), process.version);
        // A thread that never waits is usually given its work by one that does.
        let (last_wait, woken) = (thread.last_wait, thread.woken.or(process.woken));
        let context = Context { chosen: scopes.iter().any(|it| it.chosen), scopes, last_wait, woken };
        let thread = &mut self.threads[place];
        (thread.context, thread.holds) = (Rc::new(context), holds);
    }
}
