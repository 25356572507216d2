//! The faults that cost most. `docs/analysis.md` gives each rule.

mod finding;

use std::cmp::Reverse;

use foldhash::HashMap;
use gpureel_format::event::{Call, Event, Kernel, Memcpy, Memory, Role};
use gpureel_format::{DeviceId, ProcessId, Reel, Time};

pub use self::finding::{Fault, Finding, Occurrences};
use crate::model::{Cause, Issue, Location, Purpose, Site, Work};
use crate::tally::{Tallies, add, grown};
use crate::{Direction, Labels};

/// Launch-bound stretches are judged this much work at a time.
const STRETCH: u32 = 32;
/// A host that is this late was doing something other than launching.
const STALL_NS: u64 = 1_000_000;
const TINY_COPY_BYTES: u64 = 16 << 10;
/// Drivers send a smaller copy with the command itself, so pinning gains nothing.
const STAGED_COPY_BYTES: u64 = 64 << 10;
/// A shorter kernel is mostly overhead, whatever its grid.
const SMALL_GRID_NS: u64 = 20_000;
/// A finding has to cost this many hundredths of the span.
const LEAST_PERCENT: u64 = 1;
const PLACES: usize = 10;

#[derive(Default)]
struct Cost {
    time_ns: u64,
    count: u64,
    worst: (u64, Time),
}

impl Cost {
    #[inline]
    fn add(&mut self, at: Time, time_ns: u64, count: u64) {
        add(&mut self.time_ns, time_ns);
        self.count += count;
        if time_ns > self.worst.0 {
            self.worst = (time_ns, at);
        }
    }
}

/// The latest work on one GPU.
#[derive(Default)]
struct Stretch {
    work: u32,
    busy_ns: u64,
    /// The gaps for which the host was a little late.
    late: Vec<(Site, Time, u64)>,
}

impl Stretch {
    fn judge(&mut self, costs: &mut Tallies<Site, Cost>) {
        let idle_ns: u64 = self.late.iter().map(|gap| gap.2).sum();
        if self.late.len() as u32 >= STRETCH / 2 && idle_ns >= self.busy_ns / 3 {
            self.late.iter().for_each(|&(site, since, length)| costs.of(site).add(since, length, 1));
        }
        self.late.clear();
        (self.work, self.busy_ns) = (0, 0);
    }
}

pub(crate) struct Adviser {
    multiprocessors: HashMap<DeviceId, u32>,
    costs: [Tallies<Site, Cost>; Fault::ALL.len()],
    stretches: Vec<Stretch>,
    /// Whether memory from each place has been freed since that place last allocated.
    was_freed: Tallies<(ProcessId, Site), bool>,
}

impl Adviser {
    pub fn new(reel: &Reel) -> Adviser {
        Adviser {
            multiprocessors: reel.facts().devices.iter().map(|it| (it.id, it.multiprocessors)).collect(),
            costs: Default::default(),
            stretches: Vec::new(),
            was_freed: Tallies::default(),
        }
    }

    #[inline]
    fn cost(&mut self, fault: Fault, site: Site) -> &mut Cost {
        self.costs[fault as usize].of(site)
    }

    /// `freed` is where the memory that the call frees was allocated.
    #[inline]
    pub fn call(&mut self, process: ProcessId, call: &Call, issue: &Issue, freed: Option<Site>) {
        if issue.asynchronous || call.result != 0 {
            return;
        }
        if let Some(site) = freed {
            *self.was_freed.of((process, site)) = true;
            self.cost(Fault::AllocationInLoop, site).add(call.start, call.duration, 0);
        } else if call.role == Role::Allocate {
            let is_again = std::mem::take(self.was_freed.of((process, issue.site)));
            self.cost(Fault::AllocationInLoop, issue.site).add(call.start, call.duration, is_again.into());
        }
    }

    #[inline]
    pub fn work(&mut self, work: &Work<'_>, duration: u64, is_alone: bool) {
        let late = work.idle_since.filter(|&since| work.cause(since) == Cause::HostLate);
        let late = late.and_then(|since| self.host_late(work, since));
        self.stretch(work, duration, late);
        match work.event {
            Event::Kernel(kernel) if is_alone && duration >= SMALL_GRID_NS => {
                self.grid(work, kernel, duration)
            }
            Event::Memcpy(copy) => self.copy(work, copy),
            _ => {}
        }
    }

    /// Blames a gap for which the host was late, or gives it back if it may be part of a launch-bound stretch.
    #[inline]
    fn host_late(&mut self, work: &Work<'_>, since: Time) -> Option<Time> {
        let (issued, after_wait) = (work.issued?, work.issue.and_then(|it| it.after_wait));
        let mut late_ns = issued.since(since);
        if let Some((wait, waited_ns)) = after_wait {
            // Without the wait, the host would have been only that much further on.
            let blamed = late_ns.min(waited_ns);
            self.cost(Fault::WaitInLoop, wait).add(since, blamed + work.start.since(issued), 1);
            late_ns -= blamed;
        }
        if late_ns >= STALL_NS {
            self.cost(Fault::HostStall, work.site).add(since, late_ns, 1);
        }
        (after_wait.is_none() && late_ns < STALL_NS).then_some(since)
    }

    #[inline]
    fn stretch(&mut self, work: &Work<'_>, duration: u64, late: Option<Time>) {
        let stretch = grown(&mut self.stretches, work.stream.gpu);
        stretch.work += 1;
        add(&mut stretch.busy_ns, duration);
        if let Some(since) = late {
            stretch.late.push((work.site, since, work.start.since(since)));
        }
        if stretch.work == STRETCH {
            stretch.judge(&mut self.costs[Fault::LaunchBound as usize]);
        }
    }

    fn grid(&mut self, work: &Work<'_>, kernel: &Kernel, duration: u64) {
        let blocks = kernel.grid.iter().fold(1u64, |blocks, &extent| blocks.saturating_mul(extent.into()));
        let room = u64::from(self.multiprocessors.get(&kernel.device).copied().unwrap_or(0));
        // Collectives leave room on purpose.
        if work.purpose == Purpose::Compute && blocks > 0 && blocks <= room / 2 {
            self.cost(Fault::SmallGrid, work.site).add(work.start, duration - duration / room * blocks, 1);
        }
    }

    fn copy(&mut self, work: &Work<'_>, copy: &Memcpy) {
        let Some(issue) = work.issue.filter(|issue| issue.role == Role::Copy) else { return };
        let fault = match Direction::of(copy) {
            Direction::HostToDevice | Direction::DeviceToHost => match copy.bytes {
                1..=TINY_COPY_BYTES => Fault::TinyCopies,
                STAGED_COPY_BYTES..
                    if issue.asynchronous && [copy.from, copy.to].contains(&Memory::Pageable) =>
                {
                    Fault::PageableAsyncCopy
                }
                _ => return,
            },
            _ => return,
        };
        // Waiting behind other work is not the copy's fault, and a file may not say what all of that was.
        let free = work.previous.map(|it| it.end).max(work.released());
        let since = free.map_or(issue.start, |free| free.max(issue.start)).min(work.start);
        let time_ns = issue.end.min(work.start).since(since) + work.end.since(work.start);
        self.cost(fault, work.site).add(since, time_ns, 1);
    }

    pub fn finish(mut self, labels: &Labels<'_>, span_ns: u64) -> Vec<Finding> {
        self.stretches.iter_mut().for_each(|it| it.judge(&mut self.costs[Fault::LaunchBound as usize]));
        let findings = Fault::ALL.into_iter().zip(&self.costs).map(|(fault, costs)| {
            let mut places = costs.heaviest(|cost| cost.time_ns);
            places.retain(|(_, cost)| cost.count >= fault.least_count());
            Finding {
                fault,
                problem: fault.problem(),
                remedy: fault.remedy(),
                time_ns: places.iter().fold(0, |sum, (_, cost)| sum.saturating_add(cost.time_ns)),
                count: places.iter().map(|(_, cost)| cost.count).sum(),
                places: Vec::from_iter(places.iter().take(PLACES).map(|&(site, cost)| Occurrences {
                    location: Location::of(labels, site),
                    time_ns: cost.time_ns,
                    count: cost.count,
                    worst_at_ns: cost.worst.1.0,
                })),
            }
        });
        let mut findings = Vec::from_iter(findings.filter(|it| it.time_ns > span_ns / 100 * LEAST_PERCENT));
        findings.sort_by_key(|finding| Reverse(finding.time_ns));
        findings
    }
}
