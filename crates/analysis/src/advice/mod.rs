//! The faults that cost most. `docs/analysis.md` gives each rule.

mod finding;

use std::cmp::Reverse;

use foldhash::HashMap;
use gpureel_format::event::{Call, Event, Kernel, Memcpy, Memory, Role};
use gpureel_format::{DeviceId, ProcessId, Reel, Time};

pub use self::finding::{Advice, Inefficiency, Occurrences};
use crate::model::{Cause, HostCall, Location, Purpose, Site, Work};
use crate::sums::{KeyedSums, add_saturating, get_or_grow};
use crate::{Direction, Labels};

/// Launch-bound stretches are judged this much work at a time.
const STRETCH_WORK: u32 = 32;
/// A host that is this late was doing something other than launching.
const STALL_NS: u64 = 1_000_000;
const TINY_COPY_BYTES: u64 = 16 << 10;
/// Drivers send a smaller copy with the command itself, so pinning gains nothing.
const STAGED_COPY_BYTES: u64 = 64 << 10;
/// A shorter kernel is mostly overhead, whatever its grid.
const SMALL_GRID_NS: u64 = 20_000;
/// A finding has to cost this many hundredths of the span.
const LEAST_PERCENT: u64 = 1;
const MOST_PLACES: usize = 10;

#[derive(Default)]
struct Cost {
    time_ns: u64,
    count: u64,
    /// What the most costly occurrence cost.
    worst_ns: u64,
    worst_at: Time,
}

impl Cost {
    #[inline]
    fn add(&mut self, at: Time, time_ns: u64, count: u64) {
        add_saturating(&mut self.time_ns, time_ns);
        self.count += count;
        if time_ns > self.worst_ns {
            self.worst_ns = time_ns;
            self.worst_at = at;
        }
    }
}

/// The latest work on one GPU.
#[derive(Default)]
struct Stretch {
    work: u32,
    busy_ns: u64,
    late: Vec<LateGap>,
}

/// A gap for which the host was a little late.
struct LateGap {
    /// Where the work that ended it came from.
    site: Site,
    start: Time,
    length_ns: u64,
}

impl Stretch {
    /// Charges the stretch's gaps to their sites if it was launch-bound, and begins a new stretch.
    fn judge(&mut self, costs: &mut KeyedSums<Site, Cost>) {
        let idle_ns: u64 = self.late.iter().map(|gap| gap.length_ns).sum();
        if self.late.len() as u32 >= STRETCH_WORK / 2 && idle_ns >= self.busy_ns / 3 {
            for gap in &self.late {
                costs.entry(gap.site).add(gap.start, gap.length_ns, 1);
            }
        }
        self.late.clear();
        self.work = 0;
        self.busy_ns = 0;
    }
}

pub(crate) struct Adviser {
    multiprocessors: HashMap<DeviceId, u32>,
    costs: [KeyedSums<Site, Cost>; Inefficiency::ALL.len()],
    stretches: Vec<Stretch>,
    /// Whether memory from each place has been freed since that place last allocated.
    was_freed: KeyedSums<(ProcessId, Site), bool>,
}

impl Adviser {
    pub fn new(reel: &Reel) -> Adviser {
        Adviser {
            multiprocessors: reel
                .facts()
                .devices
                .iter()
                .map(|device| (device.id, device.multiprocessors))
                .collect(),
            costs: Default::default(),
            stretches: Vec::new(),
            was_freed: KeyedSums::default(),
        }
    }

    #[inline]
    fn cost(&mut self, fault: Inefficiency, site: Site) -> &mut Cost {
        self.costs[fault as usize].entry(site)
    }

    /// `freed` is where the memory that the call frees was allocated.
    #[inline]
    pub fn call(&mut self, process: ProcessId, call: &Call, issue: &HostCall, freed: Option<Site>) {
        if issue.asynchronous || call.result != 0 {
            return;
        }
        if let Some(site) = freed {
            *self.was_freed.entry((process, site)) = true;
            self.cost(Inefficiency::AllocationInLoop, site).add(call.start, call.duration, 0);
        } else if call.role == Role::Allocate {
            let is_again = std::mem::take(self.was_freed.entry((process, issue.site)));
            self.cost(Inefficiency::AllocationInLoop, issue.site).add(
                call.start,
                call.duration,
                is_again.into(),
            );
        }
    }

    #[inline]
    pub fn work(&mut self, work: &Work<'_>, duration: u64, is_alone: bool) {
        let late = work.idle_since.filter(|&since| work.cause(since) == Cause::HostLate);
        let late = late.and_then(|since| self.blame_late_host(work, since));
        self.add_to_stretch(work, duration, late);
        match work.event {
            Event::Kernel(kernel) if is_alone && duration >= SMALL_GRID_NS => {
                self.check_grid(work, kernel, duration)
            }
            Event::Memcpy(copy) => self.check_copy(work, copy),
            _ => {}
        }
    }

    /// Blames a gap for which the host was late, or gives it back if it may be part of a launch-bound stretch.
    #[inline]
    fn blame_late_host(&mut self, work: &Work<'_>, since: Time) -> Option<Time> {
        let issued = work.issued?;
        let after_wait = work.issue.and_then(|call| call.after_wait);
        let mut late_ns = issued.since(since);
        if let Some((wait, waited_ns)) = after_wait {
            // Without the wait, the host would have been only that much further on.
            let blamed = late_ns.min(waited_ns);
            self.cost(Inefficiency::WaitInLoop, wait).add(since, blamed + work.start.since(issued), 1);
            late_ns -= blamed;
        }
        if late_ns >= STALL_NS {
            self.cost(Inefficiency::HostStall, work.site).add(since, late_ns, 1);
        }
        (after_wait.is_none() && late_ns < STALL_NS).then_some(since)
    }

    #[inline]
    fn add_to_stretch(&mut self, work: &Work<'_>, duration: u64, late: Option<Time>) {
        let stretch = get_or_grow(&mut self.stretches, work.stream.gpu);
        stretch.work += 1;
        add_saturating(&mut stretch.busy_ns, duration);
        if let Some(since) = late {
            stretch.late.push(LateGap { site: work.site, start: since, length_ns: work.start.since(since) });
        }
        if stretch.work == STRETCH_WORK {
            stretch.judge(&mut self.costs[Inefficiency::LaunchBound as usize]);
        }
    }

    fn check_grid(&mut self, work: &Work<'_>, kernel: &Kernel, duration: u64) {
        let blocks = kernel.grid.iter().fold(1u64, |blocks, &extent| blocks.saturating_mul(extent.into()));
        let multiprocessors = u64::from(self.multiprocessors.get(&kernel.device).copied().unwrap_or(0));
        // Collectives leave room on purpose.
        if work.purpose == Purpose::Compute && blocks > 0 && blocks <= multiprocessors / 2 {
            self.cost(Inefficiency::SmallGrid, work.site).add(
                work.start,
                duration - duration / multiprocessors * blocks,
                1,
            );
        }
    }

    fn check_copy(&mut self, work: &Work<'_>, copy: &Memcpy) {
        let Some(issue) = work.issue.filter(|issue| issue.role == Role::Copy) else { return };
        let fault = match Direction::of(copy) {
            Direction::HostToDevice | Direction::DeviceToHost => match copy.bytes {
                1..=TINY_COPY_BYTES => Inefficiency::TinyCopies,
                STAGED_COPY_BYTES..
                    if issue.asynchronous && [copy.from, copy.to].contains(&Memory::Pageable) =>
                {
                    Inefficiency::PageableAsyncCopy
                }
                _ => return,
            },
            _ => return,
        };
        // Waiting behind other work is not the copy's fault, and a file may not say what all of that was.
        let free = work.previous.map(|previous| previous.end).max(work.released());
        let since = free.map_or(issue.start, |free| free.max(issue.start)).min(work.start);
        let time_ns = issue.end.min(work.start).since(since) + work.end.since(work.start);
        self.cost(fault, work.site).add(since, time_ns, 1);
    }

    pub fn finish(mut self, labels: &Labels<'_>, span_ns: u64) -> Vec<Advice> {
        for stretch in self.stretches.iter_mut() {
            stretch.judge(&mut self.costs[Inefficiency::LaunchBound as usize]);
        }
        let findings = Inefficiency::ALL.into_iter().zip(&self.costs).map(|(fault, costs)| {
            let mut places = costs.largest_first(|cost| cost.time_ns);
            places.retain(|(_, cost)| cost.count >= fault.least_count());
            Advice {
                fault,
                problem: fault.problem(),
                remedy: fault.remedy(),
                time_ns: places.iter().fold(0, |sum, (_, cost)| sum.saturating_add(cost.time_ns)),
                count: places.iter().map(|(_, cost)| cost.count).sum(),
                places: Vec::from_iter(places.iter().take(MOST_PLACES).map(|&(site, cost)| Occurrences {
                    location: Location::of(labels, site),
                    time_ns: cost.time_ns,
                    count: cost.count,
                    worst_at_ns: cost.worst_at.0,
                })),
            }
        });
        let mut findings =
            Vec::from_iter(findings.filter(|finding| finding.time_ns > span_ns / 100 * LEAST_PERCENT));
        findings.sort_by_key(|finding| Reverse(finding.time_ns));
        findings
    }
}
