//! The faults that cost most. `docs/analysis.md` gives each rule.

mod cost;
mod exposure;
mod faults;
mod judging;
mod places;

use foldhash::HashMap;
use gpureel_format::event::{Call, Event, Kernel, Memcpy, Memory, Role};
use gpureel_format::{DeviceId, ProcessId, Reel, Text, Time};

use self::cost::Cost;
use self::exposure::{ExposedTime, Exposure};
pub use self::faults::{Advice, Inefficiency, Occurrences};
use crate::Direction;
use crate::model::{Cause, HostCall, Purpose, Site, Work};
use crate::occupancy::BusyTime;
use crate::steps::Phase;
use crate::sums::{KeyedSums, add_saturating, get_or_grow};

/// Launch-bound stretches are judged this much work at a time.
const STRETCH_WORK: u32 = 32;
/// A host that is this late was doing something other than launching.
const STALL_NS: u64 = 1_000_000;
const TINY_COPY_BYTES: u64 = 16 << 10;
/// Drivers send a smaller copy with the command itself, so pinning gains nothing.
const STAGED_COPY_BYTES: u64 = 64 << 10;
/// A shorter kernel is mostly overhead, whatever its grid.
const SMALL_GRID_NS: u64 = 20_000;

/// The gaps of one cause, less the host's stalls.
#[derive(Default)]
struct GapsOfCause {
    cost: Cost,
    /// Where the work that ended the longest came from.
    after_longest: Site,
}

impl GapsOfCause {
    #[inline]
    fn add(&mut self, site: Site, start: Time, length_ns: u64, during: Text) {
        if length_ns > self.cost.worst_ns {
            self.after_longest = site;
        }
        self.cost.add_during(start, length_ns, 1, during);
    }
}

#[derive(Default)]
struct Gpu {
    stretch: Stretch,
    steady: BusyTime,
    /// Whether its latest work was in the steady state.
    is_steady: bool,
    exposure: Exposure,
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
    costs: [KeyedSums<Site, Cost>; Inefficiency::RULES.len()],
    /// The part of long gaps that is blamed on a wait, by that wait's site and the next work's. It counts as a stall if the wait
    /// turns out not to be in a loop.
    stalls_after_waits: KeyedSums<(Site, Site), Cost>,
    gaps: [GapsOfCause; Inefficiency::OF_CAUSES.len()],
    /// The gaps and the exposed communication that are not in the steady state.
    outside_steps: KeyedSums<Site, Cost>,
    gpus: Vec<Gpu>,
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
            stalls_after_waits: KeyedSums::default(),
            gaps: Default::default(),
            outside_steps: KeyedSums::default(),
            gpus: Vec::new(),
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

    /// `during` is what the host was in during the gap before the work.
    #[inline]
    pub fn work(&mut self, work: &Work<'_>, span: (Time, Time), is_alone: bool, phase: Phase, during: Text) {
        let gpu = get_or_grow(&mut self.gpus, work.stream.gpu);
        let was_steady = std::mem::replace(&mut gpu.is_steady, phase != Phase::OutsideSteps);
        if phase != Phase::OutsideSteps {
            gpu.steady.add(span, work.purpose, work.is_first || phase == Phase::EntersSteadyState);
        }
        if let Some(exposed) = gpu.exposure.add(work, span) {
            self.charge_exposure(exposed, was_steady);
        }
        let late = match work.idle_since {
            Some(since) if phase == Phase::SteadyState => self.blame_gap(work, since, during),
            Some(since) => {
                self.outside_steps.entry(work.site).add_during(since, work.start.since(since), 1, during);
                None
            }
            None => None,
        };
        if phase == Phase::OutsideSteps {
            return;
        }
        let (start, end) = span;
        let duration = end.since(start);
        self.add_to_stretch(work, duration, late);
        match work.event {
            Event::Kernel(kernel) if is_alone && duration >= SMALL_GRID_NS => {
                self.check_grid(work, kernel, duration)
            }
            Event::Memcpy(copy) => self.check_copy(work, copy),
            _ => {}
        }
    }

    fn charge_exposure(&mut self, exposed: ExposedTime, is_steady: bool) {
        let cost = match is_steady {
            true => self.cost(Inefficiency::ExposedCommunication, exposed.site),
            false => self.outside_steps.entry(exposed.site),
        };
        cost.add(exposed.start, exposed.length_ns, exposed.is_first.into());
    }

    /// Blames a gap, or gives its start back if it may be part of a launch-bound stretch.
    #[inline]
    fn blame_gap(&mut self, work: &Work<'_>, since: Time, during: Text) -> Option<Time> {
        let cause = work.cause(since);
        let length_ns = work.start.since(since);
        let issued = work.issued.unwrap_or(work.start).max(since);
        // A launch that has to load its kernel stalls inside its own call.
        let in_call_ns = work.issue.map_or(0, |call| call.end.min(work.start).since(issued));
        let mut late_ns = if in_call_ns >= STALL_NS && cause != Cause::Event { in_call_ns } else { 0 };
        let after_wait = work.issue.and_then(|call| call.after_wait);
        if cause == Cause::HostLate {
            let latency_ns = work.start.since(issued) - late_ns;
            late_ns += issued.since(since);
            if let Some((wait, waited_ns)) = after_wait {
                // Without the wait, the host would have been only that much further on.
                let blamed = issued.since(since).min(waited_ns);
                self.cost(Inefficiency::WaitInLoop, wait).add(since, blamed + latency_ns, 1);
                let is_long = late_ns >= STALL_NS;
                late_ns -= blamed;
                if is_long {
                    let is_not_counted_below = late_ns < STALL_NS;
                    let stalls = self.stalls_after_waits.entry((wait, work.site));
                    stalls.add_during(since, blamed, is_not_counted_below.into(), during);
                }
            }
        }
        let stall_ns = if late_ns >= STALL_NS { late_ns } else { 0 };
        if stall_ns > 0 {
            self.cost(Inefficiency::HostStall, work.site).add_during(since, stall_ns, 1, during);
        }
        self.gaps[cause as usize].add(work.site, since, length_ns - stall_ns, during);
        (cause == Cause::HostLate && after_wait.is_none() && stall_ns == 0).then_some(since)
    }

    #[inline]
    fn add_to_stretch(&mut self, work: &Work<'_>, duration: u64, late: Option<Time>) {
        let stretch = &mut self.gpus[work.stream.gpu].stretch;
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

    /// Judges what was still waiting for later work when the file ended.
    fn judge_the_rest(&mut self) {
        for index in 0..self.gpus.len() {
            let gpu = &mut self.gpus[index];
            gpu.stretch.judge(&mut self.costs[Inefficiency::LaunchBound as usize]);
            let is_steady = gpu.is_steady;
            if let Some(exposed) = gpu.exposure.judge_until(Time(u64::MAX)) {
                self.charge_exposure(exposed, is_steady);
            }
        }
    }
}
