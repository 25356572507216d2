//! Gives each kernel the launch number of the call that issued it.
//!
//! A kernel usually comes well after its call, but the two travel in different rings and a call is
//! recorded only once it returns, so either may come first, and either may never come.

use std::collections::{BTreeMap, VecDeque};

use foldhash::HashMap;
use gpureel_format::Time;
use gpureel_format::event::{Call, Kernel, Role};

/// A vendor's call ids count up, so a table indexed by their low bits holds the latest calls, and the
/// usual join costs two array accesses.
const RECENT_CALLS: usize = 1 << 17;
/// Calls that leave that table with kernels still to come.
const MAX_OVERDUE_CALLS: usize = 1 << 19;
const MAX_EARLY_KERNELS: usize = 1 << 17;
/// How long a kernel waits for its call.
const WAIT_NS: u64 = 5_000_000_000;

/// What a kernel needs to know of its call.
#[derive(Clone, Copy, Default)]
struct Issuer {
    id: u64,
    start: Time,
    launch: u64,
    launches: u32,
    /// How many of its kernels have not come.
    awaited: u32,
    role: Role,
}

impl Issuer {
    /// How many of its kernels are missing. In a process that `skips_nodes`, a graph may rightly leave some out.
    fn missing_kernels(&self, skips_nodes: bool) -> u64 {
        match self.role {
            Role::Launch => u64::from(self.launches == 1 && self.awaited == 1),
            Role::GraphLaunch if !skips_nodes => self.awaited.into(),
            _ => 0,
        }
    }

    fn number(&mut self, kernel: Kernel) -> Joined {
        self.awaited = self.awaited.saturating_sub(1);
        let launch = match self.role {
            _ if self.launch == 0 => 0,
            Role::Launch => self.launch,
            Role::GraphLaunch if kernel.node != 0 => self.launch.saturating_add(u64::from(kernel.node) - 1),
            _ => 0,
        };
        Joined { kernel: Kernel { launch, ..kernel }, called: Some(self.start) }
    }
}

/// A kernel that is ready to be written.
pub struct Joined {
    pub kernel: Kernel,
    /// When its call began, if that is in the file.
    pub called: Option<Time>,
}

/// One process's calls and kernels, in bounded memory.
#[derive(Default)]
pub struct Join {
    recent: Vec<Issuer>,
    overdue: BTreeMap<u64, Issuer>,
    /// The missing kernels of the calls that were pushed out of `overdue`.
    forgotten: u64,
    /// Whether the process has turned off a node of a graph.
    pub skips_nodes: bool,
    /// Kernels by the id of the call that they wait for.
    early: HashMap<u64, Vec<Kernel>>,
    early_count: usize,
    /// When each of those ids was first waited for. Some have come since.
    deadlines: VecDeque<(Time, u64)>,
    orphans: u64,
    now: Time,
    ready: Vec<Joined>,
}

impl Join {
    #[inline]
    pub fn call(&mut self, call: &Call) {
        if call.id == 0 {
            return;
        }
        let Call { id, start, launch, launches, role, .. } = *call;
        let mut issuer = Issuer { id, start, launch, launches, awaited: launches, role };
        if !self.early.is_empty() {
            for kernel in self.early.remove(&id).into_iter().flatten() {
                self.early_count -= 1;
                self.ready.push(issuer.number(kernel));
            }
        }

        let place = id as usize % RECENT_CALLS;
        if place >= self.recent.len() {
            self.recent.resize(place + 1, Issuer::default());
        }
        let held = &mut self.recent[place];
        // A call within a call may share its id. The kernel belongs to the one that launched.
        if held.id == id && held.launches > 0 && launches == 0 {
            return;
        }
        let displaced = std::mem::replace(held, issuer);
        if displaced.awaited > 0 {
            self.overdue.insert(displaced.id, displaced);
            if self.overdue.len() > MAX_OVERDUE_CALLS
                && let Some((_, oldest)) = self.overdue.pop_first()
            {
                self.forgotten += oldest.missing_kernels(self.skips_nodes);
            }
        }
    }

    #[inline]
    pub fn kernel(&mut self, kernel: Kernel) {
        let id = kernel.call;
        if id == 0 {
            self.orphan(kernel);
        } else if let Some(issuer) =
            self.recent.get_mut(id as usize % RECENT_CALLS).filter(|issuer| issuer.id == id)
        {
            self.ready.push(issuer.number(kernel));
        } else if let Some(issuer) = self.overdue.get_mut(&id) {
            self.ready.push(issuer.number(kernel));
            if issuer.awaited == 0 {
                self.overdue.remove(&id);
            }
        } else {
            let waiting = self.early.entry(id).or_insert_with(|| {
                self.deadlines.push_back((self.now.after(WAIT_NS), id));
                Vec::with_capacity(1)
            });
            waiting.push(kernel);
            self.early_count += 1;
            self.expire(self.now);
        }
    }

    /// When a recent call began.
    pub fn start_of(&self, id: u64) -> Option<Time> {
        self.recent
            .get(id as usize % RECENT_CALLS)
            .filter(|issuer| issuer.id == id)
            .map(|issuer| issuer.start)
    }

    /// Stops waiting for the calls that are too late by now, or too many.
    pub fn expire(&mut self, now: Time) {
        self.now = now;
        while let Some(&(deadline, id)) = self.deadlines.front()
            && (deadline <= now || self.early_count.max(self.deadlines.len()) > MAX_EARLY_KERNELS)
        {
            self.deadlines.pop_front();
            for kernel in self.early.remove(&id).into_iter().flatten() {
                self.early_count -= 1;
                self.orphan(kernel);
            }
        }
    }

    /// Stops waiting altogether, and gives how many kernels were launched and never came.
    pub fn finish(&mut self) -> u64 {
        self.expire(Time(u64::MAX));
        let issuers = self.recent.iter().chain(self.overdue.values());
        let known: u64 = issuers.map(|issuer| issuer.missing_kernels(self.skips_nodes)).sum();
        // A forgotten call's kernel, if it came, was taken for an orphan.
        known + self.forgotten.saturating_sub(self.orphans)
    }

    #[inline]
    pub fn has_ready(&self) -> bool {
        !self.ready.is_empty()
    }

    /// Takes the kernels that can now be written.
    #[inline]
    pub fn take_ready(&mut self) -> impl Iterator<Item = Joined> {
        self.ready.drain(..)
    }

    fn orphan(&mut self, kernel: Kernel) {
        self.orphans += 1;
        self.ready.push(Joined { kernel: Kernel { launch: 0, ..kernel }, called: None });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn launch(id: u64) -> Call {
        Call { id, role: Role::Launch, launch: id + 100, launches: 1, ..Call::default() }
    }

    fn kernel(call: u64) -> Kernel {
        Kernel { call, ..Kernel::default() }
    }

    fn ready(join: &mut Join) -> Vec<(u64, bool)> {
        join.take_ready().map(|joined| (joined.kernel.launch, joined.called.is_some())).collect()
    }

    #[test]
    fn a_kernel_waits_for_its_call_but_not_for_ever() {
        let mut join = Join::default();
        join.kernel(kernel(1));
        join.kernel(kernel(2));
        join.expire(Time(WAIT_NS - 1));
        assert_eq!(ready(&mut join), []);
        join.call(&launch(2));
        join.expire(Time(WAIT_NS));
        assert_eq!(ready(&mut join), [(102, true), (0, false)]);
    }

    #[test]
    fn a_call_outlasts_the_table_of_recent_ones() {
        let mut join = Join::default();
        join.call(&launch(1));
        join.call(&launch(1 + RECENT_CALLS as u64));
        join.kernel(kernel(1));
        assert_eq!(ready(&mut join), [(101, true)]);
        assert_eq!(join.finish(), 1);
    }

    #[test]
    fn calls_that_are_forgotten_are_still_counted() {
        let mut join = Join::default();
        let calls = (RECENT_CALLS + MAX_OVERDUE_CALLS + 10) as u64;
        for id in 1..=calls {
            join.call(&launch(id));
        }
        assert_eq!(join.overdue.len(), MAX_OVERDUE_CALLS);
        join.kernel(kernel(1));
        assert_eq!(join.finish(), calls - 1);
    }

    #[test]
    fn a_graphs_kernels_that_never_come_are_lost_unless_nodes_were_turned_off() {
        for (skips_nodes, lost) in [(false, 4), (true, 0)] {
            let mut join = Join { skips_nodes, ..Join::default() };
            for id in [1, 2] {
                join.call(&Call { role: Role::GraphLaunch, launches: 3, ..launch(id) });
            }
            for node in [1, 3] {
                join.kernel(Kernel { node, ..kernel(1) });
            }
            assert_eq!(join.finish(), lost);
        }
    }

    #[test]
    fn only_so_many_kernels_wait() {
        let mut join = Join::default();
        for id in 1..=MAX_EARLY_KERNELS as u64 + 3 {
            join.kernel(kernel(id));
        }
        assert_eq!(ready(&mut join), [(0, false); 3]);
    }
}
