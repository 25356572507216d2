//! Reads back what one of our own SBT, rtg or hcc exports says that it lacks.

use gpureel_format::fact::{Device, Omission};

use super::builder::{Builder, DeviceTracing};
use crate::coverage_mark;

/// Takes a line or a string as the mark, if it is one.
pub fn read(text: &[u8], builder: &mut Builder) -> bool {
    let Some(coverage) = coverage_mark::parse(text) else { return false };
    // Its losses are in the mark, and must not be found a second time.
    builder.device_tracing = DeviceTracing::Unchecked;
    // Exports can be concatenated, so marks add up.
    let earlier = builder.facts.omission;
    builder.facts.omission = Omission {
        earlier_events: earlier.earlier_events.saturating_add(coverage.earlier_events),
        host_only: earlier.host_only || coverage.host_only,
        dropped_calls: earlier.dropped_calls || coverage.dropped_calls,
        cut: earlier.cut || coverage.cut,
        instrumented: earlier.instrumented || coverage.instrumented,
        windowed: earlier.windowed || coverage.windowed,
        ..earlier
    };
    for loss in coverage.losses {
        builder.facts.lose(loss.cause, loss.events);
    }
    if !coverage.incomplete_because.is_empty() {
        builder.facts.failure = builder.text(coverage.incomplete_because.join("; ").as_bytes());
    }
    if coverage.simulated {
        builder.facts.describe(Device { simulated: true, ..Device::default() });
    }
    true
}
