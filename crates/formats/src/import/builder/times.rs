//! Times on a source's clock, and those that no event can have.

use gpureel_format::Time;
use gpureel_format::event::Event;

use super::waits::CLOCK_SKEW_NS;

const SECOND_NS: u64 = 1_000_000_000;
/// A longer duration comes from a timestamp that is missing or has wrapped around.
const LONGEST_DURATION_NS: u64 = 365 * 24 * 3600 * SECOND_NS;
/// How long before its call a GPU with a badly calibrated clock may seem to start some work.
const EARLIEST_START_NS: u64 = SECOND_NS;
/// How long after the trace's last call a GPU may still start work.
const LONGEST_QUEUE_NS: u64 = 24 * 3600 * SECOND_NS;
/// A clock that first reads more than this did not start with the trace, so a reading of zero is a missing one.
const LATEST_FIRST_EVENT_NS: u64 = 600 * SECOND_NS;

/// The duration that importers give to a record that ends before it starts.
pub const NEGATIVE_DURATION: u64 = u64::MAX;

/// A time on the source's clock, which may be negative. The earliest becomes zero at the end.
pub const fn at(nanoseconds: i64) -> Time {
    Time(nanoseconds as u64 ^ 1 << 63)
}

/// A start and a duration, from a start and an end.
pub fn between(start: i64, end: i64) -> (Time, u64) {
    (at(start), if end < start { NEGATIVE_DURATION } else { end.abs_diff(start) })
}

/// Whether a record's own times are impossible. A source that is not checked may have empty work at time zero.
pub fn is_impossible(event: &Event, is_checked: bool) -> bool {
    let (start, end) = event.span();
    let is_work = matches!(event, Event::Kernel(_) | Event::Memcpy(_) | Event::Memset(_));
    // CUPTI gives zero for both timestamps of work that it could not time.
    let is_untimed = is_checked && is_work && start == at(0) && end == at(0);
    is_untimed || end.since(start) > LONGEST_DURATION_NS
}

/// Whether a start of zero stands for a missing timestamp, given the earliest start that is not zero.
pub fn zero_is_missing(earliest_other_start: Time) -> bool {
    earliest_other_start > at(0).after(LATEST_FIRST_EVENT_NS)
}

/// Whether work cannot have started when its record says, given its call's start and that of the trace's last call.
pub fn contradicts_call(work_start: Time, call_start: Time, last_call_start: Time) -> bool {
    let tolerance = if work_start == at(0) { CLOCK_SKEW_NS } else { EARLIEST_START_NS };
    work_start.after(tolerance) < call_start || work_start > last_call_start.after(LONGEST_QUEUE_NS)
}
